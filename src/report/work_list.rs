//! A work list's progress, and its parked items by their error.

use serde_json::{Value, json};

use crate::journal::{Item, ItemState, State};
use crate::proof::excerpt;
use crate::text::{count, list, one_line};

const GROUPS_SHOWN: usize = 10;

pub struct Group<'a> {
    pub error: String,
    pub items: Vec<&'a str>,
}

/// The largest group comes first.
pub fn parked(state: &State) -> Vec<Group<'_>> {
    let mut groups: Vec<(String, Group)> = Vec::new();
    for item in state.list.with_state(ItemState::Parked) {
        let error = error_of(item);
        let signature = excerpt::signature(&error);
        match groups.iter_mut().find(|(known, _)| *known == signature) {
            Some((_, group)) => group.items.push(&item.name),
            None => groups.push((signature, Group { error, items: vec![&item.name] })),
        }
    }
    groups.sort_by_key(|(_, group)| std::cmp::Reverse(group.items.len()));
    groups.into_iter().map(|(_, group)| group).collect()
}

/// Without the item's own name, so that the same error reads the same for each.
fn error_of(item: &Item) -> String {
    let failure = item.failure.clone().unwrap_or_default();
    let output = excerpt::headline(&failure.output).replace(&item.name, "ITEM");
    let error = if output.trim().is_empty() { failure.why.replace(&item.name, "ITEM") } else { output };
    match &item.question {
        Some(question) => one_line(&format!("{error} The worker asks: {question}"), 600),
        None => one_line(&error, 300),
    }
}

/// One line for each error.
pub fn parked_in_words(state: &State) -> Vec<String> {
    let groups = parked(state);
    let line = |group: &Group| {
        format!(
            "{} parked ({}): {}",
            count(group.items.len(), "item"),
            one_line(&list(&group.items, 5), 400),
            group.error
        )
    };
    let more = groups.len().saturating_sub(GROUPS_SHOWN);
    let rest = (more > 0).then(|| format!("And {}: see `visidog status --json`.", count(more, "further error")));
    groups.iter().take(GROUPS_SHOWN).map(line).chain(rest).collect()
}

/// Null if the goal has no list.
pub fn json(state: &State) -> Value {
    if state.outline.work_list().is_none() {
        return Value::Null;
    }
    let names: Vec<&String> = state.list.with_state(ItemState::Parked).map(|item| &item.name).collect();
    let errors = parked(state).into_iter().map(|group| json!({"error": group.error, "items": group.items}));
    json!({
        "total": state.list.items.len(),
        "done": state.list.with_state(ItemState::Done).count(),
        "parked": names,
        "errors": errors.collect::<Value>(),
    })
}
