//! Tests that are found by their lines alone: Rust's doc tests, Python's doctests and vitest's in-source block.

use std::ops::Range;

use super::{Restored, edited};
use crate::proof::integrity::change::{Change, among, without_spaces, words};

/// A fenced block of Rust in a doc comment.
pub struct DocTest {
    /// What follows the opening fence, such as `no_run`.
    pub info: Range<usize>,
    /// From fence to fence, as `///` lines.
    pub text: String,
}

impl DocTest {
    pub fn key(&self) -> String {
        without_spaces(&self.text)
    }
}

pub fn rust(source: &str) -> Vec<DocTest> {
    let (mut tests, mut open, mut at) = (Vec::new(), None::<DocTest>, 0);
    for line in source.split_inclusive('\n') {
        let end = at + line.trim_end().len();
        at += line.len();
        let Some(doc) = line.trim().strip_prefix("///").or_else(|| line.trim().strip_prefix("//!")) else {
            open = None;
            continue;
        };
        let info = doc.trim_start().strip_prefix("```").map(|info| info.trim_start_matches('`'));
        let closes = open.is_some() && info.is_some();
        open = open.or_else(|| info.map(|info| DocTest { info: end - info.len()..end, text: String::new() }));
        open.iter_mut().for_each(|test| test.text.extend(["///", doc, "\n"]));
        tests.extend(open.take_if(|_| closes));
    }
    let is_run = |word: &str| among(word, "rust no run should panic compile fail") || word.starts_with("edition");
    tests.retain(|test| words(source.get(test.info.clone()).unwrap_or_default()).all(is_run));
    tests
}

/// Lost examples are appended as `__test__`, where doctest looks too. Where doctest isn't run, that changes nothing.
pub(super) fn python(change: &Change) -> Option<Restored> {
    if !change.before().contains(">>> ") || change.is_gone() {
        return None;
    }
    let current = docstring_examples(change.after());
    let is_kept = |old: &Vec<&str>| current.iter().any(|new| new.starts_with(old));
    let lost = docstring_examples(change.before()).into_iter().filter(|old| !is_kept(old));
    // An example whose function left the file went with it.
    let is_still_here = |example: &Vec<&str>| {
        let mut calls = example.iter().flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
        calls.all(|name| {
            ["def", "class"].iter().all(|kind| {
                let definition = format!("{kind} {name}(");
                !change.before().contains(&definition) || change.after().contains(&definition)
            })
        })
    };
    let entries: String = (0..)
        .zip(lost.filter(is_still_here))
        .map(|(n, lines)| format!("    'original_{n}': {},\n", serde_json::Value::from(lines.join("\n"))))
        .collect();
    // Ahead of a closing `doctest.testmod()`.
    let at = change.after().find("\nif __name__").unwrap_or(change.after().len());
    let text =
        edited(change.after(), 0..change.after().len(), vec![(at..at, format!("\n__test__ = {{\n{entries}}}\n"))]);
    (!entries.is_empty()).then(|| Restored { text, original_changed: true, homeless: Vec::new() })
}

/// The examples of each docstring, without their indentation and the prose between them.
fn docstring_examples(source: &str) -> Vec<Vec<&str>> {
    let docstrings = source.split("\"\"\"").skip(1).step_by(2).chain(source.split("'''").skip(1).step_by(2));
    docstrings
        .map(prompted)
        .filter(|lines| !lines.is_empty() && !lines.iter().any(|line| line.contains('\\')))
        .collect()
}

/// The lines from each `>>>` to the next empty one.
pub fn prompted(text: &str) -> Vec<&str> {
    let mut indent = None;
    let lines = text.lines().filter_map(|line| {
        if line.trim_start().starts_with(">>>") {
            indent = Some(line.len() - line.trim_start().len());
        } else if line.trim().is_empty() {
            indent = None;
        }
        line.get(indent?..)
    });
    lines.collect()
}

pub(super) fn vitest(change: &Change) -> Option<Restored> {
    let block = |source: &str| {
        let start = source.find("if (import.meta.vitest)")?;
        Some(start..source.get(start..)?.find("\n}").map_or(source.len(), |end| start + end + 2))
    };
    let original = change.before().get(block(change.before())?)?;
    let (source, end) = (change.after(), change.after().len());
    let current = block(source).unwrap_or(end..end);
    let text = edited(source, 0..end, vec![(current.clone(), format!("\n{original}\n"))]);
    (source.get(current) != Some(original)).then(|| Restored { text, original_changed: true, homeless: Vec::new() })
}
