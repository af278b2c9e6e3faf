#!/bin/sh
# Stands in for a model, so that this example needs no key. Its replies and edits are fixed.
case $VISIDOG_ROLE in
intake)
    echo '{"criteria": [{"text": "The shares add up to the bill", "check": "test", "new_tests": true}]}'
    ;;
planner)
    echo '{"phases": [{"name": "Fix split", "criteria": ["C1"], "steps": ["Add a failing test, then fix split"]}]}'
    ;;
worker)
    cat >>test_bill.py <<'PYTHON'

    def test_loses_no_cent(self) -> None:
        self.assertEqual(split(1000, 3), [334, 333, 333])
PYTHON
    cat >src/bill.py <<'PYTHON'
def split(cents: int, people: int) -> list[int]:
    """Splits a bill as evenly as possible."""
    share, left_over = divmod(cents, people)
    return [share + 1] * left_over + [share] * (people - left_over)
PYTHON
    echo '{"status": "done", "summary": "split dropped the remainder. The first shares now get a cent each."}'
    ;;
verifier) echo GOAL_VERIFIED ;;
esac
