//! What a proof's command must do to pass, and the verdict on one run of it.

mod command_traits;
mod grammar;
mod metric;
mod rule;
mod stderr;

use std::fmt;

use regex::Regex;

pub(super) use command_traits::CommandTraits;
use grammar::Clause;
pub(super) use grammar::standard_form;
pub use metric::{Metric, Target};
use rule::{Bound, Comparison, Exit, Rule, Streams, compile_pattern, printed_number};

use super::markdown::inline::Piece;
use crate::text::{clip, one_line, without_colours};

/// A proof's pass condition. The default is "exit 0".
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expectation {
    exit: Option<Exit>,
    rules: Vec<Rule>,
    free_words: Option<String>,
    /// The command may be a search, which exits 1 when it finds nothing.
    may_search: bool,
    /// The command must run a new test that fails on the old code. The finish line checks that.
    pub needs_new_tests: bool,
}

/// Whether the words of a condition are in the grammar. They are used only if all of them are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wording {
    Known,
    Unknown,
    /// Unknown words that expect the command to fail. A verifier cannot judge those, as the command must exit 0 first.
    UnknownFailure,
}

/// A condition that is in the grammar, but could never be checked as it stands.
pub(super) struct InvalidCondition {
    pub cause: String,
    pub hint: &'static str,
}

impl Expectation {
    /// Adds a written condition if all of it is in the grammar, and otherwise changes nothing.
    pub(super) fn add(&mut self, condition: &[Piece], traits: CommandTraits) -> Result<Wording, InvalidCondition> {
        let parsed = grammar::parse(condition, traits, self.rules.last());
        let mut extended = self.clone();
        for clause in parsed.clauses {
            match clause {
                Clause::Success => {}
                Clause::NewTests => extended.needs_new_tests = true,
                Clause::Exit(exit) if extended.exit.is_some_and(|other| other != exit) => {
                    return Err(InvalidCondition { cause: "it names two exit codes".into(), hint: "keep one of them" });
                }
                Clause::Exit(exit) => extended.exit = Some(exit),
                Clause::Rules(rules) => extended.rules.extend(rules),
            }
        }
        if parsed.has_unknown_clause {
            return Ok(if parsed.mentions_failure { Wording::UnknownFailure } else { Wording::Unknown });
        }
        for rule in &extended.rules {
            match rule {
                Rule::Empty if traits.is_quiet && extended.exit.is_none() => {
                    let cause = "a search with -q never prints".into();
                    return Err(InvalidCondition { cause, hint: "leave out -q, or write `exit 0` or `exit 1`" });
                }
                Rule::Matches(source) if compile_pattern(source).is_err() => {
                    let cause = format!("/{source}/ is not a valid pattern");
                    return Err(InvalidCondition {
                        cause,
                        hint: "fix the pattern, or write `contains` for plain text",
                    });
                }
                _ => {}
            }
        }
        extended.may_search = extended.reads_output() && (traits.searches || traits.is_opaque);
        if extended.is_exit_zero() {
            extended.exit = None;
        }
        *self = extended;
        Ok(Wording::Known)
    }

    /// Adds words that only a verifier can judge.
    pub(super) fn add_free_words(&mut self, words: &str) {
        match &mut self.free_words {
            Some(earlier) => *earlier += &format!("; {words}"),
            None => self.free_words = Some(words.to_owned()),
        }
    }

    /// The part of the condition that only a verifier can judge.
    pub fn free_words(&self) -> Option<&str> {
        self.free_words.as_deref()
    }

    /// Whether exit 0 is all that the runner itself asks for. There may be free words besides.
    pub fn is_exit_zero(&self) -> bool {
        self.rules.is_empty() && matches!(self.exit, None | Some(Exit::Code(0)))
    }

    /// Whether the proof asks for a failure, or puts a bound on a number that failing tests may be part of.
    pub fn allows_failure(&self) -> bool {
        let has_bound = self.rules.iter().any(|rule| rule.bounds_a_number() || matches!(rule, Rule::Lines(_)));
        has_bound || !matches!(self.exit, None | Some(Exit::Code(0)))
    }

    /// Whether the whole condition is that nothing is printed.
    pub(super) fn is_empty_output(&self) -> bool {
        self.rules == [Rule::Empty] && self.exit.is_none()
    }

    pub fn reads_output(&self) -> bool {
        !self.rules.is_empty()
    }

