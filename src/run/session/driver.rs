//! The loop: asks `next` for an action, and performs it, until the action is to end.

use anyhow::{Context, Result, ensure};

use super::admit::{self, CarryOver, SessionStart};
use super::parallel;
use super::running::Session;
use crate::config::Budget;
use crate::journal::{EndCause, Ending, Event, Mode};
use crate::memory::CheckpointTrigger;
use crate::report::HeldFiles;
use crate::run::budget::check_cost_budget;
use crate::run::close::close_session;
use crate::run::deliver;
use crate::run::next::{self, Action, Situation};
use crate::run::options::RunPurpose;
use crate::run::proofs::{baseline, finish, metrics, rehearse};
use crate::run::store::{snapshots, views};
use crate::run::tree::{WorkDir, best, guard, items, merge};
use crate::run::turn::{Assignment, no_agent_ending, planning, review};

pub fn drive(session: &mut Session) -> Result<Ending> {
    // A missing agent is reported before the baseline run, unless the session may need no turn.
    if let Some(reason) = session.agents.team.why_incomplete()
        && session.goal_store.state(|state| state.session != Some(Mode::Recheck))
    {
        return Ok(no_agent_ending(reason));
    }
    if matches!(session.options.purpose, RunPurpose::Plan { .. }) {
        for line in HeldFiles::of(&session.goal_store.goal).lines() {
            session.goal_store.progress.say(&line);
        }
    }

    let mut is_delivery_checked = false;
    loop {
        session.goal_store.take_inbox()?;
        let action = session.goal_store.state(|state| next::action(Situation { state, limits: session.limits }));
        if !matches!(action, Action::Record(_) | Action::End(_)) {
            session.budget.ensure_may_run(&session.host.stop)?;
        }
        if !is_delivery_checked && leads_to_commits(session, &action) {
            check_delivery(session)?;
            is_delivery_checked = true;
        }
        let version = session.goal_store.journal_version();
        let name = format!("{action:?}");
        if let Some(ending) = perform(session, action)? {
            return Ok(ending);
        }
        // The same state would give the same action for ever.
        ensure!(session.goal_store.journal_version() != version, "a fault in visidog: {name:.200} recorded no event");
    }
}

/// Returns the ending if the action is to end the session.
fn perform(session: &mut Session, action: Action) -> Result<Option<Ending>> {
    let goal_store = &session.goal_store;
    let proofs = session.proofs();
    let turns = session.turns();
    let work_tree = WorkDir::work_tree(goal_store);
    match action {
        Action::RunBaseline => baseline::run(&proofs)?,
        Action::Rehearse => rehearse::rehearse(&proofs)?,
        Action::MeasureBaselines => metrics::measure_baselines(&proofs)?,
        Action::Intake => planning::intake(&turns)?,
        Action::WriteCriteria => apply_intake(session)?,
        Action::Fix(proof) => proofs.fix(&proof)?,
        Action::PlanMaster => planning::plan_master(&turns)?,
        Action::PlanPhases(phases) => planning::plan_phases(&turns, &phases)?,
        Action::Work { phase, steps, level } => {
            before_iteration(session)?;
            // No proof runs here. The turn leaves a tree without results, so the next action will be `Prove`.
            let iteration = goal_store.state(|state| state.iteration + 1);
            turns.work(work_tree, Assignment { phase, steps: &steps, items: &[], iteration, level })?;
        }
        Action::WorkItems { phase, batches, level } => {
            before_iteration(session)?;
            parallel::run_batches(session, phase, &batches, level)?;
        }
        Action::Prove { phase, proofs: ids } => proofs.prove(work_tree, phase, &ids)?,
        Action::ProveItems { items, enough_failures } => proofs.prove_items(items, enough_failures)?,
        Action::Park(names) => items::park(goal_store, names)?,
        Action::Assess(phase) => finish::assess(&proofs, phase)?,
        Action::RollBackToBest { best, reason } => best::roll_back(goal_store, best, reason)?,
        Action::RestoreSetAside { without, with } => best::restore_set_aside(goal_store, without, with)?,
        Action::Review(scope) => review::review(&turns, work_tree, scope)?,
        Action::Commit => commit_and_push(session)?,
        Action::Finish => finish::check(&proofs, session.options.pushed_target())?,
        Action::Verify => review::verify(&turns)?,
        Action::Fork(phases) => parallel::run_lanes(session, &phases)?,
        Action::Merge(phase) => merge::merge_lane(goal_store, phase)?,
        Action::RollBackCycle(tree) => {
            let edit = guard::restore(goal_store, tree)?;
            goal_store.record(Event::CycleEnded { rollback: Some(edit) })?;
        }
        Action::Restart => restart(session)?,
        Action::Record(Event::PhaseCompleted { phase }) => {
            goal_store.record(Event::PhaseCompleted { phase })?;
            views::write_memory(goal_store, CheckpointTrigger::PhaseEnd(phase))?;
        }
        Action::Record(event) => goal_store.record(event)?,
        Action::End(ending) => return Ok(Some(ending)),
    }
    Ok(None)
}

