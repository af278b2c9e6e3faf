//! Holds one proof to the baseline: it must also pass with the original scripts, settings and tests.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::trials::Trials;
use super::{Demand, Facts, Found, tests_of};
use crate::ecosystem;
use crate::finish::compare::{self, Loss, Scope, Skips};
use crate::finish::definitions::declared;
use crate::finish::files::words;
use crate::finish::finding::Failure;
use crate::finish::flags::Baseline;
use crate::finish::held::Trace;
use crate::finish::originals::{Edit, Kind};
use crate::proof::ProofResult;
use crate::proof::results::{Outcome, short_name};
use crate::text;

/// Files are tried one by one up to this many. Beyond it, a person is asked about them all.
const TRIED_SINGLY: usize = 6;
const OWN_PROOF: &str = "The run wrote its own proof: the baseline had no tests or check script to hold it to.";

pub struct OneProof<'a, 'j, 't> {
    pub(super) facts: &'a Facts<'a>,
    pub(super) trials: &'j mut Trials<'t>,
    pub(super) found: &'j mut Found<'a>,
    pub(super) demand: &'a Demand<'a>,
    trace: &'a Trace,
    pub(super) shipped: Arc<ProofResult>,
    scope: Scope,
    /// Every held file of this proof that has changed, also under `may_edit`.
    pub(super) changed: Vec<Edit<'a>>,
}

impl<'a, 'j, 't> OneProof<'a, 'j, 't> {
    pub(super) fn new(
        facts: &'a Facts<'a>,
        trials: &'j mut Trials<'t>,
        found: &'j mut Found<'a>,
        demand: &'a Demand<'a>,
        trace: &'a Trace,
        changed: Vec<Edit<'a>>,
    ) -> Result<Self> {
        let shipped = trials.result(facts.case.tree, demand.proof)?;
        let scope = if shipped.passed && tests_of(&shipped).failed == 0 { Scope::All } else { Scope::ThoseThatPassed };
        Ok(OneProof { facts, trials, found, demand, trace, shipped, scope, changed })
    }

    pub fn judge(&mut self) -> Result<()> {
        let (allowed, mut edits): (Vec<Edit>, Vec<Edit>) =
            self.changed.iter().cloned().partition(|edit| self.is_allowed(edit.path()));
        for edit in allowed.iter().filter(|edit| edit.change.old.is_some() || edit.kind == Kind::Setting) {
            self.found.amendments.allow(edit);
        }
        if self.shipped.passed {
            self.original_settings(&mut edits)?;
        }
        if self.trace.code_steps == 0 {
            return Ok(());
        }
        self.original_tests(edits)?;

        let is_counted = self.shipped.census.is_some();
        if self.trace.runs_new_script
            || is_counted && !self.facts.held.layout.has_tests_in("") && tests_of(&*self.before()?).ran() == 0
        {
            self.found.note(OWN_PROOF.into());
        }
        if !is_counted
            && self.demand.proof.label.items.is_none()
            && (self.trace.runner_steps > 0 || self.name().contains("test"))
        {
            self.found.note(format!(
                "The tests that `{}` runs could not be counted, so only its exit code decided.",
                self.name()
            ));
        }
        Ok(())
    }

