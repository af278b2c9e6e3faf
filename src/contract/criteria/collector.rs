//! Collects criteria and commands while a contract is read, and then turns the commands into proofs.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;

use super::command::{self, Allowed, Command, MAX_NEARBY_LINES, Resolution};
use super::scope::{Owner, Reference};
use crate::contract::criterion::{Criterion, MAX_CRITERIA, ProofSpec};
use crate::contract::markdown::inline::{self, Piece, normalise};
use crate::contract::markdown::{Document, Node, Topic};
use crate::contract::plan::task_list;
use crate::contract::{LineMeaning, PassOverReason, PassedOver, id_syntax};
use crate::ids::CriterionId;

const MAX_COMMANDS: usize = 1000;

#[derive(Default)]
pub struct ParsedCriteria {
    pub criteria: Vec<Criterion>,
    /// The checkbox of each criterion, if it has one.
    pub checkboxes: Vec<Option<Node>>,
    /// The proofs that belong to no criterion.
    pub loose_proofs: Vec<ProofSpec>,
    /// The list items that only stand in for criteria, such as "TBD".
    pub placeholders: Vec<Range<usize>>,
    pub passed_over: Vec<PassedOver>,
    /// Explanations of lines that are neither used nor passed over.
    pub notes: Vec<LineMeaning>,
}

pub struct Collector<'a> {
    pub document: &'a Document,
    /// The commands of the config's checks.
    pub check_commands: &'a [String],
    pub found: ParsedCriteria,
    /// The heading of the current section.
    pub heading: String,
    /// The line above the current block, if it says in which folder to run commands.
    pub folder_line: Option<String>,
    /// Lines about the current subject that came before its commands.
    pub preceding_lines: Vec<String>,
    /// The commands after `Items:`.
    pub item_commands: Vec<Command>,
    /// Commands wait here until the end, since their conditions and their criteria may both come later.
    pending: Vec<Command>,
    /// The commands in `pending` that the next words may be about.
    current: Range<usize>,
    /// Conditions that wait for their command. It is `Some` once the subject has had a condition before a command.
    early_conditions: Option<Vec<Vec<Piece>>>,
    /// The offsets of the lists whose checkboxes are the steps of the plan.
    plan_lists: HashSet<usize>,
    all_criteria_are_italic: bool,
    struck_out_ids: Vec<String>,
    /// The indices of the criteria whose text holds code that may be a command.
    criteria_with_code: Vec<usize>,
}

