//! What there is of a goal's branch, here and on the remote, and where it goes on from.

use anyhow::{Result, bail};

use super::Branches;
use super::base::Base;
use super::origin::Origin;
use super::paths::Paths;
use super::state::SavedState;
use crate::delivery::RemoteCalls;
use crate::delivery::pull_request::Pull;
use crate::delivery::remote::branch_ref;
use crate::error::{OrUserError, UserError};
use crate::ids::{CommitId, GoalId};
use crate::workspace::Git;

/// How many of the base's commits are tried as the one that a squash or a rebase ended with.
const CANDIDATES: usize = 200;

/// The branch in one repository.
#[derive(Default)]
pub struct Side {
    pub tip: Option<CommitId>,
    pub state: Option<SavedState>,
    pub origin: Option<Origin>,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fate {
    /// It was deleted, or never made.
    #[default]
    Gone,
    Live,
    Merged,
    /// Its pull request was closed without a merge.
    Rejected,
}

pub struct Survey {
    pub name: String,
    pub local: Side,
    pub remote: Side,
    pub pull: Option<Pull>,
    /// What the branch is meant to be merged into.
    pub base: Option<Base>,
}

impl Branches {
    /// With no fates yet.
    pub(super) fn sides(&self, id: &GoalId, paths: &Paths, calls: &RemoteCalls) -> Result<(Side, Side)> {
        let references = [branch_ref(&self.branch_of(id)), self.state_ref(id)];
        let side = |[tip, state]: [Option<CommitId>; 2]| -> Result<Side> {
            let state = SavedState::at(&self.git, state, paths)?;
            let committed = || Origin::committed(&self.git, tip.as_ref()?, &paths.folder);
            let origin = state.as_ref().map(|state| state.origin.clone()).or_else(committed);
            Ok(Side { tip, state, origin, fate: Fate::Gone })
        };
        let mut local = side(references.each_ref().map(|reference| self.git.commit(reference)))?;
        if let Some(tip) = local.tip.as_ref().filter(|_| local.state.is_none()) {
            // The first release's file may have come with the base, from an earlier run of the goal.
            let began_here = |kept: &Origin| kept.start.as_ref().is_some_and(|start| self.git.is_ancestor(start, tip));
            local.origin = Origin::kept(&self.project.goal_state(id)).filter(began_here).or(local.origin);
        }
        let Some(remote) = &self.remote else { return Ok((local, Side::default())) };
        let [branch, state] = &references;
        Ok((local, side([remote.fetch_known(calls, branch)?, remote.fetch_known(calls, state)?])?))
    }

    /// `base` is the branch that new work would be merged into.
    pub(super) fn survey(
        &mut self,
        id: &GoalId,
        sides: (Side, Side),
        base: Option<&str>,
        paths: &Paths,
        calls: &RemoteCalls,
    ) -> Result<Survey> {
        let name = self.branch_of(id);
        let (local, remote) = sides;
        let pull = self.api.as_ref().map(|api| api.pull_of(calls, &name)).transpose();
        let pull = pull
            .or_user_error(|| {
                UserError::new("cannot list the repository's pull requests", "check the token, or use --push")
            })?
            .flatten();
        let mut survey = Survey { name, local, remote, pull, base: None };
        if !survey.has_past() {
            return Ok(survey);
        }
        let origin = survey.remote.origin.as_ref().or(survey.local.origin.as_ref());
        survey.base = self.find_base(origin.and_then(|origin| origin.base.as_deref()).or(base), calls)?;

        survey.remote.fate = self.fate(&survey, &survey.remote, paths, calls)?;
        // If all of it was pushed, what has become of it on the remote is what counts.
        let is_pushed =
            self.remote.is_some() && survey.local.tip.is_some() && survey.local.tip == self.last_seen(&survey.name);
        survey.local.fate = match self.fate(&survey, &survey.local, paths, calls)? {
            Fate::Live if is_pushed => Fate::Gone,
            fate => fate,
        };
        if let (Some(remote), Some(ours), Some(theirs)) = (&self.remote, survey.local.live(), survey.remote.live()) {
            remote.connect(calls, ours, theirs, &[&branch_ref(&survey.name)])?;
        }
        Ok(survey)
    }

