//! The private object store that holds snapshots: a bare git repository that only visidog writes.

mod bulk;
mod merge;
mod prune;
mod tree;

use std::fmt;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use git2::{ObjectType, Odb, Oid, Repository};
use serde::{Deserialize, Serialize};

pub(super) use bulk::Writer;
pub use merge::{Favour, OTHER_SIDE};
pub use tree::{Change, Entry};

/// Larger objects are streamed instead of held in memory.
pub(super) const STREAMED: u64 = 1024 * 1024;

/// Names a snapshot, or a file's content.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Serialize, Deserialize)]
pub struct Id(#[serde(with = "hex")] pub(super) [u8; 20]);

impl Id {
    /// The snapshot of an empty folder.
    pub const EMPTY: Id = Id(*b"\x4b\x82\x5d\xc6\x42\xcb\x6e\xb9\xa0\x60\xe5\x4b\xf8\xd6\x92\x88\xfb\xee\x49\x04");

    fn oid(self) -> Result<Oid> {
        Ok(Oid::from_bytes(&self.0)?)
    }

    fn of(oid: Oid) -> Result<Id> {
        Ok(Id(oid.as_bytes().try_into()?))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:.10}")
    }
}

#[derive(Clone)]
pub struct Store {
    path: PathBuf,
    objects: Arc<Odb<'static>>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        for folder in ["objects/pack", "refs/keep"] {
            crate::text::make_private_folder(&path.join(folder)).with_context(|| unopenable(path))?;
        }
        crate::text::write_atomically(&path.join("HEAD"), b"ref: refs/heads/unused\n")
            .with_context(|| unopenable(path))?;
        Store::existing(path)
    }

    /// Opens the store without writing anything.
    pub fn existing(path: &Path) -> Result<Self> {
        // An object database borrows its repository, and this one is needed until the process ends.
        let objects = Repository::open_bare(path).and_then(|repository| Box::leak(Box::new(repository)).odb());
        let objects = objects.with_context(|| unopenable(path))?;
        Ok(Store { path: path.into(), objects: Arc::new(objects) })
    }

    pub fn has(&self, id: Id) -> bool {
        id == Id::EMPTY || id.oid().is_ok_and(|oid| self.objects.exists(oid))
    }

    pub fn read(&self, id: Id) -> Result<Vec<u8>> {
        Ok(self.objects.read(id.oid()?).with_context(|| self.damaged(id))?.data().to_vec())
    }

    pub fn size(&self, id: Id) -> Result<u64> {
        Ok(self.objects.read_header(id.oid()?).with_context(|| self.damaged(id))?.0 as u64)
    }

    pub(super) fn copy_out(&self, id: Id, to: &mut impl Write) -> Result<()> {
        // Only an object that has not been packed can be streamed.
        match self.objects.reader(id.oid()?) {
            Ok((reader, size, _)) => std::io::copy(&mut reader.take(size as u64), to).map(drop)?,
            Err(_) => to.write_all(self.objects.read(id.oid()?).with_context(|| self.damaged(id))?.data())?,
        }
        Ok(())
    }

    pub fn write(&self, content: &[u8]) -> Result<Id> {
        self.note_growth(content.len() as u64);
        self.write_as(ObjectType::Blob, content)
    }

    fn write_as(&self, kind: ObjectType, content: &[u8]) -> Result<Id> {
        Id::of(self.objects.write(kind, content).with_context(|| self.unwritable())?)
    }

    /// The unified diff between two snapshots, cut at about `most` bytes. `name` spells the paths.
    pub fn patch(&self, before: Id, after: Id, most: usize, name: &dyn Fn(&Path) -> String) -> Result<String> {
        let changes = self.changed_files(before, after)?;
        let mut text = String::new();
        for (index, change) in changes.iter().enumerate() {
            if text.len() >= most {
                text += &format!("[{} more changed]\n", crate::text::count(changes.len() - index, "file"));
                break;
            }
            let name = name(&change.path);
            let content = |entry: Option<Entry>| match entry {
                Some(entry) if entry.is_uncaptured() || self.size(entry.id)? > STREAMED => Ok(None),
                Some(entry) => self.read(entry.id).map(Some),
                None => Ok(Some(Vec::new())),
            };
            let (Some(old), Some(new)) = (content(change.before)?, content(change.after)?) else {
                text += &format!("{name}: changed, too large to show\n");
                continue;
            };
            let path = Some(Path::new(&name));
            let patch = git2::Patch::from_buffers(&old, path, &new, path, None)?.to_buf()?;
            // One long file must not crowd out the rest.
            let share = (most / changes.len().min(4)).max(200);
            let patch = String::from_utf8_lossy(&patch);
            let hunks = patch
                .find("\n@@")
                .and_then(|start| patch.get(start + 1..))
                .unwrap_or("(binary, empty, or only its mode)");
            text += &format!("=== {name} ({})\n{}\n", change.verb(), crate::text::clip(hunks.trim_end(), share));
        }
        Ok(text)
    }

    fn git(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = std::process::Command::new("git");
        command.arg("--git-dir").arg(&self.path).args(["-c", "pack.compression=1", "-c", "core.fsync=none"]);
        command.args(arguments).env_remove("GIT_OBJECT_DIRECTORY");
        command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null());
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command
    }

    fn damaged(&self, id: Id) -> String {
        format!("snapshot object {id:.10} is missing from {}", self.path.display())
    }

    fn unwritable(&self) -> String {
        format!("cannot write a snapshot to {}; is the disk full?", self.path.display())
    }
}

fn unopenable(path: &Path) -> String {
    format!("cannot open the snapshots in {}", path.display())
}
