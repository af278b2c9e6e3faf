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
    /// Both stay, between conflict markers.
    Neither,
}

pub struct Merged {
    pub tree: Id,
    pub conflicts: Vec<PathBuf>,
}

const OURS: &str = "work tree";

impl Store {
    /// The files changed since `before` that still hold the conflict markers of [`Self::merge`].
    pub fn unresolved(&self, before: Id, after: Id) -> Result<Vec<PathBuf>> {
        let marker = format!("<<<<<<< {OURS}");
        let mut paths = Vec::new();
        for change in self.changed_files(before, after)? {
            let content = change.after.filter(|entry| entry.is_file()).map(|entry| self.read(entry.id)).transpose()?;
            if content
                .unwrap_or_default()
                .split(|byte| *byte == b'\n')
                .any(|line| line.trim_ascii_end() == marker.as_bytes())
            {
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
        let (mut edits, mut conflicts) = (Vec::new(), Vec::new());
        for change in self.diff(base, theirs)? {
            let is_folder = |entry: Option<Entry>| entry.is_none_or(Entry::is_folder);
            let entry = match our_changes.get(&change.path) {
                Some(&our) if our != change.after && !(is_folder(our) && is_folder(change.after)) => {
                    let (entry, clean) = self.merge_entry(&change, our, favour)?;
                    conflicts.extend((!clean).then(|| change.path.clone()));
                    entry
                }
                _ => change.after,
            };
            edits.push((change.path, entry));
        }
        Ok(Merged { tree: self.edit(ours, &edits)?, conflicts })
    }

    /// The merged entry, and whether the two sides agreed.
    fn merge_entry(&self, theirs: &Change, ours: Option<Entry>, favour: Favour) -> Result<(Option<Entry>, bool)> {
        let whole = match favour {
            Favour::Ours => ours,
            Favour::Theirs => theirs.after,
            Favour::Neither => ours.or(theirs.after),
        };
        let file = |entry: Option<Entry>| entry.filter(|entry| entry.is_file());
        let (Some(our), Some(their)) = (file(ours), file(theirs.after)) else { return Ok((whole, false)) };
        let base = file(theirs.before);
        let contents =
            [base.map_or(Ok(Vec::new()), |base| self.read(base.id))?, self.read(our.id)?, self.read(their.id)?];
        if contents.iter().any(|content| content.contains(&0)) {
            return Ok((whole, our.id == their.id));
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
        let they_set_mode = base.is_some_and(|base| base.permissions() != their.permissions());
        let permissions = if they_set_mode { their.permissions() } else { our.permissions() };
        Ok((Some(Entry::file(self.write(merged.content())?, permissions)), clean))
    }
}
