//! Decides which files belong in a snapshot.
//!
//! A file that the baseline had always does. Any other is left out if git ignores it by the baseline's
//! rules or by the current ones, so editing an ignore file neither hides work nor exposes a secret.

use std::ffi::{OsStr, OsString};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::{AtFlags, FileType};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64_with_seed};

use super::cache::ScanCache;
use super::listing::{IncludedEntry, Listing};
use super::scope::Scope;
use super::tool_folders::{DEPENDENCY_FOLDERS, GENERATED, MARKERS};
use crate::file_io::TEMP_PREFIX;
use crate::workspace::store::{ObjectId, Store};

/// One name in a folder on disk.
pub struct DirEntry {
    pub name: OsString,
    pub kind: FileType,
}

/// The rules that apply in one folder: its own, and through `parent` those of the folders above it.
pub struct FolderRules<'a> {
    parent: Option<&'a FolderRules<'a>>,
    path: &'a Path,
    /// This is 1 for the root. The exclude files outside the work tree are at 0.
    pub depth: usize,
    current: IgnoreFile,
    baseline: IgnoreFile,
    /// The tree that this folder had at the baseline.
    baseline_tree: Option<ObjectId>,
    /// Whether the folder itself is ignored.
    is_ignored: bool,
    /// A hash of everything here and above that decides what is included.
    hash: u64,
}

impl<'a> FolderRules<'a> {
    /// The rules of the exclude files outside the work tree.
    pub fn global(scope: &Scope, store: &Store) -> Result<FolderRules<'static>> {
        let baseline_text = match scope.baseline {
            Some(baseline_rules) => store.read(baseline_rules.excludes)?,
            None => Vec::new(),
        };
        let current = IgnoreFile { text: scope.excludes.as_slice().into(), ..IgnoreFile::empty(scope) };
        let baseline = IgnoreFile { text: baseline_text.into(), ..IgnoreFile::empty(scope) };
        let seed = u64::from(scope.tracked.is_some()) + 2 * u64::from(scope.ignore_case);
        let path = Path::new("");
        let hash = hash(seed, path, &current, &baseline);
        Ok(FolderRules {
            parent: None,
            path,
            depth: 0,
            current,
            baseline,
            baseline_tree: None,
            is_ignored: false,
            hash,
        })
    }

    /// The rules of the folder `entry`, which lies at `path` and whose `.gitignore` holds `gitignore`.
    pub fn enter(
        &'a self,
        path: &'a Path,
        gitignore: Vec<u8>,
        entry: &IncludedEntry,
        store: &Store,
        cache: &ScanCache,
    ) -> Result<FolderRules<'a>> {
        let baseline_text = match entry.baseline {
            Some(tree) => cache
                .baseline_rules(tree, || Ok(store.read_file(tree, Path::new(".gitignore"))?.unwrap_or_default()))?,
            None => Arc::default(),
        };
        let current = self.current.with_text(gitignore.into());
        let baseline = self.baseline.with_text(baseline_text);
        let hash = hash(self.hash ^ u64::from(entry.is_ignored), path, &current, &baseline);
        Ok(FolderRules {
            parent: Some(self),
            path,
            depth: self.depth + 1,
            current,
            baseline,
            baseline_tree: entry.baseline,
            is_ignored: entry.is_ignored,
            hash,
        })
    }

    /// The key under which this folder's listing is cached. Equal keys give equal listings.
    pub fn listing_key(&self, folder_stamp: u64) -> u64 {
        xxh3_64_with_seed(&self.baseline_tree.unwrap_or_default().0, self.hash ^ folder_stamp)
    }

    /// Sorts the folder's entries into those that the snapshot includes and those that it leaves out.
    pub fn select(&self, entries: Vec<DirEntry>, folder: BorrowedFd, scope: &Scope, store: &Store) -> Result<Listing> {
        let contains = |name: &str| entries.iter().any(|entry| entry.name == name);
        let is_below_root = self.depth > 1;
        let is_made_by_tool = is_below_root && MARKERS.into_iter().any(contains);
        let ignores_everything = self.is_ignored || is_made_by_tool;
        let applies_ignore_rules = scope.only.is_empty();
        let mut listing = Listing { is_empty_on_disk: entries.is_empty() && !self.is_ignored, ..Listing::default() };
        if !self.is_ignored && is_below_root && contains("pyvenv.cfg") {
            listing.dependencies.push(self.path.into());
        }
        let baseline = store.list(self.baseline_tree.unwrap_or(ObjectId::EMPTY))?;

        for DirEntry { name, kind } in entries {
            let path = self.path.join(&name);
            if name == ".git" || name.as_bytes().starts_with(TEMP_PREFIX.as_bytes()) || !is_in_scope(&path, scope) {
                continue;
            }
            let is_folder = match kind {
                FileType::Unknown => is_folder_at(folder, &name, AtFlags::SYMLINK_NOFOLLOW),
                kind => kind.is_dir(),
            };
            let is_generated = || GENERATED.iter().any(|generated| name == *generated);
            let is_ignored =
                applies_ignore_rules && (ignores_everything || is_generated() || self.ignores(&path, is_folder));
            let original = baseline.get(&name);
            let is_tracked = || scope.tracked.as_ref().is_some_and(|tracked| tracked.contains(&path));
            if !is_ignored || original.is_some() || is_tracked() {
                listing.folders += usize::from(is_folder);
                let baseline = original.filter(|entry| entry.is_folder()).map(|entry| entry.id);
                listing.included.push(IncludedEntry { name, baseline, is_ignored });
                continue;
            }
            if !is_made_by_tool {
                listing.ignored.push(path.clone());
            }
            if !ignores_everything && is_dependency_folder(folder, &name) {
                listing.dependencies.push(path);
            }
        }
        Ok(listing)
    }

    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        self.ignores_by(|rules| &rules.current, path, is_folder)
            || self.ignores_by(|rules| &rules.baseline, path, is_folder)
    }

    /// The nearest ignore file that has a matching rule decides.
    fn ignores_by(&self, file_of: impl Fn(&Self) -> &IgnoreFile, path: &Path, is_folder: bool) -> bool {
        for rules in std::iter::successors(Some(self), |rules| rules.parent) {
            let file = file_of(rules);
            if file.text.is_empty() {
                continue;
            }
            let Ok(relative) = path.strip_prefix(rules.path) else { continue };
            let found = file.matcher().matched(relative, is_folder);
            if !found.is_none() {
                return found.is_ignore();
            }
        }
        false
    }
}

