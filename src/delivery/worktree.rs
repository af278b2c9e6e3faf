//! The git worktree in which `run --all` works on one goal, and the state that outlives it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::config::{self};
use crate::contract::Place;
use crate::ids::GoalId;
use crate::journal::{Cause, Journal, Lock};
use crate::workspace::{self, Environment, Git, Loan, Project, Workspace};
use crate::{goal, text};

pub struct Worktree {
    git: Git,
    root: PathBuf,
    /// The project's folder in the worktree.
    pub dir: PathBuf,
    /// What commands need in order to use the worktree instead of the main checkout.
    pub env: Vec<(String, String)>,
    /// The main checkout's project, with this goal's state.
    home: Project,
}

/// The folder of the batch's own lock.
pub fn batch_state(project: &Project) -> PathBuf {
    project.state.join("batch")
}

/// The project as it is for a goal that a batch has run: its journal, logs and lock are apart from the others'.
pub fn home(project: &Project, id: &GoalId) -> Project {
    Project { state: batch_state(project).join("goals").join(project.goal_key(id)), ..project.clone() }
}

/// The main checkout's state, also when `project` is a goal's `home`.
pub fn main_state(project: &Project, id: &GoalId) -> PathBuf {
    let is_home = project.state.ends_with(Path::new("batch/goals").join(project.goal_key(id)));
    project.state.ancestors().nth(if is_home { 3 } else { 0 }).unwrap_or(&project.state).into()
}

/// `home`, if a batch holds the goal's latest run and its branch is still there.
pub fn latest_home(project: &Project, place: &Place) -> Option<Project> {
    let home = Some(home(project, &place.id)).filter(|home| goal::journal_path(home, &place.id).exists())?;
    let state = |project| goal::read_journal(project, place).ok().map(|journal| journal.state);
    let batch = state(&home)?;
    let is_later = state(project).is_none_or(|own| own.last_activity < batch.last_activity);
    let exists = |branch: &String| {
        let reference = format!("refs/heads/{branch}");
        project
            .git
            .as_ref()
            .is_some_and(|git| git.common.join(&reference).is_file() || git.commit(&reference).is_some())
    };
    (is_later && batch.delivery.branch.as_ref().is_none_or(exists)).then_some(home)
}

/// Git's own locks fail instead of waiting, so those who fetch, switch or add a worktree take turns.
pub(super) fn take_turn(git: &Git) -> Result<File> {
    let path = git.common.join("visidog-turn");
    File::create(&path)
        .and_then(|file| file.lock().map(|()| file))
        .with_context(|| format!("cannot lock {}", path.display()))
}

impl Worktree {
    /// A checkout of HEAD with the goal's uncommitted files, or the worktree that an interrupted batch left.
    pub fn open(main: &Workspace, place: &Place, loan: &Loan) -> Result<Worktree> {
        let project = &main.project;
        let git = project.git.clone().context("there is no git repository")?;
        let home = home(project, &place.id);
        // Outside the main checkout, or cargo, node and pytest would find its files in a parent folder.
        let lasting = workspace::state_home()
            .filter(|folder| !folder.starts_with(&project.root) && fs::create_dir_all(folder).is_ok());
        let parent = lasting.unwrap_or_else(|| workspace::scratch_parent(project)).canonicalize()?;
        let parent = parent.join(format!(
            "{}{}",
            project.scratch_prefix().replace("visidog", "worktree"),
            project.goal_key(&place.id)
        ));
        let root = parent.join(project.root.file_name().unwrap_or("project".as_ref()));
        let dir: PathBuf = root.join(&project.prefix).components().collect();
        Lock::wait_until_free(&home.state);

        let mut worktree = Worktree { env: Vec::new(), git, root, dir, home };
        let is_there = Project::find(&worktree.root)
            .is_ok_and(|found| found.git.is_some_and(|git| git.common == worktree.git.common));
        if !is_there || !worktree.holds_work(place) {
            worktree.remove()?;
            worktree.add()?;
            let own = config::FILES
                .map(PathBuf::from)
                .into_iter()
                .chain([place.contract.clone(), Path::new("goals").join(&place.id)]);
            own.into_iter().try_for_each(|path| copy(&project.dir.join(&path), &worktree.dir.join(&path)))?;
        }
        let Environment { variables, mut isolation, .. } = workspace::supply(main, &parent, &worktree.root, loan)?;
        // The goal's runner commits to it.
        isolation.repository.clear();
        worktree.env = variables;
        worktree.env.push((crate::process::ISOLATION_VARIABLE.into(), serde_json::to_string(&isolation)?));
        let own = Project::find(&worktree.root)?.git.context("the new worktree is no repository")?;
        text::make_private_folder(&worktree.home.state)?;
        workspace::state::point(&own, &worktree.home.state)?;
        Ok(worktree)
    }

    fn add(&self) -> Result<()> {
        let root = self.root.to_string_lossy();
        take_turn(&self.git).and_then(|_turn| {
            self.git.output(&["worktree", "add", "--quiet", "--force", "--detach", "--no-checkout", &root, "HEAD"])
        })?;
        let own = Project::find(&self.root)?;
        own.git.as_ref().context("the new worktree is no repository")?.output(&["reset", "--quiet", "--hard"])?;
        Ok(())
    }

    /// Whether a session was cut off, or has changes that are in no commit.
    fn holds_work(&self, place: &Place) -> bool {
        self.journal(place).is_ok_and(|Journal { state, .. }| {
            state.session.is_some()
                || !state.delivery.left_out.is_empty()
                || state.delivery.committed.unwrap_or(state.baseline.tree) != state.tree
        })
    }

    fn journal(&self, place: &Place) -> Result<Journal> {
        goal::read_journal(&self.home, &Place { project: self.dir.clone(), ..place.clone() })
    }

    /// Removes the worktree once its branch has everything, so that a person can check the branch out.
    pub fn close(self, place: &Place) -> Result<()> {
        if self.holds_work(place) {
            return Ok(());
        }
        if self.journal(place).is_ok_and(|journal| journal.state.ended_by(Cause::Verified)) {
            // The snapshots are as large as the project, and there may be hundreds of goals.
            let _ = fs::remove_dir_all(self.home.state.join("store"));
            let _ = fs::remove_dir_all(self.home.state.join("saved"));
        }
        let _ = workspace::remove_all(&self.home.state.join("checkout"));
        self.remove()
    }

    fn remove(&self) -> Result<()> {
        if let Some(parent) = self.root.parent().filter(|parent| parent.exists()) {
            workspace::remove_all(parent).with_context(|| format!("cannot remove {}", parent.display()))?;
        }
        // This fails if git knows of no such worktree.
        let _turn = take_turn(&self.git)?;
        let _ = self.git.output(&["worktree", "remove", "--force", &self.root.to_string_lossy()]);
        Ok(())
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    match fs::read_dir(from) {
        Ok(entries) => entries.flatten().try_for_each(|entry| copy(&entry.path(), &to.join(entry.file_name()))),
        Err(_) => fs::read(from).map_or(Ok(()), |content| text::write_atomically(to, &content)),
    }
}
