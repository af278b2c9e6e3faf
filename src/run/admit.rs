//! The start of an invocation: whether a session begins, given how the last one ended.

use anyhow::Result;

use super::{GoalStore, Options, Purpose, adopt, guard, rounds, views};
use crate::config::Budget;
use crate::journal::{Cause, Event, Mode, Outcome, Terms};

enum Admission {
    /// The last ending stands, and nothing is spent.
    Refused,
    Session(Mode),
    NewRun(Inheritance),
}

/// What a new run takes over from the one that is archived.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Inheritance {
    /// Only a plan that a person wrote.
    WrittenPlan,
    Plan,
    /// The old run's changes were never verified, so they stay on trial.
    PlanAndBaseline,
}

/// What a person has changed since the last ending.
struct News {
    wording: bool,
    /// The contract, the checks or the exemptions.
    rules: bool,
    plan: bool,
    tree: bool,
    budget: bool,
    /// Everything that the finish line held up has been approved.
    approval: bool,
    /// A phase or the criteria are still to come.
    work: bool,
    /// Intake has yet to read a part of the contract.
    unread: bool,
}

/// The session to begin, or `None` if the last ending stands.
pub(super) fn admit(goal_store: &GoalStore, options: &Options) -> Result<Option<(Mode, Terms)>> {
    let (cause, earlier) =
        goal_store.state(|state| (state.ending.as_ref().map(|ending| ending.cause), state.terms.clone()));
    let redo = options.purpose == Purpose::Plan { redo: true };
    if matches!(cause, Some(Cause::Stop | Cause::Approval)) && options.resume.is_none() && !redo {
        return Ok(None);
    }

    let terms = terms(goal_store, options, &earlier);
    let outline = &goal_store.goal.outline;
    let plan = adopt::adopt_plan(goal_store)?;
    adopt::adopt_tree(goal_store, cause == Some(Cause::Verified) && !options.is_unmerged())?;
    rounds::hold_to_base(goal_store, options)?;
    // A conflict with the base reopens a finished goal.
    let cause = goal_store.state(|state| state.ending.as_ref().map(|ending| ending.cause));
    let news = goal_store.state(|state| News {
        wording: state.outline.fingerprint != outline.fingerprint,
        rules: state.outline != *outline || terms.may_edit != earlier.may_edit,
        plan,
        // What waited for review is found anew once the baseline has changed.
        tree: state.tree != state.ended_on || state.ended_by(Cause::Review) && state.finish.gate.is_none(),
        budget: terms.budget() != earlier.budget(),
        approval: !state.finish.approved_findings.is_empty()
            && state.open_findings().is_some_and(|open| open.is_clear()),
        work: state.current().is_some() || outline.criteria.is_empty(),
        // A goal that an earlier release completed stays so, while its words and proofs are the same.
        unread: outline.needs_intake
            && (state.finish.completed.as_ref() != Some(&outline.fingerprint)
                || state.outline.proofs != outline.proofs),
    });
    let mode = match decide(cause, options, &news) {
        Admission::Refused => return Ok(None),
        Admission::NewRun(inheritance) => return start_anew(goal_store, options, inheritance).map(Some),
        Admission::Session(mode) => mode,
    };

    if news.rules {
        goal_store.pin()?;
    }
    if redo {
        goal_store.record(Event::PlanAdopted { phases: Vec::new() })?;
    }
    let unblocked = matches!(cause, Some(Cause::NeedsHuman | Cause::Review)) && mode != Mode::ReproveOnly;
    if unblocked || (options.resume.is_some() && mode != Mode::Recheck) {
        goal_store.record(Event::Resumed { answer: options.resume.clone().flatten() })?;
    }
    Ok(Some((mode, terms)))
}

