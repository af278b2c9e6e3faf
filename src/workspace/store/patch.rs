//! Shows the difference between two snapshots as text.

use std::path::Path;

use anyhow::Result;

use super::entry::Entry;
use super::id::ObjectId;
use super::objects::{MAX_IN_MEMORY, Objects};
use super::tree;
use crate::text;

pub fn patch(
    objects: &Objects,
    before: ObjectId,
    after: ObjectId,
    max_bytes: usize,
    display_path: &dyn Fn(&Path) -> String,
) -> Result<String> {
    let changes = tree::changed_files(objects, before, after)?;
    let mut result = String::new();
    for (index, change) in changes.iter().enumerate() {
        if result.len() >= max_bytes {
            result += &format!("[{} more changed]\n", text::count(changes.len() - index, "file"));
            break;
        }
        let name = display_path(&change.path);
        let (Some(old), Some(new)) = (content(objects, change.before)?, content(objects, change.after)?) else {
            result += &format!("{name}: changed, too large to show\n");
            continue;
        };
        let path = Some(Path::new(&name));
        let patch = git2::Patch::from_buffers(&old, path, &new, path, None)?.to_buf()?;
        let patch = String::from_utf8_lossy(&patch);
        let hunks = match patch.find("\n@@") {
            Some(header_end) => &patch[header_end + 1..],
            None => "(binary, empty, or only its mode)",
        };
        // One long file must not crowd out the rest.
        let share = (max_bytes / changes.len().min(4)).max(200);
        result += &format!("=== {name} ({})\n{}\n", change.verb(), text::clip(hunks.trim_end(), share));
    }
    Ok(result)
}

/// `None` if the file is too large to show. A file that is absent counts as empty.
fn content(objects: &Objects, entry: Option<Entry>) -> Result<Option<Vec<u8>>> {
    let Some(entry) = entry else { return Ok(Some(Vec::new())) };
    if entry.is_uncaptured() || objects.size(entry.id)? > MAX_IN_MEMORY {
        return Ok(None);
    }
    objects.read(entry.id).map(Some)
}
