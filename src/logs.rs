//! A goal's full proof output and agent transcripts, kept to a bound.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

const MOST_FILES: usize = 1000;
const MOST_BYTES: u64 = 100 * 1024 * 1024;

pub struct Logs {
    folder: PathBuf,
    /// Number, name and size, oldest first.
    kept: Mutex<VecDeque<(u64, String, u64)>>,
}

impl Logs {
    pub fn folder(goal_state: &Path) -> PathBuf {
        goal_state.join("logs")
    }

    pub fn open(goal_state: &Path) -> Logs {
        let folder = Logs::folder(goal_state);
        let _ = fs::create_dir_all(&folder);
        let found = fs::read_dir(&folder).into_iter().flatten().flatten().filter_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            Some((name.split('-').next()?.parse().ok()?, name, entry.metadata().ok()?.len()))
        });
        let mut kept: Vec<_> = found.collect();
        kept.sort();
        Logs { folder, kept: Mutex::new(kept.into()) }
    }

    /// Saves redacted text and gives the file's name. A log that can't be written is not worth ending a run for.
    pub fn save(&self, subject: &str, text: &str) -> String {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let number = kept.back().map_or(1, |(last, ..)| last.saturating_add(1));
        let name = format!("{number:06}-{:.40}.log", slug::slugify(subject));
        kept.push_back((number, name.clone(), text.len() as u64));
        while kept.len() > MOST_FILES || kept.iter().map(|(.., size)| size).sum::<u64>() > MOST_BYTES {
            let _ = kept.pop_front().map(|(_, oldest, _)| fs::remove_file(self.folder.join(oldest)));
        }
        fs::write(self.folder.join(&name), text).map_or_else(|_| String::new(), |()| name)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }
}
