//! Collects the test results of one run of a proof, from whichever sources are the most reliable.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::command::{Command, Verbosity};
use super::hooks;
use super::reports::Reports;
use super::runners::{self, RUNNERS, TestRunner};
use super::test_results::{TestOutcome, TestResults, sum};

pub struct Collector {
    scratch: PathBuf,
    command: Command,
    env: Vec<(String, String)>,
    reports: Reports,
}

impl Collector {
    /// Call this before the command runs. `scratch` is an empty private folder for this one run, and `dir` is where
    /// the proof runs. `junit` is the path, relative to `dir`, of a report that the command writes.
    pub fn start(
        scratch: &Path,
        dir: &Path,
        command: &str,
        junit: Option<&str>,
        verbosity: Verbosity,
    ) -> Result<Collector> {
        let scratch = std::path::absolute(scratch).context("cannot find the folder for test results")?;
        let command = Command::new(dir, command, verbosity);
        let mut env = Vec::new();
        if !command.only_shows_text() {
            env = hooks::install(&scratch, &command).context("cannot write the hooks that list tests")?;
            if verbosity == Verbosity::MayAdd {
                env.extend(runners::verbose_env(&command));
            }
        }
        let reports = Reports::before_run(&command, junit);
        Ok(Collector { scratch, command, env, reports })
    }

    /// The variables to add to the proof's environment. Each value includes the user's own value of that variable.
    pub fn env(&self) -> Vec<(String, String)> {
        self.env.clone()
    }

    /// Call this after the command has run. `piped` is what it wrote into pipes, and `printed` is its stdout and then
    /// its stderr, without colours. Returns `None` if no known runner ran.
    pub fn finish(self, piped: &str, printed: &str) -> Result<Option<TestResults>> {
        let results = match self.reports.read_configured()? {
            Some(results) => Some(results),
            None if self.command.only_shows_text() => None,
            None => sum(self.runs_of_started_runners(piped, printed)?),
        };
        let Some(mut results) = results else { return Ok(None) };
        results.is_partial |= results.non_test_failures > 0 || results.abandoned > 0;
        make_names_relative(&mut results, &self.command.dir);
        Ok(Some(results))
    }

    /// Reads the results of one run from its output alone, for a command that runs many times.
    pub fn read_output_only(&self, printed: &str) -> Option<TestResults> {
        let mut runs = Vec::new();
        for runner in RUNNERS {
            if let Some(run) = self.read(runner, printed)
                && self.command.mentions(runner.programs)
            {
                runs.push(run);
            }
        }
        sum(runs)
    }

    /// A test may start another runner, or print a sample of one's output. So if any runner was recorded or
    /// is named in the command, the output of the others is ignored.
    fn runs_of_started_runners(&self, piped: &str, printed: &str) -> Result<Vec<TestResults>> {
        let piped = if self.command.only_pipes_text() { "" } else { piped };
        let mut recorded = hooks::read(&self.scratch);
        recorded.extend(self.reports.read_build_tools(&self.command, &[piped, printed])?);

        let mut runs = Vec::new();
        let mut unmentioned = Vec::new();
        for runner in RUNNERS {
            if recorded.iter().any(|run| run.runner == runner.name) {
                continue;
            }
            let Some(run) = self.read(runner, piped).or_else(|| self.read(runner, printed)) else { continue };
            if self.command.mentions(runner.programs) {
                runs.push(run);
            } else {
                unmentioned.push(run);
            }
        }
        recorded.extend(runs);
        Ok(if recorded.is_empty() { unmentioned } else { recorded })
    }

    fn read(&self, runner: &TestRunner, output: &str) -> Option<TestResults> {
        if !runner.markers.iter().any(|marker| output.contains(marker)) {
            return None;
        }
        let mut results = (runner.read)(output, &self.command)?;
        results.runner = runner.name.to_owned();
        if runners::is_cut(output) {
            // Whole runs may be missing, so neither the list of tests nor a missing summary means anything.
            results.is_partial = true;
            results.abandoned = 0;
            results.tests.retain(|_, outcome| *outcome == TestOutcome::Failed);
            if results.names_every_test() {
                // Only failed tests are left, and their list must not look complete.
                results.tests.clear();
            }
            if results.ran() == 0 && results.failed == 0 {
                return None;
            }
        }
        Some(results)
    }
}

/// Removes `dir` from the tests' names, which must be the same in every checkout.
fn make_names_relative(results: &mut TestResults, dir: &Path) {
    let mut folders: Vec<String> = [fs::canonicalize(dir), std::path::absolute(dir)]
        .into_iter()
        .flatten()
        .filter(|folder| folder.parent().is_some())
        .map(|folder| folder.to_string_lossy().trim_end_matches('/').to_owned())
        .collect();
    // The longest goes first, because on macOS the text /private/tmp/x contains /tmp/x.
    folders.sort_by_key(|folder| std::cmp::Reverse(folder.len()));
    let relative = |name: &str| {
        let mut name = name.to_owned();
        for folder in &folders {
            if let Some(rest) = name.strip_prefix(folder.as_str()).and_then(|rest| rest.strip_prefix('/')) {
                name = rest.to_owned();
            }
            // A short folder such as /app is as likely to be a route in a test's title.
            if folder.matches('/').count() > 1 {
                name = name.replace(&format!("{folder}/"), "").replace(folder.as_str(), ".");
            }
        }
        name
    };
    for (name, outcome) in std::mem::take(&mut results.tests) {
        results.list_test(&relative(&name), outcome);
    }
    for file in &mut results.unloaded_files {
        *file = relative(file);
    }
}
