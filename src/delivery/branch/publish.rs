//! Pushes a goal's branch and its state, opens its pull request, or else writes them to a bundle.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};

use super::discovery::{BranchStatus, Discovery};
use super::local::LocalBranch;
use super::state::StateRef;
use crate::delivery::message::CommitMessage;
use crate::delivery::remote::{RefUpdate, Remote};
use crate::delivery::signing::UNSIGNED_REF;
use crate::delivery::{PullRequestContent, RemoteCalls, pull_request, worktree};
use crate::ids::CommitId;
use crate::process::variable;

/// Pushes a goal's refs, and keeps track of what the remote has.
pub struct Publisher {
    on_remote: Mutex<RemoteRefs>,
}

/// The goal's refs on the remote, as far as this run knows.
struct RemoteRefs {
    tip: Option<CommitId>,
    state: Option<CommitId>,
    /// What has become of the work in `tip`.
    status: BranchStatus,
    /// `tip` has commits that someone else added, and that the pull request doesn't preserve.
    has_foreign_commits: bool,
    /// A push that failed or was cut off, and may have arrived all the same.
    unconfirmed: Option<Push>,
}

#[derive(Clone)]
struct Push {
    tip: CommitId,
    state: CommitId,
}

impl RemoteRefs {
    fn after(push: Push) -> RemoteRefs {
        RemoteRefs {
            tip: Some(push.tip),
            state: Some(push.state),
            status: BranchStatus::Live,
            has_foreign_commits: false,
            unconfirmed: None,
        }
    }
}

impl Publisher {
    pub fn new(found: &Discovery) -> Publisher {
        let remote = &found.remote;
        let tip_in_pull = found.pull.as_ref().and_then(|pull| pull.head.sha.as_ref());
        let is_runners_tip = remote.origin.as_ref().is_some_and(|origin| origin.tip == remote.tip);
        let on_remote = RemoteRefs {
            tip: remote.tip.clone(),
            state: remote.state.as_ref().map(|state| state.commit.clone()),
            status: remote.status,
            has_foreign_commits: !is_runners_tip && tip_in_pull != remote.tip.as_ref(),
            unconfirmed: None,
        };
        Publisher { on_remote: Mutex::new(on_remote) }
    }

    fn on_remote(&self) -> MutexGuard<'_, RemoteRefs> {
        self.on_remote.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_live_commits(&self, branch: &LocalBranch) -> bool {
        let on_remote = self.on_remote();
        on_remote.status == BranchStatus::Live && on_remote.tip != branch.origin.start && branch.has_commits()
    }

    pub fn is_up_to_date(&self, branch: &LocalBranch) -> bool {
        let on_remote = self.on_remote();
        on_remote.status == BranchStatus::Live && on_remote.tip == branch.tip()
    }

    pub fn push(&self, branch: &LocalBranch, state: &StateRef, calls: &RemoteCalls) -> Result<()> {
        let remote = remote_of(branch)?;
        let mut on_remote = self.on_remote();
        if let Some(push) = on_remote.unconfirmed.take()
            && remote.current_commit(calls, &branch.state_ref())?.as_ref() == Some(&push.state)
        {
            *on_remote = RemoteRefs::after(push);
        }
        if on_remote.status == BranchStatus::Merged
            && let Some(merged_tip) = &on_remote.tip
        {
            make_ancestor(merged_tip, branch, state, calls)?;
        }
        let push = Push {
            tip: branch.tip().context("there is no commit")?,
            state: state.commit_on_top_of(branch, on_remote.state.as_ref())?,
        };

        let rejected_tip = if on_remote.status == BranchStatus::Rejected { on_remote.tip.clone() } else { None };
        if on_remote.has_foreign_commits
            && let Some(tip) = &rejected_tip
        {
            remote.push(calls, &[RefUpdate::fast_forward(format!("refs/visidog/earlier/{tip:.12}"), tip.clone())])?;
        }
        let mut updates = Vec::new();
        if on_remote.state.as_ref() != Some(&push.state) {
            updates.push(RefUpdate::fast_forward(branch.state_ref(), push.state.clone()));
        }
        if on_remote.tip.as_ref() != Some(&push.tip) {
            let commit = Some(push.tip.clone());
            updates.push(RefUpdate { reference: branch.reference(), commit, replaces: rejected_tip });
        }
        if !updates.is_empty() {
            on_remote.unconfirmed = Some(push.clone());
            push_or_recreate(remote, calls, updates)?;
        }
        *on_remote = RemoteRefs::after(push);
        branch.repository.record_remote_tip(&branch.name, on_remote.tip.as_ref())
    }

    /// Deletes the state ref from the remote, and the branch too if it is live.
    pub fn delete_refs(&self, branch: &LocalBranch, calls: &RemoteCalls) -> Result<()> {
        let mut on_remote = self.on_remote();
        if let Some(state) = on_remote.state.take() {
            remote_of(branch)?.push(calls, &[RefUpdate::delete(branch.state_ref(), state)])?;
        }
        if on_remote.status == BranchStatus::Live
            && let Some(tip) = on_remote.tip.take()
        {
            on_remote.status = BranchStatus::Missing;
            branch.repository.record_remote_tip(&branch.name, None)?;
            remote_of(branch)?.push(calls, &[RefUpdate::delete(branch.reference(), tip)])?;
        }
        Ok(())
    }
}

