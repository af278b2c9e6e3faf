//! Detects the checks of a Rust project.

use super::detector::Detector;

pub fn detect(detector: &mut Detector) {
    const MANIFEST: &str = "Cargo.toml";
    if !detector.exists(MANIFEST) {
        return;
    }
    let is_workspace = detector.read(MANIFEST).lines().any(|line| line.trim_start().starts_with("[workspace"));
    let workspace = if is_workspace { " --workspace" } else { "" };
    let all = if is_workspace { " --all" } else { "" };
    let targets = lint_targets(detector);
    // Without --no-fail-fast, one red test binary would keep the others from running.
    detector.add_check("test", "cargo test", format!("cargo test{workspace} --no-fail-fast"), MANIFEST);
    detector
        .add_check("lint", "cargo clippy", format!("cargo clippy{workspace} {targets} -- -D warnings"), MANIFEST)
        .fixed_by(format!("cargo clippy{workspace} {targets} --fix --allow-dirty --allow-staged --allow-no-vcs"));
    detector
        .add_check("format", "cargo fmt", format!("cargo fmt{all} --check"), MANIFEST)
        .fixed_by(format!("cargo fmt{all}"))
        .parallel();
}

/// Benchmarks that need a nightly compiler would keep clippy red, whatever is fixed.
fn lint_targets(detector: &Detector) -> &'static str {
    let needs_nightly = |name: &String| {
        detector.read(format!("benches/{name}")).lines().any(|line| line.trim_start().starts_with("#![feature("))
    };
    if !detector.list("benches").iter().any(needs_nightly) {
        "--all-targets"
    } else if detector.exists("src/lib.rs") {
        "--lib --bins --tests --examples"
    } else {
        "--bins --tests --examples"
    }
}
