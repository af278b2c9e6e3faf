//! The items of a list: criteria, evidence, steps, or details of the item above.

use anyhow::Result;

use super::blocks::{Scope, named};
use super::commands::{self, Owner};
use super::known::{self, Kind as CommandKind};
use super::labels::{self, Label, Part};
use super::{Reader, ids};
use crate::contract::markdown::inline::{self, Form, Piece, fold};
use crate::contract::markdown::{Item, Kind, Node, Topic, introduced, is_one_of};
use crate::contract::{Reason, settings};

/// Bullets and boxes that Markdown does not take for such.
const BULLETS: [&str; 10] = ["•", "◦", "☐", "☑", "✅", "-[ ]", "-[x]", "[ ]", "[]", "[x]"];
/// A list under such words is passed over, as it may well hold criteria.
const DEMANDING: &str = "*acceptance*|*criteria*|*scenarios*|*requirements*|*deliverables*|*verification*|\
                         *validation*|*success*|*done*|*conditions*|*must*";

/// An item's id, which may be empty, and the rest of its line.
pub fn split_id(head: &[Node]) -> (String, Vec<Piece>) {
    split_id_of(&labels::in_force(head), head.first().is_some_and(|node| node.kind == Kind::Strong))
}

pub fn split_id_of(line: &[Piece], is_bold: bool) -> (String, Vec<Piece>) {
    let mut pieces = line.to_vec();
    let Some(first) = pieces.first_mut() else { return Default::default() };
    if first.form == Form::Code {
        if !ids::is_id(&first.text) || !first.text.starts_with(char::is_uppercase) || first.text.contains('.') {
            return (String::new(), pieces);
        }
        let id = pieces.remove(0).text;
        pieces.iter_mut().take(1).for_each(|next| next.text = next.text.trim_start_matches([':', ' ', '—']).to_owned());
        return (id, pieces);
    }
    let text =
        BULLETS.iter().fold(first.text.trim_start(), |text, bullet| text.trim_start_matches(bullet).trim_start());
    let (id, rest) = ids::split(text, is_bold).unwrap_or(("", text));
    let id = id.to_owned();
    first.text = rest.to_owned();
    pieces.retain(|piece| !piece.text.is_empty());
    (id, pieces)
}

/// Whether a line of a paragraph starts with an id or a bullet.
pub fn is_typed_item(line: &[Piece]) -> bool {
    let has_bullet = line.first().is_some_and(|first| BULLETS.iter().any(|bullet| first.text.starts_with(bullet)));
    has_bullet || !split_id_of(line, false).0.is_empty()
}

fn has_box_or_id(item: &Item) -> bool {
    item.tick.is_some() || !split_id(item.head).0.is_empty()
}

/// An item's line, taken apart once.
struct Line<'a> {
    node: &'a Node,
    item: Item<'a>,
    pieces: Vec<Piece>,
    parts: Vec<Part>,
    id: String,
    /// What follows the id.
    rest: Vec<Piece>,
}

impl Line<'_> {
    fn of(node: &Node) -> Line<'_> {
        let item = node.as_item();
        let pieces = labels::in_force(item.head);
        let (id, rest) = split_id(item.head);
        Line { node, parts: labels::split(&pieces), item, pieces, id, rest }
    }

    /// Whether it starts with a label that gives a command or a condition, and so states nothing of its own.
    fn is_label(&self) -> bool {
        let gives = |part: &Part| part.label == Label::Expected || part.commands().is_some() || part.text().is_empty();
        self.parts[0].text().is_empty() && self.parts.get(1).is_some_and(gives)
    }

    fn is_marked(&self) -> bool {
        self.item.tick.is_some() || !self.id.is_empty()
    }
}

