//! Finds the held files: the tests, settings and scripts that decide whether a proof passes.
//!
//! They are worked out from the baseline alone. In doubt a file is included, which costs little: a held file matters
//! only if a proof passes with its new version and fails with its old one.

mod held_files;
mod layout;
mod mixed_files;
mod reason;
mod test_files;
mod trace;

pub use held_files::HeldFiles;
pub use layout::Layout;
pub use reason::HeldReason;
pub use trace::{Trace, trace_command};
