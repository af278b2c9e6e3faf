//! Works out where a run's time went, for `time-log.json` and the timelines.
//!
//! The keys of `time-log.json` are those of goal-mode, another tool whose files visidog reads.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::View;
use crate::ids::ProofId;
use crate::journal::{Activity, Event, TurnOutcome};
use crate::proof::ResolvedGoal;
use crate::text;

/// `time-log.json` lists only this many of the latest sessions and activities. Its totals cover them all.
const ENTRIES_LISTED: usize = 500;

/// A stretch of time that went to one activity, such as one turn or one run of the proofs.
pub struct Span {
    pub activity: Activity,
    pub detail: String,
    ended_at: Timestamp,
    pub ms: u64,
    /// The number of its session, counted from 1.
    session: usize,
    /// When it ended on the run's own clock, which stands still between sessions.
    pub end_ms: u64,
    /// The latest iteration by then; 0 before any.
    pub iteration: u32,
    pub has_failed_proof: bool,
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
    let mut spans = Vec::new();
    let needed = view.state.needed_proofs();
    let mut session = 0;
    let mut iteration = 0;
    for record in view.records {
        match &record.event {
            Event::SessionStarted { .. } | Event::SessionChained => session += 1,
            Event::TurnEnded(turn) if let TurnOutcome::Work(work) = &turn.outcome => iteration = work.iteration,
            _ => {}
        }
        if let Some(TimedActivity { activity, detail, ms }) = timed_activity(&record.event, &view.state.goal) {
            spans.push(Span {
                activity,
                detail,
                ended_at: record.at,
                ms,
                session,
                end_ms: record.clock_ms,
                iteration,
                has_failed_proof: has_failed_proof(&record.event, &needed),
            });
        }
    }
    spans
}

struct TimedActivity {
    activity: Activity,
    detail: String,
    ms: u64,
}

/// The activity that ended with this event, if any did.
fn timed_activity(event: &Event, resolved: &ResolvedGoal) -> Option<TimedActivity> {
    let proving = |detail: &str, ms| TimedActivity { activity: Activity::VerifyCommands, detail: detail.into(), ms };
    Some(match event {
        Event::TurnEnded(turn) if let TurnOutcome::Work(work) = &turn.outcome => TimedActivity {
            activity: Activity::Worker,
            detail: format!("iteration {}: {}", work.iteration, text::one_line(&work.title, 80)),
            ms: turn.ms,
        },
        Event::TurnEnded(turn) => {
            TimedActivity { activity: turn.role.into(), detail: turn.role.name().into(), ms: turn.ms }
        }
        Event::Proved(proved) if !proved.results.is_empty() => {
            let names: Vec<_> = proved.results.iter().map(|result| resolved.proof_name(&result.id)).collect();
            proving(&text::list(&names, 5), proved.ms)
        }
        Event::Proved(proved) if proved.items.is_some() => proving("items", proved.ms),
        Event::BaselinesMeasured { ms, .. } => proving("baseline", *ms),
        Event::FinishLineRan(report) | Event::TreeAssessed { report, .. } => proving("clean checkout", report.ms),
        Event::FixerRan { proof, ms, .. } => TimedActivity {
            activity: Activity::Other,
            detail: format!("fixer of {}", resolved.proof_name(proof)),
            ms: *ms,
        },
        _ => return None,
    })
}

/// A check that the goal does not need may fail throughout, and says nothing about the work.
fn has_failed_proof(event: &Event, needed: &BTreeSet<ProofId>) -> bool {
    match event {
        Event::Proved(proved) => proved.results.iter().any(|result| !result.passed && needed.contains(&result.id)),
        Event::FinishLineRan(finish_report) => finish_report.failures().next().is_some(),
        _ => false,
    }
}

pub struct SessionTime {
    /// Counted from 1.
    pub number: usize,
    pub started_at: Timestamp,
    ended_at: Option<Timestamp>,
    pub ms: u64,
    /// The status that it ended with.
    pub end_reason: Option<String>,
}

pub fn sessions(view: &View) -> Vec<SessionTime> {
    let mut sessions: Vec<SessionTime> = Vec::new();
    let mut started_ms = 0;
    for record in view.records {
        if let Some(session) = sessions.last_mut()
            && session.ended_at.is_none()
        {
            session.ms = record.clock_ms.saturating_sub(started_ms);
            session.end_reason = match &record.event {
                Event::SessionEnded { ending, .. } => Some(ending.status().to_string()),
                Event::SessionChained => Some("CONTINUE".into()),
                _ => None,
            };
            if session.end_reason.is_some() {
                session.ended_at = Some(record.at);
            }
        }
        if matches!(record.event, Event::SessionStarted { .. } | Event::SessionChained) {
            started_ms = record.clock_ms;
            let number = sessions.len() + 1;
            sessions.push(SessionTime { number, started_at: record.at, ended_at: None, ms: 0, end_reason: None });
        }
    }
    sessions
}

/// Activities that ran side by side each count in full. The time that no activity took is the runner's own.
pub fn by_activity(view: &View) -> BTreeMap<Activity, u64> {
    let mut times = view.state.spent.by_activity_ms.clone();
    let accounted_for = times.values().copied().fold(0, u64::saturating_add);
    times.insert(Activity::Orchestration, view.clock_ms.saturating_sub(accounted_for));
    times
}

/// An activity's part of the run's time.
pub struct TimeShare {
    pub activity: Activity,
    pub ms: u64,
    pub percent: f64,
}

pub fn shares(view: &View) -> Vec<TimeShare> {
    let times = by_activity(view);
    let total = times.values().map(|ms| *ms as f64).sum::<f64>().max(1.0);
    times.into_iter().map(|(activity, ms)| TimeShare { activity, ms, percent: ms as f64 / total * 100.0 }).collect()
}

/// The name in text that people read. The JSON has the serialised name.
pub fn activity_name(activity: Activity) -> &'static str {
    match activity {
        Activity::Intake => "intake",
        Activity::MasterPlan => "master plan",
        Activity::PhasePlan => "phase plan",
        Activity::Worker => "worker",
        Activity::Verifier => "verifier",
        Activity::VerifyCommands => "verify commands",
        Activity::Orchestration => "visidog",
        Activity::Other => "fixers",
    }
}

pub fn time_log(view: &View) -> Value {
    let spans = spans(view);
    let sessions = sessions(view);
    let sessions = latest(&sessions).iter().map(|session| {
        json!({
            "session_id": format!("session-{}", session.number),
            "started_at": session.started_at,
            "ended_at": session.ended_at,
            "duration_ms": session.ms,
            "end_reason": session.end_reason,
        })
    });
    let activities = latest(&spans).iter().map(|span| {
        json!({
            "activity": span.activity,
            "detail": span.detail,
            "started_at": span.started_at(),
            "ended_at": span.ended_at,
            "duration_ms": span.ms,
            "session_id": format!("session-{}", span.session),
        })
    });
    json!({
        "goal_id": view.location.id,
        "started_at": view.state.started,
        "updated_at": view.last_activity,
        "total_wall_ms": view.clock_ms,
        "sessions": sessions.collect::<Value>(),
        "activities": activities.collect::<Value>(),
        "by_activity_ms": by_activity(view),
    })
}

fn latest<T>(entries: &[T]) -> &[T] {
    &entries[entries.len().saturating_sub(ENTRIES_LISTED)..]
}
