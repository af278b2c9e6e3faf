//! Keeps the file tools inside the work tree.

use std::io::Read;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Toolbox;

const LARGEST_FILE: u64 = 32 * 1024 * 1024;

impl Toolbox<'_> {
    /// Where `path` really leads, whether or not it exists yet.
    pub(super) fn resolve(&self, path: &str) -> Result<PathBuf> {
        let mut real = self.root.clone();
        for part in Path::new(path).components() {
            if part == Component::ParentDir {
                real.pop();
                continue;
            }
            real.push(part);
            if real.is_symlink() {
                real = real.canonicalize().with_context(|| format!("{path} goes through a broken link"))?;
            }
        }
        let Ok(inside) = real.strip_prefix(&self.root) else { bail!("{path} is outside the work tree") };
        // Reading is refused too: a CI checkout keeps its token there.
        ensure!(!inside.iter().any(is_git), "{path} is inside .git, which is closed to the file tools");
        Ok(real)
    }

    pub(super) fn relative<'a>(&self, real: &'a Path) -> &'a Path {
        real.strip_prefix(&self.root).unwrap_or(real)
    }
}

pub fn is_git(name: &std::ffi::OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

/// The bytes of a text file.
pub fn load(real: &Path) -> Result<Vec<u8>> {
    let about = real.metadata()?;
    // Opening a pipe would block.
    ensure!(about.is_file(), "it is not a file; list_files shows a folder");
    ensure!(about.len() <= LARGEST_FILE, "it is larger than {} MB", LARGEST_FILE >> 20);
    let mut file = std::fs::File::open(real)?;
    let mut bytes = Vec::new();
    file.by_ref().take(8192).read_to_end(&mut bytes)?;
    ensure!(!bytes.contains(&0), "it is a binary file of {} bytes", about.len());
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
