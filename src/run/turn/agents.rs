//! Chooses the agent for a turn: by the fallback order and `escalate`, and past those that their provider has refused.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

use super::task::Task;
use crate::agent::{Agent, Failure, FailureKind, Team};
use crate::journal::{EndCause, Ending};

/// Overloads in a row before an agent is given up. Their pauses add up to about half an hour.
const MAX_OVERLOADS: u32 = 14;
/// An agent that has never answered is given up sooner, after about a minute.
const MAX_OVERLOADS_AT_START: u32 = 6;
/// Silent turns in a row before an agent is given up. Each has taken the whole idle limit.
const MAX_SILENCES: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct Agents {
    pub team: Team,
    /// By the agent's name.
    backoffs: Mutex<HashMap<String, Backoff>>,
}

#[derive(Default)]
struct Backoff {
    has_answered: bool,
    refusals: u32,
    outage: Option<Outage>,
}

#[derive(Clone)]
struct Outage {
    message: String,
    /// Without a time, the agent is unavailable for the rest of this invocation.
    until: Option<Timestamp>,
}

pub enum Choice {
    Ready(Arc<dyn Agent>),
    /// No agent can take the turn before `until`.
    Wait {
        until: Timestamp,
        reason: String,
    },
    Nobody(Ending),
}

impl Agents {
    pub fn new(team: Team) -> Agents {
        Agents { team, backoffs: Mutex::default() }
    }

    /// The first agent in the fallback order that can take a turn. An agent of `escalate` falls back on the weaker
    /// ones.
    pub(super) fn choose(&self, task: Task) -> Choice {
        let level = if let Task::Work(assignment) = task { assignment.level } else { 0 };
        let stronger = self.team.escalation().iter().take(level).rev();
        let mut outages = Vec::new();
        for agent in stronger.chain(self.team.for_role(task.role())) {
            match self.outage_of(&agent.name()) {
                Some(outage) => outages.push((agent.name(), outage)),
                None => return Choice::Ready(agent.clone()),
            }
        }

        let returning = outages.iter().filter_map(|(name, outage)| Some((outage.until?, name, &outage.message)));
        if let Some((until, name, message)) = returning.min() {
            return Choice::Wait { until, reason: format!("{name} is unavailable until {until:.0}: {message}") };
        }
        if outages.is_empty()
            && let Some(reason) = self.team.why_incomplete()
        {
            return Choice::Nobody(no_agent_ending(reason));
        }
        let reasons: Vec<String> = outages.iter().map(|(name, outage)| format!("{name}: {}", outage.message)).collect();
        Choice::Nobody(no_agent_ending(format!("No agent can take a turn. {}", reasons.join(" "))))
    }

    /// Notes how an agent's turn ended. After a refusal, the agent is unavailable for a while or for good.
    pub(super) fn note_turn(&self, agent: &str, failure: Option<&Failure>) {
        let mut backoffs = self.backoffs();
        let backoff = backoffs.entry(agent.into()).or_default();
        let refusal = failure.filter(|failure| failure.kind.is_refusal() && !ends_conversation(failure.kind));
        let Some(refusal) = refusal else {
            *backoff = Backoff { has_answered: true, ..Backoff::default() };
            return;
        };
        backoff.refusals += 1;
        let pause = Duration::from_secs(1 << backoff.refusals.min(16)).min(LONGEST_PAUSE);
        let after_pause = Timestamp::now().checked_add(pause).ok();
        let max_overloads = if backoff.has_answered { MAX_OVERLOADS } else { MAX_OVERLOADS_AT_START };
        let until = match refusal.kind {
            FailureKind::RateLimited(reset) => reset.filter(|reset| *reset > Timestamp::now()).or(after_pause),
            FailureKind::Overloaded if backoff.refusals < max_overloads => after_pause,
            FailureKind::Silent if backoff.refusals < MAX_SILENCES => after_pause,
            _ => None,
        };
        backoff.outage = Some(Outage { message: refusal.message.clone(), until });
    }

    fn outage_of(&self, agent: &str) -> Option<Outage> {
        let outage = self.backoffs().get(agent)?.outage.clone();
        outage.filter(|outage| outage.until.is_none_or(|until| until > Timestamp::now()))
    }

    fn backoffs(&self) -> MutexGuard<'_, HashMap<String, Backoff>> {
        self.backoffs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether the failure is about the conversation, and not the agent. A fresh conversation may then work at once.
pub fn ends_conversation(kind: FailureKind) -> bool {
    matches!(kind, FailureKind::ContextOverflow | FailureKind::ConversationLost)
}

pub fn no_agent_ending(reason: String) -> Ending {
    let options = [
        "Install an agent CLI and sign in, such as `npm install -g @anthropic-ai/claude-code`, or fix the one named above",
        "Set a valid ANTHROPIC_API_KEY or OPENAI_API_KEY, for the built-in agent",
        "Run only the fixers and proofs, with `--agent none`",
    ];
    Ending::blocked(EndCause::Environment, reason, options.map(String::from).into())
}
