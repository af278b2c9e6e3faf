//! Walks a section's blocks and lines. Each is read, or passed over if it looks as if it matters.

use anyhow::Result;

use super::commands::{self, Command, Owner};
use super::items::{is_typed_item, split_id, split_id_of};
use super::known::{self, Kind as CommandKind};
use super::labels::{self, Label, Part};
use super::{Reader, ids, shell};
use crate::contract::markdown::inline::{self, Form, Piece, fold};
use crate::contract::markdown::{Kind, Node, Section, Topic, introduced, is_one_of, last_sentence};
use crate::contract::{Reason, settings};

/// Where a block stands.
#[derive(Clone, Default)]
pub(super) struct Scope {
    pub topic: Topic,
    pub owner: Owner,
    /// The label that the line above ends with.
    pub label: Label,
    /// The end of the line above; empty if there is none, or it says no more than "run".
    pub lead_in: String,
    pub lead_at: usize,
    pub heading: String,
    /// It lies within a step of the plan.
    pub in_step: bool,
    /// It lies within an item that gave a command, and so is about that.
    pub is_below_command: bool,
    /// Some criterion of the section has an id, so a plain bullet without one is not a criterion.
    pub has_ids: bool,
}

impl Scope {
    /// For what lies below or within a line, which ends with `last`.
    pub fn below(&self, last: Option<&Part>) -> Scope {
        let label = last.filter(|last| labels::is_run(&last.text())).map_or(Label::None, |last| last.label);
        let lead_in =
            last.filter(|last| last.label == Label::None).map(Part::text).filter(|text| !labels::is_run(text));
        let lead_at = last.and_then(|last| last.pieces.first()).map_or(0, |piece| piece.at);
        Scope { label, lead_in: lead_in.unwrap_or_default(), lead_at, ..self.clone() }
    }

    pub fn counts(&self, label: Label) -> bool {
        match label {
            Label::Proof => self.topic != Topic::Excluded,
            Label::Command => self.is_for_commands() || self.topic == Topic::ForEach,
            _ => false,
        }
    }

    pub fn is_for_commands(&self) -> bool {
        matches!(self.topic, Topic::Criteria | Topic::Evidence | Topic::Intake)
    }

    pub fn is_example(&self) -> bool {
        is_one_of(&fold(&self.lead_in), "*example|*examples|example*|examples*|*for example*|*e g")
    }
}

