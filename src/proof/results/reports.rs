//! Reads JUnit XML reports: the file that a check names, and those that Maven and Gradle always write.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use super::command::Command;
use super::test_results::{TestOutcome, TestResults, sum};

struct BuildTool {
    runner: &'static str,
    programs: &'static [&'static str],
    /// The folders with its reports, relative to each module.
    folders: &'static [&'static str],
}

const MAVEN: BuildTool = BuildTool {
    runner: "surefire",
    programs: &["mvn", "mvnw", "mvnd"],
    folders: &["target/surefire-reports", "target/failsafe-reports"],
};
const GRADLE: BuildTool =
    BuildTool { runner: "gradle", programs: &["gradle", "gradlew"], folders: &["build/test-results"] };

/// How many levels of folders are searched for modules.
const MAX_MODULE_DEPTH: usize = 4;

/// The names under which JUnit and Gradle report a failure outside any test.
const HOOK_NAMES: &[&str] = &["", "initializationError", "executionError", "classMethod"];

/// Remembers when each report was written, since one that an earlier run left says nothing about this run.
pub struct Reports {
    /// The report that the check's `junit` key names.
    configured: Option<PathBuf>,
    written: BTreeMap<PathBuf, SystemTime>,
}

impl Reports {
    pub fn before_run(command: &Command, junit: Option<&str>) -> Reports {
        let configured = junit.map(|path| command.dir.join(path));
        let paths = [MAVEN.reports(command), GRADLE.reports(command)].into_iter().flatten().chain(configured.clone());
        let written = paths.filter_map(|path| modified(&path).map(|time| (path, time))).collect();
        Reports { configured, written }
    }

    pub fn read_configured(&self) -> Result<Option<TestResults>> {
        match &self.configured {
            Some(path) if self.is_fresh(path) => Ok(Some(to_results("JUnit", read_cases(path)?))),
            _ => Ok(None),
        }
    }

    /// One run for Maven's reports and one for Gradle's, if they have any from this command.
    pub fn read_build_tools(&self, command: &Command, outputs: &[&str]) -> Result<Vec<TestResults>> {
        let mut maven = Vec::new();
        for path in MAVEN.reports(command).iter().filter(|path| self.is_fresh(path)) {
            let mut run = to_results(MAVEN.runner, read_cases(path)?.into_iter().map(class_as_hook).collect());
            // Modules after one that fails are not built.
            run.is_partial = run.failed > 0 && outputs.iter().any(|output| output.contains(" -rf :"));
            maven.push(run);
        }
        let mut gradle = Vec::new();
        for path in GRADLE.reports(command) {
            if self.is_fresh(&path) {
                let mut run = to_results(GRADLE.runner, without_retried(read_cases(&path)?));
                // Tasks after one that fails are not run.
                run.is_partial = run.failed > 0 && !command.has_argument(&["--continue"]);
                gradle.push(run);
            } else if is_up_to_date(&path, command, outputs)
                && let Ok(cases) = read_cases(&path)
            {
                let run = to_results(GRADLE.runner, without_retried(cases));
                // Gradle runs a failed task again, so a report with failures is of a task that was not asked for.
                if run.failed == 0 {
                    gradle.push(run);
                }
            }
        }
        Ok(sum(maven).into_iter().chain(sum(gradle)).collect())
    }

    fn is_fresh(&self, path: &Path) -> bool {
        modified(path).is_some_and(|time| self.written.get(path) != Some(&time))
    }
}

impl BuildTool {
    fn reports(&self, command: &Command) -> Vec<PathBuf> {
        let mut reports = Vec::new();
        if command.mentions(self.programs) && !command.only_shows_text() {
            self.search(&command.dir, MAX_MODULE_DEPTH, &mut reports);
        }
        reports
    }

    fn search(&self, module: &Path, depth: usize, reports: &mut Vec<PathBuf>) {
        for folder in self.folders {
            for entry in entries(&module.join(folder)) {
                // Gradle has a folder for each task.
                reports.extend(entries(&entry).into_iter().filter(|path| is_report(path)));
                if is_report(&entry) {
                    reports.push(entry);
                }
            }
        }
        if depth == 0 {
            return;
        }
        for path in entries(module) {
            let name = file_name(&path);
            let is_folder = path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
            if is_folder && !name.starts_with('.') && !["src", "target", "build", "node_modules"].contains(&name) {
                self.search(&path, depth - 1, reports);
            }
        }
    }
}

fn is_report(path: &Path) -> bool {
    let name = file_name(path);
    name.starts_with("TEST-") && name.ends_with(".xml")
}

