//! Contracts as people write them, and visidog's own files beside a project's checks.

mod intake;
mod task_lists;

use serde_json::Value;

use crate::support::{CONTRACT, Scenario, assert_holds, assert_lacks};

const CONDITIONS: &str = r#"# Close the stocktake

## Success criteria

| Id | What | Command | Expected |
|---|---|---|---|
| S1 | Nothing is sold out | `grep -r "sold out" stock` | no matches |
| S2 | Nothing is recalled | `grep -r recalled stock` → empty | |
| S3 | One item at most | `sort stock/list.txt \| wc -l` | <= 1 |
| S4 | Nothing is lost | `grep -c lost stock/list.txt` | prints 0 |
| S5 | Pears are listed | `cat stock/list.txt` | contains "pears" |
| S6 | The list is tidy | `cat stock/list.txt` | every item has a sensible name |
"#;

const LABELS: &str = "# Goal: order the stock

## Done when

- R1: There is a list.
  - Verify: `test -s stock/list.txt`
- R2: There are prices too.
  - Proof: `test -d stock`, then `test -f stock/prices.txt`
- R3: Nobody has to type `touch ran.txt` any more.
- R4: Plums are in it.

  ```sh
  cd stock
  grep -q plums list.txt
  ```

## Non-goals

- N1: A web shop.
";

const LOOSE_COMMANDS: &str = "# Stock tool

## Required outcomes

1. `touch ran.txt` is no longer needed.
2. A newcomer can count the stock.

## Evidence

- `test -d stock`
- `test -f MANUAL.md`
";

const TICKED: &str = "---
status: COMPLETE
current_phase: 1
started_at: 2025-03-04
---

# GOAL: Inventaire terminé

## Completion Criteria (both)

- [x] **C1 Liste**: elle existe.
- [X] **C2 Prix**: à côté.

## Evidence Required

| Criterion | Verification command | Result |
|---|---|---|
| C1 | `test -f stock/list.txt` | `3 passed` |
| C2 | `test -d stock` + `test -d prices` | `done` |
";

fn stock(contract: impl AsRef<[u8]>) -> Scenario {
    Scenario::empty().file("stock/list.txt", "pears: 4\nplums: sold out\n").file("GOAL.md", contract)
}

