//! Finds the scripts of `package.json` that a command such as `npm test` runs.

use serde_json::Value;

use super::variables::UNKNOWN;
use crate::ecosystem;
use crate::finish::held::layout::Layout;
use crate::finish::paths::file_name;

pub struct PackageScript<'a> {
    pub manifest: &'a str,
    pub name: String,
    /// This is `None` for a script that would run if it were defined, such as a missing `pretest`.
    pub command: Option<String>,
}

/// The scripts that `arguments` may name, in every package, each with its `pre` and `post` hooks.
pub fn scripts_named<'a>(layout: &Layout<'a>, arguments: &[String]) -> Vec<PackageScript<'a>> {
    let requested = requested_names(arguments);
    let is_requested = |script: &str| requested.iter().any(|pattern| matches(pattern, script));
    let is_manifest = |path: &&str| {
        file_name(path) == "package.json" && !ecosystem::is_installed(path) && !layout.is_surely_test(path)
    };
    let mut found = Vec::new();
    for manifest in layout.files.paths().filter(is_manifest) {
        let document: Value = serde_json::from_str(&layout.files.text(manifest)).unwrap_or_default();
        let Some(scripts) = document["scripts"].as_object() else { continue };
        // `npm init` writes a placeholder for `test` that only fails.
        let command_of = |name: &str| scripts.get(name)?.as_str().filter(|text| !text.contains("no test specified"));
        for defined in scripts.keys().filter(|name| command_of(name).is_some()) {
            // `preinstall` runs for `npm install` even if no `install` script is defined.
            let script = match defined.strip_prefix("pre").or(defined.strip_prefix("post")) {
                Some(hooked) if is_requested(hooked) => hooked,
                _ if is_requested(defined) => defined,
                _ => continue,
            };
            for name in [format!("pre{script}"), script.to_owned(), format!("post{script}")] {
                found.push(PackageScript { manifest, command: command_of(&name).map(String::from), name });
            }
        }
    }
    found
}

fn requested_names(arguments: &[String]) -> Vec<&str> {
    let mut names = Vec::new();
    for argument in arguments.iter().take_while(|argument| *argument != "--") {
        match argument.as_str() {
            "t" | "tst" => names.push("test"),
            other => names.push(other.trim_start_matches("npm:")),
        }
    }
    if names.iter().any(|name| ["ci", "install", "i"].contains(name)) {
        names.extend(["install", "prepare"]);
    }
    names
}

/// A pattern may have a wildcard, as in `run-s check:*`.
fn matches(pattern: &str, script: &str) -> bool {
    pattern == script || pattern.split_once(UNKNOWN).is_some_and(|(prefix, _)| script.starts_with(prefix))
}
