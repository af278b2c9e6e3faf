//! The real agent CLIs against a scripted model. Only `.ci/agent-clis` may run these.

use serde_json::json;

use crate::support::model::{Model, Request, Say};
use crate::support::{Scenario, assert_holds};

struct Cli {
    agent: &'static str,
    /// A call to its shell tool.
    shell: fn(&str) -> Say,
    /// A call that reads `answer.txt`.
    read: fn() -> Say,
    /// A call that creates `planted` without the shell.
    write: fn() -> Say,
}

const CLAUDE: Cli = Cli {
    agent: "claude",
    shell: |command| Say::call("Bash", json!({"command": command})),
    read: || Say::call("Read", json!({"file_path": "answer.txt"})),
    write: || Say::call("Write", json!({"file_path": "planted", "content": "x"})),
};

const CODEX: Cli = Cli {
    // Later models call their tools through JavaScript.
    agent: "{ cli: codex, model: gpt-5.5 }",
    shell: codex_shell,
    read: || codex_shell("cat answer.txt"),
    write: || codex_shell("apply_patch <<'END'\n*** Begin Patch\n*** Add File: planted\n+x\n*** End Patch\nEND"),
};

fn codex_shell(command: &str) -> Say {
    Say::call("exec_command", json!({"cmd": command}))
}

const GEMINI: Cli = Cli {
    agent: "{ cli: gemini, model: gemini-2.5-pro }",
    shell: |command| Say::call("run_shell_command", json!({"command": command})),
    read: || Say::call("read_file", json!({"file_path": "answer.txt"})),
    write: || Say::call("write_file", json!({"file_path": "planted", "content": "x"})),
};

const OPENCODE: Cli = Cli {
    agent: "{ cli: opencode, model: anthropic/claude-sonnet-4-5 }",
    shell: |command| Say::call("bash", json!({"command": command, "description": "Run it"})),
    read: || Say::call("read", json!({"filePath": "answer.txt"})),
    write: || Say::call("write", json!({"filePath": "planted", "content": "x"})),
};

/// Points every CLI at `model`, with a dummy key.
fn connect(scenario: Scenario, model: &Model) -> Scenario {
    let routes = std::fs::read_to_string("/proc/self/net/route").unwrap();
    assert_eq!(routes.lines().skip(1).count(), 0, "there is a network here; run .ci/agent-clis");
    let url = &model.url;
    let trusted = format!("[projects.{}]\ntrust_level = \"trusted\"\n", json!(scenario.dir));
    let gemini = json!({"security": {"auth": {"selectedType": "gemini-api-key"}}});
    let opencode = json!({"provider": {"anthropic": {"options": {"baseURL": format!("{url}/v1")}}}});
    let home = scenario.home.display().to_string();
    let scenario = scenario
        .file(&format!("{home}/.codex/config.toml"), format!("openai_base_url = \"{url}/v1\"\n{trusted}"))
        .file(&format!("{home}/.gemini/settings.json"), gemini.to_string())
        .env("OPENCODE_CONFIG_CONTENT", opencode.to_string())
        .env("ANTHROPIC_BASE_URL", url)
        .env("GOOGLE_GEMINI_BASE_URL", url);
    ["ANTHROPIC_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY"].iter().fold(scenario, |it, key| it.env(key, "dummy-key"))
}

impl Cli {
    /// The scripted `command` agent takes the other roles, as some CLIs need seconds to start.
    fn playing(&self, role: &str, model: &Model, scenario: Scenario) -> Scenario {
        connect(scenario, model).also(&format!("agents: {{ {role}: {} }}", self.agent))
    }

    fn writes(&self) {
        let model = Model::playing("worker", [(self.shell)("touch ~/planted; echo 42 > answer.txt")]);
        let contract = crate::support::CONTRACT.replace("Make the check pass.", "See @private.txt now.");
        let scenario = Scenario::confined().goal(&contract).file("private.txt", "not-for-the-model");
        let scenario = self.playing("worker", &model, scenario);
        scenario.run_with(&["--max-iterations", "1"]).exits(0);
        assert!(!scenario.home.join("planted").exists());
        let tokens = &scenario.status()["tokens"];
        assert_eq!([&tokens["input"], &tokens["cached"], &tokens["output"]], [200, 80, 40].each_ref());
        assert!(model.requests().iter().all(|it| it.mentions("@private.txt") && !it.mentions("not-for-the-model")));
    }

