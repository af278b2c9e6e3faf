//! The error that ends a session early with a proper ending.

use std::fmt;

use crate::journal::{EndCause, Ending};
use crate::process::{StopReason, StopSignal};

/// Returned as an error from any depth, this ends the session with the given ending.
#[derive(Debug)]
pub struct EndSession(pub Ending);

impl std::error::Error for EndSession {}

impl fmt::Display for EndSession {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.reason)
    }
}

/// The error to end with, if `visidog stop` or a signal has told the run to stop.
pub fn end_if_stopped(stop: &StopSignal) -> Option<EndSession> {
    let ending = match stop.reason()? {
        StopReason::Requested => stopped_by_user(),
        StopReason::Signal(number) => {
            let name = signal_hook::low_level::signal_name(number).unwrap_or("a signal");
            Ending::new(EndCause::Signal(number), format!("The run was interrupted by {name}."))
        }
    };
    Some(EndSession(ending))
}

pub fn stopped_by_user() -> Ending {
    Ending::new(EndCause::Stop, "Stopped by `visidog stop`.")
}
