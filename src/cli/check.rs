//! `check`: shows how the contract and the config were read, and which agents a run would use.

use anyhow::Result;
use clap::Args;
use serde_json::{Map, Value, json};

use super::context::{CommandContext, GoalArg};
use super::error::{CommandError, SUCCESS};
use crate::agent::Team;
use crate::config::{Budget, Config, Role};
use crate::contract::{self, Contract, PassedOver, Phase};
use crate::goal::{self, Goal};
use crate::process::Sandbox;
use crate::proof::ResolvedCriterion;
use crate::report::{HeldFiles, describe_budget, prerequisites};
use crate::run;
use crate::text::{self, one_line};
use crate::workspace::access;

#[derive(Args)]
pub struct CheckArgs {
    #[command(flatten)]
    goal_arg: GoalArg,
    /// Check with this agent instead of the config's, as `run --agent` would
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Check with this model for every role, as `run --model` would
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
}

/// All that `check` found.
struct CheckedGoal {
    goal: Goal,
    plan: Vec<Phase>,
    team: Team,
    budget: Budget,
    warnings: Vec<String>,
    /// Why a run would refuse the contract. The reading is shown even then, as it explains the refusal.
    refusal: Option<CommandError>,
}

impl CheckArgs {
    pub fn execute(&self, context: &CommandContext) -> Result<u8> {
        let checked = self.check(context)?;
        context.format.show(|| checked.to_json(), || checked.to_text());
        let Some(refusal) = &checked.refusal else { return Ok(SUCCESS) };
        refusal.print_to_stderr();
        Ok(refusal.exit_code())
    }

    fn check(&self, context: &CommandContext) -> Result<CheckedGoal> {
        let project = &context.project;
        let location = context.find_goal(&self.goal_arg)?;
        let config = Config::load(&project.dir)?;
        let contract = Contract::read(&project.dir, &location.contract_path)?;
        let goal = Goal::unchecked(project, location, config, contract);
        let plan = contract::read_plan(&goal.location, &goal.contract)?;
        let team = Team::from_config(&goal.config.agents, self.agent.as_deref(), self.model.as_deref())?;
        let budget = goal.written_budget().or(Budget::DEFAULT);
        run::check_cost_budget(&team, budget.max_cost_usd)?;
        let state = goal::read_journal(project, &goal.location)?.state;
        let warnings = prerequisites::warnings(&goal, &plan, state.settings.flag_budget.or(budget), state.iteration);
        let refusal = validate(&goal, &team).err().map(|error| CommandError::new(&error, &context.invocation));
        Ok(CheckedGoal { goal, plan, team, budget, warnings, refusal })
    }
}

fn validate(goal: &Goal, team: &Team) -> Result<()> {
    goal.contract.validate(&goal.config)?;
    if team.is_agentless() || team.why_incomplete().is_some() {
        goal.contract.validate_without_intake(&goal.config)?;
    }
    Ok(())
}

impl CheckedGoal {
    fn to_json(&self) -> Value {
        let goal = &self.goal;
        let resolved = &goal.resolved;
        let checks = resolved.checks.iter().map(|check| {
            let command = resolved.proof(&check.proof).map(|info| &info.command);
            json!({"name": check.name, "required": check.required, "command": command})
        });
        let readings =
            goal.contract.line_meanings.iter().map(|reading| json!({"line": reading.line, "meaning": reading.meaning}));
        let (unresolved, passed_over): (Vec<_>, Vec<_>) =
            goal.contract.awaiting_intake().partition(|unread| unread.command.is_some());
        let sandbox = if goal.config.sandbox.enabled { Sandbox::mechanism() } else { None };
        let mut json = json!({
            "goal_id": goal.location.id,
            "path": goal.location.contract_path.to_string_lossy(),
            "title": resolved.title,
            "config": goal.config.path,
            "criteria": resolved.criteria.iter().map(|criterion| criterion_json(goal, criterion)).collect::<Value>(),
            "checks": checks.collect::<Value>(),
            "readings": readings.collect::<Value>(),
            "unresolved": unresolved.into_iter().map(unread_json).collect::<Value>(),
            "passed_over": passed_over.into_iter().map(unread_json).collect::<Value>(),
            "needs_intake": resolved.awaits_intake(),
            "specification": goal.specification.iter().map(|document| document.path.as_str()).collect::<Value>(),
            "may_edit": goal.contract.may_edit,
            "held": HeldFiles::of(goal).to_json(),
            "phases": self.plan,
            "budget": self.budget,
            "agents": agents_json(&self.team),
            "agent_problem": self.team.why_incomplete(),
            "sandbox": sandbox,
            "keys_without_effect": goal.config.keys_without_effect,
            "warnings": self.warnings,
        });
        if let Some(refusal) = &self.refusal {
            let report = refusal.to_report();
            json["error"] = json!(report.error);
            json["next"] = json!(report.next);
            json["exit_code"] = json!(report.exit_code);
        }
        json
    }

