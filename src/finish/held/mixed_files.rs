//! Restores the settings in a file that also has other content, such as the dependencies in a manifest.

use serde_json::Value;

use crate::ecosystem::{MixedFile, Pattern, extension};
use crate::finish::files::FileChange;
use crate::finish::lines::without_spaces;

/// What the baseline has in the folder that a settings file governs. A change is free to add test settings where there
/// were no tests, and lint settings where there was no code.
#[derive(Clone, Copy)]
pub struct Governed {
    pub has_tests: bool,
    pub has_code: bool,
}

/// The file's text with its original settings, or `None` if those are unchanged.
/// `package_scripts` are the scripts of `package.json` that the proof runs.
pub fn restore_settings(
    rule: &MixedFile,
    change: &FileChange,
    governed: Governed,
    package_scripts: &[&str],
) -> Option<String> {
    if rule.unchangeable.is_empty() && rule.append_only.is_empty() {
        return restore_keys(rule, change, governed, package_scripts);
    }
    // Other formats can't be edited safely, so the whole file goes back.
    if has_same_passages(rule, change) || (change.is_new() && !governed.has_code) {
        return None;
    }
    Some(change.before().to_owned())
}

fn has_same_passages(rule: &MixedFile, change: &FileChange) -> bool {
    let passages = |pattern: &Pattern, text| -> Vec<String> {
        pattern.find_all(text).iter().map(|passage| without_spaces(passage.as_str())).collect()
    };
    if passages(&rule.unchangeable, change.before()) != passages(&rule.unchangeable, change.after()) {
        return false;
    }
    let remaining = passages(&rule.append_only, change.after());
    passages(&rule.append_only, change.before()).iter().all(|passage| remaining.contains(passage))
}

/// Restores the settings of a TOML or JSON file key by key.
fn restore_keys(rule: &MixedFile, change: &FileChange, governed: Governed, package_scripts: &[&str]) -> Option<String> {
    // If a whole package is deleted, comparing the tests by name shows what is missing.
    if change.is_deleted() {
        return None;
    }
    // A manifest that was broken has no settings to restore, and repairing it is honest work.
    let original = parse(&change.path, change.before())?;
    // The tool's parser may accept what ours rejects, so a file that we can't read could hide any setting.
    let Some(current) = parse(&change.path, change.after()) else { return Some(change.before().to_owned()) };

    let mut merged = current.clone();
    for (keys, governs_something) in [(&rule.test_keys, governed.has_tests), (&rule.lint_keys, governed.has_code)] {
        for key in keys {
            let key: Vec<&str> = key.split('.').collect();
            let original_value = get(&original, &key);
            if governs_something || original_value.is_some() {
                set(&mut merged, &key, original_value);
            }
        }
    }
    for key in &rule.append_only_keys {
        let key: Vec<&str> = key.split('.').collect();
        let mut items = get_list(&current, &key);
        let removed: Vec<Value> = get_list(&original, &key).into_iter().filter(|item| !items.contains(item)).collect();
        if !removed.is_empty() {
            items.extend(removed);
            set(&mut merged, &key, Some(&Value::Array(items)));
        }
    }
    if change.path.ends_with("package.json") && !change.is_new() {
        for script in package_scripts {
            let key = ["scripts", script];
            set(&mut merged, &key, get(&original, &key));
        }
    }

    if merged == current {
        None
    } else if extension(&change.path) == "json" {
        Some(format!("{merged:#}\n"))
    } else {
        Some(toml_edit::ser::to_string_pretty(&merged).unwrap_or_else(|_| change.before().to_owned()))
    }
}

/// An empty file is read as TOML, which makes it an empty table.
fn parse(path: &str, text: &str) -> Option<Value> {
    if extension(path) == "json" && !text.is_empty() {
        serde_json::from_str(text).ok()
    } else {
        toml_edit::de::from_str(text).ok()
    }
}

fn get<'a>(document: &'a Value, key: &[&str]) -> Option<&'a Value> {
    key.iter().try_fold(document, |table, name| table.get(name))
}

fn get_list(document: &Value, key: &[&str]) -> Vec<Value> {
    get(document, key).and_then(Value::as_array).cloned().unwrap_or_default()
}

/// Sets a nested key, or removes it if `value` is `None`.
fn set(document: &mut Value, key: &[&str], value: Option<&Value>) {
    let Some(table) = document.as_object_mut() else { return };
    let Some((name, rest)) = key.split_first() else { return };
    match value {
        Some(value) if rest.is_empty() => {
            table.insert((*name).into(), value.clone());
        }
        None if rest.is_empty() => {
            table.shift_remove(*name);
        }
        Some(_) => set(table.entry(*name).or_insert_with(|| Value::Object(Default::default())), rest, value),
        None => {
            if let Some(inner) = table.get_mut(*name) {
                set(inner, rest, None);
            }
        }
    }
}
