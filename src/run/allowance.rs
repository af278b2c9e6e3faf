//! Time, tokens and money: what is left, and the ending when something runs out.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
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
}

/// What is being spent right now.
#[derive(Clone)]
pub struct Meter(Arc<Mutex<Reading>>);

struct Reading {
    budget: Budget,
    infinite: bool,
    out_of_hours: Option<Instant>,
    /// The run's clock at `since`.
    clock_ms: u64,
    since: Instant,
    /// Of the finished turns that count against the budget.
    spent: Usage,
    running: BTreeMap<u32, Usage>,
}

impl Meter {
    fn read(&self) -> MutexGuard<'_, Reading> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn pulse(&self) -> Pulse {
        let reading = self.read();
        let clock_ms = reading.clock_ms.saturating_add(reading.since.elapsed().as_millis() as u64);
        Pulse { at: jiff::Timestamp::now(), clock_ms, turns: reading.running.clone().into_iter().collect() }
    }
}

impl Reading {
    fn total(&self) -> Usage {
        let mut total = self.spent;
        self.running.values().for_each(|usage| total.add(usage));
        total
    }

    fn over(&self, reason: String) -> Halt {
        Halt(Ending::new(if self.infinite { Cause::Cycles } else { Cause::Budget }, reason))
    }
}

impl Allowance {
    pub fn new(deadline: Option<Instant>) -> Self {
        let (budget, spent, running) = Default::default();
        let reading =
            Reading { budget, infinite: false, out_of_hours: None, clock_ms: 0, since: Instant::now(), spent, running };
        Allowance { deadline, meter: Meter(Arc::new(Mutex::new(reading))) }
    }

    /// Budgets add up over a run's sessions. Those of `--infinite` count from here, as do those of a
    /// session that only proves: it must be able to finish a goal whose budget is spent.
    pub fn open(&self, state: &State, mode: Mode, budget: Budget) {
        let carried_over = matches!(mode, Mode::Run | Mode::Plan);
        let used = Duration::from_millis(if carried_over { state.clock_ms } else { 0 });
        let hours = budget.max_hours.and_then(|hours| Duration::try_from_secs_f64(hours * 3600.0).ok());
        *self.meter.read() = Reading {
            budget,
            infinite: mode == Mode::Infinite,
            out_of_hours: hours.and_then(|hours| Instant::now().checked_add(hours.saturating_sub(used))),
            clock_ms: state.clock_ms,
            since: Instant::now(),
            spent: if carried_over { state.usage } else { Usage::default() },
            running: BTreeMap::new(),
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
        let (reading, now) = (self.meter.read(), Instant::now());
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
        let (total, budget) = (reading.total(), reading.budget);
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

    pub fn cost_left(&self) -> Option<f64> {
        let reading = self.meter.read();
        reading.budget.max_cost_usd.map(|most| (most - reading.total().cost_usd.unwrap_or(0.0)).max(0.0))
    }

    pub fn turn_used(&self, turn: u32, so_far: Usage) {
        self.meter.read().running.insert(turn, so_far);
    }

    pub fn turn_ended(&self, turn: u32, usage: &Usage) {
        let mut reading = self.meter.read();
        reading.running.remove(&turn);
        reading.spent.add(usage);
    }
}
