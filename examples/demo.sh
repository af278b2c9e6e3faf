#!/bin/sh
# Takes a copy of examples/untidy to COMPLETE with no agent and no key: clippy and rustfmt are the
# fixers, and cargo test is a proof. Set VISIDOG to use a binary that is already built.
set -eu
examples=$(cd "$(dirname "$0")" && pwd)

visidog() {
    if [ -n "${VISIDOG:-}" ]; then
        "$VISIDOG" "$@"
    else
        cargo run --locked --manifest-path "$examples/../Cargo.toml" -- "$@"
    fi
}

copy=$(mktemp -d)/untidy
cp -R "$examples/untidy" "$copy"
git -C "$copy" init --quiet

visidog -C "$copy" run --until-complete --agent none --objective "Make clippy, rustfmt and the tests pass"
echo
visidog -C "$copy" report
echo "The project and its goal are in $copy"
