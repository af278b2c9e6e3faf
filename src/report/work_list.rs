//! Reports a work list's progress, with its parked items grouped by their error.

use serde::{Deserialize, Serialize};

use crate::journal::{Item, ItemState, State};
use crate::proof::excerpt;
use crate::text::{count, list, one_line};

const GROUPS_SHOWN: usize = 10;

/// `items` in `status --json`.
#[derive(Serialize, Deserialize)]
pub struct WorkListJson {
    total: usize,
    done: usize,
    parked: Vec<String>,
    errors: Vec<ErrorGroup>,
}

/// The parked items that failed in the same way.
#[derive(Serialize, Deserialize)]
struct ErrorGroup {
    error: String,
    items: Vec<String>,
    #[serde(skip)]
    signature: String,
}

/// `None` if the goal has no work list.
pub fn to_json(state: &State) -> Option<WorkListJson> {
    state.goal.work_list()?;
    Some(WorkListJson {
        total: state.work_list.items.len(),
        done: state.work_list.with_state(ItemState::Done).count(),
        parked: state.work_list.with_state(ItemState::Parked).map(|item| item.name.clone()).collect(),
        errors: group_parked(state),
    })
}

/// One line for each error that got items parked.
pub fn describe_parked(state: &State) -> Vec<String> {
    let groups = group_parked(state);
    let mut lines = Vec::new();
    for group in groups.iter().take(GROUPS_SHOWN) {
        let names = one_line(&list(&group.items, 5), 400);
        let error = if let [only] = &group.items[..] {
            one_line(&group.error.replace("ITEM", only), 800)
        } else {
            group.error.clone()
        };
        lines.push(format!("{} parked ({names}): {error}", count(group.items.len(), "item")));
    }
    let omitted = groups.len().saturating_sub(GROUPS_SHOWN);
    if omitted > 0 {
        lines.push(format!("And {}: see `visidog status --json`.", count(omitted, "further error")));
    }
    lines
}

/// The largest group comes first.
fn group_parked(state: &State) -> Vec<ErrorGroup> {
    let mut groups: Vec<ErrorGroup> = Vec::new();
    for item in state.work_list.with_state(ItemState::Parked) {
        let error = error_of(item);
        let signature = excerpt::signature(&error);
        match groups.iter_mut().find(|group| group.signature == signature) {
            Some(group) => group.items.push(item.name.clone()),
            None => groups.push(ErrorGroup { error, items: vec![item.name.clone()], signature }),
        }
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.items.len()));
    groups
}

/// An item's error with `ITEM` in place of its name, so that the same error reads the same for every item.
fn error_of(item: &Item) -> String {
    let failure = item.failure.clone().unwrap_or_default();
    let output = excerpt::headline(&failure.output).replace(&item.name, "ITEM");
    let error = if output.trim().is_empty() { failure.why.replace(&item.name, "ITEM") } else { output };
    match &item.question {
        Some(question) => one_line(&format!("{}. The worker asks: {question}", error.trim_end_matches('.')), 600),
        None => one_line(&error, 300),
    }
}
