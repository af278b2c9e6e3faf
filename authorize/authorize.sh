#!/usr/bin/env bash
# Asks GitHub what the event's sender may do. The event's `author_association` would not do: a member may have read
# access only, and one whose membership is private is shown as an outsider.
set -euo pipefail

reply=$(mktemp "${RUNNER_TEMP:-${TMPDIR:-/tmp}}/visidog.XXXXXX")
trap 'rm -f "$reply"' EXIT

# Leaves GitHub's answer in $reply, and prints its HTTP status. The token stays off the command line.
get() {
    curl --silent --show-error --retry 2 --max-time 60 --output "$reply" --write-out '%{http_code}' --header @- \
        "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/$1" <<< "Authorization: Bearer $GH_TOKEN"
}

die() {
    echo "::error title=visidog::$1"
    exit 1
}

sender=$(jq --raw-output '.sender.login // "" | @uri' "$GITHUB_EVENT_PATH")
[[ -n $sender ]] || die "This event has no sender. Use this action for events on issues and pull requests."

status=$(get "collaborators/$sender/permission")
case $status in
    # The role `maintain` is given as `write`, and `triage` as `read`.
    200) allowed=$(jq '.permission == "admin" or .permission == "write"' "$reply") ;;
    404) allowed=false ;;
    *) die "GitHub answered $status when asked whether $sender has write access. Check the token, and run the job again." ;;
esac
echo "allowed=$allowed" >> "$GITHUB_OUTPUT"
[[ $allowed == true ]] || echo "$sender has no write access to this repository."

pull=$(jq '.pull_request.number // (.issue | select(.pull_request) | .number) | numbers' "$GITHUB_EVENT_PATH")
if [[ -n $pull ]]; then
    status=$(get "pulls/$pull")
    [[ $status == 200 ]] || die "GitHub answered $status for pull request $pull. Give the job the permission pull-requests: read."
    jq --raw-output '
        "head-sha=\(.head.sha)",
        (select(.head.repo.id == .base.repo.id and (.state == "open" or .merged)) | "branch=\(.head.ref)")
    ' "$reply" >> "$GITHUB_OUTPUT"
fi
