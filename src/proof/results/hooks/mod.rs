//! Installs small scripts that Python, Node.js and Ruby load at start-up, and reads the test runs that they record.
//!
//! The scripts print nothing, and append each test run to one file, so they work behind `>/dev/null`, make and npm.
//!
//! A line of that file is `RUN<tab>EVENT<tab>TEXT`. A run opens with `begin RUNNER` and closes with `end`, or with
//! `cancel` if it was no test run after all. Between them come `passed`, `failed` and `skipped` with a test's name,
//! `unloaded` with the name of a file that could not be loaded, `hook` for a failed set-up or tear-down, and
//! `partial` if some tests did not run. A run that closes with `abandon`, or never closes, ended early.
//!
//! A hook that finds itself in a runner takes `VISIDOG_RESULTS` out of the environment, so that runs which the
//! tests start are not recorded.

use std::collections::HashMap;
use std::path::Path;
use std::{env, fs, io};

use super::command::Command;
use super::test_results::{TestOutcome, TestResults};

const EVENTS_FILE: &str = "events";

/// Runners that have no hook set one of these variables for their tests. A hook that sees one records nothing.
const INSIDE_TEST: &[&str] = &["CARGO_PKG_NAME", "BATS_TEST_NAME", "CTEST_INTERACTIVE_DEBUG_MODE"];

// A hook is loaded only if the command has one of the words of its language.
const PYTHON_WORDS: &[&str] =
    &["python", "pypy", "py", "pytest", "django", "coverage", "uv", "poetry", "pipenv", "pdm", "hatch", "nox"];
const NODE_WORDS: &[&str] = &["node", "npm", "npx", "pnpm", "yarn", "tsx", "jest", "vitest", "mocha"];
const RUBY_WORDS: &[&str] = &["ruby", "rspec", "rake", "rails", "bundle"];

/// Writes the hooks that the command may need, and returns the variables that load them.
///
/// A variable that the command or its scripts mention is left alone: a value would change the meaning of
/// `${PYTHONPATH:-src}`, `$PYTHONPATH:src` and make's `PYTHONPATH ?= src`.
pub fn install(scratch: &Path, command: &Command) -> io::Result<Vec<(String, String)>> {
    let Some(folder) = scratch.to_str() else { return Ok(Vec::new()) };
    // These characters are separators or quotes in one of the variables.
    if folder.contains([':', '"', '\'', '\\', '\n']) {
        return Ok(Vec::new());
    }
    let mut variables = Vec::new();

    // An isolated Python would skip the hook, and the Pythons that its tests start would not.
    if command.mentions(PYTHON_WORDS) && !command.mentions(&["python -e", "python3 -e", "python -i", "python3 -i"]) {
        fs::write(scratch.join("sitecustomize.py"), include_str!("sitecustomize.py"))?;
        fs::write(scratch.join("visidog_hook.py"), include_str!("visidog_hook.py"))?;
        if command.mentions(&["pythonpath"]) {
            variables.extend(python_functions(folder, command));
        } else {
            variables.extend(prepend("PYTHONPATH", folder, ":"));
        }
    }
    // Node's permission model would refuse to read the hook.
    if command.mentions(NODE_WORDS) && !command.mentions(&["node_options", "--permission", "--experimental-permission"])
    {
        // Coverage reports leave out what is in node_modules.
        fs::create_dir_all(scratch.join("node_modules"))?;
        fs::write(scratch.join("node_modules/visidog_hook.cjs"), include_str!("visidog_hook.cjs"))?;
        let options = prepend("NODE_OPTIONS", &format!("--require \"{folder}/node_modules/visidog_hook.cjs\""), " ");
        variables.extend(options.filter(|(_, value)| !value.contains("-permission")));
    }
    if command.mentions(RUBY_WORDS) && !command.mentions(&["rubyopt"]) && !folder.contains(char::is_whitespace) {
        fs::write(scratch.join("visidog_hook.rb"), include_str!("visidog_hook.rb"))?;
        variables.extend(prepend("RUBYOPT", &format!("-r{folder}/visidog_hook.rb"), " "));
    }

    if !variables.is_empty() {
        let unset: Vec<&str> = INSIDE_TEST.iter().copied().filter(|name| env::var_os(name).is_none()).collect();
        variables.push(("VISIDOG_RESULTS".to_owned(), format!("{folder}/{EVENTS_FILE}")));
        variables.push(("VISIDOG_RESULTS_UNLESS".to_owned(), unset.join(" ")));
    }
    Ok(variables)
}

/// The variable with `value` before the user's own value. Returns `None` if that is not UTF-8.
fn prepend(name: &str, value: &str, separator: &str) -> Option<(String, String)> {
    let own = env::var_os(name).unwrap_or_default().into_string().ok()?;
    let value = if own.is_empty() { value.to_owned() } else { format!("{value}{separator}{own}") };
    Some((name.to_owned(), value))
}

/// Exported bash functions that add the hook after the command has set the variable, as in `PYTHONPATH=src pytest`.
fn python_functions(folder: &str, command: &Command) -> Vec<(String, String)> {
    // `$!` would be the function's shell, and `command -v` would find a program that is not installed.
    if command.starts_background_job() || command.mentions(&["command -v", "type", "hash"]) {
        return Vec::new();
    }
    let function = |program: &str| {
        // A variable that is set and not exported must stay out of the program's environment.
        let body = format!(
            "() {{ local own; own=$(printenv PYTHONPATH) || true; \
             PYTHONPATH='{folder}'\"${{own:+:$own}}\" command {program} \"$@\"; }}"
        );
        (format!("BASH_FUNC_{program}%%"), body)
    };
    let programs = ["python", "python3", "pytest", "coverage", "uv", "poetry"];
    programs.into_iter().filter(|program| command.mentions(&[program])).map(function).collect()
}

/// The recorded runs, in the order in which they began.
pub fn read(scratch: &Path) -> Vec<TestResults> {
    let events = fs::read(scratch.join(EVENTS_FILE)).unwrap_or_default();
    let events = String::from_utf8_lossy(&events);
    let mut runs: Vec<Option<TestResults>> = Vec::new();
    let mut positions = HashMap::new();
    for line in events.lines() {
        let Some((id, rest)) = line.split_once('\t') else { continue };
        let (event, text) = rest.split_once('\t').unwrap_or((rest, ""));
        if event == "begin" {
            positions.insert(id, runs.len());
            runs.push(Some(TestResults { runner: text.to_owned(), abandoned: 1, ..TestResults::default() }));
        }
        let Some(slot) = positions.get(id).and_then(|at| runs.get_mut(*at)) else { continue };
        let Some(run) = slot else { continue };
        match event {
            "passed" => run.add_test(text, TestOutcome::Passed),
            "failed" => run.add_test(text, TestOutcome::Failed),
            "skipped" => run.add_test(text, TestOutcome::Skipped),
            "unloaded" => run.add_unloaded_file(text),
            "hook" => run.add_non_test_failures(1),
            "partial" => run.is_partial = true,
            "end" => run.abandoned = 0,
            "cancel" => *slot = None,
            _ => {}
        }
    }
    runs.into_iter().flatten().collect()
}
