//! Backs up the user's repository: the git directory as a whole, and its settings, hooks and refs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::by_path;
use super::files::{FileStatus, SavedFile, settled_stamp};
use super::mirror::{self, ExtraObjects};
use super::moment::Moment;
use super::refs::SavedRefs;
use super::restorer::Restorer;
use crate::file_io::TEMP_PREFIX;
use crate::workspace::state::location::POINTER;
use crate::workspace::{Git, ObjectId, disk, remove_all};

/// Agents' own programs append lines to this file, which is allowed because it loses nothing.
const EXCLUDES: &str = "info/exclude";

#[derive(Serialize, Deserialize)]
pub struct SavedRepository {
    /// The config and the hooks, by path from the shared git directory.
    #[serde(with = "by_path")]
    settings: BTreeMap<PathBuf, SavedFile>,
    /// In a linked worktree or a submodule, `.git` is only a file that says where the repository is.
    link: Option<SavedFile>,
    refs: SavedRefs,
    /// Whether the whole git directory has a copy.
    is_mirrored: bool,
    /// What [`stamps`] gave at the last comparison. While that stays the same, git need not be asked.
    #[serde(skip)]
    stamps: Option<Vec<u64>>,
}

impl SavedRepository {
    pub fn save(restorer: &mut Restorer, git: &Git, foreign_refs: Option<&str>) -> SavedRepository {
        let dot_git = git.root.join(".git");
        let stamps = stamps(git);
        let mut repository = SavedRepository {
            settings: save_settings(restorer, git),
            link: if dot_git.is_file() { SavedFile::save(restorer.store, &dot_git).ok() } else { None },
            // Git refuses another user's repository, as in a container. An agent's git can't move refs then either.
            refs: SavedRefs::read(git, foreign_refs).unwrap_or_default(),
            is_mirrored: dot_git.symlink_metadata().is_ok_and(|found| found.is_dir()) && dot_git.join(POINTER).exists(),
            stamps,
        };
        repository.update_mirror(restorer, git, ExtraObjects::Remove);
        repository
    }

    /// The objects in the store that this backup needs.
    pub fn contents(&self) -> impl Iterator<Item = ObjectId> {
        self.settings.values().chain(&self.link).map(|file| file.content)
    }

    /// Restores what the run has damaged. Returns whether this record may have changed.
    pub fn check(&mut self, restorer: &mut Restorer, git: &Git) -> bool {
        let stamps = stamps(git);
        if stamps.is_some() && stamps == self.stamps && !restorer.moment.is_last() {
            return false;
        }
        self.stamps = stamps;
        let dot_git = git.root.join(".git");
        // An agent's `git init` makes a repository without the pointer.
        let is_whole = [POINTER, "HEAD", "objects", "refs"].iter().all(|name| git.dir.join(name).exists());
        if self.is_mirrored && !is_whole {
            if restorer.moment.changed_after_crash(&dot_git.join("description")) {
                // The user has put another repository here since, to which nothing of the old one applies.
                return false;
            }
            if let Err(error) = restore_whole(restorer, &dot_git) {
                restorer.report.failed.push(format!(".git, whose copy is {} ({error:#})", restorer.mirror().display()));
                return false;
            }
        }
        self.check_link(restorer);
        if !git.dir.join("HEAD").exists() {
            restorer.report.failed.push(".git, which had no copy".into());
            return false;
        }
        self.check_settings(restorer, git);
        if self.is_mirrored && git.resolve_commit("HEAD").ok().flatten().is_none() {
            // Git lists no ref while one leads to a missing object.
            let _ = mirror::restore_objects(&restorer.mirror(), &git.common_dir);
        }
        // If git can't list them, it couldn't when they were saved either.
        let _ = self.refs.check(restorer, git);
        self.update_mirror(restorer, git, ExtraObjects::Keep);
        true
    }

    pub fn is_linked(&self) -> bool {
        self.link.is_some()
    }

    /// Restores the `.git` file of a linked worktree or a submodule.
    pub fn check_link(&self, restorer: &mut Restorer) {
        let Some(link) = &self.link else { return };
        let dot_git = restorer.root().join(".git");
        if link.status(restorer.store, &dot_git).ok() != Some(FileStatus::Same)
            && !restorer.moment.is_change_by_user(&dot_git)
        {
            restorer.restore(link, &dot_git);
        }
    }

