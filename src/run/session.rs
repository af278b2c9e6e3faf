//! One invocation of `run`, from checking what it was given to the last report.

use std::path::Path;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::agents::Agents;
use super::allowance::{Allowance, Halt};
use super::conversations::Conversations;
use super::driver::Runner;
use super::next::Limits;
use super::{
    GoalStore, Options, Purpose, WorkTreeLock, admit, guard, lanes, metrics, recover, rounds, snapshots, views,
};
use crate::agent::Team;
use crate::config::{self, Config, Globs};
use crate::error::{Explanation, UserError};
use crate::goal::Goal;
use crate::journal::{Cause, Ending, Event, Mode, Status, Terms};
use crate::logs::Logs;
use crate::process::{Denials, Host, Secrets, Stop, StopReason, deadline};
use crate::proof::{Interrupted, Proof};
use crate::workspace::{MachineChanges, Project, access, dotenv, scratch_start};

/// How often the lock file learns the time and tokens that a crash would otherwise lose.
const PULSE: Duration = Duration::from_millis(500);

/// An error means that nothing ran. Otherwise the goal's journal holds the ending.
pub fn run(tree_lock: &WorkTreeLock, goal: Goal, options: &Options, stop: &Stop) -> Result<GoalStore> {
    let deadline = options.deadline.and_then(deadline::set);
    let team = assemble(&goal.config, options)?;
    Globs::new(&options.may_edit).context("--may-edit")?;
    check_fit(&goal, &team, options)?;
    if team.is_none() || team.missing().is_some() || matches!(options.purpose, Purpose::Improve { .. }) {
        goal.without_intake().map(|unread| unread.iter().for_each(|line| tree_lock.progress.say(line)))?;
    }
    let mut goal_store = GoalStore::open(tree_lock, goal)?;
    if team.is_none() {
        goal_store.goal.outline.promote_checks();
    }
    let (earlier, holdout) =
        goal_store.state(|state| (state.terms.clone(), options.holdout.clone().or(state.terms.holdout.clone())));
    ensure!(
        holdout.is_some() || !earlier.has_holdout,
        UserError::new(
            "this run began with a holdout, which stays on each machine",
            "give it again with --holdout FILE"
        )
    );
    let holdout_file = holdout;
    let holdout = holdout_file
        .as_ref()
        .map(|file| holdout_proofs(&goal_store.goal.project, file))
        .transpose()?
        .unwrap_or_default();
    check_cost_budget(&team, options.budget.or(earlier.flags).or(goal_store.goal.written_budget()).max_cost_usd)?;

    let options = &rounds::begin(&goal_store, options)?;
    let Some((mode, terms)) = admit::admit(&goal_store, options)? else { return Ok(goal_store) };
    let mut host = host_in(Some(&goal_store.goal.project), &goal_store.goal.config, &team.key_variables(), stop);
    host.roster = Some(recover::roster(&goal_store.goal.project));
    std::fs::File::create(recover::roster(&goal_store.goal.project))?;
    let logs = Logs::open(&goal_store.goal.project.goal_state(&goal_store.goal.place.id));
    if let Some(sandbox) = &mut host.sandbox {
        // Prompts point to the whole output of a proof.
        sandbox.allow_reading([logs.path("")]);
        sandbox.protect(holdout_file.clone());
        sandbox.hide(holdout_file);
    }
    let allowance = Allowance::new(deadline);
    let limits = limits(&goal_store, &team, options);
    let conversations = Conversations::open(&goal_store.goal.project.goal_state(&goal_store.goal.place.id));
    let (bare_copy, disturbances) = Default::default();
    let mut runner = Runner {
        goal_store,
        agents: Agents::new(team),
        conversations,
        host,
        logs,
        options: options.clone(),
        limits,
        allowance,
        holdout,
        bare_copy,
        disturbances,
        copies: Default::default(),
        merging: Default::default(),
    };

    runner.begin(mode, terms)?;
    let ending = runner.with_pulse(tree_lock, Runner::drive).unwrap_or_else(|error| runner.ending_for(&error));
    runner.wind_up(ending).inspect_err(|_| {
        if stop.reason() == Some(StopReason::Asked) {
            tree_lock.note_stop();
        }
    })?;
    Ok(runner.goal_store)
}

pub fn assemble(config: &Config, options: &Options) -> Result<Team> {
    Team::assemble(&config.agents, options.agent.as_deref(), options.model.as_deref())
}

/// Its jobs are confined to the project that the command was given.
pub fn host_for(config: &Config, model_keys: &[String], stop: &Stop) -> Host {
    host_in(Project::current().ok().as_ref(), config, model_keys, stop)
}

