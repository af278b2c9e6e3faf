//! What every report starts from.

use jiff::Timestamp;

use crate::agent::Usage;
use crate::contract::Place;
use crate::ids::ProofId;
use crate::journal::{
    Cause, Ending, Event, Handover, Journal, Lock, OBJECTIVE, Outcome, Record, State, Status, TurnEnded, Work,
};
use crate::process::Secrets;
use crate::proof::{self, Claim, ProofResult};
use crate::workspace::Project;

pub struct View<'a> {
    pub project: &'a Project,
    pub place: &'a Place,
    pub records: &'a [Record],
    pub state: &'a State,
    pub handover: Option<&'a Handover>,
    /// For the names of files, which are read from the snapshots and not from the journal.
    pub secrets: &'a Secrets,
    /// Unlike the state's, these also know of a session that is running or has crashed.
    pub ending: Option<Ending>,
    pub clock_ms: u64,
    pub usage: Usage,
    pub last_activity: Option<Timestamp>,
}

/// Where a criterion stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// Its commands pass, and one of them, or a new test in it, failed before the work.
    Proved,
    /// Its commands pass, as they did before the work.
    Kept,
    /// A model found it satisfied.
    Judged,
    Failing,
    Open,
}

impl Standing {
    pub fn word(self) -> &'static str {
        if self == Standing::Proved { "proved (HIGH)" } else { self.name() }
    }

    pub fn holds(self) -> bool {
        matches!(self, Standing::Proved | Standing::Kept | Standing::Judged)
    }

    pub fn name(self) -> &'static str {
        match self {
            Standing::Proved => "proved",
            Standing::Kept => "kept",
            Standing::Judged => "judged",
            Standing::Failing => "failing",
            Standing::Open => "open",
        }
    }
}

impl<'a> View<'a> {
    /// For the process that holds the lock.
    pub fn new(project: &'a Project, place: &'a Place, journal: &'a Journal) -> Self {
        let state = &journal.state;
        let ending = ending_of(state);
        let clock_ms = journal.clock_ms();
        View {
            project,
            place,
            records: &journal.records,
            state,
            handover: journal.handover.as_ref(),
            secrets: &journal.secrets,
            ending,
            clock_ms,
            usage: state.spent.usage,
            last_activity: state.last_activity,
        }
    }

    /// For any other process: the lock tells whether an open session is alive, and what it has spent since its last record.
    pub fn from_outside(project: &'a Project, place: &'a Place, journal: &'a Journal) -> Self {
        let mut view = View::new(project, place, journal);
        if view.state.session.is_none() {
            return view;
        }
        let holder = Lock::note(&project.state).filter(|holder| holder.goal == place.id);
        if holder.is_none() || !Lock::is_held(&project.state) {
            view.ending = Some(Ending::new(Cause::Crash, "The run was interrupted."));
        }
        if let Some(pulse) = holder.and_then(|holder| holder.pulse).filter(|pulse| pulse.clock_ms > view.clock_ms) {
            view.clock_ms = pulse.clock_ms;
            view.last_activity = Some(pulse.at);
            pulse
                .turns
                .iter()
                .filter(|(turn, _)| view.state.spent.open_turns.contains_key(turn))
                .for_each(|(_, usage)| view.usage.add(usage));
        }
        view
    }

    pub fn status(&self) -> Status {
        self.ending.as_ref().map_or_else(|| self.state.status(), Ending::status)
    }

