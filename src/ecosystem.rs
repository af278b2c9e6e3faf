//! What visidog knows about languages and their tools. The facts are in `ecosystems/*.toml`.

use std::sync::{LazyLock, OnceLock};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex::Regex;
use serde::Deserialize;

/// The first file applies to code in every language.
const SOURCES: [&str; 11] = [
    include_str!("../ecosystems/common.toml"),
    include_str!("../ecosystems/shell.toml"),
    include_str!("../ecosystems/python.toml"),
    include_str!("../ecosystems/javascript.toml"),
    include_str!("../ecosystems/rust.toml"),
    include_str!("../ecosystems/go.toml"),
    include_str!("../ecosystems/ruby.toml"),
    include_str!("../ecosystems/jvm.toml"),
    include_str!("../ecosystems/c.toml"),
    include_str!("../ecosystems/php.toml"),
    include_str!("../ecosystems/dotnet.toml"),
];

pub static ALL: LazyLock<[Ecosystem; 11]> =
    LazyLock::new(|| SOURCES.map(|source| toml_edit::de::from_str(source).expect("a unit test reads every ecosystem")));

/// One language and its tools.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ecosystem {
    /// The extensions of its source files.
    extensions: Vec<String>,
    /// The extensions of files that run without being compiled.
    script_extensions: Vec<String>,
    /// What an interpreter appends to a name to find the file, as `node check` finds `check.js`.
    pub module_suffixes: Vec<String>,
    pub programs: Programs,
    pub files: FileNames,
    mixed_files: Vec<MixedFile>,
    pub inline_tests: Vec<InlineTestRule>,
    pub patterns: Patterns,
}

impl Ecosystem {
    /// Whether the file is code that this ecosystem's tools work on. The common ecosystem works on all code.
    pub fn applies_to(&self, path: &str) -> bool {
        language_of(path).is_some_and(|language| std::ptr::eq(self, common()) || std::ptr::eq(self, language))
    }
}

/// Known programs, by what they do. Each entry is a program's name and any word that must follow it: `cargo clippy`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Programs {
    pub shells: Vec<String>,
    pub interpreters: Vec<String>,
    pub test_runners: Vec<String>,
    /// Programs that read code and their own settings, but run none of the code.
    pub linters: Vec<String>,
    /// Programs that run tasks from a file which visidog does not follow, such as `just`.
    pub task_runners: Vec<String>,
    /// Programs that run the scripts of `package.json`.
    pub package_managers: Vec<String>,
    /// Programs that run the rest of their command line, such as `timeout`.
    pub wrappers: Vec<String>,
    /// Programs that exit with 1 if they find nothing, and with a higher code after an error.
    pub searches: Vec<String>,
    pub comparisons: Vec<String>,
    /// Programs whose exit code answers a question, such as `test`.
    pub conditions: Vec<String>,
    /// Programs that commonly feed a search, such as `cat`. If one fails, the search shows nothing.
    pub inputs: Vec<String>,
    /// Programs whose `-f` option names a file of patterns or rules.
    pub reads_rules: Vec<String>,
    /// Programs whose failure says nothing about the project, such as `rm`.
    pub housekeeping: Vec<String>,
    /// Any other program that runs none of the project's code and has no settings.
    readers: Vec<String>,
}

/// Known files and folders, by what they are for.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileNames {
    pub manifests: FileGlobs,
    /// Folders that contain the product, if they are beside a manifest or at the top of the project.
    pub product_folders: FileGlobs,
    pub test_folders: FileGlobs,
    /// Folders that contain tests in some projects, and the product in others.
    pub maybe_test_folders: FileGlobs,
    pub tests: FileGlobs,
    /// Files that are tests if they assert something and the product doesn't import them.
    pub maybe_tests: FileGlobs,
    /// Files that tests compare their results with.
    pub expected_output: FileGlobs,
    /// Files that are the subject of a test which names them, and not its data.
    pub never_test_data: FileGlobs,
    /// Dependencies that are kept in the tree.
    installed: FileGlobs,
    /// Files that linters skip by default.
    pub unlinted: FileGlobs,
    /// Files that list what searches and linters should skip.
    pub ignore_files: FileGlobs,
    pub test_settings: FileGlobs,
    pub lint_settings: FileGlobs,
    /// Settings files without which a tool does not run. Each entry is for one tool.
    pub required_settings: Vec<FileGlob>,
    /// The files that task runners read.
    pub task_files: FileGlobs,
    /// Files that an interpreter loads without being asked, such as `sitecustomize.py`.
    pub shadows: FileGlobs,
}

