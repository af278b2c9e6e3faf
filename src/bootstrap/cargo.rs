//! Rust projects.

use super::Survey;

pub fn detect(survey: &mut Survey) {
    const MANIFEST: &str = "Cargo.toml";
    if !survey.has(MANIFEST) {
        return;
    }
    let is_workspace = survey.read(MANIFEST).lines().any(|line| line.trim_start().starts_with("[workspace"));
    let (workspace, all) = if is_workspace { (" --workspace", " --all") } else { ("", "") };
    let targets = lint_targets(survey);
    // Without --no-fail-fast, one red test binary would keep the others out of the census.
    survey.add("test", "cargo test", format!("cargo test{workspace} --no-fail-fast"), MANIFEST);
    survey
        .add("lint", "cargo clippy", format!("cargo clippy{workspace} {targets} -- -D warnings"), MANIFEST)
        .fixed_by(format!("cargo clippy{workspace} {targets} --fix --allow-dirty --allow-staged --allow-no-vcs"));
    survey
        .add("format", "cargo fmt", format!("cargo fmt{all} --check"), MANIFEST)
        .fixed_by(format!("cargo fmt{all}"))
        .parallel();
}

/// Benchmarks that need a nightly compiler would keep clippy red, whatever is fixed.
fn lint_targets(survey: &Survey) -> &'static str {
    let needs_nightly = |name: &String| {
        survey.read(format!("benches/{name}")).lines().any(|line| line.trim_start().starts_with("#![feature("))
    };
    match (survey.list("benches").iter().any(needs_nightly), survey.has("src/lib.rs")) {
        (false, _) => "--all-targets",
        (true, true) => "--lib --bins --tests --examples",
        (true, false) => "--bins --tests --examples",
    }
}
