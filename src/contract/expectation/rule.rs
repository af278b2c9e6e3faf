//! One demand on a command's exit code or output, such as "empty" or "at most 3 lines".

use std::fmt;

use regex::{Regex, RegexBuilder};

/// A command's stdout and stderr. Each is one string if it was kept whole, or its start and its end if it was too long.
pub type Streams = [Vec<String>; 2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Code(i32),
    NonZero,
    /// Any code but that of a crash or a missing program. It suits a linter whose count of errors is what matters.
    Any,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    Empty,
    NotEmpty,
    /// The whole output is this text.
    Prints(String),
    Contains(String),
    /// The output contains this text as whole words.
    Shows(String),
    Lacks(String),
    Matches(String),
    /// A bound on the number that is printed.
    Number(Bound),
    /// A bound on how many lines are printed.
    Lines(Bound),
    /// A change in percent from the baseline's number. It never holds until it has been turned into a `Number`.
    Relative(f64),
    /// A bare `0`. It may mean the exit code or the printed number, so both must be 0.
    Zero,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Equal,
    Below,
    AtMost,
    Above,
    AtLeast,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bound {
    pub comparison: Comparison,
    pub limit: f64,
}

impl Bound {
    pub fn holds(self, value: f64) -> bool {
        match self.comparison {
            Comparison::Equal => value == self.limit,
            Comparison::Below => value < self.limit,
            Comparison::AtMost => value <= self.limit,
            Comparison::Above => value > self.limit,
            Comparison::AtLeast => value >= self.limit,
        }
    }

    /// How far `value` is from the limit, or `None` if the bound holds.
    pub fn shortfall(self, value: f64) -> Option<f64> {
        if self.holds(value) { None } else { Some((value - self.limit).abs()) }
    }
}

impl Rule {
    pub fn holds(&self, stdout: &str, stderr: &str) -> bool {
        let outputs = [stdout, stderr];
        match self {
            Rule::Empty => stdout.is_empty(),
            Rule::NotEmpty => !stdout.is_empty(),
            Rule::Prints(text) => {
                let is_that_count = text.parse::<u64>().is_ok_and(|count| printed_number(stdout) == Some(count as f64));
                let printed = if stdout.is_empty() { stderr } else { stdout };
                is_that_count || text == printed
            }
            Rule::Contains(text) => outputs.iter().any(|output| output.contains(text)),
            Rule::Shows(text) => outputs.iter().any(|output| contains_words(output, text)),
            Rule::Lacks(text) => !outputs.iter().any(|output| output.contains(text)),
            Rule::Matches(source) => compile_pattern(source)
                .is_ok_and(|pattern| outputs.iter().any(|output| !output.is_empty() && pattern.is_match(output))),
            Rule::Number(bound) => printed_number(stdout).is_some_and(|value| bound.holds(value)),
            Rule::Lines(bound) => bound.holds(stdout.lines().count() as f64),
            Rule::Relative(_) => false,
            Rule::Zero => stdout.parse::<f64>().map_or(true, |value| value == 0.0),
        }
    }

    /// Whether a command that found nothing would satisfy the rule, by printing nothing or a count of 0.
    pub fn accepts_nothing_found(&self) -> bool {
        let reads_a_count =
            matches!(self, Rule::Prints(_) | Rule::Number(_) | Rule::Matches(_) | Rule::Shows(_) | Rule::Contains(_));
        self.holds("", "") || (reads_a_count && self.holds("0", ""))
    }

    /// Whether it limits the number that is printed, and not the count of lines.
    pub fn bounds_a_number(&self) -> bool {
        matches!(self, Rule::Number(_) | Rule::Relative(_))
    }

    /// Whether the verdict is the same whatever was dropped from the middle of a long stream.
    pub fn is_decided_by(&self, streams: &Streams) -> bool {
        let [stdout, stderr] = streams;
        let is_stdout_whole = stdout.len() == 1;
        if is_stdout_whole && stderr.len() == 1 {
            return true;
        }
        let kept_stdout = || stdout.concat().trim().to_owned();
        match self {
            Rule::Contains(text) | Rule::Lacks(text) => streams.iter().flatten().any(|part| part.contains(text)),
            Rule::Shows(text) => streams.iter().flatten().any(|part| contains_words(part, text)),
            Rule::Matches(source) => compile_pattern(source)
                .is_ok_and(|pattern| streams.iter().any(|parts| matches_clear_of_the_cut(&pattern, parts))),
            Rule::Prints(_) => is_stdout_whole && !kept_stdout().is_empty(),
            _ if is_stdout_whole => true,
            Rule::Empty | Rule::NotEmpty => !kept_stdout().is_empty(),
            Rule::Lines(bound) => kept_stdout().lines().count() as f64 > bound.limit,
            Rule::Number(_) | Rule::Relative(_) => false,
            Rule::Zero => kept_stdout().split_whitespace().nth(1).is_some(),
        }
    }
}

/// A match that touches the cut in a long stream does not count, as `^` or `$` would take the cut for a line's end.
fn matches_clear_of_the_cut(pattern: &Regex, parts: &[String]) -> bool {
    match parts {
        [head, tail] => {
            pattern.find(head).is_some_and(|found| found.end() < head.len())
                || pattern.find_iter(tail).any(|found| found.start() > 0)
        }
        whole => whole.iter().any(|text| !text.is_empty() && pattern.is_match(text.trim())),
    }
}

pub fn compile_pattern(source: &str) -> Result<Regex, regex::Error> {
    RegexBuilder::new(source).multi_line(true).crlf(true).build()
}

fn contains_words(output: &str, words: &str) -> bool {
    output.match_indices(words).any(|(at, _)| {
        !output[..at].ends_with(char::is_alphanumeric) && !output[at + words.len()..].starts_with(char::is_alphanumeric)
    })
}

/// The one number that a command printed: alone, before a file's name as `wc` does, or as the sum of
/// the `file:count` lines of `grep -c`.
pub fn printed_number(stdout: &str) -> Option<f64> {
    let parse = |word: &str| word.trim_end_matches('%').parse::<f64>().ok().filter(|value| value.is_finite());
    let words: Vec<&str> = stdout.split_whitespace().take(3).collect();
    let sum_of_counts =
        || stdout.lines().map(|line| line.rsplit_once(':').and_then(|(_, count)| parse(count.trim()))).sum();
    match words[..] {
        [] => None,
        [first] => parse(first).or_else(sum_of_counts),
        [first, name] if !stdout.contains('\n') && parse(name).is_none() => parse(first).or_else(sum_of_counts),
        _ => sum_of_counts(),
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = match self.comparison {
            Comparison::Equal => "=",
            Comparison::Below => "<",
            Comparison::AtMost => "<=",
            Comparison::Above => ">",
            Comparison::AtLeast => ">=",
        };
        write!(f, "{sign} {}", self.limit)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Rule::Empty => write!(f, "empty"),
            Rule::NotEmpty => write!(f, "not empty"),
            Rule::Prints(text) => write!(f, "prints {text}"),
            Rule::Contains(text) => write!(f, "contains {text}"),
            Rule::Shows(text) => write!(f, "shows {text}"),
            Rule::Lacks(text) => write!(f, "does not contain {text}"),
            Rule::Matches(source) => write!(f, "matches /{source}/"),
            Rule::Number(bound) => write!(f, "prints a number {bound}"),
            Rule::Lines(bound) => write!(f, "line count {bound}"),
            Rule::Relative(percent) if *percent < 0.0 => write!(f, "{}% lower", -percent),
            Rule::Relative(percent) => write!(f, "{percent}% higher"),
            Rule::Zero => write!(f, "exit 0 and prints no number but 0"),
        }
    }
}
