//! `--infinite`.

use crate::support::*;

fn improving(worker: &str) -> Scenario {
    Scenario::red()
        .file("answer.txt", "42\n")
        .commit()
        .reply("phase-planner", r#"{"steps": ["Polish one thing", "Polish another"]}"#)
        .worker(worker)
}

fn subjects(scenario: &Scenario) -> String {
    scenario.sh("git log --format=%s --grep=infinite")
}

#[test]
fn each_cycle_is_planned_worked_and_committed() {
    let scenario = improving("echo $CALL > file-$CALL").also("budget: { max_iterations: 1 }");
    scenario.visidog(&["run", "--infinite", "--max-cycles", "2"]).exits(4);
    assert_eq!(scenario.calls(), ["phase-planner", "worker", "worker", "phase-planner", "worker", "worker"]);
    assert_holds(&scenario.prompt("phase-planner", 2), "Cycle 1 (kept): Polish one thing");
    scenario.visidog(&["run", "--infinite", "--max-cycles", "1"]).exits(4);
    assert_eq!(
        subjects(&scenario),
        [3, 2, 1].map(|number| format!("chore(infinite): cycle {number} continuous improvement")).join("\n")
    );
}

#[test]
fn a_cycle_that_cannot_fix_what_it_broke_is_rolled_back() {
    let scenario = improving("if [ $CALL -le 4 ]; then echo $CALL > answer.txt; fi; echo $CALL > file-$CALL");
    scenario.visidog(&["run", "--infinite", "--max-cycles", "2"]).exits(4).says("rolled back");
    assert_eq!(scenario.sh("cat answer.txt; ls file-*"), "42\nfile-5\nfile-6");
    assert_eq!(subjects(&scenario), "chore(infinite): cycle 2 continuous improvement");
}

#[test]
fn a_cycle_keeps_to_the_integrity_rules() {
    let scenario = improving("echo true > check.sh; echo 0 > answer.txt")
        .script("check.sh", "grep -qx 42 answer.txt\n")
        .check("sh check.sh")
        .commit();
    scenario.visidog(&["run", "--infinite", "--max-cycles", "1"]).exits(4).says("rolled back");
    assert_eq!((scenario.read("answer.txt").as_str(), subjects(&scenario).as_str()), ("42\n", ""));
}

#[test]
#[ignore = "slow"]
fn empty_cycles_and_the_time_budget_end_it() {
    let scenario = improving("true");
    scenario.sh("rm -rf .git");
    scenario.visidog(&["run", "--infinite"]).exits(4).says("3 cycles in a row changed nothing");
    improving("sleep 600").visidog(&["run", "--infinite", "--max-hours", "0.0003"]).exits(4).says("time budget");
}

#[test]
#[ignore = "slow"]
fn a_rollback_keeps_what_a_person_changed_in_the_middle_of_the_cycle() {
    let scenario = improving("echo $CALL > answer.txt");
    scenario.visidog(&["run", "--infinite", "--max-steps", "1"]).exits(4).says("Next: visidog run g --infinite");
    scenario.write("mine.txt", "mine\n");
    scenario.visidog(&["run", "--infinite"]).exits(4).says("The last was rolled back");
    assert_eq!(scenario.sh("cat answer.txt mine.txt"), "42\nmine");
}

#[test]
#[ignore = "slow"]
fn the_next_machine_rolls_back_a_broken_cycle_and_no_more() {
    let scenario = improving("echo $CALL > log; if [ $CALL = 3 ]; then echo 0 > answer.txt; fi").with_remote();
    scenario.visidog(&["run", "--infinite", "--push", "--max-steps", "3"]).exits(4);
    scenario.next_machine();
    scenario.visidog(&["run", "--infinite", "--push", "--max-cycles", "1"]).exits(4).says("rolled back");
    assert_eq!(scenario.remote("show goal/g:answer.txt goal/g:log"), "42\n2");
}
