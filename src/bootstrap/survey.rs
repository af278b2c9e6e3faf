//! What is known of a project so far, as each ecosystem's detector adds to it.

use std::path::Path;

use super::Detected;
use crate::config::{Check, source};

pub struct Survey<'a> {
    pub project: &'a Path,
    /// It may name a tool that the project has no settings for.
    pub objective: &'a str,
    pub findings: Vec<Finding>,
    /// What looks like a check in CI, but cannot be run here as it stands.
    pub passed_over: Vec<String>,
    /// Each command, with the lockfile that makes it reliable; `None` for a guess.
    setups: Vec<(String, Option<&'static str>)>,
}

pub struct Finding {
    pub check: Check,
    /// What the command runs, however it is started: `cargo test`, `pytest`, `script lint`.
    pub tool: String,
    /// How this project starts the tool, where CI may do it otherwise: `.venv/bin/python -m pytest`.
    pub launcher: Option<String>,
    pub source: String,
}

impl<'a> Survey<'a> {
    pub fn new(project: &'a Path, objective: &'a str) -> Self {
        Survey { project, objective, findings: Vec::new(), passed_over: Vec::new(), setups: Vec::new() }
    }

    pub fn has(&self, path: &str) -> bool {
        self.project.join(path).exists()
    }

    /// Whether a clean checkout has the file too.
    pub fn ships(&self, path: &str) -> bool {
        let is_ignored = || {
            let git = crate::workspace::Git::around(&self.project.canonicalize().ok()?)?;
            git.output(&[Path::new("check-ignore"), Path::new("-q"), &self.project.canonicalize().ok()?.join(path)])
                .ok()
        };
        self.has(path) && is_ignored().is_none()
    }

    /// Empty if the file is missing or unreadable: detection only offers what it can see.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let bytes = source::read(&self.project.join(&path), source::MAX_BYTES).ok().flatten().unwrap_or_default();
        source::decode(&bytes, path.as_ref()).map(|(text, _)| text).unwrap_or_default()
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.project.join(folder)).into_iter().flatten().flatten();
        let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    pub fn has_check(&self, name: &str) -> bool {
        self.findings.iter().any(|finding| finding.check.name == name)
    }

    /// A name that is taken gets a number: `test-2`.
    pub fn add(&mut self, name: &str, tool: &str, command: impl Into<String>, source: &str) -> &mut Finding {
        let numbered = (2..).map(|number| format!("{name}-{number}"));
        let name = [name.to_owned()].into_iter().chain(numbered).find(|name| !self.has_check(name)).unwrap_or_default();
        let check = Check {
            name,
            command: command.into(),
            required: false,
            timeout_seconds: None,
            fix: None,
            parallel: false,
            junit: None,
        };
        self.findings.push_mut(Finding { check, tool: tool.to_owned(), launcher: None, source: source.to_owned() })
    }

    pub fn add_setup(&mut self, command: impl Into<String>, lockfile: Option<&'static str>) {
        self.setups.push((command.into(), lockfile));
    }

    pub fn any_setup(&self) -> Option<String> {
        let commands: Vec<&str> = self.setups.iter().map(|(command, _)| command.as_str()).collect();
        (!commands.is_empty()).then(|| commands.join(" && "))
    }

    pub fn into_detected(self) -> Detected {
        // A setup must install everything, as no folder is lent to a checkout that has one.
        let lockfiles: Option<Vec<&str>> = self.setups.iter().map(|(_, lockfile)| *lockfile).collect();
        let setup = self.any_setup().zip(lockfiles);
        let describe =
            |Finding { check, source, .. }: &Finding| format!("{}: {} (from {source})", check.name, check.command);
        let mut found: Vec<String> = self.findings.iter().map(describe).collect();
        found.extend(
            setup.iter().map(|(command, lockfiles)| format!("setup: {command} (from {})", lockfiles.join(", "))),
        );
        found.extend(
            self.passed_over.iter().take(10).map(|line| format!("Not taken, so add it if you need it: {line}")),
        );
        let checks = self.findings.into_iter().map(|finding| finding.check).collect();
        Detected { checks, setup: setup.map(|(command, _)| command), found }
    }
}

impl Finding {
    pub fn fixed_by(&mut self, fix: impl Into<String>) -> &mut Self {
        self.check.fix = Some(fix.into());
        self
    }

    /// For a check that only reads the sources.
    pub fn parallel(&mut self) -> &mut Self {
        self.check.parallel = true;
        self
    }
}
