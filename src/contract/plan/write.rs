//! Makes the Master Plan table, the phase files and the checklist show the given phases.

use std::path::PathBuf;

use anyhow::Result;

use super::master::{self, Columns, REPLACED, Row};
use super::phase_file::PhaseFile;
use super::{Phase, PhaseStatus, checklist, task_list};
use crate::contract::markdown::inline::{escape, escape_around_code, tidy};
use crate::contract::markdown::table::{self, Table};
use crate::contract::markdown::{Document, Edits, Node, Topic};
use crate::contract::{Contract, Place};
use crate::ids::CriterionId;

/// A row of the new table: the row that it was, if any, and its cells as Markdown.
type Line<'a> = (Option<&'a Node>, Vec<String>);

/// Writes the phase files, and adds the contract's changes to `edits`. Returns the files to remove once those are saved.
pub fn write(place: &Place, contract: &Contract, phases: &[Phase], edits: &mut Edits) -> Result<Vec<PathBuf>> {
    let document = &contract.document;
    let table = master::find(document);
    let columns = table.as_ref().map_or(Columns::USUAL, Columns::of);
    let width = table.as_ref().map_or(Columns::HEADERS.len(), |table| table.headers.len());
    let mut old = Vec::new();
    for row in master::rows(document)? {
        old.push((PhaseFile::of(place, document, &row)?, row));
    }
    let written = task_list::phases(document);
    for own in &written {
        match phases.iter().find(|phase| own.is(phase.number, &phase.name)) {
            Some(phase) => checklist::write(document, &own.lists, &phase.steps, edits),
            None => checklist::remove_runners_text(document, &own.lists, edits),
        }
    }
    let is_written = |number: u32, name: &str| written.iter().any(|own| own.is(number, name));
    let is_checklist = |phase: &Phase| is_written(phase.number, &phase.name);
    // A row that points at the contract's own checklist is the runner's too.
    let is_runners = |(file, row): &(Option<PhaseFile>, Row)| {
        file.as_ref().map_or(is_written(row.number, &row.name), PhaseFile::has_runners_row)
    };
    let needs_no_table = phases.len() == written.len() && phases.iter().all(is_checklist) && old.iter().all(is_runners);
    let phases = if needs_no_table { &[] } else { phases };

    let mut lines: Vec<Line> = Vec::new();
    let mut in_use = Vec::new();
    let numbers: Vec<u32> = phases.iter().map(|phase| phase.number).collect();
    for (position, phase) in phases.iter().enumerate() {
        let same = |entry: &&(Option<PhaseFile>, Row)| {
            entry.1.number == phase.number && (is_runners(entry) || entry.1.name == tidy(&phase.name))
        };
        let kept = old.iter().find(same);
        let usual;
        let file = match kept {
            _ if is_checklist(phase) => None,
            Some((Some(file), _)) => Some(file),
            _ => {
                usual = PhaseFile::usual(place, phase.number)?;
                Some(&usual)
            }
        };
        let runners_row = kept.is_none_or(is_runners);
        if let Some(file) = file {
            file.write(place, phase, numbers.get(..position).unwrap_or_default(), runners_row)?;
            in_use.push(file.path.clone());
        }
        let mut cells =
            kept.map_or_else(|| vec![String::new(); width], |(_, row)| table::raw_cells(document, row.node));
        match kept.filter(|_| !runners_row) {
            Some((_, row)) => update(
                &mut cells,
                columns,
                row,
                phase,
                row.named(&contract.criteria, file.and_then(PhaseFile::criteria)),
            ),
            None => {
                fill(&mut cells, columns, phase, &file.map_or(&place.contract, |file| &file.path).to_string_lossy())
            }
        }
        lines.push((kept.map(|(_, row)| row.node), cells));
    }

    let mut obsolete = Vec::new();
    let mut kept_aside: Vec<Line> = Vec::new();
    for node in table.iter().flat_map(|table| table.rows) {
        let mut cells = table::raw_cells(document, node);
        match old.iter().find(|(_, row)| row.node.range == node.range) {
            _ if lines.iter().any(|(kept, _)| kept.is_some_and(|kept| kept.range == node.range)) => continue,
            None if !phases.is_empty() && master::is_placeholder(node, columns) => continue,
            Some(entry @ (file, _)) if is_runners(entry) => {
                if let Some(file) = file.as_ref().filter(|file| !in_use.contains(&file.path)) {
                    obsolete.extend(file.retire(place)?);
                }
                continue;
            }
            Some(_) if !phases.is_empty() => match columns.status {
                Some(_) => set(&mut cells, columns.status, REPLACED.to_owned()),
                None => columns
                    .number
                    .and_then(|column| cells.get_mut(column))
                    .into_iter()
                    .for_each(|cell| *cell += &format!(" {REPLACED}")),
            },
            _ => {}
        }
        kept_aside.push((Some(node), cells));
    }
    kept_aside.extend(lines);
    write_table(document, table.as_ref(), kept_aside, edits);
    Ok(obsolete)
}

