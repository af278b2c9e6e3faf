//! What a file's place and name say about it.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::ecosystem;
use crate::finish::files::{Files, folder, folders, name};
use crate::finish::syntax::Outline;

pub struct Layout<'a> {
    pub files: &'a Files,
    /// The folder where proofs run.
    pub project: &'a str,
    answers: RefCell<HashMap<(Question, String), bool>>,
}

/// Asked of a folder, and costly enough to remember.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Question {
    IsPackage,
    IsSuite,
    HasTests,
}

impl<'a> Layout<'a> {
    pub fn new(files: &'a Files, project: &'a str) -> Self {
        Layout { files, project, answers: RefCell::default() }
    }

    fn remembered(&self, question: Question, at: &str, find_out: impl Fn() -> bool) -> bool {
        let key = (question, at.to_owned());
        let known = self.answers.borrow().get(&key).copied();
        known.unwrap_or_else(|| {
            let answer = find_out();
            self.answers.borrow_mut().insert(key, answer);
            answer
        })
    }

    fn is_package(&self, at: &str) -> bool {
        let is_manifest = |path: &str| folder(path) == at && ecosystem::names(path, |names| &names.manifests);
        at.is_empty()
            || at == self.project
            || self.remembered(Question::IsPackage, at, || self.files.below(at).any(is_manifest))
    }

    /// The folders around a file, but not those that the whole project lies in.
    fn own_folders<'p>(&self, path: &'p str) -> impl Iterator<Item = &'p str> {
        folders(path).take_while(|at| !std::path::Path::new(self.project).starts_with(at))
    }

    pub fn is_in_product_folder(&self, path: &str) -> bool {
        let is_product = |at: &str| ecosystem::names(at, |names| &names.product_folders) && self.is_package(folder(at));
        self.own_folders(path).any(is_product) && !self.is_surely_test(path)
    }

    pub fn is_surely_test(&self, path: &str) -> bool {
        let is_test_folder = |at: &str| {
            ecosystem::names(at, |names| &names.test_folders)
                || ecosystem::names(at, |names| &names.maybe_test_folders) && self.is_suite(at)
        };
        ecosystem::names(path, |names| &names.tests) || self.own_folders(path).any(is_test_folder)
    }

    pub fn is_named_like_test(&self, path: &str) -> bool {
        ecosystem::of(path).is_some()
            && (ecosystem::names(path, |names| &names.tests) || ecosystem::names(path, |names| &names.maybe_tests))
    }

    /// Whether a folder such as `test` or `spec` holds tests.
    fn is_suite(&self, at: &str) -> bool {
        self.remembered(Question::IsSuite, at, || {
            let parent = folder(at);
            let is_beside_main = self.files.below(&format!("{parent}/main")).next().is_some();
            name(at) == "test" && (self.is_package(parent) || is_beside_main)
                || self.files.below(at).any(|path| self.is_named_like_test(path))
        })
    }

    /// Whether there is a test below `at`, be it inside a source file.
    pub fn has_tests_in(&self, at: &str) -> bool {
        let code = || self.files.below(at).filter(|path| ecosystem::of(path).is_some());
        let is_test = |path: &str| {
            (self.is_surely_test(path) || self.is_named_like_test(path)) && !self.files.text(path).trim().is_empty()
        };
        let holds_tests = |path: &str| {
            let source = self.files.text(path);
            let outline =
                if super::may_have_tests(path, &source) { Outline::of(path, &source) } else { Outline::default() };
            !outline.tests.is_empty() || outline.examples(path, &source).next().is_some()
        };
        self.remembered(Question::HasTests, at, || code().any(is_test) || code().any(holds_tests))
    }

    /// The file that an interpreter finds under this name.
    pub fn module_at(&self, path: &str) -> Option<String> {
        let endings = ecosystem::ALL.iter().flat_map(|ecosystem| &ecosystem.entry_points);
        let candidates = endings.map(|ending| format!("{path}{ending}").trim_start_matches('/').to_owned());
        [path.to_owned()].into_iter().chain(candidates).find(|candidate| self.files.has(candidate))
    }
}
