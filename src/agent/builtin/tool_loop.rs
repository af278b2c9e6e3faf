//! Runs one turn of the built-in agent: it asks the model and runs its tool calls, until the model answers.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::endpoint::Endpoint;
use super::history::{Answer, History, Round, StopReason, ToolResult};
use super::http::{self, RequestError};
use super::tools::{self, Toolbox};
use super::wire::{Dialect, Request};
use crate::agent::failure::TurnProgress;
use crate::agent::transcript::Transcript;
use crate::agent::{Conversation, Failure, FailureKind, Reply, Turn, Usage};
use crate::net::HttpClient;
use crate::process::JobEnding;

const SYSTEM_PROMPT: &str = include_str!("../../../templates/prompts/builtin.md");
const MAX_REQUESTS: usize = 300;
/// About 100,000 tokens. A model with less room says so, and the limit is lowered.
const HISTORY_BYTES: usize = 400_000;
/// How often a request is retried before the turn has done any work.
const RETRIES_AT_START: u32 = 3;
/// Once there is work to lose, the retries last long enough to outlast a rate limit per minute.
const RETRIES_AFTER_WORK: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A longer wait is the runner's to decide, as it may have another agent.
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// After this many repeated rounds in a row, the model is told that it is repeating itself.
const REPEATS_BEFORE_WARNING: u32 = 2;
/// After this many, the turn ends.
const MAX_REPEATS: u32 = 5;
const MAX_TRUNCATIONS: u32 = 3;

const TRUNCATED_NOTE: &str = "Your reply hit the limit on output and was cut off. Give it again, shorter. \
    Write a large file in several steps.";
const REPEATING_NOTE: &str = "You are repeating calls whose results you already have. Do something else, or give your \
    final reply.";

pub fn run(endpoint: &Endpoint, turn: &Turn) -> Reply {
    let history = match turn.conversation {
        Some(conversation) => History::resume(conversation, turn.prompt),
        None => Some(History::new(turn.prompt, endpoint.dialect().wire)),
    };
    let Some(history) = history else {
        return Reply::failed(Failure::unreadable_conversation());
    };
    let mut tool_loop = ToolLoop {
        endpoint,
        turn,
        deadline: Instant::now() + turn.time_limit.min(Duration::from_secs(u32::MAX.into())),
        earlier_rounds: history.rounds.len(),
        history,
        max_history_bytes: HISTORY_BYTES,
        has_received_events: false,
        usage: Usage::default(),
        transcript: Transcript::new(&turn.host.secrets),
    };
    let (text, failure) = match tool_loop.converse() {
        Ok(text) => (text, None),
        Err(failure) => (String::new(), Some(failure)),
    };
    let conversation = tool_loop.conversation_to_keep(failure.as_ref());
    Reply { text, failure, usage: tool_loop.usage, transcript: tool_loop.transcript.into_text(), conversation }
}

struct ToolLoop<'a> {
    endpoint: &'a Endpoint,
    turn: &'a Turn<'a>,
    deadline: Instant,
    history: History,
    /// How many of its rounds are from earlier turns.
    earlier_rounds: usize,
    max_history_bytes: usize,
    /// The server has sent something in this turn.
    has_received_events: bool,
    usage: Usage,
    transcript: Transcript<'a>,
}

