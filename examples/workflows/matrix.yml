# One job, branch and pull request for each goal that is not COMPLETE on the default branch.
name: Every goal

on:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    outputs:
      goals: ${{ steps.list.outputs.goals }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: OWNER/visidog@v0.2.0
        with:
          install-only: true
      - id: list
        shell: bash
        run: visidog list --json | jq -r '"goals=\(map(select(.status != "COMPLETE").goal_id))"' >> "$GITHUB_OUTPUT"

  goal:
    needs: list
    if: needs.list.outputs.goals != '[]'
    runs-on: ubuntu-latest
    timeout-minutes: 360
    permissions:
      contents: write
      pull-requests: write
    strategy:
      fail-fast: false
      max-parallel: 4
      matrix:
        goal: ${{ fromJSON(needs.list.outputs.goals) }}
    # The goal's branch, as in review.yml, so that one job works on it at a time.
    concurrency: goal/${{ matrix.goal }}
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
          goal: ${{ matrix.goal }}
          pr: true
          token: ${{ secrets.VISIDOG_TOKEN || github.token }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - name: Keep the work if it could not be published
        if: always() && steps.goal.outputs.bundle != ''
        uses: actions/upload-artifact@v7
        with:
          name: visidog-bundle-${{ matrix.goal }}
          path: ${{ steps.goal.outputs.bundle }}
