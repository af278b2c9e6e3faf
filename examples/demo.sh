#!/bin/sh
# Takes a copy of an example to COMPLETE with no key. Set VISIDOG to use a binary that is already built.
#
#   demo.sh          a script stands in for the model, and fixes a bug with a new test
#   demo.sh checks   clippy and rustfmt fix a small crate, with no agent
#   demo.sh number   a script stands in for the model, and makes a benchmark faster
#   demo.sh list     a script stands in for the model, and migrates a list of files
set -eu
examples=$(cd "$(dirname "$0")" && pwd)
name=${1:-bug}

visidog() {
    if [ -n "${VISIDOG:-}" ]; then
        "$VISIDOG" "$@"
    else
        cargo run --locked --manifest-path "$examples/../Cargo.toml" -- "$@"
    fi
}

case $name in
bug) set -- --id cent --objective "Splitting 10.00 three ways loses a cent" ;;
checks)
    name=untidy
    set -- --agent none --objective "Make clippy, rustfmt and the tests pass"
    ;;
number | list) set -- ;;
*)
    echo "usage: $0 [checks|number|list]" >&2
    exit 2
    ;;
esac

copy=$(mktemp -d)/$name
cp -R "$examples/$name" "$copy"
git -C "$copy" init --quiet

if [ "$name" != untidy ]; then
    echo "A script stands in for the model in this demo. Everything else is real."
fi
visidog -C "$copy" run --until-complete "$@"
echo
echo "The project and its goal are in $copy"
echo "The report is $(echo "$copy"/goals/*/SESSION_TIME_REPORT.md)"
