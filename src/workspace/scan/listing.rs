//! The entries of one folder, after the ignore rules have been applied.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::workspace::store::ObjectId;

#[derive(Default)]
pub struct Listing {
    pub included: Vec<IncludedEntry>,
    /// How many of the included entries are folders.
    pub folders: usize,
    /// Whether the folder is empty on disk, and so belongs in the snapshot although it has no entries.
    pub is_empty_on_disk: bool,
    /// The ignored folders of installed packages.
    pub dependencies: Vec<PathBuf>,
    /// The entries that were left out. This stays empty in a folder that a tool made.
    pub ignored: Vec<PathBuf>,
}

/// An entry of a folder that the scan must look at.
pub struct IncludedEntry {
    pub name: OsString,
    /// The tree that this folder had at the baseline.
    pub baseline: Option<ObjectId>,
    /// Whether it is ignored, and included only because the baseline or git's index has it.
    pub is_ignored: bool,
}
