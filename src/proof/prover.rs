//! Runs proofs in one folder: each command once, and those marked `parallel` together.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::results::{Collector, TestResults, Verbosity};
use super::{ItemResults, Proof, excerpt};
use crate::contract::Expectation;
use crate::error::{OrUserError, UserError};
use crate::ids::ProofId;
use crate::logs::Logs;
use crate::process::{Ending, Host, Job, Output, Sandbox};
use crate::shell::{Fault, Verdict, Watched};
use crate::text;
use crate::workspace::{Checkout, Environment};

/// How much of a failure's output is journalled and shown to agents.
const EXCERPT: usize = 2500;
const OUTPUT_KEPT: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct ProofResult {
    pub id: ProofId,
    pub passed: bool,
    pub exit: Option<i32>,
    pub ms: u64,
    /// Why it did not pass.
    pub why: String,
    /// The telling part of the output, kept for a failure or for a verifier to judge.
    pub excerpt: String,
    /// Equal for the same failure.
    pub signature: String,
    pub census: Option<TestResults>,
    /// The line that says that a check's program is not installed.
    pub missing: Option<String>,
    /// How far the number that it printed is from the exact one that is asked for.
    pub gap: Option<f64>,
    /// Present if its condition is a bound, and it gave a number.
    pub number: Option<Number>,
    /// For a work list. The journal keeps these beside the result.
    pub items: Option<Arc<ItemResults>>,
    /// What the sandbox denied it, and how to allow that.
    pub denial: Option<String>,
    /// It never ran, because `setup` failed.
    pub is_setup_failure: bool,
    /// The name of the whole output in the goal's logs.
    pub log: String,
    /// What a failed proof printed, or nothing for one that passed. Like the names of its tests, it is absent
    /// from a result that has been through the journal.
    pub output: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    pub value: f64,
    /// All of the condition holds, except perhaps the bound.
    pub is_sound: bool,
}

impl ProofResult {
    /// The number, if it can be compared with others. A linter exits non-zero for as long as it counts any error,
    /// so the code that it gave at the baseline is tolerated.
    pub fn value(&self, tolerated_exit: Option<i32>) -> Option<f64> {
        let number = self.number?;
        (number.is_sound || tolerated_exit.is_some() && self.exit == tolerated_exit).then_some(number.value)
    }

    /// The exit code that [`Self::value`] should tolerate, if this is the baseline's result.
    pub fn exit_to_tolerate(&self) -> Option<i32> {
        self.exit.filter(|exit| (1..124).contains(exit) && self.number.is_some_and(|number| !number.is_sound))
    }

    /// The same run, judged by what repeated runs have shown of its number.
    pub fn with_number(&self, value: f64, verdict: Result<(), String>) -> ProofResult {
        let number = self.number.map(|number| Number { value, ..number });
        ProofResult { passed: verdict.is_ok(), why: verdict.err().unwrap_or_default(), number, ..self.clone() }
    }

    /// Without what only the finish line needs, and a long run could not keep for every tree.
    pub fn without_details(&self) -> ProofResult {
        let counts = |tests: &TestResults| TestResults {
            tests: Default::default(),
            unloaded_files: Vec::new(),
            ..tests.clone()
        };
        ProofResult { output: None, items: None, census: self.census.as_ref().map(counts), ..self.clone() }
    }
}

/// The run was stopped or ran out of time, so there is no result.
#[derive(Debug)]
pub struct Interrupted;

impl std::error::Error for Interrupted {}

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("interrupted")
    }
}

/// Where commands run.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub dir: &'a Path,
    pub env: &'a [(String, String)],
    /// Present if `dir` is in a copy of the project.
    pub copy: Option<&'a Environment>,
}

impl<'a> Site<'a> {
    pub fn in_work_tree(dir: &'a Path, env: &'a [(String, String)]) -> Self {
        Site { dir, env, copy: None }
    }

    pub fn sandbox(&self, host: &Host) -> Option<Sandbox> {
        let usual = host.sandbox.as_ref()?;
        Some(self.copy.map_or_else(|| usual.clone(), |copy| copy.isolation.confine(usual)))
    }
}

impl<'a> From<&'a Checkout> for Site<'a> {
    fn from(checkout: &'a Checkout) -> Self {
        Site { dir: &checkout.dir, env: &checkout.environment.variables, copy: Some(&checkout.environment) }
    }
}

#[derive(Clone, Copy)]
pub struct Prover<'a> {
    pub host: &'a Host,
    pub logs: Option<&'a Logs>,
    pub deadline: Option<Instant>,
    /// Told the name of what is about to run.
    pub announce: &'a (dyn Fn(&str) + Sync),
}