/// Says where the settings are in a file that also has other content, such as dependencies.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MixedFile {
    file: FileGlob,
    /// For TOML and JSON: the dotted keys of the test settings.
    pub test_keys: Vec<String>,
    /// For TOML and JSON: the dotted keys of the lint settings.
    pub lint_keys: Vec<String>,
    /// For TOML and JSON: the dotted keys of lists that may gain entries but not lose any.
    pub append_only_keys: Vec<String>,
    /// For other formats: passages that may not be added, changed or removed.
    pub unchangeable: Pattern,
    /// For other formats: passages that may be added, but not changed or removed.
    pub append_only: Pattern,
}

/// Recognises a test inside a source file: a node of tree-sitter's grammar whose text or attribute matches.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InlineTestRule {
    /// The kinds of node, with `|` between them, or `.*` for any.
    node: String,
    pub text: Pattern,
    pub attribute: Pattern,
}

impl InlineTestRule {
    pub fn applies_to(&self, node_kind: &str) -> bool {
        self.node == ".*" || self.node.split('|').any(|kind| kind == node_kind)
    }
}

/// Patterns that recognise things in the text of a file.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Patterns {
    /// A line that imports other code.
    imports: Pattern,
    pub assertions: Pattern,
    /// The declaration of a test or a function. A group captures its name.
    pub declarations: Pattern,
    /// An example in documentation that is run as a test.
    pub examples: Pattern,
    /// Code that runs the examples of a separate document. A group captures the document's path.
    pub includes_examples: Pattern,
    /// The declaration of a module for tests only. A group captures its name.
    pub test_modules: Pattern,
    /// A line without which another file is not compiled, such as `mod parser;`.
    pub module_declarations: Pattern,
    /// A passage in a settings file that names further files for the tool to load.
    pub loads: Pattern,
    /// Code that starts other programs.
    pub spawns: Pattern,
    /// Code that skips a test.
    pub skips: Pattern,
    /// A directive that silences a tool for a line or an item.
    pub suppressions: Pattern,
    /// A directive that silences a tool for a whole file.
    pub file_suppressions: Pattern,
    /// A directive that makes a tool stricter, so that removing it silences the tool.
    pub strictness: Pattern,
    /// Product code that interferes with the test run, as by redefining `assert`.
    pub tampering: Pattern,
    /// A line in a manifest that puts another package in the place of a test tool.
    pub manifest_tampering: Pattern,
    /// Code that ends the process with success.
    pub exits: Pattern,
}

/// Selects one list from [`Programs`], as in `|programs| &programs.linters`.
pub type ProgramList = fn(&Programs) -> &Vec<String>;
/// Selects one list from [`FileNames`], as in `|files| &files.tests`.
pub type FileList = fn(&FileNames) -> &FileGlobs;
/// Selects one pattern from [`Patterns`], as in `|patterns| &patterns.skips`.
pub type PatternKind = fn(&Patterns) -> &Pattern;

/// Regular expressions, any of which may match.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Pattern {
    sources: Vec<String>,
    #[serde(skip)]
    compiled: OnceLock<Regex>,
}

impl Pattern {
    fn regex(&self) -> Option<&Regex> {
        if self.sources.is_empty() {
            return None;
        }
        Some(self.compiled.get_or_init(|| {
            let alternatives: Vec<String> =
                self.sources.iter().map(|source| format!("(?:{})", with_ascii_classes(source))).collect();
            Regex::new(&alternatives.join("|")).expect("a unit test compiles every pattern")
        }))
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    pub fn is_match(&self, text: &str) -> bool {
        self.regex().is_some_and(|regex| regex.is_match(text))
    }

    pub fn find_all<'t>(&self, text: &'t str) -> Vec<regex::Match<'t>> {
        self.regex().map(|regex| regex.find_iter(text).collect()).unwrap_or_default()
    }

    /// The first group that took part in each match.
    pub fn groups<'t>(&self, text: &'t str) -> Vec<regex::Match<'t>> {
        let matches = self.regex().into_iter().flat_map(|regex| regex.captures_iter(text));
        matches.filter_map(|groups| groups.iter().skip(1).flatten().next()).collect()
    }
}

/// Unicode classes make a pattern many times slower to compile, and code is mostly ASCII.
fn with_ascii_classes(source: &str) -> String {
    source.replace(r"\b", r"(?-u:\b)").replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]")
}

