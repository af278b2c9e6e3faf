//! Whether the work on a phase is getting anywhere, as the proofs tell it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::ids::ProofId;
use crate::proof::ProofResult;

/// The best that a phase's proofs have been, and how they have failed.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    by_proof: BTreeMap<ProofId, Best>,
    most_green: Option<usize>,
    /// With every proof green.
    most_tests: Option<u32>,
}

#[derive(Clone, Debug)]
struct Best {
    failing_tests: u32,
    /// How many tests failed and passed the last time.
    last: (u32, u32),
    gap: Option<f64>,
    failures: BTreeSet<String>,
}

impl Progress {
    /// Takes the results on one tree, and says whether they are better than any before.
    pub fn observe(&mut self, results: &[&Arc<ProofResult>]) -> bool {
        let green = results.iter().filter(|result| result.passed).count();
        let mut is_better = self.most_green.is_some_and(|most| green > most);
        self.most_green = self.most_green.max(Some(green));
        // Where nothing is red, new tests are all that a proof can show of a feature.
        if green > 0 && green == results.len() {
            let tests =
                results.iter().flat_map(|it| &it.census).fold(0, |sum: u32, tests| sum.saturating_add(tests.passed));
            is_better |= self.most_tests.is_some_and(|most| tests > most);
            self.most_tests = self.most_tests.max(Some(tests));
        }
        // Whether a bound's number has got better is for the finish line to say.
        for result in results.iter().filter(|result| !result.passed && result.number.is_none()) {
            // A run that broke off says nothing about how many tests fail.
            let tests = result.census.as_ref().filter(|tests| !tests.partial);
            let failing_tests = tests.map_or(u32::MAX, |tests| tests.failed);
            let now = (failing_tests, tests.map_or(0, |tests| tests.passed));
            let Some(best) = self.by_proof.get_mut(&result.id) else {
                let failures = BTreeSet::from([result.signature.clone()]);
                self.by_proof.insert(result.id.clone(), Best { failing_tests, last: now, gap: result.gap, failures });
                continue;
            };
            let is_new_failure = best.failures.insert(result.signature.clone());
            is_better |= match result.gap {
                Some(gap) => best.gap.is_none_or(|best| gap < best),
                // Further tests that pass change the output, but not the failure.
                None => {
                    failing_tests < best.failing_tests || is_new_failure && (now == best.last || now.0 < best.last.0)
                }
            };
            best.last = now;
            best.failing_tests = best.failing_tests.min(failing_tests);
            best.gap = best.gap.into_iter().chain(result.gap).reduce(f64::min);
        }
        is_better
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
            census: Some(TestResults { failed, ..TestResults::default() }),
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
            census: Some(TestResults { passed, failed, ..TestResults::default() }),
            ..failure(&passed.to_string())
        };
        assert_eq!(verdicts([passing(1, 1), passing(2, 1), passing(3, 0), passing(4, 0)]), [false, false, true, true]);
        assert_eq!(verdicts([number(9.0, "a"), number(12.0, "b"), number(8.0, "a")]), [false, false, true]);
        assert_eq!(verdicts([failure("a"), green(), failure("a"), green()]), [false, true, false, false]);
    }
}
