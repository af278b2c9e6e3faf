//! Decides whether a session begins, from how the last one ended and what the user has changed since.

use std::collections::BTreeSet;

use anyhow::Result;

use super::rounds;
use crate::config::Budget;
use crate::journal::{EndCause, Event, Mode, Record, RunSettings, TurnOutcome};
use crate::process;
use crate::run::options::RunOptions;
use crate::run::store::{GoalStore, views};
use crate::run::tree::adopt::{self, RunChanges};
use crate::run::tree::{adopt_plan, guard};
use crate::workspace::access;

pub struct SessionStart {
    pub mode: Mode,
    pub settings: RunSettings,
}

enum Decision {
    /// The last ending stands, and nothing is spent.
    NoSession,
    Session(Mode),
    NewRun(CarryOver),
}

/// What a new run takes over from the one that is archived.
#[derive(Clone, Copy, PartialEq)]
pub enum CarryOver {
    /// The plan, but only if the user wrote it.
    UsersPlan,
    Plan,
    /// The old run's changes were never verified, so the new run's finish line must check them too.
    PlanAndBaseline,
}

/// What is different since the last ending.
struct Changes {
    /// The words of the contract.
    wording: bool,
    /// The contract, the checks or `--may-edit`.
    rules: bool,
    plan: bool,
    tree: bool,
    budget: bool,
    /// Every finding that the finish line was waiting on has been approved.
    is_all_approved: bool,
    /// A phase is open, or the goal has no criteria yet.
    has_work_left: bool,
    /// Intake has yet to read a part of the contract.
    needs_intake: bool,
}

/// Returns the session to begin, or `None` if the last ending stands.
pub fn admit(goal_store: &GoalStore, options: &RunOptions) -> Result<Option<SessionStart>> {
    let last_cause = || goal_store.state(|state| state.ending.as_ref().map(|ending| ending.cause));
    let cause = last_cause();
    if matches!(cause, Some(EndCause::Stop | EndCause::Approval)) && options.resume.is_none() && !options.is_replan() {
        return Ok(None);
    }

    let earlier = goal_store.state(|state| state.settings.clone());
    let settings = merge_settings(goal_store, options, &earlier);
    let has_new_plan = adopt_plan(goal_store)?;
    let is_accepted = cause == Some(EndCause::Verified) && !options.has_unmerged_work();
    adopt::adopt_tree(goal_store, if is_accepted { RunChanges::Accepted } else { RunChanges::Unaccepted })?;
    rounds::reset_baseline_to_base(goal_store, options)?;
    // A conflict with the base reopens a finished goal.
    let cause = last_cause();

    let resolved = &goal_store.goal.resolved;
    let changes = goal_store.state(|state| {
        // A changed baseline clears the finish line's report, so what waited for review must be found anew.
        let has_lost_report = state.ended_by(EndCause::Review) && state.finish.report.is_none();
        // A goal that an earlier release completed without intake stays so, while its words and proofs are the same.
        let was_completed_as_is = state.finish.completed_fingerprint.as_ref() == Some(&resolved.fingerprint)
            && state.goal.proofs == resolved.proofs;
        Changes {
            wording: state.goal.fingerprint != resolved.fingerprint,
            rules: state.goal != *resolved || settings.may_edit != earlier.may_edit,
            plan: has_new_plan,
            tree: state.tree != state.tree_at_ending || has_lost_report,
            budget: settings.budget() != earlier.budget(),
            is_all_approved: !state.finish.approved_findings.is_empty()
                && state.open_findings().is_some_and(|open| open.is_clear()),
            has_work_left: state.current_phase().is_some() || resolved.criteria.is_empty(),
            needs_intake: resolved.needs_intake && !was_completed_as_is,
        }
    });
    let mode = match decide(cause, options, &changes) {
        Decision::NoSession => return Ok(None),
        Decision::NewRun(carry_over) => return start_new_run(goal_store, options, carry_over).map(Some),
        Decision::Session(mode) => mode,
    };

    if changes.rules {
        goal_store.record_contract()?;
    }
    if options.is_replan() {
        goal_store.record(Event::PlanAdopted { phases: Vec::new() })?;
    }
    let is_unblocked = matches!(cause, Some(EndCause::NeedsHuman | EndCause::Review)) && mode != Mode::ReproveOnly;
    if is_unblocked || (options.resume.is_some() && mode != Mode::Recheck) {
        goal_store.record(Event::Resumed { answer: options.resume.clone().flatten() })?;
    }
    Ok(Some(SessionStart { mode, settings }))
}

