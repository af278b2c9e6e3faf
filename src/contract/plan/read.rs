//! Reads the plan from the Master Plan table and its phase files, or from the checklists in the contract.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Error, Result};

use super::checklist::{self, LocatedStep};
use super::master::{self, Row};
use super::phase::{MAX_PHASES, Phase, PhaseStatus, Step, StepState};
use super::phase_file::{PhaseFile, RowAuthor, implied_dependencies};
use super::task_list;
use crate::contract::markdown::{Document, Node, Topic};
use crate::contract::{Criterion, GoalLocation, LineMeaning, id_syntax};
use crate::ids::CriterionId;
use crate::text::clip;

/// Where a row's steps are. No two rows may have the same.
#[derive(PartialEq, Eq, Hash)]
enum StepsSource {
    PhaseFile(PathBuf),
    /// The checklists of the contract's phase with this number.
    InlinePhase(u32),
    /// The contract's Plan section.
    PlanSection,
}

/// Empty if the goal has no plan yet.
pub fn read(location: &GoalLocation, document: &Document, criteria: &[Criterion]) -> Result<Vec<Phase>> {
    let rows = master::rows(document)?;
    if rows.is_empty() {
        return read_inline_phases(document, criteria);
    }
    let inline_phases = task_list::phases(document);
    let numbers: Vec<u32> = rows.iter().map(|row| row.number).collect();
    let mut phases = Vec::new();
    let mut sources = HashSet::new();
    let mut user_rows = 0;
    for (position, row) in rows.iter().enumerate() {
        let at = row.node.range.start;
        let file = PhaseFile::of_row(location, document, row)?;
        let inline_phase = inline_phases.iter().find(|phase| phase.is(row.number, &row.name));
        let (source, author) = match (&file, inline_phase) {
            (Some(file), _) => (StepsSource::PhaseFile(file.path.clone()), file.row_author()),
            (None, Some(phase)) => (StepsSource::InlinePhase(phase.number), RowAuthor::Runner),
            (None, None) => (StepsSource::PlanSection, RowAuthor::User),
        };
        if author == RowAuthor::User {
            user_rows += 1;
        }
        if user_rows > MAX_PHASES {
            return Err(too_many_phases(document, at));
        }
        if !sources.insert(source) {
            return Err(document.error(at, "two phases share this plan file", "give each phase its own file"));
        }
        let criteria = exit_criteria(document, criteria, row, file.as_ref(), author)?;
        let after = dependencies(file.as_ref(), &numbers, position, author)?;
        let steps = match (&file, inline_phase) {
            (Some(PhaseFile { document: Some(file), .. }), _) => read_steps(file, &checklist::under_plan(file))?,
            (Some(_), _) => Vec::new(),
            (None, Some(phase)) => read_steps(document, &phase.lists)?,
            (None, None) => read_steps(document, &checklist::under_plan(document))?,
        };
        let status = match row.status {
            PhaseStatus::Complete if steps.iter().all(|step| step.state != StepState::Pending) => PhaseStatus::Complete,
            _ if steps.is_empty() => PhaseStatus::Pending,
            _ => PhaseStatus::Planned,
        };
        phases.push(Phase { number: row.number, name: row.name.clone(), criteria, depends_on: after, status, steps });
    }
    if let Some(position) = first_unreachable(&phases) {
        let row = &rows[position];
        let cause = format!("phase {} can never start: the Dependencies in the phase files form a circle", row.number);
        return Err(document.error(row.node.range.start, cause, "remove one of those dependencies"));
    }
    Ok(phases)
}

fn exit_criteria(
    document: &Document,
    criteria: &[Criterion],
    row: &Row,
    file: Option<&PhaseFile>,
    author: RowAuthor,
) -> Result<Vec<CriterionId>> {
    let mut ids = Vec::new();
    for id in row.named_ids(criteria, file.and_then(PhaseFile::criterion_ids)) {
        match id_syntax::find(criteria, &id) {
            Some(index) if ids.contains(&criteria[index].id) => {}
            Some(index) => ids.push(criteria[index].id.clone()),
            // A user who removes a criterion need not fix the runner's rows.
            None if author == RowAuthor::Runner => {}
            None => return Err(id_syntax::unknown_id_error(document, row.node.range.start, criteria, &id)),
        }
    }
    Ok(ids)
}

