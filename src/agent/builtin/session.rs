//! One turn of the built-in agent: ask the model, run its tools, and go on until it answers.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Builtin;
use super::history::{Answer, End, History, Outcome, Round};
use super::http::{self, Rejection};
use super::tools::{self, Toolbox};
use super::wire::Request;
use crate::agent::transcript::Transcript;
use crate::agent::{Conversation, Failure, FailureKind, Reply, Turn, Usage};
use crate::net::Net;
use crate::process::Ending;

const SYSTEM: &str = include_str!("../../../templates/prompts/builtin.md");
const MOST_REQUESTS: usize = 300;
/// About 100,000 tokens. A model with less room says so, and the limit is lowered.
const HISTORY_BYTES: usize = 400_000;
/// For one request, before and after the turn has done any work. The latter outlast a limit per minute.
const MOST_RETRIES: [u32; 2] = [3, 8];
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A longer wait is the runner's to decide, as it may have another agent.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Rounds in a row that bring nothing new, before the model is told so and before the turn ends.
const REPEATS_TOLD: u32 = 2;
const MOST_REPEATS: u32 = 5;
const MOST_TRUNCATIONS: u32 = 3;

const TRUNCATED: &str = "Your reply hit the limit on output and was cut off. Give it again, shorter. \
    Write a large file in several steps.";
const REPEATING: &str = "You are repeating calls whose results you already have. Do something else, or give your \
    final reply.";

pub fn run(agent: &Builtin, turn: &Turn) -> Reply {
    let history = match turn.conversation {
        Some(conversation) => History::resume(conversation, turn.prompt),
        None => Some(History::new(turn.prompt, agent.dialect().wire)),
    };
    let Some(history) = history else {
        return Reply { failure: Some(Failure::unreadable_conversation()), ..Reply::default() };
    };
    let mut session = Session {
        agent,
        turn,
        ends: Instant::now() + turn.limit.min(Duration::from_secs(u32::MAX.into())),
        earlier_rounds: history.rounds.len(),
        history,
        room: HISTORY_BYTES,
        has_heard: false,
        usage: Usage::default(),
        transcript: Transcript::new(&turn.host.secrets),
    };
    let (text, failure) = match session.converse() {
        Ok(text) => (text, None),
        Err(failure) => (String::new(), Some(failure)),
    };
    let conversation = session.conversation(failure.as_ref());
    Reply { text, failure, usage: session.usage, transcript: session.transcript.into_text(), conversation }
}

struct Session<'a> {
    agent: &'a Builtin,
    turn: &'a Turn<'a>,
    ends: Instant,
    history: History,
    /// How many of its rounds are from earlier turns.
    earlier_rounds: usize,
    /// How large the history may grow.
    room: usize,
    /// The server has sent something in this turn.
    has_heard: bool,
    usage: Usage,
    transcript: Transcript<'a>,
}

