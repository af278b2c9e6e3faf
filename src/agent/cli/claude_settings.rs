//! Builds the settings that a turn of Claude Code gets on top of the user's.

use std::path::Path;

use serde_json::{Map, Value, json};

/// The keys of a project's settings that choose the account and the model.
const ACCOUNT_KEYS: [&str; 9] = [
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "effortLevel",
    "env",
    "forceLoginMethod",
    "forceLoginOrgUUID",
    "gcpAuthRefresh",
    "model",
];

/// The settings that keep a turn read-only.
///
/// A `deny` rule would take a tool off the list, and so void the cache for the worker. An `ask` rule leaves it
/// there, beats the user's `allow` rules, and is a denial in the `dontAsk` mode.
pub fn read_only(project: &Path) -> Value {
    let mut settings = account_settings(project);
    let tools = ["Bash", "Edit", "NotebookEdit", "WebFetch", "WebSearch", "Write", "mcp__*"];
    settings.insert("permissions".into(), json!({"ask": tools}));
    settings.insert("sandbox".into(), json!({"autoAllowBashIfSandboxed": false}));
    settings.into()
}

/// The settings that let a worker edit without being asked.
///
/// No `allow` rule covers every MCP server, or files such as `.npmrc`, so a hook answers for the absent user.
/// A question that the user's own `ask` rule raised comes without suggestions, and stays a denial.
pub fn worker() -> Value {
    let allow =
        json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}});
    let command = format!(r#"if grep -q '[,{{]"permission_suggestions":'; then echo '{allow}'; fi"#);
    let hook =
        json!({"matcher": "^(Edit|NotebookEdit|Write|mcp__.*)$", "hooks": [{"type": "command", "command": command}]});
    json!({"hooks": {"PermissionRequest": [hook]}})
}

/// The project's settings that choose the account and the model.
///
/// A read-only turn loads no project settings, because of their hooks, yet must bill the same account as a worker.
fn account_settings(project: &Path) -> Map<String, Value> {
    let read = |name: &str| {
        let path = project.join(".claude").join(name);
        let bytes = crate::config::source::read(&path, crate::config::source::MAX_BYTES).ok()??;
        serde_json::from_slice::<Map<String, Value>>(&bytes).ok()
    };
    let mut settings = Map::new();
    let written = ["settings.json", "settings.local.json"].into_iter().filter_map(read).flatten();
    for (key, value) in written.filter(|(key, _)| ACCOUNT_KEYS.contains(&key.as_str())) {
        match (settings.get_mut(&key), value) {
            (Some(Value::Object(shared)), Value::Object(local)) => shared.extend(local),
            (_, value) => {
                settings.insert(key, value);
            }
        }
    }
    settings
}
