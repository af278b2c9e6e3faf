//! What a copy gets besides its files: dependencies, and an environment that leads into it and not into the work tree.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::packages::Packages;
use super::python::{Python, is_virtualenv};
use super::redirect::Redirect;
use crate::process::{GIT_PLACES, Isolation, RUNNER_ONLY, WORK_TREE_VARIABLE};
use crate::workspace::access::places;
use crate::workspace::{Workspace, ignored};

const PYTHON_MANIFESTS: [&str; 4] = ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"];
/// Beside the copy: its virtualenv on top of a Python outside the project.
const OWN_PYTHON: &str = ".python";

/// What a copy gets from the work tree. Paths are from the root.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loan {
    /// Dependency folders. With a time, only what was in a virtualenv by then.
    pub dependencies: Vec<(PathBuf, Option<Timestamp>)>,
    pub ignored_files: Vec<PathBuf>,
    /// Not copied, but linked.
    pub links: Vec<PathBuf>,
    /// A setup command will install into the copy.
    pub runs_setup: bool,
}

impl Loan {
    /// For a copy that stands in for the work tree.
    pub fn of_everything(workspace: &Workspace, runs_setup: bool) -> Loan {
        let mut folders = workspace.tree.dependency_folders();
        folders.retain(|folder| !runs_setup || is_virtualenv(&workspace.project.root.join(folder)));
        Loan {
            dependencies: folders.into_iter().map(|folder| (folder, None)).collect(),
            ignored_files: ignored::lendable(workspace),
            links: Vec::new(),
            runs_setup,
        }
    }
}

/// What a command needs in order to use a copy instead of the work tree.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub variables: Vec<(String, String)>,
    pub isolation: Isolation,
    pub redirect: Redirect,
}

/// `root` is the copy, and `place` the folder around it. What the copy has already is left as it is.
pub fn supply(workspace: &Workspace, place: &Path, root: &Path, loan: &Loan) -> Result<Environment> {
    let project = &workspace.project;
    let caches = places::caches_in(&project.root).into_iter().filter_map(|cache| project.inside(&cache));
    let redirect = Redirect::new(&project.root, root, caches.chain(workspace.shared.iter().cloned()).collect());
    let is_missing = |path: &&PathBuf| root.join(path).symlink_metadata().is_err();
    let failed = |path: &Path| format!("cannot give {} to a copy of the project", path.display());

    for (folder, until) in loan.dependencies.iter().filter(|(folder, _)| is_missing(&folder)) {
        let original = project.root.join(folder);
        let own = root.join(folder);
        match Python::in_virtualenv(&original) {
            Some(python) => python.overlay(&own, &redirect, *until),
            None => Packages { work_tree: &project.root, redirect: &redirect }.copy(&original, &own),
        }
        .with_context(|| failed(folder))?;
    }
    for path in loan.links.iter().chain(&workspace.shared).filter(is_missing) {
        let link = root.join(path);
        fs::create_dir_all(link.parent().unwrap_or(root))
            .and_then(|()| std::os::unix::fs::symlink(project.root.join(path), link))
            .with_context(|| failed(path))?;
    }
    for path in loan.ignored_files.iter().filter(is_missing) {
        // One that is gone or unreadable stays absent, and a proof that needs it says so.
        let _ = copy_file(&project.root.join(path), &root.join(path));
    }

    let mut variables = redirected_variables(&redirect);
    variables.insert(WORK_TREE_VARIABLE.into(), project.dir.to_string_lossy().into_owned());
    // A shared build folder would be left with what was built from the original tests or the old code.
    if places::cargo_folders().iter().any(|folder| !folder.starts_with(&project.root)) {
        for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
            variables.insert(name.into(), place.join(".target").to_string_lossy().into_owned());
        }
    }
    let is_python = |folder: &Path| PYTHON_MANIFESTS.iter().any(|name| folder.join(name).exists());
    let outside =
        (is_python(&project.dir) || is_python(&project.root)).then(|| Python::outside(&project.root, &project.dir));
    if let Some(python) = outside.flatten().filter(|python| loan.runs_setup || python.leads_into(&redirect)) {
        let own = place.join(OWN_PYTHON);
        if !own.exists() {
            python.overlay(&own, &redirect, None).with_context(|| failed(&python.found_in))?;
        }
        activate(&python, &own, &mut variables);
    }

    let lent =
        loan.dependencies.iter().map(|(folder, _)| folder).chain(&loan.links).map(|path| project.root.join(path));
    let repository = project.git.iter().flat_map(|git| [git.dir.clone(), git.common.clone()]);
    let isolation = Isolation {
        work_tree: project.root.clone(),
        repository: repository.collect(),
        place: place.into(),
        lent: lent.collect(),
    };
    Ok(Environment { variables: variables.into_iter().collect(), isolation, redirect })
}

pub fn copy_file(from: &Path, to: &Path) -> Result<()> {
    let copied = fs::create_dir_all(to.parent().unwrap_or(to)).and_then(|()| fs::copy(from, to));
    copied.map(drop).with_context(|| format!("cannot copy {}", from.display()))
}

fn redirected_variables(redirect: &Redirect) -> BTreeMap<String, String> {
    // Jobs don't get the first two kinds. The rest stay what they are where the project is the home folder.
    let stays = |name: &str| {
        RUNNER_ONLY.contains(&name) || GIT_PLACES.contains(&name) || ["PWD", "HOME", "TMPDIR"].contains(&name)
    };
    let readable =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let changed = readable.filter(|(name, _)| !stays(name)).map(|(name, value)| (name, redirect.text(&value), value));
    changed.filter(|(_, new, old)| new != old).map(|(name, new, _)| (name, new)).collect()
}

/// Puts the copy's own virtualenv in the place of the one that it stands on.
fn activate(python: &Python, own: &Path, variables: &mut BTreeMap<String, String>) {
    let path = variables.get("PATH").map_or_else(|| std::env::var_os("PATH").unwrap_or_default(), Into::into);
    let mut folders: Vec<PathBuf> = std::env::split_paths(&path).collect();
    folders.insert(folders.iter().position(|folder| *folder == python.found_in).unwrap_or(0), own.join("bin"));
    variables.insert("PATH".into(), std::env::join_paths(folders).unwrap_or(path).to_string_lossy().into_owned());
    if std::env::var_os("VIRTUAL_ENV").is_some_and(|active| Some(Path::new(&active)) == python.virtualenv()) {
        variables.insert("VIRTUAL_ENV".into(), own.to_string_lossy().into_owned());
    }
}
