//! What a contract sets for its run: budgets and `may_edit`, in the front matter or the Budget Limits section.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;
use yaml_serde::{Mapping, Value};

use super::markdown::inline::{self, fold};
use super::markdown::table::{Table, cell};
use super::markdown::{Document, Kind, Node, Topic, is_one_of};
use super::{PassedOver, Reading, Reason};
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
    pub passed_over: Vec<PassedOver>,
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
            // Other keys are the person's own, but one that looks like a budget would silently not hold.
            (key, value) => {
                if let Some(meant) = KEYS.iter().find(|known| strsim::damerau_levenshtein(key, known) <= 2) {
                    return Err(refuse(format!("unknown key `{written}`. Did you mean `{meant}`?")));
                }
                if looks_like_a_budget(key, &value) {
                    let keys = KEYS[..4].join(", ");
                    return Err(refuse(format!(
                        "`{written}` has no effect here. A budget is one of these keys, at the top level: {keys}"
                    )));
                }
                if is_one_of(
                    &fold(key),
                    "*verify*|*verification*|*proof*|*proofs*|*command*|*commands*|*checks*|*criteria*|*deadline*",
                ) {
                    let text = yaml_serde::to_string(&value).unwrap_or_default();
                    settings.passed_over.push(PassedOver::new(
                        document.line(at),
                        Reason::Label,
                        format!("{written}: {text}"),
                    ));
                }
            }
        }
    }
    let lines =
        document.blocks(Topic::Budget).flat_map(|block| budget_lines(block).into_iter().map(move |line| (block, line)));
    for (block, (at, line)) in lines {
        let limits = limits_in(&line);
        if limits.is_empty()
            && (block.kind != Kind::Paragraph
                || AMOUNT.is_match(&with_digits(&line))
                || line.contains(char::is_numeric))
        {
            settings.passed_over.push(PassedOver::new(document.line(at), Reason::Limit, line));
        }
        limits.into_iter().try_for_each(|(key, value)| settings.set_budget(document, at, key, &value))?;
    }
    let mut intakes = Settings::default();
    for (at, line) in document.blocks(Topic::Intake).flat_map(budget_lines) {
        limits_in(&line).into_iter().try_for_each(|(key, value)| intakes.set_budget(document, at, key, &value))?;
    }
    // A person may since have lowered a budget further.
    fn least<T: PartialOrd + Copy>(one: Option<T>, other: Option<T>) -> Option<T> {
        if one.is_none() || other.is_some() && other < one { other } else { one }
    }
    settings.budget = Budget {
        max_iterations: least(settings.budget.max_iterations, intakes.budget.max_iterations),
        max_hours: least(settings.budget.max_hours, intakes.budget.max_hours),
        max_tokens: least(settings.budget.max_tokens, intakes.budget.max_tokens),
        max_cost_usd: least(settings.budget.max_cost_usd, intakes.budget.max_cost_usd),
    };
    settings.readings.extend(intakes.readings);
    Ok(settings)
}

fn looks_like_a_budget(key: &str, value: &Value) -> bool {
    static BUDGET: LazyLock<Regex> = LazyLock::new(|| {
        let units =
            "iter|hour|minute|time|duration|token|cost|usd|dollar|spend|turn|step|loop|cycle|attempt|retries|runtime";
        let whole = "^(limits?|iterations|hours|tokens|cost)$";
        Regex::new(&format!(
            "budget|timeout|^stop_?(after|at)|(max|limit).*({units})|({units}).*(max|limit|_cap)|{whole}"
        ))
        .expect("tested")
    });
    let is_within =
        |(key, value): (&Value, &Value)| looks_like_a_budget(&key.as_str().unwrap_or_default().to_lowercase(), value);
    !value.is_null() && BUDGET.is_match(key) || value.as_mapping().is_some_and(|inner| inner.iter().any(is_within))
}

/// An amount with a budget's unit.
static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"[0-9]+(?:[,.][0-9]+)*";
    Regex::new(&format!(r"\$ ?{number}|{number}(?:[km]| million)? ?(?:iterations?|hours?|minutes?|tokens|usd|dollars)"))
        .expect("tested")
});

