//! A memory file: the runner's marked lines among whatever else people wrote.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::text;

const MARK: &str = " <!-- visidog ";
/// The runner's lines follow this. The second comment keeps Prettier from asking for other escapes in them.
const ANCHOR: [&str; 2] = [
    "<!-- markdownlint-disable --><!-- visidog rewrites the marked lines below. Remove a mark to make its line yours. -->",
    "<!-- prettier-ignore -->",
];
const LARGEST: u64 = 8 * 1024 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Note,
    Status,
}

/// One of the runner's lines: `- TEXT <!-- visidog KIND GOAL TIME -->`.
#[derive(Clone, PartialEq)]
pub struct Entry {
    pub markdown: String,
    pub kind: Kind,
    pub goal: String,
    /// Of fixed width, so that it sorts as text.
    pub at: String,
}

impl Entry {
    fn parse(line: &str) -> Option<Entry> {
        let (markdown, mark) = line.trim_end().strip_suffix(" -->")?.strip_prefix(['-', '*'])?.rsplit_once(MARK)?;
        let (kind, rest) = mark.split_once(' ')?;
        let (goal, at) = rest.split_once(' ')?;
        let kind = match kind {
            "note" => Kind::Note,
            "status" => Kind::Status,
            _ => return None,
        };
        Some(Entry { markdown: markdown.trim().into(), kind, goal: goal.into(), at: at.into() })
    }

    fn line(&self) -> String {
        let kind = if self.kind == Kind::Note { "note" } else { "status" };
        format!("- {}{MARK}{kind} {} {} -->", self.markdown, self.goal, self.at)
    }
}

#[derive(Default)]
pub struct Sheet {
    path: PathBuf,
    pub entries: Vec<Entry>,
    /// With their line ends.
    others: Vec<String>,
}

impl Sheet {
    /// A file that is not there is an empty sheet.
    pub fn read(path: &Path) -> Result<Sheet> {
        let mut sheet = Sheet { path: path.into(), ..Sheet::default() };
        let Ok(file) = path.symlink_metadata() else { return Ok(sheet) };
        ensure!(file.is_file() && file.len() <= LARGEST, "{} is not a regular file of up to 8 MB", path.display());
        let content = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        for line in content.split_inclusive('\n') {
            match Entry::parse(line) {
                Some(entry) => sheet.entries.push(entry),
                None => sheet.others.push(line.into()),
            }
        }
        Ok(sheet)
    }

    /// The list items that people wrote.
    pub fn bullets(&self) -> impl Iterator<Item = &str> {
        self.others.iter().filter_map(|line| line.strip_prefix("- ").or(line.strip_prefix("* "))).map(str::trim)
    }

    /// Replaces the runner's lines with as many of `entries` as keep the file within `most_lines`.
    pub fn write(mut self, title: &str, entries: &[Entry], most_lines: usize) -> Result<()> {
        let end = if self.others.first().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" };
        let is_full = self.entries.is_empty() && self.others.len() + ANCHOR.len() + 2 >= most_lines;
        if is_full && !self.others.iter().any(|line| line.trim_end() == ANCHOR[0]) {
            return Ok(());
        }
        if self.others.is_empty() {
            self.others.push(format!("# {title}\n"));
        }
        let at = self.anchor(end);
        let own = entries.iter().take(most_lines.saturating_sub(self.others.len())).map(|entry| entry.line() + end);
        self.others.splice(at..at, own);
        text::write_atomically(&self.path, self.others.concat().as_bytes())
    }

    /// Where the runner's lines go: below the title, else at the end.
    fn anchor(&mut self, end: &str) -> usize {
        let lines = &mut self.others;
        let find = |from: usize, is: &dyn Fn(&str) -> bool| {
            (from..lines.len()).find(|index| is(lines[*index].trim_start_matches('\u{feff}').trim_end()))
        };
        let (at, added) = match find(0, &|line| line == ANCHOR[0]) {
            Some(first) => (find(first, &|line| line == ANCHOR[1]).unwrap_or(first) + 1, Vec::new()),
            None => {
                let front_matter = find(0, &|line| line == "---").filter(|first| *first == 0);
                let body = front_matter.and_then(|_| find(1, &|line| line == "---")).map_or(0, |last| last + 1);
                let title = find(body, &|line| !line.is_empty()).filter(|first| lines[*first].contains("# "));
                (title.map_or(lines.len(), |title| title + 1), vec!["", ANCHOR[0], ANCHOR[1]])
            }
        };
        if let Some(last) = lines[..at].last_mut().filter(|line| !line.ends_with('\n')) {
            last.push_str(end);
        }
        let gap = (!added.is_empty() && lines.get(at).is_some_and(|line| !line.trim().is_empty())).then_some("");
        lines.splice(at..at, added.iter().chain(&gap).map(|line| format!("{line}{end}")));
        at + added.len()
    }
}
