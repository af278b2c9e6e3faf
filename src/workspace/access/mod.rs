//! What the jobs of a project may write, read and push to.

pub mod places;
mod pnpm;
mod pushes;

use std::fs;
use std::path::{Path, PathBuf};

use super::{Project, state_home};
use crate::config::SandboxKeys;
use crate::process::{Isolation, Sandbox};
use places::locate;

/// The sandbox of a worker, proof, fixer or hook, unless it is off or the system has none.
pub fn sandbox(project: &Project, keys: &SandboxKeys) -> Option<Sandbox> {
    if !keys.enabled || Sandbox::mechanism().is_none() {
        return None;
    }
    let mut sandbox = Sandbox::default();
    sandbox.allow_writing(project.own_folders());
    sandbox.allow_writing(system_folders(project));
    sandbox.allow_writing(places::CACHES.iter().flat_map(|cache| cache.prepare(&project.dir)));
    let moved_caches = places::moved_caches().into_iter().chain(places::cargo_folders()).chain(pnpm::store(project));
    sandbox.allow_writing(moved_caches.inspect(|folder| drop(fs::create_dir_all(folder))));
    for written in &keys.writable {
        let path = configured(project, written);
        make_if_missing(&path, written, &project.root);
        sandbox.allow_writing([path]);
    }

    sandbox.hide(places::KEY_STORES.iter().filter_map(|store| locate(store)));
    sandbox.hide(state_home().into_iter().chain([project.state.clone()]));
    // A batch's worktree lies among the state.
    sandbox.allow_reading(project.own_folders());
    sandbox.allow_reading(places::BESIDE_KEYS.iter().filter_map(|file| locate(file)));
    sandbox.allow_reading(public_keys());
    sandbox.allow_reading(keys.readable.iter().map(|written| configured(project, written)));
    Some(match Isolation::of_batch() {
        Some(isolation) => isolation.confine(&sandbox),
        None => sandbox,
    })
}

/// What `sandbox.readable` names inside the work tree, or beside it as `../NAME`, from the root.
pub fn shared(project: &Project, keys: &SandboxKeys) -> Vec<PathBuf> {
    let paths = keys.readable.iter().map(|written| configured(project, written).components().collect::<PathBuf>());
    let is_near = |path: &PathBuf| path.iter().skip(1).all(|name| name != "..") && path != Path::new("..");
    paths.filter(|path| path.exists()).filter_map(|path| project.inside(&path)).filter(is_near).collect()
}

/// The variables that each of those jobs gets.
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
        settings.extend(git.signed_by_default().into_iter().map(|key| (key, "false".to_owned())));
    }
    settings
}

/// A path as the config gives it: absolute, from `~`, or from the project's folder.
pub fn configured(project: &Project, written: &str) -> PathBuf {
    match (Path::new(written).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => project.dir.join(written),
    }
}

/// The tests that a holdout's commands name in the holdout's own folder, where their interpreter may lie too.
pub fn named_beside<'a>(holdout: &Path, commands: impl Iterator<Item = &'a str>, project: &Project) -> Vec<PathBuf> {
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
pub fn describe(keys: &SandboxKeys) -> String {
    match Sandbox::mechanism() {
        _ if !keys.enabled => "none: sandbox.enabled is false".into(),
        None => "none: this system has neither Landlock (Linux 5.19 or later) nor sandbox-exec".into(),
        Some(mechanism) => {
            let mut line =
                format!("{mechanism}: writes only to the project, temporary folders, caches and the agent's state");
            for (what, paths) in [("writable", &keys.writable), ("readable", &keys.readable)] {
                if !paths.is_empty() {
                    line += &format!("; also {what}: {}", paths.join(", "));
                }
            }
            line
        }
    }
}

/// What a worker is told, so that it spends no turn finding out.
pub fn advice(keys: &SandboxKeys) -> String {
    let further =
        if keys.writable.is_empty() { String::new() } else { format!(", and to {}", keys.writable.join(", ")) };
    format!(
        "Write only to the project, temporary folders and package caches{further}. Install nothing globally: declare a dependency \
        in the manifest, and install it inside the project, as in its .venv or node_modules. Keys such as ~/.ssh are closed to you, \
        and you cannot push. If you must write or read elsewhere, report `blocked` with the path, which a person can add to \
        `sandbox.writable` or `sandbox.readable`."
    )
}

fn system_folders(project: &Project) -> Vec<PathBuf> {
    let mut folders = vec![std::env::temp_dir(), "/tmp".into(), "/dev".into()];
    folders.extend(locate("$XDG_RUNTIME_DIR"));
    // The state goes there when the home folder is read-only.
    if !Path::new("/var/tmp").canonicalize().is_ok_and(|folder| project.state.starts_with(folder)) {
        folders.push("/var/tmp".into());
    }
    // Browsers and `unshare` write to their own entries. Root could also change the kernel's settings.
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
    let entries = locate("~/.ssh").and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == "pub")).collect()
}

/// Only what exists can be granted. A name with an extension is taken for a file's.
fn make_if_missing(path: &Path, written: &str, work_tree: &Path) {
    let Some(present) = path.ancestors().find_map(|above| above.canonicalize().ok()) else { return };
    if path.exists() || present.starts_with(work_tree) {
        return;
    }
    let _ = match path.parent() {
        Some(parent) if path.extension().is_some() && !written.ends_with('/') => {
            fs::create_dir_all(parent).and_then(|()| fs::File::create_new(path).map(drop))
        }
        _ => fs::create_dir_all(path),
    };
}
