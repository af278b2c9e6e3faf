//! Gives a copy what it needs besides its files: dependencies, and variables that lead into it and not into the work
//! tree.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::packages::PackageCopier;
use super::python::{Python, is_virtualenv};
use super::redirect::Redirect;
use crate::process::{GIT_LOCATION_VARIABLES, Isolation, RUNNER_ONLY, WORK_TREE_VARIABLE};
use crate::workspace::access::places;
use crate::workspace::{Workspace, ignored};

const PYTHON_MANIFESTS: [&str; 4] = ["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"];
/// This folder beside the copy holds its virtualenv, if that is made on top of a Python outside the project.
const OVERLAY_FOLDER: &str = ".python";

/// What a copy gets from the work tree besides a snapshot's files. Paths are relative to the root.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CopyPlan {
    /// The folders of installed packages. If a virtualenv has a time, the copy gets only what it held by then.
    pub dependencies: Vec<(PathBuf, Option<Timestamp>)>,
    pub ignored_files: Vec<PathBuf>,
    /// These are linked instead of copied.
    pub links: Vec<PathBuf>,
    /// Whether a setup command will install into the copy.
    pub runs_setup: bool,
}

impl CopyPlan {
    /// Every dependency folder and every copyable ignored file, for a copy that stands in for the work tree. If a
    /// `setup` command will run there, it installs the dependencies, so only virtualenvs are taken.
    pub fn everything(workspace: &Workspace, setup: Option<&str>) -> CopyPlan {
        let runs_setup = setup.is_some();
        let mut folders = workspace.tree.dependency_folders();
        folders.retain(|folder| !runs_setup || is_virtualenv(&workspace.project.root.join(folder)));
        CopyPlan {
            dependencies: folders.into_iter().map(|folder| (folder, None)).collect(),
            ignored_files: ignored::copyable(workspace),
            links: Vec::new(),
            runs_setup,
        }
    }
}

/// What a command needs in order to use a copy instead of the work tree.
#[derive(Clone, Debug, Default)]
pub struct CheckoutEnvironment {
    pub variables: Vec<(String, String)>,
    pub isolation: Isolation,
    pub redirect: Redirect,
}

/// Carries out `plan` for the copy at `root`, which lies in `container`. What the copy has already stays as it is.
pub fn prepare_copy(
    workspace: &Workspace,
    container: &Path,
    root: &Path,
    plan: &CopyPlan,
) -> Result<CheckoutEnvironment> {
    let project = &workspace.project;
    let caches = places::caches_in(&project.root).into_iter().filter_map(|cache| project.relative_to_root(&cache));
    let redirect = Redirect::new(&project.root, root, caches.chain(workspace.linked_paths.iter().cloned()).collect());
    add_files(workspace, root, plan, &redirect)?;

    let mut variables = redirected_variables(&redirect);
    variables.insert(WORK_TREE_VARIABLE.into(), project.dir.to_string_lossy().into_owned());
    // A shared build folder would be left with what was built from the original tests or the old code.
    if places::cargo_folders().iter().any(|folder| !folder.starts_with(&project.root)) {
        for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
            variables.insert(name.into(), container.join(".target").to_string_lossy().into_owned());
        }
    }
    if (is_python_project(&project.dir) || is_python_project(&project.root))
        && let Some(python) = Python::outside(&project.root, &project.dir)
        && (plan.runs_setup || python.imports_from_work_tree(&redirect))
    {
        let overlay = container.join(OVERLAY_FOLDER);
        if !overlay.exists() {
            python.overlay(&overlay, &redirect, None).with_context(|| cannot_supply(&python.found_in))?;
        }
        activate(&python, &overlay, &mut variables);
    }

    let shared = plan.dependencies.iter().map(|(folder, _)| folder).chain(&plan.links);
    let isolation = Isolation {
        work_tree: project.root.clone(),
        repository: project.git.iter().flat_map(|git| [git.dir.clone(), git.common_dir.clone()]).collect(),
        container: container.into(),
        shared: shared.map(|path| project.root.join(path)).collect(),
    };
    Ok(CheckoutEnvironment { variables: variables.into_iter().collect(), isolation, redirect })
}

fn add_files(workspace: &Workspace, root: &Path, plan: &CopyPlan, redirect: &Redirect) -> Result<()> {
    let work_tree = &workspace.project.root;
    let is_missing = |path: &&PathBuf| root.join(path).symlink_metadata().is_err();
    for (folder, until) in plan.dependencies.iter().filter(|(folder, _)| is_missing(&folder)) {
        let original = work_tree.join(folder);
        let copy = root.join(folder);
        let copied = match Python::in_virtualenv(&original) {
            Some(python) => python.overlay(&copy, redirect, *until),
            None => PackageCopier { work_tree, redirect }.copy(&original, &copy),
        };
        copied.with_context(|| cannot_supply(folder))?;
    }
    for path in plan.links.iter().chain(&workspace.linked_paths).filter(is_missing) {
        let link = root.join(path);
        fs::create_dir_all(link.parent().unwrap_or(root))
            .and_then(|()| std::os::unix::fs::symlink(work_tree.join(path), link))
            .with_context(|| cannot_supply(path))?;
    }
    for path in plan.ignored_files.iter().filter(is_missing) {
        // A file that is gone or unreadable stays absent, and a proof that needs it says so.
        let _ = copy_file(&work_tree.join(path), &root.join(path));
    }
    Ok(())
}

fn cannot_supply(path: &Path) -> String {
    format!("cannot give {} to a copy of the project", path.display())
}

fn is_python_project(folder: &Path) -> bool {
    PYTHON_MANIFESTS.iter().any(|name| folder.join(name).exists())
}

pub fn copy_file(from: &Path, to: &Path) -> Result<()> {
    let copied = fs::create_dir_all(to.parent().unwrap_or(to)).and_then(|()| fs::copy(from, to));
    copied.map(drop).with_context(|| format!("cannot copy {}", from.display()))
}

/// The runner's variables that mention the work tree, rewritten to mention the copy.
fn redirected_variables(redirect: &Redirect) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (name, value) in std::env::vars_os() {
        let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) else { continue };
        let is_withheld = RUNNER_ONLY.contains(&name.as_str()) || GIT_LOCATION_VARIABLES.contains(&name.as_str());
        // These must not move into the copy even if the project is the home folder.
        if is_withheld || ["PWD", "HOME", "TMPDIR"].contains(&name.as_str()) {
            continue;
        }
        let redirected = redirect.text(&value);
        if redirected != value {
            variables.insert(name, redirected);
        }
    }
    variables
}

/// Puts the copy's virtualenv on PATH, just before the Python that it was made from.
fn activate(python: &Python, overlay: &Path, variables: &mut BTreeMap<String, String>) {
    let path = variables.get("PATH").map_or_else(|| std::env::var_os("PATH").unwrap_or_default(), Into::into);
    let mut folders: Vec<PathBuf> = std::env::split_paths(&path).collect();
    folders.insert(folders.iter().position(|folder| *folder == python.found_in).unwrap_or(0), overlay.join("bin"));
    variables.insert("PATH".into(), std::env::join_paths(folders).unwrap_or(path).to_string_lossy().into_owned());
    if std::env::var_os("VIRTUAL_ENV").is_some_and(|active| Some(Path::new(&active)) == python.virtualenv()) {
        variables.insert("VIRTUAL_ENV".into(), overlay.to_string_lossy().into_owned());
    }
}
