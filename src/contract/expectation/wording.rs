//! The grammar of pass conditions. Words are read whole, or not at all.

use super::{Bound, Exit, Expectation, Rule, pattern};
use crate::contract::Source;
use crate::contract::markdown::inline::{Form, Piece, code_span};

/// What a command is known to do, which settles what "0" or "no matches" means.
#[derive(Clone, Copy, Default)]
pub struct Tool {
    searches: bool,
    counts: bool,
    /// It exits 0 whatever it finds, as `find` does.
    lists: bool,
    /// A search that prints nothing either way.
    pub quiet: bool,
    /// A configured check, whose command the contract does not show.
    unknown: bool,
}

impl Tool {
    pub fn of(source: &Source) -> Tool {
        let Source::Shell(command) = source else { return Tool { unknown: true, ..Tool::default() } };
        let Some(statements) = crate::shell::parse(command) else { return Tool { unknown: true, ..Tool::default() } };
        let stages = crate::shell::stages(&statements);
        // The search may be behind `xargs`, or in the text of `sh -c`.
        let words: Vec<String> = stages.iter().flat_map(|stage| stage.argv()).collect();
        let words = || words.iter().flat_map(|word| word.split_whitespace());
        let is_search = |word: &str| crate::ecosystem::runs(&[word], |programs| &programs.searches);
        let last = stages.last().filter(|stage| stage.argv().iter().any(|word| is_search(word)));
        let has_option = |short, long| last.is_some_and(|stage| stage.has_option(short, long));
        Tool {
            searches: words().any(is_search),
            counts: words().any(|word| word == "wc") || has_option('c', "--count"),
            lists: words().any(|word| ["find", "ls-files"].contains(&word)),
            quiet: has_option('q', "--quiet") && !command.starts_with('!'),
            unknown: false,
        }
    }

