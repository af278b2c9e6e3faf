//! What a prompt says of a batch of the work list.

use serde_json::{Value, json};

use super::detail::Detail;
use crate::journal::{Item, State};
use crate::text::clip;

/// The items that are tried again share this many characters for their errors.
const ERRORS_LENGTH: usize = 12_000;

/// Returns null if the turn is not for the list.
pub fn describe(state: &State, names: &[String], detail: Detail) -> Value {
    let Some(info) = state.goal.work_list() else { return Value::Null };
    if names.is_empty() {
        return Value::Null;
    }
    let (tried, untried): (Vec<&Item>, Vec<&Item>) =
        names.iter().filter_map(|name| state.work_list.get(name)).partition(|item| item.tries > 0);
    let error_length = detail.limit(ERRORS_LENGTH, ERRORS_LENGTH / 6) / tried.len().max(1);
    let describe_error = |item: &&Item| {
        let failure = item.failure.clone().unwrap_or_default();
        format!("{} ({})\n{}\n", item.name, failure.why, clip(&failure.output, error_length))
    };
    json!({
        "items": names.join("\n"),
        "count": names.len(),
        "command": info.command,
        "expected": info.expected,
        "progress": state.work_list.describe_progress(),
        "errors": tried.iter().map(describe_error).collect::<String>(),
        "example": untried.first().map(describe_error),
    })
}
