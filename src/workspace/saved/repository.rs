//! The person's repository: that it is there, and its settings, hooks and refs.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::files::{Fate, SavedFile, by_path, settled_stamp};
use super::mirror::{self, Dropped};
use super::refs::Refs;
use super::{Context, Moment};
use crate::workspace::state::POINTER;
use crate::workspace::{Git, remove_all};

/// Agents' own programs add lines to it, which takes nothing away.
const EXCLUDES: &str = "info/exclude";

#[derive(Serialize, Deserialize)]
pub struct Repository {
    /// The config and the hooks, by path from the shared git directory.
    #[serde(with = "by_path")]
    settings: BTreeMap<PathBuf, SavedFile>,
    /// In a linked worktree or a submodule, `.git` is only a file that says where the repository is.
    link: Option<SavedFile>,
    refs: Refs,
    /// Whether the whole git directory has a copy.
    is_mirrored: bool,
    /// Of the places that git changes with any ref or setting, when they were last compared.
    #[serde(skip)]
    stamps: Option<Vec<u64>>,
}

impl Repository {
    pub fn save(context: &mut Context, git: &Git, others: Option<&str>) -> Result<Repository> {
        let dot_git = git.root.join(".git");
        let stamps = stamps(git);
        let mut repository = Repository {
            settings: save_settings(context, git),
            link: if dot_git.is_file() { SavedFile::save(context.store, &dot_git).ok() } else { None },
            // Git refuses another user's repository, as in a container. An agent's git then does so too.
            refs: Refs::read(git, others).unwrap_or_default(),
            is_mirrored: dot_git.symlink_metadata().is_ok_and(|found| found.is_dir()) && dot_git.join(POINTER).exists(),
            stamps,
        };
        repository.update_mirror(context, git, Dropped::Removed);
        Ok(repository)
    }

    pub fn contents(&self) -> impl Iterator<Item = crate::workspace::Id> {
        self.settings.values().chain(&self.link).map(|file| file.content)
    }

    /// Says whether what is saved may have changed.
    pub fn review(&mut self, context: &mut Context, git: &Git) -> bool {
        let stamps = stamps(git);
        if stamps.is_some() && stamps == self.stamps && !context.moment.is_last() {
            return false;
        }
        self.stamps = stamps;
        let dot_git = git.root.join(".git");
        // An agent's `git init` makes a repository without the pointer.
        let is_whole = [POINTER, "HEAD", "objects", "refs"].iter().all(|name| git.dir.join(name).exists());
        if self.is_mirrored && !is_whole {
            if context.moment.is_after_crash(&dot_git.join("description")) {
                // The person has put another repository here since, to which nothing of the old one applies.
                return false;
            }
            if let Err(error) = restore_whole(context, &dot_git) {
                context.report.failed.push(format!(".git, whose copy is {} ({error:#})", context.mirror().display()));
                return false;
            }
        }
        self.review_link(context);
        if !git.dir.join("HEAD").exists() {
            context.report.failed.push(".git, which had no copy".into());
            return false;
        }
        self.review_settings(context, git);
        if self.is_mirrored && git.commit("HEAD").is_none() {
            // Git lists no ref while one leads to a missing object.
            let _ = mirror::return_objects(&context.mirror(), &git.common);
        }
        // If git can't list them, it couldn't when they were saved either.
        let _ = self.refs.review(context, git);
        self.update_mirror(context, git, Dropped::Kept);
        true
    }

    pub fn is_linked(&self) -> bool {
        self.link.is_some()
    }

    pub fn review_link(&self, context: &mut Context) {
        let Some(link) = &self.link else { return };
        let dot_git = context.root().join(".git");
        if link.fate(context.store, &dot_git).ok() != Some(Fate::Same) && !context.moment.is_persons_change(&dot_git) {
            context.put_back(link, &dot_git);
        }
    }

