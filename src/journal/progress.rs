//! Decides from the results of proofs whether the work on a phase is making progress.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::ids::ProofId;
use crate::proof::ProofResult;

/// The best results that a phase's proofs have had, and the ways in which they have failed.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    failures: BTreeMap<ProofId, FailureHistory>,
    most_green_proofs: Option<usize>,
    /// The most tests that have passed while every proof was green.
    most_passing_tests: Option<u32>,
}

impl Progress {
    /// Records the results on one tree, and returns whether they are better than all earlier ones.
    pub fn observe(&mut self, results: &[&Arc<ProofResult>]) -> bool {
        let green = results.iter().filter(|result| result.passed).count();
        let mut is_better = self.most_green_proofs.is_some_and(|most| green > most);
        self.most_green_proofs = self.most_green_proofs.max(Some(green));

        // When nothing is red, more passing tests are the only sign of a new feature.
        if green > 0 && green == results.len() {
            let tests = results.iter().filter_map(|result| result.test_results.as_ref());
            let passing = tests.map(|tests| tests.passed).fold(0, u32::saturating_add);
            is_better |= self.most_passing_tests.is_some_and(|most| passing > most);
            self.most_passing_tests = self.most_passing_tests.max(Some(passing));
        }

        // Metrics are left out, because the finish line decides whether their numbers have improved.
        for result in results.iter().filter(|result| !result.passed && result.number.is_none()) {
            if let Some(history) = self.failures.get_mut(&result.id) {
                is_better |= history.observe(result);
            } else {
                self.failures.insert(result.id.clone(), FailureHistory::new(result));
            }
        }
        is_better
    }
}

/// The failed runs of one proof.
#[derive(Clone, Debug)]
struct FailureHistory {
    fewest_failed_tests: u32,
    last_counts: TestCounts,
    smallest_gap: Option<f64>,
    signatures: BTreeSet<String>,
}

impl FailureHistory {
    fn new(result: &ProofResult) -> Self {
        let counts = TestCounts::of(result);
        FailureHistory {
            fewest_failed_tests: counts.failed,
            last_counts: counts,
            smallest_gap: result.gap,
            signatures: BTreeSet::from([result.signature.clone()]),
        }
    }

    /// Records another failed run, and returns whether it is progress.
    fn observe(&mut self, result: &ProofResult) -> bool {
        let counts = TestCounts::of(result);
        let is_new_output = self.signatures.insert(result.signature.clone());
        let is_better = if let Some(gap) = result.gap {
            let is_closer = self.smallest_gap.is_none_or(|smallest| gap < smallest);
            self.smallest_gap = Some(self.smallest_gap.map_or(gap, |smallest| smallest.min(gap)));
            is_closer
        } else {
            // More passing tests also change the output, although the failure is the same.
            let is_new_failure =
                is_new_output && (counts == self.last_counts || counts.failed < self.last_counts.failed);
            is_new_failure || counts.failed < self.fewest_failed_tests
        };
        self.last_counts = counts;
        self.fewest_failed_tests = self.fewest_failed_tests.min(counts.failed);
        is_better
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct TestCounts {
    failed: u32,
    passed: u32,
}

impl TestCounts {
    /// A run that stopped early, or that has no test results, counts as the worst possible.
    fn of(result: &ProofResult) -> Self {
        match &result.test_results {
            Some(tests) if !tests.is_partial => TestCounts { failed: tests.failed, passed: tests.passed },
            _ => TestCounts { failed: u32::MAX, passed: 0 },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::results::TestResults;

    fn verdicts(runs: impl IntoIterator<Item = ProofResult>) -> Vec<bool> {
        let mut progress = Progress::default();
        runs.into_iter().map(|run| progress.observe(&[&Arc::new(run)])).collect()
    }

    #[test]
    fn progress_is_fewer_failing_tests_a_better_number_a_new_failure_or_green() {
        let failure = |signature: &str| ProofResult { signature: signature.into(), ..ProofResult::default() };
        let tests = |failed, signature| ProofResult {
            test_results: Some(TestResults { failed, ..TestResults::default() }),
            ..failure(signature)
        };
        let number = |gap, signature| ProofResult { gap: Some(gap), ..failure(signature) };
        let green = || ProofResult { passed: true, ..ProofResult::default() };

        assert_eq!(verdicts(["a", "a", "b", "a"].map(failure)), [false, false, true, false]);
        assert_eq!(verdicts([tests(3, "a"), tests(5, "b"), tests(2, "c"), tests(2, "d")]), [false, false, true, true]);
        assert_eq!(
            verdicts([tests(1, "a"), tests(9, "b"), tests(8, "c"), tests(9, "b"), tests(8, "c")]),
            [false, false, true, false, false]
        );
        let passing = |passed: u32, failed| ProofResult {
            passed: failed == 0,
            test_results: Some(TestResults { passed, failed, ..TestResults::default() }),
            ..failure(&passed.to_string())
        };
        assert_eq!(verdicts([passing(1, 1), passing(2, 1), passing(3, 0), passing(4, 0)]), [false, false, true, true]);
        assert_eq!(verdicts([number(9.0, "a"), number(12.0, "b"), number(8.0, "a")]), [false, false, true]);
        assert_eq!(verdicts([failure("a"), green(), failure("a"), green()]), [false, true, false, false]);
    }
}
