//! Which commands may be run though no label says that they are proofs.

use crate::ecosystem::{self, Programs};
use crate::shell::{self, Stage};

/// From the safest up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A test runner, a linter, a program that only reads, or a task that is named as one of those.
    Check,
    Unknown,
}

/// A task is a check if its name is made of these, as `test:unit` and `run-checks.sh` are.
const CHECK_NAMES: [&str; 17] = [
    "test",
    "unit",
    "integration",
    "e2e",
    "smoke",
    "spec",
    "check",
    "verify",
    "validate",
    "lint",
    "type",
    "typecheck",
    "build",
    "bench",
    "coverage",
    "run",
    "all",
];
const BUILD_TOOLS: [&str; 10] = ["make", "mvn", "mvnw", "gradle", "gradlew", "swift", "mix", "dart", "flutter", "zig"];
/// The ecosystems count these among the programs that run none of the project's code.
const WRITERS: [&str; 6] = ["cp", "mv", "touch", "tee", "git", "yes"];
/// Short options that make these programs write.
const WRITING_FLAGS: [(&str, &str); 5] =
    [("sed", "-i"), ("sort", "-o"), ("jest", "-u"), ("vitest", "-u"), ("gofmt", "-w")];
/// They rewrite the files that they are given, unless they are asked only to check.
const FORMATTERS: [&str; 6] = ["black", "isort", "rustfmt", "cargo fmt", "ruff format", "dotnet format"];
const WRITING_OPTIONS: [&str; 7] =
    ["--update", "--updateSnapshot", "--fix", "--write", "--watch", "--in-place", "-delete"];

pub fn kind(command: &str) -> Kind {
    let Some(statements) = shell::parse(command) else { return Kind::Unknown };
    let stages = shell::stages(&statements);
    if statements.iter().any(|statement| statement.is_background) || writes_a_file(command, &stages) {
        return Kind::Unknown;
    }
    stages.iter().map(|stage| program_kind(&stage.argv())).max().unwrap_or(Kind::Unknown)
}

/// Whether code may be a command at all, and not a name, an option or a piece of a program.
pub fn is_command_like(code: &str) -> bool {
    let program = code.trim_start_matches(['!', '$', '(', ' ']).split_whitespace().next().unwrap_or_default();
    let is_program =
        program.starts_with(|c: char| c.is_ascii_lowercase() || "./[".contains(c)) || program.contains('=');
    let is_more_than_a_name = code.trim().contains(' ') || code.starts_with("./") || code.starts_with("verify.");
    let runs_alone = || {
        program_kind(&[program.to_owned()]) == Kind::Check
            && !ecosystem::only_reads(&[program])
            && !program.contains('/')
    };
    is_program && (is_more_than_a_name || runs_alone()) && shell::parse(code.trim_start_matches("$ ")).is_some()
}

pub fn is_check(code: &str) -> bool {
    is_command_like(code) && kind(code) == Kind::Check
}

fn writes_a_file(command: &str, stages: &[&Stage]) -> bool {
    let in_word = |at: usize| stages.iter().flat_map(|stage| &stage.words).any(|word| word.range.contains(&at));
    command.match_indices('>').any(|(at, _)| {
        let target = command[at..].trim_start_matches(['>', ' ']);
        !in_word(at) && !target.starts_with('&') && !target.starts_with("/dev/null")
    })
}

fn program_kind(argv: &[String]) -> Kind {
    let Some(program) = argv.first() else { return Kind::Check };
    let starts = |list: fn(&Programs) -> &Vec<String>| ecosystem::starts(argv, list);
    let operands = |from: usize| {
        let is_option =
            |word: &&String| word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || word.contains('=');
        &argv[from + argv[from..].iter().take_while(is_option).count()..]
    };
    let has_option = |option: &str| argv.iter().any(|word| word.starts_with(option));
    let formats = FORMATTERS.iter().any(|name| name.split(' ').all(|word| argv.iter().take(3).any(|it| it == word)));
    let edits_in_place = WRITING_FLAGS.iter().any(|(name, flag)| program == name && has_option(flag))
        || formats && !["--check", "--diff", "--verify"].into_iter().any(has_option);
    if program == "sudo" || edits_in_place || argv.iter().any(|word| WRITING_OPTIONS.contains(&word.as_str())) {
        return Kind::Unknown;
    }
    let checks =
        [starts(|p| &p.test_runners), starts(|p| &p.linters), starts(|p| &p.searches), starts(|p| &p.comparisons)];
    if checks.iter().any(Option::is_some) || starts(|p| &p.inputs).is_some() && ecosystem::only_reads(argv) {
        return Kind::Check;
    }
    if let Some(length) = starts(|p| &p.wrappers) {
        return program_kind(operands(length));
    }
    let is_build_tool = BUILD_TOOLS.contains(&program.trim_start_matches("./"));
    if let Some(length) = starts(|p| &p.task_runners).or(starts(|p| &p.package_managers)).or(is_build_tool.then_some(1))
    {
        let mut tasks = argv[length..].iter().take_while(|word| *word != "--").filter(|word| !word.starts_with('-'));
        let runs_a_runner = ecosystem::runs(operands(length), |programs| &programs.test_runners);
        return if runs_a_runner || tasks.all(|task| is_check_name(task)) { Kind::Check } else { Kind::Unknown };
    }
    if let Some(length) = starts(|p| &p.interpreters).or(starts(|p| &p.shells)) {
        return match operands(length) {
            [] => Kind::Unknown,
            module if argv[length] == "-m" => program_kind(module),
            [script, ..] if script.contains(' ') => Kind::Unknown,
            [script, ..] => script_kind(script),
        };
    }
    if program.contains('/') && !program.starts_with('/') {
        return script_kind(program);
    }
    let reads = ecosystem::only_reads(argv) && starts(|p| &p.housekeeping).is_none() && !WRITERS.contains(&&**program);
    let asks_git = program == "git" && argv.get(1).is_some_and(|verb| ["status", "log", "show"].contains(&&**verb));
    if reads || asks_git || program.starts_with("verify.") { Kind::Check } else { Kind::Unknown }
}

fn script_kind(path: &str) -> Kind {
    let name = std::path::Path::new(path).file_stem().unwrap_or_default().to_string_lossy();
    if is_check_name(&name) { Kind::Check } else { Kind::Unknown }
}

fn is_check_name(name: &str) -> bool {
    name.split(['-', '_', ':']).all(|word| CHECK_NAMES.contains(&word.trim_end_matches('s')))
}
