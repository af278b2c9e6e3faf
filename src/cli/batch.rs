//! `run --all`: every goal that has work, each in a worktree and a process of its own.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal};
use serde_json::{Value, json};

use super::{BAD_INPUT, Which, gestures, show, views};
use crate::config::Config;
use crate::contract::Place;
use crate::delivery::worktree::{self, Worktree};
use crate::delivery::{Branches, Level, RemoteCalls};
use crate::error::{OrUserError, UserError};
use crate::goal::{self, Goal};
use crate::ids::GoalId;
use crate::journal::{Cause, Ending, Holder, Lock};
use crate::process::{self, Stop, StopReason};
use crate::report::{self, Progress, View};
use crate::run::{self, Halt};
use crate::threads;
use crate::workspace::{Loan, Project, Workspace, access};

/// `I/N`, with I from 1 to N.
#[derive(Clone, Copy)]
pub struct Shard(u64, u64);

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers =
            text.split_once('/').and_then(|(index, count)| Some(Shard(index.parse().ok()?, count.parse().ok()?)));
        numbers
            .filter(|Shard(index, count)| (1..=*count).contains(index))
            .ok_or("give I/N with I from 1 to N, such as 1/4; add 1 to an index that counts from 0")
    }
}

impl Shard {
    /// By the id alone, so that adding a goal moves no other.
    fn holds(self, id: &GoalId) -> bool {
        xxhash_rust::xxh3::xxh3_64(id.as_bytes()) % self.1 == self.0 - 1
    }
}

pub struct Batch<'a> {
    pub project: &'a Project,
    pub level: Level,
    pub jobs: usize,
    pub shard: Option<Shard>,
    /// `run` or `resume`, and the flags that each goal gets.
    pub arguments: Vec<String>,
    pub deadline: Option<Instant>,
}

/// What the goals of a batch share.
struct Common {
    config: Config,
    main: Workspace,
    loan: Loan,
    base: String,
    stop: Stop,
    progress: Progress,
}

