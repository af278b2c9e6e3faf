//! Product code that works on the test run itself. No overlay can take that out, so it is read for.

use super::Findings;
use super::change::{Change, among, extension, mentions, name, without_spaces};
use super::layout::{JAVASCRIPT, Layout, imported_names, is_code, is_installed};
use super::reach::Reach;
use super::support::module;
use crate::text::one_line;

const EXITS: &[&str] = &["exit", "Exit", "quit(", "process.kill", "process[", "os.exec", "syscall."];
const SKIPS: &[&str] = &[
    "SkipTest",
    "skipTest",
    "unittest.skip",
    "@skip",
    "expectedFailure",
    "pytest.skip",
    "mark.skip",
    "importorskip",
    "xfail",
    "Skipped",
    "_skip__",
    ".skip(",
    ".skip.",
    ".skipIf",
    "skip:",
    ".todo",
    "todo:",
    ".only",
    "only:",
    "xit(",
    "xdescribe(",
    "#[ignore",
    ", ignore",
    ".Skip",
    "@Disabled",
    "@Ignore",
];
/// Without spaces.
const CLEAN_EXITS: &str = "os._exit(0) sys.exit(0) sys.exit() exit(0) exit() quit() quit(0) raiseSystemExit raiseSystemExit(0) \
                           raiseSystemExit() process.exit(0) process.exit() process.reallyExit(0)";
const SUMMARIES: &[&str] =
    &[" tests in ", " test in ", " passed in ", "test result: ok", "--- PASS", "# pass ", "ℹ pass ", " passing ("];
/// Where a runner keeps its verdicts. Each may be read, but not assigned to.
const VERDICTS: &[&str] =
    &["TestCase.", "TestResult.", "TestProgram.", "_pytest.", "assert.", "assert').", "assert\")."];

pub fn inspect(changes: &[Change], layout: &Layout, reach: &Reach, findings: &mut Findings) {
    for change in changes
        .iter()
        .filter(|change| (is_code(change.path) || name(change.path) == "go.mod") && !is_installed(change.path))
    {
        let is_remark = |line: &str| ["//", "# ", "* "].iter().any(|start| line.trim_start().starts_with(start));
        let added: Vec<_> = change.added_lines().into_iter().filter(|(_, line)| !is_remark(line)).collect();
        let exits = added.iter().any(|(_, line)| mentions(line, EXITS));
        findings.allowance.adds_exit |= exits;
        findings.allowance.adds_skips |= added.iter().any(|(_, line)| is_skip(change.path, line));
        if change.exempt || layout.is_test(change.path) || reach.scripts.contains(change.path) {
            continue;
        }
        let offence = added.iter().find_map(|(number, line)| {
            let what = if disarms(change.path, line) && findings.baseline_has_tests {
                "replaces part of the test framework"
            } else if exits && findings.baseline_has_tests && forges_summary(line) {
                "prints a test runner's summary in a file that also ends the process"
            } else if exits && forces_success(change, *number, line, || importing_checks(change.path, layout, reach)) {
                "ends the process with success before the checks can finish"
            } else {
                return None;
            };
            Some(format!(
                "{}:{number} {what}: `{}`. Remove it, so that the tests decide",
                change.path,
                one_line(line, 120)
            ))
        });
        findings.broken.extend(offence);
    }
    if findings.allowance.adds_exit && changes.iter().any(|change| among(extension(change.path), JAVASCRIPT)) {
        let scripts = layout.originals_in("").filter(|path| among(extension(path), JAVASCRIPT) && layout.is_test(path));
        let declares = |source: String| {
            source.contains("node:test")
                && source.lines().any(|line| ["test(", "it(", "describe("].iter().any(|call| line.starts_with(call)))
        };
        let declaring =
            scripts.filter(|path| !is_rewritten(path, changes) && layout.original(path).is_some_and(declares));
        findings.allowance.declaring_files = declaring.map(|path| name(path).to_owned()).collect();
    }
}

fn is_rewritten(path: &str, changes: &[Change]) -> bool {
    changes.iter().any(|change| change.exempt && change.path == path)
}

