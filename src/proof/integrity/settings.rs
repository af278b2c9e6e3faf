//! Gives the checks their original settings back.

use super::change::{Change, Pool, among, extension, folder, mentions, name, stem};
use super::formatting::is_reformatted;
use super::layout::{COUNTED_SUITE, JAVASCRIPT, Layout, PYTHON, is_code, is_installed};
use super::loaded::Loaded;
use super::reach::{Reach, is_named_like_check};
use super::{Findings, Overlay, ProofCommand, hooks, inline, manifest};

/// What the baseline must have had below a new settings file for that file to bend anything.
/// Otherwise it belongs to a new project or package, and stands.
#[derive(Clone, Copy)]
pub enum Governs {
    /// Tests, and files with these extensions.
    Tests(&'static str),
    /// Files with these extensions.
    Sources(&'static str),
    /// The tool does not run without settings, so its first ones stand.
    Configured,
    Anything,
}

/// Files that are settings from top to bottom. A `*` stands for the rest of the name.
const KNOWN: &[(&str, Governs)] = &[
    ("pytest.ini .pytest.ini pytest.toml .pytest.toml .coveragerc .coveragerc.toml noxfile.py", Governs::Tests(PYTHON)),
    (
        "jest.config.* jest.setup.* jest-setup.* setupTests.* vitest.config.* vitest.workspace.*",
        Governs::Tests(JAVASCRIPT),
    ),
    (
        "vitest.setup.* .mocharc* mocha.opts ava.config.* karma.conf.* playwright.config.* .taprc",
        Governs::Tests(JAVASCRIPT),
    ),
    (
        ".nycrc* nyc.config.* .c8rc* node.config.json bunfig.toml babel.config.* .babelrc* .swcrc",
        Governs::Tests(JAVASCRIPT),
    ),
    (
        "nextest.toml tarpaulin.toml .tarpaulin.toml .rspec phpunit.xml* junit-platform.properties",
        Governs::Tests("rs rb php java kt"),
    ),
    (
        "ruff.toml .ruff.toml .flake8 .pylintrc pylintrc pylintrc.toml mypy.ini .mypy.ini ty.toml",
        Governs::Sources(PYTHON),
    ),
    ("pyrightconfig.json .isort.cfg .bandit .pycodestyle .pydocstyle*", Governs::Sources(PYTHON)),
    (
        ".eslintignore eslint-suppressions.json .prettierrc* prettier.config.* .prettierignore",
        Governs::Sources(JAVASCRIPT),
    ),
    ("biome.json* .oxlintrc.json .stylelintrc* .stylelintignore .jshintrc .jshintignore", Governs::Sources(JAVASCRIPT)),
    (".npmrc .yarnrc .yarnrc.yml .pnpmfile.cjs turbo.json", Governs::Sources(JAVASCRIPT)),
    ("eslint.config.* .eslintrc*", Governs::Configured),
    ("tsconfig* jsconfig.json", Governs::Configured),
    (".pre-commit-config.yaml", Governs::Configured),
    ("Taskfile.y* Rakefile", Governs::Configured),
    ("clippy.toml .clippy.toml rustfmt.toml .rustfmt.toml rust-toolchain* deny.toml", Governs::Sources("rs")),
    (".golangci.* staticcheck.conf revive.toml go.work go.env", Governs::Sources("go")),
    ("checkstyle*.xml maven.config jvm.config", Governs::Sources("java kt")),
    (".rubocop.yml .rubocop_todo.yml", Governs::Sources("rb")),
    (".clang-tidy .clang-format", Governs::Sources("c cc cpp h hpp")),
    (
        ".shellcheckrc shellcheckrc .editorconfig .ignore .rgignore .markdownlint* .yamllint* .codespellrc",
        Governs::Anything,
    ),
];

pub fn hold(changes: &[Change], layout: &Layout, reach: &Reach, loaded: &Loaded, findings: &mut Findings) {
    for change in changes {
        let part = || {
            (loaded.settings.contains(change.path) && !is_reformatted(change)).then(|| Overlay::original(change.path))
        };
        let Some(overlay) = overlay(change, changes, layout, reach).or_else(part) else { continue };
        match change.exempt {
            true => findings.allowance.exempt = true,
            false => findings.settings.push(overlay),
        }
    }
}

pub fn binding_on_readers(changes: &[Change], layout: &Layout, reach: &Reach, proofs: &[ProofCommand]) -> Vec<String> {
    // A search passes over what these list. A command that names one is about that file.
    let hides = |name: &str| {
        among(name, ".ignore .rgignore .gitignore") && !proofs.iter().any(|proof| proof.command.contains(name))
    };
    let binding = changes.iter().filter(|change| hides(name(change.path)) || is_expected_result(change, layout, reach));
    binding.map(|change| change.path.to_owned()).collect()
}

fn overlay(change: &Change, changes: &[Change], layout: &Layout, reach: &Reach) -> Option<Overlay> {
    // Such as a script that was only made executable.
    let is_same = || !change.is_new && !change.is_gone() && change.before() == change.after();
    let original = || (!is_same()).then(|| Overlay::original(change.path));
    match reach.makefiles.get(change.path) {
        Some(_) if only_lists_new_sources(change, changes, layout) => return None,
        Some(new_rules) if new_rules.is_empty() => return original(),
        Some(new_rules) => return Some(Overlay::merged(change.path, format!("{}\n{new_rules}", change.before()))),
        None if reach.scripts.contains(change.path) && tests_itself(change, layout) => {
            return inline::with_original_python_tests(change).map(|text| Overlay::merged(change.path, text));
        }
        None if reach.scripts.contains(change.path) && !is_counted_suite(change, layout) => {
            return original().filter(|_| !is_code(change.path) || !is_reformatted(change));
        }
        None if is_expected_result(change, layout, reach) => return original(),
        None => {}
    }
    if let Some(overlay) = hooks::overlay(change, layout) {
        return Some(overlay);
    }
    match known(change.path) {
        _ if is_installed(change.path) => None,
        Some((names, governs, home)) if change.is_new && !governs.anything_in(home, names, layout) => None,
        Some(_) if is_reformatted(change) => None,
        Some(_) => original(),
        None => manifest::overlay(change, layout, reach),
    }
}

/// The names of a settings file's kind, what it governs, and the folder where it does.
fn known(path: &str) -> Option<(&'static str, Governs, &str)> {
    let in_tool_folder = among(name(folder(path)), ".cargo .config .mvn");
    let home = if in_tool_folder { folder(folder(path)) } else { folder(path) };
    if name(folder(path)) == ".cargo" && stem(path) == "config" {
        return Some(("", Governs::Sources("rs"), home));
    }
    KNOWN.iter().find(|(names, _)| is_one_of(path, names)).map(|(names, governs)| (*names, *governs, home))
}

pub fn is_one_of(path: &str, names: &str) -> bool {
    let name = name(path);
    names.split_ascii_whitespace().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.starts_with(start) && name.ends_with(end),
        None => name == pattern,
    })
}

