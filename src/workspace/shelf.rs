//! Where reverted changes are kept for a person, who may have made them while the run was going.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Project, remove_all};

const MOST_FOLDERS: usize = 20;
const MOST_BYTES: u64 = 200 << 20;

pub struct Shelf(PathBuf);

impl Shelf {
    pub fn of(project: &Project) -> Shelf {
        Shelf(project.state.join("set-aside"))
    }

    /// The path for the next set of copies. The oldest sets make room for it.
    pub fn new_folder(&self) -> PathBuf {
        let mut folders: Vec<PathBuf> =
            fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        folders.sort();
        let mut bytes = 0;
        for (newer, folder) in folders.iter().rev().enumerate() {
            if newer + 1 >= MOST_FOLDERS || bytes > MOST_BYTES {
                let _ = remove_all(folder);
            }
            bytes += size_of_files(folder);
        }
        self.0.join(jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6fZ").to_string())
    }
}

fn size_of_files(folder: &Path) -> u64 {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|file| file.len()).sum()
}
