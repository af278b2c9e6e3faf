//! Lays out the runner's commit messages, in the style of the repository's log.

use std::sync::LazyLock;

use regex::Regex;

use crate::ids::GoalId;
use crate::text;
use crate::workspace::Git;

const TRAILER: &str = "Visidog-Goal";
const RECENT_SUBJECTS: &str = "6";
const WIDTH: usize = 72;
/// A worker's own subject is cut only if it is far too long.
const MAX_SUBJECT_CHARS: usize = 100;

static CONVENTIONAL: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"^(build|chore|ci|docs|feat|fix|perf|refactor|revert|style|test)(\(.+?\))?!?: ").ok());

/// The subjects of the latest commits that visidog did not make.
pub fn recent_subjects(git: &Git) -> Vec<String> {
    let not_ours = format!("--grep=^{TRAILER}:");
    let log =
        ["log", "-n", RECENT_SUBJECTS, "--no-merges", "--no-show-signature", "--format=%s", "--invert-grep", &not_ours];
    git.text(&log).unwrap_or_default().lines().map(|subject| text::one_line(subject, MAX_SUBJECT_CHARS)).collect()
}

pub struct CommitMessage {
    pub subject: String,
    pub body: String,
}

impl CommitMessage {
    /// A message in the runner's own words. It gets the prefix `chore:` if the log uses Conventional Commits.
    pub fn in_log_style(git: &Git, subject: &str, body: &str) -> CommitMessage {
        let subject = styled(subject, &recent_subjects(git));
        CommitMessage { subject: text::one_line(&subject, WIDTH), body: body.into() }
    }

    /// The whole message, with a trailer that names the goal.
    pub fn text(&self, goal: &GoalId) -> String {
        let body = self.body.replace(|c: char| c.is_control() && c != '\n', " ");
        let lines: Vec<String> = body.trim().lines().map(wrapped).collect();
        format!("{}\n\n{}\n\n{TRAILER}: {goal}\n", text::one_line(&self.subject, MAX_SUBJECT_CHARS), lines.join("\n"))
    }
}

fn styled(subject: &str, others: &[String]) -> String {
    let has_type = |subject: &str| CONVENTIONAL.as_ref().is_some_and(|form| form.is_match(subject));
    let most_have_type = others.iter().filter(|other| has_type(other)).count() * 2 > others.len();
    if has_type(subject) || !most_have_type {
        return subject.into();
    }
    // A word such as README keeps its capitals.
    match subject.split_at_checked(1) {
        Some((first, rest)) if rest.starts_with(char::is_lowercase) => format!("chore: {}{rest}", first.to_lowercase()),
        _ => format!("chore: {subject}"),
    }
}

/// Wraps a line that is too long for the usual commit linters, unless it is indented.
fn wrapped(line: &str) -> String {
    if line.chars().count() <= MAX_SUBJECT_CHARS || line.starts_with(' ') {
        return line.into();
    }
    let mut lines: Vec<String> = Vec::new();
    for word in line.split_whitespace() {
        match lines.last_mut().filter(|last| last.chars().count() + word.chars().count() < WIDTH) {
            Some(last) => *last += &format!(" {word}"),
            None => lines.push(word.into()),
        }
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_gets_a_type_only_where_most_have_one() {
        let typed = ["fix(api): keep order".to_owned(), "feat!: drop v1".into(), "Initial commit".into()];
        assert_eq!(styled("Merge main", &typed), "chore: merge main");
        assert_eq!(styled("README first", &typed), "chore: README first");
        assert_eq!(styled("fix: own", &typed), "fix: own");
        assert_eq!(styled("Merge main", &typed[1..]), "Merge main");
        assert_eq!(styled("Merge main", &[]), "Merge main");
    }

    #[test]
    fn a_long_paragraph_is_wrapped() {
        let text = CommitMessage { subject: "A\nB".into(), body: "word ".repeat(40) }.text(&"g".into());
        assert!(text.starts_with("A B\n\nword ") && text.ends_with("word\n\nVisidog-Goal: g\n"), "{text}");
        assert!(text.lines().all(|line| line.len() <= WIDTH));
    }
}
