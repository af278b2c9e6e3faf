//! Keeps text as text in GitHub's Markdown: no markup, link, image, mention or reference comes of it.

use pulldown_cmark::{Event, Parser};

use crate::text::{one_line, printable_lines};

/// A zero-width space. GitHub finds mentions, references and addresses after it has removed backslashes.
const BREAK: &str = "&#8203;";

/// One line for a paragraph, a list item or a table's cell. Code spans stay, where they can do no harm.
pub fn inline(text: &str, most: usize) -> String {
    let line = one_line(text, most);
    let parts: Vec<&str> = line.split('`').collect();
    let is_harmless = |(index, part): (usize, &&str)| match index % 2 {
        0 => !part.is_empty() || index == 0 || index + 1 == parts.len(),
        _ => !part.trim().is_empty() && !part.contains(['<', '|', '\\', '[']),
    };
    if parts.len().is_multiple_of(2) || !parts.iter().enumerate().all(is_harmless) {
        return plain(&line);
    }
    let shown = parts.iter().enumerate().map(|(index, part)| if index % 2 == 0 { plain(part) } else { (*part).into() });
    shown.collect::<Vec<_>>().join("`")
}

fn plain(line: &str) -> String {
    let mut escaped = String::with_capacity(line.len());
    for (at, character) in line.char_indices() {
        let before = &line[..at];
        let after = &line[at + character.len_utf8()..];
        let in_word = before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        let before_digit = after.starts_with(|next: char| next.is_ascii_digit());
        let follows = |word: &str| {
            before.get(before.len().saturating_sub(word.len())..).is_some_and(|end| end.eq_ignore_ascii_case(word))
        };
        let opens_block = match character {
            '#' | '-' | '+' | '=' | ':' => at == 0,
            '.' | ')' => at > 0 && after.starts_with(' ') && before.bytes().all(|byte| byte.is_ascii_digit()),
            _ => false,
        };
        match character {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '_' if in_word => escaped.push('_'),
            '#' if after.is_empty() => escaped.push_str("\\#"),
            '$' if !after.contains('$') && !before.contains('$') => escaped.push('$'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', character]),
            _ if opens_block => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
        let would_link = match character {
            '@' => after.starts_with(char::is_alphanumeric),
            '#' => before_digit,
            '-' => before_digit && follows("gh"),
            ':' => after.starts_with("//"),
            '.' => follows("www"),
            _ => false,
        };
        if would_link {
            escaped.push_str(BREAK);
        }
    }
    escaped
}

/// A fenced block that nothing in `text` can close.
pub fn block(language: &str, text: &str) -> String {
    let text = printable_lines(text);
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_matches('\n'))
}

/// The cells are Markdown already. A column whose heading ends in a colon is aligned to the right.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: &[String]| format!("| {} |\n", cells.join(" | "));
    let rule = headings.map(|heading| if heading.ends_with(':') { "---:".into() } else { "---".into() });
    let head = line(&headings.map(|heading| heading.trim_end_matches(':').into())) + &line(&rule);
    rows.into_iter().fold(head, |table, row| table + &line(&row))
}

/// The text that [`inline`] was given.
pub fn unescape(markdown: &str) -> String {
    let text = Parser::new(markdown).filter_map(|event| match event {
        Event::Text(text) | Event::InlineHtml(text) | Event::Html(text) => Some(text.replace('\u{200b}', "")),
        Event::Code(code) => Some(format!("`{code}`")),
        _ => None,
    });
    text.collect()
}
