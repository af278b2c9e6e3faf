//! Writes the run's notes down. The same state always gives the same files, so a checkpoint can be repeated.

use std::collections::HashSet;

use anyhow::Result;
use jiff::Timestamp;

use super::sheet::{Entry, Kind, Sheet};
use super::{HOT_CACHE, folder, gist, key, newest_first, notes, page};
use crate::config::{Depth, Memory};
use crate::goal::Goal;
use crate::journal::{Cause, State, Status};
use crate::report::{View, escape};
use crate::text;

const HOT_CACHE_LINES: usize = 80;
const NOTES_ON_A_PAGE: usize = 100;
const LINES_IN_A_LOG: usize = 200;
/// Where two branches both commit the shared files, git keeps the lines of both.
const MERGE_RULES: &str = "/hot-cache.md merge=union\n/open-loops.md merge=union\n/changelog.md merge=union\n";

#[derive(Clone, Copy)]
pub enum Occasion {
    BetweenIterations,
    PhaseEnd(u32),
    SessionEnd,
}

impl Occasion {
    pub fn depth(self, memory: &Memory, state: &State) -> Depth {
        let every = memory.every_n_iterations;
        let iteration = state.iteration;
        match (self, &state.ending) {
            (Occasion::BetweenIterations, _) if iteration > 0 && iteration.is_multiple_of(every) => Depth::Light,
            (Occasion::PhaseEnd(_), _) => memory.on_phase_complete,
            (Occasion::SessionEnd, Some(ending)) => match ending.status() {
                Status::Complete => memory.on_complete,
                Status::Blocked | Status::Failed => memory.on_blocked,
                _ if iteration == 0 || ending.cause == Cause::Planned => Depth::Skip,
                _ => memory.on_session_limit,
            },
            _ => Depth::Skip,
        }
    }
}

/// The files are sealed: call it inside `Seal::update`.
pub fn checkpoint(goal: &Goal, view: &View, occasion: Occasion) -> Result<()> {
    let folder = folder(goal);
    let own = key(goal);
    let is_full = occasion.depth(&goal.config.memory, view.state) == Depth::Full;
    let cache = Sheet::read(&folder.join(HOT_CACHE))?;
    let page = Sheet::read(&goal.project.dir.join(page(goal)))?;

    // What the page has taken once is not offered again, so a note that a person deleted there stays deleted.
    let taken_until = page.entries.iter().find(|entry| entry.kind == Kind::Status).map_or("", |status| &status.at);
    let last_work = view.iterations().next_back().map(|(record, ..)| record.at);
    let now = stamp(last_work.or(view.state.started).unwrap_or_default()).max(taken_until.into());
    let entry = |kind, markdown: String, at: &str| Entry { markdown, kind, goal: own.clone(), at: at.into() };
    let with_notes = view.iterations().rev().filter(|(.., work)| !work.notes.is_empty());
    let fresh = with_notes.map(|(record, _, work)| (stamp(record.at), work)).take_while(|(at, _)| **at > *taken_until);
    let fresh = fresh.flat_map(|(at, work)| work.notes.iter().map(move |note| (at.clone(), note)));
    let mut notes = notes(goal, &cache);
    notes.extend(fresh.take(10 * NOTES_ON_A_PAGE).map(|(at, note)| entry(Kind::Note, escape(note, 300), &at)));
    newest_first(&mut notes);

    let id = escape(&goal.place.id, 100);
    let standing = standing(view, occasion);
    if is_full && goal.config.memory.per_goal_page {
        let status = entry(Kind::Status, format!("**{standing}**{}", detail(view)), &now);
        let own_notes = distinct(notes.iter().filter(|note| note.goal == own), NOTES_ON_A_PAGE);
        let title = format!("Goal {id}: {}", escape(&view.title(), 200));
        page.write(&title, &[vec![status], own_notes].concat(), usize::MAX)?;
    }
    cache.write("Hot cache", &distinct(notes.iter(), HOT_CACHE_LINES), HOT_CACHE_LINES)?;

    let open = (view.status() != Status::Complete).then(|| format!("{id}: {standing}{}", detail(view)));
    let loops = Sheet::read(&folder.join("open-loops.md"))?;
    let others = loops.entries.iter().filter(|other| other.goal != own).cloned();
    let lines = log(open.map(|open| entry(Kind::Status, open, &now)).into_iter().chain(others));
    loops.write("Open loops", &lines, usize::MAX)?;

    if is_full {
        let changelog = Sheet::read(&folder.join("changelog.md"))?;
        let line = entry(Kind::Status, format!("{now:.10} {id}: {standing}"), &now);
        let is_new = !changelog.entries.contains(&line);
        let lines = log(is_new.then_some(line).into_iter().chain(changelog.entries.iter().cloned()));
        changelog.write("Changelog", &lines, usize::MAX)?;
    }
    let rules = folder.join(".gitattributes");
    if goal.project.git.is_some() && rules.symlink_metadata().is_err() {
        text::write_atomically(&rules, MERGE_RULES.as_bytes())?;
    }
    Ok(())
}

fn stamp(time: Timestamp) -> String {
    format!("{time:.6}")
}

fn standing(view: &View, occasion: Occasion) -> String {
    let iterations = text::count(view.state.iteration as usize, "iteration");
    match occasion {
        Occasion::PhaseEnd(phase) => format!("Phase {phase} complete after {iterations}"),
        _ => format!("{} after {iterations}", view.status()),
    }
}

/// What is still open, and how to go on.
fn detail(view: &View) -> String {
    if view.status() == Status::Complete {
        return String::new();
    }
    let criteria = view.state.outline.criteria.iter().filter(|claim| !view.state.holds(claim));
    let open: Vec<&str> = criteria.map(|claim| claim.id.as_str()).collect();
    let parts = [
        view.ending.as_ref().map(|ending| text::one_line(&ending.reason, 300)),
        (!open.is_empty()).then(|| format!("Open: {}.", text::list(&open, 10))),
        view.ending.as_ref().map(|_| format!("Next: `{}`", view.next_command())),
    ];
    format!(". {}", escape(&parts.into_iter().flatten().collect::<Vec<_>>().join(" "), 800)).trim_end().into()
}

fn distinct<'a>(notes: impl Iterator<Item = &'a Entry>, most: usize) -> Vec<Entry> {
    let mut seen = HashSet::new();
    notes.filter(|note| seen.insert(gist(&note.markdown))).take(most).cloned().collect()
}

/// A merge leaves lines out of order, and some twice.
fn log(entries: impl Iterator<Item = Entry>) -> Vec<Entry> {
    let mut entries = entries.collect::<Vec<_>>();
    let mut seen = HashSet::new();
    newest_first(&mut entries);
    entries.retain(|entry| seen.insert((entry.markdown.clone(), entry.at.clone())));
    entries.truncate(LINES_IN_A_LOG);
    entries
}
