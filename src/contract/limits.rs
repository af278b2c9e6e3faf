//! Reads and writes a budget's limits as words, such as "Max hours: 2" or "Stop after 20 iterations or $10".

use std::sync::LazyLock;

use regex::Regex;

use super::markdown::inline::normalise;
use super::markdown::is_one_of;
use crate::config::Budget;

/// A number with the unit of some limit, such as "20 iterations" or "$10".
static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"[0-9]+(?:[,.][0-9]+)*";
    Regex::new(&format!(r"\$ ?{number}|{number}(?:[km]| million)? ?(?:iterations?|hours?|minutes?|tokens|usd|dollars)"))
        .expect("the pattern is valid")
});

#[derive(Clone, Copy, PartialEq)]
pub enum LimitKind {
    Iterations,
    Hours,
    Tokens,
    Cost,
}

impl LimitKind {
    pub const ALL: [LimitKind; 4] = [LimitKind::Iterations, LimitKind::Hours, LimitKind::Tokens, LimitKind::Cost];

    /// Its key in the front matter.
    pub fn key(self) -> &'static str {
        match self {
            LimitKind::Iterations => "max_iterations",
            LimitKind::Hours => "max_hours",
            LimitKind::Tokens => "max_tokens",
            LimitKind::Cost => "max_cost_usd",
        }
    }

    /// The kind whose unit or name occurs in `text`.
    pub fn named_in(text: &str) -> Option<LimitKind> {
        LimitKind::ALL.into_iter().find(|kind| {
            let names: &[&str] = match kind {
                LimitKind::Iterations => &["iteration"],
                LimitKind::Hours => &["hour", "minute", "time", "duration"],
                LimitKind::Tokens => &["token"],
                LimitKind::Cost => &["cost", "spend", "usd", "dollar", "$"],
            };
            names.iter().any(|name| text.contains(name))
        })
    }

    /// Parses "20", "$5", "90 minutes", "2M" or "1,000,000". A remark may follow in brackets.
    pub fn parse_quantity(self, written: &str) -> Option<f64> {
        let before_remark = written.split(['(', '—', ';', '#']).next()?;
        let written = before_remark.trim().trim_matches(['`', '$']).trim_end_matches('.').to_lowercase();
        let (digits, unit) = written.split_at(written.find(char::is_alphabetic).unwrap_or(written.len()));
        // The comma in "1,000" groups digits, and the one in "1,5" is a decimal point.
        let groups: Vec<&str> = digits.trim().split([',', ' ', '_', '\u{a0}', '\u{202f}']).collect();
        let is_grouped = groups.iter().skip(1).all(|group| group.len() == 3);
        let digits = if is_grouped { groups.concat() } else { digits.trim().replacen(',', ".", 1) };
        let number: f64 = digits.parse().ok()?;
        match (self, unit) {
            (_, "" | "iteration" | "iterations" | "tokens" | "usd" | "dollars") => Some(number),
            (LimitKind::Hours, _) => humantime::parse_duration(&written).ok().map(|time| time.as_secs_f64() / 3600.0),
            (LimitKind::Tokens, "k" | "k tokens") => Some((number * 1e3).round()),
            (LimitKind::Tokens, "m" | "m tokens" | "million" | "million tokens") => Some((number * 1e6).round()),
            _ => None,
        }
    }
}

pub struct WrittenLimit {
    pub kind: LimitKind,
    /// The quantity, not yet parsed.
    pub value: String,
}

/// The limits in a line that states nothing else. Any other word may make it a rule about something different, as in
/// "3 iterations that change nothing".
pub fn parse_line(line: &str) -> Vec<WrittenLimit> {
    const LIMIT_WORDS: &str = "|max|maximum|limit|budget|total|at|most|up|to|no|more|than|stop|after|or|and|of|in";
    const UNITS: &str = "iteration|iterations|hours|time|duration|token|tokens|cost|spend|usd";
    let line = line.to_lowercase();
    if let Some((name, value)) = line.split_once([':', '=']) {
        let name = normalise(name);
        let has_only_known_words = name.split(' ').all(|word| is_one_of(word, LIMIT_WORDS) || is_one_of(word, UNITS));
        return match LimitKind::named_in(&name) {
            Some(kind) if has_only_known_words => vec![WrittenLimit { kind, value: value.to_owned() }],
            _ => Vec::new(),
        };
    }
    let other_words = normalise(&AMOUNT.replace_all(&line, " "));
    if !other_words.split(' ').all(|word| is_one_of(word, LIMIT_WORDS)) {
        return Vec::new();
    }
    let amounts = AMOUNT.find_iter(&line).map(|found| found.as_str());
    amounts
        .filter_map(|amount| Some(WrittenLimit { kind: LimitKind::named_in(amount)?, value: amount.into() }))
        .collect()
}

