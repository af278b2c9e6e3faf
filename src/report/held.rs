//! The held files, as `check` and `plan` print them.

use serde_json::{Value, json};

use crate::goal::Goal;
use crate::text::{self, one_line};

/// How many files are named for each reason. `--json` has them all.
const NAMED: usize = 12;

pub struct HeldFiles(Vec<(String, String)>);

impl HeldFiles {
    pub fn of(goal: &Goal) -> HeldFiles {
        HeldFiles(crate::finish::held_files(
            &goal.project,
            &goal.outline.sealed,
            &goal.proofs,
            goal.config.setup.as_deref(),
        ))
    }

    pub fn json(&self) -> Value {
        self.0.iter().map(|(path, reason)| json!({"path": path, "reason": reason})).collect()
    }

    pub fn lines(&self) -> Vec<String> {
        if self.0.is_empty() {
            return vec!["Held files: none".into()];
        }
        let mut by_reason: std::collections::BTreeMap<&str, Vec<&str>> = Default::default();
        self.0.iter().for_each(|(path, reason)| by_reason.entry(reason).or_default().push(path));
        let groups = by_reason.iter().map(|(reason, paths)| {
            format!("  {}: {}", one_line(&text::list(paths, NAMED), 1000), one_line(reason, 200))
        });
        ["Held files, which the proofs must also pass with as they are now:".to_owned()]
            .into_iter()
            .chain(groups)
            .collect()
    }
}
