//! Runs a goal: `next` says what to do, `session` has it done, and everything that happens is journalled.
//!
//! Each layer uses only those below it.
//!
//! | Layer | Job |
//! | --- | --- |
//! | `session` | One invocation: whether a session begins, its loop, and its end |
//! | `lock`, `recover` | Locking the work tree, and recovering from a crash |
//! | `commands`, `rewind`, `close` | `approve`, `stop` and `undo`; journalling a session's ending |
//! | `deliver` | Commits, pushes and pull requests |
//! | `turn`, `proofs` | Agents' turns; running proofs and the finish line |
//! | `tree` | Changing the work tree, and journalling what others have changed in it |
//! | `store` | A goal's journal and snapshots, and the files that are made from them |
//! | `next`, `budget`, `host`, `options`, `end_session` | The decisions, the limits and the settings |

mod budget;
mod close;
pub mod commands;
pub mod deliver;
mod end_session;
mod host;
mod lock;
mod next;
mod options;
mod proofs;
mod recover;
pub mod rewind;
mod session;
mod store;
mod tree;
mod turn;

pub use budget::check_cost_budget;
pub use end_session::{EndSession, end_if_stopped};
pub use host::{assemble_team, configured_secrets, holdout_proofs, host_for};
pub use lock::WorkTreeLock;
pub use options::{RunOptions, RunPurpose};
pub use rewind::RewindTarget;
pub use session::run;
pub use store::{GoalStore, Inbox, views};
