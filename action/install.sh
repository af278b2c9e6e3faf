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

sha256() {
    { sha256sum "$home/$1" 2> /dev/null || shasum -a 256 "$home/$1"; } | cut -d ' ' -f 1
}

# A release's files can be replaced, and a commit or branch may hold other code than the release of its version.
# So only the version's tag, a checksum, or a copy of the Action that has no ref asks for the release.
wants_release() {
    [[ -n ${CHECKSUM:-} || -z ${ACTION_REF:-} || v$version. == "$ACTION_REF".* ]]
}

build() {
    command -v cargo > /dev/null || die "$1, and there is no cargo to build visidog. Install Rust, or put visidog on PATH."
    echo "$1, so visidog is built from source."
    # From its own folder, so that the project's toolchain file and cargo settings don't apply.
    (cd "$source_dir" && cargo install --quiet --locked --path . --root "$home" --target-dir "$home/target")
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

if ! wants_release; then
    build "The Action was called without a release's tag or the input checksum"
elif [[ -n $releases ]] && fetch SHA256SUMS && fetch "$archive"; then
    # Building instead would hide that someone has tampered with the release.
    if [[ -n ${CHECKSUM:-} ]]; then
        pinned=$(tr -d '[:space:]' <<< "$CHECKSUM" | tr '[:upper:]' '[:lower:]')
        [[ $(sha256 SHA256SUMS) == "${pinned#sha256:}" ]] || die "SHA256SUMS of release $version does not match the input checksum."
    fi
    expected=$(awk -v name="$archive" '$2 == name { print $1 }' "$home/SHA256SUMS")
    [[ -n $expected && $(sha256 "$archive") == "$expected" ]] || die "$archive does not match its checksum in SHA256SUMS."
    tar -xzf "$home/$archive" -C "$home/bin" visidog
else
    build "There is no release $version for this machine"
fi

"$home/bin/visidog" --version
echo "$home/bin" >> "$GITHUB_PATH"