pub(super) fn start_anew(goal_store: &GoalStore, options: &Options, inheritance: Inheritance) -> Result<(Mode, Terms)> {
    let old = goal_store.state(Clone::clone);
    let is_written = goal_store.journal().records.iter().rev().find_map(|record| match &record.event {
        Event::PlanAdopted { phases } => Some(!phases.is_empty()),
        Event::TurnEnded(turn) => matches!(turn.outcome, Outcome::Plan(_)).then_some(false),
        _ => None,
    });
    let keeps_plan = inheritance != Inheritance::WrittenPlan || is_written == Some(true);
    let mut opening =
        vec![Event::Pinned { outline: goal_store.goal.outline.clone(), sealed: goal_store.seal.snapshot() }];
    if inheritance == Inheritance::PlanAndBaseline {
        opening.push(Event::Baseline { pinned: old.baseline, commit: old.originals_commit.clone() });
        opening.push(Event::Drifted { edit: guard::edit(goal_store, old.baseline.tree, old.tree)? });
        opening.extend(old.lendable.dependencies.clone().map(|folders| Event::DependenciesNoted { folders }));
        opening.extend(old.lendable.ignored.map(|tree| Event::IgnoredNoted { tree }));
    } else {
        goal_store.workspace.tree.pin(None);
        opening.push(adopt::baseline(goal_store)?);
    }
    opening.push(Event::PlanAdopted { phases: if keeps_plan { old.phases() } else { Vec::new() } });
    opening.extend(old.requests.open().cloned().map(Event::Requested));

    // A finished list no longer lists its items, and a relative bound must not move on from its own result.
    let was_complete = old.finish.completed.as_ref() == Some(&goal_store.goal.outline.fingerprint);
    if was_complete || inheritance == Inheritance::PlanAndBaseline {
        opening.extend(old.inheritance());
    }

    goal_store.journal().archive()?;
    goal_store.progress.say("The earlier run is archived, and a new one begins.");
    opening.into_iter().try_for_each(|event| goal_store.record(event))?;
    rounds::hold_to_base(goal_store, options)?;
    views::write_plan(goal_store)?;
    // A holdout only makes the finish line stricter, so it is the one flag that carries over.
    let kept =
        Terms { holdout: old.terms.holdout, has_holdout: old.terms.has_holdout, was_complete, ..Terms::default() };
    Ok((options.purpose.mode(), terms(goal_store, options, &kept)))
}

fn terms(goal_store: &GoalStore, options: &Options, earlier: &Terms) -> Terms {
    fn lasting<T: PartialEq>(flag: Option<T>, was: Option<T>, is: Option<T>) -> Option<T> {
        // A budget that a person has since rewritten beats the flag of an earlier invocation.
        flag.filter(|_| was == is)
    }
    let flags = earlier.flags;
    let was = earlier.written;
    let written = goal_store.goal.written_budget();
    let kept = Budget {
        max_iterations: lasting(flags.max_iterations, was.max_iterations, written.max_iterations),
        max_hours: lasting(flags.max_hours, was.max_hours, written.max_hours),
        max_tokens: lasting(flags.max_tokens, was.max_tokens, written.max_tokens),
        max_cost_usd: lasting(flags.max_cost_usd, was.max_cost_usd, written.max_cost_usd),
    };
    let may_edit: std::collections::BTreeSet<&String> = earlier.may_edit.iter().chain(&options.may_edit).collect();
    Terms {
        flags: options.budget.or(kept),
        written,
        may_edit: may_edit.into_iter().cloned().collect(),
        holdout: options.holdout.clone().or(earlier.holdout.clone()),
        has_holdout: options.holdout.is_some() || earlier.has_holdout,
        require_approval: options.require_approval || earlier.require_approval,
        require_new_tests: options.require_new_tests || earlier.require_new_tests,
        was_complete: earlier.was_complete && !options.require_new_tests,
        commits: options.anchor.is_some(),
        is_in_batch: crate::process::is_in_batch(),
        sandbox: crate::workspace::access::describe(&goal_store.goal.config.sandbox),
    }
}

fn decide(cause: Option<Cause>, options: &Options, news: &News) -> Admission {
    let mode = options.purpose.mode();
    let redo = options.purpose == Purpose::Plan { redo: true };
    let asked = redo || options.resume.is_some();
    // One bad night must not end a cron job for good: a person may have done the rest by hand.
    let reprove_only = if news.tree && mode == Mode::Run && !news.unread {
        Admission::Session(Mode::ReproveOnly)
    } else {
        Admission::Refused
    };
    match (cause, mode) {
        (Some(Cause::NeedsHuman), _) if !(asked || news.rules || news.plan || news.approval) => reprove_only,
        (Some(Cause::Review), _) if !(asked || news.rules || news.plan || news.tree || news.approval) => {
            Admission::Refused
        }
        (_, Mode::Infinite) => Admission::Session(mode),
        (Some(Cause::Verified), Mode::Run) if !news.work && !news.unread => Admission::Session(Mode::Recheck),
        (Some(Cause::Verified), Mode::Plan) if !(asked || news.rules || news.plan) => Admission::Refused,
        (Some(Cause::Verified), _) if news.plan && !redo => Admission::NewRun(Inheritance::Plan),
        (Some(Cause::Verified), _) => Admission::NewRun(Inheritance::WrittenPlan),
        (Some(Cause::Cycles), _) => Admission::NewRun(Inheritance::PlanAndBaseline),
        (Some(Cause::Budget), _) if !news.budget && news.wording => Admission::NewRun(Inheritance::PlanAndBaseline),
        (Some(Cause::Budget), _) if !news.budget && !asked => reprove_only,
        _ => Admission::Session(mode),
    }
}
