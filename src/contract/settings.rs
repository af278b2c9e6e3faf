//! What a contract sets for its run: budgets and `may_edit`, in the front matter or the Budget Limits section.

use anyhow::Result;
use yaml_serde::{Mapping, Value};

use super::Reading;
use super::markdown::inline::{self, fold};
use super::markdown::table::{Table, cell};
use super::markdown::{Document, Kind, Node, Topic, is_one_of};
use crate::config::values::{amount, whole};
use crate::config::{Budget, Globs, yaml};

/// The front matter's keys that a person owns.
pub const KEYS: [&str; 6] = ["max_iterations", "max_hours", "max_tokens", "max_cost_usd", "max_cost", "may_edit"];

#[derive(Default)]
pub struct Settings {
    pub budget: Budget,
    pub may_edit: Vec<String>,
    pub objective: Option<String>,
    pub readings: Vec<Reading>,
}

pub fn read(document: &Document) -> Result<Settings> {
    let mut settings = Settings::default();
    let fields = document.fields();
    for (key, value) in front_matter(document)? {
        let Some(written) = key.as_str() else { continue };
        let at = fields.iter().find(|field| field.key == written).map_or(0, |field| field.start);
        let key = written.to_lowercase().replace(['-', ' '], "_");
        let refuse = |why: String| document.error(at, why);
        match (key.as_str(), value) {
            (_, Value::Null) => {}
            ("objective", Value::String(text)) => settings.objective = Some(text),
            ("may_edit", value) => {
                let globs = value.as_sequence().cloned().unwrap_or_else(|| vec![value]);
                for glob in &globs {
                    let glob = glob
                        .as_str()
                        .ok_or_else(|| refuse("may_edit is a list of globs, such as [\"tests/**\"]".to_owned()))?;
                    Globs::check(glob).map_err(|error| refuse(format!("may_edit: {error:#}")))?;
                    settings.may_edit.push(glob.to_owned());
                    settings.note(document, at, format!("may edit {glob}"));
                }
            }
            (key, value) if KEYS.contains(&key) => {
                let value =
                    value.as_str().map_or_else(|| yaml_serde::to_string(&value).unwrap_or_default(), str::to_owned);
                settings.set_budget(document, at, key, &value)?;
            }
            // Other keys are the person's own, but a budget that is one letter off would silently not hold.
            (key, _) => {
                if let Some(meant) = KEYS.iter().find(|known| strsim::damerau_levenshtein(key, known) <= 2) {
                    return Err(refuse(format!("unknown key `{written}`. Did you mean `{meant}`?")));
                }
            }
        }
    }
    for block in document.blocks(Topic::Budget) {
        for (at, line) in budget_lines(block) {
            let Some((name, value)) = line.split_once([':', '=']) else {
                for (key, value) in limits_in_words(&line) {
                    settings.set_budget(document, at, key, &value)?;
                }
                continue;
            };
            let names = [
                ("max_iterations", "*iterations*|*iteration*"),
                ("max_hours", "*hours*|*heures*|max time|time|time limit|max duration"),
                ("max_tokens", "*tokens*"),
                ("max_cost_usd", "*cost*|*cout*|*spend*|*usd*"),
            ];
            let name = fold(name);
            if let Some((key, _)) = names
                .iter()
                .find(|(_, names)| is_one_of(&name, names) && !is_one_of(&name, "*per*|*hint*|*used*|*spent*"))
            {
                settings.set_budget(document, at, key, value)?;
            }
        }
    }
    Ok(settings)
}

/// "Max 5 iterations", "Stop after 2 hours or $10".
fn limits_in_words(line: &str) -> Vec<(&'static str, String)> {
    let known = "max|maximum|at|most|up|to|no|more|than|stop|after|or|and|of|in|total|k|m|iteration|iterations|hour|\
                 hours|minutes|tokens";
    // Any other word may make it a rule about something else, such as "3 iterations that change nothing".
    if !fold(line).split(' ').all(|word| word.starts_with(|c: char| c.is_ascii_digit()) || is_one_of(word, known)) {
        return Vec::new();
    }
    let words: Vec<&str> = line.split(' ').map(|word| word.trim_end_matches(['.', ',', ';'])).chain([""]).collect();
    let limit = |[number, unit]: &[&str; 2]| {
        let key = match unit.to_lowercase().trim_end_matches('s') {
            _ if number.starts_with('$') => return Some(("max_cost_usd", (*number).to_owned())),
            "iteration" => return Some(("max_iterations", (*number).to_owned())),
            "hour" | "minute" => "max_hours",
            "token" => "max_tokens",
            _ => return None,
        };
        Some((key, format!("{number} {unit}")))
    };
    let has_number =
        |[number, _]: &&[&str; 2]| number.trim_start_matches('$').starts_with(|c: char| c.is_ascii_digit());
    words.array_windows().filter(has_number).filter_map(limit).collect()
}

