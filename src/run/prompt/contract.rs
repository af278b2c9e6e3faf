//! What a prompt says of the contract.

use serde_json::{Value, json};

use super::Detail;
use crate::contract::PassedOver;
use crate::goal::{Companion, Goal};
use crate::text::clip;

const MOST_LISTED: usize = 300;

pub fn describe(goal: &Goal, detail: Detail, context: &mut Value) {
    // Intake reads the whole contract anew, and must not take its earlier lines for a person's.
    let afresh = goal.contract.needs_intake().then(|| goal.contract.before_intake().ok()).flatten();
    let contract = afresh.as_ref().unwrap_or(&goal.contract);
    let text = contract.human_text();
    context["contract"] = json!(if detail == Detail::Full { text } else { clip(&text, 8000) });
    context["docs"] = json!(goal.config.intake_docs);

    let is_given = |companion: &&Companion| detail == Detail::Full && companion.text.is_some();
    let (given, named): (Vec<_>, Vec<_>) = goal.specification.iter().partition(is_given);
    let named: Vec<&String> = named.iter().map(|companion| &companion.path).collect();
    context["task_list"] = json!(contract.is_task_list().then(|| goal.place.contract.to_string_lossy()));
    context["specification"] = json!({"given": given, "named": named});

    let mut unread: Vec<&PassedOver> = contract.unread().collect();
    unread.sort_by_key(|it| it.command.is_none());
    let line = |it: &&PassedOver| {
        let owner = if it.criteria.is_empty() { String::new() } else { format!(", for {}", it.criteria.join(", ")) };
        let state = if it.command.is_some() { "an unresolved command" } else { "passed over" };
        format!("line {} ({state}{owner}): {}\n", it.line, it.excerpt(if it.command.is_some() { 400 } else { 120 }))
    };
    context["passed_over"] = json!(unread.iter().take(MOST_LISTED).map(line).collect::<String>());
    context["written_ids"] = json!(contract.criteria.iter().map(|criterion| &criterion.id).collect::<Vec<_>>());
    context["next_id"] = json!(contract.free_ids().next());
}
