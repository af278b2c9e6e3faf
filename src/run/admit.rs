//! The start of an invocation: take in what a person has changed, and decide whether a session begins.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};

use super::{Desk, Options, Purpose};
use crate::config::Budget;
use crate::contract::{self, Author, Phase, PhaseStatus, StepState};
use crate::journal::{Cause, Event, Mode, Status, Terms};
use crate::workspace::{Dependency, Favour, Id};

impl Desk {
    /// The session to begin, or `None` if the last ending stands and nothing is to be spent.
    pub(super) fn admit(&self, options: &Options) -> Result<Option<(Mode, Terms)>> {
        let (ending, earlier) = self.state(|state| (state.ending.clone(), state.terms.clone()));
        let cause = ending.as_ref().map(|ending| ending.cause);
        let terms = self.terms(options, &earlier);
        let redo = options.purpose == Purpose::Plan { redo: true };
        if matches!(cause, Some(Cause::Stop | Cause::Approval)) && options.resume.is_none() && !redo {
            return Ok(None);
        }

        let (reworded, rules_changed) = self.state(|state| {
            (state.outline.fingerprint != self.goal.outline.fingerprint, state.outline != self.goal.outline)
        });
        let plan_changed = self.adopt_plan()?;
        let tree_changed = self.adopt_tree(cause == Some(Cause::Verified))?;
        let mode = match options.purpose {
            Purpose::Finish => Mode::Run,
            Purpose::Plan { .. } => Mode::Plan,
            Purpose::Improve { .. } => Mode::Infinite,
        };
        let reopened =
            rules_changed || plan_changed || redo || options.resume.is_some() || terms.may_edit != earlier.may_edit;
        let on_probation = (tree_changed && mode == Mode::Run).then_some(Mode::Probation);
        let has_room = terms.budget() != earlier.budget();
        let has_steps = self.state(|state| state.current().is_some() || state.outline.criteria.is_empty());

        let mode = match cause {
            Some(Cause::Verified) if mode == Mode::Run && !has_steps && !self.goal.outline.criteria.is_empty() => {
                Some(Mode::Recheck)
            }
            Some(Cause::Verified) if mode == Mode::Plan && !redo && !reopened => None,
            Some(Cause::Verified) if mode != Mode::Infinite => {
                return self.start_anew(options, mode, !plan_changed).map(Some);
            }
            Some(Cause::Budget) if mode != Mode::Infinite && !has_room && reworded => {
                return self.start_anew(options, mode, false).map(Some);
            }
            Some(Cause::Budget) if mode != Mode::Infinite && !has_room && !redo && options.resume.is_none() => {
                on_probation
            }
            Some(Cause::NeedsHuman) if !reopened => on_probation,
            _ => Some(mode),
        };
        let Some(mode) = mode else { return Ok(None) };

        if rules_changed {
            self.pin()?;
        }
        if redo {
            self.record(Event::PlanAdopted { phases: Vec::new() })?;
        }
        let unblocked = mode != Mode::Probation && cause == Some(Cause::NeedsHuman);
        if unblocked
            || (options.resume.is_some() && ending.is_some_and(|ending| ending.status() != Status::Complete))
            || options.resume.iter().flatten().next().is_some()
        {
            let secrets = super::session::secrets(&self.goal.config, &[]);
            self.record(Event::Resumed {
                answer: options.resume.clone().flatten().map(|answer| secrets.redact(&answer)),
            })?;
        }
        Ok(Some((mode, terms)))
    }

