//! Copies a folder of installed packages. A link to it would not do: Node resolves links, and would then find the
//! work tree's code beside the packages.

use std::fs;
use std::io::Result;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use rayon::prelude::*;

use super::redirect::Redirect;
use crate::workspace::dependencies::packages;

/// A larger file is a program or data, which a link serves as well.
const LARGEST_COPIED: u64 = 16 << 20;
const LARGEST_LAUNCHER: u64 = 64 << 10;

pub struct Packages<'a> {
    pub work_tree: &'a Path,
    pub redirect: &'a Redirect,
}

impl Packages<'_> {
    pub fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        fs::create_dir_all(to)?;
        let is_of_launchers = from.ends_with(".bin") || from.ends_with("bin");
        packages(from).collect::<Vec<_>>().par_iter().try_for_each(|entry| {
            let original = entry.path();
            let copy = to.join(entry.file_name());
            let about = entry.metadata()?;
            if about.is_dir() {
                self.copy(&original, &copy)
            } else if about.is_symlink() {
                symlink(self.target_for(from, &fs::read_link(&original)?), copy)
            } else if !about.is_file() {
                Ok(())
            } else if about.len() > LARGEST_COPIED {
                symlink(original, copy)
            } else if is_of_launchers && about.len() <= LARGEST_LAUNCHER {
                copy_changed(&original, &copy, |text| self.redirect.text(text))
            } else {
                fs::copy(original, copy).map(drop)
            }
        })
    }

    /// A link into the work tree leads into the copy, and one out of it to where it led.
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

/// What is not text is copied as it is.
pub fn copy_changed(from: &Path, to: &Path, change: impl Fn(&str) -> String) -> Result<()> {
    match String::from_utf8(fs::read(from)?) {
        Ok(text) => fs::write(to, change(&text))?,
        Err(binary) => fs::write(to, binary.into_bytes())?,
    }
    fs::set_permissions(to, fs::metadata(from)?.permissions())
}
