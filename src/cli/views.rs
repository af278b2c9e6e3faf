//! `status`, `list`, `log` and `report`. They take no lock and write nothing.

use std::sync::OnceLock;

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::PossibleValuesParser;
use serde_json::json;

use super::{Which, print, show, show_status};
use crate::config::Config;
use crate::contract::{self, Contract, Place};
use crate::goal::{self, Goal};
use crate::journal::{Event, PhaseState, Record, Request};
use crate::process::Secrets;
use crate::report::{self, View};
use crate::run::Inbox;
use crate::text;
use crate::workspace::Project;

#[derive(Args)]
pub struct Report {
    #[command(flatten)]
    which: Which,
    /// Markdown, one self-contained page, or test cases for CI
    #[arg(long, default_value = "md", value_parser = PossibleValuesParser::new(report::FORMATS.iter().map(|(name, _)| *name)))]
    format: String,
}

impl Report {
    pub fn execute(&self, project: &Project, json: bool) -> Result<u8> {
        let (_, render) = report::FORMATS.iter().find(|(name, _)| *name == self.format).context("no such format")?;
        with_view(project, &goal::find(project, self.which.goal.as_deref())?, |view| match json {
            true => Ok(show_status(view, json)),
            false => Ok(print(&render(view, &secrets(project))?)),
        })
    }
}

/// A config that is broken by now must not keep the report from being read.
pub fn secrets(project: &Project) -> Secrets {
    // `list` asks for each goal.
    static SECRETS: OnceLock<Secrets> = OnceLock::new();
    SECRETS.get_or_init(|| crate::run::configured_secrets(&Config::load(&project.dir).unwrap_or_default())).clone()
}

pub fn status(project: &Project, which: &Which, json: bool) -> Result<u8> {
    with_view(project, &goal::find(project, which.goal.as_deref())?, |view| Ok(show_status(view, json)))
}

pub fn log(project: &Project, which: &Which, json: bool) -> Result<u8> {
    with_view(project, &goal::find(project, which.goal.as_deref())?, |view| {
        Ok(show(json, || report::history(view), || report::history_text(view)))
    })
}

pub fn list(project: &Project, json: bool) -> Result<u8> {
    let describe = |place: &Place| {
        // One broken goal must not hide the others.
        let broken = |error: anyhow::Error| json!({"goal_id": place.id, "path": place.contract, "status": "DRAFT", "should_continue": false, "error": format!("{error:#}")});
        with_view(project, place, |view| Ok(report::status(view))).unwrap_or_else(broken)
    };
    let goals: Vec<_> = goal::all(project).iter().map(describe).collect();
    let table = || {
        let word = |value: &serde_json::Value| text::one_line(value.as_str().unwrap_or_default(), 100);
        let width = goals.iter().map(|goal| word(&goal["goal_id"]).chars().count()).max().unwrap_or(0).max(4);
        let row = |goal: &serde_json::Value| {
            let about = if goal["error"].is_string() { &goal["error"] } else { &goal["title"] };
            format!(
                "{:width$}  {:8}  {:>10}  {}\n",
                word(&goal["goal_id"]),
                word(&goal["status"]),
                goal["iteration"].as_u64().unwrap_or(0),
                word(about)
            )
        };
        match goals.is_empty() {
            true => "There is no goal here yet.\nNext: visidog init \"what you want done\"\n".into(),
            false => {
                format!("{:width$}  STATUS    ITERATIONS  TITLE\n{}", "GOAL", goals.iter().map(row).collect::<String>())
            }
        }
    };
    Ok(show(json, || json!(goals), table))
}

pub fn with_view<T>(project: &Project, place: &Place, look: impl FnOnce(&View) -> Result<T>) -> Result<T> {
    let in_batch = crate::delivery::worktree::latest_home(project, place);
    let project = in_batch.as_ref().unwrap_or(project);
    let mut journal = goal::read_journal(project, place)?;
    journal.secrets = secrets(project);
    if journal.records.is_empty() {
        // A goal that has never run is shown as its files describe it, even if it has nothing to prove yet.
        let goal = Goal::unchecked(
            project,
            place.clone(),
            Config::load(&project.dir)?,
            Contract::read(&project.dir, &place.contract)?,
        );
        journal.state.phase_states =
            contract::read_plan(place, &goal.contract)?.into_iter().map(PhaseState::new).collect();
        journal.state.terms.written = goal.written_budget();
        journal.state.outline = goal.outline;
    }
    // A request that waits for the next run has reopened the goal already.
    for request in Inbox::of(project, &place.id).requests() {
        let state = &mut journal.state;
        if let Some(at) = state.last_activity.filter(|_| state.requests.get(&request.id).is_none()) {
            let event = Event::Requested(Request { text: journal.secrets.redact(&request.text), ..request });
            state.apply(&Record { at, clock_ms: state.spent.clock_ms, event });
        }
    }
    look(&View::from_outside(project, place, &journal))
}
