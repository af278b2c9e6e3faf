//! Collects the checks and setup commands that each ecosystem finds in a project.

use std::path::Path;

use crate::config::{Check, source};
use crate::workspace::Git;

const SKIPPED_SHOWN: usize = 10;

/// Gives each ecosystem access to the project's files, and to what the earlier ones have found.
pub struct Detector<'a> {
    project_dir: &'a Path,
    /// The goal's objective, which may name a tool that the project has no settings for.
    pub objective: &'a str,
    pub checks: Vec<DetectedCheck>,
    /// Commands in CI that look like checks, but can't be run here as they are.
    pub skipped: Vec<String>,
    setups: Vec<SetupCommand>,
}

pub struct DetectedCheck {
    pub check: Check,
    /// What the command runs, however it is started: `cargo test`, `pytest`, `script lint`.
    pub tool: String,
    /// How this project starts the tool, if CI may do it otherwise: `.venv/bin/python -m pytest`.
    pub launcher: Option<String>,
    /// Where it was found, which is usually a file.
    pub source: String,
}

struct SetupCommand {
    command: String,
    /// Without a lockfile, the command is only a guess.
    lockfile: Option<&'static str>,
}

/// What goes into a new config.
pub struct DetectedConfig {
    /// None of them is required.
    pub checks: Vec<Check>,
    pub setup: Option<String>,
    /// Lines that tell the user what was found, and where.
    pub description: Vec<String>,
}

impl<'a> Detector<'a> {
    pub fn new(project_dir: &'a Path, objective: &'a str) -> Self {
        Detector { project_dir, objective, checks: Vec::new(), skipped: Vec::new(), setups: Vec::new() }
    }

    pub fn exists(&self, path: &str) -> bool {
        self.project_dir.join(path).exists()
    }

    /// Whether the file exists and git does not ignore it.
    pub fn is_in_clean_checkout(&self, path: &str) -> bool {
        self.exists(path) && !self.is_ignored(path)
    }

    fn is_ignored(&self, path: &str) -> bool {
        let Ok(dir) = self.project_dir.canonicalize() else { return false };
        let Some(git) = Git::containing(&dir) else { return false };
        git.output(&[Path::new("check-ignore"), Path::new("-q"), &dir.join(path)]).is_ok()
    }

    /// A file that is missing or unreadable is read as empty, so nothing is detected in it.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let bytes = source::read(&self.project_dir.join(&path), source::MAX_BYTES).ok().flatten().unwrap_or_default();
        source::decode(&bytes, path.as_ref()).map(|(text, _)| text).unwrap_or_default()
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.project_dir.join(folder)).into_iter().flatten().flatten();
        let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    pub fn has_check(&self, name: &str) -> bool {
        self.checks.iter().any(|detected| detected.check.name == name)
    }

    /// If the name is taken, it gets a number: `test-2`.
    pub fn add_check(
        &mut self,
        name: &str,
        tool: &str,
        command: impl Into<String>,
        source: &str,
    ) -> &mut DetectedCheck {
        let mut unique_name = name.to_owned();
        let mut number = 1;
        while self.has_check(&unique_name) {
            number += 1;
            unique_name = format!("{name}-{number}");
        }
        let check = Check {
            name: unique_name,
            command: command.into(),
            required: false,
            timeout_seconds: None,
            fix: None,
            parallel: false,
            junit: None,
        };
        self.checks.push_mut(DetectedCheck { check, tool: tool.to_owned(), launcher: None, source: source.to_owned() })
    }

    pub fn add_setup(&mut self, command: impl Into<String>, lockfile: Option<&'static str>) {
        self.setups.push(SetupCommand { command: command.into(), lockfile });
    }

    /// All the setup commands as one, including those that are guesses.
    pub fn setup_command(&self) -> Option<String> {
        let commands: Vec<&str> = self.setups.iter().map(|setup| setup.command.as_str()).collect();
        if commands.is_empty() { None } else { Some(commands.join(" && ")) }
    }

    pub fn into_config(self) -> DetectedConfig {
        let mut description = Vec::new();
        for DetectedCheck { check, source, .. } in &self.checks {
            description.push(format!("{}: {} (from {source})", check.name, check.command));
        }
        // No dependency folder is copied into a checkout that has a setup, so a setup must install everything.
        // It is therefore written only if no part of it is a guess.
        let lockfiles: Option<Vec<&str>> = self.setups.iter().map(|setup| setup.lockfile).collect();
        let mut setup = None;
        if let Some(lockfiles) = lockfiles
            && let Some(command) = self.setup_command()
        {
            description.push(format!("setup: {command} (from {})", lockfiles.join(", ")));
            setup = Some(command);
        }
        for command in self.skipped.iter().take(SKIPPED_SHOWN) {
            description.push(format!("Not taken, so add it if you need it: {command}"));
        }
        DetectedConfig { checks: self.checks.into_iter().map(|detected| detected.check).collect(), setup, description }
    }
}

impl DetectedCheck {
    pub fn fixed_by(&mut self, fix: impl Into<String>) -> &mut Self {
        self.check.fix = Some(fix.into());
        self
    }

    pub fn launched_by(&mut self, launcher: impl Into<String>) -> &mut Self {
        self.launcher = Some(launcher.into());
        self
    }

    /// Lets the check run beside others, which is safe if it only reads the sources.
    pub fn parallel(&mut self) -> &mut Self {
        self.check.parallel = true;
        self
    }
}