    /// Its exit code says little, or the opposite of what is wanted.
    pub fn searches_or_counts(self) -> bool {
        self.searches || self.counts || self.lists
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Understood {
    Whole,
    No,
    /// Nor can a verifier be left with the words, as they speak of a command that fails.
    AsksForFailure,
}

#[derive(Clone, PartialEq)]
enum Token {
    /// In lower case.
    Word(String),
    Quoted(String),
    Pattern(String),
}

enum Clause {
    Success,
    NewTests,
    Exit(Exit),
    Rules(Vec<Rule>),
}

const FILLER: [&str; 12] =
    ["it", "the", "all", "should", "must", "is", "be", "expect", "expected", "exactly", "code", "status"];

/// Starts a clause that follows a bracket or "with".
const ASIDE: &str = "(";

impl Expectation {
    /// Adds a written condition if all of it is in the grammar. An error says what is broken in it.
    pub(in crate::contract) fn add(&mut self, condition: &[Piece], tool: Tool) -> Result<Understood, String> {
        let mut read = self.clone();
        let mut is_whole = true;
        let mut asks_for_failure = false;
        for tokens in clauses(condition) {
            let shape = shape(&tokens);
            let names_exit = shape.starts_with("exit") && tokens.iter().filter_map(number).any(|code| code != 0.0);
            asks_for_failure |= names_exit
                || shape.starts_with("fail")
                || ["non-zero", "not succeed", "not pass", "not exit"].iter().any(|it| shape.contains(it));
            // "contains `a`, `b` and `c`"
            let clause = match (read.rules.last(), &tokens[..]) {
                // In "passes (`a.test.ts`)" and "passes with `--release`" the value is not what is printed.
                (_, [Token::Word(first), ..]) if first == ASIDE && ["Q", "N"].contains(&shape.as_str()) => None,
                (Some(Rule::Contains(_)), [Token::Quoted(text)]) => rule(Rule::Contains(text.clone())),
                (Some(Rule::Lacks(_)), [Token::Quoted(text)]) => rule(Rule::Lacks(text.clone())),
                _ => clause(&shape, &tokens, tool),
            };
            match clause {
                None => is_whole = false,
                Some(Clause::Success) => {}
                Some(Clause::NewTests) => read.needs_new_tests = true,
                Some(Clause::Exit(exit)) if read.exit.is_some_and(|other| other != exit) => {
                    return Err("it names two exit codes. Keep one".to_owned());
                }
                Some(Clause::Exit(exit)) => read.exit = Some(exit),
                Some(Clause::Rules(rules)) => read.rules.extend(rules),
            }
        }
        if !is_whole {
            return Ok(if asks_for_failure { Understood::AsksForFailure } else { Understood::No });
        }
        for rule in &read.rules {
            match rule {
                Rule::Empty if tool.quiet && read.exit.is_none() => {
                    return Err("a search with -q never prints. Leave out -q, or write `exit 0` or `exit 1`".to_owned());
                }
                Rule::Matches(source) if pattern(source).is_err() => {
                    return Err(format!("/{source}/ is not a valid pattern. For plain text write `contains`"));
                }
                _ => {}
            }
        }
        read.may_search = read.reads_output() && (tool.searches || tool.unknown);
        if read.is_exit_zero() {
            read.exit = None;
        }
        *self = read;
        Ok(Understood::Whole)
    }

    /// Leaves words to the verifier.
    pub(in crate::contract) fn add_free_words(&mut self, words: &str) {
        self.words = Some(self.words.take().map_or(words.to_owned(), |earlier| format!("{earlier}; {words}")));
    }
}

/// A condition that was given as plain text, as Markdown that reads the same.
pub fn standard_form(condition: &str) -> String {
    let tokens = tokens(condition);
    let write = |(index, token): (usize, &Token)| match token {
        // Alone, `empty` would be the condition and not the text.
        Token::Quoted(text) if is_wording(text) && (index == 0 || tokens[index - 1] == Token::Word(",".to_owned())) => {
            code_span(&format!("\"{text}\""))
        }
        Token::Word(word) => word.clone(),
        Token::Quoted(text) if text.is_empty() => "\"\"".to_owned(),
        Token::Quoted(text) => code_span(text),
        Token::Pattern(source) => code_span(&format!("/{source}/")),
    };
    tokens.iter().enumerate().map(write).collect::<Vec<_>>().join(" ").replace(" ,", ",")
}

/// Splits at commas, brackets, "and" and "with", and after a pattern.
fn clauses(condition: &[Piece]) -> Vec<Vec<Token>> {
    let mut clauses: Vec<Vec<Token>> = Vec::new();
    let mut open: Vec<Token> = Vec::new();
    for piece in condition {
        let is_value = piece.form == Form::Code
            && !match shape(&open).as_str() {
                "" => is_wording(&piece.text),
                "match" | "matches" => matches!(tokens(&piece.text)[..], [Token::Pattern(_)]),
                _ => false,
            };
        for token in if is_value { vec![Token::Quoted(piece.text.clone())] } else { tokens(&piece.text) } {
            let so_far = shape(&open);
            match &token {
                Token::Word(word) if word == "with" && so_far.starts_with("exit") && !so_far.contains('N') => continue,
                Token::Word(word) if word == "and" && so_far.ends_with("between N") => open.push(token),
                Token::Word(word) if [",", "and"].contains(&word.as_str()) => clauses.push(std::mem::take(&mut open)),
                Token::Word(word) if [ASIDE, "with"].contains(&word.as_str()) => {
                    clauses.push(std::mem::replace(&mut open, vec![Token::Word(ASIDE.to_owned())]));
                }
                Token::Pattern(_) => clauses.push(open.drain(..).chain([token]).collect()),
                _ => open.push(token),
            }
        }
    }
    clauses.push(open);
    clauses.retain(|clause| !clause.is_empty() && clause[..] != [Token::Word(ASIDE.to_owned())]);
    clauses
}

/// Whether code is a condition in itself, as the manual prints them, and not a value that a program may print.
fn is_wording(code: &str) -> bool {
    let is_read = |tokens: &Vec<Token>| clause(&shape(tokens), tokens, Tool::default()).is_some();
    let clauses = clauses(&[Piece::words(code)]);
    let is_value =
        ["", "N", "ok", "green", "success", "none", "pass", "fail", "-"].contains(&shape(&tokens(code)).as_str());
    !is_value && clauses.iter().all(is_read)
}

fn tokens(text: &str) -> Vec<Token> {
    static TOKEN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        let quoted = r#""([^"]*)"|“([^”]*)”|'([^']*)'|‘([^’]*)’|`([^`]*)`"#;
        let others = r"/(.+)/(?:[ ,.;)]|$)|[<>=≥≤]+|[(),;%]|(?:[^ \t(),;%<>=≥≤]|,[0-9]{3})+";
        regex::Regex::new(&format!("{quoted}|{others}")).expect("the tests read conditions")
    });
    let token = |found: regex::Captures| match (found.get(6), found.iter().skip(1).flatten().next()) {
        (Some(source), _) => Some(Token::Pattern(source.as_str().to_owned())),
        (None, Some(quoted)) => Some(Token::Quoted(quoted.as_str().trim().to_owned())),
        (None, None) => match found[0].trim_end_matches(['.', ':']) {
            "" => None,
            ")" | ";" => Some(Token::Word(",".to_owned())),
            word => Some(Token::Word(word.to_lowercase())),
        },
    };
    TOKEN.captures_iter(&text.replace('\u{a0}', " ")).filter_map(token).collect()
}

fn number(token: &Token) -> Option<f64> {
    let (Token::Word(text) | Token::Quoted(text)) = token else { return None };
    text.parse().ok().filter(|value: &f64| value.is_finite())
}

