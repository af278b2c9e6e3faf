//! The parts of a reply that are for people: the commit message, risks, and what was done about each request.

use serde_json::Value;

use super::lines;
use crate::journal::{ForReview, RequestReply};
use crate::text::{clip, one_line};

const LONGEST_MESSAGE: usize = 4000;
const MOST_RISKS: usize = 50;
const LONGEST_PROSE: usize = 2000;

/// Every part may be missing. The summary stands in for a reply to a request.
pub fn read(words: &str, said: &Value, summary: &str, requests: &[String]) -> ForReview {
    let reply = |(index, id): (usize, &String)| {
        let own = said["replies"][index].as_str().filter(|reply| !reply.trim().is_empty());
        let text = own.or(Some(summary).filter(|summary| !summary.is_empty()));
        RequestReply { request: id.clone(), text: one_line(text.unwrap_or("The worker gave no account of it."), 2000) }
    };
    ForReview {
        commit_message: commit_message(&said["commit"]),
        prose: prose(words, summary),
        risks: risks(&said["risks"]),
        replies: requests.iter().enumerate().map(reply).collect(),
    }
}

/// What stands around the JSON, or what the summary of a plain reply had no room for.
fn prose(words: &str, summary: &str) -> String {
    let rest = match words.strip_prefix(summary.trim_end_matches('…')).filter(|_| !summary.is_empty()) {
        Some(rest) => rest.into(),
        None => super::any_json_in(words).map_or_else(|| words.into(), |json| words.replace(&json, "")),
    };
    let rest = rest.lines().filter(|line| !line.starts_with("```")).collect::<Vec<_>>().join("\n");
    let rest = rest.trim();
    rest.chars().skip(rest.chars().count().saturating_sub(LONGEST_PROSE)).collect()
}

fn commit_message(said: &Value) -> String {
    let parts = [said, &said["subject"], &said["body"]].map(|part| part.as_str().unwrap_or_default());
    clip(parts.join("\n\n").trim(), LONGEST_MESSAGE)
}

/// A list of texts, or one text.
pub fn risks(said: &Value) -> Vec<String> {
    let items = said.as_array().map_or(std::slice::from_ref(said), Vec::as_slice);
    lines(Some(items.iter().filter_map(|item| Some(item.as_str()?.to_owned())).collect()), MOST_RISKS, 600)
}
