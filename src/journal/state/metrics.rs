//! The state of a goal's metrics: where their numbers began, the best tree so far, and what has been tried.

use std::collections::BTreeMap;

use crate::ids::ProofId;
use crate::journal::{MetricBaseline, RollbackReason};
use crate::workspace::ObjectId;

#[derive(Clone, Debug, Default)]
pub struct Metrics {
    pub scores: BTreeMap<ProofId, MetricValues>,
    /// The metrics' baselines have been checked since the last baseline run.
    pub are_baselines_current: bool,
    /// The tree that a rollback returns to. All work since that tree was for the metrics.
    pub best: Option<BestTree>,
    /// The last tree that the finish line assessed.
    pub assessed: Option<AssessedTree>,
    pub attempts: Vec<Attempt>,
    /// Unfinished work that was rolled back when a session ended.
    pub set_aside: Option<SetAsideWork>,
}

/// The numbers of one metric.
#[derive(Clone, Debug, Default)]
pub struct MetricValues {
    pub baseline: MetricBaseline,
    /// The number on the best tree.
    pub best: Option<f64>,
    /// The number on the best tree meets the bound.
    pub is_met: bool,
    pub latest: Option<f64>,
    pub is_noisy: bool,
    /// The baseline must be measured again, because its tree was rebuilt from a base branch that may have moved.
    pub is_stale: bool,
}

impl MetricValues {
    pub(in crate::journal) fn at_baseline(baseline: &MetricBaseline) -> MetricValues {
        MetricValues {
            baseline: baseline.clone(),
            best: baseline.value,
            is_met: baseline.is_met,
            latest: baseline.value,
            is_noisy: baseline.is_noisy,
            is_stale: false,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct BestTree {
    pub tree: ObjectId,
    /// The phase that must beat this tree, or `None` for any phase. Another phase has other metrics.
    pub phase: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct AssessedTree {
    pub tree: ObjectId,
    pub outcome: AttemptOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SetAsideWork {
    pub without_work: ObjectId,
    pub with_work: ObjectId,
}

/// A worker's turn that changed the tree while a bound was unmet.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub iteration: u32,
    pub phase: u32,
    /// The texts of the steps that the worker was given.
    pub steps: Vec<String>,
    pub summary: String,
    /// The worker said that its step is done.
    pub is_finished: bool,
    pub values: BTreeMap<ProofId, f64>,
    /// Why a metric gave no number.
    pub error: Option<String>,
    /// `None` while the attempt is open: its changes are in the tree, and have not been kept or rolled back.
    pub outcome: Option<AttemptOutcome>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AttemptOutcome {
    /// The attempt improved a number, and is kept.
    Better,
    /// The attempt improved no number, but is kept because it did no harm or serves another criterion.
    Kept,
    /// The attempt is rolled back.
    Rejected(RollbackReason),
    /// The finish line has these findings, which the worker must deal with first.
    HasFindings(String),
}

impl AttemptOutcome {
    pub fn is_kept(&self) -> bool {
        matches!(self, AttemptOutcome::Better | AttemptOutcome::Kept)
    }
}

impl Metrics {
    pub fn was_rolled_back(&self, iteration: u32) -> bool {
        let attempt = self.attempts.iter().rfind(|attempt| attempt.iteration == iteration);
        attempt.is_some_and(|attempt| matches!(attempt.outcome, Some(AttemptOutcome::Rejected(_))))
    }

    /// The attempts since the best tree, oldest first.
    pub fn open_attempts(&self) -> &[Attempt] {
        let last_closed = self.attempts.iter().rposition(|attempt| attempt.outcome.is_some());
        &self.attempts[last_closed.map_or(0, |index| index + 1)..]
    }

    /// The last attempt, if it is still open.
    pub(in crate::journal) fn current_attempt_mut(&mut self) -> Option<&mut Attempt> {
        self.attempts.last_mut().filter(|attempt| attempt.outcome.is_none())
    }

    /// Gives every open attempt its outcome.
    pub(in crate::journal) fn close_attempts(&mut self, outcome: &AttemptOutcome) {
        let newest_first = self.attempts.iter_mut().rev().take_while(|attempt| attempt.outcome.is_none());
        for (index, attempt) in newest_first.enumerate() {
            // Only the newest attempt was measured as better.
            attempt.outcome = Some(if index > 0 && *outcome == AttemptOutcome::Better {
                AttemptOutcome::Kept
            } else {
                outcome.clone()
            });
        }
    }

    /// Makes `tree` the best one before its numbers are known, as at the start of a cycle.
    pub(in crate::journal) fn set_tree_to_beat(&mut self, tree: ObjectId) {
        if self.scores.is_empty() || self.best.is_some_and(|best| best.tree == tree) {
            return;
        }
        for score in self.scores.values_mut() {
            score.best = None;
        }
        self.best = Some(BestTree { tree, phase: None });
    }

    /// Treats `after` as the same tree as `before`. What a proof or a hook leaves in a tree is not a new attempt.
    pub(in crate::journal) fn replace_tree(&mut self, before: ObjectId, after: ObjectId) {
        if let Some(best) = &mut self.best
            && best.tree == before
        {
            best.tree = after;
        }
        if let Some(assessed) = &mut self.assessed
            && assessed.tree == before
        {
            assessed.tree = after;
        }
    }

    /// Rules out a rollback to any earlier tree, for example after the user has changed the tree.
    pub(in crate::journal) fn forget_best(&mut self) {
        self.best = None;
        self.assessed = None;
        self.close_attempts(&AttemptOutcome::Kept);
    }

    /// Keeps `tree` without making it the one to beat, so that the next turn may make its numbers worse.
    pub(in crate::journal) fn accept_unmeasured(&mut self, tree: ObjectId) {
        self.forget_best();
        self.assessed = Some(AssessedTree { tree, outcome: AttemptOutcome::Kept });
    }
}
