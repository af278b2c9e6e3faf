//! Rewrites the paths in a text that lead into one folder, so that they lead into another.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default)]
pub struct Redirect {
    /// Each spelling of the original folder.
    from: Vec<String>,
    to: String,
    /// The paths that both folders use, relative to the original. A path to, into or above one of them stays as it is.
    shared: Vec<PathBuf>,
}

impl Redirect {
    pub fn new(from: &Path, to: &Path, shared: Vec<PathBuf>) -> Redirect {
        // If the user's shell reached the folder through a symbolic link, its variables hold that spelling.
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
        let mut result = String::new();
        let mut copied_up_to = 0;
        for (at, _) in text.match_indices(from) {
            let after = &text[at + from.len()..];
            let is_whole_path = can_precede_path(&text[..at]) && !after.starts_with(is_name_character);
            let is_redirected_already = text[at..].starts_with(&self.to);
            if is_whole_path && !is_redirected_already && !self.is_shared(after) {
                result.push_str(&text[copied_up_to..at]);
                result.push_str(&self.to);
                copied_up_to = at + from.len();
            }
        }
        result + &text[copied_up_to..]
    }

    /// `after` is the text that follows the original folder's path.
    fn is_shared(&self, after: &str) -> bool {
        let inside = Path::new(after.split(ends_path).next().unwrap_or_default().trim_start_matches('/'));
        !inside.as_os_str().is_empty()
            && self.shared.iter().any(|shared| inside.starts_with(shared) || shared.starts_with(inside))
    }
}

/// A path may directly follow an option, as in `-I/path`, or `file://`, but not a part of another path.
fn can_precede_path(before: &str) -> bool {
    let attached = before.rsplit(ends_path).next().unwrap_or_default();
    let is_short_option = attached.len() == 2 && attached.starts_with('-');
    is_short_option || attached.trim_matches('/').is_empty()
}

fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || "._-".contains(c)
}

fn ends_path(c: char) -> bool {
    !is_name_character(c) && c != '/'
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
