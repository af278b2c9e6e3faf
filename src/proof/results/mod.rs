//! Reads the results of a test run: the tests by name where possible, and otherwise their counts.
//!
//! There are three sources, best first: report files (`reports`), hooks that the test runner's interpreter loads
//! (`hooks`), and what the test runner printed (`runners`). [`Collector`] chooses among them.

mod collector;
mod command;
mod hooks;
mod reports;
mod runners;
mod test_results;

pub use collector::Collector;
pub use command::Verbosity;
pub use test_results::{TestOutcome, TestResults, short_name};

#[cfg(test)]
mod tests;
