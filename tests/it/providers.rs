//! What holds for every agent: who is chosen, what it costs, and what happens when it is turned away.

use serde_json::{Value, json};

use crate::support::model::{Fault, Model, Say};
use crate::support::{CONTRACT, Scenario, assert_holds, assert_lacks};

const PRICES: &str = "prices: { m: { input: 1000, output: 5000, cached: 100 } }";

/// A worker that would go on for ever, at 120 tokens or $0.204 a request.
fn tireless() -> Model {
    Model::serve(|request| match request.role() {
        "worker" => Say::call("write_file", json!({"path": "notes", "content": request.results().len().to_string()})),
        _ => request.usual_reply(),
    })
}

/// A PATH with the tools that the scenarios need and no agent, whatever this machine has installed.
fn without_agents(scenario: Scenario) -> Scenario {
    scenario.sh("mkdir -p ../bin; for tool in git grep cat dirname sleep; do ln -s $(command -v $tool) ../bin; done");
    let path = scenario.root().join("bin").display().to_string();
    scenario.env("PATH", path)
}

/// A stand-in for a CLI as the worker, which runs `bash`.
fn with_cli(name: &str, program: &str, bash: &str) -> Scenario {
    let script = format!("#!/bin/bash\necho \"$*\" >> $NOTES/args; cat > /dev/null\n{bash}\n");
    let scenario = Scenario::red().also(&format!("agents: {{ worker: {name} }}"));
    without_agents(scenario.script(&format!("../bin/{program}"), &script))
}

fn say(events: &[Value]) -> String {
    events.iter().map(|event| format!("cat <<'EVENT'\n{event}\nEVENT\n")).collect()
}

#[test]
fn each_role_can_have_its_own_agent_and_model() {
    let (one, other) = (Model::playing("worker", [Say::solution()]), Model::playing("worker", []));
    let scenario = Scenario::red().agent("anthropic").env("ANTHROPIC_BASE_URL", &one.url);
    let scenario = scenario.env("OPENAI_BASE_URL", format!("{}/v1", other.url));
    scenario.also("agents: { verifier: openai }\nmodels: { planning: wise, coding: quick }").run().exits(0);
    let used = |model: &Model| -> Vec<String> {
        model.requests().iter().map(|it| format!("{} {}", it.role(), it.body["model"].as_str().unwrap())).collect()
    };
    assert_eq!(used(&one), ["planner wise", "phase planner wise", "worker quick", "worker quick"]);
    assert_eq!(used(&other), ["verifier gpt-6.2-sol"]);
}

#[test]
fn the_flags_beat_the_config() {
    let model = Model::playing("worker", [Say::solution()]);
    let scenario = Scenario::red();
    let order = format!("[{{ command: {} }}, {}]", scenario.agent_command(), model.agent("openai"));
    let scenario = scenario.agent(&order);
    scenario.run_with(&["--agent", "hal"]).exits(2).says("claude, codex");
    scenario.run_with(&["--agent", "openai", "--model", "flagged"]).exits(0);
    assert!(scenario.calls().is_empty() && model.requests().iter().all(|request| request.body["model"] == "flagged"));
}

#[test]
fn detection_prefers_a_cli_to_a_key_and_names_the_account() {
    let scenario = without_agents(Scenario::red().agent("null"));
    scenario.run().exits(3).says("ANTHROPIC_API_KEY");
    let scenario = scenario.env("OPENAI_API_KEY", "sk-test-0123456789");
    scenario.visidog(&["check"]).says("openai (gpt-").says("paid per token (OPENAI_API_KEY)");
    std::os::unix::fs::symlink(scenario.agent_command(), scenario.root().join("bin/claude")).unwrap();
    scenario.visidog(&["check"]).says("claude").says("subscription");
    assert!(scenario.calls().is_empty());
}

#[test]
fn an_agent_that_is_not_there_blocks_with_the_remedy() {
    let keyless = Model::playing("worker", []).agent("openai").replace(" }", ", api_key_env: MY_KEY }");
    for (agent, remedy) in [
        ("codex", "npm install -g @openai/codex"),
        (&keyless, "Set MY_KEY"),
        ("{ command: ./missing.sh --fast }", "cannot be run"),
        ("{ command: ./answer.txt }", "cannot be run"),
    ] {
        let scenario = without_agents(Scenario::red().agent(agent));
        scenario.run().exits(3).says(remedy);
        assert_eq!(scenario.status()["iteration"], 0);
    }
}

