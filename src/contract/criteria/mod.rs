//! Reads a contract's criteria and commands, and accounts for whatever else might be one.

mod blocks;
pub mod commands;
pub mod ids;
mod items;
pub mod known;
pub mod labels;
mod shell;
mod tables;
mod work_list;

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use commands::{Command, Owner, Settled};

use super::markdown::inline::{self, Piece};
use super::markdown::{Document, Kind, Node, Topic};
use super::plan::task_list;
use super::{Criterion, MAX_CRITERIA, PassedOver, Proof, Reading, Reason};
use crate::ids::CriterionId;

const MAX_COMMANDS: usize = 1000;
/// Of the lines near a command, only so many are kept with it. Each is listed on its own besides.
const MOST_NEARBY: usize = 10;

/// What stands in for a criterion that is yet to be written.
pub const UNWRITTEN: &str = "|...|…|TBD|TODO";

#[derive(Default)]
pub struct Found {
    pub criteria: Vec<Criterion>,
    /// Each criterion's box, where it has one.
    pub ticks: Vec<Option<Node>>,
    pub loose: Vec<Proof>,
    pub placeholders: Vec<Range<usize>>,
    pub passed_over: Vec<PassedOver>,
    pub notes: Vec<Reading>,
}

struct Reader<'a> {
    document: &'a Document,
    /// The commands of the config's checks.
    configured: &'a [String],
    found: Found,
    /// Those that are not yet settled. A command's words and its criterion may both come after it.
    commands: Vec<Command>,
    /// The commands that the next words may be about.
    open: Range<usize>,
    /// Present once an `Expected:` has come ahead of its command: the conditions that wait for theirs.
    ahead: Option<Vec<Vec<Piece>>>,
    /// What has been said below the present criterion, ahead of its commands.
    said: Vec<String>,
    /// The present section's heading.
    heading: String,
    /// The line above the present block, if it names a folder.
    folder: Option<String>,
    /// Where the lists start whose boxes are the plan's steps.
    plan_lists: HashSet<usize>,
    /// Beside ordinary criteria, one in italics is meant too.
    has_upright_criteria: bool,
    /// The ids of criteria that were struck out.
    struck: Vec<String>,
    /// The criteria that have what may be a command in their words.
    naming_commands: Vec<usize>,
    /// The commands after `Items:`.
    item_lists: Vec<Command>,
}

pub fn read(document: &Document, configured: &[String]) -> Result<Found> {
    let lists = task_list::phases(document).into_iter().flat_map(|phase| phase.lists);
    let mut reader = Reader {
        document,
        configured,
        found: Found::default(),
        commands: Vec::new(),
        open: 0..0,
        ahead: None,
        said: Vec::new(),
        heading: String::new(),
        folder: None,
        plan_lists: lists.map(|list| list.range.start).collect(),
        has_upright_criteria: document
            .blocks(Topic::Criteria)
            .flat_map(Node::items)
            .any(|item| !inline::is_all(&Kind::Emphasis, item.head)),
        struck: Vec::new(),
        naming_commands: Vec::new(),
        item_lists: Vec::new(),
    };
    let (intakes, written): (Vec<_>, Vec<_>) = document.sections.iter().partition(|it| it.topic == Topic::Intake);
    written.into_iter().try_for_each(|section| reader.section(section))?;
    let for_each: Vec<Command> = reader.commands.extract_if(.., |command| command.owner == Owner::WorkList).collect();
    reader.settle()?;
    reader.work_list(&for_each)?;
    for criterion in reader.naming_commands.iter().map(|index| &reader.found.criteria[*index]) {
        if criterion.proofs.is_empty() {
            reader.found.passed_over.push(PassedOver::new(criterion.line, Reason::Code, &criterion.text));
        }
    }
    // Last, so that intake's criteria change no id that was given by position.
    intakes.into_iter().try_for_each(|section| reader.section(section))?;
    reader.settle()?;
    Ok(reader.found)
}

