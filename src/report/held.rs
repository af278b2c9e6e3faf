//! Lists the held files for `check` and `plan`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::finish::{self, HeldPath};
use crate::goal::Goal;
use crate::text::{self, one_line};

/// The text names this many files for each reason. The JSON has them all.
const FILES_SHOWN: usize = 12;

/// The tests, settings and scripts whose originals the finish line also runs the proofs with.
pub struct HeldFiles(Vec<HeldPath>);

impl HeldFiles {
    pub fn of(goal: &Goal) -> HeldFiles {
        let files =
            finish::held_files(&goal.project, &goal.resolved.control_files, &goal.proofs, goal.config.setup.as_deref());
        HeldFiles(files)
    }

    pub fn to_json(&self) -> Value {
        self.0.iter().map(|file| json!({"path": file.path, "reason": file.reason})).collect()
    }

    pub fn lines(&self) -> Vec<String> {
        if self.0.is_empty() {
            return vec!["Held files: none".into()];
        }
        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for file in &self.0 {
            by_reason.entry(&file.reason).or_default().push(&file.path);
        }
        let mut lines =
            vec!["Held files (at the end, the proofs must also pass with these files unchanged):".to_owned()];
        for (reason, paths) in by_reason {
            lines.push(format!("  {}: {}", one_line(&text::list(&paths, FILES_SHOWN), 1000), one_line(reason, 200)));
        }
        lines
    }
}
