#!/usr/bin/env bash
# Puts visidog on PATH: the one that is there, else this version's checksummed release, else a build of this source.
set -euo pipefail

if command -v visidog > /dev/null; then
    visidog --version
    exit 0
fi

source_dir=$(cd "$(dirname "$0")/.." && pwd)
home=$(mktemp -d "${RUNNER_TEMP:-${TMPDIR:-/tmp}}/visidog.XXXXXX")
mkdir "$home/bin"

die() {
    echo "::error title=visidog::$1"
    exit 1
}

setting() {
    sed -n "s/^$1 = \"\(.*\)\"$/\1/p" "$source_dir/Cargo.toml" | head -n 1
}

fetch() {
    curl --fail --silent --show-error --location --retry 2 --connect-timeout 20 --max-time 300 --output "$home/$1" "$releases/v$version/$1"
}

case "$(uname -s)" in
    Linux) system=unknown-linux-musl ;;
    Darwin) system=apple-darwin ;;
    *) die "visidog runs on Linux and macOS only." ;;
esac
version=$(setting version)
archive="visidog-$(uname -m | sed s/arm64/aarch64/)-$system.tar.gz"

repository=$(setting repository)
repository=${repository:-${ACTION_REPOSITORY:+${GITHUB_SERVER_URL:-}/$ACTION_REPOSITORY}}
releases=${RELEASES_URL:-${repository:+$repository/releases/download}}

if [[ -n $releases ]] && fetch SHA256SUMS && fetch "$archive"; then
    expected=$(awk -v name="$archive" '$2 == name { print $1 }' "$home/SHA256SUMS")
    actual=$({ sha256sum "$home/$archive" 2> /dev/null || shasum -a 256 "$home/$archive"; } | cut -d ' ' -f 1)
    # Building instead would hide that someone has tampered with the release.
    [[ -n $expected && $actual == "$expected" ]] || die "$archive does not match its checksum in SHA256SUMS."
    tar -xzf "$home/$archive" -C "$home/bin" visidog
else
    command -v cargo > /dev/null || die "There is no release $version for this machine, and no cargo to build it. Install Rust, or put visidog on PATH."
    echo "There is no release $version for this machine, so it is built from source."
    # From its own folder, so that the project's toolchain file and cargo settings don't apply.
    (cd "$source_dir" && cargo install --quiet --locked --path . --root "$home" --target-dir "$home/target")
fi

"$home/bin/visidog" --version
echo "$home/bin" >> "$GITHUB_PATH"
