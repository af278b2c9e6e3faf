//! Reads what a contract sets for its run: `may_edit`, and the budget in the front matter or under Budget Limits.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use yaml_serde::{Mapping, Value};

use super::limits::{self, LimitKind};
use super::markdown::inline::{normalise, plain_text};
use super::markdown::table::{Table, cell};
use super::markdown::{Document, Kind, Node, Topic, is_one_of};
use super::{LineMeaning, PassOverReason, PassedOver};
use crate::config::values::{parse_amount, parse_whole_number};
use crate::config::{Budget, Globs, yaml};

/// The keys of the front matter that the user sets, and that the runner never writes.
pub const USER_KEYS: [&str; 6] = ["max_iterations", "max_hours", "max_tokens", "max_cost_usd", "max_cost", "may_edit"];

#[derive(Default)]
pub struct Settings {
    pub budget: Budget,
    pub may_edit: Vec<String>,
    /// The front matter's `objective`.
    pub objective: Option<String>,
    pub line_meanings: Vec<LineMeaning>,
    pub passed_over: Vec<PassedOver>,
}

pub fn read(document: &Document) -> Result<Settings> {
    let mut settings = Settings::default();
    let fields = document.fields();
    for (key, value) in parse_front_matter(document)? {
        let Some(key) = key.as_str() else { continue };
        let at = fields.iter().find(|field| field.key == key).map_or(0, |field| field.start);
        settings.read_field(document, at, key, value)?;
    }
    for block in document.blocks(Topic::Budget) {
        for line in budget_section_lines(block) {
            let limits = limits::parse_line(&line.text);
            if limits.is_empty() && (block.kind != Kind::Paragraph || limits::has_a_number(&line.text)) {
                settings.passed_over.push(PassedOver::new(document.line(line.at), PassOverReason::Limit, line.text));
            }
            for limit in limits {
                settings.set_limit(document, line.at, limit.kind.key(), &limit.value)?;
            }
        }
    }
    let mut from_intake = Settings::default();
    for line in document.blocks(Topic::Intake).flat_map(budget_section_lines) {
        for limit in limits::parse_line(&line.text) {
            from_intake.set_limit(document, line.at, limit.kind.key(), &limit.value)?;
        }
    }
    // The lower limit wins, as the user may have lowered one further after intake ran.
    settings.budget = Budget {
        max_iterations: lower(settings.budget.max_iterations, from_intake.budget.max_iterations),
        max_hours: lower(settings.budget.max_hours, from_intake.budget.max_hours),
        max_tokens: lower(settings.budget.max_tokens, from_intake.budget.max_tokens),
        max_cost_usd: lower(settings.budget.max_cost_usd, from_intake.budget.max_cost_usd),
    };
    settings.line_meanings.extend(from_intake.line_meanings);
    Ok(settings)
}

fn lower<T: PartialOrd>(one: Option<T>, other: Option<T>) -> Option<T> {
    match (one, other) {
        (Some(one), Some(other)) => Some(if other < one { other } else { one }),
        (one, other) => one.or(other),
    }
}

impl Settings {
    fn read_field(&mut self, document: &Document, at: usize, written_key: &str, value: Value) -> Result<()> {
        let key = written_key.to_lowercase().replace(['-', ' '], "_");
        let as_yaml = |value: &Value| yaml_serde::to_string(value).unwrap_or_default();
        match (key.as_str(), value) {
            (_, Value::Null) => {}
            ("objective", Value::String(text)) => self.objective = Some(text),
            ("may_edit", value) => {
                let globs = value.as_sequence().cloned().unwrap_or_else(|| vec![value]);
                self.add_may_edit(document, at, &globs)?;
            }
            (key, value) if USER_KEYS.contains(&key) => {
                self.set_limit(document, at, key, &value.as_str().map_or_else(|| as_yaml(&value), str::to_owned))?;
            }
            // Any other key is allowed, unless the user probably expects it to set a limit or give a proof.
            (key, value) => {
                if let Some(meant) = USER_KEYS.iter().find(|known| strsim::damerau_levenshtein(key, known) <= 2) {
                    let cause = format!("unknown key `{written_key}`. Did you mean `{meant}`?");
                    return Err(document.error(at, cause, "correct or remove the key"));
                }
                if looks_like_a_budget(key, &value) {
                    let keys = LimitKind::ALL.map(LimitKind::key).join(", ");
                    let hint = format!("set the budget with these keys, at the top level: {keys}");
                    return Err(document.error(at, format!("`{written_key}` has no effect here"), hint));
                }
                let proof_words =
                    "*verify*|*verification*|*proof*|*proofs*|*command*|*commands*|*checks*|*criteria*|*deadline*";
                if is_one_of(&normalise(key), proof_words) {
                    let text = format!("{written_key}: {}", as_yaml(&value));
                    self.passed_over.push(PassedOver::new(
                        document.line(at),
                        PassOverReason::LabelWithoutCommand,
                        text,
                    ));
                }
            }
        }
        Ok(())
    }

