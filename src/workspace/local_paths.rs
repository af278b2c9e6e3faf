//! Takes this machine's paths out of text that other machines and people will read.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Project, scratch_parent};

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

impl LocalPaths {
    /// All of them: a path in the project or in a copy of it becomes relative, the home folder becomes `~`, and of
    /// any other local path only the last name stays.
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

    /// Only those that still lead to the same file afterwards, for text that an agent will act on.
    pub fn with_short_forms(mut self) -> LocalPaths {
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
            match self.shorten(path).filter(|(_, folder, _)| !is_inside_a_word || !is_top_level(folder)) {
                Some((short, _, after)) => {
                    hidden.push_str(&short);
                    rest = after;
                }
                None => {
                    hidden.push('/');
                    rest = &path[1..];
                }
            }
        }
        hidden + rest
    }

    /// The same in each text of `item`, but not in the fields that `kept` names.
    pub fn hide_within<T: Serialize + DeserializeOwned>(&self, item: T, kept: &[&str]) -> T {
        let Ok(written) = serde_json::to_string(&item) else { return item };
        if !self.folders.iter().any(|(folder, _)| written.contains(folder)) {
            return item;
        }
        let Ok(mut value) = serde_json::from_str(&written) else { return item };
        self.hide_in_value(&mut value, kept);
        serde_json::from_value(value).unwrap_or(item)
    }

    fn hide_in_value(&self, value: &mut Value, kept: &[&str]) {
        match value {
            Value::String(text) => *text = self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in_value(item, kept)),
            Value::Object(fields) => {
                for (_, field) in fields.iter_mut().filter(|(key, _)| !kept.contains(&key.as_str())) {
                    self.hide_in_value(field, kept);
                }
            }
            _ => {}
        }
    }

    /// If `text` starts with a local path: what stands for it, its folder, and the text after it.
    fn shorten<'a>(&self, text: &'a str) -> Option<(String, &str, &'a str)> {
        for (folder, kind) in &self.folders {
            let Some(rest) = text.strip_prefix(folder) else { continue };
            let length = rest.find(|c| c != '/' && !is_in_name(c)).unwrap_or(rest.len());
            // A full stop after a path ends the sentence.
            let (below, after) = rest.split_at(rest[..length].trim_end_matches('.').len());
            if !below.is_empty() && !below.starts_with('/') {
                continue;
            }
            let inside = below.trim_start_matches('/');
            let short = match kind {
                // In a project at `/app`, `/app/login` may well be an address.
                Kind::Project if is_top_level(folder) && !Path::new(folder).join(inside).exists() => continue,
                Kind::Project if inside.is_empty() => ".".into(),
                Kind::Project => inside.into(),
                Kind::Home => format!("~{below}"),
                Kind::Elsewhere => match below.split_once(&format!("/{}/", self.project_name)) {
                    Some((_, in_copy)) => in_copy.into(),
                    None => format!("…/{}", inside.rsplit('/').next().unwrap_or_default()),
                },
            };
            return Some((short, folder, after));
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
            ("see /scratch/run-7/out.log.", "see …/out.log."),
            ("GET /api/scratch/1 by /usr/bin/curl", "GET /api/scratch/1 by /usr/bin/curl"),
        ] {
            assert_eq!(paths.hide(text), hidden);
        }
        assert_eq!(paths.with_short_forms().hide("/scratch/lock /users/me/x"), "/scratch/lock ~/x");
    }
}
