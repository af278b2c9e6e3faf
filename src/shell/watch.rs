//! Finds the failures that a shell would hide: before a filter, before a later line, or behind a `!`.
//!
//! The proof is rewritten so that each such command notes its exit code in a file, and otherwise does what it
//! did. That needs only POSIX syntax, so it doesn't depend on how a shell treats `set -e` or `pipefail`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Kind, Pipeline, Role, Stage, Statement, parse, relay, stages};
use crate::ecosystem;
use crate::text::one_line;

/// What decides whether the proof passes.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    ExitCode,
    /// A condition on what it prints, which judges the pipeline as a `grep` at its end would.
    Output,
}

/// Which exit codes of a command fail the proof.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    /// Any failure. The words say what would have hidden it.
    Failure(&'static str),
    SearchError,
    MissingOrCrashed,
    Missing,
}

/// A failure that the proof's own exit code does not show.
#[derive(Debug, PartialEq)]
pub struct Fault {
    pub exit: i32,
    pub why: String,
}

pub struct Watched<'a> {
    source: &'a str,
    verdict: Verdict,
    /// The commands that note their exit code. Each is known by its index.
    sites: Vec<(Range<usize>, Rule)>,
    insertions: Vec<(usize, String)>,
    is_readable: bool,
    /// If not, whatever it prints is no test run.
    pub runs_code: bool,
    /// It has a `!`, which would turn an error into a pass.
    pub negates: bool,
    /// The `!` stands before something that runs code, so a failing test may be what the proof wants.
    pub negates_code: bool,
}

/// What becomes of a command's exit code.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// It is the proof's exit code.
    Decides,
    /// A later line replaces it.
    Dropped,
    /// An `if` or a `||` acts on it.
    Tested,
    /// The proof has said that failure is fine, or has negated it.
    Tolerated,
}

impl Fate {
    fn tested(self) -> Fate {
        if self == Fate::Tolerated { self } else { Fate::Tested }
    }
}

impl<'a> Watched<'a> {
    pub fn new(source: &'a str, verdict: Verdict) -> Self {
        let mut watched = Watched {
            source,
            verdict,
            sites: Vec::new(),
            insertions: Vec::new(),
            is_readable: true,
            runs_code: true,
            negates: false,
            negates_code: false,
        };
        match parse(source) {
            Some(statements) => {
                watched.runs_code = stages(&statements).into_iter().any(runs_code);
                watched.block(&statements, Fate::Decides);
            }
            None => watched.is_readable = false,
        }
        watched
    }

    /// The text to run. It writes to `scratch`, a folder of its own.
    pub fn script(&self, scratch: &Path) -> Result<String> {
        if !self.is_readable {
            return Ok(format!("set -e; [ -z \"${{BASH_VERSION-}}\" ] || set -o pipefail; {}", self.source));
        }
        if self.sites.is_empty() {
            return Ok(self.source.into());
        }
        let quoted = |path: &Path| Ok::<_, anyhow::Error>(shlex::try_quote(&path.to_string_lossy())?.into_owned());
        let notes = scratch.join(relay::NOTES);
        std::fs::write(&notes, "").with_context(|| format!("cannot write {}", notes.display()))?;
        // An upgrade may have removed this program's file.
        let relay = match std::env::current_exe().ok().filter(|program| program.exists()) {
            Some(program) => format!("{} {} {} \"$@\"", quoted(&program)?, relay::ARGUMENT, quoted(scratch)?),
            None => "cat".into(),
        };
        let mut script = format!(
            "_visidog() {{ [ \"$1\" = 0 ] || echo \"$2 $1\" >>{}; return \"$1\"; }}; _visidog_relay() {{ {relay}; }}; ",
            quoted(&notes)?
        );
        let mut insertions: Vec<_> = self.insertions.iter().collect();
        insertions.sort_by_key(|(at, _)| *at);
        let mut copied = 0;
        for (at, text) in insertions {
            script.extend([self.source.get(copied..*at).unwrap_or_default(), text]);
            copied = *at;
        }
        Ok(script + self.source.get(copied..).unwrap_or_default())
    }

    /// After the run: the first failure that was hidden.
    pub fn fault(&self, scratch: &Path) -> Result<Option<Fault>> {
        if self.sites.is_empty() {
            return Ok(None);
        }
        let path = Watched::notes(scratch);
        let notes = std::fs::read_to_string(&path).with_context(|| format!("the proof removed {}", path.display()))?;
        Ok(self.fault_in(&notes))
    }

    /// The file in which the script notes exit codes, one a line.
    pub fn notes(scratch: &Path) -> PathBuf {
        scratch.join(relay::NOTES)
    }

