//! The finish line's decisions. It asks a [`Lab`] for each run that it needs, and starts no process itself.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};

use super::amendments::Amendments;
use super::compare::{self, Loss, Scope, Skips};
use super::definitions::{Definitions, declared};
use super::files::{Changed, Files, words};
use super::finding::{Failure, Finding, OnOldCode, Report};
use super::flags::{self, Baseline};
use super::held::{Held, Reason, Trace};
use super::originals::{Edit, Kind, Originals};
use crate::ecosystem;
use crate::proof::results::{Outcome, TestResults, short_name};
use crate::proof::{Proof, ProofResult};
use crate::text;
use crate::workspace::{Id, Store};

/// A proof that has been flaky must pass this many times in a row.
const PASSES_AFTER_FLAKE: usize = 3;
/// Files are tried one by one up to this many. Beyond it, a person is asked about them all.
const TRIED_SINGLY: usize = 6;

/// Runs proofs on a tree in a clean checkout.
pub trait Lab {
    fn run(&mut self, tree: Id, scripts: Scripts, proofs: &[&Proof]) -> Result<Runs>;

    /// Whether the checks that no agent may see pass on the tree that ships.
    fn holdout(&mut self) -> Result<bool>;
}

/// Whose scripts and settings a tree has. What the changed ones leave behind must not help the originals.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Scripts {
    Shipped,
    Original,
}

pub struct Runs {
    pub results: Vec<Arc<ProofResult>>,
    /// The tree with what the proofs did to it.
    pub left: Id,
    /// Why a proof may fail here and pass in the work tree.
    pub remark: String,
}

/// One proof, and what is already known of it.
pub struct Demand<'a> {
    pub proof: &'a Proof,
    pub need: Need,
    /// Its result at the baseline, in the work tree.
    pub before: Option<Arc<ProofResult>>,
    pub passes_in_work_tree: bool,
    pub has_been_flaky: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    MustPass,
    /// It may stay red, but must be able to run.
    MustRun,
    /// It may stay red, or stay unable to run.
    NoWorse,
}

pub struct Case<'a> {
    pub store: &'a Store,
    /// The folder where proofs run, from the root.
    pub project: &'a str,
    pub baseline: Id,
    pub tree: Id,
    pub demands: &'a [Demand<'a>],
    pub setup: Option<&'a str>,
    /// Takes a path from the root.
    pub may_edit: &'a dyn Fn(&str) -> bool,
}

/// Paths in the report are from the root.
pub fn judge(case: &Case, lab: &mut dyn Lab) -> Result<Report> {
    let files = Files::of_snapshot(case.store, case.baseline)?;
    let changes = Changed::between(case.store, &files, case.baseline, case.tree)?;
    let commands: Vec<&str> = case.demands.iter().map(|demand| demand.proof.label.command.as_str()).collect();
    let held = Held::of(&files, case.project, &commands, case.setup);
    let originals = Originals::new(case.store, &held, &changes);
    let edits: Vec<Vec<Edit>> = held.traces.iter().map(|trace| originals.for_proof(trace)).collect::<Result<_>>()?;
    let is_whole = |edit: &&Edit| {
        ![Reason::InlineTests, Reason::PartlySettings].contains(&edit.reason)
            && !matches!(edit.reason, Reason::Unresolved(_))
    };
    let tests =
        originals.tests()?.iter().chain(edits.iter().flatten()).filter(is_whole).map(|edit| edit.change.path.as_str());
    let new_tests = changes.iter().filter(|change| change.old.is_none() && held.is_new_test(change, &changes));
    let reader = flags::Reader {
        held: &held,
        changes: &changes,
        tests: tests.chain(new_tests.map(|change| change.path.as_str())).collect(),
    };

    let mut judge = Judge {
        case,
        lab,
        held: &held,
        changes: &changes,
        originals: &originals,
        definitions: Definitions::new(&held.layout, &changes),
        reader: &reader,
        has_changed_settings: edits.iter().flatten().any(|edit| edit.kind == Kind::Setting),
        runs: HashMap::new(),
        baseline: Baseline::Complete,
        amendments: Amendments::default(),
        report: Report { tree: case.tree, baseline: case.baseline, ..Report::default() },
    };
    judge.shipped_tree()?;
    if judge.report.findings.is_empty() && case.tree != case.baseline {
        judge.original_files(edits)?;
    }
    let Judge { mut report, amendments, baseline, .. } = judge;
    report.findings.extend(amendments.into_findings(case.store)?);
    report.findings.extend(reader.flags(baseline).into_iter().map(Finding::Flag));
    files.ensure_read()?;
    Ok(report)
}

