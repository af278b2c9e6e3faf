//! Chooses the command that takes a goal further from the state that it is in.
//!
//! The choice must agree with `run/session/admit.rs`, which decides what `run`, `resume` and `plan` do after each
//! ending.

use crate::config::Budget;
use crate::journal::{EndCause, Mode};

/// Stands for the user's own words in a suggested command.
pub const ANSWER_PLACEHOLDER: &str = "your answer";
/// The token budget to suggest after one of 0, where doubling would not help.
const FIRST_TOKEN_BUDGET: u64 = 1_000_000;

/// All that the choice depends on.
#[derive(Clone, Default)]
pub struct GoalState {
    /// The shell word that names the goal.
    pub goal: String,
    pub is_running: bool,
    /// Why the last session ended. `None` if the goal has never run, or has been reopened.
    pub cause: Option<EndCause>,
    /// The mode of the last session.
    pub mode: Mode,
    pub approval: ApprovalState,
    pub work: WorkLocation,
    /// The work tree has work of the run that its branch lacks.
    pub is_branch_behind: bool,
    /// `--commit`, `--branch`, `--push` or `--pr`.
    pub delivery_flag: Option<String>,
    /// The run has a holdout whose file this machine does not know.
    pub needs_holdout: bool,
    /// `--agent NAME` and `--model NAME`, if they were given.
    pub agent_flags: Vec<String>,
    pub budget: Budget,
    pub spent: BudgetUse,
}

/// Where the finish line's findings on the present tree stand.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ApprovalState {
    #[default]
    NothingToApprove,
    Waiting,
    AllApproved,
}

/// Where the run keeps its work.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum WorkLocation {
    #[default]
    WorkTree,
    Branch,
    /// A batch ran the goal, and committed all of the work to its branch.
    BatchBranch,
    /// A batch ran the goal, and keeps its branch checked out in a worktree that has uncommitted work.
    BatchWorktree,
}

/// How much of each budget the run has used.
#[derive(Clone, Copy, Default)]
pub struct BudgetUse {
    pub iterations: u32,
    pub hours: f64,
    pub tokens: u64,
    pub cost_usd: f64,
}

pub fn choose(state: &GoalState) -> String {
    let goal = &state.goal;
    if state.is_running {
        return format!("visidog status {goal}");
    }
    let Some(cause) = state.cause else { return state.continue_with("run") };
    match cause {
        EndCause::Verified if state.is_branch_behind => state.continue_with("run"),
        EndCause::Verified => format!("visidog report {goal}"),
        EndCause::Review | EndCause::NeedsHuman if state.approval == ApprovalState::AllApproved => {
            state.after_approval()
        }
        // The tree has changed since the review was asked for, so the finish line must look again.
        EndCause::Review if state.approval == ApprovalState::NothingToApprove => state.continue_with("run"),
        EndCause::Review if state.work == WorkLocation::WorkTree => format!("visidog approve {goal}"),
        // The branch and its pull request learn of the approval from the next run.
        EndCause::Review => format!("visidog approve {goal} && {}", state.after_approval()),
        // Only a batch can go on there, and an answer can't go with `--all`. A request counts as an answer.
        EndCause::NeedsHuman if state.work == WorkLocation::BatchWorktree => {
            format!("visidog revise \"{ANSWER_PLACEHOLDER}\" {goal} && {}", state.continue_with("run"))
        }
        EndCause::NeedsHuman => state.command("resume", goal, &[format!("--answer \"{ANSWER_PLACEHOLDER}\"")]),
        EndCause::Approval if state.work == WorkLocation::WorkTree => {
            format!("visidog approve {goal} && {}", state.continue_with("run"))
        }
        // `approve` would not find a plan that is only on the goal's branch.
        EndCause::Approval | EndCause::Stop => state.continue_with("resume"),
        EndCause::Budget if state.can_plan_again() => state.plan(&state.larger_budget()),
        EndCause::Budget => state.command("resume", state.target(), &state.larger_budget()),
        EndCause::Planned | EndCause::StepLimit | EndCause::Cycles => state.continue_with("run"),
        EndCause::Environment | EndCause::Deadline | EndCause::Quota | EndCause::Signal(_) | EndCause::Crash => {
            if state.can_plan_again() { state.plan(&[]) } else { state.continue_with("run") }
        }
    }
}

impl GoalState {
    fn continue_with(&self, subcommand: &str) -> String {
        self.command(subcommand, self.target(), &[])
    }

    /// Only a batch can go on in the worktree that a batch left.
    fn target(&self) -> &str {
        if self.work == WorkLocation::BatchWorktree { "--all" } else { &self.goal }
    }

