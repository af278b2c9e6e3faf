//! What to do next, as a pure function of the state. The driver performs the answer and journals it.
//!
//! [`action`] is the entry point. A function here that returns `Option<Action>` gives `None` if it has nothing to do.

mod action;
mod commit;
mod decide;
mod finish;
mod infinite;
mod metrics;
#[cfg(test)]
mod model;
mod phase;
mod send_back;
mod situation;
mod work_list;

pub use action::Action;
pub use decide::action;
pub use finish::verified_ending;
pub use phase::action_in_lane;
pub use send_back::describe_remaining;
pub use situation::{Limits, Situation};
