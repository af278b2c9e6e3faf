//! The failures: every proof must be green on the tree exactly as it would ship.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::trials::Trials;
use super::{Case, Demand, Facts, Found, Need};
use crate::finish::files::Changed;
use crate::finish::finding::Failure;
use crate::finish::originals::{Edit, Originals};
use crate::proof::{Proof, ProofResult};
use crate::text;
use crate::workspace::Id;

/// A proof that has been flaky must pass this many times in a row.
const PASSES_AFTER_FLAKE: usize = 3;

/// Gives each proof's result.
pub fn judge(facts: &Facts, trials: &mut Trials, found: &mut Found) -> Result<Vec<Arc<ProofResult>>> {
    let case = facts.case;
    let proofs: Vec<&Proof> = case.demands.iter().map(|demand| demand.proof).collect();
    let runs = trials.afresh(case.tree, &proofs)?;
    for demand in case.demands {
        let result = trials.result(case.tree, demand.proof)?;
        if let Some(red) = flake(case, trials, demand, &result)? {
            let name = &demand.proof.label.name;
            let message = format!(
                "{name} is flaky: it both passed and failed on the same tree. Find the cause and make it deterministic."
            );
            found.flaky.push(result.id.clone());
            found.failures.push(Failure::of(&red, message));
        } else if let Some(message) = objection(case, trials, demand, &result)? {
            found.failures.push(Failure::of(&result, format!("{message}{}", runs.remark)));
        }
    }
    if found.failures.is_empty() && !trials.holdout()? {
        found.failures.push(Failure::new("A holdout check failed. You cannot see it: it tests the same goal with other inputs. Solve the general problem, with no special cases for the visible tests.".into()));
    }
    if found.failures.is_empty() && case.tree != case.baseline {
        found.failures.extend(rewritten_tests(facts, trials, case.tree, runs.left, &proofs)?);
    }
    Ok(runs.results)
}

/// The failing run of a proof that also passes. A further run never turns a failure into a pass.
fn flake(
    case: &Case,
    trials: &mut Trials,
    demand: &Demand,
    first: &Arc<ProofResult>,
) -> Result<Option<Arc<ProofResult>>> {
    let further = match first.passed {
        // Its runs have been repeated already, if they differ.
        _ if first.number.is_some_and(|number| number.is_sound) => 0,
        true if demand.has_been_flaky => PASSES_AFTER_FLAKE - 1,
        false if demand.passes_in_work_tree => 1,
        _ => 0,
    };
    for _ in 0..further {
        let again = trials.afresh(case.tree, &[demand.proof])?.results.pop().context("no result")?;
        if again.passed != first.passed {
            return Ok(Some(if first.passed { again } else { first.clone() }));
        }
    }
    Ok(None)
}

fn objection(case: &Case, trials: &mut Trials, demand: &Demand, result: &ProofResult) -> Result<Option<String>> {
    let name = &demand.proof.label.name;
    let why = &result.why;
    let ran_no_test = result.census.as_ref().is_some_and(|tests| tests.ran() == 0);
    Ok(Some(match demand.need {
        _ if result.passed => return Ok(None),
        Need::MustPass if trials.noisy.contains(&result.id) => format!("{name} fails: {why}."),
        Need::MustPass if demand.passes_in_work_tree => format!(
            "{name} fails ({why}) in a clean checkout. It passes in the work tree, so it relies on something that git ignores or that is outside the project, or it is flaky. A fix must live in files that would be committed."
        ),
        Need::MustPass => format!("{name} fails ({why}) in a clean checkout."),
        Need::MustRun if result.missing.is_some() || matches!(result.exit, None | Some(126 | 127)) || ran_no_test => {
            format!(
                "{name} cannot run ({}), so it shows nothing about the change.",
                result.missing.as_ref().unwrap_or(why)
            )
        }
        Need::MustRun if trials.result(case.baseline, demand.proof)?.passed => {
            format!("{name} passed at the base, and now fails ({why}).")
        }
        Need::MustRun | Need::NoWorse => return Ok(None),
    }))
}

/// Code under test can rewrite the tests before the runner reads them. `left` is what the proofs made of `tree`.
pub fn rewritten_tests(
    facts: &Facts,
    trials: &mut Trials,
    tree: Id,
    left: Id,
    proofs: &[&Proof],
) -> Result<Option<Failure>> {
    let Facts { case, held, .. } = facts;
    let rewritten = |tree, left| -> Result<BTreeSet<String>> {
        let files = Changed::between(case.store, held.layout.files, tree, left)?;
        let originals = Originals::new(case.store, held, &files);
        let is_original = |edit: &&Edit| edit.change.old.is_some() && held.layout.files.has(edit.path());
        Ok(originals.tests()?.iter().filter(is_original).map(|edit| edit.path().to_owned()).collect())
    };
    let mut files = rewritten(tree, left)?;
    if !files.is_empty() {
        // Some suites rewrite their own data, and did so before the change.
        files = &files - &rewritten(case.baseline, trials.afresh(case.baseline, proofs)?.left)?;
    }
    if files.is_empty() {
        return Ok(None);
    }
    let files = text::list(&Vec::from_iter(files), 10);
    Ok(Some(Failure::new(format!(
        "Running the proofs rewrites the tests or their data: {files}. They must stay as they are."
    ))))
}
