//! Which files are tests, their helpers or their data, and which are the product.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};

use super::Trees;
use super::change::{
    Change, among, extension, folder, in_baseline, join, mentions, name, stem, text, without_spaces, words,
};
use super::reach::is_named_like_check;
use super::support::Support;

pub const PYTHON: &str = "py pyi";
pub const JAVASCRIPT: &str = "js jsx mjs cjs ts tsx mts cts vue svelte";
const OTHER_CODE: &str = "rs go java kt scala groovy rb php sh bash bats c cc cpp h hpp cs swift ex exs dart lua pl t";

/// Folders that hold nothing but tests and what they need.
const TEST_FOLDERS: &str = "tests __tests__ __snapshots__ __mocks__ __fixtures__ testdata test_data test-data \
                            test_fixtures test-fixtures testsuite";
/// Folders that hold tests in some projects and the product in others.
const DOUBTFUL_FOLDERS: &str = "test spec specs e2e";
/// Names of files and folders of expected results, wherever they are.
const EXPECTATIONS: &str = "fixture fixtures golden goldens snapshots expected cases testcases";
/// What marks a file of tests that a runner counts.
pub const COUNTED_SUITE: &[&str] = &["TestCase)", "node:test"];
const MANIFESTS: &[&str] = &["package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml"];

pub struct Layout<'a> {
    pub trees: &'a dyn Trees,
    pub project: &'a str,
    changes: &'a [Change<'a>],
    suites: RefCell<HashMap<String, bool>>,
    tested: RefCell<HashMap<String, bool>>,
    imported: OnceCell<HashSet<String>>,
    support: Support<'a>,
    supporting: RefCell<HashMap<String, bool>>,
}

impl<'a> Layout<'a> {
    pub fn new(trees: &'a dyn Trees, project: &'a str, changes: &'a [Change<'a>]) -> Self {
        let (suites, tested, support, supporting) = Default::default();
        Layout { trees, project, changes, suites, tested, imported: OnceCell::new(), support, supporting }
    }

    /// The baseline's files at any depth below `folder`.
    pub fn originals_in(&self, folder: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let all = self.trees.original_paths();
        let from = all.get(all.partition_point(|path| *path < prefix)..).unwrap_or_default();
        from.iter().map(String::as_str).take_while(move |path| path.starts_with(&prefix))
    }

    pub fn had(&self, folder: &str, file: &str) -> bool {
        join(folder, file).is_some_and(|path| in_baseline(self.trees, &path))
    }

    pub fn original(&self, path: &str) -> Option<String> {
        self.trees.original(path).map(text)
    }

    /// Whether the baseline had a test below `folder`, be it inside a source file.
    pub fn has_tests_in(&self, folder: &str) -> bool {
        // Most paths of a large tree are settled by the first, cheap question.
        let may_be = |path: &str| mentions(path, &["test", "Test", "spec", "Spec", "e2e", ".bats", ".cy.", "check"]);
        let is_suite =
            |path: &str| may_be(path) && is_code(path) && !among(stem(path), "__init__ conftest") && self.is_test(path);
        let holds_tests = |path: &str| {
            let signs: &[&str] = if extension(path) == "rs" {
                &["test]", "/// ```", "//! ```", "doc = include_str!"]
            } else {
                return false;
            };
            self.original(path).is_some_and(|source| mentions(&source, signs))
        };
        remember(&self.tested, folder, || {
            self.originals_in(folder).any(is_suite) || self.originals_in(folder).any(holds_tests)
        })
    }

    /// A test, or a helper, data or snapshot of one.
    pub fn is_test(&self, path: &str) -> bool {
        self.is_usual_test(path) || self.is_support(path)
    }

    /// A changed helper or data file that only its users give away.
    pub fn is_support(&self, path: &str) -> bool {
        let is_changed = self.trees.changed().binary_search_by(|other| other.as_str().cmp(path)).is_ok();
        is_changed
            && in_baseline(self.trees, path)
            && !is_installed(path)
            && remember(&self.supporting, path, || self.support.includes(path, self))
    }

    /// Whether `source` imports or runs a part of the product other than `except`.
    pub fn uses_product(&self, source: &str, except: &str) -> bool {
        self.support.uses_product(source, except, self)
    }

    /// The path and text of each of the baseline's tests and checks. The first call reads them all.
    pub fn check_sources(&self) -> impl Iterator<Item = (&str, &str)> {
        self.support.checks(self).iter().map(|source| (source.path, source.text.as_str()))
    }

    /// The same for the rest of its code, so this is the last thing to ask.
    pub fn product_sources(&self) -> impl Iterator<Item = (&str, &str)> {
        self.support.product(self).iter().map(|source| (source.path, source.text.as_str()))
    }

    pub fn has_own_test(&self, path: &str) -> bool {
        self.support.has_own_test(super::support::module(path), self)
    }

    /// Going by its own name, place and content.
    pub fn is_usual_test(&self, path: &str) -> bool {
        if is_installed(path) {
            return false;
        }
        if self.is_in_test_folder(path) || among(extension(path), "snap golden ambr") || name(path) == "conftest.py" {
            return true;
        }
        if !is_code(path) {
            let is_prose = among(extension(path), "md rst");
            let mut names = folder(path).split('/').chain(words(stem(path)).take(1)).chain([extension(path)]);
            // The product may need a new file of such a name, and no original test does.
            return !is_prose
                && in_baseline(self.trees, path)
                && (names.any(|name| among(name, EXPECTATIONS))
                    || words(stem(path)).any(|word| among(word, "expected golden want"))
                    || stem(path).starts_with("test_"));
        }
        match naming(path) {
            _ if extension(path) == "rs" && self.is_test_module(path) => true,
            Naming::Test => true,
            Naming::Product => {
                is_named_like_check(path)
                    && self.original(path).is_some_and(|source| mentions(&source, COUNTED_SUITE))
                    && !self.neighbour_imports(path)
            }
            Naming::Doubtful => match self.original(path) {
                Some(source) => {
                    declares_tests(path, &source) || source.contains("assert") && !self.neighbour_imports(path)
                }
                // These runners load a new file for its name alone, whatever it holds.
                None => {
                    (extension(path) == "py" || among(extension(path), JAVASCRIPT)) && !self.product_imports(stem(path))
                }
            },
        }
    }

    /// A Rust file that is declared as `#[cfg(test)] mod name;`.
    fn is_test_module(&self, path: &str) -> bool {
        let module = if stem(path) == "mod" { folder(path) } else { path };
        let home = folder(module);
        let declarations = ["", "pub", "pub(crate)"].map(|public| format!("#[cfg(test)]{public}mod{};", stem(module)));
        let parents = ["lib.rs", "main.rs", "mod.rs"].iter().filter_map(|file| join(home, file));
        let is_old = in_baseline(self.trees, path);
        let read = |parent: String| if is_old { self.trees.original(&parent) } else { self.trees.current(&parent) };
        let mut sources =
            parents.chain([format!("{home}.rs")]).filter_map(read).map(|bytes| without_spaces(&text(bytes)));
        sources.any(|source| declarations.iter().any(|declaration| source.contains(declaration)))
    }

    /// Whether product code in the same folder used this file at the baseline.
    fn neighbour_imports(&self, path: &str) -> bool {
        let is_product = |other: &&str| {
            folder(other) == folder(path)
                && is_code(other)
                && naming(other) == Naming::Product
                && !stem(other).contains("test")
        };
        let mut sources = self.originals_in(folder(path)).filter(is_product).filter_map(|other| self.original(other));
        sources.any(|source| imported_names(&source).any(|name| name == stem(path)))
    }

    fn is_in_test_folder(&self, path: &str) -> bool {
        let mut folders =
            std::iter::successors(Some(folder(path)), |at| Some(folder(at))).take_while(|at| !at.is_empty());
        folders.any(|at| among(name(at), TEST_FOLDERS) || among(name(at), DOUBTFUL_FOLDERS) && self.is_suite(at))
    }

    fn is_suite(&self, at: &str) -> bool {
        remember(&self.suites, at, || {
            let parent = folder(at);
            let at_top =
                |at: &str| at.is_empty() || at == self.project || MANIFESTS.iter().any(|file| self.had(at, file));
            let maven = name(parent) == "src" && self.originals_in(&format!("{parent}/main")).next().is_some();
            let named = |path: &str| is_code(path) && naming(path) != Naming::Product && stem(path) != "spec";
            name(at) == "test" && (at_top(parent) || maven) || self.originals_in(at).any(named)
        })
    }

    /// Only changed code can import a new module.
    fn product_imports(&self, module: &str) -> bool {
        let imports = || {
            let product = |change: &&Change| {
                is_code(change.path) && naming(change.path) == Naming::Product && !self.is_test(change.path)
            };
            self.changes
                .iter()
                .filter(product)
                .flat_map(|change| imported_names(change.after()))
                .map(str::to_owned)
                .collect()
        };
        self.imported.get_or_init(imports).contains(module)
    }
}

