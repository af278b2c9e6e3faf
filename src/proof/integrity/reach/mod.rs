//! The scripts that the proofs execute, followed through shells, make and package scripts.

mod program;
mod purpose;
mod role;
mod tasks;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::ProofCommand;
use super::change::{among, extension, folder, in_baseline, join, name, text, words};
use super::hooks::{NODE_TOOLS, PYTHON_TOOLS};
use super::layout::{Layout, imported_names};
use super::shell::{self, Simple};
use program::{Program, program};
pub use purpose::{bare_runner, is_about_tests, only_reads, runs_tests};
use role::is_in;
pub use role::is_named_like_check;

const HELPER_NAMES: &str = "check checks asserts assertions harness testlib";
const SETTINGS_OPTIONS: &str = "-c --config --config-file --rcfile --cov-config -p --project --ignore-path";
const DEEPEST: usize = 12;

#[derive(Debug, Default)]
pub struct Reach {
    /// Files that count as they were at the baseline, which for an optional include may mean absent.
    pub scripts: BTreeSet<String>,
    /// Makefiles and justfiles, each with the rules that a proof needs and the baseline lacked.
    pub makefiles: BTreeMap<String, String>,
    /// Names of package scripts, in whichever package.
    pub package_scripts: BTreeSet<String>,
    /// The words of check scripts and of comparisons, among which are the names of expected results.
    pub operands: BTreeSet<String>,
    /// Those of `scripts` that an option such as `--config` names.
    pub named_settings: BTreeSet<String>,
    pub runs_new_script: bool,
    /// Each test runner that is started: the folder where, and the words of its command.
    pub runners: Vec<(String, Vec<String>)>,
}

impl Reach {
    pub fn of<'a>(layout: &'a Layout<'a>, commands: &[ProofCommand]) -> Reach {
        let mut walk = Walk { layout, reach: Reach::default(), products: HashSet::new(), seen: HashSet::new() };
        for proof in commands {
            walk.follow(
                &proof.command,
                &Place { cwd: layout.project.into(), script: "", consumed: proof.reads_output, depth: 0 },
            );
        }
        walk.reach.scripts.retain(|script| !walk.products.contains(script));
        walk.reach
    }
}

/// The scripts that a command line itself executes, relative to the folder where it starts.
pub fn executed_scripts(command: &str, read: &dyn Fn(&str) -> Option<Vec<u8>>) -> Vec<String> {
    let mut cwd = String::new();
    let mut found = Vec::new();
    for simple in shell::commands(command) {
        match program(&simple.words) {
            Some(Program::Cd(to)) => cwd = join(&cwd, to).unwrap_or(cwd),
            Some(Program::Script(path) | Program::Sourced(path)) => found.extend(join(&cwd, path)),
            Some(Program::Module(module)) => found.extend(join(&cwd, &module_file(module))),
            Some(Program::Shell(inner)) => {
                found.extend(executed_scripts(inner, &|_| Some(Vec::new())).iter().filter_map(|path| join(&cwd, path)));
            }
            _ => {}
        }
    }
    found.retain(|path| read(path).is_some());
    found.sort();
    found.dedup();
    found
}

fn module_file(module: &str) -> String {
    format!("{}.py", module.replace('.', "/"))
}

#[derive(Clone)]
struct Place<'a> {
    cwd: String,
    /// The file that the text comes from; empty for a proof's own command.
    script: &'a str,
    consumed: bool,
    depth: usize,
}

struct Walk<'a> {
    layout: &'a Layout<'a>,
    reach: Reach,
    /// Scripts whose output some check judges. They are under test wherever else they run.
    products: HashSet<String>,
    seen: HashSet<String>,
}

