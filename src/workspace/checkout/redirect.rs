//! Turns the paths in a text that lead into one folder towards another.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default)]
pub struct Redirect {
    /// Each spelling of the original folder.
    from: Vec<String>,
    to: String,
    /// What both use, by its path within the folder. Paths to, into and above these stay as they are.
    shared: Vec<PathBuf>,
}

impl Redirect {
    pub fn new(from: &Path, to: &Path, shared: Vec<PathBuf>) -> Redirect {
        // A shell that came by a symbolic link has put that path into its variables.
        let logical = std::env::var_os("PWD").map(PathBuf::from).unwrap_or_default();
        let alias =
            logical.ancestors().find(|above| *above != from && above.canonicalize().is_ok_and(|real| real == from));
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let from = [from].into_iter().chain(alias).filter(|path| path.parent().is_some()).map(text).collect();
        Redirect { from, to: text(to), shared }
    }

    pub fn path(&self, path: &Path) -> PathBuf {
        self.text(&path.to_string_lossy()).into()
    }

    pub fn text(&self, text: &str) -> String {
        self.from.iter().fold(text.to_owned(), |text, from| self.replace(&text, from))
    }

    fn replace(&self, text: &str, from: &str) -> String {
        let is_of_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
        let mut changed = String::new();
        let mut done = 0;
        for (at, _) in text.match_indices(from) {
            let before = &text[..at];
            let after = &text[at + from.len()..];
            // What is glued to its start may be an option, as in `-I/path`, but no further part of a path.
            let glued = before.rsplit(|c: char| !is_of_name(c) && c != '/').next().unwrap_or_default();
            let is_start = glued.trim_matches('/').is_empty() || glued.len() == 2 && glued.starts_with('-');
            let inside = after.split(|c: char| !is_of_name(c) && c != '/').next().unwrap_or_default();
            let inside = Path::new(inside.trim_start_matches('/'));
            let is_shared = !inside.as_os_str().is_empty()
                && self.shared.iter().any(|shared| inside.starts_with(shared) || shared.starts_with(inside));
            if is_start && !after.starts_with(is_of_name) && !is_shared && !text[at..].starts_with(&self.to) {
                changed.extend([&text[done..at], &self.to]);
                done = at + from.len();
            }
        }
        changed + &text[done..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_into_the_folder_are_turned() {
        let redirect = Redirect::new(Path::new("/w/app"), Path::new("/copy"), vec![".cargo/registry".into()]);
        for (text, expected) in [
            ("/w/app", "/copy"),
            ("/w/app/.venv/bin:/usr/bin:/w/app/bin", "/copy/.venv/bin:/usr/bin:/copy/bin"),
            ("-I/w/app/include --x='/w/app' file:///w/app", "-I/copy/include --x='/copy' file:///copy"),
            ("/w/app2 /w/app.old /x/w/app http://host/w/app", "/w/app2 /w/app.old /x/w/app http://host/w/app"),
            ("/w/app/.cargo /w/app/.cargo/registry/x", "/w/app/.cargo /w/app/.cargo/registry/x"),
        ] {
            assert_eq!(redirect.text(text), expected);
        }
    }
}
