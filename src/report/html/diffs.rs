//! Diffs for the page, from the snapshots that are still there.

use serde_json::{Value, json};

use crate::process::Secrets;
use crate::report::View;
use crate::workspace::{Id, Store};

pub struct Diffs<'a> {
    view: &'a View<'a>,
    secrets: &'a Secrets,
    store: Option<Store>,
}

impl<'a> Diffs<'a> {
    pub fn new(view: &'a View<'a>, secrets: &'a Secrets) -> Self {
        Diffs { view, secrets, store: Store::existing(&view.project.store()).ok() }
    }

    /// About `most` bytes, if both snapshots are on this machine.
    pub fn between(&self, before: Id, after: Id, most: usize) -> Option<String> {
        let patch = self.store.as_ref()?.patch(before, after, most, &|path| self.view.project.relative(path)).ok()?;
        let mut is_private = false;
        let lines = patch.lines().filter_map(|line| match line.strip_prefix("=== ") {
            Some(file) => {
                is_private = crate::text::may_hold_keys(file.rsplit_once(" (").map_or(file, |(path, _)| path));
                Some(if is_private { format!("{line}: not shown, as it may hold keys\n") } else { format!("{line}\n") })
            }
            None if is_private => None,
            // A secret that was cut in two would not be recognised.
            None if line.ends_with('…') => Some("… (cut)\n".into()),
            None => Some(format!("{line}\n")),
        });
        Some(self.secrets.redact(&lines.collect::<String>()))
    }
}

/// Runs of lines of one kind, so that a long diff makes few elements.
pub fn coloured(patch: &str) -> Value {
    let kind = |line: &str| match line.as_bytes().first() {
        Some(b'+') => "add",
        Some(b'-') => "del",
        Some(b'@') => "hunk",
        Some(b'=') => "file",
        _ => "same",
    };
    let lines: Vec<&str> = patch.lines().collect();
    let run = |run: &[&str]| {
        let text = run.iter().map(|line| line.strip_prefix("=== ").unwrap_or(line)).collect::<Vec<_>>().join("\n");
        json!({"kind": run.first().map(|line| kind(line)), "text": text})
    };
    lines.chunk_by(|a, b| kind(a) == kind(b)).map(run).collect()
}