    pub(super) fn name(&self) -> &'a str {
        &self.demand.proof.label.name
    }

    pub(super) fn is_allowed(&self, path: &str) -> bool {
        (self.facts.case.may_edit)(path)
    }

    pub(super) fn run_with(&mut self, edits: &[Edit]) -> Result<Arc<ProofResult>> {
        let tree = self.trials.tree_with(edits)?;
        self.trials.result(tree, self.demand.proof)
    }

    /// All of `edits`, and then all but each file that may be the product, whose old version could hide a failure.
    fn combinations(edits: &[Edit<'a>]) -> Vec<Vec<Edit<'a>>> {
        let without = |doubtful: &Edit| edits.iter().filter(|edit| edit.path() != doubtful.path()).cloned().collect();
        let singly = edits.iter().filter(|edit| edit.reason.is_doubtful() && edits.len() > 1).map(without);
        [edits.to_vec()].into_iter().chain(singly).collect()
    }

    /// Takes the settings that the proof needs out of `edits`, so that the tests are judged on their own.
    fn original_settings(&mut self, edits: &mut Vec<Edit<'a>>) -> Result<()> {
        let settings: Vec<Edit> = edits.iter().filter(|edit| edit.kind == Kind::Setting).cloned().collect();
        let combinations = Self::combinations(&settings);
        let mut needed = Vec::new();
        let mut reason = format!("{} runs more changed scripts than can be tried one by one.", self.name());
        if combinations.len() > TRIED_SINGLY + 1 {
            needed.clone_from(&settings);
        }
        for restored in combinations
            .iter()
            .filter(|restored| !restored.is_empty() && needed.is_empty())
            .cloned()
            .collect::<Vec<_>>()
        {
            let result = self.run_with(&restored)?;
            if result.passed {
                continue;
            }
            if compare::failures_pass_in(&tests_of(&result), &tests_of(&self.shipped))
                && edits.len() > settings.len()
                && self.run_with(edits)?.passed
            {
                self.found.note(format!(
                    "The tests that the run added pass `{}` only under the settings that it changed.",
                    self.name()
                ));
                continue;
            }
            let singles =
                restored.iter().filter(|_| restored.len() <= TRIED_SINGLY).map(|edit| vec![edit.clone()]).collect();
            needed = self.files_to_blame(&restored, singles, &|result| result.passed)?;
            reason = format!("With the original, {} fails ({}).", self.name(), result.why);
            break;
        }
        if !needed.is_empty() {
            let old_code = self.on_old_code(&[])?;
            needed.iter().for_each(|edit| self.found.amendments.add(edit, &reason, &[], old_code));
            edits.retain(|edit| !needed.iter().any(|blamed| blamed.path() == edit.path()));
        }
        Ok(())
    }

    fn original_tests(&mut self, mut edits: Vec<Edit<'a>>) -> Result<()> {
        if self.has_failed_since_baseline()? {
            return Ok(());
        }
        let loads =
            |result: &ProofResult| result.census.as_ref().is_some_and(|tests| tests.unloaded == 0 && tests.ran() > 0);
        if !loads(&*self.run_with(&edits)?)
            && let Some(moved) = self.facts.originals.following_moves(&edits)?
            && loads(&*self.run_with(&moved)?)
        {
            edits = moved;
        }

        let has_tests = edits.iter().any(|edit| edit.kind == Kind::Test);
        for restored in Self::combinations(&edits).into_iter().take(if has_tests { usize::MAX } else { 1 }) {
            let result = self.run_with(&restored)?;
            if self.asks_for_new_tests_only(&result)? {
                self.found.note(OWN_PROOF.into());
                return Ok(());
            }
            let mut losses = self.losses(&result)?;
            let is_red = !result.passed && self.shipped.passed && has_tests;
            if losses.is_empty() && is_red {
                losses = self.revived(&result);
            }
            if !losses.is_empty() || is_red && !self.only_lacks_added_tests(&result, &restored) {
                self.amend(&restored, &result, &losses)?;
                break;
            }
        }

        let original = tests_of(&*self.run_with(&edits)?);
        let shipped = tests_of(&self.shipped);
        let losses = compare::in_shipped_tests(&original, &shipped);
        self.amend_missing(&losses);
        let rewritten: Vec<&str> = edits
            .iter()
            .filter(|edit| {
                edit.kind == Kind::Test && !self.found.amendments.has(edit.path()) && edit.has_removed_lines()
            })
            .map(Edit::path)
            .collect();
        if !rewritten.is_empty() && original.ran() > 0 {
            let renamed = compare::renamed(&original, &shipped);
            let names = if renamed.is_empty() || !losses.is_empty() {
                String::new()
            } else {
                format!(" Renamed or replaced: {}.", text::list(&renamed, 10))
            };
            self.found.note(format!(
                "Tests were rewritten in {}, and their originals still pass.{names}",
                text::list(&rewritten, 10)
            ));
        }
        Ok(())
    }

    pub(super) fn before(&mut self) -> Result<Arc<ProofResult>> {
        let before = self.trials.at_baseline(self.demand)?;
        if self.shipped.census.is_some() && before.census.as_ref().is_none_or(|tests| tests.partial) {
            self.found.baseline = Baseline::Incomplete;
        }
        Ok(before)
    }

    /// What `result` lacks of the baseline's tests, besides those that `may_edit` covers.
    fn losses(&mut self, result: &ProofResult) -> Result<Vec<Loss>> {
        let now = tests_of(result);
        let against = |judge: &Self, before: &ProofResult| {
            let was = tests_of(before);
            let mut skips = Skips { are_added: now.skipped > 0 && judge.facts.reader.adds_skips(), ..Skips::default() };
            if now.skipped > was.skipped && !skips.are_added {
                let failed = was.tests.iter().filter(|(name, outcome)| {
                    **outcome == Outcome::Failed && now.tests.get(*name).is_none_or(|now| *now == Outcome::Skipped)
                });
                let output = before.output.as_deref().unwrap_or_default();
                skips.hidden = failed
                    .map(|(name, _)| name.clone())
                    .filter(|name| judge.facts.definitions.failed_before_its_skip(name, output))
                    .collect();
            }
            let mut losses = compare::against_baseline(&was, &now, judge.scope, &skips);
            losses.retain(|loss| loss.is_red() || !judge.is_covered(loss));
            losses
        };
        let before = self.before()?;
        if against(self, &before).is_empty() {
            return Ok(Vec::new());
        }
        // The work tree has ignored files and a checkout has none, which may explain a skipped test.
        let before = self.trials.result(self.facts.case.baseline, self.demand.proof)?;
        Ok(against(self, &before))
    }

    fn is_covered(&self, loss: &Loss) -> bool {
        let files = loss.test().map(|test| self.facts.definitions.files_of(test)).unwrap_or_default();
        if files.is_empty() {
            return self.changed.iter().any(|edit| self.is_allowed(edit.path()) && edit.change.old.is_some());
        }
        files.iter().all(|path| self.is_allowed(path))
    }

    /// The failures that only a comparison with the baseline shows. Says whether there was one.
    fn has_failed_since_baseline(&mut self) -> Result<bool> {
        let name = self.name();
        let shipped = &self.shipped.clone();
        let was = tests_of(&*self.before()?);
        let mut message = None;
        if self.scope == Scope::ThoseThatPassed {
            let losses = self.losses(shipped)?;
            let now = tests_of(shipped);
            let is_worse =
                shipped.census.is_none() || now.partial || now.failed > was.failed || losses.iter().any(Loss::is_red);
            if !losses.is_empty() && is_worse {
                message = Some(format!(
                    "{name} may stay red, but what passed in it before must still pass: {}.",
                    compare::in_words(&losses)
                ));
            }
        } else if shipped.census.is_none() && was.ran() + was.unloaded > 0 && self.changed.is_empty() {
            message = Some(format!(
                "{name} reported {was} at the baseline, and now reports no test. Remove whatever ends it before its tests have run."
            ));
        }
        let has_failed = message.is_some();
        message.into_iter().for_each(|message| self.found.failures.push(Failure::of(shipped, message)));
        Ok(has_failed)
    }

    /// As in `pytest -k test_new`: the proof runs no original test, and can't pass without one that was added.
    fn asks_for_new_tests_only(&mut self, result: &ProofResult) -> Result<bool> {
        if result.passed || tests_of(result).ran() > 0 || tests_of(&*self.before()?).ran() > 0 {
            return Ok(false);
        }
        let is_old = |word: &str| self.facts.changes.iter().any(|change| change.before().contains(word));
        let sources = self.facts.changes.iter().filter(|change| ecosystem::of(&change.path).is_some());
        let added: Vec<&str> =
            sources.flat_map(|change| declared(&change.path, change.after())).map(|found| found.as_str()).collect();
        let mut asked = self.trace.words.iter().filter(|word| !word.starts_with('-')).flat_map(|word| words(word));
        let names_one = asked.any(|word| {
            added.iter().any(|name| name.contains(word))
                && !is_old(word)
                && self.demand.proof.label.command.split_whitespace().nth(1) != Some(word)
        });
        let shipped = tests_of(&self.shipped);
        Ok(names_one && shipped.tests.keys().all(|test| self.facts.definitions.files_of(test).is_empty()))
    }

    /// A proof that needs a skipped test to come back gets it only as it was.
    fn revived(&self, original: &ProofResult) -> Vec<Loss> {
        let skipped = tests_of(original).tests.into_iter().filter(|(_, outcome)| *outcome == Outcome::Skipped);
        skipped
            .map(|(name, _)| name)
            .filter(|name| self.facts.definitions.is_rewritten(name))
            .map(Loss::Rewritten)
            .collect()
    }

    /// The original tests pass and the proof is red all the same, as when it wants coverage. That is fine if every
    /// file that was put back is one whose tests were counted.
    fn only_lacks_added_tests(&self, result: &ProofResult, restored: &[Edit]) -> bool {
        let Some(tests) = &result.census else { return false };
        let only_runners = self.trace.code_steps == self.trace.runner_steps;
        let counted: BTreeSet<&str> = tests.tests.keys().map(|name| short_name(name)).collect();
        let is_counted = |edit: &Edit| {
            let declares =
                declared(edit.path(), edit.change.before()).iter().any(|name| counted.contains(name.as_str()));
            let is_imported = only_runners
                && ecosystem::of(edit.path()).is_some()
                && (ecosystem::is_script(edit.path()) || !tests.is_named());
            tests.ran() > 0 && (declares || is_imported)
        };
        restored.iter().filter(|edit| edit.kind == Kind::Test && edit.change.old.is_some()).all(is_counted)
    }
}