impl ToolLoop<'_> {
    fn conversation_to_keep(&self, failure: Option<&Failure>) -> Option<Conversation> {
        let can_continue = match failure {
            None => !self.history.is_abridged && self.history.size() < self.max_history_bytes / 4 * 3,
            Some(failure) => failure.leaves_conversation_usable() && self.has_worked(),
        };
        if can_continue && !self.turn.is_one_shot() { self.history.save(&self.turn.host.secrets) } else { None }
    }

    fn has_worked(&self) -> bool {
        self.history.rounds.len() > self.earlier_rounds
    }

    /// Classifies a failure that a retry would not fix, by how far the turn has got.
    fn reclassify(&self, failure: Failure) -> Failure {
        let is_resumed = self.turn.conversation.is_some();
        let has_started = if is_resumed { self.has_worked() } else { self.usage.tokens() > 0 };
        let progress = if has_started { TurnProgress::Started } else { TurnProgress::NotStarted };
        if is_resumed { failure.in_resumed_conversation(progress) } else { failure.in_new_conversation(progress) }
    }

    /// Returns the model's final text.
    fn converse(&mut self) -> Result<String, Failure> {
        let unusable = |error: anyhow::Error| Failure::new(FailureKind::Unusable, format!("{error:#}"));
        let failed = |message: &str| Err(Failure::new(FailureKind::Failed, message));
        let net = HttpClient::new(&self.endpoint.url).map_err(unusable)?;
        let toolbox = Toolbox::new(self.turn, self.deadline).map_err(unusable)?;
        let mut last_text = String::new();
        let mut seen_rounds = HashSet::new();
        let mut repeats = 0;
        let mut truncations = 0;

        for _ in 0..MAX_REQUESTS {
            let answer = self.ask(&net)?;
            self.transcript.push(&answer.text);
            let truncated = answer.stop_reason == Some(StopReason::Truncated);
            if truncated {
                last_text.clear();
            } else if !answer.text.trim().is_empty() {
                last_text = answer.text.clone();
            }
            if answer.stop_reason == Some(StopReason::Refused) {
                return Err(Failure::refused(format!("{} {}", answer.refusal_reason, answer.text).trim()));
            }
            if answer.calls.is_empty() && !truncated {
                self.history.rounds.push(Round { answer, outcomes: Vec::new(), note: None });
                return Ok(last_text);
            }
            self.check_limits()?;

            let outcomes = self.run_calls(&toolbox, &answer)?;
            let mut round = Round { answer, outcomes, note: None };
            repeats = if seen_rounds.insert(fingerprint(&round)) { 0 } else { repeats + 1 };
            truncations = if truncated { truncations + 1 } else { 0 };
            if truncations == MAX_TRUNCATIONS {
                return failed("the model's replies kept being cut off at its limit on output");
            }
            if repeats == MAX_REPEATS {
                return failed("the model kept repeating the same tool calls");
            }
            if truncated {
                round.note = Some(TRUNCATED_NOTE.into());
            } else if repeats >= REPEATS_BEFORE_WARNING {
                round.note = Some(REPEATING_NOTE.into());
            }
            self.history.rounds.push(round);
            if self.history.size() > self.max_history_bytes {
                self.history.halve();
            }
        }
        failed(&format!("the model had not finished after {MAX_REQUESTS} requests"))
    }

    fn run_calls(&mut self, toolbox: &Toolbox, answer: &Answer) -> Result<Vec<ToolResult>, Failure> {
        let mut outcomes = Vec::new();
        for (index, call) in answer.calls.iter().enumerate() {
            self.check_time()?;
            // Some servers close the JSON of a call that was cut, which would write half a file.
            let is_cut_off = answer.stop_reason == Some(StopReason::Truncated) && index + 1 == answer.calls.len();
            let outcome = if is_cut_off {
                ToolResult { text: "Error: this call was cut off, so it was not run.".into(), is_error: true }
            } else {
                tools::run_call(toolbox, call)
            };
            self.transcript.push(&format!("> {} {}", call.name, call.arguments));
            self.transcript.push(&outcome.text);
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    /// The model's next reply, after as many attempts as can help.
    fn ask(&mut self, net: &HttpClient) -> Result<Answer, Failure> {
        let mut retries = 0;
        loop {
            let dialect = self.endpoint.dialect().clone();
            let RequestError { failure, retry_at } = match self.request(net, &dialect) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            self.transcript.push(&format!("! {}", failure.message));
            if let Some(adapted) = dialect.adapted_to(&failure) {
                *self.endpoint.dialect() = adapted;
                continue;
            }
            match failure.kind {
                FailureKind::ContextOverflow => {
                    self.max_history_bytes = self.history.size() / 4 * 3;
                    if !self.history.halve() {
                        return Err(self.reclassify(failure));
                    }
                }
                FailureKind::Overloaded | FailureKind::RateLimited(_) => {
                    let asked = retry_at.map(|at| Timestamp::now().duration_until(at).try_into().unwrap_or_default());
                    let pause: Duration = asked.unwrap_or((FIRST_PAUSE * 2u32.pow(retries)).min(MAX_PAUSE / 2));
                    let fits = pause <= MAX_PAUSE && Instant::now() + pause < self.deadline;
                    if !fits && asked.is_some() {
                        return Err(Failure::new(FailureKind::RateLimited(retry_at), failure.message));
                    }
                    let max_retries = if self.has_worked() { RETRIES_AFTER_WORK } else { RETRIES_AT_START };
                    if !fits || retries == max_retries {
                        return Err(failure);
                    }
                    retries += 1;
                    self.turn.observer.on_activity("waiting to try the model again");
                    self.turn.host.stop.sleep(pause);
                }
                // A silent server is turning the work down. Asking it again would only use up the turn.
                FailureKind::TimedOut if Instant::now() < self.deadline || !self.has_received_events => {
                    let message = format!("the model's server sent nothing: {}", failure.message);
                    return Err(Failure::new(FailureKind::Silent, message));
                }
                _ => return Err(self.reclassify(failure)),
            }
            self.check_limits()?;
        }
    }

    fn request(&mut self, net: &HttpClient, dialect: &Dialect) -> Result<Answer, RequestError> {
        let ToolLoop { endpoint, turn, .. } = *self;
        self.history.convert_to(dialect.wire);
        let request = Request {
            model: &endpoint.model,
            system: SYSTEM_PROMPT,
            prompt: &self.history.prompt,
            rounds: &self.history.rounds,
            tools: &tools::TOOLS,
            effort: endpoint.effort,
            temperature: turn.temperature,
        };
        let post = dialect.post(&net.client, &endpoint.url, endpoint.key(), &request);
        let mut answer = Answer::default();
        let mut decoder = dialect.decoder();
        let streamed = http::stream(net, post, turn, self.deadline, &mut |event| {
            self.has_received_events = true;
            decoder.read(event, &mut answer)
        });
        self.add_usage(&answer);
        streamed?;
        if answer.stop_reason.is_none() {
            return Err(Failure::new(FailureKind::Overloaded, "the model's reply was cut off").into());
        }
        for (index, call) in answer.calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty()) {
            call.id = format!("call_{}_{index}", self.history.rounds.len());
        }
        Ok(answer)
    }

    /// A reply that was cut is billed too. Where the server gave no counts, budgets need an estimate.
    fn add_usage(&mut self, answer: &Answer) {
        let arguments: usize = answer.calls.iter().map(|call| call.arguments.len()).sum();
        let written = answer.text.len() + answer.reasoning.len() + arguments;
        let mut usage = answer.usage;
        if usage.tokens() == 0 && written > 0 {
            let read = SYSTEM_PROMPT.len() + self.history.prompt.len() + self.history.size();
            usage.input = read.div_ceil(4) as u64;
            usage.output = written.div_ceil(4) as u64;
        }
        self.usage.add(&usage.priced(self.endpoint.price.as_ref()));
    }

    fn check_limits(&self) -> Result<(), Failure> {
        self.check_time()?;
        if self.turn.observer.on_usage(&self.usage).is_break() {
            return Err(Failure::over_budget());
        }
        Ok(())
    }

    fn check_time(&self) -> Result<(), Failure> {
        let ending = if self.turn.host.stop.reason().is_some() {
            JobEnding::Stopped
        } else if Instant::now() >= self.deadline {
            JobEnding::TimedOut
        } else {
            return Ok(());
        };
        Failure::from_ending(ending, self.turn, None).map_or(Ok(()), Err)
    }
}

/// A hash of a round's calls and their results, by which a repeated round is recognised.
fn fingerprint(round: &Round) -> u64 {
    let parts = round.results().flat_map(|(call, outcome)| [call.name.as_str(), &call.arguments, &outcome.text]);
    xxhash_rust::xxh3::xxh3_64(parts.collect::<Vec<_>>().join("\0").as_bytes())
}
