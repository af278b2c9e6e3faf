//! What the jobs of a project may write, read and push to.

pub mod places;
mod pnpm;
mod pushes;

use std::fs;
use std::path::{Path, PathBuf};

use super::disk;
use super::project::Project;
use super::state::state_home;
use crate::config::SandboxSettings;
use crate::process::{Isolation, Sandbox};
use places::locate;

/// The sandbox of a worker, proof, fixer or hook, unless it is off or the system has none.
pub fn sandbox(project: &Project, keys: &SandboxSettings) -> Option<Sandbox> {
    if !keys.enabled || Sandbox::mechanism().is_none() {
        return None;
    }
    let mut sandbox = Sandbox::default();
    sandbox.allow_writing(project.own_folders());
    sandbox.allow_writing(system_folders(project));
    sandbox.allow_writing(places::CACHES.iter().flat_map(|cache| cache.prepare(&project.dir)));
    let moved_caches = places::moved_caches().into_iter().chain(places::cargo_folders()).chain(pnpm::store(project));
    for folder in moved_caches {
        // Only a folder that exists can be granted.
        let _ = fs::create_dir_all(&folder);
        sandbox.allow_writing([folder]);
    }
    for spelling in &keys.writable {
        let path = configured(project, spelling);
        make_if_missing(&path, spelling, &project.root);
        sandbox.allow_writing([path]);
    }

    sandbox.hide(places::KEY_STORES.iter().filter_map(|store| locate(store)));
    sandbox.hide(state_home().into_iter().chain([project.state.clone()]));
    // A batch's worktree lies inside the state folder.
    sandbox.allow_reading(project.own_folders());
    sandbox.allow_reading(places::SSH_SETTINGS.iter().filter_map(|file| locate(file)));
    sandbox.allow_reading(public_keys());
    sandbox.allow_reading(keys.readable.iter().map(|spelling| configured(project, spelling)));
    Some(match Isolation::of_batch() {
        Some(isolation) => isolation.confine(&sandbox),
        None => sandbox,
    })
}

/// The paths in `sandbox.readable` that a copy gets a link to, relative to the root. Those are the ones inside the
/// work tree, and those beside it that are given as `../NAME`.
pub fn linked_paths(project: &Project, keys: &SandboxSettings) -> Vec<PathBuf> {
    let mut shared = Vec::new();
    for spelling in &keys.readable {
        let path: PathBuf = configured(project, spelling).components().collect();
        let Some(relative) = project.relative_to_root(&path) else { continue };
        let goes_further_up = relative == Path::new("..") || relative.iter().skip(1).any(|name| name == "..");
        if path.exists() && !goes_further_up {
            shared.push(relative);
        }
    }
    shared
}

/// The variables that every worker, proof, fixer and hook gets.
pub fn environment(project: &Project, sandbox: Option<&Sandbox>) -> Vec<(String, String)> {
    let mut variables = crate::process::git_variables(&git_settings(project, sandbox));
    if sandbox.is_some() {
        variables.extend(pnpm::variables(project));
    }
    variables
}

fn git_settings(project: &Project, sandbox: Option<&Sandbox>) -> Vec<(String, String)> {
    let Some(git) = &project.git else { return Vec::new() };
    let mut settings = pushes::settings(git, sandbox);
    if sandbox.is_some() {
        // With the keys hidden, a user who signs everything would see each test's `git commit` fail.
        settings.extend(git.enabled_signing_settings().into_iter().map(|key| (key, "false".to_owned())));
    }
    settings
}

/// Resolves a path from the config, which is absolute, starts with `~`, or is relative to the project's folder.
pub(super) fn configured(project: &Project, spelling: &str) -> PathBuf {
    match (Path::new(spelling).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => project.dir.join(spelling),
    }
}

