//! The proof of a work list: one command lists the items, and another runs for each.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::prover::{Run, missing_program};
use super::results::{Collector, Verbosity};
use super::{Proof, ProofResult, Prover, Site, excerpt};
use crate::contract::Expectation;
use crate::process::{Each, Ending, Job, Output, Pipe};
use crate::shell::{Verdict, Watched};
use crate::text;

const MOST_ITEMS: usize = 100_000;
const LONGEST_ITEM: usize = 4096;
/// How many failures keep their output, and how much of it.
const OUTPUTS_KEPT: usize = 500;
const OUTPUT: usize = 1200;
/// Ends an item's part of the notes on hidden failures.
const END_OF_NOTES: &str = ".";

/// Which items of a list to prove.
#[derive(Clone)]
pub struct Selection {
    /// Those that are known already. An item is proved even when the list no longer has it.
    pub known: Arc<[String]>,
    /// Whether to run the list command too, and add the items that it gives.
    pub relist: bool,
    /// No further item is begun once this many have failed.
    pub enough_failures: usize,
}

impl Default for Selection {
    fn default() -> Self {
        Selection { known: Arc::default(), relist: true, enough_failures: usize::MAX }
    }
}

impl Selection {
    pub fn only(items: Vec<String>) -> Selection {
        Selection { known: items.into(), relist: false, ..Selection::default() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct ItemResults {
    /// Listed now, and not known before.
    pub new: Vec<String>,
    /// Each of those names a file or a folder.
    pub are_paths: bool,
    pub passed: Vec<String>,
    pub failed: Vec<ItemFailure>,
}

#[derive(Clone, Debug, Default)]
pub struct ItemFailure {
    pub item: String,
    pub exit: Option<i32>,
    pub why: String,
    pub output: String,
    /// A known runner said that tests failed, or did not load.
    pub has_failed_tests: bool,
}

impl Proof {
    /// The shell text that this selection of it runs.
    pub(super) fn script(&self) -> String {
        if self.selection.relist { self.label.script() } else { self.label.command.clone() }
    }
}

impl Prover<'_> {
    pub(super) fn prove_items(&self, proof: &Proof, site: Site) -> Result<ProofResult> {
        let started = Instant::now();
        let Selection { known, relist, enough_failures } = &proof.selection;
        let mut result = ProofResult { id: proof.label.id.clone(), exit: Some(1), ..ProofResult::default() };
        let mut found = ItemResults::default();
        if *relist {
            let listed = self.list(proof, site)?.and_then(|listed| match listed.is_empty() && known.is_empty() {
                true => Err("gives no item".into()),
                false => Ok(listed),
            });
            match listed {
                Ok(listed) => {
                    let mut seen: HashSet<&String> = known.iter().collect();
                    found.new = listed.iter().filter(|item| seen.insert(item)).cloned().collect();
                }
                Err(why) => {
                    let command = text::one_line(proof.label.items.as_deref().unwrap_or_default(), 100);
                    result.why = self.host.secrets.redact(&format!("the list command `{command}` {why}"));
                    return Ok(result);
                }
            }
        }

        found.are_paths = found.new.iter().all(|item| site.dir.join(item).exists());
        let new = std::mem::take(&mut found.new);
        let items: Vec<&str> = known.iter().chain(&new).map(String::as_str).collect();
        let mut rest = items.as_slice();
        while !rest.is_empty() && found.failed.len() < *enough_failures {
            // Each job takes twice as many items while they pass, so that few jobs are needed and few items are spare.
            let size = (enough_failures - found.failed.len()).max(found.passed.len()).min(rest.len());
            self.run_items(proof, site, &rest[..size], &mut found)?;
            rest = items.get(found.passed.len() + found.failed.len()..).unwrap_or_default();
        }

        result.passed = found.failed.is_empty() && rest.is_empty();
        result.exit = Some(i32::from(!result.passed));
        if !result.passed {
            let names: Vec<&str> = found.failed.iter().map(|failure| failure.item.as_str()).collect();
            let shown = found.failed.iter().take(3).map(|it| format!("{} ({})\n{}\n", it.item, it.why, it.output));
            result.why = text::one_line(&format!("it fails for {}", text::list(&names, 3)), 300);
            result.excerpt = shown.collect();
            result.signature = excerpt::signature(&result.excerpt);
            result.missing =
                found.failed.first().and_then(|it| missing_program(&proof.label.command, it.exit, &it.output));
        }
        result.ms = started.elapsed().as_millis() as u64;
        result.items = Some(Arc::new(ItemResults { new, ..found }));
        Ok(result)
    }

    /// The items, or what is wrong with the command.
    fn list(&self, proof: &Proof, site: Site) -> Result<Result<Vec<String>, String>> {
        let watched = Watched::new(proof.label.items.as_deref().unwrap_or_default(), Verdict::Output);
        let scratch = self.scratch()?;
        let mut job = Job { limit: Some(proof.limit), ..Job::shell(&watched.script(scratch.path())?, site.dir) };
        // Git would print `café.py` in quotes and octal, which names no file.
        job.env.push(("GIT_CONFIG_PARAMETERS".into(), "'core.quotepath=false'".into()));
        let mut items = Vec::new();
        let mut refusal = None;
        let output = self.supervise(job, site, |host, job| {
            host.stream(&job, &mut |pipe, line| {
                let line = line.trim_start_matches('\u{feff}');
                if pipe == Pipe::Stderr || line.trim().is_empty() {
                    return ControlFlow::Continue(());
                }
                refusal = if items.len() == MOST_ITEMS {
                    Some(format!("gives more than {MOST_ITEMS} items"))
                } else if line.len() > LONGEST_ITEM || line.contains('\0') {
                    Some(format!("must print one item a line, of at most {LONGEST_ITEM} bytes and with no NUL"))
                } else {
                    // The folder may be a copy, and is another one on the next machine.
                    let inside = Path::new(line).strip_prefix(site.dir).ok().and_then(Path::to_str);
                    items.push(inside.filter(|path| !path.is_empty()).unwrap_or(line).to_owned());
                    return ControlFlow::Continue(());
                };
                ControlFlow::Break(())
            })
        })?;

        let said = text::one_line(&excerpt::telling(&output.stderr, 200), 200);
        // A search that finds nothing exits 1, and xargs passes that on as 123.
        let found_nothing = items.is_empty() && said.is_empty();
        let failure = match output.ending {
            _ if refusal.is_some() => refusal,
            Ending::Exited(0) => watched.fault(scratch.path())?.map(|fault| format!("fails ({})", fault.why)),
            Ending::Exited(1 | 123) if found_nothing => None,
            Ending::Exited(code) => Some(format!("fails (exit {code}) {said}").trim_end().to_owned()),
            _ => Some("timed out".into()),
        };
        let failure =
            failure.or(Expectation::default().ran_properly(&output.stderr).err().map(|why| format!("fails ({why})")));
        Ok(failure.map_or(Ok(items), Err))
    }

    /// Adds the outcome of at least the first item to `found`.
    fn run_items(&self, proof: &Proof, site: Site, items: &[&str], found: &mut ItemResults) -> Result<()> {
        let command = &proof.label.command;
        let watched =
            Watched::new(command, if proof.expect.reads_output() { Verdict::Output } else { Verdict::ExitCode });
        let scratch = self.scratch()?;
        let script = watched.script(scratch.path())?;
        let collector = Collector::start(scratch.path(), site.dir, command, None, Verbosity::AsWritten)?;
        let notes_file = Watched::notes(scratch.path());
        File::create(&notes_file)?;
        let mut notes = BufReader::new(File::open(&notes_file)?);
        let afterwards = format!("echo {END_OF_NOTES} >>{}", shlex::try_quote(&notes_file.to_string_lossy())?);
        let each = Each { script: &script, afterwards: &afterwards, limit: proof.limit };

        let mut names = items.iter();
        let mut judge = |output: Output| {
            let Some(item) = names.next() else { return };
            let own_notes = notes.by_ref().lines().map_while(Result::ok).take_while(|line| line != END_OF_NOTES);
            let fault = watched.fault_in(&own_notes.collect::<Vec<_>>().join("\n"));
            let printed = output.text();
            let tests = watched.runs_code.then(|| collector.printed_by(&printed)).flatten();
            let run = Run {
                watched: &watched,
                output: &output,
                fault: fault.as_ref(),
                tests: Ok(tests.as_ref()),
                limit: proof.limit,
            };
            let Err(why) = run.verdict(&proof.expect) else { return found.passed.push((*item).into()) };
            let secrets = &self.host.secrets;
            let is_kept = found.failed.len() < OUTPUTS_KEPT;
            found.failed.push(ItemFailure {
                item: (*item).into(),
                exit: if let Ending::Exited(code) = output.ending { Some(code) } else { None },
                has_failed_tests: tests.is_some_and(|tests| tests.failed + tests.unloaded > 0),
                why: text::one_line(&secrets.redact(&why), 300),
                output: if is_kept { excerpt::telling(&secrets.redact(&printed), OUTPUT) } else { String::new() },
            });
        };
        let job = Job { dir: site.dir.into(), ..Job::default() };
        self.supervise(job, site, |host, job| host.run_each(job, &each, items, &mut judge)).map(drop)
    }
}
