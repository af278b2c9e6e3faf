//! Finds the failures that a shell would hide: before a filter, before a later line, or behind a `!`.
//!
//! The proof is rewritten so that each such command has a probe, which records its exit code in a file and changes
//! nothing else. This needs only POSIX syntax, so it doesn't depend on how a shell treats `set -e` or `pipefail`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::parse::parse;
use super::relay;
use super::syntax::{BlockRole, Pipeline, Stage, StageKind, Statement, stages};
use crate::ecosystem;
use crate::text::one_line;

/// What decides whether the proof passes.
#[derive(Clone, Copy, PartialEq)]
pub enum DecidedBy {
    ExitCode,
    /// A condition on the output decides, as a `grep` at the end of the pipeline would.
    Output,
}

/// A failure that the proof's own exit code does not show.
#[derive(Debug, PartialEq)]
pub struct HiddenFailure {
    pub exit: i32,
    pub why: String,
}

/// A proof's shell text, with a probe on each command whose failure would be hidden.
pub struct InstrumentedScript<'a> {
    source: &'a str,
    decided_by: DecidedBy,
    /// In the file of exit codes, a probe is identified by its index here.
    probes: Vec<Probe>,
    insertions: Vec<Insertion>,
    is_parsed: bool,
    /// The proof may run the project's code. Otherwise, nothing that it prints is the output of a test run.
    pub runs_code: bool,
    /// The proof has a `!`, which would turn an error into a pass.
    pub negates: bool,
    /// A `!` stands before a command that runs code, so a failing test may be what the proof wants.
    pub negates_code: bool,
}

struct Probe {
    command: Range<usize>,
    fails_on: FailsOn,
}

/// Text to insert into the source.
struct Insertion {
    offset: usize,
    text: String,
}

/// Which exit codes of a command fail the proof. A program that is missing always does.
#[derive(Clone, Copy, Debug, PartialEq)]
enum FailsOn {
    AnyFailure { hidden_by: &'static str },
    SearchError,
    MissingOrCrashed,
    Missing,
}

/// What the shell does with a command's exit code.
#[derive(Clone, Copy, PartialEq)]
enum ExitCodeUse {
    /// It becomes the proof's exit code.
    Final,
    /// A later line replaces it.
    Dropped,
    /// An `if`, an `&&` or a `||` acts on it.
    Tested,
    /// The proof has negated it, or has said that failure is fine, as with `|| true`.
    Tolerated,
}

impl<'a> InstrumentedScript<'a> {
    pub fn new(source: &'a str, verdict: DecidedBy) -> Self {
        let statements = parse(source);
        let mut script = InstrumentedScript {
            source,
            decided_by: verdict,
            probes: Vec::new(),
            insertions: Vec::new(),
            is_parsed: statements.is_some(),
            runs_code: true,
            negates: false,
            negates_code: false,
        };
        if let Some(statements) = statements {
            script.runs_code = stages(&statements).into_iter().any(runs_code);
            script.instrument_block(&statements, ExitCodeUse::Final);
        }
        script
    }

    /// The text to run. It writes to `scratch`, which must be a folder of its own.
    /// Source that can't be parsed gets the shell's own strict mode in place of probes.
    pub fn prepare(&self, scratch: &Path) -> Result<String> {
        if !self.is_parsed {
            return Ok(format!("set -e; [ -z \"${{BASH_VERSION-}}\" ] || set -o pipefail; {}", self.source));
        }
        if self.probes.is_empty() {
            return Ok(self.source.into());
        }
        let exit_codes = InstrumentedScript::exit_codes_file(scratch);
        std::fs::write(&exit_codes, "").with_context(|| format!("cannot write {}", exit_codes.display()))?;
        // An upgrade may have removed this program's file.
        let relay = match std::env::current_exe().ok().filter(|program| program.exists()) {
            Some(program) => format!("{} {} {} \"$@\"", quoted(&program)?, relay::SUBCOMMAND, quoted(scratch)?),
            None => "cat".into(),
        };
        let mut script = format!(
            "_visidog() {{ [ \"$1\" = 0 ] || echo \"$2 $1\" >>{}; return \"$1\"; }}; _visidog_relay() {{ {relay}; }}; ",
            quoted(&exit_codes)?
        );
        let mut insertions: Vec<&Insertion> = self.insertions.iter().collect();
        insertions.sort_by_key(|insertion| insertion.offset);
        let mut copied_up_to = 0;
        for insertion in insertions {
            script += self.text(copied_up_to..insertion.offset);
            script += &insertion.text;
            copied_up_to = insertion.offset;
        }
        Ok(script + self.text(copied_up_to..self.source.len()))
    }

