//! Tracks the time, tokens and money that are left, and ends the session when one runs out.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::bail;

use super::end_session::{EndSession, end_if_stopped};
use super::host::all_agents;
use crate::agent::{Team, Usage};
use crate::config::Budget;
use crate::error::UserError;
use crate::journal::{EndCause, Ending, Heartbeat, Mode, State};
use crate::process::StopSignal;

/// Refuses a cost budget if one of the agents doesn't report what it costs.
pub fn check_cost_budget(team: &Team, budget: Option<f64>) -> anyhow::Result<()> {
    if let Some(budget) = budget
        && let Some(agent) = all_agents(team).find(|agent| !agent.knows_cost())
    {
        bail!(UserError::new(
            format!("a cost budget of ${budget} cannot be enforced, because {} reports no cost", agent.name()),
            "add the model under `prices` in goal.config.yml, or use a budget of iterations, hours or tokens"
        ));
    }
    Ok(())
}

pub struct BudgetTracker {
    /// `--deadline`.
    deadline: Option<Instant>,
    meter: Meter,
    turn_ended: Condvar,
}

impl BudgetTracker {
    pub fn new(deadline: Option<Instant>) -> Self {
        BudgetTracker { deadline, meter: Meter(Arc::default()), turn_ended: Condvar::new() }
    }

    /// Budgets add up over a run's sessions. They count from zero under `--infinite`, and also in a session that only
    /// proves, which must be able to finish a goal whose budget is spent.
    pub fn start_session(&self, state: &State, mode: Mode, budget: Budget) {
        let is_carried_over = matches!(mode, Mode::Run | Mode::Plan);
        let time_used = Duration::from_millis(if is_carried_over { state.spent.clock_ms } else { 0 });
        let time_allowed = budget.max_hours.and_then(|hours| Duration::try_from_secs_f64(hours * 3600.0).ok());
        *self.meter.lock() = Spending {
            budget,
            mode,
            time_runs_out: time_allowed.and_then(|time| Instant::now().checked_add(time.saturating_sub(time_used))),
            clock_ms: state.spent.clock_ms,
            since: Some(Instant::now()),
            spent: if is_carried_over { state.spent.usage } else { Usage::default() },
            ..Spending::default()
        };
    }

    pub fn meter(&self) -> Meter {
        self.meter.clone()
    }

    /// When any running command is ended: at the deadline or at the end of the time budget, whichever is first.
    pub fn cutoff(&self) -> Option<Instant> {
        self.deadline.into_iter().chain(self.meter.lock().time_runs_out).min()
    }

    /// Fails if the run was told to stop, or is out of time.
    pub fn ensure_may_run(&self, stop: &StopSignal) -> Result<(), EndSession> {
        if let Some(error) = end_if_stopped(stop) {
            return Err(error);
        }
        let spending = self.meter.lock();
        let now = Instant::now();
        if spending.time_runs_out.is_some_and(|end| end <= now) {
            let hours = spending.budget.max_hours.unwrap_or_default();
            return Err(spending.out_of_budget(format!("The time budget is spent: {hours} hours.")));
        }
        if self.deadline.is_some_and(|end| end <= now) {
            return Err(EndSession(Ending::new(EndCause::Deadline, "The deadline is reached, and work remains.")));
        }
        Ok(())
    }

    /// Fails if the run is out of tokens or money.
    pub fn ensure_may_spend(&self) -> Result<(), EndSession> {
        let spending = self.meter.lock();
        let total = spending.total();
        if let Some(limit) = spending.budget.max_tokens
            && total.tokens() >= limit
        {
            return Err(spending.out_of_budget(format!("The token budget is spent: {} of {limit}.", total.tokens())));
        }
        let cost = total.cost_usd.unwrap_or(0.0);
        if let Some(limit) = spending.budget.max_cost_usd
            && cost >= limit
        {
            return Err(spending.out_of_budget(format!("The cost budget is spent: ${cost:.2} of ${limit:.2}.")));
        }
        Ok(())
    }

    /// The error for an agent that stopped at the cost limit it was given. Its reported cost may be a little lower.
    pub fn agent_reached_limit(&self) -> EndSession {
        match self.ensure_may_spend() {
            Err(error) => error,
            Ok(()) => self.meter.lock().out_of_budget("The cost budget is spent.".into()),
        }
    }

