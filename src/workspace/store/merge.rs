//! Carries the changes between two snapshots over to a third.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use git2::{FileFavor, MergeFileInput, MergeFileOptions};

use super::{Change, Entry, Id, Store};

/// Who wins where both sides changed the same lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Favour {
    Ours,
    Theirs,
    /// Both stay: between conflict markers, or else as two files.
    Neither,
}

pub struct Merged {
    pub tree: Id,
    pub conflicts: Vec<PathBuf>,
}

const OURS: &str = "work tree";
/// Ends the name of the second file, where a conflict cannot be shown with markers.
pub const OTHER_SIDE: &str = ".merge-conflict";

impl Store {
    /// The files changed since `before` that still show a conflict of [`Self::merge`], or of git's.
    pub fn unresolved(&self, before: Id, after: Id) -> Result<Vec<PathBuf>> {
        let markers = [OURS, "HEAD"].map(|side| format!("<<<<<<< {side}"));
        let mut paths = Vec::new();
        for change in self.changed_files(before, after)? {
            let content = change.after.filter(|entry| entry.is_file()).map(|entry| self.read(entry.id)).transpose()?;
            let is_marker = |line: &[u8]| markers.iter().any(|marker| line.trim_ascii_end() == marker.as_bytes());
            let is_other_side = change.after.is_some() && change.path.to_string_lossy().ends_with(OTHER_SIDE);
            if is_other_side || content.unwrap_or_default().split(|byte| *byte == b'\n').any(is_marker) {
                paths.push(change.path);
            }
        }
        Ok(paths)
    }

    /// `ours` with the changes from `base` to `theirs`.
    pub fn merge(&self, base: Id, ours: Id, theirs: Id, favour: Favour) -> Result<Merged> {
        if base == ours {
            return Ok(Merged { tree: theirs, conflicts: Vec::new() });
        }
        let our_changes: HashMap<_, _> =
            self.diff(base, ours)?.into_iter().map(|change| (change.path, change.after)).collect();
        let mut edits = Vec::new();
        let mut conflicts = Vec::new();
        for change in self.diff(base, theirs)? {
            let is_folder = |entry: Option<Entry>| entry.is_none_or(Entry::is_folder);
            let entry = match our_changes.get(&change.path) {
                Some(&our) if our != change.after && !(is_folder(our) && is_folder(change.after)) => {
                    let merged = self.merge_lines(&change, our, favour)?;
                    conflicts.extend(merged.is_none_or(|(_, clean)| !clean).then(|| change.path.clone()));
                    match (merged, favour, our.zip(change.after)) {
                        (Some((entry, _)), ..) => Some(entry),
                        (None, Favour::Ours, _) => our,
                        (None, Favour::Theirs, _) => change.after,
                        (None, Favour::Neither, None) => our.or(change.after),
                        (None, Favour::Neither, Some((our, their))) => {
                            let (stays, moves) = if their.is_folder() { (their, our) } else { (our, their) };
                            let mut beside = change.path.clone();
                            beside.as_mut_os_string().push(OTHER_SIDE);
                            edits.push((beside, Some(moves)));
                            Some(stays)
                        }
                    }
                }
                _ => change.after,
            };
            edits.push((change.path, entry));
        }
        Ok(Merged { tree: self.edit(ours, &edits)?, conflicts })
    }

    /// The merged file, and whether the two sides agreed. `None` unless both are text.
    fn merge_lines(&self, theirs: &Change, ours: Option<Entry>, favour: Favour) -> Result<Option<(Entry, bool)>> {
        let file = |entry: Option<Entry>| entry.filter(|entry| entry.is_file());
        let (Some(our), Some(their)) = (file(ours), file(theirs.after)) else { return Ok(None) };
        let base = file(theirs.before);
        let they_set_mode = base.is_some_and(|base| base.permissions() != their.permissions());
        let file = |id| Entry::file(id, if they_set_mode { their.permissions() } else { our.permissions() });
        if our.id == their.id {
            return Ok(Some((file(our.id), true)));
        }
        let contents =
            [base.map_or(Ok(Vec::new()), |base| self.read(base.id))?, self.read(our.id)?, self.read(their.id)?];
        if contents.iter().any(|content| content.contains(&0)) {
            return Ok(None);
        }
        let mut inputs = [MergeFileInput::new(), MergeFileInput::new(), MergeFileInput::new()];
        for (input, content) in inputs.iter_mut().zip(&contents) {
            input.content(content);
        }
        let attempt = |favor| {
            let mut options = MergeFileOptions::new();
            options.favor(favor).our_label(OURS)?.their_label("merged phase")?;
            git2::merge_file(&inputs[0], &inputs[1], &inputs[2], Some(&mut options))
        };
        let marked = attempt(FileFavor::Normal)?;
        let clean = marked.is_automergeable();
        let merged = match favour {
            Favour::Ours if !clean => attempt(FileFavor::Ours)?,
            Favour::Theirs if !clean => attempt(FileFavor::Theirs)?,
            _ => marked,
        };
        Ok(Some((file(self.write(merged.content())?), clean)))
    }
}
