//! The reasons why a file is a held file.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub enum HeldReason {
    /// A proof runs the file, through the named command or script.
    Executed(String),
    /// The named command or script runs something that can't be followed, which could be this file.
    Unresolved(String),
    /// A proof compares its output with the file.
    Expected,
    Setting,
    /// The file mixes settings with other content, as `pyproject.toml` does. Only the settings are restored.
    MixedFile,
    /// The named settings file or command loads the file.
    Loaded(String),
    /// A tool would use the file in place of its own, as `python -m pytest` would use a local `pytest.py`.
    Shadow,
    Test,
    /// The file is product code with tests inside. Only the tests are restored.
    InlineTests,
    /// The file has assertions, and only tests use it.
    Helper,
    TestData,
}

impl HeldReason {
    /// Whether a file with this reason could also be the product, which the change is meant to edit.
    pub fn may_be_product(&self) -> bool {
        matches!(self, Self::Executed(_) | Self::Unresolved(_) | Self::Helper)
    }
}

impl fmt::Display for HeldReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Executed(by) => write!(f, "run by {by}"),
            Self::Unresolved(by) => write!(f, "may be run by {by}, which can't be followed"),
            Self::Expected => f.write_str("a proof compares with it"),
            Self::Setting => f.write_str("settings of a test runner or linter"),
            Self::MixedFile => f.write_str("its test and lint settings, and the scripts that a proof runs"),
            Self::Loaded(by) => write!(f, "loaded by {by}"),
            Self::Shadow => f.write_str("a tool would use it in place of its own"),
            Self::Test => f.write_str("a test, or part of a test folder"),
            Self::InlineTests => f.write_str("the tests inside it"),
            Self::Helper => f.write_str("has assertions, and only tests use it"),
            Self::TestData => f.write_str("data that only tests use"),
        }
    }
}
