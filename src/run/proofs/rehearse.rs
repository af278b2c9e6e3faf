//! The rehearsal: before any turn is paid for, the baseline is proved in the clean checkout too.

use std::time::Instant;

use anyhow::{Context, Result, bail};

use super::actions::ProofActions;
use crate::goal::Goal;
use crate::ids::ProofId;
use crate::journal::{EndCause, Ending, Event};
use crate::proof::{CleanCheckout, Proof, ProofResult};
use crate::run::end_session::EndSession;
use crate::run::tree::{WorkDir, guard, ignored_files};
use crate::workspace::ObjectId;
use crate::{bootstrap, process, text};

const OPTION_TO_GO_ON: &str =
    "If the goal is to fix this very thing, say so: `visidog resume --answer \"Fix that first\"`";

/// How a proof does in the clean checkout, compared with the work tree.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Comparison {
    Same,
    /// It passes in both, with fewer tests in the checkout.
    Weaker,
    Worse,
    Better,
}

pub fn rehearse(proof_actions: &ProofActions) -> Result<()> {
    let goal_store = proof_actions.goal_store;
    let started = Instant::now();
    if goal_store.state(|state| state.copyable.ignored.is_none()) {
        ignored_files::note_ignored(goal_store)?;
    }
    let tree = goal_store.current_tree();
    let work_tree_results = goal_store.state(|state| state.proofs.results_on(tree));
    // An answer is how the user says to go on despite an obstacle.
    let may_block = goal_store.state(|state| state.prompt_context.answers.is_empty());

    let mut ids: Vec<ProofId> = work_tree_results.keys().cloned().collect();
    // Until there are criteria, the goal may come to need any check.
    if goal_store.state(|state| !state.goal.criteria.is_empty()) {
        let needed = goal_store.state(|state| state.needed_proofs());
        ids.retain(|id| needed.contains(id));
    }
    let proofs = proof_actions.proofs_before_work(&ids);
    let (proofs, in_work_tree): (Vec<&Proof>, Vec<_>) =
        proofs.iter().filter_map(|proof| Some((proof, work_tree_results.get(&proof.info.id)?))).unzip();
    for (proof, result) in proofs.iter().zip(&in_work_tree) {
        if may_block
            && fails_by_refusal(proof, result)
            && let Some(ending) = denied_by_sandbox(proof, result)
        {
            bail!(EndSession(ending));
        }
    }

    let copied_files = proof_actions.with_clean_checkout(|checkout| {
        let in_checkout = checkout.prove(tree, &proofs)?;
        for ((proof, in_work_tree), clean) in proofs.iter().zip(&in_work_tree).zip(&in_checkout) {
            let obstacle = reconcile(proof_actions, checkout, tree, proof, in_work_tree, clean)?;
            if may_block && let Some(ending) = obstacle {
                bail!(EndSession(ending));
            }
        }
        Ok(checkout.copied().to_vec())
    })?;
    goal_store.record(Event::Rehearsed { copied: copied_files, ms: started.elapsed().as_millis() as u64 })?;
    guard::record_drift(goal_store)
}

fn compare(in_work_tree: &ProofResult, clean: &ProofResult) -> Comparison {
    let passed = |result: &ProofResult| result.test_results.as_ref().map_or(0, |tests| tests.passed);
    let has_fewer_tests = passed(clean) < passed(in_work_tree) || (ran_tests(in_work_tree) && !ran_tests(clean));
    let could_start = |result: &ProofResult| result.missing_program.is_none() && !result.is_setup_failure;
    match (in_work_tree.passed, clean.passed) {
        (true, true) if has_fewer_tests => Comparison::Weaker,
        (true, true) => Comparison::Same,
        (true, false) => Comparison::Worse,
        (false, true) => Comparison::Better,
        (false, false) if has_fewer_tests || (could_start(in_work_tree) && !could_start(clean)) => Comparison::Worse,
        (false, false) => Comparison::Same,
    }
}

fn ran_tests(result: &ProofResult) -> bool {
    result.test_results.as_ref().is_some_and(|tests| tests.ran() > 0)
}

