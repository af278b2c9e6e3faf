//! Proves a work list: one command lists the items, and another runs for each of them.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::launcher::Launcher;
use super::results::{Collector, Verbosity};
use super::verdict::{CommandRun, missing_program};
use super::{ItemFailure, ItemResults, Proof, ProofResult, excerpt};
use crate::contract::Expectation;
use crate::process::{ItemScript, Job, JobEnding, Output, Pipe};
use crate::shell::{DecidedBy, InstrumentedScript};
use crate::text;

const MAX_ITEMS: usize = 100_000;
const MAX_ITEM_BYTES: usize = 4096;
/// Only this many failed items keep their output.
const FAILURES_WITH_OUTPUT: usize = 500;
/// How many characters of a failed item's output are kept.
const OUTPUT_LENGTH: usize = 1200;
/// All items write their hidden failures to one file of notes. This line ends the notes of each item.
const END_OF_NOTES: &str = ".";

/// What the list command gave.
enum Listing {
    Items(Vec<String>),
    /// Completes the sentence "the list command …".
    Failed(String),
}

pub fn prove(launcher: Launcher, proof: &Proof) -> Result<ProofResult> {
    let started = Instant::now();
    let selection = &proof.selection;
    let mut result = ProofResult { id: proof.info.id.clone(), exit: Some(1), ..ProofResult::default() };
    let mut new: Vec<String> = Vec::new();
    if selection.relist {
        let list_command = proof.info.list_command.as_deref().unwrap_or_default();
        match list_items(launcher, proof, list_command)? {
            Listing::Items(listed) => {
                let mut seen: HashSet<&String> = selection.known.iter().collect();
                new = listed.iter().filter(|item| seen.insert(item)).cloned().collect();
            }
            Listing::Failed(why) => {
                let command = text::one_line(list_command, 100);
                result.why = launcher.host.secrets.redact(&format!("the list command `{command}` {why}"));
                return Ok(result);
            }
        }
    }

    let are_paths = new.iter().all(|item| launcher.location.dir.join(item).exists());
    let mut results = ItemResults { are_paths, ..ItemResults::default() };
    let items: Vec<&str> = selection.known.iter().chain(&new).map(String::as_str).collect();
    let mut rest = items.as_slice();
    while !rest.is_empty() && results.failed.len() < selection.max_failures {
        // Jobs double in size while items pass. So few jobs are needed, and few items run after the last failure.
        let failures_left = selection.max_failures - results.failed.len();
        let size = failures_left.max(results.passed.len()).min(rest.len());
        run_items(launcher, proof, &rest[..size], &mut results)?;
        rest = items.get(results.passed.len() + results.failed.len()..).unwrap_or_default();
    }

    result.passed = results.failed.is_empty() && rest.is_empty();
    if result.passed {
        result.exit = Some(0);
    } else {
        describe_failures(&mut result, &results.failed, &proof.info.command);
    }
    result.ms = started.elapsed().as_millis() as u64;
    result.items = Some(Arc::new(ItemResults { new, ..results }));
    Ok(result)
}

fn describe_failures(result: &mut ProofResult, failures: &[ItemFailure], command: &str) {
    let names: Vec<&str> = failures.iter().map(|failure| failure.item.as_str()).collect();
    result.why = text::one_line(&format!("on {}", text::list(&names, 3)), 300);
    for failure in failures.iter().take(3) {
        result.excerpt += &format!("{} ({})\n{}\n", failure.item, failure.why, failure.output);
    }
    result.signature = excerpt::signature(&result.excerpt);
    result.missing_program =
        failures.first().and_then(|failure| missing_program(command, failure.exit, &failure.output));
}

