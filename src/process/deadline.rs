//! The invocation's signal and deadline, for the waits that have no [`Stop`] or limit of their own.

use std::os::unix::process::CommandExt;
use std::process::Output;
use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{Stop, StopReason};

const TICK: Duration = Duration::from_millis(100);
/// A cancelled job has 7.5 seconds, of which ending its agent may take 3.
const AFTER_SIGNAL: Duration = Duration::from_millis(2500);
const AFTER_STOP: Duration = Duration::from_secs(60);
const SHORTEST_OVERTIME: Duration = Duration::from_secs(5);
const LONGEST_OVERTIME: Duration = Duration::from_secs(300);

static STOP: OnceLock<Stop> = OnceLock::new();
static DEADLINE: OnceLock<Deadline> = OnceLock::new();
/// Set once a program had to be ended. The next is likely to hang in the same way.
static HAS_HUNG: OnceLock<()> = OnceLock::new();

struct Deadline {
    at: Instant,
    /// For committing and pushing the work afterwards.
    overtime: Duration,
}

pub(super) fn watch(stop: &Stop) {
    let _ = STOP.set(stop.clone());
}

/// Gives the time at which `length` from now is over. Only an invocation's first deadline counts.
pub fn set(length: Duration) -> Option<Instant> {
    let at = Instant::now().checked_add(length)?;
    let overtime = (length / 10).clamp(SHORTEST_OVERTIME, LONGEST_OVERTIME);
    Some(DEADLINE.get_or_init(|| Deadline { at, overtime }).at)
}

pub fn get() -> Option<Instant> {
    DEADLINE.get().map(|deadline| deadline.at)
}

fn stop_reason() -> Option<StopReason> {
    STOP.get()?.reason()
}

/// Whether the invocation was told to stop, or is past its deadline.
pub(super) fn has_passed() -> bool {
    stop_reason().is_some() || DEADLINE.get().is_some_and(|deadline| deadline.at <= Instant::now())
}

/// How long something that saves the work may take if it begins now. `None` is no limit.
pub fn time_to_save() -> Option<Duration> {
    let until_deadline = DEADLINE.get().map(|end| end.at.saturating_duration_since(Instant::now()) + end.overtime);
    let after_stop = stop_reason().map(|reason| match reason {
        StopReason::Asked => AFTER_STOP,
        StopReason::Signal(_) => AFTER_SIGNAL,
    });
    until_deadline.into_iter().chain(after_stop).min()
}

/// Runs a program that is normally quick. `None` means that it was ended, with its children, for outlasting a
/// signal or the deadline.
pub fn run_briefly(command: &duct::Expression) -> std::io::Result<Option<Output>> {
    if STOP.get().is_none() {
        return command.run().map(Some);
    }
    let in_own_group = command.before_spawn(|command| {
        command.process_group(0);
        Ok(())
    });
    let handle = in_own_group.start()?;
    let group = handle.pids().first().and_then(|pid| Pid::from_raw(i32::try_from(*pid).ok()?));
    let (running, ended) = mpsc::channel();
    std::thread::scope(|scope| {
        let watcher = std::thread::Builder::new().spawn_scoped(scope, move || end_if_late(group, &ended));
        let output = handle.into_output();
        drop(running);
        let was_late = watcher.is_ok_and(|watcher| watcher.join().unwrap_or(false));
        if was_late { Ok(None) } else { output.map(Some) }
    })
}

fn end_if_late(group: Option<Pid>, ended: &Receiver<()>) -> bool {
    let still_runs_after = |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
    let mut late = Duration::ZERO;
    while still_runs_after(TICK) {
        if !has_passed() {
            continue;
        }
        late += TICK;
        let allowed = if HAS_HUNG.get().is_some() { Some(Duration::from_secs(1)) } else { time_to_save() };
        if let Some(group) = group
            && Some(late) >= allowed
        {
            let _ = HAS_HUNG.set(());
            // On TERM, git removes its lock files.
            let _ = kill_process_group(group, Signal::TERM);
            if still_runs_after(5 * TICK) {
                let _ = kill_process_group(group, Signal::KILL);
            }
            return true;
        }
    }
    false
}
