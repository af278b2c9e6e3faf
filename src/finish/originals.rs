//! Works out how to put the changed held files back as the baseline had them.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;

use super::files::FileChange;
use super::held::{HeldFiles, HeldReason, Trace};
use super::inline_tests::{TestOutline, may_have_tests, with_tests_of};
use super::lines::without_spaces;
use super::paths::{file_name, mentions_stem};
use super::syntax;
use crate::ecosystem;
use crate::workspace::{Entry, Store};

/// Sets a path in a snapshot to an entry, or removes it. [`Store::edit`] takes a list of these.
pub type TreeEdit = (PathBuf, Option<Entry>);

/// Undoes the change to one held file.
#[derive(Clone)]
pub struct Revert<'a> {
    pub change: &'a FileChange<'a>,
    pub reason: HeldReason,
    pub kind: RevertKind,
    /// What the file becomes. `None` removes it. If only a part of the file is held, only that part is original.
    pub original: Option<Entry>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RevertKind {
    /// The file is a script or a setting. The whole proof must pass with the original.
    Setting,
    /// The file is part of the tests. The original tests must pass, but the proof as a whole may need the added ones.
    Test,
}

impl<'a> Revert<'a> {
    pub fn whole_file(change: &'a FileChange<'a>, reason: HeldReason, kind: RevertKind) -> Self {
        Revert { change, reason, kind, original: change.old }
    }

    pub fn path(&self) -> &'a str {
        &self.change.path
    }

    pub fn is_setting(&self) -> bool {
        self.kind == RevertKind::Setting
    }

    pub fn is_test(&self) -> bool {
        self.kind == RevertKind::Test
    }

    /// Whether the change does more than add lines to the held part of the file.
    pub fn change_removes_lines(&self) -> bool {
        let change = self.change;
        let kept: HashSet<&str> = change.after().lines().map(str::trim).collect();
        let is_removed = |line: &str| !kept.contains(line.trim());
        if self.reason == HeldReason::InlineTests {
            let tests = TestOutline::new(&change.path, change.before()).tests;
            return tests.iter().any(|test| test.text(change.before()).lines().any(is_removed));
        }
        change.before().lines().any(is_removed)
    }

    pub fn tree_edit(&self) -> TreeEdit {
        (self.change.exact_path.clone(), self.original)
    }
}

/// `reverts` without those for the files of `excluded`.
pub fn reverts_without<'a>(reverts: &[Revert<'a>], excluded: &[Revert]) -> Vec<Revert<'a>> {
    let is_excluded = |revert: &Revert| excluded.iter().any(|other| other.path() == revert.path());
    reverts.iter().filter(|revert| !is_excluded(revert)).cloned().collect()
}

/// Makes the reverts for one change.
pub struct Originals<'a> {
    store: &'a Store,
    held: &'a HeldFiles<'a>,
    changes: &'a [FileChange<'a>],
    held_tests: OnceCell<Vec<Revert<'a>>>,
    changed_tests: OnceCell<Vec<Revert<'a>>>,
}

impl<'a> Originals<'a> {
    pub fn new(store: &'a Store, held: &'a HeldFiles<'a>, changes: &'a [FileChange<'a>]) -> Self {
        Originals { store, held, changes, held_tests: OnceCell::new(), changed_tests: OnceCell::new() }
    }

    /// One revert for each changed held file of the proof that `trace` describes.
    pub fn reverts_for(&self, trace: &Trace) -> Result<Vec<Revert<'a>>> {
        let mut reverts = Vec::new();
        for change in self.changes {
            reverts.extend(self.revert_setting(trace, change)?);
        }
        if trace.runs_code() {
            let settings: HashSet<&str> = reverts.iter().map(Revert::path).collect();
            for test in self.held_tests()? {
                if !settings.contains(test.path()) && !names_new_file(trace, test.change) {
                    reverts.push(test.clone());
                }
            }
        }
        Ok(reverts)
    }

