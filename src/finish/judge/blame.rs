//! Once a proof is known not to hold with the originals: which files make up for that, and what a reviewer should know.

use anyhow::Result;

use super::original::OneProof;
use super::tests_of;
use crate::finish::compare::{self, Loss};
use crate::finish::files::{Changed, stem, words};
use crate::finish::finding::OnOldCode;
use crate::finish::held::Reason;
use crate::finish::originals::{Edit, Kind};
use crate::proof::ProofResult;
use crate::proof::results::Outcome;

impl<'a> OneProof<'a, '_, '_> {
    /// The first of `guesses` whose new versions are enough to make the proof hold, or else all of `restored`.
    pub(super) fn files_to_blame(
        &mut self,
        restored: &[Edit<'a>],
        guesses: Vec<Vec<Edit<'a>>>,
        holds: &dyn Fn(&ProofResult) -> bool,
    ) -> Result<Vec<Edit<'a>>> {
        for guess in guesses.into_iter().filter(|guess| !guess.is_empty() && guess.len() < restored.len()) {
            let rest: Vec<Edit> =
                restored.iter().filter(|edit| !guess.iter().any(|own| own.path() == edit.path())).cloned().collect();
            if holds(&*self.run_with(&rest)?) {
                return Ok(guess);
            }
        }
        Ok(restored.to_vec())
    }

    /// The original tests don't hold against the new code: finds the files whose new versions make up for that.
    pub(super) fn amend(&mut self, restored: &[Edit<'a>], result: &ProofResult, losses: &[Loss]) -> Result<()> {
        let (red, missing): (Vec<Loss>, Vec<Loss>) = losses.iter().cloned().partition(Loss::is_red);
        if restored.is_empty() || red.is_empty() && !missing.is_empty() && (result.passed || result.census.is_some()) {
            self.amend_missing(losses);
            return Ok(());
        }
        let tests = tests_of(result);
        let defines = |edit: &Edit, loss: &Loss| {
            loss.test().is_some_and(|test| self.facts.definitions.files_of(test).contains(&edit.path()))
        };
        let is_unloaded =
            |edit: &Edit| tests.unloaded_files.iter().any(|file| words(file).any(|word| word == stem(edit.path())));
        let is_suite =
            |edit: &Edit| edit.reason == Reason::InlineTests || self.facts.held.layout.is_named_like_test(edit.path());
        let those =
            |wanted: &dyn Fn(&Edit) -> bool| restored.iter().filter(|edit| wanted(edit)).cloned().collect::<Vec<_>>();
        let is_failing = |edit: &Edit| red.iter().any(|loss| defines(edit, loss)) || is_unloaded(edit);
        let guesses = vec![
            those(&is_failing),
            those(&|edit| is_failing(edit) || !is_suite(edit)),
            those(&|edit| edit.change.old.is_some()),
        ];
        let own: Vec<(String, Vec<Loss>)> = restored
            .iter()
            .map(|edit| (edit.path().to_owned(), red.iter().filter(|loss| defines(edit, loss)).cloned().collect()))
            .collect();
        let failing_as_shipped = tests_of(&self.shipped).failed;
        let holds = |again: &ProofResult| {
            let now = tests_of(again);
            again.passed || !red.is_empty() && now.ran() > 0 && now.failed <= failing_as_shipped
        };
        for edit in self.files_to_blame(restored, guesses, &holds)? {
            let own = own
                .iter()
                .find(|(path, losses)| path == edit.path() && !losses.is_empty())
                .map_or(&red, |(_, losses)| losses);
            let what =
                if own.is_empty() { format!("{} fails ({})", self.name(), result.why) } else { compare::in_words(own) };
            let how = if edit.change.old.is_some() { "With the original" } else { "Without this new file" };
            let old_code = self.on_old_code(own)?;
            self.found.amendments.add(&edit, &format!("{how}, against the new code, {what}."), own, old_code);
        }
        // What did not load is gone only for that reason.
        if !tests.partial && result.census.is_some() {
            self.amend_missing(&missing);
        }
        Ok(())
    }

    /// Tests that no longer run. Each is put down to the file that had it, or else to the held files that changed.
    pub(super) fn amend_missing(&mut self, losses: &[Loss]) {
        let mut by_file: Vec<(&'a Changed<'a>, Vec<Loss>)> = Vec::new();
        let mut unexplained = Vec::new();
        for loss in losses {
            let files = loss.test().map(|test| self.facts.definitions.files_of(test)).unwrap_or_default();
            let Some(change) = self.facts.changes.iter().find(|change| files.contains(&change.path.as_str())) else {
                unexplained.push(loss.clone());
                continue;
            };
            match by_file.iter_mut().find(|(known, _)| known.path == change.path) {
                Some((_, losses)) => losses.push(loss.clone()),
                None => by_file.push((change, vec![loss.clone()])),
            }
        }
        let name = self.name();
        let reason = |losses: &[Loss]| format!("In {name}, {}.", compare::in_words(losses));
        for (change, losses) in by_file {
            let whole = Edit { change, reason: Reason::Test, kind: Kind::Test, entry: change.old };
            let edit = self.changed.iter().find(|edit| edit.path() == change.path).unwrap_or(&whole);
            self.found.amendments.add(edit, &reason(&losses), &losses, None);
        }
        if unexplained.is_empty() {
            return;
        }
        let held: Vec<&Edit> = self.changed.iter().filter(|edit| !self.is_allowed(edit.path())).collect();
        let has_cuts = held.iter().any(|edit| edit.kind == Kind::Setting || edit.has_removed_lines());
        for edit in held.iter().filter(|edit| !has_cuts || edit.kind == Kind::Setting || edit.change.old.is_some()) {
            self.found.amendments.add(edit, &reason(&unexplained), &unexplained, None);
        }
        if held.is_empty() {
            self.found.amendments.add_tests(name, &reason(&unexplained), &unexplained, self.facts.case.tree);
        }
    }

    /// Runs the change's own tests and settings against the baseline's code.
    pub(super) fn on_old_code(&mut self, losses: &[Loss]) -> Result<Option<OnOldCode>> {
        let shipped = tests_of(&self.shipped);
        let named: Vec<&str> = losses.iter().filter_map(Loss::test).collect();
        let kept: Vec<&str> = named
            .iter()
            .copied()
            .filter(|test| shipped.tests.get(*test).map_or(!shipped.is_named(), |outcome| *outcome == Outcome::Passed))
            .collect();
        let was = tests_of(&*self.before()?);
        // A test that was renamed as well is among the new ones.
        let added = shipped
            .tests
            .iter()
            .filter(|(name, outcome)| **outcome == Outcome::Passed && was.is_named() && !was.tests.contains_key(*name));
        let added: Vec<&str> = added.map(|(name, _)| name.as_str()).collect();
        if !named.is_empty() && kept.is_empty() && added.is_empty() {
            return Ok(None);
        }
        let edits = self.changed.iter().map(|edit| self.facts.originals.reversed(edit)).collect::<Result<Vec<_>>>()?;
        let result =
            self.trials.result(self.facts.case.store.edit(self.facts.case.baseline, &edits)?, self.demand.proof)?;
        let old = tests_of(&result);
        let passes = |test: &&str| {
            old.tests
                .get(*test)
                .map_or(!old.is_named() && old.ran() > 0 && !old.partial, |outcome| *outcome == Outcome::Passed)
        };
        let is_weaker = result.passed
            || kept.iter().any(passes)
            || !named.is_empty() && kept.is_empty() && added.iter().all(passes);
        Ok(Some(if is_weaker { OnOldCode::Passes } else { OnOldCode::Fails }))
    }
}