fn remote_of(branch: &LocalBranch) -> Result<&Remote> {
    branch.repository.remote.as_ref().context("there is no remote")
}

/// Adds a merge commit that has the remote's old tip as its second parent, so that the push needs no force.
/// After a squash or a rebase, that tip is not in the base's history.
fn make_ancestor(merged_tip: &CommitId, branch: &LocalBranch, state: &StateRef, calls: &RemoteCalls) -> Result<()> {
    let git = branch.git();
    let tip = branch.tip().context("there is no commit")?;
    if git.is_ancestor(merged_tip, &tip) {
        return Ok(());
    }
    let subject = format!("Begin {} again after its merge", branch.name);
    let body = "Its earlier commits were squashed or rebased into the base. This changes no file.";
    let message = CommitMessage::in_log_style(git, &subject, body).text(&branch.id);
    let commit = branch.signer(calls).commit_tree(&format!("{tip}^{{tree}}"), &[&tip, merged_tip], &message)?;
    git.output(&["update-ref", &branch.reference(), &commit])?;
    branch.target.set_tip(Some(commit));
    state.save(branch)
}

/// If a forced push fails, deletes the rejected branch and pushes again. Some remotes allow only that.
fn push_or_recreate(remote: &Remote, calls: &RemoteCalls, mut updates: Vec<RefUpdate>) -> Result<()> {
    let Err(error) = remote.push(calls, &updates) else { return Ok(()) };
    let Some(forced) = updates.iter_mut().find(|update| update.replaces.is_some()) else { return Err(error) };
    let deletion = RefUpdate { reference: forced.reference.clone(), commit: None, replaces: forced.replaces.take() };
    if remote.push(calls, &[deletion]).is_err() {
        return Err(error);
    }
    remote.push(calls, &updates)
}

/// The state of a goal's pull request after the runner has tried to open or update it.
pub enum PullRequestOutcome {
    /// No pull request is open, and none is needed.
    Nothing,
    Open {
        number: u64,
        url: String,
    },
    /// Someone closed it during the run.
    Rejected,
}

pub fn open_or_update_pull_request(
    branch: &LocalBranch,
    calls: &RemoteCalls,
    mut proposal: PullRequestContent,
) -> Result<PullRequestOutcome> {
    let Some(api) = &branch.repository.api else { return Ok(PullRequestOutcome::Nothing) };
    if let Some(issue) = branch.origin.issue {
        proposal.body.insert_str(0, &format!("Closes #{issue}\n\n"));
    }
    if let Some(pull) = pull_request::find(api, calls, &branch.name)? {
        if pull.is_open() {
            pull_request::update(api, calls, &pull, &proposal)?;
            return Ok(PullRequestOutcome::Open { number: pull.number, url: pull.html_url });
        }
        if pull.is_rejected() && pull.number > branch.origin.earlier_pull {
            return Ok(PullRequestOutcome::Rejected);
        }
        if pull.is_merged() && pull.head.sha == branch.tip() {
            return Ok(PullRequestOutcome::Nothing);
        }
    }
    if !proposal.may_open {
        return Ok(PullRequestOutcome::Nothing);
    }
    let base = branch.base_on_remote().context("the remote has no default branch to merge into")?;
    let pull = pull_request::open(api, calls, &branch.name, base, &proposal)?;
    Ok(PullRequestOutcome::Open { number: pull.number, url: pull.html_url })
}

pub fn write_bundle(branch: &LocalBranch, state: &StateRef) -> Result<PathBuf> {
    let git = branch.git();
    let project = branch.project();
    let parent = variable("RUNNER_TEMP").map_or_else(|| worktree::main_state_dir(project, &branch.id), PathBuf::from);
    let folder = parent.join("visidog-bundles");
    std::fs::create_dir_all(&folder)?;
    let path = folder.join(format!("{}.bundle", project.goal_key(&branch.id)));

    let mut arguments = ["bundle", "create", "--quiet", &path.to_string_lossy()].map(String::from).to_vec();
    arguments.push(branch.reference());
    // A shallow clone lacks the state's history.
    if let Some(commit) = state.commit_without_history(branch)? {
        git.output(&["update-ref", &branch.state_ref(), &commit])?;
        arguments.push(branch.state_ref());
    }
    if git.resolve_commit(&format!("{UNSIGNED_REF}^")).ok().flatten().is_some_and(|parent| Some(parent) == branch.tip())
    {
        arguments.push(UNSIGNED_REF.into());
    }
    if let Some(start) = fork_from_remote_base(branch).or(branch.origin.start.clone()) {
        arguments.push(format!("^{start}"));
    }
    git.output(&arguments)?;
    Ok(path)
}

fn fork_from_remote_base(branch: &LocalBranch) -> Option<CommitId> {
    let base_tip = branch.repository.remote.as_ref()?.listed_tip(branch.base_on_remote()?)?;
    branch.git().merge_base(base_tip, &branch.reference()).ok().flatten()
}
