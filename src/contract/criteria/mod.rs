//! Finds a contract's criteria and commands, whichever of the usual forms they take.

mod commands;
pub mod ids;
mod labels;
mod lists;
mod shell;
mod tables;
mod work_list;

use std::ops::Range;

use anyhow::Result;

use super::markdown::inline::{self, fold};
use super::markdown::{Document, Kind, Node, Section, Topic, is_one_of, topic_of};
use super::{Criterion, MAX_CRITERIA, Proof, Reading};

const MAX_COMMANDS: usize = 1000;

/// What stands in for a criterion that is yet to be written.
pub const UNWRITTEN: &str = "|...|…|TBD|TODO";

pub struct Reader<'a> {
    document: &'a Document,
    pub criteria: Vec<Criterion>,
    /// Each criterion's box, where it has one.
    pub ticks: Vec<Option<Node>>,
    pub loose: Vec<Proof>,
    pub placeholders: Vec<Range<usize>>,
    pub notes: Vec<Reading>,
    references: Vec<Reference>,
    /// A criterion whose conditions come before its commands, and those that wait for theirs.
    awaiting: Option<(usize, Vec<Vec<inline::Piece>>)>,
    /// The ids of criteria that were struck out.
    struck: Vec<String>,
    /// Beside ordinary criteria, one in italics is meant too.
    has_upright_criteria: bool,
}

/// Commands for criteria that may be listed further down.
struct Reference {
    id: String,
    text: String,
    proofs: Vec<Proof>,
    at: usize,
}

pub fn read(document: &Document) -> Result<Reader<'_>> {
    let items =
        document.blocks(Topic::Criteria).filter(|block| block.kind == Kind::List).flat_map(|list| &list.children);
    let mut reader = Reader {
        document,
        criteria: Vec::new(),
        ticks: Vec::new(),
        loose: Vec::new(),
        placeholders: Vec::new(),
        notes: Vec::new(),
        references: Vec::new(),
        awaiting: None,
        struck: Vec::new(),
        has_upright_criteria: items.into_iter().any(|item| !inline::is_all(&Kind::Emphasis, item.as_item().head)),
    };
    for section in &document.sections {
        reader.section(section)?;
        reader.limit_commands(section.range.start)?;
    }
    reader.make_up_ids();
    for reference in std::mem::take(&mut reader.references) {
        let at = reference.at;
        reader.resolve(reference)?;
        reader.limit_commands(at)?;
    }
    // Only a criterion is judged, so a command with a condition in free words becomes one.
    let (judged, loose) =
        std::mem::take(&mut reader.loose).into_iter().partition(|proof| proof.expect.free_words().is_some());
    reader.loose = loose;
    for proof in Vec::into_iter(judged) {
        let text =
            format!("`{}`: {}", inline::tidy(&proof.source.to_string()), proof.expect.free_words().unwrap_or_default());
        reader.criteria.push(Criterion { id: String::new(), text, line: proof.line, proofs: vec![proof] });
    }
    reader.work_list()?;
    reader.make_up_ids();
    Ok(reader)
}

