//! Takes this machine's paths out of text that other machines and people will read.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::project::Project;
use super::scratch::scratch_parent;

/// Rewrites the paths in a text. One in the project or in a copy of it becomes relative, the home folder becomes `~`,
/// and any other local path is cut to its last name.
#[derive(Clone, Debug, Default)]
pub struct LocalPaths {
    /// Longest first, so that the innermost folder decides.
    folders: Vec<(String, Kind)>,
    /// The root's own name, which each copy of the project has too.
    project_name: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Project,
    Home,
    Elsewhere,
}

/// A local path at the start of a text.
struct Match<'a> {
    replacement: String,
    /// Whether the folder that matched lies directly in `/`.
    is_top_level: bool,
    /// The text after the path.
    rest: &'a str,
}

impl LocalPaths {
    pub fn of(project: &Project) -> LocalPaths {
        let home = std::env::home_dir().unwrap_or_default();
        let top_of = |path: &Path| path.components().take(3).collect::<PathBuf>();
        let folders = [
            (project.dir.clone(), Kind::Project),
            (project.root.clone(), Kind::Project),
            (home.clone(), Kind::Home),
            (project.state.clone(), Kind::Elsewhere),
            (scratch_parent(project), Kind::Elsewhere),
            (top_of(&project.root), Kind::Elsewhere),
            (top_of(&home), Kind::Elsewhere),
        ];
        LocalPaths::new(&folders, &project.root)
    }

    fn new(folders: &[(PathBuf, Kind)], root: &Path) -> LocalPaths {
        let mut spellings = Vec::new();
        for (folder, kind) in folders {
            for path in [folder.clone()].into_iter().chain(folder.canonicalize()) {
                spellings.push((path.to_string_lossy().trim_end_matches('/').to_owned(), *kind));
            }
        }
        spellings.retain(|(folder, _)| folder.starts_with('/'));
        spellings.sort_by_key(|(folder, _)| std::cmp::Reverse(folder.len()));
        LocalPaths { folders: spellings, project_name: root.file_name().unwrap_or_default().to_string_lossy().into() }
    }

    /// Rewrites only the paths that still lead to the same file afterwards. This is for text that an agent will act on.
    pub fn only_resolvable(mut self) -> LocalPaths {
        self.folders.retain(|(_, kind)| *kind != Kind::Elsewhere);
        self
    }

    pub fn hide(&self, text: &str) -> String {
        let mut hidden = String::with_capacity(text.len());
        let mut rest = text;
        while let Some(slash) = rest.find('/') {
            let (before, path) = rest.split_at(slash);
            hidden.push_str(before);
            let is_inside_a_word = hidden.ends_with(is_in_name);
            match self.match_at_start(path) {
                // In `/api/app/1`, `/app` is just a part of another path.
                Some(found) if !(is_inside_a_word && found.is_top_level) => {
                    hidden.push_str(&found.replacement);
                    rest = found.rest;
                }
                _ => {
                    hidden.push('/');
                    rest = &path[1..];
                }
            }
        }
        hidden + rest
    }

    /// Applies [`Self::hide`] to each string in `item`, except under the `skipped_keys`.
    pub fn hide_within<T: Serialize + DeserializeOwned>(&self, item: T, skipped_keys: &[&str]) -> T {
        let Ok(json) = serde_json::to_string(&item) else { return item };
        if !self.folders.iter().any(|(folder, _)| json.contains(folder)) {
            return item;
        }
        let Ok(mut value) = serde_json::from_str(&json) else { return item };
        self.hide_in_value(&mut value, skipped_keys);
        serde_json::from_value(value).unwrap_or(item)
    }

    fn hide_in_value(&self, value: &mut Value, skipped_keys: &[&str]) {
        match value {
            Value::String(text) => *text = self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in_value(item, skipped_keys)),
            Value::Object(fields) => {
                for (_, field) in fields.iter_mut().filter(|(key, _)| !skipped_keys.contains(&key.as_str())) {
                    self.hide_in_value(field, skipped_keys);
                }
            }
            _ => {}
        }
    }

    fn match_at_start<'a>(&self, text: &'a str) -> Option<Match<'a>> {
        for (folder, kind) in &self.folders {
            let Some(rest) = text.strip_prefix(folder) else { continue };
            let length = rest.find(|c| c != '/' && !is_in_name(c)).unwrap_or(rest.len());
            // A full stop after a path ends the sentence.
            let (below, after) = rest.split_at(rest[..length].trim_end_matches('.').len());
            if !below.is_empty() && !below.starts_with('/') {
                continue;
            }
            let inside = below.trim_start_matches('/');
            // In a project at `/app`, `/app/login` may be a URL path, and `/tmp/app.lock` is the same on any machine.
            let first = inside.split('/').next().unwrap_or_default();
            let exists_here = || first.starts_with("visidog-") || Path::new(folder).join(first).exists();
            if is_top_level(folder) && *kind != Kind::Home && !exists_here() {
                continue;
            }
            let replacement = match kind {
                Kind::Project if inside.is_empty() => ".".into(),
                Kind::Project => inside.into(),
                Kind::Home => format!("~{below}"),
                Kind::Elsewhere => match below.split_once(&format!("/{}/", self.project_name)) {
                    Some((_, in_copy)) => in_copy.into(),
                    None => format!("…/{}", inside.rsplit('/').next().unwrap_or_default()),
                },
            };
            return Some(Match { replacement, is_top_level: is_top_level(folder), rest: after });
        }
        None
    }
}

fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || "._-+@%".contains(character)
}

fn is_top_level(folder: &str) -> bool {
    folder.matches('/').count() == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_paths_go_and_other_paths_stay() {
        let root = Path::new("/users/me/my work/shop");
        let folders = [
            (root.into(), Kind::Project),
            ("/users/me".into(), Kind::Home),
            ("/users/me/.state/visidog".into(), Kind::Elsewhere),
            ("/scratch".into(), Kind::Elsewhere),
        ];
        let paths = LocalPaths::new(&folders, root);
        for (text, hidden) in [
            ("File \"/users/me/my work/shop/src/a.py\", line 3", "File \"src/a.py\", line 3"),
            ("Ran in /users/me/my work/shop.", "Ran in .."),
            ("-I/users/me/include", "-I~/include"),
            ("/users/meg/x", "/users/meg/x"),
            ("at /users/me/.state/visidog/checkout/shop/lib/b.js:4:1", "at lib/b.js:4:1"),
            ("see /scratch/visidog-7/out.log.", "see …/out.log."),
            ("it locks /scratch/app.lock", "it locks /scratch/app.lock"),
            ("GET /api/scratch/1 by /usr/bin/curl", "GET /api/scratch/1 by /usr/bin/curl"),
        ] {
            assert_eq!(paths.hide(text), hidden);
        }
        assert_eq!(paths.only_resolvable().hide("/scratch/visidog-7 /users/me/x"), "/scratch/visidog-7 ~/x");
    }
}
