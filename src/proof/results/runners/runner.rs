//! The description of one test runner.

use crate::proof::results::command::Command;
use crate::proof::results::test_results::TestResults;

pub struct Runner {
    /// The name that reports show. If the runner also has a hook or a JUnit report, they use the same name.
    pub name: &'static str,
    /// A command that has one of these lower-case words, or whose scripts do, is taken to start this runner.
    pub programs: &'static [&'static str],
    /// `read` is called only for output that contains one of these texts.
    pub markers: &'static [&'static str],
    /// Adds up every run of this runner in the output. Returns `None` if the output has none.
    pub read: fn(output: &str, command: &Command) -> Option<TestResults>,
}
