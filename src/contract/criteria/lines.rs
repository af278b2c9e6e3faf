//! Reads a single line: as a criterion, as evidence, as labelled commands or as prose.

use anyhow::Result;

use super::collector::Collector;
use super::command::{self, Allowed, Command, MAX_NEARBY_LINES};
use super::known_checks;
use super::scope::{Owner, Scope};
use crate::contract::id_syntax::{self, LeadingId, Style};
use crate::contract::labels::{self, Label, Part};
use crate::contract::markdown::inline::{self, Form, Piece, normalise};
use crate::contract::markdown::{Node, Topic, is_one_of, topic_introduced_by};
use crate::contract::{PassOverReason, limits};

/// Bullets and checkboxes that Markdown reads as plain text.
const TEXT_BULLETS: [&str; 10] = ["•", "◦", "☐", "☑", "✅", "-[ ]", "-[x]", "[ ]", "[]", "[x]"];

/// A line, split into the id that it starts with and the rest.
#[derive(Default)]
pub struct IdAndText {
    /// Empty if the line has no id.
    pub id: String,
    pub text: Vec<Piece>,
}

pub fn split_id(line: &[Piece], style: Style) -> IdAndText {
    let mut pieces = line.to_vec();
    let Some(first) = pieces.first_mut() else { return IdAndText::default() };
    if first.form == Form::Code {
        if !id_syntax::is_id(&first.text) || !first.text.starts_with(char::is_uppercase) || first.text.contains('.') {
            return IdAndText { id: String::new(), text: pieces };
        }
        let id = pieces.remove(0).text;
        if let Some(next) = pieces.first_mut() {
            next.text = next.text.trim_start_matches([':', ' ', '—']).to_owned();
        }
        return IdAndText { id, text: pieces };
    }
    let mut words = first.text.trim_start();
    for bullet in TEXT_BULLETS {
        words = words.trim_start_matches(bullet).trim_start();
    }
    let LeadingId { id, rest } = id_syntax::leading_id(words, style).unwrap_or(LeadingId { id: "", rest: words });
    let id = id.to_owned();
    first.text = rest.to_owned();
    pieces.retain(|piece| !piece.text.is_empty());
    IdAndText { id, text: pieces }
}

/// Whether a line of a paragraph starts with an id or a bullet, and so is meant as a list item.
pub fn looks_like_an_item(line: &[Piece]) -> bool {
    let has_bullet = line.first().is_some_and(|first| TEXT_BULLETS.iter().any(|bullet| first.text.starts_with(bullet)));
    has_bullet || !split_id(line, Style::Plain).id.is_empty()
}

/// Adds the criterion that a line states, with the commands on that line.
pub fn read_criterion(
    collector: &mut Collector,
    id: &str,
    line: &[Piece],
    scope: &Scope,
    checkbox: Option<&Node>,
) -> Result<Owner> {
    let parts = labels::split(line);
    let at = checkbox.map(|checkbox| checkbox.range.start).or(line.first().map(|piece| piece.at)).unwrap_or_default();
    let unlabelled = &parts[0].pieces;
    let prose = parts[0].text();
    let trimmed_prose = prose.trim_end_matches([' ', '(', '[', '—', '–', '-', ',', ';', '|']);
    let has_labelled_command =
        parts.iter().any(|part| matches!(part.label, Label::Proof | Label::Command) && part.commands().is_some());
    let text =
        if has_labelled_command && !trimmed_prose.is_empty() { trimmed_prose.to_owned() } else { inline::join(line) };
    let index = collector.add_criterion(id, &text, at, checkbox)?;
    let scope = Scope { owner: Owner::Criterion(index), ..scope.clone() };
    if scope.topic == Topic::Criteria {
        if is_command_and_condition(unlabelled) {
            collector.add_commands(command::split(unlabelled), &scope.owner)?;
        } else if parts.len() == 1 && mentions_a_command(unlabelled) {
            collector.mark_as_having_code(index);
        }
    }
    // In a criterion such as "Check: the page loads", the first word only looks like a label.
    if !prose.is_empty() || parts.iter().any(|part| part.commands().is_some()) {
        read_labelled(collector, &parts[1..], &scope)?;
    }
    Ok(scope.owner)
}

fn mentions_a_command(line: &[Piece]) -> bool {
    let mut code_spans = line.iter().enumerate().filter(|(_, piece)| piece.form == Form::Code);
    code_spans.any(|(index, span)| {
        known_checks::is_check(&span.text) || (index == 0 && known_checks::is_command_like(&span.text))
    })
}

/// Whether a line is only a command and its condition, such as "`make unit` passes". A search counts whatever words
/// follow it, so that unknown words leave it unresolved.
pub fn is_command_and_condition(line: &[Piece]) -> bool {
    let qualifies = |command: &Command| {
        if !known_checks::is_command_like(&command.text) {
            false
        } else if command.conditions.is_empty() {
            known_checks::runs_only_checks(&command.text) && !command.needs_a_condition()
        } else {
            let is_search = command.traits().searches_or_counts() && known_checks::runs_only_checks(&command.text);
            is_search || command.has_known_condition()
        }
    };
    line.first().is_some_and(|first| first.form == Form::Code) && command::split(line).iter().all(qualifies)
}

