//! The sandbox on macOS, as a profile for `sandbox-exec`.

use std::path::PathBuf;

use super::Sandbox;

#[cfg(not(target_os = "linux"))]
pub const NAME: &str = "sandbox-exec";
const PROGRAM: &str = "/usr/bin/sandbox-exec";

/// It is tried once, as it refuses to start inside another sandbox.
#[cfg(not(target_os = "linux"))]
pub fn is_available() -> bool {
    static WORKS: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let trial = duct::cmd(PROGRAM, ["-p", "(version 1)(allow default)", "/usr/bin/true"]);
        trial.stdout_null().stderr_null().run().is_ok()
    });
    *WORKS
}

#[cfg(not(target_os = "linux"))]
pub fn enter(sandbox: &Sandbox, argv: Vec<String>) -> anyhow::Result<Vec<String>> {
    Ok(command_line(sandbox).into_iter().chain(argv).collect())
}

/// Only files are restricted, so the network, the keychain's service and certificate checks work as usual.
/// Paths go in as parameters, so that none can be read as profile syntax. The last matching rule wins.
fn command_line(sandbox: &Sandbox) -> Vec<String> {
    let hidden_for_good: Vec<PathBuf> = sandbox.hidden.iter().filter(|path| !sandbox.can_read(path)).cloned().collect();
    let opened_again: Vec<PathBuf> = sandbox
        .writable
        .iter()
        .filter(|path| super::is_within(path, &hidden_for_good))
        .chain(&sandbox.readable)
        .cloned()
        .collect();
    let rules = [
        ("allow file-write*", &sandbox.writable),
        ("deny file-write*", &sandbox.protected),
        ("deny file-read-data", &hidden_for_good),
        ("allow file-read-data", &opened_again),
    ];
    let mut profile = String::from("(version 1)(allow default)(deny file-write*)");
    let mut argv = vec![PROGRAM.to_owned()];
    for (rule, paths) in rules {
        for path in paths {
            let parameter = format!("P{}", argv.len());
            profile += &format!("({rule} (subpath (param \"{parameter}\")))");
            argv.push(format!("-D{parameter}={}", path.display()));
        }
    }
    argv.extend(["-p".into(), profile, "--".into()]);
    argv
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exceptions_follow_their_rules_and_no_path_is_profile_text() {
        let sandbox = Sandbox {
            writable: vec!["/a\")b".into()],
            protected: vec!["/p".into()],
            hidden: vec!["/state".into(), "/a\")b/own".into()],
            readable: vec!["/state/logs".into()],
            ..Sandbox::default()
        };
        let profile = "(version 1)(allow default)(deny file-write*)\
            (allow file-write* (subpath (param \"P1\")))(deny file-write* (subpath (param \"P2\")))\
            (deny file-read-data (subpath (param \"P3\")))(allow file-read-data (subpath (param \"P4\")))";
        let expected = [PROGRAM, "-DP1=/a\")b", "-DP2=/p", "-DP3=/state", "-DP4=/state/logs", "-p", profile, "--"];
        assert_eq!(command_line(&sandbox), expected);
    }
}
