//! The one way to run an agent, a proof or a hook: under a supervisor, with limits on time and
//! output, and with nothing left running afterwards.

mod capture;
pub mod console;
pub mod deadline;
mod descendants;
mod each;
mod environment;
mod host;
mod job;
mod monitor;
mod sandbox;
mod secrets;
mod spare;
mod stop;
mod supervisor;

pub use capture::{OnLine, Pipe};
pub use each::ItemScript;
pub use environment::{
    BATCH_VARIABLE, GIT_LOCATION_VARIABLES, ISOLATION_VARIABLE, WORK_TREE_VARIABLE, find_program, git_variables,
    hide_environment, is_ci, is_in_batch, variable,
};
pub use host::Host;
pub use job::{Job, JobEnding, Output};
pub use sandbox::{Denials, Isolation, Sandbox, is_permission_error};
pub use secrets::{RUNNER_ONLY, Secrets};
pub use spare::end_spare_supervisor;
pub use stop::{StopReason, StopSignal};
pub use supervisor::{own_program, supervise_if_asked, wait_for_earlier_jobs};
