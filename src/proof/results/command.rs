//! Guesses cheaply what a proof's command runs, to choose which hooks to load and which output to believe.
//!
//! A wrong guess loses the names of tests, so a simple search for words is used, and not the shell parser.

use std::fs;
use std::path::{Path, PathBuf};

/// Programs that can show a runner's output and never run a test.
const TEXT_TOOLS: &[&str] = &[
    "[", "[[", "cat", "cd", "cmp", "cut", "diff", "echo", "exit", "false", "git", "grep", "head", "jq", "ls", "printf",
    "rg", "sed", "set", "sort", "tail", "tee", "test", "tr", "true", "uniq", "wc",
];

/// Each task runner, with the file that has its recipes.
const TASK_FILES: &[(&str, &str)] = &[
    ("make", "Makefile"),
    ("make", "makefile"),
    ("make", "GNUmakefile"),
    ("just", "justfile"),
    ("just", "Justfile"),
    ("task", "Taskfile.yml"),
    ("npm", "package.json"),
    ("pnpm", "package.json"),
    ("yarn", "package.json"),
    ("bun", "package.json"),
    ("node --run", "package.json"),
];

const MAX_SCRIPTS: usize = 8;
const MAX_SCRIPT_BYTES: u64 = 256 * 1024;

/// Whether visidog may make a test runner print more than the command asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verbosity {
    /// The proof's output is being judged, so it must not change.
    AsWritten,
    /// A runner may be asked to print its tests' names.
    MayAdd,
}

/// A proof's command, with the scripts and recipes that it leads to.
pub struct Command {
    pub dir: PathBuf,
    pub verbosity: Verbosity,
    line: String,
    /// The command line and the text of `scripts`, in lower case.
    text: String,
    scripts: Vec<PathBuf>,
}

impl Command {
    pub fn new(dir: &Path, line: &str, verbosity: Verbosity) -> Command {
        let text = line.to_ascii_lowercase();
        let mut command = Command { dir: dir.to_owned(), verbosity, line: line.to_owned(), text, scripts: Vec::new() };
        if !command.only_shows_text() {
            command.read_scripts();
        }
        command
    }

    /// Whether the command or one of its scripts has one of these lower-case words.
    pub fn mentions(&self, words: &[&str]) -> bool {
        words.iter().any(|word| has_word(&self.text, word))
    }

    /// Whether the command line itself has one of these arguments.
    pub fn has_argument(&self, arguments: &[&str]) -> bool {
        self.line.split_whitespace().any(|word| arguments.contains(&word))
    }

    /// Whether the command uses only programs such as `cat` and `grep`, and so runs no test.
    pub fn only_shows_text(&self) -> bool {
        let has_substitution = self.line.contains("$(") || self.line.contains("<(") || self.line.contains('`');
        !has_substitution && self.steps().all(is_text_tool)
    }

    /// Whether only such programs write into its pipes, as in `cat sample.log | ./parse`.
    pub fn only_pipes_text(&self) -> bool {
        let line = self.line.replace("||", ";");
        let Some((writers, _)) = line.rsplit_once('|') else { return false };
        !writers.contains(['(', '`']) && split_steps(writers).all(is_text_tool)
    }

    /// Whether the command does nothing but start one of `programs`, once.
    pub fn runs_once(&self, programs: &[&str]) -> bool {
        let steps: Vec<&str> = self.steps().filter(|step| !is_text_tool(step)).collect();
        let [step] = steps[..] else { return false };
        self.scripts.is_empty() && !has_word(step, "xargs") && programs.iter().any(|program| has_word(step, program))
    }

    pub fn starts_background_job(&self) -> bool {
        self.text.replace("&&", "").replace(">&", "").replace("&>", "").replace("|&", "").contains('&')
    }

    fn steps(&self) -> impl Iterator<Item = &str> {
        split_steps(&self.line)
    }

    fn read_scripts(&mut self) {
        let mut folders = vec![self.dir.clone()];
        let mut unread = vec![self.line.clone()];
        while let Some(text) = unread.pop() {
            let words: Vec<&str> = text.split(|c: char| c.is_whitespace() || ";&|()\"'@=".contains(c)).collect();
            for pair in words.windows(2) {
                if ["cd", "-C", "--prefix"].contains(&pair[0]) && folders.len() < 3 {
                    folders.push(self.dir.join(pair[1]));
                }
            }
            let task_files = TASK_FILES.iter().filter(|(program, _)| has_word(&text, program)).map(|(_, file)| *file);
            let scripts = words.iter().copied().filter(|word| may_be_script(word)).take(MAX_SCRIPTS);
            for name in task_files.chain(scripts) {
                for path in folders.iter().map(|folder| folder.join(name)) {
                    if self.scripts.len() < MAX_SCRIPTS
                        && !self.scripts.contains(&path)
                        && let Some(script) = read_script(&path)
                    {
                        self.text.push('\n');
                        self.text.push_str(&script.to_ascii_lowercase());
                        self.scripts.push(path);
                        unread.push(script);
                    }
                }
            }
        }
    }
}

/// Splits at `;`, `|`, `&&` and line ends outside quotes.
fn split_steps(line: &str) -> impl Iterator<Item = &str> {
    let mut quote = None;
    let mut previous = ' ';
    let ends_step = move |c: char| {
        let is_end = quote.is_none() && (";|\n".contains(c) || (c == '&' && previous != '>'));
        if quote == Some(c) {
            quote = None;
        } else if quote.is_none() && previous != '\\' && (c == '"' || c == '\'') {
            quote = Some(c);
        }
        previous = c;
        is_end
    };
    line.split(ends_step).map(str::trim).filter(|step| !step.is_empty())
}

fn is_text_tool(step: &str) -> bool {
    // An apostrophe in a comment or a here-document can make several lines look like one step.
    let program = step.split_whitespace().find(|word| *word != "!");
    !step.contains('\n') && program.is_some_and(|program| TEXT_TOOLS.contains(&program))
}

/// Whether `text` contains `word` with no letter directly before or after it.
fn has_word(text: &str, word: &str) -> bool {
    let is_letter = |c: char| c.is_ascii_alphabetic();
    let stands_alone = |at: usize| !text[..at].ends_with(is_letter) && !text[at + word.len()..].starts_with(is_letter);
    // `contains` is the faster way to rule a word out.
    text.contains(word) && text.match_indices(word).any(|(at, _)| stands_alone(at))
}

fn may_be_script(word: &str) -> bool {
    match word.rsplit('/').next().and_then(|name| name.rsplit_once('.')) {
        Some((_, extension)) => ["sh", "bash", "mk"].contains(&extension),
        // Installed programs and build tools' wrappers say nothing about the project.
        None => {
            let is_tool = word.starts_with('/') || word.contains("venv/") || word.contains("/.bin/");
            word.contains('/') && !is_tool && !word.ends_with("gradlew") && !word.ends_with("mvnw")
        }
    }
}

/// The text of a script. For `package.json`, that is only its `scripts`.
fn read_script(path: &Path) -> Option<String> {
    let metadata = fs::metadata(path).ok()?;
    if !metadata.is_file() || metadata.len() > MAX_SCRIPT_BYTES {
        return None;
    }
    let text = fs::read_to_string(path).ok()?;
    if !path.ends_with("package.json") {
        return Some(text);
    }
    let package: serde_json::Value = serde_json::from_str(&text).ok()?;
    let scripts: Vec<&str> = package.get("scripts")?.as_object()?.values().filter_map(|line| line.as_str()).collect();
    Some(scripts.join("\n"))
}
