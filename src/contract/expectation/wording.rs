//! Pass conditions in their everyday wordings. What is not understood is kept as free words.

use super::{Bound, Exit, Expectation, Rule, pattern};
use crate::contract::Source;
use crate::contract::markdown::inline::{self, Form, Piece};
use crate::contract::markdown::is_one_of;

/// What a command is known to do, which settles what "0" or "no matches" means.
#[derive(Clone, Copy, Default)]
pub struct Tool {
    searches: bool,
    counts: bool,
    /// A search that prints nothing either way.
    quiet: bool,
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
            quiet: has_option('q', "--quiet") && !command.starts_with('!'),
            unknown: false,
        }
    }

    pub fn searches(self) -> bool {
        self.searches
    }
}

#[derive(Clone)]
struct Word {
    raw: String,
    /// Lower case and without accents; empty for quoted text.
    key: String,
}

enum Clause {
    Success,
    NewTests,
    Exit(Exit),
    Rules(Vec<Rule>),
    Ambiguous,
}

const FILLER: &str = "it|the|a|an|should|must|will|is|are|be|expect|expects|expected|command|output|stdout|result|\
                      value|count|number|exactly|only|la|le|un|une|sortie|est|doit|etre|resultat";
const SUCCESS: &str = "pass|passes|passed|passing|all pass|all passing|all passed|tests pass|all tests pass|ok|green|\
    all green|success|succeed|succeeds|successful|exits successfully|exits cleanly|runs successfully|builds|compiles|\
    build succeeds|exit zero|exits zero|zero exit|zero exit code|passe|reussit|succes|vert|✅|✓|✔|-|—|–|n/a";
const FAILURE: &str = "fail|fails|non-zero|nonzero|non-zero exit*|nonzero exit*|exit non-zero|exits non-zero|\
    exit nonzero|exits nonzero|exit code non-zero|exit not 0|exit != 0|exit ≠ 0|exit code != 0|echoue";
const NOTHING: &str = "empty|blank|nothing|none|silent|no|no match|no matches|no results|no hits|no lines|no files|\
    no occurrences|none found|no diff|nothing printed|nothing found|not found|∅|vide|rien|aucun|aucune|pas de|aucune occurrence";
const PRINTS: &str =
    "print|prints|outputs|returns|return|gives|yields|finds|produces|equals|equal|affiche|renvoie|retourne";
const CONTAINS: &str = "has|contain|contains|containing|include|includes|including|mentions|contient|contenir";
const LACKS: &str = "does not contain|doesn't contain|not contain|not containing|does not include|not include|\
    does not print|not print|does not mention|never prints|lacks|without|no|ne contient pas|sans";
const EXIT: &str = "exit|exits|exit code|exit status|exitcode|exits code|exits status|return code|returns exit code|\
    returns exit|rc|$?|code de|code de retour|code retour";
const MATCHES: &str = "match|matches|matching|matches regex|matches pattern|regex|regexp|pattern|correspond|~|=~";
const SIGNS: [(&str, &str); 5] = [
    (
        ">=",
        ">=|≥|greater than or equal to|at least|min|minimum|no less than|no fewer than|au moins|or more|or higher|or above|ou plus",
    ),
    (
        "<=",
        "<=|≤|less than or equal to|at most|max|maximum|up to|no more than|au plus|or less|or fewer|or lower|or below|ou moins",
    ),
    (">", ">|more than|greater than|above|over|plus de"),
    ("<", "<|less than|fewer than|below|under|moins de"),
    ("=", "=|==|to"),
];

