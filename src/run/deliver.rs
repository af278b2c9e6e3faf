//! After a session on a goal's branch: commit everything that the next machine needs, and publish it.

use anyhow::{Context, Result};

use super::{Desk, commit, views};
use crate::delivery::{Branch, Committer, Hooks, Level, Line, Proposal};
use crate::journal::{Cause, Event, State, Status};
use crate::process::{Host, Stop};
use crate::proof::Prover;
use crate::{report, text};

/// Says whether the remote has the branch. A failure is journalled, and shows in the status.
pub fn deliver(desk: &Desk, branch: &Branch, line: &Line) -> Result<bool> {
    let (name, mut pushed) = (&branch.name, false);
    let mut steps = || {
        save(desk, branch, &line.host).with_context(|| format!("The work could not be committed to {name}"))?;
        let (has_work, is_complete) = (branch.has_work(), desk.state(|state| state.ended_by(Cause::Verified)));
        let has_news = branch.has_commits() && (has_work || !is_complete);

        // Nobody is at this work tree to see that the branch is not what was proved.
        let is_unattended = branch.level() >= Level::Push || crate::process::is_in_batch();
        if let Some(files) = desk.state(|state| state.delivery.uncommitted()).filter(|_| is_unattended) {
            let reason = format!("{name} lacks the run's changes to {files}.");
            desk.record(Event::Undelivered { reason })?;
        }
        if branch.level() < Level::Push || !(has_news || branch.is_on_remote()) {
            return Ok(());
        }
        branch.push(line).with_context(|| format!("The work is committed to {name}, but the push failed"))?;
        pushed = true;
        if is_complete && branch.lacks_persons_edits() {
            desk.progress
                .say("The proofs saw your uncommitted changes, which the branch lacks. `git status` lists them.");
        }
        let proposal = proposal(desk, has_work);
        let pull_request = branch
            .propose(line, &proposal)
            .with_context(|| format!("{name} is pushed, but its pull request failed"))?;
        desk.record(Event::Published { branch: name.clone(), pull_request })
    };
    if let Err(error) = steps() {
        let reason = line.host.secrets.redact(&format!("{error:#}"));
        desk.record(Event::Undelivered {
            reason: format!("{}.", text::one_line(&reason, 1200).trim_end_matches('.')),
        })?;
    }
    Ok(pushed)
}

fn save(desk: &Desk, branch: &Branch, host: &Host) -> Result<()> {
    let (name, flag, id) = (Some(branch.name.clone()), Some(branch.level().flag().to_owned()), &desk.goal.place.id);
    if desk.state(|state| {
        state.delivery.branch != name || state.delivery.branch_flag != flag || state.delivery.undelivered.is_some()
    }) {
        desk.record(Event::Branched { branch: branch.name.clone(), flag: branch.level().flag().into() })?;
    }
    // A signal must not cut these commits: they are what keeps the work.
    let host = Host { stop: Stop::never()?, ..host.clone() };
    let prover = Prover { host: &host, logs: None, deadline: None, announce: &|_| {} };
    let committer = Committer {
        workspace: &desk.workspace,
        prover,
        anchor: &branch.anchor,
        hooks: Hooks::Skip,
        progress: &desk.progress,
    };
    let git = committer.git()?;
    desk.seal.update(|| branch.tidy_memory(&desk.goal))?;

    let (from, to, status) =
        desk.state(|state| (state.delivery.committed.unwrap_or(state.baseline.tree), state.tree, state.status()));
    let trailer = format!("\n\nVisidog-Goal: {id}\n");
    let has_snapshots = desk.workspace.store.has(from) && desk.workspace.store.has(to);
    let has_rest = from != to && has_snapshots;
    if has_snapshots && !has_rest {
        committer.vet_other_commits(git, from, to)?;
    }
    if has_rest {
        let message =
            format!("Save the unfinished work on {id}\n\nThe run ended {status} before this was verified.{trailer}");
        commit::note_commit(desk, committer.changes(from, to, &message)?, to)?;
    }
    if !has_rest && branch.saved_state().is_some_and(|saved| desk.state(|state| is_no_news(&saved, state))) {
        return branch.discard_unsaved(&desk.goal);
    }
    // Without the snapshots, which a paused goal's fresh clone lacks, the export could not be written again.
    if desk.workspace.store.has(to) {
        views::write_views(desk)?;
    }
    branch.save(&desk.goal, &committer, &format!("Record goal {id} as {status}{trailer}"))
}

/// An unfinished goal's draft shows its plan and its question even before any code has changed.
fn proposal(desk: &Desk, has_work: bool) -> Proposal {
    let journal = desk.journal();
    let (view, state) = (desk.view(&journal), &journal.state);
    let draft = view.status() != Status::Complete;
    let title = if state.outline.title.trim().is_empty() { &desk.goal.place.id } else { &state.outline.title };
    Proposal {
        title: title.clone(),
        body: report::overview(&view),
        draft,
        worth_opening: has_work || (draft && state.spent.turns > 0),
    }
}

/// A nightly job that only finds the goal as it was must not add a commit each time.
fn is_no_news(saved: &State, now: &State) -> bool {
    let facts = |state: &State| {
        let cause = state.ending.as_ref().map(|ending| ending.cause);
        let run =
            (state.started, state.spent.turns, state.infinite.cycles, state.approved, state.relay.answers.clone());
        (
            cause,
            run,
            state.outline.fingerprint.clone(),
            state.terms.budget(),
            state.terms.may_edit.clone(),
            state.finish.approved_findings.clone(),
            state.phases(),
        )
    };
    facts(saved) == facts(now)
}
