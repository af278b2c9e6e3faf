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

pub use checkout::{Checkout, CheckoutEnvironment, CopyPlan, Reuse, is_cargo_target, is_virtualenv, prepare_copy};
pub use control_files::ControlFiles;
pub use dependencies::DependencyFingerprint;
pub use disk::{changed_since, remove_all};
pub use folder::TrackedFolder;
pub use git::{Git, nul_separated};
pub use local_paths::LocalPaths;
pub use machine::{ExposedFolders, MachineChanges};
pub use project::Project;
pub use saved::Backup;
pub use scan::{BaselineRules, MAX_FILE_BYTES, is_package_folder};
pub use scratch::{remove_stale_scratch, scratch_dir, scratch_parent, scratch_path_prefix};
pub use set_aside::SetAside;
pub use state::state_home;
pub use store::{CONFLICT_SUFFIX, Change, ConflictWinner, Entry, ObjectId, Store};
pub use workspace::Workspace;
