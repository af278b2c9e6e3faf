//! Runs one script for each of many items in a single job, and splits the job's output by item.
//!
//! A supervisor and a sandbox for each item would cost more than a quick script does.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use super::capture::{Capture, Captures, Pipe};
use super::job::{Job, JobEnding};

/// A shell script that gets each item as the variable `ITEM`.
pub struct ItemScript<'a> {
    pub script: &'a str,
    /// A command that follows each run of the script, however that ended.
    pub afterwards: &'a str,
    /// How long one item may take.
    pub time_limit: Duration,
}

impl ItemScript<'_> {
    /// Makes `job` a shell loop that reads the items from stdin. After each item, the loop prints `marker` on both
    /// streams, followed on stdout by the exit code.
    pub(super) fn looping_job(&self, job: Job, items: &[&str], marker: &str) -> Job {
        let afterwards = self.afterwards;
        let shell_loop = format!(
            r#"_visidog_script=$1; set --; exec 3<&0 </dev/null
while IFS= read -r ITEM <&3; do
  export ITEM
  ( eval "$_visidog_script" ) 3<&-
  _visidog_exit=$?
  {afterwards}
  printf '\n%s\n' {marker} >&2
  printf '\n%s %s\n' {marker} "$_visidog_exit"
done"#
        );
        let mut argv = Job::shell(&shell_loop, &job.dir).argv;
        // These become `$0` and `$1`.
        argv.extend([argv[0].clone(), self.script.to_owned()]);
        let input = items.iter().flat_map(|item| [item, "\n"]).collect();
        Job { argv, input, idle_limit: Some(self.time_limit), ..job }
    }
}

pub struct ItemOutput {
    pub ending: JobEnding,
    pub captures: Captures,
}

/// Splits the loop's output at its markers.
pub struct ItemSplitter {
    marker: String,
    stdout: ItemStream,
    stderr: ItemStream,
    exit_codes: VecDeque<i32>,
    item_started: Instant,
}

/// What one stream has printed for the items that are not reported yet. One stream may be read ahead of the other.
#[derive(Default)]
struct ItemStream {
    finished: VecDeque<Capture>,
    current: Capture,
}

impl ItemStream {
    fn take_oldest(&mut self) -> Capture {
        self.finished.pop_front().unwrap_or_else(|| std::mem::take(&mut self.current))
    }
}

impl ItemSplitter {
    pub fn new() -> Self {
        ItemSplitter {
            marker: format!("visidog-{:016x}", RandomState::new().hash_one(0)),
            stdout: ItemStream::default(),
            stderr: ItemStream::default(),
            exit_codes: VecDeque::new(),
            item_started: Instant::now(),
        }
    }

    pub fn marker(&self) -> &str {
        &self.marker
    }

    /// How long the current item has been running.
    pub fn item_duration(&self) -> Duration {
        self.item_started.elapsed()
    }

    /// Returns an item's output once its marker has arrived on both streams.
    pub fn push_line(&mut self, pipe: Pipe, line: &str) -> Option<ItemOutput> {
        let stream = match pipe {
            Pipe::Stdout => &mut self.stdout,
            Pipe::Stderr => &mut self.stderr,
        };
        let Some(exit_code) = line.strip_prefix(&self.marker) else {
            stream.current.push(line.as_bytes());
            stream.current.push(b"\n");
            return None;
        };
        stream.finished.push_back(std::mem::take(&mut stream.current));
        self.item_started = Instant::now();
        if pipe == Pipe::Stdout {
            self.exit_codes.push_back(exit_code.trim().parse().unwrap_or(1));
        }
        if self.stdout.finished.is_empty() || self.stderr.finished.is_empty() {
            return None;
        }
        let ending = JobEnding::Exited(self.exit_codes.pop_front().unwrap_or(1));
        Some(self.take_item(ending))
    }

    /// The output of the item that was running when the whole job ended.
    pub fn into_interrupted_item(mut self, job_ending: JobEnding) -> ItemOutput {
        let ending = match job_ending {
            // The item did not finish, so it fails even if the shell exited with 0.
            JobEnding::Exited(code) => JobEnding::Exited(code.max(1)),
            JobEnding::Idle | JobEnding::EndedByCaller => JobEnding::TimedOut,
            ending => ending,
        };
        self.take_item(ending)
    }

    fn take_item(&mut self, ending: JobEnding) -> ItemOutput {
        let captures = Captures { stdout: self.stdout.take_oldest(), stderr: self.stderr.take_oldest() };
        ItemOutput { ending, captures }
    }
}
