//! The lock on the work tree. Taking it first recovers from the crash of its last holder.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::halt::stopped_by_user;
use super::host::roster_path;
use super::store::GoalStore;
use super::{recover, rewind};
use crate::contract::Place;
use crate::goal::{self, Goal};
use crate::ids::GoalId;
use crate::journal::{Cause, Ending, Holder, Journal, Lock, Pulse};
use crate::process;
use crate::report::Progress;
use crate::workspace::{Project, Saved, state, sweep_scratch};

/// The right to change the work tree and its goals.
pub struct WorkTreeLock {
    lock: Lock,
    since: Timestamp,
    pub progress: Progress,
    finished_restore: AtomicBool,
}

impl WorkTreeLock {
    pub fn take(project: &Project, progress: Progress) -> Result<WorkTreeLock> {
        let mut lock = Lock::take(&project.state)?;
        lock.extend_to(project.git.as_ref().map_or(&project.root, |git| &git.dir))?;
        let tree_lock = WorkTreeLock { lock, since: Timestamp::now(), progress, finished_restore: false.into() };
        if let Some(holder) = &tree_lock.lock.abandoned {
            tree_lock.recover_from_crash(project, holder)?;
        }
        state::claim(project);
        if tree_lock.lock.was_stopped() {
            tree_lock.lock.note_stop(false);
        }
        process::Stop::survive_asking()?;
        tree_lock.announce(project, &GoalId::default(), None)?;
        Ok(tree_lock)
    }

    /// Opens a goal for changes. A session or an `undo` that was interrupted is dealt with first.
    pub fn open_goal(&self, mut goal: Goal) -> Result<GoalStore> {
        let mut journal = goal::read_journal(&goal.project, &goal.place)?;
        if journal.state.session.is_some() || journal.state.restoring.is_some() {
            self.recover_goal(&goal.project, &goal.place.id)?;
            goal = Goal::load(&goal.project, goal.place)?;
            journal = goal::read_journal(&goal.project, &goal.place)?;
        }
        self.open_store(goal, journal)
    }

    /// Whether recovery has finished an `undo` or a `rewind` that was interrupted.
    pub fn finished_restore(&self) -> bool {
        self.finished_restore.load(Ordering::Relaxed)
    }

    /// Notes that the goal was left in order. Without this call, the next runner assumes a crash.
    pub fn release(&self) {
        self.lock.release();
    }

    /// Writes into the lock file who holds it, and for which goal.
    pub(super) fn announce(&self, project: &Project, goal: &GoalId, pulse: Option<Pulse>) -> Result<()> {
        self.lock.announce(&Holder {
            pid: std::process::id(),
            since: self.since,
            project: project.dir.clone(),
            goal: goal.clone(),
            pulse,
        })
    }

    /// Tells the next runner of a `visidog stop` that could not be journalled, as on a full disk.
    pub(super) fn note_stop(&self) {
        self.lock.note_stop(true);
    }

    fn open_store(&self, goal: Goal, journal: Journal) -> Result<GoalStore> {
        self.announce(&goal.project, &goal.place.id, None)?;
        GoalStore::new(goal, journal, self.progress.clone())
    }

    fn recover_from_crash(&self, project: &Project, holder: &Holder) -> Result<()> {
        process::outlast(&roster_path(project))?;
        // The lock file is written twice a second, and the runner's children outlive it by a moment.
        let crashed_at = self.lock.last_sign_of_life().and_then(|seen| seen.checked_add(Duration::from_secs(1)).ok());
        for sentence in Saved::recover(project, crashed_at.unwrap_or(self.since))?.sentences() {
            self.progress.say(&sentence);
        }
        sweep_scratch(project);
        recover::remove_half_written_files(&project.root);

        // The crash may be another goal's, whose agent could have edited the config that this one reads.
        let crashed_project =
            if ran_in(holder, project) { Ok(project.clone()) } else { Project::find(&holder.project) };
        if let Ok(crashed_project) = crashed_project
            && crashed_project.state == project.state
            && !holder.goal.is_empty()
        {
            self.recover_goal(&crashed_project, &holder.goal)?;
        }
        Ok(())
    }

    fn recover_goal(&self, project: &Project, id: &GoalId) -> Result<()> {
        let location = goal::place_of(project, id);
        let mut journal = goal::read_journal(project, &location)?;
        let location = Place { contract: journal.state.outline.contract.clone(), ..location };
        let has_open_session = journal.state.session.is_some();
        if !has_open_session && journal.state.restoring.is_none() {
            return Ok(());
        }
        let pulse = self.last_pulse(project, id).filter(|pulse| pulse.clock_ms > journal.state.spent.clock_ms);
        if let Some(pulse) = pulse {
            journal.catch_up(pulse.at, pulse.clock_ms);
        }

        if !has_open_session {
            let goal_store = self.open_store(Goal::load(project, location)?, journal)?;
            self.finished_restore.store(true, Ordering::Relaxed);
            return rewind::finish_restore(&goal_store);
        }
        self.progress.say(&format!("The last run of {id} was interrupted. Picking up from its journal."));
        recover::restore_control_files(project, &location, &journal.state, &self.progress)?;
        let goal_store = self.open_store(Goal::load(project, location)?, journal)?;
        let ending = if self.lock.was_stopped() {
            stopped_by_user()
        } else {
            Ending::new(Cause::Crash, "The run was interrupted.")
        };
        recover::close_crashed_session(&goal_store, pulse, ending)
    }

    /// The time and usage that the crashed runner last wrote into the lock file, if it was running this goal.
    fn last_pulse(&self, project: &Project, id: &GoalId) -> Option<&Pulse> {
        let holder = self.lock.abandoned.as_ref()?;
        if holder.goal == *id && ran_in(holder, project) { holder.pulse.as_ref() } else { None }
    }
}

/// If the holder's folder no longer exists, the project is taken to have been moved here.
fn ran_in(holder: &Holder, project: &Project) -> bool {
    holder.project == project.dir || !holder.project.exists()
}
