//! Reads the runners whose output gives counts, and at most the names of the failed tests.

use super::parse::{SummaryLabels, count, last_or_sum, list_failures, sum_labelled};
use super::runner::TestRunner;
use crate::proof::results::command::Command;
use crate::proof::results::test_results::{TestResults, is_number, sum};

pub const MOCHA: TestRunner = TestRunner { name: "mocha", programs: &["mocha"], markers: &[" passing ("], read: mocha };
pub const AVA: TestRunner = TestRunner { name: "ava", programs: &["ava"], markers: &["  ─\n"], read: ava };
pub const RSPEC: TestRunner = TestRunner { name: "rspec", programs: &["rspec"], markers: &[" example"], read: rspec };
pub const MINITEST: TestRunner =
    TestRunner { name: "minitest", programs: &["ruby", "rake", "rails"], markers: &[" assertions, "], read: minitest };
pub const PHPUNIT: TestRunner = TestRunner {
    name: "phpunit",
    programs: &["phpunit", "composer", "paratest"],
    markers: &["OK (", ", Assertions: ", "No tests executed!"],
    read: phpunit,
};
pub const SUREFIRE: TestRunner =
    TestRunner { name: "surefire", programs: &["mvn", "mvnw", "mvnd"], markers: &["Tests run: "], read: surefire };
pub const GRADLE: TestRunner =
    TestRunner { name: "gradle", programs: &["gradle", "gradlew"], markers: &[":test NO-SOURCE"], read: gradle };
pub const DOTNET: TestRunner = TestRunner {
    name: "dotnet test",
    programs: &["dotnet"],
    markers: &["! - Failed: ", "!  - Failed: ", "Total tests: ", "Test summary: ", "Test run summary: ", "No test "],
    read: dotnet,
};

/// `  2 passing (4ms)`, then `  1 pending` and `  1 failing`.
fn mocha(output: &str, command: &Command) -> Option<TestResults> {
    let labels = SummaryLabels { passed: &["passing"], failed: &["failing"], skipped: &["pending"] };
    let summaries = paragraphs(output, |line| is_indented_count(line) && line.contains(" passing ("));
    let mut results = last_or_sum(summaries.iter().map(|text| labels.read(text)).collect(), command, MOCHA.programs)?;
    // A failed hook is counted as a test. Its entry in the list of failures ends with a colon.
    let is_hook =
        |line: &&str| line.ends_with(':') && ["all\" hook", "each\" hook"].iter().any(|hook| line.contains(hook));
    results.non_test_failures = count(output.lines().filter(is_hook)).min(results.failed);
    results.is_partial = results.failed > 0 && command.mentions(&["--bail", "-b"]);
    Some(results)
}

/// `  2 tests passed`, `  1 test failed` and so on, after a line with `─`.
fn ava(output: &str, _: &Command) -> Option<TestResults> {
    let labels = SummaryLabels {
        passed: &["test passed", "tests passed"],
        failed: &["test failed", "tests failed"],
        skipped: &["test skipped", "tests skipped", "test todo", "tests todo", "known failure", "known failures"],
    };
    let lines: Vec<&str> = output.rsplit_once("  ─\n")?.1.lines().filter(|line| is_indented_count(line)).collect();
    let summary = lines.join(",");
    let mut results = labels.read(&summary);
    if results.failed > 0 {
        // The summary of a failed run leaves out the passes.
        results.passed = count(output.lines().filter(|line| line.starts_with("  ✔ ")));
    }
    results.add_non_test_failures(sum_labelled(
        &summary,
        &["hook failed", "hooks failed", "uncaught exception", "uncaught exceptions"],
    ));
    if results == TestResults::default() { None } else { Some(results) }
}

/// `3 examples, 1 failure, 1 pending, 1 error occurred outside of examples`
fn rspec(output: &str, command: &Command) -> Option<TestResults> {
    if command.has_argument(&["--dry-run"]) || !output.contains("Finished in ") {
        return None;
    }
    let labels = SummaryLabels { passed: &[], failed: &["failure", "failures"], skipped: &["pending"] };
    let run = |line: &str| {
        let mut run = labels.read_with_total(line, &["example", "examples"]);
        run.add_non_test_failures(sum_labelled(
            line,
            &["error occurred outside of examples", "errors occurred outside of examples"],
        ));
        run
    };
    let summaries = output.lines().filter(|line| starts_with_counts(line, &["example", "failure"]));
    last_or_sum(summaries.map(run).collect(), command, RSPEC.programs)
}

/// `3 runs, 2 assertions, 1 failures, 0 errors, 1 skips`
fn minitest(output: &str, _: &Command) -> Option<TestResults> {
    let labels = SummaryLabels { passed: &[], failed: &["failures", "errors"], skipped: &["skips"] };
    let summaries = output.lines().filter(|line| {
        ["runs", "tests"]
            .iter()
            .any(|total| starts_with_counts(line, &[total, "assertions", "failures", "errors", "skips"]))
    });
    sum(summaries.map(|line| labels.read_with_total(line, &["runs", "tests"])))
}

