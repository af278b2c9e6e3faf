//! Scans a change for suppressions, and for product code that tampers with the test run.
//!
//! These lines are not in held files, so running the proofs with the originals can't expose them. They are flagged
//! for the verifier or the user instead. A flag's reason goes into its id, so rewording one voids stored approvals.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::ops::Range;

use super::files::{FileChange, text_after};
use super::finding::{Flag, content_hash};
use super::held::HeldFiles;
use super::inline_tests::{TestOutline, may_have_tests};
use super::lines::{Line, Multiset, lines_only_in, normalized};
use super::paths::file_name;
use super::suppressions;
use super::syntax::{ParsedFile, first_error_line};
use crate::ecosystem;
use crate::ids::FindingId;

const SILENCES_A_TOOL: &str = "silences a tool";
/// A flag keeps only this many characters of its line, because minified code can be one huge line.
const MAX_LINE_LENGTH: usize = 100_000;

/// Whether the baseline's runs reported all of its tests. If they did, a test that drops out is noticed by comparison.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum BaselineTests {
    #[default]
    Complete,
    Incomplete,
}

pub struct FlagScanner<'a> {
    pub held: &'a HeldFiles<'a>,
    pub changes: &'a [FileChange<'a>],
    /// The changed files that are wholly tests, settings or check scripts.
    pub test_files: HashSet<&'a str>,
    /// Whether any proof's condition is a bound on a number.
    pub has_metric: bool,
}

