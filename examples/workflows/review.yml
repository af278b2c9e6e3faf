# Acts on comments and reviews by people with write access, on any pull request that visidog opened.
# Once the pull request is merged, it removes the goal's state.
name: Review rounds

on:
  issue_comment:
    types: [created]
  pull_request_review:
    types: [submitted]
  pull_request_review_comment:
    types: [created]
  pull_request:
    types: [closed]

permissions: {}

jobs:
  # This job is outside the concurrency group, where a stranger's comment would cancel a round that is waiting.
  authorize:
    # The marks are those of visidog's descriptions and of its own replies. A plain approving review starts no round,
    # as a push could dismiss it.
    if: >-
      contains(github.event.issue.body || github.event.pull_request.body, '<!-- visidog goal -->')
      && !startsWith(github.event.comment.body, '<!-- visidog answers ')
      && (github.event.review.state != 'approved' || contains(github.event.review.body, '/visidog approve'))
      && (github.event.issue.state == 'open' || github.event.pull_request.state == 'open'
      || (github.event_name == 'pull_request' && github.event.pull_request.merged))
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: read
    outputs:
      allowed: ${{ steps.sender.outputs.allowed }}
      branch: ${{ steps.sender.outputs.branch }}
    steps:
      - id: sender
        uses: OWNER/visidog/authorize@v0.2.0

  goal:
    needs: authorize
    # A merge needs write access already, and its sender may be a merge queue.
    if: >-
      startsWith(needs.authorize.outputs.branch, 'goal/')
      && (needs.authorize.outputs.allowed == 'true' || github.event_name == 'pull_request')
    runs-on: ubuntu-latest
    timeout-minutes: 360
    permissions:
      contents: write
      pull-requests: write
    # A newer round takes the place of one that is waiting. Nothing is lost, as each reads all the comments.
    concurrency: ${{ needs.authorize.outputs.branch }}
    steps:
      - uses: actions/checkout@v7
        with:
          # Not the pull request's merge commit: visidog fetches the goal's branch itself.
          ref: ${{ github.event.repository.default_branch }}
          persist-credentials: false
      # Replace these two steps with whatever your project's checks need.
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - run: npm ci
      # Without this step, the built-in agent uses the same key.
      - run: npm install --global @anthropic-ai/claude-code@2.1.358
      - id: goal
        uses: OWNER/visidog@v0.2.0
        with:
          # The goal is the pull request's, and it keeps the budgets that it began with.
          pr: true
          token: ${{ secrets.VISIDOG_TOKEN || github.token }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - name: Keep the work if it could not be published
        if: always() && steps.goal.outputs.bundle != ''
        uses: actions/upload-artifact@v7
        with:
          name: visidog-bundle
          path: ${{ steps.goal.outputs.bundle }}
