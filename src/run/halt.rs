//! The error that ends a session early with a proper ending.

use std::fmt;

use crate::journal::{Cause, Ending};
use crate::process::{Stop, StopReason};

/// Returned as an error from any depth, this ends the session with the given ending.
#[derive(Debug)]
pub struct Halt(pub Ending);

impl std::error::Error for Halt {}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.reason)
    }
}

/// The error to end with, if `visidog stop` or a signal has told the run to stop.
pub fn stopped(stop: &Stop) -> Option<Halt> {
    let ending = match stop.reason()? {
        StopReason::Asked => stopped_by_user(),
        StopReason::Signal(number) => {
            let name = signal_hook::low_level::signal_name(number).unwrap_or("a signal");
            Ending::new(Cause::Signal(number), format!("The run was interrupted by {name}."))
        }
    };
    Some(Halt(ending))
}

pub fn stopped_by_user() -> Ending {
    Ending::new(Cause::Stop, "Stopped by `visidog stop`.")
}
