//! The environment variables that the runner reads, and those that it sets for its children.

use std::path::PathBuf;

/// Git sets these for its hooks. If a child inherited them, git in a checkout or a test would use the user's
/// repository.
pub const GIT_LOCATION_VARIABLES: [&str; 3] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];

/// Tells a command that runs in a copy of the project where the original is.
pub const WORK_TREE_VARIABLE: &str = "VISIDOG_WORK_TREE";

/// Tells each child of `run --all` which branch the batch started from.
pub const BATCH_VARIABLE: &str = "VISIDOG_BATCH";

/// Gives each child of `run --all` the [`Isolation`](super::Isolation) of its worktree, as JSON.
pub const ISOLATION_VARIABLE: &str = "VISIDOG_ISOLATION";

/// Whether `run --all` started this process.
pub fn is_in_batch() -> bool {
    std::env::var_os(BATCH_VARIABLE).is_some()
}

/// Whether this is a CI job, whose checkout is fresh.
pub fn is_ci() -> bool {
    std::env::var("CI").is_ok_and(|value| !["", "0", "false"].contains(&value.as_str()))
}

/// Turns git settings into `GIT_CONFIG_*` variables, numbered after any that the runner's own environment has.
pub fn git_variables(settings: &[(String, String)]) -> Vec<(String, String)> {
    if settings.is_empty() {
        return Vec::new();
    }
    let first: usize = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.trim().parse().ok()).unwrap_or(0);
    let mut variables = vec![("GIT_CONFIG_COUNT".to_owned(), first.saturating_add(settings.len()).to_string())];
    for (index, (key, value)) in settings.iter().cloned().enumerate() {
        let number = first.saturating_add(index);
        variables.extend([(format!("GIT_CONFIG_KEY_{number}"), key), (format!("GIT_CONFIG_VALUE_{number}"), value)]);
    }
    variables
}

/// Where `program` is on PATH.
pub fn find_program(program: &str) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH")?;
    let runnable = |path: &PathBuf| path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok();
    std::env::split_paths(&folders).map(|folder| folder.join(program)).find(runnable)
}

/// Keeps the user's other processes, such as agents, from reading this one's environment in /proc.
pub fn hide_environment() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
}

/// The value of an environment variable, unless it is blank, as a missing secret is in CI.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
