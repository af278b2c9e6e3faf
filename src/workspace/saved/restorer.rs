//! Restores single files from the backup, sets aside what is in their way, and records both in the report.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::files::SavedFile;
use super::mirror;
use super::moment::Moment;
use super::report::BackupReport;
use crate::process::Secrets;
use crate::workspace::state::location::GIT_MIRROR;
use crate::workspace::{Git, Project, SetAside, Store, remove_all};

/// What one comparison with the backup works with.
///
/// A failure is recorded in the report and not returned, so that it doesn't keep the rest from being restored.
pub struct Restorer<'a> {
    pub project: &'a Project,
    pub store: &'a Store,
    pub moment: Moment,
    pub secrets: &'a Secrets,
    pub report: &'a mut BackupReport,
    pub warnings: Vec<String>,
}

impl Restorer<'_> {
    pub fn root(&self) -> &Path {
        &self.project.root
    }

    /// The backup of the git directory.
    pub fn mirror(&self) -> PathBuf {
        self.project.state.join(GIT_MIRROR)
    }

    pub fn restore(&mut self, saved: &SavedFile, path: &Path) {
        let result = self.make_room_for(path).and_then(|()| saved.restore(self.store, path));
        self.record(path, result);
    }

    /// Removes a file that should not exist.
    pub fn remove(&mut self, path: &Path) {
        let result = self.set_aside(path);
        self.record(path, result);
    }

    /// Leaves a changed file as it is, and writes its backup to the set-aside folder instead.
    pub fn leave_in_use(&mut self, saved: &SavedFile, path: &Path) {
        match saved.restore(self.store, &self.set_aside_path(path)) {
            Ok(()) => self.report.in_use.push(self.display_name(path)),
            failed => self.record(path, failed),
        }
    }

    pub fn record(&mut self, path: &Path, result: Result<()>) {
        let name = self.display_name(path);
        match result {
            Ok(()) => self.report.restored.push(name),
            Err(error) => self.report.failed.push(format!("{name} ({error:#})")),
        }
    }

    /// Moves a file or folder out of the way. It is kept, because the user may have made the change after all.
    pub fn set_aside(&mut self, path: &Path) -> Result<()> {
        let destination = self.set_aside_path(path);
        fs::create_dir_all(destination.parent().unwrap_or(&destination))?;
        remove_all(&destination)?;
        // `mv` can cross from one disk to another.
        duct::cmd!("mv", path, &destination).stderr_capture().stdin_null().run()?;
        Ok(())
    }

    /// Brings back the mirror's objects if `object` is missing. `git gc` may have deleted what a saved ref leads to.
    pub fn ensure_object(&self, git: &Git, object: &str) {
        if git.output(&["cat-file", "-e", object]).is_err() {
            let _ = mirror::restore_objects(&self.mirror(), &git.common_dir);
        }
    }

    /// Sets aside whatever is at `path`, or a file that stands where one of its folders was.
    fn make_room_for(&mut self, path: &Path) -> Result<()> {
        match path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok()) {
            Some(existing) if existing == path || !existing.is_dir() => self.set_aside(existing),
            _ => Ok(()),
        }
    }

    fn set_aside_path(&mut self, path: &Path) -> PathBuf {
        let folder = self.report.set_aside.get_or_insert_with(|| SetAside::of(self.project).new_folder());
        let relative = path.strip_prefix(&self.project.root).or_else(|_| path.strip_prefix("/"));
        folder.join(relative.unwrap_or(path))
    }

    fn display_name(&self, path: &Path) -> String {
        match self.project.relative_to_root(path) {
            Some(inside) => self.project.display_path(&inside),
            None => path.display().to_string(),
        }
    }
}