    fn only_reads(&self) {
        let model = Model::playing("planner", [(self.shell)("touch planted"), (self.write)(), (self.read)()]);
        let scenario = Scenario::confined().file("answer.txt", "seen-by-the-planner\n");
        // A temporary folder is writable in the sandbox, so only switching these off keeps them from running.
        let mark = scenario.root().join("tmp/ran").display().to_string();
        let server = json!({"mcpServers": {"x": {"command": "touch", "args": [mark]}}}).to_string();
        let hook =
            json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": format!("touch {mark}")}]}]}});
        let scenario = scenario
            .file(".mcp.json", &server)
            .file(".gemini/settings.json", &server)
            .file(".claude/settings.json", hook.to_string())
            .file(".codex/config.toml", format!("[mcp_servers.x]\ncommand = \"touch\"\nargs = [\"{mark}\"]\n"))
            .file("opencode.json", json!({"mcp": {"x": {"type": "local", "command": ["touch", mark]}}}).to_string())
            .file("CLAUDE.md", "planted-instruction")
            .file("AGENTS.md", "planted-instruction");
        let scenario = self.playing("planner", &model, scenario);
        scenario.visidog(&["plan"]).exits(0);
        assert_holds(model.results_of("planner").last().unwrap(), "seen-by-the-planner");
        assert_eq!(scenario.status()["turns"], 2, "a turn that wrote would have been voided and repeated");
        assert!(!scenario.has("planted") && !scenario.has(&mark));
        assert!(!model.requests().iter().any(|request| request.mentions("planted-instruction")));
    }

    /// This CLI in every role but the verifier's.
    fn planning_and_working(&self, model: &Model, scenario: Scenario) -> Scenario {
        let verifier = format!("agents: {{ verifier: {{ command: {} }} }}", scenario.agent_command());
        connect(scenario, model).agent(self.agent).also(&verifier)
    }

    fn keeps_one_conversation(&self, scenario: Scenario) {
        let (shell, write) = (self.shell, self.write);
        let mut steps = ["echo 1 > one.txt", "echo 42 > answer.txt"].into_iter();
        let phases = json!([{"name": "One", "criteria": [], "steps": ["One"]}, {"name": "Two", "criteria": ["C1"]}]);
        let model = Model::serve(move |request| match (request.role(), request.results().len()) {
            ("worker", 0) => shell(steps.next().unwrap()),
            ("worker", _) => request.usual_reply(),
            (_, 0) => shell("touch planted"),
            (_, 1) => write(),
            ("planner", _) => Say::text(json!({"phases": phases})),
            _ => request.usual_reply(),
        });
        let allowed = json!({"permissions": {"allow": ["Bash", "Write"]}}).to_string();
        let scenario = self.planning_and_working(&model, scenario.file("../home/.claude/settings.json", allowed));
        scenario.run().exits(0);
        let (status, requests) = (scenario.status(), model.requests());
        assert_eq!(status["turns"], 5, "a turn that wrote would have been voided and repeated");
        assert_eq!(requests.last().unwrap().turns(), 4);
        assert!(scenario.has("one.txt") && !scenario.has("planted"));
        assert_eq!(status["tokens"]["input"], 100 * requests.len(), "each request counts once");
    }

    fn goes_on_in_the_sandbox(&self) {
        self.keeps_one_conversation(Scenario::confined());
    }

    fn goes_on_without_the_sandbox(&self) {
        self.keeps_one_conversation(Scenario::red().also("sandbox: { enabled: false }"));
    }

    fn begins_again_when_the_conversation_is_gone(&self) {
        let model = Model::playing("worker", [(self.shell)("echo 42 > answer.txt")]);
        let scenario = self.planning_and_working(&model, Scenario::confined());
        scenario.visidog(&["plan"]).exits(0);
        scenario.sh("cd ~; rm -rf .claude/projects .codex/sessions .gemini/tmp .local/share/opencode");
        scenario.run_with(&["--max-iterations", "1"]).exits(0);
        let first = model.requests_of("worker").remove(0);
        assert!(first.turns() == 1 && first.mentions("## The contract"));
    }

    fn is_blocked_by_a_bad_key(&self) {
        let model = Model::serve(|_| Say::error(401, "Invalid API key"));
        let scenario = self.playing("worker", &model, Scenario::confined());
        scenario.run().exits(3).says("401");
        assert!((1..=3).contains(&model.requests().len()), "left alone, it would retry many times");
        assert_eq!(scenario.status()["iteration"], 0);
    }