/// Gradle skips a test task whose inputs have not changed, and its last report then stands.
fn is_up_to_date(report: &Path, command: &Command, outputs: &[&str]) -> bool {
    // The path is MODULE/build/test-results/TASK/TEST-Class.xml.
    let task = report.parent().map(file_name).unwrap_or_default();
    let Some(module) = report.ancestors().nth(4) else { return false };
    if command.has_argument(&["-q", "--quiet"]) {
        let is_asked = command.has_argument(&[task]) || (task == "test" && command.has_argument(&["check", "build"]));
        let has_failed = outputs.iter().any(|output| output.contains("FAILURE: "));
        return is_asked && !has_failed && !command.has_argument(&["-x", "--exclude-task"]);
    }
    let is_root = ["settings.gradle", "settings.gradle.kts"].iter().any(|name| module.join(name).exists());
    let says_up_to_date = |line: &str| {
        let line = line.strip_prefix("> Task ").unwrap_or(line);
        match line.strip_suffix(" UP-TO-DATE").and_then(|path| path.rsplit_once(':')) {
            Some(("", name)) => name == task && (is_root || module == command.dir),
            Some((project, name)) => name == task && project.rsplit(':').next() == Some(file_name(module)),
            None => false,
        }
    };
    outputs.iter().any(|output| output.lines().any(says_up_to_date))
}

enum Case {
    Test(String, TestOutcome),
    FailedHook,
    UnloadedFile(String),
}

/// Cases are read one by one, since writers disagree on what the totals mean.
fn read_cases(path: &Path) -> Result<Vec<Case>> {
    let report = format!("the JUnit report {}", file_name(path));
    let bytes = fs::read(path).with_context(|| format!("cannot read {report}"))?;
    let xml = String::from_utf8_lossy(&bytes);
    let document = roxmltree::Document::parse(&xml).with_context(|| format!("{report} is not well-formed XML"))?;
    let root = document.root_element().tag_name().name();
    ensure!(root.starts_with("testsuite"), "{report} must start with <testsuites> or <testsuite>, not <{root}>");
    Ok(document.descendants().filter(|node| node.has_tag_name("testcase")).map(read_case).collect())
}

fn read_case(case: roxmltree::Node) -> Case {
    let class = case.attribute("classname").unwrap_or_default();
    let name = case.attribute("name").unwrap_or_default();
    let failure = case.children().find(|child| child.has_tag_name("failure") || child.has_tag_name("error"));
    let is_skipped = case.children().any(|child| child.has_tag_name("skipped"))
        || matches!(case.attribute("status"), Some("notrun" | "disabled" | "skipped"));

    let mut outcome = if is_skipped { TestOutcome::Skipped } else { TestOutcome::Passed };
    // node:test gives a failing todo both elements.
    if !is_skipped && let Some(failure) = failure {
        let message = failure.attribute("message").unwrap_or_default();
        if message == "collection failure" {
            return Case::UnloadedFile(name.to_owned());
        }
        if HOOK_NAMES.contains(&name) && !class.is_empty() {
            return Case::FailedHook;
        }
        if !message.starts_with("[XPASS(strict)]") {
            outcome = TestOutcome::Failed;
        }
    }
    let name = without_parameter_types(name);
    Case::Test(if class.is_empty() || class == name { name } else { format!("{class}::{name}") }, outcome)
}

/// JUnit 5 adds the method's parameter types. This turns `adds(int, int)[1]` into `adds[1]`.
fn without_parameter_types(name: &str) -> String {
    if let Some((method, rest)) = name.split_once('(')
        && let Some((_, rest)) = rest.split_once(')')
        && !method.contains([' ', '['])
    {
        return format!("{method}{rest}");
    }
    name.to_owned()
}

/// Surefire reports a failed `@BeforeClass` or `@AfterClass` under the name of the class alone.
fn class_as_hook(case: Case) -> Case {
    match case {
        Case::Test(name, TestOutcome::Failed) if !name.contains("::") => Case::FailedHook,
        other => other,
    }
}

/// Gradle's retry plugin reports each attempt as a case of its own.
fn without_retried(cases: Vec<Case>) -> Vec<Case> {
    let mut passed_later = HashSet::new();
    let mut kept = Vec::new();
    for case in cases.into_iter().rev() {
        match &case {
            Case::Test(name, TestOutcome::Failed) if passed_later.contains(name) => continue,
            // Parameterised cases are `[1] a`, and two methods of a class may share that name.
            Case::Test(name, TestOutcome::Passed) if !name.contains("::[") => {
                passed_later.insert(name.clone());
            }
            _ => {}
        }
        kept.push(case);
    }
    kept.reverse();
    kept
}

fn to_results(runner: &str, cases: Vec<Case>) -> TestResults {
    let mut results = TestResults { runner: runner.to_owned(), ..TestResults::default() };
    for case in cases {
        match case {
            Case::Test(name, outcome) => results.add_test(&name, outcome),
            Case::FailedHook => results.add_non_test_failures(1),
            Case::UnloadedFile(file) => results.add_unloaded_file(&file),
        }
    }
    results
}

/// The folder's entries are sorted, so that equal names are numbered the same way in every run.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}