/// `OK (3 tests, 3 assertions)` or `Tests: 3, Assertions: 2, Failures: 1, Skipped: 1.`
fn phpunit(output: &str, command: &Command) -> Option<TestResults> {
    let labels = SummaryLabels { passed: &[], failed: &["Failures", "Errors"], skipped: &["Skipped", "Incomplete"] };
    let mut runs = Vec::new();
    let mut section = "";
    let mut failures = Vec::new();
    for line in output.lines() {
        let is_ok = line.strip_prefix("OK (").is_some_and(|rest| starts_with_counts(rest, &["test", "assertion"]));
        if is_ok || (line.starts_with("Tests: ") && line.contains(", Assertions: ")) || line == "No tests executed!" {
            let mut run = labels.read_with_total(line, &["Tests", "test", "tests"]);
            run.is_partial = run.failed > 0 && command.mentions(&["--stop-on"]);
            list_failures(&mut run, std::mem::take(&mut failures));
            runs.push(run);
        } else if line.starts_with("There w") {
            section = line.trim_end_matches([':', 's']);
        } else if let Some((number, name)) = line.split_once(") ")
            && is_number(number)
            && (section.ends_with(" failure") || section.ends_with(" error"))
        {
            failures.push(match name.split_once(" with data set ") {
                Some((test, set)) => format!("{test}[{}]", set.split(" (").next().unwrap_or(set)),
                None => name.to_owned(),
            });
        }
    }
    last_or_sum(runs, command, &["phpunit"])
}

/// `[INFO] Tests run: 5, Failures: 1, Errors: 0, Skipped: 1`, for when the reports are not in their usual place.
fn surefire(output: &str, _: &Command) -> Option<TestResults> {
    let labels = SummaryLabels { passed: &[], failed: &["Failures", "Errors"], skipped: &["Skipped"] };
    // The line for a single class gives its time; the module's total does not.
    let totals = output.lines().filter(|line| line.contains(", Skipped: ") && !line.contains("Time elapsed"));
    let summaries = totals.filter_map(|line| Some(&line[line.find("Tests run: ")?..]));
    let mut results = sum(summaries.map(|summary| labels.read_with_total(summary, &["Tests run"])))?;
    // Modules after one that fails are not built.
    results.is_partial = results.failed > 0 && output.contains(" SKIPPED");
    Some(results)
}

/// Gradle's results are in its reports. Its output only shows that there were no tests to report on.
fn gradle(output: &str, command: &Command) -> Option<TestResults> {
    let names_test_task = |line: &&str| line.split(' ').any(|word| word.ends_with(":test"));
    let has_no_tests = output.lines().filter(names_test_task).all(|line| line.ends_with(" NO-SOURCE"));
    if has_no_tests && command.has_argument(&["test"]) { Some(TestResults::default()) } else { None }
}

/// For each assembly, `Failed!  - Failed:     1, Passed:     2, Skipped:     0, Total:     3, Duration: 5 ms`.
/// Other loggers print `Test summary: total: 3, failed: 1, …`, or a count on each line.
fn dotnet(output: &str, command: &Command) -> Option<TestResults> {
    let labels = SummaryLabels {
        passed: &["Passed", "succeeded"],
        failed: &["Failed", "failed"],
        skipped: &["Skipped", "skipped"],
    };
    let mut summaries =
        paragraphs(output, |line| line.starts_with("Total tests: ") || line.starts_with("Test run summary: "));
    for line in output.lines() {
        if let Some((verdict, counts)) = line.split_once(" - ")
            && ["Passed!", "Failed!", "Skipped!"].contains(&verdict.trim_end())
        {
            summaries.push(counts.to_owned());
        } else if let Some(counts) = line.strip_prefix("Test summary: ") {
            summaries.push(counts.to_owned());
        }
    }
    let runs = summaries.iter().map(|summary| labels.read(summary)).filter(|run| *run != TestResults::default());
    let Some(mut results) = sum(runs) else {
        let found_none = ["No test is available in ", "No test matches the given testcase filter"];
        let is_empty = found_none.iter().any(|text| output.contains(text)) && !command.mentions(&["--list-tests"]);
        return if is_empty { Some(TestResults::default()) } else { None };
    };
    results.is_partial = output.contains("Test Run Aborted");
    let failures = output.lines().filter_map(|line| line.strip_prefix("  Failed ")?.rsplit_once(" ["));
    list_failures(&mut results, failures.map(|(name, _)| dotnet_name(name)).collect());
    Some(results)
}

/// Turns `Space.Class.Method(a: 1)` into `Space.Class::Method[a: 1]`.
fn dotnet_name(name: &str) -> String {
    let (path, parameters) = match name.strip_suffix(')').and_then(|name| name.split_once('(')) {
        Some((path, parameters)) => (path.trim_end(), format!("[{parameters}]")),
        None => (name, String::new()),
    };
    match path.rsplit_once('.') {
        Some((class, method)) => format!("{class}::{method}{parameters}"),
        None => format!("{path}{parameters}"),
    }
}

/// Each line that `is_first` accepts, joined by commas to the indented lines that follow it.
fn paragraphs(output: &str, is_first: impl Fn(&str) -> bool) -> Vec<String> {
    let mut paragraphs = Vec::new();
    let mut lines = output.lines().peekable();
    while let Some(first) = lines.next() {
        if is_first(first) {
            let mut paragraph = first.to_owned();
            while let Some(line) = lines.next_if(|line| line.starts_with(' ') && !is_first(line)) {
                paragraph.push(',');
                paragraph.push_str(line);
            }
            paragraphs.push(paragraph);
        }
    }
    paragraphs
}

fn is_indented_count(line: &str) -> bool {
    line.strip_prefix("  ").and_then(|rest| rest.split_once(' ')).is_some_and(|(number, _)| is_number(number))
}

/// Whether the line starts with a count for each label, in order, as `3 examples, 1 failure` does.
fn starts_with_counts(line: &str, labels: &[&str]) -> bool {
    let mut entries = line.split(", ");
    labels.iter().all(|expected| {
        let entry = entries.next().and_then(|entry| entry.split_once(' '));
        entry.is_some_and(|(number, label)| is_number(number) && label.starts_with(expected))
    })
}