#[test]
fn a_command_that_misses_a_tool_has_only_failed_its_turn() {
    let scenario = Scenario::red().worker("[ $CALL = 1 ] && { no-such-tool; exit; }; echo 42 > answer.txt");
    scenario.run().exits(0).says("no-such-tool");
    assert_eq!(scenario.status()["iteration"], 2);
}

#[test]
fn a_command_is_told_its_turn_and_sees_the_model_keys() {
    let told = "echo $VISIDOG_MODE $VISIDOG_GOAL $VISIDOG_PHASE $VISIDOG_ITERATION $OPENAI_API_KEY > $NOTES/told";
    let scenario = Scenario::red().worker(&format!("{told}; echo 42 > answer.txt")).env("OPENAI_API_KEY", "k");
    scenario.run().exits(0);
    assert_eq!(scenario.note("told"), "act g 0 1 k\n");
}

#[test]
fn a_bad_key_blocks_after_one_request_and_is_never_shown() {
    let key = "sk-test-0123456789";
    for (status, message) in [(401, format!("Incorrect key {key}")), (429, "insufficient_quota".into())] {
        let model = Model::serve(move |_| Say::error(status, &message));
        let scenario = Scenario::red().agent(&model.agent("openai")).env("OPENAI_API_KEY", key);
        assert_lacks(&scenario.run().exits(3).says("Check the key in OPENAI_API_KEY").text(), key);
        assert_eq!(model.requests().len(), 1);
        assert_eq!(scenario.sh(&format!("grep -rl {key} . || true")), "");
    }
}

#[test]
fn the_next_agent_takes_over_and_the_refused_turn_is_no_iteration() {
    for refusal in [Say::error(401, "Bad key"), Say::error(429, "Slow down").retry_after(3600)] {
        let (first, second) = (Model::playing("worker", [refusal]), Model::playing("worker", [Say::solution()]));
        let scenario = Scenario::red().agent(&format!("[{}, {}]", first.agent("openai"), second.agent("openai")));
        scenario.run_with(&["--max-iterations", "1"]).exits(0);
        assert_eq!((first.requests_of("worker").len(), &scenario.status()["iteration"]), (1, &json!(1)));
    }
}

#[test]
#[ignore = "slow"]
fn a_server_that_sends_nothing_is_a_refusal() {
    for limit in ["idle", "turn"] {
        let silent = Model::playing("worker", [Say::default().with(Fault::Silence)]);
        let scenario = Scenario::solvable();
        let order = format!("[{}, {{ command: {} }}]", silent.agent("openai"), scenario.agent_command());
        let scenario =
            scenario.also(&format!("agents: {{ worker: {order} }}\nexecution: {{ {limit}_timeout_seconds: 2 }}"));
        scenario.run_with(&["--max-iterations", "1"]).exits(0).says("sent nothing");
        assert_eq!((silent.requests().len(), scenario.turns("worker")), (1, 1));
    }
}

#[test]
#[ignore = "slow"]
fn a_lasting_overload_is_backed_off_from_and_is_no_iteration() {
    let overloads = vec![Say::error(529, "Overloaded").retry_after(0); 4];
    let model = Model::playing("worker", overloads.into_iter().chain([Say::solution()]));
    let scenario = Scenario::red().agent(&model.agent("anthropic"));
    scenario.run_with(&["--max-iterations", "1"]).exits(0).says("Waiting");
}

#[test]
#[ignore = "slow"]
fn a_reset_before_the_deadline_is_waited_for() {
    let limited = [0, 0, 0, 2].map(|seconds| Say::error(429, "Slow down").retry_after(seconds));
    let model = Model::playing("worker", limited.into_iter().chain([Say::solution()]));
    let scenario = Scenario::red().agent(&model.agent("anthropic"));
    scenario.run_with(&["--deadline", "10m", "--max-iterations", "1"]).exits(0).says("Waiting");
}

#[test]
fn a_reset_past_the_deadline_exits_continue_with_the_time() {
    let headers = vec![("retry-after", "Thu, 01 Jan 2099 04:06:00 GMT".into())];
    let model = Model::playing("worker", [Say { headers, ..Say::error(429, "Slow down") }, Say::solution()]);
    let scenario = Scenario::red().agent(&model.agent("anthropic"));
    scenario.run_with(&["--deadline", "10m"]).exits(4).says("2099-01-01T04:06");
    assert_eq!(scenario.status()["iteration"], 0);
    scenario.run().exits(0);
}