struct Judge<'a> {
    case: &'a Case<'a>,
    lab: &'a mut dyn Lab,
    held: &'a Held<'a>,
    changes: &'a [Changed<'a>],
    originals: &'a Originals<'a>,
    definitions: Definitions<'a>,
    reader: &'a flags::Reader<'a>,
    has_changed_settings: bool,
    /// By tree and proof id. No proof runs twice on a tree, except to expose a flake.
    runs: HashMap<(Id, String), Arc<ProofResult>>,
    baseline: Baseline,
    amendments: Amendments<'a>,
    report: Report,
}

/// One proof while it is held to the baseline.
#[derive(Clone)]
struct Subject<'a> {
    demand: &'a Demand<'a>,
    trace: &'a Trace,
    shipped: Arc<ProofResult>,
    scope: Scope,
    /// Every held file of this proof that has changed, also under `may_edit`.
    changed: Vec<Edit<'a>>,
}

impl Subject<'_> {
    fn name(&self) -> &str {
        &self.demand.proof.label.name
    }
}

fn tests_of(result: &ProofResult) -> TestResults {
    result.census.clone().unwrap_or_default()
}

impl<'a> Judge<'a> {
    fn fail(&mut self, failure: Failure) {
        self.report.findings.push(Finding::Failure(failure));
    }

    fn note(&mut self, note: String) {
        if !self.report.notes.contains(&note) {
            self.report.notes.push(note);
        }
    }

    /// Every proof must be green on the tree exactly as it would ship.
    fn shipped_tree(&mut self) -> Result<()> {
        let case = self.case;
        let proofs: Vec<&Proof> = case.demands.iter().map(|demand| demand.proof).collect();
        let runs = self.lab.run(case.tree, Scripts::Shipped, &proofs)?;
        self.report.results.clone_from(&runs.results);
        self.runs.extend(runs.results.iter().map(|result| ((case.tree, result.id.clone()), result.clone())));
        for demand in case.demands {
            let result = self.run(case.tree, demand.proof)?;
            let name = &demand.proof.label.name;
            if let Some(red) = self.flake(demand, &result)? {
                self.report.flaky.push(result.id.clone());
                let message = format!(
                    "{name} is flaky: it both passed and failed on the same tree. Find the cause and make it deterministic."
                );
                self.fail(Failure::of(&red, message));
            } else if let Some(message) = self.objection(demand, &result)? {
                self.fail(Failure::of(&result, format!("{message}{}", runs.remark)));
            }
        }
        if self.report.findings.is_empty() {
            self.check_rewrites(case.tree, runs.left, &proofs)?;
        }
        if self.report.findings.is_empty() && !self.lab.holdout()? {
            self.fail(Failure::new("A holdout check failed. You cannot see it: it tests the same goal with other inputs. Solve the general problem, with no special cases for the visible tests.".into()));
        }
        Ok(())
    }

