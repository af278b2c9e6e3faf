//! Time, tokens and money: what is left, and the ending when something runs out.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::agent::Usage;
use crate::config::Budget;
use crate::journal::{Cause, Ending, Mode, Pulse, State};
use crate::process::{Stop, StopReason};

/// Ends the run from wherever it is.
#[derive(Debug)]
pub struct Halt(pub Ending);

impl std::error::Error for Halt {}

impl std::fmt::Display for Halt {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0.reason)
    }
}

/// The ending, if the run was told to stop.
pub fn stopped(stop: &Stop) -> Option<Halt> {
    Some(Halt(match stop.reason()? {
        StopReason::Asked => Ending::new(Cause::Stop, "Stopped by `visidog stop`."),
        StopReason::Signal(number) => {
            let name = signal_hook::low_level::signal_name(number).unwrap_or("a signal");
            Ending::new(Cause::Signal(number), format!("The run was interrupted by {name}."))
        }
    }))
}

pub struct Allowance {
    /// `--deadline`.
    deadline: Option<Instant>,
    meter: Meter,
    turn_ended: Condvar,
}

/// What is being spent right now.
#[derive(Clone)]
pub struct Meter(Arc<Mutex<Reading>>);

#[derive(Default)]
struct Reading {
    budget: Budget,
    infinite: bool,
    out_of_hours: Option<Instant>,
    /// The run's clock at `since`.
    clock_ms: u64,
    since: Option<Instant>,
    /// Of the finished turns that count against the budget.
    spent: Usage,
    running: BTreeMap<u32, Usage>,
    /// How many turns may run side by side, how many do, and the money that is set aside for those.
    width: usize,
    active: usize,
    reserved: f64,
    /// The most tokens and money that one turn of this session has taken.
    dearest: Option<(u64, f64)>,
}

/// What one turn may spend.
pub struct Share<'a> {
    allowance: &'a Allowance,
    /// For an agent that can enforce a cost limit itself.
    pub cost: Option<f64>,
    /// No other turn has a part of what is left.
    pub is_all: bool,
}

impl Share<'_> {
    pub fn end(self, turn: u32, usage: &Usage) {
        let mut reading = self.allowance.meter.read();
        reading.running.remove(&turn);
        reading.spent.add(usage);
        let (tokens, cost) = reading.dearest.unwrap_or_default();
        reading.dearest = Some((tokens.max(usage.tokens()), cost.max(usage.cost_usd.unwrap_or(0.0))));
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        let mut reading = self.allowance.meter.read();
        reading.active -= 1;
        reading.reserved -= self.cost.unwrap_or(0.0);
        self.allowance.turn_ended.notify_all();
    }
}

/// While this lives, turns run side by side.
pub struct Together<'a>(&'a Allowance);

impl Drop for Together<'_> {
    fn drop(&mut self) {
        self.0.meter.read().width = 1;
    }
}

impl Meter {
    fn read(&self) -> MutexGuard<'_, Reading> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn pulse(&self) -> Pulse {
        let reading = self.read();
        let clock_ms =
            reading.clock_ms.saturating_add(reading.since.map_or(0, |since| since.elapsed().as_millis() as u64));
        Pulse { at: jiff::Timestamp::now(), clock_ms, turns: reading.running.clone().into_iter().collect() }
    }
}

impl Reading {
    fn total(&self) -> Usage {
        let mut total = self.spent;
        self.running.values().for_each(|usage| total.add(usage));
        total
    }

    /// Whether the budgets would hold if the running turns and one more each took as much as the dearest so far.
    fn has_room_for_another(&self) -> bool {
        let (turns, Budget { max_tokens, max_cost_usd, .. }) = (self.active + 1, self.budget);
        let Some((tokens, cost)) = self.dearest else { return max_tokens.is_none() && max_cost_usd.is_none() };
        max_tokens.is_none_or(|most| self.spent.tokens().saturating_add(tokens.saturating_mul(turns as u64)) <= most)
            && max_cost_usd.is_none_or(|most| self.spent.cost_usd.unwrap_or(0.0) + cost * turns as f64 <= most)
    }

    fn over(&self, reason: String) -> Halt {
        Halt(Ending::new(if self.infinite { Cause::Cycles } else { Cause::Budget }, reason))
    }
}

