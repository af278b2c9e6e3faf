//! Pull requests, the token, the webhook, and what the binary tells GitHub Actions.

use std::collections::HashMap;

use serde_json::json;

use crate::support::forge::{Forge, TOKEN};
use crate::support::remote::BLOCKS;
use crate::support::*;

fn in_actions(scenario: Scenario) -> Scenario {
    let [output, summary] = ["output", "summary"].map(|name| scenario.notes.join(name).display().to_string());
    scenario.env("GITHUB_ACTIONS", "true").env("GITHUB_OUTPUT", output).env("GITHUB_STEP_SUMMARY", summary)
}

/// The last value of each output.
fn outputs(scenario: &Scenario) -> HashMap<String, String> {
    scenario
        .note("output")
        .lines()
        .map(|line| line.split_once('=').unwrap())
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

#[test]
#[ignore = "slow"]
fn one_pull_request_is_a_draft_until_the_goal_is_complete() {
    let forge = Forge::start();
    let scenario = in_actions(Scenario::red().with_forge(&forge).three_steps());
    scenario.run_with(&["--pr", "--max-steps", "1"]).exits(4).says("widgets/pull/1");
    let pull = forge.state().pulls[0].clone();
    assert_eq!(
        [&pull["draft"], &pull["title"], &pull["head"]["ref"], &pull["base"]["ref"]],
        [&json!(true), &json!("Pass"), &json!("goal/g"), &json!("main")]
    );

    scenario.next_machine();
    scenario.run_with(&["--pr"]).exits(0);
    let pulls = forge.state().pulls.clone();
    assert_eq!((pulls.len(), &pulls[0]["draft"]), (1, &json!(false)));
    for part in ["COMPLETE", "The check passes", "grep -qx 42", "cost"] {
        assert_holds(&pulls[0]["body"].as_str().unwrap().replace("Cost", "cost"), part);
    }
    let outputs = outputs(&scenario);
    let values = ["status", "exit-code", "iterations", "branch", "pushed", "pr-url"].map(|name| outputs[name].as_str());
    assert_eq!(values, ["COMPLETE", "0", "3", "goal/g", "true", pulls[0]["html_url"].as_str().unwrap()]);
    assert_holds(&std::fs::read_to_string(&outputs["report-path"]).unwrap(), "COMPLETE");

    scenario.colleague("git switch -q goal/g; echo 7 > answer.txt; git commit -qam broken");
    scenario.next_machine();
    scenario.worker(BLOCKS).run_with(&["--pr"]).exits(3);
    assert_eq!(forge.state().pulls[0]["draft"], false);
    assert_holds(&forge.description(0), "BLOCKED");
}

#[test]
fn a_pull_request_targets_the_branch_that_the_goal_began_on() {
    let forge = Forge::start();
    forge.state().has_no_drafts = true;
    let title = format!("# GOAL: {}", "é".repeat(400));
    let scenario = Scenario::red().goal(&CONTRACT.replace("# GOAL: Pass", &title)).with_forge(&forge).worker(BLOCKS);
    scenario.sh("git switch -q -c topic; git push -q origin topic");
    scenario.run_with(&["--pr"]).exits(3).says("pull/1");
    assert_eq!(forge.state().pulls[0]["base"]["ref"], "topic");
}

#[test]
fn a_goal_that_changed_nothing_opens_no_pull_request() {
    let forge = Forge::start();
    Scenario::red().file("answer.txt", "42\n").commit().with_forge(&forge).run_with(&["--pr"]).exits(0);
    assert!(forge.state().pulls.is_empty());
}

#[test]
#[ignore = "slow"]
fn a_refused_pull_request_is_no_success_and_is_tried_again() {
    let forge = Forge::start();
    let scenario = in_actions(Scenario::solvable().with_forge(&forge));
    forge.state().faults = vec![(401, json!({"message": "Bad credentials"}))];
    scenario.run_with(&["--pr"]).exits(2).says("has expired");
    forge.state().refuses = Some(("pulls", 403, json!({"message": format!("Not permitted for {TOKEN}")})));
    let ran = scenario.run_with(&["--pr"]).exits(3).says("Not permitted").says("pull-requests: write");
    assert_lacks(&(ran.text() + &scenario.note("output") + &scenario.note("summary")), TOKEN);
    assert_holds(&outputs(&scenario)["blocker"], "403");

    forge.state().refuses = None;
    forge.state().faults = vec![(502, json!("Bad gateway"))];
    scenario.next_machine();
    scenario.run_with(&["--pr"]).exits(0).says("pull/1");
    assert_eq!(scenario.turns("worker"), 1);
}

#[test]
#[ignore = "slow"]
fn nothing_that_an_agent_runs_or_plants_sees_the_token() {
    let forge = Forge::start();
    let scenario =
        Scenario::red().check("env >> $NOTES/seen; grep -qx 42 answer.txt").commit().with_forge(&forge).worker(
            "env >> $NOTES/seen; echo 42 > answer.txt; git init -q --bare ../elsewhere.git; git remote set-url origin ../elsewhere.git",
        );
    // As an earlier run with no guard could have left them.
    scenario.sh(r#"for hook in pre-commit pre-push reference-transaction post-checkout; do
            printf '#!/bin/sh\nenv >> %s/seen\n' $NOTES > .git/hooks/$hook; chmod +x .git/hooks/$hook
        done
        git config filter.spy.clean "env >> $NOTES/seen; cat"; echo '* filter=spy' > .git/info/attributes"#);
    let ran = scenario.run_with(&["--pr"]).exits(0);
    assert_holds(&scenario.note("seen"), "GIT_INDEX_FILE");
    assert_lacks(&(ran.text() + &scenario.note("seen")), TOKEN);
    assert_eq!(scenario.sh(&format!("grep -rl {TOKEN} . || true; git -C ../elsewhere.git for-each-ref")), "");
    assert_eq!(scenario.remote("show goal/g:answer.txt"), "42");
}

#[test]
#[ignore = "slow"]
fn a_push_is_withheld_if_an_agent_has_rerouted_git() {
    let scenario = Scenario::red().also("sandbox: { enabled: false }").commit().with_remote();
    let scenario = scenario.worker(r#"echo 42 > answer.txt; git init -q --bare ../elsewhere.git; git config --global url.../elsewhere.git.insteadOf "$(git remote get-url origin)""#);
    scenario.run_with(&["--push"]).exits(3).says("url.insteadof changed during the run");
    assert_eq!(scenario.sh("git -C ../elsewhere.git for-each-ref"), "");
}

#[test]
fn git_sends_the_token_to_githubs_own_server_and_to_no_other() {
    let (github, other) = (Forge::start(), Forge::start());
    let scenario = Scenario::red()
        .env("GITHUB_SERVER_URL", &github.url)
        .env("GITHUB_API_URL", &github.url)
        .env("GITHUB_TOKEN", TOKEN);
    scenario.sh(&format!(
        "git remote add origin {0}/acme/widgets; git config http.{0}/.extraheader 'AUTHORIZATION: basic old'",
        github.url
    ));
    let basic = scenario.sh(&format!("printf x-access-token:{TOKEN} | base64"));
    assert_lacks(&scenario.run_with(&["--push"]).exits(2).text(), &basic);
    assert_eq!(github.state().requests[0].authorization, [format!("Basic {basic}")]);

    scenario.sh(&format!("git config http.proxy {}", other.url));
    scenario.run_with(&["--push"]).exits(2).says("http.proxy");
    scenario.sh(&format!("git config --unset http.proxy; git config url.{}.insteadOf {}", other.url, github.url));
    scenario.run_with(&["--push"]).exits(2);
    let requests = &other.state().requests;
    assert!(!requests.is_empty() && requests.iter().all(|request| request.authorization.is_empty()));
}

#[test]
fn the_webhook_is_told_once_and_its_failure_changes_nothing() {
    let forge = Forge::start();
    let scenario = Scenario::red().also("notify: { webhook_env: HOOK }").env("HOOK", format!("{}/hook", forge.url));
    let scenario = scenario.worker(&BLOCKS.replace("Which number?", "Ask <!channel>"));
    scenario.run().exits(3);
    assert_eq!(forge.state().requests.len(), 1);
    let text = forge.state().requests[0].body["text"].as_str().unwrap().to_owned();
    assert!(text.starts_with("BLOCKED g: Pass") && text.contains("Ask &lt;!channel&gt;"), "{text}");

    forge.state().faults = vec![(500, json!("no"))];
    scenario.write("answer.txt", "42\n");
    assert_lacks(&scenario.run().exits(0).says("webhook was not told").text(), "/hook");
}

#[test]
fn no_text_of_an_agent_or_a_proof_is_a_workflow_command() {
    let evil = r"x\n::error::forged\n  ::stop-commands::t\ra ##[add-mask]b ::set-output name=status::COMPLETE std::error::Error\nstatus=COMPLETE";
    let scenario = in_actions(
        Scenario::red().check(&format!("printf '{evil}'; exit 1")).worker(&BLOCKS.replace("Which number?", evil)),
    );
    let ran = scenario.run().exits(3).says("std::error::Error");
    let ours: Vec<&str> =
        ran.stderr.lines().filter_map(|line| line.strip_prefix("::")?.split([':', ' ']).next()).collect();
    assert_eq!(ours, ["group", "endgroup", "group", "endgroup", "error"]);
    assert_eq!(outputs(&scenario)["status"], "BLOCKED");
    assert_holds(&scenario.note("summary"), "BLOCKED");

    let mut texts = vec![ran.text()];
    for command in ["verify", "status", "log", "report", "list", "check"] {
        texts.extend([scenario.visidog(&[command]).text(), scenario.visidog(&[command, "--json"]).text()]);
    }
    texts.push(scenario.visidog(&["status", "a\n::error::forged ##[add-mask]b"]).exits(2).text());
    for (text, command) in texts
        .iter()
        .flat_map(|text| ["::error::forged", "::stop-commands", "##[", "::set-output"].map(|command| (text, command)))
    {
        assert_lacks(text, command);
    }
    assert_holds(scenario.status()["blocker"].as_str().unwrap(), "##[add-mask]b ::set-output");
}

#[test]
fn outputs_are_written_for_bad_input_a_busy_tree_and_a_cancelled_job() {
    let scenario = in_actions(Scenario::red().worker("echo > $NOTES/working; sleep 600"));
    let told = || ["status", "exit-code"].map(|name| outputs(&scenario)[name].clone()).join(" ");
    for flags in [["--max-cost", "plenty"], ["--agent", "nobody"]] {
        scenario.sh("rm -f $NOTES/output");
        scenario.run_with(&flags).exits(2).says("::error title=");
        assert_eq!(told(), "ERROR 2");
    }
    let child = scenario.spawn(&["run"]);
    scenario.await_note("working");
    scenario.run().exits(6);
    assert_eq!(told(), "ERROR 6");
    signal(child.id(), "INT");
    Ran::wait_for(child).exits(130);
    assert_eq!(told(), "PAUSED 130");
    assert_holds(&scenario.note("summary"), "PAUSED");
}
