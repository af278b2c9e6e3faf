//! A model of the driver: it answers each action with random outcomes, and checks what must hold of every run.

use std::sync::Arc;

use proptest::prelude::*;

use super::{Action, Limits, Situation, action_in_lane, decide};
use crate::config::{Budget, ReviewFrequency, Role};
use crate::contract::{Metric, Phase, PhaseStatus, Step, StepAuthor, StepState};
use crate::finish::{Amendment, Failure, Finding, FinishReport, Measurement};
use crate::ids::ProofId;
use crate::journal::*;
use crate::proof::noise::Change;
use crate::proof::{ItemFailure, ItemResults, MetricReading, ProofInfo, ProofResult, ResolvedCriterion, ResolvedGoal};
use crate::workspace::{BaselineRules, ObjectId};

const ITERATIONS: u32 = 25;
/// This is far more than a run within that budget needs.
const MAX_EVENTS: usize = 2000;
const PROOFS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum GoalKind {
    Plain,
    /// The proof `a` has a bound.
    Number,
    /// The proof `a` is a work list.
    List,
}

#[derive(PartialEq)]
enum ProofPass {
    Baseline,
    Later,
}

const TARGET: f64 = 95.0;
const ITEMS: usize = 9;

struct World {
    kind: GoalKind,
    state: State,
    limits: Limits,
    seed: u64,
    rolls: u64,
    /// Out of 8, how often things go well.
    luck: u64,
    events: usize,
    trees: u64,
}

fn all_items() -> Vec<String> {
    (0..ITEMS).map(|item| item.to_string()).collect()
}

fn tree(number: u64) -> ObjectId {
    serde_json::from_value(format!("{number:040x}").into()).unwrap()
}

impl World {
    fn new(seed: u64, luck: u64, limits: Limits, mode: Mode, kind: GoalKind) -> World {
        let mut world = World { kind, state: State::default(), limits, seed, rolls: 0, luck, events: 0, trees: 1 };
        let label = |id: &str| ProofInfo {
            id: id.into(),
            name: id.into(),
            command: id.into(),
            expected: String::new(),
            is_check: true,
            fix: (id == "c").then(String::new),
            metric: (id == "a" && kind == GoalKind::Number).then_some(Metric::AtLeast(TARGET)),
            list_command: (id == "a" && kind == GoalKind::List).then(String::new),
        };
        let criterion = |id: &str| ResolvedCriterion {
            id: id.into(),
            text: String::new(),
            is_judged: false,
            proofs: vec![id.into()],
        };
        let resolved = ResolvedGoal {
            proofs: PROOFS.map(label).into(),
            criteria: PROOFS.map(criterion).into(),
            ..ResolvedGoal::default()
        };
        let flags = Budget { max_iterations: Some(ITERATIONS), ..Budget::default() };
        world.record(Event::BaselineTaken {
            snapshot: BaselineRules { tree: tree(1), ..BaselineRules::default() },
            commit: None,
        });
        world.record(Event::GoalResolved { goal: resolved, control_files: ObjectId::EMPTY });
        world.record(Event::SessionStarted {
            mode,
            settings: RunSettings { flag_budget: flags, ..RunSettings::default() },
            control_files: ObjectId::EMPTY,
        });
        world
    }

