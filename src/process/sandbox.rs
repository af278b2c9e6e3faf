//! The operating system's guard around a read-only turn: Landlock on Linux, sandbox-exec on macOS.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// Everything may be read. Only `writable`, less `protected`, may be written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sandbox {
    writable: Vec<PathBuf>,
    protected: Vec<PathBuf>,
}

impl Sandbox {
    pub fn new(writable: Vec<PathBuf>, protected: Vec<PathBuf>) -> Self {
        let real = |paths: Vec<PathBuf>| paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        Sandbox { writable: real(writable), protected: real(protected) }
    }

    /// Whether a protected folder lies in `folder`. Landlock then allows no new file directly in it.
    pub fn divides(&self, folder: &Path) -> bool {
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
        self.protected.iter().any(|path| path.starts_with(&folder))
    }

    /// What enforces a sandbox on this machine.
    pub fn mechanism() -> Option<&'static str> {
        #[cfg(target_os = "linux")]
        return linux::available().then_some("Landlock");
        #[cfg(not(target_os = "linux"))]
        return Path::new(SANDBOX_EXEC).exists().then_some("sandbox-exec");
    }

    /// Confines this process, or wraps `argv`, as the system requires. Where there is no mechanism the
    /// job runs unconfined, and the comparison of trees after the turn is the guard.
    pub(super) fn enter(&self, argv: Vec<String>) -> Result<Vec<String>> {
        #[cfg(target_os = "linux")]
        linux::confine(self)?;
        if cfg!(target_os = "macos") && Self::mechanism().is_some() {
            return Ok(self.sandbox_exec().into_iter().chain(argv).collect());
        }
        Ok(argv)
    }

    /// Paths go in as parameters, so that none can be read as profile syntax. The last matching rule wins.
    fn sandbox_exec(&self) -> Vec<String> {
        let mut profile = String::from("(version 1)(allow default)(deny file-write*)");
        let mut argv = vec![SANDBOX_EXEC.to_owned()];
        let rules =
            self.writable.iter().map(|path| ("allow", path)).chain(self.protected.iter().map(|path| ("deny", path)));
        for (index, (verb, path)) in rules.enumerate() {
            profile += &format!("({verb} file-write* (subpath (param \"P{index}\")))");
            argv.push(format!("-DP{index}={}", path.display()));
        }
        argv.extend(["-p".into(), profile, "--".into()]);
        argv
    }
}

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

#[cfg(target_os = "linux")]
mod linux {
    use std::path::{Path, PathBuf};

    use landlock::{
        ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules,
    };

    use super::Sandbox;

    pub fn available() -> bool {
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        strict.handle_access(AccessFs::from_write(ABI::V1)).and_then(Ruleset::create).is_ok()
    }

    pub fn confine(sandbox: &Sandbox) -> anyhow::Result<()> {
        let mut granted = Vec::new();
        for path in &sandbox.writable {
            grant_around(path, &sandbox.protected, &mut granted);
        }
        // ABI 3 is the first to cover truncation; older kernels enforce what they can.
        let writes = AccessFs::from_write(ABI::V3);
        let rules = Ruleset::default().handle_access(writes)?.create()?;
        rules.add_rules(path_beneath_rules(granted, writes))?.restrict_self()?;
        Ok(())
    }

    /// Rules only grant, so a folder that holds a protected one is granted entry by entry.
    fn grant_around(path: &Path, protected: &[PathBuf], granted: &mut Vec<PathBuf>) {
        if protected.iter().any(|folder| path.starts_with(folder)) {
            return;
        }
        if !protected.iter().any(|folder| folder.starts_with(path)) {
            return granted.push(path.into());
        }
        for entry in std::fs::read_dir(path).into_iter().flatten().flatten() {
            // A rule would follow a link, perhaps back into what is protected. Opening a pipe may block.
            if entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_file()) {
                grant_around(&entry.path(), protected, granted);
            }
        }
    }
}