    fn check_settings(&mut self, restorer: &mut Restorer, git: &Git) {
        if restorer.moment == Moment::AfterReadOnlyTurn {
            self.settings = save_settings(restorer, git);
            return;
        }
        for (name, saved) in &self.settings {
            let path = git.common_dir.join(name);
            let is_intact = match saved.status(restorer.store, &path) {
                Ok(FileStatus::Same) => true,
                Ok(FileStatus::Appended) => name == Path::new(EXCLUDES),
                _ => false,
            };
            if !is_intact && !restorer.moment.changed_after_crash(&path) {
                restorer.restore(saved, &path);
            }
        }
        for name in setting_files(git).into_iter().filter(|name| !self.settings.contains_key(name)) {
            let path = git.common_dir.join(name);
            if !path.ends_with(EXCLUDES) && !restorer.moment.changed_after_crash(&path) {
                restorer.remove(&path);
            }
        }
    }

    fn update_mirror(&mut self, restorer: &mut Restorer, git: &Git, extra_objects: ExtraObjects) {
        if !self.is_mirrored {
            return;
        }
        // Missing loose objects are no loss if `git gc` has only packed them.
        let is_intact = || git.output(&["rev-list", "--objects", "--all", "--indexed-objects", "--quiet"]).is_ok();
        match mirror::update(&git.common_dir, &restorer.mirror(), extra_objects) {
            Ok(has_extra_objects) if has_extra_objects && !is_intact() => {
                let result = mirror::restore_objects(&restorer.mirror(), &git.common_dir);
                restorer.record(&git.common_dir.join("objects"), result.map_err(Into::into));
            }
            Ok(_) => {}
            Err(error) => {
                self.is_mirrored = false;
                let _ = remove_all(&restorer.mirror());
                restorer
                    .warnings
                    .push(format!("No copy of .git is kept, so it cannot be put back if it is deleted: {error}"));
            }
        }
    }
}

fn restore_whole(restorer: &mut Restorer, dot_git: &Path) -> Result<()> {
    if dot_git.symlink_metadata().is_ok() {
        restorer.set_aside(dot_git)?;
    }
    // It has another name until it is complete, so that after a crash the next runner restores it again.
    let unfinished = dot_git.with_file_name(format!("{}git", TEMP_PREFIX));
    mirror::restore(&restorer.mirror(), &unfinished)?;
    fs::rename(&unfinished, dot_git)?;
    restorer.report.restored.push(".git".into());
    Ok(())
}

fn save_settings(restorer: &Restorer, git: &Git) -> BTreeMap<PathBuf, SavedFile> {
    let save =
        |name: PathBuf| SavedFile::save(restorer.store, &git.common_dir.join(&name)).ok().map(|file| (name, file));
    setting_files(git).into_iter().filter_map(save).collect()
}

/// The config, the attributes, the excludes and the hooks, relative to the shared git directory.
fn setting_files(git: &Git) -> Vec<PathBuf> {
    let mut files = Vec::from(["config", "info/attributes", EXCLUDES].map(|name| git.common_dir.join(name)));
    let mut folders = vec![git.common_dir.join("hooks")];
    while let Some(folder) = folders.pop() {
        // A link to a folder of the work tree is saved as the link. What it leads to is the run's to change.
        if folder.is_symlink() {
            files.push(folder);
            continue;
        }
        for entry in disk::entries(&folder) {
            if disk::is_folder(&entry) {
                folders.push(entry.path());
            } else if entry.path().extension().is_none_or(|end| end != "sample") {
                files.push(entry.path());
            }
        }
    }
    files.retain(|file| file.is_symlink() || fs::File::open(file).is_ok());
    files.iter().filter_map(|file| file.strip_prefix(&git.common_dir).ok()).map(Path::to_owned).collect()
}

/// The stamps of everything that git touches when it changes a ref or a setting. Git changes a ref by renaming a
/// file, which shows in the stamp of its folder. `None` if any of them is too new to be relied on.
fn stamps(git: &Git) -> Option<Vec<u64>> {
    let mut paths = vec![git.dir.join(POINTER), git.dir.join("HEAD"), git.common_dir.join("objects")];
    let optional = ["hooks", "objects/pack", "packed-refs", "reftable"].map(|name| git.common_dir.join(name));
    paths.extend(optional.into_iter().filter(|path| path.exists()));
    let dot_git = git.root.join(".git");
    if git.dir != dot_git {
        paths.push(dot_git);
    }
    paths.extend(setting_files(git).into_iter().map(|name| git.common_dir.join(name)));
    let mut folders = vec![git.common_dir.join("refs")];
    while let Some(folder) = folders.pop() {
        folders.extend(disk::entries(&folder).filter(disk::is_folder).map(|entry| entry.path()));
        paths.push(folder);
    }
    paths.iter().map(|path| settled_stamp(path)).collect()
}
