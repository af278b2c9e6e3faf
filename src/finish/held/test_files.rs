//! Decides which files are tests, test helpers or test data, from their content and from who refers to them.

use std::cell::OnceCell;
use std::collections::HashSet;

use super::layout::Layout;
use super::reason::HeldReason;
use super::trace::Trace;
use crate::ecosystem;
use crate::finish::files::{FileChange, text_after};
use crate::finish::paths::{ancestors, file_name, join, parent, possible_file_names, stem, words};

/// The indexes here are costly, so each is built only when a rule first needs it.
pub struct TestFiles<'a> {
    layout: &'a Layout<'a>,
    /// The scripts outside the product folders that some proof runs.
    check_scripts: HashSet<String>,
    /// The words in the proofs' commands that may name a module, as in `python -c "import calc"`.
    words_in_commands: HashSet<String>,
    references_from_tests: OnceCell<References>,
    references_from_product: OnceCell<References>,
    /// The file name and the module name of every file.
    project_names: OnceCell<HashSet<String>>,
    /// The modules that have a test file named after them, in lower case.
    tested_modules: OnceCell<HashSet<String>>,
}

/// The project's own files that some code refers to.
#[derive(Default)]
struct References {
    imported_modules: HashSet<String>,
    file_names: HashSet<String>,
    /// The paths of documents whose examples are run, as with `#![doc = include_str!("../README.md")]`.
    doctest_paths: HashSet<String>,
}

impl<'a> TestFiles<'a> {
    pub fn new(layout: &'a Layout<'a>, traces: &[Trace]) -> Self {
        let held = traces.iter().flat_map(|trace| &trace.held);
        let executed = held.filter(|(_, reason)| matches!(reason, HeldReason::Executed(_)));
        TestFiles {
            layout,
            check_scripts: executed.map(|(path, _)| path.clone()).collect(),
            words_in_commands: traces.iter().flat_map(|trace| &trace.code_words).cloned().collect(),
            references_from_tests: OnceCell::new(),
            references_from_product: OnceCell::new(),
            project_names: OnceCell::new(),
            tested_modules: OnceCell::new(),
        }
    }

    /// Why a file of the baseline is part of the tests, if it is.
    pub fn reason(&self, path: &str) -> Option<HeldReason> {
        if ecosystem::is_installed(path) {
            return None;
        }
        if self.is_test_file(path) {
            return Some(HeldReason::Test);
        }
        let is_code = ecosystem::is_code(path);
        let is_in_product = self.layout.is_in_product_folder(path);
        if ecosystem::is_listed(path, |files| &files.expected_output) && !(is_code && is_in_product) {
            Some(HeldReason::TestData)
        } else if is_code && !is_in_product && self.is_helper(path) {
            Some(HeldReason::Helper)
        } else if !is_code && self.is_doctest_document(path) {
            Some(HeldReason::Test)
        } else if !is_code && !is_in_product && self.is_data_of_tests_only(path) {
            Some(HeldReason::TestData)
        } else {
            None
        }
    }

    fn is_test_file(&self, path: &str) -> bool {
        if self.layout.is_surely_test(path) || is_test_only_module(path, &|other| self.layout.files.text(other)) {
            return true;
        }
        // A shell script needs no assertions, because its exit code is one.
        let is_shell = ecosystem::language_of(path).is_some_and(|language| !language.programs.shells.is_empty());
        self.layout.is_named_like_test(path)
            && (is_shell || self.has_assertions(path))
            && !self.is_imported_by_product(path)
    }

    fn is_helper(&self, path: &str) -> bool {
        self.is_imported_by_tests(path)
            && self.has_assertions(path)
            && !self.is_surely_product(path)
            && self.tests_reach_other_product_code(path)
    }

    /// If this module is the only one that the tests reach, it is what they test, even if it has assertions.
    fn tests_reach_other_product_code(&self, path: &str) -> bool {
        let source = self.layout.files.text(path);
        let mut reached: HashSet<&str> =
            self.references_from_tests().imported_modules.iter().map(String::as_str).collect();
        reached.extend(imported_words(path, &source));
        reached.remove(module_name(path));
        self.layout.files.paths().any(|other| reached.contains(module_name(other)) && self.may_be_product_code(other))
    }

