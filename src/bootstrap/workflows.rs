//! The checks that GitHub Actions runs on every change. Only commands known to be checks are taken.

use yaml_serde::Value;

use super::Survey;
use crate::shell;
use crate::text::one_line;

const FOLDER: &str = ".github/workflows";
const MAX_CHECKS: usize = 12;

/// A word that rules out the job, step or command that it is in.
const NEVER: [&str; 14] = [
    "deploy",
    "deployment",
    "publish",
    "release",
    "upload",
    "install",
    "push",
    "login",
    "sudo",
    "docker",
    "watch",
    "prod",
    "production",
    "setup",
];

/// The variables that are carried over. Any other may be a credential or name a server.
const VARIABLES: [&str; 7] = ["CGO_ENABLED", "CI", "GOFLAGS", "NODE_ENV", "PYTHONPATH", "RUSTDOCFLAGS", "RUSTFLAGS"];

/// Each tool, with its check's name and the flag without which it would change files or always pass.
const TOOLS: [(&str, &str, &str); 34] = [
    ("cargo test", "test", ""),
    ("cargo nextest", "test", "run"),
    ("cargo clippy", "lint", ""),
    ("cargo fmt", "format", "--check"),
    ("cargo check", "typecheck", ""),
    ("cargo build", "build", ""),
    ("cargo doc", "docs", ""),
    ("go test", "test", ""),
    ("go vet", "lint", ""),
    ("go build", "build", ""),
    ("golangci-lint run", "lint", ""),
    ("staticcheck", "lint", ""),
    ("pytest", "test", ""),
    ("unittest", "test", ""),
    ("python manage.py test", "test", ""),
    ("tox", "test", ""),
    ("nox", "test", ""),
    ("ruff check", "lint", ""),
    ("ruff format", "format", "--check"),
    ("black", "format", "--check"),
    ("isort", "format", "--check-only"),
    ("flake8", "lint", ""),
    ("pylint", "lint", ""),
    ("mypy", "typecheck", ""),
    ("pyright", "typecheck", ""),
    ("jest", "test", ""),
    ("vitest", "test", ""),
    ("node", "test", "--test"),
    ("bun test", "test", ""),
    ("eslint", "lint", ""),
    ("prettier", "format", "--check"),
    ("tsc", "typecheck", "--noEmit"),
    ("shellcheck", "lint", ""),
    ("actionlint", "lint", ""),
];

/// A command that is a check.
struct Known {
    tool: String,
    name: &'static str,
    /// What follows the tool's name.
    flags: String,
}

pub fn detect(survey: &mut Survey) {
    let mut seen = Vec::new();
    for file in survey.list(FOLDER).iter().filter(|file| file.ends_with(".yml") || file.ends_with(".yaml")) {
        let path = format!("{FOLDER}/{file}");
        let Ok(workflow) = yaml_serde::from_str::<Value>(&survey.read(&path)) else { continue };
        let jobs = workflow["jobs"].as_mapping().into_iter().flatten();
        for (_, job) in jobs.filter(|(id, job)| runs_on_changes(&workflow) && is_check_job(text(id), job)) {
            for step in job["steps"].as_sequence().into_iter().flatten() {
                let (prefix, lines) = commands(&workflow, job, step).unwrap_or_default();
                let mut has_check = false;
                for (variables, line) in lines.iter().map(|line| split_variables(line)) {
                    let Some(known) = recognise(line) else { continue };
                    add(survey, &mut seen, &format!("{prefix}{variables}"), line, known, &path);
                    has_check = true;
                }
                let missed = text(&step["run"]).lines().find(|line| !has_check && looks_like_check(line));
                survey.passed_over.extend(missed.map(|line| format!("{} (in {path})", one_line(line, 120))));
            }
        }
    }
}

fn add(survey: &mut Survey, seen: &mut Vec<String>, prefix: &str, line: &str, known: Known, path: &str) {
    let identity = format!("{prefix}{} {}", known.tool, known.flags);
    if seen.contains(&identity) || survey.findings.len() >= MAX_CHECKS {
        return;
    }
    seen.push(identity);
    let same = survey.findings.iter_mut().find(|finding| finding.tool == known.tool && !prefix.starts_with("cd "));
    let command = match same.as_ref().and_then(|finding| finding.launcher.as_ref()) {
        Some(launcher) => format!("{prefix}{launcher} {}", known.flags).trim_end().to_owned(),
        None => format!("{prefix}{line}"),
    };
    match same {
        // With no flags of its own, CI adds nothing to what was detected.
        Some(finding) if !finding.source.starts_with(FOLDER) => {
            if !known.flags.is_empty() || !prefix.is_empty() {
                finding.check.command = command;
            }
            finding.source = path.to_owned();
        }
        _ => drop(survey.add(
            known.name,
            &if prefix.starts_with("cd ") { String::new() } else { known.tool },
            command,
            path,
        )),
    }
}

