//! What the grammar passes over: refused without a model, and otherwise read by intake and checked by the runner.

use serde_json::{Value, json};

use super::column;
use crate::support::{Scenario, assert_holds, assert_lacks};

const SEARCH: &str =
    "# GOAL: Drop the fax\n\n## Verification\n\n```sh\ngrep -r fax src\n# it should be gone by then\n```\n";
const RESET: &str =
    "# GOAL: Add a table\n\n## Verification\n\n```sh\ntouch \"$NOTES/reset\" # start afresh\ntest -f table.sql\n```\n";

fn project(contract: &str) -> Scenario {
    Scenario::empty().file("src/a.txt", "fax\n").config("").goal(contract).commit()
}

fn quoting(command: &str, condition: &str) -> String {
    json!({"criteria": [{"text": "It is done", "command": command, "condition": condition}]}).to_string()
}

#[test]
fn without_a_model_an_unresolved_command_is_refused_with_its_line_and_never_run() {
    for contract in [SEARCH, RESET] {
        let scenario = project(contract).file("goal.config.yml", "agent: none\nverify: { test: 'true' }\n").commit();
        for command in [&["verify"][..], &["verify", "g", "--base", "HEAD"], &["plan"], &["run"], &["check"]] {
            scenario.visidog(command).exits(2).says("goals/g/GOAL.md:5: ").says("unresolved").says("- Proof: `");
        }
        let checked = scenario.visidog(&["check", "--json"]).exits(2).json();
        assert_eq!((&checked["unresolved"][0]["line"], &checked["exit_code"]), (&json!(5), &json!(2)));
        assert_eq!(scenario.sh("ls $NOTES | grep -c reset || true; git status --short"), "0");
    }
    let scenario = project(SEARCH);
    scenario.visidog(&["check"]).exits(0).says("line 5: unresolved").says("left to intake");
    scenario.visidog(&["run", "--infinite"]).exits(2).says("visidog plan");
}

#[test]
fn intakes_reading_is_pinned_before_any_work_and_then_needs_no_model() {
    let contract = format!("\u{feff}{}", SEARCH.replace('\n', "\r\n"));
    let scenario = project(&contract).reply("intake", &quoting("grep -r fax src", "empty"));
    let scenario = scenario.worker("cp goals/g/GOAL.md $NOTES/seen; echo mail > src/a.txt");
    scenario
        .visidog(&["plan"])
        .exits(0)
        .says("C1: It is done [`grep -r fax src` → empty]")
        .says("line 5, and read as C1");
    assert_holds(
        &scenario.prompt("intake", 1),
        "line 5 (an unresolved command): grep -r fax src ⏎ # it should be gone",
    );
    assert_holds(&scenario.read("goals/g/GOAL.md"), &SEARCH.replace('\n', "\r\n"));
    assert_eq!(column(&scenario.visidog(&["verify", "--json"]).exits(1).json()["criteria"], "status"), "fail");

    scenario.run().exits(0);
    assert_holds(&scenario.note("seen"), "  - Proof: `grep -r fax src` → empty <!-- intake -->\r\n");
    assert_eq!(scenario.status()["criteria"][0]["standing"], "proved");
    scenario.visidog(&["run", "--agent", "none"]).exits(0);
    scenario.visidog(&["verify"]).exits(0);
    assert_eq!(scenario.turns("intake"), 1);
}

#[test]
fn a_line_that_intake_leaves_out_is_never_run() {
    let scenario = project(RESET).reply("intake", &quoting("test -f table.sql", "exit 0")).worker("touch table.sql");
    scenario.run().exits(0).says("C1, in part; its other commands are not run");
    scenario.visidog(&["verify"]).exits(0);
    assert!(!scenario.notes.join("reset").exists());

    let scenario = project(RESET).check("grep -q mail src/a.txt").worker("echo mail > src/a.txt").commit();
    scenario.run().exits(0).says("line 5, and read as no proof");
    assert!(!scenario.notes.join("reset").exists());
}

#[test]
fn a_quotation_that_does_not_hold_is_never_run_and_never_completes() {
    let contract = format!(
        "{SEARCH}\n## Objective\n\nDo not run `touch $NOTES/ran`.\n\n## Done when\n\n- It is there\n  - Proof: `test -f b`\n"
    );
    for (command, condition, complaint) in [
        ("touch $NOTES/made-up", "exit 0", "word for word"),
        ("touch $NOTES/ran", "exit 0", "word for word"),
        ("grep -r fax src", "mostly gone", "not one of the conditions"),
        ("test -f b", "fails", "cannot change"),
    ] {
        let scenario = project(&contract).reply("intake", &quoting(command, condition));
        scenario.run().exits(3).says(complaint);
        assert!(!scenario.notes.join("ran").exists() && !scenario.notes.join("made-up").exists());
        assert_lacks(&scenario.read("goals/g/GOAL.md"), "Read by intake");
        // Work by hand does not let the goal past a command that was never resolved.
        scenario.write("b", "");
        scenario.run().exits(3);
    }
}

