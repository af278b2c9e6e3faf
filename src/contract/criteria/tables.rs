//! Tables whose rows are criteria, or give commands for criteria listed elsewhere.

use anyhow::Result;

use super::blocks::{Scope, named};
use super::commands::{self, Owner};
use super::known::Kind as CommandKind;
use super::{Reader, ids, labels, shell};
use crate::contract::Reason;
use crate::contract::markdown::inline::{self, Form, Piece};
use crate::contract::markdown::table::{Table, cell};
use crate::contract::markdown::{Kind, Node, Topic, is_one_of};

const CRITERION: &str = "criterion*|criteria*|*criterion|*criteria|critere*|criteres*|requirement*|outcome";
/// Such a column records the past, and so sets no condition.
const HISTORY: &str = "result|results|actual*|current*|last*|baseline*";
const STATUS: &str = "status|done|state|evidence*|";

struct Columns {
    id: Option<usize>,
    text: Option<usize>,
    /// Perhaps several, such as "Test command" and "Lint command".
    commands: Vec<usize>,
    expected: Option<usize>,
    /// The columns after the first command that are none of these.
    others: Vec<usize>,
}

impl Columns {
    fn of(table: &Table) -> Columns {
        let id = table.column("id|no|n|ref|ac|criterion id");
        let names = [
            "*command*|*commands*|cmd",
            "proof|verify*|verification*|verified by|how to verify",
            "evidence|check|test",
        ];
        let command = names.iter().find_map(|names| table.column(names));
        let expected =
            table.column("expect*|expected*|expectation|pass*|passes*|condition|threshold|target|*exit code|exit");
        let is_free = |column: &usize| ![id, command, expected].contains(&Some(*column));
        let named = |column: &usize, names: &str| is_one_of(&table.headers[*column], names);
        let all = || (0..table.headers.len()).filter(is_free).filter(|column| !named(column, STATUS));
        let before_command = |column: &usize| id.is_none() || command.is_none_or(|command| *column < command);
        let text =
            table.column(CRITERION).filter(is_free).or(all().find(|it| !named(it, HISTORY)).filter(before_command));
        let after = all().filter(|column| command.is_some_and(|command| *column > command) && Some(*column) != text);
        let (further, others): (Vec<usize>, _) =
            after.partition(|it| named(it, "test command|lint command|build command"));
        Columns { id, text, commands: command.into_iter().chain(further).collect(), expected, others }
    }
}

