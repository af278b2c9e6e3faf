//! Rust projects.

use super::Survey;

pub fn detect(survey: &mut Survey) {
    const MANIFEST: &str = "Cargo.toml";
    if !survey.has(MANIFEST) {
        return;
    }
    let is_workspace = survey.read(MANIFEST).lines().any(|line| line.trim_start().starts_with("[workspace"));
    let (workspace, all) = if is_workspace { (" --workspace", " --all") } else { ("", "") };
    // Without --no-fail-fast, one red test binary would keep the others out of the census.
    survey.add("test", "cargo test", format!("cargo test{workspace} --no-fail-fast"), MANIFEST);
    survey
        .add("lint", "cargo clippy", format!("cargo clippy{workspace} --all-targets -- -D warnings"), MANIFEST)
        .fixed_by(format!("cargo clippy{workspace} --all-targets --fix --allow-dirty --allow-staged --allow-no-vcs"));
    survey
        .add("format", "cargo fmt", format!("cargo fmt{all} --check"), MANIFEST)
        .fixed_by(format!("cargo fmt{all}"))
        .parallel();
}
