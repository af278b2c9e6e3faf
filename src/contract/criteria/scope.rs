//! The surroundings of a block, which decide what the block means.

use crate::contract::id_syntax::{self, LeadingId, Style};
use crate::contract::labels::{self, Label, Part};
use crate::contract::markdown::inline::normalise;
use crate::contract::markdown::{Topic, is_one_of};

/// What a command is written to prove.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Owner {
    #[default]
    Nobody,
    /// The criterion at this index.
    Criterion(usize),
    /// Criteria that are looked up once the whole contract has been read.
    Named(Reference),
    WorkList,
}

/// Words that refer to criteria by id, by text, or by both. Either field may be empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub ids: String,
    pub text: String,
}

impl Reference {
    /// Parses "C1, C2", "C1: Tests pass" or "Tests pass".
    pub fn parse(words: &str) -> Reference {
        let reference = |ids: &str, text: &str| Reference { ids: ids.to_owned(), text: text.trim().to_owned() };
        if id_syntax::list(words).is_some() {
            reference(words, "")
        } else if let Some((ids, text)) = words.split_once(':')
            && id_syntax::list(ids).is_some()
        {
            reference(ids, text)
        } else if let Some(LeadingId { id, rest }) = id_syntax::leading_id(words, Style::Plain) {
            reference(id, rest)
        } else {
            reference("", words)
        }
    }
}

impl Owner {
    pub fn named(words: &str) -> Owner {
        Owner::Named(Reference::parse(words))
    }

    pub fn is_criterion(&self) -> bool {
        matches!(self, Owner::Criterion(_))
    }

    pub fn is_named_by_id(&self) -> bool {
        matches!(self, Owner::Named(reference) if !reference.ids.is_empty())
    }

    pub fn is_named_without_id(&self) -> bool {
        matches!(self, Owner::Named(reference) if reference.ids.is_empty())
    }
}

#[derive(Clone, Default)]
pub struct Scope {
    pub topic: Topic,
    pub owner: Owner,
    /// The label that the line above ends with, as when `Proof:` stands above a code block.
    pub label: Label,
    /// The last words of the line above. It is empty if there are none, or if they say no more than "run".
    pub lead_in: String,
    /// The offset of `lead_in`.
    pub lead_in_at: usize,
    pub heading: String,
    /// The block lies within a step of the plan.
    pub in_step: bool,
    /// The block lies within an item that gave a command, and so is about that command.
    pub is_below_command: bool,
    /// The section's criteria have ids, so a plain bullet without one is not a criterion.
    pub has_ids: bool,
}

impl Scope {
    /// The scope of whatever lies below a line that ends with the part `last`.
    pub fn below(&self, last: Option<&Part>) -> Scope {
        let mut scope = Scope { label: Label::None, lead_in: String::new(), lead_in_at: 0, ..self.clone() };
        let Some(last) = last else { return scope };
        let text = last.text();
        if labels::is_blank_or_run(&text) {
            scope.label = last.label;
        } else if last.label == Label::None {
            scope.lead_in = text;
        }
        scope.lead_in_at = last.pieces.first().map_or(0, |piece| piece.at);
        scope
    }

    /// Whether this label makes code a command here.
    pub fn accepts(&self, label: Label) -> bool {
        match label {
            Label::Proof => self.topic != Topic::Excluded,
            Label::Command => self.expects_commands() || self.topic == Topic::ForEach,
            _ => false,
        }
    }

    /// Whether the line above ends with a label that makes this block's code a command.
    pub fn is_below_command_label(&self) -> bool {
        self.accepts(self.label)
    }

    pub fn expects_commands(&self) -> bool {
        matches!(self.topic, Topic::Criteria | Topic::Evidence | Topic::Intake)
    }

    pub fn is_example(&self) -> bool {
        is_one_of(&normalise(&self.lead_in), "*example|*examples|example*|examples*|*for example*|*e g")
    }
}
