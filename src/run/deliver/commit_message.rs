//! Writes the message of the next commit, in the worker's own words where there are any.

use std::collections::BTreeSet;

use crate::contract::StepAuthor;
use crate::delivery::message::CommitMessage;
use crate::journal::{CurrentCycle, Event, Journal, Mode, PhaseState, Record, State, Work, WorkStatus};
use crate::run::store::GoalStore;
use crate::text;
use crate::workspace::Git;

/// A summary with fewer words, such as "Done.", says too little for a commit message.
const MIN_WORDS: usize = 3;
const MAX_SUBJECT_LENGTH: usize = 72;

pub fn for_next_commit(goal_store: &GoalStore, git: &Git) -> CommitMessage {
    let journal = goal_store.journal();
    let state = &journal.state;
    let turns = uncommitted_turns(&journal);
    let CommitMessage { subject, body } = if state.session == Some(Mode::Infinite)
        && let Some(CurrentCycle { phase_state: cycle, .. }) = &state.cycles.current
    {
        for_cycle(cycle)
    } else if let Some(work) = turns.iter().rfind(|work| !work.for_review.commit_message.is_empty())
        && merged_phases(state).len() < 2
    {
        // The worker was shown the project's style, so its message is used as it is.
        return from_worker(state, &turns, work);
    } else {
        from_summaries(state, &turns)
    };
    let body = if body.trim().is_empty() { default_body(state, &turns) } else { body };
    CommitMessage::in_log_style(git, &subject, &body)
}

/// The worker's turns since the last commit or rollback, oldest first.
fn uncommitted_turns(journal: &Journal) -> Vec<&Work> {
    let is_boundary = |record: &Record| {
        matches!(
            record.event,
            Event::Committed { .. } | Event::CycleEnded { .. } | Event::RolledBack { .. } | Event::Restoring(_)
        )
    };
    let start = journal.records.iter().rposition(is_boundary).map_or(0, |index| index + 1);
    let turns = journal.records[start..].iter().filter_map(Record::work);
    // After a hook has refused a message, a turn may give a new one and change nothing else.
    turns.filter(|work| work.edit.files > 0 || !work.for_review.commit_message.is_empty()).collect()
}

fn from_worker(state: &State, turns: &[&Work], work: &Work) -> CommitMessage {
    let message = &work.for_review.commit_message;
    let (subject, body) = message.split_once('\n').unwrap_or((message, ""));
    let body = [body, &work.summary].into_iter().map(str::trim).find(|body| !body.is_empty());
    CommitMessage { subject: subject.into(), body: body.map_or_else(|| default_body(state, turns), String::from) }
}

fn from_summaries(state: &State, turns: &[&Work]) -> CommitMessage {
    let message = |subject: String, paragraphs: &[&str]| CommitMessage { subject, body: paragraphs.join("\n\n") };
    let mut summaries: Vec<&str> = turns.iter().filter_map(|work| useful_summary(work)).collect();

    let phases = merged_phases(state);
    if !phases.is_empty() {
        return message(phases.join("; "), &summaries);
    }
    if turns.is_empty() && !state.proofs.trees_after_fixer.is_empty() {
        let names: Vec<&str> = state.proofs.trees_after_fixer.keys().map(|id| state.goal.proof_name(id)).collect();
        return message(format!("Apply the automatic fixes of {}", names.join(", ")), &[]);
    }
    if turns.is_empty() {
        return message(state.goal.title.clone(), &[]);
    }
    if let Some(last) = summaries.last_mut()
        && let Some((subject, rest)) = first_sentence(last)
    {
        *last = rest;
        return message(subject.into(), &summaries);
    }
    match turns.iter().rfind(|work| !is_repair(state, work) && !work.title.is_empty()) {
        Some(work) => {
            // The subject will be cut, so the body gives the whole title.
            if work.title.chars().count() > MAX_SUBJECT_LENGTH {
                summaries.insert(0, &work.title);
            }
            message(work.title.clone(), &summaries)
        }
        None => message(format!("Update {}", changed_files(turns, 2)), &summaries),
    }
}

/// Whether the runner added the turn's step. Such a step says why the work came back, and not what was done.
fn is_repair(state: &State, work: &Work) -> bool {
    let Some(phase_state) = state.phase_state(work.phase) else { return false };
    phase_state.phase.steps.iter().any(|step| step.text == work.title && step.author == StepAuthor::Runner)
}

fn for_cycle(cycle: &PhaseState) -> CommitMessage {
    CommitMessage {
        subject: format!("chore(infinite): cycle {} continuous improvement", cycle.phase.number),
        body: cycle.phase.steps.iter().map(|step| format!("- {}\n", step.text)).collect(),
    }
}

/// The names of the phases that ran side by side, and share this commit.
fn merged_phases(state: &State) -> Vec<&str> {
    let merged = state.phase_states.iter().filter(|phase_state| phase_state.merged && !phase_state.is_complete());
    merged.map(|phase_state| phase_state.phase.name.as_str()).collect()
}

/// The summary, unless it is a bare "done" or the runner's note of a turn that broke off.
fn useful_summary(work: &Work) -> Option<&str> {
    let is_by_worker = !matches!(work.status, WorkStatus::Failed | WorkStatus::Interrupted);
    (is_by_worker && work.summary.split_whitespace().count() >= MIN_WORDS).then_some(&work.summary)
}

/// Splits a summary after its first sentence, if that makes a good subject.
fn first_sentence(summary: &str) -> Option<(&str, &str)> {
    let end = [summary.find('\n'), summary.find(". ")].into_iter().flatten().min().unwrap_or(summary.len());
    let (first, rest) = summary.split_at(end);
    let subject = first.trim().trim_end_matches('.');
    if subject.split_whitespace().count() < MIN_WORDS || subject.chars().count() > MAX_SUBJECT_LENGTH {
        return None;
    }
    Some((subject, rest.trim_start_matches('.').trim()))
}

/// The body for a commit whose worker gave no reason.
fn default_body(state: &State, turns: &[&Work]) -> String {
    let files = changed_files(turns, 10);
    let purpose = format!("It is for the goal \"{}\".", text::one_line(&state.goal.title, 200));
    if files.is_empty() { purpose } else { format!("This changes {files}. {purpose}") }
}

fn changed_files(turns: &[&Work], max_named: usize) -> String {
    let paths: BTreeSet<&String> = turns.iter().flat_map(|work| &work.edit.paths).collect();
    text::list(&Vec::from_iter(paths), max_named)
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