    /// `approve` records the approval for a batch's goal in the batch's journal, which only a batch reads.
    fn after_approval(&self) -> String {
        let is_in_batch = matches!(self.work, WorkLocation::BatchBranch | WorkLocation::BatchWorktree);
        self.command("run", if is_in_batch { "--all" } else { &self.goal }, &[])
    }

    /// A `run` or `resume` command that goes on in the way that the run began.
    fn command(&self, subcommand: &str, target: &str, extra_flags: &[String]) -> String {
        let is_infinite = self.mode == Mode::Infinite;
        let mut words = vec!["visidog", subcommand, target];
        words.push(if is_infinite { "--infinite" } else { "--until-complete" });
        words.extend(extra_flags.iter().map(String::as_str));
        words.extend(self.delivery_flag.as_deref());
        // The command line refuses `--infinite` together with `--holdout`.
        if self.needs_holdout && !is_infinite {
            words.push("--holdout FILE");
        }
        words.extend(self.agent_flags.iter().map(String::as_str));
        words.join(" ")
    }

    /// A `plan` that was cut short is repeated, as `run` would also change the tree. But `plan` takes no holdout.
    fn can_plan_again(&self) -> bool {
        self.mode == Mode::Plan && !self.needs_holdout
    }

    fn plan(&self, extra_flags: &[String]) -> String {
        let mut words = vec!["visidog", "plan", &self.goal];
        words.extend(extra_flags.iter().chain(&self.agent_flags).map(String::as_str));
        words.join(" ")
    }

    /// For each budget that ran out, a flag that allows twice what was spent.
    fn larger_budget(&self) -> Vec<String> {
        let GoalState { budget, spent, .. } = self;
        let doubled = |amount: f64| (amount * 2.0).ceil().max(1.0);
        let mut flags = Vec::new();
        if budget.max_iterations.is_some_and(|limit| spent.iterations >= limit) {
            flags.push(format!("--max-iterations {}", spent.iterations.max(1).saturating_mul(2)));
        }
        if budget.max_hours.is_some_and(|limit| spent.hours >= limit * 0.99) {
            flags.push(format!("--max-hours {}", doubled(spent.hours)));
        }
        if budget.max_tokens.is_some_and(|limit| spent.tokens >= limit) {
            let tokens = if spent.tokens == 0 { FIRST_TOKEN_BUDGET } else { spent.tokens.saturating_mul(2) };
            flags.push(format!("--max-tokens {tokens}"));
        }
        if let Some(limit) = budget.max_cost_usd {
            if spent.cost_usd >= limit * 0.9 {
                flags.push(format!("--max-cost {}", doubled(spent.cost_usd)));
            } else if flags.is_empty() {
                // An agent that enforces the cost limit itself may report less than it spent.
                flags.push(format!("--max-cost {}", doubled(limit)));
            }
        }
        flags
    }
}

#[cfg(test)]
mod tests {
    use super::ApprovalState::{AllApproved, Waiting};
    use super::WorkLocation::{BatchBranch, BatchWorktree, Branch, WorkTree};
    use super::*;

    fn never_run() -> GoalState {
        GoalState { goal: "g".into(), budget: Budget::DEFAULT, ..GoalState::default() }
    }

    fn ended(cause: EndCause) -> GoalState {
        GoalState { cause: Some(cause), ..never_run() }
    }

    fn delivering(cause: EndCause, work: WorkLocation, flag: &str) -> GoalState {
        GoalState { work, delivery_flag: Some(flag.into()), ..ended(cause) }
    }

    fn assert_commands<const N: usize>(table: [(GoalState, &str); N]) {
        for (state, expected) in table {
            assert_eq!(choose(&state), format!("visidog {expected}"));
        }
    }

    #[test]
    fn each_ending_has_its_command() {
        assert_commands([
            (never_run(), "run g --until-complete"),
            (GoalState { is_running: true, delivery_flag: Some("--pr".into()), ..never_run() }, "status g"),
            (ended(EndCause::Verified), "report g"),
            (ended(EndCause::NeedsHuman), "resume g --until-complete --answer \"your answer\""),
            (GoalState { approval: AllApproved, ..ended(EndCause::NeedsHuman) }, "run g --until-complete"),
            (GoalState { approval: Waiting, ..ended(EndCause::Review) }, "approve g"),
            (GoalState { approval: AllApproved, ..ended(EndCause::Review) }, "run g --until-complete"),
            (ended(EndCause::Review), "run g --until-complete"),
            (ended(EndCause::Environment), "run g --until-complete"),
            (ended(EndCause::StepLimit), "run g --until-complete"),
            (ended(EndCause::Deadline), "run g --until-complete"),
            (ended(EndCause::Quota), "run g --until-complete"),
            (ended(EndCause::Stop), "resume g --until-complete"),
            (ended(EndCause::Approval), "approve g && visidog run g --until-complete"),
            (ended(EndCause::Signal(2)), "run g --until-complete"),
            (ended(EndCause::Crash), "run g --until-complete"),
        ]);
    }

