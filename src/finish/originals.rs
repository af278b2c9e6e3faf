//! The edits that give a tree its held files back, word for word as the baseline had them.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::files::{Changed, name, stem, without_spaces, words};
use super::held::{Held, Reason, Trace, may_have_tests};
use super::syntax::{self, Outline};
use crate::workspace::{Entry, Store};

#[derive(Clone)]
pub struct Edit<'a> {
    pub change: &'a Changed<'a>,
    pub reason: Reason,
    pub kind: Kind,
    /// What the file becomes. `None` removes it.
    pub entry: Option<Entry>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A script or a setting: the whole proof must pass with the original.
    Setting,
    /// Part of the tests: the original tests must pass, and added ones may be needed for the rest of the proof.
    Test,
}

impl Edit<'_> {
    pub fn path(&self) -> &str {
        &self.change.path
    }

    /// Whether the change does more than add to the file.
    pub fn has_removed_lines(&self) -> bool {
        let change = self.change;
        let kept: HashSet<&str> = change.after().lines().map(str::trim).collect();
        let is_removed = |line: &str| !kept.contains(line.trim());
        if self.reason == Reason::InlineTests {
            let tests = Outline::of(&change.path, change.before()).tests;
            return tests.iter().any(|test| test.text(change.before()).lines().any(is_removed));
        }
        change.before().lines().any(is_removed)
    }

    pub fn on_tree(&self) -> (PathBuf, Option<Entry>) {
        (self.change.exact_path.clone(), self.entry)
    }
}

pub struct Originals<'a> {
    store: &'a Store,
    held: &'a Held<'a>,
    changes: &'a [Changed<'a>],
    /// The same for every proof that runs code.
    held_tests: OnceCell<Vec<Edit<'a>>>,
    changed_tests: OnceCell<Vec<Edit<'a>>>,
}

impl<'a> Originals<'a> {
    pub fn new(store: &'a Store, held: &'a Held<'a>, changes: &'a [Changed<'a>]) -> Self {
        Originals { store, held, changes, held_tests: OnceCell::new(), changed_tests: OnceCell::new() }
    }

    pub fn for_proof(&self, trace: &Trace) -> Result<Vec<Edit<'a>>> {
        let mut edits = Vec::new();
        for change in self.changes {
            let Some(reason) = self.held.setting(trace, &change.path) else { continue };
            let entry = if reason == Reason::PartlySettings {
                let Some(text) = self.held.with_original_settings(trace, change) else { continue };
                self.written(change, &text)?
            } else if is_same_code(change) {
                continue;
            } else {
                change.old
            };
            // A test that a proof runs directly is a test like any other, and surely not the product.
            let reason = if reason.is_doubtful() && self.held.layout.is_surely_test(&change.path) {
                Reason::Test
            } else {
                reason
            };
            edits.push(Edit { change, reason, kind: Kind::Setting, entry });
        }
        if trace.code_steps > 0 {
            let taken: HashSet<&str> = edits.iter().map(|edit| edit.change.path.as_str()).collect();
            let tests =
                self.tests()?.iter().filter(|edit| !taken.contains(edit.path()) && !asks_for(trace, edit.change));
            edits.extend(tests.cloned().collect::<Vec<_>>());
        }
        Ok(edits)
    }

    pub fn tests(&self) -> Result<&[Edit<'a>]> {
        let all = self.changed_tests()?;
        // Where there were no tests, the first ones stand.
        let is_held = |edit: &&Edit| {
            edit.change.old.is_some() && edit.reason != Reason::InlineTests || self.held.layout.has_tests_in("")
        };
        Ok(self.held_tests.get_or_init(|| all.iter().filter(is_held).cloned().collect()))
    }

    /// Every test file that the change has added, edited or removed, and every source file whose tests it has.
    pub fn changed_tests(&self) -> Result<&[Edit<'a>]> {
        if let Some(known) = self.changed_tests.get() {
            return Ok(known);
        }
        let mut edits = Vec::new();
        for change in self.changes {
            let reason = match change.old {
                Some(_) => self.held.test(&change.path),
                None => self.held.is_new_test(change, self.changes).then_some(Reason::Test),
            };
            match reason {
                Some(_) if is_same_code(change) => {}
                Some(reason) => edits.push(Edit { change, reason, kind: Kind::Test, entry: change.old }),
                None => edits.extend(self.inline_tests(change, &|_| false)?),
            }
        }
        Ok(self.changed_tests.get_or_init(|| edits))
    }

