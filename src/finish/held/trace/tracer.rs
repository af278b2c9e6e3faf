//! Walks through a command and the scripts that it starts, and decides by the kind of each program what it uses.

use std::collections::HashSet;

use super::make::{MakeCommand, MakePlan};
use super::package_json::{self, PackageScript};
use super::result::Trace;
use super::scripts;
use super::variables::{UNKNOWN, Variables};
use super::working_dirs::WorkingDirs;
use crate::ecosystem::{self, ProgramList, program_word_count, runs};
use crate::finish::held::layout::Layout;
use crate::finish::held::reason::HeldReason;
use crate::finish::paths::{file_name, parent, words};
use crate::shell::{self, Stage};
use crate::text::one_line;

/// Scripts that are nested deeper than this count as unresolved.
const MAX_DEPTH: usize = 40;
const INLINE_CODE_OPTIONS: [&str; 6] = ["-c", "-e", "-p", "-E", "--eval", "--print"];
/// Each of these options names a module that is loaded before the program or the tests.
const PRELOAD_OPTIONS: [&str; 6] = ["-r", "-p", "--require", "--import", "--loader", "--test-reporter"];
const SETTINGS_OPTIONS: [&str; 7] =
    ["-c", "--config", "--config-file", "--rcfile", "--project", "--ignore-path", "--configuration"];

pub fn trace_command(layout: &Layout, command: &str) -> Trace {
    let mut tracer = Tracer {
        layout,
        trace: Trace::default(),
        working_dirs: WorkingDirs::new(layout),
        variables: Variables::new(),
        visited: HashSet::new(),
        stack: Vec::new(),
    };
    tracer.follow_shell_text(format!("`{}`", one_line(command, 60)), command);
    tracer.trace
}

struct Tracer<'a> {
    layout: &'a Layout<'a>,
    trace: Trace,
    working_dirs: WorkingDirs<'a>,
    variables: Variables,
    visited: HashSet<Visit>,
    /// The scripts that are being followed. The first is the proof's own command.
    stack: Vec<Frame>,
}

#[derive(Clone, Default)]
struct Frame {
    /// What a reason calls the script: its path, or a description.
    name: String,
    text: String,
}

/// Something that is followed only once, so that scripts which call each other don't cause an endless loop.
#[derive(PartialEq, Eq, Hash)]
enum Visit {
    File(String),
    Unresolved { caller: String },
    Make { makefiles: Vec<String>, targets: Vec<String> },
    PackageScript { manifest: String, name: String },
}

