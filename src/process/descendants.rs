//! Finds the processes that a job started, wherever they have moved to.

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// Signals the job's group and everything below this process.
pub fn signal(job: u32, signal: Signal) {
    let table = parents();
    let mut family = vec![std::process::id()];
    let mut next = 0;
    while let Some(&parent) = family.get(next) {
        family.extend(table.iter().filter(|(_, of)| *of == parent).map(|(pid, _)| *pid));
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

/// Kills every process whose environment holds `mark`, which only our own jobs inherit.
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

#[cfg(target_os = "linux")]
fn each_process(file: &str) -> impl Iterator<Item = (u32, Vec<u8>)> {
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        Some((pid, std::fs::read(entry.path().join(file)).ok()?))
    })
}

#[cfg(target_os = "linux")]
fn parents() -> Vec<(u32, u32)> {
    // The fields after the bracketed program name are the state and then the parent.
    let parent = |stat: &[u8]| String::from_utf8_lossy(stat).rsplit(')').next()?.split(' ').nth(2)?.parse().ok();
    each_process("stat").filter_map(|(pid, stat)| Some((pid, parent(&stat)?))).collect()
}

#[cfg(target_os = "linux")]
fn marked(mark: &str) -> Vec<u32> {
    let holds = |environment: &[u8]| environment.split(|byte| *byte == 0).any(|entry| entry == mark.as_bytes());
    each_process("environ").filter(|(_, environment)| holds(environment)).map(|(pid, _)| pid).collect()
}

#[cfg(not(target_os = "linux"))]
fn each_process(options: &[&str]) -> Vec<(u32, String)> {
    // What was read counts even after an error: the supervisor's own wait may reap `ps` first.
    let mut table = Vec::new();
    let _ = duct::cmd("/bin/ps", options).reader().and_then(|mut ps| std::io::Read::read_to_end(&mut ps, &mut table));
    let row =
        |line: &str| line.trim().split_once(' ').and_then(|(pid, rest)| Some((pid.parse().ok()?, rest.to_owned())));
    String::from_utf8_lossy(&table).lines().filter_map(row).collect()
}

#[cfg(not(target_os = "linux"))]
fn parents() -> Vec<(u32, u32)> {
    let rows = each_process(&["-ax", "-o", "pid=,ppid="]);
    rows.into_iter().filter_map(|(pid, parent)| Some((pid, parent.trim().parse().ok()?))).collect()
}

#[cfg(not(target_os = "linux"))]
fn marked(mark: &str) -> Vec<u32> {
    let rows = each_process(&["-axEww", "-o", "pid=,command="]);
    rows.into_iter().filter(|(_, line)| line.split(' ').any(|word| word == mark)).map(|(pid, _)| pid).collect()
}
