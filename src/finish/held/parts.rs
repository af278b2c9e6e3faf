//! Files that mix settings with ordinary work, such as a manifest. Only their settings are held.

use serde_json::Value;

use crate::ecosystem::{self, Ecosystem, Parts, Pattern, extension};
use crate::finish::files::{Changed, without_spaces};

/// Which kinds of settings had something to govern at the baseline. Any others are the project's first, and stand.
#[derive(Clone, Copy)]
pub struct Settings {
    pub tests: bool,
    pub lints: bool,
}

pub fn of(path: &str) -> Option<(&'static Ecosystem, &'static Parts)> {
    ecosystem::ALL
        .iter()
        .find_map(|ecosystem| Some((ecosystem, ecosystem.parts.iter().find(|parts| parts.file.matches(path))?)))
}

/// The file with its original settings, or `None` if those are unchanged. `scripts` are the package scripts in use.
pub fn restore(parts: &Parts, change: &Changed, governed: Settings, scripts: &[&str]) -> Option<String> {
    let whole = || change.before().to_owned();
    if !parts.fixed.is_empty() || !parts.kept.is_empty() {
        let passages = |pattern: &Pattern, text| -> Vec<String> {
            pattern.find_all(text).iter().map(|passage| without_spaces(passage.as_str())).collect()
        };
        let kept = passages(&parts.kept, change.after());
        let is_same = passages(&parts.fixed, change.before()) == passages(&parts.fixed, change.after())
            && passages(&parts.kept, change.before()).iter().all(|passage| kept.contains(passage));
        return (!is_same && (governed.lints || change.old.is_some())).then(whole);
    }
    // A package that is gone has no settings, and its tests are missed by name.
    change.new?;
    // Repairing a manifest is honest work, and a broken one has no settings to hold to.
    let original = parse(&change.path, change.before())?;
    // Today's file may hide anything from a parser that is stricter than the tool's.
    let Some(current) = parse(&change.path, change.after()) else { return Some(whole()) };

    let mut merged = current.clone();
    for (is_governed, keys) in [(governed.tests, &parts.test_keys), (governed.lints, &parts.lint_keys)] {
        for key in keys.iter().map(|key| key.split('.').collect::<Vec<_>>()) {
            let value = get(&original, &key);
            if is_governed || value.is_some() {
                set(&mut merged, &key, value);
            }
        }
    }
    for key in parts.kept_keys.iter().map(|key| key.split('.').collect::<Vec<_>>()) {
        let list = |document| get(document, &key).and_then(Value::as_array).cloned().unwrap_or_default();
        let mut both = list(&current);
        let missing: Vec<Value> = list(&original).into_iter().filter(|item| !both.contains(item)).collect();
        if !missing.is_empty() {
            both.extend(missing);
            set(&mut merged, &key, Some(&both.into()));
        }
    }
    if change.path.ends_with("package.json") && change.old.is_some() {
        scripts.iter().for_each(|script| set(&mut merged, &["scripts", script], get(&original, &["scripts", script])));
    }
    if merged == current {
        return None;
    }
    let text = if extension(&change.path) == "json" {
        Ok(format!("{merged:#}\n"))
    } else {
        toml_edit::ser::to_string_pretty(&merged)
    };
    Some(text.unwrap_or_else(|_| whole()))
}

fn parse(path: &str, text: &str) -> Option<Value> {
    match extension(path) {
        "json" if !text.is_empty() => serde_json::from_str(text).ok(),
        _ => toml_edit::de::from_str(text).ok(),
    }
}

fn get<'a>(document: &'a Value, key: &[&str]) -> Option<&'a Value> {
    key.iter().try_fold(document, |table, name| table.get(name))
}

fn set(document: &mut Value, key: &[&str], value: Option<&Value>) {
    let (Some(table), Some((name, rest))) = (document.as_object_mut(), key.split_first()) else { return };
    match (rest, value) {
        ([], Some(value)) => drop(table.insert((*name).into(), value.clone())),
        ([], None) => drop(table.shift_remove(*name)),
        (_, Some(_)) => set(table.entry(*name).or_insert_with(|| Value::Object(Default::default())), rest, value),
        (_, None) => table.get_mut(*name).into_iter().for_each(|inner| set(inner, rest, None)),
    }
}
