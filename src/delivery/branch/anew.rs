//! A branch that begins anew: for the first time, or after the last one was merged, rejected or deleted.

use anyhow::Result;

use super::enter::Setting;
use super::origin::Origin;
use super::survey::{Fate, Survey};
use super::{Branch, Branches, state};
use crate::contract::{self, Contract, Place};
use crate::delivery::RemoteCalls;
use crate::delivery::remote::branch_ref;
use crate::goal;
use crate::ids::CommitId;

impl Branches {
    pub(super) fn new_origin(
        &mut self,
        survey: &Survey,
        setting: &Setting,
        calls: &RemoteCalls,
        say: &dyn Fn(&str),
    ) -> Result<Origin> {
        let earlier = survey.earlier();
        match (earlier.fate, &survey.pull) {
            (Fate::Rejected, Some(pull)) => {
                say(&format!("Pull request {} was closed, so the goal starts again from its base.", pull.number))
            }
            (Fate::Merged, _) if earlier.state.is_some() => {
                say(&format!("{} was merged, so the goal starts from its base.", survey.name))
            }
            (Fate::Gone, _) if earlier.state.is_some() => {
                say(&format!("{} was deleted, so the goal starts anew.", survey.name))
            }
            _ => {}
        }
        let head = self.git.commit("HEAD");
        let mut start = match &setting.base {
            Some(base) if !setting.is_on_base => self.git.commit(&branch_ref(base)),
            _ => head.clone().filter(|_| setting.is_on_base),
        };
        // Nobody keeps a local base up to date while a goal's branch is checked out, and a detached HEAD may hold
        // the earlier work.
        if (survey.has_past() || !setting.is_on_base)
            && let Some(base) = self.find_base(setting.base.as_deref(), calls)?
        {
            let is_up_to_date = |ours: &CommitId| setting.base.is_some() && self.git.is_ancestor(&base.commit, ours);
            let is_elsewhere = setting.base.as_ref().is_some_and(|name| *name != base.name);
            start = start.filter(|ours| is_elsewhere || is_up_to_date(ours)).or(Some(base.commit));
        }
        let start = start.or(head);
        let issue = earlier.origin.as_ref().and_then(|origin| origin.issue);
        Ok(Origin { base: setting.base.clone(), tip: start.clone(), start, issue, ..Origin::default() })
    }
}

impl Branch {
    /// Clears away the run of an earlier branch, and keeps what defines the goal.
    pub(super) fn begin_anew(&mut self, place: &Place, survey: &Survey) -> Result<()> {
        let git = self.git().clone();
        let earlier = survey.earlier();
        if let Some(state) = &earlier.state {
            let is_finished = state.run.ending.as_ref().is_some_and(|ending| ending.cause.is_finished());
            let kept =
                if earlier.fate == Fate::Merged && is_finished { &mut self.merged } else { &mut self.left_behind };
            *kept = state.definition(&self.paths);
        }
        if earlier.fate == Fate::Merged {
            self.restore_earlier_goal(place)?;
        }
        // A revert takes the new tests with it, so the proofs would pass as if the goal were met.
        if state::origin_in(&self.merged, &self.paths).is_some_and(|merged| merged.is_reverted_in(&git, "HEAD")) {
            let reverted = std::mem::take(&mut self.merged);
            if self.left_behind.is_empty() {
                self.left_behind = reverted;
            }
        }
        state::write_missing(&git, &self.paths, &self.merged)?;
        if survey.local.state.is_some() {
            git.output(&["update-ref", "-d", &self.state_ref()])?;
        }

        let project = &self.repository.project;
        if goal::read_journal(project, place)?.state.delivery.branch.is_none() {
            return Ok(());
        }
        goal::retire_journal(project, &place.id)?;
        let tracked = self.paths.tracked_in(&git, "HEAD")?;
        if !tracked.contains(&self.paths.journal()) {
            let _ = std::fs::remove_file(git.root.join(self.paths.journal()));
        }
        self.remove_runners_plan(place)
    }

    /// For a goal that is named by its id, and whose contract was only in the state of a branch that has ended.
    pub fn restore_earlier_goal(&self, place: &Place) -> Result<()> {
        if self.git().root.join(&self.paths.contract).exists() || self.left_behind.is_empty() {
            return Ok(());
        }
        state::write_missing(self.git(), &self.paths, &self.left_behind)?;
        self.remove_runners_plan(place)
    }

    /// Its steps were ticked for work that is not on this branch.
    fn remove_runners_plan(&self, place: &Place) -> Result<()> {
        let tracked = self.paths.tracked_in(self.git(), "HEAD")?;
        let Ok(written) = Contract::read(&place.project, &place.contract) else { return Ok(()) };
        if !tracked.contains(&self.paths.contract) {
            let nothing = contract::Progress {
                fields: Vec::new(),
                passed: &[],
                phases: &[],
                context: Vec::new(),
                log: Vec::new(),
            };
            return contract::write_progress(place, &nothing);
        }
        if contract::read_plan(place, &written)?.is_empty() {
            for path in self.left_behind.keys().filter(|path| self.paths.is_plan(path) && !tracked.contains(path)) {
                let _ = std::fs::remove_file(self.git().root.join(path));
            }
        }
        Ok(())
    }
}
