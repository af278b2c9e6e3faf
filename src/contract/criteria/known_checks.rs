//! Recognises the commands that are safe to run without a `Proof:` label.
//!
//! A known check is a test runner, a linter, a program that only reads, or a task that is named like one of those.

use std::path::Path;

use crate::ecosystem::{self, Programs};
use crate::shell::{self, Stage};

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
/// These write files, although `ecosystem::only_reads` accepts them because they run none of the project's code.
const WRITERS: [&str; 6] = ["cp", "mv", "touch", "tee", "git", "yes"];
/// Short options that make these programs write.
const WRITING_FLAGS: [(&str, &str); 5] =
    [("sed", "-i"), ("sort", "-o"), ("jest", "-u"), ("vitest", "-u"), ("gofmt", "-w")];
/// These rewrite the files that they are given, unless they are asked only to check.
const FORMATTERS: [&str; 6] = ["black", "isort", "rustfmt", "cargo fmt", "ruff format", "dotnet format"];
const WRITING_OPTIONS: [&str; 7] =
    ["--update", "--updateSnapshot", "--fix", "--write", "--watch", "--in-place", "-delete"];

/// Whether every program in some shell text is a known check, and nothing in it writes a file.
pub fn runs_only_checks(command: &str) -> bool {
    let Some(statements) = shell::parse(command) else { return false };
    let stages = shell::stages(&statements);
    if statements.iter().any(|statement| statement.is_background) || writes_a_file(command, &stages) {
        return false;
    }
    !stages.is_empty() && stages.iter().all(|stage| is_check_program(&stage.argv()))
}

/// Whether code may be a command at all, and not a name, an option or a piece of a program.
pub fn is_command_like(code: &str) -> bool {
    let program = code.trim_start_matches(['!', '$', '(', ' ']).split_whitespace().next().unwrap_or_default();
    let is_program =
        program.starts_with(|c: char| c.is_ascii_lowercase() || "./[".contains(c)) || program.contains('=');
    let is_more_than_a_name = code.trim().contains(' ') || code.starts_with("./") || code.starts_with("verify.");
    let runs_without_arguments =
        || is_check_program(&[program.to_owned()]) && !ecosystem::only_reads(&[program]) && !program.contains('/');
    is_program
        && (is_more_than_a_name || runs_without_arguments())
        && shell::parse(code.trim_start_matches("$ ")).is_some()
}

/// Whether code looks like a command, and runs only known checks.
pub fn is_check(code: &str) -> bool {
    is_command_like(code) && runs_only_checks(code)
}

fn writes_a_file(command: &str, stages: &[&Stage]) -> bool {
    let in_word = |at: usize| stages.iter().flat_map(|stage| &stage.words).any(|word| word.range.contains(&at));
    command.match_indices('>').any(|(at, _)| {
        let target = command[at..].trim_start_matches(['>', ' ']);
        !in_word(at) && !target.starts_with('&') && !target.starts_with("/dev/null")
    })
}

fn is_check_program(argv: &[String]) -> bool {
    let Some(program) = argv.first() else { return true };
    if program == "sudo" || edits_files(program, argv) {
        return false;
    }
    // How many words of `argv` name a program on the list, such as 2 for `npm run`.
    let name_length = |list: fn(&Programs) -> &Vec<String>| ecosystem::program_word_count(argv, list);
    let is_checker = name_length(|programs| &programs.test_runners).is_some()
        || name_length(|programs| &programs.linters).is_some()
        || name_length(|programs| &programs.searches).is_some()
        || name_length(|programs| &programs.comparisons).is_some();
    let is_reader = name_length(|programs| &programs.inputs).is_some() && ecosystem::only_reads(argv);
    if is_checker || is_reader {
        return true;
    }
    if let Some(length) = name_length(|programs| &programs.wrappers) {
        return is_check_program(skip_options(&argv[length..]));
    }
    let is_build_tool = BUILD_TOOLS.contains(&program.trim_start_matches("./"));
    let task_runner = name_length(|programs| &programs.task_runners)
        .or(name_length(|programs| &programs.package_managers))
        .or(is_build_tool.then_some(1));
    if let Some(length) = task_runner {
        let arguments = &argv[length..];
        let mut tasks = arguments.iter().take_while(|word| *word != "--").filter(|word| !word.starts_with('-'));
        let runs_tests = ecosystem::runs(skip_options(arguments), |programs| &programs.test_runners);
        return runs_tests || tasks.all(|task| is_check_name(task));
    }
    if let Some(length) = name_length(|programs| &programs.interpreters).or(name_length(|programs| &programs.shells)) {
        return match skip_options(&argv[length..]) {
            [] => false,
            module if argv[length] == "-m" => is_check_program(module),
            [script, ..] => !script.contains(' ') && is_check_script(script),
        };
    }
    if program.contains('/') && !program.starts_with('/') {
        return is_check_script(program);
    }
    let only_reads = ecosystem::only_reads(argv)
        && name_length(|programs| &programs.housekeeping).is_none()
        && !WRITERS.contains(&program.as_str());
    let queries_git = program == "git" && argv.get(1).is_some_and(|verb| ["status", "log", "show"].contains(&&**verb));
    only_reads || queries_git || program.starts_with("verify.")
}

fn edits_files(program: &str, argv: &[String]) -> bool {
    let has_option = |option: &str| argv.iter().any(|word| word.starts_with(option));
    let is_among_first_words = |word: &str| argv.iter().take(3).any(|argument| argument == word);
    let is_formatter = FORMATTERS.iter().any(|name| name.split(' ').all(is_among_first_words));
    let only_checks_format = ["--check", "--diff", "--verify"].into_iter().any(has_option);
    (is_formatter && !only_checks_format)
        || WRITING_FLAGS.iter().any(|(name, flag)| program == *name && has_option(flag))
        || argv.iter().any(|word| WRITING_OPTIONS.contains(&word.as_str()))
}

/// Skips leading options, numbers and variable assignments.
fn skip_options(arguments: &[String]) -> &[String] {
    let is_option = |word: &&String| word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || word.contains('=');
    &arguments[arguments.iter().take_while(is_option).count()..]
}

fn is_check_script(path: &str) -> bool {
    is_check_name(&Path::new(path).file_stem().unwrap_or_default().to_string_lossy())
}

fn is_check_name(name: &str) -> bool {
    name.split(['-', '_', ':']).all(|word| CHECK_NAMES.contains(&word.trim_end_matches('s')))
}
