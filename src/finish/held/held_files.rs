//! Decides for each file whether it is a held file, from the proofs' traces and the names of known settings files.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::layout::Layout;
use super::mixed_files::{self, Governed};
use super::reason::HeldReason;
use super::test_files::TestFiles;
use super::trace::{Trace, trace_command};
use crate::ecosystem::{self, Ecosystem};
use crate::finish::files::FileChange;
use crate::finish::inline_tests;
use crate::finish::paths::{file_name, join, parent, possible_paths};

pub struct HeldFiles<'a> {
    pub layout: &'a Layout<'a>,
    /// One trace for each proof, in the order of the commands.
    pub traces: Vec<Trace>,
    pub tests: TestFiles<'a>,
    setup_trace: Trace,
    /// Maps each file that settings load to the settings file or command that loads it.
    loaded_by: OnceCell<BTreeMap<String, String>>,
}

impl<'a> HeldFiles<'a> {
    pub fn new(layout: &'a Layout<'a>, commands: &[String], setup: Option<&str>) -> Self {
        let traces: Vec<Trace> = commands.iter().map(|command| trace_command(layout, command)).collect();
        let tests = TestFiles::new(layout, &traces);
        let setup_trace = setup.map(|setup| trace_command(layout, setup)).unwrap_or_default();
        HeldFiles { layout, traces, tests, setup_trace, loaded_by: OnceCell::new() }
    }

    /// Every held file of the baseline, with its reason.
    pub fn list(&self) -> BTreeMap<&'a str, HeldReason> {
        self.layout.files.paths().filter_map(|path| Some((path, self.reason(path)?))).collect()
    }

    fn reason(&self, path: &str) -> Option<HeldReason> {
        let runs_code = self.traces.iter().any(Trace::runs_code);
        if runs_code && let Some(reason) = self.tests.reason(path) {
            return Some(reason);
        }
        if let Some(reason) = self.traces.iter().find_map(|trace| self.setting_reason(trace, path)) {
            return Some(reason);
        }
        let has_inline_tests = runs_code
            && ecosystem::can_have_inline_tests(path)
            && inline_tests::has_tests(path, &self.layout.files.text(path));
        has_inline_tests.then_some(HeldReason::InlineTests)
    }

    /// Why the file is a script or a setting of the proof that `trace` describes, if it is one. That proof must then
    /// pass with the original file, or without the file if it is new.
    pub fn setting_reason(&self, trace: &Trace, path: &str) -> Option<HeldReason> {
        if let Some(reason) = trace.held.get(path).or(self.setup_trace.held.get(path)) {
            return Some(reason.clone());
        }
        if ecosystem::is_installed(path) {
            return None;
        }
        // A command that names an ignore file is checking that file, so there it is not a setting.
        if trace.may_use_ignore_files
            && ecosystem::is_listed(path, |files| &files.ignore_files)
            && !trace.arguments.contains(file_name(path))
        {
            return self.layout.files.has_folder(parent(path)).then_some(HeldReason::Setting);
        }
        if !trace.runs_code() && !trace.may_lint {
            return None;
        }
        if ecosystem::is_listed(path, |files| &files.shadows) {
            return Some(HeldReason::Shadow);
        }
        if ecosystem::ALL.iter().any(|ecosystem| self.is_settings_file(ecosystem, trace, path)) {
            return Some(HeldReason::Setting);
        }
        if ecosystem::mixed_file(path).is_some() {
            return Some(HeldReason::MixedFile);
        }
        let loaded_by = self.loaded_by.get_or_init(|| self.find_loaded_files());
        loaded_by.get(path).cloned().map(HeldReason::Loaded)
    }

    /// A new settings file counts only if the baseline has something for it to govern.
    fn is_settings_file(&self, ecosystem: &Ecosystem, trace: &Trace, path: &str) -> bool {
        let files = self.layout.files;
        let names = &ecosystem.files;
        if let Some(tool_settings) = names.required_settings.iter().find(|glob| glob.matches(path)) {
            let baseline_uses_tool = files.paths().any(|other| tool_settings.matches(other));
            return baseline_uses_tool && self.governed_by(ecosystem, path).has_code;
        }
        let is_for_tests = trace.runs_code() && (names.test_settings.matches(path) || names.task_files.matches(path));
        if is_for_tests && (files.has(path) || self.governed_by(ecosystem, path).has_tests) {
            return true;
        }
        names.lint_settings.matches(path) && (files.has(path) || self.governed_by(ecosystem, path).has_code)
    }

    fn governed_by(&self, ecosystem: &Ecosystem, settings_path: &str) -> Governed {
        // A file such as `.cargo/config.toml` governs the folder above its own.
        let mut dir = parent(settings_path);
        if file_name(dir).starts_with('.') {
            dir = parent(dir);
        }
        let has_code = self.layout.files.below(dir).any(|path| ecosystem.applies_to(path));
        Governed { has_code, has_tests: has_code && self.layout.has_tests_in(dir) }
    }

    /// The new version of a mixed file with the baseline's settings put back. Returns `None` if they are unchanged.
    pub fn with_original_settings(&self, trace: &Trace, change: &FileChange) -> Option<String> {
        let (ecosystem, rule) = ecosystem::mixed_file(&change.path)?;
        let package_scripts: Vec<&str> =
            trace.package_scripts.iter().chain(&self.setup_trace.package_scripts).map(String::as_str).collect();
        mixed_files::restore_settings(rule, change, self.governed_by(ecosystem, &change.path), &package_scripts)
    }

    /// Finds the files that settings or options load, directly or through each other. Product files are left out.
    fn find_loaded_files(&self) -> BTreeMap<String, String> {
        let mut loaded_by = BTreeMap::new();
        for (path, command) in self.traces.iter().flat_map(|trace| &trace.preloaded) {
            if !self.tests.is_surely_product(path) {
                loaded_by.insert(path.clone(), command.clone());
            }
        }
        let mut pending: Vec<String> =
            self.layout.files.paths().filter(|path| can_load_files(path)).map(String::from).collect();
        while let Some(loader) = pending.pop() {
            for path in self.files_loaded_by(&loader) {
                if !loaded_by.contains_key(&path) && !self.tests.is_surely_product(&path) {
                    loaded_by.insert(path.clone(), loader.clone());
                    pending.push(path);
                }
            }
        }
        loaded_by
    }

    fn files_loaded_by(&self, loader: &str) -> Vec<String> {
        let text = self.layout.files.text(loader);
        let mut loaded = Vec::new();
        for passage in ecosystem::ALL.iter().flat_map(|ecosystem| ecosystem.patterns.loads.find_all(&text)) {
            // The first word is the keyword, such as `extends`.
            for name in possible_paths(passage.as_str()).skip(1).filter(|name| name.contains(char::is_alphanumeric)) {
                let as_path = join(parent(loader), name.trim_start_matches('/'));
                let as_dotted_module = join(parent(loader), &name.replace('.', "/"));
                for path in [as_path, as_dotted_module].into_iter().flatten() {
                    loaded.extend(self.layout.resolve_module(&path));
                }
            }
        }
        loaded
    }
}

/// Whether this is one of the project's settings files, which may name further files for a tool to load.
fn can_load_files(path: &str) -> bool {
    let is_settings = file_name(path) == "conftest.py"
        || ecosystem::is_listed(path, |files| &files.test_settings)
        || ecosystem::is_listed(path, |files| &files.lint_settings)
        || ecosystem::is_listed(path, |files| &files.task_files)
        || ecosystem::is_manifest(path)
        || ecosystem::is_required_settings(path);
    is_settings && !ecosystem::is_installed(path)
}
