//! Coding-agent CLIs. Each preset is a command line and a stream reader; the rest is shared here.

mod claude;
mod codex;
mod cursor;
mod gemini;
mod login;
mod opencode;
mod seen;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use serde_json::Value;

use super::failure::last_words;
use super::json::{items, text};
use super::transcript::Transcript;
use super::{Agent, DEFAULT_IDLE, Failure, FailureKind, Reply, Turn, variable};
use crate::config::{Cli, CliAgent, Price};
use crate::process::{Ending, Job, Output, Pipe, find_program};
use crate::text::one_line;
pub use login::paths_of_all;
use seen::Seen;

struct Preset {
    name: &'static str,
    program: &'static str,
    install: &'static str,
    /// How to mend a refused login.
    log_in: &'static str,
    /// Variables that pick an account, by precedence, each with that account in words.
    accounts: &'static [(&'static str, &'static str)],
    /// The account when none of them is set.
    default_account: &'static str,
    home: login::Home,
    reports_cost: bool,
    launch: fn(&Turn, &mut Launch) -> anyhow::Result<()>,
    reader: fn() -> Box<dyn Reader>,
}

fn preset(cli: Cli) -> &'static Preset {
    match cli {
        Cli::Claude => &claude::PRESET,
        Cli::Codex => &codex::PRESET,
        Cli::Gemini => &gemini::PRESET,
        Cli::OpenCode => &opencode::PRESET,
        Cli::Cursor => &cursor::PRESET,
    }
}

pub fn is_detected(cli: Cli) -> bool {
    find_program(preset(cli).program).is_some()
}

/// A command line in the making.
struct Launch {
    job: Job,
    /// A file that the command line names, which must last as long as the turn.
    file: Option<tempfile::NamedTempFile>,
}

impl Launch {
    fn args<const N: usize>(&mut self, args: [&str; N]) {
        self.job.argv.extend(args.map(String::from));
    }

    fn env(&mut self, name: &str, value: &str) {
        self.job.env.push((name.into(), value.into()));
    }
}

trait Reader {
    fn read(&mut self, event: &Value, seen: &mut Seen);
    /// Some CLIs tell of a retry only in their log on stderr.
    fn read_log(&mut self, _line: &str, _seen: &mut Seen) {}
    fn exited(&mut self, _code: i32, _seen: &mut Seen) {}
}

pub struct CliRunner {
    preset: &'static Preset,
    model: Option<String>,
    args: Vec<String>,
    price: Option<Price>,
}

impl CliRunner {
    pub fn new(spec: &CliAgent, model: Option<&str>, prices: &BTreeMap<String, Price>) -> Self {
        let preset = preset(spec.cli);
        let price = model.and_then(|model| prices.get(model)).or(prices.get(preset.name)).copied();
        CliRunner { preset, model: model.map(String::from), args: spec.args.clone(), price }
    }

    fn launch(&self, turn: &Turn) -> anyhow::Result<Launch> {
        // A prompt that starts with a slash would be run as one of the CLI's own commands.
        let opening = if turn.prompt.trim_start().starts_with('/') { "Your task:\n" } else { "" };
        let job = Job {
            argv: vec![self.preset.program.into()],
            input: format!("{opening}{}", turn.prompt),
            sees_model_keys: true,
            idle: Some(turn.idle.unwrap_or(DEFAULT_IDLE)),
            ..Job::default()
        };
        let mut launch = Launch { job: turn.equip(job), file: None };
        (self.preset.launch)(turn, &mut launch)?;
        if let Some(model) = &self.model {
            launch.args(["--model", model]);
        }
        launch.job.argv.extend(self.args.iter().cloned());
        Ok(launch)
    }

