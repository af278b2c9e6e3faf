//! The held files: those that say how the work is judged, and so count as they were at the baseline.
//!
//! They are worked out from the baseline alone. Holding too much costs little: a held file matters only if a
//! proof passes with its new version and not with its old one.

mod layout;
mod make;
mod parts;
mod tests;
mod trace;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;

use super::files::{Changed, Files, folder, join, name};
use super::syntax::Outline;
use crate::ecosystem::{self, Ecosystem, FileNames, Names};
pub use layout::Layout;
pub use parts::Settings;
pub use trace::Trace;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// By a proof, through the command or file that is named.
    Executed(String),
    /// A proof runs this, which could be any script.
    Unresolved(String),
    /// A proof compares with it.
    Expected,
    Setting,
    PartlySettings,
    /// By the settings file or command that is named.
    Loaded(String),
    /// A tool would use it in place of its own.
    Shadow,
    Test,
    InlineTests,
    Helper,
    TestData,
}

impl Reason {
    /// Whether the file may just as well be the product.
    pub fn is_doubtful(&self) -> bool {
        matches!(self, Reason::Executed(_) | Reason::Unresolved(_) | Reason::Helper)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Reason::Executed(by) => write!(f, "run by {by}"),
            Reason::Unresolved(what) => write!(f, "may be run by {what}, which can't be followed"),
            Reason::Expected => f.write_str("a proof compares with it"),
            Reason::Setting => f.write_str("settings of a test runner or linter"),
            Reason::PartlySettings => f.write_str("its test and lint settings, and the scripts that a proof runs"),
            Reason::Loaded(by) => write!(f, "loaded by {by}"),
            Reason::Shadow => f.write_str("a tool would use it in place of its own"),
            Reason::Test => f.write_str("a test, or part of a test folder"),
            Reason::InlineTests => f.write_str("the tests inside it"),
            Reason::Helper => f.write_str("has assertions, and only tests use it"),
            Reason::TestData => f.write_str("data that only tests use"),
        }
    }
}

pub struct Held<'a> {
    pub layout: Layout<'a>,
    /// One for each command.
    pub traces: Vec<Trace>,
    setup: Trace,
    usage: tests::Usage,
    loaded: OnceCell<BTreeMap<String, String>>,
}

impl<'a> Held<'a> {
    /// `project` is the folder where the commands run.
    pub fn of(files: &'a Files, project: &'a str, commands: &[String], setup: Option<&str>) -> Self {
        let layout = Layout::new(files, project);
        let traces = commands.iter().map(|command| Trace::of(&layout, command)).collect();
        let setup = setup.map(|setup| Trace::of(&layout, setup)).unwrap_or_default();
        Held { layout, traces, setup, usage: tests::Usage::default(), loaded: OnceCell::new() }
    }

    /// Every held file of the baseline.
    pub fn list(&self) -> Vec<(&'a str, Reason)> {
        let files = self.layout.files;
        let reason = |path: &str| {
            let setting = || self.traces.iter().find_map(|trace| self.setting(trace, path));
            let inline = || {
                let source =
                    ecosystem::of(path).filter(|language| !language.inline.is_empty()).map(|_| files.text(path))?;
                let outline = may_have_tests(path, &source).then(|| Outline::of(path, &source))?;
                (!outline.tests.is_empty() || outline.examples(path, &source).next().is_some())
                    .then_some(Reason::InlineTests)
            };
            let runs_code = self.traces.iter().any(|trace| trace.code_steps > 0);
            if runs_code { self.test(path).or_else(setting).or_else(inline) } else { setting() }
        };
        files.paths().filter_map(|path| Some((path, reason(path)?))).collect()
    }

    /// Why one proof must pass with this file as it was, or without it if it is new.
    pub fn setting(&self, trace: &Trace, path: &str) -> Option<Reason> {
        if let Some(reason) = trace.held.get(path).or(self.setup.held.get(path)) {
            return Some(reason.clone());
        }
        if ecosystem::names(path, |names| &names.installed) {
            return None;
        }
        // A command that names an ignore file is about that file.
        if trace.may_search && ecosystem::names(path, |names| &names.ignore_files) && !trace.words.contains(name(path))
        {
            return self.layout.files.below(folder(path)).next().map(|_| Reason::Setting);
        }
        if trace.code_steps == 0 && !trace.lints {
            return None;
        }
        if ecosystem::names(path, |names| &names.shadows) {
            return Some(Reason::Shadow);
        }
        if self.is_settings_file(trace, path) {
            return Some(Reason::Setting);
        }
        if parts::of(path).is_some() {
            return Some(Reason::PartlySettings);
        }
        self.loaded().get(path).map(|by| Reason::Loaded(by.clone()))
    }