impl Batch<'_> {
    pub fn execute(&self, json: bool) -> Result<u8> {
        let project = self.project;
        let stop = Stop::on_signals()?;
        let git = project.git.as_ref().filter(|git| git.commit("HEAD").is_some());
        let git = git.or_user_error(|| {
            UserError::new(
                "--all gives each goal a git worktree, which needs a repository with a commit",
                "git init, and commit the project",
            )
        })?;
        let lock = Lock::take(&worktree::batch_state(project))?;
        crate::workspace::state::claim(project);
        let pid = std::process::id();
        let since = jiff::Timestamp::now();
        lock.announce(&Holder { pid, since, project: project.dir.clone(), goal: GoalId::default(), pulse: None })?;
        let config = Config::load(&project.dir)?;
        let mut places = goal::all(project);
        ensure!(
            !places.is_empty(),
            UserError::new(
                format!("there is no goal in {}", project.dir.display()),
                "visidog init \"what you want done\""
            )
        );
        places.retain(|place| self.shard.is_none_or(|shard| shard.holds(&place.id)));
        Branches::open(project, &config, self.level, &RemoteCalls::new(run::host_for(&config, &[], &stop)))?;

        let main = main_checkout(project, &config)?;
        let loan = Loan::of_everything(&main, config.setup.is_some());
        let common =
            Common { config, main, loan, base: git.branch().unwrap_or_default(), stop, progress: Progress::default() };
        let goals = threads::side_by_side(&places, self.jobs, |place| {
            let failed = |error: anyhow::Error| json!({"error": format!("{error:#}"), "exit_code": BAD_INPUT});
            Ok(completed(self.run_goal(&common, place).unwrap_or_else(failed), place))
        })?;
        lock.release();

        let mut whole = report::batch::overall(&goals);
        whole["pushed"] = (self.level >= Level::Push && goals.iter().all(|goal| goal["undelivered"].is_null())).into();
        let bundle = goals.iter().find_map(|goal| std::path::Path::new(goal["bundle"].as_str()?).parent());
        whole["bundle"] = json!(bundle.map(|folder| folder.to_string_lossy()));
        report::github::conclude(&whole, &report::batch::markdown(&goals));
        show(json, || json!(goals), || report::batch::table(&goals));
        Ok(whole["exit_code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(BAD_INPUT))
    }

    fn run_goal(&self, common: &Common, place: &Place) -> Result<Value> {
        let goal = Goal::load(self.project, place.clone())?;
        let journal = goal::read_journal(self.project, place)?;
        let is_done = journal.state.ended_by(Cause::Verified)
            && journal.state.finish.completed.as_ref() == Some(&goal.outline.fingerprint);
        // On a branch, it may still have to be published.
        let is_elsewhere = journal.state.delivery.branch.is_some() && journal.handover.is_none()
            || worktree::latest_home(self.project, place).is_some();
        let view = View::new(self.project, place, &journal);
        if is_done && !is_elsewhere && run::Inbox::of(self.project, &place.id).requests().is_empty() {
            let mut status = report::status(&view);
            status["reason"] = json!("It was COMPLETE before this batch, and was not proved again.");
            return Ok(status);
        }
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let too_late = || left.filter(Duration::is_zero).map(|_| Ending::new(Cause::Deadline, ""));
        if let Some(ending) = run::stopped(&common.stop).map(|Halt(ending)| ending).or_else(too_late) {
            let reason = "The batch ended before this goal's turn.";
            return Ok(json!({"status": ending.status(), "exit_code": ending.exit_code(), "reason": reason}));
        }

        let branch = format!("{}{}", common.config.branch_prefix, place.id);
        ensure!(
            branch != common.base,
            "its branch is checked out here: switch to another, or run this goal alone with --branch"
        );
        let worktree = Worktree::open(&common.main, place, &common.loan)?;
        let mut command = Command::new(process::own_program()?);
        command
            .arg0("visidog")
            .args(&self.arguments)
            .args(left.map(|left| format!("--deadline={}ms", left.as_millis())));
        command.args(["--json", self.level.flag(), "--"]).arg(&place.contract).current_dir(&worktree.dir);
        command.envs(worktree.env.iter().cloned()).env(process::BATCH_VARIABLE, &common.base).process_group(0);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let status = attend(child, &place.id, common);
        if let Err(error) = worktree.close(place) {
            common.progress.say(&format!("[{}] {error:#}", place.id));
        }
        status
    }
}

/// Relays the child's progress to us and our stop signal to it, and gives its status.
fn attend(mut child: Child, id: &GoalId, common: &Common) -> Result<Value> {
    // The child stops when this closes, as it does if the batch is killed.
    let _lifeline = child.stdin.take();
    let (mut stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("no pipes to the goal's runner")?;
    let mut document = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for line in BufReader::new(stderr).split(b'\n').map_while(Result::ok) {
                common.progress.relay(id, &String::from_utf8_lossy(&line));
            }
        });
        let mut watched = [PollFd::new(&stdout, PollFlags::IN), PollFd::new(&common.stop, PollFlags::IN)];
        while poll(&mut watched, None) == Err(rustix::io::Errno::INTR) {}
        let signal = common.stop.reason().map(|reason| match reason {
            StopReason::Asked => Signal::USR1,
            StopReason::Signal(number) => Signal::from_named_raw(number).unwrap_or(Signal::TERM),
        });
        signal.map(|signal| rustix::process::kill_process(Pid::from_child(&child), signal));
        stdout.read_to_end(&mut document)
    })?;
    let ended = child.wait()?;
    let crashed = || json!({"status": "PAUSED", "exit_code": 143, "reason": format!("Its runner ended with {ended}.")});
    Ok(serde_json::from_slice(&document).ok().filter(Value::is_object).unwrap_or_else(crashed))
}

/// Gives a goal that never ran the keys that name it.
fn completed(mut status: Value, place: &Place) -> Value {
    if status["status"].is_null() {
        (status["status"], status["reason"]) = (json!("ERROR"), status["error"].clone());
        status["next_command"] = status["next"].clone();
    }
    (status["goal_id"], status["path"]) = (json!(place.id), json!(place.contract.to_string_lossy()));
    status
}

/// With a snapshot taken, which finds its ignored files and dependency folders.
fn main_checkout(project: &Project, config: &Config) -> Result<Workspace> {
    let workspace = Workspace::open(&Project { state: worktree::batch_state(project), ..project.clone() }, &[])?;
    workspace.tree.snapshot()?;
    workspace.tree.remember();
    Ok(Workspace { project: project.clone(), shared: access::shared(project, &config.sandbox), ..workspace })
}

/// In a batch's child: an end of file on stdin means that the batch has died.
pub fn stop_with_batch() {
    if process::is_in_batch() {
        std::thread::spawn(|| {
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            rustix::process::kill_process(rustix::process::getpid(), Signal::TERM)
        });
    }
}

/// `stop`, if a batch is running: all of it, or the named goal if that has begun.
pub fn stop(project: &Project, which: &Which, json: bool) -> Result<Option<u8>> {
    let place = which.goal.as_ref().map(|goal| goal::find(project, Some(goal)).ok());
    let state = match &place {
        Some(Some(place)) => worktree::home(project, &place.id).state,
        Some(None) => return Ok(None),
        None => worktree::batch_state(project),
    };
    if !gestures::stop_holder(&state)? {
        return Ok(None);
    }
    if place.is_some() { views::status(project, which, json) } else { views::list(project, json) }.map(Some)
}
