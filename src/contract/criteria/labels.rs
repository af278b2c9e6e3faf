//! Splits a line at labels such as `Proof:`, which are what makes a code span a command.

use std::sync::LazyLock;

use regex::Regex;

use crate::contract::markdown::inline::{self, Form, Piece};
use crate::contract::markdown::{Item, Kind, Node};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Label {
    /// Prose.
    #[default]
    None,
    /// `Proof:` or `Verify:`, which count wherever they stand.
    Proof,
    /// `Command:`, `Check:` or `Evidence:`, which count only among criteria and evidence.
    Command,
    Expected,
    Items,
}

pub struct Part {
    pub label: Label,
    /// The label as it is written.
    pub name: String,
    pub pieces: Vec<Piece>,
}

impl Part {
    pub fn text(&self) -> String {
        inline::join(&self.pieces)
    }

    pub fn is_for_commands(&self) -> bool {
        matches!(self.label, Label::Proof | Label::Command)
    }

    /// The pieces from the first command on, unless the code is further into a sentence.
    pub fn commands(&self) -> Option<&[Piece]> {
        let lead = self.pieces.iter().position(|piece| piece.form == Form::Code)?;
        let (words, commands) = self.pieces.split_at(lead);
        is_run(&inline::join(words)).then_some(commands)
    }
}

/// Whether these words say no more than "run".
pub fn is_run(words: &str) -> bool {
    let words = words.trim_matches([' ', ':']);
    words.is_empty() || words.eq_ignore_ascii_case("run")
}

static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let proof = "proofs?|verify|verified|verification";
    let names = format!("({proof})|(commands?|evidence|check)|(expected|expect)|(items)|^ *[a-z]+");
    let rest = "(?: (?:commands?|output|result))?(?:(?: by| with)? ?[:：]|(?: [—–-]| by| with) $)";
    Regex::new(&format!(r"(?i-u:\b)(?i:{names}){rest}")).expect("the tests read labels")
});

/// A line's pieces without the commands that are struck out.
pub fn in_force(nodes: &[Node]) -> Vec<Piece> {
    let is_struck = |node: &&Node| node.kind == Kind::Struck && inline::plain(&node.children).contains('`');
    inline::pieces(&nodes.iter().filter(|node| !is_struck(node)).cloned().collect::<Vec<_>>())
}

/// The first part is prose, and may be empty.
pub fn split(pieces: &[Piece]) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut open = Part { label: Label::None, name: String::new(), pieces: Vec::new() };
    for (index, piece) in pieces.iter().enumerate() {
        let starts_line = index == 0 || pieces[index - 1].form == Form::Break;
        let text = piece.text.replace('\u{a0}', " ");
        let mut from = 0;
        for found in LABEL.captures_iter(if piece.form == Form::Words { &text } else { "" }) {
            let whole = found.get_match();
            let kinds = [Label::Proof, Label::Command, Label::Expected, Label::Items];
            let label = (1..=4).position(|group| found.get(group).is_some()).map_or(Label::None, |group| kinds[group]);
            let before = text[..whole.start()].trim_end();
            let is_first = before.is_empty() && starts_line;
            // In "type the command:" it is only a word.
            let is_plain = ["Proof:", "Verify:", "Evidence:", "Expected:"].contains(&whole.as_str());
            let stands_apart = is_plain || before.is_empty() || before.ends_with(|c| ".,;:([—–-|→".contains(c));
            let is_before_code = is_run(&text[whole.end()..]) && index + 1 < pieces.len();
            let follows_label = open.label != Label::None;
            let counts = match label {
                Label::Proof if is_plain => true,
                Label::Proof | Label::Command | Label::Items => is_first || stands_apart && is_before_code,
                Label::Expected => {
                    let precedes_proof = index + 1 < pieces.len() && text.trim_end().ends_with(':');
                    is_first || stands_apart && (follows_label || precedes_proof)
                }
                // Another label, such as `Note:`, ends the commands.
                Label::None => is_first && follows_label,
            };
            if counts {
                open.pieces.push(Piece { text: text[from..whole.start()].to_owned(), ..*piece });
                let name = whole.as_str().trim().to_owned();
                parts.push(std::mem::replace(&mut open, Part { label, name, pieces: Vec::new() }));
                from = if label == Label::None { whole.start() } else { whole.end() };
            }
        }
        open.pieces.push(if from == 0 { piece.clone() } else { Piece { text: text[from..].to_owned(), ..*piece } });
    }
    parts.push(open);
    parts
}

/// Whether an item has words of its own, and a `Proof:` on its line or directly below it.
pub fn has_proof(item: &Item) -> bool {
    let gives_one = |parts: &[Part]| {
        parts.iter().any(|part| part.label == Label::Proof && (part.commands().is_some() || part.text().is_empty()))
    };
    let starts_with_one = |line: &[Node]| {
        let parts = split(&in_force(line));
        parts[0].text().is_empty() && gives_one(&parts)
    };
    let is_below = |block: &Node| match block.kind {
        Kind::Paragraph => starts_with_one(&block.children),
        _ => block.items().any(|item| starts_with_one(item.head)),
    };
    let parts = split(&in_force(item.head));
    !parts[0].text().is_empty() && (gives_one(&parts) || item.below.iter().any(is_below))
}