impl Governs {
    pub fn anything_in(self, home: &str, names: &str, layout: &Layout) -> bool {
        let mut files = layout.originals_in(home);
        match self {
            Governs::Tests(extensions) => {
                files.any(|path| among(extension(path), extensions)) && layout.has_tests_in(home)
            }
            Governs::Sources(extensions) => files.any(|path| among(extension(path), extensions)),
            Governs::Configured => files.next().is_some() && layout.originals_in("").any(|path| is_one_of(path, names)),
            Governs::Anything => files.any(is_code),
        }
    }
}

/// Test data that a check compares with. No runner counts such a check, so it would not be tried with the original tests.
fn is_expected_result(change: &Change, layout: &Layout, reach: &Reach) -> bool {
    let names_it = |word: &String| {
        let word = word.trim_start_matches(['.', '/']);
        name(word) == name(change.path) || word.ends_with('/') && format!("{}/", folder(change.path)).ends_with(word)
    };
    !change.is_new && !is_code(change.path) && reach.operands.iter().any(names_it) && layout.is_test(change.path)
}

/// A test file that a proof runs directly is judged test by test, like any other, if a runner counts its tests.
fn is_counted_suite(change: &Change, layout: &Layout) -> bool {
    layout.is_test(change.path) && mentions(change.before(), COUNTED_SUITE)
}

/// A module that is the product and its own tests in one. Only those tests are held.
fn tests_itself(change: &Change, layout: &Layout) -> bool {
    let is_product = |rest: String| {
        rest.contains("def ")
            && !mentions(&rest, &["assert", "exit", "subprocess"])
            && !layout.uses_product(&rest, change.path)
    };
    extension(change.path) == "py"
        && !change.is_gone()
        && !is_named_like_check(change.path)
        && !layout.is_test(change.path)
        && inline::beside_tests(change.before()).is_some_and(is_product)
}

/// A Makefile that only gained the names of new source files has to be today's for the product to build.
fn only_lists_new_sources(change: &Change, changes: &[Change], layout: &Layout) -> bool {
    let is_new_source = |word: &str| {
        let same = |other: &Change| other.is_new && stem(other.path) == stem(word) && !layout.is_test(other.path);
        let plain = word.chars().all(|c| c.is_alphanumeric() || "_./".contains(c));
        plain && among(extension(word), "c cc cpp h hpp o") && changes.iter().any(same)
    };
    let mut old = Pool::of(change.before().split_whitespace());
    let kept = change.after().split_whitespace().filter(|word| old.take(word) || !is_new_source(word));
    kept.eq(change.before().split_whitespace()) && change.before().lines().count() == change.after().lines().count()
}
