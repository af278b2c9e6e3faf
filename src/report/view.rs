//! A goal's journal and state, with the questions that every report asks of them.

use jiff::Timestamp;

use super::next_command::{self, ApprovalState, BudgetUse, GoalState, WorkLocation};
use super::standing::Standing;
use super::units::{MS_PER_HOUR, dollars};
use super::{Invocation, metrics};
use crate::agent::Usage;
use crate::contract::{GoalLocation, Phase};
use crate::ids::{CommitId, ProofId};
use crate::journal::{
    EndCause, Ending, Event, Handover, Journal, Lock, Mode, Record, State, Status, TurnEnded, TurnOutcome, Work,
};
use crate::process::Secrets;
use crate::proof::{ProofInfo, ProofResult, ResolvedCheck, ResolvedCriterion};
use crate::text::one_line;
use crate::workspace::Project;

/// Follows the name of a check for which [`View::is_known_failure`] is true.
pub const KNOWN_FAILURE_NOTE: &str = " (failed before the run too; not required)";

/// A read-only view of one goal.
///
/// Unlike the state's own fields, `ending`, `clock_ms`, `usage` and `last_activity` also cover a session that is
/// still running or has crashed.
pub struct View<'a> {
    pub project: &'a Project,
    pub location: &'a GoalLocation,
    pub records: &'a [Record],
    pub state: &'a State,
    pub handover: Option<&'a Handover>,
    /// Redacts what a report reads from the snapshots. The journal is redacted already.
    pub secrets: &'a Secrets,
    pub invocation: &'a Invocation,
    pub ending: Option<Ending>,
    pub clock_ms: u64,
    pub usage: Usage,
    pub last_activity: Option<Timestamp>,
}

/// A worker's turn, as the journal has it.
#[derive(Clone, Copy)]
pub struct WorkerTurn<'a> {
    pub at: Timestamp,
    pub turn: &'a TurnEnded,
    pub work: &'a Work,
}

impl<'a> View<'a> {
    /// The view for the process that holds the lock.
    pub fn new(project: &'a Project, location: &'a GoalLocation, journal: &'a Journal) -> Self {
        let state = &journal.state;
        View {
            project,
            location,
            records: &journal.records,
            state,
            handover: journal.handover.as_ref(),
            secrets: &journal.secrets,
            invocation: Invocation::PLAIN,
            ending: reported_ending(state),
            clock_ms: journal.clock_ms(),
            usage: state.spent.usage,
            last_activity: state.last_activity,
        }
    }

    /// The view for any other process. The lock tells whether an open session is alive, and what it has spent since
    /// its last record.
    pub fn without_lock(project: &'a Project, location: &'a GoalLocation, journal: &'a Journal) -> Self {
        let mut view = View::new(project, location, journal);
        if view.state.session.is_none() {
            return view;
        }
        let holder = Lock::read_holder(&project.state).filter(|holder| holder.goal == location.id);
        if holder.is_none() || !Lock::is_held(&project.state) {
            view.ending = Some(Ending::new(EndCause::Crash, "The run was interrupted."));
        }
        if let Some(heartbeat) = holder.and_then(|holder| holder.heartbeat)
            && heartbeat.clock_ms > view.clock_ms
        {
            view.clock_ms = heartbeat.clock_ms;
            view.last_activity = Some(heartbeat.at);
            for (turn, usage) in &heartbeat.turns {
                if view.state.spent.open_turns.contains_key(turn) {
                    view.usage.add(usage);
                }
            }
        }
        view
    }

    /// Makes the commands that the view suggests fit the way that visidog was started.
    pub fn for_invocation(self, invocation: &'a Invocation) -> Self {
        View { invocation, ..self }
    }

    pub fn title(&self) -> String {
        let title = &self.state.goal.title;
        one_line(if title.is_empty() { &self.location.id } else { title }, 200)
    }

    pub fn status(&self) -> Status {
        self.ending.as_ref().map_or_else(|| self.state.status(), Ending::status)
    }

    pub fn cause(&self) -> Option<EndCause> {
        self.ending.as_ref().map(|ending| ending.cause)
    }

    pub fn is_running(&self) -> bool {
        self.state.session.is_some() && self.ending.is_none()
    }

