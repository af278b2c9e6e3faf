//! What the clean checkout may have of the work tree.

use std::path::PathBuf;

use crate::journal::Event;
use crate::workspace::{Dependency, Id};

#[derive(Clone, Debug, Default)]
pub struct Lendable {
    /// As they were before the work.
    pub dependencies: Option<Vec<Dependency>>,
    /// The person's ignored files before the work, and those of them that the proofs need.
    pub ignored: Option<Id>,
    pub lent: Vec<PathBuf>,
}

impl Lendable {
    pub(in crate::journal) fn apply(&mut self, event: &Event) {
        match event {
            Event::Baseline { .. } | Event::Moved { .. } => self.dependencies = None,
            Event::DependenciesNoted { folders } => self.dependencies = Some(folders.clone()),
            Event::IgnoredNoted { tree } => self.ignored = Some(*tree),
            Event::Rehearsed { lent, .. } => self.lent.clone_from(lent),
            Event::Gated(report) | Event::Assessed { report, .. } => self.lent.clone_from(&report.lent),
            _ => {}
        }
    }
}
