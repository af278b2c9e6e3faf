//! GOAL.md and its phase files: read as people write them, and edited in place.

mod criteria;
mod expectation;
mod human;
mod intake;
mod markdown;
mod plan;
mod progress;
mod settings;
#[cfg(test)]
pub(crate) mod tests;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

pub use expectation::{Expectation, Metric, Target};
pub use intake::draft;
use markdown::{Document, Node};
pub use plan::{Author, Phase, PhaseStatus, Step, StepState, read_plan};
pub use progress::{LogEntry, Progress, write_progress};

use crate::config::{Budget, Config, yaml};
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
    pub may_edit: Vec<String>,
    /// From the front matter, then the Budget Limits section.
    pub budget: Budget,
    /// How each line that matters was read, in the order of the lines.
    pub readings: Vec<Reading>,
    document: Document,
    /// The box of each criterion that has one, by position.
    ticks: Vec<Option<Node>>,
    placeholders: Vec<Range<usize>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub line: usize,
    pub meaning: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Criterion {
    /// Made up (C1, C2, …) where none is written.
    pub id: String,
    pub text: String,
    pub line: usize,
    pub proofs: Vec<Proof>,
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
    pub id: String,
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
    /// Whether it takes a verifier: it has no proof, or one whose condition is in free words.
    pub fn is_judged(&self) -> bool {
        self.proofs.is_empty() || self.proofs.iter().any(|proof| proof.expect.free_words().is_some())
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
        Contract::of(Document::read(project, path)?.with_context(missing)?)
    }

    pub fn parse(bytes: &[u8], path: &Path) -> Result<Contract> {
        Contract::of(Document::parse(bytes, path)?)
    }

    fn of(document: Document) -> Result<Contract> {
        let settings = settings::read(&document)?;
        let criteria::Reader { criteria, ticks, loose, placeholders, notes, .. } = criteria::read(&document)?;
        let mut readings = [readings(&criteria, &loose), settings.readings, notes, plan::readings(&document)?].concat();
        readings.sort_by_key(|reading| reading.line);
        let (title, objective) = human::title_and_objective(&document, settings.objective);
        let (may_edit, budget) = (settings.may_edit, settings.budget);
        Ok(Contract {
            title,
            objective,
            criteria,
            loose_proofs: loose,
            may_edit,
            budget,
            readings,
            document,
            ticks,
            placeholders,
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
        let mut proofs =
            self.criteria.iter().flat_map(|criterion| &criterion.proofs).chain(&self.loose_proofs).peekable();
        if proofs.peek().is_none() && names.is_empty() {
            bail!(
                "{path}:{}: nothing can prove this goal: it has no command to run, and {config_path} has no check.\n\
                 Add a line like this below a criterion:\n    - Proof: `make test`\n\
                 or like this to {config_path}:\n    verify: {{ test: make test }}",
                self.criteria.first().map_or(1, |criterion| criterion.line)
            );
        }
        for proof in proofs {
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

fn readings(criteria: &[Criterion], loose: &[Proof]) -> Vec<Reading> {
    let of_proof = |owner: &str, proof: &Proof| {
        let command = proof.source.to_string().replace('\n', " ⏎ ");
        Reading {
            line: proof.line,
            meaning: format!("{owner}: `{}` → {}", text::one_line(&command, 400), proof.expect),
        }
    };
    let mut readings = Vec::new();
    for criterion in criteria {
        let how = match (criterion.is_judged(), criterion.proofs.is_empty() && criterion.text.contains('`')) {
            (false, _) => "proved",
            (true, false) => "judged",
            (true, true) => "judged; its code is prose, as no `Proof:` precedes it",
        };
        let meaning = format!("criterion {} ({how}): {}", criterion.id, text::clip(&criterion.text, 200));
        readings.push(Reading { line: criterion.line, meaning });
        readings.extend(criterion.proofs.iter().map(|proof| of_proof(&format!("proof of {}", criterion.id), proof)));
    }
    readings.extend(loose.iter().map(|proof| of_proof("required check", proof)));
    readings
}
