//! Manages the git worktree in which `run --all` works on one goal, and the state that outlives it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::remote::branch_ref;
use crate::config;
use crate::contract::GoalLocation;
use crate::file_io::{make_private_folder, write_atomically};
use crate::goal;
use crate::ids::GoalId;
use crate::journal::{EndCause, Journal, Lock};
use crate::workspace::{self, CheckoutEnvironment, CopyPlan, Git, Project, Workspace};

pub struct BatchWorktree {
    git: Git,
    root: PathBuf,
    /// The project's folder in the worktree.
    pub dir: PathBuf,
    /// The environment that commands need in order to use the worktree instead of the main checkout.
    pub env: Vec<(String, String)>,
    /// The main checkout's project, with this goal's state.
    goal_project: Project,
}

/// The folder of the batch's own lock.
pub fn batch_state_dir(project: &Project) -> PathBuf {
    project.state.join("batch")
}

/// The project with the state folder that a batch gives one goal, for its own journal, logs and lock.
pub fn project_in_batch(project: &Project, id: &GoalId) -> Project {
    Project { state: batch_state_dir(project).join("goals").join(project.goal_key(id)), ..project.clone() }
}

/// The main checkout's state folder, even if `project` has the state folder of a goal in a batch.
pub fn main_state_dir(project: &Project, id: &GoalId) -> PathBuf {
    let is_in_batch = project.state.ends_with(Path::new("batch/goals").join(project.goal_key(id)));
    match project.state.ancestors().nth(3) {
        Some(main) if is_in_batch => main.into(),
        _ => project.state.clone(),
    }
}

/// The project with the goal's state folder in the batch, if the goal last ran in a batch and its branch still exists.
pub fn project_if_last_run_in_batch(project: &Project, location: &GoalLocation) -> Option<Project> {
    let in_batch = project_in_batch(project, &location.id);
    if !goal::journal_path(&in_batch, &location.id).exists() {
        return None;
    }
    let batch_run = goal::read_journal(&in_batch, location).ok()?.state;
    if goal::read_journal(project, location).is_ok_and(|main| main.state.last_activity >= batch_run.last_activity) {
        return None;
    }
    if let Some(branch) = &batch_run.delivery.branch {
        let git = project.git.as_ref()?;
        let reference = branch_ref(branch);
        // Looking for the file first saves a call to git for each goal.
        if !git.common_dir.join(&reference).is_file() && git.resolve_commit(&reference).ok().flatten().is_none() {
            return None;
        }
    }
    Some(in_batch)
}

/// Waits until no other runner is fetching, switching or adding a worktree. Git's own locks would fail instead of
/// waiting. The lock lasts until the file is dropped.
pub(super) fn lock_repository(git: &Git) -> Result<File> {
    let path = git.common_dir.join("visidog-turn");
    let cannot_lock = || format!("cannot lock {}", path.display());
    let file = File::create(&path).with_context(cannot_lock)?;
    file.lock().with_context(cannot_lock)?;
    Ok(file)
}

/// The folder for a goal's worktree. It is outside the main checkout, or cargo, node and pytest would find that
/// checkout's files in a parent folder.
fn parent_dir(project: &Project, id: &GoalId) -> Result<PathBuf> {
    let folder = match workspace::state_home() {
        Some(folder) if !folder.starts_with(&project.root) && fs::create_dir_all(&folder).is_ok() => folder,
        _ => workspace::scratch_parent(project),
    };
    let prefix = project.scratch_prefix().replace("visidog", "worktree");
    Ok(folder.canonicalize()?.join(format!("{prefix}{}", project.goal_key(id))))
}

