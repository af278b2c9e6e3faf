//! Reads the output of cargo test: for each binary `running 3 tests`, `test a::b ... ok`, then
//! `test result: ok. 2 passed; 0 failed; …`.

use std::collections::HashSet;

use super::parse::{SummaryLabels, is_cut, list_failures, sum_labelled};
use super::runner::TestRunner;
use crate::proof::results::command::Command;
use crate::proof::results::test_results::{TestOutcome, TestResults, sum};

pub const RUNNER: TestRunner =
    TestRunner { name: "cargo test", programs: &["cargo", "cross"], markers: &["running ", "test result: "], read };

const LABELS: SummaryLabels =
    SummaryLabels { passed: &["passed", "measured"], failed: &["failed"], skipped: &["ignored"] };

/// Each line belongs to the last unfinished block. Only this many blocks are searched for it, to keep reading fast.
const MAX_NESTING: usize = 64;

/// The output of one run of a test binary.
#[derive(Default)]
struct Block<'a> {
    /// The 3 in `running 3 tests`.
    planned: u32,
    /// The binary that cargo announced just before, if stderr is in step with stdout.
    binary: Option<&'a str>,
    lines: Vec<&'a str>,
    summary: Option<&'a str>,
}

fn read(output: &str, command: &Command) -> Option<TestResults> {
    let mut blocks = split_blocks(output);
    let binaries: Vec<&str> = output.lines().filter_map(announced_binary).collect();
    if output.contains("Nextest run ID") && binaries.is_empty() {
        // nextest may show what each test's own process printed.
        blocks.retain(Block::is_doc_tests);
    }
    let finished = blocks.iter().filter(|block| block.summary.is_some()).count();
    // Any script may say "running 3 tests".
    if finished == 0 && binaries.is_empty() && !command.mentions(&["cargo test"]) {
        return None;
    }
    if !binaries.is_empty() && finished_binaries(&blocks, output) >= binaries.len() {
        // Every binary finished, so the unfinished blocks were printed by tests.
        blocks.retain(|block| block.summary.is_some() || block.is_doc_tests());
    }
    assign_binaries(&mut blocks, output);

    let mut results = sum(blocks.iter().map(Block::results))?;
    // Unless told otherwise, cargo stops at the first binary that fails.
    results.is_partial =
        results.failed > 0 && !output.contains(" target failed:") && !output.contains(" targets failed:");
    Some(results)
}

/// How many of the finished blocks are test binaries, and not doc tests.
fn finished_binaries(blocks: &[Block], output: &str) -> usize {
    let finished = || blocks.iter().filter(|block| block.summary.is_some());
    let with_tests = finished().filter(|block| block.planned > 0 && !block.is_doc_tests()).count();
    // An empty block may be of either kind.
    let empty = finished().filter(|block| block.planned == 0).count();
    let doc_test_runs = output.lines().filter(|line| line.starts_with("   Doc-tests ")).count();
    with_tests + empty.saturating_sub(doc_test_runs)
}

/// Splits the output into blocks. A block that opens and closes within another was printed by a test, and is dropped.
fn split_blocks(output: &str) -> Vec<Block<'_>> {
    let mut blocks: Vec<Block> = Vec::new();
    let mut binary = None;
    let is_cut = is_cut(output);
    for line in output.lines() {
        if let Some(planned) = planned_tests(line) {
            blocks.push(Block { planned, binary: binary.take(), ..Block::default() });
        } else if let Some((_, summary)) = line.strip_prefix("test result: ").and_then(|rest| rest.split_once(". ")) {
            let total = sum_labelled(summary, &["passed", "failed", "ignored", "measured"]);
            match blocks.iter().rposition(|block| block.summary.is_none() && block.planned == total) {
                Some(at) => {
                    let inner = blocks.split_off(at + 1);
                    blocks[at].summary = Some(summary);
                    // The binary's own lines went to any inner block that never closed.
                    let unclosed = inner.into_iter().filter(|block| block.summary.is_none());
                    blocks[at].lines.extend(unclosed.flat_map(|block| block.lines));
                }
                // Its start was cut off, as by `tail`.
                None if is_cut || blocks.iter().all(|block| block.summary.is_some()) => {
                    blocks.push(Block { summary: Some(summary), ..Block::default() });
                }
                None => {}
            }
        } else if let Some(name) = announced_binary(line) {
            binary = Some(name);
        } else if let Some(open) = blocks.iter_mut().rev().take(MAX_NESTING).find(|block| block.summary.is_none()) {
            open.lines.push(line);
        }
    }
    blocks
}

