//! Writes the runner's own stdout and stderr, each on a thread of its own, so that a stalled reader can't block a run.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, SendError, Sender};
use std::time::Duration;

use super::deadline;

pub static STDOUT: Console = Console::new();
pub static STDERR: Console = Console::new();

/// How many writes may wait for a reader before further ones are dropped.
const MAX_PENDING: usize = 10_000;
const TICK: Duration = Duration::from_millis(100);
/// How many ticks a stalled reader is given once the run must end. The run's children have had their grace period by
/// then.
const MAX_LATE_TICKS: u32 = 7;

type Write = Box<dyn FnOnce() + Send>;

pub struct Console {
    writer: OnceLock<Sender<Write>>,
    pending: AtomicUsize,
    given_up: AtomicBool,
}

impl Console {
    const fn new() -> Self {
        Console { writer: OnceLock::new(), pending: AtomicUsize::new(0), given_up: AtomicBool::new(false) }
    }

    /// Queues `write` behind the earlier ones, without waiting for it.
    pub fn queue(&'static self, write: impl FnOnce() + Send + 'static) {
        if self.pending.load(Ordering::Relaxed) < MAX_PENDING {
            self.send(Box::new(write));
        }
    }

    /// Queues `write` and waits for its result. After a signal or the deadline it waits only briefly, and then returns
    /// `None`.
    pub fn queue_and_wait<T: Send + 'static>(&'static self, write: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (done, result) = mpsc::channel();
        self.send(Box::new(move || {
            let _ = done.send(write());
        }));
        let mut late_ticks = 0;
        while late_ticks < MAX_LATE_TICKS && !self.given_up.load(Ordering::Relaxed) {
            match result.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => late_ticks += u32::from(deadline::has_passed()),
                result => return result.ok(),
            }
        }
        self.given_up.store(true, Ordering::Relaxed);
        None
    }

    /// Waits, as [`Self::complete`] does, until every queued write is done.
    pub fn flush(&'static self) {
        if self.pending.load(Ordering::Acquire) > 0 {
            self.queue_and_wait(|| ());
        }
    }

    fn send(&'static self, write: Write) {
        let writer = self.writer.get_or_init(|| {
            let (writer, writes) = mpsc::channel();
            let _ = std::thread::Builder::new().spawn(move || writes.into_iter().for_each(|write| self.perform(write)));
            writer
        });
        self.pending.fetch_add(1, Ordering::Relaxed);
        // Sending fails if the writer thread could not be started.
        if let Err(SendError(write)) = writer.send(write) {
            self.perform(write);
        }
    }

    fn perform(&self, write: Write) {
        write();
        self.pending.fetch_sub(1, Ordering::Release);
    }
}
