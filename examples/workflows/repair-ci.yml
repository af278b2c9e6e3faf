# When the workflow named CI fails on a push to main, opens a pull request that repairs it.
name: Repair red CI

on:
  workflow_run:
    workflows: [CI]
    types: [completed]
    branches: [main]

permissions:
  contents: write
  pull-requests: write

jobs:
  repair:
    # A fork's branch can be named main too, but its runs are not pushes.
    if: github.event.workflow_run.conclusion == 'failure' && github.event.workflow_run.event == 'push'
    runs-on: ubuntu-latest
    timeout-minutes: 360
    # On the job, so that a run which is skipped doesn't cancel a repair that is waiting.
    concurrency: goal/repair-ci
    steps:
      - uses: actions/checkout@v7
        with:
          ref: main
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
          objective: Make the failing checks pass again, without weakening them
          id: repair-ci
          max-iterations: 10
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
