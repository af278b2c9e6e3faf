//! Inline text: strips markup from it, compares it with known phrases, and escapes it for writing.

use super::tree::{Kind, Node};

/// A run of plain words, a code span or a line break.
#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    pub form: Form,
    pub text: String,
    /// The offsets at which it starts and ends in the document.
    pub at: usize,
    pub end: usize,
}

impl Piece {
    /// Words that have no position in a document.
    pub fn words(text: impl Into<String>) -> Piece {
        Piece { form: Form::Words, text: text.into(), at: 0, end: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Words,
    Code,
    Break,
}

/// Flattens nodes into pieces. Adjacent words become one piece, whatever their emphasis, and comments are left out.
pub fn pieces(nodes: &[Node]) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    let mut add = |node: &Node| {
        let (form, text) = match &node.kind {
            Kind::Html(html) if html.starts_with("<!--") => return,
            Kind::Html(html) if html.trim_end_matches(['/', ' ', '>']).eq_ignore_ascii_case("<br") => {
                (Form::Break, " ")
            }
            Kind::Text(text) | Kind::Html(text) => (Form::Words, text.as_str()),
            Kind::Code(code) => (Form::Code, code.as_str()),
            Kind::Break => (Form::Break, " "),
            _ => return,
        };
        match pieces.last_mut() {
            Some(last) if last.form == Form::Words && form == Form::Words => {
                last.text.push_str(text);
                last.end = node.range.end;
            }
            _ => pieces.push(Piece { form, text: text.to_owned(), at: node.range.start, end: node.range.end }),
        }
    };
    for node in nodes {
        node.walk(&mut add);
    }
    pieces
}

/// Joins pieces into one line, with code spans in backticks.
pub fn join(pieces: &[Piece]) -> String {
    let mut line = String::new();
    for piece in pieces {
        let quote = if piece.form == Form::Code { "`" } else { "" };
        line.extend([quote, &piece.text, quote]);
    }
    single_line(&line)
}

/// The text of nodes on one line, without any markup but the backticks of code spans.
pub fn plain_text(nodes: &[Node]) -> String {
    join(&pieces(nodes))
}

/// Puts text on one line with single spaces, which is the form in which it is stored and compared.
pub fn single_line(text: &str) -> String {
    crate::text::one_line(text, usize::MAX)
}

/// Lower-case words without accents or punctuation, for comparing headings and labels.
pub fn normalise(text: &str) -> String {
    let words: String = text.chars().take(200).map(|c| if c.is_alphanumeric() { c } else { ' ' }).collect();
    slug::slugify(words).replace('-', " ")
}

/// Whether normalised `words` match one of the `|`-separated `phrases`. A `*` at either end of a phrase stands for any
/// further words, so `*done when*` matches "it is done when".
pub fn is_one_of(words: &str, phrases: &str) -> bool {
    phrases.split('|').any(|phrase| matches_phrase(words, phrase))
}

fn matches_phrase(words: &str, phrase: &str) -> bool {
    let core = phrase.trim_matches('*');
    if core.len() > words.len() || core.len() == phrase.len() {
        return words == core;
    }
    words.match_indices(core).any(|(at, _)| {
        let before = &words[..at];
        let after = &words[at + core.len()..];
        let start_fits = before.is_empty() || (phrase.starts_with('*') && before.ends_with(' '));
        let end_fits = after.is_empty() || (phrase.ends_with('*') && after.starts_with(' '));
        start_fits && end_fits
    })
}

/// Whether the whole line is in italics, apart from an id such as `C1:`.
pub fn is_italic(line: &[Node]) -> bool {
    is_wholly(&Kind::Emphasis, line)
}

/// Whether the whole line is struck out, apart from an id such as `C1:`.
pub fn is_struck_out(line: &[Node]) -> bool {
    is_wholly(&Kind::Struck, line)
}

fn is_wholly(kind: &Kind, line: &[Node]) -> bool {
    let Some((last, before)) = line.split_last() else { return false };
    if last.kind != *kind {
        return false;
    }
    let before = plain_text(before);
    let is_id = before.len() < 12 && before.ends_with([':', '.']) && before.contains(|c: char| c.is_ascii_digit());
    before.is_empty() || is_id
}

/// `text` on one line, with nothing in it that Markdown would take for markup.
pub fn escape(text: &str) -> String {
    escape_words(&single_line(text), Position::LineStart)
}

pub fn longest_backtick_run(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or_default()
}

/// One line as a code span.
pub fn code_span(code: &str) -> String {
    let longest = longest_backtick_run(code);
    let quote = "`".repeat(longest + 1);
    let gap = if longest > 0 { " " } else { "" };
    format!("{quote}{gap}{code}{gap}{quote}")
}

/// Like `escape`, but simple code spans stay code spans. Don't use it where code would be read as a command.
pub fn escape_around_code(text: &str) -> String {
    let text = single_line(text);
    // Words and code alternate, starting with words.
    let parts: Vec<&str> = text.split('`').collect();
    let is_simple = |code: &&str| !code.is_empty() && code.trim() == *code && !code.contains(['|', '<']);
    let is_balanced = !parts.len().is_multiple_of(2) && !text.contains("``");
    if !is_balanced || !parts.iter().skip(1).step_by(2).all(is_simple) {
        return escape_words(&text, Position::LineStart);
    }
    let mut escaped = escape_words(parts[0], Position::LineStart);
    for pair in parts[1..].chunks_exact(2) {
        escaped += &format!("`{}`{}", pair[0], escape_words(pair[1], Position::WithinLine));
    }
    escaped
}

/// Characters such as `-` and `>` are markup only at the start of a line.
#[derive(PartialEq)]
enum Position {
    LineStart,
    WithinLine,
}

fn escape_words(text: &str, position: Position) -> String {
    let starts_line = position == Position::LineStart;
    let mut escaped = String::with_capacity(text.len() + 8);
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let mut before = ' ';
    let mut chars = text.char_indices().peekable();
    while let Some((at, c)) = chars.next() {
        let after = chars.peek().map_or(' ', |(_, after)| *after);
        let is_markup = match c {
            '\\' | '`' | '*' | '[' | ']' | '<' | '|' | '~' => true,
            '_' => !(before.is_alphanumeric() && after.is_alphanumeric()),
            '&' => after.is_ascii_alphanumeric() || after == '#',
            '#' => before == ' ' && (at == 0 || after == ' ' || after == '#'),
            '-' | '+' | '>' | '=' => starts_line && at == 0,
            '.' | ')' => starts_line && at == digits && at > 0 && after == ' ',
            _ => false,
        };
        if is_markup {
            escaped.push('\\');
        }
        escaped.push(c);
        before = c;
    }
    escaped
}