    /// The ending, if the goal is BLOCKED.
    pub fn blocker(&self) -> Option<&Ending> {
        self.ending.as_ref().filter(|ending| ending.status() == Status::Blocked)
    }

    /// What the user can do about the blocker, as options A, B and C.
    pub fn options(&self) -> impl Iterator<Item = (char, &str)> {
        self.blocker().into_iter().flat_map(Ending::lettered_options)
    }

    /// The digest of the amendments that `visidog approve` would accept.
    pub fn digest(&self) -> Option<String> {
        if self.status() == Status::Complete {
            return None;
        }
        self.state.open_findings()?.digest()
    }

    /// How far planning has got, as `status --json` and the contract's front matter name it.
    pub fn planning_level(&self) -> &'static str {
        let state = self.state;
        if state.iteration > 0 {
            "executing"
        } else if state.phase_states.is_empty() {
            if state.goal.criteria.is_empty() { "none" } else { "intake" }
        } else if state.phase_states.iter().any(|phase_state| phase_state.needs_plan()) {
            "master"
        } else {
            "phase"
        }
    }

    /// The number of the first phase that is not complete, or else of the last.
    pub fn current_phase(&self) -> u32 {
        let phase_state = self.state.current_phase().or(self.state.phase_states.last());
        phase_state.map_or(0, |phase_state| phase_state.phase.number)
    }

    pub fn active_step(&self) -> Option<&'a str> {
        first_pending_step(&self.state.current_phase()?.phase)
    }

    /// Every agent's turns, oldest first.
    pub fn turns(&self) -> impl DoubleEndedIterator<Item = (&'a Record, &'a TurnEnded)> + use<'a> {
        self.records.iter().filter_map(|record| match &record.event {
            Event::TurnEnded(turn) => Some((record, &**turn)),
            _ => None,
        })
    }

    /// The workers' turns, oldest first.
    pub fn iterations(&self) -> impl DoubleEndedIterator<Item = WorkerTurn<'a>> + use<'a> {
        self.turns().filter_map(|(record, turn)| match &turn.outcome {
            TurnOutcome::Work(work) => Some(WorkerTurn { at: record.at, turn, work }),
            _ => None,
        })
    }

    /// The iteration that a FAILED run is best rewound to; 0 is its start.
    pub fn best_iteration(&self) -> Option<u32> {
        let state = self.state;
        let best = state.proofs.best_iteration?.iteration;
        // A metric's best tree is in place already, and a work list has no better tree than its last.
        let is_in_place = state.metrics.best.is_some() || state.goal.work_list().is_some();
        (self.status() == Status::Failed && state.iteration > 0 && !is_in_place).then_some(best)
    }

    /// The commit that holds an iteration's tree. On another machine, that is the only way back to it.
    pub fn commit_of(&self, iteration: u32) -> Option<&'a CommitId> {
        let work = self.iterations().map(|turn| turn.work).find(|work| work.iteration == iteration)?;
        self.records.iter().find_map(|record| match &record.event {
            Event::Committed { tree, commit, .. } if *tree == work.edit.after => commit.as_ref(),
            _ => None,
        })
    }

    /// A proof's last result. That of the clean checkout is preferred, if the proof got that far.
    pub fn result(&self, proof: &ProofId) -> Option<&'a ProofResult> {
        let finish_report = self.state.finish_report();
        let in_checkout = finish_report.and_then(|report| report.results.iter().find(|result| result.id == *proof));
        in_checkout.or(self.state.proofs.latest.get(proof)).map(AsRef::as_ref)
    }

    /// Whether a proof failed, by itself or by breaking a rule of the finish line.
    pub fn fails(&self, proof: &ProofId) -> bool {
        self.result(proof).is_some_and(|result| !result.passed)
            || self.state.finish_report().is_some_and(|report| report.has_failure_for(proof))
    }

    pub fn standing(&self, criterion: &ResolvedCriterion) -> Standing {
        if !self.state.is_met(criterion) {
            let judgement = self.state.finish.judgements.get(&criterion.id);
            let is_refuted = judgement.is_some_and(|judgement| !judgement.satisfied);
            let has_failing_proof = criterion.proofs.iter().any(|proof| self.fails(proof));
            return if is_refuted || has_failing_proof { Standing::Failing } else { Standing::Open };
        }
        if criterion.is_judged {
            Standing::Judged
        } else if criterion.proofs.iter().any(|proof| self.state.shows_change(proof)) {
            Standing::Proved
        } else {
            Standing::Kept
        }
    }

    /// The standing that a check would have as a criterion.
    pub fn check_standing(&self, check: &ResolvedCheck) -> Standing {
        if self.fails(&check.proof) {
            Standing::Failing
        } else if self.result(&check.proof).is_none() {
            Standing::Open
        } else if self.state.shows_change(&check.proof) {
            Standing::Proved
        } else {
            Standing::Kept
        }
    }

    /// Whether a check fails without blocking the goal: it is not required, and has never passed.
    pub fn is_known_failure(&self, check: &ResolvedCheck) -> bool {
        self.fails(&check.proof) && !check.required && !self.state.proofs.must_stay_green.contains(&check.proof)
    }

    /// The checks that are not the proof of any criterion.
    pub fn other_checks(&self) -> impl Iterator<Item = &'a ResolvedCheck> {
        let resolved = &self.state.goal;
        let proves_criterion =
            |proof: &ProofId| resolved.criteria.iter().any(|criterion| criterion.proofs.contains(proof));
        resolved.checks.iter().filter(move |check| !proves_criterion(&check.proof))
    }

    /// The criteria that are not met yet.
    pub fn open_criteria(&self) -> impl Iterator<Item = &'a ResolvedCriterion> {
        let state = self.state;
        state.goal.criteria.iter().filter(|criterion| !state.is_met(criterion))
    }

    /// One line for each of a criterion's proofs, and one for the verifier's evidence.
    pub fn evidence(&self, criterion: &ResolvedCriterion) -> Vec<String> {
        let mut lines: Vec<String> = criterion.proofs.iter().map(|proof| self.describe_proof(proof)).collect();
        if criterion.is_judged
            && let Some(judgement) = self.state.finish.judgements.get(&criterion.id)
            && !judgement.evidence.is_empty()
        {
            lines.push(judgement.evidence.clone());
        }
        lines
    }

    /// "cargo test → exit 0, 12 passed".
    pub fn describe_proof(&self, proof: &ProofId) -> String {
        let Some(info) = self.state.goal.proof(proof) else { return String::new() };
        let result = self.result(proof);
        let mut line = format!("{} → {}", one_line(&info.command, 100), self.outcome_of(info));
        if let Some(tests) = result.and_then(|result| result.test_results.as_ref()) {
            line += &format!(", {tests}");
        }
        if self.state.proofs.flaky.contains(proof) {
            line += ", has been flaky";
        }
        let has_run_on_this_tree = self.state.result(self.state.tree, proof).is_some();
        if info.list_command.is_none() && result.is_some() && !has_run_on_this_tree {
            line += ", before the last change";
        }
        line
    }

    fn outcome_of(&self, info: &ProofInfo) -> String {
        if info.list_command.is_some() && !self.state.work_list.items.is_empty() {
            return self.state.work_list.describe_progress();
        }
        let Some(result) = self.result(&info.id) else { return "not run".into() };
        let metric = metrics::summaries(self.state).into_iter().find(|row| row.proof == info.id && row.best.is_some());
        match metric {
            Some(metric) if result.number.is_some() => metric.describe(),
            Some(metric) => format!("{}; {}", metric.describe(), result.why),
            None if !result.passed => result.why.clone(),
            None if self.fails(&info.id) => "refused at the finish line".into(),
            None => info.expected.clone(),
        }
    }

    /// What the added tests show, once the finish line has tried them on the present tree.
    pub fn describe_new_tests(&self) -> Option<String> {
        self.state.finish_report()?;
        self.state.finish.new_tests.describe()
    }

    pub fn hours(&self) -> f64 {
        self.clock_ms as f64 / MS_PER_HOUR
    }

    /// The whole cost in US dollars, or `None` if any part of it is unknown.
    pub fn cost(&self) -> Option<f64> {
        self.state.spent.cost()?;
        // A turn that is open, or was open when the runner died, may have cost anything.
        let has_open_turn = !self.state.spent.open_turns.is_empty();
        let is_reporting_live = self.ending.is_none() && self.usage.cost_usd.is_some();
        if has_open_turn && !is_reporting_live {
            return None;
        }
        Some(self.usage.cost_usd.unwrap_or(0.0))
    }

    /// An unknown cost is never shown as zero.
    pub fn describe_cost(&self) -> String {
        match (self.cost(), self.usage.cost_usd) {
            (Some(cost), _) => dollars(cost),
            (None, Some(part)) if part > 0.0 => format!("at least {}, the rest unknown", dollars(part)),
            (None, _) => "unknown".into(),
        }
    }

    /// The shell word that names this goal.
    pub fn goal_argument(&self) -> String {
        self.invocation.goal_argument(self.location)
    }

    /// A command for this goal: `command("rewind 2")` is `visidog rewind 2 GOAL`.
    pub fn command(&self, subcommand: &str) -> String {
        self.invocation.with_directory(&format!("visidog {subcommand} {}", self.goal_argument()))
    }

    /// The flag with which the run has been committing its work.
    pub fn delivery_flag(&self) -> Option<&str> {
        delivery_flag(self.state)
    }

    /// The command that takes the goal further.
    pub fn next_command(&self) -> String {
        let settings = &self.state.settings;
        let command = next_command::choose(&GoalState {
            goal: self.goal_argument(),
            is_running: self.is_running(),
            cause: self.cause(),
            mode: self.state.mode,
            approval: approval_state(self.state),
            work: work_location(self.state),
            is_branch_behind: self.state.is_branch_behind(),
            delivery_flag: delivery_flag(self.state).map(String::from),
            needs_holdout: settings.has_holdout && settings.holdout.is_none(),
            agent_flags: self.invocation.agent_flags(),
            budget: settings.budget(),
            spent: BudgetUse {
                iterations: self.state.iteration,
                hours: self.hours(),
                tokens: self.usage.tokens(),
                cost_usd: self.usage.cost_usd.unwrap_or(0.0),
            },
        });
        self.invocation.with_directory(&command)
    }
}

