//! Criteria and commands in lists, in paragraphs, and in the blocks below them.

use anyhow::Result;

use super::labels::{self, Label};
use super::{Reader, Reference, commands, ids, shell};
use crate::contract::Proof;
use crate::contract::markdown::inline::{self, Form, Piece};
use crate::contract::markdown::{Item, Kind, Node, Topic, is_one_of, signer, topic_of};

/// A line without the bullet or box that Markdown did not take for one, and without its id.
fn split_id(head: &[Node], pieces: &[Piece]) -> (String, Vec<Piece>) {
    let mut pieces = pieces.to_vec();
    let Some(first) = pieces.first_mut() else { return (String::new(), pieces) };
    if first.form == Form::Words {
        first.text = without_bullet(&first.text).to_owned();
    }
    if first.form == Form::Code
        && ids::is_id(&first.text)
        && first.text.starts_with(char::is_uppercase)
        && !first.text.contains('.')
    {
        let id = pieces.remove(0).text;
        pieces.iter_mut().take(1).for_each(|next| next.text = next.text.trim_start_matches([':', ' ', '—']).to_owned());
        return (id, pieces);
    }
    let bold = head.first().is_some_and(|node| node.kind == Kind::Strong);
    match ids::split(&first.text, bold)
        .filter(|_| first.form == Form::Words)
        .map(|(id, rest)| (id.to_owned(), rest.to_owned()))
    {
        Some((id, rest)) => {
            first.text = rest;
            (id, pieces)
        }
        None => (String::new(), pieces),
    }
}

fn without_bullet(text: &str) -> &str {
    let mut text = text.trim_start();
    for bullet in [
        "•", "‣", "◦", "·", "– ", "-\u{a0}", "*\u{a0}", "☐", "☑", "☒", "✅", "⬜", "-[ ]", "-[x]", "[ ]", "[]", "[x]",
        "[X]", "[~]", "[-]",
    ] {
        text = text.strip_prefix(bullet).unwrap_or(text).trim_start();
    }
    text
}

impl<'a> Reader<'a> {
    /// An item of a list of criteria.
    pub(super) fn criterion_item(&mut self, node: &'a Node) -> Result<()> {
        let item = node.as_item();
        let at = node.range.start;
        let (id, pieces) = split_id(item.head, &inline::pieces(item.head));
        let text = inline::join(&pieces);
        let is_bare = item.tick.is_none() && id.is_empty();
        let is_drawn = signer(self.document.slice(node.range.clone())).is_some();
        let hints = "pending*|todo|tbd|*intake*|*placeholder*|*fill*|*fills*|*here";
        let is_italic =
            inline::is_all(&Kind::Emphasis, item.head) && item.below.is_empty() && labels::split(&pieces).len() == 1;
        if is_italic && (is_one_of(&inline::fold(&text), hints) || !self.has_upright_criteria)
            || item.below.is_empty() && is_one_of(&text, super::UNWRITTEN) && !is_drawn
        {
            self.placeholders.push(node.range.clone());
            self.note(at, "a placeholder: not a criterion");
        } else if inline::is_all(&Kind::Struck, item.head) {
            self.struck.push(id);
            self.note(at, "struck out: not a criterion");
        } else if is_bare
            && text.ends_with(':')
            && text.split(' ').count() <= 3
            && topic_of(&text) == Some(Topic::Aside)
        {
            self.note(at, "an aside: not a criterion");
        } else if is_bare && item.below.first().is_some_and(|list| is_group(&text, list)) {
            self.details(None, item.below, false, true)?;
        } else if is_bare && !self.criteria.is_empty() && starts_with_label(&pieces) {
            self.detail_item(self.criteria.len().checked_sub(1), &item, false)?;
        } else {
            let (_, pieces) = split_id(item.head, &commands::in_force(item.head));
            let index = self.criterion_line(&id, &pieces, at, item.tick)?;
            self.details(Some(index), item.below, labels::announces_proof(&text) && text.ends_with(':'), false)?;
        }
        Ok(())
    }

