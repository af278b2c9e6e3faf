//! The built-in agent's side of each wire format, and how it copes with a model or server that misbehaves.

use serde_json::{Value, json};

use crate::support::model::{Fault, Model, Request, SIGNATURE, Say, everything};
use crate::support::{Ran, Scenario, assert_holds, assert_lacks, eventually, signal};

const KEY: &str = "sk-test-0123456789";
const USE_RESPONSES: &str = "Function tools are not supported in /v1/chat/completions. Please use /v1/responses.";

/// Runs `test` on a red goal for each wire format, with a model whose worker gives these replies.
fn on_each_wire(replies: &[Say], test: impl Fn(Scenario, &Model)) {
    for (api, path) in [("anthropic", "/v1/messages"), ("openai", "/v1/chat/completions"), ("openai", "/v1/responses")]
    {
        println!("{path}");
        let mut replies = Vec::from(replies).into_iter();
        let model = Model::serve(move |request| match request.role() {
            _ if request.target != path => Say::error(400, USE_RESPONSES),
            "worker" => replies.next().unwrap_or(request.usual_reply()),
            _ => request.usual_reply(),
        });
        test(Scenario::red().agent(&model.agent(api)), &model);
    }
}

fn read(path: &str) -> Say {
    Say::call("read_file", json!({"path": path}))
}

fn raw(kind: &'static str, body: impl ToString) -> Say {
    Say::default().with(Fault::Raw(200, kind, body.to_string()))
}

#[test]
fn each_wire_format_takes_a_goal_to_complete() {
    let both = Say { thinks: true, text: "Let me look 🐕".into(), ..read("answer.txt").and("list_files", "") };
    on_each_wire(&[both, Say::solution()], |scenario, model| {
        let scenario = scenario.env("ANTHROPIC_API_KEY", KEY).env("OPENAI_API_KEY", KEY);
        scenario.run().exits(0);
        assert_eq!(scenario.read("answer.txt"), "42\n");

        let last = model.requests_of("worker").pop().unwrap();
        assert_eq!(last.results()[0], "1\t0\n");
        assert_holds(&last.results()[1], "answer.txt\n");
        assert!(last.mentions(SIGNATURE) && last.mentions("Let me look 🐕"));
        assert_holds(last.headers.get("x-api-key").or(last.headers.get("authorization")).unwrap(), KEY);
        assert_eq!((&last.body["stream"], &last.body["temperature"]), (&json!(true), &Value::Null));
        let (tokens, requests) = (&scenario.status()["tokens"], 6);
        assert_eq!(
            [&tokens["input"], &tokens["cached"], &tokens["output"]],
            [100, 40, 20].map(|it| it * requests).each_ref()
        );
    });
}

#[test]
fn a_local_server_needs_no_key() {
    on_each_wire(&[Say::solution()], |scenario, model| {
        scenario.env("OPENAI_API_KEY", "").run().exits(0);
        let headers = model.requests().remove(0).headers;
        assert!(!headers.contains_key("authorization") && !headers.contains_key("x-api-key"));
    });
}

#[test]
fn anthropic_requests_mark_what_to_cache() {
    let model = Model::playing("worker", [read("answer.txt"), read("nothing"), read("goals"), Say::solution()]);
    Scenario::red().agent(&model.agent("anthropic")).run().exits(0);
    let last = model.requests_of("worker").pop().unwrap();
    let marks = everything(&last.body).into_iter().filter(|block| block.get("cache_control").is_some());
    assert_eq!(marks.count(), 3, "the API allows four");
    assert_eq!(
        last.body["messages"].as_array().unwrap().last().unwrap()["content"][0]["cache_control"]["type"],
        "ephemeral"
    );
    assert_eq!(last.headers["anthropic-version"], "2023-06-01");
}

/// Each block of a request, in the order in which providers cache them.
fn prefix(request: &Request) -> Vec<String> {
    let parts = ["tools", "system", "instructions", "messages", "input"].map(|field| &request.body[field]);
    let blocks = parts.into_iter().flat_map(|part| part.as_array().map_or(vec![part], |items| items.iter().collect()));
    let unmarked = |block: &Value| block.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
    blocks.filter(|block| !block.is_null()).map(unmarked).collect()
}

#[test]
fn a_worker_goes_on_from_the_plan_in_a_later_run_and_the_verifier_begins_fresh() {
    on_each_wire(&[Say::solution()], |scenario, model| {
        scenario.visidog(&["plan"]).exits(0);
        scenario.run().exits(0);
        let (planner, worker) = (model.requests_of("phase planner").pop(), model.requests_of("worker").pop());
        assert!(prefix(&worker.unwrap()).starts_with(&prefix(&planner.unwrap())));
        assert_eq!(model.requests_of("verifier").pop().unwrap().turns(), 1);
    });
}

