#!/usr/bin/env bash
# A scripted agent, which keeps each prompt in $NOTES/turns. Its change needs an amendment of check.sh.
set -euo pipefail

prompt=$(mktemp "$NOTES/turns/$VISIDOG_ROLE.XXXXXX")
cat > "$prompt"
[[ -z ${GH_TOKEN:-}${GITHUB_TOKEN:-} ]]
case $VISIDOG_ROLE in
    intake)
        echo '{"criteria": [{"text": "The check passes", "check": "test"}, {"text": "The answer is 43"}],
            "phases": [{"name": "Do it", "criteria": ["C1", "C2"], "steps": ["Change the answer"]}]}'
        ;;
    verifier) echo '{"verdict": "GOAL_VERIFIED", "criteria": [{"id": "C2", "satisfied": true, "evidence": "answer.txt:1"}]}' ;;
    worker)
        echo 43 > answer.txt
        printf '#!/bin/sh\nnode_modules/.bin/holds answer.txt 43\n' > check.sh
        if grep -q NOTES.md "$prompt"; then echo "The answer is 43." > NOTES.md; fi
        echo '{"status": "done", "summary": "Changed the answer", "replies": ["Wrote the notes"],
            "amends": [{"path": "check.sh", "why": "The answer is 43 now"}]}'
        ;;
esac
