//! Helpers for paths within a tree, which are strings with `/` between their parts. The root is the empty string.

pub fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// The folders that contain `path`, innermost first, without the root.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(parent(path)), |dir| Some(parent(dir))).take_while(|dir| !dir.is_empty())
}

/// The file's name without its last extension.
pub fn stem(path: &str) -> &str {
    let name = file_name(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

/// Resolves `path` from `dir`, and removes `.` and `..`. Returns `None` if the result is outside the tree.
pub fn join(dir: &str, path: &str) -> Option<String> {
    if path.starts_with('/') {
        return None;
    }
    let mut parts = Vec::new();
    for part in dir.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => {
                parts.pop()?;
            }
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// The runs of characters in `text` that could be the name of a module or a test.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-').filter(|word| !word.is_empty())
}

/// The runs of characters in `text` that could be a file's name. Some are empty.
pub fn possible_file_names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c))
}

/// The runs of characters in `text` that could be a path. Some are empty.
pub fn possible_paths(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"._-/".contains(c))
}

/// Whether `text` has the file's stem as a whole word, as `tests.test_calc.Calc` has that of `tests/test_calc.py`.
pub fn mentions_stem(text: &str, path: &str) -> bool {
    words(text).any(|word| word == stem(path))
}
