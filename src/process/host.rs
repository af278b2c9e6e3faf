//! Starts jobs under a supervisor, with the sandbox and the environment that one invocation gives them all.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::ops::ControlFlow;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Child;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::capture::{Captures, OnLine};
use super::descendants::kill_marked;
use super::each::{ItemScript, ItemSplitter};
use super::environment::GIT_LOCATION_VARIABLES;
use super::job::{Job, JobEnding, Output};
use super::monitor::monitor;
use super::sandbox::{Denials, Sandbox, find_denial};
use super::secrets::Secrets;
use super::spare::{self, IdleSupervisor};
use super::stop::StopSignal;
use super::supervisor::{self, JobRequest};

/// Runs jobs, and holds what all the jobs of one invocation share.
#[derive(Clone, Debug)]
pub struct Host {
    pub stop: StopSignal,
    pub secrets: Secrets,
    /// Each supervisor holds a shared lock on this file, so that the next runner can wait for them.
    pub jobs_lock: Option<PathBuf>,
    /// The default sandbox. `None` if it is turned off, or the system has no mechanism.
    pub sandbox: Option<Sandbox>,
    /// Variables for every job, which keep git from pushing and let tools work in the sandbox.
    pub env: Vec<(String, String)>,
    /// What the sandbox has denied to proofs, fixers and hooks that then failed.
    pub denials: Denials,
    /// The path of each temporary folder starts with this, so that one left by a crash can be found and removed.
    pub scratch_path_prefix: PathBuf,
}

impl Host {
    /// The same without the sandbox, for the runner's own pushes and signatures. Those need the user's keys, and run
    /// no agent's work.
    pub fn unconfined(&self) -> Host {
        Host { sandbox: None, env: Vec::new(), ..self.clone() }
    }

    pub fn run(&self, job: &Job) -> Result<Output> {
        self.run_to_end(job, None)
    }

    /// Like [`Self::run`], but also hands each line of output to `on_line`, which may end the job early.
    pub fn stream(&self, job: &Job, on_line: OnLine) -> Result<Output> {
        self.run_to_end(job, Some(on_line))
    }

