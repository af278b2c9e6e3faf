//! Walks the blocks of a section. Each block is read, or passed over if it looks as if it matters.

use anyhow::{Error, Result};

use super::collector::Collector;
use super::command::{self, Allowed};
use super::items::{self, ItemLine};
use super::scope::{Owner, Scope};
use super::{known_checks, lines, shell_block, tables};
use crate::contract::PassOverReason;
use crate::contract::id_syntax::{self, LeadingId, Style};
use crate::contract::labels::{self, Label, Part};
use crate::contract::markdown::inline::{self, Form, Piece, normalise};
use crate::contract::markdown::{Document, Kind, Node, Section, Topic, is_one_of, last_sentence};

pub fn read_section(collector: &mut Collector, section: &Section) -> Result<()> {
    if matches!(section.topic, Topic::Context | Topic::Log) {
        return Ok(());
    }
    let heading = section.name();
    // A subheading such as "Expected" is a label for the commands above it.
    if section.inherited
        && collector.has_current_commands()
        && is_one_of(&normalise(&heading), "expect*|expected*|output")
    {
        let scope = Scope { topic: section.topic, label: Label::Expected, ..Scope::default() };
        return read_nested_blocks(collector, &section.blocks, &scope);
    }
    collector.start_new_subject();
    collector.heading.clone_from(&heading);
    let owner = read_heading(collector, section, &heading)?;
    let base = Scope { topic: section.topic, owner, heading, has_ids: criteria_have_ids(section), ..Scope::default() };
    let mut scope = base.clone();
    for (index, (topic, block)) in section.blocks_with_topics().enumerate() {
        let criteria_before = collector.found.criteria.len();
        scope.topic = topic;
        let may_hold_evidence = topic == Topic::Evidence && block.kind != Kind::Paragraph;
        let is_below_folder_line = may_hold_evidence && command::names_a_folder(&scope.lead_in);
        collector.folder_line = is_below_folder_line.then(|| scope.lead_in.clone());
        if base.owner.is_named_without_id() {
            collector.preceding_lines = vec![base.heading.clone()];
        }
        match block.kind {
            Kind::HtmlBlock => read_block(collector, block, &scope)?,
            Kind::Paragraph => {
                let next = section.blocks[index + 1..].iter().find(|next| next.kind != Kind::HtmlBlock);
                scope = read_paragraph(collector, &block.children, &scope, next)?;
                // A line "Verification:" means what that heading would, and so does not label the next block.
                let ends_with_proof_label = is_one_of(&normalise(&last_sentence(&block.children)), "proof|verify*");
                if scope.label != Label::Expected && !ends_with_proof_label {
                    scope.label = Label::None;
                }
                let added_criteria = collector.found.criteria.len() != criteria_before;
                if !scope.lead_in.is_empty() && !added_criteria && topic != Topic::Evidence {
                    scope.owner = base.owner.clone();
                }
            }
            Kind::List | Kind::Table if !scope.is_below_command_label() => {
                if scope.owner.is_criterion() {
                    scope.owner = base.owner.clone();
                }
                read_block(collector, block, &scope)?;
                scope = base.clone();
                // A list of one criterion may have its commands in the blocks that follow it.
                if collector.found.criteria.len() == criteria_before + 1 {
                    scope.owner = Owner::Criterion(criteria_before);
                }
            }
            _ => {
                read_block(collector, block, &scope)?;
                scope = scope.below(None);
            }
        }
    }
    Ok(())
}

/// Returns the owner of the commands below a heading. A subheading such as "### C1: Tests pass" adds a criterion.
fn read_heading(collector: &mut Collector, section: &Section, heading: &str) -> Result<Owner> {
    Ok(match (section.topic, id_syntax::leading_id(heading, Style::Plain)) {
        (Topic::ForEach, _) => Owner::WorkList,
        _ if !section.inherited => Owner::Nobody,
        (Topic::Criteria, Some(LeadingId { id, rest })) if id.starts_with(char::is_alphabetic) => {
            Owner::Criterion(collector.add_criterion(id, rest, section.range.start, None)?)
        }
        (Topic::Evidence, _) => Owner::named(heading),
        _ => Owner::Nobody,
    })
}

fn criteria_have_ids(section: &Section) -> bool {
    let blocks = section.blocks_with_topics().filter(|(topic, _)| *topic == Topic::Criteria);
    blocks.flat_map(|(_, block)| block.items()).any(|item| id_syntax::starts_a_series(&items::split_id(&item).id))
}

