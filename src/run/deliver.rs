//! Saves and publishes a run on its goal's branch: before the first turn, after each step, and at the end.

use anyhow::{Context, Result, bail};

use super::{GoalStore, branch_files, commit, commit_message, rounds, views};
use crate::delivery::message::Message;
use crate::delivery::{Anchor, Branch, Committer, Hooks, Level, Proposal, Proposed, RemoteCalls, Reply, Uncommitted};
use crate::error::{Explanation, UserError};
use crate::journal::{Cause, Event, Journal, Status, Tracked};
use crate::process::Host;
use crate::proof::Prover;
use crate::{report, text};

/// Finds out whether the work could be committed and pushed, before any turn is paid for.
pub(super) fn try_out(goal_store: &GoalStore, prover: Prover, anchor: &Anchor, branch: Option<&Branch>) -> Result<()> {
    committer(goal_store, prover, anchor).try_out()?;
    let Some(branch) = branch.filter(|branch| branch.level() >= Level::Push) else { return Ok(()) };
    let uncommitted = goal_store.state(|state| Uncommitted::find(&goal_store.workspace, anchor, state))?;
    if let Some(note) = uncommitted.and_then(|uncommitted| uncommitted.in_words()) {
        goal_store.progress.say(&note);
    }
    // A dry run would pass the remote's hooks and rules by.
    let calls = RemoteCalls::new(prover.host.clone());
    save_state(goal_store, branch)?;
    branch.push(&calls).map_err(|error| {
        let cause = text::one_line(&format!("{error:#}"), 1000);
        anyhow::anyhow!(UserError::new(
            format!("{} cannot be pushed, so no turn was started: {}", branch.name, cause.trim_end_matches('.')),
            "give the token `contents: write`, or use --branch to keep the work here"
        ))
    })?;
    branch.fetch_some_history(&calls);
    Ok(())
}

/// After a commit: saves the state and pushes, so that a machine or a token that is lost later takes only the
/// next step with it. A failed push ends nothing, as the next one may work.
pub(super) fn push_step(goal_store: &GoalStore, branch: &Branch, host: &Host) -> Result<()> {
    save_state(goal_store, branch)?;
    if branch.level() >= Level::Push
        && let Err(error) = branch.push(&RemoteCalls::until_deadline(host.clone()))
    {
        goal_store.progress.say(&format!("The step is not pushed yet: {}", in_one_line(host, &error)));
    }
    Ok(())
}

/// After the session. A failure is journalled, and shows in the status.
pub fn deliver(goal_store: &GoalStore, branch: &Branch, host: &Host) -> Result<()> {
    let was_stopped = host.stop.reason().is_some();
    let mut delivered = attempt(goal_store, branch, &RemoteCalls::for_winding_up(host)?);
    if delivered.is_err() && !was_stopped && host.stop.reason().is_some() {
        // A signal has cut it short, and leaves a moment for it.
        delivered = attempt(goal_store, branch, &RemoteCalls::for_winding_up(host)?);
    }
    let Err(error) = delivered else { return Ok(()) };

    let mut bundle = None;
    if save_state(goal_store, branch).is_ok()
        && branch.level() >= Level::Push
        && goal_store.state(|state| state.iteration > 0 || branch.has_commits())
    {
        bundle = branch
            .bundle()
            .inspect_err(|error| goal_store.progress.say(&format!("No bundle was made: {error:#}")))
            .ok();
    }
    goal_store.record(Event::Undelivered { reason: in_one_line(host, &error), bundle })?;
    // That these can't be written may be the very failure.
    let _ = branch_files::write(goal_store, branch);
    Ok(())
}

fn in_one_line(host: &Host, error: &anyhow::Error) -> String {
    let said = host.secrets.redact(&Explanation::of(error).to_string());
    format!("{}.", text::one_line(&said, 1200).trim_end_matches('.'))
}

