//! Detects the checks that GitHub Actions runs on every change. Only commands that are known to be checks are taken.

use std::collections::HashSet;

use yaml_serde::Value;

use super::detector::Detector;
use crate::shell;
use crate::text::one_line;

const WORKFLOWS_DIR: &str = ".github/workflows";
const MAX_CHECKS: usize = 12;

/// A job or command that has one of these words is never taken.
const UNSAFE_WORDS: [&str; 14] = [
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
const HARMLESS_VARIABLES: [&str; 7] =
    ["CGO_ENABLED", "CI", "GOFLAGS", "NODE_ENV", "PYTHONPATH", "RUSTDOCFLAGS", "RUSTFLAGS"];

/// Each tool, its check's name, and the argument without which it would change files or always pass, if any.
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

/// What may stand before a tool's name in order to start it.
const LAUNCHERS: [&str; 12] = [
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
];

/// With one of these flags, a command changes files, always passes, or builds for another machine.
const UNFIT_FLAGS: [&str; 7] = ["--fix", "--write", "--exit-zero", "--no-run", "--target", "--version", "--update"];

/// What a command was recognised as.
struct RecognisedCheck<'a> {
    tool: String,
    name: &'static str,
    /// What follows the tool's name.
    arguments: &'a str,
}

/// A check in a workflow's step.
struct WorkflowCheck<'a> {
    /// The `cd` and the variables that must go before the command.
    prefix: String,
    command: &'a str,
    recognised: RecognisedCheck<'a>,
}

/// A step's script, taken apart.
struct StepCommands {
    /// The `cd` and the variables that apply to each command.
    prefix: String,
    commands: Vec<String>,
}

impl StepCommands {
    fn checks(&self) -> Vec<WorkflowCheck<'_>> {
        let mut checks = Vec::new();
        for line in &self.commands {
            let (variables, command) = line.split_at(leading_variables_length(line));
            if let Some(recognised) = recognise(command) {
                checks.push(WorkflowCheck { prefix: format!("{}{variables}", self.prefix), command, recognised });
            }
        }
        checks
    }
}

pub fn detect(detector: &mut Detector) {
    let mut seen = HashSet::new();
    for file in detector.list(WORKFLOWS_DIR).iter().filter(|file| file.ends_with(".yml") || file.ends_with(".yaml")) {
        let path = format!("{WORKFLOWS_DIR}/{file}");
        let Ok(workflow) = yaml_serde::from_str::<Value>(&detector.read(&path)) else { continue };
        if !runs_on_changes(&workflow) {
            continue;
        }
        let jobs = workflow["jobs"].as_mapping().into_iter().flatten();
        for (_, job) in jobs.filter(|(id, job)| is_check_job(text(id), job)) {
            for step in job["steps"].as_sequence().into_iter().flatten() {
                let commands = step_commands(&workflow, job, step);
                let checks = commands.as_ref().map(StepCommands::checks).unwrap_or_default();
                if checks.is_empty()
                    && let Some(line) = text(&step["run"]).lines().find(|line| looks_like_check(line))
                {
                    detector.skipped.push(format!("{} (in {path})", one_line(line, 120)));
                }
                for check in checks {
                    let identity = format!("{}{} {}", check.prefix, check.recognised.tool, check.recognised.arguments);
                    if detector.checks.len() < MAX_CHECKS && seen.insert(identity) {
                        add_or_update(detector, &check, &path);
                    }
                }
            }
        }
    }
}

/// If a manifest has given a check with the same tool, CI's command replaces its command. Otherwise a check is added.
fn add_or_update(detector: &mut Detector, check: &WorkflowCheck, workflow_path: &str) {
    let WorkflowCheck { prefix, command, recognised } = check;
    let mut command = format!("{prefix}{command}");
    // A check in a subfolder is never the same as another, so it is given no tool to be matched by.
    if prefix.starts_with("cd ") {
        detector.add_check(recognised.name, "", command, workflow_path);
        return;
    }
    if let Some(earlier) = detector.checks.iter_mut().find(|earlier| earlier.tool == recognised.tool) {
        if let Some(launcher) = &earlier.launcher {
            command = format!("{prefix}{launcher} {}", recognised.arguments).trim_end().to_owned();
        }
        if !earlier.source.starts_with(WORKFLOWS_DIR) {
            // A command with no arguments or variables of its own adds nothing to the one that was detected.
            if !recognised.arguments.is_empty() || !prefix.is_empty() {
                earlier.check.command = command;
            }
            earlier.source = workflow_path.to_owned();
            return;
        }
    }
    detector.add_check(recognised.name, &recognised.tool, command, workflow_path);
}

