//! Our own stdout and stderr. Each is written by a thread of its own, so that a reader that has
//! stalled can't hold up a run.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, SendError, Sender};
use std::time::Duration;

use super::deadline;

pub static STDOUT: Console = Console::new();
pub static STDERR: Console = Console::new();

/// How many writes may wait for a reader before further ones are dropped.
const BACKLOG: usize = 10_000;
const TICK: Duration = Duration::from_millis(100);
/// The ticks that a reader still gets once the run must end. Its children have had their grace before.
const PATIENCE: u32 = 7;

type Write = Box<dyn FnOnce() + Send>;

pub struct Console {
    writer: OnceLock<Sender<Write>>,
    waiting: AtomicUsize,
    given_up: AtomicBool,
}

impl Console {
    const fn new() -> Self {
        Console { writer: OnceLock::new(), waiting: AtomicUsize::new(0), given_up: AtomicBool::new(false) }
    }

    /// Does `write` after those before it, without waiting.
    pub fn post(&'static self, write: impl FnOnce() + Send + 'static) {
        if self.waiting.load(Ordering::Relaxed) < BACKLOG {
            self.send(Box::new(write));
        }
    }

    /// Waits for `write` as any program would, but only briefly after a signal or the deadline.
    pub fn complete<T: Send + 'static>(&'static self, write: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (done, result) = mpsc::channel();
        self.send(Box::new(move || drop(done.send(write()))));
        let mut late = 0;
        while late < PATIENCE && !self.given_up.load(Ordering::Relaxed) {
            match result.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => late += u32::from(deadline::has_passed()),
                result => return result.ok(),
            }
        }
        self.given_up.store(true, Ordering::Relaxed);
        None
    }

    /// Waits in the same way for all that was posted.
    pub fn flush(&'static self) {
        if self.waiting.load(Ordering::Acquire) > 0 {
            self.complete(|| ());
        }
    }

    fn send(&'static self, write: Write) {
        let writer = self.writer.get_or_init(|| {
            let (writer, writes) = mpsc::channel();
            let _ = std::thread::Builder::new().spawn(move || writes.into_iter().for_each(|write| self.perform(write)));
            writer
        });
        self.waiting.fetch_add(1, Ordering::Relaxed);
        // No thread could be started.
        if let Err(SendError(write)) = writer.send(write) {
            self.perform(write);
        }
    }

    fn perform(&self, write: Write) {
        write();
        self.waiting.fetch_sub(1, Ordering::Release);
    }
}
