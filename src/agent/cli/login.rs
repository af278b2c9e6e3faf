//! Finds what a CLI needs outside the work tree in order to stay logged in inside the sandbox.

use std::path::PathBuf;

use super::preset::Preset;
use crate::file_io::make_private_folder;
use crate::process::variable;
use crate::workspace::access::places::{AWS, AZURE, GOOGLE_CLOUD, locate};

/// A word in a CLI's settings, and the cloud login that it then goes through.
const CLOUDS: [(&str, &str); 4] = [("bedrock", AWS), ("vertex", GOOGLE_CLOUD), ("foundry", AZURE), ("azure", AZURE)];

/// Creates the CLI's folders, because the sandbox can grant access only to what exists.
pub fn create_folders(preset: &Preset) {
    for folder in preset.home.folders.iter().filter_map(|folder| locate(folder)) {
        let _ = make_private_folder(&folder);
    }
}

/// The CLI's own paths, and those of any cloud login that its settings mention.
/// `configured` are the model and the arguments that the config gives the CLI.
pub fn paths(preset: &Preset, configured: &[&str]) -> Vec<PathBuf> {
    let home = &preset.home;
    let mut settings = configured.join(" ");
    settings.extend(preset.accounts.iter().map(|(name, _)| *name).filter(|name| variable(name).is_some()));
    settings.extend(home.settings.iter().filter_map(|file| std::fs::read_to_string(locate(file)?).ok()));
    let settings = settings.to_lowercase();
    let clouds = CLOUDS.iter().filter(|(word, _)| settings.contains(word)).map(|(_, login)| login);
    home.folders.iter().chain(home.others).chain(clouds).filter_map(|path| locate(path)).collect()
}