fn attempt(goal_store: &GoalStore, branch: &Branch, calls: &RemoteCalls) -> Result<()> {
    let name = &branch.name;
    commit_the_rest(goal_store, branch, &calls.host)
        .with_context(|| format!("The work could not be committed to {name}"))?;
    let left_out = goal_store.state(|state| state.delivery.uncommitted());
    let has_nothing_to_merge = left_out.is_none() && !branch.has_work();
    if has_nothing_to_merge
        && goal_store.state(|state| state.ended_by(Cause::Verified))
        && !branch.has_commits_on_remote()
    {
        return settle(goal_store, branch, calls);
    }
    branch.save_state()?;

    // Nobody is at this work tree to see that the branch is not what was proved.
    let is_unattended = branch.level() >= Level::Push || crate::process::is_in_batch();
    if let Some(files) = left_out
        && is_unattended
    {
        goal_store.record(Event::Undelivered {
            reason: format!("{name} lacks the run's changes to {files}."),
            bundle: None,
        })?;
    }
    if branch.level() >= Level::Push {
        branch.push(calls).with_context(|| format!("The work is committed to {name}, but the push failed"))?;
    }
    save_memory(goal_store, branch, calls);
    if branch.level() >= Level::Push {
        publish(goal_store, branch, calls).with_context(|| format!("{name} is pushed, but its pull request failed"))?;
    }
    branch_files::write(goal_store, branch)?;
    // The next machine learns of the pull request and the replies from the page too, if this push fails.
    if branch.level() == Level::PullRequest {
        let _ = branch.save_state().and_then(|()| branch.push(calls));
    }
    Ok(())
}

/// A COMPLETE goal that changes nothing leaves nothing on the remote, and a merged one no state at all.
fn settle(goal_store: &GoalStore, branch: &Branch, calls: &RemoteCalls) -> Result<()> {
    save_memory(goal_store, branch, calls);
    if branch.was_merged(&goal_store.goal) {
        branch.remove_state()?;
    } else {
        branch.save_state()?;
    }
    goal_store.seal.update(|| branch.restore_merged_files(&goal_store.goal))?;
    if let Err(error) = branch.withdraw(calls) {
        goal_store.progress.say(&format!("The goal's refs stay on the remote: {}", in_one_line(&calls.host, &error)));
    }
    Ok(())
}

fn save_memory(goal_store: &GoalStore, branch: &Branch, calls: &RemoteCalls) {
    if let Err(error) = branch.save_memory(&goal_store.goal, calls) {
        goal_store.progress.say(&format!("The agents' notes were not passed on: {}", in_one_line(&calls.host, &error)));
    }
}

fn committer<'a>(goal_store: &'a GoalStore, prover: Prover<'a>, anchor: &'a Anchor) -> Committer<'a> {
    Committer { workspace: &goal_store.workspace, prover, anchor, hooks: Hooks::Skip, progress: &goal_store.progress }
}

/// Unfinished work, and the contract.
fn commit_the_rest(goal_store: &GoalStore, branch: &Branch, host: &Host) -> Result<()> {
    note_branch(goal_store, branch)?;
    let committer =
        committer(goal_store, Prover { host, logs: None, deadline: None, announce: &|_| {} }, &branch.anchor);
    let git = committer.git()?;
    let id = &goal_store.goal.place.id;
    goal_store.seal.update(|| branch.tidy_memory(&goal_store.goal))?;

    let (from, to, status) =
        goal_store.state(|state| (state.delivery.committed.unwrap_or(state.baseline.tree), state.tree, state.status()));
    // A paused goal's fresh clone has none of the snapshots.
    if goal_store.workspace.store.has(from) && goal_store.workspace.store.has(to) {
        let to = super::work_list::without_failing_items(goal_store)?;
        if from == to {
            committer.vet_other_commits(git, from, to)?;
        } else {
            let Message { subject, body } = match rounds::unresolved(goal_store)?.as_slice() {
                [] => commit_message::message(goal_store, git),
                files => {
                    let body = format!("Both sides are kept for the next run, in {}.", text::list(files, 10));
                    Message::in_style(git, "Save an unresolved merge conflict", &body)
                }
            };
            let subject = format!("{} (unfinished)", text::clip(&subject, 59));
            let body = format!("The run ended {status} before this was verified.\n\n{body}");
            commit::note_commit(goal_store, committer.changes(from, to, &Message { subject, body }.text(id))?, to)?;
        }
    }

    branch_files::write(goal_store, branch)?;
    let needs_a_commit = branch.level() == Level::PullRequest && is_worth_a_draft(goal_store);
    if branch.has_commits() || needs_a_commit {
        let subject = format!("Note in its contract that {id} is {status}");
        let body = "The contract shows where the goal stands, and which criteria hold.";
        branch.commit_contract(&committer, &Message::in_style(git, &subject, body))?;
    }
    if needs_a_commit && !branch.has_commits() {
        let body =
            "Nothing has changed yet. A pull request needs a commit, and this one lets it show where the goal stands.";
        branch.commit_placeholder(&committer, &Message::in_style(git, &format!("Begin the goal {id}"), body))?;
    }
    Ok(())
}

