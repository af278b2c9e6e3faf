//! Defines a proof: a command, and the condition under which it passes.

use std::sync::Arc;
use std::time::Duration;

use crate::config::Check;
use crate::contract::{Expectation, Metric};
use crate::ids::ProofId;
use crate::text;

/// The time limit of `setup`, and of a proof that has no `timeout_seconds`.
pub const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(1800);

/// A proof, with all that is needed to run it.
#[derive(Clone)]
pub struct Proof {
    pub info: ProofInfo,
    pub expect: Expectation,
    pub time_limit: Duration,
    /// The proof may run at the same time as others that have this set.
    pub parallel: bool,
    /// The path of a JUnit report that the command writes.
    pub junit: Option<String>,
    /// The number that a relative bound is relative to, once it has been measured.
    pub baseline: Option<f64>,
    /// Which items to prove, if this is a work list's proof.
    pub selection: ItemSelection,
}

/// The part of a proof that the journal stores and reports show.
#[derive(Clone, Debug, PartialEq)]
pub struct ProofInfo {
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
    pub list_command: Option<String>,
}

/// Which items of a work list to prove.
#[derive(Clone)]
pub struct ItemSelection {
    /// The items that were listed earlier. They are proved even if the list command no longer prints them.
    pub known: Arc<[String]>,
    /// Whether to run the list command again, and also prove the new items that it prints.
    pub relist: bool,
    /// No more items are started once this many have failed.
    pub max_failures: usize,
}

impl Default for ItemSelection {
    fn default() -> Self {
        ItemSelection { known: Arc::default(), relist: true, max_failures: usize::MAX }
    }
}

impl ItemSelection {
    pub fn only(items: Vec<String>) -> ItemSelection {
        ItemSelection { known: items.into(), relist: false, ..ItemSelection::default() }
    }
}

impl ProofInfo {
    /// Whether the condition is a bound relative to the baseline, such as `20% lower`.
    pub fn is_relative(&self) -> bool {
        matches!(self.metric, Some(Metric::Relative(_)))
    }

    /// All the shell text that the proof can run.
    pub fn script(&self) -> String {
        match &self.list_command {
            Some(list_command) => format!("{list_command}\n{}", self.command),
            None => self.command.clone(),
        }
    }
}

impl Proof {
    pub fn of_check(check: &Check, expect: Expectation) -> Proof {
        let mut proof = Proof::of_command(&check.command, expect);
        proof.info.name = check.name.clone();
        proof.info.is_check = true;
        proof.info.fix = check.fix.clone();
        proof.time_limit = check.timeout_seconds.map_or(DEFAULT_TIME_LIMIT, Duration::from_secs);
        proof.parallel = check.parallel;
        proof.junit = check.junit.clone();
        proof
    }

    pub fn of_command(command: &str, expect: Expectation) -> Proof {
        // A condition in free words only needs exit 0 from the command, so it gets the same id as a plain `exit 0`.
        let expected = if expect.is_exit_zero() { Expectation::default().to_string() } else { expect.to_string() };
        Proof {
            info: ProofInfo {
                id: hash_to_id(command, &expected),
                name: text::one_line(command, 60),
                command: command.into(),
                expected,
                is_check: false,
                fix: None,
                metric: expect.metric(),
                list_command: None,
            },
            expect,
            time_limit: DEFAULT_TIME_LIMIT,
            parallel: false,
            junit: None,
            baseline: None,
            selection: ItemSelection::default(),
        }
    }

    /// The condition, with a relative bound made absolute if the baseline is known.
    pub fn condition(&self) -> Expectation {
        match self.baseline {
            Some(baseline) => self.expect.with_baseline(baseline),
            None => self.expect.clone(),
        }
    }

    /// Makes this a work list's proof, which runs for each item that `list_command` prints.
    pub fn for_each(mut self, list_command: &str) -> Proof {
        let info = &mut self.info;
        info.id = hash_to_id(&info.id, list_command);
        info.list_command = Some(list_command.into());
        info.is_check = false;
        info.metric = None;
        info.fix = None;
        self
    }

    /// The shell text that runs with the current selection, which may leave out the list command.
    pub(super) fn selected_script(&self) -> String {
        if self.selection.relist { self.info.script() } else { self.info.command.clone() }
    }
}

fn hash_to_id(first: &str, second: &str) -> ProofId {
    ProofId::new(text::sha256(format!("{first}\0{second}")).chars().take(12).collect::<String>())
}