#[test]
fn an_overflow_is_tried_again_with_a_smaller_prompt() {
    let model =
        Model::playing("worker", [Say::error(400, "prompt is too long: 9 tokens > 8 maximum"), Say::solution()]);
    let scenario = Scenario::red().check("seq -f 'error: number %g is wrong' 500; grep -qx 42 answer.txt");
    scenario.agent(&model.agent("anthropic")).run_with(&["--max-iterations", "1"]).exits(0);
    let sizes: Vec<usize> = model.requests_of("worker").iter().map(|it| it.body.to_string().len()).collect();
    assert!(sizes[1] < sizes[0], "{sizes:?}");
}

#[test]
fn a_prompt_that_never_fits_blocks() {
    let model = Model::serve(|request| match request.role() {
        "worker" => Say::error(400, "prompt is too long: 9 tokens > 8 maximum"),
        _ => request.usual_reply(),
    });
    let scenario = Scenario::red().agent(&model.agent("anthropic"));
    scenario.run().exits(3).says("prompt is too long");
    assert_eq!(scenario.status()["iteration"], 0);
}

#[test]
fn budgets_stop_a_turn_between_requests() {
    for (flag, amount, says) in [("--max-tokens", "600", "token budget"), ("--max-cost", "1", "cost budget")] {
        let model = tireless();
        let scenario = Scenario::red().agent(&model.agent("anthropic")).also(PRICES);
        scenario.run_with(&[flag, amount]).exits(1).says(says);
        let status = scenario.status();
        assert_eq!((model.requests().len(), &status["tokens"]["total"]), (5, &json!(600)));
        assert!((status["cost_usd"].as_f64().unwrap() - 1.02).abs() < 1e-9);
    }
}

#[test]
fn a_cost_is_unknown_unless_priced_or_reported() {
    let model = Model::playing("worker", [Say::solution()]);
    let scenario = Scenario::red().agent(&model.agent("openai"));
    scenario.run_with(&["--max-cost", "5"]).exits(2).says("prices");
    assert!(model.requests().is_empty());
    scenario.run().exits(0).says("cost unknown");
    assert_eq!(scenario.status()["cost_usd"], Value::Null);

    let model = Model::serve(|request| Say { cost: Some(0.25), ..request.usual_reply() });
    let scenario = Scenario::red().agent(&model.agent("openai"));
    scenario.visidog(&["plan"]).exits(0);
    assert_eq!(scenario.status()["cost_usd"], 0.5);
}

#[test]
fn words_in_tool_output_are_no_failure() {
    let noise =
        Say::call("run", json!({"command": "echo 401 invalid api key, rate limit, prompt is too long; exit 1"}));
    let model = Model::playing("worker", [noise, Say::solution()]);
    let scenario = Scenario::red().agent(&model.agent("openai"));
    scenario.run().exits(0);
    assert_eq!(scenario.status()["turns"], 4);
}

fn claude_calls(tool: &str) -> Value {
    let content = json!([{"type": "tool_use", "id": "t", "name": tool, "input": {}}]);
    json!({"type": "assistant", "message": {"id": "a", "content": content, "usage": {"input_tokens": 700}}})
}

#[test]
#[ignore = "slow"]
fn a_cli_is_cut_by_the_budget_and_its_usage_is_kept() {
    let scenario = with_cli("claude", "claude", &(say(&[claude_calls("Bash"), claude_calls("Bash")]) + "sleep 600"));
    let scenario = scenario.goal(&format!("{CONTRACT}\n## Plan\n\n- [ ] Answer\n"));
    scenario.run_with(&["--max-tokens", "500"]).exits(1);
    assert_eq!(scenario.status()["tokens"]["total"], 700);
    assert!(scenario.status()["cost_usd"].as_f64().unwrap() > 0.0);
}

#[test]
#[ignore = "slow"]
fn a_silent_tool_call_is_not_idleness() {
    let done = say(&[json!({"type": "result", "result": "Done."})]);
    let bash = format!("{}sleep 3; echo 42 > answer.txt\n{done}", say(&[claude_calls("Bash")]));
    let scenario = with_cli("claude", "claude", &bash).also("execution: { idle_timeout_seconds: 2 }");
    scenario.run_with(&["--max-iterations", "1"]).exits(0);
}

#[test]
fn a_subscription_window_is_read_from_its_event() {
    let window =
        json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 4070923560u64}});
    let result = json!({"type": "result", "subtype": "success", "is_error": true, "result": "You've hit your limit"});
    let scenario = with_cli("claude", "claude", &(say(&[window, result]) + "exit 1"));
    scenario.run_with(&["--deadline", "1h"]).exits(4).says("2099-01-01T04:06");
}

