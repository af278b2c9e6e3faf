//! Reads intake's reply, and checks what it quotes against the contract.

use serde::Deserialize;

use super::json;
use crate::config::Budget;
use crate::contract::{self, Contract, PassOverReason, PassedOver, Quotation};
use crate::error::Explanation;
use crate::journal::{Intake, LineReading, QuotedCommand};
use crate::text::one_line;

/// Intake may give this many criteria, and one more for each part of the contract that was passed over.
const MAX_CRITERIA: usize = 30;

/// What intake's reply is checked against.
pub struct IntakeRules<'a> {
    /// The contract without anything that an earlier intake wrote into it.
    pub contract: &'a Contract,
    pub checks: &'a [&'a str],
    pub checks_with_tests: &'a [&'a str],
    /// Some proof must pass for COMPLETE even if intake picks none.
    pub has_required_proof: bool,
    pub budget: Budget,
}

#[derive(Deserialize)]
struct IntakeReply {
    criteria: Vec<ProposedCriterion>,
    budget: Option<Budget>,
    may_edit: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct ProposedCriterion {
    text: String,
    check: Option<String>,
    new_tests: Option<bool>,
    command: Option<String>,
    condition: Option<String>,
    folder: Option<String>,
    /// The line of the contract that it comes from. This is only shown to the user, so any value will do.
    line: Option<serde_json::Value>,
}

pub fn intake(prompt: &str, reply: &str, rules: &IntakeRules) -> Result<Intake, String> {
    let reply: IntakeReply = json::parse_reply(prompt, reply)?;
    let contract = rules.contract;
    let min = if contract.criteria.is_empty() { 1 } else { 0 };
    let max = MAX_CRITERIA + contract.passed_over.len();
    let lacks_a_text = reply.criteria.iter().any(|proposed| one_line(&proposed.text, 1).is_empty());
    if !(min..=max).contains(&reply.criteria.len()) || lacks_a_text {
        return Err(format!("give {min} to {max} criteria, each with a text."));
    }

    let unused = |part: &PassedOver| LineReading { line: part.line, text: part.excerpt(80), used_for: Vec::new() };
    let mut intake = Intake {
        extends_user_criteria: !contract.criteria.is_empty(),
        budget: contract.tighter_limits(reply.budget.unwrap_or_default(), rules.budget)?,
        line_readings: contract.passed_over.iter().map(unused).collect(),
        suggested_may_edit: json::tidy_lines(reply.may_edit.unwrap_or_default(), 10, 200),
        ..Intake::default()
    };
    for proposed in &reply.criteria {
        add_criterion(&mut intake, proposed, rules)?;
    }
    for (answer, part) in intake.line_readings.iter_mut().zip(&contract.passed_over) {
        let is_quoted = |command: &&str| intake.quotes.iter().any(|quote| quote.command.contains(*command));
        if !answer.used_for.is_empty() && !part.commands().iter().all(is_quoted) {
            answer.used_for.push("in part; its other commands are not run".into());
        }
    }
    for limit in contract::budget_lines(intake.budget) {
        let number = limit.rsplit([' ', '$']).next().unwrap_or_default();
        mark_used(&mut intake, contract, &limit, |part| {
            part.reason == PassOverReason::Limit && part.text.contains(number)
        });
    }

    let names_a_check = intake.criteria.iter().any(|(_, check)| check.is_some());
    if !rules.has_required_proof && intake.quotes.is_empty() && !names_a_check {
        return Err(match rules.checks {
            [] => "no command would prove this goal. At least one criterion must quote one from the contract.".into(),
            checks => format!(
                "no command would prove this goal. At least one criterion must name a check: {}.",
                checks.join(", ")
            ),
        });
    }
    // If the criteria can't be written into the contract, intake should hear of it while it can still answer again.
    contract
        .with_intake(&intake.contract_criteria(), intake.budget)
        .map_err(|error| format!("{}.", Explanation::of(&error)))?;
    Ok(intake)
}

/// A criterion that the user wrote gains a proof only from its own unresolved command. Any other command becomes a new
/// criterion, or what was to be judged would pass on a command of intake's choosing.
fn add_criterion(intake: &mut Intake, proposed: &ProposedCriterion, rules: &IntakeRules) -> Result<(), String> {
    let contract = rules.contract;
    let text = one_line(&proposed.text, 500);
    let quoted = match proposed.command.as_deref() {
        Some(command) if !command.trim().is_empty() => Some(contract.check_quotation(&Quotation {
            command,
            condition: proposed.condition.as_deref().unwrap_or_default(),
            folder: proposed.folder.as_deref().unwrap_or_default(),
        })?),
        _ => None,
    };
    let mut check = configured_check(proposed, rules.checks)?;
    let mut needs_new_tests = false;
    if proposed.new_tests == Some(true) && (quoted.is_none() || check.is_some()) {
        check = check.or(rules.checks_with_tests.first().map(|name| (*name).to_owned()));
        // Where no test runner is seen, no test can be demanded.
        needs_new_tests = check.as_ref().is_some_and(|name| rules.checks_with_tests.contains(&name.as_str()));
    }
    let repeats_the_contract = match &quoted {
        Some(quoted) => quoted.is_already_a_proof,
        None => contract.criteria.iter().any(|written| written.text == text),
    };
    if repeats_the_contract && check.is_none() {
        return Ok(());
    }

    let ids = match &quoted {
        Some(quoted) if !quoted.resolves.is_empty() => quoted.resolves.clone(),
        _ => contract.free_ids().filter(|id| !intake.ids.contains(id)).take(1).collect(),
    };
    for id in ids {
        let is_new_id = contract.criteria.iter().all(|written| written.id != id);
        let is_duplicate = |earlier: &QuotedCommand| {
            let is_for_same_criterion = if is_new_id {
                intake.criteria[earlier.criterion].0 == text
            } else {
                intake.ids[earlier.criterion] == id
            };
            is_for_same_criterion
                && quoted
                    .as_ref()
                    .is_some_and(|new| new.command == earlier.command && new.condition == earlier.condition)
        };
        if intake.quotes.iter().any(is_duplicate) {
            continue;
        }
        mark_used(intake, contract, &id, |part| {
            proposed.line.as_ref().is_some_and(|line| *line == part.line)
                || quoted.as_ref().is_some_and(|quoted| part.is_source_of(&quoted.command))
        });
        let index = intake.criteria.len();
        if let Some(quoted) = &quoted {
            intake.quotes.push(QuotedCommand {
                criterion: index,
                command: quoted.command.clone(),
                condition: quoted.condition.clone(),
            });
        }
        if needs_new_tests {
            intake.with_new_tests.push(index);
        }
        intake.criteria.push((text.clone(), check.clone()));
        intake.ids.push(id);
    }
    Ok(())
}

fn configured_check(proposed: &ProposedCriterion, checks: &[&str]) -> Result<Option<String>, String> {
    match proposed.check.as_deref().unwrap_or_default().trim().trim_start_matches("verify.") {
        "" => Ok(None),
        name if checks.contains(&name) => Ok(Some(name.to_owned())),
        unknown => Err(format!(
            "`{}` is not a configured check. `check` must be one of: {}; or leave it out.",
            one_line(unknown, 60),
            checks.join(", ")
        )),
    }
}

/// Notes that the passed-over parts which `is_source` picks were used for `result`, a criterion's id or a limit.
fn mark_used(intake: &mut Intake, contract: &Contract, result: &str, is_source: impl Fn(&PassedOver) -> bool) {
    for (answer, part) in intake.line_readings.iter_mut().zip(&contract.passed_over) {
        if is_source(part) && !answer.used_for.iter().any(|earlier| earlier == result) {
            answer.used_for.push(result.to_owned());
        }
    }
}