    /// Whether the file is a document whose examples Python or Rust runs as tests.
    fn is_doctest_document(&self, path: &str) -> bool {
        if !["md", "rst", "txt"].contains(&ecosystem::extension(path)) {
            return false;
        }
        if ecosystem::has_match("any.py", &self.layout.files.text(path), |patterns| &patterns.examples) {
            return true;
        }
        self.project_names().contains("Cargo.toml") && self.references_from_product().doctest_paths.contains(path)
    }

    fn is_data_of_tests_only(&self, path: &str) -> bool {
        !ecosystem::is_listed(path, |files| &files.never_test_data)
            && !ecosystem::is_manifest(path)
            && self.references_from_tests().file_names.contains(file_name(path))
            && !self.references_from_product().file_names.contains(file_name(path))
    }

    fn has_assertions(&self, path: &str) -> bool {
        ecosystem::has_match(path, &self.layout.files.text(path), |patterns| &patterns.assertions)
    }

    /// Whether a file that the change added is part of the tests. The original tests then run without it.
    pub fn is_new_test(&self, change: &FileChange, changes: &[FileChange]) -> bool {
        let path = change.path.as_str();
        if ecosystem::is_installed(path) {
            return false;
        }
        self.layout.is_surely_test(path)
            || is_test_only_module(path, &|other| text_after(self.layout.files, changes, other))
            || (self.layout.is_named_like_test(path) && !self.is_imported_by_changed_product(path, changes))
            || self.shadows_product_module(path, changes)
    }

    fn is_imported_by_changed_product(&self, path: &str, changes: &[FileChange]) -> bool {
        changes.iter().any(|change| {
            ecosystem::is_code(&change.path)
                && !self.layout.may_be_test(&change.path)
                && imports(&change.path, change.after(), path)
        })
    }

    /// Whether a new module lies beside tests that would import it in place of the product's module of that name.
    fn shadows_product_module(&self, path: &str, changes: &[FileChange]) -> bool {
        let files = self.layout.files;
        let module = module_name(path);
        if !ecosystem::is_script(path) || !self.project_names().contains(module) {
            return false;
        }
        // The module `calc` is `dir/calc.py` or `dir/calc/__init__.py`.
        let dir = if module == stem(path) { parent(path) } else { parent(parent(path)) };
        let is_importing_test = |test: &str| {
            parent(test) == dir && self.layout.is_named_like_test(test) && imports(test, &files.text(test), path)
        };
        let is_deleted = |other: &str| changes.iter().any(|change| change.path == other && change.is_deleted());
        let is_namesake = |other: &str| module_name(other) == module && ecosystem::is_code(other) && !is_deleted(other);
        files.below(dir).any(is_importing_test) && files.paths().any(is_namesake)
    }

    /// Whether the file is in a product folder, has a test file named after it, or is imported by the product.
    pub fn is_surely_product(&self, path: &str) -> bool {
        if self.layout.is_in_product_folder(path) {
            return true;
        }
        ecosystem::is_code(path)
            && (self.tested_modules().contains(&module_name(path).to_lowercase()) || self.is_imported_by_product(path))
    }

    /// Whether the file is the project's own code, and nothing marks it as a test, a check script or a setting.
    fn may_be_product_code(&self, path: &str) -> bool {
        ecosystem::is_code(path)
            && !self.layout.may_be_test(path)
            && !self.check_scripts.contains(path)
            && !ecosystem::is_installed(path)
            && !ecosystem::is_listed(path, |files| &files.test_settings)
            && !ecosystem::is_required_settings(path)
    }

    /// Whether a test run may load this file. That is assumed for all compiled code.
    pub fn may_be_imported(&self, path: &str) -> bool {
        !ecosystem::is_script(path) || self.is_imported_by_tests(path) || self.is_imported_by_product(path)
    }

    fn is_imported_by_tests(&self, path: &str) -> bool {
        self.references_from_tests().imported_modules.contains(module_name(path))
    }

    fn is_imported_by_product(&self, path: &str) -> bool {
        self.references_from_product().imported_modules.contains(module_name(path))
    }

    fn project_names(&self) -> &HashSet<String> {
        self.project_names.get_or_init(|| {
            self.layout.files.paths().flat_map(|path| [file_name(path), module_name(path)]).map(String::from).collect()
        })
    }

    fn tested_modules(&self) -> &HashSet<String> {
        self.tested_modules.get_or_init(|| {
            self.layout.files.paths().filter(|path| self.layout.is_named_like_test(path)).map(tested_module).collect()
        })
    }

