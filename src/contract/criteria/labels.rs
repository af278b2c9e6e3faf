//! Splits a line at labels such as `Proof:`, which are what makes a code span a command.

use crate::contract::markdown::inline::{Form, Piece, fold};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Label {
    /// Prose.
    None,
    Proof,
    Expected,
}

/// Longer names first.
const NAMES: [(Label, &str); 2] = [
    (
        Label::Proof,
        "verification commands|verification command|evidence command|verify command|proof command|how to verify|\
         verified by|verified with|verify with|verify by|verification|verify|proofs|proof|commands|command|cmd|evidence|check|\
         preuve|commandes|commande|verifier",
    ),
    (
        Label::Expected,
        "expected output|expected result|resultat attendu|pass condition|passes when|pass if|expected|expects|expect|attendu",
    ),
];

/// The first part is prose, and may be empty.
pub fn split(pieces: &[Piece]) -> Vec<(Label, Vec<Piece>)> {
    let mut parts: Vec<(Label, Vec<Piece>)> = vec![(Label::None, Vec::new())];
    for (index, piece) in pieces.iter().enumerate() {
        let mut from = 0;
        let mut push = |parts: &mut Vec<(Label, Vec<Piece>)>, until: usize, next: usize| {
            let text = piece.text.get(from..until).unwrap_or_default().to_owned();
            parts.last_mut().into_iter().for_each(|(_, part)| part.push(Piece { text: text.clone(), ..*piece }));
            from = next;
        };
        let before_code = pieces.get(index + 1).is_some_and(|next| next.form == Form::Code);
        let colons =
            piece.text.match_indices([':', '：']).chain(before_code.then(|| implied_colon(&piece.text)).flatten());
        let colons = colons.filter(|_| piece.form == Form::Words);
        let starts_line =
            index.checked_sub(1).and_then(|index| pieces.get(index)).is_none_or(|last| last.form == Form::Break);
        for (colon, mark) in colons {
            let (before, after) =
                (piece.text.get(..colon).unwrap_or_default(), piece.text.get(colon + mark.len()..).unwrap_or_default());
            let in_proof = parts.len() > 1;
            match label_at_end(before, starts_line) {
                Some((Label::Proof, start))
                    if super::commands::is_lead(after) && pieces.get(index + 1).is_some()
                        || start == 0 && index == 0 && after.trim().is_empty() =>
                {
                    push(&mut parts, start, colon + mark.len());
                    parts.push((Label::Proof, Vec::new()));
                }
                Some((Label::Expected, start)) if in_proof || index == 0 && start == 0 => {
                    push(&mut parts, start, colon + mark.len());
                    parts.push((Label::Expected, Vec::new()));
                }
                // Another label, such as `Note:`, ends the commands.
                None if in_proof && starts_line && before.len() < 20 && !before.trim().contains(' ') => {
                    parts.push((Label::None, Vec::new()))
                }
                _ => {}
            }
        }
        push(&mut parts, piece.text.len(), 0);
    }
    parts
}

/// Where the colon would be in "Proof — " or "verified by ", and what stands for it.
fn implied_colon(text: &str) -> Option<(usize, &str)> {
    let name = text.trim_end_matches([' ', '—', '–', '-']);
    let (_, mark) = text.split_at_checked(name.len())?;
    let needs_none = !mark.trim().is_empty() || [" by", " with", "Proof"].iter().any(|end| name.ends_with(end));
    (needs_none && !name.ends_with(':')).then_some((name.len(), mark))
}

/// Whether a line ends by announcing the commands in the block below it.
pub fn announces_proof(text: &str) -> bool {
    label_at_end(text.trim_end_matches([':', ' ']), true).is_some_and(|(label, _)| label == Label::Proof)
}

/// The label that `text` ends with, and where it starts. In "type the command:" it is only a word.
fn label_at_end(text: &str, starts_line: bool) -> Option<(Label, usize)> {
    let text = text.trim_end();
    let gaps =
        text.char_indices().rev().take(30).filter(|(_, c)| " ([—".contains(*c)).map(|(at, gap)| at + gap.len_utf8());
    let starts: Vec<usize> = gaps.chain([0]).take(3).collect();
    starts.into_iter().rev().find_map(|start| {
        let (before, name) = text.split_at_checked(start)?;
        let folded = Some(name).filter(|name| name.len() < 30 && name.starts_with(char::is_alphabetic)).map(fold)?;
        let (label, _) = NAMES.iter().find(|(_, names)| names.split('|').any(|known| known == folded))?;
        let before = before.trim_end();
        let stands_apart =
            before.ends_with(|c| ".,;:([—–-|→".contains(c)) || before.is_empty() && (starts_line || start > 0);
        (stands_apart || ["Proof", "Verify", "Evidence"].contains(&name)).then_some((*label, start))
    })
}
