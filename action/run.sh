#!/usr/bin/env bash
# Turns the Action's inputs into a command line, and becomes visidog. No input is ever evaluated.
set -euo pipefail

refuse() {
    printf 'status=ERROR\nexit-code=2\nreason=%s\n' "$1" >> "$GITHUB_OUTPUT"
    echo "::error title=visidog ERROR::$1"
    exit 2
}

is_on() {
    case "$2" in
        true | True | TRUE) return 0 ;;
        false | False | FALSE | "") return 1 ;;
        *) refuse "The input $1 must be true or false." ;;
    esac
}

value() {
    [[ -z $2 ]] || arguments+=("--$1=$2")
}

switch() {
    if is_on "$1" "$2"; then arguments+=("--$1"); fi
}

read -r -a words <<< "$(tr 'a-z,\n' 'A-Z  ' <<< "$IN_FAIL_ON")"
for word in ${words[@]+"${words[@]}"}; do
    [[ $word =~ ^(BLOCKED|FAILED|CONTINUE|PAUSED|UNPUSHED|NEVER)$ ]] ||
        refuse "The input fail-on takes BLOCKED, FAILED, CONTINUE, PAUSED, UNPUSHED or NEVER."
done

arguments=(run --until-complete)
if is_on resume "$IN_RESUME" || [[ -n $IN_ANSWER ]]; then arguments[0]=resume; fi
value answer "$IN_ANSWER"
value objective "$IN_OBJECTIVE"
value issue "$IN_ISSUE"
value id "$IN_ID"
value agent "$IN_AGENT"
value model "$IN_MODEL"
value max-iterations "$IN_MAX_ITERATIONS"
value max-hours "$IN_MAX_HOURS"
value max-tokens "$IN_MAX_TOKENS"
value max-cost "$IN_MAX_COST"
value deadline "$IN_DEADLINE"
while read -r glob; do value may-edit "$glob"; done <<< "$IN_MAY_EDIT"
switch commit "$IN_COMMIT"
switch branch "$IN_BRANCH"
switch push "$IN_PUSH"
switch pr "$IN_PR"
[[ -z $IN_GOAL ]] || arguments+=(-- "$IN_GOAL")

# Any other run has no use for the token.
is_on push "$IN_PUSH" || is_on pr "$IN_PR" || [[ -n $IN_ISSUE ]] || unset GH_TOKEN
unset IN_GOAL IN_OBJECTIVE IN_ISSUE IN_ID IN_AGENT IN_MODEL IN_MAX_ITERATIONS IN_MAX_HOURS IN_MAX_TOKENS IN_MAX_COST \
    IN_DEADLINE IN_MAY_EDIT IN_COMMIT IN_BRANCH IN_PUSH IN_PR IN_RESUME IN_ANSWER IN_FAIL_ON
exec visidog "${arguments[@]}"
