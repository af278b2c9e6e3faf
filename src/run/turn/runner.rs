//! Takes one agent turn, from choosing the agent to journalling what came of it.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::agents::{Agents, Choice, ends_conversation};
use super::conversations::{Conversations, Generation, SavedConversation};
use super::prompt::{Detail, PromptRenderer};
use super::read_only::{self, ReadOnlyGuard};
use super::task::{Assignment, Task, TurnInput};
use super::work_outcome;
use crate::agent::{Agent, FailureKind, Reply, Turn, TurnObserver, Usage};
use crate::config::Role;
use crate::journal::{EndCause, Ending, Event, Mode, State, TurnEnded, TurnOutcome};
use crate::logs::Logs;
use crate::process::{Host, Sandbox};
use crate::proof::Proof;
use crate::run::budget::BudgetTracker;
use crate::run::end_session::EndSession;
use crate::run::store::GoalStore;
use crate::run::tree::WorkDir;
use crate::text;
use crate::workspace::{ExposedFolders, MachineChanges, ObjectId, access};

/// How often one turn may begin again after the provider has refused it.
const MAX_RESTARTS: u32 = 30;
/// How many of those restarts may pay once more for what the model had read already.
const MAX_COSTLY_RESTARTS: u32 = 3;
/// How many turns a read-only role gets to give a usable reply.
const MAX_READ_ONLY_TURNS: u32 = 3;

pub struct TurnRunner<'a> {
    pub goal_store: &'a GoalStore,
    pub host: &'a Host,
    pub logs: &'a Logs,
    pub budget: &'a BudgetTracker,
    pub agents: &'a Agents,
    pub conversations: &'a Conversations,
    pub holdout: &'a [Proof],
    pub read_only_guard: &'a ReadOnlyGuard,
    /// Held while a batch's changes go into the work tree and the journal.
    pub batch_merge_lock: &'a Mutex<()>,
}

struct FinishedTurn {
    ended: TurnEnded,
    /// The turn went on with an earlier conversation.
    was_continued: bool,
    /// The next turn can go on with this one's conversation.
    can_be_continued: bool,
}

