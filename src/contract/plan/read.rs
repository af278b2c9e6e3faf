//! Reads the plan from the Master Plan table and its phase files, or from a checklist in GOAL.md.

use std::collections::HashSet;

use anyhow::Result;

use super::phase_file::PhaseFile;
use super::{Phase, PhaseStatus, Step, StepState, checklist, master, task_list};
use crate::contract::criteria::ids;
use crate::contract::markdown::{Document, Node, Topic};
use crate::contract::{Contract, MAX_PHASES, Place, Reading};
use crate::text::clip;

/// Empty if the goal has no plan yet.
pub fn read_plan(place: &Place, contract: &Contract) -> Result<Vec<Phase>> {
    let document = &contract.document;
    let rows = master::rows(document)?;
    if rows.is_empty() {
        return written_plan(contract);
    }
    let in_contract = task_list::phases(document);
    let numbers: Vec<u32> = rows.iter().map(|row| row.number).collect();
    let mut phases = Vec::new();
    let mut paths = HashSet::new();
    let mut written = 0;
    for (position, row) in rows.iter().enumerate() {
        let refuse = |why: String| document.error(row.node.range.start, why);
        let file = PhaseFile::of(place, document, row)?;
        let own = in_contract.iter().find(|phase| phase.is(row.number, &row.name));
        let is_runners = file.as_ref().map_or(own.is_some(), PhaseFile::has_runners_row);
        written += usize::from(!is_runners);
        if written > MAX_PHASES {
            return Err(refuse(format!("there are more than {MAX_PHASES} phases. Split the goal")));
        }
        if !paths.insert(file.as_ref().map(|file| file.path.clone()).ok_or(own.map(|own| own.number))) {
            return Err(refuse("two phases share this plan file. Give each its own".to_owned()));
        }
        let mut criteria = Vec::new();
        for id in row.named(&contract.criteria, file.as_ref().and_then(PhaseFile::criteria)) {
            match ids::find(&contract.criteria, &id).and_then(|index| contract.criteria.get(index)) {
                Some(known) => criteria.extend((!criteria.contains(&known.id)).then(|| known.id.clone())),
                // A person who removes a criterion need not fix the runner's rows.
                None if is_runners => {}
                None => return Err(refuse(ids::unknown(&contract.criteria, &id))),
            }
        }
        let earlier = numbers.get(..position).unwrap_or_default();
        let source = file.as_ref().map_or(Some(document), |file| file.document.as_ref());
        let (at, mut after) = file
            .as_ref()
            .and_then(|file| file.after(earlier))
            .unwrap_or((0, earlier.last().copied().into_iter().collect()));
        after.retain(|number| !is_runners || numbers.contains(number));
        if let Some((unknown, source)) = after.iter().find(|number| !numbers.contains(number)).zip(source) {
            return Err(source.error(
                at,
                format!("there is no phase {unknown} in the master plan. Name one that is, or write None"),
            ));
        }
        let steps = match (source, own.filter(|_| file.is_none())) {
            (_, Some(own)) => steps_of(document, &own.lists)?,
            (Some(source), None) => steps_of(source, &checklist::under_plan(source))?,
            (None, None) => Vec::new(),
        };
        let status = match row.status {
            PhaseStatus::Complete if steps.iter().all(|step| step.state != StepState::Pending) => PhaseStatus::Complete,
            _ if steps.is_empty() => PhaseStatus::Pending,
            _ => PhaseStatus::Planned,
        };
        phases.push(Phase { number: row.number, name: row.name.clone(), criteria, after, status, steps });
    }
    match in_a_circle(&phases).and_then(|position| rows.get(position)) {
        Some(row) => Err(document.error(
            row.node.range.start,
            format!(
                "phase {} can never start: the Dependencies in the phase files form a circle. Remove one",
                row.number
            ),
        )),
        None => Ok(phases),
    }
}

/// The contract's own checklists. A criterion belongs to the phase in which it is written, or else to the last.
fn written_plan(contract: &Contract) -> Result<Vec<Phase>> {
    let document = &contract.document;
    let written = task_list::phases(document);
    let mut phases: Vec<Phase> = Vec::new();
    for phase in &written {
        let after = phases.last().map(|last| last.number).into_iter().collect();
        let steps = steps_of(document, &phase.lists)?;
        let status = PhaseStatus::Planned;
        phases.push(Phase {
            number: phase.number,
            name: phase.name.clone(),
            criteria: Vec::new(),
            after,
            status,
            steps,
        });
    }
    for criterion in &contract.criteria {
        let holds_it = |list: &&Node| {
            (document.line(list.range.start)..=document.line(list.range.end - 1)).contains(&criterion.line)
        };
        let index = written.iter().position(|phase| phase.lists.iter().any(holds_it));
        let index = index.unwrap_or(phases.len().saturating_sub(1));
        phases.get_mut(index).into_iter().for_each(|phase| phase.criteria.push(criterion.id.clone()));
    }
    Ok(phases)
}

fn steps_of(document: &Document, lists: &[&Node]) -> Result<Vec<Step>> {
    Ok(checklist::read(document, lists)?.into_iter().map(|(_, step)| step).collect())
}

/// The position of the first phase that no order of work reaches.
fn in_a_circle(phases: &[Phase]) -> Option<usize> {
    let mut reached = HashSet::new();
    loop {
        let before = reached.len();
        for phase in phases {
            if phase.after.iter().all(|number| reached.contains(number)) {
                reached.insert(phase.number);
            }
        }
        if reached.len() == before {
            return phases.iter().position(|phase| !reached.contains(&phase.number));
        }
    }
}

/// How the plan's lines in GOAL.md were read.
pub fn readings(document: &Document) -> Result<Vec<Reading>> {
    let reading = |at, meaning| Reading { line: document.line(at), meaning };
    let rows = master::rows(document)?;
    let mut readings = Vec::new();
    let mut steps = Vec::new();
    let written = task_list::phases(document);
    if let Some(extra) = written.get(MAX_PHASES).filter(|_| rows.is_empty()) {
        return Err(document
            .error(extra.lists[0].range.start, format!("there are more than {MAX_PHASES} phases. Split the goal")));
    }
    for phase in written {
        if rows.is_empty() || rows.iter().any(|row| phase.is(row.number, &row.name)) {
            steps.extend(checklist::read(document, &phase.lists)?);
        } else {
            let meaning = "passed over (a checklist beside a Master Plan, which is the plan)";
            readings.extend(phase.lists.iter().map(|list| reading(list.range.start, meaning.to_owned())));
        }
    }
    let unread = [
        (Topic::MasterPlan, master::find(document).is_none(), "a table with a Phase column"),
        (Topic::Plan, steps.is_empty() && readings.is_empty(), "`- [ ]` steps"),
    ];
    let unread = unread.into_iter().filter(|(_, is_unread, _)| *is_unread).filter_map(|(topic, _, form)| {
        let block = document.blocks(topic).next()?;
        Some(reading(block.range.start, format!("text for the planner: to be the plan itself it needs {form}")))
    });
    readings.extend(unread);
    readings.extend(
        rows.iter().map(|row| reading(row.node.range.start, format!("phase {}: {}", row.number, clip(&row.name, 100)))),
    );
    readings.extend(steps.iter().map(|(at, step)| {
        let state = if step.state == StepState::Pending { "to do" } else { "ticked" };
        reading(*at, format!("step ({state}): {}", clip(&step.text, 100)))
    }));
    Ok(readings)
}
