//! Runs a turn with a CLI, and works out from its events and its exit how the turn went.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};

use super::conversation::CliConversation;
use super::login;
use super::preset::{Launch, Preset};
use super::turn_state::TurnState;
use crate::agent::failure::output_tail;
use crate::agent::interface::agent_name;
use crate::agent::transcript::Transcript;
use crate::agent::turn::DEFAULT_IDLE;
use crate::agent::{Agent, Conversation, Failure, FailureKind, Reply, Turn, Usage};
use crate::config::{CliAgent, Effort, Price};
use crate::process::variable;
use crate::process::{Job, JobEnding, Output, Pipe, find_program};
use crate::text::one_line;

/// The price for estimating the cost of a turn that was cut off before the CLI reported one.
const ASSUMED_PRICE: Price = Price { input: 5.0, output: 25.0, cached: None, cache_write: None };

pub struct CliRunner {
    preset: &'static Preset,
    model: Option<String>,
    effort: Option<Effort>,
    args: Vec<String>,
    price: Option<Price>,
    /// The last reported cost, as a multiple of that at [`ASSUMED_PRICE`].
    cost_scale: Mutex<f64>,
}

impl CliRunner {
    pub fn new(
        preset: &'static Preset,
        spec: &CliAgent,
        model: Option<&str>,
        prices: &BTreeMap<String, Price>,
    ) -> Self {
        let price = model.and_then(|model| prices.get(model)).or(prices.get(preset.name)).copied();
        CliRunner {
            preset,
            model: model.map(String::from),
            effort: spec.effort,
            args: spec.args.clone(),
            price,
            cost_scale: Mutex::new(1.0),
        }
    }

