//! Reads the commands in a code block, with the comments and the output that are shown beside them.

use std::ops::Range;

use anyhow::Result;

use super::command::{self, Allowed, Command, MAX_NEARBY_LINES, ShellLine, split_comment};
use super::known_checks;
use crate::contract::PassOverReason;
use crate::contract::markdown::inline::Piece;
use crate::contract::markdown::{Document, Kind, Node, lines_with_offsets};

const MAX_LINES: usize = 200;

/// Whether a block's language marks it as commands.
pub fn is_shell(block: &Node) -> bool {
    let shells = ["sh", "bash", "shell", "zsh", "console", "shell-session", "shellscript", "terminal"];
    matches!(&block.kind, Kind::Fence(language) if shells.contains(&language.as_str()))
}

/// A whole command of a block, however many lines it takes, with the comments and the output that go with it.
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

/// Returns a command of its own for each statement that has a comment or output, and one script for each run of other
/// statements. If any statement is in doubt, the whole block is one unresolved command, as the rest may depend on it.
pub fn read(document: &Document, block: &Node, allowed: Allowed, check_commands: &[String]) -> Result<Vec<Command>> {
    let content = block.content();
    let at = block.range.start;
    if content.lines().count() > MAX_LINES {
        let cause = format!("this shell block has more than {MAX_LINES} lines");
        return Err(document.error(at, cause, "move it to a script"));
    }
    let unresolved = |reason| Ok(vec![Command { unresolved: Some(reason), ..Command::new(&content, at) }]);
    let statements = statements(&content);
    let texts: Vec<String> = statements.iter().map(|statement| statement.lines.join("\n")).collect();
    if allowed == Allowed::KnownChecks {
        let others: Vec<&str> =
            texts.iter().filter(|text| !check_commands.contains(text)).map(String::as_str).collect();
        if !others.is_empty() && !known_checks::runs_only_checks(&others.join("\n")) {
            return unresolved(PassOverReason::UnknownCommand);
        }
    }
    let mut commands = Vec::new();
    // The statements that are in no command yet, and every `cd` or `export` so far.
    let mut waiting: Vec<&str> = Vec::new();
    for (statement, text) in statements.iter().zip(&texts) {
        if statement.comments.is_empty() && statement.output.is_empty() {
            waiting.push(text);
            continue;
        }
        if !waiting.iter().all(|text| sets_shell_state(text)) {
            commands.push(script(&waiting, at));
            waiting.retain(|text| sets_shell_state(text));
        }
        let mut command = script(&[&waiting[..], &[text]].concat(), at);
        for comment in &statement.comments {
            let expected = comment.split_once(':').filter(|(label, _)| label.to_lowercase().starts_with("expect"));
            let words = [Piece::words(expected.map_or(comment.as_str(), |(_, words)| words))];
            let is_labelled = expected.is_some() || comment.starts_with(['→', '=']) || comment.starts_with("->");
            // A comment such as "# 1." numbers a step, and does not say what is printed.
            let is_condition =
                !comment.starts_with(char::is_numeric) && command::is_condition(&words, command.traits());
            let may_be_free_words = allowed == Allowed::AnyCommand && !sets_shell_state(text);
            if !(is_labelled || is_condition || may_be_free_words) {
                return unresolved(PassOverReason::UnknownComment);
            }
            command.add_condition(&words);
        }
        if !statement.output.is_empty() {
            command.add_condition(&output_as_condition(&statement.output.join(" ")));
        }
        commands.push(command);
    }
    let has_work_left = !waiting.iter().all(|text| sets_shell_state(text));
    if has_work_left || (commands.is_empty() && !waiting.is_empty()) {
        commands.push(script(&waiting, at));
    }
    // A comment on a line of its own may be about any command of the block.
    let comment_lines = content.lines().map(split_comment).filter(|line| line.code.trim().is_empty());
    let comments = comment_lines.filter_map(|line| line.comment).filter(|comment| !comment.starts_with('!'));
    let nearby: Vec<String> = comments.take(MAX_NEARBY_LINES).collect();
    for command in &mut commands {
        command.nearby.clone_from(&nearby);
    }
    Ok(commands)
}

fn sets_shell_state(statement: &str) -> bool {
    ["cd ", "export ", "set ", ". ", "source "].iter().any(|word| statement.starts_with(word))
}

/// One command that runs the statements in order, and stops at the first that fails.
fn script(statements: &[&str], at: usize) -> Command {
    if let [only] = statements {
        return Command::new(only, at);
    }
    let mut command = Command::new(&format!("set -e\n{}", statements.join("\n")), at);
    command.is_script = statements.iter().filter(|statement| !sets_shell_state(statement)).count() > 1;
    command
}

/// Turns output that the contract shows into a condition for the verifier.
pub fn output_as_condition(output: &str) -> [Piece; 1] {
    [Piece::words(format!("its output resembles \"{}\"", output.trim().replace(['"', '`'], "'")))]
}

fn statements(content: &str) -> Vec<Statement> {
    let is_transcript = content.lines().any(|line| line.starts_with("$ "));
    // A block that opens with a comment has all its comments above their commands.
    let opens_with_comment =
        content.lines().find(|line| !line.starts_with("#!")).is_some_and(|line| line.starts_with('#'));
    let parsed_ranges: Option<Vec<Range<usize>>> =
        crate::shell::parse(content).map(|parsed| parsed.iter().map(|statement| statement.range()).collect());
    let is_within_a_statement = |at: usize| match &parsed_ranges {
        Some(ranges) => ranges.iter().any(|range| range.start < at && at < range.end),
        // A block that cannot be parsed stays in one piece.
        None => true,
    };
    let mut statements: Vec<Statement> = Vec::new();
    let mut comments_above: Vec<String> = Vec::new();
    let mut after_blank_line = false;
    for (at, line) in lines_with_offsets(content, 0..content.len()).filter(|(_, line)| !line.starts_with("#!")) {
        let line = line.trim_end_matches(['\r', '\n']);
        let in_here_document = statements.last().is_some_and(Statement::has_open_here_document);
        let previous_line = statements.last().and_then(|last| last.lines.last());
        let after_backslash = previous_line.is_some_and(|previous| previous.ends_with('\\'));
        let is_continuation = in_here_document || after_backslash || (!is_transcript && is_within_a_statement(at));
        let ShellLine { code, comment } =
            if in_here_document { ShellLine { code: line, comment: None } } else { split_comment(line) };
        let is_only_comment = code.trim().is_empty();
        match statements.last_mut() {
            Some(last) if is_continuation => {
                last.lines.push(code.to_owned());
                last.comments.extend(comment);
            }
            _ if line.trim().is_empty() => after_blank_line = true,
            Some(last) if is_only_comment && !after_blank_line && !opens_with_comment => last.comments.extend(comment),
            _ if is_only_comment => comments_above.extend(comment),
            Some(last) if is_transcript && !line.starts_with("$ ") => last.output.push(line.to_owned()),
            _ => {
                statements.push(Statement {
                    lines: vec![code.strip_prefix("$ ").unwrap_or(code).to_owned()],
                    comments: comments_above.drain(..).chain(comment).collect(),
                    output: Vec::new(),
                });
                after_blank_line = false;
            }
        }
    }
    if let Some(last) = statements.last_mut() {
        last.comments.append(&mut comments_above);
    }
    statements
}
