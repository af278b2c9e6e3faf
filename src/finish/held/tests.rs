//! Which files are tests, or their helpers or data.

use std::cell::OnceCell;
use std::collections::HashSet;

use super::{Held, Reason};
use crate::ecosystem;
use crate::finish::files::{Changed, folder, folders, join, name, stem, words};

/// What tests and the product each mention. Both sides are read at most once, and only when a rule asks.
#[derive(Default)]
pub struct Usage {
    by_tests: OnceCell<Mentions>,
    by_product: OnceCell<Mentions>,
    /// The names of the project's own modules, and of its files.
    known: OnceCell<HashSet<String>>,
    /// Every word in the name of a test file.
    tested: OnceCell<HashSet<String>>,
}

#[derive(Default)]
struct Mentions {
    modules: HashSet<String>,
    files: HashSet<String>,
    /// Documents whose examples are run.
    examples: HashSet<String>,
}

/// The name by which other code imports a file.
fn module(path: &str) -> &str {
    if ["__init__", "index", "mod"].contains(&stem(path)) && path.contains('/') {
        name(folder(path))
    } else {
        stem(path)
    }
}

fn imports<'a>(path: &'a str, source: &'a str) -> impl Iterator<Item = &'a str> {
    let statements = source.split(['\n', ';']).filter(move |line| ecosystem::finds(path, line, |text| &text.imports));
    statements.flat_map(words)
}

