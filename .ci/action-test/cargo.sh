#!/usr/bin/env bash
# Stands in for `cargo install`, which would take minutes.
set -euo pipefail

grep -q '^name = "visidog"' Cargo.toml
echo "$@" > "$NOTES/cargo-arguments"
while [[ $1 != --root ]]; do shift; done
cp "$BINARY" "$2/bin/visidog"
