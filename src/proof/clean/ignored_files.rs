//! Copies ignored files, such as `.env`, into the clean checkout as they were before the work.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::CheckoutInputs;
use crate::file_io::write_atomically;
use crate::workspace::{Workspace, reads};

/// Writes the files below `root`, and returns the paths that it wrote. It overwrites nothing.
pub fn copy(workspace: &Workspace, inputs: &CheckoutInputs, root: &Path) -> Result<Vec<PathBuf>> {
    let mut written = Vec::new();
    for path in &inputs.copied {
        let Some(entry) = workspace.store.entry(inputs.ignored, path)? else { continue };
        let target = root.join(path);
        if !entry.is_file() || target.symlink_metadata().is_ok() {
            continue;
        }
        write_atomically(&target, &workspace.store.read(entry.id)?)?;
        fs::set_permissions(&target, fs::Permissions::from_mode(entry.permissions()))?;
        reads::mark_unread(&target);
        written.push(path.clone());
    }
    Ok(written)
}