impl Held<'_> {
    /// Why a file of the baseline is part of the tests.
    pub fn test(&self, path: &str) -> Option<Reason> {
        let files = self.layout.files;
        if ecosystem::names(path, |names| &names.installed) {
            return None;
        }
        if self.is_test_file(path) {
            return Some(Reason::Test);
        }
        let is_code = ecosystem::of(path).is_some();
        let is_in_product = self.layout.is_in_product_folder(path);
        if ecosystem::names(path, |names| &names.expected) && !(is_code && is_in_product) {
            return Some(Reason::TestData);
        }
        if is_code {
            let is_helper = !is_in_product
                && self.by_tests().modules.contains(module(path))
                && ecosystem::finds(path, &files.text(path), |text| &text.assertions)
                && !self.is_product(path)
                && self.is_one_of_several(path);
            return is_helper.then_some(Reason::Helper);
        }
        if self.has_examples(path) {
            return Some(Reason::Test);
        }
        let is_data = !is_in_product
            && !ecosystem::names(path, |names| &names.never_data)
            && !ecosystem::names(path, |names| &names.manifests)
            && self.by_tests().files.contains(name(path))
            && !self.by_product().files.contains(name(path));
        is_data.then_some(Reason::TestData)
    }

    /// Whether the original tests are run without a file that the change added.
    pub fn is_new_test(&self, change: &Changed, changes: &[Changed]) -> bool {
        let path = change.path.as_str();
        if ecosystem::names(path, |names| &names.installed) {
            return false;
        }
        let today = |path: &str| match changes.iter().find(|other| other.path == path) {
            Some(other) => other.after().to_owned(),
            None => self.layout.files.text(path),
        };
        let is_imported = || {
            let is_product = |other: &&Changed| {
                !self.layout.is_surely_test(&other.path) && !self.layout.is_named_like_test(&other.path)
            };
            let mut product = changes.iter().filter(|other| ecosystem::of(&other.path).is_some()).filter(is_product);
            product.any(|other| imports(&other.path, other.after()).any(|word| word == module(path)))
        };
        self.layout.is_surely_test(path)
            || is_test_module(path, &today)
            || self.layout.is_named_like_test(path) && !is_imported()
            || self.is_stand_in(path, changes)
    }

    /// A new module beside the tests that they would import in place of the product's.
    fn is_stand_in(&self, path: &str, changes: &[Changed]) -> bool {
        let files = self.layout.files;
        let is_gone = |other: &str| changes.iter().any(|change| change.path == other && change.new.is_none());
        let is_namesake =
            |other: &str| module(other) == module(path) && ecosystem::of(other).is_some() && !is_gone(other);
        let home = if module(path) == stem(path) { folder(path) } else { folder(folder(path)) };
        let imports_it = |test: &str| {
            folder(test) == home
                && self.layout.is_named_like_test(test)
                && imports(test, &files.text(test)).any(|word| word == module(path))
        };
        ecosystem::is_script(path)
            && self.known().contains(module(path))
            && files.below(home).any(imports_it)
            && files.paths().any(is_namesake)
    }

    fn is_test_file(&self, path: &str) -> bool {
        let files = self.layout.files;
        let asserts = || {
            let is_shell = ecosystem::of(path).is_some_and(|language| !language.programs.shells.is_empty());
            is_shell || ecosystem::finds(path, &files.text(path), |text| &text.assertions)
        };
        self.layout.is_surely_test(path)
            || is_test_module(path, &|parent| files.text(parent))
            || self.layout.is_named_like_test(path) && asserts() && !self.by_product().modules.contains(module(path))
    }

    fn has_examples(&self, path: &str) -> bool {
        if !["md", "rst", "txt"].contains(&ecosystem::extension(path)) {
            return false;
        }
        let has_crates = || self.known().contains("Cargo.toml");
        ecosystem::finds("any.py", &self.layout.files.text(path), |text| &text.examples)
            || has_crates() && self.by_product().examples.contains(path)
    }

    /// Whether a file is surely the product: by its folder, by having a test of its own, or by being imported there.
    pub(super) fn is_product(&self, path: &str) -> bool {
        let tested = self.usage.tested.get_or_init(|| {
            let tests = self.layout.files.paths().filter(|path| self.layout.is_named_like_test(path));
            let subject = |test: &str| {
                let stem = stem(test).to_lowercase();
                let bare = ["tests", "test", "spec"]
                    .iter()
                    .fold(stem.as_str(), |stem, word| stem.trim_start_matches(word).trim_end_matches(word));
                bare.trim_matches(['_', '-', '.']).to_owned()
            };
            tests.map(subject).collect()
        });
        self.layout.is_in_product_folder(path)
            || ecosystem::of(path).is_some()
                && (tested.contains(&module(path).to_lowercase()) || self.by_product().modules.contains(module(path)))
    }

    /// The only module that the tests reach is what they test, whatever it asserts.
    fn is_one_of_several(&self, path: &str) -> bool {
        let source = self.layout.files.text(path);
        let by_tests = self.by_tests().modules.iter().map(String::as_str);
        let others: HashSet<&str> =
            by_tests.chain(imports(path, &source)).filter(|word| *word != module(path)).collect();
        self.layout.files.paths().any(|other| others.contains(module(other)) && self.is_product_code(other))
    }

    fn is_check_script(&self, path: &str) -> bool {
        self.traces.iter().any(|trace| matches!(trace.held.get(path), Some(Reason::Executed(_))))
    }

    fn is_product_code(&self, path: &str) -> bool {
        let is_settings = || {
            ecosystem::names(path, |names| &names.test_settings)
                || ecosystem::ALL
                    .iter()
                    .any(|ecosystem| ecosystem.files.required_settings.iter().any(|tool| tool.matches(path)))
        };
        ecosystem::of(path).is_some()
            && !self.layout.is_surely_test(path)
            && !self.layout.is_named_like_test(path)
            && !self.is_check_script(path)
            && !ecosystem::names(path, |names| &names.installed)
            && !is_settings()
    }

    /// Whether a test or a check script imports this file, and so runs its top level.
    pub fn is_imported_by_tests(&self, path: &str) -> bool {
        !ecosystem::is_script(path)
            || self.by_tests().modules.contains(module(path))
            || self.by_product().modules.contains(module(path))
    }

    fn known(&self) -> &HashSet<String> {
        let names = |path| [name(path).to_owned(), module(path).to_owned()];
        self.usage.known.get_or_init(|| self.layout.files.paths().flat_map(names).collect())
    }

    fn by_product(&self) -> &Mentions {
        self.usage.by_product.get_or_init(|| {
            let mut mentions = Mentions::default();
            for path in self.layout.files.paths().filter(|path| self.is_product_code(path)) {
                self.note(path, &self.layout.files.text(path), &mut mentions);
            }
            mentions
        })
    }

    fn by_tests(&self) -> &Mentions {
        self.usage.by_tests.get_or_init(|| {
            let files = self.layout.files;
            let layout = &self.layout;
            let mut mentions = Mentions::default();
            let product: HashSet<&str> = files.paths().filter(|path| self.is_product_code(path)).map(module).collect();
            for path in files.paths().filter(|path| ecosystem::of(path).is_some()) {
                let is_test = layout.is_surely_test(path) || layout.is_named_like_test(path);
                if !is_test && !self.is_check_script(path) || ecosystem::names(path, |names| &names.installed) {
                    continue;
                }
                let mut own = Mentions::default();
                self.note(path, &files.text(path), &mut own);
                // What a check reads without using any of the project's code is the thing that it checks.
                let uses_product = !product.is_empty()
                    && (is_test || own.modules.iter().any(|module| product.contains(module.as_str())));
                mentions.files.extend(own.files.into_iter().filter(|_| uses_product));
                mentions.modules.extend(own.modules);
            }
            let in_commands = self.traces.iter().flat_map(|trace| &trace.code_words);
            mentions.modules.extend(in_commands.filter(|word| self.known().contains(*word)).cloned());
            mentions
        })
    }

    fn note(&self, path: &str, source: &str, mentions: &mut Mentions) {
        let known = self.known();
        let modules = imports(path, source).filter(|word| known.contains(*word) && *word != module(path));
        mentions.modules.extend(modules.map(String::from));
        let names = source.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
        mentions.files.extend(names.filter(|word| word.contains('.') && known.contains(*word)).map(String::from));
        let documents =
            ecosystem::patterns(path, |text| &text.includes_examples).flat_map(|pattern| pattern.groups(source));
        mentions.examples.extend(documents.filter_map(|document| join(folder(path), document.as_str())));
    }
}

/// Whether the file, or a folder around it, is a module that is declared for tests only.
fn is_test_module(path: &str, read: &dyn Fn(&str) -> String) -> bool {
    let extension = ecosystem::extension(path);
    if ecosystem::patterns(path, |text| &text.test_modules).all(|pattern| pattern.is_empty()) {
        return false;
    }
    let own = path.strip_suffix(&format!(".{extension}")).unwrap_or(path);
    [own].into_iter().chain(folders(path)).any(|module| {
        let home = folder(module);
        let parents =
            ["lib", "main", "mod"].into_iter().filter_map(|parent| join(home, parent)).chain([home.to_owned()]);
        parents.map(|parent| read(&format!("{parent}.{extension}"))).any(|source| {
            let mut declared =
                ecosystem::patterns(path, |text| &text.test_modules).flat_map(|pattern| pattern.groups(&source));
            declared.any(|declared| declared.as_str() == name(module))
        })
    })
}