/// `NAME=value ` for each harmless variable that leads the line, and the command after them.
fn split_variables(line: &str) -> (&str, &str) {
    let is_harmless = |word: &&str| {
        word.split_once('=').is_some_and(|(name, value)| {
            VARIABLES.contains(&name) && value.chars().all(|c| c.is_ascii_alphanumeric() || " -_./:,".contains(c))
        })
    };
    line.split_at(line.split_inclusive(' ').take_while(is_harmless).map(str::len).sum())
}

fn looks_like_check(line: &str) -> bool {
    let mut words = line.split([' ', ';', '|', '&']).filter(|word| !word.is_empty());
    let is_tool = |word: &str| TOOLS.iter().any(|(tool, _, needs)| *tool == word && needs.is_empty());
    !is_ruled_out(line)
        && !["#", "echo ", "cd ", "if ", "test "].iter().any(|start| line.trim_start().starts_with(start))
        && words.any(|word| is_tool(word) || ["test", "lint", "clippy", "pre-commit"].contains(&word))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_ruled_out(words: &str) -> bool {
    words.split(|c: char| !c.is_alphanumeric()).any(|word| NEVER.contains(&word.to_lowercase().as_str()))
}

fn runs_on_changes(workflow: &Value) -> bool {
    let on = &workflow["on"];
    let has = |event: &str| {
        text(on) == event
            || on.get(event).is_some()
            || on.as_sequence().is_some_and(|events| events.iter().any(|listed| text(listed) == event))
    };
    let only_tags = on["push"].get("tags").is_some() && on["push"].get("branches").is_none();
    ["pull_request", "merge_group", "workflow_call"].into_iter().any(has) || has("push") && !only_tags
}

/// A job with services needs servers that a work tree does not have.
fn is_check_job(id: &str, job: &Value) -> bool {
    !is_ruled_out(&format!("{id} {}", text(&job["name"])))
        && !text(&job["runs-on"]).contains("windows")
        && ["environment", "services"].iter().all(|key| job.get(key).is_none())
        && job["continue-on-error"].as_bool() != Some(true)
}

/// A step's simple commands, and the `cd` and variables that go before each.
fn commands(workflow: &Value, job: &Value, step: &Value) -> Option<(String, Vec<String>)> {
    let default = |key: &str| {
        [step, &job["defaults"]["run"], &workflow["defaults"]["run"]].into_iter().find_map(|scope| scope[key].as_str())
    };
    let script = step["run"].as_str()?.replace("\\\n", " ");
    let mut folder = default("working-directory").unwrap_or(".").to_owned();
    let is_elsewhere = text(&step["if"]).to_lowercase().contains("== 'windows")
        || default("shell").is_some_and(|shell| !shell.starts_with("bash") && shell != "sh");
    if is_elsewhere
        || script.contains("${{")
        || script.contains("<<")
        || step["continue-on-error"].as_bool() == Some(true)
    {
        return None;
    }
    let mut lines = simple_commands(&script)?;
    if let Some(inner) = lines.first().and_then(|line| line.strip_prefix("cd ")) {
        folder = if folder == "." { inner.to_owned() } else { format!("{folder}/{inner}") };
        lines.remove(0);
    }
    let has_state = |line: &String| ["cd ", "pushd ", "export "].iter().any(|word| line.starts_with(word));
    let folder = folder.trim_start_matches("./").trim_end_matches('/');
    if lines.iter().any(has_state)
        || folder.contains(['$', '"', '~'])
        || folder.starts_with('/')
        || folder.contains("..")
    {
        return None;
    }
    let mut prefix =
        if ["", "."].contains(&folder) { String::new() } else { format!("cd {} && ", shlex::try_quote(folder).ok()?) };

    for (name, value) in [workflow, job, step].into_iter().filter_map(|scope| scope["env"].as_mapping()).flatten() {
        if VARIABLES.contains(&text(name)) && value.is_string() && !text(value).contains('$') {
            prefix += &format!("{}={} ", text(name), shlex::try_quote(text(value)).ok()?);
        }
    }
    let needs_secret =
        step["env"].as_mapping().is_some_and(|env| env.values().any(|value| text(value).contains("${{")));
    (!needs_secret).then_some((prefix, lines))
}

/// Each command that stands alone or in a chain of `&&`. `None` if the script has loops or conditions.
fn simple_commands(script: &str) -> Option<Vec<String>> {
    let mut commands = Vec::new();
    for statement in shell::parse(script)? {
        let stages = statement.pipelines.iter().flat_map(|pipeline| &pipeline.stages);
        if stages.clone().any(|stage| stage.kind != shell::Kind::Simple) {
            return None;
        }
        let is_plain = |it: &shell::Pipeline| it.stages.len() == 1 && !it.is_fallback && it.negation.is_none();
        let is_chain = !statement.is_background && statement.pipelines.iter().all(is_plain);
        for stage in stages.filter(|_| is_chain) {
            let parts = script.get(stage.range.clone())?.split("  ").map(str::trim).filter(|part| !part.is_empty());
            commands.push(parts.collect::<Vec<_>>().join(" "));
        }
    }
    Some(commands)
}

fn recognise(line: &str) -> Option<Known> {
    let changes_or_passes = ["--fix", "--write", "--exit-zero", "--no-run", "--target", "--version", "--update"];
    if line.contains(['|', ';', '>', '<', '$', '`', '&'])
        || is_ruled_out(&line.replace("--release", ""))
        || changes_or_passes.iter().any(|flag| line.contains(flag))
    {
        return None;
    }
    let mut command = line;
    for launcher in [
        "uv run ",
        "--locked ",
        "--frozen ",
        "poetry run ",
        "uvx ",
        "npx ",
        "pnpm exec ",
        "bunx ",
        "python -m ",
        "python3 -m ",
        "bash ",
        "sh ",
    ] {
        command = command.strip_prefix(launcher).unwrap_or(command);
    }
    let has = |word: &str| command.split(' ').any(|own| own == word);
    let after = |tool: &str| {
        command.strip_prefix(tool).filter(|flags| flags.is_empty() || flags.starts_with(' ')).map(str::trim)
    };
    let known = |tool: String, name, flags: &str| Known { tool, name, flags: flags.to_owned() };
    if let Some((tool, name, flags)) = TOOLS
        .iter()
        .find_map(|(tool, name, needs)| Some((tool, name, after(tool).filter(|_| needs.is_empty() || has(needs))?)))
    {
        return Some(known((*tool).to_owned(), name, flags));
    }
    let (program, rest) = command.split_once(' ').unwrap_or((command, ""));
    let rest = rest.strip_prefix("run ").unwrap_or(rest);
    let (task, flags) = rest.split_once(' ').unwrap_or((rest, ""));
    match program.trim_start_matches("./") {
        "npm" | "pnpm" | "yarn" | "bun" => Some(known(format!("script {task}"), purpose(task)?, flags)),
        "make" => Some(known(format!("make {task}"), purpose(task).or((task == "ci").then_some("check"))?, flags)),
        "mvn" | "mvnw" if ["test", "verify", "package"].into_iter().any(has) && !command.contains("skip") => {
            Some(known("mvn test".to_owned(), "test", rest))
        }
        "gradle" | "gradlew" if ["test", "check", "build"].into_iter().any(has) && !has("-x") => {
            Some(known("gradle test".to_owned(), "test", rest))
        }
        script if program.starts_with("./") || script.ends_with(".sh") => {
            Some(known(script.to_owned(), purpose(script.rsplit('/').next()?).filter(|name| *name != "build")?, rest))
        }
        _ => None,
    }
}

/// What a script or target is for, going by its name.
fn purpose(name: &str) -> Option<&'static str> {
    let has = |words: &[&str]| name.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word));
    match () {
        _ if has(&["fix", "write", "update", "e2e"]) => None,
        _ if has(&["format", "fmt", "prettier"]) => has(&["check"]).then_some("format"),
        _ if has(&["typecheck", "types", "type", "tsc"]) => Some("typecheck"),
        _ if has(&["lint"]) => Some("lint"),
        _ if has(&["test", "tests"]) => Some("test"),
        _ if has(&["check"]) => Some("check"),
        _ => (name == "build").then_some("build"),
    }
}