    fn review_settings(&mut self, context: &mut Context, git: &Git) {
        if context.moment == Moment::AfterReadOnlyTurn {
            self.settings = save_settings(context, git);
            return;
        }
        for (name, saved) in &self.settings {
            let path = git.common.join(name);
            let is_whole = match saved.fate(context.store, &path) {
                Ok(Fate::Same) => true,
                Ok(Fate::Appended) => name == Path::new(EXCLUDES),
                _ => false,
            };
            if !is_whole && !context.moment.is_after_crash(&path) {
                context.put_back(saved, &path);
            }
        }
        for name in setting_files(git).into_iter().filter(|name| !self.settings.contains_key(name)) {
            let path = git.common.join(name);
            if !path.ends_with(EXCLUDES) && !context.moment.is_after_crash(&path) {
                context.take_away(&path);
            }
        }
    }

    fn update_mirror(&mut self, context: &mut Context, git: &Git, dropped: Dropped) {
        if !self.is_mirrored {
            return;
        }
        // After an honest `git gc` the objects that are gone are in a pack.
        let is_intact = || git.output(&["rev-list", "--objects", "--all", "--indexed-objects", "--quiet"]).is_ok();
        match mirror::update(&git.common, &context.mirror(), dropped) {
            Ok(has_more) if has_more && !is_intact() => {
                let done = mirror::return_objects(&context.mirror(), &git.common);
                context.note(&git.common.join("objects"), done.map_err(Into::into));
            }
            Ok(_) => {}
            Err(error) => {
                self.is_mirrored = false;
                let _ = remove_all(&context.mirror());
                context
                    .warnings
                    .push(format!("No copy of .git is kept, so it cannot be put back if it is deleted: {error}"));
            }
        }
    }
}

fn restore_whole(context: &mut Context, dot_git: &Path) -> Result<()> {
    if dot_git.symlink_metadata().is_ok() {
        context.set_aside(dot_git)?;
    }
    // Under another name until it is whole, so that a crash meanwhile leaves the job to be done again.
    let unfinished = dot_git.with_file_name(format!("{}git", crate::text::TEMP_PREFIX));
    mirror::restore(&context.mirror(), &unfinished)?;
    fs::rename(&unfinished, dot_git)?;
    context.report.put_back.push(".git".into());
    Ok(())
}

fn save_settings(context: &Context, git: &Git) -> BTreeMap<PathBuf, SavedFile> {
    let save = |name: PathBuf| SavedFile::save(context.store, &git.common.join(&name)).ok().map(|file| (name, file));
    setting_files(git).into_iter().filter_map(save).collect()
}

fn setting_files(git: &Git) -> Vec<PathBuf> {
    let mut files = Vec::from(["config", "info/attributes", EXCLUDES].map(|name| git.common.join(name)));
    let mut folders = vec![git.common.join("hooks")];
    while let Some(folder) = folders.pop() {
        // A link to a folder of the work tree is saved as the link. What it leads to is the run's to change.
        if folder.is_symlink() {
            files.push(folder);
            continue;
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            } else if entry.path().extension().is_none_or(|end| end != "sample") {
                files.push(entry.path());
            }
        }
    }
    files.retain(|file| file.is_symlink() || fs::File::open(file).is_ok());
    files.iter().filter_map(|file| file.strip_prefix(&git.common).ok()).map(Path::to_owned).collect()
}

/// Git changes a ref by renaming a file, which shows in the time of its folder. `None` if that can't be relied on yet.
fn stamps(git: &Git) -> Option<Vec<u64>> {
    let mut paths = vec![git.dir.join(POINTER), git.dir.join("HEAD"), git.common.join("objects")];
    paths.extend(
        ["hooks", "objects/pack", "packed-refs", "reftable"]
            .map(|name| git.common.join(name))
            .into_iter()
            .filter(|path| path.exists()),
    );
    paths.extend(Some(git.root.join(".git")).filter(|dot_git| git.dir != *dot_git));
    paths.extend(setting_files(git).into_iter().map(|name| git.common.join(name)));
    let mut folders = vec![git.common.join("refs")];
    while let Some(folder) = folders.pop() {
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        folders.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
        paths.push(folder);
    }
    paths.iter().map(|path| settled_stamp(path)).collect()
}
