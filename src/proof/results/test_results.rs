//! The results of a test run: its counts, and its tests by name.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestOutcome {
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TestResults {
    /// The runners that were recognised, such as `pytest` or `jest + cargo test`.
    pub runner: String,
    /// This includes unexpected passes.
    pub passed: u32,
    /// This includes errors.
    pub failed: u32,
    /// This includes todo tests and expected failures.
    pub skipped: u32,
    /// The runner did not get through every test: it could not build or load some, stopped at the first failure,
    /// or was cut off.
    pub is_partial: bool,
    /// How many of `failed` are not tests: files that could not be loaded, and failed hooks.
    pub non_test_failures: u32,
    /// How many test processes began, and ended without reporting a result.
    pub abandoned: u32,
    /// Every test whose name is known, which may be only the failed ones. A name is parts joined by `::`: the file
    /// or module first, the test's own name last, then any `[parameters]`, then ` #2` if the name was taken.
    pub tests: BTreeMap<String, TestOutcome>,
    /// For each file that could not be loaded, what the names of its tests would start with.
    pub unloaded_files: Vec<String>,
}

impl TestResults {
    /// How many tests passed or failed.
    pub fn ran(&self) -> u32 {
        self.passed.saturating_add(self.failed).saturating_sub(self.non_test_failures)
    }

    /// Whether `tests` lists every counted test.
    pub fn names_every_test(&self) -> bool {
        self.tests.len() as u64 == u64::from(self.ran()) + u64::from(self.skipped)
    }

    /// Counts a test and lists it.
    pub(super) fn add_test(&mut self, name: &str, outcome: TestOutcome) {
        let count = match outcome {
            TestOutcome::Passed => &mut self.passed,
            TestOutcome::Failed => &mut self.failed,
            TestOutcome::Skipped => &mut self.skipped,
        };
        *count = count.saturating_add(1);
        self.list_test(name, outcome);
    }

    /// Lists a test that is already counted. If its name is taken, it gets the first free number: `name #2`.
    pub(super) fn list_test(&mut self, name: &str, outcome: TestOutcome) {
        let numbered = |number: usize| if number == 1 { name.to_owned() } else { format!("{name} #{number}") };
        // A binary search for the first free number, since a generated suite may give thousands of tests one name.
        let mut taken = 0;
        let mut free = 1;
        while self.tests.contains_key(&numbered(free)) {
            taken = free;
            free *= 2;
        }
        while free - taken > 1 {
            let middle = taken.midpoint(free);
            if self.tests.contains_key(&numbered(middle)) {
                taken = middle;
            } else {
                free = middle;
            }
        }
        self.tests.insert(numbered(free), outcome);
    }

    /// Counts failures that are not tests.
    pub(super) fn add_non_test_failures(&mut self, count: u32) {
        self.failed = self.failed.saturating_add(count);
        self.non_test_failures = self.non_test_failures.saturating_add(count);
    }

    pub(super) fn add_unloaded_file(&mut self, file: &str) {
        self.add_non_test_failures(1);
        self.unloaded_files.push(file.to_owned());
    }

    fn merge(&mut self, other: TestResults) {
        if self.runner.is_empty() {
            self.runner = other.runner;
        } else if !other.runner.is_empty() && !self.runner.split(" + ").any(|runner| runner == other.runner) {
            self.runner = format!("{} + {}", self.runner, other.runner);
        }
        self.passed = self.passed.saturating_add(other.passed);
        self.failed = self.failed.saturating_add(other.failed);
        self.skipped = self.skipped.saturating_add(other.skipped);
        self.non_test_failures = self.non_test_failures.saturating_add(other.non_test_failures);
        self.abandoned = self.abandoned.saturating_add(other.abandoned);
        self.is_partial |= other.is_partial;
        self.unloaded_files.extend(other.unloaded_files);
        for (name, outcome) in other.tests {
            self.list_test(&name, outcome);
        }
    }
}

impl fmt::Display for TestResults {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} passed", self.passed)?;
        if self.failed > 0 {
            write!(out, ", {} failed", self.failed)?;
        }
        if self.skipped > 0 {
            write!(out, ", {} skipped", self.skipped)?;
        }
        Ok(())
    }
}

/// The test's own name as its source spells it: the last part, without parameters or a duplicate's number.
pub fn short_name(name: &str) -> &str {
    let mut name = name;
    while let Some((rest, number)) = name.rsplit_once(" #")
        && is_number(number)
    {
        name = rest;
    }
    if name.ends_with(']') {
        // Parameters may hold `::` and brackets, and a folder may be called `[id]`. A title such as
        // `returns []` has a space before its bracket.
        let starts_parameters = |at: &usize| {
            let (before, after) = name.split_at(*at);
            let in_path = !before.contains("::") && after.contains("]/");
            !before.is_empty() && !before.ends_with([' ', ':', '/', '[']) && !in_path
        };
        if let Some(at) = name.match_indices('[').map(|(at, _)| at).find(starts_parameters) {
            name = &name[..at];
        }
    }
    name.rsplit("::").next().unwrap_or(name)
}

/// Adds up the runs. Returns `None` if there are none.
pub fn sum(runs: impl IntoIterator<Item = TestResults>) -> Option<TestResults> {
    runs.into_iter().reduce(|mut total, run| {
        total.merge(run);
        total
    })
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
