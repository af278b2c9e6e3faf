//! Reads the files of a tree, and both versions of the files that a change touches.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::paths::{join, parent};
use crate::workspace::{Entry, ObjectId, Store};

/// Every file of a tree, by its path from the root.
///
/// A file that can't be read counts as empty, so that the rules need no error handling. Whoever draws a conclusion
/// from these files must therefore end with [`Files::ensure_reads_succeeded`].
pub struct Files {
    entries: BTreeMap<String, Entry>,
    source: Source,
    first_error: RefCell<Option<anyhow::Error>>,
}

enum Source {
    Snapshot(Store),
    Folder(PathBuf),
    Texts(BTreeMap<String, String>),
}

impl Files {
    fn new(entries: BTreeMap<String, Entry>, source: Source) -> Files {
        Files { entries, source, first_error: RefCell::default() }
    }

    pub fn of_snapshot(store: &Store, tree: ObjectId) -> Result<Files> {
        let files = store.changed_files(ObjectId::EMPTY, tree)?.into_iter();
        let entries = files.filter_map(|file| Some((file.path.to_string_lossy().into_owned(), file.after?))).collect();
        Ok(Files::new(entries, Source::Snapshot(store.clone())))
    }

    /// `texts` maps each path to its content.
    pub fn of_texts(texts: BTreeMap<String, String>) -> Files {
        let entries = texts.keys().map(|path| (path.clone(), Entry::file(ObjectId::default(), 0o644))).collect();
        Files::new(entries, Source::Texts(texts))
    }

    /// The files below `root` that git would not ignore. This serves the commands that take no snapshot.
    pub fn on_disk(root: &Path, excluded: Vec<PathBuf>) -> Files {
        let mut walk = ignore::WalkBuilder::new(root);
        walk.hidden(false).ignore(false).require_git(false);
        walk.filter_entry(move |entry| {
            let is_dir = entry.file_type().is_some_and(|kind| kind.is_dir());
            // Snapshots leave out a virtualenv even if git doesn't ignore it.
            let is_environment = is_dir && crate::workspace::is_virtualenv(entry.path());
            entry.file_name() != ".git" && !is_environment && !excluded.iter().any(|path| path == entry.path())
        });
        let mut entries = BTreeMap::new();
        for file in walk.build().flatten() {
            let entry = match file.file_type() {
                Some(kind) if kind.is_file() => Entry::file(ObjectId::default(), 0o644),
                Some(kind) if kind.is_symlink() => Entry::link(ObjectId::default()),
                _ => continue,
            };
            if let Ok(path) = file.path().strip_prefix(root) {
                entries.insert(path.to_string_lossy().into_owned(), entry);
            }
        }
        Files::new(entries, Source::Folder(root.into()))
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// The files at any depth in `dir`.
    pub fn below(&self, dir: &str) -> impl Iterator<Item = &str> {
        let prefix = if dir.is_empty() { String::new() } else { format!("{dir}/") };
        let from_prefix = self.entries.range(prefix.clone()..).map(|(path, _)| path.as_str());
        from_prefix.take_while(move |path| path.starts_with(&prefix))
    }

    pub fn has(&self, path: &str) -> bool {
        self.entries.contains_key(path)
    }

    pub fn has_folder(&self, dir: &str) -> bool {
        self.below(dir).next().is_some()
    }

    pub fn has_shebang(&self, path: &str) -> bool {
        self.text(path).starts_with("#!")
    }

    /// The content of a regular file. Anything else counts as empty.
    pub fn text(&self, path: &str) -> String {
        self.text_of_entry(path, self.entries.get(path).copied())
    }

    /// Where a symbolic link leads, if that is within the tree.
    pub fn link_target(&self, path: &str) -> Option<String> {
        let link = self.entries.get(path).filter(|entry| entry.is_link())?;
        join(parent(path), &self.read(path, *link))
    }

    pub fn ensure_reads_succeeded(&self) -> Result<()> {
        self.first_error.take().map_or(Ok(()), Err)
    }

    fn text_of_entry(&self, path: &str, entry: Option<Entry>) -> String {
        match entry {
            Some(entry) if entry.is_file() => self.read(path, entry),
            _ => String::new(),
        }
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
                self.first_error.borrow_mut().get_or_insert(error);
                String::new()
            }
        }
    }
}

/// A file whose content differs from the baseline's. Each version is read when it is first needed.
pub struct FileChange<'a> {
    pub path: String,
    /// The path without loss, in case it is not valid UTF-8.
    pub exact_path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
    files: &'a Files,
    before: OnceCell<String>,
    after: OnceCell<String>,
}

impl<'a> FileChange<'a> {
    /// A change of permissions alone doesn't count. Both versions are read through `files`, which keeps any error.
    pub fn between(store: &Store, files: &'a Files, baseline: ObjectId, tree: ObjectId) -> Result<Vec<Self>> {
        let content = |entry: Option<Entry>| entry.map(|entry| (entry.id, entry.is_file()));
        let mut changes = store.changed_files(baseline, tree)?;
        changes.retain(|change| content(change.before) != content(change.after));
        let changes = changes.into_iter().map(|change| FileChange {
            path: change.path.to_string_lossy().into_owned(),
            exact_path: change.path,
            old: change.before,
            new: change.after,
            files,
            before: OnceCell::new(),
            after: OnceCell::new(),
        });
        Ok(changes.collect())
    }

    pub fn is_new(&self) -> bool {
        self.old.is_none()
    }

    pub fn is_deleted(&self) -> bool {
        self.new.is_none()
    }

    /// The old text, which is empty for a new file.
    pub fn before(&self) -> &str {
        self.before.get_or_init(|| self.files.text_of_entry(&self.path, self.old))
    }

    /// The new text, which is empty for a file that was deleted or has become a link.
    pub fn after(&self) -> &str {
        self.after.get_or_init(|| self.files.text_of_entry(&self.path, self.new))
    }
}

/// The text of any file after `changes` have been made to `baseline`.
pub fn text_after(baseline: &Files, changes: &[FileChange], path: &str) -> String {
    match changes.iter().find(|change| change.path == path) {
        Some(change) => change.after().to_owned(),
        None => baseline.text(path),
    }
}