#[test]
fn a_worker_that_is_denied_every_edit_blocks() {
    let result = json!({"type": "result", "permission_denials": [{"tool_name": "Edit", "tool_use_id": "t"}]});
    let scenario = with_cli("claude", "claude", &say(&[claude_calls("Edit"), result]));
    scenario.run().exits(3).says("denied permission");
    assert_eq!(scenario.status()["iteration"], 0);
}

#[test]
fn a_cli_that_fails_at_start_up_blocks_with_its_stderr() {
    let scenario = with_cli("{ cli: gemini, args: [--fast] }", "gemini", "echo Unknown argument: fast >&2; exit 1");
    scenario.run().exits(3).says("Unknown argument: fast");
    assert_holds(&scenario.note("args"), " --fast\n");
}

#[test]
fn cursor_replies_with_its_last_message() {
    let message = |text: &str| json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}});
    let blocked = json!({"status": "blocked", "blocker": {"reason": "Which answer?"}}).to_string();
    let result = json!({"type": "result", "result": format!("Looking.{blocked}"), "usage": {"inputTokens": 9}});
    let scenario = with_cli("cursor", "cursor-agent", &say(&[message("Looking."), message(&blocked), result]));
    scenario.run().exits(3).says("Which answer?");
    assert_eq!(scenario.status()["tokens"]["input"], 9);
}

#[test]
fn a_request_above_the_tokens_per_minute_is_not_waited_for() {
    let model = Model::serve(|_| Say::error(429, "Limit 10, Requested 11. The input or output tokens must be reduced"));
    Scenario::red().agent(&model.agent("openai")).run_with(&["--deadline", "1m"]).exits(3).says("must be reduced");
}

fn whole(body: Value) -> Say {
    Say::default().with(Fault::Raw(200, "application/json", body.to_string()))
}

#[test]
fn a_refusal_is_no_finished_step_and_a_timeout_in_the_stream_is_tried_again() {
    let refusal = whole(json!({"choices": [{"message": {"refusal": "Not this."}, "finish_reason": "stop"}]}));
    let model = Model::playing("worker", [refusal]);
    let scenario = Scenario::red().agent(&model.agent("openai"));
    scenario.run_with(&["--max-iterations", "1"]).exits(3).says("refused to answer. Not this.");

    let timeout = whole(json!({"type": "error", "error": {"type": "timeout_error", "message": "Too slow"}}));
    let model = Model::playing("worker", [timeout, Say::solution()]);
    Scenario::red().agent(&model.agent("anthropic")).run_with(&["--max-iterations", "1"]).exits(0);
}

#[test]
fn a_refusal_gives_its_grounds_and_the_next_agent_takes_over() {
    let details = json!({"type": "refusal", "category": "cyber", "explanation": "Not this."});
    let refusal = whole(json!({"type": "message", "content": [], "stop_reason": "refusal", "stop_details": details}));
    let model = Model::playing("worker", [refusal]);
    let scenario = Scenario::solvable();
    let order =
        format!("agents: {{ worker: [{}, {{ command: {} }}] }}", model.agent("anthropic"), scenario.agent_command());
    let ran = scenario.also(&order).run_with(&["--max-iterations", "1"]).exits(0).says("cyber: Not this.");
    assert_lacks(&ran.text(), "Check the key");
}

#[test]
fn a_spend_limit_blocks_even_in_the_middle_of_a_turn() {
    let limit = Say::error(400, "You have reached your specified workspace API usage limits.");
    let model = Model::playing("worker", [Say::call("list_files", "{}"), limit]);
    let scenario = Scenario::red().agent(&model.agent("anthropic"));
    scenario.run().exits(3).says("usage limits");
    assert_eq!(model.requests_of("worker").len(), 2);
}

#[test]
fn a_wait_is_read_from_milliseconds_or_from_words_in_the_stream() {
    let exact = Say { headers: vec![("retry-after-ms", "7200000".into())], ..Say::error(429, "Slow down") };
    let words = whole(json!({"error": {"code": "rate_limit_exceeded", "message": "Please try again in 2h0m1.5s."}}));
    for limit in [exact, words] {
        let model = Model::playing("worker", [limit]);
        Scenario::red().agent(&model.agent("openai")).run_with(&["--deadline", "1h"]).exits(4);
        assert_eq!(model.requests_of("worker").len(), 1);
    }
}

#[test]
fn cache_reads_cost_a_tenth_unless_they_are_priced() {
    let model = Model::playing("worker", [Say::solution()]);
    let scenario = Scenario::red().agent(&model.agent("openai"));
    let scenario = scenario.also("prices: { m: { input: 1000, output: 5000 } }");
    scenario.run().exits(0);
    assert!((scenario.status()["cost_usd"].as_f64().unwrap() - model.requests().len() as f64 * 0.204).abs() < 1e-9);
}

