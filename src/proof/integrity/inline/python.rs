//! Tests in a Python file that is not named like one: `TestCase` classes, test functions and a main block that asserts.

use std::ops::Range;

use super::{Restored, edited};
use crate::proof::integrity::change::{Change, mentions};

const MAIN: &str = "if __name__";

/// The baseline's tests go last, where they replace today's of the same name.
pub(super) fn restore(change: &Change, today: &str) -> Option<Restored> {
    let mut originals: Vec<&str> = tests(change.before()).collect();
    let current: Vec<&str> = tests(today).collect();
    if change.is_gone() || originals.iter().all(|test| current.contains(test)) {
        return None;
    }
    // Tests that moved to a file of their own took their framework along.
    let is_framework = |line: &&str| {
        line.starts_with(['i', 'f'])
            && mentions(line, &["import unittest", "from unittest import", "import pytest"])
            && !line.contains('(')
    };
    originals.splice(0..0, change.before().lines().filter(is_framework));
    let main = blocks(today).into_iter().find(|(_, text)| text.starts_with(MAIN));
    let mut place = main.map_or(today.len()..today.len(), |(range, _)| range);
    if !originals.iter().any(|test| test.starts_with(MAIN)) {
        place.end = place.start;
    }
    let text = edited(today, 0..today.len(), vec![(place, format!("\n{}\n", originals.join("\n\n")))]);
    Some(Restored { text, original_changed: true, homeless: Vec::new() })
}

/// The rest of a file that has tests in it.
pub fn beside_tests(source: &str) -> Option<String> {
    tests(source).next()?;
    Some(blocks(source).into_iter().map(|(_, text)| text).filter(|text| !is_test(text)).collect())
}

fn tests(source: &str) -> impl Iterator<Item = &str> {
    blocks(source).into_iter().map(|(_, text)| text.trim_end()).filter(|text| is_test(text))
}

fn is_test(block: &str) -> bool {
    let head = block.lines().find(|line| !line.starts_with('@')).unwrap_or_default();
    head.starts_with("class ") && head.contains("TestCase)")
        || head.starts_with("def test_") && head.contains("()") && block.contains("assert ")
        || head.starts_with(MAIN) && mentions(block, &["assert ", "unittest.main("])
}

/// The top-level statements, each with its decorators.
fn blocks(source: &str) -> Vec<(Range<usize>, &str)> {
    let (mut starts, mut at, mut decorated, mut quoted) = (vec![0], 0, false, false);
    for line in source.split_inclusive('\n') {
        if !quoted && line.starts_with(|c: char| c.is_alphabetic() || "_@".contains(c)) {
            starts.extend((!decorated).then_some(at));
            decorated = line.starts_with('@');
        }
        quoted ^= (line.matches("\"\"\"").count() + line.matches("'''").count()) % 2 == 1;
        at += line.len();
    }
    let ends = starts.iter().skip(1).copied().chain([source.len()]);
    starts.iter().zip(ends).filter_map(|(start, end)| Some((*start..end, source.get(*start..end)?))).collect()
}
