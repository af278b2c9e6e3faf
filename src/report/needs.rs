//! What a run will need from a person, as far as can be known before it starts.

use std::path::Path;

use super::View;
use crate::config::Budget;
use crate::contract::Phase;
use crate::goal::Goal;
use crate::text::{self, one_line};
use crate::{process, shell};

/// What `check` can tell without running anything.
pub fn warnings(goal: &Goal, plan: &[Phase], budget: Budget, iterations_spent: u32) -> Vec<String> {
    let mut warnings = Vec::from_iter(too_long(plan, budget, iterations_spent));
    let setup = goal.config.setup.iter().map(|setup| ("setup", setup));
    // `setup` may install what the proofs need.
    let remedy = if goal.config.setup.is_some() { "Install it, unless `setup` does" } else { "Install it" };
    for (name, command) in
        setup.chain(goal.proofs.iter().map(|proof| (proof.label.name.as_str(), &proof.label.command)))
    {
        let remedy = if name == "setup" { "Install it" } else { remedy };
        let missing = missing_programs(command, &goal.project.dir);
        warnings
            .extend(missing.iter().map(|program| format!("`{name}` needs {program}, which is not on PATH. {remedy}.")));
    }
    warnings
}

/// The list that `plan` ends with. What keeps a run from starting has blocked the plan itself.
pub fn of_plan(view: &View) -> Vec<String> {
    let state = view.state;
    let mut needs = Vec::from_iter(too_long(&state.phases(), state.terms.budget(), state.iteration));
    for id in state.needed() {
        let Some(result) = state.result(state.tree, &id).filter(|result| !result.passed) else { continue };
        needs.extend(
            result.denial.iter().map(|denial| format!("`{}` may need more access. {denial}", state.outline.name(&id))),
        );
        if result.exit == Some(127) && !result.excerpt.contains("No such file") {
            needs.push(format!("Install what `{}` lacks: {}", state.outline.name(&id), one_line(&result.excerpt, 200)));
        }
    }
    for id in state.outline.with_new_tests.iter().filter(|id| !state.runs_tests(id)) {
        let name = state.outline.name(id);
        needs.push(format!(
            "Check that `{name}` can run a new test: the contract demands one, and no test runner was seen in it."
        ));
    }
    if state.terms.require_approval && !state.approved {
        needs.push("Approve the plan: `visidog approve`.".into());
    }
    let globs = state.suggested_may_edit.iter().filter(|glob| !state.terms.may_edit.contains(glob));
    let flags: String =
        globs.filter_map(|glob| Some(format!(" --may-edit {}", shlex::try_quote(glob).ok()?))).collect();
    if !flags.is_empty() {
        needs.push(format!(
            "Expect to approve changed tests or settings at the end, or approve them now: `visidog run --until-complete{flags}`."
        ));
    }
    needs
}

fn too_long(plan: &[Phase], budget: Budget, iterations_spent: u32) -> Option<String> {
    // A phase that has no plan yet takes at least one step.
    let steps: usize = plan.iter().map(|phase| if phase.steps.is_empty() { 1 } else { phase.pending().count() }).sum();
    let left = budget.max_iterations?.saturating_sub(iterations_spent) as usize;
    (steps > left).then(|| {
        format!(
            "The plan has {}, and the budget has room for {}. Shorten the plan, or run with `--max-iterations {}`.",
            text::count(steps, "step"),
            text::count(left, "iteration"),
            iterations_spent as usize + steps
        )
    })
}

/// The programs that a command names and the shell can't find.
fn missing_programs(command: &str, dir: &Path) -> Vec<String> {
    let statements = shell::parse(command).unwrap_or_default();
    let stages = shell::stages(&statements);
    // These may bring programs of their own, or define functions.
    let may_find_more = command.contains("PATH=")
        || command.contains("()")
        || stages.iter().any(|stage| stage.argv().first().is_some_and(|first| [".", "source"].contains(&&**first)));
    let is_name = |word: &String| word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c));
    let mut programs: Vec<String> = stages.iter().filter_map(|stage| stage.argv().into_iter().next()).collect();
    programs.retain(|program| !may_find_more && is_name(program) && process::find_program(program).is_none());
    programs.dedup();
    programs.retain(|program| {
        let ask = process::Job::shell(&format!("command -v -- {program}"), dir).argv;
        ask.split_first().is_some_and(|(shell, rest)| duct::cmd(shell, rest).stdout_null().stderr_null().run().is_err())
    });
    programs
}
