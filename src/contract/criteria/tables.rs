//! Tables whose rows are criteria, or give commands for criteria listed elsewhere.

use anyhow::Result;

use super::{Reader, commands, ids, shell};
use crate::contract::markdown::inline::{self, Form, Piece};
use crate::contract::markdown::table::{Table, cell};
use crate::contract::markdown::{Kind, Node, Topic, is_one_of};

struct Columns {
    id: Option<usize>,
    text: Option<usize>,
    command: Option<usize>,
    /// Such as "Lint command" beside "Test command".
    further_commands: Vec<usize>,
    /// The columns after the command that may hold its condition under a name of their own.
    unnamed: Vec<usize>,
    expected: Option<usize>,
    /// The expected column holds bare exit codes.
    expects_exit: bool,
}

const CRITERION: &str = "criterion*|criteria*|*criterion|*criteria|critere*|criteres*|requirement*|exigence|outcome";

impl Columns {
    fn of(table: &Table) -> Columns {
        let id = table.column("id|no|n|nr|num|ref|ac|criterion id");
        let command = table.column("*command*|*commands*|cmd|*commande*|*commandes*").or_else(|| {
            let names = [
                "proof|preuve|verify*|verification|verified by|how to verify|how verified|verification method",
                "evidence|check|test|validation",
            ];
            names.iter().find_map(|names| table.column(names))
        });
        let exit = table.column("*exit code|expected exit|exit");
        let expected = table.column(
            "expect*|expected*|expectation|*attendu|*attendue|pass*|passes*|success condition|threshold|target|seuil",
        );
        let after_command = |names: &'static str, but: &'static str| {
            let fits = move |header: &str| (names.is_empty() || is_one_of(header, names)) && !is_one_of(header, but);
            let columns = table.headers.iter().enumerate().skip(command.map_or(usize::MAX, |column| column + 1));
            columns.filter(move |(_, header)| fits(header)).map(|(column, _)| column)
        };
        let named = "condition|required result|required output|required outcome|success when|must*|should*|want*";
        let expected = expected.or_else(|| after_command(named, "").next()).or(exit);
        let checks = "test command|lint command|build command|check command|typecheck command|verification command";
        let further_commands = after_command(checks, "").collect();
        let is_history = "result|results|actual*|current*|last*|baseline*|observed*|before|today|now|status|state|\
                          evidence*|note|notes|comment|comments";
        let unnamed = after_command("", is_history).collect();
        let is_free = |column: &usize| ![id, command, expected].contains(&Some(*column));
        let status = table.column("status|done|state|statut|result|");
        let first_free = (0..table.headers.len()).filter(|column| Some(*column) != status).find(is_free);
        let first_free = first_free.filter(|column| id.is_none() || command.is_none_or(|command| *column < command));
        let text = table.column(CRITERION).filter(is_free).or(first_free);
        Columns {
            id,
            text,
            command,
            further_commands,
            unnamed,
            expected,
            expects_exit: exit.is_some() && exit == expected,
        }
    }
}

impl<'a> Reader<'a> {
    pub(super) fn table(&mut self, node: &'a Node, topic: Topic) -> Result<()> {
        let table = Table::new(node);
        let columns = Columns::of(&table);
        let speaks_for_itself = table.column(CRITERION).is_some() && columns.command.is_some();
        match topic {
            Topic::Criteria | Topic::Evidence => {}
            Topic::Other | Topic::Objective if speaks_for_itself => {}
            _ => return Ok(()),
        }
        if columns.command.is_none() {
            self.note(node.range.start, "a table with no command column: nothing in it is run");
        }
        let listed_before = self.criteria.len();
        for row in table.rows {
            let at = row.range.start;
            let mut proofs = self.cell_proofs(row, columns.command, &columns)?;
            for column in &columns.further_commands {
                proofs.extend(self.cell_proofs(row, Some(*column), &columns)?);
            }
            let written = inline::plain(cell(row, columns.text));
            let id_cell = inline::plain(cell(row, columns.id));
            let (id, text) = match ids::split(&written, false) {
                _ if !id_cell.is_empty() => (id_cell.trim_matches(['`', '.', ':']), written.as_str()),
                _ if ids::list(&written).is_some() => (written.as_str(), ""),
                Some((id, text)) => (id, text),
                None if let Some(parts) = written.split_once(':').filter(|(list, _)| ids::list(list).is_some()) => {
                    parts
                }
                None => ("", written.as_str()),
            };
            let is_listed = ids::find(&self.criteria, id).is_some_and(|index| index < listed_before && ids::is_id(id));
            let is_blank =
                text.is_empty() || proofs.is_empty() && inline::is_all(&Kind::Emphasis, cell(row, columns.text));
            if inline::is_all(&Kind::Struck, cell(row, columns.text)) {
                self.note(at, "struck out: not a criterion");
            } else if !is_blank
                && !is_listed
                && (topic == Topic::Criteria || topic != Topic::Evidence && listed_before == 0)
            {
                let id = Some(id).filter(|id| id.parse::<u32>().is_err() && !id.contains([' ', ',']));
                let index = self.add_criterion(id.unwrap_or_default(), text, at, None)?;
                self.attach(Some(index), proofs);
            } else if !proofs.is_empty() {
                self.references.push(super::Reference { id: id.to_owned(), text: text.to_owned(), proofs, at });
            }
        }
        Ok(())
    }

    fn cell_proofs(
        &mut self,
        row: &Node,
        command: Option<usize>,
        columns: &Columns,
    ) -> Result<Vec<crate::contract::Proof>> {
        let document = self.document;
        let at = row.range.start;
        let mut pieces = commands::in_force(cell(row, command));
        let stated = || {
            let mut cells = columns.unnamed.iter().map(|column| inline::pieces(cell(row, Some(*column))));
            cells.find_map(|pieces| commands::stated_condition(&pieces)).unwrap_or_default()
        };
        let mut expected = match columns.expected {
            Some(column) if command == columns.command || Some(column) > command => {
                inline::pieces(cell(row, Some(column)))
            }
            Some(_) => Vec::new(),
            None => stated(),
        };
        let is_cut = |column: Option<usize>| {
            let raw = column
                .and_then(|column| row.children.get(column))
                .map_or("", |cell| document.slice(cell.range.clone()));
            raw.contains('`')
                && !raw.contains("\\`")
                && inline::pieces(cell(row, column))
                    .iter()
                    .any(|piece| piece.form == Form::Words && piece.text.contains('`'))
        };
        if is_cut(command) || is_cut(columns.expected) || is_cut(columns.text) && command.is_some() {
            return Err(
                document.error(at, "a backtick is not closed within its cell. In a table, write a pipe as `\\|`")
            );
        }
        for piece in pieces.iter_mut().filter(|piece| piece.form == Form::Code) {
            piece.text = shell::restore_alternation(&piece.text);
        }
        let written = inline::join(&pieces);
        if written.starts_with("verify.") && !written.contains(' ') {
            pieces = vec![Piece { form: Form::Code, text: written.clone(), at }];
        }
        if columns.expects_exit && inline::join(&expected).trim_matches('`').parse::<i32>().is_ok() {
            expected.insert(0, Piece { form: Form::Words, text: "exit ".to_owned(), at });
        }

        let proofs = commands::read(document, &pieces, &expected)?;
        if proofs.is_empty() && written.contains(char::is_alphanumeric) {
            self.note(
                at,
                &format!(
                    "\"{}\" is a note: a command is in backticks, first in its cell, and not a bare file name",
                    crate::text::clip(&written, 60)
                ),
            );
        }
        Ok(proofs)
    }
}
