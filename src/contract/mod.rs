//! GOAL.md and its phase files: read as people write them, and edited in place.

mod criteria;
mod expectation;
mod human;
mod intake;
mod markdown;
mod passed_over;
mod plan;
mod progress;
mod quotation;
mod settings;
#[cfg(test)]
pub(crate) mod tests;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

pub use expectation::{Expectation, Metric, Target};
pub use intake::{Drawn, draft};
use markdown::{Document, Node};
pub use passed_over::{PassedOver, Reason};
pub use plan::{Author, Phase, PhaseStatus, Step, StepState, read_plan};
pub use progress::{LogEntry, Progress, write_progress};
pub use quotation::{Quotation, Quoted};
pub use settings::written as budget_lines;

use crate::config::{Budget, Config, yaml};
use crate::error::UserError;
use crate::ids::{CriterionId, GoalId};
use crate::text;

pub const MAX_CRITERIA: usize = 200;
pub const MAX_PHASES: usize = 50;
/// In one phase, of those that a person wrote.
pub const MAX_STEPS: usize = 200;

#[derive(Clone, Debug)]
pub struct Contract {
    pub title: String,
    pub objective: String,
    /// Empty when none is recognised.
    pub criteria: Vec<Criterion>,
    /// Commands tied to no criterion. They are required checks.
    pub loose_proofs: Vec<Proof>,
    /// In the order of the lines.
    pub passed_over: Vec<PassedOver>,
    pub may_edit: Vec<String>,
    /// From the front matter, then the Budget Limits section.
    pub budget: Budget,
    /// How each line that matters was read, in the order of the lines.
    pub readings: Vec<Reading>,
    document: Document,
    /// The box of each criterion that has one, by position.
    ticks: Vec<Option<Node>>,
    placeholders: Vec<Range<usize>>,
    /// The commands of the config's checks, where the reading depends on them.
    configured: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub line: usize,
    pub meaning: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Criterion {
    /// Made up (C1, C2, …) where none is written.
    pub id: CriterionId,
    pub text: String,
    pub line: usize,
    pub proofs: Vec<Proof>,
    /// A command that was written for it is not among its proofs.
    pub is_unresolved: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Proof {
    pub source: Source,
    pub expect: Expectation,
    /// Under `## For each`: the command that lists the items, for each of which this one runs.
    pub items: Option<String>,
    pub line: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// The name of a configured check: `test` for `verify.test`.
    Check(String),
    Shell(String),
}

/// Where a goal's files are.
#[derive(Clone, Debug)]
pub struct Place {
    pub project: PathBuf,
    pub id: GoalId,
    /// Relative to the project: `goals/<id>/GOAL.md`, or a contract elsewhere.
    pub contract: PathBuf,
}

impl Place {
    pub fn folder(&self) -> PathBuf {
        self.project.join(self.relative_folder())
    }

    fn relative_folder(&self) -> PathBuf {
        Path::new("goals").join(&self.id)
    }
}

impl Criterion {
    /// Whether it takes a verifier: it lacks a proof, or has one whose condition is in free words.
    pub fn is_judged(&self) -> bool {
        self.proofs.is_empty()
            || self.is_unresolved
            || self.proofs.iter().any(|proof| proof.expect.free_words().is_some())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Source::Check(name) => write!(f, "verify.{name}"),
            Source::Shell(command) => f.write_str(command),
        }
    }
}

impl Contract {
    /// `path` is relative to the project.
    pub fn read(project: &Path, path: &Path) -> Result<Contract> {
        let missing = || format!("there is no {}. Create a goal with `visidog init \"OBJECTIVE\"`", path.display());
        Contract::of(Document::read(project, path)?.with_context(missing)?, Vec::new())
    }

    pub fn parse(bytes: &[u8], path: &Path) -> Result<Contract> {
        Contract::of(Document::parse(bytes, path)?, Vec::new())
    }

    /// The same contract, in which the commands of the config's checks are known checks too.
    pub fn knowing(self, config: &Config) -> Contract {
        if self.passed_over.iter().all(|it| it.reason != Reason::UnknownCommand) {
            return self;
        }
        let configured = config.checks.iter().map(|check| check.command.trim().to_owned()).collect();
        Contract::of(self.document.clone(), configured).unwrap_or(self)
    }