/// The length of the `NAME=value ` words at the start of a line, as far as they set harmless variables.
fn leading_variables_length(line: &str) -> usize {
    let is_plain = |value: &str| value.chars().all(|c| c.is_ascii_alphanumeric() || " -_./:,".contains(c));
    let is_harmless = |word: &&str| {
        word.split_once('=').is_some_and(|(name, value)| HARMLESS_VARIABLES.contains(&name) && is_plain(value))
    };
    line.split_inclusive(' ').take_while(is_harmless).map(str::len).sum()
}

/// Whether a line that was not taken is worth telling the user about.
fn looks_like_check(line: &str) -> bool {
    let is_shell_syntax =
        ["#", "echo ", "cd ", "if ", "test "].iter().any(|start| line.trim_start().starts_with(start));
    if is_shell_syntax || has_unsafe_word(line) {
        return false;
    }
    let is_tool = |word: &str| TOOLS.iter().any(|(tool, _, required)| *tool == word && required.is_empty());
    line.split([' ', ';', '|', '&'])
        .any(|word| is_tool(word) || ["test", "lint", "clippy", "pre-commit"].contains(&word))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn has_unsafe_word(text: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric()).any(|word| UNSAFE_WORDS.contains(&word.to_lowercase().as_str()))
}

fn runs_on_changes(workflow: &Value) -> bool {
    let triggers = &workflow["on"];
    let runs_on = |event: &str| {
        text(triggers) == event
            || triggers.get(event).is_some()
            || triggers.as_sequence().is_some_and(|events| events.iter().any(|listed| text(listed) == event))
    };
    let is_only_for_tags = triggers["push"].get("tags").is_some() && triggers["push"].get("branches").is_none();
    ["pull_request", "merge_group", "workflow_call"].into_iter().any(runs_on) || (runs_on("push") && !is_only_for_tags)
}

/// A job with an environment or with services needs servers that a work tree does not have.
fn is_check_job(id: &str, job: &Value) -> bool {
    !has_unsafe_word(&format!("{id} {}", text(&job["name"])))
        && !text(&job["runs-on"]).contains("windows")
        && job.get("environment").is_none()
        && job.get("services").is_none()
        && !may_fail(job)
}

fn may_fail(job_or_step: &Value) -> bool {
    job_or_step["continue-on-error"].as_bool() == Some(true)
}

/// `None` if the step can't be run outside CI as it is.
fn step_commands(workflow: &Value, job: &Value, step: &Value) -> Option<StepCommands> {
    let setting = |key: &str| {
        [step, &job["defaults"]["run"], &workflow["defaults"]["run"]].into_iter().find_map(|scope| scope[key].as_str())
    };
    let script = step["run"].as_str()?.replace("\\\n", " ");
    let is_for_windows = text(&step["if"]).to_lowercase().contains("== 'windows");
    let has_other_shell = setting("shell").is_some_and(|shell| !shell.starts_with("bash") && shell != "sh");
    let has_expression_or_heredoc = script.contains("${{") || script.contains("<<");
    let may_need_secret =
        step["env"].as_mapping().is_some_and(|env| env.values().any(|value| text(value).contains("${{")));
    if is_for_windows || has_other_shell || has_expression_or_heredoc || may_need_secret || may_fail(step) {
        return None;
    }

    let mut commands = simple_commands(&script)?;
    let mut folder = setting("working-directory").unwrap_or(".").to_owned();
    if let Some(subfolder) = commands.first().and_then(|command| command.strip_prefix("cd ")) {
        folder = if folder == "." { subfolder.to_owned() } else { format!("{folder}/{subfolder}") };
        commands.remove(0);
    }
    let affects_later_commands =
        |command: &String| ["cd ", "pushd ", "export "].iter().any(|start| command.starts_with(start));
    if commands.iter().any(affects_later_commands) {
        return None;
    }
    let prefix = cd_prefix(&folder)? + &variables_prefix([workflow, job, step])?;
    Some(StepCommands { prefix, commands })
}

/// `cd FOLDER && `, or `None` if the folder may lie outside the project.
fn cd_prefix(folder: &str) -> Option<String> {
    let folder = folder.trim_start_matches("./").trim_end_matches('/');
    if folder.contains(['$', '"', '~']) || folder.starts_with('/') || folder.contains("..") {
        return None;
    }
    if folder.is_empty() || folder == "." {
        return Some(String::new());
    }
    Some(format!("cd {} && ", shlex::try_quote(folder).ok()?))
}

/// `NAME=value ` for each harmless variable that the workflow, the job or the step sets.
fn variables_prefix(scopes: [&Value; 3]) -> Option<String> {
    let mut prefix = String::new();
    for (name, value) in scopes.into_iter().filter_map(|scope| scope["env"].as_mapping()).flatten() {
        if HARMLESS_VARIABLES.contains(&text(name)) && value.is_string() && !text(value).contains('$') {
            prefix += &format!("{}={} ", text(name), shlex::try_quote(text(value)).ok()?);
        }
    }
    Some(prefix)
}

