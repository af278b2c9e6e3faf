//! Turns a shell block into proofs, and mends what a table does to a command.

use anyhow::Result;

use super::commands::{add_condition, proof};
use crate::contract::Proof;
use crate::contract::markdown::inline::{Form, Piece};
use crate::contract::markdown::{Document, Kind, Node};

const MAX_LINES: usize = 200;

/// Whether a block's language marks it as commands.
pub fn is_shell(block: &Node) -> bool {
    let shells = ["sh", "bash", "shell", "zsh", "console", "shell-session", "shellscript", "terminal"];
    matches!(&block.kind, Kind::Fence(language) if shells.contains(&language.as_str()))
}

/// One proof for the block, and one for each line whose comment gives a condition (`# → empty`).
pub fn read(document: &Document, block: &Node) -> Result<Vec<Proof>> {
    let content = block.content();
    let at = block.range.start;
    if content.lines().count() > MAX_LINES {
        return Err(
            document.error(at, format!("this shell block has more than {MAX_LINES} lines. Move it to a script"))
        );
    }
    let words = |text: &str| [Piece { form: Form::Words, text: text.replace('`', "\""), at }];
    let (mut lines, output) = transcript(&content);
    move_conditions_below(&mut lines);
    let is_state = |line: &&str| ["cd ", "export ", "set ", ". ", "source "].iter().any(|word| line.starts_with(word));
    let mut proofs = Vec::new();
    let mut plain: Vec<&str> = Vec::new();
    let mut state: Vec<&str> = Vec::new();
    let flush = |plain: &mut Vec<&str>, state: &[&str], proofs: &mut Vec<Proof>| {
        let runs = |line: &&str| !is_blank(line) && (state.is_empty() || !is_state(line));
        if plain.iter().any(runs) {
            proofs.push(proof(document, &script(plain), at));
        }
    };
    for line in lines {
        let Some((command, condition)) = commented_condition(line) else {
            plain.push(line);
            continue;
        };
        // A comment on a line of its own speaks of the command above.
        let above = || std::iter::from_fn(|| plain.pop()).find(|line| !is_blank(line)).unwrap_or_default();
        let command = Some(command).filter(|command| !command.is_empty()).unwrap_or_else(above);
        if is_blank(command) {
            continue;
        }
        state = plain.iter().copied().filter(is_state).chain([""]).collect();
        flush(&mut plain, &state, &mut proofs);
        plain.retain(is_state);
        let mut own = proof(document, &script(&[&plain[..], &[command]].concat()), at);
        add_condition(document, &mut own, &words(condition))?;
        proofs.push(own);
    }
    flush(&mut plain, &state, &mut proofs);
    if let Some(last) = proofs.last_mut().filter(|_| !output.is_empty()) {
        let shown = crate::text::one_line(&output.join(" ").replace(['"', '`'], "'"), 300);
        add_condition(document, last, &words(&format!("its output resembles \"{shown}\"")))?;
    }
    Ok(proofs)
}

/// If the first condition on a line of its own has no command above it, they all speak of the line below.
fn move_conditions_below(lines: &mut [&str]) {
    let stands_alone = |line: &str| commented_condition(line).is_some_and(|(command, _)| command.is_empty());
    let places: Vec<usize> = (0..lines.len()).filter(|index| stands_alone(lines[*index])).collect();
    let above = |index: usize| lines[..index].iter().rfind(|line| !line.trim_start().starts_with('#'));
    if places.first().is_some_and(|first| above(*first).is_none_or(|line| is_blank(line))) {
        let last = lines.len() - 1;
        places.into_iter().filter(|index| *index < last).for_each(|index| lines.swap(index, index + 1));
    }
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty() || line.trim_start().starts_with('#')
}

/// The commands and the output of a block with `$ ` prompts; without them, all is commands.
fn transcript(content: &str) -> (Vec<&str>, Vec<&str>) {
    if !content.lines().any(|line| line.starts_with("$ ")) {
        return (content.lines().collect(), Vec::new());
    }
    let (mut commands, mut output) = (Vec::<&str>::new(), Vec::new());
    for line in content.lines().filter(|line| !line.trim().is_empty()) {
        let continues = commands.last().is_some_and(|last| last.ends_with('\\')) || line.starts_with('#');
        match line.strip_prefix("$ ") {
            Some(command) => commands.push(command),
            None if continues => commands.push(line),
            None => output.push(line),
        }
    }
    (commands, output)
}

fn commented_condition(line: &str) -> Option<(&str, &str)> {
    let (command, comment) = line.rsplit_once("# ")?;
    let marks = ["→", "->", "=>", "expected:", "expect:", "expect ", "expected ", "should ", "must "];
    let starts = |mark: &str| comment.get(..mark.len()).is_some_and(|start| start.eq_ignore_ascii_case(mark));
    let bare = ["empty", "no output", "no matches", "prints ", "exit "].iter().any(|wording| starts(wording));
    let condition = marks.iter().find(|mark| starts(mark)).and_then(|mark| comment.get(mark.len()..));
    let is_comment = (command.is_empty() || command.ends_with([' ', '\t'])) && shlex::split(command).is_some();
    Some((command.trim_end(), condition.or((bare && !command.is_empty()).then_some(comment))?)).filter(|_| is_comment)
}

/// A script that stops at a line that fails.
fn script(lines: &[&str]) -> String {
    match lines.iter().filter(|line| !is_blank(line)).collect::<Vec<_>>()[..] {
        [only] => only.trim().to_owned(),
        _ => format!("set -e\n{}", lines.join("\n")).trim_end().to_owned(),
    }
}

/// A table turns `\|` into `|`. In the quoted pattern of a plain `grep`, the backslash was meant: without
/// it `a\|b` would find nothing, and pass as empty.
pub fn restore_alternation(command: &str) -> String {
    let statements = crate::shell::parse(command).unwrap_or_default();
    let mut bars = Vec::new();
    for stage in crate::shell::stages(&statements) {
        let extended = [('E', "--extended-regexp"), ('P', "--perl-regexp"), ('F', "--fixed-strings")];
        if !stage.argv().iter().any(|word| word == "grep")
            || extended.iter().any(|(short, long)| stage.has_option(*short, long))
        {
            continue;
        }
        let plain = stage.words.iter().filter(|word| !word.parts.contains(&crate::shell::Part::Unknown));
        bars.extend(plain.flat_map(|word| word.range.clone()).filter(|at| command.as_bytes().get(*at) == Some(&b'|')));
    }
    let mut restored = String::new();
    for (at, c) in command.char_indices() {
        if bars.contains(&at) && !restored.ends_with(['\\', ' ']) {
            restored.push('\\');
        }
        restored.push(c);
    }
    restored
}
