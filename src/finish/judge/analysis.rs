//! What the finish line knows about a change before it runs anything.

use super::input::JudgeInput;
use crate::finish::definitions::TestDefinitions;
use crate::finish::files::FileChange;
use crate::finish::flags::FlagScanner;
use crate::finish::held::{HeldFiles, Trace};
use crate::finish::input::ProofRequirement;
use crate::finish::originals::{Originals, Revert};

pub struct Analysis<'a> {
    pub input: &'a JudgeInput<'a>,
    pub held: &'a HeldFiles<'a>,
    pub changes: &'a [FileChange<'a>],
    pub originals: &'a Originals<'a>,
    pub definitions: TestDefinitions<'a>,
    pub flag_scanner: FlagScanner<'a>,
}

/// One proof, and how to put its changed held files back.
pub struct ProofPlan<'a> {
    pub requirement: &'a ProofRequirement<'a>,
    pub trace: &'a Trace,
    /// This includes the files that `may_edit` covers, but not the items of a work list.
    pub reverts: Vec<Revert<'a>>,
    /// The reverts for the held files that are items of the proof's work list.
    pub item_reverts: Vec<Revert<'a>>,
}
