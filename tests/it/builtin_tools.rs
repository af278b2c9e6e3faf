//! The built-in agent's tools, on real files and processes.

use serde_json::{Value, json};

use crate::support::model::{Model, Say};
use crate::support::{Scenario, assert_holds, assert_lacks};

/// What the worker is told when it makes these calls together. It then fixes the goal.
fn results<const N: usize>(scenario: Scenario, calls: [(&str, Value); N]) -> (Scenario, [String; N]) {
    let calls = calls.into_iter().fold(Say::default(), |say, (tool, arguments)| say.and(tool, arguments));
    let model = Model::playing("worker", [calls, Say::solution()]);
    let scenario = scenario.agent(&model.agent("anthropic"));
    scenario.run().exits(0);
    (scenario, model.requests_of("worker")[1].results().try_into().unwrap())
}

fn read(path: &str) -> (&'static str, Value) {
    ("read_file", json!({"path": path}))
}

fn write(path: &str, content: &str) -> (&'static str, Value) {
    ("write_file", json!({"path": path, "content": content}))
}

fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("edit_file", json!({"path": path, "old": old, "new": new}))
}

fn run(command: &str) -> (&'static str, Value) {
    ("run", json!({"command": command}))
}

#[test]
fn reads_are_paged_and_bounded() {
    let lines: String = (1..=9000).map(|number| format!("line {number}\n")).collect();
    let scenario = Scenario::red().file("long", lines).file("wide", "é".repeat(90_000)).file("blob", [1, 0, 2]);
    let page = ("read_file", json!({"path": "long", "offset": 8999, "limit": "1"}));
    let (_, [first, page, wide, blob, folder]) =
        results(scenario, [read("long"), page, read("wide"), read("blob"), read(".")]);
    assert!(first.starts_with("1\tline 1\n") && first.len() <= 30_000 && wide.len() < 5000);
    assert_holds(&first, &format!("go on with offset {}]", first.lines().count()));
    assert_eq!(page, "8999\tline 8999\n[9000 lines in all; go on with offset 9000]");
    assert_holds(&blob, "binary file");
    assert_holds(&folder, "list_files");
}

#[test]
fn listing_and_search_leave_out_what_git_ignores() {
    let scenario = Scenario::red().file(".gitignore", "build/\n").file("build/a.rs", "needle");
    let scenario = scenario.file("src/a.rs", "hay\nneedle\n").file(".config/b.txt", "needle");
    let search = |arguments| ("search", arguments);
    let calls = [
        ("list_files", json!({"glob": "*.rs"})),
        search(json!({"pattern": "ne+dle|repositoryformatversion"})),
        search(json!({"pattern": "needle", "path": "src"})),
        search(json!({"pattern": "("})),
    ];
    let (_, [listed, all, narrowed, broken]) = results(scenario, calls);
    assert_eq!(listed, "src/a.rs\n");
    assert_eq!(all, ".config/b.txt:1:needle\nsrc/a.rs:2:needle\n");
    assert_eq!(narrowed, "src/a.rs:2:needle\n");
    assert_holds(&broken, "not a regular expression");
}

#[test]
fn edits_are_exact_and_misses_are_helpful() {
    let scenario = Scenario::red().script("a.sh", "x=1\n\techo the total\nx=1\n").file("dos", "one\r\ntwo\r\n");
    let calls = [
        edit("a.sh", "x=1", "x=2"),
        edit("a.sh", "    echo the totals", ""),
        edit("a.sh", "total", "sum"),
        edit("dos", "one\ntwo", "one\nand\ntwo"),
        edit("latin", "caf", "th"),
    ];
    let (scenario, [twice, missed, _, _, latin]) = results(scenario.file("latin", b"caf\xe9"), calls);
    assert_holds(&twice, "occurs 2 times in a.sh (lines 1, 3)");
    assert_holds(&missed, "2\t\techo the total");
    assert_holds(&latin, "not UTF-8");
    assert_eq!(scenario.sh("test -x a.sh; cat a.sh"), "x=1\n\techo the sum\nx=1");
    assert_eq!(scenario.read("dos"), "one\r\nand\r\ntwo\r\n");
}

