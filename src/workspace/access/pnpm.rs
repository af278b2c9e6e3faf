//! Tells pnpm where its store is.
//!
//! Left alone, it tries to make a folder beside the store, among its global programs. When the sandbox refuses
//! that, it starts a second store in the project and rejects the `node_modules` that it made from the first.

use std::fs;
use std::path::{Path, PathBuf};

use super::places::{PNPM_HOME, locate};
use crate::workspace::{Project, disk};

/// pnpm reads the first up to version 10, and the second from version 11.
const VARIABLES: [&str; 2] = ["npm_config_store_dir", "pnpm_config_store_dir"];

/// The project's pnpm store. `None` unless the project uses pnpm, as npm warns of a variable that it doesn't know.
pub fn store(project: &Project) -> Option<PathBuf> {
    let subfolders = disk::entries(&project.dir).filter(disk::is_folder).map(|entry| entry.path());
    let mut candidates = [project.dir.clone(), project.root.clone()].into_iter().chain(subfolders);
    let package = candidates.find(|folder| uses_pnpm(folder))?;
    let configured = VARIABLES.iter().find_map(|name| locate(&format!("${name}")));
    configured.or_else(|| store_of_installed(&package)).or_else(|| Some(locate(PNPM_HOME)?.join("store")))
}

pub fn variables(project: &Project) -> Vec<(String, String)> {
    let Some(store) = store(project).filter(|store| store.is_dir()) else { return Vec::new() };
    VARIABLES.map(|name| (name.to_owned(), store.to_string_lossy().into_owned())).into()
}

fn uses_pnpm(folder: &Path) -> bool {
    ["pnpm-lock.yaml", "pnpm-workspace.yaml", "node_modules/.modules.yaml"]
        .iter()
        .any(|name| folder.join(name).exists())
        || fs::read_to_string(folder.join("package.json")).is_ok_and(|manifest| manifest.contains("\"pnpm"))
}

/// The store that the packages in `folder` were installed from.
fn store_of_installed(folder: &Path) -> Option<PathBuf> {
    let modules = fs::read_to_string(folder.join("node_modules/.modules.yaml")).ok()?;
    let line = modules.lines().find(|line| line.trim_start_matches([' ', '"']).starts_with("storeDir"))?;
    let (_, value) = line.split_once(':')?;
    let versioned = Path::new(value.trim_matches([' ', '"', '\'', ',']));
    let store = versioned.parent()?;
    // An agent can write that file, so only a path that looks like `…/store/v10` is made writable.
    let version = versioned.file_name()?.to_str()?.strip_prefix('v')?;
    let looks_like_store =
        store.to_string_lossy().contains("store") && version.parse::<u8>().is_ok() && versioned.join("files").is_dir();
    if looks_like_store { Some(store.to_owned()) } else { None }
}