    #[test]
    fn the_mode_of_the_last_session_is_kept() {
        let in_mode = |mode, cause| GoalState { mode, ..ended(cause) };
        assert_commands([
            (in_mode(Mode::Plan, EndCause::Planned), "run g --until-complete"),
            (in_mode(Mode::Plan, EndCause::Environment), "plan g"),
            (in_mode(Mode::Plan, EndCause::Crash), "plan g"),
            (in_mode(Mode::Plan, EndCause::Stop), "resume g --until-complete"),
            (in_mode(Mode::Infinite, EndCause::Cycles), "run g --infinite"),
            (in_mode(Mode::Infinite, EndCause::Stop), "resume g --infinite"),
        ]);
    }

    #[test]
    fn the_work_goes_on_where_it_is() {
        let review = |approval, work, flag| GoalState { approval, ..delivering(EndCause::Review, work, flag) };
        assert_commands([
            (delivering(EndCause::Verified, Branch, "--pr"), "report g"),
            (delivering(EndCause::StepLimit, WorkTree, "--commit"), "run g --until-complete --commit"),
            (delivering(EndCause::Approval, Branch, "--push"), "resume g --until-complete --push"),
            (review(AllApproved, WorkTree, "--commit"), "run g --until-complete --commit"),
            (review(Waiting, Branch, "--pr"), "approve g && visidog run g --until-complete --pr"),
            (review(Waiting, BatchBranch, "--branch"), "approve g && visidog run --all --until-complete --branch"),
            (review(AllApproved, BatchBranch, "--push"), "run --all --until-complete --push"),
            (delivering(EndCause::StepLimit, BatchBranch, "--branch"), "run g --until-complete --branch"),
            (delivering(EndCause::Crash, BatchWorktree, "--branch"), "run --all --until-complete --branch"),
            (
                delivering(EndCause::NeedsHuman, BatchWorktree, "--branch"),
                "revise \"your answer\" g && visidog run --all --until-complete --branch",
            ),
            (delivering(EndCause::Stop, BatchWorktree, "--branch"), "resume --all --until-complete --branch"),
            (
                delivering(EndCause::NeedsHuman, BatchBranch, "--branch"),
                "resume g --until-complete --answer \"your answer\" --branch",
            ),
        ]);
    }

    #[test]
    fn flags_that_do_not_carry_over_are_repeated() {
        let with_agent = |state| GoalState { agent_flags: vec!["--agent codex".into()], ..state };
        let with_holdout = |state| GoalState { needs_holdout: true, ..state };
        let planning = || GoalState { mode: Mode::Plan, ..ended(EndCause::Quota) };
        assert_commands([
            (with_agent(ended(EndCause::StepLimit)), "run g --until-complete --agent codex"),
            (with_agent(planning()), "plan g --agent codex"),
            (with_agent(ended(EndCause::Verified)), "report g"),
            (with_holdout(ended(EndCause::StepLimit)), "run g --until-complete --holdout FILE"),
            (with_holdout(planning()), "run g --until-complete --holdout FILE"),
        ]);
    }

    #[test]
    fn a_spent_budget_is_raised() {
        let failed =
            |budget: Budget, spent| GoalState { budget: budget.or(Budget::DEFAULT), spent, ..ended(EndCause::Budget) };
        let cost = |limit| Budget { max_cost_usd: Some(limit), ..Budget::default() };
        let tokens = |limit| Budget { max_tokens: Some(limit), ..Budget::default() };
        let nothing = BudgetUse::default();
        assert_commands([
            (
                failed(Budget::DEFAULT, BudgetUse { iterations: 50, hours: 8.1, ..nothing }),
                "resume g --until-complete --max-iterations 100 --max-hours 17",
            ),
            (failed(tokens(10), BudgetUse { tokens: 12, ..nothing }), "resume g --until-complete --max-tokens 24"),
            (failed(tokens(0), nothing), "resume g --until-complete --max-tokens 1000000"),
            (failed(cost(5.0), BudgetUse { cost_usd: 5.2, ..nothing }), "resume g --until-complete --max-cost 11"),
            (failed(cost(5.0), BudgetUse { cost_usd: 1.0, ..nothing }), "resume g --until-complete --max-cost 10"),
            (failed(cost(0.0), nothing), "resume g --until-complete --max-cost 1"),
            (GoalState { mode: Mode::Plan, ..failed(cost(0.0), nothing) }, "plan g --max-cost 1"),
        ]);
    }
}
