//! The files that the rules read: those of the baseline, and those that a change touches.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::workspace::{Entry, Id, Store};

/// Every file of a tree, by its path from the root.
pub struct Files {
    entries: BTreeMap<String, Entry>,
    source: Source,
    /// The first read that failed. The rules go on with an empty text, and [`Files::ensure_read`] then refuses.
    error: RefCell<Option<anyhow::Error>>,
}

enum Source {
    Snapshot(Store),
    Folder(PathBuf),
    Texts(BTreeMap<String, String>),
}

impl Files {
    pub fn of_snapshot(store: &Store, tree: Id) -> Result<Files> {
        let files = store.changed_files(Id::EMPTY, tree)?.into_iter();
        let entries = files.filter_map(|file| Some((file.path.to_string_lossy().into_owned(), file.after?))).collect();
        Ok(Files { entries, source: Source::Snapshot(store.clone()), error: RefCell::default() })
    }

    pub fn of_texts(texts: BTreeMap<String, String>) -> Files {
        let entries = texts.keys().map(|path| (path.clone(), Entry::file(Id::default(), 0o644))).collect();
        Files { entries, source: Source::Texts(texts), error: RefCell::default() }
    }

    /// What git would not ignore, for commands that write no snapshot.
    pub fn on_disk(root: &Path, left_out: Vec<PathBuf>) -> Files {
        let mut walk = ignore::WalkBuilder::new(root);
        walk.hidden(false).ignore(false).require_git(false);
        walk.filter_entry(move |entry| {
            entry.file_name() != ".git" && !left_out.iter().any(|path| path == entry.path())
        });
        let entries = walk.build().flatten().filter_map(|file| {
            let kind = file.file_type().filter(|kind| kind.is_file() || kind.is_symlink())?;
            let entry = if kind.is_file() { Entry::file(Id::default(), 0o644) } else { Entry::link(Id::default()) };
            Some((file.path().strip_prefix(root).ok()?.to_string_lossy().into_owned(), entry))
        });
        Files { entries: entries.collect(), source: Source::Folder(root.into()), error: RefCell::default() }
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// The files at any depth in `folder`.
    pub fn below(&self, folder: &str) -> impl Iterator<Item = &str> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let from = self.entries.range(prefix.clone()..).map(|(path, _)| path.as_str());
        from.take_while(move |path| path.starts_with(&prefix))
    }

    pub fn has(&self, path: &str) -> bool {
        self.entries.contains_key(path)
    }

    /// Empty for a file that isn't there.
    pub fn text(&self, path: &str) -> String {
        self.entries.get(path).filter(|entry| entry.is_file()).map(|entry| self.read(path, *entry)).unwrap_or_default()
    }

    /// Where a symbolic link leads, if that is within the tree.
    pub fn link_target(&self, path: &str) -> Option<String> {
        join(folder(path), &self.read(path, *self.entries.get(path).filter(|entry| entry.is_link())?))
    }

    fn read(&self, path: &str, entry: Entry) -> String {
        let bytes = match &self.source {
            Source::Texts(texts) => return texts.get(path).cloned().unwrap_or_default(),
            Source::Snapshot(store) => store.read(entry.id),
            Source::Folder(root) if entry.is_link() => std::fs::read_link(root.join(path))
                .map(|target| target.into_os_string().into_encoded_bytes())
                .map_err(Into::into),
            Source::Folder(root) => std::fs::read(root.join(path)).map_err(Into::into),
        };
        match bytes.with_context(|| format!("cannot read {path}")) {
            Ok(bytes) => encoding_rs::UTF_8.decode(&bytes).0.into_owned(),
            Err(error) => {
                self.error.borrow_mut().get_or_insert(error);
                String::new()
            }
        }
    }

    pub fn ensure_read(&self) -> Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }
}

/// A file whose content differs from the baseline's.
pub struct Changed<'a> {
    pub path: String,
    /// The same, even if it is not valid UTF-8.
    pub exact_path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
    files: &'a Files,
    before: OnceCell<String>,
    after: OnceCell<String>,
}

impl<'a> Changed<'a> {
    /// `files` are those of `baseline`.
    pub fn between(store: &Store, files: &'a Files, baseline: Id, tree: Id) -> Result<Vec<Self>> {
        let content = |entry: Option<Entry>| entry.map(|entry| (entry.id, entry.is_file()));
        let mut changes = store.changed_files(baseline, tree)?;
        changes.retain(|change| content(change.before) != content(change.after));
        let changed = changes.into_iter().map(|change| Changed {
            path: change.path.to_string_lossy().into_owned(),
            exact_path: change.path,
            old: change.before,
            new: change.after,
            files,
            before: OnceCell::new(),
            after: OnceCell::new(),
        });
        Ok(changed.collect())
    }

    /// Empty for a new file.
    pub fn before(&self) -> &str {
        self.before.get_or_init(|| self.text(self.old))
    }

    /// Empty for a file that is gone, or has become a link.
    pub fn after(&self) -> &str {
        self.after.get_or_init(|| self.text(self.new))
    }

    fn text(&self, entry: Option<Entry>) -> String {
        entry.filter(|entry| entry.is_file()).map(|entry| self.files.read(&self.path, entry)).unwrap_or_default()
    }
}

pub fn name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The folders that a file lies in, innermost first, without the root.
pub fn folders(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(folder(path)), |at| Some(folder(at))).take_while(|at| !at.is_empty())
}

/// The name without its last extension.
pub fn stem(path: &str) -> &str {
    name(path).rsplit_once('.').map_or(name(path), |(stem, _)| stem)
}

/// `path` as seen from `folder`, without `.` and `..`. `None` if that is outside the tree.
pub fn join(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    (!path.starts_with('/')).then(|| parts.join("/"))
}

/// The runs of characters that can make up the name of a module or a test.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').filter(|word| !word.is_empty())
}

pub fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}
