//! Which files belong in a snapshot.
//!
//! A file that the baseline held always does. Any other is left out if git ignores it by the
//! baseline's rules or by today's, so editing an ignore file neither hides work nor exposes a secret.

use std::ffi::{OsStr, OsString};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::fs::{AtFlags, FileType};
use xxhash_rust::xxh3::Xxh3Default;

use super::Memo;
use crate::workspace::{Git, Id, Store};

/// Never part of a project, whether or not it has an ignore file.
const GENERATED: [&str; 2] = ["__pycache__", "node_modules"];
/// A folder that holds one of these was made by a tool: a build cache, or a virtualenv.
const MARKERS: [&str; 2] = ["CACHEDIR.TAG", "pyvenv.cfg"];
const DEPENDENCY_FOLDERS: [&str; 9] =
    [".bundle", ".venv", ".yarn", "Pods", "bower_components", "deps", "node_modules", "vendor", "venv"];

/// Where builds and tools put what they can make again.
const BUILD_FOLDERS: &str = ".angular .build .cache .dart_tool .direnv .gradle .hypothesis .mypy_cache .next .nox .nuxt .nyc_output \
    .output .parcel-cache .pnpm-store .pytest_cache .ruff_cache .svelte-kit .terraform .tox .turbo .zig-cache DerivedData _build \
    build coverage dist htmlcov obj out target zig-out";

pub fn is_of_packages(folder: &Path) -> bool {
    DEPENDENCY_FOLDERS.iter().any(|name| folder.ends_with(name)) || folder.join("pyvenv.cfg").exists()
}

/// Whether a folder holds installed packages or build output, going by its name or a marker in it.
pub fn is_made_by_tools(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    GENERATED.into_iter().chain(DEPENDENCY_FOLDERS).chain(BUILD_FOLDERS.split_whitespace()).any(|known| known == name)
        || name.ends_with(".egg-info")
        || MARKERS.into_iter().chain(["CMakeCache.txt"]).any(|marker| folder.join(marker).exists())
}

/// The baseline's side of the rules.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pinned {
    pub tree: Id,
    /// The text of the exclude files outside the work tree.
    pub excludes: Id,
}

#[derive(Default)]
pub struct Scope {
    /// If not empty, just these paths are taken, whole and whatever git ignores.
    pub only: Vec<PathBuf>,
    pub left_out: Vec<PathBuf>,
    pub pinned: Option<Pinned>,
    /// Today's text of the exclude files outside the work tree.
    pub excludes: Vec<u8>,
    /// Whether rules match regardless of case.
    pub any_case: bool,
    /// Given when what git tracks must be taken even if it is ignored.
    pub index: Option<(Git, OnceLock<Vec<Vec<u8>>>)>,
}

impl Scope {
    fn phase_states(&self, path: &Path) -> bool {
        let Some((git, tracked)) = &self.index else { return false };
        let tracked = tracked.get_or_init(|| git.tracked());
        let file = path.as_os_str().as_bytes();
        let folder = [path.as_os_str().as_bytes(), b"/"].concat();
        let from = |start: &[u8]| tracked.get(tracked.partition_point(|other| other.as_slice() < start));
        from(file).is_some_and(|found| found == file) || from(&folder).is_some_and(|found| found.starts_with(&folder))
    }
}

/// An entry of a folder that the scan must look at.
pub struct Kept {
    pub name: OsString,
    /// The same folder at the baseline.
    pinned: Option<Id>,
    /// Kept only for the tracked files in it.
    ignored: bool,
}

impl Kept {
    pub fn root(scope: &Scope) -> Kept {
        Kept { name: OsString::new(), pinned: scope.pinned.map(|pinned| pinned.tree), ignored: false }
    }
}

#[derive(Default)]
pub struct Listing {
    pub kept: Vec<Kept>,
    pub folders: usize,
    pub was_empty: bool,
    pub dependencies: Vec<PathBuf>,
    /// What was left out, unless a tool made this folder.
    pub ignored: Vec<PathBuf>,
}

/// The rules that a folder adds to those above it.
pub struct Level<'a> {
    above: Option<&'a Level<'a>>,
    path: &'a Path,
    pub depth: usize,
    /// Today's and the baseline's.
    rules: [Rules; 2],
    pinned: Option<Id>,
    ignored: bool,
    /// Of everything here and above that bears on what is kept.
    hash: u64,
}

struct Rules {
    text: Arc<[u8]>,
    any_case: bool,
    compiled: OnceLock<Gitignore>,
}

impl Rules {
    fn new(text: impl Into<Arc<[u8]>>, any_case: bool) -> Self {
        Rules { text: text.into(), any_case, compiled: OnceLock::new() }
    }

    fn verdict(&self, path: &Path, is_folder: bool) -> Option<bool> {
        if self.text.is_empty() {
            return None;
        }
        let matcher = self.compiled.get_or_init(|| {
            let mut builder = GitignoreBuilder::new(".");
            let _ = builder.allow_unclosed_class(false).case_insensitive(self.any_case);
            for line in String::from_utf8_lossy(&self.text).trim_start_matches('\u{feff}').lines() {
                // Git, too, passes over a pattern that it cannot read.
                let _ = builder.add_line(None, &with_plain_braces(line));
            }
            builder.build().unwrap_or_else(|_| Gitignore::empty())
        });
        let found = matcher.matched(path, is_folder);
        (!found.is_none()).then(|| found.is_ignore())
    }
}