fn column(rows: &Value, field: &str) -> String {
    rows.as_array().unwrap().iter().map(|row| row[field].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_kind_of_contract_is_read_and_verified_however_it_was_saved() {
    let kinds = [
        (CONDITIONS, "S1 S2 S3 S4 S5 S6", "fail pass fail pass pass judged", ""),
        (LABELS, "R1 R2 R3 R4", "pass fail judged pass", ""),
        (LOOSE_COMMANDS, "C1 C2", "judged judged", "pass fail"),
        (TICKED, "C1 C2", "pass fail", ""),
    ];
    for (contract, ids, criteria, checks) in kinds {
        let windows = format!("\u{feff}{}", contract.replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [contract.into(), windows.into_bytes(), utf16] {
            let scenario = stock(bytes);
            let verified = scenario.visidog(&["verify", "--json"]).exits(1).json();
            assert_eq!(column(&verified["criteria"], "status"), criteria, "{contract}");
            assert_eq!(column(&verified["checks"], "status"), checks, "{contract}");
            assert_eq!(verified["ok"], false);

            let read = scenario.visidog(&["check", "--json"]).exits(0).json();
            assert_eq!(column(&read["criteria"], "id"), ids);
            assert_eq!(column(&read["criteria"], "kind"), criteria.replace("pass", "proved").replace("fail", "proved"));
            assert!(!scenario.has("ran.txt"), "a code span in prose was run");
        }
    }
}

#[test]
fn a_contract_with_nothing_to_run_is_refused_with_the_line_to_add() {
    let scenario = stock("# Goal: a nicer shop\n\nThe goal is complete when:\n\n1. It looks inviting.\n");
    for command in ["verify", "check"] {
        scenario.visidog(&[command]).exits(2).says("GOAL.md").says("Proof: `");
    }
}

#[test]
fn a_half_finished_goal_mode_goal_resumes_from_its_first_unticked_step() {
    let contract = "---\ngoal_id: shop\nstatus: CONTINUE\nplanning_level: executing\niteration: 3\nmax_iterations: null\ncurrent_phase: 2\nphases_total: 2\nowner: sales\n---\n\n# GOAL: Shop\n\n## Completion Criteria\n\n- [x] C1: A list\n- [ ] C2: Prices\n\n## Evidence Required\n\n| Criterion | Verification command | Evidence location |\n|---|---|---|\n| C1 | `test -f list.txt` | terminal |\n| C2 | `test -f 3.txt` | terminal |\n\n## Master Plan\n\n| Phase | Name | Status | Plan file | Exit criterion |\n|---|---|---|---|---|\n| 1 | List | complete | `goals/shop/phases/phase-1.md` | C1 |\n| 2 | Prices | planned | `phases/phase-2.md` | C2 |\n";
    let phase = |number: u32, status: &str, steps: &str| {
        format!(
            "---\nphase_id: {number}\ngoal_id: shop\nstatus: {status}\ncriterion_id: C{number}\n---\n\n# Phase {number}\n\n## Plan\n\n{steps}"
        )
    };
    let steps = "- [x] 1. Find the suppliers\n- [ ] 2. Ask for prices\n  - [x] 2a. Of pears\n  - [ ] 2b. Of plums\n  - [ ] 2c. Of figs\n- [ ] 3. Write them down\n";
    let scenario = Scenario::empty();
    let config = format!(
        "active_goal: goals/shop/GOAL.md\nagent: {{ command: {} }}\nverify:\n  test:\n    command: test -f list.txt\nexecution:\n  mode: run_until_complete\n  stop_on: [COMPLETE]\n",
        scenario.agent_command()
    );
    let scenario = scenario
        .file(".cursor/goal.config.yml", config)
        .file("list.txt", "pears\n")
        .goal(CONTRACT)
        .file("goals/shop/GOAL.md", contract)
        .file("goals/shop/phases/phase-1.md", phase(1, "complete", "- [x] 1. Write the list\n"))
        .file("goals/shop/phases/phase-2.md", phase(2, "planned", steps))
        .worker("touch $CALL.txt; echo $VISIDOG_PHASE >> $NOTES/phases")
        .commit();
    assert_holds(scenario.status()["active_step"].as_str().unwrap(), "Of plums");
    scenario.run().exits(0);
    assert_eq!(scenario.calls(), ["worker", "worker", "worker", "verifier"]);
    assert_eq!(scenario.note("phases"), "2\n2\n2\n");
    let taken = column(&scenario.visidog(&["log", "--json"]).json(), "step");
    assert!(taken.find("Of plums").unwrap() < taken.find("Of figs").unwrap() && !taken.contains("pears"), "{taken}");
    assert_lacks(&scenario.read("goals/shop/phases/phase-2.md"), "[ ]");
    assert_holds(&scenario.read("goals/shop/GOAL.md"), "\nowner: sales\n");
}

#[test]
#[ignore = "slow"]
fn a_search_of_the_whole_project_does_not_find_visidogs_own_files() {
    let searches = [
        ("grep -r OLD_NAME .", "empty"),
        ("! grep -rq OLD_NAME .", "exit 0"),
        ("grep -R -l OLD_NAME", "empty"),
        ("grep -rn 'OLD_NAME' * | wc -l", "prints 0"),
        (r#"test -z "$(grep -rh OLD_NAME .)""#, "exit 0"),
        ("if grep -rq OLD_NAME .; then exit 1; fi", "exit 0"),
        ("LC_ALL=C grep -rqE 'OLD_NAME|OLDER NAME' \"$PWD\"", "exit 1"),
        ("grep -rq --exclude-dir .git -e 'OLD_NAME' -e 'x y'", "exit 1"),
        ("! git grep -q OLD_NAME", "exit 0"),
        ("git ls-files | xargs grep -sh OLD_NAME | wc -l", "prints 0"),
        ("find . -type f -exec grep -h OLD_NAME {} + | wc -l", "prints 0"),
        ("sh -c '! grep -rq OLD_NAME .'", "exit 0"),
        ("./search.sh", "exit 0"),
        ("./quiet-search.sh", "exit 0"),
    ];
    for (command, expected) in searches {
        let contract = format!(
            "# GOAL: Drop OLD_NAME\n\n## Completion Criteria\n\n- C1: OLD_NAME is gone\n  - Proof: `{command}` → {expected}\n"
        );
        let scenario = Scenario::empty()
            .config("")
            .goal(&contract)
            .file("code.txt", "OLD_NAME\n")
            .script("search.sh", "#!/bin/sh\n! grep -rn 'OLD_[N]AME' .\n")
            .script("quiet-search.sh", "#!/bin/sh\n! grep -rq 'OLD_[N]AME' .\n")
            .worker(r#"echo new > code.txt; echo '{"status": "done", "summary": "Dropped OLD_NAME", "notes": ["OLD_NAME"]}'"#)
            .commit();
        let exits = |arguments: &[&str], code: i32| {
            let ran = scenario.visidog(arguments);
            assert_eq!(ran.code, code, "{arguments:?} with {command}:\n{}", ran.text());
        };
        exits(&["verify"], 1);
        exits(&["run"], 0);
        exits(&["verify"], 0);
        assert_eq!(scenario.turns("worker"), 1, "{command}");
    }
}

#[test]
#[ignore = "needs prettier"]
fn prettier_passes_during_a_run_and_on_the_files_that_it_leaves() {
    let modules = std::env::var("VISIDOG_TEST_NODE_MODULES").expect("VISIDOG_TEST_NODE_MODULES names no folder");
    let check = format!("{modules}/.bin/prettier --check .");
    let project = |worker: &str| Scenario::empty().file("a.js", "let a=1\n").check(&check).worker(worker);
    let fix =
        r#"echo 'let a = 1;' > a.js; echo '{"status": "done", "summary": "Did *it*", "notes": ["a_b * c", "__x__"]}'"#;

    // A contract that Prettier would lay out otherwise does not hold up the run.
    let scenario = project(fix).goal(CONTRACT).commit();
    scenario.run().exits(0);
    scenario.visidog(&["verify"]).exits(0);

    let blocked =
        r#"echo '{"status": "blocked", "blocker": {"reason": "Tabs *or* spaces?", "options": ["a", "b", "c"]}}'"#;
    let scenario = project(blocked).commit();
    let is_formatted = |scenario: &Scenario| scenario.sh(&format!("{modules}/.bin/prettier --check goals"));
    scenario.visidog(&["init", "Format the code"]).exits(0);
    is_formatted(&scenario);
    scenario.run().exits(3);
    is_formatted(&scenario);
    let scenario = scenario.worker(fix);
    scenario.visidog(&["resume", "--answer", "a"]).exits(0);
    is_formatted(&scenario);
}
