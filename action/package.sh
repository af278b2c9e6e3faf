#!/usr/bin/env bash
# Adds a binary to a release folder, in the layout that install.sh and cargo-binstall read.
# Usage: package.sh BINARY TARGET FOLDER
set -euo pipefail

mkdir -p "$3"
tar -czf "$3/visidog-$2.tar.gz" -C "$(dirname "$1")" visidog
cd "$3"
{ sha256sum visidog-*.tar.gz 2> /dev/null || shasum -a 256 visidog-*.tar.gz; } > SHA256SUMS
