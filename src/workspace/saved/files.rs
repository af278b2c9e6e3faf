//! Single files outside the snapshots, kept so that they can be put back exactly.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::text::TEMP_PREFIX;
use crate::workspace::scan::{is_settled, stamp};
use crate::workspace::{Id, Store};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedFile {
    pub content: Id,
    mode: u32,
    modified: SystemTime,
    is_link: bool,
}

/// How a file on disk stands to its saved copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Same,
    /// It has grown at its end, so nothing of it is lost.
    Appended,
    Overwritten,
    Deleted,
}

impl SavedFile {
    pub fn save(store: &Store, path: &Path) -> Result<SavedFile> {
        let found = fs::symlink_metadata(path)?;
        Ok(SavedFile {
            content: store.write(&content_of(path, &found)?)?,
            mode: found.mode() & 0o7777,
            modified: found.modified()?,
            is_link: found.is_symlink(),
        })
    }

    pub fn fate(&self, store: &Store, path: &Path) -> Result<Fate> {
        let Ok(found) = fs::symlink_metadata(path) else { return Ok(Fate::Deleted) };
        let is_same_kind = if self.is_link { found.is_symlink() } else { found.is_file() };
        if !is_same_kind || found.mode() & 0o7777 != self.mode {
            return Ok(Fate::Overwritten);
        }
        let saved = store.read(self.content)?;
        let start = match self.is_link {
            true => content_of(path, &found).ok(),
            // No more is read than was saved, however large it has become.
            false => crate::config::source::read(path, saved.len()).ok().flatten(),
        };
        Ok(match start {
            Some(start) if start == saved => Fate::Same,
            Some(start) if !self.is_link && start.starts_with(&saved) => Fate::Appended,
            _ => Fate::Overwritten,
        })
    }

    /// It gets its old time back, so that a build tool doesn't take a generated file for fresh.
    pub fn restore(&self, store: &Store, path: &Path) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let content = store.read(self.content)?;
        let mut temporary = tempfile::Builder::new();
        temporary.prefix(TEMP_PREFIX);
        if self.is_link {
            let link = temporary.make_in(folder, |at| std::os::unix::fs::symlink(OsStr::from_bytes(&content), at))?;
            return Ok(link.into_temp_path().persist(path)?);
        }
        let mut file = temporary.tempfile_in(folder)?;
        std::io::Write::write_all(&mut file, &content)?;
        file.as_file().set_permissions(fs::Permissions::from_mode(self.mode))?;
        file.as_file().set_modified(self.modified)?;
        Ok(file.into_temp_path().persist(path)?)
    }
}

fn content_of(path: &Path, found: &fs::Metadata) -> Result<Vec<u8>> {
    if found.is_symlink() {
        return Ok(fs::read_link(path)?.into_os_string().into_encoded_bytes());
    }
    // Opening a pipe would block.
    anyhow::ensure!(found.is_file(), "it is not a file");
    Ok(fs::read(path)?)
}

/// Changes with the file. `None` if it is missing, or so new that a further change might not show.
pub fn settled_stamp(path: &Path) -> Option<u64> {
    let stat = rustix::fs::lstat(path).ok()?;
    is_settled(&stat, jiff::Timestamp::now()).then(|| stamp(&stat))
}

/// JSON has only text for keys, and a file's name need not be text.
pub mod by_path {
    use std::os::unix::ffi::OsStringExt;

    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<T: Serialize, S: Serializer>(map: &BTreeMap<PathBuf, T>, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(map.iter().map(|(path, value)| (hex::encode(path.as_os_str().as_bytes()), value)))
    }

    pub fn deserialize<'a, T: Deserialize<'a>, D: Deserializer<'a>>(from: D) -> Result<BTreeMap<PathBuf, T>, D::Error> {
        let decode = |(path, value): (String, T)| {
            let bytes = hex::decode(path).map_err(serde::de::Error::custom)?;
            Ok((std::ffi::OsString::from_vec(bytes).into(), value))
        };
        BTreeMap::deserialize(from)?.into_iter().map(decode).collect()
    }
}
