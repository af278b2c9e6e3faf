//! The commands in a place that is marked as holding them, each with the condition that follows it.

use anyhow::Result;

use crate::config::values::has_no_break_space;
use crate::contract::expectation::Tool;
use crate::contract::markdown::inline::{self, Form, Piece, fold, join};
use crate::contract::markdown::{Document, Kind, Node, is_one_of};
use crate::contract::{Expectation, Proof, Source};

const ARROWS: [&str; 7] = ["→", "⇒", "⟶", "➜", "-->", "->", "=>"];

/// Whether these words may stand before the first command.
pub fn is_lead(words: &str) -> bool {
    words.len() < 20 && is_one_of(&fold(words), "|run|runs|execute|lancer|executer")
}

pub fn proof(document: &Document, command: &str, at: usize) -> Proof {
    let command = command.trim();
    let source = match command.strip_prefix("verify.") {
        Some(name) => Source::Check(name.to_owned()),
        None => Source::Shell(command.strip_prefix("$ ").unwrap_or(command).to_owned()),
    };
    Proof { source, expect: Expectation::default(), items: None, line: document.line(at) }
}

pub fn add_condition(document: &Document, proof: &mut Proof, condition: &[Piece]) -> Result<()> {
    let at = condition.first().map_or(0, |piece| piece.at);
    let refuse = |why| document.error(at, format!("cannot read the condition \"{}\": {why}", join(condition)));
    proof.expect.add(condition, Tool::of(&proof.source)).map_err(refuse)
}

/// The condition in words that stand near a command with no `Expected:`. They may as well describe the
/// product or record a result, so only a plain demand on the output counts.
pub fn stated_condition(pieces: &[Piece]) -> Option<Vec<Piece>> {
    let written = fold(&join(pieces));
    let mut pieces = pieces.to_vec();
    let first = pieces.first_mut().filter(|first| first.form == Form::Words)?;
    let is_label =
        |label: &str| label.len() < 20 && is_one_of(&fold(label), "output|stdout|pass|success|should*|must*");
    if let Some((_, rest)) = first.text.split_once(':').filter(|(label, _)| is_label(label)) {
        first.text = rest.to_owned();
    }
    let mut read = Expectation::default();
    read.add(&pieces, Tool::default()).ok().filter(|()| read.free_words().is_none())?;
    let asks_for_silence = read.is_silence() && is_one_of(&written, "*empty*|*nothing*|*no output*|*no matches*");
    let asks_for_text =
        read.reads_output() && is_one_of(&written, "must print*|should print*|must output*|should output*");
    (asks_for_silence || asks_for_text).then_some(pieces)
}

/// A line's pieces without the commands that are struck out.
pub fn in_force(nodes: &[Node]) -> Vec<Piece> {
    let is_struck = |node: &&Node| node.kind == Kind::Struck && inline::plain(&node.children).contains('`');
    inline::pieces(&nodes.iter().filter(|node| !is_struck(node)).cloned().collect::<Vec<_>>())
}

/// Nothing, unless the place starts with a command: code further into a sentence is prose.
/// `expected` is a condition written apart, for every command that is not just a step towards the next.
pub fn read(document: &Document, pieces: &[Piece], expected: &[Piece]) -> Result<Vec<Proof>> {
    let lead = pieces.iter().take_while(|piece| piece.form != Form::Code).count();
    let (words, mut rest) = pieces.split_at(lead);
    let mut proofs: Vec<Proof> = Vec::new();
    // The commands just before that have no condition of their own.
    let mut bare = 0;
    if !is_lead(&join(words)) {
        return Ok(proofs);
    }
    while let Some((command, after)) = rest.split_first() {
        let mut proof = proof(document, &command.text, command.at);
        let codes = after.iter().enumerate().filter(|(_, piece)| piece.form == Form::Code).take(20);
        let next = codes.map(|(index, _)| index).find(|index| starts_command(after, *index, &proof));
        let (tail, others) = after.split_at(next.unwrap_or(after.len()));
        rest = others;
        if is_file_name(&command.text) || is_one_of(&fold(&join(tail)), "must never be run*|must not be run*") {
            continue;
        }
        if has_no_break_space(&command.text) {
            return Err(document.error(command.at, "this command holds a no-break space. Type a plain space instead"));
        }
        let own = condition(tail);
        add_condition(document, &mut proof, &own)?;
        // In "`grep a` and `grep b` → empty" the condition is for both.
        if Tool::of(&proof.source).searches() && !own.is_empty() {
            for earlier in proofs.iter_mut().rev().take(bare).filter(|earlier| Tool::of(&earlier.source).searches()) {
                add_condition(document, earlier, &own)?;
            }
        }
        bare = if own.is_empty() && !fold(&join(tail)).contains("then") { bare + 1 } else { 0 };
        if rest.is_empty() || !is_one_of(&fold(&join(tail)), "*then|*puis") {
            add_condition(document, &mut proof, expected)?;
        }
        proofs.push(proof);
    }
    Ok(proofs)
}

