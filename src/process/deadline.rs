//! Keeps the invocation's deadline, and applies it and the stop signal to waits that have no limit of their own.

use std::os::unix::process::CommandExt;
use std::process::Output;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::stop::{StopReason, StopSignal};

const TICK: Duration = Duration::from_millis(100);
/// The time for saving after a signal. GitHub Actions gives a cancelled job 7.5 seconds, and ending the agent may take
/// 3 of them.
const AFTER_SIGNAL: Duration = Duration::from_millis(2500);
/// The time for saving after `visidog stop`.
const AFTER_STOP: Duration = Duration::from_secs(60);
const MIN_OVERTIME: Duration = Duration::from_secs(5);
const MAX_OVERTIME: Duration = Duration::from_secs(300);

static DEADLINE: OnceLock<Deadline> = OnceLock::new();
/// Set once a program had to be killed. The next one is likely to hang in the same way, and gets less time.
static HAS_HUNG: AtomicBool = AtomicBool::new(false);

struct Deadline {
    at: Instant,
    /// The extra time for committing and pushing the work.
    overtime: Duration,
}

/// Sets the deadline to `length` from now, and returns it. If the invocation has one already, that one stays.
pub fn set(length: Duration) -> Option<Instant> {
    let at = Instant::now().checked_add(length)?;
    let overtime = (length / 10).clamp(MIN_OVERTIME, MAX_OVERTIME);
    Some(DEADLINE.get_or_init(|| Deadline { at, overtime }).at)
}

pub fn get() -> Option<Instant> {
    DEADLINE.get().map(|deadline| deadline.at)
}

fn stop_reason() -> Option<StopReason> {
    StopSignal::registered()?.reason()
}

/// Whether the invocation was told to stop, or is past its deadline.
pub(super) fn has_passed() -> bool {
    stop_reason().is_some() || DEADLINE.get().is_some_and(|deadline| deadline.at <= Instant::now())
}

/// How long a commit or a push may take if it begins now. `None` means no limit.
pub fn time_to_save() -> Option<Duration> {
    let until_deadline = DEADLINE.get().map(|end| end.at.saturating_duration_since(Instant::now()) + end.overtime);
    let after_stop = stop_reason().map(|reason| match reason {
        StopReason::Requested => AFTER_STOP,
        StopReason::Signal(_) => AFTER_SIGNAL,
    });
    until_deadline.into_iter().chain(after_stop).min()
}

/// Runs a program that is normally quick. If it runs on for too long after a signal or the deadline, it is killed with
/// its children, and the result is `None`.
pub fn run_until_overdue(command: &duct::Expression) -> std::io::Result<Option<Output>> {
    if StopSignal::registered().is_none() {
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
        let watcher = std::thread::Builder::new().spawn_scoped(scope, move || kill_if_overdue(group, &ended));
        let output = handle.into_output();
        drop(running);
        let was_killed = watcher.is_ok_and(|watcher| watcher.join().unwrap_or(false));
        if was_killed { Ok(None) } else { output.map(Some) }
    })
}

/// Watches a process group until `ended` is disconnected. Returns whether it had to kill the group.
fn kill_if_overdue(group: Option<Pid>, ended: &Receiver<()>) -> bool {
    let Some(group) = group else { return false };
    let still_runs_after = |wait| ended.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
    let mut overdue = Duration::ZERO;
    while still_runs_after(TICK) {
        if !has_passed() {
            continue;
        }
        overdue += TICK;
        let allowed = if HAS_HUNG.load(Ordering::SeqCst) { Some(Duration::from_secs(1)) } else { time_to_save() };
        if allowed.is_none_or(|allowed| overdue >= allowed) {
            HAS_HUNG.store(true, Ordering::SeqCst);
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
