//! Criterion ids as people write them: `C1`, `AC-2`, `[R3]`, `2.1`, and lists and ranges of them.

use crate::contract::{Criterion, MAX_CRITERIA};

/// Letters and then a number, or a dotted number.
pub fn is_id(word: &str) -> bool {
    let numbered = word.strip_suffix(|c: char| c.is_ascii_lowercase()).unwrap_or(word);
    word.len() <= 24
        && numbered.ends_with(|c: char| c.is_ascii_digit())
        && word.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
        && (word.starts_with(char::is_alphabetic) || word.starts_with(char::is_numeric) && word.contains('.'))
}

/// The id that `text` starts with, and the rest. Unless it is `marked` (in bold), an id needs
/// punctuation after it, or "S3 uploads work" would lose its first word.
pub fn split(text: &str, marked: bool) -> Option<(&str, &str)> {
    let bare = text.trim_start().trim_start_matches(['[', '(']);
    let (word, rest) =
        bare.split_at_checked(bare.find(|c: char| c.is_whitespace() || ":：)]—–".contains(c)).unwrap_or(bare.len()))?;
    let id = word.trim_end_matches('.');
    let after = rest.trim_start();
    let punctuated = id != word || after.starts_with([':', '：', ')', ']', '—', '–']) || after.starts_with("- ");
    let usual = ["C", "AC", "SC", "AC-", "SC-"].contains(&prefix(id));
    let rest = rest.trim_start_matches([')', ']']).trim_start();
    let rest = rest.strip_prefix([':', '：', '—', '–']).or_else(|| rest.strip_prefix("- ")).unwrap_or(rest);
    (is_id(id) && (marked || punctuated || usual)).then_some((id, rest.trim_start()))
}

/// Whether `text` starts as a task of Spec Kit, Kiro or OpenSpec does: with `T012` or `2.1`.
pub fn starts_with_task_number(text: &str) -> bool {
    let word = text.split([' ', ':']).next().unwrap_or_default().trim_end_matches('.');
    is_id(word) && ["", "T"].contains(&prefix(word))
}

/// Whether it starts a series, as `C1` and `SC-001` do and `IPv6` does not.
pub fn is_first(id: &str) -> bool {
    id[prefix(id).len()..].split('.').all(|number| number.parse() == Ok(1))
}

/// `C` of `C12`.
pub fn prefix(id: &str) -> &str {
    id.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default()
}

/// The words of `text`, with ranges such as `C1–C3` spelled out.
pub fn words(text: &str) -> Vec<String> {
    let text = text.replace(" – ", "–").replace("...", "–").replace("..", "–").replace('…', "–");
    let words = text.split(|c: char| c.is_whitespace() || ",;+&/()[]`:".contains(c));
    let words = words.map(|word| word.trim_end_matches('.')).filter(|word| !["", "and"].contains(word));
    words.flat_map(|word| range(word).unwrap_or_else(|| vec![word.to_owned()])).collect()
}

fn range(word: &str) -> Option<Vec<String>> {
    let stem = prefix(word);
    let (first, last) = word.strip_prefix(stem)?.split_once(['–', '—', '-'])?;
    let width = first.len();
    let (first, last): (usize, usize) = (first.parse().ok()?, last.strip_prefix(stem).unwrap_or(last).parse().ok()?);
    (first < last && last - first < MAX_CRITERIA)
        .then(|| (first..=last).map(|n| format!("{stem}{n:0width$}")).collect())
}

/// The ids or positions that `text` consists of, if it holds nothing else.
pub fn list(text: &str) -> Option<Vec<String>> {
    Some(words(text))
        .filter(|words| !words.is_empty() && words.iter().all(|word| is_id(word) || word.parse::<u8>().is_ok()))
}

/// The index of the criterion with this id, or at this position.
pub fn find(criteria: &[Criterion], id: &str) -> Option<usize> {
    let position = || id.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < criteria.len());
    let exact = criteria.iter().position(|criterion| criterion.id == id);
    exact.or_else(|| criteria.iter().position(|criterion| criterion.id.eq_ignore_ascii_case(id))).or_else(position)
}

pub fn unknown(criteria: &[Criterion], id: &str) -> String {
    let known: Vec<&str> = criteria.iter().map(|criterion| criterion.id.as_str()).collect();
    match known[..] {
        [] => format!("there is no criterion {id}. Add `- [ ] {id}: ...` under `## Completion Criteria`"),
        _ => format!("there is no criterion {id}. Add it, or use one of: {}", crate::text::list(&known, 20)),
    }
}
