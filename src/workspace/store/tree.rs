//! Snapshots as git trees: listing, comparing and editing them.
//!
//! They differ from the trees that git itself writes in keeping every permission bit and empty folders.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::ObjectType;

use super::{Id, Store};

const KIND: u32 = 0o170_000;
const FOLDER: u32 = 0o040_000;
const FILE: u32 = 0o100_000;
const LINK: u32 = 0o120_000;
/// Git's kind for a submodule, whose id it never looks up.
const UNCAPTURED: u32 = 0o160_000;
const USUAL_FOLDER: u32 = 0o755;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    mode: u32,
    pub id: Id,
}

impl Entry {
    pub fn file(id: Id, permissions: u32) -> Self {
        Entry { mode: FILE | (permissions & 0o7777), id }
    }

    pub fn folder(id: Id, permissions: u32) -> Self {
        let permissions = permissions & 0o7777;
        Entry { mode: FOLDER | if permissions == USUAL_FOLDER { 0 } else { permissions }, id }
    }

    pub fn link(id: Id) -> Self {
        Entry { mode: LINK, id }
    }

    /// Too large or unreadable. The id changes with the file, but names no content.
    pub fn uncaptured(id: Id) -> Self {
        Entry { mode: UNCAPTURED, id }
    }

    pub fn is_file(self) -> bool {
        self.mode & KIND == FILE
    }

    pub fn is_folder(self) -> bool {
        self.mode & KIND == FOLDER
    }

    pub fn is_link(self) -> bool {
        self.mode == LINK
    }

    pub fn is_uncaptured(self) -> bool {
        self.mode == UNCAPTURED
    }

    /// The mode that git would record for a file or a link.
    pub fn git_mode(self) -> &'static str {
        match self.mode {
            LINK => "120000",
            mode if mode & 0o100 != 0 => "100755",
            _ => "100644",
        }
    }

    /// Everything about the entry, for hashing.
    pub(in crate::workspace) fn key(self) -> [u8; 24] {
        let mut key = [0; 24];
        key[..20].copy_from_slice(&self.id.0);
        key[20..].copy_from_slice(&self.mode.to_le_bytes());
        key
    }

    pub fn permissions(self) -> u32 {
        if self.mode == FOLDER { USUAL_FOLDER } else { self.mode & 0o7777 }
    }
}

/// One path that differs. A folder is listed when it came, went or changed its mode, before its contents.
#[derive(Clone, Debug)]
pub struct Change {
    pub path: PathBuf,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl Change {
    pub fn verb(&self) -> &'static str {
        match (self.before, self.after) {
            (None, _) => "added",
            (_, None) => "deleted",
            _ => "changed",
        }
    }

    /// The edit that takes this change back.
    pub fn reverted(&self) -> (PathBuf, Option<Entry>) {
        (self.path.clone(), self.before)
    }
}

pub type Listing = BTreeMap<OsString, Entry>;

impl Store {
    pub fn list(&self, tree: Id) -> Result<Listing> {
        let bytes = if tree == Id::EMPTY { Vec::new() } else { self.read(tree)? };
        let mut rest = bytes.as_slice();
        let mut next = || {
            let (head, tail) = rest.split_at_checked(rest.iter().position(|byte| *byte == 0)?)?;
            let (mode, name) = head.split_at_checked(head.iter().position(|byte| *byte == b' ')?)?;
            let (id, after) = tail.get(1..)?.split_first_chunk()?;
            rest = after;
            let mode = u32::from_str_radix(std::str::from_utf8(mode).ok()?, 8).ok()?;
            Some((OsStr::from_bytes(name.get(1..)?).to_owned(), Entry { mode, id: Id(*id) }))
        };
        Ok(std::iter::from_fn(&mut next).collect())
    }

