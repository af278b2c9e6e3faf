//! Saves a goal's full proof output and agent transcripts, and deletes the oldest when there are too many.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

const MAX_FILES: usize = 1000;
const MAX_BYTES: u64 = 100 * 1024 * 1024;

pub struct Logs {
    folder: PathBuf,
    /// Oldest first.
    files: Mutex<VecDeque<LogFile>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LogFile {
    /// The sequence number that the name starts with.
    number: u64,
    name: String,
    size: u64,
}

impl LogFile {
    fn of(entry: fs::DirEntry) -> Option<LogFile> {
        let name = entry.file_name().into_string().ok()?;
        let number = name.split('-').next()?.parse().ok()?;
        Some(LogFile { number, name, size: entry.metadata().ok()?.len() })
    }
}

impl Logs {
    pub fn folder(goal_state: &Path) -> PathBuf {
        goal_state.join("logs")
    }

    pub fn open(goal_state: &Path) -> Logs {
        let folder = Logs::folder(goal_state);
        let _ = fs::create_dir_all(&folder);
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let mut files: Vec<LogFile> = entries.filter_map(LogFile::of).collect();
        files.sort();
        Logs { folder, files: Mutex::new(files.into()) }
    }

    /// Saves `text`, which must be redacted already, and returns the file's name. If the file can't be written, the
    /// name is empty: a log is not worth ending a run for.
    pub fn save(&self, subject: &str, text: &str) -> String {
        let mut files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let number = files.back().map_or(1, |last| last.number.saturating_add(1));
        let name = format!("{number:06}-{:.40}.log", slug::slugify(subject));
        files.push_back(LogFile { number, name: name.clone(), size: text.len() as u64 });
        while files.len() > MAX_FILES || files.iter().map(|file| file.size).sum::<u64>() > MAX_BYTES {
            if let Some(oldest) = files.pop_front() {
                let _ = fs::remove_file(self.path(&oldest.name));
            }
        }
        if fs::write(self.path(&name), text).is_ok() { name } else { String::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }
}