    /// Archives the run. A plan that agents made goes with it if `drop_plan`; a person's stays.
    pub(super) fn start_anew(&self, options: &Options, mode: Mode, drop_plan: bool) -> Result<(Mode, Terms)> {
        let (mut phases, earlier) = self.state(|state| (state.phases(), state.terms.clone()));
        let by_agents = self.journal().records.iter().rev().find_map(|record| match &record.event {
            Event::PlanAdopted { .. } => Some(false),
            Event::TurnEnded(turn) => matches!(turn.outcome, crate::journal::Outcome::Plan(_)).then_some(true),
            _ => None,
        });
        if drop_plan && by_agents != Some(false) {
            phases.clear();
        }
        for phase in &mut phases {
            phase.status = if phase.pending().next().is_some() { PhaseStatus::Planned } else { PhaseStatus::Pending };
        }
        self.journal().archive()?;
        self.progress.say("The earlier run is archived, and a new one begins.");
        self.workspace.tree.pin(None);
        self.pin()?;
        self.adopt_tree(false)?;
        self.record(Event::PlanAdopted { phases })?;
        self.write_plan()?;
        // A holdout only makes the finish line stricter, so it is the one thing that carries over.
        Ok((
            mode,
            self.terms(
                options,
                &Terms { holdout: earlier.holdout, has_holdout: earlier.has_holdout, ..Terms::default() },
            ),
        ))
    }

    fn terms(&self, options: &Options, earlier: &Terms) -> Terms {
        fn lasting<T: PartialEq>(flag: Option<T>, was: Option<T>, is: Option<T>) -> Option<T> {
            // A budget that a person has since rewritten beats the flag of an earlier invocation.
            flag.filter(|_| was == is)
        }
        let (flags, was, written) = (earlier.flags, earlier.written, self.goal.written_budget());
        let kept = Budget {
            max_iterations: lasting(flags.max_iterations, was.max_iterations, written.max_iterations),
            max_hours: lasting(flags.max_hours, was.max_hours, written.max_hours),
            max_tokens: lasting(flags.max_tokens, was.max_tokens, written.max_tokens),
            max_cost_usd: lasting(flags.max_cost_usd, was.max_cost_usd, written.max_cost_usd),
        };
        let may_edit: std::collections::BTreeSet<&String> = earlier.may_edit.iter().chain(&options.may_edit).collect();
        Terms {
            flags: options.budget.or(kept),
            written,
            may_edit: may_edit.into_iter().cloned().collect(),
            holdout: options.holdout.clone().or(earlier.holdout.clone()),
            has_holdout: options.holdout.is_some() || earlier.has_holdout,
            require_approval: options.require_approval || earlier.require_approval,
        }
    }

    /// Takes the plan from the files if it is not the one that the runner left there.
    pub(super) fn adopt_plan(&self) -> Result<bool> {
        let mut written = contract::read_plan(&self.goal.place, &self.goal.contract)?;
        let known = self.state(|state| state.phases());
        for phase in &mut written {
            match known.iter().find(|known| known.number == phase.number && known.name == phase.name) {
                Some(known) => keep_what_files_omit(phase, known),
                None => settle_status(phase),
            }
        }
        let changed = written != known && !written.is_empty();
        if changed {
            self.record(Event::PlanAdopted { phases: written })?;
        }
        Ok(changed)
    }

    /// Snapshots the tree, as the baseline of a new run or as a person has changed it. `accepted`: the
    /// run is complete, so its changes are now the project's own.
    pub(super) fn adopt_tree(&self, accepted: bool) -> Result<bool> {
        let (tree, store) = (&self.workspace.tree, &self.workspace.store);
        let head = self.goal.project.git.as_ref().and_then(|git| git.commit("HEAD"));
        let (began, last, baseline, left) =
            self.state(|state| (state.origin.is_some(), state.tree, state.baseline, state.left.clone()));
        if !began {
            self.record(Event::Baseline { pinned: tree.snapshot_as_found()?, commit: head })?;
            self.mention_uncaptured();
            return Ok(true);
        }
        if self.journal().handover.is_some()
            || ![last, baseline.tree, baseline.excludes].into_iter().all(|id| store.has(id))
        {
            return self.move_in(last, accepted);
        }

        let mut changed = false;
        // If the person changed the ignore rules, the second look sees by the new ones.
        for _ in 0..2 {
            let (last, mut baseline) = self.state(|state| (state.tree, state.baseline));
            let now = if head == left.commit { tree.snapshot()? } else { tree.snapshot_as_found()?.tree };
            if now == last {
                break;
            }
            let with_changes = |tree| store.merge(last, tree, now, Favour::Theirs).map(|merged| merged.tree);
            let committed = self.state(|state| state.committed).or(accepted.then_some(baseline.tree));
            let committed = committed.filter(|tree| store.has(*tree)).map(with_changes).transpose()?;
            baseline.tree = if accepted { now } else { with_changes(baseline.tree)? };
            self.record(Event::Adopted { before: last, after: now, baseline, committed })?;
            changed = true;
        }
        if self.state(|state| state.dependencies.is_some()) && self.dependency_stamps() != left.dependencies {
            self.note_dependencies()?;
        }
        Ok(changed)
    }

