//! Reads tables whose rows are criteria, or give the commands for criteria that are listed elsewhere.

use anyhow::Result;

use super::collector::Collector;
use super::command::{self, Allowed};
use super::lines;
use super::scope::{Owner, Reference, Scope};
use crate::contract::markdown::inline::{self, Form, Piece, plain_text};
use crate::contract::markdown::table::{Table, cell};
use crate::contract::markdown::{Document, Node, Topic, is_one_of};
use crate::contract::{PassOverReason, id_syntax, labels};
use crate::shell;

const CRITERION_HEADERS: &str = "criterion*|criteria*|*criterion|*criteria|critere*|criteres*|requirement*|outcome";
/// The clearest names come first.
const COMMAND_HEADERS: [&str; 3] =
    ["*command*|*commands*|cmd", "proof|verify*|verification*|verified by|how to verify", "evidence|check|test"];
const FURTHER_COMMAND_HEADERS: &str = "test command|lint command|build command";
const EXPECTED_HEADERS: &str = "expect*|expected*|expectation|pass*|passes*|condition|threshold|target|*exit code|exit";
/// Such a column records past results, and so sets no condition.
const HISTORY_HEADERS: &str = "result|results|actual*|current*|last*|baseline*";
const IGNORED_HEADERS: &str = "status|done|state|evidence*|";

/// A table, with the role of each of its columns.
struct CriteriaTable<'a> {
    table: Table<'a>,
    id: Option<usize>,
    text: Option<usize>,
    /// There may be several, such as "Test command" and "Lint command".
    commands: Vec<usize>,
    expected: Option<usize>,
    /// The columns after the first command that have no other role.
    remarks: Vec<usize>,
}

pub fn read(collector: &mut Collector, node: &Node, scope: &Scope) -> Result<()> {
    let table = CriteriaTable::new(node);
    let has_commands = !table.commands.is_empty();
    let states_criteria = match scope.topic {
        Topic::MasterPlan | Topic::Budget => return Ok(()),
        Topic::Criteria => scope.owner == Owner::Nobody,
        Topic::Evidence if has_commands => false,
        Topic::Other | Topic::Objective if has_commands && table.has_criterion_header() => {
            collector.found.criteria.is_empty()
        }
        _ => {
            for row in table.table.rows {
                read_row_as_prose(collector, row, scope);
            }
            return Ok(());
        }
    };
    let listed_count = collector.found.criteria.len();
    let first_command = collector.command_count();
    for row in table.table.rows {
        collector.start_new_subject();
        let text_cell = cell(row, table.text);
        let reference = table.reference(row);
        if inline::is_struck_out(text_cell) {
            collector.strike_out(reference.ids, row.range.start);
            continue;
        }
        let is_listed_above = id_syntax::is_id(&reference.ids)
            && id_syntax::find(&collector.found.criteria, &reference.ids).is_some_and(|index| index < listed_count);
        let is_placeholder = inline::is_italic(text_cell) && !plain_text(&row.children).contains('`');
        let owner = if states_criteria && !is_listed_above && !reference.text.is_empty() && !is_placeholder {
            table.add_criterion(collector, row, reference)?
        } else if scope.owner.is_criterion() && reference.ids.is_empty() {
            scope.owner.clone()
        } else {
            Owner::Named(reference)
        };
        if !has_commands {
            read_row_as_prose(collector, row, scope);
        }
        if table.expected.is_none() && !scope.lead_in.is_empty() {
            collector.preceding_lines.push(scope.lead_in.clone());
        }
        let row_scope = Scope { owner, topic: Topic::Evidence, ..scope.clone() };
        for column in &table.commands {
            table.read_command_cell(collector, row, *column, &row_scope)?;
            table.read_expected_cell(collector, row, *column);
            table.read_other_cells(collector, row, *column, &row_scope);
        }
    }
    // Without an Expected column, a sentence below the table may be the condition of all its commands.
    if table.expected.is_none() {
        collector.make_current_since(first_command);
    } else {
        collector.clear_current_commands();
    }
    Ok(())
}

