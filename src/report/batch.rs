//! The result of `run --all`: a row for each goal, and the totals.

use std::path::Path;

use serde::Serialize;

use super::github::StepOutputs;
use super::markdown::escape::{self, inline};
use super::{ErrorReport, StatusReport};
use crate::contract::GoalLocation;
use crate::ids::GoalId;
use crate::journal::{Ending, Status};
use crate::text::{count, one_line};

/// Exit codes, worst first. Any other code is worse still.
const WORST_FIRST: [u8; 9] = [130, 143, 2, 6, 1, 3, 5, 4, 0];
const HEADINGS: [&str; 6] = ["Goal", "Status", "Iterations:", "Cost:", "Branch or pull request", "Reason"];
/// The status of a command that failed before it could run its goal.
pub const ERROR_STATUS: &str = "ERROR";

/// What became of one goal of a batch.
#[derive(Serialize)]
#[serde(untagged)]
pub enum BatchRow {
    Reported(Box<StatusReport>),
    Failed(FailedGoal),
    Unreported(UnreportedGoal),
}

/// A goal that could not be read or started.
#[derive(Serialize)]
pub struct FailedGoal {
    error: String,
    /// The key is there only if the goal's own runner reported the error.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<Option<String>>,
    exit_code: u8,
    status: &'static str,
    reason: String,
    next_command: Option<String>,
    goal_id: GoalId,
    path: String,
}

/// A goal that never got its turn, or whose runner died without a report.
#[derive(Serialize)]
pub struct UnreportedGoal {
    status: Status,
    exit_code: u8,
    reason: String,
    goal_id: GoalId,
    path: String,
}

impl FailedGoal {
    /// The batch could not start a runner for the goal.
    pub fn before_start(location: &GoalLocation, error: ErrorReport) -> Self {
        FailedGoal {
            error: error.error.clone(),
            next: None,
            exit_code: error.exit_code,
            status: ERROR_STATUS,
            reason: error.error,
            next_command: error.next,
            goal_id: location.id.clone(),
            path: location.contract_path.to_string_lossy().into_owned(),
        }
    }

    pub fn in_runner(location: &GoalLocation, error: ErrorReport) -> Self {
        FailedGoal { next: Some(error.next.clone()), ..FailedGoal::before_start(location, error) }
    }
}

impl UnreportedGoal {
    pub fn new(location: &GoalLocation, ending: Ending) -> Self {
        UnreportedGoal {
            status: ending.status(),
            exit_code: ending.exit_code(),
            reason: ending.reason,
            goal_id: location.id.clone(),
            path: location.contract_path.to_string_lossy().into_owned(),
        }
    }
}

impl BatchRow {
    fn report(&self) -> Option<&StatusReport> {
        match self {
            BatchRow::Reported(report) => Some(report),
            _ => None,
        }
    }

    fn goal_id(&self) -> &GoalId {
        match self {
            BatchRow::Reported(report) => &report.goal_id,
            BatchRow::Failed(goal) => &goal.goal_id,
            BatchRow::Unreported(goal) => &goal.goal_id,
        }
    }

    fn status(&self) -> String {
        match self {
            BatchRow::Reported(report) => report.status.clone(),
            BatchRow::Failed(goal) => goal.status.into(),
            BatchRow::Unreported(goal) => goal.status.to_string(),
        }
    }

    fn exit_code(&self) -> Option<u8> {
        match self {
            BatchRow::Reported(report) => report.exit_code,
            BatchRow::Failed(goal) => Some(goal.exit_code),
            BatchRow::Unreported(goal) => Some(goal.exit_code),
        }
    }

    fn reason(&self) -> &str {
        match self {
            BatchRow::Reported(report) => report.reason.as_deref().unwrap_or_default(),
            BatchRow::Failed(goal) => &goal.reason,
            BatchRow::Unreported(goal) => &goal.reason,
        }
    }

    fn next_command(&self) -> Option<&str> {
        match self {
            BatchRow::Reported(report) => Some(&report.next_command),
            BatchRow::Failed(goal) => goal.next_command.as_deref(),
            BatchRow::Unreported(_) => None,
        }
    }

    fn is_complete(&self) -> bool {
        self.exit_code() == Some(0)
    }

