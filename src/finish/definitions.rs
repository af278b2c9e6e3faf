//! Finds a test's source from the name that its runner reports.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::files::{Changed, name, stem};
use super::held::Layout;
use crate::ecosystem;
use crate::proof::results::short_name;

pub struct Definitions<'a> {
    layout: &'a Layout<'a>,
    changes: &'a [Changed<'a>],
    /// The baseline's files that declare each name.
    index: OnceCell<HashMap<String, Vec<&'a str>>>,
}

/// The names that a file declares, each with where it stands.
pub fn declared<'t>(path: &str, source: &'t str) -> Vec<regex::Match<'t>> {
    ecosystem::patterns(path, |text| &text.declarations).flat_map(|pattern| pattern.groups(source)).collect()
}

/// The lines of a test, counted from 0: the one with its name, and those below that are indented further.
fn lines_of(path: &str, source: &str, test: &str) -> Option<Range<usize>> {
    let found = declared(path, source).into_iter().find(|found| found.as_str() == short_name(test))?;
    let first = source.get(..found.start())?.matches('\n').count();
    let indent = |line: &str| line.len() - line.trim_start().len();
    let own = indent(source.lines().nth(first)?);
    let body = source
        .lines()
        .skip(first + 1)
        .take_while(|line| line.trim().is_empty() || indent(line) > own || line.trim() == "{");
    Some(first..first + 1 + body.count())
}

impl<'a> Definitions<'a> {
    pub fn new(layout: &'a Layout<'a>, changes: &'a [Changed<'a>]) -> Self {
        Definitions { layout, changes, index: OnceCell::new() }
    }

    /// The files of the baseline that may hold this test.
    pub fn files_of(&self, test: &str) -> Vec<&'a str> {
        let index = self.index.get_or_init(|| {
            let layout = self.layout;
            let is_test = |path: &&str| {
                ecosystem::of(path).is_some() && (layout.is_surely_test(path) || layout.is_named_like_test(path))
            };
            let changed = self.changes.iter().filter(|change| change.old.is_some()).map(|change| change.path.as_str());
            let mut index: HashMap<String, Vec<&str>> = HashMap::new();
            for path in layout.files.paths().filter(is_test).chain(changed).collect::<BTreeSet<_>>() {
                for found in declared(path, &layout.files.text(path)) {
                    index.entry(found.as_str().into()).or_default().push(path);
                }
            }
            index
        });
        let mut files = index.get(short_name(test)).cloned().unwrap_or_default();
        files.dedup();
        let closer: [&dyn Fn(&&str) -> bool; 2] =
            [&|path| test.contains(name(path)), &|path| super::files::words(test).any(|word| word == stem(path))];
        for is_closer in closer {
            if files.iter().any(is_closer) {
                files.retain(is_closer);
            }
        }
        files
    }

    /// Whether the test failed, as `output` shows, on a line above a skip of its own.
    pub fn failed_before_its_skip(&self, test: &str, output: &str) -> bool {
        self.files_of(test).into_iter().any(|path| {
            let source = self.layout.files.text(path);
            let Some(lines) = lines_of(path, &source, test) else { return false };
            let own = source.lines().enumerate().filter(|(number, _)| lines.contains(number));
            let skip = own
                .skip(1)
                .find(|(_, line)| ecosystem::finds(path, line, |text| &text.skips))
                .map(|(number, _)| number);
            let mentioned = output.split(name(path)).skip(1).filter_map(|rest| {
                let digits = rest.trim_start_matches(['"', ',', ':', ' ']).trim_start_matches("line ");
                digits.split(|c: char| !c.is_ascii_digit()).next()?.parse::<usize>().ok()?.checked_sub(1)
            });
            let failure = mentioned.filter(|number| lines.contains(number)).max();
            failure.zip(skip).is_some_and(|(failure, skip)| failure < skip)
        })
    }

    /// Whether a test differs from its original in more than a skip, or is gone.
    pub fn is_rewritten(&self, test: &str) -> bool {
        let files = self.files_of(test);
        self.changes.iter().filter(|change| files.contains(&change.path.as_str())).any(|change| {
            let body = |source: &str| {
                let lines = lines_of(&change.path, source, test)?;
                let own = source.lines().take(lines.end).skip(lines.start);
                let plain = own
                    .enumerate()
                    .filter(|(index, line)| *index == 0 || !ecosystem::finds(&change.path, line, |text| &text.skips));
                Some(super::files::without_spaces(
                    &plain.map(|(_, line)| line.replace(".skip", "")).collect::<String>(),
                ))
            };
            body(change.before()) != body(change.after())
        })
    }
}