    /// Passes, or says why not. `kept` is stdout and stderr, each whole or as its start and its end.
    pub fn judge(&self, exit: i32, kept: &[Vec<&str>; 2]) -> Result<(), String> {
        // The usual condition needs no copy of the output.
        let streams = if self.is_exit_zero() {
            Streams::default()
        } else if self.reads_output() {
            without_escapes(kept)
        } else {
            kept.each_ref().map(|parts| parts.iter().map(|part| part.to_string()).collect())
        };
        let joined = streams.each_ref().map(|parts| parts.concat());
        let [stdout, stderr] = joined.each_ref().map(|text| text.trim());
        let number_pattern = self.number_pattern();

        let accepts_nothing_found = number_pattern.is_none() && self.rules.iter().any(Rule::accepts_nothing_found);
        // A search exits 1 when it finds nothing, and xargs turns that into 123.
        let found_nothing = self.may_search
            && accepts_nothing_found
            && [1, 123].contains(&exit)
            && (stdout.is_empty() || printed_number(stdout) == Some(0.0));
        let is_unstated_search_exit = found_nothing && self.exit.is_none();
        if !is_unstated_search_exit {
            self.judge_exit(exit)?;
        }

        // A command that broke prints nothing either, so finding nothing counts only if stderr shows no error.
        let failed_as_expected = exit != 0 && self.exit.is_some();
        let needs_clean_stderr = accepts_nothing_found && !failed_as_expected;
        if needs_clean_stderr {
            reject_errors(stderr, stderr::is_error)?;
        } else if failed_as_expected || self.reads_output() {
            reject_errors(stderr, stderr::is_tool_error_or_crash)?;
        }

        let (on_number, on_output): (Vec<&Rule>, Vec<&Rule>) =
            self.rules.iter().partition(|rule| number_pattern.is_some() && rule.bounds_a_number());
        let may_have_dropped_an_error = needs_clean_stderr && streams[1].len() > 1;
        if let Some(rule) = on_output.iter().find(|rule| may_have_dropped_an_error || !rule.is_decided_by(&streams)) {
            return Err(format!(
                "only the first and last 1 MB of its output are kept, so pipe it into grep or wc. They cannot settle: {rule}"
            ));
        }
        if let Some(rule) = on_output.iter().find(|rule| !rule.holds(stdout, stderr)) {
            let printed = if stdout.is_empty() { stderr } else { stdout };
            if printed.is_empty() {
                return Err(format!("expected: {rule}, but it printed nothing"));
            }
            return Err(format!("expected: {rule}, but it printed: {}", one_line(&clip(printed, 2000), 200)));
        }

        let number = number_pattern.and_then(|pattern| captured_number(&pattern, &streams));
        for rule in on_number {
            let Some(number) = number else {
                return Err(format!("expected: {rule}, but the pattern picked no number"));
            };
            if !rule.holds(&number.to_string(), "") {
                return Err(format!("expected: {rule}, but the number is {number}"));
            }
        }
        Ok(())
    }

    fn judge_exit(&self, exit: i32) -> Result<(), String> {
        // Codes from 124 up mean a timeout, a program that could not start, or a signal.
        let is_expected = match self.exit {
            Some(Exit::Code(code)) => exit == code,
            Some(Exit::NonZero) => (1..124).contains(&exit),
            Some(Exit::Any) => (0..124).contains(&exit),
            None => exit == 0,
        };
        if is_expected {
            return Ok(());
        }
        Err(match exit {
            126 => "exit 126: a program could not be run".to_owned(),
            127 => "exit 127: a program was not found".to_owned(),
            _ if self.is_exit_zero() => format!("exit {exit}"),
            _ => format!("exit {exit}, expected: {self}"),
        })
    }

    /// Fails if a shell or a search reported an error. In a negated command, such an error would look like success.
    pub fn reject_tool_errors(&self, stderr: &str) -> Result<(), String> {
        reject_errors(stderr, stderr::is_tool_error)
    }

    /// How far the output is from the number that is asked for. It measures progress where there is no metric, as for
    /// `prints 0`, `3 lines` or `= 2.5`.
    pub fn distance_to_number(&self, stdout: &str) -> Option<f64> {
        let stdout = stdout.trim();
        let gap = |rule: &Rule| match rule {
            Rule::Number(bound) => bound.shortfall(printed_number(stdout)?),
            Rule::Lines(bound) => bound.shortfall(stdout.lines().count() as f64),
            Rule::Prints(text) => Some((printed_number(stdout)? - printed_number(text)?).abs()),
            _ => None,
        };
        self.rules.iter().filter_map(gap).find(|gap| gap.is_finite())
    }

