//! What to do next, as a pure function of the state. The driver performs the answer and journals it.

mod finish;
mod infinite;
mod metrics;
#[cfg(test)]
mod model;
mod phase;
mod work_list;

pub use finish::verified;

use crate::config::Review;
use crate::contract::Author;
use crate::ids::ProofId;
use crate::journal::{Cause, Ending, Event, Mode, PhaseState, RollbackReason, Scope, State, patience};
use crate::text;
use crate::workspace::Id;

/// Each change from outside a turn means proving and verifying again, which spends no iteration.
const DRIFTS: usize = 5;
/// Two fixers may each undo the other's work.
const FIXER_PASSES: usize = 3;

#[derive(Debug)]
pub enum Action {
    /// Run every proof, to learn what is green before any work.
    Survey,
    /// Prove the baseline in the clean checkout too.
    Rehearse,
    Prove {
        phase: Option<u32>,
        proofs: Vec<ProofId>,
    },
    Intake,
    WriteCriteria,
    Fix(ProofId),
    PlanMaster,
    PlanPhases(Vec<u32>),
    Work {
        phase: u32,
        steps: Vec<usize>,
        /// Which agent of `escalate` takes it, counted from 1.
        level: usize,
    },
    /// One turn for each batch of the work list, side by side if there are several.
    WorkItems {
        phase: u32,
        batches: Vec<Vec<String>>,
        level: usize,
    },
    ProveItems {
        items: Vec<String>,
        enough_failures: usize,
    },
    Park(Vec<String>),
    MeasureBaselines,
    /// Ask the finish line whether a phase's tree is fit to keep, and how its numbers compare with the best.
    Assess(u32),
    Reject {
        best: Id,
        reason: RollbackReason,
    },
    /// Bring back the unfinished work that the last session set aside.
    TakeUp([Id; 2]),
    Review(Scope),
    Commit,
    /// Take the tree to the finish line.
    Finish,
    /// Ask the verifier about the whole goal, and about what the finish line found.
    Verify,
    Fork(Vec<u32>),
    Merge(u32),
    RollBack(Id),
    /// A COMPLETE goal is red again: archive its run and begin a new one.
    Restart,
    /// A transition that needs nothing done.
    Record(Event),
    End(Ending),
}

/// What this invocation was asked for.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The iterations after which this invocation began, and stops.
    pub first_iteration: u32,
    pub last_iteration: Option<u32>,
    /// The cycle after which `--infinite` stops.
    pub last_cycle: Option<u32>,
    pub jobs: usize,
    /// How many stronger workers there are.
    pub escalations: usize,
    pub review: Review,
    pub commit: bool,
    /// `agent: none`.
    pub agentless: bool,
    /// The goal's branch holds work that has not been merged.
    pub is_unmerged: bool,
}

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub state: &'a State,
    pub limits: Limits,
}

