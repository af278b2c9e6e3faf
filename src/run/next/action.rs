//! The things that the driver can be told to do.

use crate::ids::ProofId;
use crate::journal::{Ending, Event, RollbackReason, VerdictScope};
use crate::workspace::ObjectId;

#[derive(Debug)]
pub enum Action {
    /// Run every proof, to learn what is green before any work.
    RunBaseline,
    /// Prove the baseline in the clean checkout too.
    Rehearse,
    MeasureBaselines,
    Intake,
    /// Write intake's criteria into the contract.
    WriteCriteria,
    /// Run the proof's fixer.
    Fix(ProofId),
    PlanMaster,
    PlanPhases(Vec<u32>),
    Work {
        phase: u32,
        steps: Vec<usize>,
        /// Which agent of `escalate` takes the turn, counted from 1. The usual worker is 0.
        level: usize,
    },
    /// Take one turn for each batch of the work list, side by side if there are several.
    WorkItems {
        phase: u32,
        batches: Vec<Vec<String>>,
        level: usize,
    },
    Prove {
        phase: Option<u32>,
        proofs: Vec<ProofId>,
    },
    /// Prove these items of the work list, until `enough_failures` of them have failed.
    ProveItems {
        items: Vec<String>,
        enough_failures: usize,
    },
    /// Give up on these items, and restore their files.
    Park(Vec<String>),
    /// Ask the finish line whether a phase's tree is fit to keep, and how its metrics compare with the best.
    Assess(u32),
    RollBackToBest {
        best: ObjectId,
        reason: RollbackReason,
    },
    /// Bring back the unfinished work that the last session set aside, given as the trees without and with it.
    RestoreSetAside {
        without: ObjectId,
        with: ObjectId,
    },
    /// Ask the verifier about a step or a phase.
    Review(VerdictScope),
    Commit,
    /// Take the tree to the finish line.
    Finish,
    /// Ask the verifier about the whole goal, and about what the finish line found.
    Verify,
    /// Work on these phases side by side, each in a lane of its own.
    Fork(Vec<u32>),
    /// Merge this phase's lane into the work tree.
    Merge(u32),
    /// End the cycle, and go back to the tree that it began with.
    RollBackCycle(ObjectId),
    /// A COMPLETE goal is red again, so begin a session that works on it.
    Restart,
    /// Journal an event, with nothing else to do.
    Record(Event),
    End(Ending),
}