impl<'a> Collector<'a> {
    pub fn new(document: &'a Document, check_commands: &'a [String]) -> Collector<'a> {
        let plan_lists = task_list::phases(document).into_iter().flat_map(|phase| phase.lists);
        let mut criteria_items = document.blocks(Topic::Criteria).flat_map(Node::items);
        Collector {
            document,
            check_commands,
            found: ParsedCriteria::default(),
            heading: String::new(),
            folder_line: None,
            preceding_lines: Vec::new(),
            item_commands: Vec::new(),
            pending: Vec::new(),
            current: 0..0,
            early_conditions: None,
            plan_lists: plan_lists.map(|list| list.range.start).collect(),
            all_criteria_are_italic: criteria_items.all(|item| inline::is_italic(item.head)),
            struck_out_ids: Vec::new(),
            criteria_with_code: Vec::new(),
        }
    }

    pub fn is_plan_list(&self, list: &Node) -> bool {
        self.plan_lists.contains(&list.range.start)
    }

    /// If so, the items are a template's hints. Beside ordinary criteria, an item in italics is a criterion too.
    pub fn all_criteria_are_italic(&self) -> bool {
        self.all_criteria_are_italic
    }

    /// Adds a criterion and returns its index. If `id` is empty, one is generated later.
    pub fn add_criterion(&mut self, id: &str, text: &str, at: usize, checkbox: Option<&Node>) -> Result<usize> {
        if self.found.criteria.len() == MAX_CRITERIA {
            return Err(self.document.error(
                at,
                format!("there are more than {MAX_CRITERIA} criteria"),
                "split the goal",
            ));
        }
        if let Some(first) = self.criterion_with_id(id) {
            let cause = format!("{id} is already the id on line {}", first.line);
            return Err(self.document.error(at, cause, "give this criterion another id"));
        }
        self.found.criteria.push(Criterion {
            id: CriterionId::new(id),
            text: text.to_owned(),
            line: self.document.line(at),
            proofs: Vec::new(),
            is_unresolved: false,
        });
        self.found.checkboxes.push(checkbox.cloned());
        self.start_new_subject();
        Ok(self.found.criteria.len() - 1)
    }

    pub fn criterion_with_id(&self, id: &str) -> Option<&Criterion> {
        self.found.criteria.iter().find(|criterion| !id.is_empty() && criterion.id.eq_ignore_ascii_case(id))
    }

    /// Records a criterion that is struck out, so that commands which refer to it are not run.
    pub fn strike_out(&mut self, id: String, at: usize) {
        self.struck_out_ids.push(id);
        self.note(at, "struck out: it does not count");
    }

    /// Records that a criterion's text holds code that may be a command.
    pub fn mark_as_having_code(&mut self, index: usize) {
        self.criteria_with_code.push(index);
    }

    /// Passes over each criterion that has such code and ended up with no proof.
    pub fn pass_over_unused_code(&mut self) {
        for index in &self.criteria_with_code {
            let criterion = &self.found.criteria[*index];
            if criterion.proofs.is_empty() {
                self.found.passed_over.push(PassedOver::new(
                    criterion.line,
                    PassOverReason::UnmarkedCode,
                    &criterion.text,
                ));
            }
        }
    }

    pub fn pass_over(&mut self, at: usize, reason: PassOverReason, text: impl Into<String>) {
        self.found.passed_over.push(PassedOver::new(self.document.line(at), reason, text));
    }

    pub fn note(&mut self, at: usize, meaning: &str) {
        self.found.notes.push(LineMeaning::at(self.document, at, meaning));
    }

    /// Marks the start of text that is not about the commands so far.
    pub fn start_new_subject(&mut self) {
        for condition in self.early_conditions.take().unwrap_or_default() {
            self.add_condition(&condition);
        }
        self.clear_current_commands();
        self.preceding_lines.clear();
    }

    /// Adds commands, and makes them the current ones.
    pub fn add_commands(&mut self, commands: Vec<Command>, owner: &Owner) -> Result<()> {
        let first = self.pending.len();
        for mut command in commands {
            if self.pending.len() == MAX_COMMANDS {
                let cause = format!("there are more than {MAX_COMMANDS} commands");
                return Err(self.document.error(command.at, cause, "split the goal"));
            }
            command.owner = owner.clone();
            if self.check_commands.contains(&command.text) {
                command.allowed = Allowed::AnyCommand;
            }
            command.nearby.extend(self.preceding_lines.iter().rev().take(MAX_NEARBY_LINES).cloned());
            if command::speaks_of_output(&self.heading) {
                command.nearby.push(self.heading.clone());
            }
            if let Owner::Criterion(index) = owner
                && let Some(criterion) = self.found.criteria.get(*index)
                && command::speaks_of_output(&criterion.text)
            {
                command.nearby.push(criterion.text.clone());
            }
            if let Some(folder_line) = &self.folder_line
                && !command.text.contains("cd ")
            {
                command.nearby.push(folder_line.clone());
                command.unresolved = Some(PassOverReason::NamesFolder);
            }
            self.pending.push(command);
        }
        self.make_current_since(first);
        for condition in self.early_conditions.as_mut().map(std::mem::take).unwrap_or_default() {
            self.add_condition(&condition);
        }
        Ok(())
    }

    pub fn command_count(&self) -> usize {
        self.pending.len()
    }

    /// Makes the next words apply to all commands that were added since `command_count` was `first`.
    pub fn make_current_since(&mut self, first: usize) {
        self.current = first..self.pending.len();
    }

    pub fn clear_current_commands(&mut self) {
        self.current = 0..0;
    }

    pub fn has_current_commands(&self) -> bool {
        !self.current.is_empty()
    }

    fn current_commands(&mut self) -> &mut [Command] {
        &mut self.pending[self.current.clone()]
    }

    /// Adds a condition to the current commands.
    pub fn add_condition(&mut self, words: &[Piece]) {
        for command in self.current_commands().iter_mut().filter(|command| !command.is_preparation) {
            command.add_condition(words);
        }
    }

    /// Keeps a condition for the commands that come next.
    pub fn add_early_condition(&mut self, words: &[Piece]) {
        self.early_conditions.get_or_insert_default().push(words.to_vec());
    }

    /// Whether the current subject writes its conditions before their commands.
    pub fn conditions_come_first(&self) -> bool {
        self.early_conditions.is_some()
    }

    /// Records words that stand near the current commands.
    pub fn add_nearby(&mut self, words: &str) {
        for command in self.current_commands().iter_mut().filter(|command| command.nearby.len() < MAX_NEARBY_LINES) {
            command.nearby.push(crate::text::clip(words, 300));
        }
    }

    /// Marks the current commands as unresolved.
    pub fn leave_unresolved(&mut self, reason: PassOverReason) {
        for command in self.current_commands() {
            command.unresolved = Some(reason);
        }
    }

    pub fn take_work_list_proofs(&mut self) -> Vec<Command> {
        self.pending.extract_if(.., |command| command.owner == Owner::WorkList).collect()
    }

    /// Makes each pending command a proof, or lists it as unresolved.
    pub fn resolve_commands(&mut self) -> Result<()> {
        self.start_new_subject();
        self.generate_missing_ids();
        let listed_count = self.found.criteria.len();
        for command in std::mem::take(&mut self.pending) {
            let owners = self.owners(&command, listed_count)?;
            let resolution = command.resolve(self.document)?;
            let Some(owners) = owners else {
                self.note(command.at, "not run, as its criterion is struck out");
                continue;
            };
            match resolution {
                Resolution::Proof { proof, remarks } => {
                    self.found.passed_over.extend(remarks);
                    self.add_proof(proof, &owners, command.at)?;
                }
                Resolution::Unresolved(mut unresolved) => {
                    unresolved.criteria = owners.iter().map(|index| self.found.criteria[*index].id.clone()).collect();
                    self.found.passed_over.push(unresolved);
                }
            }
        }
        self.generate_missing_ids();
        Ok(())
    }

    fn add_proof(&mut self, proof: ProofSpec, owners: &[usize], at: usize) -> Result<()> {
        if !owners.is_empty() {
            for index in owners {
                self.found.criteria[*index].proofs.push(proof.clone());
            }
        } else if let Some(words) = proof.expect.free_words() {
            // The verifier judges only criteria, so a command with a condition in free words becomes one.
            let text = format!("`{}`: {words}", inline::single_line(&proof.source.to_string()));
            let index = self.add_criterion("", &text, at, None)?;
            self.found.criteria[index].proofs.push(proof);
        } else {
            self.found.loose_proofs.push(proof);
        }
        Ok(())
    }

    /// The third criterion gets `C3`, or the next id that is free.
    pub fn generate_missing_ids(&mut self) {
        let criteria = &mut self.found.criteria;
        let mut taken: HashSet<String> = criteria.iter().map(|criterion| criterion.id.to_uppercase()).collect();
        for (index, criterion) in criteria.iter_mut().enumerate().filter(|(_, criterion)| criterion.id.is_empty()) {
            let mut number = index + 1;
            while !taken.insert(format!("C{number}")) {
                number += 1;
            }
            criterion.id = CriterionId::new(format!("C{number}"));
        }
    }

    /// The indices of the criteria that a command proves, or `None` if they are all struck out. The first
    /// `listed_count` criteria were listed as criteria, and any others were created from commands.
    fn owners(&mut self, command: &Command, listed_count: usize) -> Result<Option<Vec<usize>>> {
        let Reference { ids, text } = match &command.owner {
            Owner::Criterion(index) => return Ok(Some(vec![*index])),
            Owner::Nobody | Owner::WorkList => return Ok(Some(Vec::new())),
            Owner::Named(reference) => reference,
        };
        let ids = if self.criterion_with_id(ids).is_some() {
            vec![ids.clone()]
        } else if let Some(list) = id_syntax::list(ids) {
            list
        } else if text.is_empty() {
            return Ok(Some(Vec::new()));
        } else {
            let has_text = |criterion: &Criterion| normalise(&criterion.text) == normalise(text);
            return Ok(Some(self.found.criteria.iter().position(has_text).into_iter().collect()));
        };
        if ids.iter().all(|id| self.struck_out_ids.contains(id) && self.criterion_with_id(id).is_none()) {
            return Ok(None);
        }
        let mut owners = Vec::new();
        for id in &ids {
            let criteria = &self.found.criteria;
            let by_first_word = || criteria.iter().position(|criterion| criterion.text.split(' ').next() == Some(id));
            // Beside C1 to C3, a C9 is a typo. An id of another series that comes with a text states a new criterion.
            let may_be_a_typo =
                criteria[..listed_count].iter().any(|other| id_syntax::prefix(&other.id) == id_syntax::prefix(id));
            match id_syntax::find(criteria, id).or_else(by_first_word) {
                Some(index) => owners.push(index),
                None if self.struck_out_ids.contains(id) || id_syntax::starts_with_task_number(id) => {}
                None if !text.is_empty() && !may_be_a_typo => {
                    owners.push(self.add_criterion(id, text, command.at, None)?);
                }
                None => return Err(id_syntax::unknown_id_error(self.document, command.at, criteria, id)),
            }
        }
        Ok(Some(owners))
    }
}