impl Reader<'_> {
    pub(super) fn section(&mut self, section: &Section) -> Result<()> {
        if matches!(section.topic, Topic::Context | Topic::Log) {
            return Ok(());
        }
        let heading = section.name();
        // A subheading such as "Expected" is a label for the commands above it.
        if section.inherited && !self.open.is_empty() && is_one_of(&fold(&heading), "expect*|expected*|output") {
            return self
                .blocks(&section.blocks, &Scope { topic: section.topic, label: Label::Expected, ..Scope::default() });
        }
        self.change_subject();
        self.heading.clone_from(&heading);
        let owner = match (section.topic, ids::split(&heading, false)) {
            (Topic::ForEach, _) => Owner::WorkList,
            _ if !section.inherited => Owner::Nobody,
            (Topic::Criteria, Some((id, text))) if id.starts_with(char::is_alphabetic) => {
                self.add_criterion(id, text, section.range.start, None)?
            }
            (Topic::Evidence, _) => named(&heading),
            _ => Owner::Nobody,
        };
        let lists = section.topics().filter(|(topic, _)| *topic == Topic::Criteria).map(|(_, list)| list);
        let has_ids = lists.flat_map(Node::items).any(|item| ids::is_first(&split_id(item.head).0));
        let base = Scope { topic: section.topic, owner, heading, has_ids, ..Scope::default() };
        let mut scope = base.clone();
        for (index, (topic, block)) in section.topics().enumerate() {
            let before = self.found.criteria.len();
            scope.topic = topic;
            let is_lead_in = topic == Topic::Evidence && block.kind != Kind::Paragraph;
            self.folder = (is_lead_in && commands::names_a_folder(&scope.lead_in)).then(|| scope.lead_in.clone());
            if matches!(&base.owner, Owner::Named { ids, .. } if ids.is_empty()) {
                self.said = vec![base.heading.clone()];
            }
            match block.kind {
                Kind::HtmlBlock => self.block(block, &scope)?,
                Kind::Paragraph => {
                    let next = section.blocks[index + 1..].iter().find(|next| next.kind != Kind::HtmlBlock);
                    scope = self.paragraph(&block.children, &scope, next)?;
                    // "Verification:" says no more than that heading would.
                    if scope.label != Label::Expected
                        && !is_one_of(&fold(&last_sentence(&block.children)), "proof|verify*")
                    {
                        scope.label = Label::None;
                    }
                    if !scope.lead_in.is_empty() && self.found.criteria.len() == before && topic != Topic::Evidence {
                        scope.owner = base.owner.clone();
                    }
                }
                Kind::List | Kind::Table if !scope.counts(scope.label) => {
                    if matches!(scope.owner, Owner::Criterion(_)) {
                        scope.owner = base.owner.clone();
                    }
                    self.block(block, &scope)?;
                    scope = base.clone();
                    // A list of one criterion may have its commands in the blocks that follow it.
                    if self.found.criteria.len() == before + 1 {
                        scope.owner = Owner::Criterion(before);
                    }
                }
                _ => {
                    self.block(block, &scope)?;
                    scope = scope.below(None);
                }
            }
        }
        Ok(())
    }

    /// The blocks below an item's line, or within a quotation.
    pub(super) fn blocks(&mut self, blocks: &[Node], base: &Scope) -> Result<()> {
        let mut scope = base.clone();
        for run in blocks.chunk_by(|one, next| one.is_inline() && next.is_inline()) {
            scope = match run {
                [block] if block.kind == Kind::Paragraph => self.paragraph(&block.children, &scope, None)?,
                [block] if !block.is_inline() => self.block(block, &scope).map(|()| base.below(None))?,
                line => self.paragraph(line, &scope, None)?,
            };
        }
        Ok(())
    }

    fn block(&mut self, block: &Node, scope: &Scope) -> Result<()> {
        match block.kind {
            Kind::List => self.list(block, scope),
            Kind::Table => self.table(block, scope),
            Kind::Fence(_) | Kind::Indented => self.code_block(block, scope),
            Kind::OtherBlock => self.blocks(&block.children, &Scope { topic: Topic::Excluded, ..scope.below(None) }),
            _ => {
                // Markdown reads nothing in the lines that follow a tag such as `<verification>`.
                let html = self.document.slice(block.range.clone());
                let is_marked_up =
                    |line: &str| line.contains('`') || line.trim_start().starts_with(['-', '*', '1', '|', '#']);
                if !html.trim_start().starts_with("<!--") && html.lines().any(is_marked_up) {
                    self.pass_over(block.range.start, Reason::Block, html);
                }
                Ok(())
            }
        }
    }

    fn code_block(&mut self, block: &Node, scope: &Scope) -> Result<()> {
        let at = block.range.start;
        let content = block.content();
        let has_no_language =
            matches!(&block.kind, Kind::Fence(name) if name.is_empty()) || block.kind == Kind::Indented;
        let is_shell = shell::is_shell(block);
        let is_plain_text =
            has_no_language || matches!(&block.kind, Kind::Fence(name) if name == "text" || name == "txt");
        let is_in_place =
            scope.is_for_commands() && !scope.is_example() && (!scope.in_step || scope.topic == Topic::Evidence);
        if block.kind == Kind::Indented && scope.is_for_commands() && content.starts_with("- ") {
            return Err(self.document.error(at, MISTYPED));
        } else if scope.label == Label::Expected {
            self.add_condition(&shell::resembles(&content));
        } else if scope.counts(scope.label) && (is_shell || has_no_language) {
            self.add_commands(shell::read(self.document, block, CommandKind::Unknown, self.configured)?, &scope.owner)?;
        } else if is_in_place
            && (is_shell || has_no_language && scope.topic == Topic::Evidence && known::is_check(&content))
        {
            self.account_for_lead_in(scope);
            self.add_commands(shell::read(self.document, block, CommandKind::Check, self.configured)?, &scope.owner)?;
        } else if is_plain_text && !self.open.is_empty() && scope.lead_in.is_empty() && scope.topic != Topic::ForEach {
            self.add_condition(&shell::resembles(&content));
        } else if scope.topic == Topic::ForEach {
            self.note(at, "an instruction for the worker: not run");
        } else if is_shell
            || scope.counts(scope.label)
            || has_no_language && content.lines().take(5).any(known::is_command_like)
        {
            self.pass_over(at, Reason::Block, content);
        } else if scope.is_for_commands() {
            self.add_nearby(&inline::tidy(&content));
            self.note(at, "an example: not run. To run it, mark it `sh` and put `Proof:` above it");
        }
        Ok(())
    }

    /// A sentence above unlabelled commands may say where to run them, or what they should print.
    pub(super) fn account_for_lead_in(&mut self, scope: &Scope) {
        let is_name = introduced(&scope.lead_in).is_some() || ids::split(&scope.lead_in, false).is_some();
        if !scope.lead_in.is_empty() && !is_name && !matches!(scope.owner, Owner::Criterion(_)) {
            self.said.push(scope.lead_in.clone());
            self.pass_over(scope.lead_at, Reason::Remark, scope.lead_in.clone());
        }
    }

    /// Returns the scope of `next`, the block below it.
    fn paragraph(&mut self, nodes: &[Node], scope: &Scope, next: Option<&Node>) -> Result<Scope> {
        let leads_on = next.is_some_and(|next| matches!(next.kind, Kind::List | Kind::Table | Kind::Fence(_)));
        let pieces = labels::in_force(nodes);
        let at = nodes.first().map_or(0, |node| node.range.start);
        let mut scope = scope.clone();
        if self.document.is_signed(nodes) {
            return Ok(scope.below(None));
        }
        let lines: Vec<&[Piece]> = pieces.split_inclusive(|piece| piece.form == Form::Break).collect();
        if scope.is_for_commands() && lines.iter().filter(|line| inline::join(line).starts_with('|')).count() > 1 {
            return Err(self.document.error(at, MISTYPED));
        }
        let is_item = |line: &[Piece]| scope.is_for_commands() && is_typed_item(line);
        let groups: Vec<(bool, Vec<Piece>)> =
            lines.chunk_by(|_, next| !is_item(next)).map(|group| (is_item(group[0]), group.concat())).collect();
        let mut parts = Vec::new();
        for (is_item, group) in groups {
            parts = labels::split(&group);
            let starts_with_check = group.first().is_some_and(|it| it.form == Form::Code && known::is_check(&it.text));
            if scope.topic == Topic::Evidence && (is_item || starts_with_check) {
                scope.owner = self.evidence(&group, &scope)?;
            } else if is_item {
                let (id, rest) = split_id_of(&group, false);
                scope.owner = self.criterion(&id, &rest, &scope, None)?;
            } else {
                let text = parts[0].text();
                if leads_on && text.ends_with(':') {
                    self.add_nearby(&text);
                    self.change_subject();
                }
                let is_prose_criterion = scope.topic == Topic::Criteria && scope.owner == Owner::Nobody && !leads_on;
                if let Some(pieces) = parts[0].commands().filter(|_| scope.counts(scope.label)) {
                    self.commands_in(pieces, &scope, CommandKind::Unknown)?;
                } else if scope.label == Label::Expected && !self.open.is_empty() {
                    self.add_condition(&parts[0].pieces);
                } else if is_prose_criterion
                    && self.open.is_empty()
                    && !text.is_empty()
                    && !inline::is_all(&Kind::Emphasis, nodes)
                {
                    self.pass_over(at, Reason::Prose, text);
                } else {
                    self.prose(&parts[0].pieces, &scope);
                }
                self.labelled(&parts[1..], &scope)?;
            }
        }
        let mut below = scope.below(parts.last());
        if !below.lead_in.is_empty() {
            below.lead_in = last_sentence(nodes);
        }
        Ok(below)
    }

    /// The parts of a line from its first label on.
    pub(super) fn labelled(&mut self, parts: &[Part], scope: &Scope) -> Result<()> {
        for part in parts {
            let at = part.pieces.first().map_or(0, |piece| piece.at);
            match (part.label, part.commands()) {
                _ if labels::is_run(&part.text()) => {}
                (Label::Items, Some(pieces)) if scope.topic == Topic::ForEach => {
                    self.item_lists.extend(commands::split(pieces))
                }
                (Label::None | Label::Items, _) => self.prose(&part.pieces, scope),
                (Label::Expected, _) if self.open.is_empty() || self.ahead.is_some() => {
                    self.ahead.get_or_insert_default().push(part.pieces.clone());
                }
                (Label::Expected, _) => self.add_condition(&part.pieces),
                (label, Some(pieces)) if scope.counts(label) => {
                    self.commands_in(pieces, scope, CommandKind::Unknown)?
                }
                _ => {
                    self.add_nearby(&part.text());
                    self.pass_over(at, Reason::Label, format!("{} {}", part.name, part.text()));
                }
            }
        }
        Ok(())
    }

    /// A line from its first command on.
    pub(super) fn commands_in(&mut self, pieces: &[Piece], scope: &Scope, allowed: CommandKind) -> Result<()> {
        let mut found = Vec::new();
        for command in commands::split(pieces) {
            let is_command = match allowed {
                CommandKind::Unknown if scope.counts(Label::Command) => true,
                CommandKind::Unknown if !command.text.contains([' ', '(']) => true,
                _ => known::is_command_like(&command.text) || known::kind(&command.text) == CommandKind::Check,
            };
            if is_command && !commands::is_file_name(&command.text) {
                found.push(Command { allowed, ..command });
            } else if is_command && command.conditions.is_empty() && !crate::ecosystem::is_script(&command.text) {
                self.note(command.at, &format!("`{}` is a note: a bare file name is not run", command.text));
            } else {
                self.pass_over(command.at, Reason::Code, inline::join(pieces));
            }
        }
        self.add_commands(found, &scope.owner)
    }

    /// Words with no label. After a command they are its condition, if they plainly are one.
    pub(super) fn prose(&mut self, pieces: &[Piece], scope: &Scope) {
        let text = inline::join(pieces);
        let Some(first) = pieces.first().filter(|_| !text.is_empty()) else { return };
        let is_demand = || scope.topic != Topic::Excluded && commands::is_demand(pieces);
        if !self.open.is_empty() && scope.topic != Topic::ForEach {
            if is_demand() {
                return self.add_condition(pieces);
            }
            self.add_nearby(&text);
            return self.pass_over(first.at, Reason::Remark, text);
        }
        if matches!(scope.owner, Owner::Criterion(_)) {
            if is_demand() {
                return self.ahead.get_or_insert_default().push(pieces.to_vec());
            }
            self.said.truncate(super::MOST_NEARBY);
            self.said.push(crate::text::clip(&text, 300));
        }
        if scope.in_step || scope.topic == Topic::ForEach {
            return;
        }
        let is_command = |(index, piece): (usize, &Piece)| {
            let has_label = index > 0 && pieces[index - 1].text.trim_end().ends_with([':', '：']);
            match piece.form {
                Form::Code if has_label || scope.topic == Topic::Evidence => known::is_command_like(&piece.text),
                Form::Code => scope.topic != Topic::Objective && known::is_check(&piece.text),
                _ => false,
            }
        };
        if pieces.iter().enumerate().any(is_command) {
            self.pass_over(first.at, Reason::Code, text);
        } else if !matches!(scope.topic, Topic::Budget | Topic::Intake)
            && settings::states_a_limit(&text, &scope.heading)
        {
            self.pass_over(first.at, Reason::Limit, text);
        }
    }
}

const MISTYPED: &str = "Markdown does not read this as a table or list. Start it at the margin, and give a table one \
                        `---` cell for each column below its header";

/// The criteria that some words name: by their ids, or by their text.
pub(super) fn named(words: &str) -> Owner {
    let listed = words.split_once(':').filter(|(list, _)| ids::list(list).is_some());
    let (ids, text) = match ids::list(words) {
        Some(_) => (words, ""),
        None => listed.or(ids::split(words, false)).unwrap_or(("", words)),
    };
    Owner::Named { ids: ids.to_owned(), text: text.trim().to_owned() }
}