    fn cells(&self) -> [String; 6] {
        let report = self.report();
        let delivered_to = report.and_then(|report| report.pull_request.as_deref().or(report.branch.as_deref()));
        [
            one_line(self.goal_id(), 300),
            self.status(),
            report.map_or(0, |report| report.iteration).to_string(),
            report.and_then(|report| report.cost_usd).map_or("unknown".into(), |cost| format!("${cost:.2}")),
            one_line(delivered_to.unwrap_or_default(), 300),
            if self.is_complete() { String::new() } else { one_line(self.reason(), 300) },
        ]
    }
}

/// The status and exit code of the worst goal, with the totals of all.
pub fn overall(rows: &[BatchRow]) -> StepOutputs {
    let rank = |row: &&BatchRow| WORST_FIRST.iter().position(|code| row.exit_code() == Some(*code));
    let worst = rows.iter().min_by_key(rank);
    let reports = || rows.iter().filter_map(BatchRow::report);
    let bundle_folder = reports().find_map(|report| Path::new(report.bundle.as_ref()?).parent());
    StepOutputs {
        status: worst.map_or(Status::Complete.to_string(), BatchRow::status),
        exit_code: worst.map_or(Some(0), BatchRow::exit_code),
        blocker: worst.and_then(|row| row.report()?.blocker.clone()),
        reason: Some(tally(rows)),
        iterations: Some(reports().map(|report| u64::from(report.iteration)).sum()),
        cost_usd: reports().try_fold(0.0, |sum, report| Some(sum + report.cost_usd?)),
        bundle: bundle_folder.map(|folder| folder.to_string_lossy().into_owned()),
        ..StepOutputs::default()
    }
}

/// Whether no goal has work that failed to reach the remote.
pub fn is_all_delivered(rows: &[BatchRow]) -> bool {
    rows.iter().filter_map(BatchRow::report).all(|report| report.undelivered.is_none())
}

fn tally(rows: &[BatchRow]) -> String {
    let complete = rows.iter().filter(|row| row.is_complete()).count();
    format!("{complete} of {} complete.", count(rows.len(), "goal"))
}

/// The table for a terminal, followed by the commands that go on with the unfinished goals.
pub fn table(rows: &[BatchRow]) -> String {
    let mut lines = vec![HEADINGS.map(|heading| heading.trim_end_matches(':').to_uppercase())];
    lines.extend(rows.iter().map(BatchRow::cells));
    let widths: [usize; 6] =
        std::array::from_fn(|column| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0));

    let mut text = String::new();
    for cells in &lines {
        let padded: String = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        text += &format!("{}\n", padded.trim_end());
    }
    text += &format!("\n{}\n", tally(rows));
    let mut shown = std::collections::HashSet::new();
    for command in rows.iter().filter(|row| !row.is_complete()).filter_map(BatchRow::next_command) {
        // One `run --all` may be the way on for many goals.
        if shown.insert(command) {
            text += &format!("Next: {}\n", one_line(command, 300));
        }
    }
    text
}

pub fn markdown(rows: &[BatchRow]) -> String {
    let cells = rows.iter().map(|row| row.cells().map(|cell| inline(&cell, 300)));
    format!("# {}\n\n{}", tally(rows), escape::table(HEADINGS, cells))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::EndCause;

    #[test]
    fn a_goal_without_a_status_keeps_its_keys_in_order() {
        let location = GoalLocation { project_dir: "/project".into(), id: "g".into(), contract_path: "GOAL.md".into() };
        let error = || ErrorReport { error: "broken".into(), next: None, exit_code: 2 };
        let rows = [
            BatchRow::Unreported(UnreportedGoal::new(&location, Ending::new(EndCause::Crash, "died"))),
            BatchRow::Failed(FailedGoal::before_start(&location, error())),
            BatchRow::Failed(FailedGoal::in_runner(&location, error())),
        ];
        let expected = [
            r#"{"status":"PAUSED","exit_code":143,"reason":"died","goal_id":"g","path":"GOAL.md"}"#,
            r#"{"error":"broken","exit_code":2,"status":"ERROR","reason":"broken","next_command":null,"goal_id":"g","path":"GOAL.md"}"#,
            r#"{"error":"broken","next":null,"exit_code":2,"status":"ERROR","reason":"broken","next_command":null,"goal_id":"g","path":"GOAL.md"}"#,
        ];
        assert_eq!(rows.each_ref().map(|row| serde_json::to_string(row).unwrap()), expected);
        assert_eq!(overall(&rows).exit_code, Some(143));
        assert_eq!(overall(&[]).exit_code, Some(0));
    }
}
