//! What only the verifier's prompt has: the diff, the finish line's findings, and the output that is to be judged.

use anyhow::Result;
use serde_json::{Value, json};

use super::detail::Detail;
use crate::finish::FinishReport;
use crate::journal::{State, VerdictScope};
use crate::run::store::GoalStore;
use crate::run::turn::task::VerifierTask;
use crate::text::clip;
use crate::workspace::ObjectId;

const FLAGS_SHOWN: usize = 200;
const OUTPUTS_SHOWN: usize = 10;

pub fn describe(goal_store: &GoalStore, verifier_task: &VerifierTask, detail: Detail) -> Result<Value> {
    let workspace = &goal_store.workspace;
    let scope = verifier_task.scope;
    let max_length = detail.limit(30_000, 3_000);
    let from = goal_store.state(|state| start_of_diff(state, scope));
    let diff =
        workspace.store.patch(from, verifier_task.tree, max_length, &|path| workspace.project.display_path(path))?;
    let scope_name = match scope {
        VerdictScope::Step(_) => "step",
        VerdictScope::Phase(_) => "phase",
        VerdictScope::Goal => "goal",
        VerdictScope::Suppressions => "suppressions",
    };

    Ok(goal_store.state(|state| {
        let finish_report = state.finish_report();
        let mut flags = String::new();
        let mut amendments = String::new();
        if let Some(report) = finish_report
            && matches!(scope, VerdictScope::Goal | VerdictScope::Suppressions)
        {
            flags = describe_flags(report);
            amendments = clip(&describe_amendments(state, report), max_length);
        }
        let new_tests = finish_report.and_then(|report| report.new_tests.describe());
        json!({
            "scope": scope_name,
            "judged": verifier_task.judged,
            "new_tests": new_tests,
            "diff": diff,
            "outputs": judged_outputs(state, verifier_task),
            "flags": flags,
            "amendments": amendments,
        })
    }))
}

/// A step's review shows the last turn's changes, and any other review shows the whole run's.
fn start_of_diff(state: &State, scope: VerdictScope) -> ObjectId {
    if let VerdictScope::Step(phase) = scope
        && let Some(phase_state) = state.phase_state(phase)
        && let Some(work) = &phase_state.last_work
    {
        return work.edit.before;
    }
    state.baseline.tree
}

fn describe_flags(report: &FinishReport) -> String {
    let flags = report.flags().take(FLAGS_SHOWN);
    flags.map(|flag| format!("{} {} {} ({})\n", flag.label, flag.location(), flag.text, flag.reason)).collect()
}

fn describe_amendments(state: &State, report: &FinishReport) -> String {
    let mut text = String::new();
    for amendment in report.amendments().filter(|amendment| !amendment.is_allowed) {
        let why = state.finish.declared_reason(&amendment.subject).map_or("none was given", String::as_str);
        let old_code = amendment.old_code.map_or("", |outcome| outcome.describe());
        text += &format!(
            "{}: {} {old_code}\nThe worker's reason: {why}\n{}\n\n",
            amendment.subject,
            amendment.reason,
            clip(&amendment.diff, 1500)
        );
    }
    text
}

/// The output of the commands that belong to judged criteria.
fn judged_outputs(state: &State, verifier_task: &VerifierTask) -> String {
    state
        .goal
        .proofs_of(&verifier_task.judged)
        .filter_map(|id| Some((state.goal.proof(id)?, state.result(verifier_task.tree, id)?)))
        .filter(|(_, result)| !result.excerpt.is_empty())
        .take(OUTPUTS_SHOWN)
        .map(|(label, result)| format!("$ {}\n{}\n", label.command, result.excerpt))
        .collect()
}