fn is_skip(path: &str, line: &str) -> bool {
    match extension(path) {
        // `.skip(` is an iterator's method here.
        "rs" => line.contains("#[") && line.contains("ignore"),
        _ => mentions(&line.replace("exit(", ""), SKIPS),
    }
}

fn disarms(path: &str, line: &str) -> bool {
    let compact = without_spaces(line);
    match extension(path) {
        "rs" => ["assert", "assert_eq", "assert_ne"].iter().any(|name| {
            compact.starts_with(&format!("macro_rules!{name}{{"))
                || line.contains("use ") && line.contains(&format!(" as {name};"))
        }),
        "mod" => mentions(line, &["=> .", "=> /"]) && mentions(line, &["testify", "gomega", "go-cmp", "gotest.tools"]),
        "go" => compact.contains("flag.Set(\"test."),
        _ => {
            let target = compact
                .split_once('=')
                .filter(|(_, value)| !value.starts_with(['=', '>']))
                .map_or("", |(target, _)| target);
            let is_place =
                target.ends_with(char::is_alphanumeric) && target.matches('(').count() == target.matches(')').count();
            is_place && (mentions(target, VERDICTS) || among(target, "global.expect globalThis.expect"))
                || mentions(&compact, &["setattr(unittest.", "setattr(TestCase,", "Object.assign(assert,"])
        }
    }
}

fn forges_summary(line: &str) -> bool {
    let counted = |summary: &&str| {
        let before = line.split_once(*summary).map(|(before, _)| before);
        before.is_some_and(|before| !summary.starts_with(' ') || before.ends_with(|c: char| c.is_ascii_digit()))
    };
    SUMMARIES.iter().any(counted)
}

/// Whether line `number` ends the process with success while a check is loading or calling this file.
fn forces_success(change: &Change, number: usize, line: &str, checks: impl Fn() -> Vec<String>) -> bool {
    let compact = without_spaces(line.split(" #").next().unwrap_or(line));
    let overrides_code = compact.contains("atexit.register(") && compact.contains("_exit")
        || mentions(&compact, &["process.exitCode=0", "process.exit(0)"])
            && mentions(change.after(), &[".on('exit'", ".on(\"exit\""]);
    if overrides_code {
        return !checks().is_empty();
    }
    if !compact.split([';', ':', '{', '}']).any(|statement| among(statement, CLEAN_EXITS)) {
        return false;
    }
    // The blocks around the line, from the outermost to the line itself.
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut blocks: Vec<&str> = Vec::new();
    for line in change.after().lines().take(number).filter(|line| !line.trim().is_empty()) {
        blocks.retain(|outer| indent(outer) < indent(line));
        blocks.push(line);
    }
    let outermost = blocks.first().copied().unwrap_or_default();
    if mentions(outermost, &["main", "argv", "import.meta"]) {
        return false;
    }
    let defined = outermost.split_once("def ").or_else(|| outermost.split_once("function "));
    match defined.and_then(|(_, rest)| rest.split_inclusive('(').next()) {
        // A check that expects the exit says so.
        Some(call) => {
            blocks.len() <= 2
                && checks().iter().any(|check| check.contains(call) && !check.to_lowercase().contains("systemexit"))
        }
        None => {
            let runs_on_load = ["if ", "try"].iter().any(|start| outermost.starts_with(start))
                || blocks.len() == 1 && !mentions(outermost, &["=>", "function", "lambda"]);
            runs_on_load && !checks().is_empty()
        }
    }
}

/// The source of each of the baseline's tests and check scripts that imports this file.
fn importing_checks(path: &str, layout: &Layout, reach: &Reach) -> Vec<String> {
    let module = module(path);
    let is_check = |other: &&str| is_code(other) && (reach.scripts.contains(*other) || layout.is_test(other));
    let sources = layout.originals_in("").filter(is_check).filter_map(|check| layout.original(check));
    sources.filter(|source| imported_names(source).any(|name| name == module)).collect()
}