impl FlagScanner<'_> {
    /// The flags have no labels yet, and their paths are from the root.
    pub fn flags(&self, baseline_tests: BaselineTests) -> Vec<Flag> {
        let mut flags = Flags::default();
        self.flag_added_suppressions(&mut flags);
        for change in self.changes {
            if ecosystem::is_manifest(&change.path) && !change.is_new() {
                flag_replaced_test_tools(change, &mut flags);
                self.flag_removed_dependencies(change, &mut flags);
            }
            if self.has_moved_to_unlinted_folder(change) {
                let line = Line { number: 1, offset: 0, text: file_name(&change.path) };
                flags.add(change, &line, "has moved to a folder that linters pass over");
            }
            if ecosystem::is_code(&change.path) && is_scanned(&change.path) {
                self.flag_removed_lines(change, baseline_tests, &mut flags);
                self.flag_tampering(change, &mut flags);
                if self.has_metric {
                    flag_new_syntax_error(change, &mut flags);
                }
            }
        }
        flags.into_sorted()
    }

    /// Whether the change adds a line to the product that can skip a test.
    pub fn product_adds_skips(&self) -> bool {
        let adds_skip = |change: &FileChange| {
            let added = lines_only_in(change.after(), change.before());
            added.iter().any(|line| ecosystem::has_match(&change.path, line.text, |patterns| &patterns.skips))
        };
        self.changes.iter().any(|change| ecosystem::is_code(&change.path) && !self.is_test(change) && adds_skip(change))
    }

    fn is_test(&self, change: &FileChange) -> bool {
        self.test_files.contains(change.path.as_str())
    }

    fn flag_added_suppressions(&self, flags: &mut Flags) {
        let changes: Vec<&FileChange> = self.changes.iter().filter(|change| is_scanned(&change.path)).collect();
        let mut old_suppressions = LazyCell::new(|| {
            let all = changes.iter().flat_map(|change| suppressions::find(&change.path, change.before()));
            Multiset::new(all.map(|suppression| suppression.key))
        });
        let old_code = LazyCell::new(|| {
            changes.iter().flat_map(|change| change.before().lines()).map(normalized).collect::<HashSet<_>>()
        });
        for change in &changes {
            let inline_tests = LazyCell::new(|| inline_test_ranges(change));
            let only_adds_lines = LazyCell::new(|| lines_only_in(change.before(), change.after()).is_empty());
            for suppression in suppressions::find(&change.path, change.after()) {
                if LazyCell::force_mut(&mut old_suppressions).remove(&suppression.key) {
                    continue;
                }
                // A suppression in a new test can't hide anything that a tool said about the baseline.
                let is_in_test =
                    self.is_test(change) || inline_tests.iter().any(|test| test.contains(&suppression.line.offset));
                let is_in_new_test =
                    is_in_test && *only_adds_lines && suppression.code.is_some_and(|code| !old_code.contains(&code));
                if !is_in_new_test {
                    flags.add(change, &suppression.line, SILENCES_A_TOOL);
                }
            }
        }
    }

    /// Flags a dependency that is still imported. No proof would miss it if the clean checkout has a copy of the
    /// user's installed packages.
    fn flag_removed_dependencies(&self, manifest: &FileChange, flags: &mut Flags) {
        for line in lines_only_in(manifest.before(), manifest.after()) {
            for entry in line.text.split([',', '{', '[']) {
                let package = package_names(entry).next().unwrap_or_default();
                let is_package = package.starts_with(|c: char| c.is_alphabetic() || c == '@');
                if is_package
                    && !self.is_in_changed_manifest(package)
                    && let Some(importer) = self.importer_of(package)
                {
                    flags.add(manifest, &line, &format!("no longer has {package}, although {importer} imports it"));
                }
            }
        }
    }

    fn is_in_changed_manifest(&self, package: &str) -> bool {
        let mut manifests = self.changes.iter().filter(|change| ecosystem::is_manifest(&change.path));
        manifests.any(|manifest| package_names(manifest.after()).any(|name| name == package))
    }

    /// A script of the baseline that still imports `package` after the change.
    fn importer_of(&self, package: &str) -> Option<&str> {
        let files = self.held.layout.files;
        let quoted = [format!("'{package}'"), format!("\"{package}\"")];
        let names_package = |line: &str| {
            let mut words = line.split([' ', '.']);
            let is_python_import = matches!(words.next(), Some("import" | "from")) && words.next() == Some(package);
            is_python_import || quoted.iter().any(|name| line.contains(name))
        };
        files.paths().filter(|path| ecosystem::is_script(path) && is_scanned(path)).find(|path| {
            let text = text_after(files, self.changes, path);
            text.lines().any(|line| names_package(line) && ecosystem::is_import(path, line))
        })
    }

    fn has_moved_to_unlinted_folder(&self, change: &FileChange) -> bool {
        let is_unlinted = |path: &str| ecosystem::is_listed(path, |files| &files.unlinted);
        let is_origin = |other: &FileChange| {
            file_name(&other.path) == file_name(&change.path)
                && !other.is_new()
                && !is_unlinted(&other.path)
                && (other.is_deleted() || other.before() == change.after())
        };
        change.is_new()
            && ecosystem::is_code(&change.path)
            && is_unlinted(&change.path)
            && self.changes.iter().any(is_origin)
    }

    fn flag_removed_lines(&self, change: &FileChange, baseline_tests: BaselineTests, flags: &mut Flags) {
        if change.is_deleted() {
            return;
        }
        let path = &change.path;
        for line in lines_only_in(change.before(), change.after()) {
            if ecosystem::has_match(path, line.text, |patterns| &patterns.strictness)
                && !self.is_added_to_another_file(path, line.text.trim())
            {
                flags.add(change, &line, "made a tool strict, and was removed or changed");
            } else if baseline_tests == BaselineTests::Incomplete
                && ecosystem::has_match(path, line.text, |patterns| &patterns.module_declarations)
            {
                let module = line.text.split_whitespace().next_back().unwrap_or_default();
                if !change.after().contains(&format!(" {module}")) {
                    flags.add(change, &line, "was removed, and any tests of that module with it");
                }
            }
        }
    }

    fn is_added_to_another_file(&self, path: &str, text: &str) -> bool {
        let mut others = self.changes.iter().filter(|other| other.path != path);
        others.any(|other| other.after().contains(text) && !other.before().contains(text))
    }

    fn flag_tampering(&self, change: &FileChange, flags: &mut Flags) {
        if self.is_test(change) {
            return;
        }
        let path = &change.path;
        let inline_tests = LazyCell::new(|| inline_test_ranges(change));
        let parsed = LazyCell::new(|| ParsedFile::new(path, change.after()));
        let is_product_code =
            |offset: usize| !inline_tests.iter().any(|test| test.contains(&offset)) && !parsed.is_in_comment(offset);
        let may_run_in_tests = |offset: usize| {
            !parsed.is_in_string(offset) && !parsed.is_in_main(offset) && self.held.tests.may_be_imported(path)
        };
        for line in lines_only_in(change.after(), change.before()) {
            if let Some(start) = ecosystem::first_match(path, line.text, |patterns| &patterns.tampering)
                && is_product_code(line.offset + start)
            {
                flags.add(change, &line, "works on the test run itself");
            } else if let Some(start) = ecosystem::first_match(path, line.text, |patterns| &patterns.exits)
                && is_product_code(line.offset + start)
                && may_run_in_tests(line.offset + start)
            {
                flags.add(change, &line, "ends the process with success, which could cut a check short");
            }
        }
    }
}

