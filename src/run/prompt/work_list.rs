//! What a prompt says of a batch of the work list.

use serde_json::{Value, json};

use super::Detail;
use crate::journal::State;
use crate::text::clip;

/// In characters, for the errors of all the items that are tried again.
const ROOM_FOR_ERRORS: usize = 12_000;

/// Null if the turn is not for the list.
pub fn describe(state: &State, names: &[String], detail: Detail) -> Value {
    let Some(label) = state.outline.work_list().filter(|_| !names.is_empty()) else { return Value::Null };
    let items = || names.iter().filter_map(|name| state.list.get(name));
    let again: Vec<_> = items().filter(|item| item.tries > 0).collect();
    let room = if detail == Detail::Full { ROOM_FOR_ERRORS } else { ROOM_FOR_ERRORS / 6 } / again.len().max(1);
    let error = |item: &crate::journal::Item| {
        let failure = item.failure.clone().unwrap_or_default();
        format!("{} ({})\n{}\n", item.name, failure.why, clip(&failure.output, room))
    };
    json!({
        "items": names.join("\n"),
        "count": names.len(),
        "command": label.command,
        "expected": label.expected,
        "progress": state.list.progress(),
        "errors": again.into_iter().map(error).collect::<String>(),
        "example": items().find(|item| item.tries == 0).map(error),
    })
}
