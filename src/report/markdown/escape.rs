//! Escapes text for GitHub's Markdown, so that it can't become markup, a link, an image, a mention or a reference.

use pulldown_cmark::{Event, Parser};

use crate::text::{one_line, printable_lines};

/// A backslash can't stop a mention, a reference or an address, as GitHub looks for them after removing backslashes.
const ZERO_WIDTH_SPACE: &str = "&#8203;";

/// Escapes one line for a paragraph, a list item or a table's cell. Code spans are kept if they are harmless.
pub fn inline(text: &str, max_chars: usize) -> String {
    let line = one_line(text, max_chars);
    // The parts alternate between prose and code.
    let parts: Vec<&str> = line.split('`').collect();
    if !has_only_harmless_code(&parts) {
        return escape_prose(&line);
    }
    let mut escaped = Vec::new();
    for (index, part) in parts.into_iter().enumerate() {
        escaped.push(if index % 2 == 0 { escape_prose(part) } else { part.to_owned() });
    }
    escaped.join("`")
}

/// `parts` is a line split at its backticks.
fn has_only_harmless_code(parts: &[&str]) -> bool {
    let has_unpaired_backtick = parts.len().is_multiple_of(2);
    if has_unpaired_backtick {
        return false;
    }
    parts.iter().enumerate().all(|(index, part)| {
        if index % 2 == 1 {
            !part.trim().is_empty() && !part.contains(['<', '|', '\\', '['])
        } else {
            // Two code spans with nothing between them would be read as one with a double backtick.
            !part.is_empty() || index == 0 || index + 1 == parts.len()
        }
    })
}

fn escape_prose(line: &str) -> String {
    let mut escaped = String::with_capacity(line.len());
    for (at, character) in line.char_indices() {
        let before = &line[..at];
        let after = &line[at + character.len_utf8()..];
        match character {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            _ if needs_backslash(before, character, after) => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
        if would_link(before, character, after) {
            escaped.push_str(ZERO_WIDTH_SPACE);
        }
    }
    escaped
}

fn needs_backslash(before: &str, character: char, after: &str) -> bool {
    match character {
        '\\' | '`' | '*' | '[' | ']' | '|' | '~' => true,
        // Inside a word, as in `snake_case`, it is no emphasis.
        '_' => !(before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)),
        // It takes two to enclose a formula.
        '$' => before.contains('$') || after.contains('$'),
        '#' => before.is_empty() || after.is_empty(),
        '-' | '+' | '=' | ':' => before.is_empty(),
        // `1. ` and `1) ` begin a numbered list.
        '.' | ')' => !before.is_empty() && after.starts_with(' ') && before.bytes().all(|byte| byte.is_ascii_digit()),
        _ => false,
    }
}

/// Whether the character is the mark in `@user`, `#12`, `GH-12`, `https://` or `www.`.
fn would_link(before: &str, character: char, after: &str) -> bool {
    let is_before_digit = after.starts_with(|next: char| next.is_ascii_digit());
    let follows = |word: &str| {
        before.get(before.len().saturating_sub(word.len())..).is_some_and(|end| end.eq_ignore_ascii_case(word))
    };
    match character {
        '@' => after.starts_with(char::is_alphanumeric),
        '#' => is_before_digit,
        '-' => is_before_digit && follows("gh"),
        ':' => after.starts_with("//"),
        '.' => follows("www"),
        _ => false,
    }
}

/// A fenced block that nothing in `text` can close.
pub fn block(language: &str, text: &str) -> String {
    let text = printable_lines(text);
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_matches('\n'))
}

/// The cells must be Markdown already. A column whose heading ends in a colon is aligned to the right.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| format!("| {} |\n", cells.join(" | "));
    let mut table = line(headings.map(|heading| heading.trim_end_matches(':').into()));
    table += &line(headings.map(|heading| if heading.ends_with(':') { "---:".into() } else { "---".into() }));
    for cells in rows {
        table += &line(cells);
    }
    table
}

/// Gives back the text that [`inline`] was given.
pub fn unescape(markdown: &str) -> String {
    let pieces = Parser::new(markdown).filter_map(|event| match event {
        Event::Text(text) | Event::InlineHtml(text) | Event::Html(text) => Some(text.replace('\u{200b}', "")),
        Event::Code(code) => Some(format!("`{code}`")),
        _ => None,
    });
    pieces.collect()
}
