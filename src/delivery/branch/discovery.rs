//! Finds a goal's branch and its state, here and on the remote, and tells whether it is live, merged or rejected.

use anyhow::{Result, bail};

use super::base::{self, Base};
use super::origin::Origin;
use super::paths::GoalPaths;
use super::repository::Repository;
use super::state::SavedState;
use crate::delivery::RemoteCalls;
use crate::delivery::pull_request::{self, PullRequest};
use crate::delivery::remote::branch_ref;
use crate::error::{OrUserError, UserError};
use crate::ids::{CommitId, GoalId};
use crate::workspace::Git;

/// How many of the base's commits are tried as the one that a squash or a rebase ended with.
const MAX_SQUASH_CANDIDATES: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum BranchStatus {
    /// The branch was deleted, or never made.
    #[default]
    Missing,
    /// The run can go on from the branch.
    Live,
    Merged,
    /// Its pull request was closed without a merge.
    Rejected,
}

/// A goal's branch and its state in one repository: this clone or the remote.
#[derive(Default)]
pub struct BranchCopy {
    pub tip: Option<CommitId>,
    pub state: Option<SavedState>,
    pub origin: Option<Origin>,
    /// This is `Missing` until [`Discovery::run`] has worked it out.
    pub status: BranchStatus,
}

impl BranchCopy {
    fn read(git: &Git, tip: Option<CommitId>, state: Option<CommitId>, paths: &GoalPaths) -> Result<BranchCopy> {
        let state = match state {
            Some(commit) => SavedState::read(git, commit, paths)?,
            None => None,
        };
        let origin = match (&state, &tip) {
            (Some(state), _) => Some(state.origin.clone()),
            (None, Some(tip)) => Origin::read_committed(git, tip, &paths.folder),
            (None, None) => None,
        };
        Ok(BranchCopy { tip, state, origin, status: BranchStatus::Missing })
    }

    fn exists(&self) -> bool {
        self.tip.is_some() || self.state.is_some()
    }

    fn live_tip(&self) -> Option<&CommitId> {
        if self.status == BranchStatus::Live { self.tip.as_ref() } else { None }
    }
}

pub struct Copies {
    pub local: BranchCopy,
    pub remote: BranchCopy,
}

impl Copies {
    pub fn read(repository: &Repository, id: &GoalId, paths: &GoalPaths, calls: &RemoteCalls) -> Result<Copies> {
        let git = &repository.git;
        let branch = branch_ref(&repository.branch_name(id));
        let state = repository.state_ref(id);
        let mut local = BranchCopy::read(git, git.resolve_commit(&branch)?, git.resolve_commit(&state)?, paths)?;
        // This machine's own file comes first. A committed one may have come with the base, from an earlier run.
        if local.state.is_none()
            && let Some(tip) = &local.tip
            && let Some(origin) = Origin::read_local(&repository.project.goal_state(id))
            && origin.start.as_ref().is_some_and(|start| git.is_ancestor(start, tip))
        {
            local.origin = Some(origin);
        }
        let remote = match &repository.remote {
            Some(remote) => {
                BranchCopy::read(git, remote.fetch_listed(calls, &branch)?, remote.fetch_listed(calls, &state)?, paths)?
            }
            None => BranchCopy::default(),
        };
        Ok(Copies { local, remote })
    }
}

/// All that is known of a goal's branch before it is checked out.
pub struct Discovery {
    pub name: String,
    pub local: BranchCopy,
    pub remote: BranchCopy,
    pub pull: Option<PullRequest>,
    /// The branch that it is to be merged into. This is looked up only if the goal has had a branch.
    pub base: Option<Base>,
}

