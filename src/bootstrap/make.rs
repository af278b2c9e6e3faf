//! Makefiles, for the kinds of check that no manifest gave.

use super::Survey;

const TARGETS: [(&str, &[&str]); 4] = [
    ("test", &["test", "tests", "check"]),
    ("lint", &["lint"]),
    ("typecheck", &["typecheck", "type-check"]),
    ("format", &["format-check", "fmt-check", "check-format"]),
];

pub fn detect(survey: &mut Survey) {
    let names = survey.list("");
    let Some(file) =
        ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|file| names.iter().any(|name| name == file))
    else {
        return;
    };
    let text = survey.read(file);
    let rules = text.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| line.split_once(':'));
    let rules =
        rules.filter(|(targets, rest)| !targets.contains('=') && !rest.trim_start_matches(':').starts_with('='));
    let targets: Vec<&str> = rules.flat_map(|(targets, _)| targets.split_whitespace()).collect();
    let first_of = |wanted: &[&'static str]| wanted.iter().copied().find(|target| targets.contains(target));
    for (name, wanted) in TARGETS {
        if let Some(target) = first_of(wanted).filter(|_| !survey.has_check(name)) {
            let fix = match name {
                "format" => first_of(&["format", "fmt"]),
                "lint" => first_of(&["lint-fix"]),
                _ => None,
            };
            // A folder of the target's name makes `make test` do nothing and pass, unless the target is phony.
            let is_phony = text
                .lines()
                .any(|line| line.starts_with(".PHONY") && line.split([' ', ':']).any(|word| word == target));
            let always = if survey.has(target) && !is_phony { "-B " } else { "" };
            let finding = survey.add(name, &format!("make {target}"), format!("make {always}{target}"), file);
            finding.check.fix = fix.map(|target| format!("make {target}"));
        }
    }
}
