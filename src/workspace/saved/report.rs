//! Tells the user what was restored from the backup, and what was lost.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::text;
use crate::workspace::ignored::listing::MAX_IGNORED_FILE_BYTES;

/// The names of the files and refs that the run damaged, by what became of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BackupReport {
    #[serde(rename = "put_back")]
    pub(super) restored: Vec<String>,
    /// Files that had no backup because of the limits, and were deleted or cut short.
    pub(super) lost: Vec<String>,
    /// What could not be restored, each with the error.
    pub(super) failed: Vec<String>,
    /// Files that were overwritten, and were not restored because one of the user's programs has them open.
    pub(super) in_use: Vec<String>,
    /// Branches from which commits were removed, because those held a secret.
    pub(super) leaked: Vec<String>,
    /// The folder with the versions that had to give way.
    #[serde(rename = "shelf")]
    pub(super) set_aside: Option<PathBuf>,
}

impl BackupReport {
    /// One paragraph of the summary for each kind of damage.
    pub fn sentences(&self) -> Vec<String> {
        let set_aside = self.set_aside.as_deref().unwrap_or(Path::new("")).display();
        let mut sentences = Vec::new();
        if let Some(names) = list(&self.restored) {
            let mut sentence = format!("Deleted or overwritten during the run, and put back: {names}.");
            if self.set_aside.is_some() {
                sentence += &format!(" What took their place is in {set_aside}");
            }
            sentences.push(sentence);
        }
        if let Some(names) = list(&self.in_use) {
            sentences.push(format!(
                "Changed during the run, and left so because a program has them open: {names}. \
                The earlier versions are in {set_aside}"
            ));
        }
        if let Some(names) = list(&self.leaked) {
            sentences.push(format!(
                "A turn committed a secret, so its commits were taken off {names}. The files are as it left them."
            ));
        }
        if let Some(names) = list(&self.lost) {
            let limit = MAX_IGNORED_FILE_BYTES >> 20;
            sentences.push(format!(
                "Lost during the run, by being deleted or overwritten: {names}. \
                Ignored files over {limit} MB, or beyond the limit for all of them, have no copy."
            ));
        }
        if let Some(names) = list(&self.failed) {
            sentences.push(format!("Lost during the run, and could not be put back: {names}."));
        }
        sentences
    }
}

/// The names as a short sorted list, or `None` if there are none.
fn list(names: &[String]) -> Option<String> {
    if names.is_empty() {
        return None;
    }
    let mut names = names.to_vec();
    names.sort();
    names.dedup();
    Some(text::list(&names, 8))
}
