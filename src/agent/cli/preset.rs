//! What the runner needs to know about one CLI: how to start it, and how to read its output.

use serde_json::Value;

use super::turn_state::TurnState;
use crate::agent::Turn;
use crate::config::Effort;
use crate::process::{Host, Job};

pub struct Preset {
    pub name: &'static str,
    pub program: &'static str,
    /// How to install the program.
    pub install_hint: &'static str,
    /// How to fix a refused login.
    pub login_hint: &'static str,
    /// Variables that pick an account, by precedence, each with a description of that account.
    pub accounts: &'static [(&'static str, &'static str)],
    /// The account when none of them is set.
    pub default_account: &'static str,
    pub home: Home,
    pub reports_cost: bool,
    /// The flag that stops the CLI from saving the conversation.
    pub no_save_flag: Option<&'static str>,
    /// Adds the arguments and environment for a turn.
    pub launch: fn(&Turn, &mut Launch) -> anyhow::Result<()>,
    pub reader: fn() -> Box<dyn Reader>,
}

/// Where a CLI keeps its login and settings. A path such as `$CODEX_HOME|~/.codex` uses the variable if that is set.
pub struct Home {
    /// The folders that the CLI writes to. They are created if they are missing.
    pub folders: &'static [&'static str],
    /// Further paths that the CLI may write to, if they exist.
    pub others: &'static [&'static str],
    /// The files that choose its provider.
    pub settings: &'static [&'static str],
}

/// A command line that is being built. The model and the config's `args` follow what a preset adds.
pub struct Launch<'a> {
    pub job: Job,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    /// The config's `args`.
    pub user_args: &'a [String],
    /// The id of the conversation to go on with.
    pub resumed: Option<&'a str>,
    /// The arguments that must come last.
    pub last_args: Vec<String>,
    /// The files that the command line names, which must last as long as the turn.
    pub files: Vec<tempfile::TempDir>,
    pub host: &'a Host,
}

impl Launch<'_> {
    /// Writes `content` to a private temporary file, and returns its path.
    pub fn file(&mut self, suffix: &str, content: &str) -> std::io::Result<String> {
        let folder = self.host.scratch_dir()?;
        let path = folder.path().join(format!("visidog{suffix}")).to_string_lossy().into_owned();
        std::fs::write(&path, content)?;
        self.files.push(folder);
        Ok(path)
    }

    /// Adds `flag` and its value, if there is a value.
    pub fn option(&mut self, flag: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.args([flag, value]);
        }
    }

    pub fn args<const N: usize>(&mut self, args: [&str; N]) {
        self.job.argv.extend(args.map(String::from));
    }

    pub fn env(&mut self, name: &str, value: &str) {
        self.job.env.push((name.into(), value.into()));
    }
}

/// Updates the state of a turn from what a CLI prints.
pub trait Reader {
    /// Reads one line of stdout, parsed as JSON.
    fn read(&mut self, event: &Value, state: &mut TurnState);
    /// Reads one line of stderr. Some CLIs report a retry only there.
    fn read_log(&mut self, _line: &str, _state: &mut TurnState) {}
    fn exited(&mut self, _code: i32, _state: &mut TurnState) {}
}
