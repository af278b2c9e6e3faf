//! The command to type next.

use super::View;
use crate::journal::{Cause, Mode, Status};

impl View<'_> {
    /// The goal as a command takes it.
    pub fn goal_argument(&self) -> String {
        let is_usual = self.place.contract.starts_with("goals")
            || self.place.contract.components().count() == 1 && self.place.id == "root";
        let name = if is_usual { self.place.id.as_str().into() } else { self.place.contract.to_string_lossy() };
        shlex::try_quote(&name).map_or_else(|_| name.to_string(), String::from)
    }

    pub fn next_command(&self) -> String {
        let state = self.state;
        let command = self.command_to_go_on();
        if state.ended_by(Cause::Review) {
            // The branch and its pull request learn of the approval from the next run.
            let deliver = state.delivery.branch_flag.as_ref().map(|flag| match state.terms.is_in_batch {
                true => format!("visidog run --all {flag}"),
                false => format!("visidog run {} {flag}", self.goal_argument()),
            });
            return match deliver {
                Some(deliver) if self.is_all_approved() => deliver,
                Some(deliver) => format!("{command} && {deliver}"),
                None => command,
            };
        }
        let commit = (state.terms.commits && state.mode != Mode::Infinite).then_some("--commit");
        match state
            .delivery
            .branch_flag
            .as_deref()
            .or(commit)
            .filter(|_| (self.ending.is_some() || self.state.session.is_none()) && self.status() != Status::Complete)
        {
            Some(flag) => format!("{command} {flag}"),
            None => command,
        }
    }

    fn command_to_go_on(&self) -> String {
        let goal = self.goal_argument();
        let how = if self.state.mode == Mode::Infinite { "--infinite" } else { "--until-complete" };
        let Some(ending) = &self.ending else {
            return if self.state.session.is_some() {
                format!("visidog status {goal}")
            } else {
                format!("visidog run {goal} {how}")
            };
        };
        match ending.cause {
            Cause::Verified => format!("visidog report {goal}"),
            Cause::Budget => format!("visidog resume {goal} {how}{}", self.larger_budget()),
            Cause::Review | Cause::NeedsHuman if self.is_all_approved() => format!("visidog run {goal} {how}"),
            Cause::Review => format!("visidog approve {goal}"),
            Cause::NeedsHuman => format!("visidog resume {goal} {how} --answer \"your answer\""),
            // `approve` would not find a plan that is only on the goal's branch.
            Cause::Approval if self.state.delivery.branch.is_some() => format!("visidog resume {goal} {how}"),
            Cause::Stop => format!("visidog resume {goal} {how}"),
            Cause::Approval => format!("visidog approve {goal} && visidog run {goal} {how}"),
            _ => format!("visidog run {goal} {how}"),
        }
    }

    fn is_all_approved(&self) -> bool {
        !self.state.finish.approved_findings.is_empty()
            && self.state.open_findings().is_some_and(|open| open.is_clear())
    }

    /// Twice what was spent, of each budget that ran out.
    fn larger_budget(&self) -> String {
        let budget = self.state.terms.budget();
        let hours = self.hours();
        let iteration = self.state.iteration;
        let tokens = self.usage.tokens();
        let cost = self.usage.cost_usd.unwrap_or(0.0);
        let flags = [
            budget
                .max_iterations
                .filter(|most| iteration >= *most)
                .map(|_| format!(" --max-iterations {}", iteration.max(1).saturating_mul(2))),
            budget
                .max_hours
                .filter(|most| hours >= most * 0.99)
                .map(|_| format!(" --max-hours {}", (hours * 2.0).ceil())),
            budget
                .max_tokens
                .filter(|most| tokens >= *most)
                .map(|_| format!(" --max-tokens {}", tokens.saturating_mul(2))),
            budget
                .max_cost_usd
                .filter(|most| cost >= most * 0.9)
                .map(|_| format!(" --max-cost {}", (cost * 2.0).ceil())),
        ];
        flags.into_iter().flatten().collect()
    }
}