fn key_of(unit: &str) -> Option<&'static str> {
    let units: [&[&str]; 4] =
        [&["iteration"], &["hour", "minute", "time", "duration"], &["token"], &["cost", "spend", "usd", "dollar", "$"]];
    units.iter().position(|names| names.iter().any(|name| unit.contains(name))).map(|index| KEYS[index])
}

/// "Max hours: 2", or "Stop after 20 iterations or $10". Any other word may make it a rule about something else, as
/// in "3 iterations that change nothing".
fn limits_in(line: &str) -> Vec<(&'static str, String)> {
    let line = line.to_lowercase();
    let known = "|max|maximum|limit|budget|total|at|most|up|to|no|more|than|stop|after|or|and|of|in";
    if let Some((name, value)) = line.split_once([':', '=']) {
        let name = fold(name);
        let units = "iteration|iterations|hours|time|duration|token|tokens|cost|spend|usd";
        let is_plain = name.split(' ').all(|word| is_one_of(word, known) || is_one_of(word, units));
        return key_of(&name).filter(|_| is_plain).map(|key| (key, value.to_owned())).into_iter().collect();
    }
    if !fold(&AMOUNT.replace_all(&line, " ")).split(' ').all(|word| is_one_of(word, known)) {
        return Vec::new();
    }
    AMOUNT.find_iter(&line).filter_map(|found| Some((key_of(found.as_str())?, found.as_str().to_owned()))).collect()
}

/// Whether a line outside the Budget Limits may be a limit on the run.
pub fn states_a_limit(line: &str, heading: &str) -> bool {
    let line = with_digits(line);
    if !line.contains(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let signs = ["stop", "budget", "spend", "max", "limit", "give up", "at most", "more than"];
    let has_sign = signs.iter().any(|sign| line.contains(sign) || heading.to_lowercase().contains(sign));
    AMOUNT.find_iter(&line).any(|found| has_sign || found.as_str().contains("iteration"))
        || !limits_in(&line).is_empty()
}

/// In lower case, and with "ten" as 10.
fn with_digits(text: &str) -> String {
    let names = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"];
    let digits =
        |word: &str| names.iter().position(|name| *name == word).map_or(word.to_owned(), |at| (at + 1).to_string());
    text.to_lowercase().split(' ').map(digits).collect::<Vec<_>>().join(" ")
}

/// Whether `text` has this value, with the key's unit or with none of a budget's.
pub fn states(text: &str, key: &str, value: f64) -> bool {
    let text = with_digits(text);
    let amounts = AMOUNT.find_iter(&text).map(|found| found.as_str()).filter(|amount| key_of(amount) == Some(key));
    let rest = AMOUNT.replace_all(&text, " ");
    let numbers = rest
        .split(|c: char| !c.is_alphanumeric() && !",.".contains(c))
        .filter(|word| word.starts_with(char::is_numeric));
    amounts.chain(numbers).any(|written| quantity(key, written).is_some_and(|stated| (stated - value).abs() < 0.01))
}

/// A budget as bullets of the Budget Limits section would give it.
pub fn written(budget: Budget) -> Vec<String> {
    let lines = [
        budget.max_iterations.map(|most| format!("Max iterations: {most}")),
        budget.max_hours.map(|most| format!("Max hours: {most}")),
        budget.max_tokens.map(|most| format!("Max tokens: {most}")),
        budget.max_cost_usd.map(|most| format!("Max cost: ${most}")),
    ];
    lines.into_iter().flatten().collect()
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
        let unset = "|null|none|default*|unlimited|no limit|n a|tbd|from*|see*|*config*";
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
        (_, "" | "iteration" | "iterations" | "tokens" | "usd" | "dollars") => Some(number),
        ("max_hours", _) => humantime::parse_duration(&written).ok().map(|time| time.as_secs_f64() / 3600.0),
        ("max_tokens", "k" | "k tokens") => Some((number * 1e3).round()),
        ("max_tokens", "m" | "m tokens" | "million" | "million tokens") => Some((number * 1e6).round()),
        _ => None,
    }
}
