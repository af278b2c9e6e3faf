//! The YAML between `---` lines at the top of a file, found and edited line by line.

use std::ops::Range;

use serde_json::Value;

use super::{Document, Edits};
use crate::config::yaml;

/// The lines between the fences, and where the body starts. An error is the offset of an unclosed fence.
pub fn locate(text: &str) -> Result<(Option<Range<usize>>, usize), usize> {
    let mut lines = super::lines(text, 0..text.len()).skip_while(|(_, line)| line.trim().is_empty());
    let Some((open, fence)) = lines.next().filter(|(_, line)| line.trim() == "---") else { return Ok((None, 0)) };
    let (close, line) = lines.find(|(_, line)| ["---", "..."].contains(&line.trim_end())).ok_or(open)?;
    Ok((Some(open + fence.len()..close), close + line.len()))
}

/// A top-level key.
pub struct Field<'a> {
    pub key: &'a str,
    pub start: usize,
    /// From after the colon to the value's end, which may be lines further down, short of any comment.
    pub value: Range<usize>,
}

impl Document {
    pub fn fields(&self) -> Vec<Field<'_>> {
        let mut fields: Vec<Field> = Vec::new();
        for (start, line) in super::lines(&self.text, self.front.clone().unwrap_or_default()) {
            if line.trim().is_empty() || line.trim_start().starts_with('#') {
                continue;
            }
            match (line.split_once(':'), fields.last_mut()) {
                (Some((key, value)), _) if !line.starts_with([' ', '\t', '-']) => {
                    let from = start + key.len() + 1;
                    let key = key.trim_end().trim_matches(['"', '\'']);
                    fields.push(Field { key, start, value: from..from + without_comment(value).len() });
                }
                (_, Some(last)) => last.value.end = start + line.trim_end().len(),
                _ => {}
            }
        }
        fields
    }

    /// A one-line value without its quotes; `None` if it is missing, empty or null.
    pub fn field(&self, key: &str) -> Option<&str> {
        let field = self.fields().into_iter().find(|field| field.key.eq_ignore_ascii_case(key))?;
        let value = self.slice(field.value).trim();
        let unquoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
        Some(unquoted.unwrap_or(value)).filter(|value| !["", "null", "~"].contains(value))
    }

    /// Changes the values of these keys, and adds those that are missing.
    pub fn set_fields(&self, values: &[(&str, Value)], edits: &mut Edits) {
        let fields = self.fields();
        let mut added = String::new();
        for (key, value) in values {
            let value = match value {
                Value::String(text) => yaml::scalar(&super::inline::tidy(text)),
                other => other.to_string(),
            };
            match fields.iter().find(|field| field.key.eq_ignore_ascii_case(key)) {
                Some(field) => edits.replace(field.value.clone(), format!(" {value}")),
                None => added.push_str(&format!("{key}: {value}\n")),
            }
        }
        match &self.front {
            Some(front) => edits.insert(front.end, added),
            None if added.is_empty() => {}
            None => edits.insert(0, format!("---\n{added}---\n\n")),
        }
    }
}

fn without_comment(value: &str) -> &str {
    let mut quote = None;
    let mut escaped = false;
    let quoted = value.trim_start().starts_with(['"', '\'', '[', '{']);
    let comment = value.char_indices().find(|&(at, c)| {
        match (quote, c) {
            _ if escaped => escaped = false,
            (Some('"'), '\\') => escaped = true,
            (None, '"' | '\'') if quoted => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            _ => {}
        }
        c == '#' && quote.is_none() && value.get(..at).is_some_and(|before| before.ends_with([' ', '\t']))
    });
    comment.and_then(|(at, _)| value.get(..at)).unwrap_or(value).trim_end()
}