#[test]
fn an_unresolved_command_stays_with_its_criterion() {
    let contract = "# GOAL: Port\n\n## Done when\n\n| Id | Criterion | Command | Expected |\n|-|-|-|-|\n| P1 | One port | `grep port src/a.txt \\| sort` | just the one |\n";
    let scenario = project(contract).reply("intake", &quoting("grep port src/a.txt \\| sort", "1 line"));
    assert_eq!(scenario.visidog(&["check", "--json"]).exits(0).json()["criteria"][0]["kind"], "unresolved");
    let scenario = scenario.reply("planner", r#"{"phases": [{"name": "Do it", "criteria": ["P1"]}]}"#);
    scenario.worker("echo port > src/a.txt").run().exits(0).says("1 proved");
}

#[test]
fn intake_is_asked_about_what_was_passed_over_beside_written_criteria() {
    let contract = "# Spec\n\n## Story\n\n1. Given a letter, it is sent\n\n## Success criteria\n\n- SC-1: No fax\n  - Proof: `grep -r fax src` → empty\n";
    let reply = r#"{"criteria": [{"text": "A letter is sent", "line": 5}], "phases": [{"name": "All", "criteria": ["SC-1", "C2"], "steps": ["Do"]}]}"#;
    let verdict =
        r#"{"verdict": "GOAL_VERIFIED", "criteria": [{"id": "C2", "satisfied": true, "evidence": "src/a.txt:1"}]}"#;
    let scenario = project(contract).reply("intake", reply).reply("verifier", verdict).worker("echo mail > src/a.txt");
    scenario.visidog(&["verify"]).exits(1).says("GOAL.md:5: passed over");
    scenario.run().exits(0).says("line 5, and read as C2: Given a letter");
    assert_eq!(scenario.calls(), ["intake", "worker", "verifier"]);
    assert_eq!(column(&scenario.status()["criteria"], "id"), "SC-1 C2");

    // A COMPLETE goal that gains a doubtful command is not just proved again.
    let edited =
        scenario.read("goals/g/GOAL.md").replace("## Story", "## Checks\n\n- `grep -r mail src` → rarely\n\n## Story");
    scenario.write("goals/g/GOAL.md", edited);
    scenario.run().exits(0);
    assert_eq!(scenario.turns("intake"), 2);
    assert_eq!(column(&scenario.status()["criteria"], "id"), "SC-1 C2");
}

#[test]
fn a_stated_limit_tightens_the_budget_at_once_and_never_loosens_it() {
    let run = |stated: u32, config: &str| {
        let contract = format!(
            "# Goal: Score\n\n## Fitness\n\n```sh\nwc -l < src/a.txt\n```\n\n## Stopping\n\n- {stated} iterations completed\n"
        );
        let criteria = json!([{"text": "High", "command": "wc -l < src/a.txt", "condition": ">= 90"}]);
        let reply = json!({"criteria": criteria, "budget": {"max_iterations": stated}});
        let scenario = project(&contract).also(config).reply("intake", &reply.to_string()).worker("echo >> src/a.txt");
        scenario.run().exits(1).says("iteration budget is spent");
        let budget: Value = scenario.visidog(&["check", "--json"]).exits(0).json()["budget"]["max_iterations"].clone();
        scenario.run().exits(1);
        (scenario.turns("worker"), budget)
    };
    assert_eq!(run(2, ""), (2, json!(2)));
    assert_eq!(run(9, "budget: { max_iterations: 1 }"), (1, json!(1)));
}

#[test]
fn a_goal_whose_only_command_was_passed_over_needs_a_model() {
    let scenario = project("# Goal: Score\n\n## Fitness\n\n```sh\n./grade.sh\n```\n");
    scenario.visidog(&["check"]).exits(0).says("line 5: passed over");
    scenario.visidog(&["verify"]).exits(2).says("GOAL.md:5: nothing can prove").says("./grade.sh");
}

#[test]
fn a_configured_check_is_a_known_check() {
    let contract = "# Goal: Audit\n\n## Verification\n\n```sh\nsh audit.sh\ntest -d src\n```\n";
    let scenario = project(contract).file("audit.sh", "exit 1\n");
    scenario.visidog(&["verify"]).exits(2).says("unresolved");
    scenario.check("sh audit.sh").visidog(&["verify"]).exits(1);
}

#[test]
fn a_quotation_that_is_given_twice_is_written_once() {
    let contract = "# Goal: x\n\n## Done when\n\n- a\n  - Proof: `grep -r fax src` is clean\n- b\n  - Proof: `grep -r fax src` too\n";
    let entry = |text: &str| json!({"text": text, "command": "grep -r fax src", "condition": "empty"});
    let scenario = project(contract).reply("intake", &json!({"criteria": [entry("a"), entry("b")]}).to_string());
    scenario.visidog(&["plan"]).exits(0);
    assert_eq!(scenario.read("goals/g/GOAL.md").matches("→ empty").count(), 2);
}
