//! One agent turn, from choosing the agent to journalling what came of it.

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;

use super::GoalStore;
use super::agents::{Agents, Choice};
use super::allowance::{Allowance, Halt};
use super::conversations::{Conversations, Stretch, Thread};
use super::driver::Spot;
use super::prompt::{Detail, Prompts};
use super::task::Task;
use crate::agent::{Agent, FailureKind, Reply, Turn, Usage, Watch};
use crate::config::Role;
use crate::journal::{self, Cause, Ending, Event, Mode, Outcome, State, TurnEnded};
use crate::logs::Logs;
use crate::process::{Host, Sandbox};
use crate::proof::Proof;
use crate::workspace::{Id, Machine, MachineChanges, access};

/// How often one turn may begin again after a refusal.
const RESTARTS: u32 = 30;
/// Of those, how many may pay once more for what the model had read already.
const COSTLY_RESTARTS: u32 = 3;
/// Further ones wait for the next.
const REQUESTS_IN_A_TURN: usize = 20;

/// Takes agents' turns.
pub struct Turns<'a> {
    pub goal_store: &'a GoalStore,
    pub host: &'a Host,
    pub logs: &'a Logs,
    pub allowance: &'a Allowance,
    pub agents: &'a Agents,
    pub conversations: &'a Conversations,
    pub holdout: &'a [Proof],
    /// How often a read-only turn was caught with a changed tree.
    pub disturbances: &'a AtomicU32,
    /// Held while a turn's outcome goes into the work tree and the journal.
    pub merging: &'a Mutex<()>,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub task: Task<'a>,
    pub spot: Spot<'a>,
    /// What the spot holds.
    pub tree: Id,
    /// What was wrong with each earlier reply.
    pub complaints: &'a [String],
}

impl Request<'_> {
    /// The open requests of people that this turn is to do. Turns that run side by side, each in its own copy of
    /// the tree, get none: each would do the same work.
    pub fn peoples_requests<'s>(&self, state: &'s State) -> Vec<&'s journal::Request> {
        if self.task.role() != Role::Worker || self.spot.site.copy.is_some() {
            return Vec::new();
        }
        state.requests.open().take(REQUESTS_IN_A_TURN).collect()
    }
}

