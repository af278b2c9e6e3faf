//! Follows a command through the baseline's scripts, makefiles and package scripts, to every file that it executes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{Layout, Reason, make};
use crate::ecosystem::{self, extension, runs, starts};
use crate::finish::files::{folder, join, name, words};
use crate::shell::{self, Part, Stage, Word};
use crate::text::one_line;

/// Stands for a part of a word that only running the command would tell. It also works as a glob.
const ANY: &str = "*";
/// A word with more possible values than this counts as unknown.
const MOST_VALUES: usize = 64;
/// Scripts that are nested deeper count as unresolved.
const DEEPEST: usize = 40;
/// The options after which an interpreter is given code, or a file to load first.
const INLINE_CODE: [&str; 6] = ["-c", "-e", "-p", "-E", "--eval", "--print"];
const PRELOADS: [&str; 6] = ["-r", "-p", "--require", "--import", "--loader", "--test-reporter"];
const SETTINGS_OPTIONS: [&str; 7] =
    ["-c", "--config", "--config-file", "--rcfile", "--project", "--ignore-path", "--configuration"];

#[derive(Default)]
pub struct Trace {
    /// Also files that the baseline lacks, and that would be used if they were added.
    pub held: BTreeMap<String, Reason>,
    /// Every script that it surely runs, in product folders too.
    pub executed: BTreeSet<String>,
    /// Files that a runner loads before the tests, each with the command.
    pub preloaded: Vec<(String, String)>,
    pub package_scripts: BTreeSet<String>,
    /// The arguments of all its commands.
    pub words: BTreeSet<String>,
    /// The names in those commands that run code.
    pub code_words: BTreeSet<String>,
    /// How many of its commands may run the project's code, and how many of those are known test runners.
    pub code_steps: usize,
    pub runner_steps: usize,
    pub lints: bool,
    pub may_search: bool,
    /// It runs a script or a task that the baseline lacks.
    pub runs_new_script: bool,
}

impl Trace {
    pub fn of(layout: &Layout, command: &str) -> Trace {
        let mut tracer = Tracer {
            layout,
            trace: Trace::default(),
            folders: BTreeSet::from([layout.project.to_owned()]),
            variables: HashMap::from([("PWD".to_owned(), vec![".".to_owned()])]),
            followed: HashSet::new(),
            origins: Vec::new(),
        };
        tracer.shell(format!("`{}`", one_line(command, 60)), command);
        tracer.trace
    }
}

struct Tracer<'a> {
    layout: &'a Layout<'a>,
    trace: Trace,
    /// Every folder that a command may be in by now. A relative path is tried from each.
    folders: BTreeSet<String>,
    /// Every value that each variable may have.
    variables: HashMap<String, Vec<String>>,
    followed: HashSet<String>,
    /// The name and the text of each script that is being read, outermost first.
    origins: Vec<(String, String)>,
}

