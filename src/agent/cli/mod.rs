//! Coding-agent CLIs. Each preset is a command line and a stream reader; the rest is shared here.

mod claude;
mod claude_settings;
mod codex;
mod cursor;
mod gemini;
mod login;
mod opencode;
mod seen;
mod thread;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};

use serde_json::Value;

use super::failure::last_words;
use super::json::{items, text};
use super::transcript::Transcript;
use super::{Agent, Conversation, DEFAULT_IDLE, Failure, FailureKind, Reply, Turn, Usage, name_of, variable};
use crate::config::{Cli, CliAgent, Effort, Price};
use crate::process::{Ending, Host, Job, Output, Pipe, find_program};
use crate::text::one_line;
pub use login::paths_of_all;
use seen::Seen;
use thread::Thread;

/// What a cut turn is charged at until the CLI has reported a cost, from which the real scale follows.
const ASSUMED_PRICE: Price = Price { input: 5.0, output: 25.0, cached: None, cache_write: None };

struct Preset {
    name: &'static str,
    program: &'static str,
    install: &'static str,
    /// How to fix a refused login.
    log_in: &'static str,
    /// Variables that pick an account, by precedence, each with that account in words.
    accounts: &'static [(&'static str, &'static str)],
    /// The account when none of them is set.
    default_account: &'static str,
    home: login::Home,
    reports_cost: bool,
    /// The flag with which it saves no conversation.
    forget: Option<&'static str>,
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

/// Whether a CLI is likely to be turned away although it is installed.
pub fn is_last_resort(cli: Cli) -> bool {
    cli == Cli::Gemini && !gemini::has_account()
}

/// A command line in the making. The model and the config's `args` follow what a preset adds.
struct Launch<'a> {
    job: Job,
    model: Option<String>,
    effort: Option<Effort>,
    users_args: &'a [String],
    /// The id of the conversation to go on with.
    resumed: Option<&'a str>,
    /// What must end the command line.
    last_args: Vec<String>,
    /// The files that the command line names, which must last as long as the turn.
    files: Vec<tempfile::TempDir>,
    host: &'a Host,
}

impl Launch<'_> {
    /// The path of a private file that holds `content`.
    fn file(&mut self, suffix: &str, content: &str) -> std::io::Result<String> {
        let folder = self.host.scratch()?;
        let path = folder.path().join(format!("visidog{suffix}")).to_string_lossy().into_owned();
        std::fs::write(&path, content)?;
        self.files.push(folder);
        Ok(path)
    }

    /// Adds `flag` and its value, if there is a value.
    fn option(&mut self, flag: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.args([flag, value]);
        }
    }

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
    effort: Option<Effort>,
    args: Vec<String>,
    price: Option<Price>,
    /// The last reported cost, as a multiple of that at [`ASSUMED_PRICE`].
    scale: Mutex<f64>,
}

impl CliRunner {
    pub fn new(spec: &CliAgent, model: Option<&str>, prices: &BTreeMap<String, Price>) -> Self {
        let preset = preset(spec.cli);
        let price = model.and_then(|model| prices.get(model)).or(prices.get(preset.name)).copied();
        CliRunner {
            preset,
            model: model.map(String::from),
            effort: spec.effort,
            args: spec.args.clone(),
            price,
            scale: Mutex::new(1.0),
        }
    }