    /// The condition as a metric, if it has an upper, a lower or a relative bound.
    pub fn metric(&self) -> Option<Metric> {
        let mut lower = None;
        let mut upper = None;
        for rule in &self.rules {
            match rule {
                Rule::Relative(percent) => return Some(Metric::Relative(*percent)),
                Rule::Number(bound) | Rule::Lines(bound) => match bound.comparison {
                    Comparison::Above | Comparison::AtLeast => lower = lower.or(Some(bound.limit)),
                    Comparison::Below | Comparison::AtMost => upper = upper.or(Some(bound.limit)),
                    Comparison::Equal => {}
                },
                _ => {}
            }
        }
        match (lower, upper) {
            (Some(lower), Some(upper)) => Some(Metric::Between(lower, upper)),
            (Some(lower), None) => Some(Metric::AtLeast(lower)),
            (None, Some(upper)) => Some(Metric::AtMost(upper)),
            (None, None) => None,
        }
    }

    /// The same condition, with each relative bound worked out from the baseline's number.
    pub fn with_baseline(&self, baseline: f64) -> Expectation {
        let mut expectation = self.clone();
        for rule in &mut expectation.rules {
            if let Rule::Relative(percent) = *rule {
                let target = Metric::Relative(percent).target(baseline);
                let comparison = if target.is_lower_better { Comparison::AtMost } else { Comparison::AtLeast };
                *rule = Rule::Number(Bound { comparison, limit: target.value });
            }
        }
        expectation
    }

    /// The metric's value in a command's output. `kept` is stdout and stderr, each whole or as its start and its end.
    pub fn metric_value(&self, kept: &[Vec<&str>; 2]) -> Option<f64> {
        self.metric()?;
        let streams = without_escapes(kept);
        if let Some(pattern) = self.number_pattern() {
            return captured_number(&pattern, &streams);
        }
        let [stdout] = streams[0].as_slice() else { return None };
        if self.bounds_a_number() { printed_number(stdout.trim()) } else { Some(stdout.trim().lines().count() as f64) }
    }

    /// Whether a number lies within the bounds. It never does for a relative bound that has no baseline.
    pub fn accepts(&self, value: f64) -> bool {
        self.rules.iter().all(|rule| match rule {
            Rule::Number(bound) | Rule::Lines(bound) => bound.holds(value),
            Rule::Relative(_) => false,
            _ => true,
        })
    }

    /// The same condition with its bounds set to exactly `value`. Judging by it tells whether everything else holds.
    pub fn with_bounds_at(&self, value: f64) -> Expectation {
        let exactly = Bound { comparison: Comparison::Equal, limit: value };
        let mut expectation = self.clone();
        for rule in &mut expectation.rules {
            match rule {
                Rule::Number(_) | Rule::Relative(_) => *rule = Rule::Number(exactly),
                Rule::Lines(_) if !self.bounds_a_number() => *rule = Rule::Lines(exactly),
                _ => {}
            }
        }
        expectation
    }

    fn bounds_a_number(&self) -> bool {
        self.rules.iter().any(Rule::bounds_a_number)
    }

    /// The pattern that picks the number out of the output: one with a single group, beside a bound.
    fn number_pattern(&self) -> Option<Regex> {
        if !self.bounds_a_number() {
            return None;
        }
        self.rules.iter().find_map(|rule| match rule {
            Rule::Matches(source) => compile_pattern(source).ok().filter(|pattern| pattern.captures_len() == 2),
            _ => None,
        })
    }
}

fn without_escapes(kept: &[Vec<&str>; 2]) -> Streams {
    kept.each_ref().map(|parts| parts.iter().map(|part| without_colours(part.to_string())).collect())
}

fn reject_errors(stderr: &str, is_error: fn(&str) -> bool) -> Result<(), String> {
    match stderr.lines().find(|line| is_error(line)) {
        Some(line) => Err(format!("the command itself went wrong: {}", one_line(line, 200))),
        None => Ok(()),
    }
}

/// The number in the last match on stdout, or else on stderr. It is 0 if the match leaves the group out, as the second
/// half of `/Found (\d+) errors|All checks passed/` does.
fn captured_number(pattern: &Regex, streams: &Streams) -> Option<f64> {
    let found = streams.iter().find_map(|parts| pattern.captures_iter(parts.last()?).last())?;
    match found.get(1) {
        Some(group) => printed_number(group.as_str()),
        None => Some(0.0),
    }
}

/// This text is hashed into a proof's id, so changing it would discard the results that journals have stored.
impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut parts = Vec::new();
        match self.exit {
            Some(Exit::Code(code)) => parts.push(format!("exit {code}")),
            Some(Exit::NonZero) => parts.push("exit not 0".to_owned()),
            Some(Exit::Any) => parts.push("any exit code".to_owned()),
            None if self.rules.is_empty() => parts.push("exit 0".to_owned()),
            None => {}
        }
        parts.extend(self.rules.iter().map(Rule::to_string));
        if self.needs_new_tests {
            parts.push("with new tests".to_owned());
        }
        if let Some(words) = &self.free_words {
            parts.push(format!("judged: {words}"));
        }
        f.write_str(&parts.join(", "))
    }
}
