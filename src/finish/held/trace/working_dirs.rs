//! Tracks the folders that a command may be running in, and finds the files that its words name from there.

use std::collections::BTreeSet;

use globset::{GlobBuilder, GlobMatcher};

use super::variables::UNKNOWN;
use crate::finish::held::layout::Layout;
use crate::finish::paths::{ancestors, join};

const MAX_DIRS: usize = 64;

/// Every folder that has been entered so far. None is ever left, because a `cd` may be in a subshell or a branch.
pub struct WorkingDirs<'a> {
    layout: &'a Layout<'a>,
    dirs: BTreeSet<String>,
}

impl<'a> WorkingDirs<'a> {
    pub fn new(layout: &'a Layout<'a>) -> Self {
        WorkingDirs { layout, dirs: BTreeSet::from([layout.project_dir.to_owned()]) }
    }

    /// `dir` is a path from the root.
    pub fn add(&mut self, dir: &str) {
        self.dirs.insert(dir.into());
    }

    /// Follows `cd TARGET`. `script` is the file that has this command, if it is in one.
    pub fn enter(&mut self, target: &str, script: Option<&str>) {
        let mut entered = self.resolve(target);
        if target.contains(UNKNOWN) {
            // This is mostly the script's own folder or one above it, as in `cd "$(dirname "$0")/.."`.
            if let Some(script) = script {
                entered.extend(ancestors(script).map(String::from));
            }
            entered.extend([String::new(), "**".into()]);
        }
        entered.retain(|dir| dir.contains(UNKNOWN) || self.layout.files.has_folder(dir));
        entered.truncate(MAX_DIRS.saturating_sub(self.dirs.len()));
        self.dirs.extend(entered);
    }

    /// The paths from the root that a relative path may mean, whether or not they exist.
    pub fn resolve(&self, path: &str) -> Vec<String> {
        self.dirs.iter().filter_map(|dir| join(dir, path)).collect()
    }

    /// The files of the baseline that a word may name. The word may be a glob.
    pub fn files_named(&self, word: &str) -> Vec<String> {
        let candidates = if word.starts_with(UNKNOWN) && word.contains('/') {
            // `$ROOT/../x.sh` may be any `x.sh`.
            let known_end = word.rsplit("../").next().unwrap_or(word).trim_start_matches(['*', '/']);
            vec![format!("**/{}", join("", known_end).unwrap_or_default())]
        } else {
            self.resolve(word)
        };
        let files = self.layout.files;
        let mut found = Vec::new();
        for candidate in candidates {
            if let Some(glob) = as_glob(&candidate) {
                found.extend(files.paths().filter(|path| glob.is_match(path)).map(String::from));
            } else if files.has(&candidate) {
                found.push(candidate);
            }
        }
        found
    }

    /// Like [`Self::files_named`], but a folder stands for all the files in it.
    pub fn files_named_or_below(&self, word: &str) -> Vec<String> {
        [self.files_named(word), self.files_named(&format!("{word}/**"))].concat()
    }

    /// Like [`Self::files_named`], but the word may lack its extension, as in `node check`.
    pub fn modules_named(&self, word: &str) -> Vec<String> {
        let files = self.files_named(word);
        if !files.is_empty() {
            return files;
        }
        self.resolve(word).iter().filter_map(|path| self.layout.resolve_module(path)).collect()
    }
}

fn as_glob(path: &str) -> Option<GlobMatcher> {
    if !path.contains(['*', '?', '[']) {
        return None;
    }
    Some(GlobBuilder::new(path).literal_separator(true).build().ok()?.compile_matcher())
}
