//! Finds and signals the processes that a job started, even those that left its process group.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

struct Process {
    pid: u32,
    parent: u32,
}

/// Signals every descendant of this process. Outside Linux, where orphans can't be adopted, it signals the job's
/// process group too.
pub fn signal(job: u32, signal: Signal) {
    let processes = all_processes();
    let mut family = vec![std::process::id()];
    let mut next = 0;
    while let Some(&ancestor) = family.get(next) {
        family.extend(processes.iter().filter(|process| process.parent == ancestor).map(|process| process.pid));
        next += 1;
    }
    for pid in family.into_iter().skip(1).filter_map(as_pid) {
        let _ = kill_process(pid, signal);
    }
    if !cfg!(target_os = "linux") {
        signal_group(job, signal);
    }
}

pub fn signal_group(job: u32, signal: Signal) {
    if let Some(group) = as_pid(job) {
        let _ = kill_process_group(group, signal);
    }
}

/// Kills every process whose environment has the entry `mark`, which only our own jobs inherit.
pub fn kill_marked(mark: &str) {
    // A process may fork while it is being killed, so look again until none is found.
    for _ in 0..100 {
        let found: Vec<Pid> =
            marked(mark).into_iter().filter(|pid| *pid != std::process::id()).filter_map(as_pid).collect();
        if found.is_empty() {
            return;
        }
        for pid in found {
            let _ = kill_process(pid, Signal::KILL);
        }
        std::thread::yield_now();
    }
}

fn as_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(i32::try_from(pid).ok()?)
}

/// The id of each process, with the content of its `/proc/PID/FILE`.
#[cfg(target_os = "linux")]
fn each_process(file: &str) -> impl Iterator<Item = (u32, Vec<u8>)> {
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        Some((pid, std::fs::read(entry.path().join(file)).ok()?))
    })
}

#[cfg(target_os = "linux")]
fn all_processes() -> Vec<Process> {
    // The fields after the bracketed program name are the state and then the parent.
    let parent = |stat: &[u8]| String::from_utf8_lossy(stat).rsplit(')').next()?.split(' ').nth(2)?.parse().ok();
    each_process("stat").filter_map(|(pid, stat)| Some(Process { pid, parent: parent(&stat)? })).collect()
}

#[cfg(target_os = "linux")]
fn marked(mark: &str) -> Vec<u32> {
    let has_mark = |environment: &[u8]| environment.split(|byte| *byte == 0).any(|entry| entry == mark.as_bytes());
    each_process("environ").filter(|(_, environment)| has_mark(environment)).map(|(pid, _)| pid).collect()
}

/// The id of each process, with the rest of its line from `ps`.
#[cfg(not(target_os = "linux"))]
fn each_process(options: &[&str]) -> Vec<(u32, String)> {
    // The output is used even after an error, because the supervisor's own wait may reap `ps` first.
    let mut table = Vec::new();
    let _ = duct::cmd("/bin/ps", options).reader().and_then(|mut ps| std::io::Read::read_to_end(&mut ps, &mut table));
    let row =
        |line: &str| line.trim().split_once(' ').and_then(|(pid, rest)| Some((pid.parse().ok()?, rest.to_owned())));
    String::from_utf8_lossy(&table).lines().filter_map(row).collect()
}

#[cfg(not(target_os = "linux"))]
fn all_processes() -> Vec<Process> {
    let rows = each_process(&["-ax", "-o", "pid=,ppid="]);
    rows.into_iter().filter_map(|(pid, parent)| Some(Process { pid, parent: parent.trim().parse().ok()? })).collect()
}

#[cfg(not(target_os = "linux"))]
fn marked(mark: &str) -> Vec<u32> {
    let rows = each_process(&["-axEww", "-o", "pid=,command="]);
    rows.into_iter().filter(|(_, line)| line.split(' ').any(|word| word == mark)).map(|(pid, _)| pid).collect()
}