    pub fn turns(&self) -> impl DoubleEndedIterator<Item = (&'a Record, &'a TurnEnded)> + use<'a> {
        self.records.iter().filter_map(|record| match &record.event {
            Event::TurnEnded(turn) => Some((record, &**turn)),
            _ => None,
        })
    }

    pub fn iterations(&self) -> impl DoubleEndedIterator<Item = (&'a Record, &'a TurnEnded, &'a Work)> + use<'a> {
        self.turns().filter_map(|(record, turn)| match &turn.outcome {
            Outcome::Work(work) => Some((record, turn, &**work)),
            _ => None,
        })
    }

    pub fn blocker(&self) -> Option<&Ending> {
        self.ending.as_ref().filter(|ending| ending.status() == Status::Blocked)
    }

    /// A proof's last result: from the clean checkout if it got that far.
    pub fn result(&self, proof: &ProofId) -> Option<&'a ProofResult> {
        let clean = self.state.current_gate().and_then(|gate| gate.results.iter().find(|result| result.id == *proof));
        clean.or(self.state.proofs.latest.get(proof)).map(AsRef::as_ref)
    }

    /// Whether a proof failed, by itself or by breaking a rule of the finish line.
    pub fn fails(&self, proof: &ProofId) -> bool {
        self.result(proof).is_some_and(|result| !result.passed)
            || self.state.current_gate().is_some_and(|gate| gate.fails(proof))
    }

    pub fn standing(&self, claim: &Claim) -> Standing {
        let refuted = self.state.finish.judgements.get(&claim.id).is_some_and(|judgement| !judgement.satisfied);
        match self.state.holds(claim) {
            true if claim.judged => Standing::Judged,
            true if claim.proofs.iter().any(|proof| self.state.shows_change(proof)) => Standing::Proved,
            true => Standing::Kept,
            false if refuted || claim.proofs.iter().any(|proof| self.fails(proof)) => Standing::Failing,
            false => Standing::Open,
        }
    }

    /// One line for each proof and for the verifier's word.
    pub fn evidence(&self, claim: &Claim) -> Vec<String> {
        let judgement =
            self.state.finish.judgements.get(&claim.id).filter(|said| claim.judged && !said.evidence.is_empty());
        claim
            .proofs
            .iter()
            .map(|proof| self.describe(proof))
            .chain(judgement.map(|said| said.evidence.clone()))
            .collect()
    }

    pub fn describe(&self, proof: &ProofId) -> String {
        let Some(label) = self.state.outline.label(proof) else { return String::new() };
        let number =
            super::metrics::of_run(self.state).into_iter().find(|row| row.proof == *proof && row.best.is_some());
        let outcome = match self.result(proof) {
            _ if label.items.is_some() && !self.state.list.items.is_empty() => self.state.list.progress(),
            None => "not run".into(),
            Some(result) if let Some(row) = number => match result.number {
                Some(_) => row.in_words(),
                None => format!("{}; {}", row.in_words(), result.why),
            },
            Some(result) if !result.passed => result.why.clone(),
            Some(_) if self.fails(proof) => "refused at the finish line".into(),
            Some(_) => label.expected.clone(),
        };
        let census = self.result(proof).and_then(|result| result.census.as_ref()).map(|census| format!(", {census}"));
        let flaky = if self.state.proofs.flaky.contains(proof) { ", has been flaky" } else { "" };
        let is_stale = label.items.is_none()
            && self.result(proof).is_some()
            && self.state.result(self.state.tree, proof).is_none();
        let stale = if is_stale { ", before the last change" } else { "" };
        format!(
            "{} → {outcome}{}{flaky}{stale}",
            crate::text::one_line(&label.command, 100),
            census.unwrap_or_default()
        )
    }

    /// The checks that no criterion stands for.
    pub fn other_checks(&self) -> impl Iterator<Item = &'a proof::CheckEntry> {
        let outline = &self.state.outline;
        outline.checks.iter().filter(|check| !outline.criteria.iter().any(|claim| claim.proofs.contains(&check.proof)))
    }

    pub fn check_standing(&self, proof: &ProofId) -> Standing {
        match self.result(proof) {
            _ if self.fails(proof) => Standing::Failing,
            None => Standing::Open,
            Some(_) if self.state.shows_change(proof) => Standing::Proved,
            Some(_) => Standing::Kept,
        }
    }

    /// What the added tests show, once the finish line has tried them on the present tree.
    pub fn new_tests(&self) -> Option<String> {
        self.state.current_gate().and(self.state.finish.new_tests.in_words())
    }

    /// Whether a check fails without holding up the goal: it is not required, and was never green.
    pub fn is_excused(&self, check: &proof::CheckEntry) -> bool {
        self.fails(&check.proof) && !check.required && !self.state.proofs.green.contains(&check.proof)
    }

    /// Names what `visidog approve` would accept.
    pub fn digest(&self) -> Option<String> {
        self.state.open_findings().filter(|_| self.status() != Status::Complete)?.digest()
    }

    pub fn title(&self) -> String {
        let title = &self.state.outline.title;
        crate::text::one_line(if title.is_empty() { &self.place.id } else { title }, 200)
    }

    /// Where a FAILED run is best rewound to; 0 is its start.
    pub fn best_iteration(&self) -> Option<u32> {
        let (best, _) = self.state.proofs.best?;
        // A number's best tree is in place already, and a list has no better one than its last.
        let is_in_place = self.state.metrics.best.is_some() || self.state.outline.work_list().is_some();
        (self.status() == Status::Failed && self.state.iteration > 0 && !is_in_place).then_some(best)
    }

    /// " (commit …)", if one holds an iteration's tree. On another machine that is the only way back to it.
    pub fn commit_of(&self, iteration: u32) -> String {
        let tree = self.iterations().find(|(.., work)| work.iteration == iteration).map(|(.., work)| work.edit.after);
        let commit = self.records.iter().find_map(|record| match &record.event {
            Event::Committed { tree: held, commit, .. } if Some(*held) == tree => commit.as_ref(),
            _ => None,
        });
        commit.map(|commit| format!(" (commit {commit:.10})")).unwrap_or_default()
    }

    /// What a reader should know besides the criteria.
    pub fn remarks(&self) -> Vec<String> {
        let best = self.best_iteration().filter(|best| *best > 0).map(|best| {
            format!(
                "The best iteration was {best}{}. To go back to it: visidog rewind {best} {}",
                self.commit_of(best),
                self.goal_argument()
            )
        });
        self.caveats().into_iter().chain(best).collect()
    }

    /// The remarks on how far the proof can be trusted, and on work that was lost.
    pub fn caveats(&self) -> Vec<String> {
        let state = self.state;
        let mut remarks = Vec::new();
        remarks.extend(super::work_list::parked_in_words(state));
        remarks.extend(super::metrics::remark(state));
        if let Some(gate) = state.current_gate() {
            remarks.extend(gate.notes.iter().cloned());
            remarks.extend(gate.failures().map(|failure| failure.message.clone()));
            let accepted = gate.flags().filter(|flag| flag.is_among(state.accepted_flags()));
            remarks.extend(
                accepted.map(|flag| {
                    format!("Flag {} (accepted by the verifier): {} {}", flag.label, flag.place(), flag.text)
                }),
            );
        }
        if let Some(said) = state.finish.judgements.get(OBJECTIVE).filter(|said| said.satisfied) {
            remarks.push(format!("The verifier's evidence for the objective: {}", said.evidence));
        }
        remarks.extend(state.delivery.undelivered.clone().filter(|_| self.ending == state.ending));
        remarks.extend(
            state
                .delivery
                .uncommitted()
                .map(|files| format!("The run's changes to these files are in no commit: {files}.")),
        );
        remarks.extend(state.delivery.bundle.as_ref().map(|bundle| {
            format!("The commits and the state are in {}. In a clone: git fetch FILE 'refs/*:refs/*'", bundle.display())
        }));
        if !state.delivery.conflicts.is_empty() {
            let files = crate::text::list(&Vec::from_iter(&state.delivery.conflicts), 10);
            remarks
                .push(format!("The work conflicted with the base in {files}, which was left to a worker to resolve."));
        }
        remarks.extend(state.left.put_back.iter().cloned());
        if !state.left.discarded.is_empty() {
            let files = crate::text::list(&state.left.discarded, 5);
            remarks.push(format!("A turn discarded your uncommitted edits to {files}. `visidog rewind 0 {}` gets them back, and `visidog undo` then returns here.", self.goal_argument()));
        }
        remarks
    }

    /// "unknown" is never shown as zero.
    pub fn cost_in_words(&self) -> String {
        match (self.cost(), self.usage.cost_usd) {
            (Some(cost), _) => dollars(cost),
            (None, Some(part)) if part > 0.0 => format!("at least {}, the rest unknown", dollars(part)),
            (None, _) => "unknown".into(),
        }
    }

    pub fn cost(&self) -> Option<f64> {
        // A turn that is open, or was when the runner died, may have cost anything.
        let is_counted =
            self.state.spent.open_turns.is_empty() || self.ending.is_none() && self.usage.cost_usd.is_some();
        self.state.spent.cost().filter(|_| is_counted).map(|_| self.usage.cost_usd.unwrap_or(0.0))
    }

    /// Iterations, turns, time, tokens and cost on one line.
    pub fn spending(&self) -> String {
        let state = self.state;
        let usage = self.usage;
        let tokens = match usage.tokens() {
            0 => String::new(),
            tokens => format!(", {tokens} tokens (and {} cached)", usage.cached),
        };
        let counts = [(state.iteration, "iteration"), (state.spent.turns, "agent turn")]
            .map(|(number, noun)| crate::text::count(number as usize, noun));
        format!("{}, {}{tokens}, cost {}", counts.join(", "), duration(self.clock_ms), self.cost_in_words())
    }

    pub fn hours(&self) -> f64 {
        self.clock_ms as f64 / 3.6e6
    }
}

/// Work that was not delivered must not pass for done, or for safely handed over.
fn ending_of(state: &State) -> Option<Ending> {
    let ending = state.ending.as_ref()?;
    Some(match (&state.delivery.undelivered, ending.status()) {
        (Some(reason), status @ (Status::Complete | Status::Continue)) => Ending::blocked(
            Cause::Environment,
            format!("{reason} The run itself ended {status}."),
            vec![
                "Fix the cause above, then run again: no finished work is redone".into(),
                format!(
                    "Push {} and open its pull request by hand",
                    state.delivery.branch.as_deref().unwrap_or("the branch")
                ),
                "Run again with --branch alone, to keep the work on this machine".into(),
            ],
        ),
        _ => ending.clone(),
    })
}

pub fn dollars(cost: f64) -> String {
    if cost > 0.0 && cost < 0.1 { format!("${cost:.4}") } else { format!("${cost:.2}") }
}

/// "340ms", "12.3s", "4m 05s", "2h 10m".
pub fn duration(ms: u64) -> String {
    match ms / 1000 {
        0 => format!("{ms}ms"),
        1..60 => format!("{:.1}s", ms as f64 / 1000.0),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {:02}m", seconds / 3600, seconds % 3600 / 60),
    }
}
