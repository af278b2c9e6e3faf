//! A goal's statuses, and the ways in which a session can end, with their exit codes.

use serde::{Deserialize, Serialize};

/// A BLOCKED run offers the user at least this many options.
const MIN_OPTIONS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    Draft,
    Intake,
    Planning,
    Planned,
    Active,
    Continue,
    Complete,
    Blocked,
    Failed,
    Paused,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_uppercase())
    }
}

/// Why a session ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The goal is complete.
    Verified,
    /// `visidog plan` has made the plan.
    Planned,
    /// The budget is spent.
    Budget,
    /// An agent asked a question, or the run made no progress.
    NeedsHuman,
    /// The work is done, and the user must approve its amendments.
    Review,
    /// The machine lacks something, such as an agent, a valid key, a tool or disk space. A plain `run` tries again.
    Environment,
    /// The session reached its limit of steps, or stopped early for another reason that a plain `run` gets past.
    StepLimit,
    /// The session reached its time limit.
    Deadline,
    /// The agent's provider allows no more use for now.
    Quota,
    /// `--infinite` ran out of cycles, ideas or budget.
    Cycles,
    /// The user ran `visidog stop`.
    Stop,
    /// The plan is waiting for the user's approval.
    Approval,
    Signal(i32),
    Crash,
}

impl Cause {
    /// Whether the work is done, though it may wait for approval.
    pub fn is_finished(self) -> bool {
        matches!(self, Cause::Verified | Cause::Review)
    }
}

/// How a session ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub cause: Cause,
    pub reason: String,
    /// What the user can do about a BLOCKED run. The options are shown as A, B and C.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
}

impl Ending {
    pub fn new(cause: Cause, reason: impl Into<String>) -> Self {
        Ending { cause, reason: reason.into(), options: Vec::new() }
    }

    /// An ending with these options. If they are fewer than three, general ones are added.
    pub fn blocked(cause: Cause, reason: impl Into<String>, mut options: Vec<String>) -> Self {
        let missing = MIN_OPTIONS.saturating_sub(options.len());
        options.extend(general_options(cause).into_iter().take(missing).map(String::from));
        Ending { cause, reason: reason.into(), options }
    }

    /// Adds an option before the general ones.
    pub fn offering(mut self, option: Option<String>) -> Self {
        self.options.retain(|existing| !general_options(self.cause).contains(&existing.as_str()));
        self.options.extend(option);
        Ending::blocked(self.cause, self.reason, self.options)
    }

    pub fn status(&self) -> Status {
        match self.cause {
            Cause::Verified => Status::Complete,
            Cause::Planned => Status::Planned,
            Cause::Budget => Status::Failed,
            Cause::NeedsHuman | Cause::Review | Cause::Environment => Status::Blocked,
            Cause::StepLimit | Cause::Deadline | Cause::Quota | Cause::Cycles => Status::Continue,
            Cause::Stop | Cause::Approval | Cause::Signal(_) | Cause::Crash => Status::Paused,
        }
    }

    /// The exit codes 2 (bad input) and 6 (another runner) are not here, because no session begins in those cases.
    pub fn exit_code(&self) -> u8 {
        match self.cause {
            Cause::Verified | Cause::Planned => 0,
            Cause::Budget => 1,
            Cause::NeedsHuman | Cause::Review | Cause::Environment => 3,
            Cause::StepLimit | Cause::Deadline | Cause::Quota | Cause::Cycles => 4,
            Cause::Stop | Cause::Approval => 5,
            Cause::Signal(signal_hook::consts::SIGINT) => 130,
            Cause::Signal(_) | Cause::Crash => 143,
        }
    }

    /// The options with their letters.
    pub fn lettered(&self) -> impl Iterator<Item = (char, &str)> {
        ('A'..='Z').zip(self.options.iter().map(String::as_str))
    }
}

/// The options that the user always has.
fn general_options(cause: Cause) -> [&'static str; MIN_OPTIONS] {
    match cause {
        Cause::Environment => [
            "Fix the cause above on this machine, then run again",
            "Change the agent or the checks in goal.config.yml, then run again",
            "Run the goal on a machine that has what it needs",
        ],
        _ => [
            "Tell the agent how to go on, with `visidog resume --answer`",
            "Make the change by hand, then `visidog run` to prove it",
            "Change the goal in its GOAL.md, then `visidog run`",
        ],
    }
}