impl Reader<'_> {
    pub(super) fn table(&mut self, node: &Node, scope: &Scope) -> Result<()> {
        let table = Table::new(node);
        let columns = Columns::of(&table);
        let speaks_for_itself = table.column(CRITERION).is_some() && !columns.commands.is_empty();
        let states_criteria = match scope.topic {
            Topic::MasterPlan | Topic::Budget => return Ok(()),
            Topic::Criteria => scope.owner == Owner::Nobody,
            Topic::Evidence if !columns.commands.is_empty() => false,
            Topic::Other | Topic::Objective if speaks_for_itself => self.found.criteria.is_empty(),
            _ => {
                table.rows.iter().for_each(|row| self.unread_row(row, scope));
                return Ok(());
            }
        };
        let listed = self.found.criteria.len();
        let first_command = self.commands.len();
        for row in table.rows {
            self.change_subject();
            let text_cell = cell(row, columns.text);
            let id_cell = inline::plain(cell(row, columns.id));
            let id_cell = id_cell.trim_matches(['`', '.', ':']);
            let mut owner = named(&inline::plain(text_cell));
            let Owner::Named { ids: id, text } = &mut owner else { continue };
            // Beside words of its own, a number only counts the table's rows.
            if !id_cell.is_empty() && (id_cell.parse::<u32>().is_err() || text_cell.is_empty()) {
                *id = id_cell.to_owned();
                *text = inline::plain(text_cell);
            }
            if inline::is_all(&Kind::Struck, text_cell) {
                self.struck.push(id.clone());
                self.note(row.range.start, "struck out: it does not count");
                continue;
            }
            let is_listed = ids::is_id(id) && ids::find(&self.found.criteria, id).is_some_and(|index| index < listed);
            let is_placeholder =
                inline::is_all(&Kind::Emphasis, text_cell) && !inline::plain(&row.children).contains('`');
            if states_criteria && !is_listed && !text.is_empty() && !is_placeholder {
                let id = if id.contains([' ', ',']) || id.parse::<u32>().is_ok() { "" } else { id.as_str() };
                // With no command to hold it to, the target is for the verifier.
                let target = inline::plain(cell(row, columns.expected));
                if !target.is_empty()
                    && !columns.commands.iter().any(|it| inline::plain(cell(row, Some(*it))).contains(['`', '.']))
                {
                    *text += &format!(": {target}");
                }
                owner = self.add_criterion(id, text, row.range.start, None)?;
            } else if matches!(scope.owner, Owner::Criterion(_)) && id.is_empty() {
                owner = scope.owner.clone();
            }
            if columns.commands.is_empty() {
                self.unread_row(row, scope);
            }
            let scope = Scope { owner, topic: Topic::Evidence, ..scope.clone() };
            if columns.expected.is_none() && !scope.lead_in.is_empty() {
                self.said.push(scope.lead_in.clone());
            }
            for column in &columns.commands {
                self.command_cell(&table, row, *column, &columns, &scope)?;
            }
        }
        self.open = if columns.expected.is_none() { first_command..self.commands.len() } else { 0..0 };
        Ok(())
    }

    fn unread_row(&mut self, row: &Node, scope: &Scope) {
        self.change_subject();
        // Each cell is as a line after a label.
        let cells =
            row.children.iter().flat_map(|cell| inline::pieces(&cell.children).into_iter().chain([Piece::words(": ")]));
        let mut pieces: Vec<Piece> = cells.collect();
        pieces.pop();
        pieces.iter_mut().take(1).for_each(|first| first.at = row.range.start);
        self.prose(&pieces, &Scope { owner: Owner::Nobody, ..scope.clone() });
    }

    fn command_cell(
        &mut self,
        table: &Table,
        row: &Node,
        column: usize,
        columns: &Columns,
        scope: &Scope,
    ) -> Result<()> {
        let at = row.range.start;
        let is_cut = |column: &Option<usize>| {
            let raw = column
                .and_then(|column| row.children.get(column))
                .map_or("", |cell| self.document.slice(cell.range.clone()));
            let has_stray = |piece: &Piece| piece.form == Form::Words && piece.text.contains('`');
            !raw.contains("\\`") && inline::pieces(cell(row, *column)).iter().any(has_stray)
        };
        if [Some(column), columns.expected, columns.text].iter().any(is_cut) {
            return Err(self
                .document
                .error(at, "a backtick is not closed within its cell. In a table, write a pipe as `\\|`"));
        }
        let mut pieces = labels::in_force(cell(row, Some(column)));
        for piece in &mut pieces {
            if piece.form == Form::Words && piece.text.starts_with("verify.") && !piece.text.contains(' ') {
                piece.form = Form::Code;
            } else if piece.form == Form::Code {
                piece.text = shell::restore_alternation(&piece.text);
            }
        }
        let parts = labels::split(&pieces);
        self.open = 0..0;
        // With neither a criterion nor a condition, a row is no more a proof than a line of a block is.
        let is_bare = matches!(&scope.owner, Owner::Named { ids, .. } if ids.is_empty())
            && table.column(CRITERION).is_none()
            && cell(row, columns.expected).is_empty();
        let allowed = if is_bare { CommandKind::Check } else { CommandKind::Unknown };
        match parts[0].commands() {
            Some(commands) => self.commands_in(commands, scope, allowed)?,
            None if inline::is_all(&Kind::Emphasis, cell(row, Some(column))) => {}
            None if parts[0].text().contains(char::is_alphanumeric) => {
                self.pass_over(at, Reason::Label, parts[0].text())
            }
            None => {}
        }
        self.labelled(&parts[1..], scope)?;
        if let Some(expected) = columns.expected.filter(|it| *it > column || column == columns.commands[0]) {
            let mut words = inline::pieces(cell(row, Some(expected)));
            if is_one_of(&table.headers[expected], "*exit*")
                && inline::join(&words).trim_matches('`').parse::<i32>().is_ok()
            {
                words.insert(0, Piece::words("exit "));
            }
            self.add_condition(&words);
            let is_number = inline::join(&words).trim_matches(['`', '%']).parse::<f64>().is_ok_and(|it| it != 0.0);
            // A threshold does not say from which side it is to be met.
            if is_number && is_one_of(&table.headers[expected], "threshold|target") {
                self.leave_unresolved(Reason::Words);
            }
        }
        if commands::speaks_of_output(&table.headers[column]) {
            self.add_nearby(&table.headers[column]);
        }
        for (index, header) in table.headers.iter().enumerate().filter(|(_, it)| commands::names_a_folder(it)) {
            let folder = inline::plain(cell(row, Some(index)));
            if index != column && folder.contains(char::is_alphanumeric) && !folder.contains("root") {
                self.add_nearby(&format!("{header}: {folder}"));
                self.leave_unresolved(Reason::Folder);
            }
        }
        // Markdown drops the cells that have no header.
        let cells_end = row.children.last().map_or(at, |last| last.range.end);
        let extra = self
            .document
            .slice(cells_end..self.document.whole_lines(at..at + 1).end)
            .trim_matches(['|', ' ', '\r', '\n']);
        if extra.contains(char::is_alphanumeric) {
            self.prose(&[Piece { at, end: at, ..Piece::words(extra) }], scope);
        }
        for other in &columns.others {
            let words = inline::pieces(cell(row, Some(*other)));
            match inline::join(&words) {
                text if !text.contains(char::is_alphanumeric) => {}
                text if is_one_of(&table.headers[*other], HISTORY) => self.add_nearby(&text),
                _ => self.prose(&words, scope),
            }
        }
        Ok(())
    }
}
