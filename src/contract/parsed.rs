//! `Contract`: all that was read from a GOAL.md or a task list.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::criteria::{self, ParsedCriteria};
use super::intake::{self, IntakeCriterion, IntakeWriter};
use super::markdown::{Document, Edits, Node};
use super::quotation::{CheckedQuotation, Quotation, QuotationChecker};
use super::{Criterion, GoalLocation, LineMeaning, PassOverReason, PassedOver, Phase, ProofSource, ProofSpec};
use super::{limits, plan, settings, user_text};
use crate::config::{self, Budget, Config, yaml};
use crate::error::{OrUserError, UserError};
use crate::ids::CriterionId;
use crate::text;

#[derive(Clone, Debug)]
pub struct Contract {
    pub title: String,
    pub objective: String,
    pub criteria: Vec<Criterion>,
    /// The proofs that belong to no criterion. They must pass like required checks.
    pub loose_proofs: Vec<ProofSpec>,
    /// In the order of the lines.
    pub passed_over: Vec<PassedOver>,
    pub may_edit: Vec<String>,
    /// The front matter's limits take precedence over those in the Budget Limits section.
    pub budget: Budget,
    /// How each line that matters was understood, in the order of the lines.
    pub line_meanings: Vec<LineMeaning>,
    pub(super) document: Document,
    /// The checkbox of each criterion, if it has one.
    pub(super) checkboxes: Vec<Option<Node>>,
    /// The list items that only stand in for criteria, which intake replaces.
    placeholders: Vec<Range<usize>>,
    /// The commands of the config's checks, if they affect how the contract is read.
    check_commands: Vec<String>,
}

impl Contract {
    /// `path` is relative to the project.
    pub fn read(project: &Path, path: &Path) -> Result<Contract> {
        let missing = || UserError::new(format!("there is no {}", path.display()), "visidog init \"OBJECTIVE\"");
        Contract::from_document(Document::read(project, path)?.or_user_error(missing)?, Vec::new())
    }

    pub fn parse(bytes: &[u8], path: &Path) -> Result<Contract> {
        Contract::from_document(Document::parse(bytes, path)?, Vec::new())
    }

    /// Reads the contract again if it has unlabelled commands, since those of the config's checks need no label.
    pub fn with_config(self, config: &Config) -> Contract {
        if self.passed_over.iter().all(|text| text.reason != PassOverReason::UnknownCommand) {
            return self;
        }
        let check_commands = config.checks.iter().map(|check| check.command.trim().to_owned()).collect();
        Contract::from_document(self.document.clone(), check_commands).unwrap_or(self)
    }

    fn from_document(document: Document, check_commands: Vec<String>) -> Result<Contract> {
        refuse_data_formats(&document)?;
        let settings = settings::read(&document)?;
        let ParsedCriteria { mut criteria, checkboxes, loose_proofs, placeholders, mut passed_over, notes } =
            criteria::read(&document, &check_commands)?;
        passed_over.extend(settings.passed_over);
        passed_over.sort_by_key(|text| text.line);
        passed_over.dedup();
        mark_answered(&document, &mut passed_over, &mut criteria);

        let mut line_meanings = line_meanings(&criteria, &loose_proofs, &passed_over);
        line_meanings.extend(settings.line_meanings);
        line_meanings.extend(notes);
        line_meanings.extend(plan::line_meanings(&document)?);
        line_meanings.sort_by_key(|meaning| meaning.line);

        let title = user_text::title(&document);
        let objective = user_text::objective(&document)
            .or(settings.objective)
            .or_else(|| title.clone())
            .unwrap_or_else(|| text::clip(user_text::text(&document).trim(), 2000));
        Ok(Contract {
            title: title.unwrap_or_else(|| text::one_line(&objective, 80)),
            objective,
            criteria,
            loose_proofs,
            passed_over,
            may_edit: settings.may_edit,
            budget: settings.budget,
            line_meanings,
            document,
            checkboxes,
            placeholders,
            check_commands,
        })
    }

    pub fn proofs(&self) -> impl Iterator<Item = &ProofSpec> {
        self.criteria.iter().flat_map(|criterion| &criterion.proofs).chain(&self.loose_proofs)
    }

    /// What was passed over, and intake has not been asked about.
    pub fn awaiting_intake(&self) -> impl Iterator<Item = &PassedOver> {
        self.passed_over.iter().filter(|text| !text.is_answered)
    }

    pub fn needs_intake(&self) -> bool {
        self.awaiting_intake().next().is_some()
    }