impl Situation<'_> {
    pub fn next(self) -> Action {
        let state = self.state;
        if let Some(phase_state) = state.phase_states.iter().find(|phase_state| phase_state.lane.is_some()) {
            return Action::Merge(phase_state.phase.number);
        }
        if !state.proofs.surveyed {
            return Action::Survey;
        }
        if let Some(blocked) = self.missing_tool().or_else(|| self.unusable_list()).or_else(|| self.restless_tree()) {
            return blocked;
        }
        if self.is_rehearsal_due() {
            return Action::Rehearse;
        }
        if let Some(action) = self.measure_baselines().or_else(|| self.take_up()) {
            return action;
        }
        match state.session.unwrap_or_default() {
            Mode::Infinite => self.improve(),
            Mode::Recheck | Mode::ReproveOnly => self.finish(),
            Mode::Plan => self.intake().or_else(|| self.plan()).unwrap_or_else(|| self.planned()),
            Mode::Run => self
                .intake()
                .or_else(|| self.fix_first())
                .or_else(|| self.try_the_finish_line_first())
                .or_else(|| self.plan())
                .or_else(|| self.approval())
                .or_else(|| self.phases())
                .unwrap_or_else(|| self.finish()),
        }
    }

    /// Once there is work in the tree, a disagreement may be the worker's to fix.
    fn is_rehearsal_due(self) -> bool {
        let state = self.state;
        let may_pay = !self.limits.agentless && !matches!(state.session, Some(Mode::Recheck | Mode::ReproveOnly));
        may_pay && !state.proofs.rehearsed && state.iteration == 0 && state.tree == state.baseline.tree
    }

    /// A check that this goal doesn't need may stay unrunnable.
    fn missing_tool(self) -> Option<Action> {
        let state = self.state;
        let outline = &self.state.outline;
        let missing = |id: &ProofId| Some((id.clone(), state.result(state.tree, id)?.missing.as_ref()?));
        let none_runs = outline.proofs.iter().all(|proof| missing(&proof.id).is_some());
        let needed = outline.required().chain(outline.proofs.iter().map(|proof| &proof.id).filter(|_| none_runs));
        // Once an agent has been at the tree, a missing program may be its doing, and is its to fix.
        let (id, said) = needed.filter(|_| state.tree == state.baseline.tree).find_map(missing)?;
        let label = outline.label(&id)?;
        let reason = format!(
            "The {} check (`{}`) cannot run because a program is not installed: {said}",
            label.name,
            text::one_line(&label.command, 120)
        );
        let options = vec![
            "Install the program or the project's dependencies, or add its folder to PATH (cron's is short), then run again".into(),
            format!("Change or remove the {} check in goal.config.yml, then run again", label.name),
            "In CI, let `setup` in goal.config.yml install it, then run again".into(),
        ];
        Some(Action::End(Ending::blocked(Cause::Environment, reason, options)))
    }

    fn restless_tree(self) -> Option<Action> {
        let last = self.state.drifts.iter().filter(|edit| edit.before != edit.after).nth(DRIFTS - 1)?;
        let reason = format!(
            "The tree keeps changing outside any turn, so no proof of it lasts. Changed last: {}.",
            text::list(&last.paths, 10)
        );
        let options = vec![
            "Stop what writes there (a git hook, a running program, or a proof that uses an absolute path), then run again".into(),
            "Untrack those files and have git ignore them, then run again".into(),
        ];
        let blocked = || Ending::blocked(Cause::Environment, reason, options);
        Some(Action::End(self.state.suspended.clone().unwrap_or_else(blocked)))
    }

    fn intake(self) -> Option<Action> {
        let state = self.state;
        state
            .outline
            .awaits_intake()
            .then(|| if state.intake.is_some() { Action::WriteCriteria } else { Action::Intake })
    }

    fn fix_first(self) -> Option<Action> {
        let no_worker_yet = self.state.phase_states.iter().all(|phase_state| phase_state.last_work.is_none());
        if !no_worker_yet || self.awaits_approval() {
            return None;
        }
        let needed = Vec::from_iter(self.state.needed());
        let just_fixed = !self.state.proofs.fixes.is_empty();
        self.prove(None, needed.iter().filter(|_| just_fixed)).or_else(|| self.fix(&needed))
    }

    /// A refactoring goal is green before it starts, and a fixer may have done all there is to do.
    fn try_the_finish_line_first(self) -> Option<Action> {
        let state = self.state;
        if self.limits.agentless {
            return Some(self.approval().unwrap_or_else(|| self.finish()));
        }
        if state.needs_any_new_tests() && state.tree == state.baseline.tree {
            return None;
        }
        let is_unplanned = state.phase_states.is_empty() || !self.unplanned().is_empty();
        let has_no_steps = is_unplanned && !state.phase_states.iter().any(PhaseState::has_pending);
        let steps = || state.phase_states.iter().flat_map(|phase_state| &phase_state.phase.steps);
        let is_fixers_work = state.iteration == 0
            && !state.proofs.fixes.is_empty()
            && !state.was_sent_back
            && steps().all(|step| step.by == Author::Planner);
        let refuted =
            state.finish.verdict.as_ref().is_some_and(|verdict| !verdict.verified && verdict.tree == state.tree);
        ((has_no_steps || is_fixers_work) && !refuted && self.is_all_green()).then(|| self.finish())
    }

    fn is_all_green(self) -> bool {
        let state = self.state;
        state.needed().iter().all(|id| state.result(state.tree, id).is_some_and(|result| result.passed))
    }

    fn work(self, phase_state: &PhaseState, steps: Vec<usize>) -> Action {
        Action::Work { phase: phase_state.phase.number, steps, level: phase_state.level().min(self.limits.escalations) }
    }

    fn plan(self) -> Option<Action> {
        let unplanned = self.unplanned();
        let action = match self.state.phase_states.is_empty() {
            _ if self.limits.agentless => return None,
            true if self.state.outline.work_list().is_some() => return Some(Action::Record(Event::ListPlanned)),
            true => Action::PlanMaster,
            false if unplanned.is_empty() => return None,
            false => Action::PlanPhases(unplanned),
        };
        Some(self.out_of_iterations().unwrap_or(action))
    }

    fn planned(self) -> Action {
        let steps: usize = self.state.phase_states.iter().map(|phase_state| phase_state.phase.pending().count()).sum();
        let mut reason = format!(
            "The plan has {} and {} to do.",
            text::count(self.state.phase_states.len(), "phase"),
            text::count(steps, "step")
        );
        if self.state.outline.work_list().is_some() {
            reason += &format!(" The list has {}.", text::count(self.state.list.items.len(), "item"));
        }
        Action::End(Ending::new(Cause::Planned, reason))
    }

    /// The phases that have never had a plan.
    fn unplanned(self) -> Vec<u32> {
        self.state
            .phase_states
            .iter()
            .filter(|phase_state| phase_state.needs_plan() && phase_state.cycle == 0)
            .map(|phase_state| phase_state.phase.number)
            .collect()
    }

    fn awaits_approval(self) -> bool {
        self.state.terms.require_approval && !self.state.approved
    }

    fn approval(self) -> Option<Action> {
        self.awaits_approval().then(|| {
            Action::End(Ending::new(Cause::Approval, "The plan is waiting for approval. Nothing has been changed."))
        })
    }

    /// Runs those of `proofs` that have no result on the tree yet.
    fn prove<'a>(self, phase: Option<u32>, proofs: impl Iterator<Item = &'a ProofId>) -> Option<Action> {
        let tree = self.state.tree_of(phase);
        let proofs: Vec<ProofId> = proofs.filter(|id| self.state.result(tree, id).is_none()).cloned().collect();
        (!proofs.is_empty()).then_some(Action::Prove { phase, proofs })
    }

    fn prove_all(self) -> Option<Action> {
        self.prove(None, self.state.outline.proofs.iter().map(|proof| &proof.id))
    }

    fn red<'a>(self, tree: Id, proofs: impl IntoIterator<Item = &'a ProofId>) -> Vec<ProofId> {
        let red = proofs.into_iter().filter(|id| self.state.result(tree, id).is_some_and(|result| !result.passed));
        std::collections::BTreeSet::from_iter(red.cloned()).into_iter().collect()
    }

    fn fix(self, proofs: &[ProofId]) -> Option<Action> {
        let state = self.state;
        let red = self.red(state.tree, proofs);
        let untried = |id: &ProofId| {
            state.proofs.fixes.get(id).is_none_or(|trees| trees.len() < FIXER_PASSES && !trees.contains(&state.tree))
        };
        let fixable = state
            .outline
            .proofs
            .iter()
            .find(|proof| proof.fix.is_some() && red.contains(&proof.id) && untried(&proof.id));
        fixable.map(|proof| Action::Fix(proof.id.clone()))
    }

    fn out_of_iterations(self) -> Option<Action> {
        let most = self.state.terms.budget().max_iterations.filter(|_| self.state.session != Some(Mode::Infinite))?;
        let reason = format!("The iteration budget is spent: {} of {most}.", self.state.iteration);
        (self.state.iteration >= most).then(|| Action::End(Ending::new(Cause::Budget, reason)))
    }

    /// Ends the run instead of beginning `action` if no further iteration may follow.
    fn within_limits(self, action: Action) -> Action {
        let state = self.state;
        if state.failed_turns >= patience(self.limits.escalations) {
            let said = state.relay.recent.back().map_or("", |work| &work.summary);
            let reason = format!(
                "The agent failed {} turns in a row. The last: {}",
                state.failed_turns,
                text::one_line(said, 500)
            );
            let options = vec![
                "Fix the agent (its transcripts are in the logs), then `visidog resume`".into(),
                "If it ran out of time, raise execution.turn_timeout_seconds, then `visidog resume`".into(),
                "Use another agent: `visidog resume --agent NAME`".into(),
            ];
            return Action::End(Ending::blocked(Cause::NeedsHuman, reason, options));
        }
        let session_over = self.limits.last_iteration.is_some_and(|last| state.iteration >= last);
        let paused = session_over.then(|| {
            Action::End(Ending::new(Cause::StepLimit, "This session's step limit is reached, and work remains."))
        });
        self.out_of_iterations().or(paused).unwrap_or(action)
    }
}
