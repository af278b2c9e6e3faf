//! Reads a running job's output, and has the job ended when it reaches a time limit or the run must stop.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::capture::{Capture, Captures, LineSplitter, OnLine, Pipe};
use super::job::{Job, JobEnding};
use super::stop::{StopSignal, poll_timeout};

/// How long a job that is done may take to save its state and exit.
const TIME_TO_EXIT: Duration = Duration::from_secs(5);
/// Bounds the reads after the supervisor has exited, as a process that escaped it could write for ever.
const MAX_FINAL_READS: u8 = 64;

pub struct Monitored {
    /// Why the runner ended the job. `None` if the job exited by itself.
    pub ended_early: Option<JobEnding>,
    pub captures: Captures,
}

/// Reads stdout and stderr until the supervisor `child` has exited. `control` is the socket to the supervisor.
pub fn monitor(
    job: &Job,
    stop: &StopSignal,
    child: &mut Child,
    control: &UnixStream,
    mut on_line: Option<OnLine>,
) -> Result<Monitored> {
    let mut streams = [
        Stream::new(Pipe::Stdout, child.stdout.take().map(OwnedFd::from)),
        Stream::new(Pipe::Stderr, child.stderr.take().map(OwnedFd::from)),
    ];
    let mut buffer = vec![0; 64 * 1024];
    let mut timers = Timers::start();
    let mut ended_early = None;
    // This is set once the supervisor has exited. From then on, only what is already in the pipes is read.
    let mut final_reads_left = None;

    while final_reads_left != Some(0) {
        let next_limit = if ended_early.is_none() { timers.next_limit(job) } else { None };
        let wait = if final_reads_left.is_some() { Some(Duration::ZERO) } else { next_limit.map(|limit| limit.left) };
        // A stop stays readable, so polling it again after it was handled would never block.
        let watched_stop = if ended_early.is_none() { Some(stop) } else { None };
        let ready = match wait_until_ready(control, &streams, watched_stop, wait) {
            Err(Errno::INTR) => continue,
            ready => ready?,
        };

        let mut caller_has_enough = false;
        let mut may_have_more = false;
        for (stream, is_ready) in streams.iter_mut().zip(ready.streams) {
            if !is_ready {
                continue;
            }
            let Some(file) = &mut stream.file else { continue };
            match file.read(&mut buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => may_have_more = true,
                Ok(0) | Err(_) => stream.file = None,
                Ok(length) => {
                    timers.last_output = Instant::now();
                    may_have_more = true;
                    stream.capture.push(&buffer[..length]);
                    if let Some(on_line) = &mut on_line {
                        caller_has_enough |= stream.lines.push(&buffer[..length], on_line).is_break();
                    }
                }
            }
        }

        if ready.supervisor_has_exited {
            if caller_has_enough && ended_early.is_none() {
                ended_early = Some(JobEnding::EndedByCaller);
            }
            final_reads_left = Some(if may_have_more { final_reads_left.unwrap_or(MAX_FINAL_READS) - 1 } else { 0 });
        } else if ended_early.is_none() {
            if stop.reason().is_some() {
                ended_early = Some(JobEnding::Stopped);
            } else if caller_has_enough {
                ended_early = Some(JobEnding::EndedByCaller);
            } else if let Some(limit) = next_limit
                && limit.left.is_zero()
            {
                ended_early = Some(limit.ending);
            }
            if ended_early.is_some() {
                // On macOS this fails if the supervisor has just exited.
                let _ = control.shutdown(std::net::Shutdown::Write);
            }
        }
    }

    if let Some(on_line) = on_line {
        for stream in &mut streams {
            stream.lines.finish(on_line);
        }
    }
    let [stdout, stderr] = streams;
    Ok(Monitored { ended_early, captures: Captures { stdout: stdout.capture, stderr: stderr.capture } })
}

/// The job's stdout or stderr.
struct Stream {
    /// `None` once the pipe is closed.
    file: Option<File>,
    capture: Capture,
    lines: LineSplitter,
}

impl Stream {
    fn new(pipe: Pipe, fd: Option<OwnedFd>) -> Self {
        Stream { file: fd.map(File::from), capture: Capture::default(), lines: LineSplitter::new(pipe) }
    }
}

struct Ready {
    supervisor_has_exited: bool,
    /// Whether stdout and stderr can be read.
    streams: [bool; 2],
}

fn wait_until_ready(
    control: &UnixStream,
    streams: &[Stream; 2],
    stop: Option<&StopSignal>,
    wait: Option<Duration>,
) -> Result<Ready, Errno> {
    let mut fds = vec![PollFd::new(control, PollFlags::IN)];
    let mut positions = [None; 2];
    for (stream, position) in streams.iter().zip(&mut positions) {
        if let Some(file) = &stream.file {
            *position = Some(fds.len());
            fds.push(PollFd::new(file, PollFlags::IN));
        }
    }
    if let Some(stop) = stop {
        fds.push(PollFd::new(stop, PollFlags::IN));
    }
    poll(&mut fds, wait.and_then(poll_timeout).as_ref())?;
    let is_ready = |position: usize| !fds[position].revents().is_empty();
    Ok(Ready { supervisor_has_exited: is_ready(0), streams: positions.map(|position| position.is_some_and(is_ready)) })
}

/// The times from which a job's limits count.
struct Timers {
    started: Instant,
    last_output: Instant,
    /// When [`Job::done`] was first seen to be set.
    done_since: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Limit {
    left: Duration,
    /// How the job ends if it reaches this limit.
    ending: JobEnding,
}

impl Timers {
    fn start() -> Self {
        let now = Instant::now();
        Timers { started: now, last_output: now, done_since: None }
    }

    /// The limit that the job will reach first.
    fn next_limit(&mut self, job: &Job) -> Option<Limit> {
        if job.done.load(Ordering::Relaxed) {
            self.done_since.get_or_insert_with(Instant::now);
        } else {
            self.done_since = None;
        }
        let allowed_silence = if job.busy.load(Ordering::Relaxed) { None } else { job.idle_limit };
        let limit =
            |length: Duration, since: Instant, ending| Limit { left: length.saturating_sub(since.elapsed()), ending };
        let limits = [
            job.time_limit.map(|length| limit(length, self.started, JobEnding::TimedOut)),
            allowed_silence.map(|length| limit(length, self.last_output, JobEnding::Idle)),
            self.done_since.map(|since| limit(TIME_TO_EXIT, since, JobEnding::EndedByCaller)),
        ];
        limits.into_iter().flatten().min_by_key(|limit| limit.left)
    }
}
