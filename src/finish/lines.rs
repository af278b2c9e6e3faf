//! Compares two versions of a file line by line, ignoring layout and the order of lines.

use std::collections::HashMap;

#[derive(Clone, Copy)]
pub struct Line<'a> {
    /// The first line is number 1.
    pub number: usize,
    /// The byte at which the line starts.
    pub offset: usize,
    pub text: &'a str,
}

pub fn lines(source: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut offset = 0;
    for (text, number) in source.split_inclusive('\n').zip(1..) {
        lines.push(Line { number, offset, text: text.trim_end() });
        offset += text.len();
    }
    lines
}

/// The lines of `source` that have no counterpart in `other`.
pub fn lines_only_in<'a>(source: &'a str, other: &str) -> Vec<Line<'a>> {
    let mut counterparts = Multiset::new(other.lines().map(normalized));
    let mut lines = lines(source);
    lines.retain(|line| !line.text.is_empty() && !counterparts.remove(&normalized(line.text)));
    lines
}

/// Removes the differences that a formatter makes: spaces, and the kind of quotes.
pub fn normalized(text: &str) -> String {
    without_spaces(text).replace('\'', "\"")
}

pub fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}

/// A set of strings that can have the same string several times.
pub struct Multiset(HashMap<String, usize>);

impl Multiset {
    pub fn new(items: impl Iterator<Item = String>) -> Multiset {
        let mut counts = HashMap::new();
        for item in items {
            *counts.entry(item).or_default() += 1;
        }
        Multiset(counts)
    }

    /// Removes one occurrence, and returns whether there was one.
    pub fn remove(&mut self, item: &str) -> bool {
        match self.0.get_mut(item) {
            Some(count) if *count > 0 => {
                *count -= 1;
                true
            }
            _ => false,
        }
    }
}