impl Tracer<'_> {
    fn origin(&self) -> String {
        self.origins.last().map(|(name, _)| name.clone()).unwrap_or_default()
    }

    fn shell(&mut self, origin: String, text: &str) {
        self.origins.push((origin, text.into()));
        match shell::parse(text).filter(|_| self.origins.len() < DEEPEST) {
            Some(statements) => shell::stages(&statements).into_iter().for_each(|stage| self.stage(stage)),
            None => self.unresolved(),
        }
        self.origins.pop();
    }

    fn values(&self, word: &Word) -> Vec<String> {
        word.parts.iter().fold(vec![String::new()], |starts, part| {
            let mut endings = match part {
                Part::Text(text) => vec![text.clone()],
                Part::Variable { name, default } => {
                    self.variables.get(name).into_iter().flatten().chain(default).cloned().collect()
                }
                Part::Unknown => Vec::new(),
            };
            if endings.is_empty() || endings.len() * starts.len() > MOST_VALUES {
                endings = vec![ANY.into()];
            }
            starts.iter().flat_map(|start| endings.iter().map(move |ending| format!("{start}{ending}"))).collect()
        })
    }

    fn stage(&mut self, stage: &Stage) {
        for (variable, word) in &stage.assignments {
            let values = self.values(word);
            self.variables.entry(variable.clone()).or_default().extend(values);
        }
        let choices: Vec<Vec<String>> = stage.words.iter().map(|word| self.values(word)).collect();
        for turn in 0..choices.iter().map(Vec::len).max().unwrap_or(0) {
            let mut argv: Vec<String> = Vec::new();
            for (word, values) in stage.words.iter().zip(&choices) {
                let value = &values[turn % values.len()];
                // A variable may hold a whole command line.
                match word.parts.as_slice() {
                    [Part::Variable { .. }] => argv.extend(value.split_whitespace().map(String::from)),
                    _ => argv.push(value.clone()),
                }
            }
            self.command(&argv, stage);
        }
        let inputs: Vec<String> = stage.inputs.iter().flat_map(|word| self.values(word)).collect();
        self.operands(&inputs);
    }

    fn command(&mut self, argv: &[String], stage: &Stage) {
        let Some((program, arguments)) = argv.split_first() else { return };
        self.trace.words.extend(arguments.iter().cloned());
        self.operands(arguments);
        let own = self.programs_named(program);
        if program.contains(ANY) && own.is_empty() && !program.contains('/') || program == ANY {
            self.unresolved();
            return self.unknown_program(arguments, stage);
        }
        if !own.is_empty() {
            own.iter().for_each(|path| self.execute(path));
            return self.nested_commands(arguments, stage);
        }
        if ["cd", "pushd"].contains(&program.as_str()) {
            return arguments.iter().for_each(|target| self.enter(target));
        }
        if ecosystem::only_reads(argv) {
            return self.reader(argv);
        }
        if runs(argv, |programs| &programs.linters) {
            self.trace.lints = true;
            self.trace.may_search = true;
            return self.options(arguments);
        }
        if let Some(length) = starts(argv, |programs| &programs.wrappers) {
            let is_own = |word: &&String| {
                word.starts_with(['-', '{']) || word.contains('=') || word.starts_with(|c: char| c.is_ascii_digit())
            };
            let mut inner: Vec<String> = argv[length..].iter().skip_while(is_own).cloned().collect();
            inner.extend((name(program) == "xargs" && !inner.is_empty()).then(|| ANY.into()));
            return self.command(&inner, stage);
        }
        if runs(argv, |programs| &programs.test_runners) {
            self.trace.code_steps += 1;
            self.trace.runner_steps += 1;
            return self.options(arguments);
        }
        if runs(argv, |programs| &programs.shells) {
            return self.shell_program(argv, stage);
        }
        if let Some(length) = starts(argv, |programs| &programs.interpreters) {
            return self.interpreter(&argv[length..], stage);
        }
        if ["make", "gmake"].contains(&name(program)) {
            return self.make(arguments);
        }
        if runs(argv, |programs| &programs.package_managers) && self.package_scripts(arguments) {
            return;
        }
        if runs(argv, |programs| &programs.task_runners) {
            self.unresolved();
        }
        self.trace.runs_new_script |= program.starts_with("./") && self.origins.len() == 1;
        self.unknown_program(arguments, stage);
    }

    /// The files of the baseline that a word may name. It may be a glob.
    fn files_named(&self, word: &str) -> Vec<String> {
        let files = self.layout.files;
        let mut paths: Vec<String> = self.folders.iter().filter_map(|from| join(from, word)).collect();
        if word.starts_with(ANY) && word.contains('/') {
            // `$ROOT/../x.sh` may be any `x.sh`.
            let known = word.rsplit("../").next().unwrap_or(word).trim_start_matches(['*', '/']);
            paths = vec![format!("**/{}", join("", known).unwrap_or_default())];
        }
        let mut found = Vec::new();
        for path in paths {
            let glob = || globset::GlobBuilder::new(&path).literal_separator(true).build().ok();
            match path.contains(['*', '?', '[']).then(glob).flatten().map(|glob| glob.compile_matcher()) {
                Some(glob) => found.extend(files.paths().filter(|path| glob.is_match(path)).map(String::from)),
                None => found.extend(files.has(&path).then_some(path)),
            }
        }
        found
    }

    /// The project's own programs that the first word of a command may start.
    fn programs_named(&self, program: &str) -> Vec<String> {
        if program.contains('/') {
            return self.files_named(program);
        }
        let searched = self
            .variables
            .get("PATH")
            .into_iter()
            .flatten()
            .flat_map(|path| path.split(':'))
            .filter(|folder| *folder != ANY);
        searched.flat_map(|folder| self.files_named(&format!("{folder}/{program}"))).collect()
    }

    fn enter(&mut self, target: &str) {
        let script = self.origins.iter().rev().map(|(name, _)| name).find(|name| self.layout.files.has(name));
        let mut entered: Vec<String> = self.folders.iter().filter_map(|from| join(from, target)).collect();
        if target.contains(ANY) {
            // Mostly this is the script's own folder, or one above it.
            let above = script.into_iter().flat_map(|script| crate::finish::files::folders(script)).map(String::from);
            entered.extend(above.chain([String::new(), "**".into()]));
        }
        entered.retain(|folder| folder.contains(ANY) || self.layout.files.below(folder).next().is_some());
        self.folders.extend(entered.into_iter().take(MOST_VALUES.saturating_sub(self.folders.len())));
    }

    fn hold(&mut self, path: &str, reason: Reason) {
        if !self.layout.is_in_product_folder(path) {
            self.trace.held.entry(path.into()).or_insert(reason);
        }
    }

    /// Holds a file whether it is there or not, from every folder.
    fn hold_place(&mut self, word: &str, reason: Reason) {
        for path in self.folders.clone().iter().filter_map(|from| join(from, word)) {
            self.trace.held.entry(path).or_insert(reason.clone());
        }
    }

    fn execute(&mut self, path: &str) {
        self.trace.executed.insert(path.into());
        self.trace.held.remove(path);
        self.hold(path, Reason::Executed(self.origin()));
        if !self.followed.insert(path.into()) {
            return;
        }
        if let Some(target) = self.layout.files.link_target(path) {
            return self.execute(&target);
        }
        let text = self.layout.files.text(path);
        let shebang: Vec<&str> = text
            .lines()
            .next()
            .and_then(|line| line.strip_prefix("#!"))
            .unwrap_or_default()
            .split_whitespace()
            .collect();
        let is_shell = match shebang.is_empty() {
            true => ["sh", "bash", "zsh", "env", ""].contains(&extension(path)) && !text.contains('\0'),
            false => shebang.iter().any(|word| runs(&[word], |programs| &programs.shells)),
        };
        if is_shell {
            return self.shell(path.into(), &text);
        }
        self.code(path.into(), &text);
        self.modules_beside(path, &text).iter().for_each(|module| self.execute(module));
    }

    /// What a check script imports from a folder of scripts is a part of it. At the top, it may as well be the product.
    fn modules_beside(&self, script: &str, text: &str) -> Vec<String> {
        let own = folder(script);
        if own == self.layout.project || self.layout.is_in_product_folder(script) || !self.is_standalone(script) {
            return Vec::new();
        }
        let imports = text.lines().filter(|line| ecosystem::finds(script, line, |text| &text.imports));
        let names: BTreeSet<&str> = imports.flat_map(words).collect();
        let modules = names.into_iter().filter_map(|name| self.layout.module_at(&format!("{own}/{name}")));
        modules.filter(|module| !self.followed.contains(module)).collect()
    }

    /// Code in any other language is not followed, except to the scripts that it names.
    fn code(&mut self, origin: String, text: &str) {
        self.trace.code_steps += 1;
        self.trace.may_search = true;
        if self.origins.len() >= DEEPEST || !ecosystem::ALL.iter().any(|ecosystem| ecosystem.text.spawns.is_match(text))
        {
            return;
        }
        self.origins.push((origin, String::new()));
        let files = self.layout.files;
        let is_program = |word: &str| files.has(word) && files.text(word).starts_with("#!");
        let named = text
            .split(|c: char| !c.is_alphanumeric() && !"._-/".contains(c))
            .filter(|word| ecosystem::is_script(word) || is_program(word.trim_start_matches("./")));
        let imported = |word: &str| {
            text.lines().any(|line| line.contains(word) && ecosystem::finds(word, line, |text| &text.imports))
        };
        for word in named.filter(|word| !imported(word)).collect::<BTreeSet<_>>() {
            self.files_named(&format!("*/{word}")).iter().for_each(|path| self.execute(path));
        }
        self.origins.pop();
    }

    /// Something runs that can't be followed, so every script that it could be is held.
    fn unresolved(&mut self) {
        self.trace.code_steps += 1;
        self.trace.may_search = true;
        let files = self.layout.files;
        let is_task_file = |path: &&str| ecosystem::names(path, |names| &names.task_files);
        let texts: Vec<String> = self
            .origins
            .iter()
            .map(|(_, text)| text.clone())
            .chain(files.paths().filter(is_task_file).map(|path| files.text(path)))
            .collect();
        let named: HashSet<&str> =
            texts.iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c))).collect();
        let origin = self.origin();
        if !self.followed.insert(format!("unresolved {origin}")) {
            return;
        }
        for path in files.paths().filter(|path| !ecosystem::names(path, |names| &names.installed)) {
            let is_shell = ["sh", "bash", "mk"].contains(&extension(path)) || name(path) == "Makefile";
            let is_program = extension(path).is_empty() && files.text(path).starts_with("#!");
            let is_near =
                crate::finish::files::folders(path).any(|at| named.contains(name(at))) && ecosystem::is_script(path);
            if is_shell
                || is_program
                || ecosystem::is_script(path) && named.contains(name(path))
                || is_near && self.is_standalone(path)
            {
                self.hold(path, Reason::Unresolved(origin.clone()));
            }
        }
    }

    /// A script that is no part of an importable package.
    fn is_standalone(&self, path: &str) -> bool {
        !self.layout.is_surely_test(path)
            && ["__init__.py", "index.js", "index.ts"]
                .iter()
                .all(|mark| !self.layout.files.has(&format!("{}/{mark}", folder(path))))
    }

    /// Test data that a command names is compared with, or fed to the product.
    fn operands(&mut self, arguments: &[String]) {
        for word in arguments.iter().filter(|word| !word.starts_with('-') && word.contains(char::is_alphanumeric)) {
            for path in self.files_named(word) {
                let is_data = self.layout.is_surely_test(&path) || ecosystem::names(&path, |names| &names.expected);
                if is_data && ecosystem::of(&path).is_none() {
                    self.trace.held.entry(path).or_insert(Reason::Expected);
                }
            }
        }
    }

    fn reader(&mut self, argv: &[String]) {
        self.trace.may_search |= runs(argv, |programs| &programs.searches) && !argv[0].ends_with("grep");
        let mut compared = Vec::new();
        if runs(argv, |programs| &programs.reads_rules) {
            let rules = argv
                .windows(2)
                .filter(|pair| pair[0].starts_with('-') && pair[0].ends_with('f') || pair[0] == "--file");
            compared.extend(rules.flat_map(|pair| self.files_named(&pair[1])));
        }
        // Of two files that are compared, one may be the product. What is compared with a program's output is not.
        if runs(argv, |programs| &programs.comparisons) && argv[0] != "git" {
            let operands = argv[1..].iter().filter(|word| !word.starts_with('-') && *word != ANY);
            let sides: Vec<Vec<String>> =
                operands.map(|word| self.files_or_folder(word)).filter(|files| !files.is_empty()).collect();
            if sides.len() == 1 && (self.trace.code_steps > 0 || !self.trace.executed.is_empty()) {
                compared.extend(sides.concat());
            }
        }
        compared.iter().for_each(|path| self.hold(path, Reason::Expected));
    }

    fn files_or_folder(&self, word: &str) -> Vec<String> {
        [self.files_named(word), self.files_named(&format!("{word}/**"))].concat()
    }

    /// The files that a tool's options name.
    fn options(&mut self, arguments: &[String]) {
        let split: Vec<&str> = arguments.iter().flat_map(|word| word.splitn(2, '=')).collect();
        for pair in split.windows(2) {
            if SETTINGS_OPTIONS.contains(&pair[0]) || pair[0].ends_with("-config") {
                self.files_named(pair[1])
                    .iter()
                    .filter(|path| super::parts::of(path).is_none())
                    .for_each(|path| self.hold(path, Reason::Setting));
            } else if PRELOADS.contains(&pair[0]) {
                let loaded =
                    self.modules_named(pair[1]).into_iter().chain(self.modules_named(&pair[1].replace('.', "/")));
                let origin = self.origin();
                self.trace.preloaded.extend(loaded.map(|path| (path, origin.clone())).collect::<Vec<_>>());
            }
        }
    }

    fn modules_named(&self, word: &str) -> Vec<String> {
        let mut found = self.files_named(word);
        if found.is_empty() {
            found.extend(self.folders.iter().filter_map(|from| self.layout.module_at(&join(from, word)?)));
        }
        found
    }

    /// `sh`, `source` and the like.
    fn shell_program(&mut self, argv: &[String], stage: &Stage) {
        let arguments = &argv[1..];
        let inline =
            arguments.iter().position(|word| word.starts_with('-') && !word.starts_with("--") && word.contains('c'));
        if argv[0] == "eval" || inline.is_some() {
            let text =
                inline.map_or_else(|| arguments.join(" "), |at| arguments.get(at + 1).cloned().unwrap_or_default());
            return self.shell(self.origin(), &text);
        }
        let is_value =
            |at: usize| at > 0 && arguments[at - 1].starts_with(['-', '+']) && arguments[at - 1].ends_with(['o', 'O']);
        let script = arguments.iter().enumerate().find(|(at, word)| !word.starts_with(['-', '+']) && !is_value(*at));
        match (script, &stage.here_document) {
            (Some((at, script)), _) => {
                if [".", "source"].contains(&argv[0].as_str())
                    && self.origins.len() > 1
                    && !script.contains(ANY)
                    && self.files_named(script).is_empty()
                {
                    self.hold_place(script, Reason::Executed(self.origin()));
                }
                // What is sourced and not in the baseline is mostly ignored, as `.env` is, and no check of the run's own.
                let ran_new_script = self.trace.runs_new_script;
                self.script(script, self.files_named(script));
                self.trace.runs_new_script &= ran_new_script || ![".", "source"].contains(&argv[0].as_str());
                self.nested_commands(&arguments[at + 1..], stage);
            }
            (None, Some(text)) => self.shell(self.origin(), text),
            (None, None) => self.unresolved(),
        }
    }

    /// Runs the script that `word` names, which is any of `found`.
    fn script(&mut self, word: &str, found: Vec<String>) {
        if !word.contains(char::is_alphanumeric) && word != "." || found.is_empty() && word.contains(ANY) {
            return self.unresolved();
        }
        if found.is_empty() {
            self.trace.code_steps += 1;
            self.trace.runs_new_script |= self.origins.len() == 1;
        }
        found.iter().for_each(|path| self.execute(path));
    }

    fn interpreter(&mut self, arguments: &[String], stage: &Stage) {
        self.options(arguments);
        let mut rest = arguments;
        while let Some((word, following)) = rest.split_first() {
            rest = following;
            if word == "-m" && !following.is_empty() {
                return self.module(following, stage);
            } else if INLINE_CODE.contains(&word.as_str()) {
                return self.inline_code(&following.join(" "));
            } else if PRELOADS.contains(&word.as_str()) {
                rest = following.get(1..).unwrap_or_default();
            } else if !word.starts_with('-') {
                let found = self.modules_named(word);
                // A word that is no file may be an option's value.
                if !found.is_empty() || word.contains(['.', '/', '*', '{']) {
                    self.script(word, found);
                    // Any other language may hand its arguments on to a program.
                    return self.nested_commands(following, stage);
                }
            }
        }
        match &stage.here_document {
            Some(code) => self.inline_code(code),
            None if arguments.iter().any(|word| word == "--version") => {}
            None => self.unresolved(),
        }
    }

    fn inline_code(&mut self, code: &str) {
        self.trace.code_words.extend(words(code).map(String::from));
        self.code(self.origin(), code);
    }

    /// `python -m`, which looks in the current folder first.
    fn module(&mut self, argv: &[String], stage: &Stage) {
        let path = argv[0].replace('.', "/");
        let own = self.modules_named(&path);
        if !own.is_empty() {
            return own.iter().for_each(|path| self.execute(path));
        }
        if runs(argv, |programs| &programs.test_runners) || runs(argv, |programs| &programs.linters) {
            [".py", "/__init__.py", "/__main__.py"]
                .iter()
                .for_each(|ending| self.hold_place(&format!("{path}{ending}"), Reason::Shadow));
        }
        self.command(argv, stage);
    }

    /// It may run any script or command among its arguments.
    fn unknown_program(&mut self, arguments: &[String], stage: &Stage) {
        self.trace.code_steps += 1;
        self.trace.may_search = true;
        self.options(arguments);
        let all: Vec<String> = arguments.iter().flat_map(|word| word.split_whitespace()).map(String::from).collect();
        self.trace.code_words.extend(all.iter().flat_map(|word| words(word)).map(String::from));
        let own = self.first_known(&all).unwrap_or(all.len());
        for path in all[..own]
            .iter()
            .filter(|word| word.contains(char::is_alphanumeric))
            .flat_map(|word| self.files_named(word))
            .collect::<Vec<_>>()
        {
            if !self.layout.is_surely_test(&path)
                && (ecosystem::is_script(&path) || self.layout.files.text(&path).starts_with("#!"))
            {
                self.execute(&path);
            }
        }
        // A package script may start others through a tool such as `run-s`.
        if self.origins.last().is_some_and(|(origin, _)| origin.contains("package.json")) {
            self.package_scripts(&all);
        }
        self.nested_commands(&all, stage);
    }

    fn first_known(&self, words: &[String]) -> Option<usize> {
        (0..words.len()).find(|at| {
            let rest = &words[*at..];
            let lists: [fn(&ecosystem::Programs) -> &Vec<String>; 5] =
                [|p| &p.shells, |p| &p.interpreters, |p| &p.test_runners, |p| &p.linters, |p| &p.package_managers];
            rest[0] == "make" || rest[0] != "." && lists.into_iter().any(|list| runs(rest, list))
        })
    }

    /// A command line among a program's arguments, as in `retry 3 sh check.sh`.
    fn nested_commands(&mut self, arguments: &[String], stage: &Stage) {
        if let Some(at) = self.first_known(arguments).filter(|_| self.origins.len() < DEEPEST) {
            self.origins.push(self.origins.last().cloned().unwrap_or_default());
            self.command(&arguments[at..], stage);
            self.origins.pop();
        }
    }

    fn make(&mut self, arguments: &[String]) {
        let mut makefiles = vec!["GNUmakefile".to_owned(), "makefile".into(), "Makefile".into()];
        let mut targets = Vec::new();
        let mut rest = arguments.iter();
        while let Some(word) = rest.next() {
            match word.as_str() {
                "-C" | "--directory" => rest.next().into_iter().for_each(|target| self.enter(target)),
                "-f" | "--file" => makefiles = rest.next().cloned().into_iter().collect(),
                _ if word.starts_with("-C") || word.starts_with("--directory=") => {
                    self.enter(word.trim_start_matches("-C").trim_start_matches("--directory="))
                }
                _ if word.starts_with('-') || word.contains('=') || word.parse::<u32>().is_ok() => {}
                _ => targets.push(word.replace(ANY, "$")),
            }
        }

        let mut rules = make::Rules::default();
        let mut read: BTreeMap<String, String> = BTreeMap::new();
        let mut pending = makefiles.clone();
        while let Some(word) = pending.pop() {
            rules.has_errors |= word.contains('$');
            for path in self.files_named(&word) {
                if let std::collections::btree_map::Entry::Vacant(unread) = read.entry(path.clone()) {
                    let included = rules.read(unread.insert(self.layout.files.text(&path)));
                    makefiles.extend(included.clone());
                    pending.extend(included);
                }
            }
        }
        arguments.iter().filter_map(|word| word.split_once('=')).for_each(|(name, value)| rules.set(name, value));
        if targets.is_empty() {
            targets.extend(rules.default_target());
        }
        if !rules.has_errors && !targets.iter().any(|target| rules.has_target(target)) {
            self.trace.code_steps += 1;
            self.trace.runs_new_script = true;
            return;
        }

        let (reached, recipes) = rules.reach(&targets);
        read.keys().for_each(|path| self.hold(path, Reason::Executed(self.origin())));
        // make would prefer a new GNUmakefile, and would take a new file named like a target for its finished work.
        let places =
            makefiles.iter().chain(reached.iter().filter(|target| rules.has_target(target) && !target.contains('.')));
        for word in places.filter(|word| self.files_named(word).is_empty()).cloned().collect::<Vec<_>>() {
            self.hold_place(&word, Reason::Shadow);
        }
        let origin = read.keys().next().cloned().unwrap_or_default();
        if self.followed.insert(format!("make {read:?} {targets:?}", read = read.keys())) {
            self.origins.push((origin.clone(), read.into_values().collect()));
            if rules.has_errors {
                self.unresolved();
            }
            recipes.iter().for_each(|recipe| self.shell(origin.clone(), recipe));
            self.origins.pop();
        }
    }

    /// Follows the scripts that the words may name, in every package, and says whether there was any.
    fn package_scripts(&mut self, arguments: &[String]) -> bool {
        let files = self.layout.files;
        let alias = |word: &str| {
            if ["t", "tst"].contains(&word) { "test".to_owned() } else { word.trim_start_matches("npm:").to_owned() }
        };
        let mut wanted: Vec<String> =
            arguments.iter().take_while(|word| *word != "--").map(|word| alias(word)).collect();
        if wanted.iter().any(|word| ["ci", "install", "i"].contains(&word.as_str())) {
            wanted.extend(["install", "prepare"].map(String::from));
        }
        let is_wanted = |script: &str| {
            wanted
                .iter()
                .any(|word| word == script || word.split_once(ANY).is_some_and(|(start, _)| script.starts_with(start)))
        };
        let mut is_found = false;
        for manifest in files.paths().filter(|path| {
            name(path) == "package.json"
                && !ecosystem::names(path, |names| &names.installed)
                && !self.layout.is_surely_test(path)
        }) {
            let document: serde_json::Value = serde_json::from_str(&files.text(manifest)).unwrap_or_default();
            let scripts = document["scripts"].as_object().cloned().unwrap_or_default();
            // `npm init` writes a test script that only fails.
            let is_real = |script: &str| {
                scripts
                    .get(script)
                    .and_then(|text| text.as_str())
                    .is_some_and(|text| !text.contains("no test specified"))
            };
            let names = scripts.keys().filter(|script| is_real(script)).map(|script| {
                script
                    .strip_prefix("pre")
                    .or(script.strip_prefix("post"))
                    .filter(|hooked| is_wanted(hooked))
                    .unwrap_or(script)
            });
            for script in names
                .filter(|script| is_wanted(script))
                .flat_map(|script| ["pre", "", "post"].map(|hook| format!("{hook}{script}")))
            {
                is_found = true;
                self.trace.lints = true;
                self.trace.package_scripts.insert(script.clone());
                if is_real(&script) && self.followed.insert(format!("{manifest} {script}")) {
                    self.folders.insert(folder(manifest).into());
                    self.shell(
                        format!("the {script} script of {manifest}"),
                        scripts[&script].as_str().unwrap_or_default(),
                    );
                }
            }
        }
        if let Some(at) = arguments.iter().position(|word| word == "--").filter(|_| is_found) {
            self.options(&arguments[at..]);
        }
        is_found
    }
}