fn is_in_scope(path: &Path, scope: &Scope) -> bool {
    let is_selected =
        scope.only.is_empty() || scope.only.iter().any(|only| path.starts_with(only) || only.starts_with(path));
    is_selected && !scope.left_out.iter().any(|left_out| left_out.as_os_str() == path.as_os_str())
}

fn is_folder_at(parent: BorrowedFd, name: &OsStr, flags: AtFlags) -> bool {
    rustix::fs::statat(parent, name, flags).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir())
}

/// A link to such a folder counts too.
fn is_dependency_folder(parent: BorrowedFd, name: &OsStr) -> bool {
    let is_virtualenv = || rustix::fs::statat(parent, Path::new(name).join("pyvenv.cfg"), AtFlags::empty()).is_ok();
    is_folder_at(parent, name, AtFlags::empty())
        && (DEPENDENCY_FOLDERS.iter().any(|known| name == *known) || is_virtualenv())
}

/// The text of an ignore file. It is compiled on first use, as most listings come from the cache.
struct IgnoreFile {
    text: Arc<[u8]>,
    ignore_case: bool,
    compiled: OnceLock<Gitignore>,
}

impl IgnoreFile {
    fn empty(scope: &Scope) -> Self {
        IgnoreFile { text: Arc::default(), ignore_case: scope.ignore_case, compiled: OnceLock::new() }
    }

    /// Another file, which matches case as this one does.
    fn with_text(&self, text: Arc<[u8]>) -> Self {
        IgnoreFile { text, ignore_case: self.ignore_case, compiled: OnceLock::new() }
    }

    fn matcher(&self) -> &Gitignore {
        self.compiled.get_or_init(|| {
            let mut builder = GitignoreBuilder::new(".");
            let _ = builder.allow_unclosed_class(false).case_insensitive(self.ignore_case);
            for line in String::from_utf8_lossy(&self.text).trim_start_matches('\u{feff}').lines() {
                // Git, too, skips a pattern that it cannot read.
                let _ = builder.add_line(None, &escape_braces(line));
            }
            builder.build().unwrap_or_else(|_| Gitignore::empty())
        })
    }
}

/// To git a brace is a plain character, but the matcher would read `*.{a,b}` as two patterns.
fn escape_braces(pattern: &str) -> String {
    let mut result = String::new();
    let mut is_escaped = false;
    for character in pattern.chars() {
        if matches!(character, '{' | '}') && !is_escaped {
            result.push('\\');
        }
        result.push(character);
        is_escaped = character == '\\' && !is_escaped;
    }
    result
}

fn hash(seed: u64, path: &Path, current: &IgnoreFile, baseline: &IgnoreFile) -> u64 {
    let mut hasher = Xxh3Default::new();
    for part in [&seed.to_le_bytes(), path.as_os_str().as_bytes(), &current.text, &baseline.text] {
        hasher.update(&part.len().to_le_bytes());
        hasher.update(part);
    }
    hasher.digest()
}
