//! Defines a proof: a command, and the condition under which it passes.

use std::sync::Arc;
use std::time::Duration;

use crate::config::Check;
use crate::contract::{Expectation, Metric};
use crate::ids::ProofId;
use crate::text;

/// The time limit of `setup`, and of a proof that has no `timeout_seconds`.
pub const DEFAULT_LIMIT: Duration = Duration::from_secs(1800);

/// A proof, with all that is needed to run it.
#[derive(Clone)]
pub struct Proof {
    pub label: Label,
    pub expect: Expectation,
    pub limit: Duration,
    /// The proof may run at the same time as others that have this set.
    pub parallel: bool,
    /// The path of a JUnit report that the command writes.
    pub junit: Option<String>,
    /// The number that a relative bound is relative to, once it has been measured.
    pub baseline: Option<f64>,
    /// Which items to prove, if this is a work list's proof.
    pub selection: Selection,
}

/// The part of a proof that the journal stores and reports show.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub id: ProofId,
    /// The check's name, or else the start of the command.
    pub name: String,
    pub command: String,
    /// The condition, as text.
    pub expected: String,
    /// The command is a check of the config.
    pub is_check: bool,
    /// The check's `fix` command.
    pub fix: Option<String>,
    /// Present if the condition is a bound.
    pub metric: Option<Metric>,
    /// The command that lists a work list's items. `command` then runs once for each item.
    pub items: Option<String>,
}

/// Which items of a work list to prove.
#[derive(Clone)]
pub struct Selection {
    /// The items that were listed earlier. They are proved even if the list command no longer prints them.
    pub known: Arc<[String]>,
    /// Whether to run the list command again, and also prove the new items that it prints.
    pub relist: bool,
    /// No more items are started once this many have failed.
    pub enough_failures: usize,
}

impl Default for Selection {
    fn default() -> Self {
        Selection { known: Arc::default(), relist: true, enough_failures: usize::MAX }
    }
}

impl Selection {
    pub fn only(items: Vec<String>) -> Selection {
        Selection { known: items.into(), relist: false, ..Selection::default() }
    }
}

impl Label {
    /// Whether the condition is a bound relative to the baseline, such as `20% lower`.
    pub fn is_relative(&self) -> bool {
        matches!(self.metric, Some(Metric::Relative(_)))
    }

    /// All the shell text that the proof can run.
    pub fn script(&self) -> String {
        match &self.items {
            Some(list_command) => format!("{list_command}\n{}", self.command),
            None => self.command.clone(),
        }
    }
}

impl Proof {
    pub fn of_check(check: &Check, expect: Expectation) -> Proof {
        let mut proof = Proof::of_command(&check.command, expect);
        proof.label.name = check.name.clone();
        proof.label.is_check = true;
        proof.label.fix = check.fix.clone();
        proof.limit = check.timeout_seconds.map_or(DEFAULT_LIMIT, Duration::from_secs);
        proof.parallel = check.parallel;
        proof.junit = check.junit.clone();
        proof
    }

    pub fn of_command(command: &str, expect: Expectation) -> Proof {
        // A condition in free words only needs exit 0 from the command, so it gets the same id as a plain `exit 0`.
        let expected = if expect.is_exit_zero() { Expectation::default().to_string() } else { expect.to_string() };
        Proof {
            label: Label {
                id: hash_to_id(command, &expected),
                name: text::one_line(command, 60),
                command: command.into(),
                expected,
                is_check: false,
                fix: None,
                metric: expect.metric(),
                items: None,
            },
            expect,
            limit: DEFAULT_LIMIT,
            parallel: false,
            junit: None,
            baseline: None,
            selection: Selection::default(),
        }
    }

    /// The condition, with a relative bound made absolute if the baseline is known.
    pub fn condition(&self) -> Expectation {
        match self.baseline {
            Some(baseline) => self.expect.against(baseline),
            None => self.expect.clone(),
        }
    }

    /// Makes this a work list's proof, which runs for each item that `list_command` prints.
    pub fn for_each(mut self, list_command: &str) -> Proof {
        let info = &mut self.label;
        info.id = hash_to_id(&info.id, list_command);
        info.items = Some(list_command.into());
        info.is_check = false;
        info.metric = None;
        info.fix = None;
        self
    }

    /// The shell text that runs with the current selection, which may leave out the list command.
    pub(super) fn selected_script(&self) -> String {
        if self.selection.relist { self.label.script() } else { self.label.command.clone() }
    }
}

fn hash_to_id(first: &str, second: &str) -> ProofId {
    ProofId::new(text::sha256(format!("{first}\0{second}")).chars().take(12).collect::<String>())
}