    fn launch<'a>(&'a self, turn: &Turn<'a>, resumed: Option<&'a str>) -> anyhow::Result<Launch<'a>> {
        // A prompt that starts with a slash would be run as one of the CLI's own commands.
        let opening = if turn.prompt.trim_start().starts_with('/') { "Your task:\n" } else { "" };
        let job = Job {
            argv: vec![self.preset.program.into()],
            input: format!("{opening}{}", turn.prompt),
            sees_model_keys: true,
            idle: Some(turn.idle.unwrap_or(DEFAULT_IDLE)),
            ..Job::default()
        };
        let mut launch = Launch {
            job: turn.equip(job),
            model: self.model.clone(),
            effort: self.effort,
            users_args: &self.args,
            resumed,
            last_args: Vec::new(),
            files: Vec::new(),
            host: turn.host,
        };
        (self.preset.launch)(turn, &mut launch)?;
        launch.job.argv.extend(self.preset.forget.filter(|_| turn.stands_alone() && !self.forgets()).map(String::from));
        launch.option("--model", launch.model.clone().as_deref());
        launch.job.argv.extend(self.args.iter().chain(&launch.last_args).cloned());
        Ok(launch)
    }

    fn forgets(&self) -> bool {
        self.preset.forget.is_some_and(|flag| self.args.iter().any(|argument| argument == flag))
    }

    fn run(
        &self,
        turn: &Turn,
        resumed: Option<&str>,
        seen: &mut Seen,
        transcript: &mut Transcript,
    ) -> anyhow::Result<Option<Failure>> {
        let launch = self.launch(turn, resumed)?;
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
                seen.retried = None;
            }
            if !std::mem::take(&mut seen.is_noise) {
                transcript.push(line);
            }
            if let Some(doing) = seen.activity.take() {
                turn.watch.activity(&one_line(&turn.host.secrets.redact(&doing), 80));
            }
            launch.job.busy.store(!seen.running.is_empty(), Ordering::Relaxed);
            launch.job.done.store(seen.finished && !seen.may_go_on, Ordering::Relaxed);
            let spent = seen.usage != before && turn.watch.usage(&seen.usage.priced(self.price.as_ref())).is_break();
            over_budget |= spent && !seen.finished;
            if over_budget || seen.hopeless { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        // A result stands, however the CLI then had to be ended.
        let ending = match output.ending {
            Ending::Cut | Ending::Idle | Ending::TimedOut if seen.finished && !seen.may_go_on => Ending::Exited(0),
            ending => ending,
        };
        if let (Ending::Exited(code), false) = (ending, seen.hopeless) {
            reader.exited(code, seen);
        }
        if over_budget {
            return Ok(Some(Failure::over_budget()));
        }
        let cut = Failure::of_ending(ending, turn, launch.job.idle);
        // Silence after a retry is the CLI waiting for the provider.
        let waited_for = seen.retried.take().filter(|_| matches!(ending, Ending::Idle | Ending::TimedOut));
        let reported = seen.failure.take().map(|failure| match resumed {
            Some(_) => failure.given_conversation(seen.has_worked()),
            None => failure.given_progress(seen.has_worked()),
        });
        Ok(waited_for
            .map(|(_, failure)| failure)
            .or(cut)
            .or(reported)
            .or_else(|| self.unexplained(&output, seen, turn)))
    }

    fn conversation(&self, turn: &Turn, seen: &Seen, failure: Option<&Failure>) -> Option<Conversation> {
        let thread = Thread::after(seen).filter(|_| !turn.stands_alone() && !self.forgets())?;
        let goes_on = match failure {
            None => thread.has_room(seen),
            // Without an answer from the model, the CLI may not even have saved the prompt.
            Some(failure) => failure.spares_conversation() && seen.has_worked(),
        };
        goes_on.then(|| thread.into_conversation())?
    }

    /// A CLI reports its cost at the end, but a turn that was cut was not free.
    fn with_cost(&self, usage: Usage) -> Usage {
        let (mut usage, assumed) = (usage.priced(self.price.as_ref()), usage.cost_at(&ASSUMED_PRICE));
        if self.preset.reports_cost && assumed > 0.0 {
            let mut scale = self.scale.lock().unwrap_or_else(PoisonError::into_inner);
            *scale = *usage.cost_usd.get_or_insert(assumed * *scale) / assumed;
        }
        usage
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
            // Each CLI has its own words for an id that it doesn't know.
            FailureKind::Failed if !seen.has_worked() && turn.conversation.is_some() => FailureKind::ConversationLost,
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
        name_of(self.preset.name, self.model.clone(), self.effort)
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
        let resumed = turn.conversation.and_then(Thread::of);
        if turn.conversation.is_some() && resumed.is_none() {
            return Reply { failure: Some(Failure::unreadable_conversation()), ..Reply::default() };
        }
        let earlier = resumed.as_ref().map(|thread| thread.usage).unwrap_or_default();
        let mut seen = Seen { is_read_only: turn.role.is_read_only(), earlier, ..Seen::default() };
        let mut transcript = Transcript::new(&turn.host.secrets);
        let failure = self
            .run(turn, resumed.as_ref().map(|thread| thread.id.as_str()), &mut seen, &mut transcript)
            .unwrap_or_else(|error| Some(Failure::new(FailureKind::Failed, format!("{error:#}"))));
        Reply {
            conversation: self.conversation(turn, &seen, failure.as_ref()),
            text: seen.text,
            usage: self.with_cost(seen.usage),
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