    pub fn write_tree<'a>(&self, entries: impl Iterator<Item = (&'a OsStr, Entry)>) -> Result<Id> {
        let mut entries: Vec<_> = entries.collect();
        // Git sorts a folder as if its name ended in a slash.
        let key = |(name, entry): &(&'a OsStr, Entry)| {
            name.as_bytes().iter().copied().chain(entry.is_folder().then_some(b'/'))
        };
        entries.sort_by(|a, b| key(a).cmp(key(b)));
        let mut bytes = Vec::with_capacity(entries.len() * 48);
        for (name, entry) in entries {
            bytes.extend(format!("{:o} ", entry.mode).bytes().chain(name.as_bytes().iter().copied()).chain([0]));
            bytes.extend(entry.id.0);
        }
        self.write_as(ObjectType::Tree, &bytes)
    }

    pub fn entry(&self, tree: Id, path: &Path) -> Result<Option<Entry>> {
        let mut found = Some(Entry::folder(tree, USUAL_FOLDER));
        for name in path {
            let Some(folder) = found.filter(|entry| entry.is_folder()) else { return Ok(None) };
            found = self.list(folder.id)?.remove(name);
        }
        Ok(found)
    }

    /// The content of a regular file.
    pub fn file(&self, tree: Id, path: &Path) -> Result<Option<Vec<u8>>> {
        self.entry(tree, path)?.filter(|entry| entry.is_file()).map(|entry| self.read(entry.id)).transpose()
    }

    pub fn diff(&self, before: Id, after: Id) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        self.diff_into(before, after, Path::new(""), &mut changes)?;
        Ok(changes)
    }

    /// [`Self::diff`] without the folders.
    pub fn changed_files(&self, before: Id, after: Id) -> Result<Vec<Change>> {
        let mut changes = self.diff(before, after)?;
        changes.retain_mut(|change| {
            change.before.take_if(|entry| entry.is_folder());
            change.after.take_if(|entry| entry.is_folder());
            change.before != change.after
        });
        Ok(changes)
    }

    fn diff_into(&self, before: Id, after: Id, at: &Path, changes: &mut Vec<Change>) -> Result<()> {
        if before == after {
            return Ok(());
        }
        let mut pairs: BTreeMap<_, _> =
            self.list(before)?.into_iter().map(|(name, old)| (name, (Some(old), None))).collect();
        for (name, new) in self.list(after)? {
            pairs.entry(name).or_default().1 = Some(new);
        }
        for (name, (before, after)) in pairs.into_iter().filter(|(_, (before, after))| before != after) {
            let path = at.join(name);
            let same_folder = before.zip(after).is_some_and(|(old, new)| old.is_folder() && old.mode == new.mode);
            if !same_folder {
                changes.push(Change { path: path.clone(), before, after });
            }
            let inside =
                |entry: Option<Entry>| entry.filter(|entry| entry.is_folder()).map_or(Id::EMPTY, |entry| entry.id);
            self.diff_into(inside(before), inside(after), &path, changes)?;
        }
        Ok(())
    }

    /// `tree` without the empty folders that `other` lacks, as git can't commit those.
    pub fn without_empty_folders(&self, tree: Id, other: Id) -> Result<Id> {
        let added = self.diff(other, tree)?.into_iter().filter(|change| change.before.is_none());
        let folders = added.filter(|change| change.after.is_some_and(Entry::is_folder));
        let mut empty = Vec::new();
        for Change { path, after, .. } in folders {
            let inside = self.list(after.map_or(Id::EMPTY, |entry| entry.id))?;
            empty.extend(inside.values().all(|entry| entry.is_folder()).then_some((path, None)));
        }
        self.edit(tree, &empty)
    }

    /// `tree` with each path set or removed. An edit of a folder is about the folder alone, as in a
    /// [`Change`]: it keeps its contents, and goes only when it is empty.
    pub fn edit(&self, tree: Id, edits: &[(PathBuf, Option<Entry>)]) -> Result<Id> {
        self.edit_below(tree, edits.iter().map(|(path, entry)| (path.as_path(), *entry)).collect())
    }

    fn edit_below(&self, tree: Id, edits: Vec<(&Path, Option<Entry>)>) -> Result<Id> {
        if edits.is_empty() {
            return Ok(tree);
        }
        let mut by_name: BTreeMap<&OsStr, (Option<Option<Entry>>, Vec<_>)> = BTreeMap::new();
        for (path, entry) in edits {
            let mut parts = path.iter();
            let (own, below) = by_name.entry(parts.next().context("an edit with no path")?).or_default();
            match parts.as_path().as_os_str().is_empty() {
                true => *own = Some(entry),
                false => below.push((parts.as_path(), entry)),
            }
        }
        let mut listing = self.list(tree)?;
        for (name, (own, below)) in by_name {
            let present = listing.remove(name);
            let folder = present.filter(|entry| entry.is_folder());
            let inside = self.edit_below(folder.map_or(Id::EMPTY, |entry| entry.id), below)?;
            let entry = match own.unwrap_or(present) {
                Some(entry) if entry.is_folder() => Some(Entry { id: inside, ..entry }),
                Some(entry) if own.is_some() || inside == Id::EMPTY => Some(entry),
                None if inside == Id::EMPTY => None,
                _ => Some(Entry::folder(inside, folder.map_or(USUAL_FOLDER, Entry::permissions))),
            };
            listing.extend(entry.map(|entry| (name.to_owned(), entry)));
        }
        self.write_tree(listing.iter().map(|(name, entry)| (name.as_os_str(), *entry)))
    }
}