/// Each command that stands alone or in a chain of `&&`. `None` if the script has loops or conditions.
fn simple_commands(script: &str) -> Option<Vec<String>> {
    let is_one_command =
        |pipeline: &shell::Pipeline| pipeline.stages.len() == 1 && !pipeline.is_fallback && pipeline.negation.is_none();
    let mut commands = Vec::new();
    for statement in shell::parse(script)? {
        let stages = || statement.pipelines.iter().flat_map(|pipeline| &pipeline.stages);
        if stages().any(|stage| stage.kind != shell::StageKind::Simple) {
            return None;
        }
        if statement.is_background || !statement.pipelines.iter().all(is_one_command) {
            continue;
        }
        for stage in stages() {
            // A command that was continued over several lines has their indentation in it.
            let parts = script.get(stage.range.clone())?.split("  ").map(str::trim).filter(|part| !part.is_empty());
            commands.push(parts.collect::<Vec<_>>().join(" "));
        }
    }
    Some(commands)
}

fn recognise(line: &str) -> Option<RecognisedCheck<'_>> {
    let has_shell_syntax = line.contains(['|', ';', '>', '<', '$', '`', '&']);
    let has_unfit_flag = UNFIT_FLAGS.iter().any(|flag| line.contains(flag));
    if has_shell_syntax || has_unfit_flag || has_unsafe_word(&line.replace("--release", "")) {
        return None;
    }
    let mut command = line;
    for launcher in LAUNCHERS {
        command = command.strip_prefix(launcher).unwrap_or(command);
    }
    recognise_tool(command).or_else(|| recognise_task(command))
}

fn has_word(command: &str, wanted: &str) -> bool {
    command.split(' ').any(|word| word == wanted)
}

fn recognise_tool(command: &str) -> Option<RecognisedCheck<'_>> {
    for (tool, name, required) in TOOLS {
        let Some(arguments) = command.strip_prefix(tool) else { continue };
        let is_whole_name = arguments.is_empty() || arguments.starts_with(' ');
        if is_whole_name && (required.is_empty() || has_word(command, required)) {
            return Some(RecognisedCheck { tool: tool.to_owned(), name, arguments: arguments.trim() });
        }
    }
    None
}

/// Recognises a package's script, a target of a build tool, or one of the project's own scripts.
fn recognise_task(command: &str) -> Option<RecognisedCheck<'_>> {
    let (program, arguments) = command.split_once(' ').unwrap_or((command, ""));
    let arguments = arguments.strip_prefix("run ").unwrap_or(arguments);
    let (task, task_arguments) = arguments.split_once(' ').unwrap_or((arguments, ""));
    let has_any = |words: [&str; 3]| words.into_iter().any(|word| has_word(command, word));
    Some(match program.trim_start_matches("./") {
        "npm" | "pnpm" | "yarn" | "bun" => {
            RecognisedCheck { tool: format!("script {task}"), name: check_name_for(task)?, arguments: task_arguments }
        }
        "make" => {
            let name = if task == "ci" { "check" } else { check_name_for(task)? };
            RecognisedCheck { tool: format!("make {task}"), name, arguments: task_arguments }
        }
        "mvn" | "mvnw" if has_any(["test", "verify", "package"]) && !command.contains("skip") => {
            RecognisedCheck { tool: "mvn test".to_owned(), name: "test", arguments }
        }
        "gradle" | "gradlew" if has_any(["test", "check", "build"]) && !has_word(command, "-x") => {
            RecognisedCheck { tool: "gradle test".to_owned(), name: "test", arguments }
        }
        script if program.starts_with("./") || script.ends_with(".sh") => {
            let name = check_name_for(script.rsplit('/').next()?).filter(|name| *name != "build")?;
            RecognisedCheck { tool: script.to_owned(), name, arguments }
        }
        _ => return None,
    })
}

/// The kind of check that a script or target is, going by its name.
fn check_name_for(task: &str) -> Option<&'static str> {
    let has_any = |words: &[&str]| task.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word));
    if has_any(&["fix", "write", "update", "e2e"]) {
        None
    } else if has_any(&["format", "fmt", "prettier"]) {
        has_any(&["check"]).then_some("format")
    } else if has_any(&["typecheck", "types", "type", "tsc"]) {
        Some("typecheck")
    } else if has_any(&["lint"]) {
        Some("lint")
    } else if has_any(&["test", "tests"]) {
        Some("test")
    } else if has_any(&["check"]) {
        Some("check")
    } else if task == "build" {
        Some("build")
    } else {
        None
    }
}
