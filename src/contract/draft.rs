//! The GOAL.md that `visidog init` writes.

use super::markdown::inline::{escape, escape_around_code, longest_backtick_run};
use crate::config::yaml;
use crate::ids::GoalId;
use crate::text::one_line;

/// A new GOAL.md. `objective` reads back from it exactly, and nothing in it can become a criterion or a command.
pub fn draft(id: &GoalId, objective: &str) -> String {
    let is_plain_text = escape(objective) == objective && !objective.contains(':');
    let body = if is_plain_text {
        objective.to_owned()
    } else {
        let fence = "`".repeat(longest_backtick_run(objective).max(2) + 1);
        format!("{fence}text\n{objective}\n{fence}")
    };
    let first_line = objective.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or(objective);
    let title = escape_around_code(&one_line(first_line, 72));
    // The last placeholder is filled first, so that a value which contains `{{id}}` is left alone.
    include_str!("../../templates/GOAL.md")
        .replacen("{{objective}}", &body, 1)
        .replacen("{{title}}", &title, 1)
        .replacen("{{id}}", &yaml::format_scalar(id), 1)
}
