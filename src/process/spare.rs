//! Starts supervisors, and keeps a spare one waiting.
//!
//! Loading this program takes longer than a short job does. So the next job's supervisor is started while the present
//! job runs.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::supervisor;

/// Its lock also covers each start. macOS marks a new pipe close-on-exec in a second step, before which another
/// supervisor could inherit the pipe.
static SPARE: Mutex<Option<IdleSupervisor>> = Mutex::new(None);

/// A supervisor that is waiting for its job. It exits when `control` is closed, so it never outlives the runner.
pub struct IdleSupervisor {
    pub process: Child,
    pub control: UnixStream,
}

/// The spare supervisor, or a new one if there is none or something has killed it.
pub fn take() -> std::io::Result<IdleSupervisor> {
    let mut spare = lock();
    if let Some(mut waiting) = spare.take()
        && matches!(waiting.process.try_wait(), Ok(None))
    {
        return Ok(waiting);
    }
    start()
}

pub fn replenish() {
    let mut spare = lock();
    if spare.is_none() {
        // If this fails, `take` tries again and reports it.
        *spare = start().ok();
    }
}

/// Ends the spare supervisor, so that nothing is running once the runner has exited.
pub fn end_spare_supervisor() {
    if let Some(mut waiting) = lock().take() {
        let _ = waiting.process.kill();
        let _ = waiting.process.wait();
    }
}

fn lock() -> MutexGuard<'static, Option<IdleSupervisor>> {
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn start() -> std::io::Result<IdleSupervisor> {
    let (control, supervisor_end) = UnixStream::pair()?;
    let mut command = Command::new(supervisor::own_program()?);
    command.arg0("visidog").arg(supervisor::ARGUMENT).current_dir("/");
    // Other jobs can read a process's environment, so the supervisor gets only what loading it may need.
    let loader_paths = std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().ends_with(b"LIBRARY_PATH"));
    command.env_clear().envs(loader_paths);
    command.stdin(OwnedFd::from(supervisor_end)).stdout(Stdio::piped()).stderr(Stdio::piped());
    // In a process group of its own, the supervisor isn't ended before its children by Ctrl-C or a kill of ours.
    let process = command.process_group(0).spawn()?;
    Ok(IdleSupervisor { process, control })
}
