//! The documents that Spec Kit, Kiro, OpenSpec and Ralph keep beside a task list.

use std::path::{Path, PathBuf};

use crate::config::source;
use crate::contract::Place;

/// Those that say what is wanted come first, as they are the first to be given whole.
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
/// Every fresh conversation pays for this much. The agents can read the rest themselves.
const BYTES_GIVEN: usize = 24_000;
const MOST_FILES: usize = 40;

#[derive(Clone, Debug, serde::Serialize)]
pub struct Companion {
    /// Relative to the project.
    pub path: String,
    /// `None` if it is only named.
    pub text: Option<String>,
}

pub fn beside(place: &Place) -> Vec<Companion> {
    let folder = place.project.join(place.contract.parent().unwrap_or(Path::new("")));
    let mut room = BYTES_GIVEN;
    let mut companions = Vec::new();
    for file in NAMES.iter().flat_map(|name| documents(&folder.join(name))).take(MOST_FILES) {
        let Some(path) = file.strip_prefix(&place.project).ok().filter(|path| *path != place.contract) else {
            continue;
        };
        let bytes = source::read(&file, BYTES_GIVEN).ok().flatten().filter(|bytes| bytes.len() <= room);
        let text = bytes.and_then(|bytes| source::decode(&bytes, path).ok()).map(|(text, _)| text);
        room = room.saturating_sub(text.as_ref().map_or(0, String::len));
        companions.push(Companion { path: path.to_string_lossy().into_owned(), text });
    }
    companions
}

/// The Markdown files at or below `path`. A link could lead out of the project, so none is followed.
fn documents(path: &Path) -> Vec<PathBuf> {
    if path.is_symlink() {
        return Vec::new();
    }
    let entries = ignore::WalkBuilder::new(path).max_depth(Some(3)).sort_by_file_name(Ord::cmp).build().flatten();
    let files =
        entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())).map(ignore::DirEntry::into_path);
    files.filter(|file| file.extension().is_some_and(|extension| extension == "md")).collect()
}
