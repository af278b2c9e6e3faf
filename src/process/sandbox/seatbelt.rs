//! The sandbox on macOS, as a profile for `sandbox-exec`.

use std::path::PathBuf;

use super::mechanism::SANDBOX_EXEC;
use super::policy::{Sandbox, is_within};

/// Returns `argv` wrapped in a call of `sandbox-exec`.
#[cfg(not(target_os = "linux"))]
pub fn enter(sandbox: &Sandbox, argv: Vec<String>) -> anyhow::Result<Vec<String>> {
    Ok(command_line(sandbox).into_iter().chain(argv).collect())
}

/// Only files are restricted, so the network, the keychain's service and certificate checks work as usual.
/// Paths go in as parameters, so that none can be read as profile syntax. The last matching rule wins.
fn command_line(sandbox: &Sandbox) -> Vec<String> {
    let unreadable: Vec<PathBuf> = sandbox.hidden.iter().filter(|path| !sandbox.can_read(path)).cloned().collect();
    let exceptions: Vec<PathBuf> =
        sandbox.writable.iter().filter(|path| is_within(path, &unreadable)).chain(&sandbox.readable).cloned().collect();
    let rules = [
        ("allow file-write*", &sandbox.writable),
        ("deny file-write*", &sandbox.protected),
        ("deny file-read-data", &unreadable),
        ("allow file-read-data", &exceptions),
    ];
    let mut profile = String::from("(version 1)(allow default)(deny file-write*)");
    let mut argv = vec![SANDBOX_EXEC.to_owned()];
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
        let expected = [SANDBOX_EXEC, "-DP1=/a\")b", "-DP2=/p", "-DP3=/state", "-DP4=/state/logs", "-p", profile, "--"];
        assert_eq!(command_line(&sandbox), expected);
    }
}
