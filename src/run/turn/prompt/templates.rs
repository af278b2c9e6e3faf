//! The embedded prompt templates, and their `data` filter.

use std::sync::LazyLock;

use anyhow::Result;
use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::Value;

use crate::config::Role;
use crate::text;

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = text::templates();
    templates.add_filter("data", |text: &str| fence_as_data(text));
    templates.set_loader(|name| -> Result<Option<String>, _> {
        let source = match name {
            "opening" => include_str!("../../../../templates/prompts/opening.md"),
            "run-state" => include_str!("../../../../templates/prompts/run-state.md"),
            "plan-rules" => include_str!("../../../../templates/prompts/plan-rules.md"),
            "worker-rules" => include_str!("../../../../templates/prompts/worker-rules.md"),
            "intake" => include_str!("../../../../templates/prompts/intake.md"),
            "planner" => include_str!("../../../../templates/prompts/planner.md"),
            "phase-planner" => include_str!("../../../../templates/prompts/phase-planner.md"),
            "worker" => include_str!("../../../../templates/prompts/worker.md"),
            "verifier" => include_str!("../../../../templates/prompts/verifier.md"),
            _ => return Ok(None),
        };
        Ok(Some(source.into()))
    });
    templates
});

pub fn render(role: Role, variables: &Value) -> Result<String> {
    Ok(TEMPLATES.get_template(role.name())?.render(Serde(variables))?.trim_start().to_owned())
}

/// Fences text so that nothing in it can close the fence.
pub fn fence_as_data(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(3) + 1);
    format!("{fence}data\n{}\n{fence}", text.trim_end())
}