impl Discovery {
    /// `default_base` is used if neither copy names a base.
    pub fn run(
        repository: &mut Repository,
        id: &GoalId,
        copies: Copies,
        default_base: Option<&str>,
        paths: &GoalPaths,
        calls: &RemoteCalls,
    ) -> Result<Discovery> {
        let name = repository.branch_name(id);
        let pull = match &repository.api {
            Some(api) => pull_request::find(api, calls, &name).or_user_error(|| {
                UserError::new("cannot list the repository's pull requests", "check the token, or use --push")
            })?,
            None => None,
        };
        let mut found = Discovery { name, local: copies.local, remote: copies.remote, pull, base: None };
        if !found.has_earlier_branch() {
            return Ok(found);
        }
        let origin = found.remote.origin.as_ref().or(found.local.origin.as_ref());
        let base_name = origin.and_then(|origin| origin.base.as_deref()).or(default_base);
        found.base = Base::find(repository, base_name, calls)?;

        found.remote.status = found.status_of(&found.remote, repository, paths, calls)?;
        let is_all_pushed = repository.remote.is_some()
            && found.local.tip.is_some()
            && found.local.tip == repository.recorded_remote_tip(&found.name);
        found.local.status = match found.status_of(&found.local, repository, paths, calls)? {
            // The local branch has nothing of its own, so only the remote's counts.
            BranchStatus::Live if is_all_pushed => BranchStatus::Missing,
            status => status,
        };
        if let Some(remote) = &repository.remote
            && let (Some(ours), Some(theirs)) = (found.local.live_tip(), found.remote.live_tip())
        {
            remote.fetch_merge_base(calls, ours, theirs, &[&branch_ref(&found.name)])?;
        }
        Ok(found)
    }

    pub fn has_earlier_branch(&self) -> bool {
        self.local.exists() || self.remote.exists()
    }

    /// The commit to go on from. Without one, the branch starts from its base.
    pub fn live_tip(&self, git: &Git) -> Result<Option<CommitId>> {
        let (Some(ours), Some(theirs)) = (self.local.live_tip(), self.remote.live_tip()) else {
            return Ok(self.local.live_tip().or(self.remote.live_tip()).cloned());
        };
        if git.is_ancestor(ours, theirs) {
            return Ok(Some(theirs.clone()));
        }
        if git.is_ancestor(theirs, ours) {
            return Ok(Some(ours.clone()));
        }
        let name = &self.name;
        bail!(UserError::new(
            format!(
                "{name} here ({ours:.10}) and on the remote ({theirs:.10}) have diverged: another machine has worked on this goal"
            ),
            format!(
                "keep yours aside with `git branch -m {name} {name}-local`, then run again to go on from the remote's"
            )
        ))
    }

    /// The copy with the latest state that belongs to `tip`. If neither has one, it is the copy that `tip` is from.
    pub fn latest_copy(&self, git: &Git, tip: &CommitId) -> &BranchCopy {
        let leads_to_tip =
            |state: &SavedState| state.origin.tip.as_ref().is_some_and(|saved| git.is_ancestor(saved, tip));
        let is_local_tip = self.local.tip.as_ref() == Some(tip);
        let ours = self.local.state.as_ref().filter(|state| is_local_tip || leads_to_tip(state));
        let theirs = if self.remote.status == BranchStatus::Live { self.remote.state.as_ref() } else { None };
        let is_local_latest = match (ours, theirs) {
            (Some(ours), Some(theirs)) => ours.run.last_activity > theirs.run.last_activity,
            (Some(_), None) => true,
            (None, Some(_)) => false,
            (None, None) => self.remote.live_tip() != Some(tip),
        };
        if is_local_latest { &self.local } else { &self.remote }
    }

    /// The copy that best tells what became of the earlier branch, when none is live.
    pub fn earlier_copy(&self) -> &BranchCopy {
        let prefers_remote = self.remote.state.is_some() || (self.local.state.is_none() && self.remote.tip.is_some());
        if prefers_remote { &self.remote } else { &self.local }
    }

