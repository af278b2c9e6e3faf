#!/bin/sh
# Stands in for a coding agent, so that this example needs no key. Its second idea is a bad one.
case $VISIDOG_ROLE in
planner)
    echo '{"phases": [{"name": "Speed up", "criteria": ["C1"], "steps": ["Count each word once", "Count with a comprehension", "Count all words in one pass"]}]}'
    ;;
worker) cp "stand-in/$VISIDOG_ITERATION.py" src/duplicates.py ;;
verifier) echo GOAL_VERIFIED ;;
esac
