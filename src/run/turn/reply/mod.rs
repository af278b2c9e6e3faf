//! Reads each role's reply. An `Err` says what is wrong with it, in words for the agent's next attempt.

mod for_review;
mod intake;
mod json;
mod plan;
mod verdict;
mod work;

pub use intake::{IntakeRules, intake};
pub use plan::{master_plan, steps};
pub use verdict::verdict;
pub use work::{WorkReport, work_report};