    pub(super) fn criterion_line(
        &mut self,
        id: &str,
        pieces: &[Piece],
        at: usize,
        tick: Option<&Node>,
    ) -> Result<usize> {
        let (prose, proofs) = self.labelled(None, pieces)?;
        let text = match prose.trim_end_matches([' ', '(', '[', '—', '–', '-', ',', ';', '|']) {
            text if !proofs.is_empty() && !text.is_empty() => text.to_owned(),
            _ => inline::join(pieces),
        };
        let index = self.add_criterion(id, &text, at, tick)?;
        self.attach(Some(index), proofs);
        Ok(index)
    }

    /// A paragraph among criteria: lines with ids or typed bullets are criteria, and labels give commands.
    pub(super) fn criteria_paragraph(&mut self, node: &'a Node, owner: Option<usize>) -> Result<Option<usize>> {
        let pieces = commands::in_force(&node.children);
        let is_criterion = |line: &[Piece]| {
            let bulleted = line.first().is_some_and(|first| without_bullet(&first.text) != first.text.trim_start());
            bulleted || !split_id(&node.children, line).0.is_empty()
        };
        let mut groups: Vec<Vec<Piece>> = Vec::new();
        for line in pieces.split_inclusive(|piece| piece.form == Form::Break) {
            match groups.last_mut() {
                Some(group) if !is_criterion(line) => group.extend_from_slice(line),
                _ => groups.push(line.to_vec()),
            }
        }
        let mut last = None;
        for group in groups {
            if is_criterion(&group) {
                let (id, rest) = split_id(&node.children, &group);
                last = Some(self.criterion_line(&id, &rest, group.first().map_or(0, |piece| piece.at), None)?);
            } else {
                let (_, proofs) = self.labelled(owner, &group)?;
                last = owner.filter(|_| !proofs.is_empty() || labels::announces_proof(&inline::join(&group)));
                self.attach(owner, proofs);
            }
        }
        Ok(last)
    }

    /// A line's prose and its labelled commands. `Expected:` alone is for the last command of `owner`.
    pub(super) fn labelled(&mut self, owner: Option<usize>, pieces: &[Piece]) -> Result<(String, Vec<Proof>)> {
        let document = self.document;
        let parts = labels::split(pieces);
        let mut proofs = Vec::new();
        for (index, (label, part)) in parts.iter().enumerate() {
            match label {
                Label::Proof => {
                    let expected = parts.get(index + 1).filter(|(label, _)| *label == Label::Expected);
                    proofs.extend(commands::read(document, part, expected.map_or(&[], |(_, part)| part))?);
                }
                Label::Expected if index == 1 => {
                    let comes_first = self.proofs_of(owner).is_empty()
                        || self.awaiting.as_ref().is_some_and(|(of, _)| Some(*of) == owner);
                    match (owner.filter(|_| comes_first), self.proofs_of(owner).last_mut()) {
                        (Some(owner), _) => {
                            let earlier =
                                self.awaiting.take().filter(|(of, _)| *of == owner).map(|(_, conditions)| conditions);
                            self.awaiting =
                                Some((owner, earlier.into_iter().flatten().chain([part.clone()]).collect()));
                        }
                        (None, Some(last)) => commands::add_condition(document, last, part)?,
                        (None, None) => {}
                    }
                }
                _ => {}
            }
        }
        self.condition_above(owner, &mut proofs)?;
        Ok((parts.first().map(|(_, prose)| inline::join(prose)).unwrap_or_default(), proofs))
    }

    /// Gives new commands the `Expected:` that was written ahead of them.
    fn condition_above(&mut self, owner: Option<usize>, proofs: &mut [Proof]) -> Result<()> {
        match (self.awaiting.as_mut().filter(|(of, _)| Some(*of) == owner), proofs.last_mut()) {
            (Some((_, conditions)), Some(last)) => {
                conditions.drain(..).try_for_each(|condition| commands::add_condition(self.document, last, &condition))
            }
            _ => Ok(()),
        }
    }

