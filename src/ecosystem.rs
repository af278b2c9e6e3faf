//! What visidog knows about languages and their tools. The facts are in `ecosystems/*.toml`.

use std::sync::{LazyLock, OnceLock};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use regex::Regex;
use serde::Deserialize;

/// The first applies to files of every language.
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

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ecosystem {
    /// The extensions of its code.
    pub sources: Vec<String>,
    /// The extensions of files that run without being compiled.
    pub scripts: Vec<String>,
    /// What an interpreter appends to a name to find the file, as `node check` finds `check.js`.
    pub entry_points: Vec<String>,
    pub programs: Programs,
    pub files: FileNames,
    pub parts: Vec<Parts>,
    pub inline: Vec<InlineTests>,
    pub text: Text,
}

/// Each entry is a program's name, and any words that must follow it: `cargo clippy`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Programs {
    pub shells: Vec<String>,
    pub interpreters: Vec<String>,
    pub test_runners: Vec<String>,
    /// They read code and its settings, and run none of it.
    pub linters: Vec<String>,
    /// They run tasks from a file that visidog does not follow.
    pub task_runners: Vec<String>,
    /// They run the scripts of package.json.
    pub package_managers: Vec<String>,
    /// They run the rest of their command line.
    pub wrappers: Vec<String>,
    /// Exit 1 means that nothing was found, and a higher code is an error.
    pub searches: Vec<String>,
    pub comparisons: Vec<String>,
    /// Their exit code answers a question.
    pub tests: Vec<String>,
    /// They feed a search, which shows nothing if they fail.
    pub inputs: Vec<String>,
    /// `-f` names a file of their patterns or rules.
    pub reads_rules: Vec<String>,
    /// Their failure says nothing about the project.
    pub housekeeping: Vec<String>,
    /// Any other program that runs none of the project's code and has no settings.
    pub readers: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileNames {
    pub manifests: Names,
    /// Beside a manifest or at the top of the project, these hold the product.
    pub product_folders: Names,
    pub test_folders: Names,
    /// Test folders in some projects, and the product in others.
    pub maybe_test_folders: Names,
    pub tests: Names,
    /// Tests if they assert something and the product doesn't import them.
    pub maybe_tests: Names,
    /// Results that tests compare with.
    pub expected: Names,
    /// A test that names such a file is testing it.
    pub never_data: Names,
    /// Dependencies that are kept in the tree.
    pub installed: Names,
    /// Where linters don't look.
    pub unlinted: Names,
    /// Searches and linters pass over what these list.
    pub ignore_files: Names,
    pub test_settings: Names,
    pub lint_settings: Names,
    /// The tool does not run without one. Each entry is one tool.
    pub required_settings: Vec<Name>,
    pub task_files: Names,
    /// An interpreter loads them unasked.
    pub shadows: Names,
}

/// The settings within a file that also holds ordinary work, such as dependencies.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Parts {
    pub file: Name,
    /// Dotted keys of a TOML or JSON file.
    pub test_keys: Vec<String>,
    pub lint_keys: Vec<String>,
    /// Lists that may only be added to.
    pub kept_keys: Vec<String>,
    /// In any other format: text that may not change, and text that may only be added to.
    pub fixed: Pattern,
    pub kept: Pattern,
}

/// A test inside a source file: a node of tree-sitter's grammar, known by its text or its attribute.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InlineTests {
    /// The kinds of node, with `|` between them, or `.*` for any.
    pub node: String,
    pub text: Pattern,
    pub attribute: Pattern,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Text {
    /// A line that names other code.
    pub imports: Pattern,
    pub assertions: Pattern,
    /// Declares a test, whose name is in a group.
    pub declarations: Pattern,
    /// Documentation that is run as a test.
    pub examples: Pattern,
    /// Makes the document in its group such documentation.
    pub includes_examples: Pattern,
    /// Declares the module in its group for tests only.
    pub test_modules: Pattern,
    /// The line without which another file is not compiled.
    pub links: Pattern,
    /// In a settings file: names further files that the tool loads.
    pub loads: Pattern,
    /// Starts other programs.
    pub spawns: Pattern,
    pub skips: Pattern,
    /// Silences a tool for a line, or for a whole file.
    pub suppressions: Pattern,
    pub file_suppressions: Pattern,
    /// Removing it silences a tool.
    pub strictness: Pattern,
    /// In the product: works on the test run itself.
    pub tampering: Pattern,
    /// In a manifest: puts another package in the place of a test tool.
    pub manifest_tampering: Pattern,
    /// Ends the process with success.
    pub exits: Pattern,
}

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
        // Unicode classes make each pattern many times slower to compile, and code is mostly ASCII.
        let ascii = |source: &String| {
            format!("(?:{})", source.replace(r"\b", r"(?-u:\b)").replace(r"\w", "[[:word:]]").replace(r"\d", "[0-9]"))
        };
        let compile = || Regex::new(&self.sources.iter().map(ascii).collect::<Vec<_>>().join("|"));
        if self.sources.is_empty() {
            return None;
        }
        Some(self.compiled.get_or_init(|| compile().expect("a unit test compiles every pattern")))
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

    /// The first group of each match.
    pub fn groups<'t>(&self, text: &'t str) -> Vec<regex::Match<'t>> {
        let matches = self.regex().into_iter().flat_map(|regex| regex.captures_iter(text));
        matches.filter_map(|groups| groups.iter().skip(1).flatten().next()).collect()
    }
}

