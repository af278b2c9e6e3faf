//! Tests configs as users write them, and the messages for those that cannot be read.

use std::path::Path;

use super::*;
use crate::error::Explanation;
use crate::file_io::write_atomically;

fn parse(text: &str) -> anyhow::Result<Config> {
    Config::parse(text.as_bytes(), Path::new("goal.config.yml"))
}

#[test]
fn every_key_reaches_the_config() {
    let config = parse(
        "agent: [{cli: claude, model: big, effort: low, args: [--max-turns, 3]}, codex]
escalate: {command: ./strong.sh, effort: max}
agents: {verifier: {api: openai, base_url: 'http://localhost:1/v1', api_key_env: KEY}, worker: {command: ./w.sh}}
models: {planning: wise, coding: quick, verify: strict}
prices: {quick: {input: 1, output: 2.5, cached: 0.1}}
setup: npm ci
verify:
  zeta: npm test
  alpha: {command: true, required: false, timeout_seconds: 5, fix, parallel: true, junit: out.xml}
budget: {max_iterations: 3, max_hours: 0.5, max_tokens: 2_000_000, max_cost_usd: null}
execution: {max_steps_per_session: 4, idle_timeout_seconds: 9, review: phase}
drift: {allowed_paths: src}
protect: ['*.lock']
sandbox: {writable: [/var/cache]}
pass_env: [NPM_TOKEN]
notify: {webhook_env: HOOK}
",
    )
    .unwrap();
    let claude = CliAgent {
        cli: Cli::Claude,
        model: Some("big".into()),
        effort: Some(Effort::Low),
        args: vec!["--max-turns".into(), "3".into()],
    };
    assert_eq!(config.agents.default, [AgentSpec::Cli(claude), AgentSpec::named("codex").unwrap()]);
    let command = |line: &str, effort| [AgentSpec::Command(CommandAgent { command: line.into(), effort })];
    assert_eq!(config.agents.by_role[&Role::Worker], command("./w.sh", None));
    assert_eq!(config.agents.escalation, command("./strong.sh", Some(Effort::Max)));
    assert_eq!(config.agents.commands().collect::<Vec<_>>(), ["./w.sh", "./strong.sh"]);
    assert_eq!(config.agents.models.values().collect::<Vec<_>>(), ["wise", "wise", "wise", "quick", "strict"]);
    assert_eq!(config.agents.prices["quick"].output, 2.5);
    let checks: Vec<_> = config.checks.iter().map(|c| (&*c.name, &*c.command, c.required, c.parallel)).collect();
    assert_eq!(checks, [("zeta", "npm test", true, false), ("alpha", "true", false, true)]);
    assert_eq!((config.budget.max_tokens, config.budget.max_cost_usd), (Some(2_000_000), None));
    assert_eq!((config.execution.max_steps_per_session, config.execution.review), (4, ReviewFrequency::Phase));
    assert_eq!([config.allowed_paths, config.protect, config.pass_env].concat(), ["src", "*.lock", "NPM_TOKEN"]);
    assert_eq!(config.webhook_env.as_deref(), Some("HOOK"));
}