    /// Gives the last command a condition that follows it with no label of ours.
    fn condition_below(&mut self, owner: Option<usize>, pieces: &[Piece]) -> Result<()> {
        let (document, condition) =
            (self.document, commands::stated_condition(pieces).filter(|_| !starts_with_label(pieces)));
        match condition.zip(self.proofs_of(owner).last_mut()) {
            Some((condition, last)) => commands::add_condition(document, last, &condition),
            None => Ok(()),
        }
    }

    /// The blocks below a criterion. `announced`: a label above says that they are commands.
    /// `all_criteria`: the line above only groups them.
    pub(super) fn details(
        &mut self,
        owner: Option<usize>,
        blocks: &'a [Node],
        mut announced: bool,
        all_criteria: bool,
    ) -> Result<()> {
        let mut is_example =
            owner.and_then(|owner| self.criteria.get(owner)).is_some_and(|owner| introduces_example(&owner.text));
        for block in blocks {
            match &block.kind {
                Kind::List => {
                    for node in &block.children {
                        let item = node.as_item();
                        let pieces = inline::pieces(item.head);
                        let is_own = item.tick.is_some() || !split_id(item.head, &pieces).0.is_empty();
                        if all_criteria || is_own && !announced && !starts_with_label(&pieces) {
                            self.criterion_item(node)?;
                        } else {
                            self.detail_item(owner, &item, announced)?;
                        }
                    }
                }
                Kind::Fence(_) | Kind::Indented => self.code_block(owner, block, announced, !is_example)?,
                Kind::Table => self.table(block, Topic::Evidence)?,
                _ => {
                    let nodes = if block.is_inline() { std::slice::from_ref(block) } else { &block.children };
                    let pieces = if block.kind == Kind::OtherBlock { Vec::new() } else { commands::in_force(nodes) };
                    let (_, proofs) = self.labelled(owner, &pieces)?;
                    self.condition_below(owner, &pieces)?;
                    self.attach(owner, proofs);
                    let text = inline::join(&pieces);
                    (announced, is_example) =
                        (labels::announces_proof(&text), introduces_example(&text) || text.starts_with("Expect"));
                }
            }
        }
        Ok(())
    }

    fn detail_item(&mut self, owner: Option<usize>, item: &Item<'a>, announced: bool) -> Result<()> {
        let pieces = commands::in_force(item.head);
        let mut proofs = self.labelled(owner, &pieces)?.1;
        self.condition_below(owner, &pieces)?;
        if announced && proofs.is_empty() {
            proofs = self.unlabelled(&pieces)?;
        }
        self.attach(owner, proofs);
        let text = inline::join(&pieces);
        if introduces_example(&text) {
            return Ok(());
        }
        self.details(owner, item.below, labels::announces_proof(&text), false)
    }

    /// Commands where the place itself marks them, perhaps followed by `Expected:`.
    fn unlabelled(&self, pieces: &[Piece]) -> Result<Vec<Proof>> {
        let label = Piece { form: Form::Words, text: "Proof:".to_owned(), at: 0 };
        let parts = labels::split(&[&[label], pieces].concat());
        let part = |wanted| parts.iter().find(|(label, _)| *label == wanted).map_or(&[][..], |(_, part)| part);
        commands::read(self.document, part(Label::Proof), part(Label::Expected))
    }

    pub(super) fn code_block(
        &mut self,
        owner: Option<usize>,
        block: &Node,
        announced: bool,
        in_place: bool,
    ) -> Result<()> {
        let has_no_language = block.kind == Kind::Fence(String::new()) || block.kind == Kind::Indented;
        if shell::is_shell(block) && in_place || has_no_language && announced {
            let mut proofs = shell::read(self.document, block)?;
            self.condition_above(owner, &mut proofs)?;
            self.attach(owner, proofs);
        } else {
            self.note(block.range.start, "an example: not run. To run it, mark it `sh` and put `Proof:` above it");
        }
        Ok(())
    }

