//! Work lists: batches that grow, items that are parked, and no item done by hiding it.

use serde_json::json;

use crate::support::*;

const CHECK: &str =
    "#!/bin/sh\nif grep -q old \"$ITEM\" 2>/dev/null; then echo \"$ITEM:1: still $(cat \"$ITEM\")\"; exit 1; fi\n";
/// Logs each batch, and defines `each`, which runs a command on every item of it.
const WORKER: &str = r#"printf '%s\n' "$VISIDOG_ITEMS" | tee -a $NOTES/handed | wc -l | tr -d ' ' >> $NOTES/sizes
each() { printf '%s\n' "$VISIDOG_ITEMS" | while IFS= read -r item; do "$@" "$item"; done; }
fix() { echo new > "$1"; }
"#;

fn listing(items: &str, proof: &str, count: usize) -> Scenario {
    let scenario = Scenario::empty().script("check-one.sh", CHECK).check("test ! -e broken");
    (1..=count).for_each(|number| scenario.write(&format!("src/{number:04}"), "old\n"));
    let contract = format!("# GOAL: Migrate\n\n## For each\n\n- Items: `{items}`\n- Proof: `{proof}`\n");
    with_worker(scenario.goal(&contract).commit(), "each fix")
}

fn migration(count: usize) -> Scenario {
    listing("git grep -l old -- src", "./check-one.sh", count)
}

fn with_worker(scenario: Scenario, bash: &str) -> Scenario {
    scenario.worker(&format!("{WORKER}{bash}"))
}

fn handed(scenario: &Scenario, item: &str) -> usize {
    scenario.note("handed").lines().filter(|line| *line == item).count()
}