impl Turns<'_> {
    /// Takes turns until one is not refused.
    pub fn take(&self, request: Request) -> Result<Outcome> {
        let mut detail = Detail::Full;
        let mut costly_restarts = 0;
        let mut refusal = String::new();
        for _ in 0..=RESTARTS {
            let agent = self.await_agent(request.task)?;
            let (ended, has_conversation) = self.take_once(agent.as_ref(), request, detail)?;
            let Some(failure) = ended.failure else { return Ok(ended.outcome) };
            match failure.kind {
                FailureKind::ContextOverflow if !has_conversation.before => detail = Detail::Brief,
                kind if kind.is_refusal() => {}
                _ => return Ok(ended.outcome),
            }
            refusal = failure.message;
            costly_restarts += u32::from(ended.usage.tokens() > 0 && !has_conversation.after);
            if costly_restarts > COSTLY_RESTARTS {
                break;
            }
        }
        let reason = format!("The {}'s turn was broken off again and again: {refusal}", request.task.role().name());
        Err(Halt(Ending::new(Cause::Quota, reason)).into())
    }

    fn take_once(&self, agent: &dyn Agent, request: Request, detail: Detail) -> Result<(TurnEnded, HasConversation)> {
        let goal_store = self.goal_store;
        let task = request.task;
        let name = agent.name();
        let role = task.role();
        let dir = request.spot.site.dir;
        let share = self.allowance.begin_turn(&self.host.stop)?;

        // The verifier must owe nothing to those whose work it judges.
        let stretch = goal_store.state(Stretch::of);
        let thread = (role != Role::Verifier).then(|| self.conversations.take(&name, dir, stretch)).flatten();
        let prompts = Prompts { goal_store, logs: self.logs, is_confined: self.host.sandbox.is_some() };
        let prompt = self.host.secrets.redact(&prompts.render(request, detail, thread.as_ref())?);

        let turn = self.journal_start(task)?;
        let started = Instant::now();
        let started_at = Timestamp::now();
        let disturbances = self.disturbances.load(Ordering::SeqCst);
        let mut reply = self.ask(agent, request, turn, &prompt, thread.as_ref(), share.cost);
        let ms = started.elapsed().as_millis() as u64;
        let is_shortest = detail == Detail::Brief && thread.is_none();
        if let Some(failure) =
            reply.failure.as_mut().filter(|it| it.kind == FailureKind::ContextOverflow && is_shortest)
        {
            // If not even the first request fits, this agent can't take the turn at all.
            failure.kind = if reply.usage.tokens() == 0 { FailureKind::Unusable } else { FailureKind::Failed };
        }

        let merging = (!task.items().is_empty()).then(|| self.merging.lock().unwrap_or_else(PoisonError::into_inner));
        let outcome = if role == Role::Worker {
            let goal = &goal_store.goal;
            let machine = Machine::exposed(&goal.project, &goal.config.sandbox, self.host.sandbox.as_ref());
            MachineChanges::of(&goal.project, &goal.place.id).add(machine.changed_since(started_at))?;
            self.conclude_work(request, &prompt, &reply, started_at)?
        } else {
            self.conclude_question(request, &prompt, &reply, disturbances)?
        };

        let outcome = self.without_local_paths(outcome);

        let Reply { usage, failure, transcript, text, conversation } = reply;
        let record = if transcript.is_empty() { text } else { self.host.secrets.redact_owned(transcript) };
        let log =
            self.logs.save(role.name(), &[&prompt, "\n\n======== ", &name, " ========\n", &record, "\n"].concat());
        let ended = TurnEnded { turn, role, agent: name.clone(), ms, usage, failure, log, outcome };
        let was_all_that_is_left = share.is_all;
        share.end(turn, &usage);
        goal_store.record(Event::TurnEnded(Box::new(ended.clone())))?;
        drop(merging);
        self.agents.note(&name, ended.failure.as_ref());

        let kind = ended.failure.as_ref().map(|failure| failure.kind);
        let is_lost = matches!(kind, Some(FailureKind::ContextOverflow | FailureKind::ConversationLost));
        let earlier = thread.as_ref().filter(|_| kind.is_some_and(FailureKind::is_refusal));
        let conversation = conversation.or(earlier.map(|thread| thread.conversation.clone()));
        let conversation = conversation.filter(|_| role != Role::Verifier && !is_lost);
        let has_conversation = HasConversation { before: thread.is_some(), after: conversation.is_some() };
        if let Some(conversation) = conversation {
            let own = if let Outcome::Work(work) = &ended.outcome { Some(work.iteration) } else { None };
            let iteration = own.or(thread.and_then(|thread| thread.iteration));
            let tree = goal_store.state(|state| state.tree_of(task.phase()));
            self.conversations.put(Thread { agent: name, dir: dir.into(), conversation, stretch, tree, iteration });
        }
        if kind == Some(FailureKind::OverBudget) && (was_all_that_is_left || self.allowance.check_money().is_err()) {
            return Err(self.allowance.spent_by_agent().into());
        }
        Ok((ended, has_conversation))
    }

    /// What an agent says goes into plans, notes and commits, which other machines read.
    fn without_local_paths(&self, outcome: Outcome) -> Outcome {
        if !self.goal_store.state(|state| state.terms.commits) {
            return outcome;
        }
        let paths = self.goal_store.journal().local_paths.clone().with_short_forms();
        match outcome {
            // Its commands must stay as the contract has them.
            Outcome::Criteria(mut intake) => {
                intake.phases = paths.hide_within(std::mem::take(&mut intake.phases), &[]);
                Outcome::Criteria(intake)
            }
            Outcome::Work(work) => Outcome::Work(paths.hide_within(work, &["edit", "title"])),
            outcome => paths.hide_within(outcome, &[]),
        }
    }

    fn await_agent(&self, task: Task) -> Result<Arc<dyn Agent>> {
        loop {
            self.allowance.check(&self.host.stop)?;
            self.allowance.check_money()?;
            let (until, why) = match self.agents.choose(task) {
                Choice::Ready(agent) => return Ok(agent),
                Choice::Nobody(ending) => return Err(Halt(ending).into()),
                Choice::WaitUntil(until, why) => (until, why),
            };
            let pause = Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
            if self.allowance.cutoff().is_some_and(|end| pause > end.saturating_duration_since(Instant::now())) {
                return Err(Halt(Ending::new(Cause::Quota, why)).into());
            }
            self.goal_store.progress.say(&format!("Waiting. {why}"));
            self.host.stop.sleep(pause);
        }
    }

    /// The phase and the iteration that a turn is listed under.
    fn place_of(&self, task: Task) -> (Option<u32>, u32) {
        self.goal_store.state(|state| match task {
            Task::Work { phase, iteration, .. } => (Some(phase), iteration),
            Task::Review { phase: None, .. } => {
                (state.phase_states.last().map(|it| it.phase.number), state.iteration.max(1))
            }
            _ => (task.phase(), state.iteration.max(1)),
        })
    }

    /// Gives the turn's number.
    fn journal_start(&self, task: Task) -> Result<u32> {
        let ((phase, iteration), sealed) = (self.place_of(task), self.goal_store.seal.snapshot());
        let mut turn = 0;
        self.goal_store.record_from(|state| {
            turn = state.spent.turns + 1;
            Event::TurnStarted { turn, role: task.role(), phase, iteration, sealed }
        })?;
        Ok(turn)
    }

    fn ask(
        &self,
        agent: &dyn Agent,
        request: Request,
        turn: u32,
        prompt: &str,
        thread: Option<&Thread>,
        cost_left: Option<f64>,
    ) -> Reply {
        let execution = &self.goal_store.goal.config.execution;
        let role = request.task.role();
        let left = self.allowance.cutoff().map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
        let cycle =
            self.goal_store.state(|state| (state.session == Some(Mode::Infinite)).then_some(state.infinite.cycles));
        let (phase, iteration) = self.place_of(request.task);
        let mut env = request.spot.site.env.to_vec();
        if !request.task.items().is_empty() {
            env.push(("VISIDOG_ITEMS".into(), request.task.items().join("\n")));
        }
        let mut reply = agent.take(&Turn {
            role,
            goal: &self.goal_store.goal.place.id,
            phase,
            iteration,
            prompt,
            conversation: thread.map(|thread| &thread.conversation),
            dir: request.spot.site.dir,
            limit: Duration::from_secs(execution.turn_timeout_seconds).min(left),
            idle: execution.idle_timeout_seconds.map(Duration::from_secs),
            cost_left,
            temperature: cycle.map(temperature),
            sandbox: self.sandbox_for(agent, request),
            env,
            host: self.host,
            watch: &Watcher { turns: self, turn, role, spot: request.spot },
        });
        reply.text = self.host.secrets.redact_owned(reply.text);
        if let Some(failure) = &mut reply.failure {
            failure.message = crate::text::clip(&self.host.secrets.redact(&failure.message), 1500);
            // The run's own end cut the turn, which is no fault of the agent's.
            if self.allowance.check(&self.host.stop).is_err() {
                failure.kind = FailureKind::Stopped;
            }
        }
        reply
    }

    fn sandbox_for(&self, agent: &dyn Agent, request: Request) -> Option<Sandbox> {
        let project = &self.goal_store.goal.project;
        let mut sandbox = if request.task.role().is_read_only() {
            let mut sandbox = self.host.sandbox.clone()?;
            let closed = [project.state.clone(), request.spot.folder.root.clone()];
            sandbox.protect(project.own_folders().into_iter().chain(closed));
            sandbox
        } else {
            request.spot.site.sandbox(self.host)?
        };
        sandbox.allow_reading_originals();
        sandbox.allow_writing(agent.own_paths());
        if let Some(holdout) = self.goal_store.state(|state| state.terms.holdout.clone()) {
            let commands = self.holdout.iter().map(|proof| proof.label.command.as_str());
            let tests = access::named_beside(&holdout, commands, project);
            sandbox.protect(tests.clone());
            sandbox.hide(tests);
        }
        Some(sandbox)
    }
}

