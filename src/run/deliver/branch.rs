//! Saves and publishes a run on its goal's branch: before the first turn, after each step, and at the end.

use anyhow::{Context, Result, bail};

use super::commit::{committer, record_commit};
use super::{branch_files, commit_message};
use crate::delivery::message::CommitMessage;
use crate::delivery::{
    CommentReply, CommitTarget, DeliveryLevel, GitHooks, GoalBranch, PullRequestContent, PullRequestOutcome,
    RemoteCalls, UncommittedChanges,
};
use crate::error::{Explanation, OrUserError, UserError};
use crate::journal::{EndCause, Event, Journal, RequestState, Status};
use crate::process::Host;
use crate::proof::Prover;
use crate::run::store::{GoalStore, views};
use crate::run::tree::{items, merge};
use crate::workspace::Git;
use crate::{report, text};

/// Finds out whether the work could be committed and pushed, before any turn is paid for.
pub fn check_deliverable(
    goal_store: &GoalStore,
    prover: Prover,
    commit_target: &CommitTarget,
    branch: Option<&GoalBranch>,
) -> Result<()> {
    committer(goal_store, prover, commit_target, GitHooks::Skip).check_can_commit()?;
    let Some(branch) = branch.filter(|branch| branch.level() >= DeliveryLevel::Push) else { return Ok(()) };
    let uncommitted =
        goal_store.state(|state| UncommittedChanges::find(&goal_store.workspace, commit_target, state))?;
    if let Some(note) = uncommitted.and_then(|uncommitted| uncommitted.describe()) {
        goal_store.progress.say(&note);
    }
    // This is a real push, since a dry run would skip the remote's hooks and rules.
    let calls = RemoteCalls::new(prover.host.clone());
    save_state(goal_store, branch)?;
    branch.push(&calls).or_user_error(|| {
        UserError::new(
            format!("{} cannot be pushed, so no turn was started", branch.name),
            "give the token `contents: write`, or use --branch to keep the work here",
        )
    })?;
    branch.fetch_recent_history(&calls);
    Ok(())
}

/// Saves the state and pushes after a commit, so that losing the machine or the token costs only the next step.
/// A failed push does not end the run, as the next one may work.
pub fn push_step(goal_store: &GoalStore, branch: &GoalBranch, host: &Host) -> Result<()> {
    save_state(goal_store, branch)?;
    if branch.level() >= DeliveryLevel::Push
        && let Err(error) = branch.push(&RemoteCalls::until_deadline(host.clone()))
    {
        goal_store.progress.say(&format!("The step is not pushed yet: {}", describe_error(host, &error)));
    }
    Ok(())
}

/// Delivers the work once the session has ended. A failure is journalled, and shows in the status.
pub fn deliver(goal_store: &GoalStore, branch: &GoalBranch, host: &Host) -> Result<()> {
    let was_stopped = host.stop.reason().is_some();
    let mut delivered = try_to_deliver(goal_store, branch, &RemoteCalls::after_session(host)?);
    if delivered.is_err() && !was_stopped && host.stop.reason().is_some() {
        // A signal has cut the delivery short. It gets one more try, in the short time that is allowed after a signal.
        delivered = try_to_deliver(goal_store, branch, &RemoteCalls::after_session(host)?);
    }
    let Err(error) = delivered else { return Ok(()) };

    let mut bundle = None;
    if save_state(goal_store, branch).is_ok()
        && branch.level() >= DeliveryLevel::Push
        && goal_store.state(|state| state.iteration > 0 || branch.has_commits())
    {
        match branch.write_bundle() {
            Ok(path) => bundle = Some(path),
            Err(error) => goal_store.progress.say(&format!("No bundle was made: {}", Explanation::of(&error))),
        }
    }
    goal_store.record(Event::DeliveryFailed { reason: describe_error(host, &error), bundle })?;
    // Writing these files may be the very thing that failed.
    let _ = branch_files::write(goal_store, branch);
    Ok(())
}

fn describe_error(host: &Host, error: &anyhow::Error) -> String {
    let explanation = host.secrets.redact(&Explanation::of(error).to_string());
    format!("{}.", text::one_line(&explanation, 1200).trim_end_matches('.'))
}

