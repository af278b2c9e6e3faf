//! What a Python or JavaScript file imports, read more exactly than by the names on its lines.

use std::ops::Range;

use super::change::{folder, join, mentions};

const SUFFIXES: &str = ".js .cjs .mjs .ts .cts .mts .jsx .tsx .json /index.js /index.ts";

/// A top-level `import a, b as c` or `from m import a, b as c`.
pub struct PythonImport {
    pub range: Range<usize>,
    pub from: Option<String>,
    /// Such as `a` and `b as c`.
    pub items: Vec<String>,
}

impl PythonImport {
    /// The modules that it loads by name.
    pub fn modules(&self) -> Vec<&str> {
        match &self.from {
            Some(module) => vec![module],
            None => self.items.iter().filter_map(|item| item.split(' ').next()).collect(),
        }
    }

    /// The same statement with other items.
    pub fn with(&self, items: &[&str]) -> String {
        let start = self.from.as_ref().map_or(String::new(), |module| format!("from {module} "));
        if items.is_empty() { String::new() } else { format!("{start}import {}\n", items.join(", ")) }
    }
}

/// The name that an item of an import defines.
pub fn bound_name(item: &str) -> &str {
    item.rsplit(' ').next().and_then(|last| last.split('.').next()).unwrap_or_default()
}

pub fn python(source: &str) -> Vec<PythonImport> {
    let (mut found, mut end, mut open) = (Vec::new(), 0, None::<(usize, String)>);
    for line in source.split_inclusive('\n') {
        if open.is_none() && (line.starts_with("import ") || line.starts_with("from ")) {
            open = Some((end, String::new()));
        }
        end += line.len();
        let code = line.split('#').next().unwrap_or_default().trim();
        open.iter_mut().for_each(|(_, text)| text.extend([code, " "]));
        let is_whole = |text: &str| text.contains('(') == text.contains(')') && !code.ends_with('\\');
        let Some((start, text)) = open.take_if(|(_, text)| is_whole(text)) else { continue };
        let text = format!(" {}", text.replace(['(', ')', '\\'], " "));
        let Some((head, items)) = text.split_once(" import ").filter(|_| !text.contains(';')) else { continue };
        let items = items.split(',').map(|item| item.split_whitespace().collect::<Vec<_>>().join(" "));
        found.push(PythonImport {
            range: start..end,
            from: head.split_whitespace().nth(1).map(str::to_owned),
            items: items.filter(|item| !item.is_empty()).collect(),
        });
    }
    found
}

/// The files that a JavaScript file at `path` may mean by each of its relative imports.
pub fn javascript(source: &str, path: &str) -> Vec<Vec<String>> {
    let lines = source.lines().filter(|line| mentions(line, &["import", "require", "from"]));
    let quoted = lines.flat_map(|line| {
        let parts = line.split(['"', '\'']);
        parts.clone().zip(parts.skip(1)).filter(|(before, _)| {
            let before = before.trim_end().trim_end_matches('(');
            ["import", "require", "from"].iter().any(|word| before.ends_with(word))
        })
    });
    quoted.filter(|(_, written)| written.starts_with('.')).map(|(_, written)| files(folder(path), written)).collect()
}

/// The files that a path may stand for, with or without an extension.
pub fn files(base: &str, written: &str) -> Vec<String> {
    let Some(path) = join(base, written) else { return Vec::new() };
    let typescript = path.strip_suffix(".js").map(|stem| format!("{stem}.ts"));
    SUFFIXES.split(' ').chain([""]).map(|suffix| format!("{path}{suffix}")).chain(typescript).collect()
}
