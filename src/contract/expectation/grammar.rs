//! The grammar of pass conditions, such as "exit 0" or "contains `ok`, at most 3 lines".

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::command_traits::CommandTraits;
use super::rule::{Bound, Comparison, Exit, Rule};
use crate::contract::markdown::inline::{Form, Piece, code_span};

#[derive(Clone, PartialEq)]
enum Token {
    /// A word or a punctuation mark, in lower case.
    Word(String),
    Quoted(String),
    /// The text between the slashes of `/pattern/`.
    Pattern(String),
}

/// What one comma-separated part of a condition demands.
pub enum Clause {
    Success,
    NewTests,
    Exit(Exit),
    Rules(Vec<Rule>),
}

pub struct ParsedCondition {
    /// The clauses that are in the grammar.
    pub clauses: Vec<Clause>,
    pub has_unknown_clause: bool,
    /// Some clause, known or not, says that the command should fail.
    pub mentions_failure: bool,
}

/// Words that do not change what a clause means.
const FILLER: [&str; 12] =
    ["it", "the", "all", "should", "must", "is", "be", "expect", "expected", "exactly", "code", "status"];

/// The first token of a clause that follows an opening bracket or "with".
const BRACKET: &str = "(";

/// `last_rule` is the last rule of an earlier condition for the same command, which this one may continue.
pub fn parse(condition: &[Piece], traits: CommandTraits, last_rule: Option<&Rule>) -> ParsedCondition {
    let mut parsed = ParsedCondition { clauses: Vec::new(), has_unknown_clause: false, mentions_failure: false };
    let mut last_rule = last_rule.cloned();
    for tokens in split_clauses(condition) {
        let shape = shape(&tokens);
        parsed.mentions_failure |= mentions_failure(&shape, &tokens);
        let clause = match (&last_rule, &tokens[..]) {
            // In "passes (`a.test.ts`)" and "passes with `--release`", the value is not what is printed.
            (_, [Token::Word(first), ..]) if first == BRACKET && ["Q", "N"].contains(&shape.as_str()) => None,
            // A bare value continues a list, as in "contains `a`, `b` and `c`".
            (Some(Rule::Contains(_)), [Token::Quoted(text)]) => rule(Rule::Contains(text.clone())),
            (Some(Rule::Lacks(_)), [Token::Quoted(text)]) => rule(Rule::Lacks(text.clone())),
            _ => parse_clause(&shape, &tokens, traits),
        };
        if let Some(Clause::Rules(rules)) = &clause {
            last_rule = rules.last().cloned();
        }
        match clause {
            Some(clause) => parsed.clauses.push(clause),
            None => parsed.has_unknown_clause = true,
        }
    }
    parsed
}

fn mentions_failure(shape: &str, tokens: &[Token]) -> bool {
    let names_failing_exit = shape.starts_with("exit") && tokens.iter().filter_map(number).any(|code| code != 0.0);
    names_failing_exit
        || shape.starts_with("fail")
        || ["non-zero", "not succeed", "not pass", "not exit"].iter().any(|words| shape.contains(words))
}

/// Turns a condition in plain text into Markdown that parses to the same condition.
pub fn standard_form(condition: &str) -> String {
    let tokens = tokens(condition);
    let mut words = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        let starts_clause = index == 0 || tokens[index - 1] == Token::Word(",".to_owned());
        words.push(match token {
            Token::Word(word) => word.clone(),
            // Without its quotes, `"empty"` would be read as the condition and not as text to look for.
            Token::Quoted(text) if starts_clause && is_condition_in_code(text) => code_span(&format!("\"{text}\"")),
            Token::Quoted(text) if text.is_empty() => "\"\"".to_owned(),
            Token::Quoted(text) => code_span(text),
            Token::Pattern(source) => code_span(&format!("/{source}/")),
        });
    }
    words.join(" ").replace(" ,", ",")
}

/// Splits at commas, brackets, "and" and "with", and after a pattern.
fn split_clauses(condition: &[Piece]) -> Vec<Vec<Token>> {
    let mut clauses: Vec<Vec<Token>> = Vec::new();
    let mut open: Vec<Token> = Vec::new();
    for piece in condition {
        let piece_tokens = if piece.form == Form::Code && is_literal_value(&piece.text, &open) {
            vec![Token::Quoted(piece.text.clone())]
        } else {
            tokens(&piece.text)
        };
        for token in piece_tokens {
            let so_far = shape(&open);
            match &token {
                Token::Word(word) if word == "with" && so_far.starts_with("exit") && !so_far.contains('N') => continue,
                Token::Word(word) if word == "and" && so_far.ends_with("between N") => open.push(token),
                Token::Word(word) if [",", "and"].contains(&word.as_str()) => clauses.push(std::mem::take(&mut open)),
                Token::Word(word) if [BRACKET, "with"].contains(&word.as_str()) => {
                    clauses.push(std::mem::replace(&mut open, vec![Token::Word(BRACKET.to_owned())]));
                }
                Token::Pattern(_) => {
                    open.push(token);
                    clauses.push(std::mem::take(&mut open));
                }
                _ => open.push(token),
            }
        }
    }
    clauses.push(open);
    clauses.retain(|clause| !clause.is_empty() && clause[..] != [Token::Word(BRACKET.to_owned())]);
    clauses
}

