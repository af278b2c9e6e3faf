//! `check`: how the contract and config were read, and who would be paid.

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::Which;
use crate::agent::Team;
use crate::config::{Budget, Config, Role};
use crate::contract::{self, Contract, PassedOver, Phase};
use crate::error::Explanation;
use crate::goal::{self, Goal};
use crate::ids::ProofId;
use crate::process::Sandbox;
use crate::proof::Claim;
use crate::report::{HeldFiles, needs};
use crate::text::{self, one_line};
use crate::workspace::{Project, access};

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    which: Which,
    /// As for `run`
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// As for `run`
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
}

impl Check {
    pub fn execute(&self, project: &Project, json: bool) -> Result<u8> {
        let place = goal::find(project, self.which.goal.as_deref())?;
        let config = Config::load(&project.dir)?;
        let contract = Contract::read(&project.dir, &place.contract)?;
        let goal = Goal::unchecked(project, place, config, contract);
        let plan = contract::read_plan(&goal.place, &goal.contract)?;
        let team = Team::assemble(&goal.config.agents, self.agent.as_deref(), self.model.as_deref())?;
        let budget = goal.written_budget().or(Budget::DEFAULT);
        crate::run::check_cost_budget(&team, budget.max_cost_usd)?;
        let state = goal::read_journal(project, &goal.place)?.state;
        let warnings = needs::warnings(&goal, &plan, state.terms.flags.or(budget), state.iteration);
        // A contract that is refused is still shown, as the reading is what explains the refusal.
        let mut accepted = goal.contract.validate(&goal.config);
        if team.is_none() || team.missing().is_some() {
            accepted = accepted.and_then(|()| goal.contract.validate_without_intake(&goal.config));
        }
        let as_json = || {
            let mut document = document(&goal, &plan, &team, budget);
            document["warnings"] = json!(warnings);
            if let Err(refusal) = &accepted {
                let Explanation { cause, hint } = Explanation::of(refusal);
                document["error"] = json!(cause);
                document["next"] = json!(hint);
                document["exit_code"] = json!(super::BAD_INPUT);
            }
            document
        };
        let warned = warnings.iter().map(|warning| format!("Warning: {}\n", one_line(warning, 400)));
        let code = super::show(json, as_json, || in_words(&goal, &plan, &team, budget) + &warned.collect::<String>());
        Ok(accepted.map_or_else(|refusal| super::fail(&refusal, false, false), |()| code))
    }
}

fn document(goal: &Goal, plan: &[Phase], team: &Team, budget: Budget) -> Value {
    let outline = &goal.outline;
    let proofs = |ids: &[ProofId]| {
        ids.iter()
            .filter_map(|id| outline.label(id))
            .map(|label| {
                let mut proof = json!({"command": label.command, "expected": label.expected});
                label.items.iter().for_each(|items| proof["items"] = json!(items));
                proof
            })
            .collect::<Value>()
    };
    let agents = |role: Role| {
        team.for_role(role)
            .iter()
            .map(|agent| json!({"name": agent.name(), "account": agent.account()}))
            .collect::<Value>()
    };
    let kind = |claim: &Claim| match claim.judged {
        true if goal.contract.unread().any(|it| it.criteria.contains(&claim.id)) => "unresolved",
        true => "judged",
        false => "proved",
    };
    let unread = |is_listed: fn(&PassedOver) -> bool| {
        let describe = |it: &PassedOver| json!({"line": it.line, "text": it.text, "why": it.reason.to_string(), "command": it.command, "criteria": it.criteria});
        goal.contract.unread().filter(|it| is_listed(it)).map(describe).collect::<Value>()
    };
    json!({
        "goal_id": goal.place.id,
        "path": goal.place.contract,
        "title": outline.title,
        "config": goal.config.path,
        "criteria": outline.criteria.iter().map(|claim| json!({"id": claim.id, "text": claim.text, "kind": kind(claim), "proofs": proofs(&claim.proofs)})).collect::<Value>(),
        "checks": outline.checks.iter().map(|check| json!({"name": check.name, "required": check.required, "command": outline.label(&check.proof).map(|label| &label.command)})).collect::<Value>(),
        "readings": goal.contract.readings.iter().map(|reading| json!({"line": reading.line, "meaning": reading.meaning})).collect::<Value>(),
        "unresolved": unread(|it| it.command.is_some()),
        "passed_over": unread(|it| it.command.is_none()),
        "needs_intake": outline.awaits_intake(),
        "specification": goal.specification.iter().map(|companion| json!(companion.path)).collect::<Value>(),
        "may_edit": goal.contract.may_edit,
        "held": HeldFiles::of(goal).json(),
        "phases": plan,
        "budget": budget,
        "agents": Role::ALL.into_iter().map(|role| (role.name().to_owned(), agents(role))).collect::<serde_json::Map<_, _>>(),
        "agent_problem": team.missing(),
        "sandbox": Sandbox::mechanism().filter(|_| goal.config.sandbox.enabled),
        "keys_without_effect": goal.config.inert_keys,
    })
}