fn list_items(launcher: Launcher, proof: &Proof, list_command: &str) -> Result<Listing> {
    let dir = launcher.location.dir;
    let instrumented = InstrumentedScript::new(list_command, DecidedBy::Output);
    let scratch = launcher.scratch_dir()?;
    let mut job = Job { time_limit: Some(proof.time_limit), ..Job::shell(&instrumented.prepare(scratch.path())?, dir) };
    // Git would print `café.py` in quotes and octal, which names no file.
    job.env.push(("GIT_CONFIG_PARAMETERS".into(), "'core.quotepath=false'".into()));
    let mut items = Vec::new();
    let mut bad_output = None;
    let output = launcher.launch(job, |host, job| {
        host.stream(&job, &mut |pipe, line| {
            if pipe != Pipe::Stderr
                && let Err(why) = add_item(&mut items, line, dir)
            {
                bad_output = Some(why);
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        })
    })?;
    if let Some(why) = bad_output {
        return Ok(Listing::Failed(why));
    }

    let stderr = text::one_line(&excerpt::shorten(&output.stderr, 200), 200);
    match output.ending {
        JobEnding::Exited(0) => {
            if let Some(hidden) = instrumented.hidden_failure(scratch.path())? {
                return Ok(Listing::Failed(format!("fails ({})", hidden.why)));
            }
        }
        // A search that finds nothing exits 1, and xargs passes that on as 123.
        JobEnding::Exited(1 | 123) if items.is_empty() && stderr.is_empty() => {}
        JobEnding::Exited(code) => {
            return Ok(Listing::Failed(format!("fails (exit {code}) {stderr}").trim_end().into()));
        }
        _ => return Ok(Listing::Failed("timed out".into())),
    }
    if let Err(why) = Expectation::default().reject_tool_errors(&output.stderr) {
        return Ok(Listing::Failed(format!("fails ({why})")));
    }
    if items.is_empty() && proof.selection.known.is_empty() {
        return Ok(Listing::Failed("gives no item".into()));
    }
    Ok(Listing::Items(items))
}

/// Adds the item on one line of the list command's output, or says what is wrong with that output.
fn add_item(items: &mut Vec<String>, line: &str, dir: &Path) -> Result<(), String> {
    let line = line.trim_start_matches('\u{feff}');
    if line.trim().is_empty() {
        return Ok(());
    }
    if items.len() == MAX_ITEMS {
        return Err(format!("gives more than {MAX_ITEMS} items"));
    }
    if line.len() > MAX_ITEM_BYTES || line.contains('\0') {
        return Err(format!("must print one item a line, of at most {MAX_ITEM_BYTES} bytes and with no NUL"));
    }
    // An absolute path would be wrong in another copy of the project, or on another machine.
    let relative = Path::new(line).strip_prefix(dir).ok().and_then(Path::to_str);
    items.push(relative.filter(|path| !path.is_empty()).unwrap_or(line).to_owned());
    Ok(())
}

/// Proves `items` in one job, and adds their results. The job may end early, but never before the first item.
fn run_items(launcher: Launcher, proof: &Proof, items: &[&str], results: &mut ItemResults) -> Result<()> {
    let dir = launcher.location.dir;
    let secrets = &launcher.host.secrets;
    let command = &proof.info.command;
    let instrumented = InstrumentedScript::new(
        command,
        if proof.expect.reads_output() { DecidedBy::Output } else { DecidedBy::ExitCode },
    );
    let scratch = launcher.scratch_dir()?;
    let script = instrumented.prepare(scratch.path())?;
    let collector = Collector::start(scratch.path(), dir, command, None, Verbosity::AsWritten)?;
    let notes_file = InstrumentedScript::exit_codes_file(scratch.path());
    File::create(&notes_file)?;
    let mut notes = BufReader::new(File::open(&notes_file)?);
    let afterwards = format!("echo {END_OF_NOTES} >>{}", shlex::try_quote(&notes_file.to_string_lossy())?);
    let each = ItemScript { script: &script, afterwards: &afterwards, time_limit: proof.time_limit };

    let mut names = items.iter();
    let mut judge_next_item = |output: Output| {
        let Some(&item) = names.next() else { return };
        let own_notes: Vec<String> =
            notes.by_ref().lines().map_while(Result::ok).take_while(|line| line != END_OF_NOTES).collect();
        let printed = output.text();
        let run = CommandRun {
            instrumented: &instrumented,
            output: &output,
            hidden_failure: Ok(instrumented.hidden_failure_in(&own_notes.join("\n"))),
            tests: Ok(if instrumented.runs_code { collector.read_output_only(&printed) } else { None }),
            time_limit: proof.time_limit,
        };
        let Err(why) = run.verdict(&proof.expect) else {
            results.passed.push(item.into());
            return;
        };
        let keeps_output = results.failed.len() < FAILURES_WITH_OUTPUT;
        results.failed.push(ItemFailure {
            item: item.into(),
            exit: run.exit_code(),
            has_failed_tests: run.test_results().is_some_and(|tests| tests.failed > 0 || tests.non_test_failures > 0),
            why: text::one_line(&secrets.redact(&why), 300),
            output: if keeps_output {
                excerpt::shorten(&secrets.redact(&printed), OUTPUT_LENGTH)
            } else {
                String::new()
            },
        });
    };
    let job = Job { dir: dir.into(), ..Job::default() };
    launcher.launch(job, |host, job| host.run_each(job, &each, items, &mut judge_next_item))?;
    Ok(())
}
