//! What may be copied from the work tree into the clean checkout.

use std::path::PathBuf;

use crate::journal::Event;
use crate::workspace::{DependencyFingerprint, ObjectId};

#[derive(Clone, Debug, Default)]
pub struct CopyableFiles {
    /// The dependency folders as they were before the work, once they have been recorded.
    pub dependencies: Option<Vec<DependencyFingerprint>>,
    /// A snapshot of the user's ignored files as they were before the work.
    pub ignored: Option<ObjectId>,
    /// The ignored files that the proofs turned out to need.
    pub copied: Vec<PathBuf>,
}

impl CopyableFiles {
    pub(in crate::journal) fn apply(&mut self, event: &Event) {
        match event {
            Event::BaselineTaken { .. } | Event::MovedToClone { .. } => self.dependencies = None,
            Event::DependenciesRecorded { folders } => self.dependencies = Some(folders.clone()),
            Event::IgnoredFilesRecorded { tree } => self.ignored = Some(*tree),
            Event::Rehearsed { copied, .. } => self.copied.clone_from(copied),
            Event::FinishLineRan(report) | Event::TreeAssessed { report, .. } => {
                self.copied.clone_from(&report.copied_files)
            }
            _ => {}
        }
    }
}
