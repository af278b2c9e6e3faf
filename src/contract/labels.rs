//! Splits a line at labels such as `Proof:`, which are what makes a code span a command.

use std::sync::LazyLock;

use regex::Regex;

use super::markdown::inline::{self, Form, Piece};
use super::markdown::{Item, Kind, Node};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Label {
    /// The words have no label, or one that the grammar does not know.
    #[default]
    None,
    /// `Proof:` or `Verify:`, which count wherever they stand.
    Proof,
    /// `Command:`, `Check:` or `Evidence:`, which count only among criteria and evidence.
    Command,
    /// `Expected:`, which gives a condition.
    Expected,
    /// `Items:`, which gives the command that prints a work list.
    Items,
}

/// A label, and what follows it up to the next label.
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

    /// The pieces from the first code span on, if the part starts with code or with "run" and code.
    pub fn commands(&self) -> Option<&[Piece]> {
        let first_code = self.pieces.iter().position(|piece| piece.form == Form::Code)?;
        let (words, commands) = self.pieces.split_at(first_code);
        is_blank_or_run(&inline::join(words)).then_some(commands)
    }
}

/// Whether these words say no more than "run".
pub fn is_blank_or_run(words: &str) -> bool {
    let words = words.trim_matches([' ', ':']);
    words.is_empty() || words.eq_ignore_ascii_case("run")
}

/// Groups 1 to 4 are the known labels. A match without a group is any other word and a colon at the start.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let proof = "proofs?|verify|verified|verification";
    let names = format!("({proof})|(commands?|evidence|check)|(expected|expect)|(items)|^ *[a-z]+");
    let rest = "(?: (?:commands?|output|result))?(?:(?: by| with)? ?[:：]|(?: [—–-]| by| with) $)";
    Regex::new(&format!(r"(?i-u:\b)(?i:{names}){rest}")).expect("the pattern is valid")
});

/// A line's pieces without the commands that are struck out.
pub fn pieces_not_struck_out(nodes: &[Node]) -> Vec<Piece> {
    let is_struck = |node: &&Node| node.kind == Kind::Struck && inline::plain_text(&node.children).contains('`');
    inline::pieces(&nodes.iter().filter(|node| !is_struck(node)).cloned().collect::<Vec<_>>())
}

/// Splits a line at its labels. There is always a first part, which has no label and may be empty.
pub fn split(pieces: &[Piece]) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut current = Part { label: Label::None, name: String::new(), pieces: Vec::new() };
    for (index, piece) in pieces.iter().enumerate() {
        if piece.form != Form::Words {
            current.pieces.push(piece.clone());
            continue;
        }
        let starts_line = index == 0 || pieces[index - 1].form == Form::Break;
        let has_next_piece = index + 1 < pieces.len();
        let text = piece.text.replace('\u{a0}', " ");
        let mut from = 0;
        for captures in LABEL.captures_iter(&text) {
            let found = captures.get_match();
            let labels = [Label::Proof, Label::Command, Label::Expected, Label::Items];
            let group = (1..=4).position(|group| captures.get(group).is_some());
            let label = group.map_or(Label::None, |group| labels[group]);
            let before = text[..found.start()].trim_end();
            let is_first = before.is_empty() && starts_line;
            let is_standard = ["Proof:", "Verify:", "Evidence:", "Expected:"].contains(&found.as_str());
            // In "type the command:", the label's word is only part of a sentence.
            let stands_apart = is_standard || before.is_empty() || before.ends_with(|c| ".,;:([—–-|→".contains(c));
            let is_before_code = is_blank_or_run(&text[found.end()..]) && has_next_piece;
            let follows_label = current.label != Label::None;
            let starts_a_part = match label {
                Label::Proof if is_standard => true,
                Label::Proof | Label::Command | Label::Items => is_first || (stands_apart && is_before_code),
                Label::Expected => {
                    let precedes_proof = has_next_piece && text.trim_end().ends_with(':');
                    is_first || (stands_apart && (follows_label || precedes_proof))
                }
                // Any other label, such as `Note:`, ends the commands.
                Label::None => is_first && follows_label,
            };
            if starts_a_part {
                current.pieces.push(Piece { text: text[from..found.start()].to_owned(), ..*piece });
                parts.push(current);
                current = Part { label, name: found.as_str().trim().to_owned(), pieces: Vec::new() };
                from = if label == Label::None { found.start() } else { found.end() };
            }
        }
        current.pieces.push(if from == 0 { piece.clone() } else { Piece { text: text[from..].to_owned(), ..*piece } });
    }
    parts.push(current);
    parts
}

/// Whether an item has words of its own, and a `Proof:` on its line or directly below it.
pub fn has_proof(item: &Item) -> bool {
    let is_proof = |part: &Part| part.label == Label::Proof && (part.commands().is_some() || part.text().is_empty());
    let is_proof_line = |line: &[Node]| {
        let parts = split(&pieces_not_struck_out(line));
        parts[0].text().is_empty() && parts.iter().any(is_proof)
    };
    let has_proof_line = |block: &Node| match block.kind {
        Kind::Paragraph => is_proof_line(&block.children),
        _ => block.items().any(|item| is_proof_line(item.head)),
    };
    let parts = split(&pieces_not_struck_out(item.head));
    !parts[0].text().is_empty() && (parts.iter().any(is_proof) || item.below.iter().any(has_proof_line))
}
