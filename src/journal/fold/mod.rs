//! What each event does to the state.

mod cycles;
mod metrics;
mod proofs;
mod rounds;
mod turns;

use std::sync::Arc;

use super::{Cause, Edit, Event, Lane, Mode, Outcome, PhaseState, Record, State, Work, WorkStatus};
use crate::contract::{Phase, PhaseStatus, StepState};
use crate::proof::Outline;
use crate::text;
use crate::workspace::{Id, OTHER_SIDE};

impl State {
    pub fn from_records<'a>(records: impl IntoIterator<Item = &'a Record>) -> State {
        let mut state = State::default();
        records.into_iter().for_each(|record| state.apply(record));
        state
    }

    pub fn apply(&mut self, record: &Record) {
        self.started.get_or_insert(record.at);
        self.last_activity = Some(record.at);
        self.spent.apply(record);
        self.delivery.apply(&record.event);
        self.requests.apply(&record.event);
        self.lendable.apply(&record.event);
        if self.outdates_finish_line(&record.event) {
            self.finish.gate = None;
        }
        self.relay.fresh_starts += u32::from(self.ends_conversations(&record.event));
        match &record.event {
            Event::Pinned { outline, sealed } => self.pin(outline, *sealed),
            Event::Baseline { pinned, commit } => {
                self.origin = Some(pinned.tree);
                self.baseline = *pinned;
                self.base_commit = commit.clone();
                self.originals_commit.clone_from(commit);
                self.set_tree(None, pinned.tree);
            }
            Event::Adopted { before, after, baseline, cycle_start, .. } => {
                // What was green and is now red is the person's doing, not the run's.
                let results = self.proofs.results_on(*before);
                self.proofs.green.retain(|id| !results.get(id).is_some_and(|result| result.passed));
                self.baseline = *baseline;
                self.proofs.surveyed = false;
                self.forget_best();
                self.restart_cycle_from(*cycle_start);
                self.list.persons_edits.push([*before, *after]);
                self.list.tree_changed();
                self.set_tree(None, *after);
            }
            Event::Moved { tree, baseline } => {
                self.origin = Some(baseline.tree);
                self.baseline = *baseline;
                self.phase_states.iter_mut().for_each(|phase_state| phase_state.lane = None);
                self.forget_best();
                self.restart_cycle_from(Some(baseline.tree));
                self.proofs.forget_all();
                self.metrics.scores.values_mut().for_each(|score| score.baseline.tree = None);
                if self.finish.completed.is_none() {
                    self.outdate_baselines();
                }
                self.list.moved();
                self.set_tree(None, *tree);
            }
            Event::PlanAdopted { phases } => {
                self.approved &= !phases.is_empty();
                self.set_plan(phases);
            }
            // A person has installed something.
            Event::DependenciesNoted { .. } if self.session.is_none() => self.proofs.forget_red(self.tree),
            Event::Rehearsed { .. } => self.proofs.rehearsed = true,
            Event::Approved => {
                self.approved = true;
                self.ending.take_if(|ending| ending.cause == Cause::Approval);
            }
            Event::Resumed { answer } => self.resume(answer.as_deref()),
            Event::SessionStarted { mode, terms, sealed } => {
                if self.proves_afresh(*mode) {
                    self.forget_proofs();
                }
                self.suspended = self.ending.take().filter(|_| *mode == Mode::ReproveOnly);
                self.session = Some(*mode);
                self.mode = *mode;
                self.terms = terms.clone();
                self.sealed = *sealed;
                self.infinite.empty_cycles = 0;
                self.drifts = Vec::new();
            }
            Event::Proved(proved) => self.proved(proved),
            Event::TurnStarted { sealed, role, phase, .. } => {
                self.sealed = *sealed;
                if !role.is_read_only()
                    && phase.and_then(|phase| self.phase_state(phase)).is_some_and(|it| !it.has_pending())
                {
                    self.list.batch_began(self.tree);
                }
            }
            Event::TurnEnded(turn) => self.turn_ended(turn),
            Event::Fixed { proof, edit, .. } => {
                self.proofs.fixes.entry(proof.clone()).or_default().push(edit.after);
                self.edited(None, edit);
            }
            Event::Drifted { edit } => {
                self.drifts.push(edit.clone());
                self.follow_tree(edit.before, edit.after);
                self.edited(None, edit);
            }
            Event::StepsProved { phase } => {
                self.with_phase_state(*phase, |phase_state| {
                    let Some(work) = phase_state.last_work.take() else { return };
                    phase_state.tick(&work);
                    phase_state.last_work = Some(Arc::new(Work { status: WorkStatus::Done, ..Work::clone(&work) }));
                });
            }
            Event::Reopened { phase, failure, signature, repair } => {
                if self.session != Some(Mode::Infinite) {
                    self.ensure_phase(*phase);
                }
                self.was_sent_back = true;
                self.with_phase_state(*phase, |phase_state| phase_state.reopen(failure, signature, repair.as_ref()));
                self.observe_phases();
            }
            Event::Stalled { phase } => self.with_phase_state(*phase, PhaseState::stall),
            Event::PhaseBlocked { phase, ending } => {
                self.with_phase_state(*phase, |phase_state| phase_state.blocked = Some(ending.clone()))
            }
            Event::PhaseCompleted { phase } => {
                self.proofs.keep_green(self.tree);
                self.with_phase_state(*phase, |phase_state| {
                    phase_state.phase.status = PhaseStatus::Complete;
                    phase_state.blocked = None;
                    // Steps can be left only when a person has done the rest of the work by hand.
                    phase_state
                        .phase
                        .steps
                        .iter_mut()
                        .filter(|step| step.state == StepState::Pending)
                        .for_each(|step| step.state = StepState::Done);
                });
            }
            Event::Gated(gate) => {
                self.proofs.flaky.extend(gate.flaky.iter().cloned());
                if self.session != Some(Mode::Recheck) {
                    self.finish.new_tests = gate.new_tests.clone();
                }
                self.finish.gate = Some((**gate).clone());
                self.gated(gate);
            }
            Event::Assessed { phase, report } => self.assessed(*phase, report),
            Event::BaselinesMeasured { baselines, .. } => {
                self.baselines_measured(baselines);
                self.metrics.are_baselines_current = true;
            }
            Event::RolledBack { edit, reason } => self.rolled_back(edit, *reason),
            Event::TakenUp { edit } => self.taken_up(edit),
            Event::ListPlanned => {
                let phase = Phase { name: "For each".into(), status: PhaseStatus::Planned, ..Phase::default() };
                self.set_plan(&[phase]);
            }
            Event::Parked { items, edit } => {
                self.list.park(items);
                self.edited(None, edit);
            }
            Event::ItemsDropped { items } => self.list.remove(items),
            Event::Inherited { baselines, items } => {
                self.baselines_measured(baselines);
                self.metrics.scores.retain(|id, _| self.outline.label(id).is_some());
                self.list.add(items);
            }
            Event::AmendmentsApproved { ids } => self.finish.approved_findings.extend(ids.iter().cloned()),
            Event::Forked { phases } => {
                let lane = Lane { base: self.tree, tree: self.tree };
                phases
                    .iter()
                    .for_each(|phase| self.with_phase_state(*phase, |phase_state| phase_state.lane = Some(lane)));
            }
            Event::Merged { phase, edit, conflicts } => {
                self.edited(None, edit);
                self.forget_best();
                self.with_phase_state(*phase, |phase_state| (phase_state.lane, phase_state.merged) = (None, true));
                if !conflicts.is_empty() {
                    self.had_conflict = true;
                    let files = text::list(conflicts, 20);
                    let step = format!(
                        "Resolve the merge conflict in {files}, keeping what both phases meant. Remove the conflict markers, or the other version beside it, whose name ends in {OTHER_SIDE}"
                    );
                    self.with_phase_state(*phase, |phase_state| {
                        phase_state.reopen(&format!("Merging this phase conflicted in {files}."), "merge", Some(&step))
                    });
                }
            }
            Event::CycleStarted { number } => {
                let phase = Phase { number: *number, name: format!("Cycle {number}"), ..Phase::default() };
                self.infinite.cycles = *number;
                self.infinite.cycle = Some((PhaseState::new(phase), self.tree));
                self.measure_cycle_from(self.tree);
            }
            Event::CycleEnded { rollback } => self.end_cycle(rollback.as_ref()),
            Event::Restoring(restore) => {
                self.phase_states = restore.phases.iter().cloned().map(PhaseState::new).collect();
                self.proofs.green = restore.green.iter().cloned().collect();
                self.ending = restore.ending.clone();
                self.set_tree(None, restore.edit.after);
                self.ended_on = self.tree;
                self.proofs.latest = self.proofs.results_on(self.tree);
                let verdict = self.finish.verdict.iter().filter(|verdict| verdict.tree == self.tree);
                self.finish.judgements =
                    verdict.flat_map(|verdict| &verdict.criteria).map(|said| (said.id.clone(), said.clone())).collect();
                self.infinite.cycle = None;
                self.failed_turns = 0;
                self.proofs.surveyed = false;
                self.left.discarded.clear();
                self.forget_best();
                self.metrics.scores.values_mut().for_each(|score| score.is_met = score.baseline.is_met);
                self.metrics.set_aside = None;
                self.list.reopen(&restore.items_done);
                if self.tree == self.baseline.tree {
                    self.finish.new_tests = Default::default();
                }
                self.proofs.fixes.clear();
                self.restoring = Some((**restore).clone());
            }
            Event::Requested(request) => self.requested(request),
            Event::BaseMerged(merge) => {
                self.base_merged(merge);
                self.outdate_baselines();
                if !merge.conflicts.is_empty() {
                    self.distrust_best();
                }
            }
            Event::Restored => self.restoring = None,
            Event::Ended { ending, left } => {
                self.session = None;
                self.suspended = None;
                self.left = left.clone();
                self.ended_on = self.tree;
                if ending.cause == Cause::Verified {
                    self.finish.completed = Some(self.outline.fingerprint.clone());
                    self.distrust_best();
                }
                self.ending = Some(ending.clone());
            }
            // These concern only the parts above.
            Event::DependenciesNoted { .. }
            | Event::IgnoredNoted { .. }
            | Event::SessionChained
            | Event::Committed { .. }
            | Event::CommitDeferred
            | Event::CommitRefused { .. }
            | Event::Answered { .. }
            | Event::Branched { .. }
            | Event::Undelivered { .. }
            | Event::Published { .. } => {}
        }
    }

    /// A report is about one tree anyway. These events may change its verdict on that same tree.
    fn outdates_finish_line(&self, event: &Event) -> bool {
        match event {
            Event::Pinned { .. } | Event::Baseline { .. } | Event::Resumed { .. } => true,
            // COMPLETE never rests on the clean checkout of an earlier invocation.
            Event::SessionStarted { mode, .. } => {
                self.proves_afresh(*mode) || self.finish.gate.iter().any(|gate| gate.failures().next().is_none())
            }
            Event::TurnEnded(turn) => matches!(&turn.outcome, Outcome::Work(work) if work.edit.installed),
            _ => false,
        }
    }

    fn proves_afresh(&self, mode: Mode) -> bool {
        matches!(mode, Mode::Recheck | Mode::ReproveOnly) || self.ended_by(Cause::Environment)
    }

    fn ends_conversations(&self, event: &Event) -> bool {
        match event {
            Event::Pinned { .. } => self.intake.is_none(),
            Event::PlanAdopted { phases } => phases.is_empty(),
            Event::Stalled { .. } | Event::Restoring(_) | Event::Moved { .. } | Event::CycleStarted { .. } => true,
            _ => false,
        }
    }

    fn pin(&mut self, outline: &Outline, sealed: Id) {
        let has_no_new_proof = outline.proofs.iter().all(|proof| self.outline.label(&proof.id).is_some());
        self.proofs.surveyed &= has_no_new_proof;
        self.proofs.rehearsed &= has_no_new_proof;
        if outline.fingerprint != self.outline.fingerprint {
            self.finish.judgements.clear();
        }
        if outline.work_list().map(|label| &label.items) != self.outline.work_list().map(|label| &label.items) {
            self.list.keep_only_done();
        }
        self.metrics.scores.retain(|id, _| outline.label(id).is_some());
        self.outline = outline.clone();
        self.sealed = sealed;
        let intake = self.intake.take().filter(|intake| intake.is_written_in(outline));
        if let Some(intake) = intake.filter(|_| self.phase_states.is_empty()) {
            self.set_plan(&intake.phases);
        }
    }

    /// Keeps what was learned about each phase that is still there.
    fn set_plan(&mut self, phases: &[Phase]) {
        let mut known = std::mem::take(&mut self.phase_states);
        for phase in phases {
            let same = known.iter().position(|phase_state| {
                phase_state.phase.number == phase.number && phase_state.phase.name == phase.name
            });
            let mut phase_state = same.map(|index| known.swap_remove(index)).unwrap_or_default();
            phase_state.phase = phase.clone();
            phase_state.last_work = None;
            self.phase_states.push(phase_state);
        }
        self.observe_phases();
    }

    fn resume(&mut self, answer: Option<&str>) {
        self.approved |= self.ended_by(Cause::Approval);
        let was_ready = self.ended_by(Cause::Review);
        if self.ended_by(Cause::Environment) {
            self.forget_proofs();
        }
        if answer.is_some() || self.ended_by(Cause::NeedsHuman) {
            self.list.unpark();
            self.metrics.assessed.take_if(|(_, fate)| !fate.is_kept());
        }
        let ending = self.ending.take();
        self.proofs.may_have_healed = true;
        if let Some(answer) = answer {
            if was_ready {
                self.reopen_for_reviewer();
            }
            self.relay.answered(ending.as_ref(), answer);
            self.finish.verdict = None;
        } else if self.phase_states.iter().any(PhaseState::is_blocked_on_repair) {
            // What the person did may have fixed it, and the proofs can tell that without a worker's turn.
            self.phase_states
                .iter_mut()
                .filter(|phase_state| phase_state.is_blocked_on_repair())
                .for_each(PhaseState::drop_repair);
            self.proofs.forget_red(self.tree);
        }
        self.phase_states.iter_mut().for_each(PhaseState::forgive);
        self.finish.verdict.take_if(|verdict| !verdict.verified);
        self.failed_turns = 0;
        self.proofs.fixes.clear();
    }

    /// A goal that needed no plan has no phase to send work back to.
    fn ensure_phase(&mut self, number: u32) {
        if self.phase_states.is_empty() {
            self.phase_states.push(PhaseState::new(Phase { number, name: "Finish".into(), ..Phase::default() }));
        }
    }

    /// An answer to a run that was ready for review asks for more work.
    fn reopen_for_reviewer(&mut self) {
        self.ensure_phase(0);
        let step = "Do what the person's latest answer asks".to_owned();
        let failure = "A person has read the amendments, and has answered instead of approving them.";
        self.phase_states
            .last_mut()
            .into_iter()
            .for_each(|phase_state| phase_state.reopen(failure, "review", Some(&step)));
    }

    /// Says whether the tree is one that the run has never had.
    fn edited(&mut self, phase: Option<u32>, edit: &Edit) -> bool {
        self.relay.edited(edit);
        if edit.before != edit.after || edit.installed {
            self.list.tree_changed();
        }
        if edit.installed {
            self.proofs.forget(edit.after);
        }
        let is_new = self.set_tree(phase, edit.after);
        // A tree that the run has had before is not proved again.
        self.proofs.latest.extend(self.proofs.results_on(self.tree));
        self.note_values();
        is_new
    }

    fn set_tree(&mut self, phase: Option<u32>, tree: Id) -> bool {
        let lane = self
            .phase_states
            .iter_mut()
            .find(|phase_state| Some(phase_state.phase.number) == phase)
            .and_then(|phase_state| phase_state.lane.as_mut());
        *lane.map_or(&mut self.tree, |lane| &mut lane.tree) = tree;
        self.seen.insert(tree)
    }

    fn with_phase_state(&mut self, phase: u32, change: impl FnOnce(&mut PhaseState)) {
        let phase_state = match self.session {
            Some(Mode::Infinite) => self.infinite.cycle.as_mut().map(|(phase_state, _)| phase_state),
            _ => self.phase_states.iter_mut().find(|phase_state| phase_state.phase.number == phase),
        };
        phase_state.map(change);
    }
}
