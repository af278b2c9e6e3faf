//! What following a command has revealed about it.

use std::collections::{BTreeMap, BTreeSet};

use crate::finish::held::reason::HeldReason;

#[derive(Default)]
pub struct Trace {
    /// The held files that the command leads to. This includes files that don't exist but would be used if they did.
    pub held: BTreeMap<String, HeldReason>,
    /// Every script that the command surely runs, including those in product folders.
    pub executed: BTreeSet<String>,
    /// Maps each file that an option such as `--require` loads to the command or script with that option.
    pub preloaded: BTreeMap<String, String>,
    /// The names of the scripts in `package.json` that the command runs.
    pub package_scripts: BTreeSet<String>,
    /// The arguments of all the commands that were followed.
    pub arguments: BTreeSet<String>,
    /// The words in inline code and in the arguments of unknown programs. They may name the project's modules.
    pub code_words: BTreeSet<String>,
    /// How many of the commands may run the project's code.
    pub code_commands: usize,
    /// How many of those are known test runners.
    pub test_runner_commands: usize,
    pub may_lint: bool,
    /// Some command may skip the files that `.gitignore` and the like list.
    pub may_use_ignore_files: bool,
    /// The command runs a script or a task that the baseline lacks.
    pub runs_new_script: bool,
}

impl Trace {
    /// Whether the command may run the project's code, and so its tests.
    pub fn runs_code(&self) -> bool {
        self.code_commands > 0
    }
}
