//! Finds and reads the notes of all goals.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::file::{Entry, EntryKind, MemoryFile};
use crate::config::Config;
use crate::goal::Goal;
use crate::ids::GoalId;
use crate::report::unescape_markdown;
use crate::text;

const NOTES_RECALLED: usize = 20;
/// This many of the user's notes come before any agent's.
const USER_NOTES_FIRST: usize = 5;

/// The notes for a prompt: the user's, then this goal's, then the newest of other goals.
pub fn recall(goal: &Goal) -> Vec<String> {
    let cache = MemoryFile::read(&hot_cache_path(goal)).unwrap_or_default();
    let page = MemoryFile::read(&page_path(goal)).unwrap_or_default();
    let mut agent_notes = all_notes(goal, &cache);
    let own_key = goal_key(&goal.location.id);
    agent_notes.sort_by_key(|note| note.goal_key != own_key);

    let user_notes = || page.user_bullets().chain(cache.user_bullets()).map(String::from);
    let in_order = user_notes()
        .take(USER_NOTES_FIRST)
        .chain(agent_notes.iter().map(|note| unescape_markdown(&note.markdown)))
        .chain(user_notes().skip(USER_NOTES_FIRST));
    let mut seen = HashSet::new();
    in_order
        .map(|note| text::one_line(&note, 300))
        .filter(|note| seen.insert(normalised(note)))
        .take(NOTES_RECALLED)
        .collect()
}

/// Whether the goal's page holds any note, and not just its status.
pub fn has_notes(goal: &Goal) -> bool {
    let page = MemoryFile::read(&page_path(goal)).unwrap_or_default();
    page.entries.iter().any(|entry| entry.kind == EntryKind::Note)
}

/// The path of a goal's page, relative to the project. The file may not exist yet.
pub fn page_path_in_project(config: &Config, id: &GoalId) -> PathBuf {
    Path::new(config.memory.folder).join(format!("wiki/goal-{id}.md"))
}

pub(super) fn page_path(goal: &Goal) -> PathBuf {
    goal.project.dir.join(page_path_in_project(&goal.config, &goal.location.id))
}

pub(super) fn memory_dir(goal: &Goal) -> PathBuf {
    goal.project.dir.join(goal.config.memory.folder)
}

pub(super) fn hot_cache_path(goal: &Goal) -> PathBuf {
    memory_dir(goal).join("hot-cache.md")
}

/// A goal's id, percent-encoded so that it is one word that can stand in an HTML comment.
pub(super) fn goal_key(id: &GoalId) -> String {
    let mut key = String::new();
    for byte in id.bytes() {
        if byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
            key.push(char::from(byte));
        } else {
            key += &format!("%{byte:02x}");
        }
    }
    key
}

/// The result is equal for two notes that differ only in case or in their closing punctuation.
pub(super) fn normalised(note: &str) -> String {
    note.trim_end_matches(['.', '!', ' ']).to_lowercase()
}

/// The notes on every goal's page, and those in the cache that are newer than their goal's page. The newest come first.
pub(super) fn all_notes(goal: &Goal, cache: &MemoryFile) -> Vec<Entry> {
    let mut notes = Vec::new();
    let mut page_written_at = HashMap::new();
    let files = std::fs::read_dir(memory_dir(goal).join("wiki")).into_iter().flatten().flatten();
    for page in files.filter(|file| file.file_name().as_encoded_bytes().starts_with(b"goal-")) {
        for entry in MemoryFile::read(&page.path()).unwrap_or_default().entries {
            if entry.kind == EntryKind::Status {
                page_written_at.insert(entry.goal_key, entry.at);
            } else {
                notes.push(entry);
            }
        }
    }
    for note in &cache.entries {
        if page_written_at.get(&note.goal_key).is_none_or(|written_at| note.at > *written_at) {
            notes.push(note.clone());
        }
    }
    sort_newest_first(&mut notes);
    notes
}

pub(super) fn sort_newest_first(entries: &mut [Entry]) {
    entries.sort_by(|a, b| b.at.cmp(&a.at).then_with(|| a.goal_key.cmp(&b.goal_key)));
}
