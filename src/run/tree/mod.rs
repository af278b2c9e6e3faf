//! Changes the work tree, and journals what agents, proofs and the user have changed in it.

pub mod adopt;
pub mod best;
pub mod guard;
pub mod ignored_files;
pub mod items;
pub mod left_out;
pub mod merge;
mod plan;
mod work_dir;

pub use plan::adopt_plan;
pub use work_dir::{WorkDir, copy_for_agent, copy_for_worker};