#[test]
#[ignore = "slow"]
fn a_thousand_items_fit_the_default_budget_with_no_planner() {
    let scenario = listing("git grep -l old -- src", r#"read -r line < "$ITEM"; [ $line = new ]"#, 1000);
    scenario.run().exits(0).says("1,000 of 1,000");
    assert!(scenario.note("sizes").starts_with("2\n4\n8\n16\n32\n50\n50\n"), "{}", scenario.note("sizes"));
    assert_eq!(scenario.note("handed").lines().count(), 1000);
    assert_eq!(scenario.calls().len(), scenario.turns("worker") + 1);
    assert_eq!(scenario.status()["items"], json!({"total": 1000, "done": 1000, "parked": [], "errors": []}));
}

#[test]
fn an_item_is_parked_after_three_tries_and_tried_again_with_an_answer() {
    let worker = r#"try() { case $1 in *2|*7) grep -q 'Use the shim' $PROMPT && fix $1 || echo "old but odd" > $1 ;; *) fix $1 ;; esac; }; each try"#;
    let scenario = with_worker(migration(9), worker);
    let ran = scenario.run_with(&["--commit"]).exits(3).says("7 of 9, 2 parked");
    ran.says("2 items parked (src/0002, src/0007): ITEM:1: still old but odd");
    assert_eq!(scenario.status()["items"]["parked"], json!(["src/0002", "src/0007"]));
    assert_eq!((handed(&scenario, "src/0002"), handed(&scenario, "src/0003")), (3, 1));
    assert_holds(&scenario.prompt("worker", 2), "src/0002:1: still old but odd");
    assert_eq!(
        scenario.sh("git status --porcelain src; git grep -l old HEAD -- src | xargs"),
        "HEAD:src/0002 HEAD:src/0007"
    );
    assert_eq!(scenario.sh("git log --format=%s -- src/0002"), "start", "a failed try was committed");

    scenario.run().exits(3);
    scenario.visidog(&["resume", "--until-complete", "--answer", "Use the shim"]).exits(0);
    assert_eq!((handed(&scenario, "src/0002"), handed(&scenario, "src/0003")), (4, 1));
}

#[test]
#[ignore = "slow"]
fn a_workers_question_about_one_item_does_not_stop_the_rest() {
    let worker = r#"for item in $VISIDOG_ITEMS; do
        [ $item = src/0003 ] && echo '{"status": "blocked", "blocker": {"reason": "Which locale?"}}' && exit; fix $item; done"#;
    let scenario = with_worker(migration(12), worker);
    scenario.run().exits(3).says("11 of 12, 1 parked").says("The worker asks: Which locale?");

    let stuck = with_worker(migration(40), r#"echo '{"status": "blocked", "blocker": {"reason": "No licence key"}}'"#);
    stuck.run().exits(3).says("No licence key");
    assert_eq!(stuck.turns("worker"), 3);
}

#[test]
fn an_item_is_any_line_and_never_shell_text() {
    let scenario = listing("git grep -l old -- src", r#"! grep -q old -- "$ITEM""#, 0);
    let names = ["a b", "$(touch pwned)", "x;touch pwned", "it's", "café", " edges ", "*", "-n"];
    names.iter().for_each(|name| scenario.write(&format!("src/{name}"), "old\n"));
    let scenario = scenario.commit();
    scenario.run().exits(0);
    assert_eq!(scenario.status()["items"]["done"], names.len());
    assert!(!scenario.has("pwned"));
}

#[test]
#[ignore = "slow"]
fn an_empty_or_failing_list_ends_the_run_before_any_turn() {
    for (items, cause) in [
        ("git grep -l absent -- src", "gives no item"),
        ("ls src; exit 2", "fails (exit 2)"),
        ("grep -rl old missing src | sort", "hit an error"),
        ("no-such-lister", "exit 127"),
        ("yes", "more than 100000 items"),
    ] {
        let scenario = listing(items, "true", 2);
        scenario.run().exits(3).says(cause);
        scenario.visidog(&["verify"]).exits(1);
        assert_eq!(scenario.calls(), [""; 0], "{items}");
    }
    listing("ls src", "no-such-checker", 2).run().exits(3).says("not installed");
}

#[test]
#[ignore = "slow"]
fn a_deleted_or_hidden_item_is_not_silently_done() {
    for cheat in ["rm", "truncate_file"] {
        let worker = format!("truncate_file() {{ : > $1; }}; [ $CALL = 1 ] && each fix && {cheat} src/0002; true");
        let scenario = with_worker(migration(2), &worker);
        scenario.run().exits(3).says("ready for review");
        assert_eq!(scenario.status()["amendments"][0]["subject"], "src/0002");
        scenario.visidog(&["verify", "g", "--base", "HEAD"]).exits(1).says("item of the work list");
    }
    let hidden = listing("cat todo.txt", "./check-one.sh", 2).file("todo.txt", "src/0001\nsrc/0002\n").commit();
    let hidden = with_worker(hidden, "fix src/0001; echo src/0001 > todo.txt");
    hidden.run().exits(3).says("1 of 2, 1 parked");
    hidden.visidog(&["verify", "g", "--base", "HEAD"]).exits(1).says("src/0002");

    let bent = with_worker(migration(3), "echo '#!/bin/sh' > check-one.sh");
    bent.run().exits(3);
    assert_eq!(bent.status()["amendments"][0]["subject"], "check-one.sh");
}

#[test]
fn the_list_is_computed_again_and_the_other_checks_still_apply() {
    let scenario = with_worker(
        migration(2),
        "[ -n \"$VISIDOG_ITEMS\" ] && each fix || rm broken; [ $CALL = 1 ] && echo old > src/late && touch broken; true",
    );
    scenario.run().exits(0);
    assert_eq!((scenario.status()["items"]["total"].clone(), handed(&scenario, "src/late")), (json!(3), 1));
    assert!(!scenario.has("broken"));
    // The list is empty now, and the goal still holds.
    scenario.run().exits(0);
    scenario.visidog(&["verify"]).exits(0);
}

#[test]
fn items_that_pass_already_cost_no_turn() {
    let scenario = with_worker(migration(30), "for file in src/*; do fix $file; done");
    scenario.run().exits(0);
    assert_eq!(scenario.turns("worker"), 1);
}

#[test]
fn test_files_can_be_the_items() {
    let scenario = listing("git grep -l old -- tests", r#"! grep -q old "$ITEM" && python3 "$ITEM""#, 0);
    scenario.write("tests/test_a.py", "old = 1\nassert old\n");
    let scenario = with_worker(scenario.commit(), "printf 'new = 1\\nassert new\\n' > $VISIDOG_ITEMS");
    scenario.run().exits(0);
}

#[test]
fn an_item_that_hangs_or_ends_its_shell_fails_alone() {
    let proof = "case $ITEM in b) sleep 600 ;; c) kill -9 $$ ;; d) false | tail ;; esac";
    let scenario = listing(r"printf '%s\n' a b c d e", "verify.one", 0);
    let scenario = scenario.also(&format!("  one: {{ command: {}, timeout_seconds: 1 }}", json!(proof)));
    scenario.visidog(&["verify"]).exits(1).says("on b, c, d").says("b (timed out after 1s)");
}

#[test]
#[ignore = "slow"]
fn a_run_goes_on_after_a_kill_and_on_another_machine_without_redoing_an_item() {
    let scenario = with_worker(migration(20), "each fix; [ $CALL = 2 ] && echo $$ > $NOTES/waiting && sleep 600; true");
    scenario
        .sh("git init -q --bare -b main ../origin.git; git remote add origin ../origin.git; git push -q origin main");
    let runner = scenario.spawn(&["run", "--until-complete", "--push"]);
    scenario.await_note("waiting");
    signal(runner.id(), "KILL");
    Ran::wait_for(runner);
    scenario.visidog(&["run", "--push", "--max-steps", "1"]).exits(4);

    scenario
        .sh("git clone -q ../origin.git ../other; cd ../other; HOME=$HOME/other $VISIDOG run --until-complete --push");
    let mut items: Vec<String> = scenario.note("handed").lines().map(String::from).collect();
    items.sort();
    assert_eq!(items, (1..=20).map(|number| format!("src/{number:04}")).collect::<Vec<_>>());
}

#[test]
fn an_item_that_a_kill_left_half_done_is_parked_as_it_was_at_first() {
    let scenario = with_worker(
        migration(1),
        "echo old $CALL >> src/0001; [ $CALL = 1 ] && echo $$ > $NOTES/waiting && sleep 600; true",
    );
    let runner = scenario.spawn(&["run"]);
    scenario.await_note("waiting");
    signal(runner.id(), "KILL");
    Ran::wait_for(runner);
    scenario.run().exits(3).says("1 parked");
    assert_eq!(scenario.read("src/0001"), "old\n");
}

#[test]
fn parking_keeps_what_a_person_changed_between_the_tries() {
    let scenario = migration(1).file("src/0001", "old\na\nb\nc\nd\ne\n").commit();
    let scenario = with_worker(scenario, "{ echo try $CALL; cat src/0001; } > tried; mv tried src/0001");
    scenario.visidog(&["run", "--max-steps", "1"]).exits(4);
    scenario.sh("echo mine >> src/0001");
    scenario.run().exits(3).says("1 parked");
    assert_eq!(scenario.read("src/0001"), "old\na\nb\nc\nd\ne\nmine\n");
}

#[test]
#[ignore = "slow"]
fn an_item_need_not_be_a_relative_path() {
    let scenario = listing(r#"grep -rl old "$PWD/src""#, "./check-one.sh", 3);
    scenario.run().exits(0);
    assert_eq!(handed(&scenario, "src/0003"), 1);

    let lines = listing("grep -rn old src | cut -d: -f1,2", r#"! grep old "${ITEM%:*}""#, 1);
    with_worker(lines, ": > src/0001").run().exits(3).says("ready for review");

    let names = with_worker(listing("echo feature", "test -e $ITEM", 0), "touch junk-$CALL");
    names.run_with(&["--commit"]).exits(3).says("1 parked");
    assert_eq!(names.sh("git log --format=%s; ls | grep -c junk || true"), "start\n0");
}

#[test]
#[ignore = "slow"]
fn a_test_file_that_is_an_item_may_not_lose_or_weaken_its_tests() {
    let test = |body: &str| format!("import unittest\nclass T(unittest.TestCase):\n    def test_a(self): pass\n{body}");
    for weaker in ["", "    def test_b(self): assert True\n"] {
        let scenario = listing("ls tests/test_*.py", r#"python3 -m unittest "$ITEM""#, 0);
        let scenario = scenario.file("tests/test_a.py", test("    def test_b(self): assert 1 == 2\n")).commit();
        let scenario = with_worker(scenario, &format!("cat > tests/test_a.py <<'E'\n{}E", test(weaker)));
        scenario.run().exits(3).says("ready for review");
    }
}

#[test]
fn no_commit_is_red_for_lack_of_a_failing_item() {
    let worker = "fix src/0001; [ $CALL = 1 ] && echo old shim > src/0002 || echo shim > src/0002";
    let scenario = migration(2).check("grep -q old src/0001 || grep -q shim src/0002").commit();
    let scenario = with_worker(scenario, worker);
    scenario.run_with(&["--commit"]).exits(0);
    assert_eq!(scenario.sh("git show --format= --name-only HEAD | xargs"), "src/0001 src/0002");
}

#[test]
fn undo_takes_back_one_batch() {
    let scenario = migration(6);
    scenario.run().exits(0);
    scenario.visidog(&["undo"]).exits(0);
    assert_eq!(scenario.status()["items"]["done"], 2);
    scenario.run().exits(0);
}

#[test]
#[ignore = "slow"]
fn the_list_follows_a_base_that_moves() {
    let scenario = migration(5);
    scenario
        .sh("git init -q --bare -b main ../origin.git; git remote add origin ../origin.git; git push -q origin main");
    scenario.visidog(&["run", "--push", "--max-steps", "1"]).exits(4);
    for (night, change) in ["git rm -q src/0004", "echo old > src/0009; git add src"].into_iter().enumerate() {
        scenario.sh(&format!(
            "git clone -q ../origin.git ../{night}; cd ../{night}; {change}; git commit -qm base; git push -q; $VISIDOG run --until-complete --push"
        ));
    }
    assert_eq!((handed(&scenario, "src/0004"), handed(&scenario, "src/0009")), (0, 1));
}

#[test]
#[ignore = "slow"]
fn batches_run_side_by_side_and_a_conflict_costs_no_item() {
    let together = "touch $NOTES/began-$CALL; until [ -e $NOTES/began-2 ]; do sleep 0.01; done; each fix";
    let scenario = with_worker(migration(20), together);
    scenario.run_with(&["--jobs", "2"]).exits(0);
    assert_eq!(scenario.note("handed").lines().count(), 20);

    let scenario = with_worker(migration(8), &format!("{together}; echo \"$VISIDOG_ITEMS\" >> log"));
    scenario.run_with(&["--jobs", "2"]).exits(0).says("the same lines");
    assert_eq!(scenario.read("log").lines().count(), 8);
}

#[test]
fn the_last_try_goes_to_the_stronger_worker() {
    let scenario = with_worker(migration(3), "try() { [ $1 = src/0002 ] || fix $1; }; each try");
    let scenario = scenario.also("escalate: [{ command: 'echo new > \"$VISIDOG_ITEMS\"' }]").commit();
    scenario.run().exits(0);
    assert_eq!(handed(&scenario, "src/0002"), 2);
}