    /// Runs a script for each item, and hands each item's output to `on_output`, in order. `job` gives the folder,
    /// the variables and the overall limit.
    ///
    /// If an item hangs or ends the whole job, it is reported as failed, and the later items are not run.
    pub fn run_each(
        &self,
        job: Job,
        each: &ItemScript,
        items: &[&str],
        on_output: &mut dyn FnMut(Output),
    ) -> Result<Output> {
        let mut splitter = ItemSplitter::new();
        let job = each.looping_job(job, items, splitter.marker());
        let mut reported = 0;
        let whole = self.stream(&job, &mut |pipe, line| {
            if let Some(item) = splitter.push_line(pipe, line) {
                on_output(self.output_of(&job, item.ending, item.captures));
                reported += 1;
                return ControlFlow::Continue(());
            }
            if splitter.item_duration() > each.time_limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;

        if reported < items.len() {
            let item = splitter.into_interrupted_item(whole.ending);
            on_output(self.output_of(&job, item.ending, item.captures));
        }
        Ok(whole)
    }

    /// Makes a private temporary folder, which the next runner removes if this one is killed.
    pub fn scratch_dir(&self) -> std::io::Result<TempDir> {
        let (Some(parent), Some(prefix)) = (self.scratch_path_prefix.parent(), self.scratch_path_prefix.file_name())
        else {
            return tempfile::tempdir();
        };
        tempfile::Builder::new().prefix(prefix).permissions(PermissionsExt::from_mode(0o700)).tempdir_in(parent)
    }

    fn sandbox_for<'a>(&'a self, job: &'a Job) -> Option<&'a Sandbox> {
        job.sandbox.as_ref().or(self.sandbox.as_ref())
    }

    fn run_to_end(&self, job: &Job, on_line: Option<OnLine>) -> Result<Output> {
        let name = job.argv.first().map_or("", String::as_str);
        let failed = || format!("cannot run {name} in {}", job.dir.display());
        let temp_dir = self.substitute_temp_dir(job);
        let (mut child, control) = self.spawn(job, temp_dir.as_ref().map(TempDir::path)).with_context(failed)?;
        let monitored = monitor(job, &self.stop, &mut child, &control, on_line);
        drop(control);
        let status = child.wait().with_context(failed)?;
        if status.signal().is_some() {
            // Something killed the supervisor, so the runner must end its children.
            kill_marked(&supervisor::job_mark(child.id()));
        }
        let monitored = monitored.with_context(failed)?;
        let ending = monitored.ended_early.unwrap_or(JobEnding::Exited(supervisor::shell_exit_code(status)));
        Ok(self.output_of(job, ending, monitored.captures))
    }

    fn output_of(&self, job: &Job, ending: JobEnding, captures: Captures) -> Output {
        let stdout = captures.stdout.into_text();
        let stderr = captures.stderr.into_text();
        let mut output = Output {
            ending,
            stdout: stdout.text,
            stderr: stderr.text,
            stdout_gap: stdout.gap,
            stderr_gap: stderr.gap,
            denial: None,
        };
        if matches!(ending, JobEnding::Exited(1..))
            && let Some(sandbox) = self.sandbox_for(job)
            && let Some(denial) = find_denial(sandbox, &output.text(), &job.dir)
        {
            output.stderr += &format!("\nerror: {denial}\n");
            output.denial = Some(self.secrets.redact(&denial.to_string()));
            // An agent's turn has a sandbox of its own, and is meant to work around a refusal.
            if job.sandbox.is_none() {
                self.denials.add(denial);
            }
        }
        output
    }

    /// Makes a temporary folder for a job whose sandbox lets it create no file in the usual one.
    fn substitute_temp_dir(&self, job: &Job) -> Option<TempDir> {
        let sandbox = self.sandbox_for(job)?;
        let usual = std::env::temp_dir().canonicalize().unwrap_or_default();
        if !sandbox.contains_protected(&usual) && sandbox.can_write(&usual) {
            return None;
        }
        // If none can be made, the job is no worse off than it would be without a sandbox.
        self.scratch_dir().ok()
    }

    /// Hands the job to a supervisor. Closing the returned socket tells it to end the job.
    fn spawn(&self, job: &Job, temp_dir: Option<&Path>) -> Result<(Child, UnixStream)> {
        let request = JobRequest {
            argv: job.argv.clone(),
            dir: job.dir.canonicalize()?.into(),
            env: self.environment(job, temp_dir).into_iter().collect(),
            input: job.input.clone(),
            sandbox: self.sandbox_for(job).cloned(),
            lock_file: self.jobs_lock.clone(),
        };
        let request = serde_json::to_string(&request)? + "\n";
        let IdleSupervisor { process, mut control } = spare::take()?;
        control.write_all(request.as_bytes())?;
        spare::replenish();
        Ok((process, control))
    }

    /// The runner's own variables without the secret ones, and then those for this job.
    fn environment(&self, job: &Job, temp_dir: Option<&Path>) -> BTreeMap<OsString, OsString> {
        let mut env: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
        env.insert("PWD".into(), job.dir.clone().into());
        for name in self.secrets.runner_only_names().chain(GIT_LOCATION_VARIABLES) {
            env.remove(OsStr::new(name));
        }
        if !job.sees_model_keys {
            for name in self.secrets.model_key_names() {
                env.remove(OsStr::new(name));
            }
        }
        let as_os_strings = |(name, value): &(String, String)| (name.into(), value.into());
        env.extend(self.env.iter().map(as_os_strings));
        if let Some(temp_dir) = temp_dir {
            env.insert("TMPDIR".into(), temp_dir.into());
        }
        env.extend(job.env.iter().map(as_os_strings));
        env
    }
}
