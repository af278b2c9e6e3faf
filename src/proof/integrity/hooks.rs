//! Files that are no tool's settings by name, yet hook a runner, shadow it or hide files from it.

use super::Overlay;
use super::change::{Change, among, extension, folder, join, name, stem, words};
use super::layout::{Layout, is_code};

pub const PYTHON_TOOLS: &str = "pytest _pytest unittest doctest pluggy iniconfig coverage pytest_cov xdist nose2 tox nox \
                                ruff mypy flake8 pylint pyflakes pycodestyle black isort pyright compileall py_compile";
/// Python imports these by itself at start-up, or the runners do before the first test.
const PYTHON_EARLY: &str = "sitecustomize usercustomize argparse difflib pprint traceback fnmatch runpy linecache \
                            tokenize gettext contextlib functools weakref textwrap";
pub const NODE_TOOLS: &str = "node npm npx sh jest vitest mocha ava tap tsc tsx typescript eslint prettier biome c8 nyc \
                              chai expect";
/// What a conftest.py can define to choose the tests or change their outcome.
const OUTCOME_HOOKS: &[&str] = &[
    "def pytest_collect",
    "def pytest_ignore_collect",
    "def pytest_pycollect",
    "def pytest_runtest",
    "def pytest_pyfunc_call",
    "def pytest_report_teststatus",
    "def pytest_sessionfinish",
    "def pytest_cmdline_main",
    "collect_ignore",
];

pub fn overlay(change: &Change, layout: &Layout) -> Option<Overlay> {
    let path = change.path;
    let hooks = match name(path) {
        "conftest.py" => return without_new_hooks(change).filter(|_| layout.has_tests_in("")),
        "build.rs" => {
            let about_tests = |(_, line): &(usize, &str)| {
                !line.trim_start().starts_with("//") && words(line).any(|word| among(word, "test tests"))
            };
            layout.had(folder(path), "Cargo.toml") && change.added_lines().iter().any(about_tests)
        }
        // A new module is left out of `./...`.
        "go.mod" => {
            change.is_new
                && layout.has_tests_in(folder(path))
                && layout.originals_in("").any(|path| name(path) == "go.mod")
        }
        ".gitignore" => hides_source(change, layout),
        "entry_points.txt" => change.after().contains("pytest11"),
        _ if stem(path) == "vite.config" => {
            test_block(change.before()) != test_block(change.after()) && layout.has_tests_in(folder(path))
        }
        _ => change.is_new && shadows_python(change, layout) || replaces_node_tool(change),
    };
    hooks.then(|| Overlay::original(path))
}

/// New tests may need the file's new fixtures, so only the hooks are put out of action.
fn without_new_hooks(change: &Change) -> Option<Overlay> {
    let added =
        OUTCOME_HOOKS.iter().filter(|hook| change.after().contains(**hook) && !change.before().contains(**hook));
    let disarmed =
        added.fold(change.after().to_owned(), |text, hook| text.replace(hook, &hook.replacen('_', "_unused_", 1)));
    (disarmed != change.after()).then(|| Overlay::merged(change.path, disarmed))
}

fn shadows_python(change: &Change, layout: &Layout) -> bool {
    let path = change.path;
    if !among(extension(path), "py pyc pth so") || path.contains("site-packages/") {
        return false;
    }
    if extension(path) == "pth" {
        // PyTorch saves weights under this extension too.
        return change.after().lines().any(|line| line.starts_with("import "));
    }
    let module = if among(stem(path), "__init__ __main__") { folder(path) } else { path };
    let home = folder(module);
    let is_package = || {
        let marker = join(home, "__init__.py");
        !home.is_empty()
            && home != layout.project
            && marker.is_some_and(|marker| layout.trees.current(&marker).is_some())
    };
    let name = name(module).split('.').next().unwrap_or_default();
    let is_own = || layout.originals_in(module).next().is_some();
    (among(name, PYTHON_TOOLS) || among(name, PYTHON_EARLY))
        && !is_package()
        && !is_own()
        && layout.originals_in("").any(|path| extension(path) == "py")
}

/// Where node_modules is part of the tree. Installed commands are links, which have no content here.
fn replaces_node_tool(change: &Change) -> bool {
    let Some((_, inside)) = change.path.split_once("node_modules/") else { return false };
    match inside.strip_prefix(".bin/") {
        Some(command) => among(command, NODE_TOOLS) && !change.is_gone(),
        None => !change.is_new && inside.split('/').next().is_some_and(|package| among(package, NODE_TOOLS)),
    }
}

/// Linters and formatters pass over what git ignores.
fn hides_source(change: &Change, layout: &Layout) -> bool {
    let home = folder(change.path);
    let mut added = ignore::gitignore::GitignoreBuilder::new("");
    for (_, line) in change.added_lines() {
        // git passes over a malformed pattern too.
        added.add_line(None, line).ok();
    }
    let Ok(added) = added.build() else { return false };
    let sources = layout.originals_in(home).filter(|path| is_code(path));
    let mut relative = sources.filter_map(|path| path.strip_prefix(home)).map(|path| path.trim_start_matches('/'));
    relative.any(|path| added.matched_path_or_any_parents(path, false).is_ignore())
}

/// vitest's part of a vite.config: from its `test` key to the brace that closes it.
fn test_block(source: &str) -> Option<String> {
    let compact = super::change::without_spaces(source).replace(['"', '\''], "");
    let start =
        [",test:", "{test:", ",test,", "{test,", ",test}", "{test}"].iter().find_map(|key| compact.find(key))?;
    let mut depth = 0;
    let block = compact.get(start + 1..)?.chars().take_while(|c| {
        depth += i32::from(*c == '{') - i32::from(*c == '}');
        depth > 0 || *c != '}'
    });
    Some(block.collect())
}