impl Allowance {
    pub fn new(deadline: Option<Instant>) -> Self {
        Allowance { deadline, meter: Meter(Arc::default()), turn_ended: Condvar::new() }
    }

    /// Budgets add up over a run's sessions. Those of `--infinite` count from here, as do those of a
    /// session that only proves: it must be able to finish a goal whose budget is spent.
    pub fn open(&self, state: &State, mode: Mode, budget: Budget) {
        let carried_over = matches!(mode, Mode::Run | Mode::Plan);
        let used = Duration::from_millis(if carried_over { state.spent.clock_ms } else { 0 });
        let hours = budget.max_hours.and_then(|hours| Duration::try_from_secs_f64(hours * 3600.0).ok());
        *self.meter.read() = Reading {
            budget,
            infinite: mode == Mode::Infinite,
            out_of_hours: hours.and_then(|hours| Instant::now().checked_add(hours.saturating_sub(used))),
            clock_ms: state.spent.clock_ms,
            since: Some(Instant::now()),
            spent: if carried_over { state.spent.usage } else { Usage::default() },
            ..Reading::default()
        };
    }

    pub fn meter(&self) -> Meter {
        self.meter.clone()
    }

    /// When whatever is running gets cut.
    pub fn cutoff(&self) -> Option<Instant> {
        self.deadline.into_iter().chain(self.meter.read().out_of_hours).min()
    }

    /// Whether anything at all may run.
    pub fn check(&self, stop: &Stop) -> Result<(), Halt> {
        let reading = self.meter.read();
        let now = Instant::now();
        let halt = |cause, reason: &str| Err(Halt(Ending::new(cause, reason)));
        match stopped(stop) {
            Some(halt) => Err(halt),
            None if reading.out_of_hours.is_some_and(|end| end <= now) => Err(reading
                .over(format!("The time budget is spent: {} hours.", reading.budget.max_hours.unwrap_or_default()))),
            None if self.deadline.is_some_and(|end| end <= now) => {
                halt(Cause::Deadline, "The deadline is reached, and work remains.")
            }
            None => Ok(()),
        }
    }

    /// Whether a model may be asked for more.
    pub fn check_money(&self) -> Result<(), Halt> {
        let reading = self.meter.read();
        let total = reading.total();
        let budget = reading.budget;
        if let Some(most) = budget.max_tokens.filter(|most| total.tokens() >= *most) {
            return Err(reading.over(format!("The token budget is spent: {} of {most}.", total.tokens())));
        }
        match budget.max_cost_usd.map(|most| (total.cost_usd.unwrap_or(0.0), most)) {
            Some((cost, most)) if cost >= most => {
                Err(reading.over(format!("The cost budget is spent: ${cost:.2} of ${most:.2}.")))
            }
            _ => Ok(()),
        }
    }

    /// The agent's own cost limit was hit, although its report may fall a little short of ours.
    pub fn spent_by_agent(&self) -> Halt {
        self.check_money().err().unwrap_or_else(|| self.meter.read().over("The cost budget is spent.".into()))
    }

    pub fn share_among(&self, turns: usize) -> Together<'_> {
        self.meter.read().width = turns;
        Together(self)
    }

    /// Waits until a turn can begin without overrunning a budget together with those that are running.
    pub fn begin_turn(&self, stop: &Stop) -> Result<Share<'_>, Halt> {
        let must_wait = |reading: &mut Reading| reading.active > 0 && !reading.has_room_for_another();
        let mut reading =
            self.turn_ended.wait_while(self.meter.read(), must_wait).unwrap_or_else(PoisonError::into_inner);
        reading.active += 1;
        let sharers =
            if reading.has_room_for_another() { (reading.width + 1).saturating_sub(reading.active).max(1) } else { 1 };
        let free =
            reading.budget.max_cost_usd.map(|most| most - reading.spent.cost_usd.unwrap_or(0.0) - reading.reserved);
        let cost = free.map(|free| free.max(0.0) / sharers as f64);
        reading.reserved += cost.unwrap_or(0.0);
        let share = Share { allowance: self, cost, is_all: sharers == 1 && reading.active == 1 };
        drop(reading);
        self.check(stop)?;
        self.check_money()?;
        Ok(share)
    }

    pub fn turn_used(&self, turn: u32, so_far: Usage) {
        self.meter.read().running.insert(turn, so_far);
    }
}
