//! Which agent takes a turn: the fallback order, `escalate`, and waiting for one that was turned away.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use super::task::Task;
use crate::agent::{Agent, Failure, FailureKind, Team};
use crate::config::Role;
use crate::journal::{Cause, Ending};

/// Overloads in a row before giving up: about a minute if the agent has never answered, else half an hour.
const OVERLOADS: [u32; 2] = [6, 14];
/// Fewer, as each has taken the whole idle limit.
const SILENCES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct Agents {
    pub team: Team,
    /// By the agent's name.
    backoffs: Mutex<HashMap<String, Backoff>>,
}

#[derive(Clone, Default)]
struct Backoff {
    has_answered: bool,
    refusals: u32,
    /// Why it is out, and until when; with no time, for the rest of this invocation.
    out: Option<(Failure, Option<Timestamp>)>,
}

pub enum Choice {
    Ready(Arc<dyn Agent>),
    /// The soonest that any agent can take the turn, and why.
    WaitUntil(Timestamp, String),
    Nobody(Ending),
}

impl Agents {
    pub fn new(team: Team) -> Agents {
        Agents { team, backoffs: Mutex::default() }
    }

    pub fn all(team: &Team) -> impl Iterator<Item = &Arc<dyn Agent>> {
        Role::ALL.into_iter().flat_map(|role| team.for_role(role)).chain(team.escalation())
    }

    fn backoffs(&self) -> MutexGuard<'_, HashMap<String, Backoff>> {
        self.backoffs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first in the fallback order that can take a turn. One of `escalate` falls back on the weaker ones.
    pub fn choose(&self, task: Task) -> Choice {
        let level = if let Task::Work { level, .. } = task { level } else { 0 };
        let stronger = self.team.escalation().iter().take(level).rev();
        let mut out = Vec::new();
        for agent in stronger.chain(self.team.for_role(task.role())) {
            match self.backoffs().get(&agent.name()).and_then(|backoff| backoff.out.clone()) {
                Some((failure, until)) if until.is_none_or(|until| until > Timestamp::now()) => {
                    out.push((agent.name(), failure.message, until));
                }
                _ => return Choice::Ready(agent.clone()),
            }
        }
        let returning = out.iter().filter_map(|(name, message, until)| Some(((*until)?, name, message)));
        if let Some((until, name, message)) = returning.min() {
            return Choice::WaitUntil(until, format!("{name} is unavailable until {until:.0}: {message}"));
        }
        let reasons: Vec<String> = out.iter().map(|(name, message, _)| format!("{name}: {message}")).collect();
        let missing = self.team.missing().filter(|_| reasons.is_empty());
        Choice::Nobody(no_agent(missing.unwrap_or_else(|| format!("No agent can take a turn. {}", reasons.join(" ")))))
    }

    pub fn note(&self, agent: &str, failure: Option<&Failure>) {
        let mut backoffs = self.backoffs();
        let backoff = backoffs.entry(agent.into()).or_default();
        let is_about_prompt = |kind| matches!(kind, FailureKind::ContextOverflow | FailureKind::ConversationLost);
        let Some(failure) = failure.filter(|failure| failure.kind.is_refusal() && !is_about_prompt(failure.kind))
        else {
            *backoff = Backoff { has_answered: true, ..Backoff::default() };
            return;
        };
        backoff.refusals += 1;
        let pause = Duration::from_secs(1 << backoff.refusals.min(16)).min(LONGEST_PAUSE);
        let backed_off = Timestamp::now().checked_add(pause).ok();
        let until = match failure.kind {
            FailureKind::RateLimited(reset) => reset.filter(|reset| *reset > Timestamp::now()).or(backed_off),
            FailureKind::Overloaded if backoff.refusals < OVERLOADS[usize::from(backoff.has_answered)] => backed_off,
            FailureKind::Silent if backoff.refusals < SILENCES => backed_off,
            _ => None,
        };
        backoff.out = Some((failure.clone(), until));
    }
}

pub fn no_agent(reason: String) -> Ending {
    let options = [
        "Install an agent CLI and sign in, such as `npm install -g @anthropic-ai/claude-code`, or fix the one named above",
        "Set a valid ANTHROPIC_API_KEY or OPENAI_API_KEY, for the built-in agent",
        "Run only the fixers and proofs, with `--agent none`",
    ];
    Ending::blocked(Cause::Environment, reason, options.map(String::from).into())
}