    fn launch<'a>(&'a self, turn: &Turn<'a>, resumed: Option<&'a str>) -> anyhow::Result<Launch<'a>> {
        // A prompt that starts with a slash would be run as one of the CLI's own commands.
        let opening = if turn.prompt.trim_start().starts_with('/') { "Your task:\n" } else { "" };
        let job = Job {
            argv: vec![self.preset.program.into()],
            input: format!("{opening}{}", turn.prompt),
            sees_model_keys: true,
            idle_limit: Some(turn.idle_limit.unwrap_or(DEFAULT_IDLE)),
            ..Job::default()
        };
        let mut launch = Launch {
            job: turn.configure(job),
            model: self.model.clone(),
            effort: self.effort,
            user_args: &self.args,
            resumed,
            last_args: Vec::new(),
            files: Vec::new(),
            host: turn.host,
        };
        (self.preset.launch)(turn, &mut launch)?;
        if turn.is_one_shot()
            && !self.has_no_save_flag()
            && let Some(flag) = self.preset.no_save_flag
        {
            launch.args([flag]);
        }
        launch.option("--model", launch.model.clone().as_deref());
        launch.job.argv.extend(self.args.iter().chain(&launch.last_args).cloned());
        Ok(launch)
    }

    /// Whether the config's `args` stop the CLI from saving conversations.
    fn has_no_save_flag(&self) -> bool {
        self.preset.no_save_flag.is_some_and(|flag| self.args.iter().any(|argument| argument == flag))
    }

    /// Runs the CLI to its end, and returns why the turn failed, if it did.
    fn run(
        &self,
        turn: &Turn,
        resumed: Option<&str>,
        state: &mut TurnState,
        transcript: &mut Transcript,
    ) -> anyhow::Result<Option<Failure>> {
        let launch = self.launch(turn, resumed)?;
        let mut reader = (self.preset.reader)();
        let mut over_budget = false;
        let output = turn.host.stream(&launch.job, &mut |pipe, line| {
            let before = state.usage;
            // What a CLI prints while it is being ended must not replace the reason for ending it.
            if !state.has_given_up {
                match pipe {
                    Pipe::Stdout => reader.read(&serde_json::from_str(line).unwrap_or_default(), state),
                    Pipe::Stderr => reader.read_log(line, state),
                }
            }
            if state.usage != before || state.activity.is_some() {
                state.retry = None;
            }
            if !std::mem::take(&mut state.skip_in_transcript) {
                transcript.push(line);
            }
            if let Some(doing) = state.activity.take() {
                turn.observer.on_activity(&one_line(&turn.host.secrets.redact(&doing), 80));
            }
            launch.job.busy.store(!state.running_tools.is_empty(), Ordering::Relaxed);
            launch.job.done.store(state.is_done(), Ordering::Relaxed);
            if state.usage != before {
                let is_budget_spent = turn.observer.on_usage(&state.usage.priced(self.price.as_ref())).is_break();
                over_budget |= is_budget_spent && !state.finished;
            }
            if over_budget || state.has_given_up { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        // A turn that has its result counts as complete, even if the CLI then had to be killed.
        let ending = match output.ending {
            JobEnding::EndedByCaller | JobEnding::Idle | JobEnding::TimedOut if state.is_done() => JobEnding::Exited(0),
            ending => ending,
        };
        if let JobEnding::Exited(code) = ending
            && !state.has_given_up
        {
            reader.exited(code, state);
        }
        if over_budget {
            return Ok(Some(Failure::over_budget()));
        }
        // A CLI that falls silent after a retry is waiting for the provider, so the provider's error is the cause.
        if matches!(ending, JobEnding::Idle | JobEnding::TimedOut)
            && let Some(retry) = state.retry.take()
        {
            return Ok(Some(retry.last_failure));
        }
        if let Some(failure) = Failure::from_ending(ending, turn, launch.job.idle_limit) {
            return Ok(Some(failure));
        }
        Ok(match state.failure.take() {
            Some(failure) if resumed.is_some() => Some(failure.in_resumed_conversation(state.progress())),
            Some(failure) => Some(failure.in_new_conversation(state.progress())),
            None => self.early_exit_failure(&output, state, turn),
        })
    }

    fn conversation_to_keep(&self, turn: &Turn, state: &TurnState, failure: Option<&Failure>) -> Option<Conversation> {
        if turn.is_one_shot() || self.has_no_save_flag() {
            return None;
        }
        let conversation = CliConversation::after(state)?;
        let can_continue = match failure {
            None => conversation.has_room(state),
            // Without an answer from the model, the CLI may not even have saved the prompt.
            Some(failure) => failure.leaves_conversation_usable() && state.has_worked(),
        };
        if can_continue { conversation.save() } else { None }
    }

    /// Adds the turn's cost. A CLI reports that only at the end, so the cost of a turn that was cut off is estimated.
    fn with_cost(&self, usage: Usage) -> Usage {
        let assumed_cost = usage.cost_at(&ASSUMED_PRICE);
        let mut usage = usage.priced(self.price.as_ref());
        if self.preset.reports_cost && assumed_cost > 0.0 {
            let mut scale = self.cost_scale.lock().unwrap_or_else(PoisonError::into_inner);
            match usage.cost_usd {
                Some(cost) => *scale = cost / assumed_cost,
                None => usage.cost_usd = Some(assumed_cost * *scale),
            }
        }
        usage
    }

    /// The failure of a CLI that exited without a result. One that fails at start-up says why only on stderr.
    fn early_exit_failure(&self, output: &Output, state: &TurnState, turn: &Turn) -> Option<Failure> {
        let JobEnding::Exited(code) = output.ending else { return None };
        if state.finished {
            return None;
        }
        // Stdout is left out, as it holds tool output.
        let tail = output_tail(&Output { stdout: String::new(), ..output.clone() }, turn);
        let message = format!("{} exited with code {code} before it finished the turn: {tail}", self.preset.name);
        let printed_events = output.stdout.lines().any(|line| line.starts_with('{'));
        let kind = match Failure::from_provider(None, &tail, None).kind {
            // Each CLI has its own words for an id that it doesn't know.
            FailureKind::Failed if !state.has_worked() && turn.conversation.is_some() => FailureKind::ConversationLost,
            FailureKind::Failed if !printed_events && code < 128 => FailureKind::Unusable,
            // Once a tool has run, stderr may hold its words.
            _ if state.has_worked() => FailureKind::Failed,
            kind => kind,
        };
        Some(Failure::new(kind, message.trim_end_matches([':', ' '])))
    }
}

impl Agent for CliRunner {
    fn name(&self) -> String {
        agent_name(self.preset.name, Vec::from_iter(self.model.clone()), self.effort)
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

    fn take_turn(&self, turn: &Turn) -> Reply {
        if let Some(cause) = self.why_unavailable() {
            return Reply::failed(Failure::new(FailureKind::Unusable, cause));
        }
        let resumed = turn.conversation.and_then(CliConversation::load);
        if turn.conversation.is_some() && resumed.is_none() {
            return Reply::failed(Failure::unreadable_conversation());
        }
        let earlier_usage = resumed.as_ref().map(|conversation| conversation.usage).unwrap_or_default();
        let mut state = TurnState { is_read_only: turn.role.is_read_only(), earlier_usage, ..TurnState::default() };
        let mut transcript = Transcript::new(&turn.host.secrets);
        let failure = self
            .run(turn, resumed.as_ref().map(|conversation| conversation.id.as_str()), &mut state, &mut transcript)
            .unwrap_or_else(|error| Some(Failure::new(FailureKind::Failed, format!("{error:#}"))));
        Reply {
            conversation: self.conversation_to_keep(turn, &state, failure.as_ref()),
            text: state.text,
            usage: self.with_cost(state.usage),
            failure: failure.map(|failure| failure.for_display(turn, self.preset.login_hint)),
            transcript: transcript.into_text(),
        }
    }

    fn why_unavailable(&self) -> Option<String> {
        let Preset { program, install_hint, .. } = self.preset;
        match find_program(program) {
            Some(_) => None,
            None => Some(format!("`{program}` is not installed or not on PATH. {install_hint}")),
        }
    }

    fn state_paths(&self) -> Vec<PathBuf> {
        login::create_folders(self.preset);
        let configured: Vec<&str> = self.model.iter().chain(&self.args).map(String::as_str).collect();
        login::paths(self.preset, &configured)
    }
}
