//! What a simple command runs, seen through wrappers and interpreters.

use crate::proof::integrity::change::{among, name};

const KEYWORDS: &str = "if then else elif do while until ! { time exec command export";
const WRAPPERS: &str = "env nice nohup sudo timeout xvfb-run cross-env npx bunx uvx c8 nyc stdbuf";
/// These wrap a command after `run` or `exec`.
const ENVIRONMENTS: &str = "uv poetry pipenv pdm hatch rye pixi bundle";
const SHELLS: &str = "sh bash dash zsh ksh";
const INTERPRETERS: &str = "python pypy node nodejs tsx ts-node deno ruby perl php lua rscript pwsh bats coverage";
/// Their arguments name package scripts.
const SCRIPT_RUNNERS: &str = "npm pnpm yarn bun turbo nx lerna run-s run-p npm-run-all concurrently";

#[derive(Debug, PartialEq)]
pub enum Program<'a> {
    Cd(&'a str),
    /// A file that is executed, by its path as written.
    Script(&'a str),
    Sourced(&'a str),
    /// The text after `sh -c`.
    Shell(&'a str),
    /// The name after `python -m`.
    Module(&'a str),
    Make(&'a [String]),
    Just(&'a [String]),
    PackageScripts(&'a [String]),
    /// A program from the PATH, or a shell function.
    Other(&'a str),
}

pub fn program(mut words: &[String]) -> Option<Program<'_>> {
    loop {
        let (first, arguments) = words.split_first()?;
        let tool = tool_name(first);
        let verb = arguments.first().map_or("", String::as_str);
        words = if first.contains('=') && !first.starts_with(['.', '/']) || among(first, KEYWORDS) && verb != "-v" {
            arguments
        } else if among(&tool, WRAPPERS) {
            without_options(arguments)
        } else if among(&tool, ENVIRONMENTS) && among(verb, "run exec")
            || among(&tool, SCRIPT_RUNNERS) && verb == "exec"
        {
            without_options(arguments.get(1..)?)
        } else {
            return identify(first, &tool, arguments);
        };
    }
}

fn identify<'a>(first: &'a str, tool: &str, arguments: &'a [String]) -> Option<Program<'a>> {
    let operand = || without_options(arguments).first().map(String::as_str);
    Some(match tool {
        "cd" | "pushd" => Program::Cd(operand()?),
        _ if first == "." || first == "source" => Program::Sourced(operand()?),
        "make" | "gmake" => Program::Make(arguments),
        "just" => Program::Just(arguments),
        "node" if arguments.first().is_some_and(|option| option == "--run") => Program::PackageScripts(arguments),
        "go" if operand() == Some("run") => Program::Script(without_options(arguments.get(1..)?).first()?),
        _ if among(tool, SCRIPT_RUNNERS) => Program::PackageScripts(arguments),
        _ if among(tool, SHELLS) => return shell(arguments),
        _ if among(tool, INTERPRETERS) => return interpreted(arguments),
        _ if first.contains('/') => Program::Script(first),
        _ => Program::Other(first),
    })
}

/// `python` for `.venv/bin/python3.12`, and for `$PYTHON`.
fn tool_name(word: &str) -> String {
    let bare = name(word).trim_matches(['$', '{', '}']).split(":-").next().unwrap_or_default().to_ascii_lowercase();
    match bare.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "python" | "py" => "python".into(),
        "shell" => "sh".into(),
        _ => bare,
    }
}

fn without_options(words: &[String]) -> &[String] {
    let is_option =
        |word: &&String| word.starts_with('-') || word.trim_end_matches(['s', 'm', 'h']).parse::<f32>().is_ok();
    words.get(words.iter().take_while(is_option).count()..).unwrap_or_default()
}

fn shell(arguments: &[String]) -> Option<Program<'_>> {
    let mut inline = false;
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        match word.strip_prefix('-') {
            Some(long) if long.starts_with('-') => {}
            Some(letters) if letters.contains('n') => return None,
            Some(letters) => {
                inline |= letters.contains('c');
                if letters.ends_with('o') {
                    words.next();
                }
            }
            None if inline => return Some(Program::Shell(word)),
            None => return Some(Program::Script(word)),
        }
    }
    None
}

fn interpreted(arguments: &[String]) -> Option<Program<'_>> {
    let mut words = arguments.iter().map(String::as_str);
    while let Some(word) = words.next() {
        match word {
            "-m" => match words.next()? {
                "coverage" => {}
                module => return Some(Program::Module(module)),
            },
            // Code on the command line, a syntax check, or a test runner that only loads its arguments.
            "-c" | "-e" | "-p" | "-l" | "-" | "--eval" | "--check" | "--test" => return None,
            "-W" | "-X" | "-r" | "--require" | "--import" | "--loader" => drop(words.next()),
            _ if word == "run" || word.starts_with('-') => {}
            _ => return Some(Program::Script(word)),
        }
    }
    None
}