impl TurnRunner<'_> {
    /// Takes a worker's turn on the tree of its phase.
    pub fn work(&self, work_dir: WorkDir, assignment: Assignment) -> Result<()> {
        let tree = self.goal_store.state(|state| state.tree_of(Some(assignment.phase)));
        self.work_from(work_dir, tree, assignment)
    }

    /// Takes a worker's turn in a `work_dir` that holds `tree`.
    pub fn work_from(&self, work_dir: WorkDir, tree: ObjectId, assignment: Assignment) -> Result<()> {
        self.take(TurnInput { task: Task::Work(assignment), work_dir, tree, complaint: None })?;
        Ok(())
    }

    /// Takes read-only turns until a reply is usable. `work_dir` holds `tree`, and must still hold it afterwards.
    pub(super) fn consult(&self, task: Task, work_dir: WorkDir, tree: ObjectId) -> Result<()> {
        let mut complaint: Option<String> = None;
        for _ in 0..MAX_READ_ONLY_TURNS {
            let outcome = self.take(TurnInput { task, work_dir, tree, complaint: complaint.as_deref() })?;
            let TurnOutcome::Unusable(why) = outcome else { return Ok(()) };
            self.budget.ensure_may_run(&self.host.stop)?;
            complaint = Some(why);
        }
        bail!(EndSession(self.no_usable_reply(task.role(), &complaint.unwrap_or_default())))
    }

    fn no_usable_reply(&self, role: Role, complaint: &str) -> Ending {
        let reason =
            format!("The {} gave no usable reply in {MAX_READ_ONLY_TURNS} turns. The last: {complaint}", role.name());
        let mut options: Vec<String> = Vec::new();
        if ["Permission denied", "EACCES", "not permitted"].iter().any(|phrase| complaint.contains(phrase)) {
            options.push("This turn may write only to temporary folders and caches. Name the agent's file or folder in `sandbox.writable` in goal.config.yml, then `visidog resume`".into());
        }
        options.extend([
            "Try again, or with another agent or model: `visidog resume --agent NAME`".into(),
            format!("Read its transcripts in {}, fix the cause, then `visidog resume`", self.logs.path("").display()),
            "Write the criteria or the plan in GOAL.md yourself, then `visidog run`".into(),
        ]);
        Ending::blocked(EndCause::NeedsHuman, reason, options)
    }

    /// Takes turns until one is not refused by its provider.
    fn take(&self, input: TurnInput) -> Result<TurnOutcome> {
        let mut detail = Detail::Full;
        let mut costly_restarts = 0;
        let mut last_refusal = String::new();
        for _ in 0..=MAX_RESTARTS {
            let agent = self.await_agent(input.task)?;
            let FinishedTurn { ended, was_continued, can_be_continued } =
                self.take_once(agent.as_ref(), input, detail)?;
            let Some(failure) = ended.failure else { return Ok(ended.outcome) };
            if failure.kind == FailureKind::ContextOverflow && !was_continued {
                detail = Detail::Brief;
            } else if !failure.kind.is_refusal() {
                return Ok(ended.outcome);
            }
            last_refusal = failure.message;
            if ended.usage.tokens() > 0 && !can_be_continued {
                costly_restarts += 1;
            }
            if costly_restarts > MAX_COSTLY_RESTARTS {
                break;
            }
        }
        let reason = format!("The {}'s turn was broken off again and again: {last_refusal}", input.task.role().name());
        bail!(EndSession(Ending::new(EndCause::Quota, reason)))
    }

    fn take_once(&self, agent: &dyn Agent, input: TurnInput, detail: Detail) -> Result<FinishedTurn> {
        let goal_store = self.goal_store;
        let task = input.task;
        let name = agent.name();
        let role = task.role();
        let dir = input.work_dir.location.dir;
        let turn_budget = self.budget.begin_turn(&self.host.stop)?;

        // The verifier always begins fresh, so that those whose work it judges can't sway it.
        let keeps_conversation = role != Role::Verifier;
        let generation = goal_store.state(Generation::of);
        let earlier = if keeps_conversation { self.conversations.take(&name, dir, generation) } else { None };
        let renderer = PromptRenderer { goal_store, logs: self.logs, is_sandboxed: self.host.sandbox.is_some() };
        let prompt = self.host.secrets.redact(&renderer.render(input, detail, earlier.as_ref())?);

        let turn = self.record_start(task)?;
        let started = Instant::now();
        let started_at = Timestamp::now();
        let earlier_violations = self.read_only_guard.violations();
        let mut reply = self.ask(agent, input, turn, &prompt, earlier.as_ref(), turn_budget.max_cost);
        let ms = started.elapsed().as_millis() as u64;
        let is_shortest_prompt = detail == Detail::Brief && earlier.is_none();
        if let Some(failure) = &mut reply.failure
            && failure.kind == FailureKind::ContextOverflow
            && is_shortest_prompt
        {
            // If not even the first request fits, this agent can't take the turn at all.
            failure.kind = if reply.usage.tokens() == 0 { FailureKind::Unusable } else { FailureKind::Failed };
        }

        let merge_guard = if task.items().is_empty() {
            None
        } else {
            Some(self.batch_merge_lock.lock().unwrap_or_else(PoisonError::into_inner))
        };
        let outcome = if let Task::Work(assignment) = task {
            self.note_machine_changes(started_at)?;
            work_outcome::conclude(goal_store, input, assignment, &prompt, &reply, started_at)?
        } else {
            let violation = self.read_only_guard.check(goal_store, self.host, input, earlier_violations)?;
            read_only::conclude(goal_store, input, &prompt, &reply, violation)
        };
        let outcome = self.without_local_paths(outcome);

        let Reply { usage, failure, transcript, text, mut conversation } = reply;
        let transcript = if transcript.is_empty() { text } else { self.host.secrets.redact_owned(transcript) };
        let log =
            self.logs.save(role.name(), &[&prompt, "\n\n======== ", &name, " ========\n", &transcript, "\n"].concat());
        let ended = TurnEnded { turn, role, agent: name.clone(), ms, usage, failure, log, outcome };
        let had_all_that_was_left = turn_budget.is_all_that_is_left;
        turn_budget.end(turn, &usage);
        goal_store.record(Event::TurnEnded(Box::new(ended.clone())))?;
        drop(merge_guard);
        self.agents.note_turn(&name, ended.failure.as_ref());

        let failure_kind = ended.failure.as_ref().map(|failure| failure.kind);
        if !keeps_conversation || failure_kind.is_some_and(ends_conversation) {
            conversation = None;
        } else if conversation.is_none() && failure_kind.is_some_and(FailureKind::is_refusal) {
            conversation = earlier.as_ref().map(|earlier| earlier.conversation.clone());
        }
        let was_continued = earlier.is_some();
        let can_be_continued = conversation.is_some();
        if let Some(conversation) = conversation {
            let iteration = match &ended.outcome {
                TurnOutcome::Work(work) => Some(work.iteration),
                _ => earlier.and_then(|earlier| earlier.iteration),
            };
            let tree = goal_store.state(|state| state.tree_of(task.phase()));
            let dir = dir.into();
            self.conversations.put(SavedConversation { agent: name, dir, conversation, generation, tree, iteration });
        }

        let hit_cost_limit = failure_kind == Some(FailureKind::OverBudget);
        if hit_cost_limit && (had_all_that_was_left || self.budget.ensure_may_spend().is_err()) {
            bail!(self.budget.agent_reached_limit());
        }
        Ok(FinishedTurn { ended, was_continued, can_be_continued })
    }

    fn await_agent(&self, task: Task) -> Result<Arc<dyn Agent>> {
        loop {
            self.budget.ensure_may_run(&self.host.stop)?;
            self.budget.ensure_may_spend()?;
            match self.agents.choose(task) {
                Choice::Ready(agent) => return Ok(agent),
                Choice::Nobody(ending) => bail!(EndSession(ending)),
                Choice::Wait { until, reason } => {
                    let pause = Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
                    if pause > self.time_left() {
                        bail!(EndSession(Ending::new(EndCause::Quota, reason)));
                    }
                    self.goal_store.progress.say(&format!("Waiting. {reason}"));
                    self.host.stop.sleep(pause);
                }
            }
        }
    }

    fn time_left(&self) -> Duration {
        self.budget.cutoff().map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()))
    }

    /// Journals the start of a turn, and returns its number.
    fn record_start(&self, task: Task) -> Result<u32> {
        let control_files = self.goal_store.control_files.snapshot();
        let mut turn = 0;
        self.goal_store.record_from(|state| {
            turn = state.spent.turns + 1;
            Event::TurnStarted {
                turn,
                role: task.role(),
                phase: listed_phase(state, task),
                iteration: listed_iteration(state, task),
                control_files,
            }
        })?;
        Ok(turn)
    }

    fn ask(
        &self,
        agent: &dyn Agent,
        input: TurnInput,
        turn: u32,
        prompt: &str,
        earlier: Option<&SavedConversation>,
        max_cost: Option<f64>,
    ) -> Reply {
        let goal_store = self.goal_store;
        let execution = &goal_store.goal.config.execution;
        let TurnInput { task, work_dir, .. } = input;
        let mut env = work_dir.location.env.to_vec();
        if !task.items().is_empty() {
            env.push(("VISIDOG_ITEMS".into(), task.items().join("\n")));
        }
        let mut reply = agent.take_turn(&Turn {
            role: task.role(),
            goal: goal_store.id(),
            phase: goal_store.state(|state| listed_phase(state, task)),
            iteration: goal_store.state(|state| listed_iteration(state, task)),
            prompt,
            conversation: earlier.map(|earlier| &earlier.conversation),
            dir: work_dir.location.dir,
            time_limit: Duration::from_secs(execution.turn_timeout_seconds).min(self.time_left()),
            idle_limit: execution.idle_timeout_seconds.map(Duration::from_secs),
            cost_left: max_cost,
            temperature: goal_store.state(temperature),
            sandbox: self.sandbox_for(agent, input),
            env,
            host: self.host,
            observer: &TurnWatcher { runner: self, turn, role: task.role(), work_dir },
        });
        reply.text = self.host.secrets.redact_owned(reply.text);
        if let Some(failure) = &mut reply.failure {
            failure.message = text::clip(&self.host.secrets.redact(&failure.message), 1500);
            // The run's own end cut the turn, which is no fault of the agent's.
            if self.budget.ensure_may_run(&self.host.stop).is_err() {
                failure.kind = FailureKind::Stopped;
            }
        }
        reply
    }

    fn sandbox_for(&self, agent: &dyn Agent, input: TurnInput) -> Option<Sandbox> {
        let project = &self.goal_store.goal.project;
        let mut sandbox = if input.task.role().is_read_only() {
            let mut sandbox = self.host.sandbox.clone()?;
            let also_read_only = [project.state.clone(), input.work_dir.folder.root.clone()];
            sandbox.protect(project.own_folders().into_iter().chain(also_read_only));
            sandbox
        } else {
            input.work_dir.location.sandbox(self.host)?
        };
        sandbox.allow_reading_originals();
        sandbox.allow_writing(agent.state_paths());
        if let Some(holdout_file) = self.goal_store.state(|state| state.settings.holdout.clone()) {
            let commands = self.holdout.iter().map(|proof| proof.info.command.as_str());
            let holdout_tests = access::holdout_tests(&holdout_file, commands, project);
            sandbox.protect(holdout_tests.clone());
            sandbox.hide(holdout_tests);
        }
        Some(sandbox)
    }

    /// Notes the programs and packages outside the project that have changed during a worker's turn.
    fn note_machine_changes(&self, since: Timestamp) -> Result<()> {
        let goal = &self.goal_store.goal;
        let machine = ExposedFolders::find(&goal.project, &goal.config.sandbox, self.host.sandbox.as_ref());
        MachineChanges::of(&goal.project, &goal.location.id).add(machine.changed_since(since))
    }

    /// What an agent says goes into plans, notes and commits, which other machines read.
    fn without_local_paths(&self, outcome: TurnOutcome) -> TurnOutcome {
        if !self.goal_store.state(|state| state.settings.makes_commits) {
            return outcome;
        }
        let paths = self.goal_store.journal().local_paths.clone().only_resolvable();
        match outcome {
            // Intake's commands must stay as the contract has them.
            TurnOutcome::Criteria(mut intake) => {
                intake.phases = paths.hide_within(std::mem::take(&mut intake.phases), &[]);
                TurnOutcome::Criteria(intake)
            }
            TurnOutcome::Work(work) => TurnOutcome::Work(paths.hide_within(work, &["edit", "title"])),
            outcome => paths.hide_within(outcome, &[]),
        }
    }
}

