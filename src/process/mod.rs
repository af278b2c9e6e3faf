//! The one way to run an agent, a proof or a hook: under a supervisor, with limits on time and
//! output, and with nothing left running afterwards.

mod capture;
pub mod console;
pub mod deadline;
mod descendants;
mod each;
mod sandbox;
mod secrets;
mod stop;
mod supervisor;

use std::io::{ErrorKind, Read, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use capture::{Capture, Lines};
pub use capture::{OnLine, Pipe};
pub use descendants::kill_marked;
pub use each::Each;
pub use sandbox::{Denials, Isolation, Sandbox, is_refusal};
pub use secrets::{RUNNER_ONLY, Secrets};
pub use stop::{Stop, StopReason};
use supervisor::Order;
pub use supervisor::{program as own_program, supervise_if_asked};

/// Git sets these for its hooks. Inherited, they would point a checkout's git, or a test's, at the user's repository.
pub const GIT_PLACES: [&str; 3] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];

/// For a job that is done to save its state and exit.
const LINGER: Duration = Duration::from_secs(5);

/// A program to run.
#[derive(Clone, Debug, Default)]
pub struct Job {
    pub argv: Vec<String>,
    pub dir: PathBuf,
    /// Added to the runner's own environment, less what [`Secrets`] withholds.
    pub env: Vec<(String, String)>,
    /// Written to stdin, which is then closed.
    pub input: String,
    /// Only an agent CLI needs the model keys.
    pub sees_model_keys: bool,
    pub limit: Option<Duration>,
    /// How long the job may stay silent.
    pub idle: Option<Duration>,
    /// While this is set, silence is expected and `idle` doesn't apply.
    pub busy: Arc<AtomicBool>,
    /// While this is set, the job has said all it has to say. If it doesn't exit soon, it is cut.
    pub done: Arc<AtomicBool>,
    /// In place of the host's.
    pub sandbox: Option<Sandbox>,
}

impl Job {
    /// A command line that a person wrote. Bash is preferred because people type its syntax.
    pub fn shell(command: &str, dir: &Path) -> Self {
        let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        Job { argv: [shell, "-c", command].map(String::from).into(), dir: dir.into(), ..Job::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// As a shell reports it: 127 for a missing program, 128 + N for signal N.
    Exited(i32),
    TimedOut,
    Idle,
    /// The run was told to stop.
    Stopped,
    /// The caller had read enough.
    Cut,
}

/// What a job printed: the head and the tail of each stream. It is not yet redacted.
#[derive(Clone, Debug)]
pub struct Output {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
    /// Where in each a note stands for its dropped middle.
    pub gaps: [Option<Range<usize>>; 2],
    /// What the sandbox seems to have refused a job that failed, and how to allow it.
    pub denial: Option<String>,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Exited(0)
    }

    /// What each stream really printed: all of it, or its two ends.
    pub fn kept(&self) -> [Vec<&str>; 2] {
        [(&self.stdout, &self.gaps[0]), (&self.stderr, &self.gaps[1])].map(|(text, gap)| match gap {
            Some(gap) => [text.get(..gap.start), text.get(gap.end..)].map(Option::unwrap_or_default).into(),
            None => vec![text.as_str()],
        })
    }

    /// Both streams without colour codes, for reading.
    pub fn text(&self) -> String {
        let gap = if self.stdout.is_empty() || self.stdout.ends_with('\n') { "" } else { "\n" };
        crate::text::without_colours([&self.stdout, gap, &self.stderr].concat())
    }
}

/// What all jobs of one invocation share.
#[derive(Clone, Debug)]
pub struct Host {
    pub stop: Stop,
    pub secrets: Secrets,
    /// Each supervisor holds a shared lock on this file, so that the next runner can wait for them.
    pub roster: Option<PathBuf>,
    /// Absent if it is turned off, or the system has no mechanism.
    pub sandbox: Option<Sandbox>,
    /// What each job's environment gets, so that its git can't push and its tools work in the sandbox.
    pub env: Vec<(String, String)>,
    /// What the sandbox has denied to proofs, fixers and hooks that then failed.
    pub denials: Denials,
    /// How the path of a temporary folder begins, so that one left by a crash is swept away.
    pub scratch_start: PathBuf,
}

impl Host {
    /// For the runner's own pushes and signatures, which need the user's keys and run no agent's work.
    pub fn unconfined(&self) -> Host {
        Host { sandbox: None, env: Vec::new(), ..self.clone() }
    }

    pub fn run(&self, job: &Job) -> Result<Output> {
        self.watch(job, None)
    }

    /// Also hands each line of output to `on_line`, which may end the job early.
    pub fn stream(&self, job: &Job, on_line: OnLine) -> Result<Output> {
        self.watch(job, Some(on_line))
    }

