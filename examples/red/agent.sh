#!/bin/sh
# Stands in for a model, so that this example needs no key. Its replies and edits are fixed.
case $VISIDOG_ROLE in
intake) echo '{"criteria": [{"text": "The tests pass", "check": "test"}]}' ;;
planner) echo '{"phases": [{"name": "Fix slug", "criteria": ["C1"], "steps": ["Drop punctuation"]}]}' ;;
worker)
    cat >src/slug.py <<'PYTHON'
import re


def slug(title: str) -> str:
    """Turns a title into the last part of a URL."""
    return "-".join(re.findall(r"\w+", title.lower()))
PYTHON
    echo '{"status": "done", "summary": "slug now keeps only the words."}'
    ;;
verifier) echo GOAL_VERIFIED ;;
esac
