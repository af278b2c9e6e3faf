//! Fenced blocks of shell commands.

use anyhow::Result;

use super::commands::{self, Command};
use super::known::{self, Kind as CommandKind};
use crate::contract::Reason;
use crate::contract::markdown::inline::Piece;
use crate::contract::markdown::{Document, Kind, Node, lines};

const MAX_LINES: usize = 200;

/// Whether a block's language marks it as commands.
pub fn is_shell(block: &Node) -> bool {
    let shells = ["sh", "bash", "shell", "zsh", "console", "shell-session", "shellscript", "terminal"];
    matches!(&block.kind, Kind::Fence(language) if shells.contains(&language.as_str()))
}

/// A whole command of a block, however many lines it takes, with the comments and the output that go with it.
#[derive(Default)]
struct Statement {
    lines: Vec<String>,
    comments: Vec<String>,
    output: Vec<String>,
}

impl Statement {
    fn has_open_here_document(&self) -> bool {
        let Some(start) = self.lines.iter().rposition(|line| line.contains("<<") && !line.contains("<<<")) else {
            return false;
        };
        let after = self.lines[start].rsplit("<<").next().unwrap_or_default().trim_start_matches(['-', ' ', '\'', '"']);
        let delimiter = after.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        !self.lines[start + 1..].iter().any(|line| line.trim() == delimiter)
    }
}

/// One script for the block, and a command of its own for each line that has words beside it. If any line is in
/// doubt, the block is a single unresolved command: the other lines may depend on that one.
pub fn read(document: &Document, block: &Node, allowed: CommandKind, configured: &[String]) -> Result<Vec<Command>> {
    let content = block.content();
    let at = block.range.start;
    if content.lines().count() > MAX_LINES {
        return Err(
            document.error(at, format!("this shell block has more than {MAX_LINES} lines. Move it to a script"))
        );
    }
    let unresolved = |reason| Ok(vec![Command { doubt: Some(reason), ..Command::new(&content, at) }]);
    let statements = statements(&content);
    let whole: Vec<String> = statements.iter().map(|statement| statement.lines.join("\n")).collect();
    let others: Vec<&str> = whole.iter().filter(|text| !configured.contains(text)).map(String::as_str).collect();
    if !others.is_empty() && allowed != CommandKind::Unknown && known::kind(&others.join("\n")) > allowed {
        return unresolved(Reason::UnknownCommand);
    }
    let sets_state =
        |line: &&str| ["cd ", "export ", "set ", ". ", "source "].iter().any(|word| line.starts_with(word));
    let script = |lines: &[&str]| match lines {
        [only] => Command::new(only, at),
        _ => Command {
            is_script: lines.iter().filter(|line| !sets_state(line)).count() > 1,
            ..Command::new(&format!("set -e\n{}", lines.join("\n")), at)
        },
    };
    let mut found = Vec::new();
    let mut plain: Vec<&str> = Vec::new();
    for (statement, text) in statements.iter().zip(&whole) {
        if statement.comments.is_empty() && statement.output.is_empty() {
            plain.push(text);
            continue;
        }
        if !plain.iter().all(sets_state) {
            found.push(script(&plain));
            plain.retain(sets_state);
        }
        let mut command = script(&[&plain[..], &[text]].concat());
        for comment in &statement.comments {
            let expected = comment.split_once(':').filter(|(label, _)| label.to_lowercase().starts_with("expect"));
            let words = [Piece::words(expected.map_or(comment.as_str(), |(_, words)| words))];
            let is_marked = expected.is_some() || comment.starts_with(['→', '=']) || comment.starts_with("->");
            // "# 1." numbers a step.
            let is_plain = !comment.starts_with(char::is_numeric) && commands::is_condition(&words, command.tool());
            if !is_marked && !is_plain && (allowed != CommandKind::Unknown || sets_state(&text.as_str())) {
                return unresolved(Reason::Comment);
            }
            command.add_condition(&words);
        }
        if !statement.output.is_empty() {
            command.add_condition(&resembles(&statement.output.join(" ")));
        }
        found.push(command);
    }
    if !plain.is_empty() && (found.is_empty() || !plain.iter().all(sets_state)) {
        found.push(script(&plain));
    }
    // A comment on a line of its own may speak of every line.
    let apart =
        content.lines().filter_map(|line| Some(split_comment(line)).filter(|(code, _)| code.trim().is_empty())?.1);
    let apart: Vec<String> = apart.filter(|comment| !comment.starts_with('!')).take(super::MOST_NEARBY).collect();
    found.iter_mut().for_each(|command| command.nearby.clone_from(&apart));
    Ok(found)
}

/// Output that is shown, as words for the verifier.
pub fn resembles(output: &str) -> [Piece; 1] {
    [Piece::words(format!("its output resembles \"{}\"", output.trim().replace(['"', '`'], "'")))]
}

fn statements(content: &str) -> Vec<Statement> {
    let is_transcript = content.lines().any(|line| line.starts_with("$ "));
    let mut statements: Vec<Statement> = Vec::new();
    // Comments that wait for the command below them. A block that opens with one has them all above their commands.
    let mut above: Vec<String> = Vec::new();
    let opens_with_comment =
        content.lines().find(|line| !line.starts_with("#!")).is_some_and(|line| line.starts_with('#'));
    let mut after_gap = false;
    // A block that cannot be parsed stays in one piece.
    let parsed = crate::shell::parse(content).map(|parsed| parsed.iter().map(|it| it.range()).collect::<Vec<_>>());
    let is_within_one = |at: usize| parsed.as_ref().is_none_or(|all| all.iter().any(|it| it.start < at && at < it.end));
    for (at, line) in lines(content, 0..content.len()).filter(|(_, line)| !line.starts_with("#!")) {
        let line = line.trim_end_matches(['\r', '\n']);
        let in_here_document = statements.last().is_some_and(Statement::has_open_here_document);
        let after_backslash = statements.last().and_then(|last| last.lines.last()).is_some_and(|it| it.ends_with('\\'));
        let goes_on = in_here_document || after_backslash || !is_transcript && is_within_one(at);
        let (code, comment) = if in_here_document { (line, None) } else { split_comment(line) };
        match statements.last_mut() {
            Some(last) if goes_on => {
                last.lines.push(code.to_owned());
                last.comments.extend(comment);
            }
            _ if line.trim().is_empty() => after_gap = true,
            Some(last) if code.trim().is_empty() && !after_gap && !opens_with_comment => last.comments.extend(comment),
            _ if code.trim().is_empty() => above.extend(comment),
            Some(last) if is_transcript && !line.starts_with("$ ") => last.output.push(line.to_owned()),
            _ => {
                let lines = vec![code.strip_prefix("$ ").unwrap_or(code).to_owned()];
                statements.push(Statement {
                    lines,
                    comments: above.drain(..).chain(comment).collect(),
                    output: vec![],
                });
                after_gap = false;
            }
        }
    }
    statements.last_mut().into_iter().for_each(|last| last.comments.append(&mut above));
    statements
}

pub fn split_comment(line: &str) -> (&str, Option<String>) {
    let starts_comment =
        |at: &usize| (*at == 0 || line[..*at].ends_with([' ', '\t'])) && shlex::split(&line[..*at]).is_some();
    match line.match_indices('#').map(|(at, _)| at).take(20).find(starts_comment) {
        Some(at) => {
            let comment = line[at..].trim_matches(['#', ' ']);
            (line[..at].trim_end(), comment.contains(char::is_alphanumeric).then(|| comment.to_owned()))
        }
        None => (line, None),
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
