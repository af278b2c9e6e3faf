//! Runs coding-agent CLIs. Each has a preset, which builds its command line and reads its stream of events.

mod claude;
mod claude_settings;
mod codex;
mod conversation;
mod cursor;
mod gemini;
mod login;
mod opencode;
mod preset;
mod runner;
mod turn_state;

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::config::{Cli, CliAgent, Price};
use crate::process::find_program;
use preset::Preset;
use runner::CliRunner;

fn preset(cli: Cli) -> &'static Preset {
    match cli {
        Cli::Claude => &claude::PRESET,
        Cli::Codex => &codex::PRESET,
        Cli::Gemini => &gemini::PRESET,
        Cli::OpenCode => &opencode::PRESET,
        Cli::Cursor => &cursor::PRESET,
    }
}

pub fn runner(spec: &CliAgent, model: Option<&str>, prices: &BTreeMap<String, Price>) -> CliRunner {
    CliRunner::new(preset(spec.cli), spec, model, prices)
}

pub fn is_detected(cli: Cli) -> bool {
    find_program(preset(cli).program).is_some()
}

/// Whether a CLI is installed but probably has no account that its provider accepts.
pub fn is_last_resort(cli: Cli) -> bool {
    cli == Cli::Gemini && !gemini::has_account()
}

/// The paths that any of the CLIs needs in order to stay logged in.
pub fn login_paths_of_all() -> Vec<PathBuf> {
    let all = [Cli::Claude, Cli::Codex, Cli::Cursor, Cli::Gemini, Cli::OpenCode];
    all.into_iter().flat_map(|cli| login::paths(preset(cli), &[])).collect()
}
