//! Runs proofs in one folder: each command once, and those marked `parallel` together.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::census::Census;
use super::{Proof, excerpt};
use crate::logs::Logs;
use crate::process::{Ending, Host, Job, Output, masked_exit, unmasked};
use crate::text;

/// How much of a failure's output is journalled and shown to agents.
const EXCERPT: usize = 2500;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProofResult {
    pub id: String,
    pub passed: bool,
    pub exit: Option<i32>,
    pub ms: u64,
    /// Why it did not pass.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub why: String,
    /// The telling part of the output, kept for a failure or for a verifier to judge.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub excerpt: String,
    /// Equal for the same failure.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub signature: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub census: Option<Census>,
    /// The line that says that a check's program is not installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<String>,
    /// The name of the whole output in the goal's logs.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub log: String,
    /// The failure names visidog's own files, so it may be theirs and not the project's.
    #[serde(skip)]
    pub blames_runner: bool,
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
            match groups.iter_mut().find(|group| group[0].label.command == proof.label.command) {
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
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let mut job = Job { limit: Some(left.map_or(limit, |left| left.min(limit))), ..Job::shell(command, site.dir) };
        // Python would miss an edit of the same size made within a second of its cached bytecode.
        job.env.push(("PYTHONDONTWRITEBYTECODE".into(), "1".into()));
        job.env.extend_from_slice(site.env);
        let output = self.host.run(&job)?;
        let past_deadline = output.ending == Ending::TimedOut && left.is_some_and(|left| left < limit);
        if past_deadline || self.host.stop.reason().is_some() {
            return Err(Interrupted.into());
        }
        Ok(output)
    }

    /// Proofs that share a command.
    fn run_group(&self, group: &[&Proof], site: Site) -> Result<Vec<ProofResult>> {
        let Some(first) = group.first() else { return Ok(Vec::new()) };
        (self.announce)(&first.label.name);
        let mut env = site.env.to_vec();
        if group.iter().all(|proof| !proof.expect.reads_output()) {
            env.extend(verbose_go(&first.label.command, site.dir));
        }
        let report = first.junit.as_ref().map(|path| site.dir.join(path));
        let written_at = || report.as_ref().and_then(|path| std::fs::metadata(path).ok()?.modified().ok());
        let (started, stale): (Instant, Option<SystemTime>) = (Instant::now(), written_at());
        let output = self.run(&unmasked(&first.label.command), first.limit, Site { env: &env, ..site })?;
        let ms = started.elapsed().as_millis() as u64;

        let printed = self.host.secrets.redact(&output.text());
        let census = match &report {
            Some(path) if written_at() != stale => {
                std::fs::read_to_string(path).ok().and_then(|xml| Census::from_junit(&xml).ok())
            }
            _ => Census::read(&printed),
        };
        let log = self
            .logs
            .filter(|_| !printed.is_empty())
            .map(|logs| logs.save(&first.label.name, &printed))
            .unwrap_or_default();
        let exit = if let Ending::Exited(code) = output.ending { Some(code) } else { None };
        let exit = exit.map(|code| masked_exit(&output.stderr).unwrap_or(code));

        let judge = |proof: &&Proof| {
            let verdict = match exit {
                Some(code) => proof.expect.judge(code, &output.kept()),
                None => Err(format!("timed out after {}", humantime::format_duration(proof.limit))),
            };
            let mut result = ProofResult {
                id: proof.label.id.clone(),
                passed: verdict.is_ok(),
                exit,
                ms,
                census: census.clone(),
                log: log.clone(),
                ..ProofResult::default()
            };
            if !result.passed || proof.expect.free_words().is_some() {
                result.excerpt = excerpt::telling(&printed, EXCERPT);
            }
            if let Err(why) = verdict {
                result.why = text::one_line(&self.host.secrets.redact(&why), 300);
                result.signature = excerpt::signature(&format!("{exit:?}\n{printed}"));
                result.missing = missing_program(&proof.label.command, exit, &printed)
                    .filter(|_| proof.label.is_check && census.is_none());
                result.blames_runner =
                    ["goals/", "GOAL.md", "goal.config.yml", ".git/visidog"].iter().any(|name| printed.contains(name));
            }
            result
        };
        Ok(group.iter().map(judge).collect())
    }
}

/// Only with `-v` does `go test` name its tests, and so show that any ran.
fn verbose_go(command: &str, dir: &Path) -> Option<(String, String)> {
    let in_module = || ["go.mod", "go.work"].iter().any(|name| dir.join(name).exists());
    let flags = std::env::var("GOFLAGS").unwrap_or_default();
    (command.contains("go test") || in_module())
        .then(|| ("GOFLAGS".to_owned(), format!("{flags} -v").trim().to_owned()))
}

/// A script of the project that doesn't exist yet is work to do, not a missing tool.
fn missing_program(command: &str, exit: Option<i32>, output: &str) -> Option<String> {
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
