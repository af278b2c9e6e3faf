//! Turns signals into a request to stop that every wait can watch.

use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGXFSZ};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    /// `visidog stop`.
    Asked,
    Signal(i32),
}

/// Its file descriptor becomes readable, and stays so, once the run must stop.
#[derive(Clone, Debug)]
pub struct Stop {
    signal: Arc<AtomicUsize>,
    bell: Arc<UnixStream>,
}

impl Stop {
    pub fn on_signals() -> Result<Self> {
        let signal = Arc::new(AtomicUsize::new(0));
        let (bell, ringer) = UnixStream::pair()?;
        let hangups = (!started_by_nohup()).then_some(SIGHUP);
        for number in [SIGINT, SIGTERM, SIGUSR1].into_iter().chain(hangups) {
            signal_hook::flag::register_usize(number, signal.clone(), number.unsigned_abs() as usize)?;
            signal_hook::low_level::pipe::register(number, ringer.try_clone()?)?;
        }
        // A file size limit then fails the write, like a full disk, instead of killing the run.
        signal_hook::flag::register(SIGXFSZ, Arc::<AtomicBool>::default())?;
        let stop = Stop { signal, bell: Arc::new(bell) };
        super::deadline::watch(&stop);
        Ok(stop)
    }

    /// For winding up after the run was told to stop.
    pub fn never() -> Result<Self> {
        let (bell, ringer) = UnixStream::pair()?;
        // Closing it would ring the bell.
        std::mem::forget(ringer);
        Ok(Stop { signal: Arc::default(), bell: Arc::new(bell) })
    }

    /// For a short command that holds the lock: `visidog stop` then waits for it instead of killing it.
    pub fn survive_asking() -> Result<()> {
        Ok(signal_hook::flag::register(SIGUSR1, Arc::<AtomicBool>::default()).map(drop)?)
    }

    /// Asks the runner with this process id to stop.
    pub fn ask(pid: u32) -> Result<()> {
        let pid = rustix::process::Pid::from_raw(pid.try_into()?).ok_or(rustix::io::Errno::SRCH)?;
        Ok(rustix::process::kill_process(pid, rustix::process::Signal::USR1)?)
    }

    pub fn reason(&self) -> Option<StopReason> {
        match i32::try_from(self.signal.load(Ordering::SeqCst)) {
            Ok(0) | Err(_) => None,
            Ok(SIGUSR1) => Some(StopReason::Asked),
            Ok(number) => Some(StopReason::Signal(number)),
        }
    }

    /// Waits for `duration`, or less if the run must stop.
    pub fn sleep(&self, duration: Duration) {
        let started = Instant::now();
        while self.reason().is_none() && started.elapsed() < duration {
            let left = super::poll_timeout(duration.saturating_sub(started.elapsed()));
            let _ = poll(&mut [PollFd::new(self, PollFlags::IN)], left.as_ref());
        }
    }
}

impl AsFd for Stop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

/// `nohup` leaves HUP ignored, and a handler would undo that.
fn started_by_nohup() -> bool {
    let Ok(status) = std::fs::read_to_string("/proc/self/status") else { return child_survives_hangup() };
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (SIGHUP - 1)) != 0)
}

/// For a system with no /proc: a child inherits an ignored signal.
fn child_survives_hangup() -> bool {
    duct::cmd!("/bin/sh", "-c", "kill -HUP $$").stdin_null().stdout_null().stderr_null().run().is_ok()
}