fn try_to_deliver(goal_store: &GoalStore, branch: &GoalBranch, calls: &RemoteCalls) -> Result<()> {
    let name = &branch.name;
    commit_the_rest(goal_store, branch, &calls.host)
        .with_context(|| format!("The work could not be committed to {name}"))?;
    let left_out = goal_store.state(|state| state.delivery.describe_uncommitted());
    let has_nothing_to_merge = left_out.is_none() && !branch.has_work();
    if has_nothing_to_merge
        && goal_store.state(|state| state.ended_by(EndCause::Verified))
        && !branch.has_commits_on_remote()
    {
        return clean_up_branch(goal_store, branch, calls);
    }
    branch.save_state()?;

    // If nobody looks at this work tree, only the status can say that the branch is not what was proved.
    let is_unattended = branch.level() >= DeliveryLevel::Push || crate::process::is_in_batch();
    if let Some(files) = left_out
        && is_unattended
    {
        goal_store.record(Event::DeliveryFailed {
            reason: format!("{name} lacks the run's changes to {files}."),
            bundle: None,
        })?;
    }
    if branch.level() >= DeliveryLevel::Push {
        branch.push(calls).with_context(|| format!("The work is committed to {name}, but the push failed"))?;
    }
    save_memory(goal_store, branch, calls);
    if branch.level() >= DeliveryLevel::Push {
        publish(goal_store, branch, calls).with_context(|| format!("{name} is pushed, but its pull request failed"))?;
    }
    branch_files::write(goal_store, branch)?;
    // If this push fails, the next machine still finds the pull request and the replies on GitHub.
    if branch.level() == DeliveryLevel::PullRequest {
        let _ = branch.save_state().and_then(|()| branch.push(calls));
    }
    Ok(())
}

/// Removes the remote refs of a COMPLETE goal that has nothing to merge. If it was merged, its state is removed too.
fn clean_up_branch(goal_store: &GoalStore, branch: &GoalBranch, calls: &RemoteCalls) -> Result<()> {
    save_memory(goal_store, branch, calls);
    if branch.was_merged(&goal_store.goal) {
        branch.remove_state()?;
    } else {
        branch.save_state()?;
    }
    goal_store.control_files.update(|| branch.restore_merged_files(&goal_store.goal))?;
    if let Err(error) = branch.delete_from_remote(calls) {
        goal_store
            .progress
            .say(&format!("The goal's refs stay on the remote: {}", describe_error(&calls.host, &error)));
    }
    Ok(())
}

fn save_memory(goal_store: &GoalStore, branch: &GoalBranch, calls: &RemoteCalls) {
    if let Err(error) = branch.save_memory(&goal_store.goal, calls) {
        goal_store
            .progress
            .say(&format!("The agents' notes were not passed on: {}", describe_error(&calls.host, &error)));
    }
}

/// Commits any unfinished work, and then the contract.
fn commit_the_rest(goal_store: &GoalStore, branch: &GoalBranch, host: &Host) -> Result<()> {
    record_branch(goal_store, branch)?;
    let prover = Prover { host, logs: None, deadline: None, announce: &|_| {} };
    let committer = committer(goal_store, prover, &branch.commit_target, GitHooks::Skip);
    let git = committer.restore_head()?;
    let id = goal_store.id();
    goal_store.control_files.update(|| branch.restore_shared_memory(&goal_store.goal))?;

    let status = goal_store.state(|state| state.status());
    let from = goal_store.committed_tree();
    // A paused goal's fresh clone has none of the snapshots.
    if goal_store.workspace.store.has(from) && goal_store.workspace.store.has(goal_store.current_tree()) {
        let to = items::tree_without_failing(goal_store)?;
        if from == to {
            committer.undo_unproved_commits(git, from, to)?;
        } else {
            let message = unfinished_message(goal_store, git, status)?;
            record_commit(goal_store, committer.commit_changes(from, to, &message.text(id))?, to)?;
        }
    }

    branch_files::write(goal_store, branch)?;
    let needs_a_commit = branch.level() == DeliveryLevel::PullRequest && is_worth_a_draft(goal_store);
    if branch.has_commits() || needs_a_commit {
        let subject = format!("Note in its contract that {id} is {status}");
        let body = "The contract shows where the goal stands, and which criteria hold.";
        branch.commit_contract(&committer, &CommitMessage::in_log_style(git, &subject, body))?;
    }
    if needs_a_commit && !branch.has_commits() {
        let body =
            "Nothing has changed yet. A pull request needs a commit, and this one lets it show where the goal stands.";
        branch
            .commit_placeholder(&committer, &CommitMessage::in_log_style(git, &format!("Begin the goal {id}"), body))?;
    }
    Ok(())
}