    fn of(document: Document, configured: Vec<String>) -> Result<Contract> {
        refuse_data(&document)?;
        let settings = settings::read(&document)?;
        let criteria::Found { mut criteria, ticks, loose, placeholders, mut passed_over, notes } =
            criteria::read(&document, &configured)?;
        passed_over.extend(settings.passed_over);
        passed_over.sort_by_key(|it| it.line);
        passed_over.dedup();
        let asked = intake::asked(&document);
        for it in &mut passed_over {
            it.is_answered = asked.contains(it.digest().as_str());
            for criterion in criteria.iter_mut().filter(|criterion| it.criteria.contains(&criterion.id)) {
                let is_from_it = |proof: &Proof| proof.line != it.line && it.holds(&proof.source.to_string());
                criterion.is_unresolved |= !it.is_answered || !criterion.proofs.iter().any(is_from_it);
            }
        }
        let mut readings =
            [readings(&criteria, &loose, &passed_over), settings.readings, notes, plan::readings(&document)?].concat();
        readings.sort_by_key(|reading| reading.line);
        let (title, objective) = human::title_and_objective(&document, settings.objective);
        let may_edit = settings.may_edit;
        let budget = settings.budget;
        Ok(Contract {
            title,
            objective,
            criteria,
            loose_proofs: loose,
            passed_over,
            may_edit,
            budget,
            readings,
            document,
            ticks,
            placeholders,
            configured,
        })
    }

    /// Refuses an empty file, a reference to a check that is not configured, and a goal that nothing could prove.
    pub fn validate(&self, config: &Config) -> Result<()> {
        let path = self.document.path.display();
        if self.objective.trim().is_empty() && self.human_text().trim().is_empty() {
            bail!("{path} is empty. Write the goal in it, or delete it and run `visidog init \"OBJECTIVE\"`");
        }
        let config_path = config.path.as_deref().unwrap_or(Path::new(crate::config::FILES[0])).display();
        let names: Vec<&str> = config.checks.iter().map(|check| check.name.as_str()).collect();
        if !self.unread().any(PassedOver::may_hold_a_command) {
            self.require_a_command(config)?;
        }
        for proof in self.proofs() {
            let Source::Check(name) = &proof.source else { continue };
            if !names.contains(&name.as_str()) {
                let remedy = match yaml::likely(name, names.iter().copied()) {
                    Some(meant) => format!("Did you mean `verify.{meant}`?"),
                    None if names.is_empty() => format!("Add it there: `verify: {{ {name}: COMMAND }}`"),
                    None => format!("Add it there, or use one of: {}", text::list(&names, 20)),
                };
                bail!("{path}:{}: `verify.{name}` is not a check in {config_path}. {remedy}", proof.line);
            }
        }
        Ok(())
    }

    pub fn proofs(&self) -> impl Iterator<Item = &Proof> {
        self.criteria.iter().flat_map(|criterion| &criterion.proofs).chain(&self.loose_proofs)
    }

    fn require_a_command(&self, config: &Config) -> Result<()> {
        if self.proofs().next().is_some() || !config.checks.is_empty() {
            return Ok(());
        }
        let config_path = config.path.as_deref().unwrap_or(Path::new(crate::config::FILES[0])).display();
        let unread = self.unread().find(|it| it.may_hold_a_command());
        bail!(
            "{}:{}: nothing can prove this goal: it has no command to run, and {config_path} has no check.{}\n\
             Add a line like this below a criterion:\n    - Proof: `make test`\n\
             or like this to {config_path}:\n    verify: {{ test: make test }}",
            self.document.path.display(),
            unread.map(|it| it.line).or(self.criteria.first().map(|criterion| criterion.line)).unwrap_or(1),
            unread
                .map(|it| format!(" This was passed over, as {}: {}", it.reason, it.excerpt(100)))
                .unwrap_or_default(),
        )
    }

