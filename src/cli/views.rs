//! `status`, `list`, `log` and `report`: the commands that only read. They take no lock.

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::PossibleValuesParser;
use serde::Serialize;
use serde_json::json;

use super::context::{CommandContext, GoalArg};
use super::output::{self, OutputFormat};
use crate::contract::GoalLocation;
use crate::error::Explanation;
use crate::goal;
use crate::ids::GoalId;
use crate::journal::Status;
use crate::report::{self, StatusReport};
use crate::text::one_line;

#[derive(Args)]
pub struct ReportArgs {
    #[command(flatten)]
    goal_arg: GoalArg,
    /// Markdown, one self-contained HTML page, or JUnit XML for a CI system
    #[arg(long, default_value = "md", value_parser = format_names())]
    format: String,
}

fn format_names() -> PossibleValuesParser {
    PossibleValuesParser::new(report::FORMATS.iter().map(|(name, _)| *name))
}

impl ReportArgs {
    pub fn execute(&self, context: &CommandContext) -> Result<()> {
        if context.format == OutputFormat::Json {
            return status(context, &self.goal_arg);
        }
        let (_, render) = report::FORMATS.iter().find(|(name, _)| *name == self.format).context("no such format")?;
        output::print(&context.with_view(&context.find_goal(&self.goal_arg)?, render)?);
        Ok(())
    }
}

pub fn status(context: &CommandContext, goal_arg: &GoalArg) -> Result<()> {
    context.show_status(&context.find_goal(goal_arg)?)
}

pub fn log(context: &CommandContext, goal_arg: &GoalArg) -> Result<()> {
    context.with_view(&context.find_goal(goal_arg)?, |view| {
        context.format.show(|| report::history(view), || report::history_text(view));
        Ok(())
    })
}

#[derive(Serialize)]
#[serde(untagged)]
enum ListRow {
    Goal(Box<StatusReport>),
    /// One broken goal must not hide the others, so it gets a row too.
    Unreadable {
        goal_id: GoalId,
        path: String,
        status: Status,
        should_continue: bool,
        error: String,
    },
}

impl ListRow {
    fn of(context: &CommandContext, location: &GoalLocation) -> Self {
        match context.with_view(location, |view| Ok(report::status(view))) {
            Ok(status) => ListRow::Goal(Box::new(status)),
            Err(error) => ListRow::Unreadable {
                goal_id: location.id.clone(),
                path: location.contract_path.to_string_lossy().into_owned(),
                status: Status::Draft,
                should_continue: false,
                error: Explanation::of(&error).to_string(),
            },
        }
    }

    /// The goal, its status, its iterations and its title or error.
    fn cells(&self) -> [String; 4] {
        match self {
            ListRow::Goal(goal) => [
                one_line(&goal.goal_id, 100),
                goal.status.clone(),
                goal.iteration.to_string(),
                one_line(&goal.title, 100),
            ],
            ListRow::Unreadable { goal_id, status, error, .. } => {
                [one_line(goal_id, 100), status.to_string(), "0".into(), one_line(error, 100)]
            }
        }
    }
}

pub fn list(context: &CommandContext) {
    let rows: Vec<ListRow> =
        goal::all(&context.project).iter().map(|location| ListRow::of(context, location)).collect();
    context.format.show(|| json!(rows), || list_table(context, &rows));
}

fn list_table(context: &CommandContext, rows: &[ListRow]) -> String {
    if rows.is_empty() {
        return format!("There is no goal here yet.\nNext: {}\n", context.invocation.with_directory(goal::INIT_HINT));
    }
    let mut lines = vec![["GOAL", "STATUS", "ITERATIONS", "TITLE"].map(String::from)];
    lines.extend(rows.iter().map(ListRow::cells));
    let width = lines.iter().map(|[goal, ..]| goal.chars().count()).max().unwrap_or(0);
    let mut table = String::new();
    for [goal, status, iterations, title] in lines {
        table += &format!("{goal:width$}  {status:8}  {iterations:>10}  {title}\n");
    }
    table
}
