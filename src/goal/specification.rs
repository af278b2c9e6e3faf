//! Finds the documents that Spec Kit, Kiro, OpenSpec and Ralph keep beside a task list.

use std::path::{Path, PathBuf};

use crate::config::source;
use crate::contract::GoalLocation;

/// The files and folders to look for. Requirements come first, so that they are the first to fit into a prompt.
const NAMES: [&str; 11] = [
    "spec.md",
    "requirements.md",
    "proposal.md",
    "PROMPT.md",
    "specs",
    "plan.md",
    "design.md",
    "data-model.md",
    "contracts",
    "research.md",
    "quickstart.md",
];
/// Every fresh conversation pays for the text in its prompt. The agents can read the rest themselves.
const MAX_PROMPT_BYTES: usize = 24_000;
const MAX_FILES: usize = 40;

/// A document that belongs to a task list.
#[derive(Clone, Debug, serde::Serialize)]
pub struct SpecDocument {
    /// The path, relative to the project.
    pub path: String,
    /// `None` if it does not fit into the prompt, which then only names it.
    pub text: Option<String>,
}

pub fn beside(location: &GoalLocation) -> Vec<SpecDocument> {
    let folder = location.project_dir.join(location.contract_path.parent().unwrap_or(Path::new("")));
    let mut bytes_left = MAX_PROMPT_BYTES;
    let mut found = Vec::new();
    for file in NAMES.iter().flat_map(|name| markdown_files(&folder.join(name))).take(MAX_FILES) {
        let Some(path) = file.strip_prefix(&location.project_dir).ok().filter(|path| *path != location.contract_path)
        else {
            continue;
        };
        let bytes = source::read(&file, MAX_PROMPT_BYTES).ok().flatten().filter(|bytes| bytes.len() <= bytes_left);
        let text = bytes.and_then(|bytes| source::decode(&bytes, path).ok()).map(|(text, _)| text);
        bytes_left = bytes_left.saturating_sub(text.as_ref().map_or(0, String::len));
        found.push(SpecDocument { path: path.to_string_lossy().into_owned(), text });
    }
    found
}

/// The Markdown files at or below `path`. A link could lead out of the project, so none is followed.
fn markdown_files(path: &Path) -> Vec<PathBuf> {
    if path.is_symlink() {
        return Vec::new();
    }
    let entries = ignore::WalkBuilder::new(path).max_depth(Some(3)).sort_by_file_name(Ord::cmp).build().flatten();
    let files =
        entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())).map(ignore::DirEntry::into_path);
    files.filter(|file| file.extension().is_some_and(|extension| extension == "md")).collect()
}
