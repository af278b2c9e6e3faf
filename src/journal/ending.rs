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
pub enum EndCause {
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

impl EndCause {
    /// Whether the work is done, though it may wait for approval.
    pub fn is_finished(self) -> bool {
        matches!(self, EndCause::Verified | EndCause::Review)
    }
}

/// How a session ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub cause: EndCause,
    pub reason: String,
    /// What the user can do about a BLOCKED run. The options are shown as A, B and C.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
}

impl Ending {
    pub fn new(cause: EndCause, reason: impl Into<String>) -> Self {
        Ending { cause, reason: reason.into(), options: Vec::new() }
    }

    /// An ending with these options. If they are fewer than three, general ones are added.
    pub fn blocked(cause: EndCause, reason: impl Into<String>, mut options: Vec<String>) -> Self {
        let missing = MIN_OPTIONS.saturating_sub(options.len());
        options.extend(general_options(cause).into_iter().take(missing).map(String::from));
        Ending { cause, reason: reason.into(), options }
    }

    /// Adds an option before the general ones.
    pub fn with_option(mut self, option: Option<String>) -> Self {
        self.options.retain(|existing| !general_options(self.cause).contains(&existing.as_str()));
        self.options.extend(option);
        Ending::blocked(self.cause, self.reason, self.options)
    }

    pub fn status(&self) -> Status {
        match self.cause {
            EndCause::Verified => Status::Complete,
            EndCause::Planned => Status::Planned,
            EndCause::Budget => Status::Failed,
            EndCause::NeedsHuman | EndCause::Review | EndCause::Environment => Status::Blocked,
            EndCause::StepLimit | EndCause::Deadline | EndCause::Quota | EndCause::Cycles => Status::Continue,
            EndCause::Stop | EndCause::Approval | EndCause::Signal(_) | EndCause::Crash => Status::Paused,
        }
    }

    /// The exit codes 2 (bad input) and 6 (another runner) are not here, because no session begins in those cases.
    pub fn exit_code(&self) -> u8 {
        match self.cause {
            EndCause::Verified | EndCause::Planned => 0,
            EndCause::Budget => 1,
            EndCause::NeedsHuman | EndCause::Review | EndCause::Environment => 3,
            EndCause::StepLimit | EndCause::Deadline | EndCause::Quota | EndCause::Cycles => 4,
            EndCause::Stop | EndCause::Approval => 5,
            EndCause::Signal(signal_hook::consts::SIGINT) => 130,
            EndCause::Signal(_) | EndCause::Crash => 143,
        }
    }

    /// The options with their letters.
    pub fn lettered_options(&self) -> impl Iterator<Item = (char, &str)> {
        ('A'..='Z').zip(self.options.iter().map(String::as_str))
    }
}

/// The options that the user always has.
fn general_options(cause: EndCause) -> [&'static str; MIN_OPTIONS] {
    match cause {
        EndCause::Environment => [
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
