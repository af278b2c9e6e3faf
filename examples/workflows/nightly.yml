# Works on goals/migrate each night, going on from its branch. Start it by hand to answer a blocker.
name: Nightly goal

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
    inputs:
      answer:
        description: Your answer, if the goal is BLOCKED

permissions:
  contents: write
  pull-requests: write

jobs:
  goal:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    # The goal's branch, as in review.yml, so that one job works on it at a time.
    concurrency: goal/migrate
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
          goal: migrate
          answer: ${{ inputs.answer }}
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
