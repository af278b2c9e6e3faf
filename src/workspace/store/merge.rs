//! Merges two snapshots that grew out of a third.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use git2::{FileFavor, MergeFileInput, MergeFileOptions};

use super::entry::{Change, Entry};
use super::id::ObjectId;
use super::objects::Objects;
use super::tree;

/// Which side wins where both changed the same lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConflictWinner {
    Ours,
    Theirs,
    /// Both versions stay: between conflict markers, or else as two files.
    Neither,
}

pub struct MergedTree {
    pub tree: ObjectId,
    /// The paths where the two sides disagreed, whichever side won.
    pub conflicts: Vec<PathBuf>,
}

struct MergedFile {
    entry: Entry,
    has_conflict: bool,
}

const OUR_LABEL: &str = "work tree";
/// Where a conflict cannot be shown with markers, the second version gets a file whose name ends in this.
pub const CONFLICT_SUFFIX: &str = ".merge-conflict";

pub fn unresolved(objects: &Objects, before: ObjectId, after: ObjectId) -> Result<Vec<PathBuf>> {
    let markers = [OUR_LABEL, "HEAD"].map(|side| format!("<<<<<<< {side}"));
    let is_marker = |line: &[u8]| markers.iter().any(|marker| line.trim_ascii_end() == marker.as_bytes());
    let mut paths = Vec::new();
    for change in tree::changed_files(objects, before, after)? {
        let Some(entry) = change.after else { continue };
        let has_marker = entry.is_file() && objects.read(entry.id)?.split(|byte| *byte == b'\n').any(is_marker);
        if has_marker || change.path.to_string_lossy().ends_with(CONFLICT_SUFFIX) {
            paths.push(change.path);
        }
    }
    Ok(paths)
}

pub fn merge(
    objects: &Objects,
    base: ObjectId,
    ours: ObjectId,
    theirs: ObjectId,
    favour: ConflictWinner,
) -> Result<MergedTree> {
    if base == ours {
        return Ok(MergedTree { tree: theirs, conflicts: Vec::new() });
    }
    let our_changes: HashMap<_, _> =
        tree::diff(objects, base, ours)?.into_iter().map(|change| (change.path, change.after)).collect();
    let mut edits = Vec::new();
    let mut conflicts = Vec::new();
    for change in tree::diff(objects, base, theirs)? {
        let their_entry = change.after;
        let our_entry = match our_changes.get(&change.path) {
            Some(&our_entry) if disagree(our_entry, their_entry) => our_entry,
            _ => {
                edits.push((change.path, their_entry));
                continue;
            }
        };
        if let Some(merged) = merge_text(objects, &change, our_entry, favour)? {
            if merged.has_conflict {
                conflicts.push(change.path.clone());
            }
            edits.push((change.path, Some(merged.entry)));
            continue;
        }

        conflicts.push(change.path.clone());
        let entry = match (favour, our_entry, their_entry) {
            (ConflictWinner::Ours, ..) => our_entry,
            (ConflictWinner::Theirs, ..) => their_entry,
            (ConflictWinner::Neither, Some(our), Some(their)) => {
                let (stays, moves) = if their.is_folder() { (their, our) } else { (our, their) };
                let mut second_path = change.path.clone();
                second_path.as_mut_os_string().push(CONFLICT_SUFFIX);
                edits.push((second_path, Some(moves)));
                Some(stays)
            }
            // One side deleted what the other changed.
            (ConflictWinner::Neither, ..) => our_entry.or(their_entry),
        };
        edits.push((change.path, entry));
    }
    Ok(MergedTree { tree: tree::edit(objects, ours, &edits)?, conflicts })
}

/// Folders never disagree with each other or with a deletion, as their contents are merged one by one.
fn disagree(ours: Option<Entry>, theirs: Option<Entry>) -> bool {
    let are_folders = ours.is_none_or(Entry::is_folder) && theirs.is_none_or(Entry::is_folder);
    ours != theirs && !are_folders
}

/// Merges a file line by line. Returns `None` unless both sides are text files or have the same content.
fn merge_text(
    objects: &Objects,
    theirs: &Change,
    ours: Option<Entry>,
    favour: ConflictWinner,
) -> Result<Option<MergedFile>> {
    let only_file = |entry: Option<Entry>| entry.filter(|entry| entry.is_file());
    let (Some(our), Some(their)) = (only_file(ours), only_file(theirs.after)) else { return Ok(None) };
    let base = only_file(theirs.before);
    let they_changed_permissions = base.is_some_and(|base| base.permissions() != their.permissions());
    let permissions = if they_changed_permissions { their.permissions() } else { our.permissions() };
    if our.id == their.id {
        return Ok(Some(MergedFile { entry: Entry::file(our.id, permissions), has_conflict: false }));
    }

    let base_content = match base {
        Some(base) => objects.read(base.id)?,
        None => Vec::new(),
    };
    let contents = [base_content, objects.read(our.id)?, objects.read(their.id)?];
    if contents.iter().any(|content| content.contains(&0)) {
        return Ok(None);
    }
    let [base_input, our_input, their_input] = contents.each_ref().map(|content| {
        let mut input = MergeFileInput::new();
        input.content(content);
        input
    });
    let merge_with = |favor| {
        let mut options = MergeFileOptions::new();
        options.favor(favor).our_label(OUR_LABEL)?.their_label("merged phase")?;
        git2::merge_file(&base_input, &our_input, &their_input, Some(&mut options))
    };
    let with_markers = merge_with(FileFavor::Normal)?;
    let has_conflict = !with_markers.is_automergeable();
    let merged = match favour {
        ConflictWinner::Ours if has_conflict => merge_with(FileFavor::Ours)?,
        ConflictWinner::Theirs if has_conflict => merge_with(FileFavor::Theirs)?,
        _ => with_markers,
    };
    Ok(Some(MergedFile { entry: Entry::file(objects.write_blob(merged.content())?, permissions), has_conflict }))
}
