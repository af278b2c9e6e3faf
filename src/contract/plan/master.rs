//! The Master Plan table.

use anyhow::Result;

use super::PhaseStatus;
use crate::contract::Criterion;
use crate::contract::criteria::ids;
use crate::contract::markdown::inline::{self, fold};
use crate::contract::markdown::table::{Table, cell};
use crate::contract::markdown::{Document, Kind, Node, Topic, is_one_of};

/// The status of a person's row that a new plan has taken the place of.
pub const REPLACED: &str = "replaced";

const NUMBER: &str = "phase|phases|id|no|n|phase id|phase no";

pub fn find(document: &Document) -> Option<Table<'_>> {
    let tables = document.blocks(Topic::MasterPlan).filter(|block| block.kind == Kind::Table);
    tables.map(Table::new).find(|table| table.column(NUMBER).is_some())
}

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
    pub const USUAL: Columns =
        Columns { number: Some(0), name: Some(1), status: Some(2), file: Some(3), exit: Some(4) };

    pub fn of(table: &Table) -> Columns {
        let number = table.column(NUMBER);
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
    /// The plan file as it is written; empty if none is named.
    pub file: String,
    /// `None` if the table has no such column.
    pub exit: Option<String>,
}

/// The rows that are phases: not placeholders, and not replaced.
pub fn rows(document: &Document) -> Result<Vec<Row<'_>>> {
    let Some(table) = find(document) else { return Ok(Vec::new()) };
    let columns = Columns::of(&table);
    let mut rows: Vec<Row> = Vec::new();
    let mut numbers = std::collections::HashSet::new();
    for node in table.rows {
        let text = |column| inline::plain(cell(node, column));
        let label = text(columns.number);
        let status = text(columns.status);
        if is_placeholder(node, columns) || status == REPLACED || label.ends_with(REPLACED) {
            continue;
        }
        let refuse = |why: String| document.error(node.range.start, why);
        let digits = label.trim_start_matches(|c: char| c.is_alphabetic() || " #".contains(c));
        let (digits, rest) = digits.split_once([' ', ':']).unwrap_or((digits, ""));
        let number = digits
            .trim_end_matches('.')
            .parse()
            .map_err(|_| refuse(format!("`{label}` is not a phase's number. Number the phases 0, 1, 2…")))?;
        if !numbers.insert(number) {
            return Err(refuse(format!("there are two phases numbered {number}. Give this one another number")));
        }
        let is_complete =
            is_one_of(&fold(&status), "complete*|completed*|done*|finished|termine*|terminee*|fait") || status == "✅";
        let mut file = text(columns.file).trim_matches('`').to_owned();
        if let Some(Kind::Link(target)) = cell(node, columns.file).first().map(|link| &link.kind) {
            file.clone_from(target);
        }
        rows.push(Row {
            node,
            number,
            name: if columns.name.is_some() {
                text(columns.name)
            } else {
                rest.trim_start_matches([' ', '—', '-']).to_owned()
            },
            status: if is_complete { PhaseStatus::Complete } else { PhaseStatus::Pending },
            file: Some(file)
                .filter(|file| file.to_lowercase().ends_with(".md") || file.contains('/') && file.len() > 3)
                .unwrap_or_default(),
            exit: columns.exit.map(|_| text(columns.exit)),
        });
    }
    Ok(rows)
}

pub fn is_placeholder(row: &Node, columns: Columns) -> bool {
    let name = cell(row, columns.name);
    !inline::plain(cell(row, columns.number)).contains(char::is_alphanumeric)
        && (name.is_empty() || inline::is_all(&Kind::Emphasis, name))
}

/// An exit cell's leading list of ids (`—` for none), and its prose.
pub fn split_exit(exit: &str) -> (Option<Vec<String>>, &str) {
    let (list, prose) =
        exit.split_once(" (").map_or((exit, ""), |(list, prose)| (list, prose.strip_suffix(')').unwrap_or(prose)));
    match ids::list(list) {
        None if list == "—" => (Some(Vec::new()), prose),
        None => (None, exit),
        list => (list, prose),
    }
}

impl Row<'_> {
    /// The ids that the row names, known or not. `in_file` is the phase file's `criterion_id`.
    pub fn named(&self, criteria: &[Criterion], in_file: Option<&str>) -> Vec<String> {
        let exit = self.exit.as_deref().unwrap_or_default();
        if let (Some(list), _) = split_exit(exit) {
            return list;
        }
        // In prose, `UTF-8` is a word, but `C9` beside criteria C1 to C3 is a slip.
        let is_meant = |word: &String| {
            criteria.iter().any(|known| {
                known.id == **word
                    || ids::is_id(word) && !ids::prefix(word).is_empty() && ids::prefix(&known.id) == ids::prefix(word)
            })
        };
        let in_prose: Vec<String> = ids::words(exit).into_iter().filter(is_meant).collect();
        let known = |text: &str| -> Vec<String> {
            ids::words(text).into_iter().filter(|word| criteria.iter().any(|known| known.id == **word)).collect()
        };
        if in_prose.is_empty() { known(in_file.unwrap_or(&self.name)) } else { in_prose }
    }
}
