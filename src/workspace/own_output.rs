//! Finds the files that this process's output goes to, so that `visidog run > run.log` or
//! `| tee run.log` doesn't make the tree change under every turn.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::git::nul_separated;

#[cfg(target_os = "linux")]
pub fn files() -> Vec<PathBuf> {
    let streams = ["/proc/self/fd/1", "/proc/self/fd/2"].into_iter().filter_map(|link| std::fs::read_link(link).ok());
    let (mut files, pipes): (Vec<_>, Vec<_>) = streams.partition(|target| target.is_absolute());
    if pipes.is_empty() {
        return files;
    }
    // Find the process that reads each pipe, and the files that it writes.
    for process in super::disk::entries("/proc".as_ref()) {
        let process = process.path();
        if !std::fs::read_link(process.join("fd/0")).is_ok_and(|input| pipes.contains(&input)) {
            continue;
        }
        let command = std::fs::read(process.join("cmdline")).unwrap_or_default();
        let mut words = nul_separated(&command).map(|word| std::path::Path::new(OsStr::from_bytes(word)));
        if words.next().is_some_and(|program| program.ends_with("tee")) {
            files.extend(words.filter_map(|word| process.join("cwd").join(word).canonicalize().ok()));
        }
        files.extend(std::fs::read_link(process.join("fd/1")));
    }
    files
}

#[cfg(not(target_os = "linux"))]
pub fn files() -> Vec<PathBuf> {
    let streams = [rustix::fs::getpath(std::io::stdout()), rustix::fs::getpath(std::io::stderr())];
    let paths = streams.into_iter().flatten();
    paths.flat_map(|path| records(path.as_bytes()).next().map(|path| OsStr::from_bytes(path).into())).collect()
}
