//! The rehearsal: before any turn is paid for, the baseline is proved in the clean checkout too.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};

use super::allowance::Halt;
use super::driver::Spot;
use super::prove::Proofs;
use super::{adopt, guard};
use crate::journal::{Cause, Ending, Event};
use crate::proof::{CleanCheckout, Proof, ProofResult};
use crate::workspace::Id;
use crate::{process, text};

const GO_ON: &str = "If the goal is to fix this very thing, say so: `visidog resume --answer \"Fix that first\"`";

/// How a proof does in the clean checkout, against the work tree.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Comparison {
    Same,
    /// It passes in both, with fewer tests in the checkout.
    Weaker,
    Worse,
    Better,
}

fn compare(in_work_tree: &ProofResult, clean: &ProofResult) -> Comparison {
    let counts = |result: &ProofResult| result.census.as_ref().map_or((0, 0), |tests| (tests.passed, tests.ran()));
    let ((passed, ran), (passed_before, ran_before)) = (counts(clean), counts(in_work_tree));
    let has_fewer_tests = passed < passed_before || ran == 0 && ran_before > 0;
    let could_start = |result: &ProofResult| result.missing.is_none() && !result.is_setup_failure;
    match (in_work_tree.passed, clean.passed) {
        (true, true) if has_fewer_tests => Comparison::Weaker,
        (true, true) => Comparison::Same,
        (true, false) => Comparison::Worse,
        (false, true) => Comparison::Better,
        (false, false) if has_fewer_tests || could_start(in_work_tree) && !could_start(clean) => Comparison::Worse,
        (false, false) => Comparison::Same,
    }
}

impl Proofs<'_> {
    pub fn rehearse(&self) -> Result<()> {
        let goal_store = &self.goal_store;
        let started = Instant::now();
        if goal_store.state(|state| state.lendable.ignored.is_none()) {
            adopt::note_ignored(goal_store, None)?;
        }
        let (tree, known, is_excused) = goal_store
            .state(|state| (state.tree, state.proofs.results_on(state.tree), !state.relay.answers.is_empty()));
        // Until there are criteria, the goal may come to need any check.
        let needed = goal_store.state(|state| (!state.outline.criteria.is_empty()).then(|| state.needed()));
        let proofs = self.until_first_failure(self.with_ids(&known.keys().cloned().collect::<Vec<_>>()));
        let proofs = proofs.iter().filter_map(|proof| Some((proof, known.get(&proof.label.id)?)));
        let proofs: Vec<(&Proof, &Arc<ProofResult>)> =
            proofs.filter(|(proof, _)| needed.as_ref().is_none_or(|ids| ids.contains(&proof.label.id))).collect();
        let mut refused = proofs.iter().filter(|(proof, result)| !is_excused && fails_by_refusal(proof, result));
        if let Some(ending) = refused.find_map(|(proof, result)| denied(proof, result)) {
            return Err(Halt(ending).into());
        }

        let lent = self.with_prover(|prover| {
            let mut checkout = CleanCheckout::new(&goal_store.workspace, prover, goal_store.supplies())?;
            let results = checkout.prove(tree, &proofs.iter().map(|(proof, _)| *proof).collect::<Vec<_>>())?;
            for ((proof, in_work_tree), clean) in proofs.iter().zip(results) {
                let obstacle = self.reconcile(&mut checkout, tree, proof, in_work_tree, clean)?;
                if let Some(ending) = obstacle.filter(|_| !is_excused) {
                    return Err(Halt(ending).into());
                }
            }
            anyhow::Ok(checkout.lent().to_vec())
        })?;
        goal_store.record(Event::Rehearsed { lent, ms: started.elapsed().as_millis() as u64 })?;
        guard::settle(self.goal_store)
    }

    /// Repairs the checkout if it disagrees with the work tree, or else says what a person must do.
    fn reconcile(
        &self,
        checkout: &mut CleanCheckout,
        tree: Id,
        proof: &Proof,
        in_work_tree: &ProofResult,
        first: Arc<ProofResult>,
    ) -> Result<Option<Ending>> {
        let is_same = |result: &ProofResult| compare(in_work_tree, result) == Comparison::Same;
        if is_same(&first) {
            return Ok(None);
        }
        // It may be flaky, have been helped by what an earlier proof was lent, or have met an outdated install.
        checkout.reinstall();
        let clean = checkout.prove(tree, &[proof])?.pop().context("no result")?;
        if first.number.zip(clean.number).is_some_and(|(first, second)| first.value != second.value) {
            // A noisy number near its bound passes and fails by chance.
            return Ok(None);
        }
        let comparison = compare(in_work_tree, &clean);
        let may_be_helped = matches!(comparison, Comparison::Weaker | Comparison::Worse);
        if may_be_helped && checkout.lend_for(tree, proof, &clean, &is_same, &|_| true)?.is_some()
            || matches!(comparison, Comparison::Same | Comparison::Weaker)
        {
            return Ok(None);
        }

        // A work tree with nothing installed has nothing to lose by `setup`.
        if comparison == Comparison::Better && self.goal_store.workspace.tree.dependency_folders().is_empty() {
            self.set_up(Spot::work_tree(self.goal_store).site)?;
        }
        let id = &proof.label.id;
        self.prove(Spot::work_tree(self.goal_store), None, std::slice::from_ref(id))?;
        let again = self.goal_store.state(|state| state.result(tree, id).cloned());
        if again.is_some_and(|again| compare(&again, &clean) != comparison) {
            return Ok(None);
        }
        Ok(Some(match comparison {
            Comparison::Better => self.only_work_tree_fails(proof, in_work_tree),
            _ => denied(proof, &clean).unwrap_or_else(|| self.only_checkout_fails(proof, &clean)),
        }))
    }

    fn only_checkout_fails(&self, proof: &Proof, clean: &ProofResult) -> Ending {
        let reason = format!(
            "Before any work, {} does worse in a clean checkout than in your work tree, so no change could be proved. There it fails ({}): {}",
            proof.label.name,
            clean.why,
            text::one_line(&text::clip(&clean.excerpt, 700), 700)
        );
        let setup = match (
            &self.goal_store.goal.config.setup,
            crate::bootstrap::fallback_setup(&self.goal_store.goal.project.dir),
        ) {
            (Some(setup), _) => format!(
                "Make `setup` in goal.config.yml build or install all that it needs, or remove it. It is now `{setup}`"
            ),
            (None, guess) => format!(
                "If it needs something built or installed, add that command to goal.config.yml, as in `setup: {}`",
                guess.as_deref().unwrap_or("make")
            ),
        };
        let share =
            "If it needs a large ignored file or folder, add that to goal.config.yml: `sandbox: { readable: [PATH] }`";
        Ending::blocked(Cause::Environment, reason, vec![setup, share.into(), GO_ON.into()])
    }

    fn only_work_tree_fails(&self, proof: &Proof, in_work_tree: &ProofResult) -> Ending {
        let reason = format!(
            "Before any work, {} fails in your work tree ({}) and passes in a clean checkout, so the cause is not in the code: {}",
            proof.label.name,
            in_work_tree.why,
            text::one_line(&text::clip(&in_work_tree.excerpt, 700), 700)
        );
        let install = match &self.goal_store.goal.config.setup {
            Some(setup) => format!("Run `{setup}` in your work tree, then run again"),
            None => "Install the project's dependencies afresh, then run again".into(),
        };
        let tidy = "Remove outdated build output, which `git clean -ndX` lists, then run again";
        Ending::blocked(Cause::Environment, reason, vec![install, tidy.into(), GO_ON.into()])
    }
}