/// Reads the blocks below an item's first line, or within a quotation.
fn read_nested_blocks(collector: &mut Collector, blocks: &[Node], base: &Scope) -> Result<()> {
    let mut scope = base.clone();
    // In a tight list, text is not wrapped in a paragraph, so a run of inline nodes counts as one.
    for run in blocks.chunk_by(|one, next| one.is_inline() && next.is_inline()) {
        scope = match run {
            [block] if block.kind == Kind::Paragraph => read_paragraph(collector, &block.children, &scope, None)?,
            [block] if !block.is_inline() => {
                read_block(collector, block, &scope)?;
                base.below(None)
            }
            line => read_paragraph(collector, line, &scope, None)?,
        };
    }
    Ok(())
}

/// Reads any block but a paragraph.
fn read_block(collector: &mut Collector, block: &Node, scope: &Scope) -> Result<()> {
    match block.kind {
        Kind::List => read_list(collector, block, scope),
        Kind::Table => tables::read(collector, block, scope),
        Kind::Fence(_) | Kind::Indented => read_code_block(collector, block, scope),
        Kind::OtherBlock => {
            read_nested_blocks(collector, &block.children, &Scope { topic: Topic::Excluded, ..scope.below(None) })
        }
        _ => {
            // Markdown parses nothing in the lines that follow a tag such as `<verification>`.
            let html = collector.document.source(block);
            let has_markup =
                |line: &str| line.contains('`') || line.trim_start().starts_with(['-', '*', '1', '|', '#']);
            if !html.trim_start().starts_with("<!--") && html.lines().any(has_markup) {
                collector.pass_over(block.range.start, PassOverReason::UnmarkedBlock, html);
            }
            Ok(())
        }
    }
}

fn read_list(collector: &mut Collector, list: &Node, scope: &Scope) -> Result<()> {
    let scope = Scope { in_step: scope.in_step || collector.is_plan_list(list), ..scope.clone() };
    let item_lines: Vec<ItemLine> = list.children.iter().map(ItemLine::of).collect();
    let all_are_details = scope.is_below_command_label() || scope.topic == Topic::ForEach;
    let is_below_subject = scope.is_below_command || scope.owner.is_criterion();
    let is_evidence = scope.topic == Topic::Evidence && !is_below_subject;
    if is_evidence && item_lines.iter().any(|line| line.parts[0].commands().is_some()) {
        lines::pass_over_lead_in(collector, &scope);
    }
    let lines_above_list = collector.preceding_lines.clone();
    let first_command = collector.command_count();
    for line in &item_lines {
        let is_detail = if line.has_checkbox_or_id() {
            line.starts_with_label() && scope.topic != Topic::Criteria
        } else {
            is_below_subject
                || line.starts_with_label()
                || (collector.has_current_commands() && command::is_demand(&line.pieces))
        };
        let below = if collector.document.is_signed(line.item.head) && scope.topic != Topic::Criteria {
            // A signed line holds an agent's words, which must never become a command.
            collector.start_new_subject();
            scope.below(None)
        } else if inline::is_struck_out(line.item.head) {
            let id = lines::split_id(&inline::pieces(line.item.head), Style::Plain).id;
            collector.strike_out(id, line.node.range.start);
            continue;
        } else if is_detail || all_are_details {
            items::read_detail(collector, line, scope.clone())?
        } else {
            let text = inline::join(&line.pieces);
            if scope.topic != Topic::Criteria && !line.has_checkbox_or_id() && !text.contains('`') {
                collector.add_nearby(&text);
            }
            collector.start_new_subject();
            collector.preceding_lines.clone_from(&lines_above_list);
            items::read_subject(collector, line, scope.clone())?
        };
        read_nested_blocks(collector, line.item.below, &below)?;
    }
    if is_evidence {
        // A sentence below the list, such as "All of these must print nothing", is about all its commands.
        collector.make_current_since(first_command);
    } else if !is_below_subject && !all_are_details && item_lines.len() > 1 {
        collector.start_new_subject();
    }
    Ok(())
}

