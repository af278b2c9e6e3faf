//! Finds a table's columns by name, and writes tables as prettier would.

use unicode_width::UnicodeWidthStr;

use super::inline::{fold, plain};
use super::outline::is_one_of;
use super::{Document, Node};

pub struct Table<'a> {
    pub node: &'a Node,
    /// Folded.
    pub headers: Vec<String>,
    pub rows: &'a [Node],
}

impl<'a> Table<'a> {
    pub fn new(node: &'a Node) -> Table<'a> {
        let cells = node.children.first().into_iter().flat_map(|head| &head.children);
        let header = |cell: &Node| match plain(&cell.children).as_str() {
            "#" | "№" => "id".to_owned(),
            name => fold(name),
        };
        Table { node, headers: cells.map(header).collect(), rows: node.children.get(1..).unwrap_or_default() }
    }

    /// The first column with one of these names, as `is_one_of` reads them.
    pub fn column(&self, names: &str) -> Option<usize> {
        self.headers.iter().position(|header| is_one_of(header, names))
    }
}

/// What a row holds in a column that the table may lack.
pub fn cell(row: &Node, column: Option<usize>) -> &[Node] {
    column.and_then(|column| row.children.get(column)).map_or(&[], |cell| &cell.children)
}

/// A row's cells as they are written.
pub fn raw_cells(document: &Document, row: &Node) -> Vec<String> {
    row.children.iter().map(|cell| document.slice(cell.range.clone()).trim().to_owned()).collect()
}

pub fn line(cells: &[String]) -> String {
    format!("| {} |\n", cells.join(" | "))
}

/// The first row is the header. Cells are Markdown already.
pub fn render(rows: &[Vec<String>]) -> String {
    let widest =
        |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.width()).fold(3, usize::max);
    let widths: Vec<usize> = (0..rows.first().map_or(0, Vec::len)).map(widest).collect();
    let pad = |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width())));
    let mut lines = rows.iter().map(|row| line(&row.iter().zip(&widths).map(pad).collect::<Vec<_>>()));
    let rule = line(&widths.iter().map(|width| "-".repeat(*width)).collect::<Vec<_>>());
    lines.next().into_iter().chain([rule]).chain(lines).collect()
}
