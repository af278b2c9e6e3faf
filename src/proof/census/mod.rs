//! Counts the tests in a runner's output. A runner is one file with a `Reader`, listed in `READERS`.

mod cargo;
mod go;
mod jest;
mod junit;
mod mocha;
mod nextest;
mod node;
mod pytest;
mod shortfall;
mod surefire;
mod unittest;
mod vitest;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use shortfall::{Allowance, shortfall};

const READERS: &[Reader] = &[
    pytest::READER,
    unittest::READER,
    node::READER,
    jest::READER,
    vitest::READER,
    mocha::READER,
    cargo::READER,
    nextest::READER,
    go::READER,
    surefire::READER,
];

/// A census is journalled for every run of a proof, so it names only this many files.
const MOST_NAMES: usize = 40;

struct Reader {
    name: &'static str,
    /// Output that holds none of these is not this runner's, and is not read line by line.
    signs: &'static [&'static str],
    /// Adds up every run of this runner in the output.
    read: fn(&str) -> Option<Census>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Census {
    /// The runners that were recognised, such as `pytest` or `cargo test + jest`.
    pub runner: String,
    pub passed: u32,
    /// Errors too.
    pub failed: u32,
    /// Ignored, deselected, todo and expected failures too.
    pub skipped: u32,
    /// The runner did not get through every test: it could not build or collect some, stopped at
    /// the first failure, or was cut off before its summary.
    pub partial: bool,
    /// How many of `failed` are whole files or packages that could not be loaded.
    #[serde(skip_serializing_if = "is_zero")]
    pub unloaded: u32,
    /// Test processes that began and never reported a result.
    #[serde(skip_serializing_if = "is_zero")]
    pub abandoned: u32,
    /// How many of `passed` are files that exited 0 without reporting a test, as node:test counts them.
    #[serde(skip_serializing_if = "is_zero")]
    pub silent: u32,
    /// The names of the first of those files, without their folders.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub silent_files: Vec<String>,
}

impl Census {
    /// `None` when the output is no known runner's.
    pub fn read(output: &str) -> Option<Census> {
        let likely = READERS.iter().filter(|reader| reader.signs.iter().any(|sign| output.contains(sign)));
        let counted = likely.filter_map(|reader| Some(Census { runner: reader.name.into(), ..(reader.read)(output)? }));
        let mut census = sum(counted)?;
        census.partial |= census.unloaded > 0 || census.abandoned > 0;
        Some(census)
    }

    pub fn from_junit(xml: &str) -> anyhow::Result<Census> {
        junit::read(xml)
    }

    pub fn ran(&self) -> u32 {
        self.passed.saturating_add(self.failed)
    }

    fn plus(mut self, other: Census) -> Census {
        if !other.runner.is_empty() {
            self.runner = format!("{} + {}", self.runner, other.runner);
        }
        self.passed = self.passed.saturating_add(other.passed);
        self.failed = self.failed.saturating_add(other.failed);
        self.skipped = self.skipped.saturating_add(other.skipped);
        self.unloaded = self.unloaded.saturating_add(other.unloaded);
        self.abandoned = self.abandoned.saturating_add(other.abandoned);
        self.silent = self.silent.saturating_add(other.silent);
        self.silent_files.extend(other.silent_files);
        self.silent_files.truncate(MOST_NAMES);
        self.partial |= other.partial;
        self
    }

    /// From a summary such as `1 failed, 2 passed`, given a runner's words for each outcome.
    fn from_summary(summary: &str, passed: &[&str], failed: &[&str], skipped: &[&str]) -> Census {
        let (passed, failed, skipped) = (tally(summary, passed), tally(summary, failed), tally(summary, skipped));
        Census { passed, failed, skipped, ..Census::default() }
    }

    /// Files that failed before any test of theirs was known.
    fn not_loaded(files: u32) -> Census {
        Census { failed: files, unloaded: files, ..Census::default() }
    }
}

impl fmt::Display for Census {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} passed", self.passed)?;
        [(self.failed, "failed"), (self.skipped, "skipped")]
            .iter()
            .filter(|(number, _)| *number > 0)
            .try_for_each(|(number, outcome)| write!(out, ", {number} {outcome}"))
    }
}

fn sum(parts: impl IntoIterator<Item = Census>) -> Option<Census> {
    parts.into_iter().reduce(Census::plus)
}

/// The total of the numbers that stand before one of `labels` in a list such as `1 failed | 2 passed (3)`.
fn tally(summary: &str, labels: &[&str]) -> u32 {
    let entries = summary.split([',', ';', '|', '(', ')']).filter_map(|entry| entry.trim().split_once(' '));
    entries
        .filter(|(_, label)| labels.contains(label))
        .filter_map(|(number, _)| number.parse().ok())
        .fold(0, u32::saturating_add)
}

fn count_lines(output: &str, wanted: impl Fn(&str) -> bool) -> u32 {
    output.lines().filter(|line| wanted(line)).count().try_into().unwrap_or(u32::MAX)
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

#[cfg(test)]
mod tests;
