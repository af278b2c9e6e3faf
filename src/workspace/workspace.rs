//! Joins a project's work tree to its store of snapshots.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::folder::TrackedFolder;
use super::project::Project;
use super::saved::Backup;
use super::state::state_home;
use super::store::{ObjectId, Store};
use super::{own_output, revision};

/// The project's work tree with its store of snapshots. Paths are relative to the work tree's root.
pub struct Workspace {
    pub project: Project,
    pub store: Store,
    pub tree: TrackedFolder,
    /// The control files: the contract, the config and the goals' folders. No snapshot of the tree includes them.
    pub control_files: Vec<PathBuf>,
    /// The control files that the user wrote for the proofs to use. Each checkout gets a copy of them.
    pub proof_files: Vec<PathBuf>,
    /// Ignored files and folders that each checkout gets a link to.
    pub linked_paths: Vec<PathBuf>,
    /// The backup of what no snapshot includes: the repository and small ignored files.
    pub backup: Backup,
}

impl Workspace {
    /// `control_files` are relative to the project's folder.
    pub fn open(project: &Project, control_files: &[PathBuf]) -> Result<Self> {
        let store = Store::open_or_create(&project.store_dir())?;
        let mut control_files: Vec<PathBuf> = control_files.iter().map(|path| project.prefix.join(path)).collect();
        let link_target = |path: &PathBuf| project.relative_to_root(&project.root.join(path).canonicalize().ok()?);
        let link_targets: Vec<PathBuf> = control_files.iter().filter_map(link_target).collect();
        control_files.extend(link_targets);
        control_files.sort();
        control_files.dedup();

        let written_by_runner = own_output::files().into_iter().chain([project.state.clone()]).chain(state_home());
        let mut left_out = control_files.clone();
        left_out.extend(written_by_runner.filter_map(|path| project.relative_to_root(&path)));
        let tree = TrackedFolder::work_tree(project, &store, left_out);
        Ok(Workspace {
            project: project.clone(),
            store,
            tree,
            control_files,
            proof_files: Vec::new(),
            linked_paths: Vec::new(),
            backup: Backup::default(),
        })
    }

    /// Whether `path` is a control file, or lies in a folder of them.
    pub fn is_control_file(&self, path: &Path) -> bool {
        self.control_files.iter().any(|control_file| path.starts_with(control_file))
    }

    /// Returns the snapshot `tree` with each selected path as it is in the git revision `commit`. Control files are
    /// never selected.
    pub fn with_paths_from_commit(
        &self,
        tree: ObjectId,
        commit: &str,
        is_selected: &dyn Fn(&Path) -> bool,
    ) -> Result<ObjectId> {
        let is_selected = |path: &Path| is_selected(path) && !self.is_control_file(path);
        revision::with_paths_from(&self.project, &self.store, tree, commit, &is_selected)
    }
}
