//! Finds a table's columns by name, and writes tables as prettier would.

use unicode_width::UnicodeWidthStr;

use super::document::Document;
use super::inline::{is_one_of, normalise, plain_text};
use super::tree::Node;

pub struct Table<'a> {
    pub node: &'a Node,
    /// The normalised name of each column.
    pub headers: Vec<String>,
    pub rows: &'a [Node],
}

impl<'a> Table<'a> {
    pub fn new(node: &'a Node) -> Table<'a> {
        let cells = node.children.first().into_iter().flat_map(|head| &head.children);
        let header = |cell: &Node| match plain_text(&cell.children).as_str() {
            "#" | "№" => "id".to_owned(),
            name => normalise(name),
        };
        Table { node, headers: cells.map(header).collect(), rows: node.children.get(1..).unwrap_or_default() }
    }

    /// The first column with one of these names, as `is_one_of` reads them.
    pub fn column(&self, names: &str) -> Option<usize> {
        self.headers.iter().position(|header| is_one_of(header, names))
    }
}

/// The content of a cell. It is empty if the table has no such column.
pub fn cell(row: &Node, column: Option<usize>) -> &[Node] {
    column.and_then(|column| row.children.get(column)).map_or(&[], |cell| &cell.children)
}

/// A row's cells as they are written.
pub fn raw_cells(document: &Document, row: &Node) -> Vec<String> {
    row.children.iter().map(|cell| document.source(cell).trim().to_owned()).collect()
}

pub fn render_row(cells: &[String]) -> String {
    format!("| {} |\n", cells.join(" | "))
}

/// A table with aligned columns. The first row is the header, and the cells are Markdown already.
pub fn render(rows: &[Vec<String>]) -> String {
    let mut widths = vec![3; rows.first().map_or(0, Vec::len)];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.width().max(*width);
        }
    }
    let mut table = String::new();
    for (index, row) in rows.iter().enumerate() {
        let padded: Vec<String> = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.width())))
            .collect();
        table += &render_row(&padded);
        if index == 0 {
            let dashes: Vec<String> = widths.iter().map(|width| "-".repeat(*width)).collect();
            table += &render_row(&dashes);
        }
    }
    table
}