/// Whether the action pays for a turn whose work will have to be delivered.
fn leads_to_commits(session: &Session, action: &Action) -> bool {
    match action {
        Action::Intake | Action::PlanMaster | Action::PlanPhases(_) => true,
        Action::Work { .. } | Action::WorkItems { .. } | Action::Fork(_) => true,
        // A verifier that looks at an untouched tree may find nothing to deliver.
        Action::Verify | Action::Review(_) => session.goal_store.state(|state| state.tree != state.baseline.tree),
        _ => false,
    }
}

fn check_delivery(session: &Session) -> Result<()> {
    let Some(commit_target) = &session.options.commit_target else { return Ok(()) };
    let branch = session.options.branch.as_deref();
    session
        .proofs()
        .with_prover(|prover| deliver::check_deliverable(&session.goal_store, prover, commit_target, branch))
}

/// Writes intake's criteria and budget into the contract. From here on they count as if the user had written them.
fn apply_intake(session: &mut Session) -> Result<()> {
    let sets_budget = session
        .goal_store
        .state(|state| state.intake.as_ref().is_some_and(|intake| intake.budget != Budget::default()));
    planning::write_criteria(&mut session.goal_store)?;
    if !sets_budget {
        return Ok(());
    }
    let budget = session.goal_store.state(|state| state.settings.budget());
    session.goal_store.state(|state| session.budget.start_session(state, state.mode, budget));
    check_cost_budget(&session.agents.team, budget.max_cost_usd)
}

fn before_iteration(session: &Session) -> Result<()> {
    let goal_store = &session.goal_store;
    let done = goal_store.state(|state| state.iteration).saturating_sub(session.limits.first_iteration);
    let session_length = goal_store.goal.config.execution.max_steps_per_session;
    if session.options.until_complete && done > 0 && done.is_multiple_of(session_length) {
        goal_store.record(Event::SessionChained)?;
    }
    views::write_memory(goal_store, CheckpointTrigger::BetweenIterations)?;
    views::write_plan(goal_store)?;
    snapshots::prune(goal_store, &session.filtered_copy)
}

/// Commits the tree, and pushes the commit if the run is on a branch that is pushed. The commit is put off while a
/// conflict is unresolved, or if leaving out a work list's failing items would break a check.
fn commit_and_push(session: &Session) -> Result<()> {
    let goal_store = &session.goal_store;
    let proofs = session.proofs();
    let tree = items::tree_without_failing(goal_store)?;
    if !proofs.stays_green(tree)? || !merge::unresolved_conflicts(goal_store)?.is_empty() {
        return goal_store.record(Event::CommitDeferred);
    }
    let commit_target = session.options.commit_target.as_ref().context("there is nothing to commit to")?;
    let old_tip = commit_target.tip();
    proofs.with_prover(|prover| deliver::commit_step(goal_store, prover, commit_target, tree))?;
    if let Some(branch) = &session.options.branch
        && commit_target.tip() != old_tip
    {
        deliver::push_step(goal_store, branch, &session.host)?;
    }
    Ok(())
}

/// Ends the session that found a COMPLETE goal red, and begins one that works on it.
fn restart(session: &mut Session) -> Result<()> {
    let goal_store = &session.goal_store;
    close_session(goal_store, Ending::new(EndCause::StepLimit, "The goal was COMPLETE, and no longer holds."))?;
    let is_under_review = session.limits.has_unmerged_work || goal_store.state(|state| state.requests.has_open());
    let start = if is_under_review {
        // A reviewer sees the work as one, so it stays one run, with one baseline and one budget.
        SessionStart { mode: Mode::Run, settings: goal_store.state(|state| state.settings.clone()) }
    } else {
        admit::start_new_run(goal_store, &session.options, CarryOver::UsersPlan)?
    };
    session.begin_session(start)
}
