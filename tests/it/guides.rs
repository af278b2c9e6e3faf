//! Runs the commands that the manual's walk-throughs show, and compares their output with the page's.
//!
//! In a `console` block, a line that starts with `$ ` is a command, and the lines below it are its output. A line of
//! `...` stands for any number of lines. A command must exit 0, unless the next one is `echo $?`.
//!
//! A block that follows `<!-- file: PATH -->` is that file. If the example has the file, the two must be equal.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::Regex;

use crate::support::*;

const SHOW_EXIT_CODE: &str = "echo $?";

/// What differs from run to run, and the text that replaces it on both sides of a comparison.
static MASKS: LazyLock<[(Regex, &str); 4]> = LazyLock::new(|| {
    [
        (r"(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\dZ?", "TIME"),
        (r"\b(\d+[hm] )*\d+(\.\d+)?(ms|s|m)\b", "DURATION"),
        (r"\b[0-9a-f]{10,}\b", "HASH"),
        (r"(/tmp|\S*/scenario-\w+)/\S+", "PATH"),
    ]
    .map(|(pattern, mask)| (Regex::new(pattern).unwrap(), mask))
});

static DIGEST: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b[0-9a-f]{20}\b").unwrap());

enum Step {
    File { path: String, content: String },
    Command { line: String, output: Vec<String> },
}

fn steps(page: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut file = None;
    let mut events = Parser::new(page);
    while let Some(event) = events.next() {
        match event {
            Event::Html(html) => {
                let path = html.trim().strip_prefix("<!-- file: ").and_then(|rest| rest.strip_suffix(" -->"));
                file = path.map(String::from);
            }
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                let mut content = String::new();
                while let Some(Event::Text(text)) = events.next() {
                    content.push_str(&text);
                }
                if let Some(path) = file.take() {
                    steps.push(Step::File { path, content });
                } else if &*language == "console" {
                    steps.extend(commands(&content));
                }
            }
            _ => {}
        }
    }
    steps
}

fn commands(block: &str) -> Vec<Step> {
    let mut commands = Vec::new();
    for line in block.lines() {
        if let Some(command) = line.strip_prefix("$ ") {
            commands.push(Step::Command { line: command.to_owned(), output: Vec::new() });
        } else if let Some(Step::Command { output, .. }) = commands.last_mut() {
            output.push(masked(line));
        } else {
            panic!("a console block must begin with a command:\n{block}");
        }
    }
    commands
}

fn masked(line: &str) -> String {
    let mut line = line.trim_end().to_owned();
    for (pattern, mask) in MASKS.iter() {
        line = pattern.replace_all(&line, *mask).into_owned();
    }
    line
}

fn lines_match(shown: &[String], real: &[String]) -> bool {
    match shown.split_first() {
        None => real.is_empty(),
        Some((first, rest)) if first == "..." => (0..=real.len()).any(|omitted| lines_match(rest, &real[omitted..])),
        Some((first, rest)) => real.first() == Some(first) && lines_match(rest, &real[1..]),
    }
}

/// Follows the page in a committed copy of `examples/EXAMPLE`.
fn follow(page: &str, example: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let text = fs::read_to_string(root.join(page)).unwrap();
    assert_holds(&text, &format!("examples/{example}"));
    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let scenario = Scenario::empty().env("PATH", path);
    Ran::of(scenario.program("cp").arg("-R").arg(root.join("examples").join(example).join(".")).arg(".")).exits(0);
    scenario.sh("git config --global user.name Test; git config --global user.email test@example.invalid");
    let scenario = scenario.commit();

    let steps = steps(&text);
    assert!(!steps.is_empty(), "{page} shows no command");
    let mut mismatches = String::new();
    let mut exit_code = 0;
    // A reader pastes the digest that their own run printed, so the test does too.
    let mut digest = String::new();
    for (index, step) in steps.iter().enumerate() {
        match step {
            Step::File { path, content } if scenario.has(path) => assert_eq!(&scenario.read(path), content, "{path}"),
            Step::File { path, content } => scenario.write(path, content),
            Step::Command { line, output } => {
                let script = format!("exec 2>&1; (exit {exit_code}); {}", DIGEST.replace(line, &digest));
                let ran = Ran::of(scenario.program("sh").args(["-c", &script]));
                exit_code = ran.code;
                if let Some(printed) = DIGEST.find(&ran.stdout) {
                    digest = printed.as_str().to_owned();
                }
                let shows_exit_code =
                    matches!(steps.get(index + 1), Some(Step::Command { line, .. }) if line == SHOW_EXIT_CODE);
                let real: Vec<String> = ran.stdout.lines().map(masked).collect();
                if !lines_match(output, &real) || (exit_code != 0 && !shows_exit_code) {
                    mismatches.push_str(&format!("\n$ {line}\n{}[exit {exit_code}]\n", ran.stdout));
                }
            }
        }
    }
    assert!(mismatches.is_empty(), "{page} differs from the real output of these commands:\n{mismatches}");
}

#[test]
fn readme() {
    follow("README.md", "bug");
}

#[test]
fn turn_checks_green() {
    follow("docs/guides/green.md", "red");
}

#[test]
fn fix_a_bug() {
    follow("docs/guides/bug.md", "bug");
}

#[test]
fn push_a_number() {
    follow("docs/guides/number.md", "queries");
}

#[test]
fn migrate_many_files() {
    follow("docs/guides/migrate.md", "list");
}

#[test]
fn review_in_the_morning() {
    follow("docs/guides/morning.md", "review");
}

#[test]
fn gate_pull_requests() {
    follow("docs/guides/gate.md", "review");
}

#[test]
fn plug_in_your_own_program() {
    follow("docs/agents.md", "red");
}