#[test]
#[ignore = "slow"]
fn a_rate_limit_that_outlasts_the_turn_loses_nothing_that_was_read() {
    let limited = vec![Say::error(429, "Slow down").retry_after(0); 9];
    let model = Model::playing("worker", [read("seen")].into_iter().chain(limited).chain([Say::solution()]));
    let scenario = Scenario::red().file("seen", "read-only-once").agent(&model.agent("anthropic"));
    scenario.run_with(&["--max-iterations", "1"]).exits(0).says("Waiting");
    assert!(model.requests_of("worker").last().unwrap().mentions("read-only-once"));
}

#[test]
fn a_conversation_that_is_long_or_turned_down_is_left_for_a_fresh_one() {
    let long = Model::playing("phase planner", long_reads(11));
    let refusing = Model::serve(|request| match request.role() {
        "worker" if request.turns() > 1 => Say::error(400, "Invalid signature in thinking block"),
        _ => request.usual_reply(),
    });
    for model in [long, refusing] {
        let scenario = Scenario::red().file("long", long_file()).agent(&model.agent("anthropic"));
        scenario.run_with(&["--max-iterations", "1"]).exits(1);
        let worker = model.requests_of("worker").pop().unwrap();
        assert!(worker.turns() == 1 && worker.mentions("## The contract"));
    }
}

#[test]
fn a_saved_conversation_holds_no_secret() {
    let model = Model::playing("planner", [Say { text: format!("Is it {KEY}?"), ..read("answer.txt") }]);
    let scenario = Scenario::red().agent(&model.agent("anthropic")).env("ANTHROPIC_API_KEY", KEY);
    scenario.visidog(&["plan"]).exits(0);
    let saved = scenario.sh(&format!("cat $(find {} -name conversations.json)", scenario.state("")));
    assert_holds(&saved, "Is it [redacted");
    assert_lacks(&saved, KEY);
}

#[test]
fn claude_behind_a_router_gets_cache_marks_unless_they_are_refused() {
    let marks =
        |request: &Request| everything(&request.body).iter().filter(|it| it.get("cache_control").is_some()).count();
    for (name, refuses, sent) in [("anthropic/claude-sonnet-5.6", false, 3), ("claude", true, 0), ("qwen3", false, 0)] {
        let mut replies = [Say::solution()].into_iter();
        let model = Model::serve(move |request| match request.role() {
            _ if refuses && marks(request) > 0 => Say::error(400, "Unknown field: cache_control"),
            "worker" => replies.next().unwrap_or(request.usual_reply()),
            _ => request.usual_reply(),
        });
        Scenario::red().agent(&model.agent("openai")).run_with(&["--model", name]).exits(0);
        assert_eq!(marks(model.requests_of("worker").last().unwrap()), sent, "{name}");
    }
}

#[test]
fn each_wire_format_carries_the_effort() {
    for (api, wire, field) in [
        ("anthropic", "", "/output_config/effort"),
        ("openai", "", "/reasoning_effort"),
        ("openai", ", wire: responses", "/reasoning/effort"),
    ] {
        let model = Model::playing("worker", [Say::solution()]);
        Scenario::red().agent(&model.agent(api).replace(" }", &format!(", effort: low{wire} }}"))).run().exits(0);
        assert!(model.requests().iter().all(|request| request.body.pointer(field) == Some(&json!("low"))));
    }
}

#[test]
fn anthropic_takes_a_bearer_token_and_a_workspace() {
    let model = Model::serve(|request| match request.headers.contains_key("anthropic-workspace-id") {
        true => request.usual_reply(),
        false => Say::error(400, "This request must include the anthropic-workspace-id header"),
    });
    let scenario = Scenario::red().agent(&model.agent("anthropic")).env("ANTHROPIC_AUTH_TOKEN", KEY);
    scenario.visidog(&["plan"]).exits(3).says("Set ANTHROPIC_WORKSPACE_ID");
    scenario.env("ANTHROPIC_WORKSPACE_ID", "wrkspc_1").visidog(&["plan"]).exits(0);
    let headers = model.requests().pop().unwrap().headers;
    assert_eq!((&headers["authorization"], headers.get("x-api-key")), (&format!("Bearer {KEY}"), None));
}

#[test]
#[ignore = "slow"]
fn a_cut_stream_or_an_overload_is_retried_without_losing_the_turn() {
    let half = Say::call("write_file", json!({"path": "half.txt", "content": "half"}));
    let faults =
        [half.clone().with(Fault::Cut), Say::error(429, "Slow down").retry_after(0), half.with(Fault::Overloaded)];
    let [cut, limited, overloaded] = faults;
    on_each_wire(&[read("answer.txt"), cut, limited, Say::solution(), overloaded], |scenario, model| {
        scenario.run().exits(0);
        assert!(!scenario.has("half.txt"));
        assert_eq!((model.results_of("worker").len(), &scenario.status()["turns"]), (2, &json!(4)));
    });
}

