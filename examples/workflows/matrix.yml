# One job, branch and pull request for each goal that is not COMPLETE on the default branch.
name: Every goal

on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      goals: ${{ steps.list.outputs.goals }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: OWNER/visidog@v0.1.0
        with:
          install-only: true
      - id: list
        shell: bash
        run: visidog list --json | jq -r '"goals=\(map(select(.status != "COMPLETE").goal_id))"' >> "$GITHUB_OUTPUT"

  goal:
    needs: list
    if: needs.list.outputs.goals != '[]'
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    strategy:
      fail-fast: false
      max-parallel: 4
      matrix:
        goal: ${{ fromJSON(needs.list.outputs.goals) }}
    concurrency: goal-${{ matrix.goal }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: OWNER/visidog@v0.1.0
        with:
          goal: ${{ matrix.goal }}
          pr: true
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