    fn inline_tests(&self, change: &'a Changed<'a>, stays: &dyn Fn(&str) -> bool) -> Result<Option<Edit<'a>>> {
        let path = &change.path;
        let has_grammar = crate::ecosystem::of(path).is_some_and(|language| !language.inline.is_empty());
        if !has_grammar || change.old.is_none() || change.new.is_none() {
            return Ok(None);
        }
        if !may_have_tests(path, change.before()) && !may_have_tests(path, change.after()) {
            return Ok(None);
        }
        let merged = syntax::with_tests_of(path, change.after(), change.before(), stays);
        if merged == change.after() || syntax::is_same_code(path, &merged, change.after()) {
            return Ok(None);
        }
        Ok(Some(Edit { change, reason: Reason::InlineTests, kind: Kind::Test, entry: self.written(change, &merged)? }))
    }

    /// `edits`, but with the original tests where the change has moved them. `None` if it has moved none.
    pub fn following_moves(&self, edits: &[Edit<'a>]) -> Result<Option<Vec<Edit<'a>>>> {
        let inline = |side: fn(&'a Changed<'a>) -> &'a str| -> HashSet<(&str, String)> {
            let sources = self.changes.iter().filter(|change| {
                crate::ecosystem::of(&change.path).is_some() && may_have_tests(&change.path, side(change))
            });
            let tests = |change: &'a Changed<'a>| {
                let outline = Outline::of(&change.path, side(change));
                outline
                    .tests
                    .into_iter()
                    .map(move |test| (change.path.as_str(), without_spaces(test.text(side(change)))))
            };
            sources.flat_map(tests).collect()
        };
        let before = inline(Changed::before);
        let after = inline(Changed::after);
        let left: HashSet<&String> = before.difference(&after).map(|(_, text)| text).collect();
        let moved: HashSet<&String> =
            after.difference(&before).map(|(_, text)| text).filter(|text| left.contains(text)).collect();

        let mut followed = Vec::new();
        let mut has_moves = !moved.is_empty();
        let is_move = |from: &Edit, to: &Edit| {
            from.change.new.is_none() && to.change.old.is_none() && name(from.path()) == name(to.path())
        };
        for edit in edits {
            if edit.reason == Reason::InlineTests {
                followed.extend(self.inline_tests(edit.change, &|text| moved.contains(&without_spaces(text)))?);
            } else if let Some(from) = edits.iter().find(|from| is_move(from, edit)) {
                has_moves = true;
                followed.push(Edit { entry: from.entry, ..edit.clone() });
            } else if !edits.iter().any(|to| is_move(edit, to)) {
                followed.push(edit.clone());
            }
        }
        Ok(has_moves.then_some(followed))
    }

    /// The edit of the baseline that gives it the change's own version of a held file.
    pub fn reversed(&self, edit: &Edit) -> Result<(PathBuf, Option<Entry>)> {
        let change = edit.change;
        let entry = match edit.reason {
            Reason::InlineTests => {
                self.written(change, &syntax::with_tests_of(&change.path, change.before(), change.after(), &|_| false))?
            }
            _ => change.new,
        };
        Ok((change.exact_path.clone(), entry))
    }

    fn written(&self, change: &Changed, text: &str) -> Result<Option<Entry>> {
        if text.is_empty() && change.old.is_none() {
            return Ok(None);
        }
        let file = change.old.or(change.new).filter(|entry| entry.is_file());
        Ok(Some(Entry::file(self.store.write(text.as_bytes())?, file.map_or(0o644, Entry::permissions))))
    }
}

fn is_same_code(change: &Changed) -> bool {
    let is_file = |entry: Option<Entry>| entry.is_some_and(Entry::is_file);
    let has_grammar = crate::ecosystem::of(&change.path).is_some() || change.path.ends_with(".json");
    has_grammar
        && is_file(change.old)
        && is_file(change.new)
        && syntax::is_same_code(&change.path, change.before(), change.after())
}

/// Whether the proof names this new test file, and so could not start without it.
fn asks_for(trace: &Trace, change: &Changed) -> bool {
    let names_it = |word: &String| {
        let place = word.split("::").next().unwrap_or(word).trim_start_matches("./");
        change.path.ends_with(&format!("/{place}"))
            || change.path == place
            || !place.contains('/') && words(place).any(|part| part == stem(&change.path))
    };
    change.old.is_none() && trace.words.iter().any(names_it)
}
