//! Updates the Master Plan table, the phase files and the contract's checklists to show the given phases.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::master::{self, Columns, ExitCell, REPLACED, Row};
use super::phase::{Phase, PhaseStatus};
use super::phase_file::{PhaseFile, RowAuthor};
use super::{checklist, task_list};
use crate::contract::markdown::inline::{escape, escape_around_code, single_line};
use crate::contract::markdown::table::{self, Table};
use crate::contract::markdown::{Document, Edits, Node, Topic};
use crate::contract::{Criterion, GoalLocation};
use crate::ids::CriterionId;

/// A phase's row in the table as it is now.
struct OldRow<'a> {
    row: Row<'a>,
    /// `None` if its steps are in the contract itself.
    file: Option<PhaseFile>,
    author: RowAuthor,
}

impl OldRow<'_> {
    /// The runner may rename the phase in its own row, but a row of the user's is reused only for the same phase.
    fn is_for(&self, phase: &Phase) -> bool {
        self.row.number == phase.number
            && (self.author == RowAuthor::Runner || self.row.name == single_line(&phase.name))
    }
}

/// A row of the table that will be written.
struct NewRow<'a> {
    /// The row that it updates, if any.
    old: Option<&'a Node>,
    /// As Markdown.
    cells: Vec<String>,
}

/// Writes the phase files, and adds the changes to the contract to `edits`. Returns the phase files to delete once the
/// contract has been saved.
pub fn write(
    location: &GoalLocation,
    document: &Document,
    criteria: &[Criterion],
    phases: &[Phase],
    edits: &mut Edits,
) -> Result<Vec<PathBuf>> {
    let table = master::find(document);
    let columns = table.as_ref().map_or(Columns::DEFAULT, Columns::of);
    let width = table.as_ref().map_or(Columns::HEADERS.len(), |table| table.headers.len());
    let inline_phases = task_list::phases(document);
    let is_inline = |number: u32, name: &str| inline_phases.iter().any(|inline| inline.is(number, name));
    let mut old_rows = Vec::new();
    for row in master::rows(document)? {
        let file = PhaseFile::of_row(location, document, &row)?;
        let author = match &file {
            Some(file) => file.row_author(),
            None if is_inline(row.number, &row.name) => RowAuthor::Runner,
            None => RowAuthor::User,
        };
        old_rows.push(OldRow { row, file, author });
    }
    for inline in &inline_phases {
        match phases.iter().find(|phase| inline.is(phase.number, &phase.name)) {
            Some(phase) => checklist::write(document, &inline.lists, &phase.steps, edits),
            None => checklist::remove_generated_text(document, &inline.lists, edits),
        }
    }
    let needs_no_table = phases.len() == inline_phases.len()
        && phases.iter().all(|phase| is_inline(phase.number, &phase.name))
        && old_rows.iter().all(|old| old.author == RowAuthor::Runner);
    let phases = if needs_no_table { &[] } else { phases };

    let mut phase_rows: Vec<NewRow> = Vec::new();
    let mut files_in_use = Vec::new();
    let numbers: Vec<u32> = phases.iter().map(|phase| phase.number).collect();
    for (position, phase) in phases.iter().enumerate() {
        let old = old_rows.iter().find(|old| old.is_for(phase));
        let default_file;
        let file = if is_inline(phase.number, &phase.name) {
            None
        } else if let Some(file) = old.and_then(|old| old.file.as_ref()) {
            Some(file)
        } else {
            default_file = PhaseFile::at_default_path(location, phase.number)?;
            Some(&default_file)
        };
        if let Some(file) = file {
            file.write(location, phase, &numbers[..position], old.map_or(RowAuthor::Runner, |old| old.author))?;
            files_in_use.push(file.path.clone());
        }
        let mut cells = match old {
            Some(old) => table::raw_cells(document, old.row.node),
            None => vec![String::new(); width],
        };
        match old {
            Some(OldRow { row, author: RowAuthor::User, .. }) => {
                let named_ids = row.named_ids(criteria, file.and_then(PhaseFile::criterion_ids));
                update_user_row(&mut cells, columns, row, phase, &named_ids);
            }
            _ => fill_row(&mut cells, columns, phase, file.map_or(&location.contract_path, |file| &file.path)),
        }
        phase_rows.push(NewRow { old: old.map(|old| old.row.node), cells });
    }

    // The user's other rows stay in the table, above the phases.
    let mut rows: Vec<NewRow> = Vec::new();
    let mut obsolete_files = Vec::new();
    for node in table.iter().flat_map(|table| table.rows) {
        if phase_rows.iter().filter_map(|row| row.old).any(|old| old.range == node.range) {
            continue;
        }
        let mut cells = table::raw_cells(document, node);
        match old_rows.iter().find(|old| old.row.node.range == node.range) {
            Some(OldRow { author: RowAuthor::Runner, file, .. }) => {
                match file.as_ref().filter(|file| !files_in_use.contains(&file.path)) {
                    Some(file) if file.is_wholly_generated() => obsolete_files.push(file.path.clone()),
                    Some(file) => file.remove_generated_text(location)?,
                    None => {}
                }
                continue;
            }
            Some(_) if !phases.is_empty() => mark_as_replaced(&mut cells, columns),
            None if !phases.is_empty() && master::is_placeholder(node, columns) => continue,
            _ => {}
        }
        rows.push(NewRow { old: Some(node), cells });
    }
    rows.extend(phase_rows);
    match &table {
        Some(table) => update_table(document, table, &rows, edits),
        None if rows.is_empty() => {}
        None => add_table(document, &rows, edits),
    }
    Ok(obsolete_files)
}

