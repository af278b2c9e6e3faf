//! Reads and writes single objects in the store's bare git repository.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result};
use git2::{ObjectType, Odb, Repository};

use super::id::ObjectId;
use crate::file_io::{make_private_folder, write_atomically};

/// Larger objects are streamed instead of held in memory.
pub const MAX_IN_MEMORY: u64 = 1024 * 1024;
/// This file holds the number of bytes that large files have added since the last pruning, which may be sessions ago.
const GROWTH_FILE: &str = "grown";
/// Smaller additions don't count as growth. Their number triggers the pruning instead.
const MIN_COUNTED_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub struct Objects {
    pub path: PathBuf,
    pub database: Arc<Odb<'static>>,
}

impl Objects {
    /// Makes the repository if it doesn't exist.
    pub fn create(path: &Path) -> Result<Self> {
        for folder in ["objects/pack", "refs/keep"] {
            make_private_folder(&path.join(folder)).with_context(|| cannot_open(path))?;
        }
        write_atomically(&path.join("HEAD"), b"ref: refs/heads/unused\n").with_context(|| cannot_open(path))?;
        Objects::open(path)
    }

    pub fn open(path: &Path) -> Result<Self> {
        // An object database borrows its repository, and this one is needed until the process ends.
        let database = Repository::open_bare(path).and_then(|repository| Box::leak(Box::new(repository)).odb());
        let database = database.with_context(|| cannot_open(path))?;
        Ok(Objects { path: path.into(), database: Arc::new(database) })
    }

    pub fn has(&self, id: ObjectId) -> bool {
        id == ObjectId::EMPTY || id.oid().is_ok_and(|oid| self.database.exists(oid))
    }

    pub fn read(&self, id: ObjectId) -> Result<Vec<u8>> {
        Ok(self.database.read(id.oid()?).with_context(|| self.missing(id))?.data().to_vec())
    }

    pub fn size(&self, id: ObjectId) -> Result<u64> {
        let (size, _kind) = self.database.read_header(id.oid()?).with_context(|| self.missing(id))?;
        Ok(size as u64)
    }

    pub fn copy_out(&self, id: ObjectId, to: &mut impl Write) -> Result<()> {
        // Only an object that has not been packed can be streamed.
        if let Ok((reader, size, _kind)) = self.database.reader(id.oid()?) {
            std::io::copy(&mut reader.take(size as u64), to)?;
        } else {
            to.write_all(self.database.read(id.oid()?).with_context(|| self.missing(id))?.data())?;
        }
        Ok(())
    }

    pub fn write_blob(&self, content: &[u8]) -> Result<ObjectId> {
        self.add_growth(content.len() as u64);
        self.write(ObjectType::Blob, content)
    }

    /// The caller counts the growth.
    pub fn write(&self, kind: ObjectType, content: &[u8]) -> Result<ObjectId> {
        ObjectId::from_oid(self.database.write(kind, content).with_context(|| self.cannot_write())?)
    }

    pub fn add_growth(&self, bytes: u64) {
        if bytes >= MIN_COUNTED_BYTES {
            // Two threads may overwrite each other's count, which only delays the pruning.
            let _ = std::fs::write(self.path.join(GROWTH_FILE), self.growth().saturating_add(bytes).to_string());
        }
    }

    /// The bytes that large files have added since the last pruning.
    pub fn growth(&self) -> u64 {
        std::fs::read_to_string(self.path.join(GROWTH_FILE)).ok().and_then(|bytes| bytes.parse().ok()).unwrap_or(0)
    }

    pub fn reset_growth(&self) {
        let _ = std::fs::remove_file(self.path.join(GROWTH_FILE));
    }

    /// A silent git command in this repository.
    pub fn git(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.arg("--git-dir").arg(&self.path).args(["-c", "pack.compression=1", "-c", "core.fsync=none"]);
        command.args(arguments).env_remove("GIT_OBJECT_DIRECTORY");
        command.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        command
    }

    pub fn cannot_write(&self) -> String {
        format!("cannot write a snapshot to {}; is the disk full?", self.path.display())
    }

    fn missing(&self, id: ObjectId) -> String {
        format!("snapshot object {id:.10} is missing from {}", self.path.display())
    }
}

fn cannot_open(path: &Path) -> String {
    format!("cannot open the snapshots in {}", path.display())
}
