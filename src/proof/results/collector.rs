//! Prepares one run of a proof, and then decides which of its sources to believe.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::command::Command;
use super::reports::Reports;
use super::runners::{self, RUNNERS, Runner};
use super::{Outcome, TestResults, hooks, sum};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verbosity {
    /// The proof's output is being judged, so it must not change.
    AsWritten,
    /// A runner may be asked to print its tests' names.
    MayAdd,
}

pub struct Collector {
    scratch: PathBuf,
    command: Command,
    env: Vec<(String, String)>,
    reports: Reports,
}

impl Collector {
    /// `scratch` is an empty private folder for this one run, `dir` is where the proof runs, and `junit` is the
    /// path from there of a report that the command writes.
    pub fn start(
        scratch: &Path,
        dir: &Path,
        command: &str,
        junit: Option<&str>,
        verbosity: Verbosity,
    ) -> Result<Collector> {
        let scratch = std::path::absolute(scratch).context("could not find the folder for test results")?;
        let command = Command::new(dir, command, verbosity);
        let mut env = Vec::new();
        if !command.only_shows_text() {
            env = hooks::install(&scratch, &command).context("could not write the hooks that list tests")?;
            if verbosity == Verbosity::MayAdd {
                env.extend(runners::verbose_env(&command));
            }
        }
        let reports = Reports::before_run(&command, junit);
        Ok(Collector { scratch, command, env, reports })
    }

    /// To add to the proof's environment. Each value includes the user's own.
    pub fn env(&self) -> Vec<(String, String)> {
        self.env.clone()
    }

    /// `piped` is what commands wrote into pipes. `printed` is stdout and then stderr, without colours.
    /// `None` means that no known runner ran.
    pub fn finish(self, piped: &str, printed: &str) -> Result<Option<TestResults>> {
        let results = match self.reports.configured()? {
            Some(results) => Some(results),
            None if self.command.only_shows_text() => None,
            None => sum(self.outer_runs(piped, printed)?),
        };
        Ok(results.map(|mut results| {
            results.partial |= results.unloaded > 0 || results.abandoned > 0;
            remove_folder(&mut results, &self.command.dir);
            results
        }))
    }

    /// The tests that this output shows, when the command runs many times. Only `finish` reads hooks and reports.
    pub fn printed_by(&self, printed: &str) -> Option<TestResults> {
        let asked = RUNNERS.iter().filter_map(|runner| Some((runner, self.read(runner, printed)?)));
        sum(asked.filter(|(runner, _)| self.command.mentions(runner.programs)).map(|(_, run)| run))
    }

    /// A test may start another runner, or print a sample of one's output. So where several seem to have run, only
    /// those count that the command asks for.
    fn outer_runs(&self, piped: &str, printed: &str) -> Result<Vec<TestResults>> {
        let piped = if self.command.only_pipes_text() { "" } else { piped };
        let mut recorded = hooks::read(&self.scratch);
        recorded.extend(self.reports.of_build_tools(&self.command, &[piped, printed])?);

        let mut runs = Vec::new();
        let mut unasked = Vec::new();
        for runner in RUNNERS {
            if recorded.iter().any(|run| run.runner == runner.name) {
                continue;
            }
            let Some(run) = self.read(runner, piped).or_else(|| self.read(runner, printed)) else { continue };
            if self.command.mentions(runner.programs) {
                runs.push(run);
            } else {
                unasked.push(run);
            }
        }
        recorded.extend(runs);
        Ok(if recorded.is_empty() { unasked } else { recorded })
    }

    fn read(&self, runner: &Runner, output: &str) -> Option<TestResults> {
        if !runner.signs.iter().any(|sign| output.contains(sign)) {
            return None;
        }
        let mut results = (runner.read)(output, &self.command)?;
        results.runner = runner.name.to_owned();
        if runners::is_cut(output) {
            // Whole runs may be missing, so neither the list of tests nor a missing summary means anything.
            results.partial = true;
            results.abandoned = 0;
            results.tests.retain(|_, outcome| *outcome == Outcome::Failed);
            if results.is_named() {
                results.tests.clear();
            }
            if results.ran() == 0 && results.failed == 0 {
                return None;
            }
        }
        Some(results)
    }
}

/// Names must be the same in every checkout.
fn remove_folder(results: &mut TestResults, dir: &Path) {
    let mut folders: Vec<String> = [fs::canonicalize(dir), std::path::absolute(dir)]
        .into_iter()
        .flatten()
        .filter(|folder| folder.parent().is_some())
        .map(|folder| folder.to_string_lossy().trim_end_matches('/').to_owned())
        .collect();
    // On macOS, /private/tmp/x holds /tmp/x.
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
