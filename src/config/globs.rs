//! The patterns of `may_edit`, `protect` and `drift.allowed_paths`.

use anyhow::{Context, Result, bail};
use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

/// Each pattern matches a project-relative path or a folder above it. A file name or wildcard with
/// no slash does so at any depth.
#[derive(Clone, Debug, Default)]
pub struct Globs {
    set: GlobSet,
    /// The patterns taken literally, as folders like `app/[id]` need.
    prefixes: Vec<String>,
    /// Those with no slash, which also name a file anywhere. As a folder, `src` is only the top one.
    names: Vec<String>,
}

impl Globs {
    pub fn new(patterns: &[String]) -> Result<Globs> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            set.add(glob(pattern)?);
        }
        let prefixes = patterns.iter().map(|pattern| bare(pattern).to_owned()).collect();
        let names = patterns.iter().filter(|pattern| !pattern.contains('/')).cloned().collect();
        Ok(Globs { set: set.build()?, prefixes, names })
    }

    /// Rejects what `new` would, without compiling anything.
    pub fn check(pattern: &str) -> Result<()> {
        glob(pattern).map(drop)
    }

    pub fn matches(&self, path: &str) -> bool {
        let path = bare(path);
        let folders = path.match_indices('/').filter_map(|(at, _)| path.get(..at));
        folders.chain([path]).any(|part| self.set.is_match(part) || self.prefixes.iter().any(|prefix| prefix == part))
            || self.names.iter().any(|name| path.rsplit('/').next() == Some(name))
    }

    pub fn is_empty(&self) -> bool {
        self.prefixes.is_empty()
    }
}

fn bare(pattern: &str) -> &str {
    pattern.trim_start_matches("./").trim_matches('/')
}

fn glob(pattern: &str) -> Result<Glob> {
    if pattern.trim().is_empty() || pattern.starts_with('!') || pattern.split('/').any(|part| part == "..") {
        bail!("`{pattern}` is not a glob within the project. Write one like `tests/**`, without `!` or `..`");
    }
    let has_wildcard = pattern.contains(['*', '?', '[', '{']);
    let spelled = match bare(pattern) {
        "" | "." => "**".to_owned(),
        name if has_wildcard && !pattern.contains('/') => format!("**/{name}"),
        path => path.to_owned(),
    };
    GlobBuilder::new(&spelled)
        .literal_separator(true)
        .build()
        .with_context(|| format!("`{pattern}` is not a valid glob"))
}
