//! The result of running a proof.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::results::TestResults;
use crate::ids::ProofId;

#[derive(Clone, Debug, Default)]
pub struct ProofResult {
    pub id: ProofId,
    pub passed: bool,
    /// The exit code of the command, or of the part of it whose failure was hidden. `None` if it did not exit.
    pub exit: Option<i32>,
    pub ms: u64,
    /// Why the proof did not pass.
    pub why: String,
    /// The important part of the output. It is kept for a failure, or for the verifier to judge.
    pub excerpt: String,
    /// Equal for two runs that failed in the same way.
    pub signature: String,
    /// Present if the command started a known test runner.
    pub test_results: Option<TestResults>,
    /// The line of output which says that a check's program is not installed.
    pub missing_program: Option<String>,
    /// How far the printed number is from the expected one, if the condition asks for an exact number.
    pub gap: Option<f64>,
    /// Present if the condition is a bound, and the command printed a number.
    pub number: Option<MetricReading>,
    /// Present for a work list. The journal stores these separately from the result.
    pub items: Option<Arc<ItemResults>>,
    /// What the sandbox denied the command, and how to allow it.
    pub sandbox_denial: Option<String>,
    /// The command never ran, because `setup` failed.
    pub is_setup_failure: bool,
    /// The name of the file with the whole output, in the goal's logs.
    pub log: String,
    /// What a failed proof printed. It is empty for a proof that passed. The journal stores neither this nor the
    /// names of tests, so it is `None` in a result that was read from there.
    pub output: Option<Arc<str>>,
}

/// The number that a metric's command printed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MetricReading {
    pub value: f64,
    /// The run met every part of the condition, except perhaps the bound. For example, its exit code was right.
    pub is_valid: bool,
}

impl ProofResult {
    /// The number, if it can be compared with others. A linter exits non-zero for as long as it counts any error,
    /// so the exit code that it gave at the baseline is tolerated.
    pub fn value(&self, tolerated_exit: Option<i32>) -> Option<f64> {
        let number = self.number?;
        let has_tolerated_exit = tolerated_exit.is_some() && self.exit == tolerated_exit;
        if number.is_valid || has_tolerated_exit { Some(number.value) } else { None }
    }

    /// The exit code that [`Self::value`] should tolerate, if this is the baseline's result.
    pub fn exit_to_tolerate(&self) -> Option<i32> {
        if self.number?.is_valid {
            return None;
        }
        // Codes from 124 up mean a time-out, a missing program or a signal.
        self.exit.filter(|exit| (1..124).contains(exit))
    }

    /// This result with the number and the verdict that repeated runs gave.
    pub fn with_number(&self, value: f64, verdict: Result<(), String>) -> ProofResult {
        let number = self.number.map(|number| MetricReading { value, ..number });
        ProofResult { passed: verdict.is_ok(), why: verdict.err().unwrap_or_default(), number, ..self.clone() }
    }

    /// Drops the output, the items and the tests' names. They are too large to keep for every tree of a long run.
    pub fn without_details(&self) -> ProofResult {
        let only_counts = |results: &TestResults| TestResults {
            tests: BTreeMap::new(),
            unloaded_files: Vec::new(),
            ..results.clone()
        };
        ProofResult {
            output: None,
            items: None,
            test_results: self.test_results.as_ref().map(only_counts),
            ..self.clone()
        }
    }
}

/// The results of some or all of a work list's items.
#[derive(Clone, Debug, Default)]
pub struct ItemResults {
    /// The items that the list command printed for the first time.
    pub new: Vec<String>,
    /// Every new item names a file or a folder.
    pub are_paths: bool,
    pub passed: Vec<String>,
    pub failed: Vec<ItemFailure>,
}

#[derive(Clone, Debug, Default)]
pub struct ItemFailure {
    pub item: String,
    pub exit: Option<i32>,
    pub why: String,
    pub output: String,
    /// A known test runner said that tests failed, or did not load.
    pub has_failed_tests: bool,
}
