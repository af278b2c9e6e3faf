# When a person with write access labels an issue `visidog`, opens a pull request that closes it.
# Add review.yml too, which acts on that pull request's comments.
name: Resolve an issue

on:
  issues:
    types: [labeled]

permissions: {}

jobs:
  # A label proves nothing: people with the triage role can add one, and so can anyone through an issue template.
  authorize:
    if: github.event.label.name == 'visidog' && github.event.issue.state == 'open'
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: read
    outputs:
      allowed: ${{ steps.sender.outputs.allowed }}
    steps:
      - id: sender
        uses: OWNER/visidog/authorize@v0.2.0

  goal:
    needs: authorize
    if: needs.authorize.outputs.allowed == 'true'
    runs-on: ubuntu-latest
    timeout-minutes: 360
    permissions:
      contents: write
      pull-requests: write
      issues: read
    # The goal's branch, as in review.yml, so that one job works on it at a time.
    concurrency: goal/issue-${{ github.event.issue.number }}
    steps:
      - uses: actions/checkout@v7
        with:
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
          issue: ${{ github.event.issue.number }}
          # These budgets cover the review rounds too. The second needs an agent whose cost is known.
          max-iterations: ${{ vars.VISIDOG_MAX_ITERATIONS || 20 }}
          max-cost: ${{ vars.VISIDOG_MAX_COST }}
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