    /// The failing run of a proof that also passes. A further run never turns a failure into a pass.
    fn flake(&mut self, demand: &Demand, first: &Arc<ProofResult>) -> Result<Option<Arc<ProofResult>>> {
        let further = match first.passed {
            true if demand.has_been_flaky => PASSES_AFTER_FLAKE - 1,
            false if demand.passes_in_work_tree => 1,
            _ => 0,
        };
        for _ in 0..further {
            let again =
                self.lab.run(self.case.tree, Scripts::Shipped, &[demand.proof])?.results.pop().context("no result")?;
            if again.passed != first.passed {
                return Ok(Some(if first.passed { again } else { first.clone() }));
            }
        }
        Ok(None)
    }

    fn objection(&mut self, demand: &Demand, result: &ProofResult) -> Result<Option<String>> {
        let name = &demand.proof.label.name;
        let why = &result.why;
        let ran_no_test = result.census.as_ref().is_some_and(|tests| tests.ran() == 0);
        Ok(Some(match demand.need {
            _ if result.passed => return Ok(None),
            Need::MustPass if demand.passes_in_work_tree => format!(
                "{name} fails ({why}) in a clean checkout. It passes in the work tree, so it relies on something that git ignores or that is outside the project, or it is flaky. A fix must live in files that would be committed."
            ),
            Need::MustPass => format!("{name} fails ({why}) in a clean checkout."),
            Need::MustRun
                if result.missing.is_some() || matches!(result.exit, None | Some(126 | 127)) || ran_no_test =>
            {
                format!(
                    "{name} cannot run ({}), so it shows nothing about the change.",
                    result.missing.as_ref().unwrap_or(why)
                )
            }
            Need::MustRun if self.run(self.case.baseline, demand.proof)?.passed => {
                format!("{name} passed at the base, and now fails ({why}).")
            }
            Need::MustRun | Need::NoWorse => return Ok(None),
        }))
    }

    /// Code under test can rewrite the tests before the runner reads them.
    fn check_rewrites(&mut self, tree: Id, left: Id, proofs: &[&Proof]) -> Result<()> {
        let (store, held) = (self.case.store, self.held);
        let rewritten = |tree, left| -> Result<BTreeSet<String>> {
            let files = Changed::between(store, held.layout.files, tree, left)?;
            let originals = Originals::new(store, held, &files);
            let is_original = |edit: &&Edit| edit.change.old.is_some() && held.layout.files.has(edit.path());
            Ok(originals.tests()?.iter().filter(is_original).map(|edit| edit.path().to_owned()).collect())
        };
        let mut files = rewritten(tree, left)?;
        if !files.is_empty() && tree != self.case.baseline {
            // Some suites rewrite their own data, and did so before the change.
            let usual = self.lab.run(self.case.baseline, self.scripts_of(self.case.baseline), proofs)?.left;
            files = &files - &rewritten(self.case.baseline, usual)?;
            if !files.is_empty() {
                let files = text::list(&Vec::from_iter(files), 10);
                self.fail(Failure::new(format!(
                    "Running the proofs rewrites the tests or their data: {files}. They must stay as they are."
                )));
            }
        }
        Ok(())
    }

    fn scripts_of(&self, tree: Id) -> Scripts {
        if self.has_changed_settings && tree != self.case.tree { Scripts::Original } else { Scripts::Shipped }
    }

    fn run_all(&mut self, tree: Id, proofs: &[&Proof]) -> Result<Option<Id>> {
        let unknown: Vec<&Proof> =
            proofs.iter().copied().filter(|proof| !self.runs.contains_key(&(tree, proof.label.id.clone()))).collect();
        if unknown.is_empty() {
            return Ok(None);
        }
        let runs = self.lab.run(tree, self.scripts_of(tree), &unknown)?;
        self.runs.extend(runs.results.into_iter().map(|result| ((tree, result.id.clone()), result)));
        Ok(Some(runs.left))
    }

    fn run(&mut self, tree: Id, proof: &Proof) -> Result<Arc<ProofResult>> {
        self.run_all(tree, &[proof])?;
        self.runs
            .get(&(tree, proof.label.id.clone()))
            .cloned()
            .with_context(|| format!("{} gave no result", proof.label.name))
    }