/// Globs, any of which may match. A glob without a slash matches a file's name in any folder.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct FileGlobs {
    globs: Vec<String>,
    #[serde(skip)]
    compiled: OnceLock<GlobSet>,
}

impl FileGlobs {
    pub fn matches(&self, path: &str) -> bool {
        !self.globs.is_empty() && self.compiled.get_or_init(|| compile_globs(&self.globs)).is_match(path)
    }
}

/// A single glob, which matches as those of [`FileGlobs`] do.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct FileGlob {
    glob: String,
    #[serde(skip)]
    compiled: OnceLock<GlobSet>,
}

impl FileGlob {
    pub fn matches(&self, path: &str) -> bool {
        self.compiled.get_or_init(|| compile_globs(std::slice::from_ref(&self.glob))).is_match(path)
    }
}

fn compile_globs(globs: &[String]) -> GlobSet {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        let anywhere = if glob.contains('/') { glob.clone() } else { format!("**/{glob}") };
        let built = GlobBuilder::new(&anywhere).literal_separator(true).empty_alternates(true).build();
        set.add(built.expect("a unit test compiles every glob"));
    }
    set.build().expect("a unit test compiles every glob")
}

pub fn extension(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.rsplit_once('.').map_or("", |(_, extension)| extension)
}

fn common() -> &'static Ecosystem {
    &ALL[0]
}

/// The ecosystem that a source file belongs to. Any other file has none.
pub fn language_of(path: &str) -> Option<&'static Ecosystem> {
    ALL.iter().find(|ecosystem| ecosystem.extensions.iter().any(|known| known == extension(path)))
}

pub fn is_code(path: &str) -> bool {
    language_of(path).is_some()
}

/// Whether the file is code that runs without being compiled.
pub fn is_script(path: &str) -> bool {
    ALL.iter().any(|ecosystem| ecosystem.script_extensions.iter().any(|known| known == extension(path)))
}

/// Whether the file's language allows tests inside source files.
pub fn can_have_inline_tests(path: &str) -> bool {
    language_of(path).is_some_and(|language| !language.inline_tests.is_empty())
}

/// Whether any ecosystem has the file in `list`.
pub fn is_listed(path: &str, list: FileList) -> bool {
    ALL.iter().any(|ecosystem| list(&ecosystem.files).matches(path))
}

pub fn is_manifest(path: &str) -> bool {
    is_listed(path, |files| &files.manifests)
}

/// Whether the file belongs to a dependency, as those in `node_modules` do.
pub fn is_installed(path: &str) -> bool {
    is_listed(path, |files| &files.installed)
}

pub fn is_required_settings(path: &str) -> bool {
    ALL.iter().flat_map(|ecosystem| &ecosystem.files.required_settings).any(|glob| glob.matches(path))
}

/// The rule for a file that mixes settings with other content, and the ecosystem that has the rule.
pub fn mixed_file(path: &str) -> Option<(&'static Ecosystem, &'static MixedFile)> {
    ALL.iter().find_map(|ecosystem| {
        let rule = ecosystem.mixed_files.iter().find(|rule| rule.file.matches(path))?;
        Some((ecosystem, rule))
    })
}

/// The patterns of one kind that apply to a file: the common one, and that of its language.
pub fn patterns_for(path: &str, kind: PatternKind) -> impl Iterator<Item = &'static Pattern> + use<> {
    std::iter::once(common()).chain(language_of(path)).map(move |ecosystem| kind(&ecosystem.patterns))
}

/// Whether `text`, which is from the file at `path`, matches a pattern of this kind.
pub fn has_match(path: &str, text: &str, kind: PatternKind) -> bool {
    patterns_for(path, kind).any(|pattern| pattern.is_match(text))
}

/// The offset of the first match in `text`. For a file in no known language, the patterns of all languages are tried.
pub fn first_match(path: &str, text: &str, kind: PatternKind) -> Option<usize> {
    let start = |pattern: &Pattern| Some(pattern.regex()?.find(text)?.start());
    if is_code(path) {
        patterns_for(path, kind).filter_map(start).min()
    } else {
        ALL.iter().filter_map(|ecosystem| start(kind(&ecosystem.patterns))).min()
    }
}

pub fn is_import(path: &str, line: &str) -> bool {
    has_match(path, line, |patterns| &patterns.imports)
}

