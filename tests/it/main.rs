//! Tests through the binary, with real git, processes and test runners. Only the model is scripted.

mod batch;
mod builtin;
mod builtin_tools;
mod cheats;
mod commits;
mod contracts;
mod delivery;
mod exit_codes;
mod finish_line;
mod github;
mod guidance;
mod honest;
mod infinite;
mod iterating;
mod kills;
mod lanes;
mod manual;
mod memory;
mod providers;
mod real_clis;
mod reports;
mod runners;
mod support;
mod survival;
mod undo;