impl<'a> Reader<'a> {
    fn section(&mut self, section: &'a Section) -> Result<()> {
        let heading = section.heading.as_ref().filter(|_| section.inherited);
        let name = heading.map(|heading| inline::plain(&heading.children)).unwrap_or_default();
        match (section.topic, ids::split(&name, false)) {
            (Topic::Criteria, Some((id, text))) if id.starts_with(char::is_alphabetic) => {
                let index = self.add_criterion(id, text, section.range.start, None)?;
                return self.details(Some(index), &section.blocks, false, false);
            }
            (Topic::Criteria | Topic::Evidence | Topic::Objective | Topic::Other, _) => {}
            _ => return Ok(()),
        }
        // A line such as "Done when:" or "Constraints:" gives the block below it a topic of its own.
        let mut lead_in = String::new();
        // The criterion that a command between the blocks belongs to.
        let mut owner = None;
        for (position, block) in section.blocks.iter().enumerate() {
            let announced = labels::announces_proof(&lead_in);
            let topic = introduced(&lead_in).filter(|_| block.kind != Kind::Paragraph).unwrap_or(section.topic);
            let at = block.range.start;
            let first_loose = self.loose.len();
            let may_be_remedy = !lists::introduces_example(&lead_in)
                && (lists::introduces_remedy(&lead_in) || owner.is_none() && lists::introduces_remedy(&name));
            match (&block.kind, topic) {
                (Kind::Table, _) => self.table(block, topic)?,
                (Kind::Fence(_), Topic::Criteria | Topic::Evidence)
                    if !announced && shell::is_shell(block) && may_be_remedy =>
                {
                    let remedy = "Put `Proof:` above it to run it, or `For example:` not to";
                    return Err(self
                        .document
                        .error(at, format!("is this block a proof, or a way to recover? {remedy}")));
                }
                (Kind::List | Kind::Fence(_), _) if announced && owner.is_some() => {
                    self.details(owner, std::slice::from_ref(block), true, false)?;
                }
                (Kind::List, Topic::Criteria) => {
                    let before = self.criteria.len();
                    block.children.iter().try_for_each(|item| self.criterion_item(item))?;
                    owner = (self.criteria.len() == before + 1).then_some(before);
                }
                (Kind::List, Topic::Evidence) => {
                    block
                        .children
                        .iter()
                        .map(Node::as_item)
                        .try_for_each(|item| self.evidence(item.head, item.below, &name))?;
                }
                (Kind::Paragraph | Kind::Indented, Topic::Criteria | Topic::Evidence) if self.is_mistyped(block) => {
                    let remedy =
                        "Start it at the margin, and give a table one `---` cell for each column below its header";
                    return Err(self
                        .document
                        .error(at, format!("Markdown does not read this as a table or list. {remedy}")));
                }
                (Kind::Paragraph, Topic::Criteria) => owner = self.criteria_paragraph(block, owner)?,
                (Kind::Paragraph, Topic::Evidence) => self.evidence_paragraph(block, &name)?,
                (Kind::Paragraph, _) => self.lone_proof(block)?,
                (Kind::Fence(_), Topic::Criteria) => {
                    self.code_block(owner, block, announced, lead_in.is_empty() || announced || owner.is_some())?
                }
                (Kind::Fence(_) | Kind::Indented, Topic::Evidence) => {
                    let is_output = is_one_of(&fold(&lead_in), "expect*|expected*|output*");
                    self.code_block(
                        None,
                        block,
                        announced || position == 0,
                        !lists::introduces_example(&lead_in) && !is_output,
                    )?;
                    let names_ids = ids::split(&lead_in, false).is_some();
                    self.refer(first_loose, if names_ids { lead_in.trim_end_matches(':') } else { &name }, at);
                }
                (Kind::List | Kind::Fence(_), Topic::Aside) => self.note(at, "an aside: no criteria, nothing run"),
                _ => {}
            }
            match block.kind {
                Kind::Paragraph => lead_in = last_line(block),
                Kind::HtmlBlock => {}
                _ => lead_in.clear(),
            }
        }
        Ok(())
    }

    /// In running text only a label makes a command, unless the paragraph is nothing else.
    fn evidence_paragraph(&mut self, block: &'a Node, context: &str) -> Result<()> {
        let text = inline::plain(&block.children);
        let after_code =
            text.strip_prefix('`').and_then(|rest| rest.split_once('`')).map(|(_, after)| after.trim_start());
        if after_code.is_some_and(|after| !after.starts_with(char::is_alphabetic)) || ids::split(&text, false).is_some()
        {
            return self.evidence(&block.children, &[], context);
        }
        let first = self.loose.len();
        let (_, proofs) = self.labelled(None, &commands::in_force(&block.children))?;
        if proofs.is_empty() && text.contains('`') {
            self.note(block.range.start, "a note: its code is not run. Put a command in a list, or after `Proof:`");
        }
        self.loose.extend(proofs);
        self.refer(first, context, block.range.start);
        Ok(())
    }

    /// Outside the usual sections, a line that starts with `Proof:` or `Verify:` still gives a command.
    fn lone_proof(&mut self, block: &Node) -> Result<()> {
        let pieces = commands::in_force(&block.children);
        for line in pieces.split(|piece| piece.form == inline::Form::Break).filter(|line| line.len() > 1) {
            if line.first().is_some_and(|label| label.text.len() < 30 && topic_of(&label.text) == Some(Topic::Evidence))
            {
                let (_, proofs) = self.labelled(None, line)?;
                self.loose.extend(proofs);
            }
        }
        Ok(())
    }

    fn is_mistyped(&self, block: &Node) -> bool {
        let raw = self.document.slice(block.range.clone());
        raw.lines().filter(|line| line.trim_start().starts_with('|')).count() > 1
            || block.kind == Kind::Indented
                && ["- ", "* ", "1. "].iter().any(|bullet| raw.trim_start().starts_with(bullet))
    }

    /// An empty `id` is made up later.
    fn add_criterion(&mut self, id: &str, text: &str, at: usize, tick: Option<&Node>) -> Result<usize> {
        if self.criteria.len() == MAX_CRITERIA {
            return Err(self
                .document
                .error(at, format!("there are more than {MAX_CRITERIA} criteria. Split the goal")));
        }
        if let Some(first) = self.criteria.iter().find(|other| !id.is_empty() && other.id.eq_ignore_ascii_case(id)) {
            return Err(self
                .document
                .error(at, format!("{id} is already the id on line {}. Give this one another", first.line)));
        }
        let line = self.document.line(at);
        self.criteria.push(Criterion { id: id.to_owned(), text: text.to_owned(), line, proofs: Vec::new() });
        self.ticks.push(tick.cloned());
        Ok(self.criteria.len() - 1)
    }

