//! Small helpers for formatting text.

use sha2::{Digest, Sha256};

/// At most `max` characters, the last of them an ellipsis if anything was cut.
pub fn clip(text: &str, max: usize) -> String {
    match text.char_indices().nth(max) {
        None => text.to_owned(),
        Some(_) => text.chars().take(max.saturating_sub(1)).chain(['…']).collect(),
    }
}

/// At most `max` characters: both ends of `text`, with `mark` in place of what was cut.
pub fn cut_middle(text: &str, max: usize, mark: &str) -> String {
    let length = text.chars().count();
    if length <= max {
        return text.to_owned();
    }
    let half = max.saturating_sub(mark.chars().count()) / 2;
    text.chars().take(half).chain(mark.chars()).chain(text.chars().skip(length - half)).collect()
}

/// One line of at most `max` characters, free of control characters.
pub fn one_line(text: &str, max: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    clip(&words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "), max)
}

/// Removes control characters, and breaks up anything that a CI system would take for a workflow command.
pub fn printable_lines(text: &str) -> String {
    const ZERO_WIDTH_SPACE: char = '\u{200b}';
    let mut lines = Vec::new();
    for line in text.lines() {
        let mut line: String = line.chars().filter(|c| *c == '\t' || !c.is_control()).collect();
        if line.trim_start().starts_with("::") {
            line.insert(0, ZERO_WIDTH_SPACE);
        }
        lines.push(line.replace("##[", "##\u{200b}["));
    }
    lines.join("\n")
}

pub fn without_colours(text: String) -> String {
    // The library drops tabs along with the codes.
    if text.contains('\x1b') { strip_ansi_escapes::strip_str(text.replace('\t', "    ")) } else { text }
}

/// A number with its noun: "1 step", "2 steps".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A number with thousands separators: "1,234,567".
pub fn with_separators(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", with_separators(thousands), number % 1000),
    }
}

/// A measured number. Unless it is whole, it is rounded to six significant digits.
pub fn rounded(value: f64) -> String {
    if value.fract() == 0.0 {
        return value.to_string();
    }
    format!("{value:.5e}").parse().unwrap_or(value).to_string()
}

/// The first `max` items, and how many were left out: "a, b and 3 more".
pub fn list<S: AsRef<str>>(items: &[S], max: usize) -> String {
    let shown: Vec<&str> = items.iter().take(max).map(AsRef::as_ref).collect();
    match items.len().saturating_sub(max) {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// A template engine in which an unknown variable is an error, and a line that holds only a tag leaves no blank line.
pub fn templates() -> minijinja::Environment<'static> {
    let mut templates = minijinja::Environment::new();
    templates.set_undefined_behavior(minijinja::UndefinedBehavior::Strict);
    let mut syntax = minijinja::syntax::SyntaxConfig::builder();
    templates.set_syntax(
        syntax.trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build().unwrap_or_default(),
    );
    templates
}