/// A clause's words without the filler, with `N` for a number, `Q` for quoted text and `/` for a pattern.
fn shape(tokens: &[Token]) -> String {
    let words = tokens.iter().take(20).filter_map(|token| match token {
        _ if number(token).is_some() => Some("N"),
        Token::Word(word) if FILLER.contains(&word.as_str()) || word == ASIDE => None,
        Token::Word(word) if word.starts_with('/') => Some("path"),
        Token::Word(word) => Some(word.as_str()),
        Token::Quoted(_) => Some("Q"),
        Token::Pattern(_) => Some("/"),
    });
    let shape = words.collect::<Vec<_>>().join(" ");
    shape.strip_prefix("output ").or(shape.strip_prefix("stdout ")).unwrap_or(&shape).to_owned()
}

fn rule(rule: Rule) -> Option<Clause> {
    Some(Clause::Rules(vec![rule]))
}

fn clause(shape: &str, tokens: &[Token], tool: Tool) -> Option<Clause> {
    if tokens.len() > 12 {
        return None;
    }
    let numbers: Vec<f64> = tokens.iter().filter_map(number).collect();
    let value = tokens.iter().rev().find_map(|token| match token {
        Token::Word(_) if number(token).is_none() => None,
        Token::Word(text) | Token::Quoted(text) | Token::Pattern(text) => Some(text.clone()),
    });
    let value = value.unwrap_or_default();
    let (verb, object) = match shape.split_once(' ') {
        Some(("print" | "prints" | "outputs", object)) => ("prints", object),
        Some(("return" | "returns" | "find" | "finds", object)) => ("returns", object),
        _ => ("", shape),
    };
    match (verb, object) {
        ("", "pass" | "passes" | "tests pass" | "succeed" | "succeeds" | "success" | "green" | "ok") => {
            Some(Clause::Success)
        }
        ("", "-" | "—" | "–" | "n/a" | "✅") => Some(Clause::Success),
        ("", "new tests") => Some(Clause::NewTests),
        ("", "exit N" | "exits N" | "exit = N") => Some(Clause::Exit(Exit::Code(value.parse().ok()?))),
        ("", "fail" | "fails" | "exit non-zero" | "exits non-zero" | "non-zero exit") => {
            Some(Clause::Exit(Exit::NonZero))
        }
        ("", "any exit") => Some(Clause::Exit(Exit::Any)),
        (_, "empty" | "nothing" | "none" | "no output" | "no match" | "no matches" | "no results") => {
            rule(if tool.counts { Rule::Prints("0".to_owned()) } else { Rule::Empty })
        }
        ("", "not empty" | "non-empty") => rule(Rule::NotEmpty),
        ("", "contain Q" | "contains Q" | "contain N" | "contains N") => rule(Rule::Contains(value)),
        ("", "does not contain Q" | "not contain Q" | "does not contain N") => rule(Rule::Lacks(value)),
        ("", "/" | "match /" | "matches /" | "match Q" | "matches Q") => rule(Rule::Matches(value)),
        ("", "Q") => rule(Rule::Shows(value)),
        ("prints", "Q") if value.is_empty() => rule(Rule::Empty),
        ("prints", "Q" | "N") => rule(Rule::Prints(value)),
        // A bare 0 is said of exit codes and of counts, and for a search those two are opposites.
        (_, "N") if value == "0" && !tool.counts => (!tool.searches).then(|| Clause::Rules(vec![Rule::Zero])),
        ("returns", "N") if !tool.counts => None,
        (_, "N" | "= N" | "== N") if value.parse::<u64>().is_ok() => rule(Rule::Prints(value)),
        ("", "N % lower" | "at least N % lower") if numbers[0] > 0.0 => rule(Rule::Relative(-numbers[0])),
        ("", "N % higher" | "at least N % higher") if numbers[0] > 0.0 => rule(Rule::Relative(numbers[0])),
        _ => bounds(object, &numbers, tool).map(Clause::Rules),
    }
}

/// ">= 3", "at most 10 lines", "3 or more", "between 1 and 5".
fn bounds(shape: &str, numbers: &[f64], tool: Tool) -> Option<Vec<Rule>> {
    let shape = shape.replace(" %", "");
    let of_lines = [" lines", " line", " matches", " match"].iter().find_map(|unit| shape.strip_suffix(unit));
    let signs: &[&'static str] = match of_lines.unwrap_or(&shape) {
        "between N and N" => &[">=", "<="],
        ">= N" | "≥ N" | "at least N" | "N or more" => &[">="],
        "<= N" | "≤ N" | "at most N" | "no more than N" | "N or fewer" | "N or less" => &["<="],
        "> N" | "more than N" | "above N" => &[">"],
        "< N" | "less than N" | "fewer than N" | "below N" | "under N" => &["<"],
        "N" | "= N" | "== N" => &["="],
        _ => return None,
    };
    let rule = if of_lines.is_some() && !tool.counts { Rule::Lines } else { Rule::Number };
    Some(signs.iter().zip(numbers).map(|(sign, limit)| rule(Bound(sign, *limit))).collect())
}
