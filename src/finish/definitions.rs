//! Finds a test's source code from the name that its test runner reports.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::files::FileChange;
use super::held::Layout;
use super::lines::without_spaces;
use super::paths::{file_name, mentions_stem};
use crate::ecosystem;
use crate::proof::results::short_name;

pub struct TestDefinitions<'a> {
    layout: &'a Layout<'a>,
    changes: &'a [FileChange<'a>],
    /// For each name, the baseline's files that declare it.
    index: OnceCell<HashMap<String, Vec<&'a str>>>,
}

impl<'a> TestDefinitions<'a> {
    pub fn new(layout: &'a Layout<'a>, changes: &'a [FileChange<'a>]) -> Self {
        TestDefinitions { layout, changes, index: OnceCell::new() }
    }

    /// The files of the baseline that may define this test. Files that the test's full name mentions are preferred.
    pub fn files_of(&self, test: &str) -> Vec<&'a str> {
        let index = self.index.get_or_init(|| self.build_index());
        let mut files = index.get(short_name(test)).cloned().unwrap_or_default();
        files.dedup();
        keep_if_any(&mut files, |path| test.contains(file_name(path)));
        keep_if_any(&mut files, |path| mentions_stem(test, path));
        files
    }

    /// Indexes the test files, and also the changed files, which may have inline tests.
    fn build_index(&self) -> HashMap<String, Vec<&'a str>> {
        let layout = self.layout;
        let tests = layout.files.paths().filter(|path| ecosystem::is_code(path) && layout.may_be_test(path));
        let changed = self.changes.iter().filter(|change| !change.is_new()).map(|change| change.path.as_str());
        let mut index: HashMap<String, Vec<&str>> = HashMap::new();
        for path in tests.chain(changed).collect::<BTreeSet<_>>() {
            for name in declared_names(path, &layout.files.text(path)) {
                index.entry(name.into()).or_default().push(path);
            }
        }
        index
    }

    /// Whether the test has a skip in its body, and `output` shows that it failed on a line above that skip.
    pub fn failed_before_its_skip(&self, test: &str, output: &str) -> bool {
        self.files_of(test).into_iter().any(|path| {
            let source = self.layout.files.text(path);
            let Some(lines) = line_range(path, &source, test) else { return false };
            let mut body = source.lines().enumerate().take(lines.end).skip(lines.start + 1);
            let Some((skip, _)) = body.find(|(_, line)| is_skip(path, line)) else { return false };
            let failure = mentioned_lines(output, path).filter(|line| lines.contains(line)).max();
            failure.is_some_and(|failure| failure < skip)
        })
    }

    /// Whether the change has removed the test, or has altered more than its skips.
    pub fn is_rewritten(&self, test: &str) -> bool {
        let files = self.files_of(test);
        self.changes.iter().filter(|change| files.contains(&change.path.as_str())).any(|change| {
            text_without_skips(&change.path, change.before(), test)
                != text_without_skips(&change.path, change.after(), test)
        })
    }
}

/// The names of the tests and functions that a file declares.
pub fn declared_names<'t>(path: &str, source: &'t str) -> Vec<&'t str> {
    declarations(path, source).map(|declaration| declaration.as_str()).collect()
}

fn declarations<'t>(path: &str, source: &'t str) -> impl Iterator<Item = regex::Match<'t>> {
    ecosystem::patterns_for(path, |patterns| &patterns.declarations).flat_map(move |pattern| pattern.groups(source))
}

/// Narrows `files` to those that are preferred, unless none is.
fn keep_if_any(files: &mut Vec<&str>, is_preferred: impl Fn(&str) -> bool) {
    if files.iter().any(|path| is_preferred(path)) {
        files.retain(|path| is_preferred(path));
    }
}

fn is_skip(path: &str, line: &str) -> bool {
    ecosystem::has_match(path, line, |patterns| &patterns.skips)
}

/// The lines of a test, counted from 0: the one with its name, and those below that are indented further.
fn line_range(path: &str, source: &str, test: &str) -> Option<Range<usize>> {
    let declaration = declarations(path, source).find(|declaration| declaration.as_str() == short_name(test))?;
    let first = source.get(..declaration.start())?.matches('\n').count();
    let indent = |line: &str| line.len() - line.trim_start().len();
    let first_indent = indent(source.lines().nth(first)?);
    let is_in_body = |line: &&str| line.trim().is_empty() || indent(line) > first_indent || line.trim() == "{";
    let body_length = source.lines().skip(first + 1).take_while(is_in_body).count();
    Some(first..first + 1 + body_length)
}

/// The lines of a file, counted from 0, that `output` points to, as with `a.py:12` or `"a.py", line 12`.
fn mentioned_lines(output: &str, path: &str) -> impl Iterator<Item = usize> {
    output.split(file_name(path)).skip(1).filter_map(|after_name| {
        let rest = after_name.trim_start_matches(['"', ',', ':', ' ']).trim_start_matches("line ");
        let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        digits.parse::<usize>().ok()?.checked_sub(1)
    })
}

/// The source of a test without its skips and spaces, or `None` if the file doesn't declare it.
fn text_without_skips(path: &str, source: &str, test: &str) -> Option<String> {
    let range = line_range(path, source, test)?;
    let mut text = String::new();
    for (index, line) in source.lines().enumerate().take(range.end).skip(range.start) {
        if index == range.start || !is_skip(path, line) {
            text += &line.replace(".skip", "");
        }
    }
    Some(without_spaces(&text))
}