impl Reader<'_> {
    pub(super) fn list(&mut self, list: &Node, scope: &Scope) -> Result<()> {
        let scope = Scope { in_step: scope.in_step || self.plan_lists.contains(&list.range.start), ..scope.clone() };
        let lines: Vec<Line> = list.children.iter().map(Line::of).collect();
        let is_announced = scope.counts(scope.label) || scope.topic == Topic::ForEach;
        let is_below_subject = scope.is_below_command || matches!(scope.owner, Owner::Criterion(_));
        let is_evidence = scope.topic == Topic::Evidence && !is_below_subject;
        if is_evidence && lines.iter().any(|line| line.parts[0].commands().is_some()) {
            self.account_for_lead_in(&scope);
        }
        let said = self.said.clone();
        let first_command = self.commands.len();
        for line in &lines {
            let is_detail = match line.is_marked() {
                true => line.is_label() && scope.topic != Topic::Criteria,
                false if is_below_subject || line.is_label() => true,
                false => !self.open.is_empty() && commands::is_demand(&line.pieces),
            };
            if self.document.is_signed(line.item.head) && scope.topic != Topic::Criteria {
                self.change_subject();
                self.blocks(line.item.below, &scope.below(None))?;
            } else if inline::is_all(&Kind::Struck, line.item.head) {
                self.struck.push(split_id_of(&inline::pieces(line.item.head), false).0);
                self.note(line.node.range.start, "struck out: it does not count");
            } else if is_detail || is_announced {
                self.detail(line, scope.clone())?;
            } else {
                if scope.topic != Topic::Criteria && !line.is_marked() && !inline::join(&line.pieces).contains('`') {
                    self.add_nearby(&inline::join(&line.pieces));
                }
                self.change_subject();
                self.said.clone_from(&said);
                self.item(line, scope.clone())?;
            }
        }
        if is_evidence {
            // "All of these must print nothing."
            self.open = first_command..self.commands.len();
        } else if !is_below_subject && !is_announced && lines.len() > 1 {
            self.change_subject();
        }
        Ok(())
    }

    /// An item that is a subject of its own.
    fn item(&mut self, line: &Line, mut scope: Scope) -> Result<()> {
        let Line { item, parts, id, rest, .. } = line;
        let at = line.node.range.start;
        let text = inline::join(rest);
        let is_short = !line.is_marked() && !labels::has_proof(item) && text.split(' ').count() <= 3;
        let may_be_criterion = !matches!(scope.topic, Topic::Aside | Topic::Excluded);
        match scope.topic {
            _ if is_short
                && may_be_criterion
                && !scope.in_step
                && !item.below.is_empty()
                && let Some(topic) = introduced(&text) =>
            {
                scope.topic = topic;
            }
            Topic::Criteria if self.is_placeholder(item, &text) => {
                self.found.placeholders.push(line.node.range.clone());
                self.note(at, "a placeholder: not a criterion");
            }
            // It only names the criteria below it.
            Topic::Criteria if is_short && item.below.iter().flat_map(Node::items).any(|it| has_box_or_id(&it)) => {}
            Topic::Criteria if scope.has_ids && is_plain(line) => self.pass_over(at, Reason::Prose, text),
            Topic::Criteria => scope.owner = self.criterion(id, rest, &scope, item.tick)?,
            // "C1: Proof: `make`" is for a criterion that a person wrote.
            Topic::Intake if text.starts_with("Proof: `") && parts.last().is_some_and(|it| it.commands().is_some()) => {
                scope.owner = named(id);
                self.labelled(&parts[1..], &scope)?;
            }
            Topic::Evidence if !scope.in_step && item.below.is_empty() && parts.len() == 1 && !text.contains('`') => {
                self.pass_over(at, Reason::Prose, inline::join(&line.pieces));
            }
            Topic::Evidence => scope.owner = self.evidence(&line.pieces, &scope)?,
            topic if topic == Topic::Intake && line.is_marked() || may_be_criterion && labels::has_proof(item) => {
                // Tasks may share an id, and a new criterion's id by position may be one that intake had taken.
                let id = if self.with_id(id).is_some() { "" } else { id };
                let tick = if scope.in_step { None } else { item.tick };
                scope.owner = self.criterion(id, rest, &scope, tick)?;
            }
            _ => {
                match self.reason_to_ask(line, &scope) {
                    Some(reason) => self.pass_over(at, reason, parts[0].text()),
                    None => self.prose(&parts[0].pieces, &scope),
                }
                self.labelled(&parts[1..], &scope)?;
            }
        }
        let mut below = scope.below(parts.last());
        below.is_below_command = !self.open.is_empty();
        if scope.topic == Topic::Evidence && !below.is_example() {
            // The item names the commands below it, and is not a remark on them.
            let name = std::mem::take(&mut below.lead_in);
            self.said.extend(Some(name).filter(|name| !name.is_empty() && !ids::starts_with_task_number(name)));
        }
        self.blocks(item.below, &below)
    }

    /// Why an item outside the criteria and the evidence must not be left unread.
    fn reason_to_ask(&self, line: &Line, scope: &Scope) -> Option<Reason> {
        let is_demanded = [&scope.heading, &scope.lead_in].iter().any(|words| is_one_of(&fold(words), DEMANDING));
        let is_numbered = self.document.slice(line.node.range.clone()).trim_start().starts_with(char::is_numeric);
        let has_mistyped_box = ["[ ]", "[]"].iter().any(|start| line.parts[0].text().starts_with(start));
        if has_mistyped_box || line.item.tick.is_some() && !scope.in_step {
            Some(Reason::Checklist)
        } else if scope.in_step {
            None
        } else if line.pieces.first().is_some_and(|first| first.form == Form::Code) {
            Some(Reason::Code)
        } else if settings::states_a_limit(&line.parts[0].text(), &scope.heading) {
            None
        } else {
            (scope.topic == Topic::Other && (is_demanded || is_numbered || line.is_marked())).then_some(Reason::Prose)
        }
    }

    fn is_placeholder(&self, item: &Item, text: &str) -> bool {
        let is_italic = inline::is_all(&Kind::Emphasis, item.head);
        let is_hint = is_one_of(&fold(text), "pending*|todo|tbd|*intake*|*placeholder*");
        let is_unwritten = is_one_of(text, super::UNWRITTEN) && !self.document.is_signed(item.head);
        item.below.is_empty()
            && !labels::has_proof(item)
            && (is_unwritten || is_italic && (is_hint || !self.has_upright_criteria))
    }

    /// An item that says more about the line above.
    fn detail(&mut self, line: &Line, mut scope: Scope) -> Result<()> {
        let Line { item, parts, .. } = line;
        // A label beside the criteria, and not below one, still speaks of the last.
        if scope.topic == Topic::Criteria && scope.owner == Owner::Nobody && line.is_label() {
            scope.owner = self.found.criteria.len().checked_sub(1).map_or(Owner::Nobody, Owner::Criterion);
        }
        let scope = &scope;
        match parts[0].commands() {
            Some(pieces) if scope.counts(scope.label) => self.commands_in(pieces, scope, CommandKind::Unknown)?,
            _ if scope.label == Label::Expected => self.add_condition(&parts[0].pieces),
            Some(pieces) if scope.topic != Topic::ForEach && !scope.in_step && !commands::is_demand(pieces) => {
                self.add_nearby(&parts[0].text());
                self.pass_over(pieces[0].at, Reason::Code, parts[0].text());
            }
            _ => self.prose(&parts[0].pieces, scope),
        }
        self.labelled(&parts[1..], scope)?;
        let mut below = Scope { is_below_command: !self.open.is_empty(), ..scope.below(parts.last()) };
        if below.is_example() {
            below.topic = Topic::Excluded;
        }
        self.blocks(item.below, &below)
    }

    /// Adds the criterion that a line states, with the commands on that line.
    pub(super) fn criterion(&mut self, id: &str, line: &[Piece], scope: &Scope, tick: Option<&Node>) -> Result<Owner> {
        let parts = labels::split(line);
        let at = tick.map(|tick| tick.range.start).or(line.first().map(|piece| piece.at)).unwrap_or_default();
        let prose = parts[0].text();
        let text = match prose.trim_end_matches([' ', '(', '[', '—', '–', '-', ',', ';', '|']) {
            text if !text.is_empty()
                && parts.iter().any(|part| part.is_for_commands() && part.commands().is_some()) =>
            {
                text.to_owned()
            }
            _ => inline::join(line),
        };
        let owner = self.add_criterion(id, &text, at, tick)?;
        let scope = Scope { owner: owner.clone(), ..scope.clone() };
        let own = &parts[0].pieces;
        if scope.topic == Topic::Criteria && is_command_and_condition(own) {
            self.add_commands(commands::split(own), &owner)?;
        } else if scope.topic == Topic::Criteria && parts.len() == 1 {
            let is_command = |(index, piece): (usize, &Piece)| {
                piece.form == Form::Code
                    && (known::is_check(&piece.text) || index == 0 && known::is_command_like(&piece.text))
            };
            if own.iter().enumerate().any(is_command) {
                self.naming_commands.push(self.found.criteria.len() - 1);
            }
        }
        // A criterion may begin with a word that is otherwise a label.
        if !prose.is_empty() || parts.iter().any(|part| part.commands().is_some()) {
            self.labelled(&parts[1..], &scope)?;
        }
        Ok(owner)
    }

    /// A line of evidence: a command, perhaps after ids, a task's number, or a name and a colon.
    pub(super) fn evidence(&mut self, line: &[Piece], scope: &Scope) -> Result<Owner> {
        let parts = labels::split(line);
        let pieces = &parts[0].pieces;
        let (words, rest) = pieces.split_at(pieces.iter().take_while(|piece| piece.form != Form::Code).count());
        let words = inline::join(words);
        let is_task = ids::starts_with_task_number(&words)
            && self.with_id(words.split([' ', ':']).next().unwrap_or_default()).is_none();
        let words = if is_task { words.split_once(' ').map_or("", |(_, rest)| rest) } else { &words };
        let name = words.trim_end_matches([':', ' ', '—', '–', '-', '→']);
        let mut scope = scope.clone();
        if !labels::is_run(name) {
            scope.owner = named(name);
        }
        let has_ids = matches!(&scope.owner, Owner::Named { ids, .. } if !ids.is_empty());
        let is_name =
            name != words && !is_one_of(&fold(name), "*not*|*never*|*avoid*|*example*") || ids::list(name).is_some();
        if rest.is_empty() || !is_name && !labels::is_run(name) || scope.is_example() {
            self.prose(pieces, &scope);
        } else {
            self.said.extend((!has_ids && !labels::is_run(name)).then(|| name.to_owned()));
            let allowed = if has_ids { CommandKind::Unknown } else { CommandKind::Check };
            self.commands_in(rest, &scope, allowed)?;
        }
        self.labelled(&parts[1..], &scope)?;
        Ok(scope.owner)
    }
}

/// Whether an item is only words: no id, no box, no command and nothing below it.
fn is_plain(line: &Line) -> bool {
    !line.is_marked() && line.item.below.is_empty() && line.parts.len() == 1 && !is_command_and_condition(&line.rest)
}

/// "`make unit` passes". A search counts with any words, as those then leave it unresolved.
fn is_command_and_condition(line: &[Piece]) -> bool {
    let is_one = |command: &commands::Command| {
        let is_bare_check = command.conditions.is_empty() && known::is_check(&command.text) && !command.lacks_verdict();
        let is_search = command.tool().searches_or_counts() && known::is_check(&command.text);
        known::is_command_like(&command.text)
            && (command.has_whole_condition() || is_bare_check || is_search && !command.conditions.is_empty())
    };
    line.first().is_some_and(|first| first.form == Form::Code) && commands::split(line).iter().all(is_one)
}
