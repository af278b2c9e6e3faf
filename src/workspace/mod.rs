//! The work tree: where it is, snapshots of it, and copies of those snapshots elsewhere.
//!
//! A snapshot holds the bytes that are on disk, in an object store of visidog's own. It never goes
//! through the repository's index, filters or settings, so an agent cannot bend it with those, and
//! LFS, sparse checkouts, submodules and folders with no repository need no special handling.

pub mod access;
mod checkout;
mod dependencies;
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
mod seal;
mod shelf;
pub mod state;
mod store;
mod uncaptured;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use checkout::{Checkout, Environment, Loan, Reuse, is_cargo_target, is_virtualenv, supply};
pub use dependencies::Dependency;
pub use folder::Folder;
pub use git::{Git, records};
pub use local_paths::LocalPaths;
pub use machine::{Machine, MachineChanges};
pub use project::Project;
pub use saved::Saved;
pub use scan::{LARGEST_FILE, Pinned, is_of_packages};
pub use scratch::{scratch, scratch_parent, scratch_start, sweep_scratch};
pub use seal::Seal;
pub use shelf::Shelf;
pub use state::state_home;
pub use store::{Change, Entry, Favour, Id, OTHER_SIDE, Store};
pub use uncaptured::remove_all;

/// The project's work tree with its store of snapshots.
pub struct Workspace {
    pub project: Project,
    pub store: Store,
    pub tree: Folder,
    /// The runner's own files, relative to the root. They are no part of any snapshot of the tree.
    pub sealed: Vec<PathBuf>,
    /// Those of them that a person wrote for the proofs, and that each checkout therefore gets.
    pub proof_files: Vec<PathBuf>,
    /// Ignored files and folders that each copy gets a link to, relative to the root.
    pub shared: Vec<PathBuf>,
    pub saved: Saved,
}

impl Workspace {
    /// `sealed` is relative to the project.
    pub fn open(project: &Project, sealed: &[PathBuf]) -> Result<Self> {
        let store = Store::open(&project.store())?;
        let mut sealed: Vec<PathBuf> = sealed.iter().map(|path| project.prefix.join(path)).collect();
        let link_targets =
            sealed.iter().filter_map(|path| project.inside(&project.root.join(path).canonicalize().ok()?));
        sealed.extend(link_targets.collect::<Vec<_>>());
        sealed.sort();
        sealed.dedup();

        let ours = own_output::files().into_iter().chain([project.state.clone()]).chain(state_home());
        let left_out = sealed.iter().cloned().chain(ours.filter_map(|path| project.inside(&path))).collect();
        let tree = Folder::work_tree(project, &store, left_out);
        Ok(Workspace {
            project: project.clone(),
            store,
            tree,
            sealed,
            proof_files: Vec::new(),
            shared: Vec::new(),
            saved: Saved::default(),
        })
    }

    /// `path` is from the root.
    pub fn is_sealed(&self, path: &Path) -> bool {
        self.sealed.iter().any(|sealed| path.starts_with(sealed))
    }
}

/// Goes by the change time, which no program can set back.
pub fn changed_since(file: &std::fs::Metadata, time: jiff::Timestamp) -> bool {
    use std::os::unix::fs::MetadataExt;
    jiff::Timestamp::new(file.ctime(), file.ctime_nsec() as i32).is_ok_and(|changed| changed > time)
}
