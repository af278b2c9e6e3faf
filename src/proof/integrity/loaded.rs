//! Files that the baseline's settings or a runner's flags load. What they only name, such as an entry point, is free.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::change::{Change, among, extension, folder, in_baseline, join, mentions, name};
use super::imports;
use super::layout::{JAVASCRIPT, Layout, is_installed};
use super::reach::Reach;
use super::settings::is_one_of;
use super::support::module;

/// The settings files that can load others.
const LOADERS: &str = "jest.config.* vitest.config.* vitest.workspace.* vite.config.* playwright.config.* ava.config.* \
                       .mocharc* .nycrc* nyc.config.* eslint.config.* .eslintrc* prettier.config.* .prettierrc* \
                       .stylelintrc* biome.json* tsconfig* package.json ruff.toml .ruff.toml pyproject.toml \
                       pyrightconfig.json pytest.ini .pytest.ini pytest.toml setup.cfg tox.ini conftest.py";
/// Each name above holds one of these, and few other names do.
const LOADER_SIGNS: &[&str] = &["conf", "rc", "workspace", ".toml", ".ini", ".cfg", "package.json", "biome"];
const LOADABLE: &str = "py json jsonc toml yml yaml";
/// Keys whose values are more settings.
const EXTENDING: &str = "extend extends preset";
/// Keys whose values are code that runs with the tests.
const PRELOADING: &str = "setupFiles setupFilesAfterEnv globalSetup globalTeardown testEnvironment environment runner \
                          testRunner resolver snapshotSerializers snapshotResolver testSequencer reporters transform \
                          pytest_plugins";
/// The same for mocha, ava and nyc. To other tools they mean other things.
const REQUIRING: &str = "require import file";
const PRELOADING_FLAGS: &str = "-r --require --import --loader --experimental-loader --file --setupFiles \
                                --setupFilesAfterEnv --globalSetup --test-global-setup --test-reporter -p";

/// A key, with a string, a list or a flat map as its value.
static ENTRY: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let keys = format!("{EXTENDING} {PRELOADING} {REQUIRING} addopts").split_whitespace().collect::<Vec<_>>().join("|");
    let value = r#"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|(?:\s*-\s[^\n]*)+|[^\n,(]*(?:\([^)]*\))?"#;
    Regex::new(&format!(r#"(?-u:\b)({keys})["']?\s*[:=]\s*({value})"#)).ok()
});

/// Only changed files are listed.
#[derive(Default)]
pub struct Loaded {
    /// Shared or base settings, which count like the file that loads them.
    pub settings: BTreeSet<String>,
    /// Set-up files and plugins, which count like a test's helpers.
    pub with_tests: BTreeSet<String>,
}

impl Loaded {
    pub fn of(changes: &[Change], layout: &Layout, reach: &Reach) -> Loaded {
        let mut loaded = Loaded::default();
        let is_loadable =
            |change: &Change| [JAVASCRIPT, LOADABLE].iter().any(|list| among(extension(change.path), list));
        if !changes.iter().any(is_loadable) {
            return loaded;
        }
        for (cwd, words) in &reach.runners {
            loaded.flags(&words.join(" "), cwd, layout);
        }
        let is_loader =
            |path: &&str| mentions(name(path), LOADER_SIGNS) && is_one_of(path, LOADERS) && !is_installed(path);
        let mut pending: Vec<String> = layout.originals_in("").filter(is_loader).map(Into::into).collect();
        pending.extend(reach.named_settings.iter().cloned());
        let mut seen = BTreeSet::new();
        while let Some(path) = pending.pop() {
            if let Some(source) = seen.insert(path.clone()).then(|| layout.original(&path)).flatten() {
                let parts = loaded.read(&path, &source, layout);
                loaded.settings.extend(parts.iter().cloned());
                pending.extend(parts);
            }
        }
        seen.extend(loaded.with_tests.iter().cloned());
        let is_held = |path: &String| {
            let is_changed = layout.trees.changed().binary_search(path).is_ok();
            // Only a part of these is a setting, and that part is held anyway.
            is_changed
                && !is_one_of(path, "package.json pyproject.toml vite.config.*")
                && !is_product(path, &seen, layout)
        };
        loaded.settings.retain(is_held);
        loaded.with_tests.retain(is_held);
        loaded
    }

    /// Notes what a settings file loads with the tests, and returns the further settings that it loads.
    fn read(&mut self, path: &str, source: &str, layout: &Layout) -> Vec<String> {
        let mut parts = Vec::new();
        let source = &tools_part(path, source);
        for entry in ENTRY.iter().flat_map(|entry| entry.captures_iter(source)) {
            let (_, [key, value]) = entry.extract();
            let values = value.split(|c: char| c.is_whitespace() || "\"'`,()[]{}".contains(c));
            let values = values.filter(|value| !value.is_empty());
            match key {
                "addopts" => self.flags(value, folder(path), layout),
                "pytest_plugins" => {
                    self.with_tests.extend(values.flat_map(|value| plugin(value, folder(path), layout)))
                }
                _ if extension(path) == "py" => {}
                _ if among(key, EXTENDING) => parts.extend(values.flat_map(|value| file(value, folder(path), layout))),
                _ if among(extension(path), "toml ini cfg") => {}
                _ if among(key, REQUIRING) && !mentions(name(path), &["mocha", "ava.", "nyc", "package.json"]) => {}
                _ => self.with_tests.extend(values.flat_map(|value| file(value, folder(path), layout))),
            }
        }
        // What vite's settings import builds the product.
        if among(extension(path), JAVASCRIPT) && !name(path).starts_with("vite.") {
            let imported = imports::javascript(source, path).into_iter().flat_map(|files| existing(files, layout));
            // A linter's plugin may well be checked with itself.
            let is_outside_product = |other: &String| {
                let below = other.strip_prefix(folder(path)).unwrap_or(other);
                !folder(below).split('/').any(|name| among(name, "src lib app"))
            };
            parts.extend(imported.filter(is_outside_product));
        }
        parts
    }