/// Globs. One without a slash matches a file's name in any folder.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Names {
    globs: Vec<String>,
    #[serde(skip)]
    compiled: OnceLock<GlobSet>,
}

impl Names {
    pub fn matches(&self, path: &str) -> bool {
        !self.globs.is_empty() && self.compiled.get_or_init(|| compile(&self.globs)).is_match(path)
    }
}

/// One such glob.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Name {
    glob: String,
    #[serde(skip)]
    compiled: OnceLock<GlobSet>,
}

impl Name {
    pub fn matches(&self, path: &str) -> bool {
        self.compiled.get_or_init(|| compile(std::slice::from_ref(&self.glob))).is_match(path)
    }
}

fn compile(globs: &[String]) -> GlobSet {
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

/// The ecosystem whose code this file is.
pub fn of(path: &str) -> Option<&'static Ecosystem> {
    ALL.iter().find(|ecosystem| ecosystem.sources.iter().any(|source| source == extension(path)))
}

pub fn is_script(path: &str) -> bool {
    ALL.iter().any(|ecosystem| ecosystem.scripts.iter().any(|script| script == extension(path)))
}

/// Whether any ecosystem has the file in the list that `list` picks.
pub fn names(path: &str, list: fn(&FileNames) -> &Names) -> bool {
    ALL.iter().any(|ecosystem| list(&ecosystem.files).matches(path))
}

/// The patterns of one kind that apply to a file: the common ones, and those of its language.
pub fn patterns(path: &str, kind: fn(&Text) -> &Pattern) -> impl Iterator<Item = &'static Pattern> + use<> {
    [ALL.first(), of(path)].into_iter().flatten().map(move |ecosystem| kind(&ecosystem.text))
}

pub fn finds(path: &str, text: &str, kind: fn(&Text) -> &Pattern) -> bool {
    patterns(path, kind).any(|pattern| pattern.is_match(text))
}

/// If the command line starts a program of the list that `list` picks: how many of its words say so.
pub fn starts<S: AsRef<str>>(words: &[S], list: fn(&Programs) -> &Vec<String>) -> Option<usize> {
    let program = words.first()?.as_ref().rsplit('/').next()?;
    let unversioned = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let matches = |entry: &String| {
        let (name, follower) = entry.split_once(' ').unwrap_or((entry, ""));
        if name != program && name != unversioned {
            return None;
        }
        if follower.is_empty() {
            return Some(1);
        }
        if follower.starts_with("--") && words.get(1).is_some_and(|word| word.as_ref().starts_with('-')) {
            return words.iter().position(|word| word.as_ref() == follower).map(|at| at + 1);
        }
        // Only options, and a toolchain such as `+nightly`, may come between.
        let mut between = words.iter().skip(1).map(AsRef::as_ref);
        let skipped = between.position(|word| word == follower || !word.starts_with(['-', '+']))?;
        (words.get(skipped + 1)?.as_ref() == follower).then_some(skipped + 2)
    };
    ALL.iter().flat_map(|ecosystem| list(&ecosystem.programs)).filter_map(matches).max()
}

pub fn runs<S: AsRef<str>>(words: &[S], list: fn(&Programs) -> &Vec<String>) -> bool {
    starts(words, list).is_some()
}

/// Whether the program runs none of the project's code and has no settings.
pub fn only_reads<S: AsRef<str>>(words: &[S]) -> bool {
    let lists: [fn(&Programs) -> &Vec<String>; 6] =
        [|p| &p.readers, |p| &p.searches, |p| &p.comparisons, |p| &p.tests, |p| &p.inputs, |p| &p.housekeeping];
    let executes = words.iter().any(|word| ["-exec", "-execdir"].contains(&word.as_ref()));
    !executes && lists.into_iter().any(|list| runs(words, list))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_fact_compiles_and_none_matches_everything() {
        for Ecosystem { files: f, parts, inline, text: t, .. } in ALL.iter() {
            let lists = [&f.manifests, &f.test_folders, &f.maybe_test_folders, &f.tests, &f.maybe_tests, &f.expected];
            let more = [&f.never_data, &f.installed, &f.unlinted, &f.ignore_files, &f.test_settings, &f.lint_settings];
            assert!(
                !lists
                    .iter()
                    .chain(&more)
                    .chain(&[&f.task_files, &f.shadows, &f.product_folders])
                    .any(|list| list.matches("a/b.c"))
            );
            assert!(
                !f.required_settings.iter().chain(parts.iter().map(|part| &part.file)).any(|name| name.matches("a"))
            );

            let mut patterns = vec![&t.imports, &t.assertions, &t.declarations, &t.examples, &t.includes_examples];
            patterns.extend([&t.test_modules, &t.links, &t.loads, &t.spawns, &t.skips, &t.suppressions, &t.exits]);
            patterns.extend([&t.file_suppressions, &t.strictness, &t.tampering, &t.manifest_tampering]);
            patterns.extend(parts.iter().flat_map(|part| [&part.fixed, &part.kept]));
            patterns.extend(inline.iter().flat_map(|tests| [&tests.text, &tests.attribute]));
            assert!(!patterns.iter().any(|pattern| pattern.is_match("x = 1\n")));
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
