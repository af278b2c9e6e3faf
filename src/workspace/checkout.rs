//! A copy of a snapshot in a temporary folder, for the clean proof and for phases that run side by side.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::uncaptured::{Uncaptured, remove_all};
use super::{Folder, Git, Id, Project, Workspace, dependencies};

pub struct Checkout {
    pub tree: Folder,
    /// The project's folder in the copy.
    pub dir: PathBuf,
    /// What commands need in order to use the copy instead of the work tree.
    pub env: Vec<(String, String)>,
    scratch: TempDir,
}

impl Drop for Checkout {
    /// A `TempDir` gives up at a read-only folder.
    fn drop(&mut self) {
        let _ = remove_all(self.scratch.path());
    }
}

impl Checkout {
    /// `lent` are paths of the work tree, such as dependency folders, that the copy gets links to.
    pub fn new(workspace: &Workspace, tree: Id, lent: &[PathBuf]) -> Result<Self> {
        let project = &workspace.project;
        let scratch = scratch(project)?;
        // Some tools take a package's name from its folder.
        let root = scratch.path().canonicalize()?.join(project.root.file_name().unwrap_or("project".as_ref()));
        let dir = root.join(&project.prefix).components().collect::<PathBuf>();
        fs::create_dir(&root)?;

        let mut scope = workspace.tree.scope();
        scope.left_out.extend(lent.iter().cloned());
        let folder = Folder::new(&root, &workspace.store, scope, Uncaptured::CopiedFrom(project.root.clone()));
        folder.restore(Id::EMPTY, tree)?;
        fs::create_dir_all(&dir)?;
        for path in lent {
            dependencies::lend(&project.root.join(path), &root.join(path))
                .with_context(|| format!("cannot lend {}", path.display()))?;
        }
        for path in workspace.proof_files.iter().filter(|path| !root.join(path).exists()) {
            let copy = root.join(path);
            fs::create_dir_all(copy.parent().unwrap_or(&root))
                .and_then(|()| fs::copy(project.root.join(path), copy))
                .with_context(|| format!("cannot copy {}", path.display()))?;
        }
        if let Some(git) = &project.git {
            attach(git, &scratch.path().join(".git-dir"), &root, &workspace.sealed)?;
        }
        Ok(Checkout { env: redirected(project, &root, lent), tree: folder, dir, scratch })
    }

    /// An activated virtualenv would bring in a folder that is not lent. PATH gets the copy's own instead.
    pub fn keep_off_path(&mut self, project: &Project, unlent: &[String]) {
        let is_unlent = |path: &Path| unlent.iter().any(|folder| path.starts_with(project.dir.join(folder)));
        let folders: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        if !folders.iter().any(|folder| is_unlent(folder)) {
            return;
        }
        let own = |folder: PathBuf| match folder.strip_prefix(&project.dir) {
            Ok(rest) if is_unlent(&folder) => vec![self.dir.join(rest), self.dir.join(".venv/bin")],
            _ => vec![folder],
        };
        let path = std::env::join_paths(folders.into_iter().flat_map(own)).unwrap_or_default();
        self.env.push(("PATH".into(), path.to_string_lossy().into_owned()));
        self.env.push(("VIRTUAL_ENV".into(), self.dir.join(".venv").to_string_lossy().into_owned()));
    }

    /// Removes the copies that a killed runner left. Only the holder of the lock may call it.
    pub fn sweep(project: &Project) {
        let prefix = project.scratch_prefix();
        for entry in fs::read_dir(scratch_parent(project)).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let owner = name.to_str().and_then(|name| name.strip_prefix(&prefix)?.split('-').next()?.parse().ok());
            // `verify` makes copies without the lock.
            let is_gone = |pid| {
                rustix::process::Pid::from_raw(pid).is_some_and(|pid| rustix::process::test_kill_process(pid).is_err())
            };
            if owner.is_some_and(is_gone) {
                let _ = remove_all(&entry.path());
            }
        }
    }
}

