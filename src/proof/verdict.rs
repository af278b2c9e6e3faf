//! Decides whether one run of a proof's command meets a condition.

use std::time::Duration;

use super::results::TestResults;
use crate::contract::Expectation;
use crate::process::{JobEnding, Output};
use crate::shell::{HiddenFailure, InstrumentedScript};
use crate::text;

/// All that is known about one run of a proof's command. An `Err` says why that part could not be read, and fails
/// the proof.
pub struct CommandRun<'a> {
    pub instrumented: &'a InstrumentedScript<'a>,
    pub output: &'a Output,
    /// A failure that the exit code does not show, as in `false | tail`.
    pub hidden_failure: Result<Option<HiddenFailure>, String>,
    pub tests: Result<Option<TestResults>, String>,
    pub time_limit: Duration,
}

impl CommandRun<'_> {
    /// `Ok` if the run passes, and otherwise the reason why it fails.
    pub fn verdict(&self, condition: &Expectation) -> Result<(), String> {
        let hidden_failure = self.hidden_failure.as_ref()?;
        let Some(exit) = self.exit_code() else {
            return Err(format!("timed out after {}", humantime::format_duration(self.time_limit)));
        };
        // A hidden failure explains more than the exit code that followed it.
        if let Some(failure) = hidden_failure
            && failure.exit != exit
        {
            return Err(failure.why.clone());
        }
        condition.judge(exit, &self.output.pieces())?;
        if self.instrumented.negates {
            condition.reject_tool_errors(&self.output.stderr)?;
        }
        if let Some(tests) = self.tests.as_ref()? {
            self.check_tests(tests, condition)?;
        }
        match hidden_failure {
            Some(failure) => Err(failure.why.clone()),
            None => Ok(()),
        }
    }

    /// A test run must have run a test, and its results must agree with its exit code.
    fn check_tests(&self, tests: &TestResults, condition: &Expectation) -> Result<(), String> {
        if tests.failed > 0 {
            let expects_failure = self.instrumented.negates_code || condition.allows_failure();
            return if expects_failure { Ok(()) } else { Err(format!("its exit code hides failing tests: {tests}")) };
        }
        if tests.abandoned > 0 {
            return Err("its tests began, and something ended the process before they reported a result".into());
        }
        match (tests.ran(), tests.skipped) {
            (0, 0) => Err("it ran no test".into()),
            (0, _) => Err("every test was skipped".into()),
            _ => Ok(()),
        }
    }

    pub fn exit_code(&self) -> Option<i32> {
        if let JobEnding::Exited(code) = self.output.ending { Some(code) } else { None }
    }

    /// The exit code of the hidden failure if there is one, and otherwise the command's own.
    pub fn exit_code_to_report(&self) -> Option<i32> {
        let own = self.exit_code()?;
        match &self.hidden_failure {
            Ok(Some(failure)) => Some(failure.exit),
            _ => Some(own),
        }
    }

    pub fn test_results(&self) -> Option<&TestResults> {
        self.tests.as_ref().ok()?.as_ref()
    }
}

/// The line of `output` which says that a program is not installed.
///
/// A name with a slash doesn't count. A script of the project that doesn't exist yet is work to do.
pub fn missing_program(command: &str, exit: Option<i32>, output: &str) -> Option<String> {
    let reports_missing_program = |line: &str| {
        let by_python = line
            .split_once(": No module named ")
            .is_some_and(|(python, name)| python.contains("python") && command.contains(&format!("-m {name}")));
        let by_shell = exit == Some(127)
            && line.ends_with("not found")
            && !line.rsplit(": ").nth(1).is_some_and(|name| name.contains('/'));
        let by_make = line.starts_with("make: ")
            && !line.contains('/')
            && line.ends_with("No such file or directory")
            && output.contains("Error 127");
        let by_cargo =
            line.starts_with("error: no such command:") || line.contains("is not installed for the toolchain");
        by_python || by_shell || by_make || by_cargo
    };
    let line = output.lines().take(200).find(|line| reports_missing_program(line))?;
    Some(text::one_line(line, 200))
}