    fn situation(&self) -> Situation<'_> {
        Situation { state: &self.state, limits: self.limits }
    }

    fn record(&mut self, event: Event) {
        self.events += 1;
        self.state.apply(&Record { at: jiff::Timestamp::UNIX_EPOCH, clock_ms: 0, event });
    }

    fn hash(&self, of: impl std::fmt::Debug) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(format!("{of:?}").as_bytes(), self.seed)
    }

    fn roll(&mut self, sides: u64) -> u64 {
        self.rolls += 1;
        self.hash(self.rolls) % sides
    }

    fn goes_well(&mut self) -> bool {
        self.roll(8) < self.luck
    }

    fn passes(&self, tree: ObjectId, proof: &str) -> bool {
        match (proof, self.kind) {
            ("a", GoalKind::Number) => self.value(tree) >= TARGET,
            ("a", GoalKind::List) => self.prove_items(tree, &all_items()).failed.is_empty(),
            _ => self.hash((tree.to_string(), proof)) % 8 < self.luck,
        }
    }

    fn value(&self, tree: ObjectId) -> f64 {
        (self.hash(tree.to_string()) % 100) as f64
    }

    fn prove_items(&self, tree: ObjectId, items: &[String]) -> ItemResults {
        let passes = |item: &String| self.hash((tree.to_string(), item)) % 8 <= self.luck;
        let (passed, failed): (Vec<String>, Vec<String>) = items.iter().cloned().partition(passes);
        let failed = failed.into_iter().map(|item| ItemFailure { item, ..ItemFailure::default() }).collect();
        ItemResults { new: items.to_vec(), are_paths: false, passed, failed }
    }

    /// What the finish line finds on the present tree.
    fn report(&mut self) -> Box<FinishReport> {
        let tree = self.state.tree;
        let amendment = Finding::Amendment(Amendment { id: "x".into(), ..Amendment::default() });
        let finding = if self.roll(2) == 0 { amendment } else { Finding::Failure(Failure::new("red".into())) };
        let findings = if self.goes_well() { Vec::new() } else { vec![finding] };
        let value = self.value(tree);
        let change = self.state.metrics.best.map(|best| Change::of_gain(value - self.value(best.tree)));
        let number =
            Measurement { proof: "a".into(), value: Some(value), is_met: value >= TARGET, is_noisy: false, change };
        let numbers = if self.kind == GoalKind::Number { vec![number] } else { Vec::new() };
        Box::new(FinishReport { tree, findings, numbers, ..FinishReport::default() })
    }

    /// A new tree, the same one, or an earlier one.
    fn edit(&mut self, before: ObjectId) -> Edit {
        self.trees += 1;
        let after =
            [before, tree(1 + self.roll(self.trees)), tree(self.trees), tree(self.trees)][self.roll(4) as usize];
        Edit { before, after, files: usize::from(before != after), ..Edit::default() }
    }

    fn prove(&mut self, phase: Option<u32>, ids: Vec<ProofId>, pass: ProofPass) {
        let is_baseline_run = pass == ProofPass::Baseline;
        let tree = self.state.tree_of(phase);
        let lane =
            phase.filter(|phase| self.state.phase_state(*phase).is_some_and(|phase_state| phase_state.lane.is_some()));
        let result = |id: ProofId| {
            assert!(is_baseline_run || self.state.result(tree, &id).is_none(), "{id} runs twice on a tree");
            let signature = (self.hash((&id, tree.to_string())) % 3).to_string();
            let has_number = id == "a" && self.kind == GoalKind::Number;
            let number = has_number.then(|| MetricReading { value: self.value(tree), is_valid: true });
            Arc::new(ProofResult { passed: self.passes(tree, &id), id, signature, number, ..ProofResult::default() })
        };
        let has_list = self.kind == GoalKind::List && ids.iter().any(|id| id == "a");
        let items = has_list.then(|| Arc::new(self.prove_items(tree, &all_items())));
        let results = ids.into_iter().map(result).collect();
        self.record(Event::Proved(Proved {
            tree,
            tree_after: None,
            lane,
            is_baseline_run,
            rewritten: Vec::new(),
            ms: 0,
            results,
            items,
        }));
    }

    fn turn(&mut self, role: Role, outcome: TurnOutcome) {
        self.record(Event::TurnEnded(Box::new(TurnEnded {
            turn: 0,
            role,
            agent: String::new(),
            ms: 0,
            usage: Default::default(),
            failure: None,
            log: String::new(),
            outcome,
        })));
    }

    fn work(&mut self, phase: u32, steps: Vec<usize>, items: Vec<String>, level: usize) {
        assert!(steps.is_empty() != items.is_empty() && level <= self.limits.escalations);
        let status = match self.roll(12) {
            0 => WorkStatus::Failed,
            1 if !self.goes_well() => WorkStatus::Blocked(Ending::new(EndCause::NeedsHuman, "")),
            1..5 => WorkStatus::Partial,
            _ => WorkStatus::Done,
        };
        let iteration = self.state.iteration + 1;
        let edit = self.edit(self.state.tree_of(Some(phase)));
        let work = Work {
            iteration,
            phase,
            steps,
            title: String::new(),
            items,
            status,
            summary: String::new(),
            dropped: Vec::new(),
            notes: Vec::new(),
            amends: Vec::new(),
            for_review: NotesForReview::default(),
            escalation_level: level,
            edit,
        };
        self.turn(Role::Worker, TurnOutcome::Work(Arc::new(work)));
    }

    fn review(&mut self, scope: VerdictScope) {
        let phase = if let VerdictScope::Step(phase) | VerdictScope::Phase(phase) = scope { Some(phase) } else { None };
        let verified = self.goes_well();
        let remaining = vec![self.roll(3).to_string()];
        let verdict = Verdict {
            scope,
            tree: self.state.tree_of(phase),
            fingerprint: String::new(),
            verified,
            criteria: Vec::new(),
            accepted_flags: Vec::new(),
            remaining,
            risks: Vec::new(),
        };
        self.turn(Role::Verifier, TurnOutcome::Verdict(verdict));
    }

    fn plan(&mut self) -> Vec<Phase> {
        let mut phase = |number: u32| {
            let step = Step { text: "step".into(), state: StepState::Pending, author: StepAuthor::Planner };
            let steps = vec![step; self.roll(3) as usize];
            Phase {
                number,
                name: number.to_string(),
                criteria: if self.roll(4) == 0 { Vec::new() } else { vec![PROOFS[number as usize].into()] },
                depends_on: if number > 0 && self.roll(2) == 0 { vec![number - 1] } else { Vec::new() },
                status: if steps.is_empty() { PhaseStatus::Pending } else { PhaseStatus::Planned },
                steps,
            }
        };
        let phases = [phase(0), phase(1), phase(2)];
        phases[..=self.roll(3) as usize].into()
    }

    fn perform(&mut self, action: Action) {
        let now = self.state.tree;
        match action {
            Action::RunBaseline => self.prove(None, PROOFS.map(ProofId::from).into(), ProofPass::Baseline),
            Action::Rehearse => self.record(Event::Rehearsed { copied: Vec::new(), ms: 0 }),
            Action::Prove { phase, proofs } => self.prove(phase, proofs, ProofPass::Later),
            Action::Fix(proof) => {
                let edit = self.edit(now);
                self.record(Event::FixerRan { proof, ms: 0, edit });
            }
            Action::PlanMaster => {
                let phases = self.plan();
                self.turn(Role::Planner, TurnOutcome::Plan(phases));
            }
            Action::PlanPhases(phases) => {
                for phase in phases {
                    let steps = vec!["step".into(); 1 + self.roll(2) as usize];
                    self.turn(Role::PhasePlanner, TurnOutcome::Steps { phase, steps });
                }
            }
            Action::Work { phase, steps, level } => self.work(phase, steps, Vec::new(), level),
            Action::WorkItems { phase, batches, level } => {
                for items in batches {
                    self.work(phase, Vec::new(), items, level);
                }
            }
            Action::ProveItems { items, .. } => {
                let items = Some(Arc::new(self.prove_items(now, &items)));
                let results = Vec::new();
                let rewritten = Vec::new();
                let proved = Proved {
                    tree: now,
                    tree_after: None,
                    lane: None,
                    is_baseline_run: false,
                    rewritten,
                    ms: 0,
                    results,
                    items,
                };
                self.record(Event::Proved(proved));
            }
            Action::Park(items) => {
                let edit = self.edit(now);
                self.record(Event::ItemsParked { items, edit });
            }
            Action::MeasureBaselines => {
                let value = self.value(now);
                let baseline = MetricBaseline {
                    proof: "a".into(),
                    tree: Some(now),
                    value: Some(value),
                    is_met: value >= TARGET,
                    ..MetricBaseline::default()
                };
                self.record(Event::BaselinesMeasured { baselines: vec![baseline], ms: 0 });
            }
            Action::Assess(phase) => {
                let report = self.report();
                self.record(Event::TreeAssessed { phase, report });
            }
            Action::RollBackToBest { best, reason } => {
                assert!(self.value(best) > self.value(now), "a better tree is rolled back");
                self.record(Event::RolledBack { edit: Edit { before: now, after: best, ..Edit::default() }, reason });
            }
            Action::Review(scope) => self.review(scope),
            Action::Verify => self.review(VerdictScope::Goal),
            Action::Commit if self.goes_well() => {
                self.record(Event::Committed { tree: now, commit: None, left_out: Vec::new() })
            }
            Action::Commit => self.record(Event::CommitRefused { output: "refused".into() }),
            Action::Finish => {
                let report = self.report();
                self.record(Event::FinishLineRan(report));
            }
            Action::Fork(phases) => {
                self.record(Event::PhasesForked { phases: phases.clone() });
                for phase in phases {
                    self.run_lane(phase);
                }
            }
            Action::Merge(phase) => {
                let edit = self.edit(now);
                self.record(Event::PhaseMerged { phase, edit, conflicts: Vec::new() });
            }
            Action::RollBackCycle(after) => {
                self.record(Event::CycleEnded { rollback: Some(Edit { before: now, after, ..Edit::default() }) })
            }
            Action::Record(event) => self.record(event),
            _ => {
                panic!("{action:?} is not due")
            }
        }
    }

    fn run_lane(&mut self, phase: u32) {
        while let Some(action) = action_in_lane(self.situation(), phase) {
            assert!(self.events < MAX_EVENTS, "the lane does not end: {action:?}");
            self.perform(action);
        }
    }

    fn run(&mut self) -> Ending {
        loop {
            let action = decide::action(self.situation());
            assert!(self.events < MAX_EVENTS, "the run does not end: {action:?}");
            if let Action::End(ending) = action {
                return ending;
            }
            let before = self.events;
            let name = format!("{action:?}");
            self.perform(action);
            assert!(self.events > before, "{name} records no event");
        }
    }
}