/// Whether a turn went on with a conversation, and whether the next can.
struct HasConversation {
    before: bool,
    after: bool,
}

/// Rises every third cycle, so that a long run doesn't keep having the same ideas.
fn temperature(cycle: u32) -> f32 {
    f32::from(3 + (cycle.saturating_sub(1) / 3).min(6) as u8) / 10.0
}

struct Watcher<'a> {
    turns: &'a Turns<'a>,
    turn: u32,
    role: Role,
    spot: Spot<'a>,
}

impl Watch for Watcher<'_> {
    fn usage(&self, so_far: &Usage) -> ControlFlow<()> {
        self.turns.allowance.turn_used(self.turn, *so_far);
        if self.turns.allowance.check_money().is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    fn activity(&self, doing: &str) {
        self.turns.goal_store.progress.doing(&format!(
            "{}: {}",
            self.role.name(),
            self.turns.host.secrets.redact(doing)
        ));
    }

    fn can_undo(&self, path: &Path) -> bool {
        let workspace = &self.turns.goal_store.workspace;
        let on_disk = self.spot.site.dir.join(path);
        let path = workspace.project.prefix.join(path);
        let captured = || {
            let entry = self.spot.folder.snapshot().and_then(|tree| workspace.store.entry(tree, &path));
            entry.is_ok_and(|entry| entry.is_some_and(|entry| !entry.is_uncaptured()))
        };
        on_disk.symlink_metadata().is_err() || captured()
    }
}