/// Reads a line of evidence: a command, which may follow ids, a task's number, or a name and a colon.
pub fn read_evidence(collector: &mut Collector, line: &[Piece], scope: &Scope) -> Result<Owner> {
    let parts = labels::split(line);
    let pieces = &parts[0].pieces;
    let (words, commands) = pieces.split_at(pieces.iter().take_while(|piece| piece.form != Form::Code).count());
    let words = inline::join(words);
    let first_word = words.split([' ', ':']).next().unwrap_or_default();
    let is_task = id_syntax::starts_with_task_number(&words) && collector.criterion_with_id(first_word).is_none();
    let words = if is_task { words.split_once(' ').map_or("", |(_, rest)| rest) } else { &words };
    let name = words.trim_end_matches([':', ' ', '—', '–', '-', '→']);
    let is_unnamed = labels::is_blank_or_run(name);
    let mut scope = scope.clone();
    if !is_unnamed {
        scope.owner = Owner::named(name);
    }
    let ends_with_separator = name != words;
    let is_warning = is_one_of(&normalise(name), "*not*|*never*|*avoid*|*example*");
    let introduces_commands = is_unnamed || (ends_with_separator && !is_warning) || id_syntax::list(name).is_some();
    if commands.is_empty() || !introduces_commands || scope.is_example() {
        read_prose(collector, pieces, &scope);
    } else if scope.owner.is_named_by_id() {
        read_commands(collector, commands, &scope, Allowed::AnyCommand)?;
    } else {
        if !is_unnamed {
            collector.preceding_lines.push(name.to_owned());
        }
        read_commands(collector, commands, &scope, Allowed::KnownChecks)?;
    }
    read_labelled(collector, &parts[1..], &scope)?;
    Ok(scope.owner)
}

/// Reads the parts of a line from its first label on.
pub fn read_labelled(collector: &mut Collector, parts: &[Part], scope: &Scope) -> Result<()> {
    for part in parts.iter().filter(|part| !labels::is_blank_or_run(&part.text())) {
        match (part.label, part.commands()) {
            (Label::Items, Some(pieces)) if scope.topic == Topic::ForEach => {
                collector.item_commands.extend(command::split(pieces));
            }
            (Label::None | Label::Items, _) => read_prose(collector, &part.pieces, scope),
            (Label::Expected, _) if !collector.has_current_commands() || collector.conditions_come_first() => {
                collector.add_early_condition(&part.pieces);
            }
            (Label::Expected, _) => collector.add_condition(&part.pieces),
            (label, Some(pieces)) if scope.accepts(label) => {
                read_commands(collector, pieces, scope, Allowed::AnyCommand)?;
            }
            _ => {
                let at = part.pieces.first().map_or(0, |piece| piece.at);
                collector.add_nearby(&part.text());
                collector.pass_over(at, PassOverReason::LabelWithoutCommand, format!("{} {}", part.name, part.text()));
            }
        }
    }
    Ok(())
}

/// Reads a line from its first command on.
pub fn read_commands(collector: &mut Collector, pieces: &[Piece], scope: &Scope, allowed: Allowed) -> Result<()> {
    let mut commands = Vec::new();
    for command in command::split(pieces) {
        let text = &command.text;
        let is_marked_as_command =
            allowed == Allowed::AnyCommand && (scope.accepts(Label::Command) || !text.contains([' ', '(']));
        let is_command =
            is_marked_as_command || known_checks::is_command_like(text) || known_checks::runs_only_checks(text);
        if is_command && !command::is_file_name(text) {
            commands.push(Command { allowed, ..command });
        } else if is_command && command.conditions.is_empty() && !crate::ecosystem::is_script(text) {
            collector.note(command.at, &format!("`{text}` is a note: a bare file name is not run"));
        } else {
            collector.pass_over(command.at, PassOverReason::UnmarkedCode, inline::join(pieces));
        }
    }
    collector.add_commands(commands, &scope.owner)
}

/// Reads words that have no label. After a command they are its condition, if they clearly are one.
pub fn read_prose(collector: &mut Collector, pieces: &[Piece], scope: &Scope) {
    let text = inline::join(pieces);
    if text.is_empty() {
        return;
    }
    let at = pieces[0].at;
    let is_demand = || scope.topic != Topic::Excluded && command::is_demand(pieces);
    if collector.has_current_commands() && scope.topic != Topic::ForEach {
        if is_demand() {
            collector.add_condition(pieces);
        } else {
            collector.add_nearby(&text);
            collector.pass_over(at, PassOverReason::Remark, text);
        }
        return;
    }
    if scope.owner.is_criterion() {
        if is_demand() {
            collector.add_early_condition(pieces);
            return;
        }
        collector.preceding_lines.truncate(MAX_NEARBY_LINES);
        collector.preceding_lines.push(crate::text::clip(&text, 300));
    }
    if scope.in_step || scope.topic == Topic::ForEach {
        return;
    }
    let is_command = |(index, piece): (usize, &Piece)| {
        let follows_colon = index > 0 && pieces[index - 1].text.trim_end().ends_with([':', '：']);
        match piece.form {
            Form::Code if follows_colon || scope.topic == Topic::Evidence => known_checks::is_command_like(&piece.text),
            Form::Code => scope.topic != Topic::Objective && known_checks::is_check(&piece.text),
            _ => false,
        }
    };
    if pieces.iter().enumerate().any(is_command) {
        collector.pass_over(at, PassOverReason::UnmarkedCode, text);
    } else if !matches!(scope.topic, Topic::Budget | Topic::Intake) && limits::may_state_a_limit(&text, &scope.heading)
    {
        collector.pass_over(at, PassOverReason::Limit, text);
    }
}

/// Passes over the sentence above unlabelled commands, as it may say where to run them or what they should print.
pub fn pass_over_lead_in(collector: &mut Collector, scope: &Scope) {
    let lead_in = &scope.lead_in;
    let is_title = topic_introduced_by(lead_in).is_some() || id_syntax::leading_id(lead_in, Style::Plain).is_some();
    if !lead_in.is_empty() && !is_title && !scope.owner.is_criterion() {
        collector.preceding_lines.push(lead_in.clone());
        collector.pass_over(scope.lead_in_at, PassOverReason::Remark, lead_in.clone());
    }
}