impl Prover<'_> {
    /// The results, in the order of `proofs`.
    pub fn prove(&self, proofs: &[&Proof], site: Site) -> Result<Vec<Arc<ProofResult>>> {
        let mut groups: Vec<Vec<&Proof>> = Vec::new();
        for proof in proofs {
            match groups.iter_mut().find(|group| group[0].label.script() == proof.label.script()) {
                Some(group) => group.push(proof),
                None => groups.push(vec![proof]),
            }
        }
        let (together, alone): (Vec<_>, Vec<_>) = groups.iter().partition(|group| group[0].parallel);
        let mut results = crate::threads::side_by_side(&together, together.len(), |group| self.run_group(group, site))?;
        for group in alone {
            results.push(self.run_group(group, site)?);
        }
        let mut results: Vec<_> = results.into_iter().flatten().map(Arc::new).collect();
        results.sort_by_key(|result| proofs.iter().position(|proof| proof.label.id == result.id));
        Ok(results)
    }

    /// Runs a command as a proof's is run. Fixers and `setup` use it too.
    pub fn run(&self, command: &str, limit: Duration, site: Site) -> Result<Output> {
        self.supervise(Job { limit: Some(limit), ..Job::shell(command, site.dir) }, site, |host, job| host.run(&job))
    }

    /// Gives `job` the site's variables and sandbox and the run's deadline, and has `start` run it.
    pub(super) fn supervise(
        &self,
        mut job: Job,
        site: Site,
        start: impl FnOnce(&Host, Job) -> Result<Output>,
    ) -> Result<Output> {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let is_cut_short = left.is_some_and(|left| job.limit.is_none_or(|limit| left < limit));
        if is_cut_short {
            job.limit = left;
        }
        // Python would miss an edit of the same size made within a second of its cached bytecode.
        job.env.push(("PYTHONDONTWRITEBYTECODE".into(), "1".into()));
        job.env.extend_from_slice(site.env);
        let output = start(&Host { sandbox: site.sandbox(self.host), ..self.host.clone() }, job)?;
        if output.ending == Ending::TimedOut && is_cut_short || self.host.stop.reason().is_some() {
            return Err(Interrupted.into());
        }
        Ok(output)
    }

    pub(super) fn scratch(&self) -> Result<tempfile::TempDir> {
        self.host
            .scratch()
            .or_user_error(|| UserError::new("cannot make a temporary folder", "set TMPDIR to a writable folder"))
    }

    /// Proofs that share a command.
    fn run_group(&self, group: &[&Proof], site: Site) -> Result<Vec<ProofResult>> {
        let Some(first) = group.first() else { return Ok(Vec::new()) };
        (self.announce)(&first.label.name);
        if first.label.items.is_some() {
            return Ok(vec![self.prove_items(first, site)?]);
        }
        let command = &first.label.command;
        let reads_output = group.iter().any(|proof| proof.expect.reads_output());
        let watched = Watched::new(command, if reads_output { Verdict::Output } else { Verdict::ExitCode });
        let scratch = self.scratch()?;
        let verbosity = if reads_output { Verbosity::AsWritten } else { Verbosity::MayAdd };
        let collector = (watched.runs_code || first.junit.is_some())
            .then(|| Collector::start(scratch.path(), site.dir, command, first.junit.as_deref(), verbosity))
            .transpose()?;
        // These extend the user's own values, which may name the work tree.
        let in_site = |(name, value): (String, String)| {
            (name, site.copy.map_or(value.clone(), |copy| copy.redirect.text(&value)))
        };
        let env = [site.env.to_vec(), collector.iter().flat_map(Collector::env).map(in_site).collect()].concat();

        let started = Instant::now();
        let output = self.run(&watched.script(scratch.path())?, first.limit, Site { env: &env, ..site })?;
        let ms = started.elapsed().as_millis() as u64;

        let printed = self.host.secrets.redact_owned(output.text());
        let piped = self.host.secrets.redact(&watched.piped(scratch.path()));
        let tests = collector.map_or(Ok(None), |collector| collector.finish(&piped, &printed));
        let fault = watched.fault(scratch.path());
        let log = match self.logs {
            Some(logs) if !printed.is_empty() => logs.save(&first.label.name, &printed),
            _ => String::new(),
        };
        let own_exit = if let Ending::Exited(code) = output.ending { Some(code) } else { None };
        let hidden_exit = fault.as_ref().ok().and_then(Option::as_ref).map(|fault| fault.exit);
        let census = tests.as_ref().ok().cloned().flatten();

        let verdict = |condition: &Expectation| {
            let fault = fault.as_ref().map_err(|error| format!("{error:#}"))?.as_ref();
            let tests = tests.as_ref().map(Option::as_ref).map_err(|error| format!("{error:#}"));
            Run { watched: &watched, output: &output, fault, tests, limit: first.limit }.verdict(condition)
        };
        let judge = |proof: &&Proof| {
            let condition = proof.condition();
            let number = condition
                .value(&output.kept())
                .map(|value| Number { value, is_sound: verdict(&condition.moved_to(value)).is_ok() });
            let verdict = verdict(&condition);
            let mut result = ProofResult {
                id: proof.label.id.clone(),
                passed: verdict.is_ok(),
                exit: own_exit.map(|own| hidden_exit.unwrap_or(own)),
                ms,
                census: census.clone(),
                number,
                log: log.clone(),
                output: Some(if verdict.is_ok() { "".into() } else { text::clip(&printed, OUTPUT_KEPT).into() }),
                ..ProofResult::default()
            };
            if !result.passed || proof.expect.free_words().is_some() {
                result.excerpt = excerpt::telling(&printed, EXCERPT);
            }
            if let Err(why) = verdict {
                result.why = text::one_line(&self.host.secrets.redact(&why), 300);
                result.signature = format!("{}-{}", excerpt::signature(&printed), result.exit.unwrap_or_default());
                result.gap = condition.gap(&output.stdout).filter(|_| number.is_none());
                if proof.label.is_relative() && proof.baseline.is_none() {
                    result.why = match number {
                        Some(number) => format!("it gives {}, and has no baseline yet", text::figure(number.value)),
                        None => result.why,
                    };
                }
                let meets_bound = number.is_some_and(|number| condition.accepts(number.value));
                if meets_bound && result.exit_to_tolerate().is_some() && census.is_none() {
                    result.why += ". If only the number matters, add `any exit code` to the condition";
                }
                result.denial.clone_from(&output.denial);
                if proof.label.is_check && census.is_none() {
                    result.missing = missing_program(&proof.label.command, result.exit, &printed);
                }
            }
            result
        };
        Ok(group.iter().map(judge).collect())
    }
}