    fn flags(&mut self, line: &str, cwd: &str, layout: &Layout) {
        let words = line.split(|c: char| c.is_whitespace() || "=\"',[]".contains(c)).filter(|word| !word.is_empty());
        for (flag, value) in words.clone().zip(words.skip(1)).filter(|(flag, _)| among(flag, PRELOADING_FLAGS)) {
            self.with_tests.extend(if flag == "-p" { plugin(value, cwd, layout) } else { file(value, cwd, layout) });
        }
    }
}

/// Elsewhere in a package.json, `require` and `import` name the product's entry points.
fn tools_part(path: &str, source: &str) -> String {
    if name(path) != "package.json" {
        return source.into();
    }
    let package: serde_json::Value = serde_json::from_str(source).unwrap_or_default();
    let parts = ["jest", "mocha", "ava", "nyc", "eslintConfig"].iter().filter_map(|tool| package.get(tool));
    parts.map(|part| format!("{part:#}\n")).collect()
}

/// A bare word, such as `node`, names a package.
fn file(written: &str, base: &str, layout: &Layout) -> Vec<String> {
    let files = imports::files(base, written.trim_start_matches("<rootDir>/"));
    if written.contains(['.', '/']) { existing(files, layout) } else { Vec::new() }
}

fn plugin(module: &str, base: &str, layout: &Layout) -> Vec<String> {
    let path = module.replace('.', "/");
    let roots = [base, folder(base), layout.project].into_iter().flat_map(|root| [root.into(), format!("{root}/src")]);
    let files = roots.flat_map(|root: String| [".py", "/__init__.py"].map(|end| join(&root, &format!("{path}{end}"))));
    files.flatten().filter(|file| in_baseline(layout.trees, file)).collect()
}

/// All the files that a name may mean, if the baseline had one: a new one could take its place.
fn existing(files: Vec<String>, layout: &Layout) -> Vec<String> {
    if files.iter().any(|file| in_baseline(layout.trees, file) && !is_installed(file)) { files } else { Vec::new() }
}

/// Whether a loaded file is also the thing under test, or a part of it.
fn is_product(path: &str, loaded: &BTreeSet<String>, layout: &Layout) -> bool {
    let (mut pending, mut seen) = (vec![path], BTreeSet::from([path]));
    while let Some(path) = pending.pop() {
        if !loaded.contains(path)
            || is_one_of(path, "vite.config.*")
            || looks_like_product(path, layout)
            || is_shipped(path, layout)
        {
            return true;
        }
        let users = layout.product_sources().filter(|(user, source)| imports_file(user, source, path));
        pending.extend(users.map(|(user, _)| user).filter(|user| seen.insert(user)));
    }
    false
}

/// It has a test of its own, or lies among the sources with nothing of testing in its name.
fn looks_like_product(path: &str, layout: &Layout) -> bool {
    let is_among_sources = folder(path).split('/').any(|name| among(name, "src lib app"));
    let signs = ["setup", "teardown", "test", "jest", "mock", "fixture", "config", "plugin"];
    layout.has_own_test(path) || is_among_sources && !mentions(&path.to_lowercase(), &signs)
}

/// A package whose entry point is a plugin loads itself to test itself.
fn is_shipped(path: &str, layout: &Layout) -> bool {
    let mut homes = std::iter::successors(Some(folder(path)), |at| (!at.is_empty()).then(|| folder(at)));
    homes.any(|home| {
        let manifest = |file: &str| layout.original(&join(home, file)?);
        if extension(path) == "py" {
            let names_it = |rest: &str| rest.lines().take(3).any(|line| line.contains(module(path)));
            let mut manifests = ["pyproject.toml", "setup.cfg", "setup.py"].into_iter().filter_map(manifest);
            return manifests.any(|text| text.split_once("pytest11").is_some_and(|(_, rest)| names_it(rest)));
        }
        let Some(package) = manifest("package.json") else { return false };
        let package: serde_json::Value = serde_json::from_str(&package).unwrap_or_default();
        let entries = ["main", "module", "exports", "bin"].iter().filter_map(|key| package.get(key));
        let entries: String = entries.map(ToString::to_string).collect();
        entries.split('"').chain(["index"]).any(|entry| imports::files(home, entry).iter().any(|file| file == path))
    })
}

fn imports_file(user: &str, source: &str, path: &str) -> bool {
    if extension(path) != "py" {
        return imports::javascript(source, user).concat().iter().any(|file| file == path);
    }
    source.contains(module(path))
        && imports::python(source).iter().any(|import| {
            let from = import.from.as_deref().unwrap_or_default();
            let items = import.items.iter().map(|item| format!("{from}.{item}"));
            import.modules().into_iter().map(str::to_owned).chain(items).any(|dotted| is_module(path, &dotted, user))
        })
}

/// Whether `dotted`, as imported by `user`, may be the Python file at `path`.
fn is_module(path: &str, dotted: &str, user: &str) -> bool {
    let own = path.trim_end_matches(".py").trim_end_matches("/__init__");
    let tail = dotted.trim_start_matches('.').replace('.', "/");
    ["", "src", folder(user)].iter().any(|root| join(root, &tail).is_some_and(|file| file == own))
        || tail.contains('/') && own.ends_with(&format!("/{tail}"))
}