fn set(cells: &mut [String], column: Option<usize>, text: String) {
    if let Some(cell) = column.and_then(|column| cells.get_mut(column)) {
        *cell = text;
    }
}

fn id_list(phase: &Phase) -> String {
    if phase.criteria.is_empty() { "—".to_owned() } else { escape(&phase.criteria.join(", ")) }
}

fn fill(cells: &mut [String], columns: Columns, phase: &Phase, file: &str) {
    let name = escape_around_code(&phase.name);
    set(
        cells,
        columns.number,
        if columns.name.is_some() { phase.number.to_string() } else { format!("{} {name}", phase.number) },
    );
    set(cells, columns.name, name);
    set(cells, columns.status, phase.status.name().to_owned());
    set(cells, columns.file, escape(file));
    set(cells, columns.exit, id_list(phase));
}

/// In a person's row, changes only what would read differently.
fn update(cells: &mut [String], columns: Columns, row: &Row, phase: &Phase, named: Vec<String>) {
    if phase.status != PhaseStatus::Complete || row.status != PhaseStatus::Complete {
        set(cells, columns.status, phase.status.name().to_owned());
    }
    if !named.iter().map(String::as_str).eq(phase.criteria.iter().map(CriterionId::as_str)) {
        let written = columns.exit.and_then(|column| cells.get(column)).cloned().unwrap_or_default();
        match master::split_exit(&written).1 {
            "" => set(cells, columns.exit, id_list(phase)),
            prose => set(cells, columns.exit, format!("{} ({prose})", id_list(phase))),
        }
    }
}

/// A table that is empty or aligned is aligned afresh; in any other, a person's spacing stays.
fn write_table(document: &Document, table: Option<&Table>, lines: Vec<Line>, edits: &mut Edits) {
    let rendered = |header: Vec<String>| {
        table::render(&[header].into_iter().chain(lines.iter().map(|(_, cells)| cells.clone())).collect::<Vec<_>>())
    };
    let Some(table) = table else {
        let new = rendered(Columns::HEADERS.map(str::to_owned).to_vec());
        match document.section(Topic::MasterPlan) {
            _ if lines.is_empty() => {}
            Some(section) => edits.append(document, section, &new),
            None => edits.add_section("Master Plan", &new),
        }
        return;
    };
    let whole = document.whole_lines(table.node.range.clone());
    let before: Vec<Vec<String>> = table.node.children.iter().map(|row| table::raw_cells(document, row)).collect();
    if before.iter().skip(1).eq(lines.iter().map(|(_, cells)| cells)) {
        return;
    }
    if lines.iter().all(|(node, _)| node.is_none())
        || table::render(&before).lines().eq(document.slice(whole.clone()).lines())
    {
        return edits.replace(whole, rendered(before.into_iter().next().unwrap_or_default()));
    }
    let first_row = table.rows.first().map_or(whole.end, |row| document.whole_lines(row.range.clone()).start);
    let text: String = lines
        .iter()
        .map(|(node, cells)| node.and_then(|node| respell(document, node, cells)).unwrap_or_else(|| table::line(cells)))
        .collect();
    edits.replace(first_row..whole.end, text);
}

/// A row's own line with these cells; `None` if it is short of a cell that now has text.
fn respell(document: &Document, row: &Node, cells: &[String]) -> Option<String> {
    let mut line = String::new();
    let whole = document.whole_lines(row.range.clone());
    let mut done = whole.start;
    for (node, new) in row.children.iter().zip(cells) {
        let old = document.slice(node.range.clone());
        if old.trim() != new {
            line.push_str(document.slice(done..node.range.start));
            line.push_str(&Some(old).filter(|old| !old.trim().is_empty())?.replacen(old.trim(), new, 1));
            done = node.range.end;
        }
    }
    Some(line + document.slice(done..whole.end).trim_end_matches(['\r', '\n']) + "\n")
}
