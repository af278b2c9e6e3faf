//! Reads a worker's reply. The proofs decide what a worker did, so an odd field is passed over.

use serde_json::Value;

use super::{for_review, json};
use crate::journal::{DeclaredAmendment, EndCause, Ending, NotesForReview, WorkStatus};
use crate::text::{clip, one_line};

const MAX_SUMMARY_LENGTH: usize = 2000;
const MAX_AMENDMENTS: usize = 200;

pub struct WorkReport {
    pub status: WorkStatus,
    pub summary: String,
    /// The index of each dropped step, and the reason.
    pub dropped: Vec<(usize, String)>,
    pub notes: Vec<String>,
    pub amends: Vec<DeclaredAmendment>,
    pub for_review: NotesForReview,
}

impl WorkReport {
    pub fn new(status: WorkStatus, summary: &str) -> WorkReport {
        WorkReport {
            status,
            summary: clip(summary.trim(), MAX_SUMMARY_LENGTH),
            dropped: Vec::new(),
            notes: Vec::new(),
            amends: Vec::new(),
            for_review: NotesForReview::default(),
        }
    }
}

/// `steps` and `request_ids` are what the turn was given. A reply that holds no report gets `plain_text_status`.
pub fn work_report(
    prompt: &str,
    reply: &str,
    steps: &[usize],
    request_ids: &[String],
    plain_text_status: WorkStatus,
) -> WorkReport {
    let text = json::without_prompt(prompt, reply);
    let mut report = read_report(prompt, &text, steps).unwrap_or_else(|| WorkReport::new(plain_text_status, &text));
    let fields: Value = json::parse(prompt, json::find(&text)).unwrap_or_default();
    report.for_review = for_review::read(&text, &fields, &report.summary, request_ids);
    report
}

/// Returns `None` if the reply is plain text.
fn read_report(prompt: &str, text: &str, steps: &[usize]) -> Option<WorkReport> {
    let found = json::find(text)?;
    let looks_like_report = found.starts_with('{') && (found.contains("\"status\"") || found.contains("\"amends\""));
    if !looks_like_report || prompt.contains(found.as_str()) {
        return None;
    }
    let fields: Value = serde_json::from_str(&found).unwrap_or_default();
    let summary = fields["summary"].as_str().unwrap_or_default();

    let Some(status) = read_status(&fields, summary) else {
        // The reply may be prose that quotes the project's own JSON, such as an endpoint's answer.
        if fields.is_object() && fields.get("summary").is_none() && !text.starts_with(['{', '`']) {
            return None;
        }
        let complaint = "The reply was malformed: it must be valid JSON whose \"status\" is done, partial or blocked. Check the step, and reply again.";
        return Some(WorkReport::new(WorkStatus::Partial, &format!("{complaint} {summary}")));
    };

    let mut report = WorkReport::new(status, summary);
    report.notes = json::tidy_lines(json::strings(json::elements(&fields["notes"])), 5, 300);
    report.amends =
        json::elements(&fields["amends"]).iter().filter_map(read_declaration).take(MAX_AMENDMENTS).collect();
    for entry in json::elements(&fields["dropped"]) {
        let reason = one_line(entry["reason"].as_str().unwrap_or_default(), 200);
        if let Some(index) = step_index(&entry["step"], steps)
            && !reason.is_empty()
        {
            report.dropped.push((index, reason));
        }
    }
    report.dropped.truncate(steps.len());
    Some(report)
}

fn read_status(fields: &Value, summary: &str) -> Option<WorkStatus> {
    match fields["status"].as_str().unwrap_or_default().trim().to_lowercase().as_str() {
        "done" | "complete" | "completed" | "success" => Some(WorkStatus::Done),
        "" if fields["amends"].is_array() => Some(WorkStatus::Done),
        "partial" => Some(WorkStatus::Partial),
        "blocked" => Some(WorkStatus::Blocked(read_blocker(&fields["blocker"], summary))),
        _ => None,
    }
}

fn read_blocker(blocker: &Value, summary: &str) -> Ending {
    let reason = [blocker["reason"].as_str(), blocker.as_str(), Some(summary)]
        .into_iter()
        .flatten()
        .find(|text| !text.trim().is_empty())
        .unwrap_or("The worker reported that it is blocked, and gave no reason.");
    let options = json::tidy_lines(json::strings(json::elements(&blocker["options"])), 6, 400);
    Ending::blocked(EndCause::NeedsHuman, one_line(reason, 1500), options)
}

/// The prompt numbers the turn's steps from 1. This gives such a step's index in its phase.
fn step_index(number: &Value, steps: &[usize]) -> Option<usize> {
    let position = usize::try_from(number.as_u64()?).ok()?.checked_sub(1)?;
    steps.get(position).copied()
}

fn read_declaration(entry: &Value) -> Option<DeclaredAmendment> {
    // A worker may name a single test, as in `./tests/test_a.py::test_b`.
    let named = entry["path"].as_str()?;
    let file = named.split_once("::").map_or(named, |(file, _)| file);
    let path = one_line(file.trim().trim_start_matches("./"), 500);
    let why = one_line(entry["why"].as_str()?, 500);
    if path.is_empty() || why.is_empty() { None } else { Some(DeclaredAmendment { path, why }) }
}