    /// A new settings file counts only where the baseline had something for it to govern.
    fn is_settings_file(&self, trace: &Trace, path: &str) -> bool {
        let files = self.layout.files;
        ecosystem::ALL.iter().any(|ecosystem| {
            let names = &ecosystem.files;
            let governed = || self.governed(ecosystem, path);
            if let Some(tool) = names.required_settings.iter().find(|tool| tool.matches(path)) {
                return files.paths().any(|other| tool.matches(other)) && governed().lints;
            }
            let is_for_tests =
                trace.code_steps > 0 && (names.test_settings.matches(path) || names.task_files.matches(path));
            is_for_tests && (files.has(path) || governed().tests)
                || names.lint_settings.matches(path) && (files.has(path) || governed().lints)
        })
    }

    fn governed(&self, ecosystem: &Ecosystem, path: &str) -> Settings {
        let is_tool_folder = name(folder(path)).starts_with('.');
        let home = if is_tool_folder { folder(folder(path)) } else { folder(path) };
        let is_common = ecosystem::ALL.first().is_some_and(|common| std::ptr::eq(common, ecosystem));
        let is_source =
            |path: &str| ecosystem::of(path).is_some_and(|language| is_common || std::ptr::eq(language, ecosystem));
        let lints = self.layout.files.below(home).any(is_source);
        Settings { lints, tests: lints && self.layout.has_tests_in(home) }
    }

    /// A file that mixes settings with other things, with the baseline's settings. `None` if it has those already.
    pub fn with_original_settings(&self, trace: &Trace, change: &Changed) -> Option<String> {
        let (ecosystem, parts) = parts::of(&change.path)?;
        let scripts: Vec<&str> =
            trace.package_scripts.iter().chain(&self.setup.package_scripts).map(String::as_str).collect();
        parts::restore(parts, change, self.governed(ecosystem, &change.path), &scripts)
    }

    /// The files that settings load, each with the file that loads it.
    fn loaded(&self) -> &BTreeMap<String, String> {
        self.loaded.get_or_init(|| {
            let files = self.layout.files;
            let lists: [fn(&FileNames) -> &Names; 4] = [
                |names| &names.test_settings,
                |names| &names.lint_settings,
                |names| &names.task_files,
                |names| &names.manifests,
            ];
            let is_settings = |path: &&str| {
                let is_required =
                    |ecosystem: &Ecosystem| ecosystem.files.required_settings.iter().any(|tool| tool.matches(path));
                name(path) == "conftest.py"
                    || lists.iter().any(|list| ecosystem::names(path, *list))
                    || ecosystem::ALL.iter().any(is_required)
            };
            let mut pending: Vec<String> = files.paths().filter(is_settings).map(String::from).collect();
            pending.retain(|path| !ecosystem::names(path, |names| &names.installed));
            let mut loaded: BTreeMap<String, String> = BTreeMap::new();
            for (path, by) in self.traces.iter().flat_map(|trace| &trace.preloaded) {
                if !self.is_product(path) {
                    loaded.insert(path.clone(), by.clone());
                }
            }
            while let Some(by) = pending.pop() {
                for path in self.named_in(&by) {
                    if !loaded.contains_key(&path) && !self.is_product(&path) {
                        loaded.insert(path.clone(), by.clone());
                        pending.push(path);
                    }
                }
            }
            loaded
        })
    }

    fn named_in(&self, settings: &str) -> Vec<String> {
        let text = self.layout.files.text(settings);
        let passages = ecosystem::ALL.iter().flat_map(|ecosystem| ecosystem.text.loads.find_all(&text));
        let names = passages
            .flat_map(|passage| passage.as_str().split(|c: char| !c.is_alphanumeric() && !"._-/".contains(c)).skip(1));
        let spellings = names
            .filter(|name| name.contains(char::is_alphanumeric))
            .flat_map(|name| [name.trim_start_matches('/').to_owned(), name.replace('.', "/")]);
        spellings.filter_map(|name| self.layout.module_at(&join(folder(settings), &name)?)).collect()
    }
}

/// A cheap question that spares most files from being parsed.
pub fn may_have_tests(path: &str, source: &str) -> bool {
    let has_kinds = ecosystem::of(path).is_some_and(|language| !language.inline.is_empty());
    has_kinds
        && (source.contains("test") || source.contains("Test") || ecosystem::finds(path, source, |text| &text.examples))
}