fn read_code_block(collector: &mut Collector, block: &Node, scope: &Scope) -> Result<()> {
    let at = block.range.start;
    let content = block.content();
    if block.kind == Kind::Indented && scope.expects_commands() && content.starts_with("- ") {
        return Err(mistyped_block_error(collector.document, at));
    }
    let language = if let Kind::Fence(language) = &block.kind { language.as_str() } else { "" };
    let is_shell = shell_block::is_shell(block);
    let is_labelled = scope.is_below_command_label();
    let may_be_unlabelled_proof =
        scope.expects_commands() && !scope.is_example() && (!scope.in_step || scope.topic == Topic::Evidence);
    let is_bare_check = || language.is_empty() && scope.topic == Topic::Evidence && known_checks::is_check(&content);
    let shows_output = ["", "text", "txt"].contains(&language)
        && collector.has_current_commands()
        && scope.lead_in.is_empty()
        && scope.topic != Topic::ForEach;
    let has_command_lines = || language.is_empty() && content.lines().take(5).any(known_checks::is_command_like);

    if scope.label == Label::Expected {
        collector.add_condition(&shell_block::output_as_condition(&content));
    } else if is_labelled && (is_shell || language.is_empty()) {
        let commands = shell_block::read(collector.document, block, Allowed::AnyCommand, collector.check_commands)?;
        collector.add_commands(commands, &scope.owner)?;
    } else if may_be_unlabelled_proof && (is_shell || is_bare_check()) {
        lines::pass_over_lead_in(collector, scope);
        let commands = shell_block::read(collector.document, block, Allowed::KnownChecks, collector.check_commands)?;
        collector.add_commands(commands, &scope.owner)?;
    } else if shows_output {
        collector.add_condition(&shell_block::output_as_condition(&content));
    } else if scope.topic == Topic::ForEach {
        collector.note(at, "an instruction for the worker: not run");
    } else if is_shell || is_labelled || has_command_lines() {
        collector.pass_over(at, PassOverReason::UnmarkedBlock, content);
    } else if scope.expects_commands() {
        collector.add_nearby(&inline::single_line(&content));
        collector.note(at, "an example: not run. To run it, mark it `sh` and put `Proof:` above it");
    }
    Ok(())
}

/// Reads a paragraph, and returns the scope of `next`, the block below it.
fn read_paragraph(collector: &mut Collector, nodes: &[Node], scope: &Scope, next: Option<&Node>) -> Result<Scope> {
    if collector.document.is_signed(nodes) {
        return Ok(scope.below(None));
    }
    let mut scope = scope.clone();
    let pieces = labels::pieces_not_struck_out(nodes);
    let text_lines: Vec<&[Piece]> = pieces.split_inclusive(|piece| piece.form == Form::Break).collect();
    let expects_commands = scope.expects_commands();
    if expects_commands && text_lines.iter().filter(|line| inline::join(line).starts_with('|')).count() > 1 {
        return Err(mistyped_block_error(collector.document, start_of(nodes)));
    }
    let starts_item = |line: &[Piece]| expects_commands && lines::looks_like_an_item(line);
    let mut parts = Vec::new();
    // Each line that looks like a list item is read as one, together with the lines that follow it.
    for group in text_lines.chunk_by(|_, next| !starts_item(next)) {
        let is_item = starts_item(group[0]);
        let line = group.concat();
        parts = labels::split(&line);
        let starts_with_check =
            line.first().is_some_and(|first| first.form == Form::Code && known_checks::is_check(&first.text));
        if scope.topic == Topic::Evidence && (is_item || starts_with_check) {
            scope.owner = lines::read_evidence(collector, &line, &scope)?;
        } else if is_item {
            let split = lines::split_id(&line, Style::Plain);
            scope.owner = lines::read_criterion(collector, &split.id, &split.text, &scope, None)?;
        } else {
            read_unlabelled_text(collector, &parts[0], nodes, &scope, next)?;
            lines::read_labelled(collector, &parts[1..], &scope)?;
        }
    }
    let mut below = scope.below(parts.last());
    if !below.lead_in.is_empty() {
        below.lead_in = last_sentence(nodes);
    }
    Ok(below)
}

/// Reads the `part` of a `paragraph` that comes before any label. `next` is the block below the paragraph.
fn read_unlabelled_text(
    collector: &mut Collector,
    part: &Part,
    paragraph: &[Node],
    scope: &Scope,
    next: Option<&Node>,
) -> Result<()> {
    let text = part.text();
    let may_introduce_next = next.is_some_and(|next| matches!(next.kind, Kind::List | Kind::Table | Kind::Fence(_)));
    if may_introduce_next && text.ends_with(':') {
        collector.add_nearby(&text);
        collector.start_new_subject();
    }
    let follows_commands = collector.has_current_commands();
    let stands_alone = scope.owner == Owner::Nobody && !may_introduce_next && !follows_commands;
    let may_be_criterion =
        scope.topic == Topic::Criteria && stands_alone && !text.is_empty() && !inline::is_italic(paragraph);
    if scope.is_below_command_label()
        && let Some(pieces) = part.commands()
    {
        lines::read_commands(collector, pieces, scope, Allowed::AnyCommand)?;
    } else if scope.label == Label::Expected && follows_commands {
        collector.add_condition(&part.pieces);
    } else if may_be_criterion {
        collector.pass_over(start_of(paragraph), PassOverReason::Prose, text);
    } else {
        lines::read_prose(collector, &part.pieces, scope);
    }
    Ok(())
}

fn start_of(nodes: &[Node]) -> usize {
    nodes.first().map_or(0, |node| node.range.start)
}

fn mistyped_block_error(document: &Document, at: usize) -> Error {
    document.error(
        at,
        "Markdown does not read this as a table or list",
        "start it at the margin, and give a table one `---` cell for each column below its header",
    )
}