impl Expectation {
    /// Adds a written condition. An error says what is ambiguous or broken in it.
    pub(in crate::contract) fn add(&mut self, condition: &[Piece], tool: Tool) -> Result<(), String> {
        let mut understood = true;
        let mut previous: Option<Rule> = None;
        // Beside free words, a lone value or one of several alternatives is only part of their sentence.
        let mut found: Vec<(Rule, bool)> = Vec::new();
        let mut has_alternatives = false;
        for words in clauses(condition) {
            // "contains `a`, `b` and `c`"
            let clause = match (&previous, &words[..]) {
                (Some(Rule::Contains(_)), [word]) if word.key.is_empty() => rule(Rule::Contains(word.raw.clone())),
                (Some(Rule::Lacks(_)), [word]) if word.key.is_empty() => rule(Rule::Lacks(word.raw.clone())),
                _ => clause(&words, tool),
            };
            match clause {
                None => {
                    understood = false;
                    has_alternatives |= words.iter().any(|word| ["or", "ou", "unless", "except"].contains(&&*word.key));
                }
                Some(Clause::Ambiguous) => {
                    return Err("it may mean the exit code or the output. Write `exit N` or `prints N`".to_owned());
                }
                Some(Clause::Success) => {}
                Some(Clause::NewTests) => self.needs_new_tests = true,
                Some(Clause::Exit(exit)) if self.exit.is_some_and(|other| other != exit) => {
                    return Err("it names two exit codes. Keep one".to_owned());
                }
                Some(Clause::Exit(exit)) => self.exit = Some(exit),
                Some(Clause::Rules(rules)) => {
                    previous = rules.last().cloned();
                    found.extend(rules.into_iter().map(|rule| (rule, words.len() > 1)));
                }
            }
        }
        let stands =
            |(rule, has_verb): &(Rule, bool)| understood || !has_alternatives && (*has_verb || *rule == Rule::Empty);
        self.rules.extend(found.into_iter().filter(stands).map(|(rule, _)| rule));
        for rule in &self.rules {
            match rule {
                Rule::Zero if tool.searches => {
                    return Err("`0` is ambiguous here. Write `empty` or `exit 0`".to_owned());
                }
                Rule::Empty if tool.quiet && self.exit.is_none() => {
                    return Err("a search with -q never prints. Leave out -q, or write `exit 0` or `exit 1`".to_owned());
                }
                Rule::Matches(source) if pattern(source).is_err() => {
                    return Err(format!("/{source}/ is not a valid pattern. For plain text write `contains`"));
                }
                _ => {}
            }
        }
        if !understood {
            let words = self.words.take().into_iter().chain([inline::join(condition)]);
            self.words = Some(words.collect::<Vec<_>>().join("; "));
        }
        self.may_search = self.reads_output() && (tool.searches || tool.unknown);
        if self.is_exit_zero() {
            self.exit = None;
        }
        Ok(())
    }
}

/// Splits at commas and "and", outside quotes.
fn clauses(condition: &[Piece]) -> Vec<Vec<Word>> {
    let mut words = Vec::new();
    for piece in condition {
        let is_wording = piece.text.starts_with("exit ")
            || piece.text.starts_with(['<', '>'])
                && number(&piece.text).is_none()
                && piece.text.ends_with(|c: char| c.is_ascii_digit());
        if piece.form == Form::Code && !(is_wording && words.is_empty()) {
            words.push(Word { raw: piece.text.clone(), key: String::new() });
        } else {
            split(&piece.text, &mut words);
        }
    }
    let mut clauses = vec![Vec::new()];
    for word in words {
        let Some(open) = clauses.last_mut() else { break };
        let joins =
            ["and", "et", "&", "+"].contains(&&*word.key) && open.iter().all(|word: &Word| word.key != "between");
        let ends_negation = word.key == "or"
            && open.split_last().is_some_and(|(_, verb)| is_one_of(&phrase(verb), LACKS) && verb.len() > 1);
        let exit_with = word.key == "with" && open.last().is_some_and(|last| last.key.starts_with("exit"));
        match word.key.as_str() {
            _ if exit_with => {}
            "," | "with" | "but" => clauses.push(Vec::new()),
            _ if joins || ends_negation => clauses.push(Vec::new()),
            // A bound may follow its pattern with no comma.
            _ if word.raw.len() > 2 && word.raw.starts_with('/') && word.raw.ends_with('/') => {
                open.push(word);
                clauses.push(Vec::new());
            }
            _ => open.push(word),
        }
    }
    clauses.retain(|clause| !clause.is_empty());
    clauses
}

