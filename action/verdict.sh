#!/usr/bin/env bash
# Decides from visidog's outputs whether the step fails.
set -euo pipefail

fail() {
    echo "::error title=visidog::$1"
    exit 1
}

is_listed() {
    [[ " $(tr 'a-z,\n' 'A-Z  ' <<< "$FAIL_ON") " == *" $1 "* ]]
}

case "$EXIT_CODE" in
    0) exit 0 ;;
    1 | 3 | 4 | 5) ;;
    "") fail "visidog ended without a status. See the log above." ;;
    *) fail "visidog did not finish: exit code $EXIT_CODE. See the log above." ;;
esac

[[ -z $UNDELIVERED ]] || fail "The work was not delivered. See the step summary."
if is_listed "$STATUS"; then
    fail "The goal is $STATUS. See the step summary."
fi
if [[ $STATUS =~ ^(CONTINUE|PAUSED)$ && $PUSHED != true ]] && is_listed UNPUSHED; then
    fail "The goal is $STATUS and nothing was pushed, so its work ends with this job. Set push or pr to true."
fi
echo "The goal is $STATUS, which fail-on allows."
