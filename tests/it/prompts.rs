//! Whole prompts, as an agent gets them. After a deliberate change, run this with `VISIDOG_UPDATE_SNAPSHOTS=1`.

use crate::support::*;

#[test]
fn each_role_s_prompt_is_as_recorded() {
    let intake = r#"{"criteria": [{"text": "The answer is 42", "check": "test"}, {"text": "The README explains it"}]}"#;
    let verdict =
        r#"{"verdict": "GOAL_VERIFIED", "criteria": [{"id": "C2", "satisfied": true, "evidence": "README:1"}]}"#;
    let worker = r#"echo $((40 + CALL)) > answer.txt; echo '{"status": "done", "summary": "Tried a number.", "notes": ["It is even."]}'"#;
    let scenario = Scenario::empty().file("answer.txt", "0\n").check("grep -x 42 answer.txt").commit();
    let scenario = scenario.reply("intake", intake).reply("verifier", verdict).worker(worker);
    scenario.run_with(&["--objective", "Find the answer", "--id", "g"]).exits(0);
    for (role, call) in
        [("intake", 1), ("planner", 1), ("phase-planner", 1), ("worker", 1), ("worker", 2), ("verifier", 1)]
    {
        assert_snapshot(&format!("{role}-{call}.md"), &scenario.prompt(role, call));
    }
}

#[test]
fn a_conversation_gets_only_what_is_new() {
    let plan = r#"{"phases": [{"name": "All", "criteria": ["C1"], "steps": ["Try a number"]}]}"#;
    let scenario =
        Scenario::red().reply("planner", plan).worker("echo $((40 + CALL)) > answer.txt").with_conversations();
    scenario.run().exits(0);
    for call in [1, 2] {
        assert_snapshot(&format!("continued-worker-{call}.md"), &scenario.prompt("worker", call));
    }
}
