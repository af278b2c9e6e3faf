//! Finds the directives in a file that silence a tool, such as `# noqa` and `#[allow(…)]`.

use std::cell::LazyCell;

use super::lines::{Line, lines, normalized};
use super::paths::file_name;
use super::syntax::ParsedFile;
use crate::ecosystem;

/// A directive's continuation, and the code that it applies to, are looked for in this many lines below it.
const LOOKAHEAD_LINES: usize = 40;

pub struct Suppression<'a> {
    pub line: Line<'a>,
    /// The directive and what it applies to. A suppression that has only moved or been reformatted keeps its key.
    pub key: String,
    /// The normalized line of code that the directive applies to. A directive for a whole file has none.
    pub code: Option<String>,
}

pub fn find<'a>(path: &str, source: &'a str) -> Vec<Suppression<'a>> {
    let parsed = LazyCell::new(|| ParsedFile::new(path, source));
    let lines = lines(source);
    let mut suppressions = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let file_wide = ecosystem::first_match(path, line.text, |patterns| &patterns.file_suppressions);
        let start = file_wide.or_else(|| ecosystem::first_match(path, line.text, |patterns| &patterns.suppressions));
        let Some(start) = start else { continue };
        if parsed.is_in_string(line.offset + start) {
            continue;
        }
        let (before_directive, directive) = line.text.split_at(start);
        let below: Vec<&str> = lines[index + 1..].iter().take(LOOKAHEAD_LINES).map(|line| line.text.trim()).collect();

        // A directive may go on over the following lines, up to the end of its comment or attribute.
        let mut directive = normalized(directive);
        if line.text.ends_with(['(', ',']) || parsed.is_in_comment(line.offset + line.text.len()) {
            let continuation = below.iter().take_while(|line| !line.contains("*/") && !line.contains(")]"));
            directive.extend(continuation.map(|line| normalized(line)));
        }

        if file_wide.is_some() {
            suppressions.push(Suppression { line: *line, key: format!("{directive} {}", file_name(path)), code: None });
        } else {
            let code = silenced_code(before_directive, &below).map(normalized);
            let key = format!("{directive} {}", code.as_deref().unwrap_or_default());
            suppressions.push(Suppression { line: *line, key, code });
        }
    }
    suppressions
}

/// A directive applies to the code before it on its line, or else to the next line of code.
fn silenced_code<'a>(before_directive: &'a str, below: &[&'a str]) -> Option<&'a str> {
    if !before_directive.trim().is_empty() {
        return Some(before_directive);
    }
    below.iter().copied().find(|line| !line.is_empty() && !line.starts_with(['#', '/', '@']))
}