fn in_words(goal: &Goal, plan: &[Phase], team: &Team, budget: Budget) -> String {
    let config = &goal.config;
    let outline = &goal.outline;
    let mut lines = vec![format!("Contract {}: {}", goal.place.contract.display(), one_line(&outline.title, 100))];
    lines.extend(
        goal.contract
            .readings
            .iter()
            .map(|reading| format!("  line {}: {}", reading.line, one_line(&reading.meaning, 400))),
    );
    lines.extend(
        outline
            .criteria
            .is_empty()
            .then(|| "  No criteria are written, so intake will draw them from the text.".to_owned()),
    );
    if outline.needs_intake {
        lines.push(
            "  What was passed over or is unresolved is left to intake, which reads it before any work.".to_owned(),
        );
    }
    let specification: Vec<&str> = goal.specification.iter().map(|companion| companion.path.as_str()).collect();
    if !specification.is_empty() {
        lines.push(format!("  specification for the agents: {}", one_line(&text::list(&specification, 20), 1000)));
    }
    for phase in plan {
        let steps = format!("{} of {} pending", phase.pending().count(), text::count(phase.steps.len(), "step"));
        lines.push(format!(
            "  phase {}: {} ({steps}; criteria: {})",
            phase.number,
            one_line(&phase.name, 100),
            if phase.criteria.is_empty() { "none".into() } else { phase.criteria.join(", ") }
        ));
    }

    lines.push(
        config
            .path
            .as_ref()
            .map_or("Config: none, so the defaults apply".into(), |path| format!("Config {}", path.display())),
    );
    lines.extend(config.setup.iter().map(|setup| format!("  setup: {}", one_line(setup, 200))));
    for check in &config.checks {
        let fix = check.fix.as_ref().map(|fix| format!("; fix: {}", one_line(fix, 200))).unwrap_or_default();
        lines.push(format!(
            "  check {}: {} ({}{fix})",
            check.name,
            one_line(&check.command, 200),
            if check.required { "required" } else { "may not go from green to red" }
        ));
    }
    lines.extend(
        (!config.inert_keys.is_empty())
            .then(|| format!("  accepted, with no effect: {}", config.inert_keys.join(", "))),
    );

    lines.extend(HeldFiles::of(goal).lines());

    let players = |role: Role| {
        team.for_role(role)
            .iter()
            .map(|agent| format!("{}, billed to {}", agent.name(), agent.account()))
            .collect::<Vec<_>>()
            .join("; then ")
    };
    match team.missing() {
        _ if team.is_none() => lines.push("Agent: none, so fixers and proofs are the whole run".into()),
        Some(problem) => lines.push(format!("Agent: {problem}")),
        None if Role::ALL.into_iter().all(|role| players(role) == players(Role::Worker)) => {
            lines.push(format!("Agent: {}", players(Role::Worker)))
        }
        None => lines.extend(Role::ALL.map(|role| format!("Agent for {}: {}", role.name(), players(role)))),
    }
    lines.push(format!("Budget: {}", crate::report::budgets(budget)));
    lines.push(format!("Sandbox: {}", access::describe(&config.sandbox)));
    lines.join("\n") + "\n"
}