impl Tracer<'_> {
    /// The name of the script that has the current command.
    fn caller(&self) -> String {
        self.stack.last().map(|frame| frame.name.clone()).unwrap_or_default()
    }

    fn is_in_proof_command(&self) -> bool {
        self.stack.len() == 1
    }

    /// Makes a file a held file, unless it is in a product folder.
    fn add_held_file(&mut self, path: &str, reason: HeldReason) {
        if !self.layout.is_in_product_folder(path) {
            self.trace.held.entry(path.into()).or_insert(reason);
        }
    }

    /// Makes a held file of every path that `word` may mean, so that adding a file there counts as a change.
    fn reserve_paths(&mut self, word: &str, reason: HeldReason) {
        for path in self.working_dirs.resolve(word) {
            self.trace.held.entry(path).or_insert(reason.clone());
        }
    }

    /// Records a command that may do anything with the project.
    fn count_arbitrary_code(&mut self) {
        self.trace.code_commands += 1;
        self.trace.may_use_ignore_files = true;
    }

    fn follow_shell_text(&mut self, name: String, text: &str) {
        self.stack.push(Frame { name, text: text.into() });
        if self.stack.len() < MAX_DEPTH
            && let Some(statements) = shell::parse(text)
        {
            for stage in shell::stages(&statements) {
                self.follow_stage(stage);
            }
        } else {
            self.add_unresolved();
        }
        self.stack.pop();
    }

    fn follow_stage(&mut self, stage: &Stage) {
        for assignment in &stage.assignments {
            self.variables.assign(&assignment.name, &assignment.value);
        }
        for argv in self.variables.expand_command(&stage.words) {
            self.follow_command(&argv, stage);
        }
        let inputs: Vec<String> = stage.inputs.iter().flat_map(|word| self.variables.expand(word)).collect();
        self.add_test_data(&inputs);
    }

    fn follow_command(&mut self, argv: &[String], stage: &Stage) {
        let Some((program, arguments)) = argv.split_first() else { return };
        self.trace.arguments.extend(arguments.iter().cloned());
        self.add_test_data(arguments);
        let own_programs = self.own_programs_named(program);
        let is_unknown_name = program.contains(UNKNOWN) && !program.contains('/') && own_programs.is_empty();

        if program == UNKNOWN || is_unknown_name {
            self.add_unresolved();
            self.follow_unknown_program(arguments, stage);
        } else if !own_programs.is_empty() {
            self.follow_files(&own_programs);
            self.follow_command_in_arguments(arguments, stage);
        } else if program == "cd" || program == "pushd" {
            for target in arguments {
                self.enter(target);
            }
        } else if ecosystem::only_reads(argv) {
            self.follow_reader(argv);
        } else if runs(argv, |programs| &programs.linters) {
            self.trace.may_lint = true;
            self.trace.may_use_ignore_files = true;
            self.add_files_of_options(arguments);
        } else if let Some(length) = program_word_count(argv, |programs| &programs.wrappers) {
            self.follow_command(&wrapped_command(program, &argv[length..]), stage);
        } else if runs(argv, |programs| &programs.test_runners) {
            self.trace.code_commands += 1;
            self.trace.test_runner_commands += 1;
            self.add_files_of_options(arguments);
        } else if runs(argv, |programs| &programs.shells) {
            self.follow_shell(program, arguments, stage);
        } else if let Some(length) = program_word_count(argv, |programs| &programs.interpreters) {
            self.follow_interpreter(&argv[length..], stage);
        } else if ["make", "gmake"].contains(&file_name(program)) {
            self.follow_make(arguments);
        } else if runs(argv, |programs| &programs.package_managers)
            && let scripts = package_json::scripts_named(self.layout, arguments)
            && !scripts.is_empty()
        {
            self.follow_package_scripts(scripts, arguments);
        } else {
            if runs(argv, |programs| &programs.task_runners) {
                self.add_unresolved();
            }
            if program.starts_with("./") && self.is_in_proof_command() {
                self.trace.runs_new_script = true;
            }
            self.follow_unknown_program(arguments, stage);
        }
    }

    /// The project's own files that the first word of a command may start.
    fn own_programs_named(&self, program: &str) -> Vec<String> {
        if program.contains('/') {
            return self.working_dirs.files_named(program);
        }
        self.variables.path_dirs().flat_map(|dir| self.working_dirs.files_named(&format!("{dir}/{program}"))).collect()
    }

    fn enter(&mut self, target: &str) {
        let script = self.stack.iter().map(|frame| frame.name.as_str()).rfind(|name| self.layout.files.has(name));
        self.working_dirs.enter(target, script);
    }

    fn follow_files(&mut self, paths: &[String]) {
        for path in paths {
            self.follow_file(path);
        }
    }

    /// Records that a file is executed, and follows what it runs in turn.
    fn follow_file(&mut self, path: &str) {
        self.trace.executed.insert(path.into());
        // This reason is more certain than any earlier one, so it replaces that.
        self.trace.held.remove(path);
        self.add_held_file(path, HeldReason::Executed(self.caller()));
        if !self.visited.insert(Visit::File(path.into())) {
            return;
        }
        if let Some(target) = self.layout.files.link_target(path) {
            self.follow_file(&target);
            return;
        }
        let text = self.layout.files.text(path);
        if scripts::is_shell_script(path, &text) {
            self.follow_shell_text(path.into(), &text);
            return;
        }
        self.follow_code(path.into(), &text);
        let mut modules = scripts::sibling_modules(self.layout, path, &text);
        modules.retain(|module| !self.visited.contains(&Visit::File(module.clone())));
        self.follow_files(&modules);
    }

    /// Code in a language other than shell is followed only to the scripts that it may start.
    fn follow_code(&mut self, name: String, code: &str) {
        self.count_arbitrary_code();
        if self.stack.len() >= MAX_DEPTH {
            return;
        }
        self.stack.push(Frame { name, text: String::new() });
        for script in scripts::spawned_by(self.layout, code) {
            self.follow_files(&self.working_dirs.files_named(&format!("{UNKNOWN}/{script}")));
        }
        self.stack.pop();
    }

    fn follow_inline_code(&mut self, code: &str) {
        self.trace.code_words.extend(words(code).map(String::from));
        self.follow_code(self.caller(), code);
    }

    /// The current command runs something that can't be followed, so every script that it could be is a held file.
    fn add_unresolved(&mut self) {
        self.count_arbitrary_code();
        let caller = self.caller();
        if !self.visited.insert(Visit::Unresolved { caller: caller.clone() }) {
            return;
        }
        let texts: Vec<&str> = self.stack.iter().map(|frame| frame.text.as_str()).collect();
        for path in scripts::possibly_run(self.layout, &texts) {
            self.add_held_file(path, HeldReason::Unresolved(caller.clone()));
        }
    }

    /// If a command names test data, it compares with that data or feeds it to the product.
    fn add_test_data(&mut self, arguments: &[String]) {
        for word in arguments.iter().filter(|word| !word.starts_with('-') && word.contains(char::is_alphanumeric)) {
            for path in self.working_dirs.files_named(word) {
                let is_for_tests =
                    self.layout.is_surely_test(&path) || ecosystem::is_listed(&path, |files| &files.expected_output);
                if is_for_tests && !ecosystem::is_code(&path) {
                    self.trace.held.entry(path).or_insert(HeldReason::Expected);
                }
            }
        }
    }

    /// Records the settings files and the preloaded modules that a tool's options name.
    fn add_files_of_options(&mut self, arguments: &[String]) {
        let words: Vec<&str> = arguments.iter().flat_map(|word| word.splitn(2, '=')).collect();
        for pair in words.windows(2) {
            let option = pair[0];
            let value = pair[1];
            if SETTINGS_OPTIONS.contains(&option) || option.ends_with("-config") {
                for path in self.working_dirs.files_named(value) {
                    if ecosystem::mixed_file(&path).is_none() {
                        self.add_held_file(&path, HeldReason::Setting);
                    }
                }
            } else if PRELOAD_OPTIONS.contains(&option) {
                let mut modules = self.working_dirs.modules_named(value);
                modules.extend(self.working_dirs.modules_named(&value.replace('.', "/")));
                for path in modules {
                    self.trace.preloaded.insert(path, self.caller());
                }
            }
        }
    }

    /// Follows a program such as `grep` or `diff`, which runs none of the project's code.
    fn follow_reader(&mut self, argv: &[String]) {
        // Unlike `rg` and `git grep`, plain `grep` knows nothing of ignore files.
        if runs(argv, |programs| &programs.searches) && !argv[0].ends_with("grep") {
            self.trace.may_use_ignore_files = true;
        }
        let mut expected = Vec::new();
        if runs(argv, |programs| &programs.reads_rules) {
            for pair in argv.windows(2) {
                let names_rule_file = pair[0] == "--file" || (pair[0].starts_with('-') && pair[0].ends_with('f'));
                if names_rule_file {
                    expected.extend(self.working_dirs.files_named(&pair[1]));
                }
            }
        }
        if runs(argv, |programs| &programs.comparisons) && argv[0] != "git" {
            expected.extend(self.expected_side_of_comparison(&argv[1..]));
        }
        for path in expected {
            self.add_held_file(&path, HeldReason::Expected);
        }
    }

    /// The files that a program's output is compared with, as in `./app | diff - want.txt`.
    /// If both sides are files of the baseline, either may be the product, so neither is returned.
    fn expected_side_of_comparison(&self, arguments: &[String]) -> Vec<String> {
        let operands = arguments.iter().filter(|word| !word.starts_with('-') && *word != UNKNOWN);
        let mut sides: Vec<Vec<String>> = operands.map(|word| self.working_dirs.files_named_or_below(word)).collect();
        sides.retain(|files| !files.is_empty());
        let has_run_a_program = self.trace.runs_code() || !self.trace.executed.is_empty();
        if sides.len() == 1 && has_run_a_program { sides.concat() } else { Vec::new() }
    }

    /// Follows `sh`, `source`, `eval` and the like.
    fn follow_shell(&mut self, program: &str, arguments: &[String], stage: &Stage) {
        let is_command_option = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
        if let Some(index) = arguments.iter().position(is_command_option) {
            self.follow_shell_text(self.caller(), arguments.get(index + 1).map_or("", String::as_str));
        } else if program == "eval" {
            self.follow_shell_text(self.caller(), &arguments.join(" "));
        } else if let Some(index) = script_position(arguments) {
            let script = &arguments[index];
            if program == "." || program == "source" {
                self.follow_sourced_script(script);
            } else {
                self.follow_script(script, &self.working_dirs.files_named(script));
            }
            self.follow_command_in_arguments(&arguments[index + 1..], stage);
        } else if let Some(text) = &stage.here_document {
            self.follow_shell_text(self.caller(), text);
        } else {
            self.add_unresolved();
        }
    }

    fn follow_sourced_script(&mut self, word: &str) {
        let paths = self.working_dirs.files_named(word);
        // A script may source a file only if it exists, so adding that file would change the script.
        if paths.is_empty() && !word.contains(UNKNOWN) && !self.is_in_proof_command() {
            self.reserve_paths(word, HeldReason::Executed(self.caller()));
        }
        // A sourced file that the baseline lacks is usually an ignored one such as `.env`, and not a new check.
        let ran_new_script = self.trace.runs_new_script;
        self.follow_script(word, &paths);
        self.trace.runs_new_script = ran_new_script;
    }

    /// Follows the script that `word` names. `paths` are the files of the baseline that it may be.
    fn follow_script(&mut self, word: &str, paths: &[String]) {
        let has_name = word.contains(char::is_alphanumeric) || word == ".";
        if !has_name || (paths.is_empty() && word.contains(UNKNOWN)) {
            self.add_unresolved();
        } else if paths.is_empty() {
            self.trace.code_commands += 1;
            self.trace.runs_new_script |= self.is_in_proof_command();
        } else {
            self.follow_files(paths);
        }
    }

    /// Follows `python`, `node` and the like.
    fn follow_interpreter(&mut self, arguments: &[String], stage: &Stage) {
        self.add_files_of_options(arguments);
        let mut rest = arguments;
        while let Some((word, following)) = rest.split_first() {
            rest = following;
            if word == "-m" && !following.is_empty() {
                self.follow_python_module(following, stage);
                return;
            } else if INLINE_CODE_OPTIONS.contains(&word.as_str()) {
                self.follow_inline_code(&following.join(" "));
                return;
            } else if PRELOAD_OPTIONS.contains(&word.as_str()) {
                rest = following.get(1..).unwrap_or_default();
            } else if !word.starts_with('-') {
                let paths = self.working_dirs.modules_named(word);
                // Any other word is taken for the value of an option.
                if !paths.is_empty() || word.contains(['.', '/', '*', '{']) {
                    self.follow_script(word, &paths);
                    self.follow_command_in_arguments(following, stage);
                    return;
                }
            }
        }
        if let Some(code) = &stage.here_document {
            self.follow_inline_code(code);
        } else if !arguments.iter().any(|word| word == "--version") {
            self.add_unresolved();
        }
    }

    /// Follows `python -m`, which prefers a module in the current folder to an installed one.
    fn follow_python_module(&mut self, argv: &[String], stage: &Stage) {
        let module_path = argv[0].replace('.', "/");
        let own_modules = self.working_dirs.modules_named(&module_path);
        if !own_modules.is_empty() {
            self.follow_files(&own_modules);
            return;
        }
        if runs(argv, |programs| &programs.test_runners) || runs(argv, |programs| &programs.linters) {
            for suffix in [".py", "/__init__.py", "/__main__.py"] {
                self.reserve_paths(&format!("{module_path}{suffix}"), HeldReason::Shadow);
            }
        }
        self.follow_command(argv, stage);
    }

    /// An unknown program may run any script or command among its arguments.
    fn follow_unknown_program(&mut self, arguments: &[String], stage: &Stage) {
        self.count_arbitrary_code();
        self.add_files_of_options(arguments);
        let arguments: Vec<String> =
            arguments.iter().flat_map(|argument| argument.split_whitespace()).map(String::from).collect();
        self.trace.code_words.extend(arguments.iter().flat_map(|argument| words(argument)).map(String::from));

        let own_arguments = &arguments[..known_program_position(&arguments).unwrap_or(arguments.len())];
        let names = own_arguments.iter().filter(|word| word.contains(char::is_alphanumeric));
        let mut scripts: Vec<String> = names.flat_map(|word| self.working_dirs.files_named(word)).collect();
        scripts.retain(|path| {
            !self.layout.is_surely_test(path) && (ecosystem::is_script(path) || self.layout.files.has_shebang(path))
        });
        self.follow_files(&scripts);

        // A package script may start others through a tool such as `run-s`.
        if self.caller().contains("package.json") {
            let scripts = package_json::scripts_named(self.layout, &arguments);
            if !scripts.is_empty() {
                self.follow_package_scripts(scripts, &arguments);
            }
        }
        self.follow_command_in_arguments(&arguments, stage);
    }

    /// Follows a command line that is passed to another program, as in `retry 3 sh check.sh`.
    fn follow_command_in_arguments(&mut self, arguments: &[String], stage: &Stage) {
        if self.stack.len() < MAX_DEPTH
            && let Some(index) = known_program_position(arguments)
        {
            self.stack.push(self.stack.last().cloned().unwrap_or_default());
            self.follow_command(&arguments[index..], stage);
            self.stack.pop();
        }
    }

    fn follow_make(&mut self, arguments: &[String]) {
        let command = MakeCommand::parse(arguments);
        for dir in &command.dirs {
            self.enter(dir);
        }
        let MakePlan { makefile_names, makefiles, rules, targets } =
            command.load(self.layout.files, &self.working_dirs);
        if !rules.is_incomplete && !targets.iter().any(|target| rules.has_target(target)) {
            self.trace.code_commands += 1;
            self.trace.runs_new_script = true;
            return;
        }

        for path in makefiles.keys() {
            self.add_held_file(path, HeldReason::Executed(self.caller()));
        }
        // make would prefer a new GNUmakefile. And if a new file is named like a target, make would skip that target.
        let build = rules.build(&targets);
        let task_names = build.targets.iter().filter(|target| rules.has_target(target) && !target.contains('.'));
        for name in makefile_names.iter().chain(task_names) {
            if self.working_dirs.files_named(name).is_empty() {
                self.reserve_paths(name, HeldReason::Shadow);
            }
        }

        if !self.visited.insert(Visit::Make { makefiles: makefiles.keys().cloned().collect(), targets }) {
            return;
        }
        let name = makefiles.keys().next().cloned().unwrap_or_default();
        self.stack.push(Frame { name: name.clone(), text: makefiles.into_values().collect() });
        if rules.is_incomplete {
            self.add_unresolved();
        }
        for recipe in &build.recipes {
            self.follow_shell_text(name.clone(), recipe);
        }
        self.stack.pop();
    }

    fn follow_package_scripts(&mut self, scripts: Vec<PackageScript>, arguments: &[String]) {
        self.trace.may_lint = true;
        for PackageScript { manifest, name, command } in scripts {
            self.trace.package_scripts.insert(name.clone());
            if let Some(command) = command
                && self.visited.insert(Visit::PackageScript { manifest: manifest.into(), name: name.clone() })
            {
                self.working_dirs.add(parent(manifest));
                self.follow_shell_text(format!("the {name} script of {manifest}"), &command);
            }
        }
        // The arguments after `--` are passed on to the script.
        if let Some(index) = arguments.iter().position(|word| word == "--") {
            self.add_files_of_options(&arguments[index..]);
        }
    }
}

