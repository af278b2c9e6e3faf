//! `run`, `resume` and `plan`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use super::Which;
use super::batch::{Batch, Shard};
use super::session::{Session, Wanted};
use crate::config::Budget;
use crate::delivery::Level;
use crate::error::UserError;
use crate::run::{Options, Purpose};
use crate::workspace::Project;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    which: Which,
    /// Chain sessions until COMPLETE, BLOCKED, FAILED or PAUSED
    #[arg(long)]
    until_complete: bool,
    /// Make a goal of this text and run it; the same text again goes on with it
    #[arg(long, value_name = "TEXT", conflicts_with = "goal", group = "new_goal", allow_hyphen_values = true)]
    objective: Option<String>,
    /// Make a goal of this GitHub issue and run it; its pull request closes the issue
    #[arg(long, value_name = "N", conflicts_with = "goal", group = "new_goal", value_parser = issue_number)]
    issue: Option<u64>,
    /// The id for --objective or --issue
    #[arg(long, requires = "new_goal")]
    id: Option<String>,
    /// Improve in cycles, with no finish line
    #[arg(long, conflicts_with_all = ["until_complete", "require_approval", "holdout"])]
    infinite: bool,
    /// End --infinite after this many cycles
    #[arg(long, value_name = "N", requires = "infinite")]
    max_cycles: Option<u32>,
    /// Pause after planning, until `visidog approve`
    #[arg(long)]
    require_approval: bool,
    /// Complete only with a new test that fails without the change
    #[arg(long, conflicts_with = "infinite")]
    require_new_tests: bool,
    /// Let the goal change these tests or check settings; may be repeated
    #[arg(long, value_name = "GLOB")]
    may_edit: Vec<String>,
    /// Checks outside the work tree that only the finish line runs
    #[arg(long, value_name = "FILE")]
    holdout: Option<PathBuf>,
    /// Run every goal that has work, each in its own worktree and branch
    #[arg(long, conflicts_with_all = ["goal", "objective", "issue", "infinite"])]
    all: bool,
    /// Of --all, only part I of N; I counts from 1
    #[arg(long, value_name = "I/N", requires = "all")]
    shard: Option<Shard>,
    /// How many independent phases run side by side; with --all, how many goals
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=64))]
    jobs: u16,
    /// Stop after this many iterations of this invocation
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    max_steps: Option<u32>,
    #[command(flatten)]
    spending: Spending,
    /// Commit each verified step
    #[arg(long, help_heading = "Delivery")]
    commit: bool,
    /// Commit on the branch goal/ID
    #[arg(long, help_heading = "Delivery")]
    branch: bool,
    /// Go on from the remote's goal/ID, and push each verified step
    #[arg(long, help_heading = "Delivery")]
    push: bool,
    /// Push, open or update a GitHub pull request, and act on its reviews
    #[arg(long, help_heading = "Delivery")]
    pr: bool,
}

#[derive(Args)]
struct Spending {
    /// claude, codex, gemini, opencode, cursor, anthropic, openai or none
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The model for every role
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Worker turns in the whole run [default: 50]
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    max_iterations: Option<u32>,
    /// Hours of running time in the whole run [default: 8]
    #[arg(long, value_name = "HOURS", value_parser = amount, help_heading = "Budgets")]
    max_hours: Option<f64>,
    /// Tokens in the whole run, cache reads aside
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    max_tokens: Option<u64>,
    /// US dollars in the whole run
    #[arg(long, value_name = "USD", value_parser = amount, help_heading = "Budgets")]
    max_cost: Option<f64>,
    /// End this invocation as CONTINUE after a time such as 5h30m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, help_heading = "Budgets")]
    deadline: Option<Duration>,
}

#[derive(Args)]
pub struct Resume {
    /// Your answer to the blocker, such as an option's letter; for a COMPLETE goal, a request
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub answer: Option<String>,
    #[command(flatten)]
    pub run: Run,
}

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    which: Which,
    /// Throw away the present plan first
    #[arg(long)]
    redo: bool,
    #[command(flatten)]
    spending: Spending,
}

