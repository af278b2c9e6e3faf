//! Keeps copies of reverted changes, because the user may have made them while the run was going.

use std::path::{Path, PathBuf};

use super::disk::{self, remove_all};
use super::project::Project;

const MAX_FOLDERS: usize = 20;
const MAX_BYTES: u64 = 200 << 20;

/// The `set-aside` folder in the state. Each set of copies has a folder in it, named after its time.
pub struct SetAside(PathBuf);

impl SetAside {
    pub fn of(project: &Project) -> SetAside {
        SetAside(project.state.join("set-aside"))
    }

    /// Returns the path for the next set of copies, and deletes the oldest sets to make room for it.
    pub fn new_folder(&self) -> PathBuf {
        let mut folders: Vec<PathBuf> = disk::entries(&self.0).map(|entry| entry.path()).collect();
        folders.sort();
        let mut newer_bytes = 0;
        for (newer_folders, folder) in folders.iter().rev().enumerate() {
            if newer_folders + 1 >= MAX_FOLDERS || newer_bytes > MAX_BYTES {
                let _ = remove_all(folder);
            }
            newer_bytes += size_of_files(folder);
        }
        self.0.join(jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ").to_string())
    }
}

fn size_of_files(folder: &Path) -> u64 {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|file| file.len()).sum()
}