#[test]
fn paths_stay_inside_the_work_tree() {
    let scenario = Scenario::red();
    scenario.sh("echo private > ../notes/kept; ln -s ../notes out; ln -s ../notes/new broken; ln -s .git inner");
    let absolute = scenario.notes.join("kept").display().to_string();
    let calls = [
        read("../notes/kept"),
        read(&absolute),
        read("out/kept"),
        read("missing/../out/kept"),
        read(".git/config"),
        ("list_files", json!({"path": "out"})),
        write("out/new", "x"),
        write("broken", "x"),
        write("a/../../notes/new", "x"),
        edit("out/kept", "private", "x"),
        write(".git/new", "x"),
        write("inner/new", "x"),
        ("search", json!({"pattern": "private"})),
    ];
    let (scenario, [refused @ .., searched]) = results(scenario, calls);
    for result in refused {
        assert!(
            ["outside the work tree", "inside .git", "broken link"].iter().any(|why| result.contains(why)),
            "{result}"
        );
    }
    assert_eq!((searched.as_str(), scenario.note("kept").as_str()), ("No matches.", "private\n"));
    assert!(!scenario.notes.join("new").exists() && !scenario.has(".git/new"));
}

#[test]
fn every_write_can_be_undone() {
    let scenario = Scenario::red().file(".gitignore", "data/\n").file("data/only-copy", "mine").file("draft", "mine");
    let calls = [write("data/only-copy", "x"), write("draft", "x"), write("new/file", "x")];
    let (scenario, [ignored, ..]) = results(scenario, calls);
    assert_holds(&ignored, "could not be undone");
    assert_eq!(["data/only-copy", "draft", "new/file"].map(|path| scenario.read(path)), ["mine", "x", "x"]);
    scenario.visidog(&["undo"]).exits(0);
    assert_eq!((scenario.read("draft").as_str(), scenario.has("new/file")), ("mine", false));
}

#[test]
fn commands_report_their_end_and_their_output_is_bounded() {
    let slow = ("run", json!({"command": "echo begun; sleep 600", "timeout_seconds": 1}));
    let calls = [run("echo $VISIDOG_ROLE $VISIDOG_MODE; echo oops >&2; exit 7"), run("seq 999999"), slow];
    let (_, [failed, long, slow]) = results(Scenario::red(), calls);
    assert_eq!(failed, "[exit code 7]\nworker act\noops\n");
    assert!(long.len() < 31_000 && long.contains("\n1\n2\n") && long.ends_with("\n999999\n"));
    assert_eq!(slow, "[timed out after 1 s]\nbegun\n");
}

#[test]
fn secrets_reach_neither_the_shell_nor_the_model() {
    let (key, token) = ("sk-test-0123456789", "deploy-9876543210");
    let scenario = Scenario::red().env("ANTHROPIC_API_KEY", key).env("DEPLOY_TOKEN", token);
    let calls = [
        run("echo \"key=$ANTHROPIC_API_KEY.\" $DEPLOY_TOKEN"),
        read("settings"),
        write("settings", "token=[redacted DEPLOY_TOKEN]\nmore\n"),
    ];
    let (scenario, [echoed, shown, rewritten]) = results(scenario.file("settings", format!("token={token}\n")), calls);
    assert_holds(&echoed, "key=. [redacted DEPLOY_TOKEN]");
    assert_lacks(&shown, token);
    assert_holds(&rewritten, "redacted secret");
    assert_holds(&scenario.read("settings"), token);
}

#[test]
fn a_read_only_turn_is_refused_writes_and_commands() {
    let calls = [write("new", "x"), edit("answer.txt", "0", "1"), run("touch new"), read("answer.txt")];
    let calls = calls.into_iter().fold(Say::default(), |say, (tool, arguments)| say.and(tool, arguments));
    let model = Model::playing("planner", [calls]);
    let scenario = Scenario::red().agent(&model.agent("openai"));
    scenario.visidog(&["plan"]).exits(0);
    let results = model.results_of("planner");
    results[..3].iter().for_each(|result| assert_holds(result, "PLAN_MODE_READ_ONLY"));
    assert_eq!(results[3], "1\t0\n");
    assert!(!scenario.has("new"));
}