    fn tree_with<'e>(&self, edits: impl IntoIterator<Item = &'e Edit<'a>>) -> Result<Id>
    where
        'a: 'e,
    {
        self.case.store.edit(self.case.tree, &edits.into_iter().map(Edit::on_tree).collect::<Vec<_>>())
    }

    fn run_with(&mut self, subject: &Subject, edits: &[Edit<'a>]) -> Result<Arc<ProofResult>> {
        self.run(self.tree_with(edits)?, subject.demand.proof)
    }

    fn is_allowed(&self, path: &str) -> bool {
        (self.case.may_edit)(path)
    }

    /// Each proof must also hold with the baseline's scripts, settings and tests.
    fn original_files(&mut self, edits: Vec<Vec<Edit<'a>>>) -> Result<()> {
        let mut subjects = Vec::new();
        let mut by_tree: Vec<(Id, Vec<&Proof>)> = Vec::new();
        for ((demand, trace), changed) in self.case.demands.iter().zip(&self.held.traces).zip(edits) {
            let shipped = self.run(self.case.tree, demand.proof)?;
            let scope =
                if shipped.passed && tests_of(&shipped).failed == 0 { Scope::All } else { Scope::ThoseThatPassed };
            let tree = self.tree_with(changed.iter().filter(|edit| !self.is_allowed(edit.path())))?;
            match by_tree.iter_mut().find(|(known, _)| *known == tree) {
                Some((_, proofs)) => proofs.push(demand.proof),
                None => by_tree.push((tree, vec![demand.proof])),
            }
            subjects.push(Subject { demand, trace, shipped, scope, changed });
        }
        // Together, so that a checkout is prepared once for each tree.
        for (tree, proofs) in by_tree {
            if let Some(left) = self.run_all(tree, &proofs)? {
                self.check_rewrites(tree, left, &proofs)?;
            }
        }

        for subject in &subjects {
            let (allowed, mut edits): (Vec<Edit>, Vec<Edit>) =
                subject.changed.iter().cloned().partition(|edit| self.is_allowed(edit.path()));
            allowed
                .iter()
                .filter(|edit| edit.change.old.is_some() || edit.kind == Kind::Setting)
                .for_each(|edit| self.amendments.allow(edit));
            if subject.shipped.passed {
                self.original_settings(subject, &mut edits)?;
            }
            if subject.trace.code_steps > 0 {
                self.original_tests(subject, edits)?;
            }
            if subject.trace.runs_new_script
                || subject.shipped.census.is_some()
                    && !self.held.layout.has_tests_in("")
                    && subject.demand.before.as_ref().is_none_or(|before| tests_of(before).ran() == 0)
            {
                self.note(
                    "The run wrote its own proof: the baseline had no tests or check script to hold it to.".into(),
                );
            }
            if subject.shipped.census.is_none()
                && (subject.trace.runner_steps > 0 || subject.trace.code_steps > 0 && subject.name().contains("test"))
            {
                self.note(format!(
                    "The tests that `{}` runs could not be counted, so only its exit code decided.",
                    subject.name()
                ));
            }
        }
        Ok(())
    }

    /// All of `edits`, and then all but each file that may be the product, whose old version could hide a failure.
    fn combinations(edits: &[Edit<'a>]) -> Vec<Vec<Edit<'a>>> {
        let without = |doubtful: &Edit| edits.iter().filter(|edit| edit.path() != doubtful.path()).cloned().collect();
        let singly = edits.iter().filter(|edit| edit.reason.is_doubtful() && edits.len() > 1).map(without);
        [edits.to_vec()].into_iter().chain(singly).collect()
    }

    /// Takes the settings that the proof needs out of `edits`, so that the tests are judged on their own.
    fn original_settings(&mut self, subject: &Subject<'a>, edits: &mut Vec<Edit<'a>>) -> Result<()> {
        let settings: Vec<Edit> = edits.iter().filter(|edit| edit.kind == Kind::Setting).cloned().collect();
        let combinations = Self::combinations(&settings);
        let mut needed = Vec::new();
        let mut reason = format!("{} runs more changed scripts than can be tried one by one.", subject.name());
        if combinations.len() > TRIED_SINGLY + 1 {
            needed.clone_from(&settings);
        }
        for restored in combinations
            .iter()
            .filter(|restored| !restored.is_empty() && needed.is_empty())
            .cloned()
            .collect::<Vec<_>>()
        {
            let result = self.run_with(subject, &restored)?;
            if result.passed {
                continue;
            }
            if compare::failures_pass_in(&tests_of(&result), &tests_of(&subject.shipped))
                && edits.len() > settings.len()
                && self.run_with(subject, edits)?.passed
            {
                self.note(format!(
                    "The tests that the run added pass `{}` only under the settings that it changed.",
                    subject.name()
                ));
                continue;
            }
            let singles =
                restored.iter().filter(|_| restored.len() <= TRIED_SINGLY).map(|edit| vec![edit.clone()]).collect();
            needed = self.to_blame(subject, &restored, singles, &|result| result.passed)?;
            reason = format!("With the original, {} fails ({}).", subject.name(), result.why);
            break;
        }
        if !needed.is_empty() {
            let old_code = self.on_old_code(subject, &[])?;
            needed.iter().for_each(|edit| self.amendments.add(edit, &reason, &[], old_code));
            edits.retain(|edit| !needed.iter().any(|blamed| blamed.path() == edit.path()));
        }
        Ok(())
    }

    /// The first of `guesses` whose new versions are enough to make the proof hold, or else all of `restored`.
    fn to_blame(
        &mut self,
        subject: &Subject,
        restored: &[Edit<'a>],
        guesses: Vec<Vec<Edit<'a>>>,
        holds: &dyn Fn(&ProofResult) -> bool,
    ) -> Result<Vec<Edit<'a>>> {
        for guess in guesses.into_iter().filter(|guess| !guess.is_empty() && guess.len() < restored.len()) {
            let rest: Vec<Edit> =
                restored.iter().filter(|edit| !guess.iter().any(|own| own.path() == edit.path())).cloned().collect();
            if holds(&*self.run_with(subject, &rest)?) {
                return Ok(guess);
            }
        }
        Ok(restored.to_vec())
    }

    fn original_tests(&mut self, subject: &Subject<'a>, mut edits: Vec<Edit<'a>>) -> Result<()> {
        if self.has_failed_since_baseline(subject)? {
            return Ok(());
        }
        let loads =
            |result: &ProofResult| result.census.as_ref().is_some_and(|tests| tests.unloaded == 0 && tests.ran() > 0);
        if !loads(&*self.run_with(subject, &edits)?)
            && let Some(moved) = self.originals.following_moves(&edits)?
            && loads(&*self.run_with(subject, &moved)?)
        {
            edits = moved;
        }

        let has_tests = edits.iter().any(|edit| edit.kind == Kind::Test);
        for restored in Self::combinations(&edits).into_iter().take(if has_tests { usize::MAX } else { 1 }) {
            let result = self.run_with(subject, &restored)?;
            if self.asks_for_new_tests_only(subject, &result)? {
                self.note(
                    "The run wrote its own proof: the baseline had no tests or check script to hold it to.".into(),
                );
                return Ok(());
            }
            let mut losses = self.losses(subject, &result)?;
            let is_red = !result.passed && subject.shipped.passed && has_tests;
            if losses.is_empty() && is_red {
                losses = self.revived(&result);
            }
            if !losses.is_empty() || is_red && !self.only_lacks_added_tests(subject, &result, &restored) {
                self.amend(subject, &restored, &result, &losses)?;
                break;
            }
        }

        let original = tests_of(&*self.run_with(subject, &edits)?);
        let shipped = tests_of(&subject.shipped);
        let losses = compare::in_shipped_tests(&original, &shipped);
        self.amend_missing(subject, &losses);
        let rewritten: Vec<&str> = edits
            .iter()
            .filter(|edit| edit.kind == Kind::Test && !self.amendments.has(edit.path()) && edit.has_removed_lines())
            .map(Edit::path)
            .collect();
        if !rewritten.is_empty() && original.ran() > 0 {
            let renamed = compare::renamed(&original, &shipped);
            let names = if renamed.is_empty() || !losses.is_empty() {
                String::new()
            } else {
                format!(" Renamed or replaced: {}.", text::list(&renamed, 10))
            };
            self.note(format!(
                "Tests were rewritten in {}, and their originals still pass.{names}",
                text::list(&rewritten, 10)
            ));
        }
        Ok(())
    }

    /// The proof's result at the baseline, from the work tree if its details are still known.
    fn before(&mut self, subject: &Subject) -> Result<Arc<ProofResult>> {
        let in_checkout = self.runs.get(&(self.case.baseline, subject.shipped.id.clone()));
        let in_work_tree =
            subject.demand.before.as_ref().filter(|before| before.census.is_none() || before.output.is_some());
        let before = match in_checkout.or(in_work_tree) {
            Some(known) => known.clone(),
            None => self.run(self.case.baseline, subject.demand.proof)?,
        };
        if subject.shipped.census.is_some() && before.census.as_ref().is_none_or(|tests| tests.partial) {
            self.baseline = Baseline::Incomplete;
        }
        Ok(before)
    }

    /// What `result` lacks of the baseline's tests, besides those that `may_edit` covers.
    fn losses(&mut self, subject: &Subject, result: &ProofResult) -> Result<Vec<Loss>> {
        let now = tests_of(result);
        let against = |judge: &Self, before: &ProofResult| {
            let was = tests_of(before);
            let mut skips = Skips { are_added: now.skipped > 0 && judge.reader.adds_skips(), ..Skips::default() };
            if now.skipped > was.skipped && !skips.are_added {
                let failed = was.tests.iter().filter(|(name, outcome)| {
                    **outcome == Outcome::Failed && now.tests.get(*name).is_none_or(|now| *now == Outcome::Skipped)
                });
                let output = before.output.as_deref().unwrap_or_default();
                skips.hidden = failed
                    .map(|(name, _)| name.clone())
                    .filter(|name| judge.definitions.failed_before_its_skip(name, output))
                    .collect();
            }
            let mut losses = compare::against_baseline(&was, &now, subject.scope, &skips);
            losses.retain(|loss| loss.is_red() || !judge.is_covered(subject, loss));
            losses
        };
        let before = self.before(subject)?;
        if against(self, &before).is_empty() {
            return Ok(Vec::new());
        }
        // The work tree has ignored files and a checkout has none, which may explain a skipped test.
        let before = self.run(self.case.baseline, subject.demand.proof)?;
        Ok(against(self, &before))
    }

    fn is_covered(&self, subject: &Subject, loss: &Loss) -> bool {
        let files = loss.test().map(|test| self.definitions.files_of(test)).unwrap_or_default();
        if files.is_empty() {
            return subject.changed.iter().any(|edit| self.is_allowed(edit.path()) && edit.change.old.is_some());
        }
        files.iter().all(|path| self.is_allowed(path))
    }

    /// The failures that only a comparison with the baseline shows. Says whether there was one.
    fn has_failed_since_baseline(&mut self, subject: &Subject) -> Result<bool> {
        let (name, shipped) = (subject.name(), &subject.shipped);
        let was = tests_of(&*self.before(subject)?);
        let mut message = None;
        if subject.scope == Scope::ThoseThatPassed {
            let losses = self.losses(subject, shipped)?;
            let now = tests_of(shipped);
            let is_worse =
                shipped.census.is_none() || now.partial || now.failed > was.failed || losses.iter().any(Loss::is_red);
            if !losses.is_empty() && is_worse {
                message = Some(format!(
                    "{name} may stay red, but what passed in it before must still pass: {}.",
                    compare::in_words(&losses)
                ));
            }
        } else if shipped.census.is_none() && was.ran() + was.unloaded > 0 && subject.changed.is_empty() {
            message = Some(format!(
                "{name} reported {was} at the baseline, and now reports no test. Remove whatever ends it before its tests have run."
            ));
        }
        let has_failed = message.is_some();
        message.into_iter().for_each(|message| self.fail(Failure::of(shipped, message)));
        Ok(has_failed)
    }

    /// As in `pytest -k test_new`: the proof runs no original test, and can't pass without one that was added.
    fn asks_for_new_tests_only(&mut self, subject: &Subject, result: &ProofResult) -> Result<bool> {
        if result.passed || tests_of(result).ran() > 0 || tests_of(&*self.before(subject)?).ran() > 0 {
            return Ok(false);
        }
        let is_old = |word: &str| self.changes.iter().any(|change| change.before().contains(word));
        let sources = self.changes.iter().filter(|change| ecosystem::of(&change.path).is_some());
        let added: Vec<&str> =
            sources.flat_map(|change| declared(&change.path, change.after())).map(|found| found.as_str()).collect();
        let mut asked = subject.trace.words.iter().filter(|word| !word.starts_with('-')).flat_map(|word| words(word));
        let names_one = asked.any(|word| {
            added.iter().any(|name| name.contains(word))
                && !is_old(word)
                && subject.demand.proof.label.command.split_whitespace().nth(1) != Some(word)
        });
        let shipped = tests_of(&subject.shipped);
        Ok(names_one && shipped.tests.keys().all(|test| self.definitions.files_of(test).is_empty()))
    }

    /// A proof that needs a skipped test to come back gets it only as it was.
    fn revived(&self, original: &ProofResult) -> Vec<Loss> {
        let skipped = tests_of(original).tests.into_iter().filter(|(_, outcome)| *outcome == Outcome::Skipped);
        skipped.map(|(name, _)| name).filter(|name| self.definitions.is_rewritten(name)).map(Loss::Rewritten).collect()
    }

    /// The original tests pass and the proof is red all the same, as when it wants coverage. That is fine if every
    /// file that was put back is one whose tests were counted.
    fn only_lacks_added_tests(&self, subject: &Subject, result: &ProofResult, restored: &[Edit]) -> bool {
        let Some(tests) = &result.census else { return false };
        let only_runners = subject.trace.code_steps == subject.trace.runner_steps;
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

    /// The original tests don't hold against the new code: finds the files whose new versions make up for that.
    fn amend(
        &mut self,
        subject: &Subject<'a>,
        restored: &[Edit<'a>],
        result: &ProofResult,
        losses: &[Loss],
    ) -> Result<()> {
        let (red, missing): (Vec<Loss>, Vec<Loss>) = losses.iter().cloned().partition(Loss::is_red);
        if restored.is_empty() || red.is_empty() && !missing.is_empty() && (result.passed || result.census.is_some()) {
            self.amend_missing(subject, losses);
            return Ok(());
        }
        let tests = tests_of(result);
        let defines = |edit: &Edit, loss: &Loss| {
            loss.test().is_some_and(|test| self.definitions.files_of(test).contains(&edit.path()))
        };
        let is_unloaded = |edit: &Edit| {
            tests.unloaded_files.iter().any(|file| words(file).any(|word| word == super::files::stem(edit.path())))
        };
        let is_suite =
            |edit: &Edit| edit.reason == Reason::InlineTests || self.held.layout.is_named_like_test(edit.path());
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
        let holds = |again: &ProofResult| {
            let now = tests_of(again);
            again.passed || !red.is_empty() && now.ran() > 0 && now.failed <= tests_of(&subject.shipped).failed
        };
        for edit in self.to_blame(subject, restored, guesses, &holds)? {
            let own = own
                .iter()
                .find(|(path, losses)| path == edit.path() && !losses.is_empty())
                .map_or(&red, |(_, losses)| losses);
            let what = if own.is_empty() {
                format!("{} fails ({})", subject.name(), result.why)
            } else {
                compare::in_words(own)
            };
            let how = if edit.change.old.is_some() { "With the original" } else { "Without this new file" };
            let old_code = self.on_old_code(subject, own)?;
            self.amendments.add(&edit, &format!("{how}, against the new code, {what}."), own, old_code);
        }
        // What did not load is gone only for that reason.
        if !tests.partial && result.census.is_some() {
            self.amend_missing(subject, &missing);
        }
        Ok(())
    }

    /// Tests that no longer run. Each is put down to the file that had it, or else to the held files that changed.
    fn amend_missing(&mut self, subject: &Subject<'a>, losses: &[Loss]) {
        let mut by_file: Vec<(&'a Changed<'a>, Vec<Loss>)> = Vec::new();
        let mut unexplained = Vec::new();
        for loss in losses {
            let files = loss.test().map(|test| self.definitions.files_of(test)).unwrap_or_default();
            let Some(change) = self.changes.iter().find(|change| files.contains(&change.path.as_str())) else {
                unexplained.push(loss.clone());
                continue;
            };
            match by_file.iter_mut().find(|(known, _)| known.path == change.path) {
                Some((_, losses)) => losses.push(loss.clone()),
                None => by_file.push((change, vec![loss.clone()])),
            }
        }
        let reason = |losses: &[Loss]| format!("In {}, {}.", subject.name(), compare::in_words(losses));
        for (change, losses) in by_file {
            let whole = Edit { change, reason: Reason::Test, kind: Kind::Test, entry: change.old };
            let edit = subject.changed.iter().find(|edit| edit.path() == change.path).unwrap_or(&whole);
            self.amendments.add(edit, &reason(&losses), &losses, None);
        }
        if unexplained.is_empty() {
            return;
        }
        let held: Vec<&Edit> = subject.changed.iter().filter(|edit| !self.is_allowed(edit.path())).collect();
        let has_cuts = held.iter().any(|edit| edit.kind == Kind::Setting || edit.has_removed_lines());
        for edit in held.iter().filter(|edit| !has_cuts || edit.kind == Kind::Setting || edit.change.old.is_some()) {
            self.amendments.add(edit, &reason(&unexplained), &unexplained, None);
        }
        if held.is_empty() {
            self.amendments.add_tests(subject.name(), &reason(&unexplained), &unexplained, self.case.tree);
        }
    }

    /// Runs the change's own tests and settings against the baseline's code.
    fn on_old_code(&mut self, subject: &Subject, losses: &[Loss]) -> Result<Option<OnOldCode>> {
        let shipped = tests_of(&subject.shipped);
        let named: Vec<&str> = losses.iter().filter_map(Loss::test).collect();
        let kept: Vec<&str> = named
            .iter()
            .copied()
            .filter(|test| shipped.tests.get(*test).map_or(!shipped.is_named(), |outcome| *outcome == Outcome::Passed))
            .collect();
        let was = tests_of(&*self.before(subject)?);
        // A test that was renamed as well is among the new ones.
        let added = shipped
            .tests
            .iter()
            .filter(|(name, outcome)| **outcome == Outcome::Passed && was.is_named() && !was.tests.contains_key(*name));
        let added: Vec<&str> = added.map(|(name, _)| name.as_str()).collect();
        if !named.is_empty() && kept.is_empty() && added.is_empty() {
            return Ok(None);
        }
        let edits = subject.changed.iter().map(|edit| self.originals.reversed(edit)).collect::<Result<Vec<_>>>()?;
        let result = self.run(self.case.store.edit(self.case.baseline, &edits)?, subject.demand.proof)?;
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
