//! The check settings and scripts in package.json.

use serde_json::{Map, Value};

use super::{Held, Merge};
use crate::proof::integrity::hooks::NODE_TOOLS;
use crate::proof::integrity::reach::Reach;

type Object = Map<String, Value>;

const FOR_TESTS: &str = "jest mocha ava tap nyc c8 babel config";
const FOR_LINTS: &str = "eslintConfig eslintIgnore prettier stylelint standard xo";
const SOURCES_OF_TOOLS: &str = "dependencies devDependencies optionalDependencies overrides resolutions";

pub(super) fn parse(text: &str) -> serde_json::Result<Object> {
    if text.is_empty() { Ok(Object::new()) } else { serde_json::from_str(text) }
}

pub(super) fn merge(before: &str, after: &str, held: Held, reach: &Reach) -> Merge {
    let (before, current) = (parse(before)?, parse(after)?);
    let mut merged = current.clone();
    for (held, keys) in [(held.tests, FOR_TESTS), (held.lints, FOR_LINTS)] {
        keys.split(' ')
            .filter(|key| held || before.contains_key(*key))
            .for_each(|key| set(&mut merged, key, before.get(key)));
    }
    let original = |section: &str, key: &str| before.get(section)?.get(key);
    let mut restore = |section: &str, key: &str| {
        if original(section, key).is_some() {
            merged.entry(section).or_insert_with(|| Object::new().into());
        }
        if let Some(Value::Object(section_now)) = merged.get_mut(section) {
            set(section_now, key, original(section, key));
        }
    };

    // `npm init` writes a test script that only fails.
    let had = |name: &str| {
        original("scripts", name).and_then(Value::as_str).is_some_and(|text| !text.contains("no test specified"))
    };
    for name in &reach.package_scripts {
        let hooked = name.strip_prefix("pre").or_else(|| name.strip_prefix("post"));
        if had(name) || hooked.is_some_and(had) {
            restore("scripts", name);
        }
    }
    for tool in NODE_TOOLS.split_whitespace() {
        for section in SOURCES_OF_TOOLS.split(' ') {
            // A version is ordinary work. A path, link or alias is another program under the tool's name.
            let source = current.get(section).and_then(|section| section.get(tool)?.as_str()).unwrap_or_default();
            if source.contains([':', '/']) && !source.starts_with("catalog:") {
                restore(section, tool);
            }
        }
        restore("bin", tool);
    }
    Ok((merged != current).then(|| format!("{:#}\n", Value::Object(merged))))
}

fn set(object: &mut Object, key: &str, value: Option<&Value>) {
    match value {
        Some(value) => object.insert(key.to_owned(), value.clone()),
        None => object.shift_remove(key),
    };
}
