//! Reads the first line of a list item: as a criterion, as evidence, as a step, or as a detail of the item above.

use anyhow::Result;

use super::collector::Collector;
use super::command::{self, Allowed};
use super::lines::{self, IdAndText};
use super::scope::{Owner, Scope};
use crate::contract::id_syntax::{self, Style};
use crate::contract::labels::{self, Label, Part};
use crate::contract::markdown::inline::{self, Form, Piece, normalise};
use crate::contract::markdown::{Item, Kind, Node, Topic, is_one_of, topic_introduced_by};
use crate::contract::{PassOverReason, limits};

/// Texts that stand in for a criterion which is yet to be written, as phrases for `is_one_of`.
pub const PLACEHOLDERS: &str = "|...|…|TBD|TODO";

/// A list under a heading with such words is passed over, as it may well hold criteria.
const REQUIREMENT_WORDS: &str = "*acceptance*|*criteria*|*scenarios*|*requirements*|*deliverables*|*verification*|\
                                 *validation*|*success*|*done*|*conditions*|*must*";

pub fn split_id(item: &Item) -> IdAndText {
    let is_bold = item.head.first().is_some_and(|node| node.kind == Kind::Strong);
    lines::split_id(&labels::pieces_not_struck_out(item.head), if is_bold { Style::Bold } else { Style::Plain })
}

/// A list item, with its first line taken apart.
pub struct ItemLine<'a> {
    pub node: &'a Node,
    pub item: Item<'a>,
    pub pieces: Vec<Piece>,
    /// `pieces`, split at labels.
    pub parts: Vec<Part>,
    /// Empty if the line has no id.
    id: String,
    after_id: Vec<Piece>,
}

impl ItemLine<'_> {
    pub fn of(node: &Node) -> ItemLine<'_> {
        let item = node.as_item();
        let pieces = labels::pieces_not_struck_out(item.head);
        let IdAndText { id, text } = split_id(&item);
        ItemLine { node, parts: labels::split(&pieces), item, pieces, id, after_id: text }
    }

    /// Whether it starts with a label that gives a command or a condition, and so states nothing of its own.
    pub fn starts_with_label(&self) -> bool {
        let Some(first_labelled) = self.parts.get(1) else { return false };
        let gives_command = first_labelled.commands().is_some() || first_labelled.text().is_empty();
        self.parts[0].text().is_empty() && (first_labelled.label == Label::Expected || gives_command)
    }

    pub fn has_checkbox_or_id(&self) -> bool {
        self.item.checkbox.is_some() || !self.id.is_empty()
    }

    /// Whether it has no id, checkbox, label or command, and nothing below it.
    fn is_only_words(&self) -> bool {
        !self.has_checkbox_or_id()
            && self.item.below.is_empty()
            && self.parts.len() == 1
            && !lines::is_command_and_condition(&self.after_id)
    }
}

/// Reads an item that is a subject of its own. Returns the scope of the blocks below it.
pub fn read_subject(collector: &mut Collector, line: &ItemLine, mut scope: Scope) -> Result<Scope> {
    let ItemLine { item, parts, id, after_id, .. } = line;
    let at = line.node.range.start;
    let text = inline::join(after_id);
    let has_proof = labels::has_proof(item);
    let may_be_criterion = !matches!(scope.topic, Topic::Notes | Topic::Excluded);
    // A short item such as "- Done when" may be only a title for the items below it.
    let is_short = !line.has_checkbox_or_id() && !has_proof && text.split(' ').count() <= 3;
    let may_set_topic = is_short && may_be_criterion && !scope.in_step && !item.below.is_empty();
    let has_criteria_below = || {
        let mut below = item.below.iter().flat_map(Node::items);
        below.any(|below| below.checkbox.is_some() || !split_id(&below).id.is_empty())
    };
    let ends_with_command = || parts.last().is_some_and(|part| part.commands().is_some());
    let is_from_intake = scope.topic == Topic::Intake && line.has_checkbox_or_id();
    match scope.topic {
        _ if may_set_topic && let Some(topic) = topic_introduced_by(&text) => scope.topic = topic,
        Topic::Criteria if !has_proof && is_placeholder(collector, item, &text) => {
            collector.found.placeholders.push(line.node.range.clone());
            collector.note(at, "the template's placeholder, which is no criterion");
        }
        Topic::Criteria if is_short && has_criteria_below() => {}
        Topic::Criteria if scope.has_ids && line.is_only_words() => {
            collector.pass_over(at, PassOverReason::Prose, text)
        }
        Topic::Criteria => scope.owner = lines::read_criterion(collector, id, after_id, &scope, item.checkbox)?,
        // Intake writes "C1: Proof: `make`" to add a proof to one of the user's criteria.
        Topic::Intake if text.starts_with("Proof: `") && ends_with_command() => {
            scope.owner = Owner::named(id);
            lines::read_labelled(collector, &parts[1..], &scope)?;
        }
        Topic::Evidence if !scope.in_step && item.below.is_empty() && parts.len() == 1 && !text.contains('`') => {
            collector.pass_over(at, PassOverReason::Prose, inline::join(&line.pieces));
        }
        Topic::Evidence => scope.owner = lines::read_evidence(collector, &line.pieces, &scope)?,
        _ if is_from_intake || (may_be_criterion && has_proof) => {
            // Tasks may share an id, and the user may since have added a criterion with intake's id.
            let id = if collector.criterion_with_id(id).is_some() { "" } else { id };
            let checkbox = if scope.in_step { None } else { item.checkbox };
            scope.owner = lines::read_criterion(collector, id, after_id, &scope, checkbox)?;
        }
        _ => {
            match reason_to_pass_over(collector, line, &scope) {
                Some(reason) => collector.pass_over(at, reason, parts[0].text()),
                None => lines::read_prose(collector, &parts[0].pieces, &scope),
            }
            lines::read_labelled(collector, &parts[1..], &scope)?;
        }
    }
    let mut below = scope.below(parts.last());
    below.is_below_command = collector.has_current_commands();
    if scope.topic == Topic::Evidence && !below.is_example() {
        // The item is the name of the commands below it, so it is not passed over as a remark on them.
        let name = std::mem::take(&mut below.lead_in);
        if !name.is_empty() && !id_syntax::starts_with_task_number(&name) {
            collector.preceding_lines.push(name);
        }
    }
    Ok(below)
}