/// The phases that the one at `position` waits for. `numbers` are those of all phases, in order.
fn dependencies(file: Option<&PhaseFile>, numbers: &[u32], position: usize, author: RowAuthor) -> Result<Vec<u32>> {
    let earlier = &numbers[..position];
    let Some(mut written) = file.and_then(|file| file.dependencies(earlier)) else {
        return Ok(implied_dependencies(earlier));
    };
    if author == RowAuthor::Runner {
        written.phases.retain(|number| numbers.contains(number));
    }
    if let Some(unknown) = written.phases.iter().find(|number| !numbers.contains(number))
        && let Some(document) = file.and_then(|file| file.document.as_ref())
    {
        let cause = format!("there is no phase {unknown} in the master plan");
        return Err(document.error(written.at, cause, "name a phase that is in it, or write None"));
    }
    Ok(written.phases)
}

/// A criterion belongs to the phase in whose checklist it is written, or else to the last phase.
fn read_inline_phases(document: &Document, criteria: &[Criterion]) -> Result<Vec<Phase>> {
    let inline_phases = task_list::phases(document);
    let mut phases: Vec<Phase> = Vec::new();
    for phase in &inline_phases {
        phases.push(Phase {
            number: phase.number,
            name: phase.name.clone(),
            criteria: Vec::new(),
            depends_on: Vec::from_iter(phases.last().map(|previous| previous.number)),
            status: PhaseStatus::Planned,
            steps: read_steps(document, &phase.lists)?,
        });
    }
    let Some(last) = phases.len().checked_sub(1) else { return Ok(phases) };
    for criterion in criteria {
        let holds_criterion = |list: &&Node| {
            (document.line(list.range.start)..=document.line(list.range.end - 1)).contains(&criterion.line)
        };
        let index = inline_phases.iter().position(|phase| phase.lists.iter().any(holds_criterion));
        phases[index.unwrap_or(last)].criteria.push(criterion.id.clone());
    }
    Ok(phases)
}

fn read_steps(document: &Document, lists: &[&Node]) -> Result<Vec<Step>> {
    Ok(checklist::read(document, lists)?.into_iter().map(|located| located.step).collect())
}

/// The position of the first phase that can never start, because its dependencies form a circle.
fn first_unreachable(phases: &[Phase]) -> Option<usize> {
    let mut reached = HashSet::new();
    loop {
        let count_before = reached.len();
        for phase in phases {
            if phase.depends_on.iter().all(|number| reached.contains(number)) {
                reached.insert(phase.number);
            }
        }
        if reached.len() == count_before {
            return phases.iter().position(|phase| !reached.contains(&phase.number));
        }
    }
}

fn too_many_phases(document: &Document, at: usize) -> Error {
    document.error(at, format!("there are more than {MAX_PHASES} phases"), "split the goal")
}

/// How the plan's lines in the contract were understood.
pub fn line_meanings(document: &Document) -> Result<Vec<LineMeaning>> {
    let rows = master::rows(document)?;
    let inline_phases = task_list::phases(document);
    if rows.is_empty()
        && let Some(extra) = inline_phases.get(MAX_PHASES)
    {
        return Err(too_many_phases(document, extra.lists[0].range.start));
    }
    let mut steps = Vec::new();
    let mut unused_lists = Vec::new();
    for phase in inline_phases {
        if rows.is_empty() || rows.iter().any(|row| phase.is(row.number, &row.name)) {
            steps.extend(checklist::read(document, &phase.lists)?);
        } else {
            unused_lists.extend(phase.lists);
        }
    }
    let mut meanings = Vec::new();
    let mut add = |at: usize, meaning: &str| meanings.push(LineMeaning::at(document, at, meaning));
    for list in &unused_lists {
        add(list.range.start, "passed over (a checklist beside a Master Plan, which is the plan)");
    }
    if master::find(document).is_none()
        && let Some(block) = document.blocks(Topic::MasterPlan).next()
    {
        add(block.range.start, "text for the planner: to be the plan itself it needs a table with a Phase column");
    }
    if steps.is_empty()
        && unused_lists.is_empty()
        && let Some(block) = document.blocks(Topic::Plan).next()
    {
        add(block.range.start, "text for the planner: to be the plan itself it needs `- [ ]` steps");
    }
    for row in &rows {
        add(row.node.range.start, &format!("phase {}: {}", row.number, clip(&row.name, 100)));
    }
    for LocatedStep { at, step } in steps {
        let state = if step.state == StepState::Pending { "to do" } else { "ticked" };
        add(at, &format!("step ({state}): {}", clip(&step.text, 100)));
    }
    Ok(meanings)
}
