#!/bin/sh
# Stands in for a coding agent, so that this example needs no key.
case $VISIDOG_ROLE in
worker)
    printf '%s\n' "$VISIDOG_ITEMS" | while IFS= read -r file; do
        migrated=$(sed 's/time\.time()/time.monotonic()/g' "$file")
        printf '%s\n' "$migrated" >"$file"
    done
    ;;
verifier) echo GOAL_VERIFIED ;;
esac
