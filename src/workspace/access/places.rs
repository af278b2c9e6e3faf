//! Lists the paths outside a project that its tools need, and those that hold the user's keys.
//!
//! A path is written as alternatives, such as `$CARGO_HOME|~/.cargo`. The first whose variable is set counts.

use std::path::{Path, PathBuf};

/// A tool's download or build cache, which jobs may write.
pub(super) struct Cache {
    /// If one of these programs is on PATH or in the project, the cache is created, as only what exists can be granted.
    pub programs: &'static [&'static str],
    pub base: &'static str,
    /// The writable folders in `base`. An empty list means all of `base`. Many tools keep programs and settings beside
    /// their cache, which later run outside the sandbox and so must stay read-only.
    pub folders: &'static [&'static str],
    pub files: &'static [&'static str],
}

const fn cache(programs: &'static [&'static str], base: &'static str, folders: &'static [&'static str]) -> Cache {
    Cache { programs, base, folders, files: &[] }
}

pub(super) const PNPM_HOME: &str = if cfg!(target_os = "macos") {
    "$PNPM_HOME|$XDG_DATA_HOME/pnpm|~/Library/pnpm"
} else {
    "$PNPM_HOME|$XDG_DATA_HOME/pnpm|~/.local/share/pnpm"
};

pub(super) const CACHES: &[Cache] = &[
    cache(&["sh"], "$XDG_CACHE_HOME|~/.cache", &[]),
    cache(&[], "~/.cache", &[]),
    cache(&[], "~/Library/Caches", &[]),
    Cache {
        files: &[".package-cache", ".package-cache-mutate", ".global-cache"],
        ..cache(&["cargo"], "$CARGO_HOME|~/.cargo", &["registry", "git"])
    },
    cache(&["npm"], "$npm_config_cache|$NPM_CONFIG_CACHE|~/.npm", &[]),
    cache(&["pnpm"], PNPM_HOME, &["store", ".tools"]),
    cache(&["pnpm"], "$XDG_STATE_HOME|~/.local/state", &["pnpm"]),
    cache(&[], "~/.pnpm-store", &[]),
    cache(&["yarn"], "~/.yarn", &["berry"]),
    cache(&["bun"], "$BUN_INSTALL|~/.bun", &["install/cache"]),
    cache(&["go"], "$GOPATH|~/go", &["pkg"]),
    cache(&["mvn", "mvnw"], "~/.m2", &["repository", "wrapper"]),
    cache(
        &["gradle", "gradlew"],
        "$GRADLE_USER_HOME|~/.gradle",
        &[
            ".tmp",
            "android",
            "build-scan-data",
            "caches",
            "daemon",
            "kotlin-profile",
            "native",
            "notifications",
            "workers",
            "wrapper",
        ],
    ),
    cache(&["sbt"], "~/.ivy2", &[]),
    cache(&["sbt"], "~/.sbt", &["boot"]),
    cache(&["dotnet"], "~/.nuget", &["packages"]),
    cache(&["dotnet"], "$XDG_DATA_HOME|~/.local/share", &["NuGet"]),
    cache(&["bundle"], "~/.bundle", &["cache"]),
    cache(&["composer"], "~/.composer", &["cache"]),
    cache(&["mix"], "~/.hex", &["packages"]),
    cache(&["dart"], "$PUB_CACHE|~/.pub-cache", &["_temp", "git", "hosted", "hosted-hashes"]),
    cache(&["cabal"], "~/.cabal", &["packages", "store"]),
    cache(&[], "~/.ccache", &[]),
    cache(&[], "~/.node-gyp", &[]),
    cache(&[], "~/Library/Developer/Xcode/DerivedData", &[]),
];

/// The variables that move a cache.
const CACHE_VARIABLES: &[&str] = &[
    "BUN_INSTALL_CACHE_DIR",
    "CCACHE_DIR",
    "COMPOSER_CACHE_DIR",
    "COREPACK_HOME",
    "DENO_DIR",
    "GOCACHE",
    "GOLANGCI_LINT_CACHE",
    "GOMODCACHE",
    "GOTMPDIR",
    "HF_HOME",
    "MYPY_CACHE_DIR",
    "NUGET_PACKAGES",
    "PIP_CACHE_DIR",
    "POETRY_CACHE_DIR",
    "PRE_COMMIT_HOME",
    "PYTHONPYCACHEPREFIX",
    "RUFF_CACHE_DIR",
    "SCCACHE_DIR",
    "UV_CACHE_DIR",
    "YARN_CACHE_FOLDER",
];

/// One of the user's own settings files, which no job can write, and the keys in it that name a folder.
struct SettingsFile {
    path: &'static str,
    keys: &'static [&'static str],
}

/// The settings that move a cache.
const CACHE_SETTINGS: &[SettingsFile] = &[
    SettingsFile { path: "~/.npmrc", keys: &["cache"] },
    SettingsFile { path: "$XDG_CONFIG_HOME/go/env|~/.config/go/env", keys: &["GOCACHE", "GOMODCACHE"] },
    SettingsFile { path: "~/Library/Application Support/go/env", keys: &["GOCACHE", "GOMODCACHE"] },
    SettingsFile { path: "$XDG_CONFIG_HOME/pip/pip.conf|~/.config/pip/pip.conf", keys: &["cache-dir"] },
    SettingsFile { path: "$XDG_CONFIG_HOME/uv/uv.toml|~/.config/uv/uv.toml", keys: &["cache-dir"] },
];

