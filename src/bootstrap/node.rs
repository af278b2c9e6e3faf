//! Detects the scripts of a `package.json`, and whether npm, pnpm, yarn or bun runs them.

use serde_json::Value;

use super::detector::Detector;

const MANIFEST: &str = "package.json";

struct Lockfile {
    name: &'static str,
    manager: &'static str,
    /// The command that installs exactly what the file lists.
    install: &'static str,
}

const LOCKFILES: [Lockfile; 6] = [
    Lockfile { name: "pnpm-lock.yaml", manager: "pnpm", install: "pnpm install --frozen-lockfile" },
    Lockfile { name: "yarn.lock", manager: "yarn", install: "yarn install --frozen-lockfile" },
    Lockfile { name: "bun.lock", manager: "bun", install: "bun install --frozen-lockfile" },
    Lockfile { name: "bun.lockb", manager: "bun", install: "bun install --frozen-lockfile" },
    Lockfile { name: "package-lock.json", manager: "npm", install: "npm ci" },
    Lockfile { name: "npm-shrinkwrap.json", manager: "npm", install: "npm ci" },
];

/// A kind of check, with the usual names of its script and of the script that fixes what it finds.
struct ScriptNames {
    check: &'static str,
    scripts: &'static [&'static str],
    fixers: &'static [&'static str],
}

const CHECKS: [ScriptNames; 5] = [
    ScriptNames { check: "test", scripts: &["test", "test:unit"], fixers: &[] },
    ScriptNames { check: "lint", scripts: &["lint"], fixers: &["lint:fix", "lint-fix", "fix:lint"] },
    ScriptNames {
        check: "typecheck",
        scripts: &["typecheck", "type-check", "check-types", "check:types", "tsc"],
        fixers: &[],
    },
    ScriptNames {
        check: "format",
        scripts: &["format:check", "format-check", "check:format", "fmt:check", "prettier:check", "format"],
        fixers: &["format:fix", "format:write", "format", "fmt"],
    },
    ScriptNames { check: "build", scripts: &["build"], fixers: &[] },
];

/// One entry of the manifest's `scripts`.
struct PackageScript<'a> {
    manager: &'static str,
    name: &'static str,
    body: &'a str,
}

impl PackageScript<'_> {
    fn command(&self) -> String {
        if self.manager == "npm" && self.name == "test" {
            "npm test".to_owned()
        } else {
            format!("{} run {}", self.manager, self.name)
        }
    }

    fn command_with_flag(&self, flag: &str) -> String {
        let separator = if self.manager == "npm" { " --" } else { "" };
        format!("{}{separator} {flag}", self.command())
    }

    /// A command that runs the script once, or `None` if it can't be kept from watching for changes.
    fn one_shot_command(&self) -> Option<String> {
        if self.body.contains("react-scripts test") {
            Some(format!("CI=true {}", self.command()))
        } else if self.body.contains("jest") && self.body.contains("--watchAll") {
            Some(self.command_with_flag("--watchAll=false"))
        } else if self.body.contains("--watch") && !self.body.contains("=false") {
            None
        } else {
            Some(self.command())
        }
    }

    fn has_check_flag(&self) -> bool {
        self.body.split(' ').any(|word| ["--check", "-c", "--list-different", "-l"].contains(&word))
    }

    /// It is no check if it changes files, or is the placeholder that `npm init` writes.
    fn is_check(&self) -> bool {
        let is_unfit = ["no test specified", "--fix", "--write"].iter().any(|sign| self.body.contains(sign));
        !is_unfit && (self.name != "format" || self.has_check_flag())
    }

    /// Whether the script is a single command that begins with `program`. Only then does an added flag reach it.
    fn runs_only(&self, program: &str) -> bool {
        self.body.starts_with(program) && !self.body.contains(['&', '|', ';'])
    }

    /// The same script with the flag that makes its tool fix what it finds.
    fn fix_command(&self) -> Option<String> {
        if self.runs_only("eslint") {
            Some(self.command_with_flag("--fix"))
        } else if self.runs_only("prettier ") || self.runs_only("biome ") {
            Some(self.command_with_flag("--write"))
        } else {
            None
        }
    }
}

pub fn detect(detector: &mut Detector) {
    let Ok(manifest) = serde_json::from_str::<Value>(&detector.read(MANIFEST)) else { return };
    let declared = declared_manager(&manifest);
    let lockfile = LOCKFILES
        .iter()
        .find(|lockfile| detector.exists(lockfile.name) && declared.is_none_or(|manager| manager == lockfile.manager));
    let manager = declared.or(lockfile.map(|lockfile| lockfile.manager)).unwrap_or("npm");
    detect_setup(detector, &manifest, manager, lockfile);

    let script_named =
        |name: &&'static str| Some(PackageScript { manager, name, body: manifest["scripts"][*name].as_str()? });
    for names in CHECKS {
        let Some(script) = names.scripts.iter().filter_map(script_named).find(PackageScript::is_check) else {
            continue;
        };
        let Some(command) = script.one_shot_command() else { continue };
        let mut fixers = names.fixers.iter().filter_map(script_named);
        let fixer = fixers.find(|fixer| fixer.name != script.name && !fixer.has_check_flag());
        let detected = detector.add_check(names.check, &format!("script {}", script.name), command, MANIFEST);
        detected.check.parallel = script.runs_only("eslint ") || script.runs_only("prettier ");
        detected.check.fix = fixer.map(|fixer| fixer.command()).or_else(|| script.fix_command());
    }
}

/// The manager that the manifest's `packageManager` names.
fn declared_manager(manifest: &Value) -> Option<&'static str> {
    let declared = manifest["packageManager"].as_str()?;
    LOCKFILES.iter().map(|lockfile| lockfile.manager).find(|manager| declared.starts_with(manager))
}

fn detect_setup(detector: &mut Detector, manifest: &Value, manager: &str, lockfile: Option<&Lockfile>) {
    if let Some(lockfile) = lockfile
        && detector.is_in_clean_checkout(lockfile.name)
    {
        // Yarn 2 and later write this key, and have another flag.
        let is_modern_yarn = lockfile.manager == "yarn" && detector.read(lockfile.name).contains("__metadata:");
        let install = if is_modern_yarn { "yarn install --immutable" } else { lockfile.install };
        detector.add_setup(install, Some(lockfile.name));
    } else if has_dependencies(manifest) {
        let flags = if manager == "npm" { " --no-package-lock" } else { "" };
        detector.add_setup(format!("{manager} install{flags}"), None);
    }
}

fn has_dependencies(manifest: &Value) -> bool {
    let is_empty_map = |value: &Value| value.as_object().is_some_and(|map| map.is_empty());
    let mut sections =
        ["dependencies", "devDependencies", "workspaces"].into_iter().filter_map(|key| manifest.get(key));
    sections.any(|section| !is_empty_map(section))
}