    fn limit_commands(&self, at: usize) -> Result<()> {
        let commands = self.criteria.iter().map(|criterion| criterion.proofs.len()).sum::<usize>() + self.loose.len();
        if commands > MAX_COMMANDS {
            return Err(self
                .document
                .error(at, format!("there are more than {MAX_COMMANDS} commands. Split the goal")));
        }
        Ok(())
    }

    fn proofs_of(&mut self, owner: Option<usize>) -> &mut Vec<Proof> {
        owner.and_then(|owner| self.criteria.get_mut(owner)).map_or(&mut self.loose, |owner| &mut owner.proofs)
    }

    fn attach(&mut self, owner: Option<usize>, proofs: Vec<Proof>) {
        self.proofs_of(owner).extend(proofs);
    }

    fn note(&mut self, at: usize, meaning: &str) {
        self.notes.push(Reading { line: self.document.line(at), meaning: meaning.to_owned() });
    }

    /// `C3` for the third criterion, or the next id that is free.
    fn make_up_ids(&mut self) {
        let mut taken: std::collections::HashSet<String> =
            self.criteria.iter().map(|criterion| criterion.id.to_uppercase()).collect();
        for (index, criterion) in self.criteria.iter_mut().enumerate().filter(|(_, criterion)| criterion.id.is_empty())
        {
            criterion.id = (index + 1..)
                .map(|number| format!("C{number}"))
                .find(|id| taken.insert(id.clone()))
                .unwrap_or_default();
        }
    }

    fn resolve(&mut self, Reference { id, text, proofs, at }: Reference) -> Result<()> {
        let by_words = |criteria: &[Criterion], words: &str| {
            let words = words.trim_end_matches('.').to_lowercase();
            let names = |criterion: &Criterion| {
                let rest = criterion.text.to_lowercase().strip_prefix(&words).map(str::to_owned);
                rest.is_some_and(|rest| {
                    ["", "."].contains(&&*rest) || rest.starts_with(':') || ids::is_id(&words) && rest.starts_with(' ')
                })
            };
            criteria.iter().position(|criterion| !words.is_empty() && names(criterion))
        };
        // Beside words of its own, a number only counts the table's rows.
        let is_row_number = id.parse::<u32>().is_ok() && !text.is_empty();
        let named = match ids::list(if is_row_number { &text } else { &id }) {
            Some(named) if ids::find(&self.criteria, &id).is_none() || is_row_number => named,
            _ if id.is_empty() || is_row_number => Vec::new(),
            _ => vec![id],
        };
        if named.is_empty() {
            let owner = by_words(&self.criteria, &text);
            self.attach(owner, proofs);
            return Ok(());
        }
        for id in &named {
            let owner = match ids::find(&self.criteria, id).or_else(|| by_words(&self.criteria, id)) {
                Some(index) => Some(index),
                None if self.struck.contains(id) => continue,
                None if !ids::is_id(id) && id.parse::<u32>().is_err() => by_words(&self.criteria, &text),
                // A row with an id and words of its own states a criterion, unless it looks like a slip.
                None if !text.is_empty()
                    && self.criteria.iter().all(|other| {
                        other.line >= self.document.line(at)
                            || ids::prefix(&other.id) != ids::prefix(id)
                            || other.proofs.first().is_some_and(|proof| proof.line == other.line)
                    }) =>
                {
                    Some(self.add_criterion(id, &text, at, None)?)
                }
                None => return Err(self.document.error(at, ids::unknown(&self.criteria, id))),
            };
            self.attach(owner, proofs.clone());
        }
        Ok(())
    }
}

/// The topic of the block that a line introduces. "Note: all must hold." introduces nothing.
fn introduced(line: &str) -> Option<Topic> {
    let is_label =
        line.split_once(':').map_or(line.split(' ').count() <= 3 && !line.ends_with('.'), |(_, rest)| rest.is_empty());
    let topic = Some(line).filter(|line| !line.is_empty()).and_then(topic_of)?;
    (topic == Topic::Criteria || is_label && matches!(topic, Topic::Aside | Topic::Evidence)).then_some(topic)
}

/// A paragraph's last sentence, which may introduce the block below.
fn last_line(paragraph: &Node) -> String {
    let pieces = inline::pieces(&paragraph.children);
    let line = inline::join(pieces.rsplit(|piece| piece.form == inline::Form::Break).next().unwrap_or_default());
    match line.rsplit_once(". ") {
        Some((_, sentence)) if ids::split(&line, false).is_none() => sentence.to_owned(),
        _ => line,
    }
}
