//! What the next commit is called: in the worker's own words where there are any.

use super::GoalStore;
use crate::contract::Author;
use crate::delivery::message::Message;
use crate::journal::{Event, Journal, Mode, State, Work, WorkStatus};
use crate::text;
use crate::workspace::Git;

/// A summary's first sentence is a subject if it has this many words, and fits.
const FEWEST_WORDS: usize = 3;
const LONGEST_SUBJECT: usize = 72;

pub fn message(goal_store: &GoalStore, git: &Git) -> Message {
    let journal = goal_store.journal();
    let state = &journal.state;
    let turns = uncommitted_turns(&journal);
    let (subject, body) = match turns.iter().rposition(|work| !work.for_review.commit_message.is_empty()) {
        _ if state.session == Some(Mode::Infinite) && state.infinite.cycle.is_some() => of_cycle(state),
        Some(index) if merged_phases(state).len() < 2 => return by_worker(state, &turns, index),
        _ => by_runner(state, &turns),
    };
    let body = if body.trim().is_empty() { purpose(state, &turns) } else { body };
    Message::in_style(git, &subject, &body)
}

/// The worker's turns since the last commit, oldest first.
fn uncommitted_turns(journal: &Journal) -> Vec<&Work> {
    let since = journal.records.iter().rev().take_while(|record| {
        !matches!(
            record.event,
            Event::Committed { .. } | Event::CycleEnded { .. } | Event::RolledBack { .. } | Event::Restoring(_)
        )
    });
    // After a hook has refused a message, a turn may change nothing else.
    let counts = |work: &&Work| work.edit.files > 0 || !work.for_review.commit_message.is_empty();
    let mut turns: Vec<&Work> = since.filter_map(|record| record.work()).filter(counts).collect();
    turns.reverse();
    turns
}

fn by_worker(state: &State, turns: &[&Work], index: usize) -> Message {
    let work = turns[index];
    let (subject, body) =
        work.for_review.commit_message.split_once('\n').unwrap_or((&work.for_review.commit_message, ""));
    let body = [body, &work.summary].into_iter().map(str::trim).find(|body| !body.is_empty());
    let body = body.map_or_else(|| purpose(state, turns), String::from);
    Message { subject: subject.into(), body }
}

fn by_runner(state: &State, turns: &[&Work]) -> (String, String) {
    let summaries: Vec<&str> = turns.iter().filter_map(|work| account(work)).collect();
    let phases = merged_phases(state);
    if !phases.is_empty() {
        return (phases.join("; "), summaries.join("\n\n"));
    }
    if turns.is_empty() && !state.proofs.fixes.is_empty() {
        let names: Vec<&str> = state.proofs.fixes.keys().map(|id| state.outline.name(id)).collect();
        return (format!("Apply the automatic fixes of {}", names.join(", ")), String::new());
    }
    if let Some((subject, rest)) = summaries.last().and_then(|summary| first_sentence(summary)) {
        let earlier = &summaries[..summaries.len() - 1];
        return (subject.into(), [earlier, &[rest]].concat().join("\n\n"));
    }
    // A step that the runner added says why the work came back, and not what was done.
    let is_repair = |work: &Work| {
        let mut steps = state.phase_state(work.phase).into_iter().flat_map(|phase_state| &phase_state.phase.steps);
        steps.any(|step| step.text == work.title && step.by == Author::Runner)
    };
    match turns.iter().rfind(|work| !is_repair(work) && !work.title.is_empty()) {
        Some(work) if work.title.chars().count() > LONGEST_SUBJECT => {
            (work.title.clone(), [&[work.title.as_str()], &summaries[..]].concat().join("\n\n"))
        }
        Some(work) => (work.title.clone(), summaries.join("\n\n")),
        None if turns.is_empty() => (state.outline.title.clone(), String::new()),
        None => (format!("Update {}", files(turns, 2)), summaries.join("\n\n")),
    }
}

fn of_cycle(state: &State) -> (String, String) {
    let Some((cycle, _)) = &state.infinite.cycle else { return Default::default() };
    let steps = cycle.phase.steps.iter().map(|step| format!("- {}\n", step.text)).collect();
    (format!("chore(infinite): cycle {} continuous improvement", cycle.phase.number), steps)
}

/// The phases that ran side by side, and share this commit.
fn merged_phases(state: &State) -> Vec<&str> {
    let merged = state.phase_states.iter().filter(|phase_state| phase_state.merged && !phase_state.is_complete());
    merged.map(|phase_state| phase_state.phase.name.as_str()).collect()
}

/// The summary, unless it is a bare "done" or the runner's note of a turn that broke off.
fn account(work: &Work) -> Option<&str> {
    let is_workers = !matches!(work.status, WorkStatus::Failed | WorkStatus::Interrupted);
    (is_workers && work.summary.split_whitespace().count() >= FEWEST_WORDS).then_some(&work.summary)
}

fn first_sentence(summary: &str) -> Option<(&str, &str)> {
    let end = [summary.find('\n'), summary.find(". ")].into_iter().flatten().min().unwrap_or(summary.len());
    let (first, rest) = summary.split_at(end);
    let subject = first.trim().trim_end_matches('.');
    let fits = subject.split_whitespace().count() >= FEWEST_WORDS && subject.chars().count() <= LONGEST_SUBJECT;
    fits.then(|| (subject, rest.trim_start_matches('.').trim()))
}

/// For a body, when the worker gave no reason.
fn purpose(state: &State, turns: &[&Work]) -> String {
    let changed = Some(files(turns, 10)).filter(|files| !files.is_empty());
    let changed = changed.map(|files| format!("This changes {files}. ")).unwrap_or_default();
    format!("{changed}It is for the goal \"{}\".", text::one_line(&state.outline.title, 200))
}

fn files(turns: &[&Work], most: usize) -> String {
    let paths: std::collections::BTreeSet<&String> = turns.iter().flat_map(|work| &work.edit.paths).collect();
    text::list(&Vec::from_iter(paths), most)
}

#[cfg(test)]
mod tests {
    use super::first_sentence;

    #[test]
    fn a_short_first_sentence_is_a_subject() {
        assert_eq!(
            first_sentence("Fix the sign in a.py. It was wrong."),
            Some(("Fix the sign in a.py", "It was wrong."))
        );
        assert_eq!(first_sentence("Add the parser\n\nWhy."), Some(("Add the parser", "Why.")));
        assert_eq!(first_sentence("Done. It works now."), None);
        assert_eq!(first_sentence(&"word ".repeat(20)), None);
    }
}
