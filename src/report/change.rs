//! What a reviewer asks first: what was wrong, what was changed and where, and what to watch out for.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value, json};

use super::View;
use crate::journal::{Event, Outcome, Work, WorkStatus};
use crate::text::one_line;
use crate::workspace::Store;

const CAUSES_SHOWN: usize = 5;
const TURNS_SHOWN: usize = 12;
/// In characters, for all of the workers' accounts together.
const ACCOUNTS_ROOM: usize = 10_000;
const RISKS_SHOWN: usize = 50;
const NOTES_SHOWN: usize = 10;

pub struct ChangedFile {
    pub path: String,
    /// "added", "changed" or "deleted".
    pub verb: &'static str,
}

/// The proofs that were red before the work, each with how it failed.
pub fn causes(view: &View) -> Vec<String> {
    let survey = view.records.iter().find_map(|record| match &record.event {
        Event::Proved(proved) if proved.survey => Some(proved),
        _ => None,
    });
    let needed = view.state.needed();
    let red = survey
        .into_iter()
        .flat_map(|survey| &survey.results)
        .filter(|result| !result.passed && needed.contains(&result.id));
    let described = red.filter_map(|result| {
        let command = one_line(&view.state.outline.label(&result.id)?.command, 100);
        let tests = result.census.as_ref().map(|census| format!(", {census}")).unwrap_or_default();
        Some(format!("Before the work, {command} failed: {}{tests}.", result.why))
    });
    described.take(CAUSES_SHOWN).collect()
}

/// All that the run has changed, over all of its rounds.
pub fn files(view: &View) -> Vec<ChangedFile> {
    let state = view.state;
    let store = Store::existing(&view.project.store()).ok();
    if let Some(changes) = store.and_then(|store| store.changed_files(state.baseline.tree, state.tree).ok()) {
        let file = |change: &crate::workspace::Change| ChangedFile {
            path: view.secrets.redact(&view.project.relative(&change.path)),
            verb: change.verb(),
        };
        return changes.iter().map(file).collect();
    }
    // Without the snapshots, as on another machine, only names are known.
    let paths: BTreeSet<String> = match view.handover {
        Some(handover) => handover.changed.iter().map(|path| view.project.relative(path.as_ref())).collect(),
        None => view.iterations().flat_map(|(.., work)| work.edit.paths.clone()).collect(),
    };
    paths.into_iter().map(|path| ChangedFile { path, verb: "changed" }).collect()
}

/// What the workers said of the changes that are still there, oldest first.
pub fn accounts(view: &View, files: &[ChangedFile]) -> Vec<String> {
    let changed: HashSet<&String> = files.iter().map(|file| &file.path).collect();
    let last = view.iterations().next_back().map(|(.., work)| work.iteration);
    // The last turn may have only a warning to give.
    let counts =
        |work: &&Work| Some(work.iteration) == last || work.edit.paths.iter().any(|path| changed.contains(path));
    let is_there = |work: &&Work| !view.state.metrics.was_rolled_back(work.iteration);
    let mut accounts: Vec<String> =
        view.iterations().map(|(.., work)| work).filter(counts).filter(is_there).filter_map(account).collect();
    accounts.dedup();

    let earlier = accounts.len().saturating_sub(TURNS_SHOWN);
    let room = ACCOUNTS_ROOM / accounts.len().clamp(1, TURNS_SHOWN);
    let cut = (earlier > 0).then(|| format!("{earlier} earlier turns: see `visidog log`."));
    cut.into_iter().chain(accounts[earlier..].iter().map(|account| both_ends(account, room))).collect()
}

/// A warning tends to come last.
fn both_ends(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most {
        return text.into();
    }
    text.chars().take(most / 2).chain(['…']).chain(text.chars().skip(length - most / 2)).collect()
}

/// On one line, without the headings' marks, bullets and bold type that would show as they were typed.
fn as_sentences(markdown: &str) -> String {
    let mut text = String::new();
    for line in markdown.lines().map(str::trim) {
        let heading = line.strip_prefix('#').and_then(|rest| rest.trim_start_matches('#').strip_prefix(' '));
        let item = line.strip_prefix("- ").or(line.strip_prefix("* "));
        let begins_anew = line.is_empty() || heading.is_some() || item.is_some();
        if begins_anew && text.ends_with(char::is_alphanumeric) {
            text.push('.');
        }
        let words = heading.map_or_else(|| item.unwrap_or(line).into(), |heading| format!("{heading}:"));
        let is_bold = words.matches("**").count() >= 2;
        if !words.is_empty() {
            text += &format!(" {}", if is_bold { words.replace("**", "") } else { words });
        }
    }
    one_line(&text, 4000)
}

fn account(work: &Work) -> Option<String> {
    if matches!(work.status, WorkStatus::Failed | WorkStatus::Interrupted) {
        return None;
    }
    let (subject, body) =
        work.for_review.commit_message.split_once('\n').unwrap_or((&work.for_review.commit_message, ""));
    let mut parts: Vec<String> = Vec::new();
    for part in [subject, body, &work.summary, &work.for_review.prose].map(as_sentences) {
        // A bare "done" says nothing.
        if part.contains(' ') && !parts.iter().any(|known| known.contains(&part)) {
            parts.push(if part.ends_with(char::is_alphanumeric) { part + "." } else { part });
        }
    }
    if parts.is_empty() {
        return (work.edit.files > 0).then(|| one_line(&work.title, 300));
    }
    Some(parts.join(" "))
}

/// Those that the workers and the verifier raised, the latest first.
pub fn risks(view: &View) -> Vec<String> {
    let raised = view.turns().rev().flat_map(|(_, turn)| match &turn.outcome {
        Outcome::Work(work) if !view.state.metrics.was_rolled_back(work.iteration) => work.for_review.risks.as_slice(),
        Outcome::Verdict(verdict) => &verdict.risks,
        _ => &[],
    });
    let mut seen = HashSet::new();
    raised.filter(|risk| seen.insert(*risk)).take(RISKS_SHOWN).cloned().collect()
}

/// The workers' notes, which may hold a warning too.
pub fn notes(view: &View) -> Vec<String> {
    view.state.relay.notes.iter().rev().take(NOTES_SHOWN).cloned().collect()
}

/// Each request on a line, with what became of it.
pub fn requests(view: &View) -> Vec<String> {
    let described = view.state.requests.all.iter().map(|tracked| {
        let by = tracked.request.author.as_ref().map(|author| format!("{author}: ")).unwrap_or_default();
        let outcome = tracked.reply.as_ref().filter(|_| tracked.is_done());
        let outcome = outcome.map_or("Not done yet.".into(), |reply| one_line(reply, 400));
        format!("{by}\"{}\" → {outcome}", one_line(&tracked.request.text, 200))
    });
    described.collect()
}

pub fn requests_json(view: &View) -> Value {
    let described = view.state.requests.all.iter().map(|tracked| {
        let request = &tracked.request;
        json!({"id": request.id, "text": request.text, "author": request.author, "done": tracked.is_done(), "reply": tracked.reply})
    });
    described.collect()
}