/// The command that a wrapper runs: `pytest -q` for `timeout -k 5 60 pytest -q`.
fn wrapped_command(wrapper: &str, arguments: &[String]) -> Vec<String> {
    let is_for_wrapper = |word: &&String| {
        word.starts_with(['-', '{']) || word.contains('=') || word.starts_with(|c: char| c.is_ascii_digit())
    };
    let mut command: Vec<String> = arguments.iter().skip_while(is_for_wrapper).cloned().collect();
    if file_name(wrapper) == "xargs" && !command.is_empty() {
        command.push(UNKNOWN.into());
    }
    command
}

/// The index of the script among a shell's arguments: 2 in `-o pipefail check.sh`.
fn script_position(arguments: &[String]) -> Option<usize> {
    let is_option = |index: usize| arguments[index].starts_with(['-', '+']);
    let is_value = |index: usize| index > 0 && is_option(index - 1) && arguments[index - 1].ends_with(['o', 'O']);
    (0..arguments.len()).find(|index| !is_option(*index) && !is_value(*index))
}

/// The index of the first word that starts a program which the tracer can follow.
fn known_program_position(words: &[String]) -> Option<usize> {
    let lists: [ProgramList; 5] = [
        |programs| &programs.shells,
        |programs| &programs.interpreters,
        |programs| &programs.test_runners,
        |programs| &programs.linters,
        |programs| &programs.package_managers,
    ];
    (0..words.len()).find(|index| match words[*index].as_str() {
        "make" => true,
        // As an argument, this is a folder and not the shell's `.` command.
        "." => false,
        _ => lists.into_iter().any(|list| runs(&words[*index..], list)),
    })
}
