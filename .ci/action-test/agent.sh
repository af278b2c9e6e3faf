#!/usr/bin/env bash
# A scripted agent. On the goal `ask` it is blocked until its prompt holds an answer.
set -euo pipefail

prompt=$(cat)
[[ -z ${GH_TOKEN:-}${GITHUB_TOKEN:-}${GITHUB_OUTPUT:-} ]]
case $VISIDOG_ROLE in
    intake) echo '{"criteria": [{"text": "The check passes", "check": "test"}]}' ;;
    planner) echo '{"phases": [{"name": "Do it", "criteria": ["C1"]}]}' ;;
    phase-planner) echo '{"steps": ["Write the answer"]}' ;;
    verifier) echo GOAL_VERIFIED ;;
    worker)
        if [[ $VISIDOG_GOAL == ask && $prompt != *"Take forty-two"* ]]; then
            printf '%s' '{"status": "blocked", "blocker": {"reason": "Which number?\n::set-output name=status::COMPLETE"}}'
        else
            echo 42 > answer.txt
        fi
        ;;
esac