impl Reader<'_> {
    /// An empty `id` is made up later.
    fn add_criterion(&mut self, id: &str, text: &str, at: usize, tick: Option<&Node>) -> Result<Owner> {
        if self.found.criteria.len() == MAX_CRITERIA {
            return Err(self
                .document
                .error(at, format!("there are more than {MAX_CRITERIA} criteria. Split the goal")));
        }
        if let Some(first) = self.with_id(id) {
            let message = format!("{id} is already the id on line {}. Give this one another", first.line);
            return Err(self.document.error(at, message));
        }
        let line = self.document.line(at);
        let criterion = Criterion {
            id: CriterionId::new(id),
            text: text.to_owned(),
            line,
            proofs: Vec::new(),
            is_unresolved: false,
        };
        self.found.criteria.push(criterion);
        self.found.ticks.push(tick.cloned());
        self.change_subject();
        Ok(Owner::Criterion(self.found.criteria.len() - 1))
    }

    fn with_id(&self, id: &str) -> Option<&Criterion> {
        self.found.criteria.iter().find(|criterion| !id.is_empty() && criterion.id.eq_ignore_ascii_case(id))
    }

    /// What follows is not about the commands so far.
    fn change_subject(&mut self) {
        for condition in self.ahead.take().unwrap_or_default() {
            self.add_condition(&condition);
        }
        self.open = 0..0;
        self.said.clear();
    }

    fn add_commands(&mut self, commands: Vec<Command>, owner: &Owner) -> Result<()> {
        let first = self.commands.len();
        for mut command in commands {
            if self.commands.len() == MAX_COMMANDS {
                let message = format!("there are more than {MAX_COMMANDS} commands. Split the goal");
                return Err(self.document.error(command.at, message));
            }
            command.owner = owner.clone();
            if self.configured.contains(&command.text) {
                command.allowed = known::Kind::Unknown;
            }
            command.nearby.extend(self.said.iter().rev().take(MOST_NEARBY).cloned());
            let criterion = if let Owner::Criterion(index) = owner { self.found.criteria.get(*index) } else { None };
            let frames = [&self.heading].into_iter().chain(criterion.map(|criterion| &criterion.text));
            command.nearby.extend(frames.filter(|words| commands::speaks_of_output(words)).cloned());
            if let Some(folder) = self.folder.as_ref().filter(|_| !command.text.contains("cd ")) {
                command.nearby.push(folder.clone());
                command.doubt = Some(Reason::Folder);
            }
            self.commands.push(command);
        }
        self.open = first..self.commands.len();
        for condition in self.ahead.as_mut().map(std::mem::take).unwrap_or_default() {
            self.add_condition(&condition);
        }
        Ok(())
    }

    fn add_condition(&mut self, words: &[Piece]) {
        let open = self.commands[self.open.clone()].iter_mut().filter(|command| !command.is_preparation);
        open.for_each(|command| command.add_condition(words));
    }

    fn add_nearby(&mut self, words: &str) {
        let open = self.commands[self.open.clone()].iter_mut().filter(|command| command.nearby.len() < MOST_NEARBY);
        open.for_each(|command| command.nearby.push(crate::text::clip(words, 300)));
    }

    fn leave_unresolved(&mut self, reason: Reason) {
        self.commands[self.open.clone()].iter_mut().for_each(|command| command.doubt = Some(reason));
    }

    fn pass_over(&mut self, at: usize, reason: Reason, text: impl Into<String>) {
        self.found.passed_over.push(PassedOver::new(self.document.line(at), reason, text));
    }

    fn note(&mut self, at: usize, meaning: &str) {
        self.found.notes.push(Reading { line: self.document.line(at), meaning: meaning.to_owned() });
    }

    /// Makes each command a proof, or lists it as unresolved.
    fn settle(&mut self) -> Result<()> {
        self.change_subject();
        self.make_up_ids();
        let listed = self.found.criteria.len();
        for command in std::mem::take(&mut self.commands) {
            let owners = self.owners(&command, listed)?;
            match command.settle(self.document)? {
                _ if owners.is_none() => self.note(command.at, "not run, as its criterion is struck out"),
                Settled::Proof(proof, remarks) => {
                    self.found.passed_over.extend(remarks);
                    self.attach(proof, &owners.unwrap_or_default(), command.at)?;
                }
                Settled::Unresolved(mut unresolved) => {
                    unresolved.criteria =
                        owners.iter().flatten().map(|index| self.found.criteria[*index].id.clone()).collect();
                    self.found.passed_over.push(unresolved);
                }
            }
        }
        self.make_up_ids();
        Ok(())
    }

    fn attach(&mut self, proof: Proof, owners: &[usize], at: usize) -> Result<()> {
        match (owners, proof.expect.free_words()) {
            ([], None) => self.found.loose.push(proof),
            // Only a criterion is judged, so a command with a condition in free words becomes one.
            ([], Some(words)) => {
                self.add_criterion("", &format!("`{}`: {words}", inline::tidy(&proof.source.to_string())), at, None)?;
                self.found.criteria.last_mut().into_iter().for_each(|last| last.proofs.push(proof.clone()));
            }
            _ => owners.iter().for_each(|index| self.found.criteria[*index].proofs.push(proof.clone())),
        }
        Ok(())
    }

    /// `C3` for the third criterion, or the next id that is free.
    fn make_up_ids(&mut self) {
        let criteria = &mut self.found.criteria;
        let mut taken: HashSet<String> = criteria.iter().map(|criterion| criterion.id.to_uppercase()).collect();
        for (index, criterion) in criteria.iter_mut().enumerate().filter(|(_, criterion)| criterion.id.is_empty()) {
            let free = (index + 1..).map(|number| format!("C{number}")).find(|id| taken.insert(id.clone()));
            criterion.id = CriterionId::new(free.unwrap_or_default());
        }
    }

    /// The indices of the criteria that a command proves; `None` if they are all struck out. The first
    /// `listed` criteria are those that were listed as such.
    fn owners(&mut self, command: &Command, listed: usize) -> Result<Option<Vec<usize>>> {
        let (named, text) = match &command.owner {
            Owner::Criterion(index) => return Ok(Some(vec![*index])),
            Owner::Nobody | Owner::WorkList => return Ok(Some(Vec::new())),
            Owner::Named { ids, text } => (ids, text),
        };
        let named = match ids::list(named) {
            Some(list) if self.with_id(named).is_none() => list,
            _ if self.with_id(named).is_some() => vec![named.clone()],
            _ => {
                let is_it = |criterion: &Criterion| inline::fold(&criterion.text) == inline::fold(text);
                return Ok(Some(
                    self.found.criteria.iter().position(is_it).filter(|_| !text.is_empty()).into_iter().collect(),
                ));
            }
        };
        if named.iter().all(|id| self.struck.contains(id) && self.with_id(id).is_none()) {
            return Ok(None);
        }
        let mut owners = Vec::new();
        for id in &named {
            let criteria = &self.found.criteria;
            let starts_text = || criteria.iter().position(|criterion| criterion.text.split(' ').next() == Some(id));
            // Beside C1 to C3, a C9 is a slip. An id of another kind, with words of its own, states a criterion.
            let looks_like_a_slip = criteria[..listed].iter().any(|other| ids::prefix(&other.id) == ids::prefix(id));
            match ids::find(criteria, id).or_else(starts_text) {
                Some(index) => owners.push(index),
                None if self.struck.contains(id) || ids::starts_with_task_number(id) => {}
                None if !text.is_empty() && !looks_like_a_slip => {
                    self.add_criterion(id, text, command.at, None)?;
                    owners.push(self.found.criteria.len() - 1);
                }
                None => return Err(self.document.error(command.at, ids::unknown(criteria, id))),
            }
        }
        Ok(Some(owners))
    }
}
