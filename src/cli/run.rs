//! `run`, `resume` and `plan`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use super::{Which, init};
use crate::config::Budget;
use crate::goal::{self, Goal};
use crate::journal::Ending;
use crate::process::Stop;
use crate::report::Progress;
use crate::run::{self, Options, Purpose, Tenancy};
use crate::workspace::Project;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    which: Which,
    /// Chain sessions until COMPLETE, BLOCKED, FAILED or PAUSED
    #[arg(long)]
    until_complete: bool,
    /// Make a goal of this text and run it; the same text again goes on with it
    #[arg(long, value_name = "TEXT", conflicts_with = "goal", allow_hyphen_values = true)]
    objective: Option<String>,
    /// The id for --objective
    #[arg(long, requires = "objective")]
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
    /// Let the goal change these tests or check settings; may be repeated
    #[arg(long, value_name = "GLOB")]
    may_edit: Vec<String>,
    /// Checks outside the work tree that only the finish line runs
    #[arg(long, value_name = "FILE")]
    holdout: Option<PathBuf>,
    /// How many independent phases run side by side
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
    /// Your answer to the blocker, such as an option's letter and any detail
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
        let options = Options {
            purpose: if self.infinite { Purpose::Improve { max_cycles: self.max_cycles } } else { Purpose::Finish },
            until_complete: self.until_complete,
            resume,
            max_steps: self.max_steps,
            require_approval: self.require_approval,
            may_edit: self.may_edit.clone(),
            holdout: self.holdout.as_ref().map(std::path::absolute).transpose()?,
            jobs: self.jobs.into(),
            commit: self.commit,
            ..self.spending.options()
        };
        let load = |progress: &Progress| {
            let Some(objective) = &self.objective else { return self.which.load(project) };
            run::assemble(&crate::config::Config::load(&project.dir)?, &options)?;
            let created = init::create(project, objective, self.id.as_deref())?;
            init::describe(&created).iter().filter(|_| created.wrote_contract).for_each(|line| progress.say(line));
            Goal::load(project, goal::place_of(project, &created.id))
        };
        start(project, &options, json, load)
    }
}

impl Plan {
    pub fn execute(&self, project: &Project, json: bool) -> Result<u8> {
        let options = Options { purpose: Purpose::Plan { redo: self.redo }, ..self.spending.options() };
        start(project, &options, json, |_| self.which.load(project))
    }
}

fn start(project: &Project, options: &Options, json: bool, load: impl FnOnce(&Progress) -> Result<Goal>) -> Result<u8> {
    let stop = Stop::on_signals()?;
    let tenancy = Tenancy::take(project, Progress::live())?;
    let desk = load(&tenancy.progress).and_then(|goal| run::run(&tenancy, goal, options, &stop));
    tenancy.progress.clear();
    let desk = desk?;
    tenancy.release();
    let journal = desk.journal();
    super::show_status(&desk.view(&journal), json);
    Ok(journal.state.ending.as_ref().map_or(super::BAD_INPUT, Ending::exit_code))
}
