//! The numbers that a goal pushes: where they began, the best tree so far, and what has been tried.

use std::collections::BTreeMap;

use crate::contract::{Author, Target};
use crate::ids::{CriterionId, ProofId};
use crate::journal::{Baseline, Mode, PhaseState, RollbackReason, State};
use crate::workspace::Id;

#[derive(Clone, Debug, Default)]
pub struct Metrics {
    /// By proof id.
    pub scores: BTreeMap<ProofId, Score>,
    /// The baselines have been looked at since the last survey.
    pub are_baselines_current: bool,
    /// Absent while there is nothing to go back to: all work since this tree was for the numbers.
    pub best: Option<Best>,
    /// The last tree that the finish line assessed, and what came of it.
    pub assessed: Option<(Id, Fate)>,
    pub attempts: Vec<Attempt>,
    /// Unfinished work that was taken out of the tree when a session ended: the trees without it and with it.
    pub set_aside: Option<[Id; 2]>,
}

#[derive(Clone, Debug, Default)]
pub struct Score {
    pub baseline: Baseline,
    /// That of the best tree, and whether it meets the bound.
    pub best: Option<f64>,
    pub is_met: bool,
    pub latest: Option<f64>,
    pub is_noisy: bool,
    /// The baseline's tree has been made anew, from a base branch that may have moved.
    pub is_stale: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Best {
    pub tree: Id,
    /// The phase that is pushing it. Another phase has other numbers, and begins afresh.
    pub phase: Option<u32>,
}

/// A worker's turn that changed the tree while a bound was unmet.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub iteration: u32,
    pub phase: u32,
    pub steps: Vec<String>,
    pub summary: String,
    /// The worker said that its step is done.
    pub is_finished: bool,
    /// By proof id.
    pub values: BTreeMap<ProofId, f64>,
    /// Why it gave no number.
    pub error: Option<String>,
    /// Absent while its changes are in the tree, and not yet kept.
    pub fate: Option<Fate>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Better,
    /// No number is better or worse, and the change may serve something else.
    Kept,
    Rejected(RollbackReason),
    /// By the finish line, in words for the worker.
    Refused(String),
}

impl Fate {
    pub fn is_kept(&self) -> bool {
        matches!(self, Fate::Better | Fate::Kept)
    }
}

impl Metrics {
    pub fn was_rolled_back(&self, iteration: u32) -> bool {
        let attempt = self.attempts.iter().rfind(|attempt| attempt.iteration == iteration);
        attempt.is_some_and(|attempt| matches!(attempt.fate, Some(Fate::Rejected(_))))
    }

    /// The attempts since the best tree, oldest first.
    pub fn open_attempts(&self) -> &[Attempt] {
        let settled = self.attempts.iter().rposition(|attempt| attempt.fate.is_some());
        &self.attempts[settled.map_or(0, |index| index + 1)..]
    }
}

impl State {
    pub fn target(&self, proof: &ProofId) -> Option<Target> {
        let score = self.metrics.scores.get(proof);
        let metric = self.outline.label(proof)?.metric?;
        match (metric, score.and_then(|score| score.baseline.value)) {
            (crate::contract::Metric::Relative(_), None) => None,
            (_, baseline) => Some(metric.target(baseline.unwrap_or_default())),
        }
    }

    /// The ids of the proofs whose numbers a phase pushes. A bound that held from the start is only a check, and
    /// under a work list the items are the measure.
    pub fn pushed(&self, phase_state: &PhaseState) -> Vec<ProofId> {
        if self.metrics.scores.is_empty() || self.outline.work_list().is_some() {
            return Vec::new();
        }
        let is_infinite = self.mode == Mode::Infinite;
        let ids = if is_infinite { self.needed() } else { self.proofs_of_phase(phase_state) };
        let is_pushed = |score: &Score| !(score.baseline.is_met || is_infinite && score.is_met);
        ids.into_iter().filter(|id| self.metrics.scores.get(id).is_some_and(is_pushed)).collect()
    }

    /// The tree that a phase's work must beat.
    pub fn best_tree(&self, phase_state: &PhaseState) -> Option<Id> {
        let is_own = |phase| self.mode == Mode::Infinite || phase == phase_state.phase.number;
        self.metrics.best.filter(|best| best.phase.is_none_or(is_own)).map(|best| best.tree)
    }

    /// What came of the present tree, if the finish line has assessed it.
    pub fn assessment(&self) -> Option<&Fate> {
        self.metrics.assessed.as_ref().filter(|(tree, _)| *tree == self.tree).map(|(_, fate)| fate)
    }

    /// A proof's number on the present tree, as one run in the work tree gave it.
    pub fn value(&self, proof: &ProofId) -> Option<f64> {
        self.result(self.tree, proof)?.value(self.metrics.scores.get(proof)?.baseline.tolerated_exit)
    }

    /// Whether the phase has more to achieve than its numbers.
    pub fn has_other_purpose(&self, phase_state: &PhaseState, best: Id) -> bool {
        let pushed = self.pushed(phase_state);
        let is_red = |id: &ProofId| !pushed.contains(id) && self.result(best, id).is_some_and(|result| !result.passed);
        let is_own =
            |id: &CriterionId| phase_state.phase.criteria.is_empty() || phase_state.phase.criteria.contains(id);
        self.proofs_of_phase(phase_state).iter().any(is_red)
            || self.outline.criteria.iter().any(|claim| claim.judged && is_own(&claim.id))
    }

    /// Every criterion must hold in the end, so work on another may make a number worse. That shows in another
    /// proof getting further, or in a step that costs some again after it was rolled back for it.
    pub fn may_cost_some(&self, phase_state: &PhaseState, best: Id) -> bool {
        let pushed = self.pushed(phase_state);
        let gets_further = |id: &ProofId| {
            let Some((then, now)) = self.result(best, id).zip(self.result(self.tree, id)) else { return false };
            let counts = then.census.as_ref().zip(now.census.as_ref());
            !then.passed && (now.passed || counts.is_some_and(|(then, now)| !now.partial && now.failed < then.failed))
        };
        let is_second_try = self.metrics.attempts.split_last().is_some_and(|(last, earlier)| {
            let is_planned =
                phase_state.phase.steps.iter().any(|step| step.by != Author::Runner && last.steps.contains(&step.text));
            let was_worse =
                |it: &Attempt| it.steps == last.steps && it.fate == Some(Fate::Rejected(RollbackReason::Worse));
            is_planned && earlier.iter().any(was_worse)
        });
        let has_numbers = pushed.iter().all(|id| self.value(id).is_some());
        self.needed().iter().filter(|id| !pushed.contains(id)).any(gets_further)
            || is_second_try && has_numbers && self.has_other_purpose(phase_state, best)
    }
}
