//! Owns everything that a session works with.

use std::collections::BTreeSet;
use std::sync::Mutex;

use anyhow::Result;

use super::admit::SessionStart;
use crate::agent::Team;
use crate::journal::{Event, Mode};
use crate::logs::Logs;
use crate::process::{self, Host};
use crate::proof::{FilteredCopy, Proof};
use crate::run::budget::BudgetTracker;
use crate::run::host::all_agents;
use crate::run::next::Limits;
use crate::run::options::{RunOptions, RunPurpose};
use crate::run::proofs::ProofActions;
use crate::run::store::GoalStore;
use crate::run::turn::{Agents, Conversations, ReadOnlyGuard, TurnRunner};
use crate::workspace::Checkout;

/// [`ProofActions`] and [`TurnRunner`] borrow its parts, and do the work.
pub struct Session {
    pub goal_store: GoalStore,
    pub host: Host,
    pub options: RunOptions,
    pub limits: Limits,
    pub budget: BudgetTracker,
    pub agents: Agents,
    pub conversations: Conversations,
    pub filtered_copy: FilteredCopy,
    /// The copies of the tree in which batches run side by side. They are kept, so that `setup` runs once in each.
    pub batch_copies: Mutex<Vec<Checkout>>,
    logs: Logs,
    holdout: Vec<Proof>,
    read_only_guard: ReadOnlyGuard,
    batch_merge_lock: Mutex<()>,
}

impl Session {
    pub fn new(
        goal_store: GoalStore,
        team: Team,
        host: Host,
        logs: Logs,
        options: RunOptions,
        budget: BudgetTracker,
        holdout: Vec<Proof>,
    ) -> Session {
        Session {
            limits: limits(&goal_store, &team, &options),
            conversations: Conversations::open(&goal_store.goal.project.goal_state(goal_store.id())),
            agents: Agents::new(team),
            goal_store,
            host,
            options,
            budget,
            filtered_copy: FilteredCopy::default(),
            batch_copies: Mutex::default(),
            logs,
            holdout,
            read_only_guard: ReadOnlyGuard::default(),
            batch_merge_lock: Mutex::default(),
        }
    }

    pub fn proofs(&self) -> ProofActions<'_> {
        ProofActions {
            goal_store: &self.goal_store,
            host: &self.host,
            logs: &self.logs,
            budget: &self.budget,
            filtered_copy: &self.filtered_copy,
            holdout: &self.holdout,
        }
    }

    pub fn turns(&self) -> TurnRunner<'_> {
        TurnRunner {
            goal_store: &self.goal_store,
            host: &self.host,
            logs: &self.logs,
            budget: &self.budget,
            agents: &self.agents,
            conversations: &self.conversations,
            holdout: &self.holdout,
            read_only_guard: &self.read_only_guard,
            batch_merge_lock: &self.batch_merge_lock,
        }
    }

    pub fn begin_session(&mut self, SessionStart { mode, settings }: SessionStart) -> Result<()> {
        let goal_store = &self.goal_store;
        let team = &self.agents.team;
        let budget = settings.budget();
        self.limits = limits(goal_store, team, &self.options);
        goal_store.state(|state| self.budget.start_session(state, mode, budget));

        let mut warnings = self.save_users_files()?;
        if mode == Mode::Infinite && self.options.budget.max_iterations.is_some() {
            warnings.push("--max-iterations does not bound --infinite. --max-steps and --max-cycles do.".into());
        }
        if budget.max_tokens.is_some()
            && let Some(agent) = all_agents(team).find(|agent| !agent.counts_tokens())
        {
            warnings.push(format!("The token budget cannot stop {}, which reports no tokens.", agent.name()));
        }

        goal_store.record(Event::SessionStarted {
            mode,
            settings,
            control_files: goal_store.control_files.snapshot(),
        })?;
        let agents: BTreeSet<String> =
            all_agents(team).map(|agent| format!("{}, billed to {}", agent.name(), agent.account())).collect();
        goal_store
            .state(|state| goal_store.progress.show_session_start(goal_store.id(), &Vec::from_iter(agents), state));
        for warning in &warnings {
            goal_store.progress.say(warning);
        }
        Ok(())
    }

    /// Saves the user's refs, git settings and ignored files, so that they can be put back. Returns the warnings.
    fn save_users_files(&self) -> Result<Vec<String>> {
        let workspace = &self.goal_store.workspace;
        // In a batch, other goals move their own branches meanwhile.
        let goal_branches = format!("refs/heads/{}", self.goal_store.goal.config.branch_prefix);
        let shared_refs = process::is_in_batch().then_some(goal_branches.as_str());
        workspace.backup.begin(&workspace.project, &workspace.tree.ignored(), shared_refs, &self.host.secrets)
    }
}

fn limits(goal_store: &GoalStore, team: &Team, options: &RunOptions) -> Limits {
    let execution = &goal_store.goal.config.execution;
    let iteration = goal_store.state(|state| state.iteration);
    let finished_cycles = goal_store.state(|state| state.cycles.started - u32::from(state.cycles.current.is_some()));
    let max_steps = if options.until_complete || options.is_infinite() {
        options.max_steps
    } else {
        options.max_steps.or(Some(execution.max_steps_per_session))
    };
    let max_cycles = match options.purpose {
        RunPurpose::Infinite { max_cycles } => max_cycles,
        _ => None,
    };
    Limits {
        first_iteration: iteration,
        last_iteration: max_steps.map(|steps| iteration.saturating_add(steps)),
        last_cycle: max_cycles.map(|cycles| finished_cycles.saturating_add(cycles)),
        jobs: options.jobs,
        escalations: team.escalation().len(),
        review: execution.review,
        commits: options.commit_target.is_some(),
        is_agentless: team.is_agentless(),
        has_unmerged_work: options.has_unmerged_work(),
    }
}
