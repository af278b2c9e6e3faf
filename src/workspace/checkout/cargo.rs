//! Decides what a copy may keep of Cargo's output. Other build tools keep their dependencies in a cache of their own.

use std::collections::BTreeSet;
use std::fs;
use std::io::Result;
use std::path::{Path, PathBuf};

use crate::workspace::remove_all;

/// Cargo writes this file at the top of its target folder.
const MARKER: &str = ".rustc_info.json";
/// Cargo checks what is in these folders before it uses it. A stale program beside them could be run unchecked.
const CHECKED_FOLDERS: [&str; 4] = [".fingerprint", "build", "deps", "incremental"];
/// How deep a profile's folder may lie, as in `target/TRIPLE/debug`.
const MAX_PROFILE_DEPTH: usize = 3;

pub fn is_cargo_target(folder: &Path) -> bool {
    !folder.is_symlink() && folder.join(MARKER).is_file()
}

/// The names of the packages that hold any of `paths`.
pub fn packages_containing<'a>(root: &Path, paths: impl Iterator<Item = &'a PathBuf>) -> BTreeSet<String> {
    let folders: BTreeSet<&Path> =
        paths.flat_map(|path| path.ancestors().skip(1).take_while(|folder| folder.starts_with(root))).collect();
    let name = |folder: &Path| {
        let manifest: toml_edit::DocumentMut = fs::read_to_string(folder.join("Cargo.toml")).ok()?.parse().ok()?;
        Some(manifest.get("package")?.get("name")?.as_str()?.to_owned())
    };
    folders.into_iter().filter_map(name).collect()
}

/// Removes all but the compiled dependencies from a target folder. Cargo never empties a build script's output folder,
/// so those of `stale_packages` are removed too.
pub fn keep_only_compiled(target: &Path, stale_packages: &BTreeSet<String>) -> Result<()> {
    prune(target, stale_packages, MAX_PROFILE_DEPTH)
}

fn prune(folder: &Path, stale_packages: &BTreeSet<String>, depth: usize) -> Result<()> {
    let is_profile = folder.join("build").is_dir() && folder.join(".cargo-lock").exists();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name();
        let path = entry.path();
        if name == MARKER || name == "CACHEDIR.TAG" || name == ".cargo-lock" {
            continue;
        }
        if is_profile && CHECKED_FOLDERS.iter().any(|checked| name == *checked) {
            continue;
        }
        if !is_profile && depth > 0 && entry.file_type()?.is_dir() {
            prune(&path, stale_packages, depth - 1)?;
            // This fails, as it should, if the folder still holds a profile.
            let _ = fs::remove_dir(&path);
        } else {
            remove_all(&path)?;
        }
    }
    if is_profile {
        remove_build_script_output(folder, stale_packages)?;
    }
    Ok(())
}

fn remove_build_script_output(profile: &Path, packages: &BTreeSet<String>) -> Result<()> {
    for entry in fs::read_dir(profile.join("build")).into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.rsplit_once('-').is_some_and(|(package, _hash)| packages.contains(package)) {
            remove_all(&entry.path())?;
            remove_all(&profile.join(".fingerprint").join(name))?;
        }
    }
    Ok(())
}
