//! Reads shell text into commands with byte offsets, and rewrites a proof so that its hidden failures show.

mod instrument;
mod parse;
mod relay;
mod syntax;

pub use instrument::{DecidedBy, HiddenFailure, InstrumentedScript};
pub use parse::parse;
pub use relay::relay_if_asked;
pub use syntax::{Assignment, Block, BlockRole, Pipeline, Stage, StageKind, Statement, Word, WordPart, stages};

#[cfg(test)]
mod tests;
