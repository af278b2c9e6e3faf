//! The command line, with a file for each command.

mod approve;
mod batch;
mod check;
mod command_line;
mod context;
mod error;
mod init;
mod output;
mod revise;
mod run;
mod session;
mod stop;
mod undo;
mod verify;
mod views;

pub use command_line::main;
