//! Tells from a failed job's output what the sandbox denied. The kernel reports that to root only.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::fs::{Access, access};

use super::policy::{Sandbox, is_within};

/// How programs spell EACCES and, on macOS, EPERM.
const PERMISSION_ERRORS: [&str; 7] =
    ["ermission denied", "PermissionDenied", "AccessDenied", "not permitted", "EACCES", "EPERM", "not writable"];
/// Cargo and uv name the path some lines above the cause.
const LINES_ABOVE: usize = 4;
/// Bounds the paths that are examined, so that a flood of errors doesn't cost a look at the disk for each.
const MAX_CANDIDATES: usize = 50;
const MAX_DENIALS: usize = 3;

/// An access that the sandbox refused, and the setting that would allow it.
#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    path: PathBuf,
    /// The config key under `sandbox` that would allow it.
    key: &'static str,
    /// The path to list under that key.
    grant: PathBuf,
    /// Whether a job in a copy tried to use the work tree.
    is_in_original: bool,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let key = self.key;
        if self.is_in_original {
            f.write_str("A copy of the project must use its own files, so name them by relative paths. ")?;
        }
        write!(
            f,
            "The sandbox denied access to {}. To allow it, add to sandbox.{key} in goal.config.yml: `sandbox: {{ {key}: [{}] }}`",
            self.path.display(),
            serde_json::Value::from(self.grant.to_string_lossy())
        )
    }
}

/// The first permission error in `output` that `sandbox` caused. Relative paths start at `dir`.
pub fn find_denial(sandbox: &Sandbox, output: &str, dir: &Path) -> Option<Denial> {
    refused_paths(output).into_iter().find_map(|path| denial_of(sandbox, &dir.join(path)))
}

fn denial_of(sandbox: &Sandbox, named: &Path) -> Option<Denial> {
    let existing = named.ancestors().find(|path| path.exists())?;
    let missing = named.strip_prefix(existing).ok()?;
    let existing = existing.canonicalize().ok()?;
    let path: PathBuf = existing.components().chain(missing.components()).collect();
    let is_in_original = is_within(&path, &sandbox.originals);
    if existing == path && !sandbox.can_read(&path) {
        return Some(Denial { key: "readable", grant: path.clone(), path, is_in_original });
    }
    // An error line often begins with the path of the program that printed it.
    let is_program = existing.is_file() && access(&existing, Access::EXEC_OK).is_ok();
    let user_may_write = access(&existing, Access::WRITE_OK).is_ok();
    if sandbox.can_write(&path) || is_program || !user_may_write {
        return None;
    }
    // Suggest the whole folder, since the next file in it would be refused too, but never the home folder or above.
    let folder = if existing.is_dir() { &existing } else { existing.parent()? };
    let is_too_wide =
        std::env::home_dir().is_some_and(|home| home.starts_with(folder)) || sandbox.contains_protected(folder);
    let grant = match path.strip_prefix(folder).ok()?.iter().next() {
        Some(name) if is_too_wide => folder.join(name),
        _ => folder.to_owned(),
    };
    Some(Denial { path, key: "writable", grant, is_in_original })
}

/// Whether a line of output reports a permission error.
pub fn is_permission_error(line: &str) -> bool {
    PERMISSION_ERRORS.iter().any(|wording| line.contains(wording))
}

/// The paths that permission errors name, likeliest first.
fn refused_paths(output: &str) -> Vec<&str> {
    let mut above = std::collections::VecDeque::new();
    let mut found = Vec::new();
    for line in output.lines() {
        if found.len() >= MAX_CANDIDATES {
            break;
        }
        if is_permission_error(line) {
            let nearest =
                std::iter::once(line).chain(above.iter().copied()).map(paths_in).find(|paths| !paths.is_empty());
            found.extend(nearest.unwrap_or_default().into_iter().take(MAX_CANDIDATES));
        }
        above.push_front(line);
        above.truncate(LINES_ABOVE);
    }
    found
}

/// The paths in a line, last first. A path in quotes may contain spaces.
fn paths_in(line: &str) -> Vec<&str> {
    let is_path = |text: &&str| text.starts_with('/') || text.starts_with("../");
    let mut paths = Vec::new();
    for (index, part) in line.split(['\'', '"', '`', '‘', '’']).enumerate() {
        let is_quoted = index % 2 == 1;
        if is_quoted && is_path(&part) {
            paths.push(part);
        } else {
            paths.extend(part.split([' ', '\t', '(', ')', ',', ':']).filter(is_path));
        }
    }
    paths.reverse();
    paths
}

/// The latest denials of all jobs of one invocation.
#[derive(Clone, Debug, Default)]
pub struct Denials(Arc<Mutex<Vec<Denial>>>);

impl Denials {
    pub fn add(&self, denial: Denial) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|known| known.grant != denial.grant);
        all.insert(0, denial);
        all.truncate(MAX_DENIALS);
    }

    pub fn latest(&self) -> Vec<Denial> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::refused_paths;

    #[test]
    fn the_path_is_found_in_each_program_s_wording() {
        for (output, path) in [
            ("/bin/bash: line 1: /opt/x: Permission denied", "/opt/x"),
            ("mkdir: cannot create directory ‘../my data’: Permission denied", "../my data"),
            ("  File \"/lib/os.py\", line 2\nPermissionError: [Errno 13] Permission denied: '/opt/x'", "/opt/x"),
            ("Error: EACCES: permission denied, open '/opt/x'", "/opt/x"),
            ("go: open /opt/x: permission denied", "/opt/x"),
            ("java.io.FileNotFoundException: /opt/x (Operation not permitted)", "/opt/x"),
            ("error: failed to create directory `/opt/x`\n\nCaused by:\n  Permission denied (os error 13)", "/opt/x"),
        ] {
            assert_eq!(refused_paths(output).first(), Some(&path), "{output}");
        }
        assert!(refused_paths("cat: /opt/x: No such file or directory").is_empty());
    }
}
