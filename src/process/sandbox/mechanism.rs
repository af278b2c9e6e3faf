//! Finds out whether this system can enforce a sandbox.

#[cfg(target_os = "linux")]
pub const NAME: &str = "Landlock";

#[cfg(not(target_os = "linux"))]
pub const NAME: &str = "sandbox-exec";

#[cfg(any(test, not(target_os = "linux")))]
pub const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// Landlock's first version, before Linux 5.19, doesn't count. It forbids moving a file to another folder, which
/// most build tools do.
#[cfg(target_os = "linux")]
pub fn is_available() -> bool {
    use landlock::{ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};

    let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    strict.handle_access(AccessFs::from_write(ABI::V2)).and_then(Ruleset::create).is_ok()
}

/// Tries `sandbox-exec` once, because it refuses to start inside another sandbox.
#[cfg(not(target_os = "linux"))]
pub fn is_available() -> bool {
    static WORKS: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let trial = duct::cmd(SANDBOX_EXEC, ["-p", "(version 1)(allow default)", "/usr/bin/true"]);
        trial.stdout_null().stderr_null().run().is_ok()
    });
    *WORKS
}
