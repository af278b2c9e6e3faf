//! The work tree: where it is, snapshots of it, and copies of those snapshots elsewhere.
//!
//! A snapshot holds the bytes that are on disk, in an object store of visidog's own. It never goes
//! through the repository's index, filters or settings, so an agent cannot use those to falsify it, and
//! LFS, sparse checkouts, submodules and folders with no repository need no special handling.

pub mod access;
mod checkout;
mod control_files;
mod dependencies;
mod disk;
pub mod dotenv;
mod folder;
mod git;
pub mod ignored;
mod local_paths;
mod machine;
mod own_output;
mod project;
pub mod reads;
mod revision;
mod saved;
mod scan;
mod scratch;
mod set_aside;
pub mod state;
mod store;
mod uncaptured;
#[allow(clippy::module_inception, reason = "the file is named after its type")]
mod workspace;

pub use checkout::{Checkout, Environment, Loan, Reuse, is_cargo_target, is_virtualenv, supply};
pub use control_files::Seal;
pub use dependencies::Dependency;
pub use disk::{changed_since, remove_all};
pub use folder::Folder;
pub use git::{Git, records};
pub use local_paths::LocalPaths;
pub use machine::{Machine, MachineChanges};
pub use project::Project;
pub use saved::Saved;
pub use scan::{LARGEST_FILE, Pinned, is_of_packages};
pub use scratch::{scratch, scratch_parent, scratch_start, sweep_scratch};
pub use set_aside::Shelf;
pub use state::state_home;
pub use store::{Change, Entry, Favour, Id, OTHER_SIDE, Store};
pub use workspace::Workspace;
