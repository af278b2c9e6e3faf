//! Projects with a package.json, under npm, pnpm, yarn or bun.

use serde_json::Value;

use super::Survey;

const MANIFEST: &str = "package.json";

/// Each lockfile, with its package manager and the command that installs exactly it.
const LOCKFILES: [(&str, &str, &str); 6] = [
    ("pnpm-lock.yaml", "pnpm", "pnpm install --frozen-lockfile"),
    ("yarn.lock", "yarn", "yarn install --frozen-lockfile"),
    ("bun.lock", "bun", "bun install --frozen-lockfile"),
    ("bun.lockb", "bun", "bun install --frozen-lockfile"),
    ("package-lock.json", "npm", "npm ci"),
    ("npm-shrinkwrap.json", "npm", "npm ci"),
];

/// Each check, with the usual names of its script and of the script that fixes it.
const SCRIPTS: [(&str, &[&str], &[&str]); 5] = [
    ("test", &["test", "test:unit"], &[]),
    ("lint", &["lint"], &["lint:fix", "lint-fix", "fix:lint"]),
    ("typecheck", &["typecheck", "type-check", "check-types", "check:types", "tsc"], &[]),
    (
        "format",
        &["format:check", "format-check", "check:format", "fmt:check", "prettier:check", "format"],
        &["format:fix", "format:write", "format", "fmt"],
    ),
    ("build", &["build"], &[]),
];

pub fn detect(survey: &mut Survey) {
    let Ok(manifest) = serde_json::from_str::<Value>(&survey.read(MANIFEST)) else { return };
    let manager = manager_and_setup(survey, &manifest);
    let script = |name: &str| manifest.get("scripts")?.get(name)?.as_str();
    let run = |name: &str| {
        if (manager, name) == ("npm", "test") { "npm test".to_owned() } else { format!("{manager} run {name}") }
    };
    let with_flag =
        |name: &str, flag: &str| format!("{}{} {flag}", run(name), if manager == "npm" { " --" } else { "" });
    let only_checks =
        |body: &str| body.split(' ').any(|word| ["--check", "-c", "--list-different", "-l"].contains(&word));
    for (check, names, fixers) in SCRIPTS {
        let is_check = |(name, body): &(&str, &str)| {
            !["no test specified", "--fix", "--write"].iter().any(|sign| body.contains(sign))
                && (*name != "format" || only_checks(body))
        };
        let Some((name, body)) = names.iter().filter_map(|name| Some((*name, script(name)?))).find(is_check) else {
            continue;
        };
        let command = match body {
            _ if body.contains("react-scripts test") => format!("CI=true {}", run(name)),
            _ if body.contains("jest") && body.contains("--watchAll") => with_flag(name, "--watchAll=false"),
            _ if body.contains("--watch") && !body.contains("=false") => continue,
            _ => run(name),
        };
        // A flag reaches only the last command of a script.
        let is_only = |program: &str| body.starts_with(program) && !body.contains(['&', '|', ';']);
        let fixer = fixers.iter().find(|fixer| **fixer != name && script(fixer).is_some_and(|body| !only_checks(body)));
        let finding = survey.add(check, &format!("script {name}"), command, MANIFEST);
        finding.check.parallel = is_only("eslint ") || is_only("prettier ");
        finding.check.fix = match fixer {
            Some(fixer) => Some(run(fixer)),
            None if is_only("eslint") => Some(with_flag(name, "--fix")),
            None if is_only("prettier ") || is_only("biome ") => Some(with_flag(name, "--write")),
            None => None,
        };
    }
}

fn manager_and_setup(survey: &mut Survey, manifest: &Value) -> &'static str {
    let declared = manifest.get("packageManager").and_then(Value::as_str).unwrap_or_default();
    let known = LOCKFILES.iter().map(|(_, manager, _)| *manager).find(|manager| declared.starts_with(manager));
    let locked =
        LOCKFILES.iter().find(|(file, manager, _)| survey.has(file) && known.is_none_or(|known| known == *manager));
    let manager = known.or(locked.map(|(_, manager, _)| *manager)).unwrap_or("npm");
    let declares = |key| manifest.get(key).is_some_and(|value| value.as_object().is_none_or(|map| !map.is_empty()));
    match locked.filter(|(file, ..)| survey.ships(file)) {
        Some((file, "yarn", _)) if survey.read(file).contains("__metadata:") => {
            survey.add_setup("yarn install --immutable", Some(file))
        }
        Some((file, _, install)) => survey.add_setup(*install, Some(file)),
        None if ["dependencies", "devDependencies", "workspaces"].into_iter().any(declares) => {
            survey.add_setup(
                if manager == "npm" {
                    "npm install --no-package-lock".to_owned()
                } else {
                    format!("{manager} install")
                },
                None,
            );
        }
        None => {}
    }
    manager
}