fn limits(jobs: usize, escalations: usize, review: ReviewFrequency) -> Limits {
    Limits {
        first_iteration: 0,
        last_iteration: None,
        last_cycle: Some(4),
        jobs,
        escalations,
        review,
        commits: false,
        is_agentless: false,
        has_unmerged_work: false,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_run_ends_within_its_budget_and_is_complete_only_on_a_tree_that_passed(
        seed: u64, luck in 1..8u64, jobs in 1..3usize, escalations in 0..3usize, review in 0..3usize, commits: bool,
        kind in prop::sample::select(&[GoalKind::Plain, GoalKind::Number, GoalKind::List]),
    ) {
        let review = [ReviewFrequency::End, ReviewFrequency::Phase, ReviewFrequency::Step][review];
        let limits = Limits { commits, ..limits(jobs, escalations, review) };
        let mut world = World::new(seed, luck, limits, Mode::Run, kind);
        let ending = world.run();
        let state = &world.state;
        prop_assert!(state.iteration <= ITERATIONS);
        if ending.cause == EndCause::Verified {
            prop_assert!(PROOFS.iter().all(|proof| world.passes(state.tree, proof)));
            prop_assert!(state.finish.report.as_ref().is_some_and(|report| report.tree == state.tree && report.findings.is_empty()));
            prop_assert!(state.finish.verdict.as_ref().is_some_and(|verdict| verdict.tree == state.tree && verdict.verified));
            prop_assert!(!commits || state.delivery.committed_tree.unwrap_or(state.baseline.tree) == state.tree);
        }
    }

    #[test]
    fn cycles_end_and_keep_what_was_green(seed: u64, luck in 1..8u64, escalations in 0..3usize, commits: bool) {
        let limits = Limits { commits, ..limits(1, escalations, ReviewFrequency::End) };
        let kind = [GoalKind::Plain, GoalKind::Number][seed as usize % 2];
        let mut world = World::new(seed, luck, limits, Mode::Infinite, kind);
        if world.run().cause == EndCause::Cycles {
            let was_green = |proof: &&&str| world.passes(tree(1), proof);
            prop_assert!(PROOFS.iter().filter(was_green).all(|proof| world.passes(world.state.tree, proof)));
        }
    }
}

#[test]
fn the_model_reaches_each_way_of_ending() {
    let causes: Vec<EndCause> = (0..300)
        .map(|seed| {
            World::new(seed, 1 + seed % 7, limits(1, 0, ReviewFrequency::End), Mode::Run, GoalKind::Plain).run().cause
        })
        .collect();
    for cause in [EndCause::Verified, EndCause::Budget, EndCause::NeedsHuman, EndCause::Review] {
        assert!(causes.contains(&cause), "{cause:?}");
    }
}
