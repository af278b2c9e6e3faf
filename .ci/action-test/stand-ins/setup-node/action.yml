name: setup-node
description: Keeps the machine's Node. Its npm works offline, and skips global installs, as the agent is scripted
inputs:
  node-version:
    description: Ignored.
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        bin=$(mktemp -d "$RUNNER_TEMP/npm.XXXXXX")
        printf '#!/bin/sh\n[ "$2" = --global ] || exec %s --offline --no-audit --no-update-notifier "$@"\n' "$(command -v npm)" > "$bin/npm"
        chmod +x "$bin/npm"
        echo "$bin" >> "$GITHUB_PATH"
