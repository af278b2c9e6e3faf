#!/usr/bin/env bash
# Compares what a case gave, in $GOT, with what it should have. Usage: expect.sh CASE EXPECTED
set -euo pipefail

if [[ $GOT != "$2" ]]; then
    printf 'Case %s gave: %s\ninstead of: %s\n' "$1" "$GOT" "$2"
    exit 1
fi
echo "$1" >> "$NOTES/passed"
