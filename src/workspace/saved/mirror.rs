//! A second copy of the git directory. Objects never change, so they are hard links, and cost no space.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::workspace::remove_all;

/// Of what can't be linked, as on another disk.
const MOST_COPIED: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq)]
pub enum Dropped {
    /// Objects that the source has lost go from the copy too.
    Removed,
    /// They stay: an agent may have pruned what a saved ref needs.
    Kept,
}

struct Copier {
    dropped: Dropped,
    room: u64,
    has_kept_dropped: bool,
}

/// Makes `to` like `from`, and says whether it now has objects that `from` lacks.
pub fn update(from: &Path, to: &Path, dropped: Dropped) -> io::Result<bool> {
    let mut copier = Copier::new(dropped, MOST_COPIED);
    if !to.exists() && !is_same_disk(from, to) {
        // Or each session would copy up to the limit, only to give up.
        let packs = fs::read_dir(from.join("objects/pack")).into_iter().flatten().flatten();
        Copier::new(dropped, MOST_COPIED)
            .spend(packs.filter_map(|pack| pack.metadata().ok()).map(|pack| pack.len()).sum())?;
    }
    copier.folder(from, to, Content::Changing)?;
    Ok(copier.has_kept_dropped)
}

/// Gives the git directory `to` the objects that it lacks.
pub fn return_objects(from: &Path, to: &Path) -> io::Result<()> {
    Copier::new(Dropped::Kept, u64::MAX).folder(&from.join("objects"), &to.join("objects"), Content::Objects)
}

pub fn restore(from: &Path, to: &Path) -> io::Result<()> {
    Copier::new(Dropped::Removed, u64::MAX).folder(from, to, Content::Changing)
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Objects,
    Changing,
}

impl Copier {
    fn new(dropped: Dropped, room: u64) -> Self {
        Copier { dropped, room, has_kept_dropped: false }
    }

    fn folder(&mut self, from: &Path, to: &Path, content: Content) -> io::Result<()> {
        let modified = fs::metadata(from)?.modified()?;
        // A folder of loose objects changes only by gaining or losing one, which moves its time.
        let is_loose = content == Content::Objects && holds_loose_objects(from);
        if is_loose && fs::metadata(to).and_then(|copy| copy.modified()).is_ok_and(|time| time == modified) {
            return Ok(());
        }
        if to.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            fs::remove_file(to)?;
        }
        fs::create_dir_all(to)?;
        let mut stale: HashSet<_> = fs::read_dir(to)?.flatten().map(|entry| entry.file_name()).collect();
        for entry in fs::read_dir(from)?.flatten().filter(|entry| !is_passing(&entry.file_name())) {
            let name = entry.file_name();
            let source = entry.path();
            let copy = to.join(&name);
            let is_there = stale.remove(&name);
            let done = match entry.file_type()? {
                kind if kind.is_dir() => self.folder(&source, &copy, content.of_folder(&source)),
                kind if kind.is_symlink() => {
                    remove_all(&copy).and_then(|()| std::os::unix::fs::symlink(fs::read_link(&source)?, &copy))
                }
                kind if !kind.is_file() => Ok(()),
                _ if content == Content::Changing => self.copy_if_changed(&source, &copy),
                _ if is_there => Ok(()),
                _ => self.link(&source, &copy),
            };
            // Git may be at work there, for an editor or for the person.
            done.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        }
        if content == Content::Changing || self.dropped == Dropped::Removed {
            stale.iter().try_for_each(|name| remove_all(&to.join(name)))?;
        } else if !stale.is_empty() {
            self.has_kept_dropped = true;
            return Ok(());
        }
        if is_loose { fs::File::open(to)?.set_modified(modified) } else { Ok(()) }
    }

    fn link(&mut self, source: &Path, copy: &Path) -> io::Result<()> {
        if fs::hard_link(source, copy).is_ok() {
            return Ok(());
        }
        self.copy_if_changed(source, copy)
    }

    fn spend(&mut self, bytes: u64) -> io::Result<()> {
        self.room =
            self.room.checked_sub(bytes).ok_or_else(|| io::Error::other("over 1 GB of it would have to be copied"))?;
        Ok(())
    }

    fn copy_if_changed(&mut self, source: &Path, copy: &Path) -> io::Result<()> {
        let original = fs::metadata(source)?;
        let modified = original.modified()?;
        match fs::symlink_metadata(copy) {
            Ok(found) if found.len() == original.len() && found.modified()? == modified => return Ok(()),
            Ok(found) if found.is_dir() => remove_all(copy)?,
            _ => {}
        }
        self.spend(original.len())?;
        let temporary = copy.with_file_name(crate::text::TEMP_PREFIX);
        remove_all(&temporary)?;
        fs::copy(source, &temporary)?;
        fs::File::open(&temporary)?.set_modified(modified)?;
        fs::rename(&temporary, copy)
    }
}

impl Content {
    fn of_folder(self, folder: &Path) -> Content {
        let above = folder.parent().unwrap_or(folder);
        // A branch may be named `objects` too.
        if folder.ends_with("objects")
            && (above.join("config").is_file() || above.ends_with("lfs") || above.ends_with("annex"))
        {
            Content::Objects
        } else if folder.ends_with("objects/info") && self == Content::Objects {
            Content::Changing
        } else {
            self
        }
    }
}

/// `objects/3f` of a git directory. LFS and git-annex have further folders below theirs.
fn holds_loose_objects(folder: &Path) -> bool {
    let Some(objects) = folder.parent().filter(|above| above.ends_with("objects")) else { return false };
    folder.file_name().is_some_and(|name| name.len() == 2) && objects.with_file_name("config").is_file()
}

/// Locks, and what is half written.
fn is_passing(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.ends_with(b".lock")
        || name.starts_with(b"tmp_obj_")
        || name.starts_with(b"tmp_pack_")
        || name.starts_with(b".tmp-")
}

fn is_same_disk(one: &Path, other: &Path) -> bool {
    let disk = |path: &Path| path.ancestors().find_map(|above| fs::metadata(above).ok()).map(|found| found.dev());
    disk(one) == disk(other)
}