/// A proof that is red for another reason may have shrugged off a refusal, which then must not hold up the work.
fn fails_by_refusal(proof: &Proof, result: &ProofResult) -> bool {
    let output = result.output.as_deref().unwrap_or(&result.excerpt);
    let mut refusals = output.lines().filter(|line| process::is_refusal(line)).map(str::to_lowercase);
    let is_thrown = |line: &str| ["error", "exception", "panic", "fail"].iter().any(|sign| line.contains(sign));
    let has_run_tests = result.census.as_ref().is_some_and(|tests| tests.ran() > 0);
    let may_go_on = has_run_tests || proof.label.command.contains("||");
    refusals.any(|line| !line.contains("warn") && (!may_go_on || is_thrown(&line)))
}

fn denied(proof: &Proof, result: &ProofResult) -> Option<Ending> {
    let reason = format!("Before any work, {} fails. {}", proof.label.name, result.denial.as_ref()?);
    let options = ["Add that line to goal.config.yml, then run again", GO_ON];
    Some(Ending::blocked(Cause::Environment, reason, options.map(String::from).into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::results::TestResults;

    #[test]
    fn two_failures_agree_unless_the_checkout_gets_less_far() {
        let run = |passed: u32, failed: u32| ProofResult {
            passed: failed == 0,
            census: Some(TestResults { passed, failed, ..TestResults::default() }),
            ..ProofResult::default()
        };
        let crashed = ProofResult::default();
        for (in_work_tree, clean, expected) in [
            (run(2, 0), run(2, 0), Comparison::Same),
            (run(2, 0), run(1, 0), Comparison::Weaker),
            (run(2, 0), run(1, 1), Comparison::Worse),
            (run(1, 1), run(2, 0), Comparison::Better),
            (run(1, 1), run(1, 1), Comparison::Same),
            (run(1, 1), run(0, 2), Comparison::Worse),
            (run(0, 1), crashed.clone(), Comparison::Worse),
            (crashed.clone(), crashed.clone(), Comparison::Same),
            (crashed.clone(), ProofResult { is_setup_failure: true, ..crashed }, Comparison::Worse),
        ] {
            assert_eq!(compare(&in_work_tree, &clean), expected, "{in_work_tree:?} {clean:?}");
        }
    }
}