/// Whether a code span that follows the tokens `before` in its clause is one value, and not more of the condition.
fn is_literal_value(code: &str, before: &[Token]) -> bool {
    match shape(before).as_str() {
        "" => !is_condition_in_code(code),
        "match" | "matches" => !matches!(tokens(code)[..], [Token::Pattern(_)]),
        _ => true,
    }
}

/// Whether a code span is a condition, such as `exit 0`, and not a value that a program may print, such as `ok`.
fn is_condition_in_code(code: &str) -> bool {
    const VALUES: [&str; 9] = ["", "N", "ok", "green", "success", "none", "pass", "fail", "-"];
    let is_known = |clause: &Vec<Token>| parse_clause(&shape(clause), clause, CommandTraits::default()).is_some();
    !VALUES.contains(&shape(&tokens(code)).as_str()) && split_clauses(&[Piece::words(code)]).iter().all(is_known)
}

fn tokens(text: &str) -> Vec<Token> {
    // Groups 1 to 5 are the kinds of quotes, and group 6 is a pattern.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let quoted = r#""([^"]*)"|“([^”]*)”|'([^']*)'|‘([^’]*)’|`([^`]*)`"#;
        let others = r"/(.+)/(?:[ ,.;)]|$)|[<>=≥≤]+|[(),;%]|(?:[^ \t(),;%<>=≥≤]|,[0-9]{3})+";
        Regex::new(&format!("{quoted}|{others}")).expect("the pattern is valid")
    });
    let token = |found: Captures| match (found.get(6), found.iter().skip(1).flatten().next()) {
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
        Token::Word(word) if FILLER.contains(&word.as_str()) || word == BRACKET => None,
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

fn parse_clause(shape: &str, tokens: &[Token], traits: CommandTraits) -> Option<Clause> {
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
            rule(if traits.counts { Rule::Prints("0".to_owned()) } else { Rule::Empty })
        }
        ("", "not empty" | "non-empty") => rule(Rule::NotEmpty),
        ("", "contain Q" | "contains Q" | "contain N" | "contains N") => rule(Rule::Contains(value)),
        ("", "does not contain Q" | "not contain Q" | "does not contain N") => rule(Rule::Lacks(value)),
        ("", "/" | "match /" | "matches /" | "match Q" | "matches Q") => rule(Rule::Matches(value)),
        ("", "Q") => rule(Rule::Shows(value)),
        ("prints", "Q") if value.is_empty() => rule(Rule::Empty),
        ("prints", "Q" | "N") => rule(Rule::Prints(value)),
        // A bare 0 may be an exit code or a count, and for a search those two mean opposite things.
        (_, "N") if value == "0" && !traits.counts && traits.searches => None,
        (_, "N") if value == "0" && !traits.counts => rule(Rule::Zero),
        ("returns", "N") if !traits.counts => None,
        (_, "N" | "= N" | "== N") if value.parse::<u64>().is_ok() => rule(Rule::Prints(value)),
        ("", "N % lower" | "at least N % lower") if numbers[0] > 0.0 => rule(Rule::Relative(-numbers[0])),
        ("", "N % higher" | "at least N % higher") if numbers[0] > 0.0 => rule(Rule::Relative(numbers[0])),
        _ => bounds(object, &numbers, traits).map(Clause::Rules),
    }
}

/// Parses bounds such as ">= 3", "at most 10 lines", "3 or more" and "between 1 and 5".
fn bounds(shape: &str, numbers: &[f64], traits: CommandTraits) -> Option<Vec<Rule>> {
    let shape = shape.replace(" %", "");
    let of_lines = [" lines", " line", " matches", " match"].iter().find_map(|unit| shape.strip_suffix(unit));
    let comparisons: &[Comparison] = match of_lines.unwrap_or(&shape) {
        "between N and N" => &[Comparison::AtLeast, Comparison::AtMost],
        ">= N" | "≥ N" | "at least N" | "N or more" => &[Comparison::AtLeast],
        "<= N" | "≤ N" | "at most N" | "no more than N" | "N or fewer" | "N or less" => &[Comparison::AtMost],
        "> N" | "more than N" | "above N" => &[Comparison::Above],
        "< N" | "less than N" | "fewer than N" | "below N" | "under N" => &[Comparison::Below],
        "N" | "= N" | "== N" => &[Comparison::Equal],
        _ => return None,
    };
    let rule = if of_lines.is_some() && !traits.counts { Rule::Lines } else { Rule::Number };
    Some(comparisons.iter().zip(numbers).map(|(&comparison, &limit)| rule(Bound { comparison, limit })).collect())
}
