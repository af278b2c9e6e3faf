//! Statuses, and the ways a run can end with their exit codes.

use serde::{Deserialize, Serialize};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Verified,
    Planned,
    Budget,
    /// An agent asked, or the run got nowhere.
    NeedsHuman,
    /// The work is done, and a person must approve its amendments.
    Review,
    /// No agent, a bad key, a missing tool, a full disk: worth trying again unasked.
    Environment,
    StepLimit,
    Deadline,
    Quota,
    /// `--infinite` ran out of cycles, ideas or budget.
    Cycles,
    Stop,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub cause: Cause,
    pub reason: String,
    /// For BLOCKED: what a person can do about it, shown as A, B and C.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
}

impl Ending {
    pub fn new(cause: Cause, reason: impl Into<String>) -> Self {
        Ending { cause, reason: reason.into(), options: Vec::new() }
    }

    /// Fills the options up to three with those that are always open.
    pub fn blocked(cause: Cause, reason: impl Into<String>, mut options: Vec<String>) -> Self {
        options.extend(general_options(cause).map(String::from).into_iter().take(3usize.saturating_sub(options.len())));
        Ending { cause, reason: reason.into(), options }
    }

    /// Adds an option, ahead of those that are always open.
    pub fn offering(mut self, option: Option<String>) -> Self {
        self.options.retain(|own| !general_options(self.cause).contains(&own.as_str()));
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

    /// 2 (bad input) and 6 (another runner) belong to runs that never began.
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

fn general_options(cause: Cause) -> [&'static str; 3] {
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