    pub fn fault_in(&self, notes: &str) -> Option<Fault> {
        let was_cut = |site: &str| {
            notes.contains(relay::CUT) && notes.lines().any(|line| line == format!("{site} {}", relay::CUT))
        };
        notes.lines().find_map(|line| {
            let (site, exit) = line.split_once(' ')?;
            let (range, rule) = self.sites.get(site.parse::<usize>().ok()?)?;
            let exit = exit.parse().ok()?;
            let what = rule.objection(exit).filter(|_| !was_cut(site))?;
            Some(Fault { exit, why: format!("exit {exit}: `{}` {what}", one_line(self.text(range.clone()), 100)) })
        })
    }

    /// After the run: what programs wrote into pipes.
    pub fn piped(&self, scratch: &Path) -> String {
        let bytes = std::fs::read(scratch.join(relay::COPY)).unwrap_or_default();
        // A copy that was cut short would look like a test run that never ended.
        if bytes.len() >= relay::MOST {
            return String::new();
        }
        crate::text::without_colours(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn text(&self, range: Range<usize>) -> &'a str {
        self.source.get(range).unwrap_or_default()
    }

    fn site(&mut self, range: &Range<usize>, rule: Rule) -> usize {
        self.sites.push((range.clone(), rule));
        self.sites.len() - 1
    }

    /// `inside` adds what lies within the range, so that the brackets nest.
    fn wrap(&mut self, range: Range<usize>, rule: Option<Rule>, inside: impl FnOnce(&mut Self)) {
        let Some(rule) = rule else { return inside(self) };
        let site = self.site(&range, rule);
        self.insertions.push((range.start, "{ ".into()));
        inside(self);
        self.insertions.push((range.end, format!("; _visidog $? {site}; }}")));
    }

    fn block(&mut self, statements: &[Statement], fate: Fate) {
        for (index, statement) in statements.iter().enumerate() {
            let next = statements.get(index + 1).map(|next| self.text(next.range()));
            // `$!` must stay the program itself, and a line that asks for an exit code deals with it.
            if statement.is_background || next.is_some_and(|next| next.contains("$?") || next.contains("PIPESTATUS")) {
                continue;
            }
            let fate = if next.is_some() && fate != Fate::Tolerated { Fate::Dropped } else { fate };
            let is_hidden = fate == Fate::Dropped && self.must_succeed(statement);
            let rule = is_hidden.then_some(Rule::Failure("a later line"));
            self.wrap(statement.range(), rule, |watched| watched.statement(statement, fate));
        }
    }

    /// Whether failure is more than the answer "no" to a question that the statement asks itself.
    fn must_succeed(&self, statement: &Statement) -> bool {
        let mut all = statement.pipelines.iter().flat_map(|pipeline| &pipeline.stages);
        let (Some(first), Some(last)) = (statement.pipelines.first(), statement.pipelines.last()) else { return false };
        // `grep -q TODO "$file" && exit 1` is an `if`.
        let is_conditional = statement.pipelines.len() > 1
            && !last.is_fallback
            && (jumps(last) || first.stages.iter().any(is_judge) && last.stages.iter().all(sets_up));
        let may_find_nothing =
            self.verdict == Verdict::Output && first.negation.is_none() && first.stages.last().is_some_and(is_judge);
        // The statements inside a compound one are watched themselves.
        let needs_no_watch = |stage: &Stage| {
            stage.kind == Kind::Compound || ecosystem::runs(&stage.argv(), |programs| &programs.housekeeping)
        };
        !(is_conditional || may_find_nothing || first.negation.is_none() && all.all(needs_no_watch))
    }

    fn statement(&mut self, statement: &Statement, fate: Fate) {
        for (index, pipeline) in statement.pipelines.iter().enumerate() {
            let later = &statement.pipelines[index + 1..];
            let fate = match later.iter().find(|pipeline| pipeline.is_fallback) {
                _ if pipeline.negation.is_some() => Fate::Tolerated,
                Some(fallback) if jumps(fallback) => fate.tested(),
                Some(fallback)
                    if fallback.stages.iter().all(does_nothing)
                        && (fate != Fate::Dropped || pipeline.stages.iter().any(Stage::is_search)) =>
                {
                    Fate::Tolerated
                }
                // In `python3 x.py || python x.py` the first may well be missing, and so may a step that is optional.
                Some(_) => continue,
                None if later.is_empty() => fate,
                None => fate.tested(),
            };
            self.pipeline(pipeline, fate);
        }
    }

    fn pipeline(&mut self, pipeline: &Pipeline, fate: Fate) {
        let Some((last, piped)) = pipeline.stages.split_last() else { return };
        self.negates |= pipeline.negation.is_some();
        self.negates_code |= pipeline.negation.is_some() && runs_code(last);
        let mut has_relay = false;
        for (index, stage) in piped.iter().enumerate() {
            if self.text(stage.range.clone()).contains("$?") {
                continue;
            }
            let later = &pipeline.stages[index + 1..];
            let is_judged = fate == Fate::Tolerated || self.verdict == Verdict::Output || later.iter().any(is_judge);
            let is_counted = later.iter().any(|stage| stage.argv().first().is_some_and(|program| program == "wc"));
            let feeds_negation =
                pipeline.negation.is_some() && ecosystem::runs(&stage.argv(), |programs| &programs.inputs);
            let rule = if stage.is_search() && (is_judged || is_counted) {
                Rule::SearchError
            } else if feeds_negation || !is_judged {
                Rule::Failure("a pipe")
            } else {
                Rule::MissingOrCrashed
            };
            let site = self.site(&stage.range, rule);
            self.insertions.push((stage.range.start, format!(" ( trap '_visidog $? {site}' EXIT; ")));
            self.inside(stage, if is_judged { Fate::Tolerated } else { Fate::Tested });
            let mut closing = String::from(" )");
            if !has_relay && runs_code(stage) {
                has_relay = true;
                let stderr = if stage.pipes_stderr { " 2>&1" } else { "" };
                closing +=
                    &format!("{stderr} | _visidog_relay {site} {}", if is_judged { relay::IMPATIENT } else { "" });
            }
            self.insertions.push((stage.range.end, closing));
        }

        let rule = if fate == Fate::Decides && !last.is_search() || last.kind != Kind::Simple {
            None
        } else if last.is_search() {
            Some(Rule::SearchError)
        } else if !runs_code(last) {
            None
        } else if pipeline.negation.is_some() && piped.is_empty() {
            // A crash may be what the `!` expects.
            Some(Rule::Missing)
        } else {
            Some(Rule::MissingOrCrashed)
        };
        self.wrap(last.range.clone(), rule, |watched| watched.inside(last, fate));
    }

    fn inside(&mut self, stage: &Stage, fate: Fate) {
        for block in &stage.blocks {
            let fate = match block.role {
                _ if fate == Fate::Tolerated => Fate::Tolerated,
                Role::Body => fate,
                Role::LoopBody => Fate::Dropped,
                Role::Condition => Fate::Tested,
                Role::Function | Role::Substitution => Fate::Tolerated,
            };
            self.block(&block.statements, fate);
        }
    }
}

impl Rule {
    /// What is wrong with this exit code, if anything.
    fn objection(self, exit: i32) -> Option<String> {
        match (self, exit) {
            (_, 126) => Some("could not be run".into()),
            (_, 127) => Some("needs a program that was not found".into()),
            // Ended because its reader had seen enough, or by the proof's own `kill`.
            (_, 141 | 143) | (Rule::Missing, _) => None,
            (_, 132..=139) => Some("crashed".into()),
            (Rule::SearchError, 2..) => Some("hit an error, so it showed nothing".into()),
            (Rule::Failure(cover), _) => Some(format!("failed, though {cover} hides that")),
            _ => None,
        }
    }
}

/// Whether its exit code is a verdict on its input. `grep -v` only filters.
fn is_judge(stage: &Stage) -> bool {
    let argv = stage.argv();
    if stage.is_search() {
        return !stage.has_option('v', "--invert-match") || stage.has_option('q', "--quiet");
    }
    ecosystem::runs(&argv, |programs| &programs.comparisons) || ecosystem::runs(&argv, |programs| &programs.tests)
}

fn simple_stages(stage: &Stage) -> impl Iterator<Item = &Stage> {
    let inner = stage.blocks.iter().filter(|block| block.role != Role::Substitution);
    inner.flat_map(|block| stages(&block.statements)).chain([stage]).filter(|stage| stage.kind == Kind::Simple)
}

fn is_one_of(stage: &Stage, programs: &[&str]) -> bool {
    stage.words.first().is_some_and(|program| programs.contains(&program.text().as_str()))
}

fn runs_code(stage: &Stage) -> bool {
    simple_stages(stage).any(|stage| !stage.words.is_empty() && !ecosystem::only_reads(&stage.argv()))
}

fn jumps(pipeline: &Pipeline) -> bool {
    let mut all = pipeline.stages.iter().flat_map(simple_stages);
    all.any(|stage| is_one_of(stage, &["exit", "return", "break", "continue", "false"]))
}

fn does_nothing(stage: &Stage) -> bool {
    simple_stages(stage).all(|stage| is_one_of(stage, &["true", ":", "echo", "printf"]))
}

fn sets_up(stage: &Stage) -> bool {
    simple_stages(stage).all(|stage| stage.words.is_empty() || is_one_of(stage, &[".", "source", "export", "cd"]))
}