impl Session<'_> {
    fn conversation(&self, failure: Option<&Failure>) -> Option<Conversation> {
        let goes_on = match failure {
            None => !self.history.is_abridged && self.history.size() < self.room / 4 * 3,
            Some(failure) => failure.spares_conversation() && self.has_worked(),
        };
        (goes_on && !self.turn.stands_alone()).then(|| self.history.save(&self.turn.host.secrets))?
    }

    fn has_worked(&self) -> bool {
        self.history.rounds.len() > self.earlier_rounds
    }

    /// A failure that asking again would not fix.
    fn last(&self, failure: Failure) -> Failure {
        match self.turn.conversation {
            Some(_) => failure.given_conversation(self.has_worked()),
            None => failure.given_progress(self.usage.tokens() > 0),
        }
    }

    fn converse(&mut self) -> Result<String, Failure> {
        let unusable = |error: anyhow::Error| Failure::new(FailureKind::Unusable, format!("{error:#}"));
        let failed = |message: &str| Err(Failure::new(FailureKind::Failed, message));
        let net = Net::new(&self.agent.url).map_err(unusable)?;
        let toolbox = Toolbox::new(self.turn, self.ends).map_err(unusable)?;
        let mut last_text = String::new();
        let mut known = HashSet::new();
        let mut repeats = 0;
        let mut truncations = 0;

        for _ in 0..MOST_REQUESTS {
            let answer = self.ask(&net)?;
            self.transcript.push(&answer.text);
            let truncated = answer.end == Some(End::Truncated);
            if !answer.text.trim().is_empty() || truncated {
                last_text = if truncated { String::new() } else { answer.text.clone() };
            }
            if answer.end == Some(End::Refused) {
                return Err(Failure::refused(format!("{} {}", answer.grounds, answer.text).trim()));
            }
            if answer.calls.is_empty() && !truncated {
                self.history.rounds.push(Round { answer, outcomes: Vec::new(), note: None });
                return Ok(last_text);
            }
            self.check_limits()?;

            let outcomes = self.perform(&toolbox, &answer)?;
            let mut round = Round { answer, outcomes, note: None };
            repeats = if known.insert(fingerprint(&round)) { 0 } else { repeats + 1 };
            truncations = if truncated { truncations + 1 } else { 0 };
            if truncations == MOST_TRUNCATIONS {
                return failed("the model's replies kept being cut off at its limit on output");
            }
            if repeats == MOST_REPEATS {
                return failed("the model kept repeating the same tool calls");
            }
            round.note =
                truncated.then_some(TRUNCATED).or((repeats >= REPEATS_TOLD).then_some(REPEATING)).map(String::from);
            self.history.rounds.push(round);
            if self.history.size() > self.room {
                self.history.halve();
            }
        }
        failed(&format!("the model had not finished after {MOST_REQUESTS} requests"))
    }

    fn perform(&mut self, toolbox: &Toolbox, answer: &Answer) -> Result<Vec<Outcome>, Failure> {
        let mut outcomes = Vec::new();
        for (index, call) in answer.calls.iter().enumerate() {
            self.check_time()?;
            // Some servers close the JSON of a call that was cut, which would write half a file.
            let outcome = match answer.end == Some(End::Truncated) && index + 1 == answer.calls.len() {
                true => Outcome { text: "Error: this call was cut off, so it was not run.".into(), is_error: true },
                false => toolbox.perform(call),
            };
            self.transcript.push(&format!("> {} {}", call.name, call.arguments));
            self.transcript.push(&outcome.text);
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    /// The model's next reply, after as many attempts as can help.
    fn ask(&mut self, net: &Net) -> Result<Answer, Failure> {
        let mut retries = 0;
        loop {
            let dialect = self.agent.dialect().clone();
            let Rejection { failure, retry_at } = match self.request(net, &dialect) {
                Ok(answer) => return Ok(answer),
                Err(rejection) => rejection,
            };
            self.transcript.push(&format!("! {}", failure.message));
            if let Some(adapted) = dialect.adapted_to(&failure) {
                *self.agent.dialect() = adapted;
                continue;
            }
            match failure.kind {
                FailureKind::ContextOverflow => {
                    self.room = self.history.size() / 4 * 3;
                    if !self.history.halve() {
                        return Err(self.last(failure));
                    }
                }
                FailureKind::Overloaded | FailureKind::RateLimited(_) => {
                    let asked = retry_at.map(|at| Timestamp::now().duration_until(at).try_into().unwrap_or_default());
                    let pause: Duration = asked.unwrap_or((FIRST_PAUSE * 2u32.pow(retries)).min(LONGEST_PAUSE / 2));
                    let fits = pause <= LONGEST_PAUSE && Instant::now() + pause < self.ends;
                    if !fits && asked.is_some() {
                        return Err(Failure::new(FailureKind::RateLimited(retry_at), failure.message));
                    }
                    if !fits || retries == MOST_RETRIES[usize::from(self.has_worked())] {
                        return Err(failure);
                    }
                    retries += 1;
                    self.turn.watch.activity("waiting to try the model again");
                    self.turn.host.stop.sleep(pause);
                }
                // A silent server is turning the work down. Asking it again would only use up the turn.
                FailureKind::TimedOut if Instant::now() < self.ends || !self.has_heard => {
                    let message = format!("the model's server sent nothing: {}", failure.message);
                    return Err(Failure::new(FailureKind::Silent, message));
                }
                _ => return Err(self.last(failure)),
            }
            self.check_limits()?;
        }
    }

    fn request(&mut self, net: &Net, dialect: &super::Dialect) -> Result<Answer, Rejection> {
        let Session { agent, turn, .. } = *self;
        self.history.convert_to(dialect.wire);
        let request = Request {
            model: &agent.model,
            system: SYSTEM,
            prompt: &self.history.prompt,
            rounds: &self.history.rounds,
            tools: &tools::TOOLS,
            effort: agent.effort,
            temperature: turn.temperature,
        };
        let post = dialect.post(&net.client, &agent.url, agent.key(), &request);
        let mut answer = Answer::default();
        let mut decoder = dialect.decoder();
        let streamed = http::stream(net, post, turn, self.ends, &mut |event| {
            self.has_heard = true;
            decoder.read(event, &mut answer)
        });
        self.count(&answer);
        streamed?;
        if answer.end.is_none() {
            return Err(Failure::new(FailureKind::Overloaded, "the model's reply was cut off").into());
        }
        for (index, call) in answer.calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty()) {
            call.id = format!("call_{}_{index}", self.history.rounds.len());
        }
        Ok(answer)
    }

    /// A reply that was cut is billed too. Where the server gave no counts, budgets need an estimate.
    fn count(&mut self, answer: &Answer) {
        let arguments: usize = answer.calls.iter().map(|call| call.arguments.len()).sum();
        let written = answer.text.len() + answer.reasoning.len() + arguments;
        let mut usage = answer.usage;
        if usage.tokens() == 0 && written > 0 {
            let read = SYSTEM.len() + self.history.prompt.len() + self.history.size();
            usage.input = read.div_ceil(4) as u64;
            usage.output = written.div_ceil(4) as u64;
        }
        self.usage.add(&usage.priced(self.agent.price.as_ref()));
    }

    fn check_limits(&self) -> Result<(), Failure> {
        self.check_time()?;
        if self.turn.watch.usage(&self.usage).is_break() { Err(Failure::over_budget()) } else { Ok(()) }
    }

    fn check_time(&self) -> Result<(), Failure> {
        let late = (Instant::now() >= self.ends).then_some(Ending::TimedOut);
        let ending = self.turn.host.stop.reason().map(|_| Ending::Stopped).or(late);
        ending.and_then(|ending| Failure::of_ending(ending, self.turn, None)).map_or(Ok(()), Err)
    }
}

fn fingerprint(round: &Round) -> u64 {
    let parts = round.results().flat_map(|(call, outcome)| [call.name.as_str(), &call.arguments, &outcome.text]);
    xxhash_rust::xxh3::xxh3_64(parts.collect::<Vec<_>>().join("\0").as_bytes())
}