    /// An item or paragraph of an evidence list: a command, perhaps after ids or a short name and a colon.
    /// Returns whether it held any. `context` is the heading above it.
    pub(super) fn evidence(&mut self, head: &[Node], below: &'a [Node], context: &str) -> Result<()> {
        let pieces = commands::in_force(head);
        let at = head.first().map_or(0, |node| node.range.start);
        let first = self.loose.len();
        let lead = pieces.iter().take_while(|piece| piece.form != Form::Code).count();
        let (words, rest) = pieces.split_at(lead);
        let words = inline::join(words);
        let name = words.trim_end_matches([':', ' ', '—', '–', '-', '→']);
        let is_named = ids::list(name).is_some()
            || name != words
                && name.split(' ').count() <= 6
                && !introduces_example(&words)
                && !is_one_of(&inline::fold(name), "*not*|*never*|*avoid*|*don t*|note|expect*|expected*");
        let (prose, mut proofs) = self.labelled(None, &pieces)?;
        if proofs.is_empty() {
            proofs = self.unlabelled(if is_named { rest } else { &pieces })?;
        }
        if proofs.is_empty() && !rest.is_empty() && !prose.is_empty() {
            self.note(at, "a note: its code is not run. A command comes first in its line, or after `Proof:`");
        }
        self.loose.extend(proofs);
        self.details(None, below, rest.is_empty() && !introduces_example(&words), false)?;
        let names_ids = ids::list(name).is_some() || ids::split(name, false).is_some();
        self.refer(first, if names_ids || context.is_empty() { name } else { context }, at);
        Ok(())
    }

    /// Moves the commands from `first` on to whatever criteria `name` turns out to mean.
    pub(super) fn refer(&mut self, first: usize, name: &str, at: usize) {
        let (id, text) = match ids::split(name, false) {
            _ if ids::list(name).is_some() => (name, ""),
            Some((id, text)) => (id, text),
            None => ("", name),
        };
        if !name.is_empty() && first < self.loose.len() {
            let proofs = self.loose.split_off(first);
            self.references.push(Reference { id: id.to_owned(), text: text.to_owned(), proofs, at });
        }
    }
}

fn starts_with_label(pieces: &[Piece]) -> bool {
    let parts = labels::split(pieces);
    parts.len() > 1 && parts.first().is_some_and(|(_, prose)| inline::join(prose).is_empty())
}

/// Whether a line only names the criteria in the list below it.
fn is_group(text: &str, list: &Node) -> bool {
    let is_criterion = |node: &Node| {
        let item = node.as_item();
        item.tick.is_some() || !split_id(item.head, &inline::pieces(item.head)).0.is_empty()
    };
    list.kind == Kind::List
        && text.split(' ').count() <= 3
        && !labels::announces_proof(text)
        && list.children.iter().all(is_criterion)
}

/// Whether a line presents the block below it as something to read, not to run.
pub fn introduces_example(text: &str) -> bool {
    let ending: Vec<&str> = text.rsplit(' ').take(6).collect();
    let ending = inline::fold(&ending.into_iter().rev().collect::<Vec<_>>().join(" "));
    let signs = "*example|*examples|example*|*e g|*such as|*like|*like this|*for instance|*exemple|*usage|*says|*shows|\
                 *contains|*reads|*mentions|*to type|*snippet|*not run*|*never*";
    is_one_of(&ending, signs) && (text.ends_with([':', '.']) || !text.contains(' '))
}

/// Whether a heading or a lead-in presents the block below it as a way to recover.
pub fn introduces_remedy(text: &str) -> bool {
    let signs = "rollback|roll back|recovery|troubleshooting|cleanup|clean up|teardown|*goes wrong*|*reset with|\
                 *undo with|*roll back with|to undo*|to reset*|to revert*|to roll back*|to clean up*";
    is_one_of(&inline::fold(text), signs)
}
