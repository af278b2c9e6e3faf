//! The state of `--infinite`: the current cycle, and what earlier cycles did.

use std::collections::VecDeque;

use super::bounded::push_bounded;
use crate::journal::PhaseState;
use crate::text;
use crate::workspace::ObjectId;

const CYCLES_KEPT: usize = 15;

#[derive(Clone, Debug, Default)]
pub struct Cycles {
    /// The cycle that is running.
    pub current: Option<CurrentCycle>,
    /// How many cycles have started.
    pub started: u32,
    /// How many cycles in a row have left the tree as it was, in this session.
    pub empty_cycles: u32,
    /// Why the last cycle was rolled back, if it was.
    pub rollback_reason: Option<String>,
    /// A line for each of the latest cycles, with what it did.
    pub history: VecDeque<String>,
}

#[derive(Clone, Debug)]
pub struct CurrentCycle {
    /// A cycle is planned and worked on like a phase.
    pub phase_state: PhaseState,
    pub start_tree: ObjectId,
}

impl Cycles {
    pub(in crate::journal) fn add_to_history(&mut self, description: &str) {
        push_bounded(&mut self.history, text::clip(description, 400), CYCLES_KEPT);
    }
}
