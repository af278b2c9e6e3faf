//! Lines that made a tool stricter with one file, and that the run took out or turned down.

use super::change::{Change, among, extension, without_spaces};

/// From the mildest to the strictest.
const RUST_LEVELS: [&str; 3] = ["warn(", "deny(", "forbid("];
/// Without spaces.
const COMMENTS: &str = "//@ts-check //@flow #pyright:strict #mypy:strict";

struct Demand {
    line: usize,
    what: String,
    level: usize,
}

/// The numbers of such lines in the baseline's file.
pub fn lines(change: &Change) -> Vec<usize> {
    if change.is_new || change.is_gone() {
        return Vec::new();
    }
    let today = demands(change.path, change.after());
    let is_kept = |old: &Demand| today.iter().any(|new| new.what == old.what && new.level >= old.level);
    let lost = demands(change.path, change.before()).into_iter().filter(|old| !is_kept(old));
    let mut lines: Vec<usize> = lost.map(|old| old.line).collect();
    lines.dedup();
    lines
}

fn demands(path: &str, source: &str) -> Vec<Demand> {
    let lines: Vec<&str> = source.lines().collect();
    let mut found = Vec::new();
    for (at, text) in lines.iter().enumerate() {
        let line = at + 1;
        if extension(path) == "rs" && text.trim_start().starts_with("#![") {
            let following = lines.iter().skip(at).take(200).map(|line| line.split("//").next().unwrap_or_default());
            let text: String = following.map(without_spaces).collect();
            let attribute = text.split(']').next().unwrap_or_default();
            for (level, opening) in RUST_LEVELS.iter().enumerate() {
                // What stands before it is a condition, as in `cfg_attr(test, deny(…))`.
                let Some((condition, rest)) = attribute.split_once(opening) else { continue };
                let lints = rest.split(')').next().unwrap_or_default().split(',').filter(|lint| !lint.is_empty());
                found.extend(lints.map(|lint| Demand { line, what: format!("{condition}{lint}"), level }));
            }
        } else if text.trim_start().starts_with(['/', '#']) && among(&without_spaces(text), COMMENTS) {
            found.push(Demand { line, what: without_spaces(text), level: 0 });
        }
    }
    found
}