fn host_in(project: Option<&Project>, config: &Config, model_keys: &[String], stop: &Stop) -> Host {
    let sandbox = project.and_then(|project| access::sandbox(project, &config.sandbox));
    Host {
        stop: stop.clone(),
        secrets: secrets(config, model_keys),
        roster: None,
        env: project.map(|project| access::environment(project, sandbox.as_ref())).unwrap_or_default(),
        sandbox,
        denials: Denials::default(),
        scratch_start: project.map(scratch_start).unwrap_or_default(),
    }
}

/// Those of the config's own agents, for what is written down outside a session too.
pub fn configured_secrets(config: &Config) -> Secrets {
    let keys = Team::assemble(&config.agents, None, None).map(|team| team.key_variables());
    secrets(config, &keys.unwrap_or_default())
}

fn secrets(config: &Config, model_keys: &[String]) -> Secrets {
    // Read once, before any turn: what an agent writes there later is its own invention, and no secret.
    static IN_FILES: LazyLock<Vec<(String, String)>> =
        LazyLock::new(|| Project::current().map(|project| dotenv::private_variables(&project)).unwrap_or_default());
    Secrets::from_environment(model_keys, config.webhook_env.as_slice(), &config.pass_env).with_variables(&IN_FILES)
}

pub fn holdout_proofs(project: &Project, file: &Path) -> Result<Vec<Proof>> {
    let checks = config::read_holdout(file)?;
    let inside = file.canonicalize().is_ok_and(|file| file.starts_with(&project.root));
    ensure!(
        !inside,
        UserError::new(
            format!("{}: a holdout inside the work tree is there for the agent to read", file.display()),
            format!("move it outside {}", project.root.display())
        )
    );
    Ok(checks.iter().map(|check| Proof::of_check(check, Default::default())).collect())
}

fn check_fit(goal: &Goal, team: &Team, options: &Options) -> Result<()> {
    crate::contract::read_plan(&goal.place, &goal.contract)?;
    ensure!(
        !(team.is_none() && matches!(options.purpose, Purpose::Improve { .. })),
        UserError::new("--infinite needs an agent, and it is set to none", "add --agent NAME")
    );
    Ok(())
}

pub fn check_cost_budget(team: &Team, budget: Option<f64>) -> Result<()> {
    let mut agents = Agents::all(team);
    if let Some((budget, agent)) = budget.zip(agents.find(|agent| !agent.knows_cost())) {
        bail!(UserError::new(
            format!("a cost budget of ${budget} cannot be enforced, because {} reports no cost", agent.name()),
            "add the model under `prices` in goal.config.yml, or use a budget of iterations, hours or tokens"
        ));
    }
    Ok(())
}

fn limits(goal_store: &GoalStore, team: &Team, options: &Options) -> Limits {
    let (execution, (iteration, cycles)) = (
        &goal_store.goal.config.execution,
        goal_store.state(|state| (state.iteration, state.infinite.cycles - u32::from(state.infinite.cycle.is_some()))),
    );
    let (infinite, max_cycles) =
        if let Purpose::Improve { max_cycles } = options.purpose { (true, max_cycles) } else { (false, None) };
    let steps = options.max_steps.or((!options.until_complete && !infinite).then_some(execution.max_steps_per_session));
    Limits {
        first_iteration: iteration,
        last_iteration: steps.map(|steps| iteration.saturating_add(steps)),
        last_cycle: max_cycles.map(|more| cycles.saturating_add(more)),
        jobs: options.jobs,
        escalations: team.escalation().len(),
        review: execution.review,
        commit: options.anchor.is_some(),
        agentless: team.is_none(),
        is_unmerged: options.is_unmerged(),
    }
}

impl Runner {
    pub(super) fn begin(&mut self, mode: Mode, terms: Terms) -> Result<()> {
        self.limits = limits(&self.goal_store, &self.agents.team, &self.options);
        self.goal_store.state(|state| self.allowance.open(state, mode, terms.budget()));
        let mut agents: Vec<String> = Agents::all(&self.agents.team)
            .map(|agent| format!("{}, billed to {}", agent.name(), agent.account()))
            .collect();
        agents.sort();
        agents.dedup();
        let warnings = self.save_what_is_the_persons()?;
        self.goal_store.record(Event::SessionStarted { mode, terms, sealed: self.goal_store.seal.snapshot() })?;
        self.goal_store.state(|state| self.goal_store.progress.opening(&self.goal_store.goal.place.id, &agents, state));
        warnings.iter().for_each(|warning| self.goal_store.progress.say(warning));
        if mode == Mode::Infinite && self.options.budget.max_iterations.is_some() {
            self.goal_store
                .progress
                .say("--max-iterations does not bound --infinite. --max-steps and --max-cycles do.");
        }
        let mut uncounted = Agents::all(&self.agents.team).filter(|agent| !agent.counts_tokens());
        if let Some(agent) =
            uncounted.next().filter(|_| self.goal_store.state(|state| state.terms.budget().max_tokens.is_some()))
        {
            self.goal_store
                .progress
                .say(&format!("The token budget cannot stop {}, which reports no tokens.", agent.name()));
        }
        Ok(())
    }

