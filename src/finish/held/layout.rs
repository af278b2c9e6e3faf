//! Tells tests from the product by the names of files and folders.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use crate::ecosystem;
use crate::finish::files::Files;
use crate::finish::inline_tests;
use crate::finish::paths::{ancestors, file_name, parent};

pub struct Layout<'a> {
    pub files: &'a Files,
    /// The folder where proofs run, from the root.
    pub project_dir: &'a str,
    is_package: FolderCache,
    is_test_suite: FolderCache,
    has_tests: FolderCache,
}

/// Remembers each folder's answer to one costly question.
#[derive(Default)]
struct FolderCache(RefCell<HashMap<String, bool>>);

impl FolderCache {
    fn get_or_compute(&self, dir: &str, compute: impl FnOnce() -> bool) -> bool {
        if let Some(answer) = self.0.borrow().get(dir) {
            return *answer;
        }
        let answer = compute();
        self.0.borrow_mut().insert(dir.to_owned(), answer);
        answer
    }
}

impl<'a> Layout<'a> {
    pub fn new(files: &'a Files, project_dir: &'a str) -> Self {
        Layout {
            files,
            project_dir,
            is_package: FolderCache::default(),
            is_test_suite: FolderCache::default(),
            has_tests: FolderCache::default(),
        }
    }

    /// Whether `dir` is the root, is the project's folder, or has a manifest.
    fn is_package(&self, dir: &str) -> bool {
        if dir.is_empty() || dir == self.project_dir {
            return true;
        }
        let is_own_manifest = |path: &str| parent(path) == dir && ecosystem::is_manifest(path);
        self.is_package.get_or_compute(dir, || self.files.below(dir).any(is_own_manifest))
    }

    /// The folders that contain a file, without those that contain the whole project.
    fn folders_within_project<'p>(&self, path: &'p str) -> impl Iterator<Item = &'p str> {
        ancestors(path).take_while(|dir| !Path::new(self.project_dir).starts_with(dir))
    }

    /// Whether the file is in a folder such as `src` at the top of a package, and is not a test.
    pub fn is_in_product_folder(&self, path: &str) -> bool {
        let is_product_folder =
            |dir: &str| ecosystem::is_listed(dir, |files| &files.product_folders) && self.is_package(parent(dir));
        self.folders_within_project(path).any(is_product_folder) && !self.is_surely_test(path)
    }

    /// Whether the file is in a test folder, or has a name that only tests have, such as `a.spec.js`.
    pub fn is_surely_test(&self, path: &str) -> bool {
        ecosystem::is_listed(path, |files| &files.tests)
            || self.folders_within_project(path).any(|dir| self.is_test_folder(dir))
    }

    /// Whether the file is code with a name such as `test_a.py`, which a file of the product could also have.
    pub fn is_named_like_test(&self, path: &str) -> bool {
        ecosystem::is_code(path)
            && (ecosystem::is_listed(path, |files| &files.tests)
                || ecosystem::is_listed(path, |files| &files.maybe_tests))
    }

    pub fn may_be_test(&self, path: &str) -> bool {
        self.is_surely_test(path) || self.is_named_like_test(path)
    }

    fn is_test_folder(&self, dir: &str) -> bool {
        ecosystem::is_listed(dir, |files| &files.test_folders)
            || (ecosystem::is_listed(dir, |files| &files.maybe_test_folders) && self.is_test_suite(dir))
    }

    /// Whether a folder with an ambiguous name, such as `test` or `spec`, is for tests.
    fn is_test_suite(&self, dir: &str) -> bool {
        self.is_test_suite.get_or_compute(dir, || {
            // Maven and Gradle have `src/main` and `src/test`.
            let is_beside_main = self.files.has_folder(&format!("{}/main", parent(dir)));
            let is_conventional = file_name(dir) == "test" && (self.is_package(parent(dir)) || is_beside_main);
            is_conventional || self.files.below(dir).any(|path| self.is_named_like_test(path))
        })
    }

    /// Whether the tree has any test.
    pub fn has_tests(&self) -> bool {
        self.has_tests_in("")
    }

    /// Whether there is any test below `dir`, either as a file or inside a source file.
    pub fn has_tests_in(&self, dir: &str) -> bool {
        let code_files = || self.files.below(dir).filter(|path| ecosystem::is_code(path));
        let is_test_file = |path: &str| self.may_be_test(path) && !self.files.text(path).trim().is_empty();
        let has_inline_tests = |path: &str| inline_tests::has_tests(path, &self.files.text(path));
        self.has_tests.get_or_compute(dir, || code_files().any(is_test_file) || code_files().any(has_inline_tests))
    }

    /// The file that an interpreter would load for `path`, such as `check.js` for `check`.
    pub fn resolve_module(&self, path: &str) -> Option<String> {
        if self.files.has(path) {
            return Some(path.to_owned());
        }
        let suffixes = ecosystem::ALL.iter().flat_map(|ecosystem| &ecosystem.module_suffixes);
        let mut candidates = suffixes.map(|suffix| format!("{path}{suffix}").trim_start_matches('/').to_owned());
        candidates.find(|candidate| self.files.has(candidate))
    }
}
