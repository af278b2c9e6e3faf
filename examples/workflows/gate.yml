# Fails a pull request whose proofs are red, or that weakens the tests or check settings. It needs no agent or key.
# Add gate-approval.yml too, and guard both with CODEOWNERS: a pull request runs its own version of this file.
name: Verify

on:
  pull_request:

permissions:
  contents: read
  pull-requests: read

concurrency:
  group: verify-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  verify:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      # This checks out the merge of the pull request, whose first parent is the base.
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: OWNER/visidog@v0.2.0
        with:
          install-only: true
      # Replace these two steps with whatever your project's checks need.
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - run: npm ci
      - run: visidog verify --base HEAD^1
        env:
          # For reading `/visidog approve` comments. The checks are not given it.
          GH_TOKEN: ${{ github.token }}