fn remember(memory: &RefCell<HashMap<String, bool>>, key: &str, find_out: impl Fn() -> bool) -> bool {
    let known = memory.borrow().get(key).copied();
    known.unwrap_or_else(|| {
        let answer = find_out();
        memory.borrow_mut().insert(key.to_owned(), answer);
        answer
    })
}

#[derive(PartialEq)]
enum Naming {
    Test,
    /// Such as `ab_test.py`: the content decides.
    Doubtful,
    Product,
}

fn naming(path: &str) -> Naming {
    let (stem, extension) = (stem(path), extension(path));
    let ends = |endings: &[&str]| endings.iter().any(|ending| stem.ends_with(ending));
    match extension {
        "go" if ends(&["_test"]) => Naming::Test,
        "go" => Naming::Product,
        "rs" => Naming::Product,
        "bats" => Naming::Test,
        _ if ends(&[".test", ".spec", ".test-d", ".cy"]) => Naming::Test,
        "py" if stem.starts_with("test") => Naming::Doubtful,
        _ if among(stem, "test tests") || stem.starts_with("test_") || stem.starts_with("test-") => Naming::Doubtful,
        _ if ends(&["_test", "-test", "_tests", "_spec", "Test", "Tests", "Spec"]) => Naming::Doubtful,
        _ => Naming::Product,
    }
}

fn declares_tests(path: &str, source: &str) -> bool {
    match extension(path) {
        "py" => source.lines().map(str::trim_start).any(|line| {
            line.starts_with("import pytest")
                || line.contains("def test") && mentions(line, &["()", "(self)"])
                || line.starts_with("class ") && line.contains("TestCase)")
        }),
        "sh" | "bash" => true,
        _ => mentions(source, &["expect(", "ASSERT", "EXPECT_", "Assert.", "@Test", "describe(", "node:test"]),
    }
}

/// Every name on a line that imports something.
pub fn imported_names(source: &str) -> impl Iterator<Item = &str> {
    let imports = source.lines().filter(|line| mentions(line, &["import", "require", "from '", "from \""]));
    imports.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-'))
}

pub fn is_code(path: &str) -> bool {
    [PYTHON, JAVASCRIPT, OTHER_CODE].iter().any(|list| among(extension(path), list))
}

/// Part of a dependency that is kept in the tree.
pub fn is_installed(path: &str) -> bool {
    folder(path).split('/').any(|name| matches!(name, "node_modules" | "site-packages" | "vendor"))
}