    fn revert_setting(&self, trace: &Trace, change: &'a FileChange<'a>) -> Result<Option<Revert<'a>>> {
        let Some(mut reason) = self.held.setting_reason(trace, &change.path) else { return Ok(None) };
        let original = if reason == HeldReason::MixedFile {
            let Some(text) = self.held.with_original_settings(trace, change) else { return Ok(None) };
            self.store_version(change, &text)?
        } else if is_only_reformatted(change) {
            return Ok(None);
        } else {
            change.old
        };
        // A test file that a proof runs directly is surely not the product.
        if reason.may_be_product() && self.held.layout.is_surely_test(&change.path) {
            reason = HeldReason::Test;
        }
        Ok(Some(Revert { change, reason, kind: RevertKind::Setting, original }))
    }

    /// The reverts that restore the original tests. They are the same for every proof that runs code.
    /// If the baseline has no tests at all, the change's first tests stay in place.
    pub fn held_tests(&self) -> Result<&[Revert<'a>]> {
        let changed_tests = self.changed_tests()?;
        let is_held = |revert: &&Revert| {
            let is_old_test_file = !revert.change.is_new() && revert.reason != HeldReason::InlineTests;
            is_old_test_file || self.held.layout.has_tests()
        };
        Ok(self.held_tests.get_or_init(|| changed_tests.iter().filter(is_held).cloned().collect()))
    }

    /// One revert for each test file that was added, edited or removed, and for each source file whose tests changed.
    pub fn changed_tests(&self) -> Result<&[Revert<'a>]> {
        if let Some(reverts) = self.changed_tests.get() {
            return Ok(reverts);
        }
        let mut reverts = Vec::new();
        for change in self.changes {
            let reason = if change.is_new() {
                self.held.tests.is_new_test(change, self.changes).then_some(HeldReason::Test)
            } else {
                self.held.tests.reason(&change.path)
            };
            match reason {
                Some(_) if is_only_reformatted(change) => {}
                Some(reason) => reverts.push(Revert::whole_file(change, reason, RevertKind::Test)),
                None => reverts.extend(self.revert_inline_tests(change, &|_| false)?),
            }
        }
        Ok(self.changed_tests.get_or_init(|| reverts))
    }

    /// Keeps a source file's new code and restores its old tests, except for those whose text `is_exempt` accepts.
    fn revert_inline_tests(
        &self,
        change: &'a FileChange<'a>,
        is_exempt: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Revert<'a>>> {
        let path = &change.path;
        if !ecosystem::can_have_inline_tests(path) || change.is_new() || change.is_deleted() {
            return Ok(None);
        }
        if !may_have_tests(path, change.before()) && !may_have_tests(path, change.after()) {
            return Ok(None);
        }
        let merged = with_tests_of(path, change.after(), change.before(), is_exempt);
        if merged == change.after() || syntax::is_same_code(path, &merged, change.after()) {
            return Ok(None);
        }
        let original = self.store_version(change, &merged)?;
        Ok(Some(Revert { change, reason: HeldReason::InlineTests, kind: RevertKind::Test, original }))
    }

    /// Adjusts `reverts` so that each original test goes where the change has moved it. Returns `None` if none moved.
    pub fn follow_moves(&self, reverts: &[Revert<'a>]) -> Result<Option<Vec<Revert<'a>>>> {
        let moved_inline_tests = self.moved_inline_tests();
        let is_moved = |text: &str| moved_inline_tests.contains(&without_spaces(text));
        let is_file_move = |from: &Revert, to: &Revert| {
            from.change.is_deleted() && to.change.is_new() && file_name(from.path()) == file_name(to.path())
        };
        let mut has_moves = !moved_inline_tests.is_empty();
        let mut adjusted = Vec::new();
        for revert in reverts {
            if revert.reason == HeldReason::InlineTests {
                adjusted.extend(self.revert_inline_tests(revert.change, &is_moved)?);
            } else if let Some(from) = reverts.iter().find(|from| is_file_move(from, revert)) {
                has_moves = true;
                adjusted.push(Revert { original: from.original, ..revert.clone() });
            } else if !reverts.iter().any(|to| is_file_move(revert, to)) {
                adjusted.push(revert.clone());
            }
        }
        Ok(has_moves.then_some(adjusted))
    }

    /// The text, without spaces, of each inline test that has left one file and appeared in another.
    fn moved_inline_tests(&self) -> HashSet<String> {
        let mut removed = HashSet::new();
        let mut added = HashSet::new();
        for change in self.changes.iter().filter(|change| ecosystem::is_code(&change.path)) {
            let before = inline_test_texts(&change.path, change.before());
            let after = inline_test_texts(&change.path, change.after());
            removed.extend(before.difference(&after).cloned());
            added.extend(after.difference(&before).cloned());
        }
        &removed & &added
    }

    /// The opposite of `revert`: an edit that gives the baseline the change's version of a held file.
    pub fn apply_to_baseline(&self, revert: &Revert) -> Result<TreeEdit> {
        let change = revert.change;
        let entry = if revert.reason == HeldReason::InlineTests {
            self.store_version(change, &with_tests_of(&change.path, change.before(), change.after(), &|_| false))?
        } else {
            change.new
        };
        Ok((change.exact_path.clone(), entry))
    }

    /// Stores `text` as another version of the changed file. A new file with nothing left in it is removed.
    fn store_version(&self, change: &FileChange, text: &str) -> Result<Option<Entry>> {
        if text.is_empty() && change.is_new() {
            return Ok(None);
        }
        let file = change.old.or(change.new).filter(|entry| entry.is_file());
        Ok(Some(Entry::file(self.store.write(text.as_bytes())?, file.map_or(0o644, Entry::permissions))))
    }
}

fn inline_test_texts(path: &str, source: &str) -> HashSet<String> {
    if !may_have_tests(path, source) {
        return HashSet::new();
    }
    TestOutline::new(path, source).tests.iter().map(|test| without_spaces(test.text(source))).collect()
}

fn is_only_reformatted(change: &FileChange) -> bool {
    let may_have_grammar = ecosystem::is_code(&change.path) || change.path.ends_with(".json");
    may_have_grammar
        && change.old.is_some_and(Entry::is_file)
        && change.new.is_some_and(Entry::is_file)
        && syntax::is_same_code(&change.path, change.before(), change.after())
}

/// Whether the file is new and the proof names it, so that the proof could not start without it.
fn names_new_file(trace: &Trace, change: &FileChange) -> bool {
    let names_file = |argument: &String| {
        // `./tests/test_a.py::test_b` names a path, and `tests.test_a` a module.
        let target = argument.split("::").next().unwrap_or(argument).trim_start_matches("./");
        let is_path = change.path == target || change.path.ends_with(&format!("/{target}"));
        is_path || (!target.contains('/') && mentions_stem(target, &change.path))
    };
    change.is_new() && trace.arguments.iter().any(names_file)
}
