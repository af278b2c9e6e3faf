//! Reads intake's reply.

use serde::Deserialize;

use super::{answer, lines};
use crate::journal::Intake;
use crate::text::one_line;

const MOST_CRITERIA: usize = 30;

/// `gated`: some proof decides COMPLETE even if intake picks none. `with_tests`: the checks that run tests.
pub fn intake(prompt: &str, reply: &str, checks: &[&str], with_tests: &[&str], gated: bool) -> Result<Intake, String> {
    #[derive(Deserialize)]
    struct Said {
        criteria: Vec<Drawn>,
        may_edit: Option<Vec<String>>,
    }
    #[derive(Deserialize)]
    struct Drawn {
        text: String,
        check: Option<String>,
        new_tests: Option<bool>,
    }
    let said: Said = answer(prompt, reply)?;
    let mut criteria = Vec::new();
    let mut with_new_tests = Vec::new();
    for Drawn { text, check, new_tests } in said.criteria {
        let mut check =
            check.map(|name| name.trim().trim_start_matches("verify.").to_owned()).filter(|name| !name.is_empty());
        if let Some(unknown) = check.as_ref().filter(|name| !checks.contains(&name.as_str())) {
            return Err(format!(
                "`{}` is not a configured check. `check` must be one of: {}; or leave it out.",
                one_line(unknown, 60),
                checks.join(", ")
            ));
        }
        if new_tests == Some(true) {
            check = check.or(with_tests.first().map(|name| (*name).to_owned()));
            // Where no test runner is seen, no test can be demanded.
            if check.as_ref().is_some_and(|name| with_tests.contains(&name.as_str())) {
                with_new_tests.push(criteria.len());
            }
        }
        criteria.push((one_line(&text, 500), check));
    }
    if !(1..=MOST_CRITERIA).contains(&criteria.len()) || criteria.iter().any(|(text, _)| text.is_empty()) {
        return Err(format!("give 1 to {MOST_CRITERIA} criteria, each with a text."));
    }
    if !gated && criteria.iter().all(|(_, check)| check.is_none()) {
        return Err(format!(
            "no command would prove this goal. At least one criterion must name a check: {}.",
            checks.join(", ")
        ));
    }
    Ok(Intake { criteria, with_new_tests, phases: Vec::new(), suggested_may_edit: lines(said.may_edit, 10, 200) })
}
