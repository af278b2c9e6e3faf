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

concurrency: goal-migrate

jobs:
  goal:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: OWNER/visidog@v0.1.0
        with:
          goal: migrate
          answer: ${{ inputs.answer }}
          pr: true
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