/// The phase that the log lists a turn under. A review of the whole goal goes under the last.
fn listed_phase(state: &State, task: Task) -> Option<u32> {
    match (task, task.phase()) {
        (Task::Review(_), None) => state.phase_states.last().map(|phase_state| phase_state.phase.number),
        (_, phase) => phase,
    }
}

fn listed_iteration(state: &State, task: Task) -> u32 {
    if let Task::Work(assignment) = task { assignment.iteration } else { state.iteration.max(1) }
}

/// Under `--infinite` it rises every third cycle, from 0.3 to 0.9, so that a long run doesn't repeat its ideas.
fn temperature(state: &State) -> Option<f32> {
    if state.session != Some(Mode::Infinite) {
        return None;
    }
    let rises = (state.cycles.started.saturating_sub(1) / 3).min(6) as u8;
    Some(f32::from(3 + rises) / 10.0)
}

/// Receives an agent's reports while its turn is running.
struct TurnWatcher<'a> {
    runner: &'a TurnRunner<'a>,
    turn: u32,
    role: Role,
    work_dir: WorkDir<'a>,
}

impl TurnObserver for TurnWatcher<'_> {
    fn on_usage(&self, so_far: &Usage) -> ControlFlow<()> {
        self.runner.budget.update_usage(self.turn, *so_far);
        if self.runner.budget.ensure_may_spend().is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    fn on_activity(&self, doing: &str) {
        let doing = self.runner.host.secrets.redact(doing);
        self.runner.goal_store.progress.set_activity(&format!("{}: {doing}", self.role.name()));
    }

    /// A write can be undone if the file is new, or if a snapshot holds its content.
    fn can_undo(&self, path: &Path) -> bool {
        if self.work_dir.location.dir.join(path).symlink_metadata().is_err() {
            return true;
        }
        let workspace = &self.runner.goal_store.workspace;
        let path = workspace.project.prefix.join(path);
        let entry = self.work_dir.folder.snapshot().and_then(|tree| workspace.store.entry(tree, &path));
        matches!(entry, Ok(Some(entry)) if !entry.is_uncaptured())
    }
}
