//! Taking the work tree: the lock, and setting right whatever a crashed runner left.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::guard::set_aside;
use super::{GoalStore, guard, rewind, views};
use crate::agent::{Failure, FailureKind};
use crate::config::Role;
use crate::contract::{Contract, Place};
use crate::goal::{self, Goal};
use crate::ids::GoalId;
use crate::journal::{
    Cause, Edit, Ending, Event, Holder, Journal, Lock, OpenTurn, Outcome, Pulse, Record, TurnEnded, Work, WorkStatus,
};
use crate::report::Progress;
use crate::workspace::{Change, Entry, Machine, MachineChanges, Project, Saved, Seal, Workspace, access, state};
use crate::{process, text};

/// The right to change the work tree and its goals.
pub struct WorkTreeLock {
    lock: Lock,
    since: Timestamp,
    pub progress: Progress,
    /// An interrupted `undo` was finished on the way in.
    finished_restore: AtomicBool,
}

impl WorkTreeLock {
    pub fn take(project: &Project, progress: Progress) -> Result<WorkTreeLock> {
        let mut lock = Lock::take(&project.state)?;
        lock.extend_to(project.git.as_ref().map_or(&project.root, |git| &git.dir))?;
        let tree_lock = WorkTreeLock { lock, since: Timestamp::now(), progress, finished_restore: false.into() };
        if let Some(holder) = &tree_lock.lock.abandoned {
            process::outlast(&roster(project))?;
            // The note is renewed twice a second, and the runner's children outlive it by a moment.
            let crashed =
                tree_lock.lock.last_sign_of_life().and_then(|seen| seen.checked_add(Duration::from_secs(1)).ok());
            for sentence in Saved::recover(project, crashed.unwrap_or(tree_lock.since))?.sentences() {
                tree_lock.progress.say(&sentence);
            }
            crate::workspace::sweep_scratch(project);
            remove_half_written_files(&project.root);
            // The crash may be another goal's, whose agent could have edited the config that this one reads.
            let theirs = if holder.project == project.dir || !holder.project.exists() {
                Ok(project.clone())
            } else {
                Project::find(&holder.project)
            };
            if let Some(theirs) = theirs.ok().filter(|theirs| theirs.state == project.state && !holder.goal.is_empty())
            {
                tree_lock.recover(&theirs, &holder.goal)?;
            }
        }
        state::claim(project);
        if tree_lock.lock.was_stopped() {
            tree_lock.lock.note_stop(false);
        }
        process::Stop::survive_asking()?;
        tree_lock.announce(project, &GoalId::default(), None)?;
        Ok(tree_lock)
    }

    pub fn finished_restore(&self) -> bool {
        self.finished_restore.load(Ordering::Relaxed)
    }

    pub(super) fn announce(&self, project: &Project, goal: &GoalId, pulse: Option<Pulse>) -> Result<()> {
        self.lock.announce(&Holder {
            pid: std::process::id(),
            since: self.since,
            project: project.dir.clone(),
            goal: goal.clone(),
            pulse,
        })
    }

    /// Says that the goal was left in order. Without it, the next runner checks.
    pub fn release(&self) {
        self.lock.release();
    }

    /// For the next runner, when the session could not be closed.
    pub(super) fn note_stop(&self) {
        self.lock.note_stop(true);
    }

    pub(super) fn recover(&self, project: &Project, id: &GoalId) -> Result<()> {
        let place = goal::place_of(project, id);
        let mut journal = goal::read_journal(project, &place)?;
        let place = Place { contract: journal.state.outline.contract.clone(), ..place };
        let crashed = journal.state.session.is_some();
        if !crashed && journal.state.restoring.is_none() {
            return Ok(());
        }
        let holder = self
            .lock
            .abandoned
            .as_ref()
            .filter(|holder| holder.goal == *id && (holder.project == project.dir || !holder.project.exists()));
        let pulse = holder
            .and_then(|holder| holder.pulse.clone())
            .filter(|pulse| pulse.clock_ms > journal.state.spent.clock_ms);
        if let Some(pulse) = &pulse {
            journal.catch_up(pulse.at, pulse.clock_ms);
        }
        if crashed {
            self.progress.say(&format!("The last run of {id} was interrupted. Picking up from its journal."));
            self.reseal(project, &place, &journal)?;
        }

        let goal_store = GoalStore::with(self, Goal::load(project, place)?, journal)?;
        if crashed {
            close_crashed_session(&goal_store, pulse, self.lock.was_stopped())
        } else {
            self.finished_restore.store(true, Ordering::Relaxed);
            rewind::finish_restore(&goal_store)
        }
    }

