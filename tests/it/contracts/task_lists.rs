//! The task lists of other tools, run as they are.

use crate::support::{Scenario, assert_holds, assert_lacks};

const TASKS: &str =
    "# Tasks: Export\n\n## Phase 1: Setup\n\n- [x] T001 Make the folder\n- [ ] T002 Add pkg/__init__.py\n
## Phase 2: Story 1\n\n### Implementation\n\n- [ ] T003 [P] Write it\n- [ ]* T004 Test it\n";

fn project(path: &str) -> Scenario {
    // As its own tool has taught it, the worker ticks a box itself.
    let worker =
        format!("touch $CALL.txt; sed 's/\\[ \\] T003/[x] T003/' {path} > $NOTES/t; cat $NOTES/t > {path} || true");
    Scenario::empty().check("test -f 3.txt").file(path, TASKS).worker(&worker)
}

#[test]
#[ignore = "slow"]
fn a_task_list_runs_with_its_specification_and_is_ticked_in_place() {
    for (path, specification) in [
        ("specs/001-export/tasks.md", "specs/001-export/spec.md"),
        (".kiro/specs/export/tasks.md", ".kiro/specs/export/requirements.md"),
        ("openspec/changes/export/tasks.md", "openspec/changes/export/specs/csv/spec.md"),
        ("@fix_plan.md", "specs/export.md"),
    ] {
        let scenario = project(path).file(specification, "Commas part the fields.\n").commit();
        scenario.visidog(&["check", path]).exits(0).says("phase 1: Setup (1 of 2").says(specification);
        let ran = scenario.run_with(&[path, "--max-steps", "1"]).exits(4);
        assert_lacks(&ran.text(), "reverted");
        assert_holds(
            &scenario.read(path),
            "- [x] T002 Add pkg/__init__.py\n\n## Phase 2: Story 1\n\n### Implementation\n\n- [ ] T003",
        );
        scenario.run_with(&[path]).exits(0);
        assert_eq!(scenario.calls(), ["intake", "worker", "worker", "worker", "verifier"]);
        for role in ["intake", "worker", "verifier"] {
            assert_holds(&scenario.prompt(role, 1), "Commas part the fields.");
        }
        assert_holds(scenario.prompt("worker", 1).rsplit("## Your step").next().unwrap(), "T002 Add pkg/__init__.py");
        let reading =
            "\n## Read by intake\n\n- C1: The check passes <!-- intake -->\n  - Proof: `verify.test` <!-- intake -->\n";
        assert_eq!(scenario.read(path), TASKS.replace("[ ]", "[x]") + reading);
        assert_eq!(scenario.status()["status"], "COMPLETE");
        scenario.visidog(&["run"]).exits(0);
        assert_eq!(scenario.calls().len(), 5);
    }
}

#[test]
fn a_specification_that_is_long_or_a_link_is_not_put_into_prompts() {
    let scenario = project("specs/x/tasks.md").file("specs/x/plan.md", "word ".repeat(9000));
    scenario.sh("echo private > $NOTES/other.md; ln -s $NOTES/other.md specs/x/spec.md");
    let scenario = scenario.commit();
    scenario.visidog(&["plan", "specs/x"]).exits(0);
    let prompt = scenario.prompt("intake", 1);
    assert_holds(&prompt, "also in these files: specs/x/plan.md\n");
    assert_lacks(&prompt, "private");
}

#[test]
#[ignore = "slow"]
fn a_task_list_is_delivered_ticked_and_takes_a_further_request() {
    let path = "specs/x/tasks.md";
    let scenario = project(path).commit();
    scenario.run_with(&[path, "--branch"]).exits(0);
    let delivered = scenario.sh(&format!("git show goal/specs-x-tasks:{path}"));
    assert!(delivered.starts_with(&TASKS.replace("[ ]", "[x]")), "{delivered}");

    let scenario = project(path).commit();
    scenario.run_with(&[path]).exits(0);
    scenario.visidog(&["revise", "Add a header row", path]).exits(0);
    scenario.run_with(&[path]);
    assert_holds(&scenario.prompt("worker", 4), "Add a header row");
    assert!(scenario.read(path).starts_with(&TASKS.replace("[ ]", "[x]")));
}
