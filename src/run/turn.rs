//! One agent turn, with the budgets watched and the provider's refusals ridden out.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::allowance::Halt;
use super::driver::{Runner, Spot};
use super::prompt::Detail;
use crate::agent::{Agent, Failure, FailureKind, Reply, Turn, Usage, Watch};
use crate::config::Role;
use crate::journal::{Cause, Ending, Event, Mode, Outcome, TurnEnded};
use crate::process::Sandbox;
use crate::workspace::{Machine, MachineChanges, access};

/// Overloads in a row before giving up: about a minute if the agent has never answered, else half an hour.
const OVERLOADS: [u32; 2] = [6, 14];
/// Fewer, as each has taken the whole idle limit.
const SILENCES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct Request<'a> {
    pub role: Role,
    pub phase: Option<u32>,
    pub iteration: u32,
    pub spot: Spot<'a>,
    /// In place of the host's.
    pub sandbox: Option<Sandbox>,
    pub prompt: &'a dyn Fn(Detail) -> Result<String>,
}

/// The agents that have been turned away, by name, and the number of the last turn.
#[derive(Default)]
pub struct Bench {
    standings: Mutex<HashMap<String, Standing>>,
    last_turn: Mutex<u32>,
}

#[derive(Clone, Default)]
struct Standing {
    has_answered: bool,
    refusals: u32,
    /// Why it is out, and until when; with no time, for the rest of this invocation.
    out: Option<(Failure, Option<Timestamp>)>,
}

impl Bench {
    fn standings(&self) -> MutexGuard<'_, HashMap<String, Standing>> {
        self.standings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, agent: &str, failure: Option<&Failure>) {
        let mut standings = self.standings();
        let standing = standings.entry(agent.into()).or_default();
        let Some(failure) =
            failure.filter(|failure| failure.kind.is_refusal() && failure.kind != FailureKind::ContextOverflow)
        else {
            *standing = Standing { has_answered: true, ..Standing::default() };
            return;
        };
        standing.refusals += 1;
        let pause = Duration::from_secs(1 << standing.refusals.min(16)).min(LONGEST_PAUSE);
        let backed_off = Timestamp::now().checked_add(pause).ok();
        let until = match failure.kind {
            FailureKind::RateLimited(reset) => reset.filter(|reset| *reset > Timestamp::now()).or(backed_off),
            FailureKind::Overloaded if standing.refusals < OVERLOADS[usize::from(standing.has_answered)] => backed_off,
            FailureKind::Silent if standing.refusals < SILENCES => backed_off,
            _ => None,
        };
        standing.out = Some((failure.clone(), until));
    }
}

impl Runner {
    /// Takes turns until one is not refused. `conclude` sees each prompt and reply, and says what came of it.
    pub fn take_turn(&self, request: &Request, conclude: &dyn Fn(&str, &Reply) -> Result<Outcome>) -> Result<Outcome> {
        let mut detail = Detail::Full;
        loop {
            self.allowance.check(&self.host.stop)?;
            self.allowance.check_money()?;
            let agent = self.available(request.role)?;
            let prompt = self.host.secrets.redact(&(request.prompt)(detail)?);
            let turn = self.start_turn(request)?;
            let started = Instant::now();
            let started_at = Timestamp::now();
            let mut reply = self.ask(agent.as_ref(), request, turn, &prompt);
            if request.role == Role::Worker {
                let goal = &self.desk.goal;
                let machine = Machine::exposed(&goal.project, &goal.config.sandbox, self.host.sandbox.as_ref());
                MachineChanges::of(&goal.project, &goal.place.id).add(machine.changed_since(started_at))?;
            }
            if let Some(failure) = reply
                .failure
                .as_mut()
                .filter(|failure| failure.kind == FailureKind::ContextOverflow && detail == Detail::Brief)
            {
                // If not even the first request fits, this agent can't take the turn at all.
                failure.kind = if reply.usage.tokens() == 0 { FailureKind::Unusable } else { FailureKind::Failed };
            }
            let (ms, outcome) = (started.elapsed().as_millis() as u64, conclude(&prompt, &reply)?);
            let Reply { usage, failure, transcript, text, .. } = reply;
            let record = if transcript.is_empty() { text } else { self.host.secrets.redact(&transcript) };
            let log = self
                .logs
                .save(request.role.name(), &format!("{prompt}\n\n======== {} ========\n{record}\n", agent.name()));
            let ended = TurnEnded {
                turn,
                role: request.role,
                agent: agent.name(),
                ms,
                usage,
                failure: failure.clone(),
                log,
                outcome: outcome.clone(),
            };
            self.allowance.turn_ended(turn, &usage);
            self.desk.record(Event::TurnEnded(Box::new(ended)))?;

            self.bench.note(&agent.name(), failure.as_ref());
            match failure.map(|failure| failure.kind) {
                Some(FailureKind::OverBudget) => return Err(self.allowance.spent_by_agent().into()),
                Some(FailureKind::ContextOverflow) => detail = Detail::Brief,
                Some(kind) if kind.is_refusal() => {}
                _ => return Ok(outcome),
            }
        }
    }

    fn start_turn(&self, &Request { role, phase, iteration, .. }: &Request) -> Result<u32> {
        let mut last = self.bench.last_turn.lock().unwrap_or_else(PoisonError::into_inner);
        *last = self.desk.state(|state| state.turns + 1);
        self.desk.record(Event::TurnStarted {
            turn: *last,
            role,
            phase,
            iteration,
            sealed: self.desk.seal.snapshot(),
        })?;
        Ok(*last)
    }

