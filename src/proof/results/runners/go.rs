//! Reads the output of go test: `--- PASS: TestName (0.00s)`, then `ok  \tpackage\t0.003s`.
//!
//! Without `-v` or `-json`, passes are not printed, so each package is read as one test.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs};

use super::runner::TestRunner;
use crate::proof::results::command::{Command, Verbosity};
use crate::proof::results::test_results::{TestOutcome, TestResults, sum};

pub const RUNNER: TestRunner = TestRunner {
    name: "go test",
    programs: &["go", "gotestsum"],
    markers: &["=== RUN ", "--- FAIL: ", " failed]", "no tests to run", "[no test files]", "ok  \t", "\nFAIL\t"],
    read,
};

/// Adds `-v` to `GOFLAGS`.
pub fn verbose_env(command: &Command) -> Option<(String, String)> {
    // `-v` also makes `go build` and `go run` print, and a value would defeat make's `GOFLAGS ?=`.
    if !command.mentions(&["go test", "(go) test", "{go} test"]) || command.mentions(&["goflags"]) {
        return None;
    }
    let own = env::var("GOFLAGS").ok().filter(|flags| !flags.is_empty()).or_else(saved_flags).unwrap_or_default();
    Some(("GOFLAGS".to_owned(), format!("-v {own}").trim().to_owned()))
}

/// The flags that `go env -w` has saved. Setting the variable would hide them.
fn saved_flags() -> Option<String> {
    let settings = if cfg!(target_os = "macos") {
        env::home_dir()?.join("Library/Application Support")
    } else {
        env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".config")))?
    };
    let file = env::var_os("GOENV").map_or_else(|| settings.join("go/env"), PathBuf::from);
    fs::read_to_string(file).ok()?.lines().find_map(|line| line.strip_prefix("GOFLAGS=")).map(String::from)
}

fn read(output: &str, command: &Command) -> Option<TestResults> {
    let text = json_to_text(output);
    let lines: Vec<&str> = text.lines().collect();
    let mut packages = Vec::new();
    let mut package = Package::default();
    let was_made_verbose = command.verbosity == Verbosity::MayAdd && verbose_env(command).is_some();
    let is_verbose = was_made_verbose || text.contains("=== RUN ") || command.has_argument(&["-v", "-json"]);
    let mut at = 0;
    while let Some(line) = lines.get(at) {
        at += 1;
        if let Some(name) = line.strip_prefix("=== RUN ").map(str::trim).filter(|name| !name.contains('/')) {
            package.started.push(name);
            // What a test prints may look like another run.
            at += count_own_lines(name, &lines[at..]);
        } else if let Some(test) = finished_test(line) {
            package.finished.push(test);
        } else if line.starts_with("panic: ") {
            package.has_panicked = true;
        } else if let Some((verdict, rest)) = line.split_once('\t')
            && ["ok  ", "FAIL", "?   "].contains(&verdict)
            && ends_package(rest)
        {
            let package = std::mem::take(&mut package);
            packages.push(if is_verbose { package.results(verdict, rest) } else { whole_package(verdict, rest) });
        }
    }
    if !package.started.is_empty() {
        // A test binary that was run by itself.
        packages.push(package.results("", ""));
    }
    let results = sum(packages)?;
    let ran_only_benchmarks = results == TestResults::default() && text.contains(" ns/op");
    if ran_only_benchmarks { None } else { Some(results) }
}

/// Counts a package as one test. `verdict` and `rest` are the two parts of its last line.
fn whole_package(verdict: &str, rest: &str) -> TestResults {
    let mut results = TestResults::default();
    if rest.ends_with(" failed]") {
        results.add_unloaded_file(package_name(rest));
    } else if verdict == "FAIL" {
        results.add_test(package_name(rest), TestOutcome::Failed);
    } else if !rest.contains("[no test") {
        results.add_test(package_name(rest), TestOutcome::Passed);
    }
    results
}

/// Any script may print `FAIL` and a tab, so the rest must look like `m\t0.003s`, `m\t(cached)` or `m [build failed]`.
fn ends_package(rest: &str) -> bool {
    let time = rest.split('\t').nth(1).and_then(|field| field.split(' ').next()).unwrap_or_default();
    let is_time = time.strip_suffix('s').is_some_and(|seconds| seconds.parse::<f64>().is_ok());
    is_time || time == "(cached)" || rest.ends_with(" failed]") || rest.ends_with("[no test files]")
}

fn package_name(rest: &str) -> &str {
    rest.split(['\t', ' ']).next().unwrap_or_default()
}

#[derive(Default)]
struct Package<'a> {
    started: Vec<&'a str>,
    finished: Vec<(&'a str, TestOutcome)>,
    has_panicked: bool,
}

impl Package<'_> {
    fn results(self, verdict: &str, rest: &str) -> TestResults {
        let name = package_name(rest);
        let mut results = TestResults { is_partial: self.has_panicked, ..TestResults::default() };
        for (test, outcome) in &self.finished {
            // A package that is "ok" has no failed test, whatever it printed.
            if *outcome != TestOutcome::Failed || verdict != "ok  " {
                results.add_test(format!("{name}::{test}").trim_start_matches(':'), *outcome);
            }
        }
        if self.finished.len() < self.started.len() {
            results.abandoned = 1;
        } else if verdict == "FAIL" && self.finished.is_empty() {
            results.add_unloaded_file(name);
        } else if verdict == "FAIL" && results.failed == 0 {
            // TestMain failed.
            results.add_non_test_failures(1);
        }
        results
    }
}

/// Reads `--- PASS: TestName (0.00s)`. Subtests are left out, because a failed one also fails its test.
fn finished_test(line: &str) -> Option<(&str, TestOutcome)> {
    // A test may have printed something with no line end. Indented lines are subtests and logs.
    if line.starts_with("    ") {
        return None;
    }
    let (status, rest) = line.rsplit_once("--- ")?.1.split_once(": ")?;
    let outcome = match status {
        "PASS" => TestOutcome::Passed,
        "FAIL" => TestOutcome::Failed,
        "SKIP" => TestOutcome::Skipped,
        _ => return None,
    };
    let name = rest.split_once(" (")?.0;
    if name.contains('/') || name.starts_with("Benchmark") { None } else { Some((name, outcome)) }
}

/// How many lines come before the test ends or pauses. It is zero if the test never does.
fn count_own_lines(test: &str, lines: &[&str]) -> usize {
    for (at, line) in lines.iter().enumerate() {
        if finished_test(line).is_some_and(|(name, _)| name == test) || line.strip_prefix("=== PAUSE ") == Some(test) {
            return at;
        }
        if line.strip_prefix("=== RUN ").map(str::trim) == Some(test) {
            break;
        }
    }
    0
}

/// Turns `-json` events, in which packages interleave, into what `-v` prints.
fn json_to_text(output: &str) -> String {
    let mut text = String::new();
    let mut packages: BTreeMap<String, String> = BTreeMap::new();
    for line in output.lines() {
        if !line.starts_with("{\"") {
            text.push_str(line);
            text.push('\n');
        } else if let Ok(event) = serde_json::from_str::<serde_json::Value>(line)
            && let Some(package) = event["Package"].as_str()
            && let Some(printed) = event["Output"].as_str()
        {
            packages.entry(package.to_owned()).or_default().push_str(printed);
        }
    }
    text.extend(packages.into_values());
    text
}
