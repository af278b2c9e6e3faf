//! Detects the targets of a Makefile, for the kinds of check that no manifest gave.

use super::detector::Detector;

const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

/// A kind of check, with the usual names of its target and of the target that fixes what it finds.
struct TargetNames {
    check: &'static str,
    targets: &'static [&'static str],
    fixers: &'static [&'static str],
}

const CHECKS: [TargetNames; 4] = [
    TargetNames { check: "test", targets: &["test", "tests", "check"], fixers: &[] },
    TargetNames { check: "lint", targets: &["lint"], fixers: &["lint-fix"] },
    TargetNames { check: "typecheck", targets: &["typecheck", "type-check"], fixers: &[] },
    TargetNames {
        check: "format",
        targets: &["format-check", "fmt-check", "check-format"],
        fixers: &["format", "fmt"],
    },
];

pub fn detect(detector: &mut Detector) {
    // The folder is listed in order to get the exact name on a file system that ignores case.
    let names = detector.list("");
    let Some(file) = MAKEFILES.into_iter().find(|file| names.iter().any(|name| name == file)) else { return };
    let makefile = detector.read(file);
    let defined = targets_in(&makefile);
    let first_defined = |targets: &[&'static str]| targets.iter().copied().find(|target| defined.contains(target));
    for names in CHECKS {
        if detector.has_check(names.check) {
            continue;
        }
        let Some(target) = first_defined(names.targets) else { continue };
        // A folder named `test` makes `make test` do nothing and pass, unless the target is phony.
        let always_make = if detector.exists(target) && !is_phony(&makefile, target) { "-B " } else { "" };
        let detected =
            detector.add_check(names.check, &format!("make {target}"), format!("make {always_make}{target}"), file);
        if let Some(fixer) = first_defined(names.fixers) {
            detected.fixed_by(format!("make {fixer}"));
        }
    }
}

fn targets_in(makefile: &str) -> Vec<&str> {
    let mut targets = Vec::new();
    for line in makefile.lines().filter(|line| !line.starts_with(['\t', '#'])) {
        let Some((before, after)) = line.split_once(':') else { continue };
        let is_assignment = before.contains('=') || after.trim_start_matches(':').starts_with('=');
        if !is_assignment {
            targets.extend(before.split_whitespace());
        }
    }
    targets
}

fn is_phony(makefile: &str, target: &str) -> bool {
    makefile.lines().any(|line| line.starts_with(".PHONY") && line.split([' ', ':']).any(|word| word == target))
}