    fn watch(&self, job: &Job, on_line: Option<OnLine>) -> Result<Output> {
        let name = job.argv.first().map_or("", String::as_str);
        let failed = || format!("cannot run {name} in {}", job.dir.display());
        let sandbox = job.sandbox.as_ref().or(self.sandbox.as_ref());
        let own_temp = self.own_temp(sandbox);
        let temp = own_temp.as_ref().map(tempfile::TempDir::path);
        let (mut child, control) = self.spawn(job, sandbox, temp).with_context(failed)?;
        let pumped = self.pump(job, &mut child, &control, on_line);
        drop(control);
        let status = child.wait().with_context(failed)?;
        if status.signal().is_some() {
            // Something killed the supervisor, so its children are ours to end.
            kill_marked(&supervisor::mark(child.id()));
        }
        let (cut, captures) = pumped.with_context(failed)?;
        let ending = cut.unwrap_or(Ending::Exited(supervisor::shell_code(status)));
        Ok(self.output_of(job, ending, captures))
    }

    fn output_of(&self, job: &Job, ending: Ending, captures: [Capture; 2]) -> Output {
        let sandbox = job.sandbox.as_ref().or(self.sandbox.as_ref());
        let [(stdout, stdout_gap), (stderr, stderr_gap)] = captures.map(Capture::into_text);
        let mut output = Output { ending, stdout, stderr, gaps: [stdout_gap, stderr_gap], denial: None };
        if let (Some(sandbox), Ending::Exited(1..)) = (sandbox, ending)
            && let Some(denial) = sandbox.denial_in(&output.text(), &job.dir)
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

    /// A job gets a temporary folder of its own if it could make no file in the usual one.
    fn own_temp(&self, sandbox: Option<&Sandbox>) -> Option<tempfile::TempDir> {
        let usual = std::env::temp_dir().canonicalize().unwrap_or_default();
        let is_closed = sandbox.is_some_and(|sandbox| sandbox.divides(&usual) || !sandbox.can_write(&usual));
        // If none can be made, the job is no worse off than it would be without a sandbox.
        is_closed.then(|| self.scratch().ok()).flatten()
    }

    /// A private temporary folder that is swept away if the runner is killed.
    pub fn scratch(&self) -> std::io::Result<tempfile::TempDir> {
        match self.scratch_start.parent().zip(self.scratch_start.file_name()) {
            Some((folder, start)) => {
                let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
                tempfile::Builder::new().prefix(start).permissions(private).tempdir_in(folder)
            }
            None => tempfile::tempdir(),
        }
    }

    /// `temp` stands in for the usual temporary folder.
    fn spawn(&self, job: &Job, sandbox: Option<&Sandbox>, temp: Option<&Path>) -> Result<(Child, UnixStream)> {
        // macOS marks a new pipe close-on-exec in a second step, before which another job could inherit it.
        static SPAWNING: Mutex<()> = Mutex::new(());
        let alone = cfg!(target_os = "macos").then(|| SPAWNING.lock());
        let (mut control, theirs) = UnixStream::pair()?;
        let mut command = Command::new(supervisor::program()?);
        command.arg0("visidog").arg(supervisor::ARGUMENT).current_dir(&job.dir).env("PWD", &job.dir);
        for name in self.secrets.withheld(job.sees_model_keys).chain(GIT_PLACES) {
            command.env_remove(name);
        }
        command.envs(self.env.iter().cloned()).envs(temp.map(|folder| ("TMPDIR", folder)));
        command.envs(job.env.iter().cloned());
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Its own group keeps a terminal's Ctrl-C, or a kill of ours, from ending it before its children.
        let child = command.process_group(0).spawn()?;
        drop((command, alone));
        let order = Order {
            argv: job.argv.clone(),
            input: job.input.clone(),
            sandbox: sandbox.cloned(),
            roster: self.roster.clone(),
        };
        control.write_all(format!("{}\n", serde_json::to_string(&order)?).as_bytes())?;
        Ok((child, control))
    }

    /// Reads both streams until the supervisor is gone, and tells it to end the job when a limit is hit.
    fn pump(
        &self,
        job: &Job,
        child: &mut Child,
        control: &UnixStream,
        mut on_line: Option<OnLine>,
    ) -> Result<(Option<Ending>, [Capture; 2])> {
        let pipes = [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
        let mut pipes = pipes.map(|pipe| pipe.map(std::fs::File::from));
        let mut captures = [Capture::default(), Capture::default()];
        let mut lines = [Pipe::Stdout, Pipe::Stderr].map(Lines::new);
        let mut buffer = vec![0; 64 * 1024];
        let started = Instant::now();
        let mut heard = Instant::now();
        let mut cut = None;
        let mut done_at = None;
        // Once the supervisor is gone, only what is already in the pipes is read.
        let mut last_reads = None;

        while last_reads != Some(0) {
            let idle = job.idle.filter(|_| !job.busy.load(Ordering::Relaxed));
            done_at = job.done.load(Ordering::Relaxed).then(|| done_at.unwrap_or_else(Instant::now));
            let lingering = (done_at.map(|_| LINGER), done_at.unwrap_or(started), Ending::Cut);
            let limits = [(job.limit, started, Ending::TimedOut), (idle, heard, Ending::Idle), lingering];
            let nearest = limits
                .into_iter()
                .filter_map(|(limit, since, ending)| Some((limit?.saturating_sub(since.elapsed()), ending)))
                .min_by_key(|(left, _)| *left)
                .filter(|_| cut.is_none());
            let wait = if last_reads.is_some() { Some(Duration::ZERO) } else { nearest.map(|(left, _)| left) };

            let mut watched = vec![PollFd::new(control, PollFlags::IN)];
            watched.extend(pipes.iter().flatten().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
            watched.extend(cut.is_none().then(|| PollFd::new(&self.stop, PollFlags::IN)));
            match poll(&mut watched, wait.and_then(poll_timeout).as_ref()) {
                Err(rustix::io::Errno::INTR) => continue,
                polled => polled?,
            };
            let ready: Vec<bool> = watched.iter().map(|fd| !fd.revents().is_empty()).collect();
            let mut ready = ready.into_iter();
            let gone = ready.next() == Some(true);

            let mut reason = None;
            let mut read_any = false;
            for (index, slot) in pipes.iter_mut().enumerate() {
                let Some(pipe) = slot.as_mut().filter(|_| ready.next() == Some(true)) else { continue };
                match pipe.read(&mut buffer) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => read_any = true,
                    Ok(0) | Err(_) => *slot = None,
                    Ok(length) => {
                        heard = Instant::now();
                        read_any = true;
                        captures[index].push(&buffer[..length]);
                        if on_line.as_mut().is_some_and(|read| lines[index].push(&buffer[..length], read).is_break()) {
                            reason = Some(Ending::Cut);
                        }
                    }
                }
            }

            if gone {
                cut = cut.or(reason);
                last_reads = Some(if read_any { last_reads.unwrap_or(64u8) - 1 } else { 0 });
            } else if cut.is_none() {
                let expired = nearest.filter(|(left, _)| left.is_zero()).map(|(_, ending)| ending);
                cut = self.stop.reason().map(|_| Ending::Stopped).or(reason).or(expired);
                if cut.is_some() {
                    // On macOS this fails if the supervisor has just exited.
                    let _ = control.shutdown(std::net::Shutdown::Write);
                }
            }
        }
        if let Some(read) = on_line {
            lines.into_iter().for_each(|lines| lines.finish(read));
        }
        Ok((cut, captures))
    }
}

/// The variables that give git these settings, after any that the runner's own environment gives it.
pub fn git_variables(settings: &[(String, String)]) -> Vec<(String, String)> {
    if settings.is_empty() {
        return Vec::new();
    }
    let first: usize = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.trim().parse().ok()).unwrap_or(0);
    let mut variables = vec![("GIT_CONFIG_COUNT".to_owned(), first.saturating_add(settings.len()).to_string())];
    for (index, (key, value)) in settings.iter().cloned().enumerate() {
        let number = first.saturating_add(index);
        variables.extend([(format!("GIT_CONFIG_KEY_{number}"), key), (format!("GIT_CONFIG_VALUE_{number}"), value)]);
    }
    variables
}

/// macOS refuses a wait of more than 24 days, so a caller polls again.
fn poll_timeout(wait: Duration) -> Option<Timespec> {
    wait.min(Duration::from_secs(24 * 3600)).try_into().ok()
}

/// Where `program` is on PATH.
pub fn find_program(program: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    let runnable = |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    std::env::split_paths(&folders).map(|folder| folder.join(program)).find(runnable)
}

/// Blocks until every job of an earlier runner that used `roster` has ended.
pub fn outlast(roster: &Path) -> Result<()> {
    let file = std::fs::File::create(roster).with_context(|| format!("cannot open {}", roster.display()))?;
    file.lock().with_context(|| format!("cannot lock {}", roster.display()))?;
    // The supervisors may have been killed along with their runner.
    kill_marked(&supervisor::roster_mark(roster));
    Ok(())
}

/// Keeps the user's other processes, such as agents, from reading this one's environment in /proc.
pub fn hide_environment() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
}

/// Set for whatever runs in a copy of the tree, to the project's own folder.
pub const WORK_TREE_VARIABLE: &str = "VISIDOG_WORK_TREE";

/// Set for each child of `run --all`, to the branch that the batch started from.
pub const BATCH_VARIABLE: &str = "VISIDOG_BATCH";

/// Set for each child of `run --all`, to the [`Isolation`] of its worktree.
pub const ISOLATION_VARIABLE: &str = "VISIDOG_ISOLATION";

pub fn is_in_batch() -> bool {
    std::env::var_os(BATCH_VARIABLE).is_some()
}

/// Whether this is a CI job, whose checkout is fresh.
pub fn is_ci() -> bool {
    std::env::var("CI").is_ok_and(|value| !["", "0", "false"].contains(&value.as_str()))
}
