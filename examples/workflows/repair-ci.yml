# When the workflow named CI fails on a push to main, opens a pull request that mends it.
name: Repair red CI

on:
  workflow_run:
    workflows: [CI]
    types: [completed]
    branches: [main]

permissions:
  contents: write
  pull-requests: write

concurrency: repair-ci

jobs:
  repair:
    # A fork's branch can be named main too, but its runs are not pushes.
    if: github.event.workflow_run.conclusion == 'failure' && github.event.workflow_run.event == 'push'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: OWNER/visidog@v0.1.0
        with:
          objective: Make the failing checks pass again, without weakening them
          id: repair-ci
          max-iterations: 10
          pr: true
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