#[test]
fn an_empty_file_or_section_means_the_defaults() {
    for text in ["", "# nothing\n", "---\n", "verify:\nbudget:\nagent:\n", "\u{feff}verify: {}\r\n"] {
        let config = parse(text).unwrap();
        assert!(config.checks.is_empty() && config.branch_prefix == "goal/", "{text:?}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (text, line, says) in [
        ("setup: a\nverfy: {}\n", 2, "Did you mean `verify`?"),
        ("verify:\n  test:\n    required: true\n    comand: x\n", 4, "Did you mean `command`?"),
        ("agent:\n  - claude\n  - {cli: codex, modle: x}\n", 3, "Did you mean `model`?"),
        ("\nagent: cluade\n", 2, "Did you mean `claude`?"),
        ("agent: {cli: claude, command: x}\n", 1, "exactly one"),
        ("escalate:\n  - {cli: claude, effort: hihg}\n", 2, "`high`"),
        ("agent: {cli: gemini, effort: low}\n", 1, "no flag for `effort`"),
        ("agent: {cli: cursor, effort: low}\n", 1, "only with a `model`"),
        ("agent: {api: anthropic, wire: responses}\n", 1, "needs `api: openai`"),
        ("execution:\n  review: phases\n", 2, "Did you mean `phase`?"),
        ("setup: a\n\nsetup: b\n", 3, "duplicate key `setup`"),
        ("verify:\n  a: x\n  a: y\n", 3, "duplicate key `a`"),
        ("budget:\n  max_hours: 1\n  max_iterations: -1\n", 3, "whole number"),
        ("budget:\n  max_hours: .nan\n", 2, "not a number"),
        ("budget:\n  max_cost_usd: NaN\n", 2, "not a number"),
        ("setup: npm\u{a0}ci\n", 1, "no-break space"),
        ("budget: 5\n", 1, "expected a map"),
        ("verify:\n  a: x\n  b:\n    command: ' '\n", 4, "is empty"),
        ("verify:\n  a: true\n", 2, "expected text"),
        ("verify:\n  a:\n    command: ! grep -r x src\n", 3, "in quotes"),
        ("protect:\n  - ok\n  - 'a[b'\n", 3, "not a glob"),
        ("verify:\n\ta: x\n", 2, "not tabs"),
        ("notify:\n  webhook_env: https://hooks.example/secret\n", 2, "not its value"),
    ] {
        let message = Explanation::of(&parse(text).unwrap_err()).to_string();
        assert!(message.starts_with(&format!("goal.config.yml:{line}: ")) && message.contains(says), "{message}");
    }
}

#[test]
fn the_other_tools_files_are_read_where_it_keeps_them() {
    let project = tempfile::tempdir().unwrap();
    let write = |path: &str, text: &str| write_atomically(&project.path().join(path), text.as_bytes());
    let text = "active_goal: null\nbudget: {max_tokens_hint: 9}\nexecution: {mode: single_iteration, stop_on: [FAILED]}
hooks: {max_continue_loops: 3}\ncloud_agent: {auto_run: true, branch_prefix: night/}
memory: {skill: memo, checkpoints: {on_blocked: light}}\n";
    write(FILES[1], text).unwrap();
    write(FILES[2], "models:\n  available: [{id: a}]\n  coding: a[fast=false]\n").unwrap();
    let config = Config::load(project.path()).unwrap();
    let inert = ["budget.max_tokens_hint", "execution.stop_on", "hooks.max_continue_loops", "cloud_agent.auto_run"];
    assert_eq!(config.keys_without_effect, inert);
    assert_eq!((config.execution.max_steps_per_session, &*config.branch_prefix), (1, "night/"));
    assert_eq!((config.memory.folder, config.memory.on_blocked), ("memory", CheckpointDepth::Light));
    assert_eq!(config.agents.cursor_models[&Role::Worker], "a[fast=false]");
    write(FILES[0], "setup: own\n").unwrap();
    assert_eq!(Config::load(project.path()).unwrap().setup.as_deref(), Some("own"));
}

#[test]
fn a_holdout_file_needs_a_check() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(read_holdout(file.path()).unwrap_err().to_string().contains("holds no check"));
    std::fs::write(&file, "verify:\n  hidden: ./hidden.sh\n").unwrap();
    assert_eq!(read_holdout(file.path()).unwrap()[0].command, "./hidden.sh");
}

#[test]
fn the_schema_describes_every_key() {
    let schema: serde_json::Value = serde_json::from_str(&schema()).unwrap();
    let types = schema["$defs"].as_object().unwrap().values().chain([&schema]);
    let keys: Vec<_> = types.filter_map(|kind| kind["properties"].as_object()).flatten().collect();
    assert!(keys.len() > 60 && keys.iter().all(|(_, key)| key["description"].is_string()));
}

#[test]
fn globs_match_paths_folders_and_names() {
    for (pattern, matching, other) in [
        ("src", "src/a/b.rs", "tests/src/a.rs"),
        ("src/", "src/a.rs", "src2/a.rs"),
        ("./src", "src/a.rs", "lib/src/a.rs"),
        ("*.snap", "a/b/c.snap", "a/snap"),
        ("conftest.py", "tests/conftest.py", "tests/my_conftest.py"),
        ("tests/*.py", "tests/a.py", "tests/deep/a.py"),
        ("tests/**", "tests/deep/a.py", "src/tests/a.py"),
        ("app/[id]", "app/[id]/page.tsx", "app/x/page.tsx"),
    ] {
        let globs = Globs::new(&[pattern.to_owned()]).unwrap();
        assert!(globs.matches(matching) && !globs.matches(other), "{pattern}");
    }
    assert!(Globs::new(&[]).unwrap().is_empty() && Globs::new(&["../x".to_owned()]).is_err());
}
