//! The journal, which is a run's only state: events are appended to a file, and [`State`] is computed from them.

mod ending;
mod event;
mod export;
mod file;
mod fold;
mod lock;
mod phase_state;
mod progress;
mod state;
mod stored;

pub use ending::{EndCause, Ending, Status};
pub use event::*;
pub use file::{Handover, Journal};
pub use lock::{Heartbeat, Lock, LockHolder, WorkTreeBusy};
pub use phase_state::{PhaseState, turns_before_stall};
pub use state::{
    Activity, Attempt, AttemptOutcome, CurrentCycle, Item, ItemState, OpenTurn, RequestState, SetAsideWork, State,
    TreeBeforeTry, UserEditTrees, WorkList,
};
