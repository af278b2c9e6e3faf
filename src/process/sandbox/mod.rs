//! The operating system's guard around a job: Landlock on Linux, sandbox-exec on macOS.

mod denial;
mod isolation;
#[cfg(target_os = "linux")]
mod landlock;
mod mechanism;
mod policy;
#[cfg(any(test, not(target_os = "linux")))]
mod seatbelt;

#[cfg(target_os = "linux")]
pub use self::landlock::enter;
pub use denial::{Denials, find_denial, is_permission_error};
pub use isolation::Isolation;
pub use policy::Sandbox;
#[cfg(not(target_os = "linux"))]
pub use seatbelt::enter;