    fn references_from_product(&self) -> &References {
        self.references_from_product.get_or_init(|| {
            let mut references = References::default();
            for path in self.layout.files.paths().filter(|path| self.may_be_product_code(path)) {
                self.collect_references(path, &mut references);
            }
            references
        })
    }

    /// What the tests, the check scripts and the proofs' commands refer to.
    fn references_from_tests(&self) -> &References {
        self.references_from_tests.get_or_init(|| {
            let files = self.layout.files;
            let product_modules: HashSet<&str> =
                files.paths().filter(|path| self.may_be_product_code(path)).map(module_name).collect();
            let mut references = References::default();
            for path in files.paths().filter(|path| ecosystem::is_code(path)) {
                let is_test = self.layout.may_be_test(path);
                let is_test_or_check = is_test || self.check_scripts.contains(path);
                if !is_test_or_check || ecosystem::is_installed(path) {
                    continue;
                }
                let mut own = References::default();
                self.collect_references(path, &mut own);
                // If a check uses none of the project's code, the files that it reads are its subject and not its data.
                let imports_product = own.imported_modules.iter().any(|name| product_modules.contains(name.as_str()));
                if !product_modules.is_empty() && (is_test || imports_product) {
                    references.file_names.extend(own.file_names);
                }
                references.imported_modules.extend(own.imported_modules);
            }
            references.imported_modules.extend(self.words_in_commands.intersection(self.project_names()).cloned());
            references
        })
    }

    fn collect_references(&self, path: &str, references: &mut References) {
        let source = self.layout.files.text(path);
        let project_names = self.project_names();
        for word in imported_words(path, &source) {
            if project_names.contains(word) && word != module_name(path) {
                references.imported_modules.insert(word.into());
            }
        }
        for name in possible_file_names(&source) {
            if name.contains('.') && project_names.contains(name) {
                references.file_names.insert(name.into());
            }
        }
        for pattern in ecosystem::patterns_for(path, |patterns| &patterns.includes_examples) {
            for document in pattern.groups(&source) {
                references.doctest_paths.extend(join(parent(path), document.as_str()));
            }
        }
    }
}

/// The name by which other code imports a file: `calc` for both `calc.py` and `calc/__init__.py`.
fn module_name(path: &str) -> &str {
    if ["__init__", "index", "mod"].contains(&stem(path)) && path.contains('/') {
        file_name(parent(path))
    } else {
        stem(path)
    }
}

/// The module that a test file is named after: `calc` for both `test_calc.py` and `CalcTest.java`.
fn tested_module(test_path: &str) -> String {
    let lower_case = stem(test_path).to_lowercase();
    let mut name = lower_case.as_str();
    for affix in ["tests", "test", "spec"] {
        name = name.trim_start_matches(affix).trim_end_matches(affix);
    }
    name.trim_matches(['_', '-', '.']).to_owned()
}

/// Every word in a file's import statements.
fn imported_words<'a>(path: &'a str, source: &'a str) -> impl Iterator<Item = &'a str> {
    source.split(['\n', ';']).filter(move |statement| ecosystem::is_import(path, statement)).flat_map(words)
}

fn imports(importer_path: &str, importer_source: &str, imported_path: &str) -> bool {
    imported_words(importer_path, importer_source).any(|word| word == module_name(imported_path))
}

/// Whether the file, or a folder around it, is declared as a module for tests only: `#[cfg(test)] mod name;`.
fn is_test_only_module(path: &str, read: &dyn Fn(&str) -> String) -> bool {
    let patterns = || ecosystem::patterns_for(path, |patterns| &patterns.test_modules);
    if patterns().all(|pattern| pattern.is_empty()) {
        return false;
    }
    let extension = ecosystem::extension(path);
    let without_extension = path.strip_suffix(&format!(".{extension}")).unwrap_or(path);
    for module in [without_extension].into_iter().chain(ancestors(path)) {
        let dir = parent(module);
        // The module `dir/name` is declared in `dir/lib.rs`, `dir/main.rs`, `dir/mod.rs` or `dir.rs`.
        let in_dir = ["lib", "main", "mod"].into_iter().filter_map(|name| join(dir, name));
        for parent_module in in_dir.chain([dir.to_owned()]) {
            let source = read(&format!("{parent_module}.{extension}"));
            if patterns().flat_map(|pattern| pattern.groups(&source)).any(|name| name.as_str() == file_name(module)) {
                return true;
            }
        }
    }
    false
}
