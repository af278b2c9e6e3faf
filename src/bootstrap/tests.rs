//! Tests `init` on small projects of each kind.

use std::path::Path;

use proptest::prelude::*;
use tempfile::TempDir;

use super::detector::DetectedConfig;
use super::*;
use crate::config::{self, Config};
use crate::contract::Contract;
use crate::file_io::write_atomically;
use crate::ids::GoalId;

fn detect(project_dir: &Path) -> DetectedConfig {
    super::init::detect(project_dir, "").into_config()
}

fn project(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, text) in files {
        write_atomically(&folder.path().join(path), text.as_bytes()).unwrap();
    }
    folder
}

/// The checks as the written config reads back, and its setup.
fn detected(files: &[(&str, &str)]) -> Vec<String> {
    let folder = project(files);
    init(folder.path(), "Make it green", None).unwrap();
    let config = Config::load(folder.path()).unwrap();
    assert_eq!(config.checks, detect(folder.path()).checks);
    assert!(config.checks.iter().all(|check| !check.required));
    let checks = config.checks.iter().map(|check| format!("{}: {}", check.name, check.command));
    checks.chain(config.setup.map(|setup| format!("setup: {setup}"))).collect()
}

#[test]
fn node_scripts_run_under_the_lockfiles_manager() {
    let manifest = r#"{"scripts": {"test": "vitest", "lint": "eslint .", "format": "prettier --write ."}, "dependencies": {"a": "1"}}"#;
    let found = detected(&[("package.json", manifest), ("pnpm-lock.yaml", "")]);
    assert_eq!(found, ["test: pnpm run test", "lint: pnpm run lint", "setup: pnpm install --frozen-lockfile"]);
    let unlocked = project(&[("package.json", manifest)]);
    assert_eq!(detect(unlocked.path()).checks[1].fix.as_deref(), Some("npm run lint -- --fix"));
    assert_eq!(detect(unlocked.path()).setup, None);
    assert_eq!(fallback_setup(unlocked.path()).as_deref(), Some("npm install --no-package-lock"));
    assert!(
        detected(&[("package.json", r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#)])
            .is_empty()
    );
}

#[test]
fn python_tools_come_from_the_projects_own_environment() {
    let lock = "name = \"pytest\"\nname = \"ruff\"\n";
    let found = detected(&[("pyproject.toml", "[tool.pytest]\n[tool.ruff]\n[tool.mypy]\n"), ("uv.lock", lock)]);
    assert_eq!(
        found,
        ["test: uv run python -m pytest", "lint: uv run ruff check .", "typecheck: mypy .", "setup: uv sync --locked"]
    );
    let venv = [
        (".venv/bin/python", ""),
        (".venv/bin/pytest", ""),
        ("src/a.py", ""),
        ("tests/test_a.py", "def test_a(): pass"),
    ];
    assert_eq!(detected(&venv), ["test: PYTHONPATH=src .venv/bin/python -m pytest"]);
    assert_eq!(
        detected(&[("tests/test_a.py", "class A(unittest.TestCase): pass")]),
        ["test: python3 -m unittest discover -v -s tests"]
    );
}

#[test]
fn clippy_leaves_out_benchmarks_that_need_nightly() {
    let lint = |bench| detected(&[("Cargo.toml", ""), ("src/lib.rs", ""), ("benches/a.rs", bench)]).remove(1);
    assert_eq!(lint("fn main() {}"), "lint: cargo clippy --all-targets -- -D warnings");
    assert_eq!(lint("//! A\n#![feature(test)]"), "lint: cargo clippy --lib --bins --tests --examples -- -D warnings");
}

#[test]
fn make_fills_in_what_no_manifest_gave() {
    let makefile = ("Makefile", "test := no\nlint check: all\n\ttrue\n");
    assert_eq!(detected(&[makefile]), ["test: make check", "lint: make lint"]);
    assert_eq!(detected(&[makefile, ("pom.xml", ""), ("mvnw", "")]), ["test: ./mvnw -B test", "lint: make lint"]);
    assert_eq!(detected(&[("Makefile", "test:\n\ttrue\n"), ("test/a", "")]), ["test: make -B test"]);
}

#[test]
fn workflows_give_their_checks_and_nothing_else() {
    let workflow = "on: [push, pull_request]
jobs:
  check:
    steps:
      - run: cargo install cargo-audit
      - run: |
          cargo fmt
          cargo clippy --all-features \\
            -- -D warnings
      - run: cargo test --features ${{ matrix.features }}
      - run: cargo test
      - run: cargo doc --no-deps
        env: {RUSTDOCFLAGS: -D warnings}
      - run: npm ci && npm test
        working-directory: ./web app
      - run: ./scripts/test-and-publish.sh
      - run: npm run lint || true
  again:
    steps: [{run: cargo test}]
  deploy:
    steps: [{run: make check}]
";
    let tagged = "on: {push: {tags: ['v*']}}\njobs: {a: {steps: [{run: cargo build}]}}";
    let found =
        detected(&[("Cargo.toml", ""), (".github/workflows/ci.yml", workflow), (".github/workflows/tag.yml", tagged)]);
    let expected = [
        "test: cargo test --no-fail-fast",
        "lint: cargo clippy --all-features -- -D warnings",
        "format: cargo fmt --check",
        "docs: RUSTDOCFLAGS='-D warnings' cargo doc --no-deps",
        "test-2: cd 'web app' && npm test",
    ];
    assert_eq!(found, expected);
}

#[test]
fn ci_checks_keep_harmless_variables_and_those_passed_over_are_named() {
    let workflow = "on: push\njobs:\n  a:\n    steps:\n      - run: PYTHONPATH=lib pytest unit\n      - run: make ci\n      - run: DB=x mypy .\n";
    let found = detect(project(&[(".github/workflows/ci.yml", workflow)]).path());
    let commands: Vec<&str> = found.checks.iter().map(|check| check.command.as_str()).collect();
    assert_eq!(commands, ["PYTHONPATH=lib pytest unit", "make ci"]);
    assert!(found.description.last().unwrap().contains("if you need it: DB=x mypy ."));
}

#[test]
fn init_overwrites_nothing() {
    let folder = project(&[(".cursor/goal.config.yml", "verify: {test: mine}\n")]);
    let first = init(folder.path(), "Fix the parser", None).unwrap();
    assert!(first.wrote_contract && !first.wrote_config && !folder.path().join("goal.config.yml").exists());
    let path = folder.path().join(&first.contract);
    let edited = std::fs::read_to_string(&path).unwrap() + "\nMy note.\n";
    std::fs::write(&path, &edited).unwrap();
    assert!(!init(folder.path(), "Fix the parser", None).unwrap().wrote_contract);
    assert_eq!(std::fs::read_to_string(&path).unwrap(), edited);
}

#[test]
fn ids_are_stable_and_never_shared() {
    let folder = project(&[]);
    let id = |objective, id: Option<&str>| {
        let created = init(folder.path(), objective, id.map(GoalId::new).as_ref());
        created.map(|created| created.id).map_err(|error| error.to_string())
    };
    assert_eq!(id("Fix C", None).unwrap(), "fix-c");
    let other = id("Fix C++", None).unwrap();
    assert!(
        other.starts_with("fix-c-") && id("Fix C++", None).unwrap() == other && id("Fix C", None).unwrap() == "fix-c"
    );
    assert_eq!(id("Почини тесты", None).unwrap(), "pochini-testy");
    assert!(id("Memory", None).unwrap().starts_with("memory-") && id("$(!)", None).unwrap().starts_with("goal-"));
    assert!(id("Else", Some("fix-c")).unwrap_err().contains("another objective"));
    assert!(id(" \n", None).unwrap_err().contains("empty"));
    for bad in ["memory", "../up", "a b", "-x", "x.lock", ""] {
        assert!(id("Else", Some(bad)).is_err(), "{bad}");
    }
}

proptest! {
    #![proptest_config(crate::contract::tests::seeded(300))]

    #[test]
    fn an_objective_is_data(objective in crate::contract::tests::markup(true)) {
        prop_assume!(objective.contains(char::is_alphanumeric));
        let folder = project(&[]);
        let created = init(folder.path(), &objective, None).unwrap();
        let contract = Contract::read(folder.path(), &created.contract).unwrap();
        prop_assert_eq!(&contract.objective, &objective);
        prop_assert!(contract.criteria.is_empty() && contract.loose_proofs.is_empty() && contract.may_edit.is_empty());
        prop_assert_eq!(contract.budget, config::Budget::default());
        prop_assert!(git2::Reference::is_valid_name(&["refs/heads/goal/", &created.id].concat()));
        prop_assert_eq!(goal_id(folder.path(), &objective, None).unwrap(), created.id);
    }
}
