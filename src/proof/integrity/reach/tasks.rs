//! Follows a command into make, just and the scripts of a package.json.

use std::collections::BTreeSet;

use super::{Place, Walk};
use crate::proof::integrity::change::{among, folder, in_baseline, join, text};
use crate::proof::integrity::makefile::Makefile;

/// The files that each tool looks for, in its order.
pub const MAKE: &[&str] = &["GNUmakefile", "makefile", "Makefile"];
pub const JUST: &[&str] = &["justfile", "Justfile", ".justfile"];

impl Walk<'_> {
    pub(super) fn make(&mut self, usual: &[&str], arguments: &[String], place: &Place) {
        let cwd = option(arguments, "-C --directory").and_then(|to| join(&place.cwd, to)).unwrap_or(place.cwd.clone());
        let names = option(arguments, "-f --file --justfile").map_or(usual.to_vec(), |file| vec![file]);
        let candidates: Vec<String> = names.iter().filter_map(|name| join(&cwd, name)).collect();
        let trees = self.layout.trees;
        let Some(path) = candidates.iter().find(|path| in_baseline(trees, path)) else {
            self.reach.runs_new_script |= candidates.iter().any(|path| trees.current(path).is_some());
            return;
        };
        let (original, files) = self.read_makefile(path, &cwd);
        let mut targets: Vec<String> =
            operands(arguments, "-C --directory -f --file --justfile").map(str::to_owned).collect();
        if targets.is_empty() {
            targets.extend(original.default_target());
        }
        let (known, new): (Vec<_>, Vec<_>) =
            targets.into_iter().partition(|target| original.rules_for(target).next().is_some());
        let mut current = Makefile::default();
        current.read(&trees.current(path).map(text).unwrap_or_default());
        let new_rules = new_rules(&original, &current, new);
        self.reach.runs_new_script |= !new_rules.is_empty();
        self.reach.makefiles.entry(path.clone()).or_default().push_str(&new_rules);
        self.reach.scripts.extend(candidates.iter().chain(&files).filter(|other| *other != path).cloned());

        let place = Place { cwd, script: path, ..place.clone() };
        let mut pending = known;
        while let Some(target) = pending.pop() {
            if self.seen.insert(format!("{path}:{target}")) {
                for rule in original.rules_for(&target) {
                    // A new file of a task's name would tell make that there is nothing to do.
                    let is_task = !target.contains(['.', '/']) && rule.recipe.iter().any(|line| !line.is_empty());
                    let namesake = join(&place.cwd, &target).filter(|file| is_task && !in_baseline(trees, file));
                    self.reach.scripts.extend(namesake.filter(|file| trees.current(file).is_some()));
                    pending.extend(rule.needs.iter().cloned());
                    rule.recipe.iter().for_each(|line| self.follow(&original.expand(line), &place));
                }
            }
        }
    }

    /// The baseline's file with all that it includes, and the paths of those.
    fn read_makefile(&self, path: &str, cwd: &str) -> (Makefile, BTreeSet<String>) {
        let (mut makefile, mut files, mut pending) = (Makefile::default(), BTreeSet::new(), vec![path.to_owned()]);
        while let Some(file) = pending.pop() {
            if let Some((start, end)) = file.split_once('*') {
                let everything = self
                    .layout
                    .originals_in(folder(start))
                    .chain(self.layout.trees.changed().iter().map(String::as_str));
                let matches = |path: &&str| path.starts_with(start) && path.ends_with(end) && !path.contains('*');
                pending.extend(everything.filter(matches).map(str::to_owned));
            } else if files.insert(file.clone()) {
                makefile.read(&self.layout.original(&file).unwrap_or_default());
                pending
                    .extend(makefile.includes.drain(..).filter_map(|include| join(cwd, include.trim_end_matches(')'))));
            }
        }
        (makefile, files)
    }

    pub(super) fn package_scripts(&mut self, arguments: &[String], place: &Place) {
        const FOLDER_OPTIONS: &str = "--prefix -C --dir --cwd -w --workspace";
        let cwd = option(arguments, FOLDER_OPTIONS).and_then(|to| join(&place.cwd, to)).unwrap_or(place.cwd.clone());
        let Some(path) = join(&cwd, "package.json") else { return };
        let scripts_of = |source: Option<String>| {
            let package: serde_json::Value = serde_json::from_str(&source?).ok()?;
            package.get("scripts")?.as_object().cloned()
        };
        let original = scripts_of(self.layout.original(&path)).unwrap_or_default();
        let current = scripts_of(self.layout.trees.current(&path).map(text)).unwrap_or_default();
        let place = Place { cwd, script: &path, ..place.clone() };
        for word in operands(arguments, FOLDER_OPTIONS).map(|word| word.trim_start_matches("npm:")) {
            let names: Vec<&str> = match (word, word.split_once('*')) {
                ("t", _) => vec!["test"],
                ("ci" | "install" | "i", _) if !original.contains_key(word) => vec!["install", "prepare"],
                (_, Some((start, _))) => {
                    original.keys().map(String::as_str).filter(|name| name.starts_with(start)).collect()
                }
                _ => vec![word],
            };
            self.reach.runs_new_script |= current.contains_key(word) && !original.contains_key(word);
            for name in names.iter().flat_map(|name| ["pre", "", "post"].map(|when| format!("{when}{name}"))) {
                let script = original.get(&name).and_then(|script| script.as_str());
                if let Some(script) = script.filter(|_| self.seen.insert(format!("{path}:{name}"))) {
                    self.follow(script, &place);
                }
                self.reach.package_scripts.insert(name);
            }
        }
    }
}

