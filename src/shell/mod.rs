//! Reads shell text into commands with byte offsets, and rewrites a proof so that its hidden failures show.

mod instrument;
mod parse;
mod relay;
mod syntax;

pub use instrument::{Fault, Verdict, Watched};
pub use parse::parse;
pub use relay::relay_if_asked;
pub use syntax::{Assignment, Block, BlockRole, Kind, Part, Pipeline, Stage, Statement, Word, stages};

#[cfg(test)]
mod tests;
