//! Finds the ignored files without which a proof fares worse in the clean checkout than in the work tree.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{CleanCheckout, Supplies};
use crate::proof::{Proof, ProofResult};
use crate::text;
use crate::workspace::{Id, Workspace, ignored, reads};

/// Gives the paths that it wrote.
pub fn write_files(workspace: &Workspace, supplies: &Supplies, root: &Path) -> Result<Vec<PathBuf>> {
    let mut written = Vec::new();
    for path in &supplies.lent {
        let Some(entry) = workspace.store.entry(supplies.ignored, path)?.filter(|entry| entry.is_file()) else {
            continue;
        };
        let on_disk = root.join(path);
        if on_disk.symlink_metadata().is_ok() {
            continue;
        }
        text::write_atomically(&on_disk, &workspace.store.read(entry.id)?)?;
        fs::set_permissions(&on_disk, fs::Permissions::from_mode(entry.permissions()))?;
        reads::mark_unread(&on_disk);
        written.push(path.clone());
    }
    Ok(written)
}

impl CleanCheckout<'_> {
    /// Lends what makes the result of `proof` good, if anything does, and gives that result. `bad` is the one without.
    pub fn lend_for(
        &mut self,
        tree: Id,
        proof: &Proof,
        bad: &ProofResult,
        is_good: &dyn Fn(&ProofResult) -> bool,
        may_lend: &dyn Fn(&Path) -> bool,
    ) -> Result<Option<Arc<ProofResult>>> {
        let before = self.supplies.lent.clone();
        let mut virtualenvs = self.supplies.unlent_virtualenvs(self.workspace);
        virtualenvs.retain(|path| may_lend(path));
        let mut files = ignored::not_compiled(self.workspace, self.supplies.ignored, tree)?;
        files.retain(|path| !before.contains(path) && may_lend(path));
        if virtualenvs.is_empty() && files.is_empty() {
            return Ok(None);
        }

        let attempt = |checkout: &mut Self, further: &[&[PathBuf]]| -> Result<Option<Arc<ProofResult>>> {
            checkout.clear();
            checkout.supplies.lent = [before.clone(), further.concat()].concat();
            Ok(Some(checkout.prove(tree, &[proof])?.pop().context("no result")?).filter(|result| is_good(result)))
        };
        let mut found = None;
        if !virtualenvs.is_empty() {
            found = attempt(self, &[&virtualenvs])?.map(|result| (result, virtualenvs.clone()));
        }
        if found.is_none()
            && !files.is_empty()
            && let Some(with_all) = attempt(self, &[&virtualenvs, &files])?
        {
            let needed = self.used_among(&files, &format!("{}\n{}", proof.label.command, bad.excerpt));
            let is_fewer = (1..files.len()).contains(&needed.len());
            found = match is_fewer.then(|| attempt(self, &[&virtualenvs, &needed])).transpose()?.flatten() {
                Some(result) => Some((result, [virtualenvs, needed].concat())),
                None => Some((with_all, [virtualenvs, files].concat())),
            };
        }
        // A proof that is merely flaky must not pass for one that was helped.
        if found.is_some() && attempt(self, &[])?.is_some() {
            found = None;
        }
        self.clear();
        let (result, further) = found.unzip();
        self.supplies.lent = [before, further.unwrap_or_default()].concat();
        Ok(result)
    }

    /// The files that the last run has read, or that `text` names.
    fn used_among(&self, files: &[PathBuf], text: &str) -> Vec<PathBuf> {
        let was_read =
            |path: &Path| self.open.as_ref().is_some_and(|open| reads::was_read(&open.checkout.tree.root.join(path)));
        let is_named = |path: &Path| path.file_stem().is_some_and(|stem| text.contains(&*stem.to_string_lossy()));
        let read: Vec<PathBuf> = files.iter().filter(|path| was_read(path)).cloned().collect();
        if read.is_empty() { files.iter().filter(|path| is_named(path)).cloned().collect() } else { read }
    }
}
