//! `run --all`: runs every goal that has work, each in a worktree and a process of its own.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal};
use serde_json::json;

use super::context::CommandContext;
use super::error::{BAD_INPUT, CommandError};
use crate::config::Config;
use crate::contract::GoalLocation;
use crate::delivery::worktree::{self, BatchWorktree};
use crate::delivery::{DeliveryLevel, GoalBranches, RemoteCalls};
use crate::error::{Explanation, OrUserError, UserError};
use crate::goal::{self, Goal};
use crate::ids::GoalId;
use crate::journal::{EndCause, Ending, Lock, LockHolder};
use crate::process::{self, StopReason, StopSignal};
use crate::report::batch::{BatchRow, FailedGoal, UnreportedGoal};
use crate::report::{self, ErrorReport, Progress, StatusReport, View, github};
use crate::run::{self, EndSession, Inbox};
use crate::threads;
use crate::workspace::{self, CopyPlan, Project, Workspace, access};

/// `--shard I/N`: one of several parts that the goals are divided into.
#[derive(Clone, Copy)]
pub struct Shard {
    /// Counted from 1.
    number: u64,
    count: u64,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some((number, count)) = text.split_once('/')
            && let (Ok(number), Ok(count)) = (number.parse(), count.parse())
            && (1..=count).contains(&number)
        {
            return Ok(Shard { number, count });
        }
        Err("give I/N with I from 1 to N, such as 1/4; add 1 to an index that counts from 0")
    }
}

impl Shard {
    /// This depends on the id alone, so that adding a goal moves no other to a different shard.
    fn contains(self, id: &GoalId) -> bool {
        xxhash_rust::xxh3::xxh3_64(id.as_bytes()) % self.count == self.number - 1
    }
}

pub struct Batch<'a> {
    pub context: &'a CommandContext,
    pub level: DeliveryLevel,
    pub jobs: usize,
    pub shard: Option<Shard>,
    /// `run` or `resume`, and the flags that each goal's runner gets.
    pub child_arguments: Vec<String>,
    pub deadline: Option<Instant>,
}

/// What the goals of a batch share.
struct SharedSetup {
    config: Config,
    main_checkout: Workspace,
    /// The ignored files that are copied into each worktree.
    ignored_files: CopyPlan,
    /// The branch of the main checkout. It is empty if HEAD is detached.
    base_branch: String,
    stop: StopSignal,
    progress: Progress,
}

