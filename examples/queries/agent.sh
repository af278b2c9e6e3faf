#!/bin/sh
# Stands in for a model, so that this example needs no key. Its first idea is a bad one.
case $VISIDOG_ROLE in
planner)
    echo '{"phases": [{"name": "Query less", "criteria": ["C1"], "steps": ["Simplify the first query", "Group in SQL"]}]}'
    ;;
worker)
    if [ "$VISIDOG_ITERATION" = 1 ]; then
        edited=$(sed 's/select distinct/select/' src/totals.py)
        printf '%s\n' "$edited" >src/totals.py
    else
        cat >src/totals.py <<'PYTHON'
from sqlite3 import Connection


def totals(db: Connection) -> dict[str, int]:
    """What each customer has spent."""
    return dict(db.execute("select customer, sum(cents) from orders group by customer"))
PYTHON
    fi
    ;;
verifier) echo GOAL_VERIFIED ;;
esac
