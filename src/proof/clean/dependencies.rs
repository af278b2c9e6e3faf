//! Where the clean checkout's dependencies come from: the work tree as it was before the work, or `setup`.

use std::path::{Path, PathBuf};

use crate::text;
use crate::workspace::{Dependency, Id, Loan, Workspace, is_virtualenv};

/// What the clean checkout may use besides the tree.
#[derive(Clone)]
pub struct Supplies<'a> {
    pub setup: Option<&'a str>,
    /// The dependency folders as they were before the work.
    pub dependencies: Vec<Dependency>,
    /// A snapshot of the ignored files as they were before the work.
    pub ignored: Id,
    /// Those of the files that it gets, and the virtualenvs that it gets in spite of `setup`. From the root.
    pub lent: Vec<PathBuf>,
}

pub struct Dependencies {
    pub loan: Loan,
    pub setup: Option<String>,
    /// Changed during the run, and so not lent.
    changed: Vec<String>,
    /// Differs if an earlier install can't serve, whatever the tree.
    pub key: String,
}

impl Dependencies {
    pub fn of(workspace: &Workspace, supplies: &Supplies) -> Dependencies {
        let project = &workspace.project;
        let mut lent = Vec::new();
        let mut changed = Vec::new();
        for folder in workspace.tree.dependency_folders() {
            if supplies.setup.is_some() && !supplies.lent.contains(&folder) {
                continue;
            }
            match supplies.dependencies.iter().find(|known| Path::new(&known.path) == folder) {
                Some(known) if known.is_unchanged(&project.root) => lent.push((folder, None)),
                // `setup` installs whatever the change has declared.
                Some(Dependency { noted: Some(time), .. }) if supplies.setup.is_some() => {
                    lent.push((folder, Some(*time)))
                }
                None if Dependency::is_empty(&project.root.join(&folder)) => {}
                _ => changed.push(folder),
            }
        }
        let fallback = || crate::bootstrap::fallback_setup(&project.dir);
        let setup = supplies.setup.map(String::from).or_else(|| (!changed.is_empty()).then(fallback).flatten());
        if setup.is_some() {
            lent.retain(|(folder, _)| changed.iter().all(|other| other.file_name() != folder.file_name()));
        }

        let folders: Vec<PathBuf> = lent.iter().map(|(folder, _)| folder.clone()).collect();
        let on_path = std::env::var_os("PATH").unwrap_or_default();
        // A folder's time changes when a program in it is installed or upgraded.
        let programs = std::env::split_paths(&on_path).filter(|folder| !folder.starts_with(&project.root));
        let programs: Vec<_> =
            programs.map(|folder| (folder.metadata().and_then(|it| it.modified()).ok(), folder)).collect();
        let for_setup = setup.as_ref().map(|setup| (setup, &project.prefix, &supplies.lent, supplies.ignored));
        let key =
            text::sha256(format!("{:?}", (&lent, Dependency::stamps(&project.root, &folders), programs, for_setup)));
        Dependencies {
            loan: Loan { dependencies: lent, runs_setup: setup.is_some(), ..Loan::default() },
            setup,
            changed: changed.iter().map(|folder| project.relative(folder)).collect(),
            key,
        }
    }

    pub fn remark(&self) -> String {
        if self.changed.is_empty() {
            return String::new();
        }
        format!(
            " What is installed in {} was changed during the run, so the clean checkout does not get it: put it back as it was, and declare any new dependency in the manifest.",
            text::list(&self.changed, 5)
        )
    }
}

impl Supplies<'_> {
    /// The virtualenvs that `setup` has to do without so far. It may install into one, or need its tools.
    pub fn unlent_virtualenvs(&self, workspace: &Workspace) -> Vec<PathBuf> {
        let known = self.dependencies.iter().map(|known| PathBuf::from(&known.path)).filter(|_| self.setup.is_some());
        known.filter(|it| !self.lent.contains(it) && is_virtualenv(&workspace.project.root.join(it))).collect()
    }
}