    /// Whether it is another tool's list of tasks, and not a GOAL.md.
    pub fn is_task_list(&self) -> bool {
        let is_goal_file = self.document.path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("goal.md"));
        !is_goal_file && self.field("planning_level").is_none() && !plan::task_list::phases(&self.document).is_empty()
    }

    /// The contract without its front matter, its ticks and what the runner writes. `write_progress` never changes it.
    pub fn user_text(&self) -> String {
        user_text::text(&self.document)
    }

    /// A hash of the parts that the user owns and that bear on the verdict.
    pub fn fingerprint(&self) -> String {
        let body = user_text::without_status_line(&self.user_text());
        text::sha256(serde_json::json!([body, self.objective, self.may_edit]).to_string())
    }

    /// A one-line value of the front matter, such as goal-mode's `iteration`. It is not checked in any way.
    pub fn field(&self, key: &str) -> Option<&str> {
        self.document.field(key)
    }

    /// Refuses an empty file, a goal that nothing could prove, and a reference to a check that the config lacks.
    pub fn validate(&self, config: &Config) -> Result<()> {
        let path = self.document.path.display();
        if self.objective.trim().is_empty() && self.user_text().trim().is_empty() {
            let hint = "write the goal in it, or delete it and run `visidog init \"OBJECTIVE\"`";
            bail!(UserError::new(format!("{path} is empty"), hint));
        }
        if !self.awaiting_intake().any(PassedOver::may_hold_a_command) {
            self.require_a_command(config)?;
        }
        let names: Vec<&str> = config.checks.iter().map(|check| check.name.as_str()).collect();
        for proof in self.proofs() {
            let ProofSource::Check(name) = &proof.source else { continue };
            if names.contains(&name.as_str()) {
                continue;
            }
            let config_path = config_path(config).display();
            let mut cause = format!("{path}:{}: `verify.{name}` is not a check in {config_path}", proof.line);
            if let Some(meant) = yaml::closest_match(name, names.iter().copied()) {
                cause += &format!(". Did you mean `verify.{meant}`?");
            }
            let hint = if names.is_empty() {
                format!("add it to {config_path}: `verify: {{ {name}: COMMAND }}`")
            } else {
                format!("add it to {config_path}, or use one of: {}", text::list(&names, 20))
            };
            bail!(UserError::new(cause, hint));
        }
        Ok(())
    }

    /// The further checks for when no intake will run. They refuse an unresolved command, and a goal whose only
    /// commands were passed over.
    pub fn validate_without_intake(&self, config: &Config) -> Result<()> {
        let unresolved: Vec<&PassedOver> = self.awaiting_intake().filter(|text| text.command.is_some()).collect();
        let Some((first, others)) = unresolved.split_first() else { return self.require_a_command(config) };
        let excerpt: Vec<String> = first.text.lines().take(12).map(|line| text::one_line(line, 300)).collect();
        let mut cause = format!(
            "{}:{}: this command is unresolved, and was not run: {}.\n    {}\n{}",
            self.document.path.display(),
            first.line,
            first.reason,
            excerpt.join("\n    "),
            first.form_to_write()
        );
        if !others.is_empty() {
            let lines: Vec<String> = others.iter().map(|other| other.line.to_string()).collect();
            cause += &format!("\nOthers are on lines {}.", text::list(&lines, 20));
        }
        bail!(UserError::new(cause, "edit the contract, or let an agent resolve it with `visidog plan`"))
    }

    fn require_a_command(&self, config: &Config) -> Result<()> {
        if self.proofs().next().is_some() || !config.checks.is_empty() {
            return Ok(());
        }
        let config_path = config_path(config).display();
        let candidate = self.awaiting_intake().find(|text| text.may_hold_a_command());
        let line = candidate.map(|text| text.line).or(self.criteria.first().map(|criterion| criterion.line));
        let mut cause = format!(
            "{}:{}: nothing can prove this goal: it has no command to run, and {config_path} has no check",
            self.document.path.display(),
            line.unwrap_or(1)
        );
        if let Some(candidate) = candidate {
            cause += &format!(". This was passed over, as {}: {}", candidate.reason, candidate.excerpt(100));
        }
        let hint = format!(
            "add a line such as \"- Proof: `make test`\" below a criterion, or \"verify: {{ test: make test }}\" to {config_path}"
        );
        bail!(UserError::new(cause, hint))
    }

    /// The contract as intake should see it: without the lines that an earlier intake wrote.
    pub fn before_intake(&self) -> Result<Contract> {
        self.edited(intake::clear_section(&self.document))
    }

    /// The ids that new criteria get, in order.
    pub fn free_ids(&self) -> impl Iterator<Item = CriterionId> {
        let ids = (self.criteria.len() + 1..).map(|number| CriterionId::new(format!("C{number}")));
        ids.filter(|id| !self.criteria.iter().any(|criterion| criterion.id.eq_ignore_ascii_case(id)))
    }

    /// Checks that a command which intake quoted stands in the contract. An error is worded for intake.
    pub fn check_quotation(&self, quotation: &Quotation) -> Result<CheckedQuotation, String> {
        let Contract { document, criteria, loose_proofs, passed_over, .. } = self;
        QuotationChecker { document, criteria, loose_proofs, passed_over }.check(quotation)
    }

    /// Keeps the limits that intake `proposed` if they are tighter than the `current` ones. It is an error, worded for
    /// intake, if the contract does not state one of those.
    pub fn tighter_limits(&self, proposed: Budget, current: Budget) -> Result<Budget, String> {
        let mut text = self.user_text();
        for passed_over in &self.passed_over {
            text.extend(["\n", &passed_over.text]);
        }
        limits::keep_tighter(&text, proposed, current)
    }

    /// The file's bytes with intake's criteria and limits, in place of any earlier ones. It is an error if they would
    /// not read back as they were given.
    pub fn with_intake(&self, additions: &[IntakeCriterion], budget: Budget) -> Result<Vec<u8>> {
        let after = self.before_intake()?.extended(additions, budget)?;
        ensure!(!after.needs_intake(), "the reading cannot be added to the end of {}", self.document.path.display());
        for addition in additions {
            ensure!(addition.is_among(&after.criteria), "{} does not read back as it was given", addition.id);
        }
        Ok(after.document.encode(&after.document.text))
    }

    fn extended(&self, additions: &[IntakeCriterion], budget: Budget) -> Result<Contract> {
        let writer = IntakeWriter {
            document: &self.document,
            user_criteria: &self.criteria,
            placeholders: &self.placeholders,
            is_task_list: self.is_task_list(),
            additions,
        };
        let is_from_objective_alone = self.passed_over.is_empty()
            && !writer.is_task_list
            && additions.iter().all(|addition| addition.quoted.is_none());
        if is_from_objective_alone {
            let extended = self.edited(writer.in_standard_sections())?;
            if extended.passed_over.is_empty() && budget == Budget::default() {
                return Ok(extended);
            }
        }
        // Some of intake's own words may be passed over too, so the digests come from a trial without them.
        let trial = self.edited(writer.in_own_section(budget, &[]))?;
        let digests: Vec<String> = trial.passed_over.iter().map(PassedOver::digest).collect();
        self.edited(writer.in_own_section(budget, &digests))
    }

    fn edited(&self, edits: Edits) -> Result<Contract> {
        Contract::from_document(self.document.with_text(edits.apply(&self.document))?, self.check_commands.clone())
    }
}