/// To git a brace is a plain character. The matcher would read `*.{a,b}` as two patterns.
fn with_plain_braces(pattern: &str) -> String {
    let mut plain = String::new();
    let mut escaped = false;
    for character in pattern.chars() {
        plain.extend((matches!(character, '{' | '}') && !escaped).then_some('\\'));
        plain.push(character);
        escaped = character == '\\' && !escaped;
    }
    plain
}

impl<'a> Level<'a> {
    pub fn top(scope: &Scope, store: &Store) -> Result<Level<'static>> {
        let pinned = scope.pinned.map(|pinned| store.read(pinned.excludes)).transpose()?.unwrap_or_default();
        let rules = [Rules::new(scope.excludes.as_slice(), scope.any_case), Rules::new(pinned, scope.any_case)];
        let hash = hash(u64::from(scope.index.is_some()) + 2 * u64::from(scope.any_case), Path::new(""), &rules);
        Ok(Level { above: None, path: Path::new(""), depth: 0, rules, pinned: None, ignored: false, hash })
    }

    pub fn enter(
        &'a self,
        path: &'a Path,
        today: Vec<u8>,
        own: &Kept,
        store: &Store,
        memo: &Memo,
    ) -> Result<Level<'a>> {
        let read =
            |folder| memo.pinned_rules(folder, || Ok(store.file(folder, Path::new(".gitignore"))?.unwrap_or_default()));
        let pinned = own.pinned.map(read).transpose()?.unwrap_or_default();
        let any_case = self.rules[0].any_case;
        let rules = [Rules::new(today, any_case), Rules::new(pinned, any_case)];
        let hash = hash(self.hash ^ u64::from(own.ignored), path, &rules);
        Ok(Level {
            above: Some(self),
            path,
            depth: self.depth + 1,
            rules,
            pinned: own.pinned,
            ignored: own.ignored,
            hash,
        })
    }

    /// Equal keys give equal listings.
    pub fn key(&self, folder_stamp: u64) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(&self.pinned.unwrap_or_default().0, self.hash ^ folder_stamp)
    }

    pub fn select(
        &self,
        names: Vec<(OsString, FileType)>,
        folder: BorrowedFd,
        scope: &Scope,
        store: &Store,
    ) -> Result<Listing> {
        let holds = |name: &str| names.iter().any(|(other, _)| other == name);
        let whole = !scope.only.is_empty();
        let is_marked = self.depth > 1 && MARKERS.into_iter().any(holds);
        let ignored_here = self.ignored || is_marked;
        let mut listing = Listing { was_empty: names.is_empty() && !self.ignored, ..Listing::default() };
        if !self.ignored && self.depth > 1 && holds("pyvenv.cfg") {
            listing.dependencies.push(self.path.into());
        }
        let baseline = store.list(self.pinned.unwrap_or(Id::EMPTY))?;

        for (name, kind) in names {
            let path = self.path.join(&name);
            let ours = name == ".git" || name.as_bytes().starts_with(crate::text::TEMP_PREFIX.as_bytes());
            let wanted = !whole || scope.only.iter().any(|only| path.starts_with(only) || only.starts_with(&path));
            if ours || !wanted || scope.left_out.iter().any(|out| out.as_os_str() == path.as_os_str()) {
                continue;
            }
            let kind_of = |name: &OsStr, flags| {
                rustix::fs::statat(folder, name, flags).map(|stat| FileType::from_raw_mode(stat.st_mode))
            };
            let is_folder = match kind {
                FileType::Unknown => kind_of(&name, AtFlags::SYMLINK_NOFOLLOW).is_ok_and(FileType::is_dir),
                kind => kind.is_dir(),
            };
            let ignored = !whole
                && (ignored_here || GENERATED.iter().any(|made| name == *made) || self.ignores(&path, is_folder));
            let original = baseline.get(&name);
            if !ignored || original.is_some() || scope.phase_states(&path) {
                listing.folders += usize::from(is_folder);
                listing.kept.push(Kept {
                    name,
                    pinned: original.filter(|entry| entry.is_folder()).map(|entry| entry.id),
                    ignored,
                });
                continue;
            }
            if !is_marked {
                listing.ignored.push(path.clone());
            }
            if !ignored_here && kind_of(&name, AtFlags::empty()).is_ok_and(FileType::is_dir) {
                let is_virtualenv =
                    || kind_of(Path::new(&name).join("pyvenv.cfg").as_os_str(), AtFlags::empty()).is_ok();
                if DEPENDENCY_FOLDERS.iter().any(|known| name == *known) || is_virtualenv() {
                    listing.dependencies.push(path);
                }
            }
        }
        Ok(listing)
    }

    /// The nearest rule that matches decides, once for each of the two sets of rules.
    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        (0..2).any(|set| {
            let mut levels = std::iter::successors(Some(self), |level| level.above)
                .filter(|level| !level.rules[set].text.is_empty());
            levels.find_map(|level| level.rules[set].verdict(path.strip_prefix(level.path).ok()?, is_folder))
                == Some(true)
        })
    }
}

fn hash(seed: u64, path: &Path, rules: &[Rules; 2]) -> u64 {
    let mut hasher = Xxh3Default::new();
    for part in [&seed.to_le_bytes(), path.as_os_str().as_bytes(), &rules[0].text, &rules[1].text] {
        hasher.update(&part.len().to_le_bytes());
        hasher.update(part);
    }
    hasher.digest()
}
