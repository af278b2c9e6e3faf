//! A person's uncommitted changes, which a pushed branch will lack and so must not rely on.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

use super::{Anchor, index};
use crate::journal::State;
use crate::text;
use crate::workspace::{Favour, Id, Workspace};

pub struct Uncommitted<'a> {
    workspace: &'a Workspace,
    with: Id,
    without: Id,
    files: Vec<String>,
}

impl<'a> Uncommitted<'a> {
    pub fn find(workspace: &'a Workspace, anchor: &Anchor, state: &State) -> Result<Option<Uncommitted<'a>>> {
        // The work tree before the run's latest changes.
        let tree = state.delivery.committed.unwrap_or(state.baseline.tree);
        let Some((git, tip)) = workspace.project.git.as_ref().zip(anchor.tip()) else { return Ok(None) };
        let changed = git.output(&["diff", "-z", "--name-only", "--no-renames", "--no-relative", &tip, "--"])?;
        let untracked = git.output(&["ls-files", "-z", "--others", "--exclude-standard"])?;
        let listed = index::paths_in(&changed).chain(index::paths_in(&untracked));
        let is_left_out =
            |path: &Path| state.delivery.left_out.iter().any(|it| it.path == workspace.project.relative(path));
        let dirty: HashSet<&Path> = listed.filter(|path| !workspace.is_sealed(path) && !is_left_out(path)).collect();
        if dirty.is_empty() {
            return Ok(None);
        }
        let without = workspace.as_in_commit(tree, &tip, &|path| path.ancestors().any(|path| dirty.contains(path)))?;
        let changes = workspace.store.changed_files(without, tree)?;
        let files: Vec<String> = changes.iter().map(|change| workspace.project.relative(&change.path)).collect();
        Ok((!files.is_empty()).then_some(Uncommitted { workspace, with: tree, without, files }))
    }

    /// Where the run has changed the same lines, its side stays. Such a change is left out of its commits, and named.
    pub fn take_out_of(&self, tree: Id) -> Result<Id> {
        Ok(self.workspace.store.merge(self.with, self.without, tree, Favour::Theirs)?.tree)
    }

    pub fn in_words(&self) -> String {
        format!(
            "The uncommitted changes to {} are not the run's, so they are not pushed, and the work must pass without them.",
            text::list(&self.files, 5)
        )
    }
}