    fn save_what_is_the_persons(&self) -> Result<Vec<String>> {
        let workspace = &self.goal_store.workspace;
        let goal_branches = format!("refs/heads/{}", self.goal_store.goal.config.branch_prefix);
        let others = crate::process::is_in_batch().then_some(goal_branches.as_str());
        workspace.saved.begin(&workspace.project, &workspace.tree.ignored(), others, &self.host.secrets)
    }

    /// A person must hear of a machine that was changed, and of what the sandbox kept from the proofs.
    fn with_sandbox_news(&self, mut ending: Ending) -> Ending {
        let changes = MachineChanges::of(&self.goal_store.goal.project, &self.goal_store.goal.place.id);
        let paths = changes.list();
        if ending.cause == Cause::Verified && !paths.is_empty() {
            changes.clear();
            let reason = format!(
                "The proofs pass, but perhaps only on this machine: programs or packages outside the project changed during a turn, in {}.",
                crate::text::list(&paths, 5)
            );
            let options = [
                "Undo those changes, then `visidog resume --answer \"Declare what you need in the project\"`",
                "If the changes are yours, or the project declares them: `visidog resume`",
                "To let turns change those places, list them under `sandbox.writable`, then `visidog resume`",
            ];
            return Ending::blocked(Cause::NeedsHuman, reason, options.map(String::from).into());
        }
        if matches!(ending.status(), Status::Blocked | Status::Failed | Status::Continue) {
            for denial in self.host.denials.latest().iter().map(ToString::to_string) {
                if !ending.reason.contains(&denial) {
                    ending.reason += &format!(" {denial}");
                }
            }
        }
        ending
    }

    fn with_pulse<T>(&mut self, tree_lock: &WorkTreeLock, work: impl FnOnce(&mut Self) -> T) -> T {
        let project = self.goal_store.goal.project.clone();
        let id = self.goal_store.goal.place.id.clone();
        let meter = self.allowance.meter();
        let (alive, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while ended.recv_timeout(PULSE) == Err(mpsc::RecvTimeoutError::Timeout) {
                    let _ = tree_lock.announce(&project, &id, Some(meter.pulse()));
                }
            });
            let result = work(self);
            drop(alive);
            result
        })
    }

    /// Whatever broke the loop, the run ends with a status.
    fn ending_for(&self, error: &anyhow::Error) -> Ending {
        match (error.downcast_ref::<Halt>(), self.allowance.check(&self.host.stop)) {
            (Some(Halt(ending)), _) => ending.clone(),
            (None, Err(Halt(ending))) if error.is::<Interrupted>() || self.host.stop.reason().is_some() => ending,
            _ => Ending::blocked(
                Cause::Environment,
                self.host.secrets.redact(&Explanation::of(error).to_string()),
                Vec::new(),
            ),
        }
    }

    fn wind_up(&self, ending: Ending) -> Result<()> {
        let goal_store = &self.goal_store;
        let settled = lanes::merge_lanes(goal_store)
            .and_then(|()| guard::settle(goal_store))
            .and_then(|()| metrics::leave_best(goal_store, &ending));
        let suspended = goal_store
            .state(|state| state.suspended.clone())
            .filter(|_| !matches!(ending.cause, Cause::Verified | Cause::Review));
        let ending = suspended.unwrap_or_else(|| self.with_sandbox_news(ending));
        if goal_store.workspace.store.has_grown() && settled.is_ok() {
            // It only saves space, and the next session tries again.
            let _ = snapshots::prune(goal_store, &self.bare_copy);
        }
        if ending.cause != Cause::Verified {
            self.conversations.save();
        }
        // Left open, the session is recovered like a crash by the next run.
        settled.and_then(|()| views::close(goal_store, ending.clone())).map_err(|error| {
            let reason = format!("The run could not save its state: {error:#}. No finished work is lost.");
            Halt(Ending::blocked(Cause::Environment, reason, vec!["Free some disk space, then run again".into()]))
                .into()
        })
    }
}