    fn add_may_edit(&mut self, document: &Document, at: usize, globs: &[Value]) -> Result<()> {
        let refuse = |cause: String| document.error(at, cause, "write a list of globs, such as [\"tests/**\"]");
        for glob in globs {
            let glob = glob.as_str().ok_or_else(|| refuse("may_edit is not a list of globs".to_owned()))?;
            Globs::validate(glob).map_err(|error| refuse(format!("may_edit: {error:#}")))?;
            self.may_edit.push(glob.to_owned());
            self.line_meanings.push(LineMeaning::at(document, at, format!("may edit {glob}")));
        }
        Ok(())
    }

    /// Sets the limit that a budget `key` names, unless an earlier line has set it.
    fn set_limit(&mut self, document: &Document, at: usize, key: &str, written: &str) -> Result<()> {
        let written = written.trim();
        let means_unset = "|null|none|default*|unlimited|no limit|n a|tbd|from*|see*|*config*";
        if is_one_of(&normalise(written), means_unset) && !written.starts_with(char::is_numeric) {
            return Ok(());
        }
        let kind = LimitKind::named_in(key).unwrap_or(LimitKind::Cost);
        let value = kind.parse_quantity(written).map(|value| value.to_string()).unwrap_or_default();
        let mut limit = Budget::default();
        match kind {
            LimitKind::Iterations => limit.max_iterations = parse_whole_number(&value),
            LimitKind::Hours => limit.max_hours = parse_amount(&value),
            LimitKind::Tokens => limit.max_tokens = parse_whole_number(&value),
            LimitKind::Cost => limit.max_cost_usd = parse_amount(&value),
        }
        if limit == Budget::default() {
            let cause = format!("cannot read `{}` as {key}", crate::text::one_line(written, 60));
            return Err(document.error(at, cause, "write a plain number of 0 or more, or null"));
        }
        let differs_from_earlier = self.budget.or(limit) != limit.or(self.budget);
        let remark = if differs_from_earlier { " (overridden above)" } else { "" };
        self.budget = self.budget.or(limit);
        self.line_meanings.push(LineMeaning::at(document, at, format!("budget {key}: {value}{remark}")));
        Ok(())
    }
}

/// Whether a key, or any key nested in its value, is named like a limit: `timeout`, `maxTurns`, `stop_after`.
fn looks_like_a_budget(key: &str, value: &Value) -> bool {
    static BUDGET: LazyLock<Regex> = LazyLock::new(|| {
        let units =
            "iter|hour|minute|time|duration|token|cost|usd|dollar|spend|turn|step|loop|cycle|attempt|retries|runtime";
        let whole = "^(limits?|iterations|hours|tokens|cost)$";
        Regex::new(&format!(
            "budget|timeout|^stop_?(after|at)|(max|limit).*({units})|({units}).*(max|limit|_cap)|{whole}"
        ))
        .expect("the pattern is valid")
    });
    let has_budget_key =
        |(key, value): (&Value, &Value)| looks_like_a_budget(&key.as_str().unwrap_or_default().to_lowercase(), value);
    (!value.is_null() && BUDGET.is_match(key))
        || value.as_mapping().is_some_and(|inner| inner.iter().any(has_budget_key))
}

pub fn parse_front_matter(document: &Document) -> Result<Mapping> {
    let Some(range) = document.front_matter.clone() else { return Ok(Mapping::new()) };
    // Blank lines stand in for whatever is left out, so that errors have the file's line numbers.
    let text = "\n".repeat(document.line(range.start.saturating_sub(1))) + document.slice(range);
    yaml::parse(&text, &document.path).or_else(|_| {
        // goal-mode writes free text in these fields without quotes, which may not be valid YAML.
        let free_text_keys = ["title:", "blocker:", "active_step:", "last_evaluation:"];
        let is_free_text = |line: &str| free_text_keys.iter().any(|key| line.starts_with(key));
        let lines: Vec<&str> = text.lines().map(|line| if is_free_text(line) { "" } else { line }).collect();
        yaml::parse(&lines.join("\n"), &document.path)
    })
}

struct TextLine {
    /// Its offset in the document.
    at: usize,
    text: String,
}

/// The lines of a list or a paragraph, or the rows of a table as `name: value`.
fn budget_section_lines(block: &Node) -> Vec<TextLine> {
    let row_as_line = |row: &Node| TextLine {
        at: row.range.start,
        text: format!("{}: {}", plain_text(cell(row, Some(0))), plain_text(cell(row, Some(1)))),
    };
    match block.kind {
        Kind::List => block.items().flat_map(|item| paragraph_lines(item.head)).collect(),
        Kind::Paragraph => paragraph_lines(&block.children),
        Kind::Table => Table::new(block).rows.iter().map(row_as_line).collect(),
        _ => Vec::new(),
    }
}

/// Leaves out a line whose value is a placeholder in italics, such as "Max cost: _from the config_".
fn paragraph_lines(nodes: &[Node]) -> Vec<TextLine> {
    let mut lines = Vec::new();
    for line in nodes.split(|node| node.kind == Kind::Break) {
        let (Some(first), Some(last)) = (line.first(), line.last()) else { continue };
        let is_placeholder =
            line.len() <= 2 && last.kind == Kind::Emphasis && !plain_text(&last.children).starts_with(char::is_numeric);
        if !is_placeholder {
            lines.push(TextLine { at: first.range.start, text: plain_text(line) });
        }
    }
    lines
}
