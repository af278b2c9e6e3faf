#!/bin/sh
# Takes a copy of an example to COMPLETE with no key. Set VISIDOG to use a binary that is already built.
#
#   demo.sh          clippy and rustfmt fix a small crate, with no agent
#   demo.sh number   a script stands in for the agent, and makes a benchmark faster
#   demo.sh list     a script stands in for the agent, and migrates a list of files
set -eu
examples=$(cd "$(dirname "$0")" && pwd)
name=${1:-untidy}

visidog() {
    if [ -n "${VISIDOG:-}" ]; then
        "$VISIDOG" "$@"
    else
        cargo run --locked --manifest-path "$examples/../Cargo.toml" -- "$@"
    fi
}

case $name in
untidy) set -- --agent none --objective "Make clippy, rustfmt and the tests pass" ;;
number | list) set -- ;;
*)
    echo "usage: $0 [number|list]" >&2
    exit 2
    ;;
esac

copy=$(mktemp -d)/$name
cp -R "$examples/$name" "$copy"
git -C "$copy" init --quiet

visidog -C "$copy" run --until-complete "$@"
echo
visidog -C "$copy" report
echo "The project and its goal are in $copy"
