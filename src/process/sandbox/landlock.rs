//! The sandbox on Linux. Landlock needs neither root nor a namespace, but its rules can only grant.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};

use super::policy::{Sandbox, is_within};

/// Confines this process and its future children. `argv` is returned as it is; only macOS has to wrap it.
pub fn enter(sandbox: &Sandbox, argv: Vec<String>) -> Result<Vec<String>> {
    restrict(sandbox).context("cannot enter the sandbox")?;
    Ok(argv)
}

fn restrict(sandbox: &Sandbox) -> Result<()> {
    let mut writable = Vec::new();
    for path in &sandbox.writable {
        grant_around(path, &sandbox.protected, &mut writable);
    }
    let mut readable = sandbox.readable.clone();
    grant_around(Path::new("/"), &sandbox.hidden, &mut readable);

    // Listing is not restricted, or no folder above a hidden one could be listed.
    // Older kernels can't restrict truncation, and leave it out.
    let everything = AccessFs::from_write(ABI::V3) | AccessFs::ReadFile;
    Ruleset::default()
        .handle_access(everything)?
        .create()?
        .add_rules(path_beneath_rules(writable, everything))?
        .add_rules(path_beneath_rules(readable, AccessFs::ReadFile))?
        .restrict_self()?;
    Ok(())
}

/// Grants all of `path` but the exceptions. A folder that contains an exception is granted entry by entry.
fn grant_around(path: &Path, exceptions: &[PathBuf], granted: &mut Vec<PathBuf>) {
    if is_within(path, exceptions) {
        return;
    }
    if !exceptions.iter().any(|exception| exception.starts_with(path)) {
        granted.push(path.into());
        return;
    }
    let Ok(entries) = std::fs::read_dir(path) else {
        // Shared machines let a user pass through /home without listing it.
        let mut known_children: Vec<_> =
            exceptions.iter().filter_map(|below| below.strip_prefix(path).ok()?.iter().next()).collect();
        known_children.dedup();
        for name in known_children {
            grant_around(&path.join(name), exceptions, granted);
        }
        return;
    };
    for entry in entries.flatten() {
        // A rule would follow a link, perhaps back into an exception.
        if entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_file()) {
            grant_around(&entry.path(), exceptions, granted);
        }
    }
}