fn unfinished_message(goal_store: &GoalStore, git: &Git, status: Status) -> Result<CommitMessage> {
    let conflicts = merge::unresolved_conflicts(goal_store)?;
    let CommitMessage { subject, body } = if conflicts.is_empty() {
        commit_message::for_next_commit(goal_store, git)
    } else {
        let body = format!("Both sides are kept for the next run, in {}.", text::list(&conflicts, 10));
        CommitMessage::in_log_style(git, "Save an unresolved merge conflict", &body)
    };
    Ok(CommitMessage {
        subject: format!("{} (unfinished)", text::clip(&subject, 59)),
        body: format!("The run ended {status} before this was verified.\n\n{body}"),
    })
}

/// An unfinished goal's draft shows its question even before any code has changed.
fn is_worth_a_draft(goal_store: &GoalStore) -> bool {
    goal_store.state(|state| state.status() != Status::Complete && state.spent.turns > 0)
}

fn record_branch(goal_store: &GoalStore, branch: &GoalBranch) -> Result<()> {
    let flag = branch.level().flag();
    let is_noted = goal_store.state(|state| {
        let delivery = &state.delivery;
        delivery.branch.as_ref() == Some(&branch.name)
            && delivery.branch_flag.as_deref() == Some(flag)
            && delivery.failure.is_none()
    });
    if is_noted {
        return Ok(());
    }
    goal_store.record(Event::Branched { branch: branch.name.clone(), flag: flag.into() })
}

fn save_state(goal_store: &GoalStore, branch: &GoalBranch) -> Result<()> {
    record_branch(goal_store, branch)?;
    branch_files::write(goal_store, branch)?;
    branch.save_state()
}

/// Journals the push. With `--pr`, also opens or updates the pull request, and answers its comments.
fn publish(goal_store: &GoalStore, branch: &GoalBranch, calls: &RemoteCalls) -> Result<()> {
    let record_published =
        |pull_request| goal_store.record(Event::Published { branch: branch.name.clone(), pull_request });
    if branch.level() < DeliveryLevel::PullRequest {
        return record_published(None);
    }
    // The description and the replies are made from the exported journal, which has no local path.
    views::write_views(goal_store)?;
    let path = goal_store.goal.location.folder().join("journal.jsonl");
    let journal = Journal::load(&path, &path)?;
    let view = goal_store.view(&journal);
    let proposal = PullRequestContent {
        title: view.title(),
        body: report::pull_request_description(&view),
        draft: view.status() != Status::Complete,
        may_open: branch.has_work() || is_worth_a_draft(goal_store),
    };
    let (number, url) = match branch.open_or_update_pull_request(calls, proposal)? {
        PullRequestOutcome::Open { number, url } => (number, url),
        PullRequestOutcome::Nothing => return record_published(None),
        PullRequestOutcome::Rejected => {
            bail!("it was closed during the run, and stays so. The next run starts again from the base")
        }
    };
    record_published(Some(url))?;

    for comment in &branch.comments {
        let Some(markdown) = report::reply_to_comment(&view, &comment.id, comment.digests(), comment.text_to_quote())
        else {
            continue;
        };
        let is_done = view.state.requests.get(&comment.id).is_none_or(RequestState::is_done);
        let reply = CommentReply { comment, markdown, is_final: is_done };
        if comment.interim_reply.is_some() {
            // A comment gets one reply, which is brought up to date once the work is done.
            if is_done && let Err(error) = branch.reply(calls, number, &reply) {
                goal_store
                    .progress
                    .say(&format!("A reply was not brought up to date: {}", describe_error(&calls.host, &error)));
            }
        } else if !view.state.requests.answered.contains(&comment.id) {
            branch.reply(calls, number, &reply).context("cannot answer a comment")?;
            goal_store.record(Event::CommentAnswered { id: comment.id.clone() })?;
        }
    }
    Ok(())
}