/// Why an item outside the criteria and the evidence may still matter, if it does.
fn reason_to_pass_over(collector: &Collector, line: &ItemLine, scope: &Scope) -> Option<PassOverReason> {
    let text = line.parts[0].text();
    let has_mistyped_checkbox = text.starts_with("[ ]") || text.starts_with("[]");
    if has_mistyped_checkbox || (line.item.checkbox.is_some() && !scope.in_step) {
        return Some(PassOverReason::StrayCheckbox);
    }
    if scope.in_step {
        return None;
    }
    if line.pieces.first().is_some_and(|first| first.form == Form::Code) {
        return Some(PassOverReason::UnmarkedCode);
    }
    // `read_prose` passes a limit over as a limit.
    if scope.topic != Topic::Other || limits::may_state_a_limit(&text, &scope.heading) {
        return None;
    }
    let is_requirement =
        [&scope.heading, &scope.lead_in].iter().any(|words| is_one_of(&normalise(words), REQUIREMENT_WORDS));
    let is_numbered = collector.document.source(line.node).trim_start().starts_with(char::is_numeric);
    (is_requirement || is_numbered || line.has_checkbox_or_id()).then_some(PassOverReason::Prose)
}

fn is_placeholder(collector: &Collector, item: &Item, text: &str) -> bool {
    let is_unwritten = is_one_of(text, PLACEHOLDERS) && !collector.document.is_signed(item.head);
    let reads_like_a_hint = is_one_of(&normalise(text), "pending*|todo|tbd|*intake*|*placeholder*");
    let is_hint = inline::is_italic(item.head) && (reads_like_a_hint || collector.all_criteria_are_italic());
    item.below.is_empty() && (is_unwritten || is_hint)
}

/// Reads an item that says more about the line above it. Returns the scope of the blocks below it.
pub fn read_detail(collector: &mut Collector, line: &ItemLine, mut scope: Scope) -> Result<Scope> {
    let parts = &line.parts;
    // A `Proof:` item on the same level as the criteria belongs to the last of them.
    if scope.topic == Topic::Criteria && scope.owner == Owner::Nobody && line.starts_with_label() {
        scope.owner = collector.found.criteria.len().checked_sub(1).map_or(Owner::Nobody, Owner::Criterion);
    }
    match parts[0].commands() {
        Some(pieces) if scope.is_below_command_label() => {
            lines::read_commands(collector, pieces, &scope, Allowed::AnyCommand)?;
        }
        _ if scope.label == Label::Expected => collector.add_condition(&parts[0].pieces),
        Some(pieces) if scope.topic != Topic::ForEach && !scope.in_step && !command::is_demand(pieces) => {
            collector.add_nearby(&parts[0].text());
            collector.pass_over(pieces[0].at, PassOverReason::UnmarkedCode, parts[0].text());
        }
        _ => lines::read_prose(collector, &parts[0].pieces, &scope),
    }
    lines::read_labelled(collector, &parts[1..], &scope)?;
    let mut below = scope.below(parts.last());
    below.is_below_command = collector.has_current_commands();
    if below.is_example() {
        below.topic = Topic::Excluded;
    }
    Ok(below)
}