impl BatchWorktree {
    /// Checks out HEAD with the goal's uncommitted files, or reuses the worktree that an interrupted batch left.
    pub fn open(main: &Workspace, location: &GoalLocation, ignored_files: &CopyPlan) -> Result<BatchWorktree> {
        let project = &main.project;
        let git = project.git.clone().context("there is no git repository")?;
        let goal_project = project_in_batch(project, &location.id);
        let parent = parent_dir(project, &location.id)?;
        let root = parent.join(project.root.file_name().unwrap_or("project".as_ref()));
        let dir: PathBuf = root.join(&project.prefix).components().collect();
        Lock::wait_until_free(&goal_project.state);

        let mut worktree = BatchWorktree { env: Vec::new(), git, root, dir, goal_project };
        let exists = Project::find(&worktree.root)
            .is_ok_and(|found| found.git.is_some_and(|git| git.common_dir == worktree.git.common_dir));
        if !exists || !worktree.has_undelivered_work(location)? {
            worktree.remove()?;
            worktree.add()?;
            let mut goal_files = config::FILES.map(PathBuf::from).to_vec();
            goal_files.extend([location.contract_path.clone(), Path::new("goals").join(&location.id)]);
            for path in goal_files {
                copy_recursively(&project.dir.join(&path), &worktree.dir.join(&path))?;
            }
        }
        let CheckoutEnvironment { variables, mut isolation, .. } =
            workspace::prepare_copy(main, &parent, &worktree.root, ignored_files)?;
        // The goal's runner commits to the repository, so it can't be isolated from it.
        isolation.repository.clear();
        worktree.env = variables;
        worktree.env.push((crate::process::ISOLATION_VARIABLE.into(), serde_json::to_string(&isolation)?));
        let own_git = worktree.own_git()?;
        make_private_folder(&worktree.goal_project.state)?;
        workspace::state::write_pointer(&own_git, &worktree.goal_project.state)?;
        Ok(worktree)
    }

    fn add(&self) -> Result<()> {
        let root = self.root.to_string_lossy();
        let lock = lock_repository(&self.git)?;
        self.git.output(&["worktree", "add", "--quiet", "--force", "--detach", "--no-checkout", &root, "HEAD"])?;
        drop(lock);
        self.own_git()?.output(&["reset", "--quiet", "--hard"])?;
        Ok(())
    }

    fn own_git(&self) -> Result<Git> {
        Project::find(&self.root)?.git.context("the new worktree is no repository")
    }

    /// Whether a session was cut off, or has changes that are in no commit.
    /// An unreadable journal is an error, because the answer "no" would have the worktree deleted.
    fn has_undelivered_work(&self, location: &GoalLocation) -> Result<bool> {
        Ok(self.journal(location)?.state.has_uncommitted_work())
    }

    fn journal(&self, location: &GoalLocation) -> Result<Journal> {
        goal::read_journal(&self.goal_project, &GoalLocation { project_dir: self.dir.clone(), ..location.clone() })
    }

    /// Removes the worktree once its branch has everything, so that the user can check the branch out.
    pub fn close(self, location: &GoalLocation) -> Result<()> {
        if self.has_undelivered_work(location)? {
            return Ok(());
        }
        if self.journal(location).is_ok_and(|journal| journal.state.ended_by(EndCause::Verified)) {
            // The snapshots are as large as the project, and there may be hundreds of goals.
            let _ = fs::remove_dir_all(self.goal_project.state.join("store"));
            let _ = fs::remove_dir_all(self.goal_project.state.join("saved"));
        }
        let _ = workspace::remove_all(&self.goal_project.state.join("checkout"));
        self.remove()
    }

    fn remove(&self) -> Result<()> {
        if let Some(parent) = self.root.parent().filter(|parent| parent.exists()) {
            workspace::remove_all(parent).with_context(|| format!("cannot remove {}", parent.display()))?;
        }
        let _lock = lock_repository(&self.git)?;
        // This fails if git knows of no such worktree.
        let _ = self.git.output(&["worktree", "remove", "--force", &self.root.to_string_lossy()]);
        Ok(())
    }
}

/// Copies a file or a folder. What is missing or unreadable is skipped.
fn copy_recursively(from: &Path, to: &Path) -> Result<()> {
    match fs::read_dir(from) {
        Ok(entries) => {
            entries.flatten().try_for_each(|entry| copy_recursively(&entry.path(), &to.join(entry.file_name())))
        }
        Err(_) => fs::read(from).map_or(Ok(()), |content| write_atomically(to, &content)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worktree_whose_journal_cannot_be_read_is_kept() {
        let scratch = tempfile::tempdir().unwrap();
        let main = scratch.path().join("main");
        let root = scratch.path().join("worktree/project");
        let git = Git { root: main.clone(), dir: main.join(".git"), common_dir: main.join(".git") };
        let state = scratch.path().join("state");
        let goal_project = Project { dir: main.clone(), root: main, prefix: PathBuf::new(), git: None, state };
        let location = goal::location_of(&goal_project, &"g".into());
        // A folder in the journal's place can't be read as a file.
        fs::create_dir_all(goal::journal_path(&goal_project, &location.id)).unwrap();
        fs::create_dir_all(&root).unwrap();
        fs::write(root.join("work.txt"), "uncommitted").unwrap();

        let worktree = BatchWorktree { git, root: root.clone(), dir: root.clone(), env: Vec::new(), goal_project };
        assert!(worktree.close(&location).is_err());
        assert!(root.join("work.txt").exists());
    }
}
