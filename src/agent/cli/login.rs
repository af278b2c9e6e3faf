//! What a CLI needs outside the work tree in order to stay logged in inside the sandbox.

use std::path::PathBuf;

use super::{Preset, claude, codex, cursor, gemini, opencode};
use crate::agent::variable;
use crate::workspace::access::places::{AWS, AZURE, GOOGLE_CLOUD, locate};

/// A word in a CLI's settings, and the cloud login that it then goes through.
const CLOUDS: [(&str, &str); 4] = [("bedrock", AWS), ("vertex", GOOGLE_CLOUD), ("foundry", AZURE), ("azure", AZURE)];

/// Each path is written as for [`locate`].
pub struct Home {
    /// Made if they are missing.
    pub folders: &'static [&'static str],
    /// Written if they are there.
    pub others: &'static [&'static str],
    /// The files that choose its provider.
    pub settings: &'static [&'static str],
}

impl Home {
    /// Only what exists can be granted.
    pub fn make_folders(&self) {
        for folder in self.folders.iter().filter_map(|folder| locate(folder)) {
            let _ = crate::text::make_private_folder(&folder);
        }
    }
}

/// `choices` are the model and the arguments that the config gives the CLI.
pub(super) fn paths(preset: &Preset, choices: &[&str]) -> Vec<PathBuf> {
    let home = &preset.home;
    let mut said = choices.join(" ");
    said.extend(preset.accounts.iter().map(|(name, _)| *name).filter(|name| variable(name).is_some()));
    said.extend(home.settings.iter().filter_map(|file| std::fs::read_to_string(locate(file)?).ok()));
    let said = said.to_lowercase();
    let clouds = CLOUDS.iter().filter(|(word, _)| said.contains(word)).map(|(_, login)| login);
    home.folders.iter().chain(home.others).chain(clouds).filter_map(|path| locate(path)).collect()
}

pub fn paths_of_all() -> Vec<PathBuf> {
    let presets = [&claude::PRESET, &codex::PRESET, &cursor::PRESET, &gemini::PRESET, &opencode::PRESET];
    presets.into_iter().flat_map(|preset| paths(preset, &[])).collect()
}