    fn run(&self, turn: &Turn, seen: &mut Seen, transcript: &mut Transcript) -> anyhow::Result<Option<Failure>> {
        let launch = self.launch(turn)?;
        let mut reader = (self.preset.reader)();
        let mut over_budget = false;
        let output = turn.host.stream(&launch.job, &mut |pipe, line| {
            let before = seen.usage;
            match pipe {
                // What a CLI says while it is being ended must not replace the reason for ending it.
                _ if seen.hopeless => {}
                Pipe::Stdout => reader.read(&serde_json::from_str(line).unwrap_or_default(), seen),
                Pipe::Stderr => reader.read_log(line, seen),
            }
            if seen.usage != before || seen.activity.is_some() {
                seen.retried.clear();
            }
            if !std::mem::take(&mut seen.is_noise) {
                transcript.push(line);
            }
            if let Some(doing) = seen.activity.take() {
                turn.watch.activity(&one_line(&turn.host.secrets.redact(&doing), 80));
            }
            launch.job.busy.store(!seen.running.is_empty(), Ordering::Relaxed);
            let spent = seen.usage != before && turn.watch.usage(&seen.usage.priced(self.price.as_ref())).is_break();
            over_budget |= spent && !seen.finished;
            if over_budget || seen.hopeless { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if let (Ending::Exited(code), false) = (output.ending, seen.hopeless) {
            reader.exited(code, seen);
        }
        if over_budget {
            return Ok(Some(Failure::over_budget()));
        }
        let cut = Failure::of_ending(output.ending, turn, launch.job.idle);
        // Silence after a retry is the CLI waiting for the provider.
        let waited_for = seen.retried.pop().filter(|_| matches!(output.ending, Ending::Idle | Ending::TimedOut));
        let reported = seen.failure.take().map(|failure| failure.given_progress(seen.has_worked()));
        Ok(waited_for.or(cut).or(reported).or_else(|| self.unexplained(&output, seen, turn)))
    }

    /// A CLI that fails at start-up says why on stderr alone.
    fn unexplained(&self, output: &Output, seen: &Seen, turn: &Turn) -> Option<Failure> {
        let Ending::Exited(code) = output.ending else { return None };
        if seen.finished {
            return None;
        }
        // Stdout is left out, as it holds tool output.
        let said = last_words(&Output { stdout: String::new(), ..output.clone() }, turn);
        let message = format!("{} exited with code {code} before it finished the turn: {said}", self.preset.name);
        let started = output.stdout.lines().any(|line| line.starts_with('{'));
        let kind = match Failure::of_provider(None, &said, None).kind {
            FailureKind::Failed if !started && code < 128 => FailureKind::Unusable,
            // Once a tool has run, stderr may hold its words.
            _ if seen.has_worked() => FailureKind::Failed,
            kind => kind,
        };
        Some(Failure::new(kind, message.trim_end_matches([':', ' '])))
    }
}

impl Agent for CliRunner {
    fn name(&self) -> String {
        match &self.model {
            Some(model) => format!("{} ({model})", self.preset.name),
            None => self.preset.name.into(),
        }
    }

    fn account(&self) -> String {
        match self.preset.accounts.iter().find(|(name, _)| variable(name).is_some()) {
            Some((name, account)) => format!("{account} ({name})"),
            None => self.preset.default_account.into(),
        }
    }

    fn knows_cost(&self) -> bool {
        self.preset.reports_cost || self.price.is_some()
    }

    fn counts_tokens(&self) -> bool {
        true
    }

    fn take(&self, turn: &Turn) -> Reply {
        if let Some(cause) = self.unavailable() {
            return Reply { failure: Some(Failure::new(FailureKind::Unusable, cause)), ..Reply::default() };
        }
        let mut seen = Seen { is_read_only: turn.role.is_read_only(), ..Seen::default() };
        let mut transcript = Transcript::new(&turn.host.secrets);
        let failure = self
            .run(turn, &mut seen, &mut transcript)
            .unwrap_or_else(|error| Some(Failure::new(FailureKind::Failed, format!("{error:#}"))));
        Reply {
            conversation: None,
            text: seen.text,
            usage: seen.usage.priced(self.price.as_ref()),
            failure: failure.map(|failure| failure.presented(turn, self.preset.log_in)),
            transcript: transcript.into_text(),
        }
    }

    fn unavailable(&self) -> Option<String> {
        let Preset { program, install, .. } = self.preset;
        find_program(program).is_none().then(|| format!("`{program}` is not installed or not on PATH. {install}"))
    }

    fn own_paths(&self) -> Vec<PathBuf> {
        self.preset.home.make_folders();
        let choices: Vec<&str> = self.model.iter().chain(&self.args).map(String::as_str).collect();
        login::paths(self.preset, &choices)
    }
}