impl Batch<'_> {
    pub fn execute(&self) -> Result<u8> {
        let project = &self.context.project;
        let stop = StopSignal::on_signals()?;
        let git = project
            .git
            .as_ref()
            .filter(|git| git.resolve_commit("HEAD").is_ok_and(|found| found.is_some()))
            .or_user_error(|| {
                UserError::new(
                    "--all gives each goal a git worktree, which needs a repository with a commit",
                    "git init, and commit the project",
                )
            })?;
        let lock = take_batch_lock(project)?;
        let config = Config::load(&project.dir)?;
        let mut locations = goal::all(project);
        ensure!(!locations.is_empty(), goal::no_goals_error(project));
        if let Some(shard) = self.shard {
            locations.retain(|location| shard.contains(&location.id));
        }
        // A remote or a token that is unfit would fail every goal, so it is checked once before any starts.
        GoalBranches::open(project, &config, self.level, &RemoteCalls::new(run::host_for(&config, &[], &stop)))?;

        let main_checkout = open_main_checkout(project, &config)?;
        let shared = SharedSetup {
            ignored_files: CopyPlan::everything(&main_checkout, config.setup.as_deref()),
            config,
            main_checkout,
            base_branch: git.current_branch()?.unwrap_or_default(),
            stop,
            progress: Progress::default(),
        };
        let rows = threads::parallel_map(&locations, self.jobs, |location| Ok(self.row_for(&shared, location)))?;
        lock.clear_holder();

        let mut outputs = report::batch::overall(&rows);
        outputs.pushed = Some(self.level >= DeliveryLevel::Push && report::batch::is_all_delivered(&rows));
        github::finish_step(&outputs, &report::batch::markdown(&rows));
        self.context.format.show(|| json!(rows), || report::batch::table(&rows));
        Ok(outputs.exit_code.unwrap_or(BAD_INPUT))
    }

    /// A goal that fails to start gets a row that says so, and stops no other.
    fn row_for(&self, shared: &SharedSetup, location: &GoalLocation) -> BatchRow {
        self.run_goal(shared, location).unwrap_or_else(|error| {
            let report = CommandError::new(&error, &self.context.invocation).to_report();
            BatchRow::Failed(FailedGoal::before_start(location, ErrorReport { exit_code: BAD_INPUT, ..report }))
        })
    }

    fn run_goal(&self, shared: &SharedSetup, location: &GoalLocation) -> Result<BatchRow> {
        if let Some(status) = self.status_if_done(location)? {
            return Ok(BatchRow::Reported(Box::new(status)));
        }
        let time_left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if let Some(cause) = reason_to_start_no_more(&shared.stop, time_left) {
            let ending = Ending::new(cause, "The batch ended before this goal's turn.");
            return Ok(BatchRow::Unreported(UnreportedGoal::new(location, ending)));
        }
        let branch = format!("{}{}", shared.config.branch_prefix, location.id);
        ensure!(
            branch != shared.base_branch,
            UserError::new(
                format!("its branch is checked out here, so the batch can't give {branch} a worktree"),
                format!("visidog run {} --until-complete {}", location.id, self.level.flag())
            )
        );

        let worktree = BatchWorktree::open(&shared.main_checkout, location, &shared.ignored_files)?;
        let runner = self.start_runner(shared, location, &worktree, time_left)?;
        let output = wait_for_runner(runner, &location.id, shared);
        if let Err(error) = worktree.close(location) {
            shared.progress.say(&format!("[{}] {}", location.id, Explanation::of(&error)));
        }
        Ok(self.row_from_runner(location, &output?))
    }

    /// The status of a goal that is COMPLETE in the main checkout, and so needs no runner.
    fn status_if_done(&self, location: &GoalLocation) -> Result<Option<StatusReport>> {
        let project = &self.context.project;
        let goal = Goal::load(project, location.clone())?;
        let journal = goal::read_journal(project, location)?;
        let state = &journal.state;
        let is_complete = state.ended_by(EndCause::Verified)
            && state.finish.completed_fingerprint.as_ref() == Some(&goal.resolved.fingerprint);
        // Work that is on a branch may still have to be published.
        let is_on_branch = (state.delivery.branch.is_some() && journal.handover.is_none())
            || worktree::project_if_last_run_in_batch(project, location).is_some();
        if !is_complete || is_on_branch || !Inbox::of(project, &location.id).requests().is_empty() {
            return Ok(None);
        }
        let mut status =
            report::status(&View::new(project, location, &journal).for_invocation(&self.context.invocation));
        status.reason = Some("It was COMPLETE before this batch, and was not proved again.".into());
        Ok(Some(status))
    }

    fn start_runner(
        &self,
        shared: &SharedSetup,
        location: &GoalLocation,
        worktree: &BatchWorktree,
        time_left: Option<Duration>,
    ) -> Result<Child> {
        let mut command = Command::new(process::own_program()?);
        command.arg0("visidog").args(&self.child_arguments);
        if let Some(time_left) = time_left {
            command.arg(format!("--deadline={}ms", time_left.as_millis()));
        }
        let runner = command
            .args(["--json", self.level.flag(), "--"])
            .arg(&location.contract_path)
            .current_dir(&worktree.dir)
            .envs(worktree.env.iter().cloned())
            .env(process::BATCH_VARIABLE, &shared.base_branch)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        Ok(runner)
    }

    /// The runner was started without `-C`, so that is added to the command that it suggests.
    fn row_from_runner(&self, location: &GoalLocation, output: &RunnerOutput) -> BatchRow {
        let invocation = &self.context.invocation;
        if let Ok(mut status) = serde_json::from_slice::<StatusReport>(&output.stdout) {
            status.next_command = invocation.with_directory(&status.next_command);
            return BatchRow::Reported(Box::new(status));
        }
        if let Ok(mut error) = serde_json::from_slice::<ErrorReport>(&output.stdout) {
            error.next = error.next.map(|hint| invocation.with_directory(&hint));
            return BatchRow::Failed(FailedGoal::in_runner(location, error));
        }
        let ending = Ending::new(EndCause::Crash, format!("Its runner ended with {}.", output.exit_status));
        BatchRow::Unreported(UnreportedGoal::new(location, ending))
    }
}