fn decide(cause: Option<EndCause>, options: &RunOptions, changes: &Changes) -> Decision {
    let mode = options.purpose.mode();
    let is_explicit = options.is_replan() || options.resume.is_some();
    let has_new_instructions = is_explicit || changes.rules || changes.plan;
    let is_unblocked = has_new_instructions || changes.is_all_approved;
    // One bad night must not end a cron job for good: the user may have done the rest by hand.
    let reprove_if_changed = if changes.tree && mode == Mode::Run && !changes.needs_intake {
        Decision::Session(Mode::ReproveOnly)
    } else {
        Decision::NoSession
    };
    match (cause, mode) {
        (Some(EndCause::NeedsHuman), _) if !is_unblocked => reprove_if_changed,
        (Some(EndCause::Review), _) if !is_unblocked && !changes.tree => Decision::NoSession,
        (_, Mode::Infinite) => Decision::Session(mode),
        (Some(EndCause::Verified), Mode::Run) if !changes.has_work_left && !changes.needs_intake => {
            Decision::Session(Mode::Recheck)
        }
        (Some(EndCause::Verified), Mode::Plan) if !has_new_instructions => Decision::NoSession,
        (Some(EndCause::Verified), _) if changes.plan && !options.is_replan() => Decision::NewRun(CarryOver::Plan),
        (Some(EndCause::Verified), _) => Decision::NewRun(CarryOver::UsersPlan),
        (Some(EndCause::Cycles), _) => Decision::NewRun(CarryOver::PlanAndBaseline),
        (Some(EndCause::Budget), _) if !changes.budget && changes.wording => {
            Decision::NewRun(CarryOver::PlanAndBaseline)
        }
        (Some(EndCause::Budget), _) if !changes.budget && !is_explicit => reprove_if_changed,
        _ => Decision::Session(mode),
    }
}

/// Archives the journal, and opens a new one with what is carried over.
pub fn start_new_run(goal_store: &GoalStore, options: &RunOptions, carry_over: CarryOver) -> Result<SessionStart> {
    let old = goal_store.state(Clone::clone);
    let mut events = vec![goal_store.contract_event()];
    if carry_over == CarryOver::PlanAndBaseline {
        events.push(Event::BaselineTaken { snapshot: old.baseline, commit: old.originals_commit.clone() });
        events.push(Event::ChangedOutsideTurn { edit: guard::edit_between(goal_store, old.baseline.tree, old.tree)? });
        if let Some(folders) = old.copyable.dependencies.clone() {
            events.push(Event::DependenciesRecorded { folders });
        }
        if let Some(tree) = old.copyable.ignored {
            events.push(Event::IgnoredFilesRecorded { tree });
        }
    } else {
        goal_store.workspace.tree.set_baseline(None);
        events.push(adopt::baseline_event(goal_store)?);
    }
    let keeps_plan = carry_over != CarryOver::UsersPlan || is_plan_by_user(&goal_store.journal().records);
    events.push(Event::PlanAdopted { phases: if keeps_plan { old.phases() } else { Vec::new() } });
    events.extend(old.requests.open().cloned().map(Event::Requested));

    // A finished list no longer lists its items, and a relative bound must not move on from its own result.
    let was_complete = old.finish.completed_fingerprint.as_ref() == Some(&goal_store.goal.resolved.fingerprint);
    if was_complete || carry_over == CarryOver::PlanAndBaseline {
        events.extend(old.inheritance());
    }

    goal_store.journal().archive()?;
    goal_store.progress.say("The earlier run is archived, and a new one begins.");
    for event in events {
        goal_store.record(event)?;
    }
    rounds::reset_baseline_to_base(goal_store, options)?;
    views::write_plan(goal_store)?;
    // A holdout only makes the finish line stricter, so it is the one flag that carries over.
    let kept = RunSettings {
        holdout: old.settings.holdout,
        has_holdout: old.settings.has_holdout,
        was_complete,
        ..RunSettings::default()
    };
    Ok(SessionStart { mode: options.purpose.mode(), settings: merge_settings(goal_store, options, &kept) })
}

/// Whether the latest plan came from the goal's files, and not from the planner.
fn is_plan_by_user(records: &[Record]) -> bool {
    for record in records.iter().rev() {
        match &record.event {
            Event::PlanAdopted { phases } => return !phases.is_empty(),
            Event::TurnEnded(turn) if matches!(turn.outcome, TurnOutcome::Plan(_)) => return false,
            _ => {}
        }
    }
    false
}

/// Adds this invocation's flags to those that the run had before.
fn merge_settings(goal_store: &GoalStore, options: &RunOptions, earlier: &RunSettings) -> RunSettings {
    /// A budget that the user has since rewritten in the contract or config beats the flag of an earlier invocation.
    fn unless_rewritten<T: PartialEq>(flag: Option<T>, written_then: Option<T>, written_now: Option<T>) -> Option<T> {
        if written_then == written_now { flag } else { None }
    }
    let flags = earlier.flag_budget;
    let then = earlier.written_budget;
    let now = goal_store.goal.written_budget();
    let lasting_flags = Budget {
        max_iterations: unless_rewritten(flags.max_iterations, then.max_iterations, now.max_iterations),
        max_hours: unless_rewritten(flags.max_hours, then.max_hours, now.max_hours),
        max_tokens: unless_rewritten(flags.max_tokens, then.max_tokens, now.max_tokens),
        max_cost_usd: unless_rewritten(flags.max_cost_usd, then.max_cost_usd, now.max_cost_usd),
    };
    let may_edit: BTreeSet<&String> = earlier.may_edit.iter().chain(&options.may_edit).collect();
    RunSettings {
        flag_budget: options.budget.or(lasting_flags),
        written_budget: now,
        may_edit: may_edit.into_iter().cloned().collect(),
        holdout: options.holdout.clone().or(earlier.holdout.clone()),
        has_holdout: options.holdout.is_some() || earlier.has_holdout,
        require_approval: options.require_approval || earlier.require_approval,
        require_new_tests: options.require_new_tests || earlier.require_new_tests,
        was_complete: earlier.was_complete && !options.require_new_tests,
        makes_commits: options.commit_target.is_some(),
        is_in_batch: process::is_in_batch(),
        sandbox: access::describe(&goal_store.goal.config.sandbox),
    }
}