fn split(text: &str, words: &mut Vec<Word>) {
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let close =
            [('"', '"'), ('“', '”'), ('«', '»'), ('\'', '\''), ('‘', '’')].iter().find(|(open, _)| *open == first);
        let after_first = rest.get(first.len_utf8()..).unwrap_or_default();
        let is_sign = |c: char| "<>=≥≤!≠".contains(c);
        let length = match close.and_then(|(_, close)| after_first.split_once(*close)) {
            Some((quoted, after)) => {
                words.push(Word { raw: quoted.trim().to_owned(), key: String::new() });
                rest = after.trim_start();
                continue;
            }
            None if first == '/' && after_first.contains('/') => rest.rfind('/').map(|at| at + 1),
            None if "(),;".contains(first) => Some(1),
            None if is_sign(first) => rest.find(|c| !is_sign(c)),
            None => rest.char_indices().skip(1).find_map(|(at, c)| {
                let in_number =
                    c == ',' && rest.get(at + 1..).is_some_and(|after| after.starts_with(|c: char| c.is_ascii_digit()));
                (c.is_whitespace() || is_sign(c) || "(),;".contains(c) && !in_number).then_some(at)
            }),
        };
        let (word, after) = rest.split_at_checked(length.unwrap_or(rest.len())).unwrap_or((rest, ""));
        let raw = word.trim_end_matches(['.', ':']);
        let key = match raw {
            "(" | ")" | ";" => ",".to_owned(),
            _ => raw.to_lowercase().replace(['é', 'è', 'ê'], "e").replace('à', "a").replace('’', "'"),
        };
        words.extend((!raw.is_empty()).then(|| Word { raw: raw.to_owned(), key }));
        rest = after.trim_start();
    }
}

fn rule(rule: Rule) -> Option<Clause> {
    Some(Clause::Rules(vec![rule]))
}

fn phrase(words: &[Word]) -> String {
    let keys = words.iter().map(|word| if word.key.is_empty() { "\"" } else { word.key.as_str() });
    keys.filter(|key| !is_one_of(key, FILLER)).collect::<Vec<_>>().join(" ")
}