    fn ask(&self, agent: &dyn Agent, request: &Request, turn: u32, prompt: &str) -> Reply {
        let execution = &self.desk.goal.config.execution;
        let left = self.allowance.cutoff().map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
        let cycle = self.desk.state(|state| (state.session == Some(Mode::Infinite)).then_some(state.cycles));
        let mut reply = agent.take(&Turn {
            role: request.role,
            goal: &self.desk.goal.place.id,
            phase: request.phase,
            iteration: request.iteration,
            prompt,
            conversation: None,
            dir: request.spot.site.dir,
            limit: Duration::from_secs(execution.turn_timeout_seconds).min(left),
            idle: execution.idle_timeout_seconds.map(Duration::from_secs),
            cost_left: self.allowance.cost_left(),
            temperature: cycle.map(temperature),
            sandbox: self.sandbox_for(agent, request),
            env: request.spot.site.env.to_vec(),
            host: &self.host,
            watch: &Watcher { runner: self, turn, role: request.role, spot: request.spot },
        });
        reply.text = self.host.secrets.redact(&reply.text);
        if let Some(failure) = &mut reply.failure {
            failure.message = crate::text::clip(&self.host.secrets.redact(&failure.message), 1500);
            // The run's own end cut the turn, which is no fault of the agent's.
            if self.allowance.check(&self.host.stop).is_err() {
                failure.kind = FailureKind::Stopped;
            }
        }
        reply
    }

    fn sandbox_for(&self, agent: &dyn Agent, request: &Request) -> Option<Sandbox> {
        let mut sandbox = request.sandbox.clone().or_else(|| request.spot.site.sandbox(&self.host))?;
        sandbox.allow_reading_originals();
        sandbox.allow_writing(agent.own_paths());
        if let Some(holdout) = self.desk.state(|state| state.terms.holdout.clone()) {
            let commands = self.holdout.iter().map(|proof| proof.label.command.as_str());
            let tests = access::named_beside(&holdout, commands, &self.desk.goal.project);
            sandbox.protect(tests.clone());
            sandbox.hide(tests);
        }
        Some(sandbox)
    }

    /// The first agent in the fallback order that can take a turn, after waiting if none can yet.
    fn available(&self, role: Role) -> Result<Arc<dyn Agent>> {
        loop {
            let mut out = Vec::new();
            for agent in self.team.for_role(role) {
                match self.bench.standings().get(&agent.name()).and_then(|standing| standing.out.clone()) {
                    Some((failure, until)) if until.is_none_or(|until| until > Timestamp::now()) => {
                        out.push((agent.name(), failure, until))
                    }
                    _ => return Ok(agent.clone()),
                }
            }
            let soonest = out
                .iter()
                .filter_map(|(name, failure, until)| Some(((*until)?, name, failure)))
                .min_by_key(|(until, ..)| *until);
            let Some((until, name, failure)) = soonest else {
                let reasons: Vec<String> =
                    out.iter().map(|(name, failure, _)| format!("{name}: {}", failure.message)).collect();
                let reason = self
                    .team
                    .missing()
                    .filter(|_| reasons.is_empty())
                    .unwrap_or_else(|| format!("No agent can take a turn. {}", reasons.join(" ")));
                return Err(Halt(no_agent(reason)).into());
            };
            let pause = Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
            let said = format!("{name} is unavailable until {until:.0}: {}", failure.message);
            if self.allowance.cutoff().is_some_and(|end| pause > end.saturating_duration_since(Instant::now())) {
                return Err(Halt(Ending::new(Cause::Quota, said)).into());
            }
            self.desk.progress.say(&format!("Waiting. {said}"));
            self.host.stop.sleep(pause);
            self.allowance.check(&self.host.stop)?;
        }
    }
}

pub fn no_agent(reason: String) -> Ending {
    let options = [
        "Install an agent CLI and sign in, such as `npm install -g @anthropic-ai/claude-code`, or mend the one named above",
        "Set a valid ANTHROPIC_API_KEY or OPENAI_API_KEY, for the built-in agent",
        "Run only the fixers and proofs, with `--agent none`",
    ];
    Ending::blocked(Cause::Environment, reason, options.map(String::from).into())
}

/// Rises every third cycle, so that a long run doesn't keep having the same ideas.
fn temperature(cycle: u32) -> f32 {
    f32::from(3 + (cycle.saturating_sub(1) / 3).min(6) as u8) / 10.0
}

struct Watcher<'a> {
    runner: &'a Runner,
    turn: u32,
    role: Role,
    spot: Spot<'a>,
}

impl Watch for Watcher<'_> {
    fn usage(&self, so_far: &Usage) -> ControlFlow<()> {
        self.runner.allowance.turn_used(self.turn, *so_far);
        if self.runner.allowance.check_money().is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    fn activity(&self, doing: &str) {
        self.runner.desk.progress.doing(&format!("{}: {}", self.role.name(), self.runner.host.secrets.redact(doing)));
    }

    fn can_undo(&self, path: &Path) -> bool {
        let (workspace, on_disk) = (&self.runner.desk.workspace, self.spot.site.dir.join(path));
        let path = workspace.project.prefix.join(path);
        let captured = || {
            let entry = self.spot.folder.snapshot().and_then(|tree| workspace.store.entry(tree, &path));
            entry.is_ok_and(|entry| entry.is_some_and(|entry| !entry.is_uncaptured()))
        };
        on_disk.symlink_metadata().is_err() || captured()
    }
}