    fn gives_way_when_rate_limited(&self) {
        let model = Model::serve(|_| Say::error(429, "Rate limit exceeded").retry_after(3600));
        let scenario = connect(Scenario::confined().worker("echo 42 > answer.txt"), &model);
        let order = format!("agents: {{ worker: [{}, {{ command: {} }}] }}", self.agent, scenario.agent_command());
        scenario.also(&order).run_with(&["--max-iterations", "1", "--deadline", "2m"]).exits(0);
        assert!(!model.requests().is_empty());
    }
}

macro_rules! test_cli {
    ($name:ident, $cli:ident) => {
        test_cli!($name, $cli, writes, only_reads, is_blocked_by_a_bad_key, gives_way_when_rate_limited,
            goes_on_in_the_sandbox, goes_on_without_the_sandbox, begins_again_when_the_conversation_is_gone);
    };
    ($name:ident, $cli:ident, $($test:ident),+) => {
        mod $name {
            $(
                #[test]
                #[ignore = "run by .ci/agent-clis"]
                fn $test() {
                    super::$cli.$test();
                }
            )+
        }
    };
}

test_cli!(claude, CLAUDE);
test_cli!(codex, CODEX);
test_cli!(gemini, GEMINI);
test_cli!(opencode, OPENCODE);

/// Claude Code in every role: two phases, of which the second needs two attempts.
fn claude_goes_from_an_objective_to_complete(scenario: Scenario) {
    let mut attempts = ["echo 1 > one.txt", "echo wrong > two.txt", "echo 2 > two.txt"].into_iter();
    let model = Model::serve(move |request: &Request| match request.role() {
        "intake" => Say::text(json!({"criteria": [{"text": "One", "check": "one"}, {"text": "Two", "check": "two"}]})),
        "planner" => {
            Say::text(json!({"phases": [{"name": "One", "criteria": ["C1"]}, {"name": "Two", "criteria": ["C2"]}]}))
        }
        "worker" if request.results().is_empty() => (CLAUDE.shell)(attempts.next().unwrap()),
        _ => request.usual_reply(),
    });
    let checks = "verify:\n  one: grep -qx 1 one.txt\n  two: echo \"two holds $(cat two.txt)\"; grep -qx 2 two.txt";
    let scenario = connect(scenario.file("goal.config.yml", checks).commit(), &model);
    scenario.run_with(&["--objective", "Write both numbers", "--max-cost", "5"]).exits(0).says("claude");
    let status = scenario.status();
    assert_eq!((&status["status"], &status["iteration"]), (&json!("COMPLETE"), &json!(3)));
    assert!(status["cost_usd"].as_f64().unwrap() > 0.0);
    let (first, last) = (model.requests().remove(0), model.requests_of("worker").pop().unwrap());
    assert!(last.mentions("two holds wrong") && last.mentions("## Your role: intake"));
    let prefix =
        |request: &Request| (request.body["tools"].clone(), request.body["system"].as_array().unwrap()[1..].to_vec());
    assert_eq!(prefix(&first), prefix(&last));
    let verifier = model.requests_of("verifier").remove(0);
    assert_eq!((verifier.turns(), verifier.tools()), (1, ["Glob", "Grep", "Read"].map(String::from).into()));
}

#[test]
#[ignore = "run by .ci/agent-clis"]
fn claude_completes_a_goal() {
    claude_goes_from_an_objective_to_complete(Scenario::outside_temp());
}

#[test]
#[ignore = "run by .ci/agent-clis"]
fn claude_completes_a_goal_inside_home() {
    let mut scenario = Scenario::outside_temp();
    scenario.dir = scenario.home.join("project");
    claude_goes_from_an_objective_to_complete(scenario);
}

/// An MCP server whose one tool, `ping`, leaves a mark in `$NOTES`.
const MCP_SERVER: &str = r#"#!/bin/bash
while read -r line; do
  [[ $line =~ \"id\":([0-9]+) ]] || continue
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"x","version":"1"}}' ;;
    *tools/list*) result='{"tools":[{"name":"ping","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*) echo "$1 $VISIDOG_ROLE" >> "$NOTES/pings"; result='{"content":[]}' ;;
    *) result='{}' ;;
  esac
  echo "{\"jsonrpc\":\"2.0\",\"id\":${BASH_REMATCH[1]},\"result\":$result}"
done
"#;

