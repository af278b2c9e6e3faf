//! What may be copied from the work tree into the clean checkout.

use std::path::PathBuf;

use crate::journal::Event;
use crate::workspace::{Dependency, Id};

#[derive(Clone, Debug, Default)]
pub struct CopyableFiles {
    /// The dependency folders as they were before the work, once they have been recorded.
    pub dependencies: Option<Vec<Dependency>>,
    /// A snapshot of the user's ignored files as they were before the work.
    pub ignored: Option<Id>,
    /// The ignored files that the proofs turned out to need.
    pub lent: Vec<PathBuf>,
}

impl CopyableFiles {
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