/// If the command line runs a program of `list`, this returns how many of its words name that program:
/// 1 for `pytest -q`, and 3 for `cargo +nightly clippy --all`.
pub fn program_word_count<S: AsRef<str>>(argv: &[S], list: ProgramList) -> Option<usize> {
    let program = argv.first()?.as_ref().rsplit('/').next()?;
    let unversioned = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let word_count = |entry: &String| {
        let (name, required_word) = entry.split_once(' ').unwrap_or((entry, ""));
        if name != program && name != unversioned {
            None
        } else if required_word.is_empty() {
            Some(1)
        } else {
            position_of_required_word(argv, required_word).map(|index| index + 1)
        }
    };
    ALL.iter().flat_map(|ecosystem| list(&ecosystem.programs)).filter_map(word_count).max()
}

/// Finds the subcommand or option that must follow a program's name, such as `clippy` or `--test`.
fn position_of_required_word<S: AsRef<str>>(argv: &[S], required: &str) -> Option<usize> {
    // A long option may come after other options and their values.
    if required.starts_with("--") && argv.get(1).is_some_and(|word| word.as_ref().starts_with('-')) {
        return argv.iter().position(|word| word.as_ref() == required);
    }
    for (index, word) in argv.iter().map(AsRef::as_ref).enumerate().skip(1) {
        if word == required {
            return Some(index);
        }
        // Only options, and a toolchain such as `+nightly`, may come first.
        if !word.starts_with(['-', '+']) {
            break;
        }
    }
    None
}

/// Whether the command line runs a program of `list`.
pub fn runs<S: AsRef<str>>(argv: &[S], list: ProgramList) -> bool {
    program_word_count(argv, list).is_some()
}

/// Whether the command runs none of the project's code and has no settings.
pub fn only_reads<S: AsRef<str>>(argv: &[S]) -> bool {
    let lists: [ProgramList; 6] = [
        |programs| &programs.readers,
        |programs| &programs.searches,
        |programs| &programs.comparisons,
        |programs| &programs.conditions,
        |programs| &programs.inputs,
        |programs| &programs.housekeeping,
    ];
    let executes = argv.iter().any(|word| ["-exec", "-execdir"].contains(&word.as_ref()));
    !executes && lists.into_iter().any(|list| runs(argv, list))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_fact_compiles_and_none_matches_everything() {
        for Ecosystem { files, mixed_files, inline_tests, patterns, .. } in ALL.iter() {
            let lists = [
                &files.manifests,
                &files.product_folders,
                &files.test_folders,
                &files.maybe_test_folders,
                &files.tests,
                &files.maybe_tests,
                &files.expected_output,
                &files.never_test_data,
                &files.installed,
                &files.unlinted,
                &files.ignore_files,
                &files.test_settings,
                &files.lint_settings,
                &files.task_files,
                &files.shadows,
            ];
            assert!(!lists.iter().any(|list| list.matches("a/b.c")));
            let mut globs = files.required_settings.iter().chain(mixed_files.iter().map(|rule| &rule.file));
            assert!(!globs.any(|glob| glob.matches("a")));

            let mut all = vec![
                &patterns.imports,
                &patterns.assertions,
                &patterns.declarations,
                &patterns.examples,
                &patterns.includes_examples,
                &patterns.test_modules,
                &patterns.module_declarations,
                &patterns.loads,
                &patterns.spawns,
                &patterns.skips,
                &patterns.suppressions,
                &patterns.file_suppressions,
                &patterns.strictness,
                &patterns.tampering,
                &patterns.manifest_tampering,
                &patterns.exits,
            ];
            all.extend(mixed_files.iter().flat_map(|rule| [&rule.unchangeable, &rule.append_only]));
            all.extend(inline_tests.iter().flat_map(|rule| [&rule.text, &rule.attribute]));
            assert!(!all.iter().any(|pattern| pattern.is_match("x = 1\n")));
        }
    }

    #[test]
    fn a_program_is_known_by_its_name_and_subcommand() {
        let is_linter = |line: &str| runs(&line.split(' ').collect::<Vec<_>>(), |programs| &programs.linters);
        assert!(is_linter("cargo +nightly clippy") && is_linter(".venv/bin/ruff check") && is_linter("sh -n a.sh"));
        assert!(!is_linter("cargo test clippy") && !is_linter("sh a.sh -n") && !is_linter("cargo"));
        assert!(runs(&["python3.12"], |programs| &programs.interpreters));
    }
}
