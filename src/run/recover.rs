//! Repairs what a crashed session left: its control files, its open turns and its half-written files.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::close::close_session;
use super::store::GoalStore;
use super::tree::guard::{self, ChangedBy};
use crate::agent::{Failure, FailureKind};
use crate::config::Role;
use crate::contract::{Contract, GoalLocation};
use crate::file_io::TEMP_PREFIX;
use crate::journal::{
    Edit, Ending, Event, Heartbeat, OpenTurn, Record, State, TurnEnded, TurnOutcome, Work, WorkStatus,
};
use crate::report::Progress;
use crate::text;
use crate::workspace::{Change, ControlFiles, Entry, ExposedFolders, MachineChanges, Project, Workspace, access};

/// Puts the control files back as the journal last knew them. After an interrupted turn, nobody can tell whether the
/// agent or the user edited them, so the edits are set aside.
pub fn restore_control_files(
    project: &Project,
    location: &GoalLocation,
    state: &State,
    progress: &Progress,
) -> Result<()> {
    let workspace = Workspace::open(project, &state.goal.control_files)?;
    let store = &workspace.store;
    let control_files = ControlFiles::new(&workspace)?;
    let trusted = state.control_files;
    if !store.has(trusted) {
        return Ok(());
    }
    let goals = project.prefix.join("goals");
    let contract_path = project.prefix.join(&location.contract_path);
    let own_folder = goals.join(&location.id);

    let is_new_goal = |change: &Change| {
        change.before.is_none() && change.path.starts_with(&goals) && !change.path.starts_with(&own_folder)
    };
    // The user may have just fixed a folder's mode.
    let is_folder_mode =
        |change: &Change| change.before.is_some_and(Entry::is_folder) && change.after.is_some_and(Entry::is_folder);
    let mut changes = store.diff(trusted, control_files.snapshot())?;
    changes.retain(|change| !is_new_goal(change) && !is_folder_mode(change));

    // What the runner writes itself is not worth setting aside: the contract's run fields, its reports and its notes.
    let meaning_of = |entry: Option<Entry>| {
        let contract = Contract::parse(&store.read(entry?.id).ok()?, &location.contract_path).ok()?;
        Some((contract.fingerprint(), contract.budget))
    };
    let generated_folders = [own_folder, goals.join("memory"), project.prefix.join("memory")];
    let mut edits = Vec::new();
    for change in &changes {
        let is_edit = if change.path == contract_path {
            meaning_of(change.before) != meaning_of(change.after)
        } else {
            !generated_folders.iter().any(|folder| change.path.starts_with(folder))
        };
        if is_edit && change.after.is_some_and(Entry::is_file) {
            edits.push(change.clone());
        }
    }
    if let Some(folder) = guard::set_aside(&workspace, &edits)? {
        let paths: Vec<String> = edits.iter().map(|change| project.display_path(&change.path)).collect();
        progress.say(&format!(
            "Set aside an edit of {} that was found after an interrupted turn. If it is yours, adopt it once this run has ended: cp -R {}/. {}",
            text::list(&paths, 5),
            folder.display(),
            project.root.display()
        ));
    }
    control_files.reset(guard::without_changes(store, control_files.snapshot(), &changes)?)
}

/// Ends the open turns and the session. Whatever differs in the tree counts as the run's work, and the run's rules
/// apply to it.
pub fn close_crashed_session(goal_store: &GoalStore, heartbeat: Option<&Heartbeat>, ending: Ending) -> Result<()> {
    let open_turns = goal_store.state(|state| state.spent.open_turns.clone());
    let clock_ms = goal_store.state(|state| state.spent.clock_ms);
    if open_turns.values().any(|turn| turn.role == Role::Worker) {
        note_machine_changes_of_last_turn(goal_store)?;
    }
    let edit = guard::enforce(goal_store, &goal_store.workspace.tree, goal_store.current_tree(), ChangedBy::Work)?;

    // The edit goes to the first worker that was in the work tree. If there was none, it is drift.
    let mut unclaimed_edit = Some(edit);
    for (turn, OpenTurn { role, phase, iteration, started_ms }) in open_turns {
        let outcome = match (role, phase) {
            (Role::Worker, Some(phase)) => {
                let edit = match goal_store.state(|state| state.phase_state(phase)?.lane) {
                    // A lane's copy of the tree is gone, and with it the unfinished turn's work.
                    Some(lane) => Edit { before: lane.tree, after: lane.tree, ..Edit::default() },
                    None => unclaimed_edit.take().unwrap_or_default(),
                };
                TurnOutcome::Work(Arc::new(goal_store.state(|state| interrupted_work(state, phase, iteration, edit))))
            }
            _ => TurnOutcome::Unusable("interrupted".into()),
        };
        let usage = heartbeat.and_then(|heartbeat| heartbeat.turns.iter().find(|(number, _)| *number == turn));
        goal_store.record(Event::TurnEnded(Box::new(TurnEnded {
            turn,
            role,
            agent: String::new(),
            ms: clock_ms.saturating_sub(started_ms),
            usage: usage.map(|(_, usage)| *usage).unwrap_or_default(),
            failure: Some(Failure { kind: FailureKind::Stopped, message: "the runner crashed".into() }),
            log: String::new(),
            outcome,
        })))?;
    }
    if let Some(edit) = unclaimed_edit
        && edit.before != edit.after
    {
        goal_store.record(Event::ChangedOutsideTurn { edit })?;
    }

    // If the session was only proving a blocked goal again, its crash must not lift the block.
    let suspended = goal_store.state(|state| state.previous_ending.clone());
    close_session(goal_store, suspended.unwrap_or(ending))
}

/// The record of a worker's turn that never ended. It is taken to have been for the phase's first pending step.
fn interrupted_work(state: &State, phase: u32, iteration: u32, edit: Edit) -> Work {
    let mut steps = Vec::new();
    let mut title = String::new();
    if let Some(phase_state) = state.phase_state(phase)
        && let Some(index) = phase_state.phase.pending_steps().next()
        && let Some(step) = phase_state.phase.steps.get(index)
    {
        steps.push(index);
        title = step.text.clone();
    }
    Work {
        iteration,
        phase,
        steps,
        title,
        items: Vec::new(),
        status: WorkStatus::Interrupted,
        summary: "The run was interrupted during this turn, so its changes may be half done.".into(),
        dropped: Vec::new(),
        notes: Vec::new(),
        amends: Vec::new(),
        for_review: Default::default(),
        escalation_level: 0,
        edit,
    }
}

fn note_machine_changes_of_last_turn(goal_store: &GoalStore) -> Result<()> {
    let project = &goal_store.goal.project;
    let settings = &goal_store.goal.config.sandbox;
    let is_start = |record: &&Record| matches!(record.event, Event::TurnStarted { role: Role::Worker, .. });
    let Some(started) = goal_store.journal().records.iter().rfind(is_start).map(|record| record.at) else {
        return Ok(());
    };
    let machine = ExposedFolders::find(project, settings, access::sandbox(project, settings).as_ref());
    MachineChanges::of(project, goal_store.id()).add(machine.changed_since(started))
}

pub fn remove_half_written_files(root: &Path) {
    let files = ignore::WalkBuilder::new(root).hidden(false).filter_entry(|entry| entry.file_name() != ".git").build();
    for file in files.flatten() {
        if file.file_name().to_string_lossy().starts_with(TEMP_PREFIX) {
            let _ = std::fs::remove_file(file.path());
        }
    }
}
