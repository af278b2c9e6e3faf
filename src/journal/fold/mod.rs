//! What each event does to the state.

mod cycles;
mod proofs;
mod turns;

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Activity, Cause, Edit, Event, Lane, Mode, OpenTurn, Record, State, Track, Work, WorkStatus};
use crate::contract::{Phase, PhaseStatus, StepState};
use crate::proof::Outline;
use crate::text;
use crate::workspace::{Id, OTHER_SIDE};

const ANSWERS_KEPT: usize = 5;

impl State {
    pub fn from_records<'a>(records: impl IntoIterator<Item = &'a Record>) -> State {
        let mut state = State::default();
        records.into_iter().for_each(|record| state.apply(record));
        state
    }

    pub fn apply(&mut self, record: &Record) {
        self.started.get_or_insert(record.at);
        self.last_activity = Some(record.at);
        self.clock_ms = record.clock_ms;
        match &record.event {
            Event::Pinned { outline, sealed } => self.pin(outline, *sealed),
            Event::Baseline { pinned, commit } => {
                (self.origin, self.baseline, self.base_commit) = (Some(pinned.tree), *pinned, commit.clone());
                (self.committed, self.dependencies, self.gate) = (None, None, None);
                self.originals_commit.clone_from(commit);
                self.set_tree(None, pinned.tree);
            }
            Event::Adopted { before, after, baseline, committed, cycle_start } => {
                // What was green and is now red is the person's doing, not the run's.
                let results = self.results_on(*before);
                self.green.retain(|id| !results.get(id).is_some_and(|result| result.passed));
                (self.baseline, self.surveyed) = (*baseline, false);
                self.committed = *committed;
                self.restart_cycle_from(*cycle_start);
                self.set_tree(None, *after);
            }
            Event::Moved { tree, baseline } => {
                (self.origin, self.baseline, self.committed) = (Some(baseline.tree), *baseline, Some(*tree));
                self.dependencies = None;
                self.tracks.iter_mut().for_each(|track| track.lane = None);
                self.restart_cycle_from(Some(baseline.tree));
                self.results.clear();
                self.set_tree(None, *tree);
                self.surveyed = false;
            }
            Event::PlanAdopted { phases } => {
                self.approved &= !phases.is_empty();
                self.set_plan(phases);
            }
            Event::DependenciesNoted { folders } => self.dependencies = Some(folders.clone()),
            Event::IgnoredNoted { tree } => self.ignored = Some(*tree),
            Event::Rehearsed { lent, ms } => {
                self.spend(Activity::VerifyCommands, *ms);
                (self.rehearsed, self.lent) = (true, lent.clone());
            }
            Event::Approved => {
                self.approved = true;
                self.ending.take_if(|ending| ending.cause == Cause::Approval);
            }
            Event::Resumed { answer } => self.resume(answer.as_deref()),
            Event::SessionStarted { mode, terms, sealed } => {
                if matches!(mode, Mode::Recheck | Mode::Probation) || self.ended_by(Cause::Environment) {
                    self.forget_proofs();
                }
                // COMPLETE never rests on the clean checkout of an earlier invocation.
                self.gate.take_if(|gate| gate.failures().next().is_none());
                self.suspended = self.ending.take().filter(|_| *mode == Mode::Probation);
                (self.session, self.mode, self.terms, self.sealed) = (Some(*mode), *mode, terms.clone(), *sealed);
                (self.empty_cycles, self.undelivered, self.drifts) = (0, None, Vec::new());
            }
            Event::SessionChained => {}
            Event::Proved(proved) => self.proved(proved),
            Event::TurnStarted { turn, role, phase, iteration, sealed } => {
                (self.turns, self.sealed) = (self.turns.max(*turn), *sealed);
                let open = OpenTurn { role: *role, phase: *phase, iteration: *iteration, started_ms: record.clock_ms };
                self.open_turns.insert(*turn, open);
            }
            Event::TurnEnded(turn) => self.turn_ended(turn),
            Event::Fixed { proof, ms, edit } => {
                self.spend(Activity::Other, *ms);
                self.fixes.entry(proof.clone()).or_default().push(edit.after);
                self.commit_due |= edit.files > 0;
                self.edited(None, edit);
            }
            Event::Drifted { edit } => {
                self.drifts.push(edit.clone());
                self.edited(None, edit);
            }
            Event::StepsProved { phase } => {
                self.commit_due = true;
                self.with_track(*phase, |track| {
                    let Some(work) = track.last_work.take() else { return };
                    track.tick(&work);
                    track.last_work = Some(Arc::new(Work { status: WorkStatus::Done, ..Work::clone(&work) }));
                });
            }
            Event::Reopened { phase, failure, signature, repair } => {
                if self.session != Some(Mode::Infinite) {
                    self.ensure_track(*phase);
                }
                self.commit_refusal = None;
                self.with_track(*phase, |track| track.reopen(failure, signature, repair.as_ref()));
                self.note_red();
            }
            Event::Stalled { phase } => self.with_track(*phase, Track::stall),
            Event::PhaseBlocked { phase, ending } => {
                self.with_track(*phase, |track| track.blocked = Some(ending.clone()))
            }
            Event::PhaseCompleted { phase } => {
                self.keep_green();
                self.with_track(*phase, |track| {
                    (track.phase.status, track.blocked) = (PhaseStatus::Complete, None);
                    // Steps can be left only when a person has done the rest of the work by hand.
                    track
                        .phase
                        .steps
                        .iter_mut()
                        .filter(|step| step.state == StepState::Pending)
                        .for_each(|step| step.state = StepState::Done);
                });
            }
            Event::Gated(gate) => {
                self.spend(Activity::VerifyCommands, gate.ms);
                self.flaky.extend(gate.flaky.iter().cloned());
                self.lent.clone_from(&gate.lent);
                if self.session != Some(Mode::Recheck) {
                    self.new_tests = gate.new_tests.clone();
                }
                self.gate = Some((**gate).clone());
            }
            Event::AmendmentsApproved { ids } => self.approved_findings.extend(ids.iter().cloned()),
            Event::Forked { phases } => {
                let lane = Lane { base: self.tree, tree: self.tree };
                phases.iter().for_each(|phase| self.with_track(*phase, |track| track.lane = Some(lane)));
            }
            Event::Merged { phase, edit, conflicts } => {
                self.commit_due |= edit.files > 0;
                self.edited(None, edit);
                self.with_track(*phase, |track| (track.lane, track.merged) = (None, true));
                if !conflicts.is_empty() {
                    self.had_conflict = true;
                    let files = text::list(conflicts, 20);
                    let step = format!(
                        "Resolve the merge conflict in {files}, keeping what both phases meant. Remove the conflict markers, or the other version beside it, whose name ends in {OTHER_SIDE}"
                    );
                    self.with_track(*phase, |track| {
                        track.reopen(&format!("Merging this phase conflicted in {files}."), "merge", Some(&step))
                    });
                }
            }
            Event::CycleStarted { number } => {
                let phase = Phase { number: *number, name: format!("Cycle {number}"), ..Phase::default() };
                (self.cycles, self.cycle) = (*number, Some((Track::new(phase), self.tree)));
            }
            Event::CycleEnded { rollback } => self.end_cycle(rollback.as_ref()),
            Event::Committed { tree, commit, left_out } => {
                (self.committed, self.commit_due) = (Some(*tree), false);
                self.last_commit = commit.clone().or(self.last_commit.take());
                self.left_out.clone_from(left_out);
            }
            Event::CommitRefused { output } => (self.commit_refusal, self.commit_due) = (Some(output.clone()), false),
            Event::Branched { branch, flag } => {
                (self.branch, self.branch_flag, self.undelivered) = (Some(branch.clone()), Some(flag.clone()), None);
            }
            Event::Undelivered { reason } => self.undelivered = Some(reason.clone()),
            Event::Published { branch, pull_request } => {
                self.branch = Some(branch.clone());
                self.pull_request = pull_request.clone().or(self.pull_request.take());
            }
            Event::Restoring(restore) => {
                self.tracks = restore.phases.iter().cloned().map(Track::new).collect();
                (self.green, self.ending) = (restore.green.iter().cloned().collect(), restore.ending.clone());
                self.set_tree(None, restore.edit.after);
                self.ended_on = self.tree;
                self.latest = self.results_on(self.tree);
                let verdict = self.verdict.iter().filter(|verdict| verdict.tree == self.tree);
                self.judgements =
                    verdict.flat_map(|verdict| &verdict.criteria).map(|said| (said.id.clone(), said.clone())).collect();
                (self.cycle, self.failed_turns, self.surveyed) = (None, 0, false);
                self.left.discarded.clear();
                self.fixes.clear();
                self.restoring = Some((**restore).clone());
            }
            Event::Restored => self.restoring = None,
            Event::Ended { ending, left } => {
                (self.session, self.suspended, self.left) = (None, None, left.clone());
                self.open_turns.clear();
                self.ended_on = self.tree;
                if ending.cause == Cause::Verified {
                    self.completed = Some(self.outline.fingerprint.clone());
                }
                self.ending = Some(ending.clone());
            }
        }
    }

    fn pin(&mut self, outline: &Outline, sealed: Id) {
        self.surveyed &= outline.proofs.iter().all(|proof| self.outline.label(&proof.id).is_some());
        if outline.fingerprint != self.outline.fingerprint {
            self.judgements.clear();
        }
        (self.outline, self.sealed, self.intake, self.gate) = (outline.clone(), sealed, None, None);
    }

    /// Keeps what was learned about each phase that is still there.
    fn set_plan(&mut self, phases: &[Phase]) {
        let mut known = std::mem::take(&mut self.tracks);
        for phase in phases {
            let same =
                known.iter().position(|track| track.phase.number == phase.number && track.phase.name == phase.name);
            let mut track = same.map(|index| known.swap_remove(index)).unwrap_or_default();
            (track.phase, track.last_work) = (phase.clone(), None);
            self.tracks.push(track);
        }
        self.note_red();
    }

    fn resume(&mut self, answer: Option<&str>) {
        self.approved |= self.ended_by(Cause::Approval);
        let was_ready = self.ended_by(Cause::Review);
        let ending = self.ending.take();
        if let Some(answer) = answer {
            if was_ready {
                self.reopen_for_reviewer();
            }
            let asked = ending.filter(|ending| !ending.options.is_empty()).map(|ending| {
                let options = ending.lettered().map(|(letter, option)| format!("{letter}. {option}\n"));
                format!("Question: {}\n{}", text::clip(&ending.reason, 600), options.collect::<String>())
            });
            push_bounded(&mut self.answers, format!("{}Answer: {answer}", asked.unwrap_or_default()), ANSWERS_KEPT);
            self.verdict = None;
        } else {
            self.tracks.iter_mut().for_each(Track::drop_blocked_repair);
        }
        self.tracks.iter_mut().for_each(Track::forgive);
        self.verdict.take_if(|verdict| !verdict.verified);
        self.failed_turns = 0;
        self.fixes.clear();
        self.forget_proofs();
    }

    /// A goal that needed no plan has no phase to send work back to.
    fn ensure_track(&mut self, number: u32) {
        if self.tracks.is_empty() {
            self.tracks.push(Track::new(Phase { number, name: "Finish".into(), ..Phase::default() }));
        }
    }

    /// An answer to a run that was ready for review asks for more work.
    fn reopen_for_reviewer(&mut self) {
        self.ensure_track(0);
        let step = "Do what the person's latest answer asks".to_owned();
        let failure = "A person has read the amendments, and has answered instead of approving them.";
        self.tracks.last_mut().into_iter().for_each(|track| track.reopen(failure, "review", Some(&step)));
    }

    /// Says whether the tree is one that the run has never had.
    fn edited(&mut self, phase: Option<u32>, edit: &Edit) -> bool {
        self.reverted.extend(edit.reverted.iter().take(20usize.saturating_sub(self.reverted.len())).cloned());
        if edit.installed {
            self.results.remove(&edit.after);
            self.gate = None;
        }
        let is_new = self.set_tree(phase, edit.after);
        // A tree that the run has had before is not proved again.
        self.latest.extend(self.results_on(self.tree));
        is_new
    }

    fn set_tree(&mut self, phase: Option<u32>, tree: Id) -> bool {
        let lane = self
            .tracks
            .iter_mut()
            .find(|track| Some(track.phase.number) == phase)
            .and_then(|track| track.lane.as_mut());
        *lane.map_or(&mut self.tree, |lane| &mut lane.tree) = tree;
        self.seen.insert(tree)
    }

    fn with_track(&mut self, phase: u32, change: impl FnOnce(&mut Track)) {
        let track = match self.session {
            Some(Mode::Infinite) => self.cycle.as_mut().map(|(track, _)| track),
            _ => self.tracks.iter_mut().find(|track| track.phase.number == phase),
        };
        track.map(change);
    }

    fn spend(&mut self, activity: Activity, ms: u64) {
        let spent = self.by_activity_ms.entry(activity).or_default();
        *spent = spent.saturating_add(ms);
    }
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    queue.push_back(item);
    if queue.len() > most {
        queue.pop_front();
    }
}
