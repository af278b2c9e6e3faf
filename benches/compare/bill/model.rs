//! A simulated model that keeps a bill for its input.
//!
//! It is like a real one in one respect: it reads the project before it acts, unless its conversation holds it already.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3;

use crate::support::model::{Request, Say};

/// Per byte, against the price of uncached input, as for Anthropic's five-minute cache.
const CACHE_READ: f64 = 0.1;
const CACHE_WRITE: f64 = 1.25;

/// One request on the bill.
pub struct Item {
    pub role: &'static str,
    pub opens_conversation: bool,
    /// Bytes that an earlier request sent in the same place, and the rest.
    pub cached: usize,
    pub fresh: usize,
}

impl Item {
    pub fn cost(&self) -> f64 {
        self.cached as f64 * CACHE_READ + self.fresh as f64 * CACHE_WRITE
    }
}

pub fn bill(requests: &[Request]) -> Vec<Item> {
    let mut prefixes = HashSet::new();
    let charge = |request: &Request| {
        let body = &request.body;
        let opens_conversation = list(&body["messages"]).iter().all(|message| message["role"] != "assistant");
        let mut item = Item { role: request.role(), opens_conversation, cached: 0, fresh: 0 };
        let mut prefix = Xxh3::new();
        prefix.update(format!("{}{}", body["model"], body["output_config"]).as_bytes());
        // This is the order in which the provider caches a request.
        for mut block in [blocks(&body["tools"]), blocks(&body["system"]), said(request)].concat() {
            // Claude Code's header changes with each conversation, and the provider takes it out.
            if block["text"].as_str().is_some_and(|text| text.starts_with("x-anthropic-billing-header")) {
                continue;
            }
            block.as_object_mut().unwrap().shift_remove("cache_control");
            block.sort_all_objects();
            let bytes = block.to_string();
            prefix.update(bytes.as_bytes());
            *if prefixes.insert(prefix.digest()) { &mut item.fresh } else { &mut item.cached } += bytes.len();
        }
        item
    };
    requests.iter().map(charge).collect()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn blocks(content: &Value) -> Vec<Value> {
    content.as_str().map_or_else(|| list(content).to_vec(), |text| vec![json!({"type": "text", "text": text})])
}

fn said(request: &Request) -> Vec<Value> {
    list(&request.body["messages"]).iter().flat_map(|message| blocks(&message["content"])).collect()
}

pub struct Task {
    pub project: PathBuf,
    /// What must be read first.
    pub sources: Vec<String>,
    /// Each step is done by making the file `done/STEP`, and followed by its phase's check.
    pub phases: Vec<Vec<String>>,
}

impl Task {
    pub fn check(steps: &[String]) -> String {
        format!("cd done && ls {}", steps.join(" "))
    }

    pub fn reply(&self, request: &Request) -> Say {
        let is_cli = request.tools().contains(&"Read".to_owned());
        let said = said(request);
        let calls: String = said.iter().filter_map(|block| block.get("input")).map(Value::to_string).collect();
        if let Some(path) = self.sources.iter().find(|path| !calls.contains(*path)) {
            return match is_cli {
                true => Say::call("Read", json!({"file_path": self.project.join(path)})),
                false => Say::call("read_file", json!({"path": path})),
            };
        }
        let numbered = || (1..).zip(&self.phases);
        let criteria =
            numbered().map(|(n, _)| json!({"text": format!("Part {n} passes"), "check": format!("part{n}")}));
        let phases = numbered()
            .map(|(n, steps)| json!({"name": format!("Part {n}"), "criteria": [format!("C{n}")], "steps": steps}));
        match request.role() {
            "intake" => Say::text(json!({"criteria": Vec::from_iter(criteria), "phases": Vec::from_iter(phases)})),
            "verifier" => Say::text(json!({"verdict": "GOAL_VERIFIED"})),
            "worker" => {
                let asked = said.iter().rev().find_map(|block| block["text"].as_str()?.rsplit_once("## Your step"));
                match self.next_command(asked.unwrap().1, &calls) {
                    Some(command) => Say::call(if is_cli { "Bash" } else { "run" }, json!({"command": command})),
                    None => Say::text(json!({"status": "done", "summary": "Did the step."})),
                }
            }
            other => Say::error(403, &format!("intake gave the whole plan, yet the {other} was asked")),
        }
    }

    fn next_command(&self, asked: &str, calls: &str) -> Option<String> {
        let steps = self.phases.iter().flat_map(|phase| phase.iter().map(move |step| (phase, step)));
        steps.filter(|(_, step)| asked.contains(*step)).find_map(|(phase, step)| {
            let (file, checked) = (Path::new("done").join(step), format!("# after {step}"));
            match self.project.join(&file).exists() {
                false => Some(format!("mkdir -p done && touch {}", file.display())),
                true => (!calls.contains(&checked)).then(|| format!("({}) {checked}", Task::check(phase))),
            }
        })
    }
}
