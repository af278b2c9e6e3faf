//! The lock on the work tree. Taking it first recovers from the crash of its last holder.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::end_session::stopped_by_user;
use super::host::roster_path;
use super::store::GoalStore;
use super::{recover, rewind};
use crate::contract::GoalLocation;
use crate::goal::{self, Goal};
use crate::ids::GoalId;
use crate::journal::{EndCause, Ending, Heartbeat, Journal, Lock, LockHolder};
use crate::process;
use crate::report::Progress;
use crate::workspace::{Backup, Project, remove_stale_scratch, state};

/// The right to change the work tree and its goals.
pub struct WorkTreeLock {
    lock: Lock,
    since: Timestamp,
    pub progress: Progress,
    has_finished_restore: AtomicBool,
}

impl WorkTreeLock {
    pub fn take(project: &Project, progress: Progress) -> Result<WorkTreeLock> {
        let mut lock = Lock::take(&project.state)?;
        lock.also_lock(project.git.as_ref().map_or(&project.root, |git| &git.dir))?;
        let tree_lock = WorkTreeLock { lock, since: Timestamp::now(), progress, has_finished_restore: false.into() };
        if let Some(holder) = &tree_lock.lock.crashed_holder {
            tree_lock.recover_from_crash(project, holder)?;
        }
        state::claim(project);
        if tree_lock.lock.was_stopped() {
            tree_lock.lock.forget_stop();
        }
        process::StopSignal::ignore_stop_requests()?;
        tree_lock.announce(project, &GoalId::default(), None)?;
        Ok(tree_lock)
    }

    /// Opens a goal for changes. A session or an `undo` that was interrupted is dealt with first.
    pub fn open_goal(&self, mut goal: Goal) -> Result<GoalStore> {
        let mut journal = goal::read_journal(&goal.project, &goal.location)?;
        if journal.state.session.is_some() || journal.state.restoring.is_some() {
            self.recover_goal(&goal.project, &goal.location.id)?;
            goal = Goal::load(&goal.project, goal.location)?;
            journal = goal::read_journal(&goal.project, &goal.location)?;
        }
        self.open_store(goal, journal)
    }

    /// Whether recovery has finished an `undo` or a `rewind` that was interrupted.
    pub fn has_finished_restore(&self) -> bool {
        self.has_finished_restore.load(Ordering::Relaxed)
    }

    /// Notes that the goal was left in order. Without this call, the next runner assumes a crash.
    pub fn release(&self) {
        self.lock.clear_holder();
    }

    /// Writes into the lock file who holds it, and for which goal.
    pub(super) fn announce(&self, project: &Project, goal: &GoalId, heartbeat: Option<Heartbeat>) -> Result<()> {
        self.lock.write_holder(&LockHolder {
            pid: std::process::id(),
            since: self.since,
            project: project.dir.clone(),
            goal: goal.clone(),
            heartbeat,
        })
    }

    /// Tells the next runner of a `visidog stop` that could not be journalled, as on a full disk.
    pub(super) fn note_stop(&self) {
        self.lock.remember_stop();
    }

    fn open_store(&self, goal: Goal, journal: Journal) -> Result<GoalStore> {
        self.announce(&goal.project, &goal.location.id, None)?;
        GoalStore::new(goal, journal, self.progress.clone())
    }

    fn recover_from_crash(&self, project: &Project, holder: &LockHolder) -> Result<()> {
        process::wait_for_earlier_jobs(&roster_path(project))?;
        // The lock file is written twice a second, and the runner's children outlive it by a moment.
        let crashed_at = self.lock.last_written().and_then(|seen| seen.checked_add(Duration::from_secs(1)).ok());
        for sentence in Backup::recover(project, crashed_at.unwrap_or(self.since))?.sentences() {
            self.progress.say(&sentence);
        }
        remove_stale_scratch(project);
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
        let location = goal::location_of(project, id);
        let mut journal = goal::read_journal(project, &location)?;
        let location = GoalLocation { contract_path: journal.state.goal.contract.clone(), ..location };
        let has_open_session = journal.state.session.is_some();
        if !has_open_session && journal.state.restoring.is_none() {
            return Ok(());
        }
        let heartbeat =
            self.last_heartbeat(project, id).filter(|heartbeat| heartbeat.clock_ms > journal.state.spent.clock_ms);
        if let Some(heartbeat) = heartbeat {
            journal.advance_clock(heartbeat.at, heartbeat.clock_ms);
        }

        if !has_open_session {
            let goal_store = self.open_store(Goal::load(project, location)?, journal)?;
            self.has_finished_restore.store(true, Ordering::Relaxed);
            return rewind::finish_restore(&goal_store);
        }
        self.progress.say(&format!("The last run of {id} was interrupted. Picking up from its journal."));
        recover::restore_control_files(project, &location, &journal.state, &self.progress)?;
        let goal_store = self.open_store(Goal::load(project, location)?, journal)?;
        let ending = if self.lock.was_stopped() {
            stopped_by_user()
        } else {
            Ending::new(EndCause::Crash, "The run was interrupted.")
        };
        recover::close_crashed_session(&goal_store, heartbeat, ending)
    }

    /// The time and usage that the crashed runner last wrote into the lock file, if it was running this goal.
    fn last_heartbeat(&self, project: &Project, id: &GoalId) -> Option<&Heartbeat> {
        let holder = self.lock.crashed_holder.as_ref()?;
        if holder.goal == *id && ran_in(holder, project) { holder.heartbeat.as_ref() } else { None }
    }
}

/// If the holder's folder no longer exists, the project is taken to have been moved here.
fn ran_in(holder: &LockHolder, project: &Project) -> bool {
    holder.project == project.dir || !holder.project.exists()
}
