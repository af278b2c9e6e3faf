//! The journal is the only state: events are appended, and [`State`] is a fold over them.

mod ending;
mod event;
mod export;
mod file;
mod fold;
mod intake;
mod lock;
mod phase_state;
mod progress;
mod state;
mod stored;

pub use ending::{Cause, Ending, Status};
pub use event::*;
pub use file::{Handover, Journal};
pub use intake::*;
pub use lock::{Busy, Holder, Lock, Pulse};
pub use phase_state::{Lane, PhaseState, patience};
pub use state::{Activity, Attempt, Fate, Item, ItemState, OpenTurn, Results, State, Tracked, Untouched, WorkList};
