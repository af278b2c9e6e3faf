//! What agents learned, kept for later turns and later goals.
//!
//! A goal's page, which only that goal writes, is the truth about its notes. The hot cache is drawn from all
//! the pages, and holds besides only what a page has not taken yet. So branches merge without losing a note.

mod checkpoint;
mod sheet;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

pub use checkpoint::{Occasion, checkpoint};

use crate::config::Config;
use crate::goal::Goal;
use crate::ids::GoalId;
use crate::report::unescape;
use crate::text;
use sheet::{Entry, Kind, Sheet};

const HOT_CACHE: &str = "hot-cache.md";
const RECALLED: usize = 20;
/// This many of people's notes come before any agent's.
const PEOPLE_FIRST: usize = 5;

/// The notes for a prompt: people's, then this goal's, then the newest of other goals.
pub fn recall(goal: &Goal) -> Vec<String> {
    let read = |path: PathBuf| Sheet::read(&path).unwrap_or_default();
    let cache = read(folder(goal).join(HOT_CACHE));
    let page = read(goal.project.dir.join(page(goal)));
    let mut notes = notes(goal, &cache);
    let own = key(goal);
    notes.sort_by_key(|note| note.goal != own);

    let people = || page.bullets().chain(cache.bullets()).map(String::from);
    let agents = notes.iter().map(|note| unescape(&note.markdown));
    let all = people().take(PEOPLE_FIRST).chain(agents).chain(people().skip(PEOPLE_FIRST));
    let mut seen = HashSet::new();
    all.map(|note| text::one_line(&note, 300)).filter(|note| seen.insert(gist(note))).take(RECALLED).collect()
}

/// Whether the goal's page holds anything that is worth a later goal's reading.
pub fn has_notes(goal: &Goal) -> bool {
    let page = Sheet::read(&goal.project.dir.join(page(goal))).unwrap_or_default();
    page.entries.iter().any(|entry| entry.kind == Kind::Note)
}

/// The file that only this goal writes, relative to the project. It may not exist yet.
pub fn page_of(config: &Config, id: &GoalId) -> PathBuf {
    Path::new(config.memory.folder).join(format!("wiki/goal-{id}.md"))
}

fn page(goal: &Goal) -> PathBuf {
    page_of(&goal.config, &goal.place.id)
}

fn folder(goal: &Goal) -> PathBuf {
    goal.project.dir.join(goal.config.memory.folder)
}

/// The goal's id as one word that can stand in a comment.
fn key(goal: &Goal) -> String {
    goal.place
        .id
        .bytes()
        .map(|byte| match byte {
            b'-' | b'_' | b'.' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
            _ => format!("%{byte:02x}"),
        })
        .collect()
}

/// Equal for two notes that differ only in case or in a closing full stop.
fn gist(note: &str) -> String {
    note.trim_end_matches(['.', '!', ' ']).to_lowercase()
}

/// Every goal's notes, newest first.
fn notes(goal: &Goal, cache: &Sheet) -> Vec<Entry> {
    let files = std::fs::read_dir(folder(goal).join("wiki")).into_iter().flatten().flatten();
    let pages = files.filter(|file| file.file_name().as_encoded_bytes().starts_with(b"goal-"));
    let (statuses, mut notes): (Vec<Entry>, Vec<Entry>) = pages
        .flat_map(|file| Sheet::read(&file.path()).unwrap_or_default().entries)
        .partition(|entry| entry.kind == Kind::Status);
    let taken_until: HashMap<&str, &str> = statuses.iter().map(|status| (&*status.goal, &*status.at)).collect();
    let is_waiting = |note: &&Entry| taken_until.get(&*note.goal).is_none_or(|until| *note.at > **until);
    notes.extend(cache.entries.iter().filter(is_waiting).cloned());
    newest_first(&mut notes);
    notes
}

fn newest_first(entries: &mut [Entry]) {
    entries.sort_by(|a, b| (&b.at, &a.goal).cmp(&(&a.at, &b.goal)));
}
