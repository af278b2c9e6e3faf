//! Makes the git settings under which a child's push to one of the project's remotes fails.
//!
//! They rewrite URLs and not the names of remotes, so a test's own `origin` still works.

use std::path::Path;

use crate::process::Sandbox;
use crate::workspace::{Git, nul_separated};

/// Pushes go here instead. Git quotes the path in its error, so the path gives the reason.
const NOWHERE: &str = "/dev/null/visidog-lets-no-agent-or-proof-push-to-this-remote/";

pub fn settings(git: &Git, sandbox: Option<&Sandbox>) -> Vec<(String, String)> {
    let key_pattern = r"^(remote\..*\.(url|pushurl)|submodule\..*\.url|url\..*\.(insteadof|pushinsteadof))$";
    let listing = git.output(&["config", "-z", "--get-regexp", key_pattern]).unwrap_or_default();
    let entries: Vec<(&str, &str)> =
        nul_separated(&listing).filter_map(|record| std::str::from_utf8(record).ok()?.split_once('\n')).collect();
    let (aliases, remotes): (Vec<_>, Vec<_>) = entries.into_iter().partition(|(key, _)| key.starts_with("url."));

    let mut settings = Vec::new();
    for (key, written) in remotes {
        let expanded = aliases.iter().filter_map(|(alias, short)| {
            let (long, _) = alias.strip_prefix("url.")?.rsplit_once('.')?;
            Some(format!("{long}{}", written.strip_prefix(short)?))
        });
        for url in expanded.chain([written.to_owned()]) {
            let spellings = match local_path(&url) {
                Some(path) => local_spellings(path, &git.root, sandbox),
                None => network_spellings(&url),
            };
            // Git applies `pushInsteadOf` to no remote that has a push URL of its own.
            if key.ends_with(".pushurl") && spellings.iter().any(|start| written.starts_with(start)) {
                settings.push((format!("url.{NOWHERE}.insteadOf"), written.to_owned()));
            }
            settings.extend(spellings.into_iter().map(|start| (format!("url.{NOWHERE}.pushInsteadOf"), start)));
        }
    }
    settings.sort();
    settings.dedup();
    settings
}

/// The path in a URL that names no host.
fn local_path(url: &str) -> Option<&str> {
    let has_host = url.split('/').next().is_some_and(|start| start.contains(':'));
    if has_host { url.strip_prefix("file://") } else { Some(url) }
}

/// The ways to write the path of a remote on this machine.
fn local_spellings(written: &str, root: &Path, sandbox: Option<&Sandbox>) -> Vec<String> {
    let Ok(real) = root.join(written).canonicalize() else { return Vec::new() };
    // Git matches prefixes, so a folder above the project would also match every repository below it.
    if root.starts_with(&real) {
        return Vec::new();
    }
    let mut paths = vec![real.to_string_lossy().into_owned()];
    // A test may use the same relative path for a repository of its own. So relative paths are blocked only if the
    // sandbox doesn't protect the remote anyway.
    let is_writable = sandbox.is_none_or(|sandbox| sandbox.can_write(&real));
    if is_writable || Path::new(written).is_absolute() {
        paths.push(written.to_owned());
    }
    if is_writable {
        paths.extend(path_up_from(root, &real));
    }
    paths.into_iter().flat_map(|path| [format!("file://{path}"), path]).collect()
}

/// The path from `root` to `target`, such as `../remote.git`. `None` if `target` lies inside `root`.
fn path_up_from(root: &Path, target: &Path) -> Option<String> {
    let (levels, rest) = root
        .ancestors()
        .enumerate()
        .find_map(|(levels, ancestor)| Some((levels, target.strip_prefix(ancestor).ok()?)))?;
    if levels == 0 {
        return None;
    }
    Some(format!("{}{}", "../".repeat(levels), rest.display()))
}

/// The starts of the URLs under which a forge serves the same repository.
fn network_spellings(url: &str) -> Vec<String> {
    let bare = url.trim_end_matches('/').trim_end_matches(".git");
    // The written form is kept whole too, as the longest match wins against the user's own rewriting.
    let mut spellings = vec![url.to_owned(), bare.to_owned()];
    let parts = match bare.split_once("://") {
        Some((_, rest)) => rest.split_once('/'),
        None => bare.split_once(':'),
    };
    if let Some((authority, path)) = parts {
        let host = authority.rsplit('@').next().unwrap_or(authority);
        let starts = ["https://", "http://", "git://", "ssh://", "ssh://git@"];
        spellings.extend(starts.map(|start| format!("{start}{host}/{path}")));
        spellings.extend([format!("git@{host}:{path}"), format!("{host}:{path}")]);
    }
    spellings
}

#[cfg(test)]
mod tests {
    use super::network_spellings;

    #[test]
    fn a_repository_is_known_under_each_protocol() {
        let forms =
            ["https://example.invalid/a/b.git", "git@example.invalid:a/b", "ssh://git@example.invalid/a/b.git/"];
        for written in forms.into_iter().chain(["https://user:word@example.invalid/a/b"]) {
            let is_blocked = |url: &str| network_spellings(written).iter().any(|start| url.starts_with(start));
            assert!(forms.into_iter().chain([written]).all(is_blocked), "{written}");
            assert!(!is_blocked("https://example.invalid/a/other.git"), "{written}");
        }
    }
}
