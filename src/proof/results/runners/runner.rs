//! The description of one test runner.

use crate::proof::results::command::Command;
use crate::proof::results::test_results::TestResults;

pub struct TestRunner {
    /// The name that reports show. If the runner also has a hook or a JUnit report, they use the same name.
    pub name: &'static str,
    /// A command that has one of these lower-case words, or whose scripts do, is taken to start this runner.
    /// Without one, its output counts only if no other runner was found, as a test may have printed it.
    pub programs: &'static [&'static str],
    /// `read` is called only for output that contains one of these texts.
    pub markers: &'static [&'static str],
    /// Reads this runner's results, without the runs that its own tests printed. Returns `None` if there are none.
    pub read: fn(output: &str, command: &Command) -> Option<TestResults>,
}
