//! What a prompt says of the contract.

use serde_json::{Value, json};

use super::detail::Detail;
use crate::contract::PassedOver;
use crate::goal::{Goal, SpecDocument};
use crate::text::clip;

const PASSED_OVER_SHOWN: usize = 300;

pub fn add_variables(goal: &Goal, detail: Detail, variables: &mut Value) {
    // Intake reads the whole contract anew, and must not take its own earlier lines for the user's.
    let before_intake = if goal.contract.needs_intake() { goal.contract.before_intake().ok() } else { None };
    let contract = before_intake.as_ref().unwrap_or(&goal.contract);
    let text = contract.user_text();
    variables["contract"] = json!(if detail == Detail::Full { text } else { clip(&text, 8000) });
    variables["docs"] = json!(goal.config.intake_docs);

    let is_given = |document: &&SpecDocument| detail == Detail::Full && document.text.is_some();
    let (given, named): (Vec<_>, Vec<_>) = goal.specification.iter().partition(is_given);
    let named: Vec<&String> = named.iter().map(|document| &document.path).collect();
    variables["task_list"] = json!(contract.is_task_list().then(|| goal.location.contract_path.to_string_lossy()));
    variables["specification"] = json!({"given": given, "named": named});

    // Unresolved commands come first, so that they are shown even if the list is cut.
    let mut unread: Vec<&PassedOver> = contract.awaiting_intake().collect();
    unread.sort_by_key(|part| part.command.is_none());
    let passed_over: String = unread.into_iter().take(PASSED_OVER_SHOWN).map(describe_passed_over).collect();
    variables["passed_over"] = json!(passed_over);
    variables["written_ids"] = json!(contract.criteria.iter().map(|criterion| &criterion.id).collect::<Vec<_>>());
    variables["next_id"] = json!(contract.free_ids().next());
}

fn describe_passed_over(part: &PassedOver) -> String {
    let owner = if part.criteria.is_empty() { String::new() } else { format!(", for {}", part.criteria.join(", ")) };
    if part.command.is_some() {
        format!("line {} (an unresolved command{owner}): {}\n", part.line, part.excerpt(400))
    } else {
        format!("line {} (passed over{owner}): {}\n", part.line, part.excerpt(120))
    }
}
