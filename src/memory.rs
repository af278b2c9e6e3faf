//! What agents learned, kept for later turns and later goals.

use std::path::{Path, PathBuf};

use crate::goal::Goal;
use crate::text;

const RECALLED: usize = 20;

/// The notes of earlier goals, newest first.
pub fn recall(goal: &Goal) -> Vec<String> {
    let cache =
        std::fs::read(goal.project.dir.join(goal.config.memory.folder).join("hot-cache.md")).unwrap_or_default();
    let cache = String::from_utf8_lossy(&cache);
    cache
        .lines()
        .filter_map(|line| line.strip_prefix("- "))
        .map(|note| text::one_line(note, 300))
        .take(RECALLED)
        .collect()
}

/// The files that only this goal writes, relative to the project. They may not exist yet.
pub fn own_files(goal: &Goal) -> Vec<PathBuf> {
    vec![Path::new(goal.config.memory.folder).join(format!("wiki/goal-{}.md", goal.place.id))]
}
