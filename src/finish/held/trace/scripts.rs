//! Guesses which other scripts a file may run, where its text can't be followed command by command.

use std::collections::{BTreeSet, HashSet};

use crate::ecosystem::{self, extension};
use crate::finish::held::layout::Layout;
use crate::finish::paths::{ancestors, file_name, parent, possible_file_names, possible_paths, words};

pub fn is_shell_script(path: &str, text: &str) -> bool {
    let shebang = text.lines().next().and_then(|line| line.strip_prefix("#!")).unwrap_or_default();
    if shebang.trim().is_empty() {
        return ["sh", "bash", "zsh", "env", ""].contains(&extension(path)) && !text.contains('\0');
    }
    shebang.split_whitespace().any(|word| ecosystem::runs(&[word], |programs| &programs.shells))
}

/// The names of the scripts that some code may start: those that it mentions but doesn't import.
pub fn spawned_by<'t>(layout: &Layout, code: &'t str) -> BTreeSet<&'t str> {
    if !ecosystem::ALL.iter().any(|ecosystem| ecosystem.patterns.spawns.is_match(code)) {
        return BTreeSet::new();
    }
    let is_script = |name: &str| ecosystem::is_script(name) || layout.files.has_shebang(name.trim_start_matches("./"));
    let is_imported = |name: &str| code.lines().any(|line| line.contains(name) && ecosystem::is_import(name, line));
    possible_paths(code).filter(|name| is_script(name) && !is_imported(name)).collect()
}

/// The modules that a check script imports from its own folder, such as `tools/`. They are part of the check.
/// Modules at the top of the project are left out, because they may just as well be the product.
pub fn sibling_modules(layout: &Layout, script: &str, text: &str) -> Vec<String> {
    let dir = parent(script);
    if dir == layout.project_dir || layout.is_in_product_folder(script) || !is_standalone(layout, script) {
        return Vec::new();
    }
    let names: BTreeSet<&str> =
        text.lines().filter(|line| ecosystem::is_import(script, line)).flat_map(words).collect();
    names.into_iter().filter_map(|name| layout.resolve_module(&format!("{dir}/{name}"))).collect()
}

/// The scripts that an unknown command could run: all shell scripts and executables, and the other scripts that
/// `callers` or a task file mention. `callers` are the texts of the scripts that led to the command.
pub fn possibly_run<'a>(layout: &Layout<'a>, callers: &[&str]) -> Vec<&'a str> {
    let files = layout.files;
    let task_files = files.paths().filter(|path| ecosystem::is_listed(path, |files| &files.task_files));
    let task_texts: Vec<String> = task_files.map(|path| files.text(path)).collect();
    let texts = callers.iter().copied().chain(task_texts.iter().map(String::as_str));
    let mentioned: HashSet<&str> = texts.flat_map(possible_file_names).collect();

    let may_be_run = |path: &str| {
        let is_shell = ["sh", "bash", "mk"].contains(&extension(path)) || file_name(path) == "Makefile";
        let is_executable = extension(path).is_empty() && files.has_shebang(path);
        if is_shell || is_executable {
            return true;
        }
        let is_in_mentioned_folder = ancestors(path).any(|dir| mentioned.contains(file_name(dir)));
        ecosystem::is_script(path)
            && (mentioned.contains(file_name(path)) || (is_in_mentioned_folder && is_standalone(layout, path)))
    };
    files.paths().filter(|path| !ecosystem::is_installed(path) && may_be_run(path)).collect()
}

/// Whether a script is neither a test nor part of an importable package.
fn is_standalone(layout: &Layout, path: &str) -> bool {
    let has_sibling = |name: &str| layout.files.has(&format!("{}/{name}", parent(path)));
    !layout.is_surely_test(path) && !["__init__.py", "index.js", "index.ts"].into_iter().any(has_sibling)
}
