//! Finds the JSON in a reply, and tidies the texts in it.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::text::one_line;

/// The reply without the prompt, which some agents print first.
pub fn without_prompt(prompt: &str, reply: &str) -> String {
    reply.trim_start_matches('\u{feff}').replace(prompt.trim(), "").trim().to_owned()
}

/// The whole text if it is an object, or else its last fenced block.
pub fn find_strictly(text: &str) -> Option<String> {
    if text.starts_with('{') && text.ends_with('}') {
        return Some(text.into());
    }
    let mut last_block = None;
    let mut open_block: Option<String> = None;
    for event in Parser::new(text) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => open_block = Some(String::new()),
            Event::Text(part) => {
                if let Some(block) = &mut open_block {
                    block.push_str(&part);
                }
            }
            Event::End(TagEnd::CodeBlock) => last_block = open_block.take().or(last_block),
            _ => {}
        }
    }
    last_block.map(|block| block.trim().to_owned())
}

/// Like [`find_strictly`], but also takes a bare object after a sentence, as models often write it.
pub fn find(text: &str) -> Option<String> {
    match text.rfind("\n{") {
        Some(newline) if text.ends_with('}') => Some(text[newline + 1..].into()),
        _ => find_strictly(text),
    }
}

/// Parses the JSON that was found. A part of the prompt that is sent back, such as its example, doesn't count.
pub fn parse<T: DeserializeOwned>(prompt: &str, json: Option<String>) -> Result<T, String> {
    let json = json
        .filter(|json| !prompt.contains(json.as_str()))
        .ok_or("the reply holds no JSON object. End it with one, in a fenced block.")?;
    serde_json::from_str(&json).map_err(|error| format!("the reply's JSON does not have the form asked for: {error}"))
}

pub fn parse_reply<T: DeserializeOwned>(prompt: &str, reply: &str) -> Result<T, String> {
    parse(prompt, find(&without_prompt(prompt, reply)))
}

/// The elements of an array. Any other value has none.
pub fn elements(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn strings(values: &[Value]) -> impl Iterator<Item = &str> {
    values.iter().filter_map(Value::as_str)
}

/// Makes each text one line of at most `max_length`, and keeps the first `max_count` that are not empty.
pub fn tidy_lines(
    texts: impl IntoIterator<Item = impl AsRef<str>>,
    max_count: usize,
    max_length: usize,
) -> Vec<String> {
    let lines = texts.into_iter().map(|text| one_line(text.as_ref(), max_length));
    lines.filter(|line| !line.is_empty()).take(max_count).collect()
}