    /// In a fresh clone, the baseline is this tree with the run's files as they were in the base commit.
    fn move_in(&self, last: Id, accepted: bool) -> Result<bool> {
        self.workspace.tree.pin(None);
        let mut baseline = self.workspace.tree.snapshot_as_found()?;
        let tree = baseline.tree;
        let handover = self.journal().handover.take();
        let commit = self.state(|state| state.base_commit.clone()).filter(|_| !accepted);
        let changed: Option<HashSet<&Path>> =
            handover.as_ref().map(|handover| handover.changed.iter().map(Path::new).collect());
        if let Some((commit, git)) = commit
            .zip(self.goal.project.git.as_ref())
            .filter(|_| changed.as_ref().is_none_or(|paths| !paths.is_empty()))
        {
            git.commit(&commit).with_context(|| {
                format!(
                    "this run began on commit {commit}, which this clone lacks, so its tests cannot be held to the originals\nnext: git fetch --depth=1 origin {commit}, or delete goals/{}/journal.jsonl to start anew",
                    self.goal.place.id
                )
            })?;
            baseline.tree = self
                .workspace
                .as_in_commit(tree, &commit, &|path| changed.as_ref().is_none_or(|paths| paths.contains(path)))?;
        }
        self.record(Event::Moved { tree, baseline })?;
        Ok(tree != last)
    }

    /// With `setup`, the clean checkout installs its own, and the work tree's don't matter.
    fn watched_dependencies(&self) -> Vec<std::path::PathBuf> {
        if self.goal.config.setup.is_some() { Vec::new() } else { self.workspace.tree.dependency_folders() }
    }

    pub(super) fn dependency_stamps(&self) -> String {
        Dependency::stamps(&self.goal.project.root, &self.watched_dependencies())
    }

    pub(super) fn note_dependencies(&self) -> Result<()> {
        let folders = self
            .watched_dependencies()
            .iter()
            .map(|folder| Dependency::note(&self.goal.project.root, folder))
            .collect();
        self.record(Event::DependenciesNoted { folders })
    }

    fn mention_uncaptured(&self) {
        let paths: Vec<String> =
            self.workspace.tree.uncaptured().iter().map(|path| self.goal.project.relative(path)).collect();
        if !paths.is_empty() {
            let limit = crate::workspace::LARGEST_FILE >> 20;
            self.progress.say(&format!(
                "Over {limit} MB or unreadable, so `undo` cannot restore and never touches: {}",
                crate::text::list(&paths, 5)
            ));
        }
    }
}

/// The files don't say who wrote a step, or that a phase is due to be planned again.
fn keep_what_files_omit(phase: &mut Phase, known: &Phase) {
    for (index, step) in phase.steps.iter_mut().enumerate() {
        let same = known.steps.get(index).into_iter().chain(&known.steps).find(|known| known.text == step.text);
        step.by = same.map_or(Author::Human, |known| known.by);
    }
    if phase.steps == known.steps {
        phase.status = known.status;
    } else {
        settle_status(phase);
    }
}

/// A status typed by hand counts for less than the boxes.
fn settle_status(phase: &mut Phase) {
    if phase.steps.iter().any(|step| step.state == StepState::Pending) {
        phase.status = PhaseStatus::Planned;
    } else if phase.status != PhaseStatus::Complete {
        phase.status = if phase.steps.is_empty() { PhaseStatus::Pending } else { PhaseStatus::Planned };
    }
}