    fn status_of(
        &self,
        copy: &BranchCopy,
        repository: &Repository,
        paths: &GoalPaths,
        calls: &RemoteCalls,
    ) -> Result<BranchStatus> {
        let origin = copy.origin.as_ref();
        let saved_tip = origin.and_then(|origin| origin.tip.as_ref());
        let Some(tip) = copy.tip.as_ref().or(saved_tip) else { return Ok(BranchStatus::Missing) };
        if let Some(pull) = &self.pull
            && pull.number > origin.map_or(0, |origin| origin.earlier_pull)
        {
            if pull.is_rejected() {
                return Ok(BranchStatus::Rejected);
            }
            let merged_tip = pull.head.sha.as_ref().or(saved_tip);
            if pull.is_merged() && (copy.tip.is_none() || merged_tip == Some(tip)) {
                return Ok(BranchStatus::Merged);
            }
        }
        Ok(if self.is_in_base(copy, tip, repository, paths, calls)? {
            BranchStatus::Merged
        } else if copy.tip.is_some() {
            BranchStatus::Live
        } else {
            BranchStatus::Missing
        })
    }

    /// Whether the base has the work of `copy`, which ends in `tip`.
    fn is_in_base(
        &self,
        copy: &BranchCopy,
        tip: &CommitId,
        repository: &Repository,
        paths: &GoalPaths,
        calls: &RemoteCalls,
    ) -> Result<bool> {
        let Some(base) = &self.base else { return Ok(false) };
        let origin = copy.origin.as_ref();
        let has_neither_moved = origin
            .is_some_and(|origin| origin.tip.as_ref() == Some(tip) && origin.start.as_ref() == Some(&base.commit));
        if has_neither_moved {
            return Ok(false);
        }
        if let Some(remote) = &repository.remote {
            if !remote.try_fetch_commit(calls, tip) {
                return Ok(false);
            }
            let reference = branch_ref(&self.name);
            let mut sources = Vec::from_iter(base.remote_ref.as_deref());
            if self.remote.tip.is_some() {
                sources.push(&reference);
            }
            if copy.tip.is_none() {
                sources.push(tip);
            }
            let fetched = remote.fetch_merge_base(calls, tip, &base.commit, &sources);
            // The remote may no longer have the history of a branch that was deleted.
            if copy.tip.is_some() {
                fetched?;
            }
        }
        if repository.git.resolve_commit(tip)?.is_none() {
            return Ok(false);
        }
        Ok(match repository.git.merge_base(tip, &base.commit)? {
            // A branch with no commits of its own is in the base too, without having been merged.
            Some(fork) if fork == *tip => {
                origin.is_none_or(|origin| origin.start.as_ref() != Some(tip) && origin.had_commits())
            }
            Some(fork) => was_squashed(&repository.git, paths, &fork, tip, &base.commit),
            None => false,
        })
    }
}

/// A squash or a rebase leaves no ancestry, but the base then has a commit to which merging `tip` adds nothing.
fn was_squashed(git: &Git, paths: &GoalPaths, fork: &CommitId, tip: &CommitId, base: &CommitId) -> bool {
    let changed = paths.changed_work(git, fork, tip);
    if changed.is_empty() {
        return false;
    }
    // A commit that brings the last of the work touches one of its files.
    let mut input = format!("{fork}..{base}\n--\n").into_bytes();
    for path in &changed {
        input.extend(path.as_os_str().as_encoded_bytes());
        input.push(b'\n');
    }
    let rev_list = git.command(&["--literal-pathspecs", "rev-list", "--reverse", "--stdin"]).stdin_bytes(input);
    let candidates = String::from_utf8_lossy(&Git::run_checked(rev_list).unwrap_or_default()).into_owned();
    let has_all_work = |commit: &str| match base::merge_trees(git, commit, tip) {
        Ok(merged) => {
            !merged.conflicts.iter().any(|path| paths.is_work(path)) && !paths.work_differs(git, commit, &merged.tree)
        }
        // An older git can only compare whole files.
        Err(_) => {
            git.changed_between(commit, tip).is_ok_and(|differing| !differing.iter().any(|path| changed.contains(path)))
        }
    };
    let newest = candidates.lines().next_back();
    newest.is_some_and(has_all_work) || candidates.lines().take(MAX_SQUASH_CANDIDATES).any(has_all_work)
}