/// Reads the plan from the contract and its phase files. It is empty if the goal has no plan yet.
pub fn read_plan(location: &GoalLocation, contract: &Contract) -> Result<Vec<Phase>> {
    plan::read(location, &contract.document, &contract.criteria)
}

fn config_path(config: &Config) -> &Path {
    config.path.as_deref().unwrap_or(Path::new(config::FILES[0]))
}

/// Markdown has no syntax errors, so a backlog in JSON would otherwise read as a goal with no criteria.
fn refuse_data_formats(document: &Document) -> Result<()> {
    let text = document.text.trim_start();
    let extension = document.path.extension().unwrap_or_default().to_string_lossy().to_uppercase();
    let is_json = text.starts_with(['{', '[']) && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    if is_json || ["JSON", "YAML", "YML", "TOML"].contains(&extension.as_str()) {
        let format = if is_json { "JSON" } else { &extension };
        let hint = "write its items as `- [ ]` lines in a Markdown file, or name it in an objective: `visidog init \"OBJECTIVE\"`";
        return Err(document.error(0, format!("this is {format}, and a contract is Markdown"), hint));
    }
    Ok(())
}

/// Marks what intake has been asked about. A criterion stays unresolved until intake has made its command a proof.
fn mark_answered(document: &Document, passed_over: &mut [PassedOver], criteria: &mut [Criterion]) {
    let answered = intake::answered_digests(document);
    for text in passed_over {
        text.is_answered = answered.contains(text.digest().as_str());
        let comes_from_text =
            |proof: &ProofSpec| proof.line != text.line && text.is_source_of(&proof.source.to_string());
        for criterion in criteria.iter_mut().filter(|criterion| text.criteria.contains(&criterion.id)) {
            if !text.is_answered || !criterion.proofs.iter().any(comes_from_text) {
                criterion.is_unresolved = true;
            }
        }
    }
}

fn line_meanings(criteria: &[Criterion], loose_proofs: &[ProofSpec], passed_over: &[PassedOver]) -> Vec<LineMeaning> {
    let mut meanings = Vec::new();
    for criterion in criteria {
        let awaits_intake = passed_over.iter().any(|text| !text.is_answered && text.criteria.contains(&criterion.id));
        let how = if awaits_intake {
            "unresolved"
        } else if !criterion.is_judged() {
            "by command"
        } else if criterion.proofs.is_empty() && criterion.text.contains('`') {
            "judged; its code is prose"
        } else {
            "judged"
        };
        let meaning = format!("criterion {} ({how}): {}", criterion.id, text::clip(&criterion.text, 200));
        meanings.push(LineMeaning { line: criterion.line, meaning });
        let role = format!("proof of {}", criterion.id);
        meanings.extend(criterion.proofs.iter().map(|proof| proof_meaning(&role, proof)));
    }
    meanings.extend(loose_proofs.iter().map(|proof| proof_meaning("required check", proof)));
    meanings.extend(passed_over.iter().map(|text| LineMeaning { line: text.line, meaning: text.to_string() }));
    meanings
}

fn proof_meaning(role: &str, proof: &ProofSpec) -> LineMeaning {
    let command = text::one_line(&proof.source.to_string().replace('\n', " ⏎ "), 400);
    LineMeaning { line: proof.line, meaning: format!("{role}: `{command}` → {}", proof.expect) }
}