    /// The file in which the probes record exit codes.
    pub fn exit_codes_file(scratch: &Path) -> PathBuf {
        scratch.join(relay::EXIT_CODES_FILE)
    }

    /// The first hidden failure of a run that has ended.
    pub fn hidden_failure(&self, scratch: &Path) -> Result<Option<HiddenFailure>> {
        if self.probes.is_empty() {
            return Ok(None);
        }
        let path = InstrumentedScript::exit_codes_file(scratch);
        let exit_codes =
            std::fs::read_to_string(&path).with_context(|| format!("the proof removed {}", path.display()))?;
        Ok(self.hidden_failure_in(&exit_codes))
    }

    /// The first hidden failure among these lines from the file of exit codes.
    pub fn hidden_failure_in(&self, exit_codes: &str) -> Option<HiddenFailure> {
        // A program that the relay has cut off fails for that reason alone.
        let was_cut_off = |index: &str| {
            exit_codes.contains(relay::CUT_OFF)
                && exit_codes.lines().any(|line| line.split_once(' ') == Some((index, relay::CUT_OFF)))
        };
        exit_codes.lines().find_map(|line| {
            let (index, exit) = line.split_once(' ')?;
            let probe = self.probes.get(index.parse::<usize>().ok()?)?;
            let exit = exit.parse().ok()?;
            let problem = probe.fails_on.describe_problem(exit)?;
            if was_cut_off(index) {
                return None;
            }
            let command = one_line(self.text(probe.command.clone()), 100);
            Some(HiddenFailure { exit, why: format!("exit {exit}: `{command}` {problem}") })
        })
    }