    /// Divides the money that is left among this many turns, until the guard is dropped.
    pub fn share_among(&self, turns: usize) -> SharingGuard<'_> {
        self.meter.lock().parallel_turns = turns;
        SharingGuard(self)
    }

    /// Waits until a turn can begin without overrunning a budget together with those that are running.
    pub fn begin_turn(&self, stop: &StopSignal) -> Result<TurnBudget<'_>, EndSession> {
        let must_wait = |spending: &mut Spending| spending.active_turns > 0 && !spending.can_afford_another_turn();
        let mut spending =
            self.turn_ended.wait_while(self.meter.lock(), must_wait).unwrap_or_else(PoisonError::into_inner);
        spending.active_turns += 1;
        let sharers = if spending.can_afford_another_turn() {
            (spending.parallel_turns + 1).saturating_sub(spending.active_turns).max(1)
        } else {
            1
        };
        let max_cost = spending.unreserved_cost().map(|cost| cost / sharers as f64);
        spending.reserved_cost += max_cost.unwrap_or(0.0);
        let is_all_that_is_left = sharers == 1 && spending.active_turns == 1;
        drop(spending);

        let turn_budget = TurnBudget { tracker: self, max_cost, is_all_that_is_left };
        self.ensure_may_run(stop)?;
        self.ensure_may_spend()?;
        Ok(turn_budget)
    }

    /// Notes what a running turn has used so far.
    pub fn update_usage(&self, turn: u32, so_far: Usage) {
        self.meter.lock().running.insert(turn, so_far);
    }
}

/// A handle through which another thread can read what is being spent.
#[derive(Clone)]
pub struct Meter(Arc<Mutex<Spending>>);

impl Meter {
    fn lock(&self) -> MutexGuard<'_, Spending> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn heartbeat(&self) -> Heartbeat {
        let spending = self.lock();
        let elapsed_ms = spending.since.map_or(0, |since| since.elapsed().as_millis() as u64);
        Heartbeat {
            at: jiff::Timestamp::now(),
            clock_ms: spending.clock_ms.saturating_add(elapsed_ms),
            turns: spending.running.clone().into_iter().collect(),
        }
    }
}

#[derive(Default)]
struct Spending {
    budget: Budget,
    mode: Mode,
    time_runs_out: Option<Instant>,
    /// The run's clock at `since`.
    clock_ms: u64,
    since: Option<Instant>,
    /// The usage of the finished turns that count against the budget.
    spent: Usage,
    /// The usage of the running turns, by their numbers.
    running: BTreeMap<u32, Usage>,
    /// How many turns may run side by side.
    parallel_turns: usize,
    active_turns: usize,
    /// The money that is set aside for the active turns.
    reserved_cost: f64,
    peak: Option<PeakUsage>,
}

/// The most that one turn of this session has used.
#[derive(Clone, Copy, Default)]
struct PeakUsage {
    tokens: u64,
    cost: f64,
}

impl Spending {
    fn total(&self) -> Usage {
        let mut total = self.spent;
        for usage in self.running.values() {
            total.add(usage);
        }
        total
    }

    /// `None` if there is no cost budget.
    fn unreserved_cost(&self) -> Option<f64> {
        Some((self.budget.max_cost_usd? - self.spent.cost_usd.unwrap_or(0.0) - self.reserved_cost).max(0.0))
    }

    /// Whether the budgets would hold if the active turns and one more each used as much as the largest so far.
    fn can_afford_another_turn(&self) -> bool {
        let Budget { max_tokens, max_cost_usd, .. } = self.budget;
        let Some(peak) = self.peak else { return max_tokens.is_none() && max_cost_usd.is_none() };
        let turns = self.active_turns + 1;
        let tokens = self.spent.tokens().saturating_add(peak.tokens.saturating_mul(turns as u64));
        let cost = self.spent.cost_usd.unwrap_or(0.0) + peak.cost * turns as f64;
        max_tokens.is_none_or(|limit| tokens <= limit) && max_cost_usd.is_none_or(|limit| cost <= limit)
    }

    fn out_of_budget(&self, reason: String) -> EndSession {
        let cause = if self.mode == Mode::Infinite { EndCause::Cycles } else { EndCause::Budget };
        EndSession(Ending::new(cause, reason))
    }
}

/// What one turn may spend. The money is reserved until this is dropped.
pub struct TurnBudget<'a> {
    tracker: &'a BudgetTracker,
    /// The limit to pass to an agent that can enforce one itself.
    pub max_cost: Option<f64>,
    /// No other turn has a part of what is left.
    pub is_all_that_is_left: bool,
}

impl TurnBudget<'_> {
    pub fn end(self, turn: u32, usage: &Usage) {
        let mut spending = self.tracker.meter.lock();
        spending.running.remove(&turn);
        spending.spent.add(usage);
        let peak = spending.peak.get_or_insert_default();
        peak.tokens = peak.tokens.max(usage.tokens());
        peak.cost = peak.cost.max(usage.cost_usd.unwrap_or(0.0));
    }
}

impl Drop for TurnBudget<'_> {
    fn drop(&mut self) {
        let mut spending = self.tracker.meter.lock();
        spending.active_turns -= 1;
        spending.reserved_cost -= self.max_cost.unwrap_or(0.0);
        self.tracker.turn_ended.notify_all();
    }
}

/// While this lives, the budget is divided among turns that run side by side.
pub struct SharingGuard<'a>(&'a BudgetTracker);

impl Drop for SharingGuard<'_> {
    fn drop(&mut self) {
        self.0.meter.lock().parallel_turns = 1;
    }
}
