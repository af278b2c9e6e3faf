# Fails a pull request whose proofs are red, or that weakens the tests or check settings. It needs no agent or key.
name: Verify

on:
  pull_request:

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      # This checks out the merge of the pull request, whose first parent is the base.
      - uses: actions/checkout@v7
        with:
          fetch-depth: 2
          persist-credentials: false
      - uses: OWNER/visidog@v0.1.0
        with:
          install-only: true
      # `setup` in goal.config.yml installs the dependencies. Without it, install them here: a check that can't run fails.
      - run: visidog verify --base HEAD^1
