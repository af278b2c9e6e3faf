//! Follows a command through the baseline's scripts, makefiles and package scripts, without running anything.
//!
//! Where a value can't be known, as with `sh "$SCRIPT"`, every possibility is followed. So a trace may have too many
//! held files, but not too few.

mod make;
mod makefile;
mod package_json;
mod result;
mod scripts;
mod tracer;
mod variables;
mod working_dirs;

pub use result::Trace;
pub use tracer::trace_command;
