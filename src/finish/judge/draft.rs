//! Collects what the runs show, until it becomes the report.

use crate::finish::amendments::Amendments;
use crate::finish::finding::Failure;
use crate::finish::flags::BaselineTests;
use crate::ids::ProofId;

#[derive(Default)]
pub struct ReportDraft<'a> {
    pub failures: Vec<Failure>,
    pub amendments: Amendments<'a>,
    pub flaky: Vec<ProofId>,
    pub notes: Vec<String>,
    pub baseline_tests: BaselineTests,
}

impl ReportDraft<'_> {
    /// Adds a note, unless another proof has led to the same one.
    pub fn add_note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
