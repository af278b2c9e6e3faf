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

pub use ending::{Cause, Ending, Status};
pub use event::*;
pub use file::{Handover, Journal};
pub use lock::{Busy, Holder, Lock, Pulse};
pub use phase_state::{PhaseState, patience};
pub use state::{Activity, Attempt, Fate, Item, ItemState, OpenTurn, State, Tracked, Untouched, WorkList};
