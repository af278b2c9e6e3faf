//! Makes the page's diffs from the snapshots that are still on this machine.

use serde_json::{Value, json};

use crate::file_io::may_hold_keys;
use crate::report::View;
use crate::workspace::{ObjectId, Store};

/// In a patch, each file begins with a line such as `=== src/a.rs (changed)`.
const FILE_HEADING: &str = "=== ";

pub struct Diffs<'a> {
    view: &'a View<'a>,
    store: Option<Store>,
}

impl<'a> Diffs<'a> {
    pub fn new(view: &'a View<'a>) -> Self {
        Diffs { view, store: Store::open_existing(&view.project.store_dir()).ok() }
    }

    /// A patch of about `max_bytes` with no secrets in it, or `None` if either snapshot is gone.
    pub fn between(&self, before: ObjectId, after: ObjectId, max_bytes: usize) -> Option<String> {
        let store = self.store.as_ref()?;
        let patch = store.patch(before, after, max_bytes, &|path| self.view.project.display_path(path)).ok()?;
        let mut shown = String::new();
        let mut is_private_file = false;
        for line in patch.lines() {
            if let Some(heading) = line.strip_prefix(FILE_HEADING) {
                let path = heading.rsplit_once(" (").map_or(heading, |(path, _)| path);
                is_private_file = may_hold_keys(path);
                let note = if is_private_file { ": not shown, as it may hold keys" } else { "" };
                shown.extend([line, note, "\n"]);
            } else if !is_private_file {
                // A line that was cut is dropped, since redaction would not recognise half of a secret.
                shown.extend([if line.ends_with('…') { "… (cut)" } else { line }, "\n"]);
            }
        }
        Some(self.view.secrets.redact(&shown))
    }
}

/// Groups a patch's neighbouring lines by their CSS class, so that a long diff makes few elements.
pub fn coloured(patch: &str) -> Value {
    let lines: Vec<&str> = patch.lines().collect();
    let groups = lines.chunk_by(|a, b| css_class(a) == css_class(b)).map(|group| {
        let text: Vec<&str> = group.iter().map(|line| line.strip_prefix(FILE_HEADING).unwrap_or(line)).collect();
        json!({"kind": css_class(group[0]), "text": text.join("\n")})
    });
    groups.collect()
}

fn css_class(line: &str) -> &'static str {
    match line.as_bytes().first() {
        Some(b'+') => "add",
        Some(b'-') => "del",
        Some(b'@') => "hunk",
        Some(b'=') => "file",
        _ => "same",
    }
}
