//! What a command is for, going by its words: running tests, or only reading files.

use super::program::{Program, program};
use crate::proof::integrity::change::{among, name, words};
use crate::proof::integrity::shell::{self, Simple};

const RUNNERS: &str = "pytest py.test unittest doctest nose2 jest vitest mocha ava tap jasmine ctest rspec phpunit prove \
                       gotestsum";
/// These run tests when they are told `test`.
const BUILDERS: &str = "gradle mvn dotnet swift mix rake zig go cargo flutter sbt playwright";
/// With one of these, a runner runs nothing.
const LISTING: &str = "--version --help --collect-only --co --fixtures --markers --listTests --showConfig --list -list";
/// They start no other program, and have no settings in the project but ignore files.
const READERS: &str = "grep egrep fgrep rg test [ [[ cat head tail tee wc ls stat diff cmp jq yq sed sort uniq cut tr \
                       echo printf true false exit fi";

/// Whether a command runs tests. `make test` does; `grep -r TODO tests` and `mypy tests` only read them.
pub fn runs_tests(command: &str) -> bool {
    shell::commands(command).iter().any(|simple| match program(&simple.words) {
        _ if is_runner(&simple.words) => true,
        // As in `for test in tests/*.sh; do sh $test; done`.
        Some(Program::Script(path)) if path.contains('$') => is_about_tests(command),
        Some(Program::Script(path)) => is_about_tests(path) || simple.words.iter().any(|word| word == "test"),
        Some(Program::Module(module)) => is_about_tests(module),
        Some(Program::Shell(inner)) => runs_tests(inner),
        Some(Program::Make(tasks) | Program::Just(tasks) | Program::PackageScripts(tasks)) => {
            tasks.iter().take_while(|word| *word != "--").any(|task| is_about_tests(task))
        }
        _ => false,
    })
}

/// Whether the name of a check, task or script says that it runs tests.
pub fn is_about_tests(name: &str) -> bool {
    let says = |list: &str| words(name).any(|word| among(&word.to_lowercase(), list));
    says("test tests spec specs") && !says("lint format fmt typecheck")
}

/// Whether a simple command starts one of the usual test runners.
pub(super) fn is_runner(words: &[String]) -> bool {
    let has = |list: &str| words.iter().any(|word| among(word, list));
    let starts_one = match program(words) {
        Some(Program::Other(tool) | Program::Script(tool) | Program::Module(tool)) => {
            among(name(tool), RUNNERS) || among(tool, BUILDERS) && has("test nextest")
        }
        // As in `yarn jest`.
        Some(Program::PackageScripts(arguments)) => arguments.first().is_some_and(|tool| among(tool, RUNNERS)),
        None => has("--test"),
        _ => false,
    };
    starts_one && !has(LISTING)
}

/// Such as `grep -q strict mypy.ini`: to this command, a tool's settings are text like any other.
pub fn only_reads(command: &str) -> bool {
    shell::commands(command).iter().all(reads)
}

fn reads(simple: &Simple) -> bool {
    match program(&simple.words) {
        Some(Program::Cd(_)) => true,
        Some(Program::Other(tool)) => among(tool, READERS),
        _ => false,
    }
}

/// `pytest -q` for `pytest -q | grep -q passed`. `None` unless one program is all that the command starts.
pub fn bare_runner(command: &str) -> Option<String> {
    let commands = shell::commands(command);
    let mut started = commands.iter().enumerate().filter(|(_, simple)| !reads(simple));
    let (at, runner) = started.next().filter(|_| started.next().is_none())?;
    let moves = commands.iter().take(at).filter(|simple| matches!(program(&simple.words), Some(Program::Cd(_))));
    // Variables and patterns are left for the shell to expand.
    let written = |word: &String| match word.chars().all(|c| c.is_alphanumeric() || "$*=/._-:,".contains(c)) {
        true if !word.is_empty() => word.clone(),
        _ => format!("'{}'", word.replace('\'', r"'\''")),
    };
    let steps = moves.chain([runner]).map(|simple| simple.words.iter().map(written).collect::<Vec<_>>().join(" "));
    Some(steps.collect::<Vec<_>>().join(" && ")).filter(|bare| bare != command)
}