fn clause(words: &[Word], tool: Tool) -> Option<Clause> {
    let (last, lead) = words.split_last().filter(|_| words.len() <= 12)?;
    let (whole, verb) = (phrase(words), phrase(lead));
    let after_prints = match whole.split_once(' ') {
        Some((first, rest)) if is_one_of(first, PRINTS) || first == "shows" => rest,
        _ => &whole,
    };
    let quoted = last.key.is_empty();
    let nothing = || rule(if tool.counts { Rule::Prints("0".to_owned()) } else { Rule::Empty });
    let text = last.raw.clone();
    let slashed = last.raw.strip_prefix('/').and_then(|rest| rest.strip_suffix('/'));
    let is_exit = is_one_of(verb.trim_end_matches([' ', '=']), EXIT);
    match () {
        _ if is_one_of(&whole, SUCCESS) => Some(Clause::Success),
        _ if whole == "any exit code" => Some(Clause::Exit(Exit::Any)),
        _ if let Some(percent) = relative(&whole) => rule(Rule::Relative(percent)),
        _ if is_one_of(&whole, "new tests|new test") => Some(Clause::NewTests),
        _ if tool.searches && is_one_of(&whole, "found|match|matches|match found|matches found") => {
            Some(Clause::Success)
        }
        _ if tool.counts && is_one_of(after_prints, "non-zero|nonzero|not 0") => rule(Rule::Number(Bound(">", 0.0))),
        _ if is_one_of(&whole, FAILURE) => Some(Clause::Exit(Exit::NonZero)),
        _ if is_one_of(after_prints, NOTHING) => nothing(),
        _ if is_one_of(after_prints, "not empty|non-empty|nonempty|something|some|non vide") => rule(Rule::NotEmpty),
        _ if is_exit => last.raw.parse().ok().map(|code| Clause::Exit(Exit::Code(code))),
        _ if is_one_of(&verb, MATCHES) && (quoted || slashed.is_some()) || verb.is_empty() && slashed.is_some() => {
            rule(Rule::Matches(slashed.map_or(text, str::to_owned)))
        }
        _ if is_one_of(&verb, CONTAINS) && (quoted || lead.last().is_some_and(|word| word.key != "a")) => {
            rule(Rule::Contains(text))
        }
        _ if is_one_of(&verb, LACKS) && (quoted || verb.contains("contain")) => rule(Rule::Lacks(text)),
        _ if tool.searches
            && words.len() <= 4
            && is_one_of(after_prints, "no*|zero*|aucun*|aucune*")
            && !whole.contains("than") =>
        {
            nothing()
        }
        // "returns 0" is said of exit codes and of counts.
        _ if last.raw == "0" && !tool.counts && (lead.is_empty() || verb.starts_with("return")) => rule(Rule::Zero),
        _ if verb.starts_with("return") && !tool.counts && !quoted && text.parse::<u8>().is_ok() => Some(
            text.parse()
                .ok()
                .filter(|_| tool.searches)
                .map_or(Clause::Ambiguous, |code| Clause::Exit(Exit::Code(code))),
        ),
        _ if verb.is_empty() && lead.is_empty() && number(&text).is_none() => {
            quoted.then(|| rule(Rule::Shows(text)))?
        }
        _ if verb == "shows" && quoted => rule(Rule::Shows(text)),
        _ if is_one_of(&verb, PRINTS) && lead.last().is_some_and(|word| !["a", "an", "the"].contains(&&*word.key))
            || (verb.is_empty() || is_one_of(&verb, "=|==")) && (quoted || text.parse::<u64>().is_ok()) =>
        {
            rule(if text.is_empty() { Rule::Empty } else { Rule::Prints(text) })
        }
        _ => bounds(words, tool).map(Clause::Rules),
    }
}

fn number(word: &str) -> Option<f64> {
    word.trim_end_matches('%').parse().ok().filter(|value: &f64| value.is_finite())
}

/// "20% lower" or "at least 10% higher", as a signed change in percent.
fn relative(words: &str) -> Option<f64> {
    let (percent, direction) = words.strip_prefix("at least ").unwrap_or(words).split_once('%')?;
    let percent = number(percent.trim()).filter(|percent| *percent > 0.0)?;
    match direction.trim() {
        "lower" => Some(-percent),
        "higher" => Some(percent),
        _ => None,
    }
}

/// ">= 3", "at most 10 lines", "3 or more", "between 1 and 5".
fn bounds(words: &[Word], tool: Tool) -> Option<Vec<Rule>> {
    let is_unit = |word: &Word| is_one_of(&word.key, "line|lines|match|matches|hits|results|files|occurrences|lignes");
    let numbers: Vec<f64> = words.iter().filter_map(|word| number(&word.raw)).collect();
    let is_wording = |word: &&Word| {
        number(&word.raw).is_none() && !is_unit(word) && word.key != "%" && !is_one_of(&word.key, PRINTS)
    };
    let wording = phrase(&words.iter().filter(is_wording).cloned().collect::<Vec<_>>());
    let bounds = match numbers[..] {
        [low, high] if wording == "between and" => vec![Bound(">=", low), Bound("<=", high)],
        [limit] if wording.is_empty() => vec![Bound("=", limit)],
        [limit] => vec![Bound(SIGNS.iter().find(|(_, names)| is_one_of(&wording, names))?.0, limit)],
        _ => return None,
    };
    let of_lines = words.iter().any(is_unit) && !tool.counts;
    Some(bounds.into_iter().map(if of_lines { Rule::Lines } else { Rule::Number }).collect())
}