    fn to_text(&self) -> String {
        let config = &self.goal.config;
        let mut lines = contract_lines(&self.goal);
        lines.extend(self.plan.iter().map(phase_line));
        lines.extend(config_lines(config));
        lines.extend(HeldFiles::of(&self.goal).lines());
        lines.extend(agent_lines(&self.team));
        lines.push(format!("Budget: {}", describe_budget(self.budget)));
        lines.push(format!("Sandbox: {}", access::describe(&config.sandbox)));
        for warning in &self.warnings {
            lines.push(format!("Warning: {}", one_line(warning, 400)));
        }
        lines.join("\n") + "\n"
    }
}

fn criterion_json(goal: &Goal, criterion: &ResolvedCriterion) -> Value {
    let kind = if !criterion.is_judged {
        "proved"
    } else if goal.contract.awaiting_intake().any(|unread| unread.criteria.contains(&criterion.id)) {
        "unresolved"
    } else {
        "judged"
    };
    let mut proofs = Vec::new();
    for info in criterion.proofs.iter().filter_map(|proof| goal.resolved.proof(proof)) {
        let mut proof = json!({"command": info.command, "expected": info.expected});
        if let Some(items) = &info.list_command {
            proof["items"] = json!(items);
        }
        proofs.push(proof);
    }
    json!({"id": criterion.id, "text": criterion.text, "kind": kind, "proofs": proofs})
}

fn unread_json(unread: &PassedOver) -> Value {
    json!({
        "line": unread.line,
        "text": unread.text,
        "why": unread.reason.to_string(),
        "command": unread.command,
        "criteria": unread.criteria,
    })
}

fn agents_json(team: &Team) -> Map<String, Value> {
    let mut by_role = Map::new();
    for role in Role::ALL {
        let agents = team.for_role(role).iter().map(|agent| json!({"name": agent.name(), "account": agent.account()}));
        by_role.insert(role.name().to_owned(), agents.collect());
    }
    by_role
}

fn contract_lines(goal: &Goal) -> Vec<String> {
    let resolved = &goal.resolved;
    let mut lines =
        vec![format!("Contract {}: {}", goal.location.contract_path.display(), one_line(&resolved.title, 100))];
    for reading in &goal.contract.line_meanings {
        lines.push(format!("  line {}: {}", reading.line, one_line(&reading.meaning, 400)));
    }
    if resolved.criteria.is_empty() {
        lines.push(
            "  No criteria are written, so the agent's first turn (intake) will work them out from the text.".into(),
        );
    }
    if resolved.needs_intake {
        lines.push("  What was passed over or is unresolved is left to intake, which reads it before any work.".into());
    }
    if !goal.specification.is_empty() {
        let paths: Vec<&str> = goal.specification.iter().map(|document| document.path.as_str()).collect();
        lines.push(format!("  specification for the agents: {}", one_line(&text::list(&paths, 20), 1000)));
    }
    lines
}

fn phase_line(phase: &Phase) -> String {
    let steps = format!("{} of {} pending", phase.pending_steps().count(), text::count(phase.steps.len(), "step"));
    let criteria = if phase.criteria.is_empty() { "none".into() } else { phase.criteria.join(", ") };
    format!("  phase {}: {} ({steps}; criteria: {criteria})", phase.number, one_line(&phase.name, 100))
}

fn config_lines(config: &Config) -> Vec<String> {
    let mut lines = vec![match &config.path {
        Some(path) => format!("Config {}", path.display()),
        None => "Config: none, so the defaults apply".into(),
    }];
    if let Some(setup) = &config.setup {
        lines.push(format!("  setup: {}", one_line(setup, 200)));
    }
    for check in &config.checks {
        let rule = if check.required { "required" } else { "may not go from green to red" };
        let fix = check.fix.as_ref().map(|fix| format!("; fix: {}", one_line(fix, 200))).unwrap_or_default();
        lines.push(format!("  check {}: {} ({rule}{fix})", check.name, one_line(&check.command, 200)));
    }
    if !config.keys_without_effect.is_empty() {
        lines.push(format!("  accepted, with no effect: {}", config.keys_without_effect.join(", ")));
    }
    lines
}

fn agent_lines(team: &Team) -> Vec<String> {
    if team.is_agentless() {
        return vec!["Agent: none, so fixers and proofs are the whole run".into()];
    }
    if let Some(problem) = team.why_incomplete() {
        return vec![format!("Agent: {problem}")];
    }
    let workers = describe_agents(team, Role::Worker);
    if Role::ALL.into_iter().all(|role| describe_agents(team, role) == workers) {
        return vec![format!("Agent: {workers}")];
    }
    Role::ALL.map(|role| format!("Agent for {}: {}", role.name(), describe_agents(team, role))).into()
}

/// A role's agents in their fallback order, each with the account that pays for it.
fn describe_agents(team: &Team, role: Role) -> String {
    let agents = team.for_role(role).iter().map(|agent| format!("{}, billed to {}", agent.name(), agent.account()));
    agents.collect::<Vec<_>>().join("; then ")
}
