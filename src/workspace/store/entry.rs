//! What a snapshot holds at one path, and how that differs between two snapshots.

use std::path::PathBuf;

use super::id::ObjectId;

const KIND_MASK: u32 = 0o170_000;
const FOLDER: u32 = 0o040_000;
const FILE: u32 = 0o100_000;
const LINK: u32 = 0o120_000;
/// This is git's mode for a submodule, whose id git never looks up.
const UNCAPTURED: u32 = 0o160_000;
/// A folder with these permissions is stored with none, as git stores every folder.
pub const DEFAULT_FOLDER_PERMISSIONS: u32 = 0o755;

/// A file, link or folder in a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub(super) mode: u32,
    pub id: ObjectId,
}

impl Entry {
    pub fn file(id: ObjectId, permissions: u32) -> Self {
        Entry { mode: FILE | (permissions & 0o7777), id }
    }

    pub fn folder(id: ObjectId, permissions: u32) -> Self {
        let permissions = permissions & 0o7777;
        Entry { mode: FOLDER | if permissions == DEFAULT_FOLDER_PERMISSIONS { 0 } else { permissions }, id }
    }

    pub fn link(id: ObjectId) -> Self {
        Entry { mode: LINK, id }
    }

    /// A file that is too large or unreadable. Its id changes with the file, but names no content.
    pub fn uncaptured(id: ObjectId) -> Self {
        Entry { mode: UNCAPTURED, id }
    }

    pub fn is_file(self) -> bool {
        self.mode & KIND_MASK == FILE
    }

    pub fn is_folder(self) -> bool {
        self.mode & KIND_MASK == FOLDER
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

    /// The id and the mode, for hashing.
    pub(in crate::workspace) fn to_bytes(self) -> [u8; 24] {
        let mut bytes = [0; 24];
        bytes[..20].copy_from_slice(&self.id.0);
        bytes[20..].copy_from_slice(&self.mode.to_le_bytes());
        bytes
    }

    pub fn permissions(self) -> u32 {
        if self.mode == FOLDER { DEFAULT_FOLDER_PERMISSIONS } else { self.mode & 0o7777 }
    }
}

/// One path that differs between two snapshots.
#[derive(Clone, Debug)]
pub struct Change {
    pub path: PathBuf,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
}

impl Change {
    /// What happened to the path, as a word for messages.
    pub fn verb(&self) -> &'static str {
        match (self.before, self.after) {
            (None, _) => "added",
            (_, None) => "deleted",
            _ => "changed",
        }
    }

    /// The edit that takes this change back.
    pub fn reverting_edit(&self) -> (PathBuf, Option<Entry>) {
        (self.path.clone(), self.before)
    }
}