/// goal-mode writes free text unquoted, so those fields are left out if the whole is not valid YAML.
pub fn front_matter(document: &Document) -> Result<Mapping> {
    let Some(front) = document.front.clone() else { return Ok(Mapping::new()) };
    // Blank lines stand in for what is left out, so that errors have the file's line numbers.
    let text = "\n".repeat(document.line(front.start.saturating_sub(1))) + document.slice(front);
    yaml::parse(&text, &document.path).or_else(|_| {
        let free = ["title:", "blocker:", "active_step:", "last_evaluation:"];
        let kept = |line| if free.iter().any(|key| str::starts_with(line, key)) { "" } else { line };
        yaml::parse(&text.lines().map(kept).collect::<Vec<_>>().join("\n"), &document.path)
    })
}

/// Each `name: value` of a list, table or paragraph. A value in italics is a placeholder.
fn budget_lines(block: &Node) -> Vec<(usize, String)> {
    let lines = |nodes: &[Node]| -> Vec<(usize, String)> {
        let lines = nodes.split(|node| node.kind == Kind::Break);
        let written = lines.filter(|line| {
            line.last().is_some_and(|last| {
                last.kind != Kind::Emphasis || inline::plain(&last.children).starts_with(char::is_numeric)
            }) || line.len() > 2
        });
        written.map(|line| (line.first().map_or(0, |node| node.range.start), inline::plain(line))).collect()
    };
    let row = |row: &Node| {
        (row.range.start, format!("{}: {}", inline::plain(cell(row, Some(0))), inline::plain(cell(row, Some(1)))))
    };
    match block.kind {
        Kind::List => block.children.iter().flat_map(|item| lines(item.as_item().head)).collect(),
        Kind::Paragraph => lines(&block.children),
        Kind::Table => Table::new(block).rows.iter().map(row).collect(),
        _ => Vec::new(),
    }
}

impl Settings {
    /// What was set first stays.
    fn set_budget(&mut self, document: &Document, at: usize, key: &str, written: &str) -> Result<()> {
        let written = written.trim();
        let unset = "|null|none|default*|unlimited|no limit|n a|tbd|from*|see*|*config*|aucune|aucun";
        if is_one_of(&fold(written), unset) && !written.starts_with(char::is_numeric) {
            return Ok(());
        }
        let value = quantity(key, written).map(|value| value.to_string()).unwrap_or_default();
        let mut own = Budget::default();
        match key {
            "max_iterations" => own.max_iterations = whole(&value),
            "max_hours" => own.max_hours = amount(&value),
            "max_tokens" => own.max_tokens = whole(&value),
            _ => own.max_cost_usd = amount(&value),
        }
        if own == Budget::default() {
            let written = crate::text::one_line(written, 60);
            return Err(document
                .error(at, format!("cannot read `{written}` as {key}. Write a plain number of 0 or more, or null")));
        }
        let overridden = if self.budget.or(own) == own.or(self.budget) { "" } else { " (overridden above)" };
        self.budget = self.budget.or(own);
        self.note(document, at, format!("budget {key}: {value}{overridden}"));
        Ok(())
    }

    fn note(&mut self, document: &Document, at: usize, meaning: String) {
        self.readings.push(Reading { line: document.line(at), meaning });
    }
}

/// "20", "$5", "90 minutes", "2M", "1,000,000", each perhaps with a remark in brackets.
fn quantity(key: &str, written: &str) -> Option<f64> {
    let written = written
        .split(['(', '—', ';', '#'])
        .next()?
        .trim()
        .trim_matches(['`', '$'])
        .trim_end_matches('.')
        .to_lowercase();
    let (digits, unit) = written.split_at_checked(written.find(char::is_alphabetic).unwrap_or(written.len()))?;
    let groups: Vec<&str> = digits.trim().split([',', ' ', '_', '\u{a0}', '\u{202f}']).collect();
    let is_grouped = groups.iter().skip(1).all(|group| group.len() == 3);
    let number: f64 = if is_grouped { groups.concat() } else { digits.trim().replacen(',', ".", 1) }.parse().ok()?;
    match (key, unit) {
        (_, "" | "iterations" | "tokens" | "usd" | "dollars") => Some(number),
        ("max_hours", "heure" | "heures") => Some(number),
        ("max_hours", _) => humantime::parse_duration(&written).ok().map(|time| time.as_secs_f64() / 3600.0),
        ("max_tokens", "k" | "k tokens") => Some((number * 1e3).round()),
        ("max_tokens", "m" | "m tokens" | "million") => Some((number * 1e6).round()),
        _ => None,
    }
}
