//! Runs proofs in one folder. Proofs with the same command share one run, and those marked `parallel` run together.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::launcher::Launcher;
use super::results::{Collector, Verbosity};
use super::verdict::{CommandRun, missing_program};
use super::{MetricReading, Proof, ProofLocation, ProofResult, excerpt, items};
use crate::logs::Logs;
use crate::process::{Host, Output};
use crate::shell::{DecidedBy, InstrumentedScript};
use crate::{text, threads};

/// How many characters of a failure's output are journalled and shown to agents.
const EXCERPT_LENGTH: usize = 2500;
/// How many characters of a failure's output stay in memory for the finish line.
const OUTPUT_LENGTH: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct Prover<'a> {
    pub host: &'a Host,
    pub logs: Option<&'a Logs>,
    pub deadline: Option<Instant>,
    /// Called with the name of each command just before it runs.
    pub announce: &'a (dyn Fn(&str) + Sync),
}

impl<'a> Prover<'a> {
    /// Returns the results in the order of `proofs`.
    pub fn prove(&self, proofs: &[&Proof], location: ProofLocation) -> Result<Vec<Arc<ProofResult>>> {
        let mut groups: Vec<Vec<&Proof>> = Vec::new();
        for proof in proofs {
            match groups.iter_mut().find(|group| group[0].info.script() == proof.info.script()) {
                Some(group) => group.push(proof),
                None => groups.push(vec![proof]),
            }
        }
        let (parallel, serial): (Vec<_>, Vec<_>) = groups.iter().partition(|group| group[0].parallel);
        let mut results = threads::parallel_map(&parallel, parallel.len(), |group| self.prove_group(group, location))?;
        for group in serial {
            results.push(self.prove_group(group, location)?);
        }
        let mut results: Vec<_> = results.into_iter().flatten().map(Arc::new).collect();
        sort_like(&mut results, proofs);
        Ok(results)
    }

    /// Runs another command, such as a fixer or `setup`, in the same way as a proof's.
    pub fn run(&self, command: &str, time_limit: Duration, location: ProofLocation) -> Result<Output> {
        self.launcher(location).run(command, time_limit)
    }

    fn launcher(&self, location: ProofLocation<'a>) -> Launcher<'a> {
        Launcher { host: self.host, location, deadline: self.deadline }
    }

    /// Runs the command that these proofs share, and judges the run by each proof's condition.
    fn prove_group(&self, group: &[&Proof], location: ProofLocation) -> Result<Vec<ProofResult>> {
        let Some(first) = group.first() else { return Ok(Vec::new()) };
        (self.announce)(&first.info.name);
        if first.info.list_command.is_some() {
            return Ok(vec![items::prove(self.launcher(location), first)?]);
        }
        let command = &first.info.command;
        let reads_output = group.iter().any(|proof| proof.expect.reads_output());
        let instrumented =
            InstrumentedScript::new(command, if reads_output { DecidedBy::Output } else { DecidedBy::ExitCode });
        let scratch = self.launcher(location).scratch_dir()?;
        let mut env = location.env.to_vec();
        let collector = if instrumented.runs_code || first.junit.is_some() {
            let verbosity = if reads_output { Verbosity::AsWritten } else { Verbosity::MayAdd };
            let collector = Collector::start(scratch.path(), location.dir, command, first.junit.as_deref(), verbosity)?;
            env.extend(collector_env(&collector, location));
            Some(collector)
        } else {
            None
        };

        let started = Instant::now();
        let output = self.run(
            &instrumented.prepare(scratch.path())?,
            first.time_limit,
            ProofLocation { env: &env, ..location },
        )?;
        let ms = started.elapsed().as_millis() as u64;

        let printed = self.host.secrets.redact_owned(output.text());
        let piped = self.host.secrets.redact(&instrumented.piped_output(scratch.path()));
        let tests = match collector {
            Some(collector) => collector.finish(&piped, &printed).map_err(|error| format!("{error:#}")),
            None => Ok(None),
        };
        let hidden_failure = instrumented.hidden_failure(scratch.path()).map_err(|error| format!("{error:#}"));
        let run = CommandRun {
            instrumented: &instrumented,
            output: &output,
            hidden_failure,
            tests,
            time_limit: first.time_limit,
        };
        let log = match self.logs {
            Some(logs) if !printed.is_empty() => logs.save(&first.info.name, &printed),
            _ => String::new(),
        };
        Ok(group
            .iter()
            .map(|proof| ProofResult { ms, log: log.clone(), ..self.judge(proof, &run, &printed) })
            .collect())
    }

    /// `printed` is the run's output without secrets.
    fn judge(&self, proof: &Proof, run: &CommandRun, printed: &str) -> ProofResult {
        let condition = proof.condition();
        let number = condition
            .metric_value(&run.output.pieces())
            .map(|value| MetricReading { value, is_valid: run.verdict(&condition.with_bounds_at(value)).is_ok() });
        let verdict = run.verdict(&condition);
        let mut result = ProofResult {
            id: proof.info.id.clone(),
            passed: verdict.is_ok(),
            exit: run.exit_code_to_report(),
            test_results: run.test_results().cloned(),
            number,
            output: Some("".into()),
            ..ProofResult::default()
        };
        if !result.passed || proof.expect.free_words().is_some() {
            result.excerpt = excerpt::shorten(printed, EXCERPT_LENGTH);
        }
        let Err(why) = verdict else { return result };

        result.output = Some(text::clip(printed, OUTPUT_LENGTH).into());
        result.why = text::one_line(&self.host.secrets.redact(&why), 300);
        result.signature = format!("{}-{}", excerpt::signature(printed), result.exit.unwrap_or_default());
        result.sandbox_denial.clone_from(&run.output.denial);
        let ran_tests = result.test_results.is_some();
        if let Some(number) = number {
            if proof.info.is_relative() && proof.baseline.is_none() {
                result.why = format!("the number is {}, and the target is relative to it", text::rounded(number.value));
            }
            if result.exit_to_tolerate().is_some() && !ran_tests {
                result.why += &format!("; the number is {}", text::rounded(number.value));
                if condition.accepts(number.value) {
                    result.why += ". If only the number matters, add `any exit code` to the condition";
                }
            }
        } else {
            result.gap = condition.distance_to_number(&run.output.stdout);
        }
        if proof.info.is_check && !ran_tests {
            result.missing_program = missing_program(&proof.info.command, result.exit, printed);
        }
        result
    }
}

/// Puts the results in the order of their proofs.
pub fn sort_like(results: &mut [Arc<ProofResult>], proofs: &[&Proof]) {
    results.sort_by_key(|result| proofs.iter().position(|proof| proof.info.id == result.id));
}

/// The collector's variables include the user's own values. In a copy, those must not point into the work tree.
fn collector_env(collector: &Collector, location: ProofLocation) -> Vec<(String, String)> {
    let mut env = collector.env();
    if let Some(copy) = location.copy {
        for (_, value) in &mut env {
            *value = copy.redirect.text(value);
        }
    }
    env
}