#[test]
fn detection_prefers_a_key_to_a_personal_gemini_login() {
    let scenario = without_agents(Scenario::red().agent("null").script("../bin/gemini", "#!/bin/bash\n"));
    let scenario =
        scenario.file("../home/.gemini/settings.json", r#"{"security": {"auth": {"selectedType": "oauth-personal"}}}"#);
    scenario.visidog(&["check"]).says("Gemini CLI");
    let scenario = scenario.env("ANTHROPIC_AUTH_TOKEN", "token-0123456789");
    scenario.visidog(&["check"]).says("anthropic (claude-");
    scenario.env("GOOGLE_CLOUD_PROJECT", "ours").visidog(&["check"]).says("Gemini CLI");
}

#[test]
#[ignore = "slow"]
fn an_effort_reaches_each_kind_of_agent_and_is_part_of_its_name() {
    for (agent, program, flag) in [
        ("claude", "claude", "--effort low"),
        ("codex", "codex", "-c model_reasoning_effort=low"),
        ("opencode", "opencode", "--variant low"),
        ("cursor", "cursor-agent", "--model m[fast=false,effort=low]"),
    ] {
        let scenario = with_cli(&format!("{{ cli: {agent}, model: 'm[fast=false]', effort: low }}"), program, "exit 1");
        scenario.run().exits(3).says(&format!("{agent} (m[fast=false], low effort)"));
        assert_holds(&scenario.note("args"), flag);
    }
    let scenario = Scenario::red().worker("[ $VISIDOG_EFFORT = max ] && echo 42 > answer.txt");
    let agent = format!("{{ command: {}, effort: max }}", scenario.agent_command());
    scenario.agent(&agent).run_with(&["--max-iterations", "1"]).exits(0);
}

#[test]
fn an_agent_to_escalate_to_is_checked_before_any_turn() {
    let scenario = without_agents(Scenario::solvable().also("escalate: [codex]"));
    scenario.run().exits(3).says("`escalate`").says("npm install -g @openai/codex");
    assert!(scenario.calls().is_empty());
    assert_lacks(&scenario.visidog(&["check", "--agent", "none"]).text(), "codex");
    Scenario::solvable().also("escalate: none").run().exits(0);
}

#[test]
#[ignore = "slow"]
fn a_cli_that_stays_after_its_result_has_still_answered() {
    let blocked = json!({"status": "blocked", "blocker": {"reason": "Which answer?"}}).to_string();
    let result = say(&[json!({"type": "result", "result": blocked})]);
    with_cli("claude", "claude", &(result + "while sleep 1; do echo still here >&2; done"))
        .run()
        .exits(3)
        .says("Which answer?");
}

#[test]
fn a_cli_may_refresh_its_login_and_ride_out_an_overload() {
    let retry = |status| json!({"type": "system", "subtype": "api_retry", "error_status": status, "retry_delay_ms": 1});
    let (retries, done) =
        ([401, 529, 529, 529, 529, 529, 529].map(retry), json!({"type": "result", "result": "Done."}));
    let scenario = with_cli("claude", "claude", &format!("{}echo 42 > answer.txt\n{}", say(&retries), say(&[done])));
    scenario.run().exits(0);
    assert_eq!(scenario.note("args").lines().count(), 1);
}

#[test]
fn a_cli_goes_on_with_its_conversation_unless_it_is_full_or_not_saved() {
    for (args, context, goes_on) in [("", 700, true), ("", 150_000, false), ("--no-session-persistence", 700, false)] {
        let message =
            json!({"type": "assistant", "message": {"id": "a", "usage": {"cache_read_input_tokens": context}}});
        let events =
            [json!({"type": "system", "subtype": "init", "session_id": "s1"}), message, json!({"type": "result"})];
        let scenario = with_cli(&format!("{{ cli: claude, args: [{args}] }}"), "claude", &say(&events));
        scenario.run_with(&["--max-iterations", "2"]).exits(1);
        assert_eq!(scenario.note("args").contains("--resume s1"), goes_on, "{args} {context}");
    }
}

#[test]
fn cursor_goes_on_with_its_chat() {
    let scenario = with_cli("cursor", "cursor-agent", &say(&[json!({"type": "result", "session_id": "c1"})]));
    scenario.run_with(&["--max-iterations", "2"]).exits(1);
    assert_holds(&scenario.note("args"), "--resume c1");
}