    /// What the programs of a run that has ended wrote into pipes.
    pub fn piped_output(&self, scratch: &Path) -> String {
        let bytes = std::fs::read(scratch.join(relay::OUTPUT_FILE)).unwrap_or_default();
        // A copy that was cut short would look like a test run that never ended.
        if bytes.len() >= relay::MAX_BYTES {
            return String::new();
        }
        crate::text::without_colours(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn text(&self, range: Range<usize>) -> &'a str {
        self.source.get(range).unwrap_or_default()
    }

    fn insert(&mut self, offset: usize, text: String) {
        self.insertions.push(Insertion { offset, text });
    }

    /// Returns the probe's index.
    fn add_probe(&mut self, command: Range<usize>, fails_on: FailsOn) -> usize {
        self.probes.push(Probe { command, fails_on });
        self.probes.len() - 1
    }

    /// Wraps a command in a probe, if it needs one. `instrument_inside` adds the probes within the command, and is
    /// called between the two brackets so that insertions at the same offset nest properly.
    fn wrap(&mut self, command: Range<usize>, fails_on: Option<FailsOn>, instrument_inside: impl FnOnce(&mut Self)) {
        let Some(fails_on) = fails_on else {
            instrument_inside(self);
            return;
        };
        let probe = self.add_probe(command.clone(), fails_on);
        self.insert(command.start, "{ ".into());
        instrument_inside(self);
        self.insert(command.end, format!("; _visidog $? {probe}; }}"));
    }

    fn instrument_block(&mut self, statements: &[Statement], block_use: ExitCodeUse) {
        for (index, statement) in statements.iter().enumerate() {
            let next_text = statements.get(index + 1).map(|next| self.text(next.range()));
            let next_reads_exit_code = next_text.is_some_and(|text| text.contains("$?") || text.contains("PIPESTATUS"));
            // A background job is left alone so that `$!` is still the program's own process id.
            if statement.is_background || next_reads_exit_code {
                continue;
            }
            let is_replaced = next_text.is_some() && block_use != ExitCodeUse::Tolerated;
            let exit_use = if is_replaced { ExitCodeUse::Dropped } else { block_use };
            let needs_probe = exit_use == ExitCodeUse::Dropped && self.must_succeed(statement);
            let fails_on = needs_probe.then_some(FailsOn::AnyFailure { hidden_by: "a later line" });
            self.wrap(statement.range(), fails_on, |script| script.instrument_statement(statement, exit_use));
        }
    }

    /// Whether a failure of the statement is a fault, and not just the answer "no" to a question that it asks.
    fn must_succeed(&self, statement: &Statement) -> bool {
        let (Some(first), Some(last)) = (statement.pipelines.first(), statement.pipelines.last()) else { return false };
        // `grep -q TODO "$file" && exit 1` and `[ -f .env ] && . .env` are short for an `if`.
        if statement.pipelines.len() > 1 && !last.is_fallback {
            let is_optional_setup = first.stages.iter().any(is_predicate) && last.stages.iter().all(only_sets_up);
            if jumps(last) || is_optional_setup {
                return false;
            }
        }
        if first.negation.is_some() {
            return true;
        }
        // If the output decides, a search is free to find nothing.
        if self.decided_by == DecidedBy::Output && first.stages.last().is_some_and(is_predicate) {
            return false;
        }
        // The statements inside a compound command get probes of their own.
        statement.pipelines.iter().flat_map(|pipeline| &pipeline.stages).any(|stage| {
            stage.kind != StageKind::Compound && !ecosystem::runs(&stage.argv(), |programs| &programs.housekeeping)
        })
    }

    fn instrument_statement(&mut self, statement: &Statement, statement_use: ExitCodeUse) {
        for (index, pipeline) in statement.pipelines.iter().enumerate() {
            if let Some(exit_use) = use_of_pipeline(pipeline, &statement.pipelines[index + 1..], statement_use) {
                self.instrument_pipeline(pipeline, exit_use);
            }
        }
    }

    fn instrument_pipeline(&mut self, pipeline: &Pipeline, exit_use: ExitCodeUse) {
        let Some(last) = pipeline.stages.last() else { return };
        if pipeline.negation.is_some() {
            self.negates = true;
            self.negates_code |= runs_code(last);
        }
        self.instrument_piped_stages(pipeline, exit_use);
        let fails_on = rule_for_last_stage(pipeline, last, exit_use);
        self.wrap(last.range.clone(), fails_on, |script| script.instrument_inside(last, exit_use));
    }

    /// Gives a probe to every stage but the last, and puts the relay after the first of them that runs code.
    fn instrument_piped_stages(&mut self, pipeline: &Pipeline, exit_use: ExitCodeUse) {
        let mut has_relay = false;
        for (index, stage) in pipeline.stages.iter().enumerate() {
            let later = &pipeline.stages[index + 1..];
            if later.is_empty() || self.text(stage.range.clone()).contains("$?") {
                continue;
            }
            // In `./app | grep -q error`, the proof is about the output, and the program may be meant to fail.
            let may_fail = exit_use == ExitCodeUse::Tolerated
                || self.decided_by == DecidedBy::Output
                || later.iter().any(is_predicate);
            let is_counted = later.iter().any(|stage| is_one_of(stage, &["wc"]));
            let feeds_negation =
                pipeline.negation.is_some() && ecosystem::runs(&stage.argv(), |programs| &programs.inputs);
            let fails_on = if stage.is_search() && (may_fail || is_counted) {
                FailsOn::SearchError
            } else if feeds_negation || !may_fail {
                FailsOn::AnyFailure { hidden_by: "a pipe" }
            } else {
                FailsOn::MissingOrCrashed
            };

            let probe = self.add_probe(stage.range.clone(), fails_on);
            self.insert(stage.range.start, format!(" ( trap '_visidog $? {probe}' EXIT; "));
            self.instrument_inside(stage, if may_fail { ExitCodeUse::Tolerated } else { ExitCodeUse::Tested });
            let mut closing = String::from(" )");
            if !has_relay && runs_code(stage) {
                has_relay = true;
                let stderr = if stage.pipes_stderr { " 2>&1" } else { "" };
                let timeout = if may_fail { relay::WITH_TIMEOUT } else { "" };
                closing += &format!("{stderr} | _visidog_relay {probe} {timeout}");
            }
            self.insert(stage.range.end, closing);
        }
    }

    fn instrument_inside(&mut self, stage: &Stage, stage_use: ExitCodeUse) {
        for block in &stage.blocks {
            let block_use = match block.role {
                _ if stage_use == ExitCodeUse::Tolerated => ExitCodeUse::Tolerated,
                BlockRole::Body => stage_use,
                BlockRole::LoopBody => ExitCodeUse::Dropped,
                BlockRole::Condition => ExitCodeUse::Tested,
                BlockRole::Function | BlockRole::Substitution => ExitCodeUse::Tolerated,
            };
            self.instrument_block(&block.statements, block_use);
        }
    }
}

impl FailsOn {
    /// Says what is wrong with this exit code, if anything.
    fn describe_problem(self, exit: i32) -> Option<String> {
        match (self, exit) {
            (_, 126) => Some("could not be run".into()),
            (_, 127) => Some("needs a program that was not found".into()),
            (FailsOn::Missing, _) => None,
            // SIGPIPE means that the reader had seen enough, and SIGTERM comes from the proof's own `kill`.
            (_, 141 | 143) => None,
            (_, 132..=139) => Some("crashed".into()),
            (FailsOn::SearchError, 2..) => Some("hit an error, so it showed nothing".into()),
            (FailsOn::AnyFailure { hidden_by }, _) => Some(format!("failed, though {hidden_by} hides that")),
            _ => None,
        }
    }
}

/// How a pipeline's exit code is used, given the `later` pipelines of its statement.
/// Returns `None` if the pipeline has a real alternative, as in `python3 x.py || python x.py`. It may then fail freely.
fn use_of_pipeline(pipeline: &Pipeline, later: &[Pipeline], statement_use: ExitCodeUse) -> Option<ExitCodeUse> {
    if pipeline.negation.is_some() {
        return Some(ExitCodeUse::Tolerated);
    }
    if later.is_empty() {
        return Some(statement_use);
    }
    if let Some(fallback) = later.iter().find(|pipeline| pipeline.is_fallback)
        && !jumps(fallback)
    {
        // On a line that is not the last, `|| true` marks an optional step, whose program may be missing.
        let is_optional_step = statement_use == ExitCodeUse::Dropped && !pipeline.stages.iter().any(Stage::is_search);
        let is_tolerated = fallback.stages.iter().all(does_nothing) && !is_optional_step;
        return is_tolerated.then_some(ExitCodeUse::Tolerated);
    }
    Some(if statement_use == ExitCodeUse::Tolerated { ExitCodeUse::Tolerated } else { ExitCodeUse::Tested })
}

/// Returns `None` if the last stage of a pipeline needs no probe.
fn rule_for_last_stage(pipeline: &Pipeline, last: &Stage, exit_use: ExitCodeUse) -> Option<FailsOn> {
    if last.kind != StageKind::Simple {
        None
    } else if last.is_search() {
        Some(FailsOn::SearchError)
    } else if exit_use == ExitCodeUse::Final || !runs_code(last) {
        None
    } else if pipeline.negation.is_some() && pipeline.stages.len() == 1 {
        // A crash may be what the `!` expects.
        Some(FailsOn::Missing)
    } else {
        Some(FailsOn::MissingOrCrashed)
    }
}

fn quoted(path: &Path) -> Result<String> {
    Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned())
}

/// Whether the stage's exit code answers a question about its input. `grep -v` only filters.
fn is_predicate(stage: &Stage) -> bool {
    if stage.is_search() {
        return !stage.has_option('v', "--invert-match") || stage.has_option('q', "--quiet");
    }
    let argv = stage.argv();
    ecosystem::runs(&argv, |programs| &programs.comparisons) || ecosystem::runs(&argv, |programs| &programs.conditions)
}

/// The stage itself if it is a simple command, and otherwise the simple commands inside it.
fn simple_stages(stage: &Stage) -> impl Iterator<Item = &Stage> {
    let blocks = stage.blocks.iter().filter(|block| block.role != BlockRole::Substitution);
    blocks.flat_map(|block| stages(&block.statements)).chain([stage]).filter(|stage| stage.kind == StageKind::Simple)
}

fn is_one_of(stage: &Stage, programs: &[&str]) -> bool {
    stage.words.first().is_some_and(|program| programs.contains(&program.text().as_str()))
}

fn runs_code(stage: &Stage) -> bool {
    simple_stages(stage).any(|stage| !stage.words.is_empty() && !ecosystem::only_reads(&stage.argv()))
}

/// Whether the pipeline leaves the normal flow of the script, or fails on purpose.
fn jumps(pipeline: &Pipeline) -> bool {
    let mut commands = pipeline.stages.iter().flat_map(simple_stages);
    commands.any(|stage| is_one_of(stage, &["exit", "return", "break", "continue", "false"]))
}

fn does_nothing(stage: &Stage) -> bool {
    simple_stages(stage).all(|stage| is_one_of(stage, &["true", ":", "echo", "printf"]))
}

fn only_sets_up(stage: &Stage) -> bool {
    simple_stages(stage).all(|stage| stage.words.is_empty() || is_one_of(stage, &[".", "source", "export", "cd"]))
}
