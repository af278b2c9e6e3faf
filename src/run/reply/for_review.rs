//! The parts of a reply that are for people: the commit message, risks, and what was done about each request.

use serde_json::Value;

use super::lines;
use crate::journal::{ForReview, RequestReply};
use crate::text::{clip, one_line};

const LONGEST_MESSAGE: usize = 4000;
const MOST_RISKS: usize = 10;

/// Every part may be missing. The summary stands in for a reply to a request.
pub fn read(said: &Value, summary: &str, requests: &[String]) -> ForReview {
    let reply = |(index, id): (usize, &String)| {
        let own = said["replies"][index].as_str().filter(|reply| !reply.trim().is_empty());
        let text = own.or(Some(summary).filter(|summary| !summary.is_empty()));
        RequestReply { request: id.clone(), text: one_line(text.unwrap_or("The worker gave no account of it."), 2000) }
    };
    ForReview {
        commit_message: commit_message(&said["commit"]),
        risks: risks(&said["risks"]),
        replies: requests.iter().enumerate().map(reply).collect(),
    }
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