/// Repairs the checkout if it disagrees with the work tree. If that fails, the ending says what the user must do.
fn reconcile(
    proof_actions: &ProofActions,
    checkout: &mut CleanCheckout,
    tree: ObjectId,
    proof: &Proof,
    in_work_tree: &ProofResult,
    first_try: &ProofResult,
) -> Result<Option<Ending>> {
    let goal_store = proof_actions.goal_store;
    let is_same = |result: &ProofResult| compare(in_work_tree, result) == Comparison::Same;
    if is_same(first_try) {
        return Ok(None);
    }
    // The proof may be flaky, need a file that was copied for an earlier proof, or have met an outdated install.
    checkout.reinstall();
    let clean = checkout.prove(tree, &[proof])?.pop().context("no result")?;
    if first_try.number.zip(clean.number).is_some_and(|(first, second)| first.value != second.value) {
        // A noisy number near its bound passes and fails by chance.
        return Ok(None);
    }
    let comparison = compare(in_work_tree, &clean);
    let may_need_ignored_files = matches!(comparison, Comparison::Weaker | Comparison::Worse);
    let is_repaired =
        may_need_ignored_files && checkout.copy_missing_files(tree, proof, &clean, &is_same, &|_| true)?.is_some();
    if is_repaired || matches!(comparison, Comparison::Same | Comparison::Weaker) {
        return Ok(None);
    }

    // A work tree with nothing installed has nothing to lose by `setup`.
    let work_dir = WorkDir::work_tree(goal_store);
    if comparison == Comparison::Better && goal_store.workspace.tree.dependency_folders().is_empty() {
        proof_actions.run_setup(work_dir)?;
    }
    let id = &proof.info.id;
    proof_actions.prove(work_dir, None, std::slice::from_ref(id))?;
    let again = goal_store.state(|state| state.result(tree, id).cloned());
    if again.is_some_and(|again| compare(&again, &clean) != comparison) {
        return Ok(None);
    }
    Ok(Some(match comparison {
        Comparison::Better => only_work_tree_fails(&goal_store.goal, proof, in_work_tree),
        _ => denied_by_sandbox(proof, &clean).unwrap_or_else(|| only_checkout_fails(&goal_store.goal, proof, &clean)),
    }))
}

fn only_checkout_fails(goal: &Goal, proof: &Proof, clean: &ProofResult) -> Ending {
    let reason = format!(
        "Before any work, {} does worse in a clean checkout than in your work tree, so no change could be proved. There it fails ({}): {}",
        proof.info.name,
        clean.why,
        short_output(clean)
    );
    let setup = match &goal.config.setup {
        Some(setup) => format!(
            "Make `setup` in goal.config.yml build or install all that it needs, or remove it. It is now `{setup}`"
        ),
        None => format!(
            "If it needs something built or installed, add that command to goal.config.yml, as in `setup: {}`",
            bootstrap::fallback_setup(&goal.project.dir).as_deref().unwrap_or("make")
        ),
    };
    let share =
        "If it needs a large ignored file or folder, add that to goal.config.yml: `sandbox: { readable: [PATH] }`";
    Ending::blocked(EndCause::Environment, reason, vec![setup, share.into(), OPTION_TO_GO_ON.into()])
}

fn only_work_tree_fails(goal: &Goal, proof: &Proof, in_work_tree: &ProofResult) -> Ending {
    let reason = format!(
        "Before any work, {} fails in your work tree ({}) and passes in a clean checkout, so the cause is not in the code: {}",
        proof.info.name,
        in_work_tree.why,
        short_output(in_work_tree)
    );
    let install = match &goal.config.setup {
        Some(setup) => format!("Run `{setup}` in your work tree, then run again"),
        None => "Reinstall the project's dependencies, then run again".into(),
    };
    let tidy = "Remove outdated build output, which `git clean -ndX` lists, then run again";
    Ending::blocked(EndCause::Environment, reason, vec![install, tidy.into(), OPTION_TO_GO_ON.into()])
}

fn short_output(result: &ProofResult) -> String {
    text::one_line(&text::clip(&result.excerpt, 700), 700)
}

/// Whether a refusal by the sandbox is why the proof fails. A proof may also print one, go on, and be red for another
/// reason. That must not block the work.
fn fails_by_refusal(proof: &Proof, result: &ProofResult) -> bool {
    let output = result.output.as_deref().unwrap_or(&result.excerpt);
    let mut refusals = output.lines().filter(|line| process::is_permission_error(line)).map(str::to_lowercase);
    let is_error = |line: &str| ["error", "exception", "panic", "fail"].iter().any(|word| line.contains(word));
    let may_have_gone_on = ran_tests(result) || proof.info.command.contains("||");
    refusals.any(|line| !line.contains("warn") && (!may_have_gone_on || is_error(&line)))
}

fn denied_by_sandbox(proof: &Proof, result: &ProofResult) -> Option<Ending> {
    let reason = format!("Before any work, {} fails. {}", proof.info.name, result.sandbox_denial.as_ref()?);
    let options = ["Add that line to goal.config.yml, then run again", OPTION_TO_GO_ON];
    Some(Ending::blocked(EndCause::Environment, reason, options.map(String::from).into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proof::results::TestResults;

    #[test]
    fn two_failures_agree_unless_the_checkout_gets_less_far() {
        let run = |passed: u32, failed: u32| ProofResult {
            passed: failed == 0,
            test_results: Some(TestResults { passed, failed, ..TestResults::default() }),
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
