//! Where the time went: time-log.json in goal-mode's form, and the spans behind it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::View;
use crate::ids::ProofId;
use crate::journal::{Activity, Event, Outcome, Record};
use crate::text;

/// time-log.json lists only this many of the latest activities; its totals cover them all.
const ACTIVITIES_LISTED: usize = 500;

pub struct Span {
    pub activity: Activity,
    pub detail: String,
    pub ended_at: Timestamp,
    pub ms: u64,
    pub session: usize,
    /// On the run's clock.
    pub end_ms: u64,
    /// The latest iteration by then; 0 before any.
    pub iteration: u32,
    /// A proof was red.
    pub failed: bool,
}

pub struct Session {
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub ms: u64,
    pub end_reason: Option<String>,
}

impl Span {
    pub fn start_ms(&self) -> u64 {
        self.end_ms.saturating_sub(self.ms)
    }

    pub fn started_at(&self) -> Timestamp {
        self.ended_at.checked_sub(SignedDuration::from_millis(self.ms as i64)).unwrap_or(self.ended_at)
    }
}

pub fn spans(view: &View) -> Vec<Span> {
    let mut session = 0;
    let mut iteration = 0;
    let span = |record: &Record| {
        let names = |ids: &mut dyn Iterator<Item = &ProofId>| {
            text::list(&ids.map(|id| view.state.outline.name(id)).collect::<Vec<_>>(), 5)
        };
        let (activity, detail, ms) = match &record.event {
            Event::SessionStarted { .. } | Event::SessionChained => {
                session += 1;
                return None;
            }
            Event::TurnEnded(turn) => match &turn.outcome {
                Outcome::Work(work) => {
                    iteration = work.iteration;
                    (Activity::Worker, format!("iteration {iteration}: {}", text::one_line(&work.title, 80)), turn.ms)
                }
                _ => (turn.role.into(), turn.role.name().into(), turn.ms),
            },
            Event::Proved(proved) if !proved.results.is_empty() => {
                (Activity::VerifyCommands, names(&mut proved.results.iter().map(|result| &result.id)), proved.ms)
            }
            Event::Proved(proved) if proved.items.is_some() => (Activity::VerifyCommands, "items".into(), proved.ms),
            Event::BaselinesMeasured { ms, .. } => (Activity::VerifyCommands, "baseline".into(), *ms),
            Event::Gated(gate) | Event::Assessed { report: gate, .. } => {
                (Activity::VerifyCommands, "clean checkout".into(), gate.ms)
            }
            Event::Fixed { proof, ms, .. } => {
                (Activity::Other, format!("fixer of {}", view.state.outline.name(proof)), *ms)
            }
            _ => return None,
        };
        let failed = match &record.event {
            Event::Proved(proved) => proved.results.iter().any(|result| !result.passed),
            Event::Gated(gate) => gate.failures().next().is_some(),
            _ => false,
        };
        Some(Span { activity, detail, ended_at: record.at, ms, session, end_ms: record.clock_ms, iteration, failed })
    };
    view.records.iter().filter_map(span).collect()
}

pub fn sessions(view: &View) -> Vec<Session> {
    let mut sessions = Vec::<Session>::new();
    let mut began_ms = 0;
    for record in view.records {
        let end_reason = match &record.event {
            Event::Ended { ending, .. } => Some(ending.status().to_string()),
            Event::SessionChained => Some("CONTINUE".into()),
            _ => None,
        };
        if let Some(open) = sessions.last_mut().filter(|session| session.ended_at.is_none()) {
            open.ms = record.clock_ms.saturating_sub(began_ms);
            open.ended_at = end_reason.as_ref().map(|_| record.at);
            open.end_reason = end_reason;
        }
        if matches!(record.event, Event::SessionStarted { .. } | Event::SessionChained) {
            began_ms = record.clock_ms;
            sessions.push(Session { started_at: record.at, ended_at: None, ms: 0, end_reason: None });
        }
    }
    sessions
}

/// What is left of the run's time is the runner's own. Things done side by side each count in full.
pub fn by_activity(view: &View) -> BTreeMap<Activity, u64> {
    let mut times = view.state.spent.by_activity_ms.clone();
    let accounted = times.values().fold(0, |sum: u64, ms| sum.saturating_add(*ms));
    times.insert(Activity::Orchestration, view.clock_ms.saturating_sub(accounted));
    times
}

/// Each activity's time, and its share of all in percent.
pub fn shares(view: &View) -> Vec<(Activity, u64, f64)> {
    let times = by_activity(view);
    let all = times.values().map(|ms| *ms as f64).sum::<f64>().max(1.0);
    times.into_iter().map(|(activity, ms)| (activity, ms, ms as f64 / all * 100.0)).collect()
}

/// For people. time-log.json keeps goal-mode's names.
pub fn activity_name(activity: Activity) -> String {
    let name = match activity {
        Activity::Intake => "intake",
        Activity::MasterPlan => "master plan",
        Activity::PhasePlan => "phase plan",
        Activity::Worker => "worker",
        Activity::Verifier => "verifier",
        Activity::VerifyCommands => "verify commands",
        Activity::Orchestration => "visidog",
        Activity::Other => "fixers",
    };
    name.into()
}

pub fn time_log(view: &View) -> Value {
    let spans = spans(view);
    let sessions = sessions(view);
    let name = |number: usize| format!("session-{number}");
    let sessions = sessions.iter().zip(1..).skip(sessions.len().saturating_sub(ACTIVITIES_LISTED)).map(|(session, number)| {
        json!({"session_id": name(number), "started_at": session.started_at, "ended_at": session.ended_at, "duration_ms": session.ms, "end_reason": session.end_reason})
    });
    let activities = spans.iter().skip(spans.len().saturating_sub(ACTIVITIES_LISTED)).map(|span| {
        json!({"activity": span.activity, "detail": span.detail, "started_at": span.started_at(), "ended_at": span.ended_at, "duration_ms": span.ms, "session_id": name(span.session)})
    });
    json!({
        "goal_id": view.place.id,
        "started_at": view.state.started,
        "updated_at": view.last_activity,
        "total_wall_ms": view.clock_ms,
        "sessions": sessions.collect::<Value>(),
        "activities": activities.collect::<Value>(),
        "by_activity_ms": by_activity(view),
    })
}
