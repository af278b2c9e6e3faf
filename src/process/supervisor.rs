//! The helper process between the runner and each job.
//!
//! It adopts whatever the job leaves behind, and ends all of it when the job exits, when the runner
//! asks, or when the runner dies. It sees both of the last two as an end of file on stdin.

use std::ffi::OsString;
use std::io::{BufRead, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::io::Errno;
use rustix::process::{Signal, WaitOptions, getpgid, getppid, setpgid, setsid, wait};
use serde::{Deserialize, Serialize};

use super::descendants;
use super::sandbox::{self, Sandbox};

/// The hidden first argument that makes the program a supervisor.
pub const ARGUMENT: &str = "__supervise";
/// The time between TERM and KILL. GitHub Actions allows 7.5 seconds for a cancelled step.
const GRACE: Duration = Duration::from_secs(3);
const JOB_VARIABLE: &str = "VISIDOG_JOB";
const RUNNER_VARIABLE: &str = "VISIDOG_RUNNER";

/// What the runner sends to a supervisor, as one line of JSON on its stdin.
#[derive(Serialize, Deserialize)]
pub struct JobRequest {
    pub argv: Vec<String>,
    pub dir: OsString,
    /// The job's whole environment.
    pub env: Vec<(OsString, OsString)>,
    pub input: String,
    pub sandbox: Option<Sandbox>,
    pub lock_file: Option<PathBuf>,
}

/// Acts as a supervisor if this process was started as one.
pub fn supervise_if_asked() -> Option<ExitCode> {
    if std::env::args_os().nth(1)? != ARGUMENT {
        return None;
    }
    let code = supervise().unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "{error:#}");
        127
    });
    Some(ExitCode::from(code))
}

/// The path by which this program can start itself again.
pub fn own_program() -> std::io::Result<PathBuf> {
    // This path still works after an upgrade or a `cargo clean` has replaced the file.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// The environment entry that every process of one job inherits.
pub fn job_mark(supervisor: u32) -> String {
    format!("{JOB_VARIABLE}={supervisor}")
}

/// The environment entry that every job in one work tree inherits.
fn runner_mark(lock_file: &Path) -> String {
    format!("{RUNNER_VARIABLE}={}", runner_name(lock_file))
}

fn runner_name(lock_file: &Path) -> String {
    format!("{:x}", xxhash_rust::xxh3::xxh3_64(lock_file.as_os_str().as_encoded_bytes()))
}

/// The exit code as a shell reports it, which is 128 + N for signal N.
pub fn shell_exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}

fn supervise() -> Result<u8> {
    // A signal sent to every process of a service must not end this one before its children.
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        signal_hook::flag::register(signal.as_raw(), Arc::<AtomicBool>::default())?;
    }
    leave_the_terminal();
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;

    let mut line = String::new();
    std::io::stdin().lock().read_line(&mut line)?;
    let request: JobRequest = serde_json::from_str(&line)?;
    // The lock lasts as long as the file is open, which is until the job's last process has ended.
    let lock = request.lock_file.as_ref().and_then(|path| std::fs::File::open(path).ok());
    if let Some(file) = &lock {
        let _ = file.lock_shared();
    }

    let argv = match &request.sandbox {
        Some(sandbox) => sandbox::enter(sandbox, request.argv)?,
        None => request.argv,
    };
    let (program, arguments) = argv.split_first().context("an empty command")?;
    let mut command = Command::new(program);
    command.args(arguments).current_dir(&request.dir).env_clear().envs(request.env);
    command.env(JOB_VARIABLE, std::process::id().to_string());
    if let Some(lock_file) = &request.lock_file {
        command.env(RUNNER_VARIABLE, runner_name(lock_file));
    }
    command.stdin(if request.input.is_empty() { Stdio::null() } else { Stdio::piped() });
    // With a group of its own, a script's `kill 0` stays among its own processes.
    command.process_group(0);
    let mut child = command.spawn().with_context(|| format!("{program}: command not found"))?;
    let job = child.id();

    if let Some(mut stdin) = child.stdin.take() {
        std::thread::spawn(move || stdin.write_all(request.input.as_bytes()));
    }
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        end_everything(job);
    });
    Ok(reap(job))
}

/// Detaches from the controlling terminal. A job that read from /dev/tty, or set its modes, would be stopped until its
/// time ran out. With no terminal it fails at once, as it would under cron.
fn leave_the_terminal() {
    // The leader of a group can't start a session, so this process first joins its parent's group.
    let _ = getpgid(getppid()).and_then(|group| setpgid(None, Some(group))).and_then(|()| setsid());
}

/// Waits until no descendant is left, and gives the job's exit code.
fn reap(job: u32) -> u8 {
    let mut code = None;
    let mut options = WaitOptions::empty();
    loop {
        match wait(options) {
            Ok(Some((pid, status))) if pid.as_raw_pid().unsigned_abs() == job => {
                code = Some(shell_exit_code(ExitStatus::from_raw(status.as_raw())));
                options = WaitOptions::NOHANG;
            }
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => {
                end_everything(job);
                options = WaitOptions::empty();
            }
            Err(_) => break,
        }
    }
    // Without a subreaper, orphans are not our children and cannot be waited for.
    if !cfg!(target_os = "linux") {
        descendants::signal_group(job, Signal::KILL);
        descendants::kill_marked(&job_mark(std::process::id()));
    }
    code.and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX)
}

/// Sends TERM to the job's processes now, and KILL after the grace period if any are left.
fn end_everything(job: u32) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        descendants::signal(job, Signal::TERM);
        std::thread::spawn(move || {
            let mut pause = GRACE;
            loop {
                std::thread::sleep(pause);
                descendants::signal(job, Signal::KILL);
                pause = Duration::from_millis(20);
            }
        });
    });
}

/// Blocks until every job of an earlier runner that used `lock_file` has ended.
pub fn wait_for_earlier_jobs(lock_file: &Path) -> Result<()> {
    let file = std::fs::File::create(lock_file).with_context(|| format!("cannot open {}", lock_file.display()))?;
    file.lock().with_context(|| format!("cannot lock {}", lock_file.display()))?;
    // The supervisors may have been killed along with their runner.
    descendants::kill_marked(&runner_mark(lock_file));
    Ok(())
}
