//! What agents learned, kept for later turns and later goals.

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
