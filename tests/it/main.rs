//! Tests through the binary, with real git, processes and test runners. Only the model is scripted.

mod builtin;
mod builtin_tools;
mod cheats;
mod contracts;
mod exit_codes;
mod finish_line;
mod honest;
mod infinite;
mod iterating;
mod kills;
mod lanes;
mod providers;
mod real_clis;
mod memory;
mod reports;
mod support;
mod survival;
mod undo;
