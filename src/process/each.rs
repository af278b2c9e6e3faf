//! Runs one script for each of many items, in a single job: a supervisor and a sandbox for each would cost more
//! than a quick script does.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::capture::Capture;
use super::{Ending, Host, Job, Output, Pipe};

/// A shell script that gets each item as the variable `ITEM`.
pub struct Each<'a> {
    pub script: &'a str,
    /// A command that follows each run of the script, however that ended.
    pub afterwards: &'a str,
    /// For one item.
    pub limit: Duration,
}

/// What one stream has printed for the items that are not reported yet.
#[derive(Default)]
struct Stream {
    finished: VecDeque<Capture>,
    open: Capture,
}

impl Host {
    /// Hands each item's output to `on_output`, in order. An item that hangs or ends the job gets that as its
    /// ending, and the later ones are left for another call. `job` gives the folder, variables and overall limit.
    pub fn run_each(&self, job: Job, each: &Each, items: &[&str], on_output: &mut dyn FnMut(Output)) -> Result<Output> {
        let mark = format!("visidog-{:016x}", RandomState::new().hash_one(0));
        let afterwards = each.afterwards;
        let driver = format!(
            r#"_visidog_script=$1; set --; exec 3<&0 </dev/null
while IFS= read -r ITEM <&3; do
  export ITEM
  ( eval "$_visidog_script" ) 3<&-
  _visidog_exit=$?
  {afterwards}
  printf '\n%s\n' {mark} >&2
  printf '\n%s %s\n' {mark} "$_visidog_exit"
done"#
        );
        let mut argv = Job::shell(&driver, &job.dir).argv;
        argv.extend([argv[0].clone(), each.script.to_owned()]);
        let input = items.iter().flat_map(|item| [item, "\n"]).collect();
        let job = Job { argv, input, idle: Some(each.limit), ..job };

        let mut streams = [Stream::default(), Stream::default()];
        let mut exits = VecDeque::new();
        let mut reported = 0;
        let mut began = Instant::now();
        let whole = self.stream(&job, &mut |pipe, line| {
            let stream = &mut streams[usize::from(pipe == Pipe::Stderr)];
            let Some(exit) = line.strip_prefix(&mark) else {
                stream.open.push(line.as_bytes());
                stream.open.push(b"\n");
                return if began.elapsed() > each.limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
            };
            stream.finished.push_back(std::mem::take(&mut stream.open));
            began = Instant::now();
            if pipe == Pipe::Stdout {
                exits.push_back(exit.trim().parse().unwrap_or(1));
            }
            if streams.iter().all(|stream| !stream.finished.is_empty()) {
                let captures = streams.each_mut().map(|stream| stream.finished.pop_front().unwrap_or_default());
                on_output(self.output_of(&job, Ending::Exited(exits.pop_front().unwrap_or(1)), captures));
                reported += 1;
            }
            ControlFlow::Continue(())
        })?;

        if reported < items.len() {
            let ending = match whole.ending {
                // Whatever ended the loop, it is no pass for the item that was running.
                Ending::Exited(code) => Ending::Exited(code.max(1)),
                Ending::Idle | Ending::Cut => Ending::TimedOut,
                ending => ending,
            };
            let captures = streams.map(|mut stream| stream.finished.pop_front().unwrap_or(stream.open));
            on_output(self.output_of(&job, ending, captures));
        }
        Ok(whole)
    }
}
