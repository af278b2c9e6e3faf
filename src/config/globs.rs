//! Matches paths against the patterns of `may_edit`, `protect` and `drift.allowed_paths`.

use anyhow::{Context, Result, bail};
use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};

/// A pattern matches a path relative to the project if it matches that path or a folder above it.
///
/// A file name or wildcard with no slash, such as `conftest.py` or `*.snap`, matches at any depth.
#[derive(Clone, Debug, Default)]
pub struct Globs {
    set: GlobSet,
    /// The patterns are also tried as plain text, so that a folder such as `app/[id]` matches itself.
    literals: Vec<String>,
    /// The patterns with no slash. Each matches a file of that name anywhere, but a folder only at the top.
    file_names: Vec<String>,
}

impl Globs {
    pub fn new(patterns: &[String]) -> Result<Globs> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            set.add(parse_glob(pattern)?);
        }
        let literals = patterns.iter().map(|pattern| trim_slashes(pattern).to_owned()).collect();
        let file_names = patterns.iter().filter(|pattern| !pattern.contains('/')).cloned().collect();
        Ok(Globs { set: set.build()?, literals, file_names })
    }

    /// Rejects what `new` would, without compiling anything.
    pub fn validate(pattern: &str) -> Result<()> {
        parse_glob(pattern)?;
        Ok(())
    }

    pub fn matches(&self, path: &str) -> bool {
        let path = trim_slashes(path);
        let folders = path.match_indices('/').filter_map(|(at, _)| path.get(..at));
        let matches_whole = |part: &str| self.set.is_match(part) || self.literals.iter().any(|literal| literal == part);
        let file_name = path.rsplit('/').next().unwrap_or(path);
        folders.chain([path]).any(matches_whole) || self.file_names.iter().any(|name| name == file_name)
    }

    pub fn is_empty(&self) -> bool {
        self.literals.is_empty()
    }
}

fn trim_slashes(pattern: &str) -> &str {
    pattern.trim_start_matches("./").trim_matches('/')
}

fn parse_glob(pattern: &str) -> Result<Glob> {
    if pattern.trim().is_empty() || pattern.starts_with('!') || pattern.split('/').any(|part| part == "..") {
        bail!("`{pattern}` is not a glob within the project. Write one like `tests/**`, without `!` or `..`");
    }
    let has_wildcard = pattern.contains(['*', '?', '[', '{']);
    let expanded = match trim_slashes(pattern) {
        "" | "." => "**".to_owned(),
        name if has_wildcard && !pattern.contains('/') => format!("**/{name}"),
        path => path.to_owned(),
    };
    GlobBuilder::new(&expanded)
        .literal_separator(true)
        .build()
        .with_context(|| format!("`{pattern}` is not a valid glob"))
}
