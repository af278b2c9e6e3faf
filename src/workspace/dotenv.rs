//! Reads the variables in the `.env` files that the user keeps out of git.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::disk;
use super::git::{Git, nul_separated};
use super::project::Project;
use super::scan::is_made_by_tools;

const MAX_DEPTH: usize = 8;
const TEMPLATE_WORDS: [&str; 5] = ["defaults", "dist", "example", "sample", "template"];

/// Whether a name is `.env`, `.env.local`, `prod.env`, `.envrc` or the like.
pub(super) fn is_env_file(name: &OsStr) -> bool {
    let name = name.as_bytes();
    name.ends_with(b".env")
        || [b".env.", b".env-", b".env_"].iter().any(|start| name.starts_with(*start))
        || name == b".envrc"
        || name == b".dev.vars"
}

/// The names and values in the untracked `.env` files. A value that a tracked file or a template has too, as after
/// `cp .env.example .env`, is no secret and is left out.
pub fn private_variables(project: &Project) -> Vec<(String, String)> {
    let mut files = env_files(&project.root, MAX_DEPTH);
    let mut committed = HashSet::new();
    if let Some(git) = &project.git {
        committed = tracked(git, &files);
        // A linked worktree lacks the main checkout's ignored files, but an agent can read them there.
        if git.dir != git.common_dir && git.common_dir.ends_with(".git") {
            let main = Git { root: git.common_dir.parent().unwrap_or(&git.root).to_owned(), ..git.clone() };
            let main_files = env_files(&main.root, MAX_DEPTH);
            committed.extend(tracked(&main, &main_files));
            files.extend(main_files);
        }
    }
    let (public, private): (Vec<PathBuf>, Vec<PathBuf>) =
        files.into_iter().partition(|path| committed.contains(path) || is_template(path));
    let public_values: HashSet<String> = public.iter().flat_map(|path| read(path)).map(|(_, value)| value).collect();
    private.iter().flat_map(|path| read(path)).filter(|(_, value)| !public_values.contains(value)).collect()
}

fn is_template(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split(['.', '-', '_']).any(|word| TEMPLATE_WORDS.contains(&word))
}

fn env_files(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut folders = Vec::new();
    for entry in disk::entries(folder) {
        let name = entry.file_name();
        if disk::is_folder(&entry) {
            if depth > 0 && name != ".git" && !is_made_by_tools(&entry.path()) {
                folders.push(entry.path());
            }
        } else if is_env_file(&name) && entry.path().is_file() {
            found.push(entry.path());
        }
    }
    found.par_extend(folders.par_iter().flat_map(|inner| env_files(inner, depth - 1)));
    found
}

fn tracked(git: &Git, files: &[PathBuf]) -> HashSet<PathBuf> {
    if files.is_empty() {
        return HashSet::new();
    }
    // This asks HEAD and not the index, because an agent may have staged such a file.
    let list = ["--literal-pathspecs", "ls-tree", "-z", "--name-only", "HEAD", "--"].map(PathBuf::from);
    let listing = git.output(&[&list[..], files].concat()).unwrap_or_default();
    nul_separated(&listing).map(|path| git.root.join(OsStr::from_bytes(path))).collect()
}

fn read(path: &Path) -> Vec<(String, String)> {
    let bytes = crate::config::source::read(path, crate::config::source::MAX_BYTES).ok().flatten().unwrap_or_default();
    parse(&encoding_rs::UTF_8.decode(&bytes).0)
}

/// Loaders differ on comments and escapes, so a variable is listed once for each way to read its value. A line that is
/// commented out counts too.
fn parse(text: &str) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (line, following) = rest.split_once('\n').unwrap_or((rest, ""));
        let from_line = std::mem::replace(&mut rest, following);
        let Some((left, right)) = line.split_once(['=', ':']) else { continue };
        let name = left.trim_start_matches(['#', ' ', '\t']).trim_start_matches("export ").trim();
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)) {
            continue;
        }
        let from_value = from_line.get(left.len() + 1..).unwrap_or_default().trim_start_matches([' ', '\t']);
        let mut values = match quoted(from_value) {
            Some(value) => {
                vec![value.to_owned(), value.replace("\\n", "\n").replace("\\\"", "\"").replace("\\\\", "\\")]
            }
            None => [" #", "#"].map(|sign| right.split(sign).next().unwrap_or(right).trim().to_owned()).into(),
        };
        values.dedup();
        // `${OTHER}` and `$(command)` only say where the value comes from.
        values.retain(|value| !value.is_empty() && !value.starts_with("${") && !value.starts_with("$("));
        variables.extend(values.into_iter().map(|value| (name.to_owned(), value)));
    }
    variables
}

/// The text between the quote that `text` begins with and the closing one, which may be on a later line.
fn quoted(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|c| "\"'`".contains(*c))?;
    let inner = text.get(1..)?;
    let is_escaped = |at: usize| quote == '"' && inner.get(..at).is_some_and(|before| before.ends_with('\\'));
    let (end, _) = inner.match_indices(quote).find(|(at, _)| !is_escaped(*at))?;
    inner.get(..end)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn values_are_read_as_loaders_read_them() {
        for (text, values) in [
            ("A=one\r\nB = two # note\n", &["one", "two"][..]),
            ("export A='o#ne' # note\n# B=old\n", &["o#ne", "old"]),
            ("A=\"one\ntwo\"\nB: three", &["one\ntwo", "three"]),
            ("A=\"one\\ntwo\"", &["one\\ntwo", "one\ntwo"]),
            ("A=one#two", &["one#two", "one"]),
            ("A=\nB=${C}\nsee the wiki: there\nD=\"open", &["\"open"]),
        ] {
            assert_eq!(parse(text).into_iter().map(|(_, value)| value).collect::<Vec<_>>(), values, "{text}");
        }
    }
}