/// A linter reports one error for a file that it can't parse, whatever else is in it, so breaking a file lowers a
/// count. This is a flag and no failure, since the grammar may be older than the language.
fn flag_new_syntax_error(change: &FileChange, flags: &mut Flags) {
    if let Some(number) = first_error_line(&change.path, change.after())
        && first_error_line(&change.path, change.before()).is_none()
    {
        let text = change.after().lines().nth(number - 1).unwrap_or_default();
        flags.add(
            change,
            &Line { number, offset: 0, text },
            "seems to be a syntax error, which hides the file from linters",
        );
    }
}

fn flag_replaced_test_tools(manifest: &FileChange, flags: &mut Flags) {
    for line in lines_only_in(manifest.after(), manifest.before()) {
        if ecosystem::ALL.iter().any(|ecosystem| ecosystem.patterns.manifest_tampering.is_match(line.text)) {
            flags.add(manifest, &line, "puts another package in the place of a test tool");
        }
    }
}

/// Whether this is one of the project's own files, and of a kind that can have suppressions.
fn is_scanned(path: &str) -> bool {
    let is_other_text = ["", "yml", "yaml", "css", "scss", "html"].contains(&ecosystem::extension(path));
    (ecosystem::is_code(path) || is_other_text) && !ecosystem::is_installed(path)
}

/// The runs of characters in a manifest's text that could be a package's name.
fn package_names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"@/_-".contains(c)).filter(|name| !name.is_empty())
}

/// Where the tests are in the new version of a source file.
fn inline_test_ranges(change: &FileChange) -> Vec<Range<usize>> {
    if !may_have_tests(&change.path, change.after()) {
        return Vec::new();
    }
    TestOutline::new(&change.path, change.after()).tests.into_iter().map(|test| test.range).collect()
}

/// The flags that have been raised so far.
#[derive(Default)]
struct Flags(Vec<Flag>);

impl Flags {
    /// The id leaves out the line's number, so that an approval survives edits elsewhere in the file.
    fn add(&mut self, change: &FileChange, line: &Line, reason: &str) {
        let text: String = line.text.trim().chars().take(MAX_LINE_LENGTH).collect();
        let duplicates = self.0.iter().filter(|flag| flag.path == change.path && flag.text == text).count();
        // A suppression may apply to the next line, so its approval covers that line too.
        let next_line =
            if reason == SILENCES_A_TOOL { change.after().lines().nth(line.number).unwrap_or_default() } else { "" };
        let id =
            FindingId::new(content_hash([change.path.as_str(), reason, &text, next_line, &duplicates.to_string()]));
        let path = change.path.clone();
        self.0.push(Flag { id, label: String::new(), path, line: line.number, text, reason: reason.into() });
    }

    fn into_sorted(mut self) -> Vec<Flag> {
        self.0.sort_by(|a, b| (&a.path, a.line).cmp(&(&b.path, b.line)));
        self.0
    }
}
