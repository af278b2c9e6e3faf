//! The arguments of `run`, `resume` and `plan`, and the options that they come to.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use super::batch::{Batch, Shard};
use super::context::{CommandContext, GoalArg, parse_goal_id};
use super::session::{GoalRun, GoalSource};
use crate::config::Budget;
use crate::delivery::DeliveryLevel;
use crate::error::UserError;
use crate::ids::GoalId;
use crate::process::{self, deadline};
use crate::report::ANSWER_PLACEHOLDER;
use crate::run::{RunOptions, RunPurpose};

#[derive(Args)]
pub struct RunArgs {
    #[command(flatten)]
    goal_arg: GoalArg,
    /// Keep going until the goal is COMPLETE, BLOCKED, FAILED or PAUSED, instead of ending after one session
    #[arg(long)]
    until_complete: bool,
    /// Create a goal from this text and run it; giving the same text again continues that goal
    #[arg(long, value_name = "TEXT", conflicts_with = "goal", group = "new_goal", allow_hyphen_values = true)]
    objective: Option<String>,
    /// Create a goal from this GitHub issue and run it; its pull request closes the issue
    #[arg(long, value_name = "N", conflicts_with = "goal", group = "new_goal", value_parser = parse_issue_number)]
    issue: Option<u64>,
    /// The id of the goal that --objective or --issue creates
    #[arg(long, requires = "new_goal", value_parser = parse_goal_id)]
    id: Option<GoalId>,
    /// Keep improving the project in cycles of planning, work and proofs; the goal is never COMPLETE
    #[arg(long, conflicts_with_all = ["until_complete", "require_approval", "holdout"])]
    infinite: bool,
    /// End --infinite after this many cycles
    #[arg(long, value_name = "N", requires = "infinite")]
    max_cycles: Option<u32>,
    /// Pause after planning, until `visidog approve`
    #[arg(long)]
    require_approval: bool,
    /// Demand a new test that fails without the change
    #[arg(long, conflicts_with = "infinite")]
    require_new_tests: bool,
    /// Let the goal change these tests or check settings; may be repeated
    #[arg(long, value_name = "GLOB")]
    may_edit: Vec<String>,
    /// A file of checks, outside the work tree, that agents never see and only the finish line runs
    #[arg(long, value_name = "FILE")]
    holdout: Option<PathBuf>,
    /// Run every goal that has work, each in its own worktree and branch
    #[arg(long, conflicts_with_all = ["goal", "objective", "issue", "infinite"])]
    all: bool,
    /// Divide the goals of --all into N parts, and run only part I; I counts from 1
    #[arg(long, value_name = "I/N", requires = "all")]
    shard: Option<Shard>,
    /// How many independent phases, or batches of a work list, run at once; with --all, how many goals
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=64))]
    jobs: u16,
    /// Stop after this many iterations of this invocation
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    max_steps: Option<u32>,
    #[command(flatten)]
    agent_and_budget: AgentAndBudgetArgs,
    /// Commit each verified step
    #[arg(long, help_heading = "Delivery")]
    commit: bool,
    /// Commit each verified step on the branch goal/ID
    #[arg(long, help_heading = "Delivery")]
    branch: bool,
    /// Like --branch, but continue from the remote's goal/ID, and push each verified step
    #[arg(long, help_heading = "Delivery")]
    push: bool,
    /// Like --push, and also open or update a GitHub pull request, and act on its reviews
    #[arg(long, help_heading = "Delivery")]
    pr: bool,
}

#[derive(Args)]
struct AgentAndBudgetArgs {
    /// The agent: claude, codex, gemini, opencode, cursor, anthropic, openai or none
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// The model for every role
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The most worker turns in the whole run [default: 50]
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    max_iterations: Option<u32>,
    /// The most hours of running time in the whole run [default: 8]
    #[arg(long, value_name = "HOURS", value_parser = parse_positive_amount, help_heading = "Budgets")]
    max_hours: Option<f64>,
    /// The most tokens in the whole run, not counting cache reads
    #[arg(long, value_name = "N", help_heading = "Budgets")]
    max_tokens: Option<u64>,
    /// The most US dollars in the whole run
    #[arg(long, value_name = "USD", value_parser = parse_positive_amount, help_heading = "Budgets")]
    max_cost: Option<f64>,
    /// End this invocation as CONTINUE after a time such as 5h30m
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, help_heading = "Budgets")]
    deadline: Option<Duration>,
}

#[derive(Args)]
pub struct ResumeArgs {
    /// Your answer to the blocker, such as an option's letter; for a COMPLETE goal, a request for more work
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    answer: Option<String>,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(Args)]
pub struct PlanArgs {
    #[command(flatten)]
    goal_arg: GoalArg,
    /// Throw away the present plan first
    #[arg(long)]
    redo: bool,
    #[command(flatten)]
    agent_and_budget: AgentAndBudgetArgs,
}

fn parse_positive_amount(text: &str) -> Result<f64, &'static str> {
    match text.trim_start_matches('$').parse::<f64>() {
        Ok(amount) if amount.is_finite() && amount > 0.0 => Ok(amount),
        _ => Err("give a number above 0"),
    }
}