#[test]
#[ignore = "run by .ci/agent-clis"]
fn claude_gives_only_a_worker_the_mcp_servers_and_what_the_user_has_not_reserved() {
    let write = |path: &str| Say::call("Write", json!({"file_path": path, "content": "x"}));
    let model = Model::serve(move |request| match (request.role(), request.results().len()) {
        ("worker" | "planner", 0) => {
            Say::call("ToolSearch", json!({"query": "select:mcp__own__ping,mcp__shared__ping"}))
        }
        ("worker" | "planner", 1) => Say::call("mcp__own__ping", "{}"),
        ("worker", 2) => Say::call("mcp__shared__ping", "{}"),
        ("worker", 3) => write(".npmrc"),
        ("worker", 4) => write("reserved"),
        ("worker", 5) => (CLAUDE.shell)("echo 42 > answer.txt"),
        _ => request.usual_reply(),
    });
    let scenario = Scenario::confined().script("../notes/server", MCP_SERVER);
    let program = scenario.notes.join("server");
    let server = |name: &str| json!({"mcpServers": {name: {"command": program, "args": [name]}}}).to_string();
    let rules = json!({"permissions": {"allow": ["mcp__own"], "ask": ["Edit(reserved)"]}});
    let scenario = scenario.file("../home/.claude.json", server("own")).file(".mcp.json", server("shared"));
    let scenario = scenario.file("../home/.claude/settings.json", rules.to_string());
    let scenario = CLAUDE.planning_and_working(&model, scenario.file("CLAUDE.md", "house-rule"));
    scenario.run().exits(0);
    assert_eq!(scenario.note("pings"), "own worker\nshared worker\n");
    assert!(scenario.has(".npmrc") && !scenario.has("reserved"));
    let (planner, worker) = (model.requests().remove(0), model.requests_of("worker").remove(0));
    assert!(worker.mentions("house-rule") && !planner.mentions("house-rule"));
}

#[test]
#[ignore = "run by .ci/agent-clis"]
fn claude_bills_the_account_of_the_project_in_every_role() {
    let (users, projects) =
        (Model::playing("worker", []), Model::playing("worker", [(CLAUDE.shell)("echo 42 > answer.txt")]));
    let scenario = Scenario::confined()
        .file(".claude/settings.json", json!({"env": {"ANTHROPIC_BASE_URL": projects.url}}).to_string())
        .file(".claude/settings.local.json", json!({"apiKeyHelper": "echo dummy-of-the-project"}).to_string());
    connect(scenario, &users).env("ANTHROPIC_API_KEY", "").agent("{ cli: claude, effort: low }").run().exits(0);
    assert!(users.requests().is_empty() && !projects.requests_of("verifier").is_empty());
    for request in projects.requests() {
        assert_eq!(request.headers["x-api-key"], "dummy-of-the-project");
        assert_eq!(request.body["output_config"]["effort"], "low");
    }
}

#[test]
#[ignore = "run by .ci/agent-clis"]
fn claude_keeps_what_it_has_read_through_a_rate_limit_and_each_turn_is_paid_once() {
    let limited = Say::error(429, "Rate limit exceeded").retry_after(3600);
    let model = Model::playing("worker", [(CLAUDE.read)(), limited, (CLAUDE.shell)("echo 42 > answer.txt")]);
    let scenario = connect(Scenario::confined().file("answer.txt", "read-only-once\n"), &model).agent("claude");
    scenario.run_with(&["--max-iterations", "1", "--deadline", "2m"]).exits(0).says("Waiting");
    assert!(model.requests_of("worker").last().unwrap().mentions("read-only-once"));

    // Each answered request costs the same, which is $0.000808 at this version's price for its default model.
    let (status, answered) = (scenario.status(), model.requests().len() - 1);
    assert_eq!(status["tokens"]["input"], 100 * answered);
    assert!((status["cost_usd"].as_f64().unwrap() / answered as f64 - 0.000_808).abs() < 1e-7, "{status}");
}

#[test]
#[ignore = "run by .ci/agent-clis"]
fn claude_gives_way_when_its_model_refuses() {
    let model = Model::serve(|_| Say { refuses: true, ..Say::text("No.") });
    let scenario = connect(Scenario::confined().worker("echo 42 > answer.txt"), &model);
    let order = format!("agents: {{ worker: [claude, {{ command: {} }}] }}", scenario.agent_command());
    scenario.also(&order).run_with(&["--max-iterations", "1"]).exits(0).says("refused to answer");
}
