//! One changed file, read at most once and only when a rule asks, and helpers for its path.

use std::cell::OnceCell;
use std::collections::HashMap;

use super::{Context, Trees};

pub struct Change<'a> {
    pub path: &'a str,
    /// Under `may_edit`.
    pub exempt: bool,
    pub is_new: bool,
    trees: &'a dyn Trees,
    before: OnceCell<Option<String>>,
    after: OnceCell<Option<String>>,
}

impl<'a> Change<'a> {
    pub fn new(trees: &'a dyn Trees, path: &'a str, context: &Context) -> Self {
        let (exempt, is_new) = ((context.may_edit)(path), !in_baseline(trees, path));
        Change { path, exempt, is_new, trees, before: OnceCell::new(), after: OnceCell::new() }
    }

    /// Empty for a new file.
    pub fn before(&self) -> &str {
        self.before.get_or_init(|| self.trees.original(self.path).map(text)).as_deref().unwrap_or_default()
    }

    /// Empty for a removed file.
    pub fn after(&self) -> &str {
        self.current().unwrap_or_default()
    }

    /// Removed, or now a symbolic link.
    pub fn is_gone(&self) -> bool {
        self.current().is_none()
    }

    fn current(&self) -> Option<&str> {
        self.after.get_or_init(|| self.trees.current(self.path).map(text)).as_deref()
    }

    /// The lines, numbered from 1, that the baseline's file did not have anywhere.
    pub fn added_lines(&self) -> Vec<(usize, &str)> {
        let mut old = Pool::of(self.before().lines().map(str::trim_end));
        (1..).zip(self.after().lines()).filter(|(_, line)| !old.take(&line.trim_end())).collect()
    }
}

/// Things of the baseline, each of which can account for one equal thing of today.
pub struct Pool<T>(HashMap<T, usize>);

impl<T: Eq + std::hash::Hash> Pool<T> {
    pub fn of(things: impl IntoIterator<Item = T>) -> Self {
        let mut counts = HashMap::new();
        things.into_iter().for_each(|thing| *counts.entry(thing).or_default() += 1);
        Pool(counts)
    }

    pub fn take(&mut self, thing: &T) -> bool {
        self.0.get_mut(thing).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
    }
}

pub fn text(bytes: Vec<u8>) -> String {
    encoding_rs::UTF_8.decode(&bytes).0.into_owned()
}

pub fn in_baseline(trees: &dyn Trees, path: &str) -> bool {
    trees.original_paths().binary_search_by(|known| known.as_str().cmp(path)).is_ok()
}

pub fn name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn extension(path: &str) -> &str {
    name(path).rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// The name without its last extension.
pub fn stem(path: &str) -> &str {
    name(path).rsplit_once('.').map_or(name(path), |(stem, _)| stem)
}

/// `path` as seen from `folder`, without `.` and `..`. `None` if that is outside the tree.
pub fn join(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    (!path.starts_with('/')).then(|| parts.join("/"))
}

/// The runs of letters and digits.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Whether `word` is in a list that is written as words with spaces between.
pub fn among(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}

pub fn mentions(text: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| text.contains(sign))
}

pub fn without_spaces(text: &str) -> String {
    text.split_whitespace().collect()
}
