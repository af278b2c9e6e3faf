//! Keeps a second copy of the git directory. Objects never change, so they are hard links, and cost no space.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::file_io::TEMP_PREFIX;
use crate::workspace::disk::{self, remove_all};

/// Bounds the bytes that are copied because they can't be linked, as on another disk.
const MAX_COPIED_BYTES: u64 = 1 << 30;

/// What happens to the objects that the destination has and the source lacks.
#[derive(Clone, Copy, PartialEq)]
pub enum ExtraObjects {
    Remove,
    /// They stay, because an agent may have pruned what a saved ref needs.
    Keep,
}

struct Copier {
    extra_objects: ExtraObjects,
    bytes_left: u64,
    has_kept_extra_objects: bool,
}

/// Makes `to` like `from`, and says whether it now has objects that `from` lacks.
pub fn update(from: &Path, to: &Path, extra_objects: ExtraObjects) -> io::Result<bool> {
    let mut copier = Copier::new(extra_objects, MAX_COPIED_BYTES);
    if !to.exists() && !is_same_disk(from, to) {
        // Check the size first. Otherwise each session would copy up to the limit, only to give up.
        let packs = disk::entries(&from.join("objects/pack")).filter_map(|pack| pack.metadata().ok());
        if packs.map(|pack| pack.len()).sum::<u64>() > MAX_COPIED_BYTES {
            return Err(too_large());
        }
    }
    copier.copy_folder(from, to, Content::Mutable)?;
    Ok(copier.has_kept_extra_objects)
}

/// Gives the git directory `to` the objects that it lacks.
pub fn restore_objects(from: &Path, to: &Path) -> io::Result<()> {
    Copier::new(ExtraObjects::Keep, u64::MAX).copy_folder(&from.join("objects"), &to.join("objects"), Content::Objects)
}

/// Makes the whole git directory `to` again, from the mirror `from`.
pub fn restore(from: &Path, to: &Path) -> io::Result<()> {
    Copier::new(ExtraObjects::Remove, u64::MAX).copy_folder(from, to, Content::Mutable)
}

/// What a folder in a git directory holds.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    /// Files that never change, and so can be hard links.
    Objects,
    Mutable,
}

impl Copier {
    fn new(extra_objects: ExtraObjects, bytes_left: u64) -> Self {
        Copier { extra_objects, bytes_left, has_kept_extra_objects: false }
    }

    fn copy_folder(&mut self, from: &Path, to: &Path, content: Content) -> io::Result<()> {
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
        for entry in fs::read_dir(from)?.flatten().filter(|entry| !is_transient(&entry.file_name())) {
            let name = entry.file_name();
            let source = entry.path();
            let copy = to.join(&name);
            let already_exists = stale.remove(&name);
            let result = match entry.file_type()? {
                kind if kind.is_dir() => self.copy_folder(&source, &copy, content.of_folder(&source)),
                kind if kind.is_symlink() => {
                    remove_all(&copy).and_then(|()| std::os::unix::fs::symlink(fs::read_link(&source)?, &copy))
                }
                kind if !kind.is_file() => Ok(()),
                _ if content == Content::Mutable => self.copy_if_changed(&source, &copy),
                _ if already_exists => Ok(()),
                _ => self.link(&source, &copy),
            };
            // A file may vanish meanwhile, because the user or an editor can run git at any time.
            if let Err(error) = result
                && error.kind() != ErrorKind::NotFound
            {
                return Err(error);
            }
        }
        if content == Content::Mutable || self.extra_objects == ExtraObjects::Remove {
            stale.iter().try_for_each(|name| remove_all(&to.join(name)))?;
        } else if !stale.is_empty() {
            self.has_kept_extra_objects = true;
            return Ok(());
        }
        if is_loose {
            fs::File::open(to)?.set_modified(modified)?;
        }
        Ok(())
    }

    fn link(&mut self, source: &Path, copy: &Path) -> io::Result<()> {
        if fs::hard_link(source, copy).is_ok() {
            return Ok(());
        }
        self.copy_if_changed(source, copy)
    }

    fn copy_if_changed(&mut self, source: &Path, copy: &Path) -> io::Result<()> {
        let original = fs::metadata(source)?;
        let modified = original.modified()?;
        match fs::symlink_metadata(copy) {
            Ok(found) if found.len() == original.len() && found.modified()? == modified => return Ok(()),
            Ok(found) if found.is_dir() => remove_all(copy)?,
            _ => {}
        }
        self.bytes_left = self.bytes_left.checked_sub(original.len()).ok_or_else(too_large)?;
        let temporary = copy.with_file_name(TEMP_PREFIX);
        remove_all(&temporary)?;
        fs::copy(source, &temporary)?;
        fs::File::open(&temporary)?.set_modified(modified)?;
        fs::rename(&temporary, copy)
    }
}

impl Content {
    /// What `folder` holds, given that its parent holds `self`.
    fn of_folder(self, folder: &Path) -> Content {
        let above = folder.parent().unwrap_or(folder);
        // A branch may be named `objects` too.
        if folder.ends_with("objects")
            && (above.join("config").is_file() || above.ends_with("lfs") || above.ends_with("annex"))
        {
            Content::Objects
        } else if folder.ends_with("objects/info") && self == Content::Objects {
            Content::Mutable
        } else {
            self
        }
    }
}

/// Whether this is a folder such as `objects/3f` in a git directory. Those of LFS and git-annex don't count, as they
/// have further folders inside.
fn holds_loose_objects(folder: &Path) -> bool {
    let Some(objects) = folder.parent().filter(|above| above.ends_with("objects")) else { return false };
    folder.file_name().is_some_and(|name| name.len() == 2) && objects.with_file_name("config").is_file()
}

/// Whether this is a lock, or a file that is half written.
fn is_transient(name: &OsStr) -> bool {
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

fn too_large() -> io::Error {
    io::Error::other("over 1 GB of it would have to be copied")
}
