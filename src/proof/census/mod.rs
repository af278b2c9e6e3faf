//! Counts the tests in a runner's output.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Census {
    /// The runners that were recognised, such as `pytest` or `cargo test + jest`.
    pub runner: String,
    pub passed: u32,
    /// Errors too.
    pub failed: u32,
    /// Ignored, deselected, todo and expected failures too.
    pub skipped: u32,
    /// The runner did not get through every test: it could not build or collect some, stopped at
    /// the first failure, or was cut off before its summary.
    pub partial: bool,
}
