//! Copies a folder of installed packages. A link to it would not do: Node resolves links, and would then find the
//! work tree's code beside the packages.

use std::fs;
use std::io::Result;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use rayon::prelude::*;

use super::redirect::Redirect;
use crate::workspace::dependencies::entries_without_caches;

/// A larger file is a program or data, and is linked instead of copied.
const MAX_COPIED_BYTES: u64 = 16 << 20;
/// A file in `bin` up to this size may be a script with paths into the work tree, which are redirected.
const MAX_LAUNCHER_BYTES: u64 = 64 << 10;

pub struct PackageCopier<'a> {
    pub work_tree: &'a Path,
    pub redirect: &'a Redirect,
}

impl PackageCopier<'_> {
    pub fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        fs::create_dir_all(to)?;
        let holds_launchers = from.ends_with(".bin") || from.ends_with("bin");
        entries_without_caches(from).collect::<Vec<_>>().par_iter().try_for_each(|entry| {
            let original = entry.path();
            let copy = to.join(entry.file_name());
            let metadata = entry.metadata()?;
            if metadata.is_dir() {
                self.copy(&original, &copy)
            } else if metadata.is_symlink() {
                symlink(self.target_for(from, &fs::read_link(&original)?), copy)
            } else if !metadata.is_file() {
                Ok(())
            } else if metadata.len() > MAX_COPIED_BYTES {
                symlink(original, copy)
            } else if holds_launchers && metadata.len() <= MAX_LAUNCHER_BYTES {
                copy_rewriting(&original, &copy, |text| self.redirect.text(text))
            } else {
                fs::copy(original, copy).map(drop)
            }
        })
    }

    /// The target for the copy of a link in `folder`. A link into the work tree then leads into the copy, and any other
    /// link to the same file as before.
    fn target_for(&self, folder: &Path, target: &Path) -> PathBuf {
        let mut absolute = PathBuf::new();
        for part in folder.join(target).components() {
            if part == Component::ParentDir {
                absolute.pop();
            } else {
                absolute.push(part);
            }
        }
        if target.is_relative() && absolute.starts_with(self.work_tree) {
            target.into()
        } else {
            self.redirect.path(&absolute)
        }
    }
}

/// Copies a file with its permissions, and passes it through `rewrite` if it is text.
pub fn copy_rewriting(from: &Path, to: &Path, rewrite: impl Fn(&str) -> String) -> Result<()> {
    match String::from_utf8(fs::read(from)?) {
        Ok(text) => fs::write(to, rewrite(&text))?,
        Err(binary) => fs::write(to, binary.into_bytes())?,
    }
    fs::set_permissions(to, fs::metadata(from)?.permissions())
}