impl Walk<'_> {
    fn follow(&mut self, source: &str, from: &Place) {
        if from.depth > DEEPEST {
            return;
        }
        let mut place = Place { depth: from.depth + 1, ..from.clone() };
        let commands = shell::commands(source);
        for simple in &commands {
            place.consumed = from.consumed || simple.consumed;
            self.settings_named_in(&simple.words, &place);
            if purpose::is_runner(&simple.words) {
                self.reach.runners.push((place.cwd.clone(), simple.words.clone()));
            }
            let compares = matches!(program(&simple.words), Some(Program::Other("diff" | "cmp")));
            if compares || simple.consumed && simple.words.first().is_some_and(|first| first == "cat") {
                self.reach.operands.extend(simple.words.iter().cloned());
            }
            if matches!(program(&simple.words), Some(Program::Other("grep"))) {
                let gives_patterns = |flag: &str| {
                    flag == "--file" || flag.starts_with('-') && !flag.starts_with("--") && flag.ends_with('f')
                };
                let pairs = simple.words.array_windows().filter(|[flag, _]| gives_patterns(flag));
                self.reach.operands.extend(pairs.map(|[_, file]| file.clone()));
            }
            match program(&simple.words) {
                Some(Program::Cd(to)) => {
                    place.cwd = join(&place.cwd, to).filter(|_| !to.contains('$')).unwrap_or(place.cwd)
                }
                Some(Program::Script(written)) => self.execute(written, &simple.words, &place),
                Some(Program::Other("for")) => self.looped_over(&simple.words, &commands, &place),
                Some(Program::Sourced(written)) => self.source(written, &commands, &place),
                Some(Program::Shell(inner)) => self.follow(inner, &place),
                Some(Program::Module(module)) if is_named_like_check(&module_file(module)) => {
                    self.execute(&module_file(module), &[], &place);
                }
                Some(Program::Make(arguments)) => self.make(tasks::MAKE, arguments, &place),
                Some(Program::Just(arguments)) => self.make(tasks::JUST, arguments, &place),
                Some(Program::PackageScripts(arguments)) => self.package_scripts(arguments, &place),
                _ => {}
            }
        }
    }

    /// The tests of a loop such as `for t in tests/*.sh`, if the script runs or compares what it finds.
    fn looped_over(&mut self, header: &[String], siblings: &[Simple], place: &Place) {
        let tries = |simple: &Simple| match program(&simple.words) {
            Some(Program::Script(path) | Program::Sourced(path)) => path.contains('$') || simple.consumed,
            Some(Program::Other(tool)) => tool.starts_with('$') || among(tool, "diff cmp"),
            _ => false,
        };
        let patterns = header.iter().filter_map(|word| word.split_once('*')).filter(|_| siblings.iter().any(tries));
        for (start, _) in patterns {
            let start =
                start.rsplit_once('$').map_or(start, |(_, rest)| rest.split_once('/').map_or("", |(_, rest)| rest));
            for start in [place.cwd.as_str(), folder(place.script)].iter().filter_map(|base| join(base, start)) {
                let found = self.layout.trees.changed().iter().filter(|path| path.starts_with(&start));
                let is_case = |path: &str| among(extension(path), "in out ans") || self.layout.is_test(path);
                let tests = found.filter(|path| in_baseline(self.layout.trees, path) && is_case(path));
                self.reach.scripts.extend(tests.cloned());
            }
        }
    }

    /// Such as `ruff check --config lint/strict.toml`. A manifest is merged like any other.
    fn settings_named_in(&mut self, words: &[String], place: &Place) {
        let is_tool = |word: &String| {
            !among(name(word), "sh node") && [PYTHON_TOOLS, NODE_TOOLS].iter().any(|tools| among(name(word), tools))
        };
        let named = tasks::option(words, SETTINGS_OPTIONS).filter(|_| words.iter().any(is_tool));
        let found = named.and_then(|written| self.find(written, place)).map(|(path, _)| path);
        let is_whole = |path: &String| !among(name(path), "pyproject.toml setup.cfg tox.ini package.json");
        let found = found.filter(|path| in_baseline(self.layout.trees, path) && is_whole(path));
        self.reach.named_settings.extend(found.clone());
        self.reach.scripts.extend(found);
    }

    fn execute(&mut self, written: &str, command: &[String], place: &Place) {
        let Some((path, source)) = self.find(written, place) else { return };
        let arguments = command.iter().skip_while(|word| *word != written).skip(1).cloned().collect::<Vec<_>>();
        if self.is_product(&path, &source, &arguments, place) {
            self.products.insert(path);
        } else if in_baseline(self.layout.trees, &path) {
            self.enter(path, &source, place);
        } else {
            self.reach.runs_new_script = true;
        }
    }

    fn source(&mut self, written: &str, siblings: &[Simple], place: &Place) {
        let Some((path, source)) = self.find(written, place) else { return };
        let defines = |function: &str| {
            source.contains(&format!("{function}()")) || source.contains(&format!("function {function}"))
        };
        let judged = |simple: &Simple| {
            (simple.consumed || place.consumed)
                && matches!(program(&simple.words), Some(Program::Other(name)) if defines(name))
        };
        if !self.is_check(&path) && (siblings.iter().any(judged) || is_in(&path, "src")) {
            self.products.insert(path);
        } else if in_baseline(self.layout.trees, &path)
            || !place.script.is_empty() && !self.is_required(written, siblings)
        {
            self.enter(path, &source, place);
        }
    }

    /// A script that tests whether a file exists can do without it.
    fn is_required(&self, written: &str, siblings: &[Simple]) -> bool {
        siblings.iter().filter(|simple| simple.words.iter().any(|word| word == written)).count() == 1
    }

    fn enter(&mut self, path: String, source: &str, place: &Place) {
        let first_line = source.lines().next().unwrap_or_default();
        let is_shell = among(extension(&path), "sh bash zsh")
            || extension(&path).is_empty() && (!first_line.starts_with("#!") || first_line.contains("sh"));
        if !self.reach.scripts.insert(path.clone()) {
            return;
        }
        if self.is_check(&path) && !path.contains("lint") {
            let tokens = source.split(|c: char| !c.is_alphanumeric() && !"/._-".contains(c));
            self.reach.operands.extend(tokens.filter(|token| token.contains(['/', '.'])).map(str::to_owned));
        }
        if is_shell {
            return self.follow(source, &Place { script: &path, consumed: false, ..place.clone() });
        }
        // What a script imports is the product, unless it is plainly more of the check.
        for name in imported_names(source) {
            let file = join(folder(&path), &format!("{name}.{}", extension(&path)));
            let is_helper = |file: &String| {
                in_baseline(self.layout.trees, file)
                    && (words(name).any(|word| among(word, HELPER_NAMES)) || self.layout.is_support(file))
            };
            self.reach.scripts.extend(file.filter(is_helper));
        }
    }

    /// The file that a word names, as it was at the baseline if it was there. What a variable holds
    /// is not known, so `$HERE/lib.sh` is looked for in the likely places.
    fn find(&self, written: &str, place: &Place) -> Option<(String, String)> {
        let tail = written.rsplit_once('$').map_or(Some(written), |(_, rest)| Some(rest.split_once('/')?.1))?;
        let bases = [place.cwd.as_str(), folder(place.script), self.layout.project];
        let bases = bases.iter().take(if place.script.is_empty() { 1 } else { 3 });
        let paths: Vec<String> = bases.filter_map(|base| join(base, tail)).collect();
        let trees = self.layout.trees;
        let original = paths.iter().find(|path| in_baseline(trees, path));
        let original = original.map(|path| (path.clone(), self.layout.original(path).unwrap_or_default()));
        original.or_else(|| paths.iter().find_map(|path| Some((path.clone(), text(trees.current(path)?)))))
    }
}