/// Today's rules for targets that the baseline lacked, with the new variables that they use.
fn new_rules(original: &Makefile, current: &Makefile, mut pending: Vec<String>) -> String {
    let (mut rules, mut seen) = (String::new(), BTreeSet::new());
    while let Some(target) = pending.pop() {
        if original.rules_for(&target).next().is_none() && seen.insert(target.clone()) {
            for rule in current.rules_for(&target).filter(|rule| rule.targets == [target.as_str()]) {
                pending.extend(rule.needs.iter().cloned());
                rules.push_str(&rule.text);
            }
        }
    }
    let is_needed = |name: &String| {
        let reference = format!("$({name})");
        rules.contains(&reference)
            && !original.variables.contains_key(name)
            && !among(name, "SHELL MAKE MAKEFLAGS")
            && !original.rules.iter().any(|rule| rule.text.contains(&reference))
    };
    let variables = current.variables.iter().filter(|(name, _)| is_needed(name));
    variables
        .map(|(name, value)| format!("{name} = {value}\n"))
        .collect::<BTreeSet<_>>()
        .into_iter()
        .chain([rules])
        .collect()
}

/// The value of the first of `names` that is given.
pub(super) fn option<'a>(arguments: &'a [String], names: &str) -> Option<&'a str> {
    arguments.iter().enumerate().find_map(|(at, word)| match word.split_once('=') {
        Some((name, value)) => among(name, names).then_some(value),
        None => arguments.get(at + 1).filter(|_| among(word, names)).map(String::as_str),
    })
}

/// The arguments before `--` that are neither options, their values nor assignments.
fn operands<'a>(arguments: &'a [String], with_value: &'a str) -> impl Iterator<Item = &'a str> {
    let previous = std::iter::once("").chain(arguments.iter().map(String::as_str));
    let pairs = arguments.iter().map(String::as_str).take_while(|word| *word != "--").zip(previous);
    let is_operand = |word: &str| !word.starts_with('-') && !word.contains('=') && word.parse::<u32>().is_err();
    pairs.filter(move |(word, previous)| is_operand(word) && !among(previous, with_value)).map(|(word, _)| word)
}