/// All that is known of one run of a proof's command.
pub(super) struct Run<'a> {
    pub watched: &'a Watched<'a>,
    pub output: &'a Output,
    pub fault: Option<&'a Fault>,
    pub tests: Result<Option<&'a TestResults>, String>,
    pub limit: Duration,
}

impl Run<'_> {
    /// Passes, or says why not.
    pub fn verdict(self, condition: &Expectation) -> Result<(), String> {
        let Ending::Exited(exit) = self.output.ending else {
            return Err(format!("timed out after {}", humantime::format_duration(self.limit)));
        };
        // A hidden failure says more than the exit code that followed it.
        if let Some(fault) = self.fault.filter(|fault| fault.exit != exit) {
            return Err(fault.why.clone());
        }
        condition.judge(exit, &self.output.kept())?;
        if self.watched.negates {
            condition.ran_properly(&self.output.stderr)?;
        }
        if let Some(tests) = self.tests? {
            shows_success(tests, self.watched.negates_code || condition.allows_failure())?;
        }
        self.fault.map_or(Ok(()), |fault| Err(fault.why.clone()))
    }
}

/// A test run must have run a test, and must agree with its exit code.
fn shows_success(tests: &TestResults, may_fail: bool) -> Result<(), String> {
    if tests.failed > 0 {
        return if may_fail { Ok(()) } else { Err(format!("its exit code hides failing tests: {tests}")) };
    }
    if tests.abandoned > 0 {
        return Err("its tests began, and something ended the process before they reported a result".into());
    }
    match (tests.ran(), tests.skipped) {
        (0, 0) => Err("it ran no test".into()),
        (0, _) => Err("every test was skipped".into()),
        _ => Ok(()),
    }
}

/// A script of the project that doesn't exist yet is work to do, not a missing tool.
pub(super) fn missing_program(command: &str, exit: Option<i32>, output: &str) -> Option<String> {
    let says_so = |line: &&str| {
        let module = line
            .split_once(": No module named ")
            .is_some_and(|(python, name)| python.contains("python") && command.contains(&format!("-m {name}")));
        let unknown = exit == Some(127)
            && line.ends_with("not found")
            && !line.rsplit(": ").nth(1).is_some_and(|name| name.contains('/'));
        let in_make = output.contains("Error 127")
            && line.starts_with("make: ")
            && !line.contains('/')
            && line.ends_with("No such file or directory");
        module
            || unknown
            || in_make
            || line.starts_with("error: no such command:")
            || line.contains("is not installed for the toolchain")
    };
    output.lines().take(200).find(says_so).map(|line| text::one_line(line, 200))
}