/// Whether a line holds a digit, or an amount in words such as "ten iterations".
pub fn has_a_number(line: &str) -> bool {
    line.contains(char::is_numeric) || AMOUNT.is_match(&with_digits(line))
}

/// Whether a line outside the Budget Limits section may be a limit on the run.
pub fn may_state_a_limit(line: &str, heading: &str) -> bool {
    let line = with_digits(line);
    if !line.contains(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let heading = heading.to_lowercase();
    let keywords = ["stop", "budget", "spend", "max", "limit", "give up", "at most", "more than"];
    let has_keyword = keywords.iter().any(|keyword| line.contains(keyword) || heading.contains(keyword));
    AMOUNT.find_iter(&line).any(|amount| has_keyword || amount.as_str().contains("iteration"))
        || !parse_line(&line).is_empty()
}

/// Lower-cases text, and writes number words as digits: "Ten hours" becomes "10 hours".
fn with_digits(text: &str) -> String {
    let names = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"];
    let as_digits = |word: &str| match names.iter().position(|name| *name == word) {
        Some(index) => (index + 1).to_string(),
        None => word.to_owned(),
    };
    text.to_lowercase().split(' ').map(as_digits).collect::<Vec<_>>().join(" ")
}

/// Keeps the `proposed` limits that are tighter than the `current` ones. It is an error, worded for intake, if the
/// contract's `text` does not state one of those.
pub fn keep_tighter(text: &str, proposed: Budget, current: Budget) -> Result<Budget, String> {
    let mut kept = proposed;
    for kind in [LimitKind::Iterations, LimitKind::Tokens, LimitKind::Hours, LimitKind::Cost] {
        let Some(value) = limit_of(proposed, kind) else { continue };
        if limit_of(current, kind).is_some_and(|current| value >= current) {
            match kind {
                LimitKind::Iterations => kept.max_iterations = None,
                LimitKind::Hours => kept.max_hours = None,
                LimitKind::Tokens => kept.max_tokens = None,
                LimitKind::Cost => kept.max_cost_usd = None,
            }
        } else if !states_value(text, kind, value) {
            return Err(format!("the contract states no {} of {value}. Leave it out.", kind.key()));
        }
    }
    Ok(kept)
}

fn limit_of(budget: Budget, kind: LimitKind) -> Option<f64> {
    match kind {
        LimitKind::Iterations => budget.max_iterations.map(f64::from),
        LimitKind::Hours => budget.max_hours,
        LimitKind::Tokens => budget.max_tokens.map(|tokens| tokens as f64),
        LimitKind::Cost => budget.max_cost_usd,
    }
}

/// Whether `text` holds this value, either with this kind's unit or with the unit of no limit at all.
fn states_value(text: &str, kind: LimitKind, value: f64) -> bool {
    let text = with_digits(text);
    let amounts = AMOUNT.find_iter(&text).map(|found| found.as_str());
    let amounts = amounts.filter(|amount| LimitKind::named_in(amount) == Some(kind));
    let rest = AMOUNT.replace_all(&text, " ");
    let words = rest.split(|c: char| !c.is_alphanumeric() && !",.".contains(c));
    let bare_numbers = words.filter(|word| word.starts_with(char::is_numeric));
    let mut stated = amounts.chain(bare_numbers).filter_map(|written| kind.parse_quantity(written));
    stated.any(|stated| (stated - value).abs() < 0.01)
}

/// A line for each limit, as the Budget Limits section would state it.
pub fn budget_lines(budget: Budget) -> Vec<String> {
    let lines = [
        budget.max_iterations.map(|max| format!("Max iterations: {max}")),
        budget.max_hours.map(|max| format!("Max hours: {max}")),
        budget.max_tokens.map(|max| format!("Max tokens: {max}")),
        budget.max_cost_usd.map(|max| format!("Max cost: ${max}")),
    ];
    lines.into_iter().flatten().collect()
}
