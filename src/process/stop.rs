//! Turns signals into a request to stop that every wait can watch.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};

static REGISTERED: OnceLock<StopSignal> = OnceLock::new();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    /// The user ran `visidog stop`.
    Requested,
    Signal(i32),
}

/// Tells whether the run must stop. Its file descriptor becomes readable then, and stays so, which lets any `poll`
/// watch it.
#[derive(Clone, Debug)]
pub struct StopSignal {
    signal: Arc<AtomicUsize>,
    read_end: Arc<UnixStream>,
}

impl StopSignal {
    /// Installs the signal handlers.
    pub fn on_signals() -> Result<Self> {
        let signal = Arc::new(AtomicUsize::new(0));
        let (read_end, write_end) = UnixStream::pair()?;
        let mut numbers = vec![SIGINT, SIGTERM, SIGUSR1];
        if !started_by_nohup() {
            numbers.push(SIGHUP);
        }
        for number in numbers {
            signal_hook::flag::register_usize(number, signal.clone(), number.unsigned_abs() as usize)?;
            signal_hook::low_level::pipe::register(number, write_end.try_clone()?)?;
        }
        // A file size limit then fails the write, like a full disk, instead of killing the run.
        signal_hook::flag::register(SIGXFSZ, Arc::<AtomicBool>::default())?;
        let stop = StopSignal { signal, read_end: Arc::new(read_end) };
        let _ = REGISTERED.set(stop.clone());
        Ok(stop)
    }

    /// The first one that [`Self::on_signals`] made in this process.
    pub(super) fn registered() -> Option<&'static StopSignal> {
        REGISTERED.get()
    }

    /// A stop that is never requested, for the cleanup after the run was told to stop.
    pub fn never() -> Result<Self> {
        let (read_end, write_end) = UnixStream::pair()?;
        // Closing the write end would make the read end readable.
        std::mem::forget(write_end);
        Ok(StopSignal { signal: Arc::default(), read_end: Arc::new(read_end) })
    }

    /// Makes this process ignore `visidog stop`, which then waits for it instead of killing it. Short commands that
    /// take the lock call this.
    pub fn ignore_stop_requests() -> Result<()> {
        Ok(signal_hook::flag::register(SIGUSR1, Arc::<AtomicBool>::default()).map(drop)?)
    }

    /// Asks the runner with this process id to stop.
    pub fn request(pid: u32) -> Result<()> {
        let pid = rustix::process::Pid::from_raw(pid.try_into()?).ok_or(rustix::io::Errno::SRCH)?;
        Ok(rustix::process::kill_process(pid, rustix::process::Signal::USR1)?)
    }

    pub fn reason(&self) -> Option<StopReason> {
        match i32::try_from(self.signal.load(Ordering::SeqCst)) {
            Ok(0) | Err(_) => None,
            Ok(SIGUSR1) => Some(StopReason::Requested),
            Ok(number) => Some(StopReason::Signal(number)),
        }
    }

    /// Waits for `duration`, or less if the run must stop.
    pub fn sleep(&self, duration: Duration) {
        let started = Instant::now();
        while self.reason().is_none() && started.elapsed() < duration {
            let left = poll_timeout(duration.saturating_sub(started.elapsed()));
            let _ = poll(&mut [PollFd::new(self, PollFlags::IN)], left.as_ref());
        }
    }
}

impl AsFd for StopSignal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.read_end.as_fd()
    }
}

/// `nohup` leaves HUP ignored, and a handler would undo that.
fn started_by_nohup() -> bool {
    let Ok(status) = std::fs::read_to_string("/proc/self/status") else { return child_survives_hangup() };
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}

/// Tells whether HUP is ignored on a system with no /proc, since a child inherits an ignored signal.
fn child_survives_hangup() -> bool {
    duct::cmd!("/bin/sh", "-c", "kill -HUP $$").stdin_null().stdout_null().stderr_null().run().is_ok()
}

/// Caps a timeout for `poll` at one day, since macOS refuses more than 24 days. The caller then polls again.
pub fn poll_timeout(wait: Duration) -> Option<Timespec> {
    wait.min(Duration::from_secs(24 * 3600)).try_into().ok()
}
