//! Parses criterion ids as users write them: `C1`, `AC-2`, `[R3]`, `2.1`, and lists and ranges of them.
//!
//! The ids here are plain strings, since a word that looks like an id need not name any criterion.

use anyhow::Error;

use super::criterion::{Criterion, MAX_CRITERIA};
use super::markdown::Document;

/// Whether a word is letters and then a number, or a dotted number.
pub fn is_id(word: &str) -> bool {
    let without_suffix = word.strip_suffix(|c: char| c.is_ascii_lowercase()).unwrap_or(word);
    let is_dotted_number = word.starts_with(char::is_numeric) && word.contains('.');
    word.len() <= 24
        && without_suffix.ends_with(|c: char| c.is_ascii_digit())
        && word.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
        && (word.starts_with(char::is_alphabetic) || is_dotted_number)
}

/// How the start of a line is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    Bold,
}

/// A line that starts with an id.
pub struct LeadingId<'a> {
    pub id: &'a str,
    pub rest: &'a str,
}

/// Splits off the id that `text` starts with. An id needs bold type, punctuation after it or a usual prefix, since
/// otherwise "S3 uploads work" would lose its first word.
pub fn leading_id(text: &str, style: Style) -> Option<LeadingId<'_>> {
    let text = text.trim_start().trim_start_matches(['[', '(']);
    let word_end = text.find(|c: char| c.is_whitespace() || ":：)]—–".contains(c)).unwrap_or(text.len());
    let (word, rest) = text.split_at(word_end);
    let id = word.trim_end_matches('.');
    let after = rest.trim_start();
    let is_punctuated = id != word || after.starts_with([':', '：', ')', ']', '—', '–']) || after.starts_with("- ");
    let has_usual_prefix = ["C", "AC", "SC", "AC-", "SC-"].contains(&prefix(id));
    if !is_id(id) || !(style == Style::Bold || is_punctuated || has_usual_prefix) {
        return None;
    }
    let rest = rest.trim_start_matches([')', ']']).trim_start();
    let rest = rest.strip_prefix([':', '：', '—', '–']).or_else(|| rest.strip_prefix("- ")).unwrap_or(rest);
    Some(LeadingId { id, rest: rest.trim_start() })
}

/// Whether `text` starts as a task of Spec Kit, Kiro or OpenSpec does: with `T012` or `2.1`.
pub fn starts_with_task_number(text: &str) -> bool {
    let word = text.split([' ', ':']).next().unwrap_or_default().trim_end_matches('.');
    is_id(word) && ["", "T"].contains(&prefix(word))
}

/// Whether an id starts a series, as `C1` and `SC-001` do and `IPv6` does not.
pub fn starts_a_series(id: &str) -> bool {
    id[prefix(id).len()..].split('.').all(|number| number.parse() == Ok(1))
}

/// The part of an id before its number: `C` for `C12`.
pub fn prefix(id: &str) -> &str {
    id.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default()
}

/// The words of `text`, with ranges such as `C1–C3` spelled out.
pub fn words(text: &str) -> Vec<String> {
    let text = text.replace(" – ", "–").replace("...", "–").replace("..", "–").replace('…', "–");
    let words = text.split(|c: char| c.is_whitespace() || ",;+&/()[]`:".contains(c));
    let words = words.map(|word| word.trim_end_matches('.')).filter(|word| !["", "and"].contains(word));
    words.flat_map(|word| expand_range(word).unwrap_or_else(|| vec![word.to_owned()])).collect()
}

fn expand_range(word: &str) -> Option<Vec<String>> {
    let stem = prefix(word);
    let (first, last) = word.strip_prefix(stem)?.split_once(['–', '—', '-'])?;
    let width = first.len();
    let first: usize = first.parse().ok()?;
    let last: usize = last.strip_prefix(stem).unwrap_or(last).parse().ok()?;
    if last <= first || last - first >= MAX_CRITERIA {
        return None;
    }
    Some((first..=last).map(|number| format!("{stem}{number:0width$}")).collect())
}

/// The ids or positions that `text` consists of, or `None` if it holds anything else.
pub fn list(text: &str) -> Option<Vec<String>> {
    let words = words(text);
    let is_list = !words.is_empty() && words.iter().all(|word| is_id(word) || word.parse::<u8>().is_ok());
    is_list.then_some(words)
}

/// The index of the criterion with this id, or at this position.
pub fn find(criteria: &[Criterion], id: &str) -> Option<usize> {
    let position = || id.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < criteria.len());
    let exact = criteria.iter().position(|criterion| criterion.id == id);
    exact.or_else(|| criteria.iter().position(|criterion| criterion.id.eq_ignore_ascii_case(id))).or_else(position)
}

/// The error for an `id` at the offset `at` that names none of the criteria.
pub fn unknown_id_error(document: &Document, at: usize, criteria: &[Criterion], id: &str) -> Error {
    let known: Vec<&str> = criteria.iter().map(|criterion| criterion.id.as_str()).collect();
    let hint = if known.is_empty() {
        format!("add `- [ ] {id}: ...` under `## Completion Criteria`")
    } else {
        format!("add it, or use one of: {}", crate::text::list(&known, 20))
    };
    document.error(at, format!("there is no criterion {id}"), hint)
}