fn planned_tests(line: &str) -> Option<u32> {
    let (number, word) = line.strip_prefix("running ")?.split_once(' ')?;
    if word == "test" || word == "tests" { number.parse().ok() } else { None }
}

/// Finds `calc` in `     Running unittests src/lib.rs (target/debug/deps/calc-1a2b3c)`.
fn announced_binary(line: &str) -> Option<&str> {
    let path = line.strip_prefix("     Running ")?.strip_suffix(')')?;
    Some(path.rsplit_once('/')?.1.rsplit_once('-')?.0)
}

/// Cargo announces binaries on stderr, which comes after all of stdout, so they are paired with blocks by order.
/// If they don't pair up, as when a binary has a harness of its own, names have no binary.
fn assign_binaries<'a>(blocks: &mut [Block<'a>], output: &'a str) {
    if blocks.iter().any(|block| block.binary.is_some()) {
        return;
    }
    // Doc tests name their own file. One announcement of them may have two blocks, but only one if it is empty.
    let mut unassigned = blocks.iter_mut().peekable();
    let mut pairs = Vec::new();
    for line in output.lines() {
        if let Some(binary) = announced_binary(line) {
            let Some(block) = unassigned.next_if(|block| !block.is_doc_tests()) else { return };
            pairs.push((block, binary));
        } else if line.starts_with("   Doc-tests ") && unassigned.next_if(|block| block.planned == 0).is_none() {
            while unassigned.next_if(|block| block.is_doc_tests()).is_some() {}
        }
    }
    if unassigned.all(|block| block.planned == 0 || block.is_doc_tests()) {
        for (block, binary) in pairs {
            block.binary = Some(binary);
        }
    }
}

impl Block<'_> {
    fn is_doc_tests(&self) -> bool {
        self.lines.iter().any(|line| line.starts_with("test ") && line.contains(" (line "))
    }

    fn results(&self) -> TestResults {
        let Some(summary) = self.summary else { return TestResults { abandoned: 1, ..TestResults::default() } };
        // What a test prints can come between its name and its outcome, so failures are taken from the last list.
        let list = self.lines.iter().rposition(|line| *line == "failures:").unwrap_or(self.lines.len());
        let failures: HashSet<&str> = self.lines[list..].iter().filter_map(|line| line.strip_prefix("    ")).collect();
        let progress = self.lines.iter().take_while(|line| !["failures:", "successes:"].contains(line));
        let mut tests: Vec<(&str, &str)> =
            progress.filter_map(|line| line.strip_prefix("test ")?.split_once(" ... ")).collect();
        // Doc tests of one item are numbered in the order of the source.
        tests.sort_by_key(|(name, _)| doc_test_line(name));

        let mut named = TestResults::default();
        for (name, rest) in tests {
            let name = without_mode(name);
            let outcome = if failures.contains(name) {
                TestOutcome::Failed
            } else if rest.starts_with("ignored") {
                TestOutcome::Skipped
            } else {
                TestOutcome::Passed
            };
            named.add_test(&self.full_name(name), outcome);
        }
        let mut counted = LABELS.read(summary);
        if named.passed == counted.passed && named.failed == counted.failed && named.skipped == counted.skipped {
            return named;
        }
        list_failures(&mut counted, failures.iter().map(|name| self.full_name(name)).collect());
        counted
    }

    /// The test's name with its binary, or a doc test's with its file.
    fn full_name(&self, name: &str) -> String {
        // A doc test is `src/lib.rs - add (line 3)`.
        if let Some((location, _)) = name.rsplit_once("(line ")
            && let Some((file, item)) = location.split_once(" - ")
        {
            return if item.is_empty() { file.to_owned() } else { format!("{file}::{}", item.trim_end()) };
        }
        match self.binary {
            Some(binary) => format!("{binary}::{name}"),
            None => name.to_owned(),
        }
    }
}

/// Removes what cargo adds to a test's name, such as ` - should panic`.
fn without_mode(name: &str) -> &str {
    let modes = [" - should panic", " - compile fail", " - compile"];
    modes.iter().find_map(|mode| name.strip_suffix(mode)).unwrap_or(name).trim_end()
}

fn doc_test_line(name: &str) -> Option<u32> {
    name.rsplit_once("(line ")?.1.split_once(')')?.0.parse().ok()
}