/// An unfinished goal's draft shows its question even before any code has changed.
fn is_worth_a_draft(goal_store: &GoalStore) -> bool {
    goal_store.state(|state| state.status() != Status::Complete && state.spent.turns > 0)
}

fn note_branch(goal_store: &GoalStore, branch: &Branch) -> Result<()> {
    let flag = branch.level().flag();
    let is_noted = goal_store.state(|state| {
        let delivery = &state.delivery;
        delivery.branch.as_ref() == Some(&branch.name)
            && delivery.branch_flag.as_deref() == Some(flag)
            && delivery.undelivered.is_none()
    });
    if is_noted {
        Ok(())
    } else {
        goal_store.record(Event::Branched { branch: branch.name.clone(), flag: flag.into() })
    }
}

fn save_state(goal_store: &GoalStore, branch: &Branch) -> Result<()> {
    note_branch(goal_store, branch)?;
    branch_files::write(goal_store, branch)?;
    branch.save_state()
}

fn publish(goal_store: &GoalStore, branch: &Branch, calls: &RemoteCalls) -> Result<()> {
    let published = |pull_request| goal_store.record(Event::Published { branch: branch.name.clone(), pull_request });
    if branch.level() < Level::PullRequest {
        return published(None);
    }
    // The description and the replies are made from the exported journal, which has no local path.
    views::write_views(goal_store)?;
    let path = goal_store.goal.place.folder().join("journal.jsonl");
    let journal = Journal::load(&path, &path)?;
    let view = goal_store.view(&journal);
    let proposal = Proposal {
        title: view.title(),
        body: report::description(&view),
        draft: view.status() != Status::Complete,
        worth_opening: branch.has_work() || is_worth_a_draft(goal_store),
    };
    let (number, url) = match branch.propose(calls, proposal)? {
        Proposed::Open { number, url } => (number, url),
        Proposed::Nothing => return published(None),
        Proposed::Rejected => {
            bail!("it was closed during the run, and stays so. The next run starts again from the base")
        }
    };
    published(Some(url))?;

    for comment in &branch.comments {
        let Some(markdown) = report::reply_to(&view, &comment.id, comment.digests(), comment.quote()) else { continue };
        let is_done = view.state.requests.get(&comment.id).is_none_or(Tracked::is_done);
        let reply = Reply { comment, markdown, is_final: is_done };
        if comment.interim_reply.is_some() {
            // A comment gets one reply, which is brought up to date once the work is done.
            if is_done && let Err(error) = branch.reply(calls, number, &reply) {
                goal_store
                    .progress
                    .say(&format!("A reply was not brought up to date: {}", in_one_line(&calls.host, &error)));
            }
        } else if !view.state.requests.answered.contains(&comment.id) {
            branch.reply(calls, number, &reply).context("cannot answer a comment")?;
            goal_store.record(Event::Answered { id: comment.id.clone() })?;
        }
    }
    Ok(())
}
