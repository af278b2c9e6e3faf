//! Reads intake's reply, and holds what it quotes to the contract.

use serde::Deserialize;

use super::{answer, lines};
use crate::config::Budget;
use crate::contract::{self, Contract, PassedOver, Quotation, Reason};
use crate::journal::{Answer, Intake, Quote};
use crate::text::one_line;

/// Of its own, besides one for each thing that was passed over.
const MOST_CRITERIA: usize = 30;

/// What a reply is held to.
pub struct IntakeRules<'a> {
    /// Without any earlier reading.
    pub contract: &'a Contract,
    pub checks: &'a [&'a str],
    /// The checks that run tests.
    pub with_tests: &'a [&'a str],
    /// Some proof decides COMPLETE even if intake picks none.
    pub is_gated: bool,
    pub budget: Budget,
}

#[derive(Deserialize)]
struct Said {
    criteria: Vec<Entry>,
    budget: Option<Budget>,
    may_edit: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Entry {
    text: String,
    check: Option<String>,
    new_tests: Option<bool>,
    command: Option<String>,
    condition: Option<String>,
    folder: Option<String>,
    /// Of what was passed over. It is only shown, so any value will do.
    line: Option<serde_json::Value>,
}

pub fn intake(prompt: &str, reply: &str, rules: &IntakeRules) -> Result<Intake, String> {
    let said: Said = answer(prompt, reply)?;
    let contract = rules.contract;
    let least = usize::from(contract.criteria.is_empty());
    let most = MOST_CRITERIA + contract.passed_over.len();
    if !(least..=most).contains(&said.criteria.len()) || said.criteria.iter().any(|it| one_line(&it.text, 1).is_empty())
    {
        return Err(format!("give {least} to {most} criteria, each with a text."));
    }
    let mut intake = Intake {
        adds_to_written: !contract.criteria.is_empty(),
        budget: contract.tightened(said.budget.unwrap_or_default(), rules.budget)?,
        answers: contract
            .passed_over
            .iter()
            .map(|it| Answer { line: it.line, text: it.excerpt(80), used_for: vec![] })
            .collect(),
        suggested_may_edit: lines(said.may_edit, 10, 200),
        ..Intake::default()
    };
    for entry in &said.criteria {
        add(&mut intake, entry, rules)?;
    }
    for (answer, passed_over) in intake.answers.iter_mut().zip(&contract.passed_over) {
        let is_quoted = |step: &&str| intake.quotes.iter().any(|quote| quote.command.contains(*step));
        if !answer.used_for.is_empty() && !passed_over.commands().iter().all(is_quoted) {
            answer.used_for.push("in part; its other commands are not run".into());
        }
    }
    for limit in contract::budget_lines(intake.budget) {
        let number = limit.rsplit([' ', '$']).next().unwrap_or_default();
        let states_it = |it: &PassedOver| it.reason == Reason::Limit && it.text.contains(number);
        credit(&mut intake, contract, &limit, states_it);
    }
    if !rules.is_gated && intake.quotes.is_empty() && intake.criteria.iter().all(|(_, check)| check.is_none()) {
        return Err(match rules.checks {
            [] => "no command would prove this goal. At least one criterion must quote one from the contract.".into(),
            checks => format!(
                "no command would prove this goal. At least one criterion must name a check: {}.",
                checks.join(", ")
            ),
        });
    }
    contract.with_reading(&intake.drawn(), intake.budget).map_err(|error| format!("{error:#}."))?;
    Ok(intake)
}

/// A criterion that a person wrote gains a proof only from its own unresolved command. With any other, what was to be
/// judged would pass on a command of intake's choosing.
fn add(intake: &mut Intake, entry: &Entry, rules: &IntakeRules) -> Result<(), String> {
    let contract = rules.contract;
    let text = one_line(&entry.text, 500);
    let quote = |command| {
        let condition = entry.condition.as_deref().unwrap_or_default();
        contract.quote(&Quotation { command, condition, folder: entry.folder.as_deref().unwrap_or_default() })
    };
    let quoted = entry.command.as_deref().filter(|command| !command.trim().is_empty()).map(quote).transpose()?;
    let mut check = configured_check(entry, rules.checks)?;
    let mut needs_new_tests = false;
    if entry.new_tests == Some(true) && (quoted.is_none() || check.is_some()) {
        check = check.or(rules.with_tests.first().map(|name| (*name).to_owned()));
        // Where no test runner is seen, no test can be demanded.
        needs_new_tests = check.as_ref().is_some_and(|name| rules.with_tests.contains(&name.as_str()));
    }
    let is_repeated = match &quoted {
        Some(quoted) => quoted.is_known,
        None => contract.criteria.iter().any(|written| written.text == text),
    };
    if is_repeated && check.is_none() {
        return Ok(());
    }
    let ids = match quoted.as_ref().filter(|quoted| !quoted.resolves.is_empty()) {
        Some(quoted) => quoted.resolves.clone(),
        None => contract.free_ids().filter(|id| !intake.ids.contains(id)).take(1).collect(),
    };
    for id in ids {
        let is_the_same = |quote: &Quote| {
            quoted.as_ref().is_some_and(|it| it.command == quote.command && it.condition == quote.condition)
        };
        let is_new_id = contract.criteria.iter().all(|written| written.id != id);
        let has_its_text = |quote: &&Quote| {
            if is_new_id { intake.criteria[quote.criterion].0 == text } else { intake.ids[quote.criterion] == id }
        };
        if intake.quotes.iter().filter(has_its_text).any(is_the_same) {
            continue;
        }
        let criterion = intake.criteria.len();
        let is_its_line = |it: &PassedOver| entry.line.as_ref().is_some_and(|line| *line == it.line);
        credit(intake, contract, &id, |it| {
            is_its_line(it) || quoted.as_ref().is_some_and(|quoted| it.holds(&quoted.command))
        });
        if let Some(quoted) = &quoted {
            intake.quotes.push(Quote {
                criterion,
                command: quoted.command.clone(),
                condition: quoted.condition.clone(),
            });
        }
        if needs_new_tests {
            intake.with_new_tests.push(criterion);
        }
        intake.criteria.push((text.clone(), check.clone()));
        intake.ids.push(id);
    }
    Ok(())
}

fn configured_check(entry: &Entry, checks: &[&str]) -> Result<Option<String>, String> {
    match entry.check.as_deref().unwrap_or_default().trim().trim_start_matches("verify.") {
        "" => Ok(None),
        name if checks.contains(&name) => Ok(Some(name.to_owned())),
        unknown => Err(format!(
            "`{}` is not a configured check. `check` must be one of: {}; or leave it out.",
            one_line(unknown, 60),
            checks.join(", ")
        )),
    }
}

/// Notes that `result` came of what `is_source` picks among the things that were passed over.
fn credit(intake: &mut Intake, contract: &Contract, result: &str, is_source: impl Fn(&PassedOver) -> bool) {
    for (answer, passed_over) in intake.answers.iter_mut().zip(&contract.passed_over) {
        if is_source(passed_over) && !answer.used_for.iter().any(|known| known == result) {
            answer.used_for.push(result.to_owned());
        }
    }
}
