//! Sets a project up for its first goal: detects its checks, and writes a config and a draft GOAL.md.

mod cargo;
mod detector;
mod go;
mod id;
mod init;
mod java;
mod make;
mod node;
mod python;
#[cfg(test)]
mod tests;
mod workflows;

pub use id::{goal_id, goal_id_with_branches, validate_id};
pub use init::{NewGoal, fallback_setup, init, is_generated_config};
