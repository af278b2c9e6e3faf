//! Works out what a run will need from the user, as far as that can be known before it starts.

use std::path::Path;

use super::View;
use crate::config::Budget;
use crate::contract::Phase;
use crate::goal::Goal;
use crate::text::{self, one_line};
use crate::{process, shell};

/// A shell's exit code for a program that it cannot find.
const COMMAND_NOT_FOUND: i32 = 127;

/// The warnings that `check` can give without running any proof.
pub fn warnings(goal: &Goal, plan: &[Phase], budget: Budget, iterations_spent: u32) -> Vec<String> {
    let mut warnings = Vec::from_iter(plan_exceeds_budget(plan, budget, iterations_spent));
    let mut warn_of_missing = |name: &str, command: &str, remedy: &str| {
        for program in missing_programs(command, &goal.project.dir) {
            warnings.push(format!("`{name}` needs {program}, which is not on PATH. {remedy}."));
        }
    };
    if let Some(setup) = &goal.config.setup {
        warn_of_missing("setup", setup, "Install it");
    }
    let remedy = if goal.config.setup.is_some() { "Install it, unless `setup` does" } else { "Install it" };
    for proof in &goal.proofs {
        warn_of_missing(&proof.info.name, &proof.info.command, remedy);
    }
    warnings
}

/// The list that `plan` ends with. Anything that would keep a run from starting has blocked the plan already.
pub(super) fn after_plan(view: &View) -> Vec<String> {
    let state = view.state;
    let mut needs = Vec::from_iter(plan_exceeds_budget(&state.phases(), state.settings.budget(), state.iteration));
    for proof in state.needed_proofs() {
        let Some(result) = state.result(state.tree, &proof).filter(|result| !result.passed) else { continue };
        let name = state.goal.proof_name(&proof);
        if let Some(denial) = &result.sandbox_denial {
            needs.push(format!("`{name}` may need more access. {denial}"));
        }
        // A script that is missing from the project may be what the goal is to write.
        if result.exit == Some(COMMAND_NOT_FOUND) && !result.excerpt.contains("No such file") {
            needs.push(format!("Install what `{name}` lacks: {}", one_line(&result.excerpt, 200)));
        }
    }
    for proof in state.goal.with_new_tests.iter().filter(|proof| !state.runs_tests(proof)) {
        let name = state.goal.proof_name(proof);
        needs.push(format!(
            "Check that `{name}` can run a new test: the contract demands one, and no test runner was seen in it."
        ));
    }
    if state.settings.require_approval && !state.is_plan_approved {
        needs.push(format!("Approve the plan: `{}`.", view.command("approve")));
    }
    let mut flags = String::new();
    for glob in &state.suggested_may_edit {
        if !state.settings.may_edit.contains(glob)
            && let Ok(quoted) = shlex::try_quote(glob)
        {
            flags += &format!(" --may-edit {quoted}");
        }
    }
    if !flags.is_empty() {
        needs.push(format!(
            "Expect to approve changed tests or settings at the end, or approve them now: `{}{flags}`.",
            view.next_command()
        ));
    }
    needs
}

fn plan_exceeds_budget(plan: &[Phase], budget: Budget, iterations_spent: u32) -> Option<String> {
    // A phase that has no plan yet takes at least one step.
    let steps: usize =
        plan.iter().map(|phase| if phase.steps.is_empty() { 1 } else { phase.pending_steps().count() }).sum();
    let iterations_left = budget.max_iterations?.saturating_sub(iterations_spent) as usize;
    if steps <= iterations_left {
        return None;
    }
    Some(format!(
        "The plan has {}, and the budget has room for {}. Shorten the plan, or run with `--max-iterations {}`.",
        text::count(steps, "step"),
        text::count(iterations_left, "iteration"),
        iterations_spent as usize + steps
    ))
}

/// The programs that a command names and the shell can't find.
fn missing_programs(command: &str, dir: &Path) -> Vec<String> {
    let statements = shell::parse(command).unwrap_or_default();
    let mut programs: Vec<String> =
        shell::stages(&statements).iter().filter_map(|stage| stage.argv().into_iter().next()).collect();
    // A command that sets PATH, defines a function or sources a file may bring programs of its own.
    let sources_file = programs.iter().any(|program| program == "." || program == "source");
    if command.contains("PATH=") || command.contains("()") || sources_file {
        return Vec::new();
    }
    programs.retain(|program| is_plain_name(program) && process::find_program(program).is_none());
    programs.dedup();
    programs.retain(|program| !is_shell_builtin(program, dir));
    programs
}

fn is_plain_name(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c))
}

/// Asks the shell about a name that is not on PATH.
fn is_shell_builtin(name: &str, dir: &Path) -> bool {
    let argv = process::Job::shell(&format!("command -v -- {name}"), dir).argv;
    let Some((shell, arguments)) = argv.split_first() else { return true };
    duct::cmd(shell, arguments).stdout_null().stderr_null().run().is_ok()
}