fn parse_issue_number(text: &str) -> Result<u64, &'static str> {
    match text.trim().trim_start_matches('#').parse() {
        Ok(number) if number > 0 => Ok(number),
        _ => Err("give an issue's number"),
    }
}

impl AgentAndBudgetArgs {
    fn options(&self) -> RunOptions {
        let budget = Budget {
            max_iterations: self.max_iterations,
            max_hours: self.max_hours,
            max_tokens: self.max_tokens,
            max_cost_usd: self.max_cost,
        };
        RunOptions {
            agent: self.agent.clone(),
            model: self.model.clone(),
            budget,
            deadline: self.deadline,
            jobs: 1,
            ..RunOptions::default()
        }
    }
}

impl RunArgs {
    pub fn execute(&self, context: &CommandContext) -> Result<u8> {
        self.start(context, self.options()?)
    }

    fn options(&self) -> Result<RunOptions> {
        Ok(RunOptions {
            purpose: if self.infinite {
                RunPurpose::Infinite { max_cycles: self.max_cycles }
            } else {
                RunPurpose::Complete
            },
            until_complete: self.until_complete,
            max_steps: self.max_steps,
            require_approval: self.require_approval,
            require_new_tests: self.require_new_tests,
            may_edit: self.may_edit.clone(),
            holdout: self.holdout.as_ref().map(std::path::absolute).transpose()?,
            jobs: self.jobs.into(),
            ..self.agent_and_budget.options()
        })
    }

    fn start(&self, context: &CommandContext, options: RunOptions) -> Result<u8> {
        let level = self.delivery_level();
        if level >= DeliveryLevel::Push || self.issue.is_some() {
            // The environment holds the token for GitHub, which agents and proofs must not read from this process.
            process::hide_environment();
        }
        if !self.all {
            return GoalRun::new(context, self.goal_source(), level, options)?.execute();
        }
        let batch = Batch {
            context,
            level,
            jobs: options.jobs,
            shard: self.shard,
            child_arguments: child_arguments(&options),
            deadline: options.deadline.and_then(deadline::set),
        };
        batch.execute()
    }

    fn delivery_level(&self) -> DeliveryLevel {
        if self.pr {
            DeliveryLevel::PullRequest
        } else if self.push {
            DeliveryLevel::Push
        } else if self.branch || self.all {
            DeliveryLevel::Branch
        } else if self.commit {
            DeliveryLevel::Commit
        } else {
            DeliveryLevel::WorkTree
        }
    }

    fn goal_source(&self) -> GoalSource<'_> {
        let id = self.id.as_ref();
        if let Some(text) = &self.objective {
            GoalSource::Objective { text, id }
        } else if let Some(number) = self.issue {
            GoalSource::Issue { number, id }
        } else {
            GoalSource::Existing(self.goal_arg.goal.as_deref())
        }
    }
}

impl ResumeArgs {
    pub fn execute(&self, context: &CommandContext) -> Result<u8> {
        ensure!(
            !(self.run.all && self.answer.is_some()),
            UserError::new("an answer belongs to one goal", "visidog resume GOAL --branch --answer TEXT")
        );
        // The summary's `Next:` command may have been pasted as it stands.
        let answer = self.answer.clone().filter(|answer| answer != ANSWER_PLACEHOLDER);
        self.run.start(context, RunOptions { resume: Some(answer), ..self.run.options()? })
    }
}

impl PlanArgs {
    pub fn execute(&self, context: &CommandContext) -> Result<u8> {
        let options = RunOptions { purpose: RunPurpose::Plan { redo: self.redo }, ..self.agent_and_budget.options() };
        let source = GoalSource::Existing(self.goal_arg.goal.as_deref());
        GoalRun::new(context, source, DeliveryLevel::WorkTree, options)?.execute()
    }
}

/// The arguments that a batch passes on to the runner of each goal.
fn child_arguments(options: &RunOptions) -> Vec<String> {
    fn flag(name: &str, value: Option<impl Display>) -> Option<String> {
        value.map(|value| format!("--{name}={value}"))
    }
    let subcommand = if options.resume.is_some() { "resume" } else { "run" };
    let mut arguments = vec![subcommand.to_owned()];
    if options.until_complete {
        arguments.push("--until-complete".into());
    }
    if options.require_approval {
        arguments.push("--require-approval".into());
    }
    if options.require_new_tests {
        arguments.push("--require-new-tests".into());
    }
    arguments.extend(flag("holdout", options.holdout.as_ref().map(|path| path.display())));
    arguments.extend(flag("agent", options.agent.as_ref()));
    arguments.extend(flag("model", options.model.as_ref()));
    arguments.extend(flag("max-steps", options.max_steps));
    arguments.extend(flag("max-iterations", options.budget.max_iterations));
    arguments.extend(flag("max-hours", options.budget.max_hours));
    arguments.extend(flag("max-tokens", options.budget.max_tokens));
    arguments.extend(flag("max-cost", options.budget.max_cost_usd));
    arguments.extend(options.may_edit.iter().map(|glob| format!("--may-edit={glob}")));
    arguments
}
