//! What a proof must do to pass.

mod metric;
mod trouble;
mod wording;

use std::fmt;

pub use metric::{Metric, Target};
pub(super) use wording::{Tool, Understood, standard_form};

use crate::text::one_line;

/// The default is "exit 0".
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expectation {
    exit: Option<Exit>,
    rules: Vec<Rule>,
    words: Option<String>,
    /// The command may be a search, which exits 1 when it finds nothing.
    may_search: bool,
    /// It must run a new test that fails on the old code. The finish line sees to that.
    pub needs_new_tests: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Exit {
    Code(i32),
    NonZero,
    /// Any but a crash or a missing program, as for a linter whose count of errors is what matters.
    Any,
}

#[derive(Clone, Debug, PartialEq)]
enum Rule {
    Empty,
    NotEmpty,
    Prints(String),
    Contains(String),
    /// Contains it as whole words.
    Shows(String),
    Lacks(String),
    Matches(String),
    Number(Bound),
    Lines(Bound),
    /// A change in percent from the baseline's number. It never holds: `against` makes a `Number` of it.
    Relative(f64),
    /// A bare `0`, which may mean the exit code or the output: both are held to it.
    Zero,
}

/// One of `=`, `<`, `<=`, `>`, `>=`, and the number on its right.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Bound(&'static str, f64);

impl Bound {
    fn holds(self, value: f64) -> bool {
        let Bound(sign, limit) = self;
        sign.contains('=') && value == limit
            || sign.contains('<') && value < limit
            || sign.contains('>') && value > limit
    }
}

impl Expectation {
    /// Passes, or says why not. `kept` is stdout and stderr, each whole or as its two ends.
    pub fn judge(&self, exit: i32, kept: &[Vec<&str>; 2]) -> Result<(), String> {
        // The usual case needs no copy of the output.
        let kept = if self.is_exit_zero() { &Default::default() } else { kept };
        let plain = |text: &&str| match self.reads_output() && text.contains('\x1b') {
            true => strip_ansi_escapes::strip_str(text),
            false => text.to_string(),
        };
        let kept = kept.each_ref().map(|parts| parts.iter().map(plain).collect::<Vec<_>>());
        let [stdout, stderr] = kept.each_ref().map(|parts| parts.concat());
        let stdout = stdout.trim();
        let stderr = stderr.trim();
        // A failed command prints nothing either, so silence counts only when nothing went wrong.
        let picker = self.picker();
        let by_absence = picker.is_none()
            && self.rules.iter().any(|rule| rule.holds("", "") || rule.holds("0", "") && rule.is_count());
        // 123 is how xargs passes on a search's 1.
        let found_nothing = self.may_search
            && by_absence
            && [1, 123].contains(&exit)
            && (stdout.is_empty() || number(stdout) == Some(0.0));
        let exit_is_right = match self.exit {
            Some(Exit::Code(code)) => exit == code,
            Some(Exit::NonZero) => (1..124).contains(&exit),
            Some(Exit::Any) => (0..124).contains(&exit),
            None => exit == 0 || found_nothing,
        };
        if !exit_is_right {
            return Err(match exit {
                126 => "exit 126: a program could not be run".to_owned(),
                127 => "exit 127: a program was not found".to_owned(),
                _ if self.is_exit_zero() => format!("exit {exit}"),
                _ => format!("exit {exit}, expected: {self}"),
            });
        }
        let should_fail = exit != 0 && self.exit.is_some();
        let trouble = match (by_absence && !should_fail, should_fail || self.reads_output()) {
            (true, _) => stderr.lines().find(|line| trouble::is_error(line)),
            (false, true) => stderr.lines().find(|line| trouble::never_ran(line)),
            (false, false) => None,
        };
        if let Some(line) = trouble {
            return Err(format!("the command itself went wrong: {}", one_line(line, 200)));
        }
        // The error that would spoil a silence may have been dropped too.
        let may_hide_error = by_absence && !should_fail && kept[1].len() > 1;
        let is_picked = |rule: &Rule| picker.is_some() && matches!(rule, Rule::Number(_) | Rule::Relative(_));
        let mut on_output = self.rules.iter().filter(|rule| !is_picked(rule));
        if let Some(rule) = on_output.clone().find(|rule| may_hide_error || !rule.is_settled_by(&kept)) {
            return Err(format!(
                "only the first and last 1 MB of its output are kept, so pipe it into grep or wc. They cannot settle: {rule}"
            ));
        }
        match on_output.find(|rule| !rule.holds(stdout, stderr)) {
            None => {
                let picked = picker.as_ref().and_then(|picker| metric::pick(picker, &kept));
                let picked = picked.map(|value| value.to_string()).unwrap_or_default();
                match self.rules.iter().find(|rule| is_picked(rule) && !rule.holds(&picked, "")) {
                    None => Ok(()),
                    Some(rule) if picked.is_empty() => {
                        Err(format!("expected: {rule}, but the pattern picked no number"))
                    }
                    Some(rule) => Err(format!("expected: {rule}, but the number is {picked}")),
                }
            }
            Some(rule) if stdout.is_empty() && stderr.is_empty() => {
                Err(format!("expected: {rule}, but it printed nothing"))
            }
            Some(rule) => {
                let printed = if stdout.is_empty() { stderr } else { stdout };
                Err(format!("expected: {rule}, but it printed: {}", one_line(&crate::text::clip(printed, 2000), 200)))
            }
        }
    }

    /// How far the output is from the number that is asked for, if one is.
    pub fn gap(&self, stdout: &str) -> Option<f64> {
        let stdout = stdout.trim();
        let gap = |rule: &Rule| match rule {
            Rule::Number(bound) => number(stdout).filter(|value| !bound.holds(*value)).map(|value| value - bound.1),
            Rule::Lines(bound) => {
                Some(stdout.lines().count() as f64).filter(|it| !bound.holds(*it)).map(|it| it - bound.1)
            }
            Rule::Prints(text) => Some(number(stdout)? - number(text)?),
            _ => None,
        };
        self.rules.iter().filter_map(gap).map(f64::abs).find(|gap| gap.is_finite())
    }

    /// Whether exit 0 is all that the runner itself asks for. There may be free words besides.
    pub fn is_exit_zero(&self) -> bool {
        self.rules.is_empty() && matches!(self.exit, None | Some(Exit::Code(0)))
    }

    /// Whether the proof asks for a failure, or puts a bound on a number that failing tests may be part of.
    pub fn allows_failure(&self) -> bool {
        let is_bound = |rule: &Rule| matches!(rule, Rule::Number(_) | Rule::Lines(_) | Rule::Relative(_));
        !matches!(self.exit, None | Some(Exit::Code(0))) || self.rules.iter().any(is_bound)
    }

    /// For a negated command, whose error looks like success: a search behind `xargs` or in a script says so on stderr.
    pub fn ran_properly(&self, stderr: &str) -> Result<(), String> {
        match stderr.lines().find(|line| trouble::is_from_a_tool(line)) {
            Some(line) => Err(format!("the command itself went wrong: {}", one_line(line, 200))),
            None => Ok(()),
        }
    }

    pub fn is_silence(&self) -> bool {
        self.rules == [Rule::Empty] && self.exit.is_none()
    }

    pub fn reads_output(&self) -> bool {
        !self.rules.is_empty()
    }

    /// The part of the condition that only a verifier can judge.
    pub fn free_words(&self) -> Option<&str> {
        self.words.as_deref()
    }
}

impl Rule {
    fn holds(&self, stdout: &str, stderr: &str) -> bool {
        let either = |test: &dyn Fn(&str) -> bool| test(stdout) || test(stderr);
        match self {
            Rule::Empty => stdout.is_empty(),
            Rule::NotEmpty => !stdout.is_empty(),
            Rule::Prints(text) => {
                let is_count = text.parse::<u64>().is_ok_and(|count| number(stdout) == Some(count as f64));
                is_count || text == if stdout.is_empty() { stderr } else { stdout }
            }
            Rule::Contains(text) => either(&|output| output.contains(text)),
            Rule::Shows(text) => either(&|output| has_words(output, text)),
            Rule::Lacks(text) => !either(&|output| output.contains(text)),
            Rule::Matches(source) => {
                pattern(source).is_ok_and(|pattern| either(&|output| !output.is_empty() && pattern.is_match(output)))
            }
            Rule::Number(bound) => number(stdout).is_some_and(|value| bound.holds(value)),
            Rule::Lines(bound) => bound.holds(stdout.lines().count() as f64),
            Rule::Relative(_) => false,
            Rule::Zero => stdout.parse::<f64>().map_or(true, |value| value == 0.0),
        }
    }

    /// Whether the verdict is the same whatever was dropped between the kept ends of a stream.
    fn is_settled_by(&self, kept: &[Vec<String>; 2]) -> bool {
        let ([stdout, stderr], mut parts) = (kept, kept.iter().flatten());
        let joined = || stdout.concat().trim().to_owned();
        match self {
            _ if stdout.len() == 1 && stderr.len() == 1 => true,
            Rule::Contains(text) | Rule::Lacks(text) => parts.any(|part| part.contains(text)),
            Rule::Shows(text) => parts.any(|part| has_words(part, text)),
            Rule::Matches(source) => pattern(source).is_ok_and(|pattern| {
                kept.iter().any(|parts| match &parts[..] {
                    // An anchor would take the cut for the end of a line.
                    [head, tail] => {
                        pattern.find(head).is_some_and(|found| found.end() < head.len())
                            || pattern.find_iter(tail).any(|found| found.start() > 0)
                    }
                    whole => whole.iter().any(|text| !text.is_empty() && pattern.is_match(text.trim())),
                })
            }),
            Rule::Prints(_) => stdout.len() == 1 && !joined().is_empty(),
            _ if stdout.len() == 1 => true,
            Rule::Empty | Rule::NotEmpty => !joined().is_empty(),
            Rule::Lines(Bound(_, limit)) => joined().lines().count() as f64 > *limit,
            Rule::Number(_) | Rule::Relative(_) => false,
            Rule::Zero => joined().split_whitespace().nth(1).is_some(),
        }
    }

    fn is_count(&self) -> bool {
        matches!(self, Rule::Prints(_) | Rule::Number(_) | Rule::Matches(_) | Rule::Shows(_) | Rule::Contains(_))
    }
}

fn pattern(source: &str) -> Result<regex::Regex, regex::Error> {
    regex::RegexBuilder::new(source).multi_line(true).crlf(true).build()
}

fn has_words(output: &str, words: &str) -> bool {
    output.match_indices(words).any(|(at, _)| {
        !output.get(..at).is_some_and(|before| before.ends_with(char::is_alphanumeric))
            && !output.get(at + words.len()..).is_some_and(|after| after.starts_with(char::is_alphanumeric))
    })
}

/// The one number that a command printed: alone, before a file's name as `wc` does, or as the sum of
/// the `file:count` lines of `grep -c`.
fn number(stdout: &str) -> Option<f64> {
    let parse = |word: &str| word.trim_end_matches('%').parse::<f64>().ok().filter(|value| value.is_finite());
    let words: Vec<&str> = stdout.split_whitespace().take(3).collect();
    let counts = || stdout.lines().map(|line| line.rsplit_once(':').and_then(|(_, count)| parse(count.trim()))).sum();
    match words[..] {
        [] => None,
        [first] => parse(first).or_else(counts),
        [first, name] if !stdout.contains('\n') && parse(name).is_none() => parse(first).or_else(counts),
        _ => counts(),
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
            Rule::Number(Bound(sign, limit)) => write!(f, "prints a number {sign} {limit}"),
            Rule::Lines(Bound(sign, limit)) => write!(f, "line count {sign} {limit}"),
            Rule::Relative(percent) if *percent < 0.0 => write!(f, "{}% lower", -percent),
            Rule::Relative(percent) => write!(f, "{percent}% higher"),
            Rule::Zero => write!(f, "exit 0 and prints no number but 0"),
        }
    }
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let exit = match self.exit {
            Some(Exit::Code(code)) => Some(format!("exit {code}")),
            Some(Exit::NonZero) => Some("exit not 0".to_owned()),
            Some(Exit::Any) => Some("any exit code".to_owned()),
            None => self.rules.is_empty().then(|| "exit 0".to_owned()),
        };
        let words = self.words.iter().map(|words| format!("judged: {words}"));
        let parts: Vec<String> = exit
            .into_iter()
            .chain(self.rules.iter().map(Rule::to_string))
            .chain(self.needs_new_tests.then(|| "with new tests".into()))
            .chain(words)
            .collect();
        f.write_str(&parts.join(", "))
    }
}
