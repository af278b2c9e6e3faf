//! Tells pnpm where its store is.
//!
//! Left alone, it tries to make a folder beside the store, among its global programs. When the sandbox refuses
//! that, it starts a second store in the project and rejects the `node_modules` that it made from the first.

use std::fs;
use std::path::{Path, PathBuf};

use super::places::{PNPM_HOME, locate};
use crate::workspace::Project;

/// Up to version 10, and from version 11.
const VARIABLES: [&str; 2] = ["npm_config_store_dir", "pnpm_config_store_dir"];

/// `None` unless the project uses pnpm, as npm warns of a variable that it doesn't know.
pub fn store(project: &Project) -> Option<PathBuf> {
    let candidates = [project.dir.clone(), project.root.clone()].into_iter().chain(subfolders(&project.dir));
    let home = candidates.into_iter().find(|folder| uses_pnpm(folder))?;
    let chosen = VARIABLES.iter().find_map(|name| locate(&format!("${name}")));
    chosen.or_else(|| store_of_installed(&home)).or_else(|| Some(locate(PNPM_HOME)?.join("store")))
}

pub fn variables(project: &Project) -> Vec<(String, String)> {
    let Some(store) = store(project).filter(|store| store.is_dir()) else { return Vec::new() };
    VARIABLES.map(|name| (name.to_owned(), store.to_string_lossy().into_owned())).into()
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

fn uses_pnpm(folder: &Path) -> bool {
    ["pnpm-lock.yaml", "pnpm-workspace.yaml", "node_modules/.modules.yaml"]
        .iter()
        .any(|name| folder.join(name).exists())
        || fs::read_to_string(folder.join("package.json")).is_ok_and(|manifest| manifest.contains("\"pnpm"))
}

fn store_of_installed(folder: &Path) -> Option<PathBuf> {
    let notes = fs::read_to_string(folder.join("node_modules/.modules.yaml")).ok()?;
    let (_, value) =
        notes.lines().find(|line| line.trim_start_matches([' ', '"']).starts_with("storeDir"))?.split_once(':')?;
    let versioned = Path::new(value.trim_matches([' ', '"', '\'', ',']));
    // An agent can write that file, and must not open any folder that it likes with it.
    let is_version = |name: &str| name.strip_prefix('v').is_some_and(|number| number.parse::<u8>().is_ok());
    let store = versioned.parent().filter(|store| store.to_string_lossy().contains("store"))?;
    (is_version(versioned.file_name()?.to_str()?) && versioned.join("files").is_dir()).then(|| store.to_owned())
}
