//! Reads the Master Plan table, which has a row for each phase.

use std::collections::HashSet;

use anyhow::Result;

use super::phase::PhaseStatus;
use crate::contract::markdown::inline::{self, normalise, plain_text};
use crate::contract::markdown::table::{Table, cell};
use crate::contract::markdown::{Document, Kind, Node, Topic, is_one_of};
use crate::contract::{Criterion, id_syntax};

/// The status that a row of the user's gets when a new plan replaces it.
pub const REPLACED: &str = "replaced";

const NUMBER_HEADERS: &str = "phase|phases|id|no|n|phase id|phase no";

pub fn find(document: &Document) -> Option<Table<'_>> {
    let tables = document.blocks(Topic::MasterPlan).filter(|block| block.kind == Kind::Table);
    tables.map(Table::new).find(|table| table.column(NUMBER_HEADERS).is_some())
}

/// The index of each column that the table has.
#[derive(Clone, Copy)]
pub struct Columns {
    pub number: Option<usize>,
    pub name: Option<usize>,
    pub status: Option<usize>,
    pub file: Option<usize>,
    pub exit: Option<usize>,
}

impl Columns {
    pub const HEADERS: [&str; 5] = ["Phase", "Name", "Status", "Plan file", "Exit criterion"];
    pub const DEFAULT: Columns =
        Columns { number: Some(0), name: Some(1), status: Some(2), file: Some(3), exit: Some(4) };

    pub fn of(table: &Table) -> Columns {
        let number = table.column(NUMBER_HEADERS);
        let second_phase = table.column("phase").filter(|column| Some(*column) != number);
        Columns {
            number,
            name: table.column("name|title|nom|phase name|description|goal").or(second_phase),
            status: table.column("status|state|statut"),
            file: table.column("*file|plan|fichier*"),
            exit: table.column("exit*|*criterion|*criteria|critere*|criteres*"),
        }
    }
}

pub struct Row<'a> {
    pub node: &'a Node,
    pub number: u32,
    pub name: String,
    pub status: PhaseStatus,
    /// The phase file's path as it is written, or empty if the row names none.
    pub file: String,
    /// The text in the exit criterion's column.
    exit: String,
}

/// The rows that are phases. Placeholders and replaced rows are left out.
pub fn rows(document: &Document) -> Result<Vec<Row<'_>>> {
    let Some(table) = find(document) else { return Ok(Vec::new()) };
    let columns = Columns::of(&table);
    let mut rows: Vec<Row> = Vec::new();
    let mut numbers = HashSet::new();
    for node in table.rows {
        let at = node.range.start;
        let text = |column| plain_text(cell(node, column));
        let label = text(columns.number);
        let status = text(columns.status);
        if is_placeholder(node, columns) || status == REPLACED || label.ends_with(REPLACED) {
            continue;
        }
        let from_number = label.trim_start_matches(|c: char| c.is_alphabetic() || " #".contains(c));
        let (digits, after_number) = from_number.split_once([' ', ':']).unwrap_or((from_number, ""));
        let Ok(number) = digits.trim_end_matches('.').parse() else {
            return Err(document.error(at, format!("`{label}` is not a phase's number"), "number the phases 0, 1, 2…"));
        };
        if !numbers.insert(number) {
            let cause = format!("there are two phases numbered {number}");
            return Err(document.error(at, cause, "give this phase another number"));
        }
        let name = match columns.name {
            Some(_) => text(columns.name),
            None => after_number.trim_start_matches([' ', '—', '-']).to_owned(),
        };
        let is_complete = status == "✅"
            || is_one_of(&normalise(&status), "complete*|completed*|done*|finished|termine*|terminee*|fait");
        let status = if is_complete { PhaseStatus::Complete } else { PhaseStatus::Pending };
        rows.push(Row {
            node,
            number,
            name,
            status,
            file: file_path(cell(node, columns.file)),
            exit: text(columns.exit),
        });
    }
    Ok(rows)
}

/// The path that a cell holds or links to, or an empty string for a cell such as "n/a".
fn file_path(cell: &[Node]) -> String {
    let path = match cell.first().map(|first| &first.kind) {
        Some(Kind::Link(target)) => target.clone(),
        _ => plain_text(cell).trim_matches('`').to_owned(),
    };
    let is_path = path.to_lowercase().ends_with(".md") || (path.contains('/') && path.len() > 3);
    if is_path { path } else { String::new() }
}

pub fn is_placeholder(row: &Node, columns: Columns) -> bool {
    let name = cell(row, columns.name);
    let has_number = plain_text(cell(row, columns.number)).contains(char::is_alphanumeric);
    !has_number && (name.is_empty() || inline::is_italic(name))
}

/// A cell in the exit criterion's column, such as "C1, C2 (all green)".
pub struct ExitCell<'a> {
    /// The ids that it starts with, or `None` if it is all prose. A `—` is an empty list.
    ids: Option<Vec<String>>,
    pub prose: &'a str,
}

impl ExitCell<'_> {
    pub fn parse(text: &str) -> ExitCell<'_> {
        let (list, prose) = text.split_once(" (").unwrap_or((text, ""));
        let prose = prose.strip_suffix(')').unwrap_or(prose);
        match id_syntax::list(list) {
            Some(ids) => ExitCell { ids: Some(ids), prose },
            None if list == "—" => ExitCell { ids: Some(Vec::new()), prose },
            None => ExitCell { ids: None, prose: text },
        }
    }
}

impl Row<'_> {
    /// The criterion ids that the row names, which need not exist. `in_phase_file` is that file's `criterion_id`.
    pub fn named_ids(&self, criteria: &[Criterion], in_phase_file: Option<&str>) -> Vec<String> {
        if let Some(ids) = ExitCell::parse(&self.exit).ids {
            return ids;
        }
        let is_known = |word: &String| criteria.iter().any(|criterion| criterion.id == **word);
        // In prose, `UTF-8` is only a word, but `C9` beside criteria C1 to C3 is a mistyped id.
        let is_of_known_series = |word: &String| {
            let prefix = id_syntax::prefix(word);
            id_syntax::is_id(word)
                && !prefix.is_empty()
                && criteria.iter().any(|criterion| id_syntax::prefix(&criterion.id) == prefix)
        };
        let mut ids = id_syntax::words(&self.exit);
        ids.retain(|word| is_known(word) || is_of_known_series(word));
        if ids.is_empty() {
            ids = id_syntax::words(in_phase_file.unwrap_or(&self.name));
            ids.retain(is_known);
        }
        ids
    }
}
