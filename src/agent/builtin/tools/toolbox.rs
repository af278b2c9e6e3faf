//! Gives the tools access to the turn, and keeps the file tools inside the work tree.

use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};

use crate::agent::Turn;

const MAX_FILE_BYTES: u64 = 32 * 1024 * 1024;

pub struct Toolbox<'a> {
    pub(super) turn: &'a Turn<'a>,
    /// The turn's folder, with links resolved.
    pub(super) root: PathBuf,
    /// When the turn's time runs out.
    pub(super) deadline: Instant,
}

impl<'a> Toolbox<'a> {
    pub fn new(turn: &'a Turn, deadline: Instant) -> Result<Self> {
        let root = turn.dir.canonicalize().with_context(|| format!("cannot open {}", turn.dir.display()))?;
        Ok(Toolbox { turn, root, deadline })
    }

    /// Text must be redacted before it is cut, as half of a secret would not be recognised.
    pub(super) fn redact(&self, text: &str) -> String {
        self.turn.host.secrets.redact(text)
    }

    /// Resolves `path`, which need not exist yet. Fails if it leads outside the work tree or into `.git`.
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

    pub(super) fn relative<'p>(&self, real: &'p Path) -> &'p Path {
        real.strip_prefix(&self.root).unwrap_or(real)
    }
}

pub fn is_git(name: &std::ffi::OsStr) -> bool {
    name.eq_ignore_ascii_case(".git")
}

/// Reads a text file. Fails for a binary file, a very large one, or anything that is not a regular file.
pub fn read_text_file(real: &Path) -> Result<Vec<u8>> {
    let metadata = real.metadata()?;
    // Opening a pipe would block.
    ensure!(metadata.is_file(), "it is not a file; list_files shows a folder");
    ensure!(metadata.len() <= MAX_FILE_BYTES, "it is larger than {} MB", MAX_FILE_BYTES >> 20);
    let mut file = std::fs::File::open(real)?;
    let mut bytes = Vec::new();
    file.by_ref().take(8192).read_to_end(&mut bytes)?;
    ensure!(!bytes.contains(&0), "it is a binary file of {} bytes", metadata.len());
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
