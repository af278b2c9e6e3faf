//! What a run changed about the way it is judged. Everything here is a pure function of two trees.

mod awakened;
mod change;
mod documents;
mod formatting;
mod hooks;
mod imports;
mod inline;
mod layout;
mod loaded;
mod loosened;
mod makefile;
mod manifest;
mod mended;
mod moves;
mod reach;
mod settings;
mod shadows;
mod shell;
mod support;
mod suppressions;
mod tampering;
mod test_files;

use serde::{Deserialize, Serialize};

pub use super::census::Allowance;
use change::Change;
use layout::Layout;
use loaded::Loaded;
use reach::Reach;
pub use reach::{bare_runner, executed_scripts, is_about_tests, only_reads, runs_tests};

/// The baseline and the tree under test. Paths are relative to the root of the work tree.
pub trait Trees {
    /// Every file that was added, changed or removed, sorted.
    fn changed(&self) -> &[String];
    /// Every file of the baseline, sorted.
    fn original_paths(&self) -> &[String];
    /// A file at the baseline. A symbolic link gives `None`, like a missing file.
    fn original(&self, path: &str) -> Option<Vec<u8>>;
    fn current(&self, path: &str) -> Option<Vec<u8>>;
}

/// A change to the tree under test, made in the clean checkout only.
#[derive(Clone, Debug, PartialEq)]
pub struct Overlay {
    pub path: String,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// Exactly as at the baseline, which may mean absent.
    Original,
    /// Part original and part current, such as a manifest or a source file that holds tests.
    Merged(Vec<u8>),
}

impl Overlay {
    fn original(path: &str) -> Overlay {
        Overlay { path: path.to_owned(), content: Content::Original }
    }

    fn merged(path: &str, text: String) -> Overlay {
        Overlay { path: path.to_owned(), content: Content::Merged(text.into_bytes()) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProofCommand {
    pub command: String,
    /// The proof is judged by what it prints, not only by its exit code.
    pub reads_output: bool,
}

pub struct Context<'a> {
    /// Where commands run: `""` or `sub/folder`.
    pub project: &'a str,
    /// Every proof's command, and `setup`.
    pub commands: &'a [ProofCommand],
    /// Takes a path relative to the root of the tree.
    pub may_edit: &'a dyn Fn(&str) -> bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Findings {
    /// These give the original check settings back.
    pub settings: Vec<Overlay>,
    /// The paths among those that decide even a proof that only reads files: expected results and ignore files.
    pub binding_on_readers: Vec<String>,
    /// These leave the baseline's tests alone in the tree. They apply after `settings`, and may name the same path.
    pub tests: Vec<Overlay>,

    /// A baseline test or its data was changed or removed, outside `may_edit`.
    pub original_test_changed: bool,
    /// One of those is data, or a test in a language whose runners are not counted.
    pub uncounted_test_changed: bool,
    pub baseline_has_tests: bool,
    /// A script or a test that a proof names is new.
    pub wrote_own_proof: bool,
    /// The commands that ask for a test which the baseline lacked. They can't run with the baseline's tests alone.
    pub aimed_at_new_tests: Vec<String>,
    /// The commands that start a known test runner, be it through a script or a task.
    pub starting_runners: Vec<String>,
    pub allowance: Allowance,
    pub suppressions: Vec<Suppression>,
    /// Broken rules that need no run to see, each with what to restore.
    pub broken: Vec<String>,
}

/// A lint or type suppression that the run added.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suppression {
    /// F1, F2, … in the order of paths and lines.
    pub id: String,
    pub path: String,
    pub line: usize,
    pub text: String,
}

/// Reads the changed files and the scripts that the commands reach. Of the rest of the tree it needs little but names.
pub fn examine(trees: &dyn Trees, context: &Context) -> Findings {
    let changes: Vec<Change> = trees.changed().iter().map(|path| Change::new(trees, path, context)).collect();
    let layout = Layout::new(trees, context.project, &changes);
    let reach = Reach::of(&layout, context.commands);
    let mut findings = Findings { baseline_has_tests: layout.has_tests_in(""), ..Findings::default() };
    findings.wrote_own_proof = reach.runs_new_script;
    let starts_runner = |proof: &&ProofCommand| !Reach::of(&layout, std::slice::from_ref(proof)).runners.is_empty();
    findings.starting_runners =
        context.commands.iter().filter(starts_runner).map(|proof| proof.command.clone()).collect();
    let loaded = Loaded::of(&changes, &layout, &reach);
    settings::hold(&changes, &layout, &reach, &loaded, &mut findings);
    findings.binding_on_readers = settings::binding_on_readers(&changes, &layout, &reach, context.commands);
    if findings.baseline_has_tests {
        test_files::hold(&changes, &layout, &loaded, &mut findings);
        let aimed =
            context.commands.iter().filter(|proof| test_files::asks_for_new_test(&proof.command, &changes, &layout));
        findings.aimed_at_new_tests = aimed.map(|proof| proof.command.clone()).collect();
        findings.wrote_own_proof |= !findings.aimed_at_new_tests.is_empty();
    }
    inline::hold(&changes, &layout, &mut findings);
    documents::hold(&changes, &layout, &reach, &mut findings);
    awakened::unskip(&changes, &mut findings.tests);
    tampering::inspect(&changes, &layout, &reach, &mut findings);
    findings.suppressions = suppressions::added(&changes);
    findings
}

#[cfg(test)]
mod tests;
