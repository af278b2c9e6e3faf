//! A paragraph's words and code spans without their markup, and any text as markup that reads back the same.

use super::{Kind, Node};

#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    pub form: Form,
    pub text: String,
    /// Where it starts in the document.
    pub at: usize,
    pub end: usize,
}

impl Piece {
    /// Words that stand in no document as they are.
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

/// Adjacent words are one piece, whatever their emphasis. Comments are left out.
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
    nodes.iter().for_each(|node| node.walk(&mut add));
    pieces
}

/// One line, with code spans in backticks.
pub fn join(pieces: &[Piece]) -> String {
    let mut line = String::new();
    for piece in pieces {
        let quote = if piece.form == Form::Code { "`" } else { "" };
        line.extend([quote, &piece.text, quote]);
    }
    tidy(&line)
}

pub fn plain(nodes: &[Node]) -> String {
    join(&pieces(nodes))
}

/// The form in which a line is stored and compared.
pub fn tidy(text: &str) -> String {
    crate::text::one_line(text, usize::MAX)
}

/// Lower-case words without accents or punctuation, for comparing headings and labels.
pub fn fold(text: &str) -> String {
    let words: String = text.chars().take(200).map(|c| if c.is_alphanumeric() { c } else { ' ' }).collect();
    slug::slugify(words).replace('-', " ")
}

/// Whether all the words, after at most a short lead such as `C1:`, are within one node of this kind.
pub fn is_all(kind: &Kind, nodes: &[Node]) -> bool {
    let Some((last, lead)) = nodes.split_last() else { return false };
    last.kind == *kind && {
        let lead = plain(lead);
        lead.is_empty() || lead.len() < 12 && lead.ends_with([':', '.']) && lead.contains(|c: char| c.is_ascii_digit())
    }
}

/// `text` on one line, with nothing in it that Markdown would take for markup.
pub fn escape(text: &str) -> String {
    escape_words(&tidy(text), true)
}

/// One line as a code span.
pub fn code_span(code: &str) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let quote = "`".repeat(longest + 1);
    let gap = if longest > 0 { " " } else { "" };
    format!("{quote}{gap}{code}{gap}{quote}")
}

/// Like `escape`, but plain code spans stay code spans. Not for places where code is a command.
pub fn escape_around_code(text: &str) -> String {
    let text = tidy(text);
    let parts: Vec<&str> = text.split('`').collect();
    let is_plain = |code: &&str| !code.is_empty() && code.trim() == *code && !code.contains(['|', '<']);
    if parts.len().is_multiple_of(2) || text.contains("``") || !parts.iter().skip(1).step_by(2).all(is_plain) {
        return escape_words(&text, true);
    }
    let part = |(index, part): (usize, &&str)| match index % 2 {
        0 => escape_words(part, index == 0),
        _ => format!("`{part}`"),
    };
    parts.iter().enumerate().map(part).collect()
}

fn escape_words(text: &str, starts_line: bool) -> String {
    let mut escaped = String::with_capacity(text.len() + 8);
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let mut before = ' ';
    let mut chars = text.char_indices().peekable();
    while let Some((at, c)) = chars.next() {
        let after = chars.peek().map_or(' ', |(_, after)| *after);
        let special = match c {
            '\\' | '`' | '*' | '[' | ']' | '<' | '|' | '~' => true,
            '_' => !(before.is_alphanumeric() && after.is_alphanumeric()),
            '&' => after.is_ascii_alphanumeric() || after == '#',
            '#' => before == ' ' && (at == 0 || after == ' ' || after == '#'),
            '-' | '+' | '>' | '=' => starts_line && at == 0,
            '.' | ')' => starts_line && at == digits && at > 0 && after == ' ',
            _ => false,
        };
        escaped.extend(special.then_some('\\').into_iter().chain([c]));
        before = c;
    }
    escaped
}