fn amount(text: &str) -> Result<f64, String> {
    text.trim_start_matches('$')
        .parse()
        .ok()
        .filter(|amount: &f64| amount.is_finite() && *amount > 0.0)
        .ok_or("give a number above 0".into())
}

fn issue_number(text: &str) -> Result<u64, String> {
    text.trim().trim_start_matches('#').parse().ok().filter(|number| *number > 0).ok_or("give an issue's number".into())
}

impl Spending {
    fn options(&self) -> Options {
        let budget = Budget {
            max_iterations: self.max_iterations,
            max_hours: self.max_hours,
            max_tokens: self.max_tokens,
            max_cost_usd: self.max_cost,
        };
        Options {
            agent: self.agent.clone(),
            model: self.model.clone(),
            budget,
            deadline: self.deadline,
            jobs: 1,
            ..Options::default()
        }
    }
}

impl Run {
    pub fn execute(&self, project: &Project, resume: Option<Option<String>>, json: bool) -> Result<u8> {
        let levels = [
            (self.pr, Level::PullRequest),
            (self.push, Level::Push),
            (self.branch || self.all, Level::Branch),
            (self.commit, Level::Commit),
        ];
        let level = levels.into_iter().find(|(asked, _)| *asked).map_or(Level::WorkTree, |(_, level)| level);
        if level >= Level::Push || self.issue.is_some() {
            crate::process::hide_environment();
        }
        let options = Options {
            purpose: if self.infinite { Purpose::Improve { max_cycles: self.max_cycles } } else { Purpose::Finish },
            until_complete: self.until_complete,
            resume,
            max_steps: self.max_steps,
            require_approval: self.require_approval,
            require_new_tests: self.require_new_tests,
            may_edit: self.may_edit.clone(),
            holdout: self.holdout.as_ref().map(std::path::absolute).transpose()?,
            jobs: self.jobs.into(),
            ..self.spending.options()
        };
        if self.all {
            ensure!(
                options.resume.iter().flatten().next().is_none(),
                UserError::new("an answer belongs to one goal", "visidog resume GOAL --branch --answer TEXT")
            );
            let deadline = options.deadline.and_then(crate::process::deadline::set);
            return Batch {
                project,
                level,
                jobs: options.jobs,
                shard: self.shard,
                arguments: for_each_goal(&options),
                deadline,
            }
            .execute(json);
        }
        let wanted = match (&self.objective, self.issue) {
            (Some(objective), _) => Wanted::Objective(objective, self.id.as_deref()),
            (None, Some(number)) => Wanted::Issue(number, self.id.as_deref()),
            (None, None) => Wanted::Goal(self.which.goal.as_deref()),
        };
        Session { project, wanted, level }.execute(options, json)
    }
}

/// The command line that a batch hands on.
fn for_each_goal(options: &Options) -> Vec<String> {
    fn flag(name: &str, value: Option<impl std::fmt::Display>) -> Option<String> {
        value.map(|value| format!("--{name}={value}"))
    }
    let arguments = [
        Some(if options.resume.is_some() { "resume" } else { "run" }.into()),
        options.until_complete.then(|| "--until-complete".into()),
        options.require_approval.then(|| "--require-approval".into()),
        options.require_new_tests.then(|| "--require-new-tests".into()),
        flag("holdout", options.holdout.as_ref().map(|path| path.display())),
        flag("agent", options.agent.as_ref()),
        flag("model", options.model.as_ref()),
        flag("max-steps", options.max_steps),
        flag("max-iterations", options.budget.max_iterations),
        flag("max-hours", options.budget.max_hours),
        flag("max-tokens", options.budget.max_tokens),
        flag("max-cost", options.budget.max_cost_usd),
    ];
    arguments.into_iter().chain(options.may_edit.iter().map(|glob| flag("may-edit", Some(glob)))).flatten().collect()
}

impl Plan {
    pub fn execute(&self, project: &Project, json: bool) -> Result<u8> {
        let options = Options { purpose: Purpose::Plan { redo: self.redo }, ..self.spending.options() };
        Session { project, wanted: Wanted::Goal(self.which.goal.as_deref()), level: Level::WorkTree }
            .execute(options, json)
    }
}
