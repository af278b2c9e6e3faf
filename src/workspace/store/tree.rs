//! Lists, compares and edits snapshots, which are git trees.
//!
//! They differ from the trees that git itself writes in keeping every permission bit and empty folders.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::ObjectType;

use super::entry::{Change, DEFAULT_FOLDER_PERMISSIONS, Entry};
use super::id::ObjectId;
use super::objects::Objects;

/// The entries of one folder, by name.
pub type Listing = BTreeMap<OsString, Entry>;

pub fn list(objects: &Objects, tree: ObjectId) -> Result<Listing> {
    let bytes = if tree == ObjectId::EMPTY { Vec::new() } else { objects.read(tree)? };
    let mut rest = bytes.as_slice();
    Ok(std::iter::from_fn(|| take_entry(&mut rest)).collect())
}

/// Parses the first entry of a tree object and removes it from `bytes`. An entry is the mode in octal, a space, the
/// name, a zero byte, and the 20 bytes of the id.
fn take_entry(bytes: &mut &[u8]) -> Option<(OsString, Entry)> {
    let (head, tail) = bytes.split_at_checked(bytes.iter().position(|byte| *byte == 0)?)?;
    let (mode, name) = head.split_at_checked(head.iter().position(|byte| *byte == b' ')?)?;
    let (id, rest) = tail.get(1..)?.split_first_chunk()?;
    *bytes = rest;
    let mode = u32::from_str_radix(std::str::from_utf8(mode).ok()?, 8).ok()?;
    Some((OsStr::from_bytes(name.get(1..)?).to_owned(), Entry { mode, id: ObjectId(*id) }))
}

pub fn write<'a>(objects: &Objects, entries: impl Iterator<Item = (&'a OsStr, Entry)>) -> Result<ObjectId> {
    let mut entries: Vec<_> = entries.collect();
    // Git sorts a folder as if its name ended in a slash.
    let sort_key =
        |(name, entry): &(&'a OsStr, Entry)| name.as_bytes().iter().copied().chain(entry.is_folder().then_some(b'/'));
    entries.sort_by(|a, b| sort_key(a).cmp(sort_key(b)));
    let mut bytes = Vec::with_capacity(entries.len() * 48);
    for (name, entry) in entries {
        bytes.extend_from_slice(format!("{:o} ", entry.mode).as_bytes());
        bytes.extend_from_slice(name.as_bytes());
        bytes.push(0);
        bytes.extend_from_slice(&entry.id.0);
    }
    objects.write(ObjectType::Tree, &bytes)
}

pub fn write_listing(objects: &Objects, listing: &Listing) -> Result<ObjectId> {
    write(objects, listing.iter().map(|(name, entry)| (name.as_os_str(), *entry)))
}

pub fn entry(objects: &Objects, tree: ObjectId, path: &Path) -> Result<Option<Entry>> {
    let mut found = Some(Entry::folder(tree, DEFAULT_FOLDER_PERMISSIONS));
    for name in path {
        let Some(folder) = found.filter(|entry| entry.is_folder()) else { return Ok(None) };
        found = list(objects, folder.id)?.remove(name);
    }
    Ok(found)
}

/// The tree of a folder's contents. Anything but a folder has the empty tree.
fn contents_of(entry: Option<Entry>) -> ObjectId {
    match entry {
        Some(entry) if entry.is_folder() => entry.id,
        _ => ObjectId::EMPTY,
    }
}

pub fn diff(objects: &Objects, before: ObjectId, after: ObjectId) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    diff_into(objects, before, after, Path::new(""), &mut changes)?;
    Ok(changes)
}

pub fn changed_files(objects: &Objects, before: ObjectId, after: ObjectId) -> Result<Vec<Change>> {
    let mut changes = diff(objects, before, after)?;
    changes.retain_mut(|change| {
        change.before = change.before.filter(|entry| !entry.is_folder());
        change.after = change.after.filter(|entry| !entry.is_folder());
        change.before != change.after
    });
    Ok(changes)
}

fn diff_into(
    objects: &Objects,
    before: ObjectId,
    after: ObjectId,
    folder: &Path,
    changes: &mut Vec<Change>,
) -> Result<()> {
    if before == after {
        return Ok(());
    }
    let mut pairs: BTreeMap<_, _> =
        list(objects, before)?.into_iter().map(|(name, old)| (name, (Some(old), None))).collect();
    for (name, new) in list(objects, after)? {
        let (_, after) = pairs.entry(name).or_default();
        *after = Some(new);
    }
    for (name, (before, after)) in pairs {
        if before == after {
            continue;
        }
        let path = folder.join(name);
        let only_contents_differ = before.zip(after).is_some_and(|(old, new)| old.is_folder() && old.mode == new.mode);
        if !only_contents_differ {
            changes.push(Change { path: path.clone(), before, after });
        }
        diff_into(objects, contents_of(before), contents_of(after), &path, changes)?;
    }
    Ok(())
}

pub fn without_empty_folders(objects: &Objects, tree: ObjectId, other: ObjectId) -> Result<ObjectId> {
    let mut removals = Vec::new();
    for change in diff(objects, other, tree)? {
        let is_new_folder = change.before.is_none() && change.after.is_some_and(Entry::is_folder);
        // An edit removes a folder only if it ends up empty, so one that has a file further down stays.
        if is_new_folder && list(objects, contents_of(change.after))?.values().all(|entry| entry.is_folder()) {
            removals.push((change.path, None));
        }
    }
    edit(objects, tree, &removals)
}

pub fn edit(objects: &Objects, tree: ObjectId, edits: &[(PathBuf, Option<Entry>)]) -> Result<ObjectId> {
    edit_folder(objects, tree, edits.iter().map(|(path, entry)| Edit { path, entry: *entry }).collect())
}

/// Sets a path to an entry, or removes it.
struct Edit<'a> {
    path: &'a Path,
    entry: Option<Entry>,
}

/// The edits whose paths start with the same name.
#[derive(Default)]
struct EditsOfName<'a> {
    /// The edit of that name itself.
    own: Option<Edit<'a>>,
    /// The edits inside it, with paths relative to it.
    inside: Vec<Edit<'a>>,
}

fn edit_folder(objects: &Objects, tree: ObjectId, edits: Vec<Edit>) -> Result<ObjectId> {
    if edits.is_empty() {
        return Ok(tree);
    }
    let mut by_name: BTreeMap<&OsStr, EditsOfName> = BTreeMap::new();
    for edit in edits {
        let mut parts = edit.path.iter();
        let group = by_name.entry(parts.next().context("an edit with no path")?).or_default();
        if parts.as_path().as_os_str().is_empty() {
            group.own = Some(edit);
        } else {
            group.inside.push(Edit { path: parts.as_path(), entry: edit.entry });
        }
    }

    let mut listing = list(objects, tree)?;
    for (name, EditsOfName { own, inside }) in by_name {
        let old = listing.remove(name);
        let contents = edit_folder(objects, contents_of(old), inside)?;
        let requested = own.as_ref().map_or(old, |edit| edit.entry);
        let new = match requested {
            Some(folder) if folder.is_folder() => Entry { id: contents, ..folder },
            Some(file) if own.is_some() || contents == ObjectId::EMPTY => file,
            None if contents == ObjectId::EMPTY => continue,
            // There are files inside it, so it must be a folder.
            _ => {
                let old_folder = old.filter(|entry| entry.is_folder());
                Entry::folder(contents, old_folder.map_or(DEFAULT_FOLDER_PERMISSIONS, Entry::permissions))
            }
        };
        listing.insert(name.to_owned(), new);
    }
    write_listing(objects, &listing)
}
