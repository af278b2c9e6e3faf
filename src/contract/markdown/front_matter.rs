//! Finds the YAML between `---` lines at the top of a file, and the position of each key in it.

use std::ops::Range;

use super::lines::lines_with_offsets;

pub struct FrontMatter {
    /// The lines between the fences.
    pub content: Range<usize>,
    /// The offset after the closing fence.
    pub end: usize,
}

/// `None` if the text has no front matter. An error is the offset of a fence that is never closed.
pub fn locate(text: &str) -> Result<Option<FrontMatter>, usize> {
    let mut lines = lines_with_offsets(text, 0..text.len()).skip_while(|(_, line)| line.trim().is_empty());
    let Some((start, opening)) = lines.next().filter(|(_, line)| line.trim() == "---") else { return Ok(None) };
    let (end, closing) = lines.find(|(_, line)| ["---", "..."].contains(&line.trim_end())).ok_or(start)?;
    Ok(Some(FrontMatter { content: start + opening.len()..end, end: end + closing.len() }))
}

/// A top-level key.
pub struct Field<'a> {
    pub key: &'a str,
    pub start: usize,
    /// From after the colon to the end of the value, which may span lines. A comment after it is left out.
    pub value: Range<usize>,
}

pub fn fields(text: &str, content: Range<usize>) -> Vec<Field<'_>> {
    let mut fields: Vec<Field> = Vec::new();
    for (start, line) in lines_with_offsets(text, content) {
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            continue;
        }
        if let Some((key, value)) = line.split_once(':')
            && !line.starts_with([' ', '\t', '-'])
        {
            let value_start = start + key.len() + 1;
            let key = key.trim_end().trim_matches(['"', '\'']);
            fields.push(Field { key, start, value: value_start..value_start + without_comment(value).len() });
        } else if let Some(last) = fields.last_mut() {
            last.value.end = start + line.trim_end().len();
        }
    }
    fields
}

fn without_comment(value: &str) -> &str {
    // In a plain value such as `it's done`, a quote is an ordinary character.
    let may_have_quotes = value.trim_start().starts_with(['"', '\'', '[', '{']);
    let mut open_quote = None;
    let mut is_escaped = false;
    for (at, c) in value.char_indices() {
        match (open_quote, c) {
            _ if is_escaped => is_escaped = false,
            (Some('"'), '\\') => is_escaped = true,
            (Some(quote), _) if quote == c => open_quote = None,
            (None, '"' | '\'') if may_have_quotes => open_quote = Some(c),
            (None, '#') if value[..at].ends_with([' ', '\t']) => return value[..at].trim_end(),
            _ => {}
        }
    }
    value.trim_end()
}