#[test]
fn a_truncated_call_is_not_run_and_the_model_is_told() {
    let truncated = Say { truncated: true, ..Say::call("write_file", json!({"path": "half.txt", "content": "ha"})) };
    on_each_wire(&[truncated, Say::solution()], |scenario, model| {
        scenario.run().exits(0);
        assert!(!scenario.has("half.txt"));
        assert!(model.requests_of("worker").last().unwrap().mentions("hit the limit on output"));
    });
}

#[test]
fn a_truncated_reply_is_never_a_verdict() {
    let model = Model::serve(|request| Say { truncated: request.role() == "verifier", ..request.usual_reply() });
    let scenario = Scenario::solvable().also(&format!("agents: {{ verifier: {} }}", model.agent("openai")));
    scenario.run().exits(3).says("kept being cut off");
}

#[test]
fn malformed_calls_get_an_error_and_leave_the_history_valid() {
    let calls = Say::call("write_file", r#"{"path": "a", "#).and("read_file", "{}").and("teleport", "{}");
    on_each_wire(&[calls, Say::solution()], |scenario, model| {
        scenario.run().exits(0);
        let results = model.results_of("worker");
        for (result, complaint) in results.iter().zip(["not a valid JSON", "`path` is missing", "no tool `teleport`"]) {
            assert_holds(result, complaint);
        }
        assert_eq!(results.len(), 4);
        let echoed = model.requests_of("worker").last().unwrap().mentions(r#"{"path": "a", "#);
        assert!(!echoed, "servers refuse a history with malformed arguments");
    });
}

#[test]
fn a_model_that_goes_in_circles_is_told_and_then_stopped() {
    let model = Model::serve(|request| match request.role() {
        "worker" => read(["answer.txt", "goal.config.yml"][request.results().len() % 2]),
        _ => request.usual_reply(),
    });
    let scenario = Scenario::red().agent(&model.agent("openai"));
    scenario.run_with(&["--max-iterations", "1"]).exits(1).says("kept repeating");
    let requests = model.requests_of("worker");
    assert_eq!(requests.len(), 7);
    assert!(!requests[3].mentions("You are repeating") && requests[4].mentions("You are repeating"));
}

fn long_reads(count: usize) -> impl Iterator<Item = Say> {
    (1..=count).map(|offset| Say { thinks: true, ..Say::call("read_file", json!({"path": "long", "offset": offset})) })
}

fn long_file() -> String {
    format!("{}\n", "word ".repeat(20)).repeat(1000)
}

#[test]
fn old_output_is_dropped_before_the_context_overflows() {
    let model = Model::playing("worker", long_reads(30).chain([Say::solution()]));
    Scenario::red().file("long", long_file()).agent(&model.agent("anthropic")).run().exits(0);
    let requests = model.requests_of("worker");
    assert!(requests.iter().all(|request| request.body.to_string().len() < 450_000));
    let shrunk = requests.iter().find(|request| request.mentions("[dropped to save room")).unwrap();
    assert!(shrunk.results().last().unwrap().len() > 20_000);
    assert!(!shrunk.mentions(SIGNATURE), "the API refuses signed reasoning after an edited history");
}

#[test]
fn a_small_context_is_found_out_and_kept_to() {
    let mut replies = long_reads(8).chain([Say::solution()]);
    let model = Model::serve(move |request| match request.role() {
        _ if request.body.to_string().len() > 25_000 => Say::error(400, "request exceeds the available context size"),
        "worker" => replies.next().unwrap_or(request.usual_reply()),
        _ => request.usual_reply(),
    });
    let scenario = Scenario::red().file("long", long_file()).agent(&model.agent("openai"));
    scenario.run().exits(0);
    assert_eq!(scenario.status()["turns"], 4);
}

#[test]
fn temperature_goes_only_to_models_that_take_it() {
    for (name, refuses, sent) in [("qwen3", false, 3), ("gpt-6.2-sol", false, 0), ("new", true, 2)] {
        let has_one = |request: &Request| request.body["temperature"].is_number();
        let mut replies = [Say::solution()].into_iter();
        let model = Model::serve(move |request| match request.role() {
            _ if refuses && has_one(request) => Say::error(400, "Unsupported parameter: 'temperature'"),
            "worker" => replies.next().unwrap_or(request.usual_reply()),
            _ => request.usual_reply(),
        });
        let scenario = Scenario::red().agent(&model.agent("openai"));
        scenario.sh("git config user.name Test; git config user.email test@example.invalid");
        scenario.sh("git commit -qam agent");
        scenario.visidog(&["run", "--infinite", "--max-cycles", "1", "--model", name]).exits(4);
        let requests = [model.requests_of("phase planner"), model.requests_of("worker")].concat();
        assert_eq!(requests.iter().filter(|request| has_one(request)).count(), sent, "{name}");
        assert_eq!(scenario.read("answer.txt"), "42\n");
    }
}

#[test]
fn replies_of_loose_servers_are_understood() {
    let call = |path: &str| json!({"function": {"name": "write_file", "arguments": {"path": path, "content": "42\n"}}});
    let [mut first, mut second] = [call("other.txt"), call("answer.txt")];
    (first["id"], second["id"]) = (json!("a"), json!("b"));
    // Not streamed, without indexes or usage, and with objects for arguments.
    let whole =
        json!({"choices": [{"message": {"content": null, "tool_calls": [first, second]}, "finish_reason": "stop"}]});
    let model = Model::playing("worker", [raw("application/json", whole)]);
    let scenario = Scenario::red().agent(&model.agent("openai"));
    scenario.run().exits(0);
    assert!(scenario.has("other.txt"));
    assert!(scenario.status()["tokens"]["input"].as_u64().unwrap() > 4 * 100, "usage is estimated");
}

#[test]
fn a_server_that_is_no_model_api_blocks() {
    let model = Model::serve(|_| raw("text/html", "<html>Sign in</html>"));
    Scenario::red().agent(&model.agent("openai")).run().exits(3).says("not that of a model API").says("base_url");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "slow"]
fn a_flooding_server_costs_little_memory_and_is_not_blamed_on_the_key() {
    let delta = format!("data: {}\n\n", json!({"choices": [{"delta": {"content": "x".repeat(100_000)}}]}));
    let (line, deltas) = ("x".repeat(70 << 20), delta.repeat(700));
    let floods = [("text/event-stream", &line), ("application/json", &line), ("text/event-stream", &deltas)];
    let model = Model::playing("worker", [0, 1, 2, 0].map(|index| raw(floods[index].0, floods[index].1)));
    let peak = "awk '/VmHWM/ {print $2}' /proc/$(ps -o ppid= -p $VISIDOG_JOB | tr -d ' ')/status > $NOTES/peak";
    let scenario = Scenario::red().worker(&format!("{peak}; echo 42 > answer.txt"));
    let order = format!("[{}, {{ command: {} }}]", model.agent("openai"), scenario.agent_command());
    let scenario = scenario.also(&format!("agents: {{ worker: {order} }}"));
    assert_lacks(&scenario.run().exits(0).says("limit of 8 MB").text(), "Check the key");
    assert!(scenario.await_note("peak").parse::<u32>().unwrap() < 64 * 1024, "{} kB", scenario.note("peak"));
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = Model::playing("worker", []);
    let headers = vec![("location", format!("{}/v1/messages", elsewhere.url))];
    let model = Model::serve(move |_| Say { headers: headers.clone(), ..Say::error(307, "Moved") });
    Scenario::red().agent(&model.agent("anthropic")).env("ANTHROPIC_API_KEY", KEY).run().exits(3).says("307");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn the_proxy_comes_from_the_environment() {
    let proxy = Model::playing("worker", [Say::solution()]);
    // The proxy answers by itself. Loopback but not 127.0.0.1, which would bypass it.
    let server = proxy.url.replace("127.0.0.1", "127.0.0.2");
    let scenario = Scenario::red().agent(&format!("{{ api: openai, model: m, base_url: '{server}/v1' }}"));
    scenario.env("HTTP_PROXY", &proxy.url).run().exits(0);
    assert_eq!(proxy.requests()[0].target, format!("{server}/v1/chat/completions"));
}

#[test]
fn a_signal_cuts_a_request() {
    let model = Model::playing("worker", [Say::solution().with(Fault::Hang)]);
    let scenario = Scenario::red().agent(&model.agent("anthropic"));
    let run = scenario.spawn(&["run"]);
    eventually("the worker's request", || !model.requests_of("worker").is_empty());
    signal(run.id(), "TERM");
    Ran::wait_for(run).exits(143);
}

#[test]
#[ignore = "slow"]
fn the_limits_on_silence_and_on_the_turn_hold() {
    let sleep = Say::call("run", json!({"command": "sleep 600"}));
    let hang = Say::solution().with(Fault::Hang);
    for (limit, reply, says) in
        [("idle", &hang, "idle for"), ("turn", &hang, "timed out"), ("turn", &sleep, "timed out")]
    {
        let model = Model::playing("worker", [reply.clone(), Say::solution()]);
        let scenario = Scenario::red().agent(&model.agent("openai"));
        scenario.also(&format!("execution: {{ {limit}_timeout_seconds: 2 }}")).run().exits(0).says(says);
    }
}