pub fn first_pending_step(phase: &Phase) -> Option<&str> {
    let index = phase.pending_steps().next()?;
    Some(&phase.steps.get(index)?.text)
}

/// The run's ending, except that work which was not delivered makes a COMPLETE or CONTINUE run BLOCKED.
fn reported_ending(state: &State) -> Option<Ending> {
    let ending = state.ending.as_ref()?;
    let status = ending.status();
    match &state.delivery.failure {
        Some(reason) if matches!(status, Status::Complete | Status::Continue) => {
            let branch = state.delivery.branch.as_deref().unwrap_or("the branch");
            let options = vec![
                "Fix the cause above, then run again: no finished work is redone".into(),
                format!("Push {branch} and open its pull request by hand"),
                "Run again with --branch alone, to keep the work on this machine".into(),
            ];
            Some(Ending::blocked(EndCause::Environment, format!("{reason} The run itself ended {status}."), options))
        }
        _ => Some(ending.clone()),
    }
}

fn approval_state(state: &State) -> ApprovalState {
    match state.open_findings() {
        Some(open) if open.is_clear() && !state.finish.approved_findings.is_empty() => ApprovalState::AllApproved,
        Some(open) if open.digest().is_some() => ApprovalState::Waiting,
        _ => ApprovalState::NothingToApprove,
    }
}

fn work_location(state: &State) -> WorkLocation {
    let delivery = &state.delivery;
    if !state.settings.is_in_batch {
        return if delivery.branch.is_some() { WorkLocation::Branch } else { WorkLocation::WorkTree };
    }
    if state.has_uncommitted_work() { WorkLocation::BatchWorktree } else { WorkLocation::BatchBranch }
}

fn delivery_flag(state: &State) -> Option<&str> {
    if let Some(flag) = &state.delivery.branch_flag {
        Some(flag)
    } else if state.settings.is_in_batch {
        // The run ended before it had recorded its branch.
        Some("--branch")
    } else if state.settings.makes_commits && state.mode != Mode::Infinite {
        Some("--commit")
    } else {
        None
    }
}