pub const AWS: &str = "~/.aws";
pub const AZURE: &str = "$AZURE_CONFIG_DIR|~/.azure";
pub const GOOGLE_CLOUD: &str = "$CLOUDSDK_CONFIG|~/.config/gcloud";

/// The files and folders that no job may read.
pub(super) const KEY_STORES: &[&str] = &[
    AWS,
    AZURE,
    GOOGLE_CLOUD,
    "~/.ssh",
    "$GNUPGHOME|~/.gnupg",
    "~/.git-credentials",
    "~/.netrc",
    "~/.config/git/credentials",
    "$GH_CONFIG_DIR|$XDG_CONFIG_HOME/gh|~/.config/gh",
    "~/.config/glab-cli",
    "~/.config/hub",
    "~/.kube",
    "~/.docker/config.json",
    "~/.oci",
    "~/.config/doctl",
    "~/.terraform.d/credentials.tfrc.json",
    "~/.vault-token",
    "~/.pypirc",
    "~/.gem/credentials",
    "~/.cargo/credentials",
    "~/.cargo/credentials.toml",
    "~/.password-store",
    "~/.config/op",
    "~/.config/sops",
    "~/.local/share/keyrings",
    "~/.mozilla",
    "~/.config/chromium",
    "~/.config/google-chrome",
    "~/Library/Application Support/Firefox",
    "~/Library/Application Support/Google/Chrome",
    // An agent's turn may read that agent's own login.
    "$CLAUDE_CONFIG_DIR/.credentials.json|~/.claude/.credentials.json",
    "$CODEX_HOME/auth.json|~/.codex/auth.json",
    "~/.gemini/oauth_creds.json",
    "$XDG_DATA_HOME/opencode/auth.json|~/.local/share/opencode/auth.json",
];

/// These stay readable. With them and an ssh-agent, private dependencies can be fetched although the keys are hidden.
pub(super) const SSH_SETTINGS: &[&str] =
    &["~/.ssh/allowed_signers", "~/.ssh/config", "~/.ssh/config.d", "~/.ssh/known_hosts"];

/// The path that alternatives such as `$CARGO_HOME|~/.cargo` stand for on this machine.
pub fn locate(alternatives: &str) -> Option<PathBuf> {
    alternatives.split('|').find_map(|written| {
        let (start, rest) = written.split_once('/').unwrap_or((written, ""));
        let base = match start.strip_prefix('$') {
            // GOPATH is a list, whose first entry gets the downloads.
            Some(name) => std::env::split_paths(&std::env::var_os(name)?).next()?,
            None if start == "~" => std::env::home_dir()?,
            None => return Some(written.into()),
        };
        if base.is_absolute() { Some(base.join(rest).components().collect()) } else { None }
    })
}

/// The caches that a variable or a setting has moved from their usual places.
pub(super) fn moved_caches() -> Vec<PathBuf> {
    configured_folders(CACHE_VARIABLES, CACHE_SETTINGS)
}

/// Where Cargo builds, if that is not the project's `target`.
pub(in crate::workspace) fn cargo_folders() -> Vec<PathBuf> {
    let settings =
        SettingsFile { path: "$CARGO_HOME/config.toml|~/.cargo/config.toml", keys: &["target-dir", "build-dir"] };
    configured_folders(&["CARGO_BUILD_BUILD_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_TARGET_DIR"], &[settings])
}

/// The caches that lie in the work tree, as some CI systems require.
pub(in crate::workspace) fn caches_in(work_tree: &Path) -> Vec<PathBuf> {
    let usual = CACHES.iter().filter_map(|cache| locate(cache.base));
    usual.chain(moved_caches()).filter(|cache| cache.starts_with(work_tree)).collect()
}

fn configured_folders(variables: &[&str], settings: &[SettingsFile]) -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = variables.iter().filter_map(|name| locate(&format!("${name}"))).collect();
    for file in settings {
        let text = locate(file.path).and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default();
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            if !file.keys.contains(&key.trim()) {
                continue;
            }
            // The value is cut at a placeholder, such as Cargo's `{workspace-path-hash}`, which stands for a subfolder.
            let value = value.trim_start_matches([' ', '"', '\'']).split(['"', '\'', '{']).next().unwrap_or_default();
            folders.extend(locate(value.trim()).filter(|path| path.is_absolute()));
        }
    }
    folders
}

impl Cache {
    /// Returns the cache's paths, and creates them first if a tool that uses them is installed.
    pub fn prepare(&self, project: &Path) -> Vec<PathBuf> {
        let Some(base) = locate(self.base) else { return Vec::new() };
        let mut folders: Vec<PathBuf> = self.folders.iter().map(|name| base.join(name)).collect();
        if folders.is_empty() {
            folders.push(base.clone());
        }
        let files: Vec<PathBuf> = self.files.iter().map(|name| base.join(name)).collect();
        let is_complete = folders.iter().chain(&files).all(|path| path.exists());
        let is_installed =
            |program: &&str| project.join(program).is_file() || crate::process::find_program(program).is_some();
        if !is_complete && self.programs.iter().any(is_installed) {
            // If they can't be made here, the tool couldn't make them either.
            for folder in &folders {
                let _ = std::fs::create_dir_all(folder);
            }
            for file in &files {
                let _ = std::fs::File::create_new(file);
            }
        }
        folders.into_iter().chain(files).collect()
    }
}