/// Evidence is often a file to look at, which is no command.
fn is_file_name(code: &str) -> bool {
    let code = code.trim();
    let name = code.rsplit('/').next().unwrap_or(code);
    let is_data = name.rsplit_once('.').is_some_and(|(_, extension)| !["sh", "bash"].contains(&extension));
    let is_runnable = code.contains(' ') || code.starts_with("./") || code.starts_with("verify.");
    code.is_empty() || code.starts_with('#') || !is_runnable && (is_data || name.is_empty())
}

/// `words` without the commas and conjunctions at its end.
fn without_joiner(words: &str) -> &str {
    let mut words = words;
    loop {
        let trimmed = words.trim_end_matches(|c: char| c.is_whitespace() || ",;+&.·".contains(c));
        let (before, last) = trimmed.rsplit_once([' ', ',']).unwrap_or(("", trimmed));
        if !["and", "then", "et", "puis", "plus"].contains(&last) {
            return trimmed;
        }
        words = before;
    }
}

/// Whether the code at `index` is the next command, and not part of the condition of `last`.
fn starts_command(pieces: &[Piece], index: usize, last: &Proof) -> bool {
    let (tail, rest) = pieces.split_at(index);
    let written = join(tail);
    let on_new_line = tail.iter().rfind(|piece| piece.form == Form::Break || !piece.text.trim().is_empty());
    let on_new_line = on_new_line.is_some_and(|piece| piece.form == Form::Break);
    let before_joiner = without_joiner(&written);
    if before_joiner.is_empty() {
        return true;
    }
    let has_arrow =
        rest.get(1).is_some_and(|next| ARROWS.iter().any(|arrow| next.text.trim_start().starts_with(arrow)));
    let joiner = written.get(before_joiner.len()..).unwrap_or_default();
    let lists_texts =
        before_joiner.ends_with('`') && !on_new_line && !joiner.contains([';', '+']) && !joiner.contains("then");
    let mut so_far = Expectation::default();
    let is_whole = so_far.add(&condition(tail), Tool::of(&last.source)).is_ok() && so_far.free_words().is_none();
    (on_new_line || !joiner.is_empty()) && (has_arrow || is_whole && !lists_texts)
}

/// The condition in the words after a command. A remark in brackets or after a dash that asks for
/// nothing is not one.
fn condition(tail: &[Piece]) -> Vec<Piece> {
    let mut pieces = tail.to_vec();
    while pieces
        .pop_if(|last| {
            last.form != Form::Code
                && without_joiner(last.text.trim_end_matches([')', '(', ' ', '.', '—', '-'])).is_empty()
        })
        .is_some()
    {}
    if let Some(last) = pieces.last_mut().filter(|last| last.form == Form::Words) {
        last.text = without_joiner(&last.text).to_owned();
    }
    let written = join(&pieces);
    let Some(first) =
        pieces.iter_mut().find(|piece| piece.form != Form::Break).filter(|first| first.form == Form::Words)
    else {
        return pieces;
    };
    let words = first.text.trim_start();
    let after_arrow = ARROWS.iter().find_map(|arrow| words.strip_prefix(arrow));
    let is_remark = after_arrow.is_none() && words.starts_with(['(', '—', '–', '-']);
    first.text = after_arrow.unwrap_or(words.trim_start_matches(['—', '–', '-', ':', ','])).to_owned();
    let asks = "*should*|*must*|*expect*|*expected*|*print*|*prints*|*output*|*outputs*|*returns*|*shows*|*contains*|*empty*|\
                *nothing*|*no*|*not*|*none*|*only*|*zero*|*fails*|*than*|*matches*|*vide*|*aucun*|*aucune*|*doit*";
    if is_remark && !is_one_of(&fold(&written), asks) && !written.contains(|c: char| c.is_ascii_digit() || c == '`') {
        return Vec::new();
    }
    pieces
}