    /// Where no intake will run: refuses an unresolved command, and a goal whose only commands were passed over.
    pub fn validate_without_intake(&self, config: &Config) -> Result<()> {
        let path = self.document.path.display();
        let unresolved: Vec<&PassedOver> = self.unread().filter(|it| it.command.is_some()).collect();
        let Some(first) = unresolved.first() else { return self.require_a_command(config) };
        let others: Vec<String> = unresolved[1..].iter().map(|it| it.line.to_string()).collect();
        let others = if others.is_empty() {
            String::new()
        } else {
            format!("\nOthers are on lines {}.", text::list(&others, 20))
        };
        bail!(UserError::new(
            format!(
                "{path}:{}: this command is unresolved, and was not run: {}.\n    {}\n{}{others}",
                first.line,
                first.reason,
                first.text.lines().take(12).map(|line| text::one_line(line, 300)).collect::<Vec<_>>().join("\n    "),
                first.form_to_write()
            ),
            "edit the contract, or let an agent resolve it with `visidog plan`"
        ))
    }

    /// What was passed over, and has not been put to intake.
    pub fn unread(&self) -> impl Iterator<Item = &PassedOver> {
        self.passed_over.iter().filter(|it| !it.is_answered)
    }

    pub fn needs_intake(&self) -> bool {
        self.unread().next().is_some()
    }

    /// Whether it is another tool's list of tasks, and not a GOAL.md.
    pub fn is_task_list(&self) -> bool {
        let is_goal_file = self.document.path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("goal.md"));
        !is_goal_file && self.field("planning_level").is_none() && !plan::task_list::phases(&self.document).is_empty()
    }

    /// The contract less its front matter, its ticks and what the runner writes. `write_progress` never changes it.
    pub fn human_text(&self) -> String {
        human::text(&self.document)
    }

    /// A hash of what a person owns and what bears on the verdict.
    pub fn fingerprint(&self) -> String {
        text::sha256(
            serde_json::json!([human::without_typed_status(&self.human_text()), self.objective, self.may_edit])
                .to_string(),
        )
    }

    /// A one-line value of the front matter as it is written, such as goal-mode's `iteration`. It proves nothing.
    pub fn field(&self, key: &str) -> Option<&str> {
        self.document.field(key)
    }
}

/// Markdown has no syntax errors, so a backlog in JSON would read as a goal with no criteria.
fn refuse_data(document: &Document) -> Result<()> {
    let text = document.text.trim_start();
    let extension = document.path.extension().unwrap_or_default().to_string_lossy().to_uppercase();
    let is_json = text.starts_with(['{', '[']) && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    if is_json || ["JSON", "YAML", "YML", "TOML"].contains(&&*extension) {
        let format = if is_json { "JSON" } else { &extension };
        let remedy = "Write its items as `- [ ]` lines in a Markdown file, or name it in an objective: `visidog init \"OBJECTIVE\"`";
        return Err(document.error(0, format!("this is {format}, and a contract is Markdown. {remedy}")));
    }
    Ok(())
}

fn readings(criteria: &[Criterion], loose: &[Proof], passed_over: &[PassedOver]) -> Vec<Reading> {
    let of_proof = |owner: &str, proof: &Proof| {
        let command = proof.source.to_string().replace('\n', " ⏎ ");
        Reading {
            line: proof.line,
            meaning: format!("{owner}: `{}` → {}", text::one_line(&command, 400), proof.expect),
        }
    };
    let mut readings = Vec::new();
    for criterion in criteria {
        let how = match criterion.is_judged() {
            _ if passed_over.iter().any(|it| !it.is_answered && it.criteria.contains(&criterion.id)) => "unresolved",
            false => "proved",
            true if criterion.proofs.is_empty() && criterion.text.contains('`') => "judged; its code is prose",
            true => "judged",
        };
        let meaning = format!("criterion {} ({how}): {}", criterion.id, text::clip(&criterion.text, 200));
        readings.push(Reading { line: criterion.line, meaning });
        readings.extend(criterion.proofs.iter().map(|proof| of_proof(&format!("proof of {}", criterion.id), proof)));
    }
    readings.extend(loose.iter().map(|proof| of_proof("required check", proof)));
    readings.extend(passed_over.iter().map(|it| Reading { line: it.line, meaning: it.to_string() }));
    readings
}