    fn fate(&self, survey: &Survey, side: &Side, paths: &Paths, calls: &RemoteCalls) -> Result<Fate> {
        let origin = side.origin.as_ref();
        let unmerged = if side.tip.is_some() { Fate::Live } else { Fate::Gone };
        let Some(tip) = side.tip.as_ref().or(origin.and_then(|origin| origin.tip.as_ref())) else {
            return Ok(Fate::Gone);
        };
        if let Some(pull) =
            survey.pull.as_ref().filter(|pull| pull.number > origin.map_or(0, |origin| origin.earlier_pull))
        {
            if pull.is_rejected() {
                return Ok(Fate::Rejected);
            }
            let merged_tip = pull.head.sha.as_ref().or(origin.and_then(|origin| origin.tip.as_ref()));
            if pull.is_merged() && (side.tip.is_none() || merged_tip == Some(tip)) {
                return Ok(Fate::Merged);
            }
        }

        let Some(base) = &survey.base else { return Ok(unmerged) };
        if origin.is_some_and(|origin| origin.tip.as_ref() == Some(tip) && origin.start.as_ref() == Some(&base.commit))
        {
            return Ok(unmerged);
        }
        if let Some(remote) = &self.remote {
            if !remote.try_to_fetch(calls, tip) {
                return Ok(unmerged);
            }
            let mut sources = Vec::from_iter(base.reference.clone());
            sources.extend(survey.remote.tip.iter().map(|_| branch_ref(&survey.name)));
            if side.tip.is_none() {
                sources.push(tip.to_string());
            }
            let connected =
                remote.connect(calls, tip, &base.commit, &sources.iter().map(String::as_str).collect::<Vec<_>>());
            // The remote may have forgotten a branch that was deleted.
            if side.tip.is_some() {
                connected?;
            }
        }
        let is_merged = match self.git.merge_base(tip, &base.commit) {
            Some(fork) if fork == *tip => {
                origin.is_none_or(|origin| origin.start.as_ref() != Some(tip) && origin.had_commits())
            }
            Some(fork) => was_squashed(&self.git, paths, &fork, tip, &base.commit),
            None => false,
        };
        Ok(if is_merged { Fate::Merged } else { unmerged })
    }
}

impl Side {
    fn live(&self) -> Option<&CommitId> {
        self.tip.as_ref().filter(|_| self.fate == Fate::Live)
    }
}

impl Survey {
    /// Whether the goal has had a branch before.
    pub fn has_past(&self) -> bool {
        [&self.local, &self.remote].iter().any(|side| side.tip.is_some() || side.state.is_some())
    }

    /// The commit to go on from. Without one, the branch begins anew.
    pub fn tip(&self, git: &Git) -> Result<Option<CommitId>> {
        let name = &self.name;
        Ok(match (self.local.live(), self.remote.live()) {
            (Some(ours), Some(theirs)) if git.is_ancestor(ours, theirs) => Some(theirs.clone()),
            (Some(ours), Some(theirs)) if !git.is_ancestor(theirs, ours) => bail!(UserError::new(
                format!(
                    "{name} here ({ours:.10}) and on the remote ({theirs:.10}) have diverged: another machine has worked on this goal"
                ),
                format!(
                    "keep yours aside with `git branch -m {name} {name}-local`, then run again to go on from the remote's"
                )
            )),
            (ours, theirs) => ours.or(theirs).cloned(),
        })
    }

    /// The side with the latest state that belongs to `tip`, or else the one that `tip` is from.
    pub fn latest(&self, git: &Git, tip: &CommitId) -> &Side {
        let leads_to_tip =
            |state: &SavedState| state.origin.tip.as_ref().is_some_and(|ours| git.is_ancestor(ours, tip));
        let is_ours = self.local.tip.as_ref() == Some(tip);
        let ours = self.local.state.as_ref().filter(|state| is_ours || leads_to_tip(state));
        let theirs = self.remote.state.as_ref().filter(|_| self.remote.fate == Fate::Live);
        let is_ours_later = match (ours, theirs) {
            (Some(ours), Some(theirs)) => ours.run.last_activity > theirs.run.last_activity,
            (None, None) => self.remote.live() != Some(tip),
            (ours, _) => ours.is_some(),
        };
        if is_ours_later { &self.local } else { &self.remote }
    }

    /// For a branch that begins anew: the side that tells what became of the earlier one.
    pub fn earlier(&self) -> &Side {
        let is_known = self.remote.state.is_some() || self.local.state.is_none() && self.remote.tip.is_some();
        if is_known { &self.remote } else { &self.local }
    }
}

/// A squash or a rebase leaves no trace in the history, but the base then has a commit that the branch adds nothing to.
fn was_squashed(git: &Git, paths: &Paths, fork: &str, tip: &str, base: &str) -> bool {
    let mut changed = git.changed_between(fork, tip).unwrap_or_default();
    changed.retain(|path| paths.is_work(path));
    if changed.is_empty() {
        return false;
    }
    // A commit that brings the last of the work touches one of its files.
    let mut question = format!("{fork}..{base}\n--\n").into_bytes();
    for path in &changed {
        question.extend([path.as_os_str().as_encoded_bytes(), b"\n"].concat());
    }
    let list = git.command(&["--literal-pathspecs", "rev-list", "--reverse", "--stdin"]).stdin_bytes(question);
    let candidates = String::from_utf8_lossy(&Git::finish(list).unwrap_or_default()).into_owned();
    let holds_work = |commit: &str| match super::base::merge(git, commit, tip) {
        Ok(merged) => {
            merged.conflicts.iter().all(|path| !paths.is_work(path)) && !paths.work_differs(git, commit, &merged.tree)
        }
        // An older git can only compare whole files.
        Err(_) => {
            git.changed_between(commit, tip).is_ok_and(|differing| !differing.iter().any(|path| changed.contains(path)))
        }
    };
    candidates.lines().next_back().into_iter().chain(candidates.lines().take(CANDIDATES)).any(holds_work)
}
