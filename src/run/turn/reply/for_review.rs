//! Reads the parts of a reply that are for reviewers: the commit message, risks, and what was done about each request.

use serde_json::Value;

use super::json;
use crate::journal::{NotesForReview, RequestReply};
use crate::text::{clip, one_line};

const MAX_MESSAGE_LENGTH: usize = 4000;
const MAX_RISKS: usize = 50;
const MAX_PROSE_LENGTH: usize = 2000;

/// Every part may be missing. If a request has no reply of its own, the summary stands in.
pub fn read(text: &str, fields: &Value, summary: &str, request_ids: &[String]) -> NotesForReview {
    let mut replies = Vec::new();
    for (index, id) in request_ids.iter().enumerate() {
        let reply = match fields["replies"][index].as_str() {
            Some(reply) if !reply.trim().is_empty() => reply,
            _ if !summary.is_empty() => summary,
            _ => "The worker gave no account of it.",
        };
        replies.push(RequestReply { request_id: id.clone(), text: one_line(reply, 2000) });
    }
    NotesForReview {
        commit_message: commit_message(&fields["commit"]),
        prose: prose(text, summary),
        risks: risks(&fields["risks"]),
        replies,
    }
}

/// The end of the text around the JSON. For a plain reply, it is what the summary had no room for.
fn prose(text: &str, summary: &str) -> String {
    let rest = if !summary.is_empty()
        && let Some(rest) = text.strip_prefix(summary.trim_end_matches('…'))
    {
        rest.to_owned()
    } else if let Some(found) = json::find(text) {
        text.replace(&found, "")
    } else {
        text.to_owned()
    };
    let rest = rest.lines().filter(|line| !line.starts_with("```")).collect::<Vec<_>>().join("\n");
    let rest = rest.trim();
    rest.chars().skip(rest.chars().count().saturating_sub(MAX_PROSE_LENGTH)).collect()
}

/// The message may be one text, or an object with a subject and a body.
fn commit_message(field: &Value) -> String {
    let parts = [field, &field["subject"], &field["body"]].map(|part| part.as_str().unwrap_or_default());
    clip(parts.join("\n\n").trim(), MAX_MESSAGE_LENGTH)
}

/// The risks may be a list of texts, or one text.
pub fn risks(field: &Value) -> Vec<String> {
    let values = field.as_array().map_or(std::slice::from_ref(field), Vec::as_slice);
    json::tidy_lines(json::strings(values), MAX_RISKS, 600)
}