fn set_cell(cells: &mut [String], column: Option<usize>, text: String) {
    if let Some(cell) = column.and_then(|column| cells.get_mut(column)) {
        *cell = text;
    }
}

fn id_list(phase: &Phase) -> String {
    if phase.criteria.is_empty() { "—".to_owned() } else { escape(&phase.criteria.join(", ")) }
}

fn fill_row(cells: &mut [String], columns: Columns, phase: &Phase, file: &Path) {
    let name = escape_around_code(&phase.name);
    let number = if columns.name.is_some() { phase.number.to_string() } else { format!("{} {name}", phase.number) };
    set_cell(cells, columns.number, number);
    set_cell(cells, columns.name, name);
    set_cell(cells, columns.status, phase.status.name().to_owned());
    set_cell(cells, columns.file, escape(&file.to_string_lossy()));
    set_cell(cells, columns.exit, id_list(phase));
}

/// Changes only the cells that would otherwise read as something else, so that "done" or "✅" stays.
fn update_user_row(cells: &mut [String], columns: Columns, row: &Row, phase: &Phase, named_ids: &[String]) {
    if phase.status != PhaseStatus::Complete || row.status != PhaseStatus::Complete {
        set_cell(cells, columns.status, phase.status.name().to_owned());
    }
    if !named_ids.iter().map(String::as_str).eq(phase.criteria.iter().map(CriterionId::as_str)) {
        let written = columns.exit.and_then(|column| cells.get(column)).cloned().unwrap_or_default();
        match ExitCell::parse(&written).prose {
            "" => set_cell(cells, columns.exit, id_list(phase)),
            prose => set_cell(cells, columns.exit, format!("{} ({prose})", id_list(phase))),
        }
    }
}

fn mark_as_replaced(cells: &mut [String], columns: Columns) {
    if columns.status.is_some() {
        set_cell(cells, columns.status, REPLACED.to_owned());
    } else if let Some(number) = columns.number.and_then(|column| cells.get_mut(column)) {
        *number += &format!(" {REPLACED}");
    }
}

fn render_table(header: Vec<String>, rows: &[NewRow]) -> String {
    let mut all_rows = vec![header];
    all_rows.extend(rows.iter().map(|row| row.cells.clone()));
    table::render(&all_rows)
}

fn add_table(document: &Document, rows: &[NewRow], edits: &mut Edits) {
    let text = render_table(Columns::HEADERS.map(str::to_owned).to_vec(), rows);
    match document.section(Topic::MasterPlan) {
        Some(section) => edits.append(document, section, &text),
        None => edits.add_section("Master Plan", &text),
    }
}

/// A table that is aligned, or has only new rows, is aligned afresh. Any other keeps the user's spacing.
fn update_table(document: &Document, table: &Table, rows: &[NewRow], edits: &mut Edits) {
    let whole = document.whole_lines(table.node.range.clone());
    let old_cells: Vec<Vec<String>> = table.node.children.iter().map(|row| table::raw_cells(document, row)).collect();
    if old_cells.iter().skip(1).eq(rows.iter().map(|row| &row.cells)) {
        return;
    }
    let is_aligned = table::render(&old_cells).lines().eq(document.slice(whole.clone()).lines());
    if is_aligned || rows.iter().all(|row| row.old.is_none()) {
        let header = old_cells.into_iter().next().unwrap_or_default();
        edits.replace(whole, render_table(header, rows));
        return;
    }
    let first_row = table.rows.first().map_or(whole.end, |row| document.whole_lines(row.range.clone()).start);
    let mut text = String::new();
    for row in rows {
        let edited = row.old.and_then(|old| edit_row_in_place(document, old, &row.cells));
        text += &edited.unwrap_or_else(|| table::render_row(&row.cells));
    }
    edits.replace(first_row..whole.end, text);
}

/// A row's line with new cells and its old spacing, or `None` if a cell that was empty or missing now has text.
fn edit_row_in_place(document: &Document, row: &Node, cells: &[String]) -> Option<String> {
    let whole = document.whole_lines(row.range.clone());
    let mut line = String::new();
    let mut copied_to = whole.start;
    for (node, new) in row.children.iter().zip(cells) {
        let old = document.source(node);
        if old.trim() == new {
            continue;
        }
        if old.trim().is_empty() {
            return None;
        }
        line.push_str(document.slice(copied_to..node.range.start));
        line.push_str(&old.replacen(old.trim(), new, 1));
        copied_to = node.range.end;
    }
    Some(line + document.slice(copied_to..whole.end).trim_end_matches(['\r', '\n']) + "\n")
}
