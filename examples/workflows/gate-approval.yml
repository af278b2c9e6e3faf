# Runs gate.yml again when a person with write access comments `/visidog approve DIGEST`. The gate reads the comment.
# Adding these triggers to gate.yml would not do, as its failed check would stay on the pull request.
name: Verify again

on:
  issue_comment:
    types: [created]
  pull_request_review:
    types: [submitted]
  pull_request_review_comment:
    types: [created]

permissions:
  actions: write
  pull-requests: read

jobs:
  rerun:
    if: >-
      (github.event.issue.pull_request || github.event.pull_request)
      && contains(github.event.comment.body || github.event.review.body, '/visidog approve')
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      - id: sender
        uses: OWNER/visidog/authorize@v0.2.0
      - name: Run the gate again if it failed
        if: steps.sender.outputs.allowed == 'true'
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          HEAD_SHA: ${{ steps.sender.outputs.head-sha }}
        run: |
          api() {
            curl --fail --silent --show-error --request "$1" --header "Authorization: Bearer $GH_TOKEN" \
              "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/actions/$2"
          }
          failed=$(api GET "workflows/gate.yml/runs?event=pull_request&head_sha=$HEAD_SHA" |
            jq '.workflow_runs | max_by(.id) | select(.conclusion == "failure") | .id')
          if [[ -n $failed ]]; then
            api POST "runs/$failed/rerun"
          fi
