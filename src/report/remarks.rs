//! What a reader should know about a run besides how its criteria stand.

use super::{View, metrics, work_list};
use crate::journal::OBJECTIVE_ID;
use crate::text::{list, one_line};

/// The caveats, and which iteration to go back to if the run FAILED.
pub fn all(view: &View) -> Vec<String> {
    let mut remarks = caveats(view);
    if let Some(best) = view.best_iteration()
        && best > 0
    {
        let command = view.command(&format!("rewind {best}"));
        remarks.push(format!("{}. To go back to it: {command}", name_best_iteration(view, best)));
    }
    remarks
}

/// "The best iteration was 2 (commit 0123456789)".
pub fn name_best_iteration(view: &View, best: u32) -> String {
    match view.commit_of(best) {
        Some(commit) => format!("The best iteration was {best} (commit {commit:.10})"),
        None => format!("The best iteration was {best}"),
    }
}

/// The remarks on how far the proofs can be trusted, and on work that was lost or not delivered.
pub fn caveats(view: &View) -> Vec<String> {
    let state = view.state;
    let mut remarks = work_list::describe_parked(state);
    remarks.extend(metrics::rollback_remark(state));
    remarks.extend(about_finish_line(view));
    if let Some(answer) = &state.prompt_context.last_answer {
        remarks.push(format!(
            "The agents followed this answer, also where the criteria say otherwise: {}",
            one_line(answer, 300)
        ));
    }
    remarks.extend(about_delivery(view));
    remarks.extend(state.session_end.restore_notes.iter().cloned());
    if !state.session_end.discarded.is_empty() {
        remarks.push(format!(
            "A turn discarded your uncommitted edits to {}. `{}` gets them back, and `{}` then returns here.",
            list(&state.session_end.discarded, 5),
            view.command("rewind 0"),
            view.command("undo")
        ));
    }
    remarks
}

fn about_finish_line(view: &View) -> Vec<String> {
    let state = view.state;
    let mut remarks = Vec::new();
    if let Some(finish_report) = state.finish_report() {
        remarks.extend(finish_report.notes.iter().cloned());
        remarks.extend(finish_report.failures().map(|failure| failure.message.clone()));
        for flag in finish_report.flags().filter(|flag| flag.is_named_in(state.accepted_flags())) {
            remarks.push(format!("Flag {} (accepted by the verifier): {} {}", flag.label, flag.location(), flag.text));
        }
    }
    if let Some(judgement) = state.finish.judgements.get(OBJECTIVE_ID)
        && judgement.satisfied
    {
        remarks.push(format!("The verifier's evidence for the objective: {}", judgement.evidence));
    }
    remarks
}

fn about_delivery(view: &View) -> Vec<String> {
    let delivery = &view.state.delivery;
    let mut remarks = Vec::new();
    // If the failed delivery has changed the ending, that ending's reason tells of it already.
    if view.ending == view.state.ending {
        remarks.extend(delivery.failure.clone());
    }
    if let Some(files) = delivery.describe_uncommitted() {
        remarks.push(format!("The run's changes to these files are in no commit: {files}."));
    }
    if let Some(branch) = &delivery.branch
        && view.state.is_branch_behind()
    {
        remarks.push(format!("The latest work is in the work tree only, and not yet committed to {branch}."));
    }
    if let Some(bundle) = &delivery.bundle {
        let bundle = bundle.display();
        remarks.push(format!("The commits and the state are in {bundle}. In a clone: git fetch FILE 'refs/*:refs/*'"));
    }
    if !delivery.conflicts.is_empty() {
        let files = list(&Vec::from_iter(&delivery.conflicts), 10);
        remarks.push(format!("The work conflicted with the base in {files}, which was left to a worker to resolve."));
    }
    remarks
}
