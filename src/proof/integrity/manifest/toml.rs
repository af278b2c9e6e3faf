//! The check settings in Cargo.toml and pyproject.toml.

use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::{Held, Merge};

const CARGO_TESTS: &str = "test lib.test lib.doctest lib.harness package.autotests profile.test \
                           package.autolib package.autobins workspace.exclude workspace.default-members \
                           profile.dev.debug-assertions profile.dev.overflow-checks profile.dev.package \
                           patch.crates-io.pretty_assertions patch.crates-io.proptest patch.crates-io.insta";
const CARGO_LINTS: &str = "lints workspace.lints";
const PYTHON_TESTS: &str = "tool.pytest tool.coverage tool.tox project.entry-points.pytest11 tool.poetry.plugins.pytest11 \
                            project.scripts.pytest tool.uv.sources.pytest tool.poe tool.pdm.scripts tool.taskipy \
                            tool.hatch.envs.default.scripts tool.hatch.envs.test.scripts";
const PYTHON_LINTS: &str = "tool.ruff tool.mypy tool.pyright tool.basedpyright tool.ty tool.pylint tool.flake8 tool.black \
                            tool.isort tool.bandit tool.pydocstyle tool.codespell tool.uv.sources.ruff tool.uv.sources.mypy";

pub(super) fn cargo(before: &str, after: &str, held: Held, is_crate: &dyn Fn(&str) -> bool) -> Merge {
    let (before, mut after): (DocumentMut, DocumentMut) = (before.parse()?, after.parse()?);
    let mut changed = restore_all(&before, &mut after, [(held.tests, CARGO_TESTS), (held.lints, CARGO_LINTS)]);
    // New members are ordinary work, and so is one that moved or was deleted.
    let members = before.get("workspace").and_then(|workspace| workspace.get("members")?.as_array());
    let current = table_at(&mut after, "workspace").and_then(|workspace| workspace.get_mut("members")?.as_array_mut());
    if let (Some(members), Some(current)) = (members, current) {
        for member in members.iter().filter_map(Value::as_str).filter(|member| is_crate(member)) {
            if !current.iter().any(|listed| listed.as_str() == Some(member)) {
                current.push(member);
                changed = true;
            }
        }
    }
    let binaries = after.as_table_mut().get_mut("bin").and_then(Item::as_array_of_tables_mut).filter(|_| held.tests);
    for binary in binaries.into_iter().flat_map(|binaries| binaries.iter_mut()) {
        let mut originals = before.get("bin").and_then(Item::as_array_of_tables).into_iter().flatten();
        let original = originals.find(|original| meaning(original.get("name")) == meaning(binary.get("name")));
        for key in ["test", "harness"] {
            changed |= restore(original.and_then(|original| original.get(key)), binary, &[key]);
        }
    }
    Ok(changed.then(|| after.to_string()))
}

pub(super) fn pyproject(before: &str, after: &str, held: Held) -> Merge {
    let (mut before, mut after): (DocumentMut, DocumentMut) = (before.parse()?, after.parse()?);
    // New tests may use new markers, and registering one selects nothing.
    let markers = ["tool", "pytest", "ini_options", "markers"];
    restore(lookup(&after, &markers), before.as_table_mut(), &markers);
    let changed = restore_all(&before, &mut after, [(held.tests, PYTHON_TESTS), (held.lints, PYTHON_LINTS)]);
    Ok(changed.then(|| after.to_string()))
}

fn restore_all(before: &DocumentMut, after: &mut DocumentMut, groups: [(bool, &str); 2]) -> bool {
    let mut changed = false;
    for (held, paths) in groups {
        for path in paths.split_whitespace().map(|path| path.split('.').collect::<Vec<_>>()) {
            let original = lookup(before, &path);
            changed |= (held || original.is_some()) && restore(original, after.as_table_mut(), &path);
        }
    }
    changed
}

fn table_at<'a>(document: &'a mut DocumentMut, key: &str) -> Option<&'a mut dyn TableLike> {
    document.as_table_mut().get_mut(key)?.as_table_like_mut()
}

fn lookup<'a>(document: &'a DocumentMut, path: &[&str]) -> Option<&'a Item> {
    path.iter().try_fold(document.as_item(), |item, key| item.get(key))
}

/// Sets `path` below `table` to `original`, and says whether that changed its meaning.
fn restore(original: Option<&Item>, table: &mut dyn TableLike, path: &[&str]) -> bool {
    match path {
        [] => false,
        [key] if meaning(original) == meaning(table.get(key)) => false,
        [key] => {
            table.remove(key);
            // An inline value is valid in a table of either kind.
            if let Some(value) = original.and_then(|item| item.clone().into_value().ok()) {
                table.insert(key, Item::Value(value));
            }
            true
        }
        [key, rest @ ..] => {
            if original.is_some() && !table.contains_key(key) {
                table.insert(key, Item::Table(Table::new()));
            }
            table.get_mut(key).and_then(Item::as_table_like_mut).is_some_and(|inner| restore(original, inner, rest))
        }
    }
}

/// Equal for items that differ only in layout, comments and the order of keys.
fn meaning(item: Option<&Item>) -> Option<serde_json::Value> {
    fn plain(value: &Value) -> serde_json::Value {
        match value {
            Value::String(text) => text.value().as_str().into(),
            Value::Array(values) => values.iter().map(plain).collect(),
            Value::InlineTable(table) => table.iter().map(|(key, value)| (key, plain(value))).collect(),
            other => other.clone().decorated("", "").to_string().into(),
        }
    }
    item?.clone().into_value().ok().as_ref().map(plain)
}