impl<'a> CriteriaTable<'a> {
    fn new(node: &'a Node) -> CriteriaTable<'a> {
        let table = Table::new(node);
        let id = table.column("id|no|n|ref|ac|criterion id");
        let command = COMMAND_HEADERS.iter().find_map(|names| table.column(names));
        let expected = table.column(EXPECTED_HEADERS);
        let has_no_role = |column: &usize| ![id, command, expected].contains(&Some(*column));
        let is_named = |column: usize, names: &str| is_one_of(&table.headers[column], names);
        let others: Vec<usize> = (0..table.headers.len())
            .filter(|column| has_no_role(column) && !is_named(*column, IGNORED_HEADERS))
            .collect();

        let first_other = others.iter().copied().find(|column| !is_named(*column, HISTORY_HEADERS));
        let may_be_text = |column: &usize| id.is_none() || command.is_none_or(|command| *column < command);
        let text = table.column(CRITERION_HEADERS).filter(has_no_role).or(first_other.filter(may_be_text));

        let mut commands = Vec::from_iter(command);
        let mut remarks = Vec::new();
        for column in others {
            if command.is_none_or(|command| column < command) || Some(column) == text {
                continue;
            }
            if is_named(column, FURTHER_COMMAND_HEADERS) {
                commands.push(column);
            } else {
                remarks.push(column);
            }
        }
        CriteriaTable { table, id, text, commands, expected, remarks }
    }

    fn has_criterion_header(&self) -> bool {
        self.table.column(CRITERION_HEADERS).is_some()
    }

    /// The criteria that a row is about.
    fn reference(&self, row: &Node) -> Reference {
        let text_cell = cell(row, self.text);
        let id = plain_text(cell(row, self.id));
        let id = id.trim_matches(['`', '.', ':']);
        // In a row that has a text, a bare number only counts the rows.
        let is_row_number = id.parse::<u32>().is_ok() && !text_cell.is_empty();
        if id.is_empty() || is_row_number {
            Reference::parse(&plain_text(text_cell))
        } else {
            Reference { ids: id.to_owned(), text: plain_text(text_cell) }
        }
    }

    fn add_criterion(&self, collector: &mut Collector, row: &Node, reference: Reference) -> Result<Owner> {
        let Reference { ids, mut text } = reference;
        let id = if ids.contains([' ', ',']) || ids.parse::<u32>().is_ok() { "" } else { ids.as_str() };
        // In a row without a command, the target becomes part of the text, so that the verifier judges it.
        let target = plain_text(cell(row, self.expected));
        let has_command = self.commands.iter().any(|column| plain_text(cell(row, Some(*column))).contains(['`', '.']));
        if !target.is_empty() && !has_command {
            text += &format!(": {target}");
        }
        collector.add_criterion(id, &text, row.range.start, None).map(Owner::Criterion)
    }

    fn read_command_cell(&self, collector: &mut Collector, row: &Node, column: usize, scope: &Scope) -> Result<()> {
        let document = collector.document;
        let at = row.range.start;
        if [Some(column), self.expected, self.text].iter().any(|column| has_open_backtick(document, row, *column)) {
            let cause = "a backtick is not closed within its cell";
            return Err(document.error(at, cause, "in a table, write a pipe as `\\|`"));
        }
        let command_cell = cell(row, Some(column));
        let mut pieces = labels::pieces_not_struck_out(command_cell);
        for piece in &mut pieces {
            if piece.form == Form::Words && piece.text.starts_with("verify.") && !piece.text.contains(' ') {
                piece.form = Form::Code;
            } else if piece.form == Form::Code {
                piece.text = restore_grep_alternation(&piece.text);
            }
        }
        let parts = labels::split(&pieces);
        collector.clear_current_commands();
        // A row with neither a criterion nor a condition does not say that its command is a proof.
        let is_bare =
            scope.owner.is_named_without_id() && !self.has_criterion_header() && cell(row, self.expected).is_empty();
        let allowed = if is_bare { Allowed::KnownChecks } else { Allowed::AnyCommand };
        if let Some(commands) = parts[0].commands() {
            lines::read_commands(collector, commands, scope, allowed)?;
        } else if !inline::is_italic(command_cell) && parts[0].text().contains(char::is_alphanumeric) {
            collector.pass_over(at, PassOverReason::LabelWithoutCommand, parts[0].text());
        }
        lines::read_labelled(collector, &parts[1..], scope)
    }

    /// The Expected column applies to the first command column, and to any other on its left.
    fn read_expected_cell(&self, collector: &mut Collector, row: &Node, command_column: usize) {
        let Some(expected) = self.expected else { return };
        if expected <= command_column && command_column != self.commands[0] {
            return;
        }
        let header = &self.table.headers[expected];
        let mut words = inline::pieces(cell(row, Some(expected)));
        if is_one_of(header, "*exit*") && inline::join(&words).trim_matches('`').parse::<i32>().is_ok() {
            words.insert(0, Piece::words("exit "));
        }
        collector.add_condition(&words);
        // A bare number under "Threshold" does not say whether it is an upper or a lower bound.
        let number = inline::join(&words).trim_matches(['`', '%']).parse::<f64>();
        if number.is_ok_and(|number| number != 0.0) && is_one_of(header, "threshold|target") {
            collector.leave_unresolved(PassOverReason::UnknownCondition);
        }
    }

    /// Reads whatever else in the row or the header may bear on the command.
    fn read_other_cells(&self, collector: &mut Collector, row: &Node, command_column: usize, scope: &Scope) {
        let document = collector.document;
        let headers = &self.table.headers;
        if command::speaks_of_output(&headers[command_column]) {
            collector.add_nearby(&headers[command_column]);
        }
        for (column, header) in headers.iter().enumerate().filter(|(_, header)| command::names_a_folder(header)) {
            let folder = plain_text(cell(row, Some(column)));
            if column != command_column && folder.contains(char::is_alphanumeric) && !folder.contains("root") {
                collector.add_nearby(&format!("{header}: {folder}"));
                collector.leave_unresolved(PassOverReason::NamesFolder);
            }
        }
        // Markdown drops the cells that have no header, so they are taken from the source.
        let at = row.range.start;
        let cells_end = row.children.last().map_or(at, |last| last.range.end);
        let extra =
            document.slice(cells_end..document.whole_lines(at..at + 1).end).trim_matches(['|', ' ', '\r', '\n']);
        if extra.contains(char::is_alphanumeric) {
            lines::read_prose(collector, &[Piece { at, end: at, ..Piece::words(extra) }], scope);
        }
        for column in &self.remarks {
            let words = inline::pieces(cell(row, Some(*column)));
            let text = inline::join(&words);
            if !text.contains(char::is_alphanumeric) {
                continue;
            }
            if is_one_of(&headers[*column], HISTORY_HEADERS) {
                collector.add_nearby(&text);
            } else {
                lines::read_prose(collector, &words, scope);
            }
        }
    }
}

/// Reads a row as one line, with a colon between its cells.
fn read_row_as_prose(collector: &mut Collector, row: &Node, scope: &Scope) {
    collector.start_new_subject();
    let cells: Vec<Vec<Piece>> = row.children.iter().map(|cell| inline::pieces(&cell.children)).collect();
    let mut pieces = cells.join(&Piece::words(": "));
    if let Some(first) = pieces.first_mut() {
        first.at = row.range.start;
    }
    lines::read_prose(collector, &pieces, &Scope { owner: Owner::Nobody, ..scope.clone() });
}

/// An unescaped `|` ends a cell even inside a code span, which leaves the span's backtick as text.
fn has_open_backtick(document: &Document, row: &Node, column: Option<usize>) -> bool {
    let Some(cell) = column.and_then(|column| row.children.get(column)) else { return false };
    let has_backtick = |piece: &Piece| piece.form == Form::Words && piece.text.contains('`');
    !document.source(cell).contains("\\`") && inline::pieces(&cell.children).iter().any(has_backtick)
}

/// A table turns `\|` into `|`. This puts the backslash back in the pattern of a plain `grep`, where `a|b` would find
/// nothing and so pass as empty.
fn restore_grep_alternation(command: &str) -> String {
    let statements = shell::parse(command).unwrap_or_default();
    let other_syntaxes = [('E', "--extended-regexp"), ('P', "--perl-regexp"), ('F', "--fixed-strings")];
    let mut bars = Vec::new();
    for stage in shell::stages(&statements) {
        let is_plain_grep = stage.argv().iter().any(|word| word == "grep")
            && !other_syntaxes.iter().any(|(short, long)| stage.has_option(*short, long));
        if !is_plain_grep {
            continue;
        }
        for word in stage.words.iter().filter(|word| !word.parts.contains(&shell::WordPart::Unknown)) {
            bars.extend(word.range.clone().filter(|at| command.as_bytes().get(*at) == Some(&b'|')));
        }
    }
    let mut restored = String::new();
    for (at, c) in command.char_indices() {
        if bars.contains(&at) && !restored.ends_with(['\\', ' ']) {
            restored.push('\\');
        }
        restored.push(c);
    }
    restored
}