    /// Nobody can tell who edited the sealed files after an interrupted turn, so the edits are not trusted.
    fn reseal(&self, project: &Project, place: &Place, journal: &Journal) -> Result<()> {
        let workspace = Workspace::open(project, &journal.state.outline.sealed)?;
        let store = &workspace.store;
        let seal = Seal::new(&workspace)?;
        let trusted = journal.state.sealed;
        if !store.has(trusted) {
            return Ok(());
        }
        let goals = project.prefix.join("goals");
        let contract = project.prefix.join(&place.contract);
        let own = goals.join(&place.id);
        let is_new_goal = |change: &Change| {
            change.before.is_none() && change.path.starts_with(&goals) && !change.path.starts_with(&own)
        };
        let mut changes = store.diff(trusted, seal.snapshot())?;
        // A folder's mode may be what a person has just fixed.
        let is_mode =
            |change: &Change| [change.before, change.after].iter().all(|side| side.is_some_and(Entry::is_folder));
        changes.retain(|change| !is_new_goal(change) && !is_mode(change));

        let meaning = |entry: Option<Entry>| {
            let contract = Contract::parse(&store.read(entry?.id).ok()?, &place.contract).ok()?;
            Some((contract.fingerprint(), contract.budget))
        };
        let is_view = |path: &Path| {
            [&own, &goals.join("memory"), &project.prefix.join("memory")].iter().any(|folder| path.starts_with(folder))
        };
        let is_edit = |change: &&Change| match change.path == contract {
            true => meaning(change.before) != meaning(change.after),
            false => !is_view(&change.path),
        };
        let edits: Vec<Change> = changes
            .iter()
            .filter(is_edit)
            .filter(|change| change.after.is_some_and(|entry| entry.is_file()))
            .cloned()
            .collect();
        if let Some(folder) = set_aside(&workspace, &edits)? {
            let paths: Vec<String> = edits.iter().map(|change| project.relative(&change.path)).collect();
            self.progress.say(&format!(
                "Set aside an edit of {} that was found after an interrupted turn. If it is yours, adopt it once this run has ended: cp -R {}/. {}",
                text::list(&paths, 5),
                folder.display(),
                project.root.display()
            ));
        }
        seal.reset(store.edit(seal.snapshot(), &changes.iter().map(Change::reverted).collect::<Vec<_>>())?)
    }
}

fn note_machine_changes_of_last_turn(goal_store: &GoalStore) -> Result<()> {
    let project = &goal_store.goal.project;
    let keys = &goal_store.goal.config.sandbox;
    let is_start = |record: &&Record| matches!(record.event, Event::TurnStarted { role: Role::Worker, .. });
    let Some(started) = goal_store.journal().records.iter().rfind(is_start).map(|record| record.at) else {
        return Ok(());
    };
    let machine = Machine::exposed(project, keys, access::sandbox(project, keys).as_ref());
    MachineChanges::of(project, &goal_store.goal.place.id).add(machine.changed_since(started))
}

/// Whatever differs in the tree is the run's doing, and is held to the run's rules.
fn close_crashed_session(goal_store: &GoalStore, pulse: Option<Pulse>, was_stopped: bool) -> Result<()> {
    let (open, clock_ms) = goal_store.state(|state| (state.spent.open_turns.clone(), state.spent.clock_ms));
    if open.values().any(|turn| turn.role == Role::Worker) {
        note_machine_changes_of_last_turn(goal_store)?;
    }
    let mut edit =
        Some(guard::guard(goal_store, &goal_store.workspace.tree, goal_store.state(|state| state.tree), true)?);
    for (turn, OpenTurn { role, phase, iteration, started_ms }) in open {
        let outcome = match phase.filter(|_| role == Role::Worker) {
            Some(phase) => {
                // A lane's copy of the tree is gone, and with it the unfinished turn's work.
                let lane = goal_store.state(|state| state.phase_state(phase)?.lane);
                let edit = lane
                    .map(|lane| Edit { before: lane.tree, after: lane.tree, ..Edit::default() })
                    .or_else(|| edit.take());
                let (steps, title) = goal_store
                    .state(|state| {
                        let phase = &state.phase_state(phase)?.phase;
                        let index = phase.pending().next()?;
                        Some((vec![index], phase.steps.get(index)?.text.clone()))
                    })
                    .unwrap_or_default();
                let summary = "The run was interrupted during this turn, so its changes may be half done.".into();
                let status = WorkStatus::Interrupted;
                let edit = edit.unwrap_or_default();
                Outcome::Work(Arc::new(Work {
                    iteration,
                    phase,
                    steps,
                    title,
                    items: Vec::new(),
                    status,
                    summary,
                    dropped: Vec::new(),
                    notes: Vec::new(),
                    amends: Vec::new(),
                    for_review: Default::default(),
                    level: 0,
                    edit,
                }))
            }
            None => Outcome::Void("interrupted".into()),
        };
        let usage =
            pulse.iter().flat_map(|pulse| &pulse.turns).find(|(open, _)| *open == turn).map(|(_, usage)| *usage);
        let failure = Some(Failure { kind: FailureKind::Stopped, message: "the runner crashed".into() });
        let ms = clock_ms.saturating_sub(started_ms);
        let usage = usage.unwrap_or_default();
        goal_store.record(Event::TurnEnded(Box::new(TurnEnded {
            turn,
            role,
            agent: String::new(),
            ms,
            usage,
            failure,
            log: String::new(),
            outcome,
        })))?;
    }
    if let Some(edit) = edit.filter(|edit| edit.before != edit.after) {
        goal_store.record(Event::Drifted { edit })?;
    }
    // A crash that only proves again must not lift the block.
    let suspended = goal_store.state(|state| state.suspended.clone());
    views::close(
        goal_store,
        suspended.unwrap_or_else(|| match was_stopped {
            true => Ending::new(Cause::Stop, "Stopped by `visidog stop`."),
            false => Ending::new(Cause::Crash, "The run was interrupted."),
        }),
    )
}

pub(super) fn roster(project: &Project) -> PathBuf {
    project.state.join("roster")
}

fn remove_half_written_files(root: &Path) {
    let files = ignore::WalkBuilder::new(root).hidden(false).filter_entry(|entry| entry.file_name() != ".git").build();
    for file in files.flatten().filter(|file| file.file_name().to_string_lossy().starts_with(text::TEMP_PREFIX)) {
        let _ = std::fs::remove_file(file.path());
    }
}