fn take_batch_lock(project: &Project) -> Result<Lock> {
    let lock = Lock::take(&worktree::batch_state_dir(project))?;
    workspace::state::claim(project);
    lock.write_holder(&LockHolder {
        pid: std::process::id(),
        since: jiff::Timestamp::now(),
        project: project.dir.clone(),
        goal: GoalId::default(),
        heartbeat: None,
    })?;
    Ok(lock)
}

/// Opens the main checkout, and takes a snapshot in order to find its ignored files and dependency folders.
fn open_main_checkout(project: &Project, config: &Config) -> Result<Workspace> {
    let workspace = Workspace::open(&Project { state: worktree::batch_state_dir(project), ..project.clone() }, &[])?;
    workspace.tree.snapshot()?;
    workspace.tree.save_cache();
    Ok(Workspace {
        project: project.clone(),
        linked_paths: access::linked_paths(project, &config.sandbox),
        ..workspace
    })
}

fn reason_to_start_no_more(stop: &StopSignal, time_left: Option<Duration>) -> Option<EndCause> {
    match run::end_if_stopped(stop) {
        Some(EndSession(ending)) => Some(ending.cause),
        None if time_left == Some(Duration::ZERO) => Some(EndCause::Deadline),
        None => None,
    }
}

struct RunnerOutput {
    stdout: Vec<u8>,
    exit_status: ExitStatus,
}

/// Waits for a goal's runner to end. Meanwhile its progress lines are shown, and a signal to the batch is sent on.
fn wait_for_runner(mut runner: Child, id: &GoalId, shared: &SharedSetup) -> Result<RunnerOutput> {
    // This pipe stays open until the runner has ended: see `stop_when_batch_dies`.
    let _stdin = runner.stdin.take();
    let mut stdout = runner.stdout.take().context("no pipe from the stdout of the goal's runner")?;
    let stderr = runner.stderr.take().context("no pipe from the stderr of the goal's runner")?;
    let mut printed = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for line in BufReader::new(stderr).split(b'\n').map_while(Result::ok) {
                shared.progress.forward(id, &String::from_utf8_lossy(&line));
            }
        });
        // The runner writes to stdout only when it has finished.
        let mut finished_or_stopped = [PollFd::new(&stdout, PollFlags::IN), PollFd::new(&shared.stop, PollFlags::IN)];
        while poll(&mut finished_or_stopped, None) == Err(rustix::io::Errno::INTR) {}
        if let Some(reason) = shared.stop.reason() {
            let _ = rustix::process::kill_process(Pid::from_child(&runner), signal_for(reason));
        }
        stdout.read_to_end(&mut printed)
    })?;
    Ok(RunnerOutput { stdout: printed, exit_status: runner.wait()? })
}

fn signal_for(reason: StopReason) -> Signal {
    match reason {
        StopReason::Requested => Signal::USR1,
        StopReason::Signal(number) => Signal::from_named_raw(number).unwrap_or(Signal::TERM),
    }
}

/// Makes a goal's runner stop itself when its stdin closes, which happens only if the batch was killed.
pub fn stop_when_batch_dies() {
    if process::is_in_batch() {
        std::thread::spawn(|| {
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            rustix::process::kill_process(rustix::process::getpid(), Signal::TERM)
        });
    }
}