/// The tests that a holdout's commands name in the holdout's own folder. Programs there, such as their interpreter,
/// don't count.
pub fn holdout_tests<'a>(holdout: &Path, commands: impl Iterator<Item = &'a str>, project: &Project) -> Vec<PathBuf> {
    let Some(folder) = holdout.parent().and_then(|folder| folder.canonicalize().ok()) else { return Vec::new() };
    let words = commands.flat_map(|command| shlex::split(command).unwrap_or_default());
    let paths = words.filter_map(|word| configured(project, word.trim_end_matches(';')).canonicalize().ok());
    let is_test = |path: &PathBuf| {
        let is_project = path.starts_with(&project.root) || project.root.starts_with(path);
        let is_tool = path.parent().is_some_and(|above| above.ends_with("bin")) || path.starts_with("/dev");
        let is_shared =
            std::env::home_dir().into_iter().chain([std::env::temp_dir()]).any(|shared| shared.starts_with(path));
        path.starts_with(&folder) && !is_project && !is_tool && !is_shared
    };
    paths.filter(is_test).collect()
}

/// What is enforced, in a line for `check` and the receipt.
pub fn describe(keys: &SandboxSettings) -> String {
    if !keys.enabled {
        return "none: sandbox.enabled is false".into();
    }
    let Some(mechanism) = Sandbox::mechanism() else {
        return "none: this system has neither Landlock (Linux 5.19 or later) nor sandbox-exec".into();
    };
    let mut line = format!("{mechanism}: writes only to the project, temporary folders, caches and the agent's state");
    for (access, paths) in [("writable", &keys.writable), ("readable", &keys.readable)] {
        if !paths.is_empty() {
            line += &format!("; also {access}: {}", paths.join(", "));
        }
    }
    line
}

/// What a worker is told about the sandbox, so that it spends no turn finding out.
pub fn worker_instructions(keys: &SandboxSettings) -> String {
    let also_writable =
        if keys.writable.is_empty() { String::new() } else { format!(", and to {}", keys.writable.join(", ")) };
    format!(
        "Write only to the project, temporary folders and package caches{also_writable}. Install nothing globally: declare a dependency \
        in the manifest, and install it inside the project, as in its .venv or node_modules. Keys such as ~/.ssh are closed to you, \
        and you cannot push. If you must write or read elsewhere, report `blocked` with the path, which a person can add to \
        `sandbox.writable` or `sandbox.readable`."
    )
}

fn system_folders(project: &Project) -> Vec<PathBuf> {
    let mut folders = vec![std::env::temp_dir(), "/tmp".into(), "/dev".into()];
    folders.extend(locate("$XDG_RUNTIME_DIR"));
    // /var/tmp must stay closed if the state lies there, as it does when the home folder is read-only.
    if !Path::new("/var/tmp").canonicalize().is_ok_and(|folder| project.state.starts_with(folder)) {
        folders.push("/var/tmp".into());
    }
    // Browsers and `unshare` write to their own entries in /proc. Root could change the kernel's settings there too.
    if !rustix::process::geteuid().is_root() {
        folders.push("/proc".into());
    }
    if cfg!(target_os = "macos") {
        // A keychain query locks a file in the first, and Apple's tools use the second whatever TMPDIR says.
        for name in ["DARWIN_USER_CACHE_DIR", "DARWIN_USER_TEMP_DIR"] {
            folders.extend(duct::cmd("/usr/bin/getconf", [name]).stderr_null().read().map(PathBuf::from));
        }
    }
    folders
}

fn public_keys() -> Vec<PathBuf> {
    let Some(folder) = locate("~/.ssh") else { return Vec::new() };
    let files = disk::entries(&folder).map(|entry| entry.path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "pub")).collect()
}

/// Creates a writable path outside the work tree, since only what exists can be granted. A name with an extension
/// becomes a file, and any other a folder.
fn make_if_missing(path: &Path, spelling: &str, work_tree: &Path) {
    let Some(present) = path.ancestors().find_map(|above| above.canonicalize().ok()) else { return };
    if path.exists() || present.starts_with(work_tree) {
        return;
    }
    let _ = match path.parent() {
        Some(parent) if path.extension().is_some() && !spelling.ends_with('/') => {
            fs::create_dir_all(parent).and_then(|()| fs::File::create_new(path).map(drop))
        }
        _ => fs::create_dir_all(path),
    };
}