/// A temporary folder outside the work tree, where tools that search parent folders can't find it.
pub fn scratch(project: &Project) -> Result<TempDir> {
    let parent = scratch_parent(project);
    let mut builder = tempfile::Builder::new();
    let prefix = own_prefix(project);
    let made =
        builder.prefix(&prefix).permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir_in(&parent);
    made.with_context(|| format!("cannot make a folder in {}\nnext: set TMPDIR to a writable folder", parent.display()))
}

/// How the path of each of this process's temporary folders begins.
pub fn scratch_start(project: &Project) -> PathBuf {
    scratch_parent(project).join(own_prefix(project))
}

fn own_prefix(project: &Project) -> String {
    format!("{}{}-", project.scratch_prefix(), std::process::id())
}

pub fn scratch_parent(project: &Project) -> PathBuf {
    let usual = std::env::temp_dir();
    if usual.canonicalize().is_ok_and(|path| path.starts_with(&project.root)) { "/tmp".into() } else { usual }
}

/// Makes git commands work in the copy as in a linked worktree, without registering one.
fn attach(git: &Git, private: &Path, root: &Path, absent: &[PathBuf]) -> Result<()> {
    fs::create_dir(private)?;
    let line = |lead: &str, path: &Path| [lead.as_bytes(), path.as_os_str().as_encoded_bytes(), b"\n"].concat();
    fs::write(private.join("commondir"), line("", &git.common))?;
    fs::write(root.join(".git"), line("gitdir: ", private))?;
    let (head, copy) = (git.commit("HEAD"), Git { root: root.into(), ..git.clone() });
    fs::write(private.join("HEAD"), head.as_deref().unwrap_or("ref: refs/heads/visidog-checkout"))?;
    if git.common.join("reftable").is_dir() {
        // With this format the file is only a marker, and HEAD is in a table of the worktree's own.
        fs::create_dir(private.join("reftable"))?;
        let _ = match &head {
            Some(head) => copy.output(&["update-ref", "--no-deref", "HEAD", head]),
            None => copy.output(&["symbolic-ref", "HEAD", "refs/heads/visidog-checkout"]),
        };
    }
    if head.is_some() {
        // A new index, since the real one may carry flags that hide changes.
        let _ = copy.output(&["read-tree", "HEAD"]);
        // `git ls-files | xargs …` and `git diff` would trip over the files that the copy lacks, and
        // `git submodule update` over those that it has already.
        let untrack = ["--literal-pathspecs", "rm", "-rfq", "--cached", "--ignore-unmatch", "--"].map(PathBuf::from);
        let _ = copy.output(&[&untrack[..], absent, &git.submodules()].concat());
    }
    Ok(())
}

/// Import paths that point into the work tree would let a proof see its ignored files.
pub fn redirected(project: &Project, root: &Path, lent: &[PathBuf]) -> Vec<(String, String)> {
    let moved = |path: PathBuf| path.strip_prefix(&project.root).map_or(path.clone(), |rest| root.join(rest));
    let active = std::env::var_os("VIRTUAL_ENV").map(PathBuf::from);
    let environments = lent.iter().map(|path| project.root.join(path)).chain(active);
    let editable: Vec<PathBuf> =
        environments.flat_map(|folder| dependencies::editable_paths(&folder, &project.root)).collect();

    let mut env = vec![(crate::process::WORK_TREE_VARIABLE.to_owned(), project.dir.to_string_lossy().into_owned())];
    // A shared build folder would be left with what was built from the original tests or the baseline.
    let own_target =
        std::env::var_os("CARGO_TARGET_DIR").map(|_| root.with_file_name(".target").to_string_lossy().into_owned());
    env.extend(own_target.map(|folder| ("CARGO_TARGET_DIR".to_owned(), folder)));
    for (name, first) in [("PYTHONPATH", editable), ("NODE_PATH", Vec::new())] {
        let set = std::env::var_os(name).map(|paths| std::env::split_paths(&paths).collect::<Vec<_>>());
        let paths = std::env::join_paths(set.into_iter().flatten().chain(first).map(moved)).unwrap_or_default();
        env.extend((!paths.is_empty()).then(|| (name.to_owned(), paths.to_string_lossy().into_owned())));
    }
    env
}
