//! Reads and rewrites a memory file, which has the runner's marked lines among whatever the user has written.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::file_io::write_atomically;

const MARK: &str = " <!-- visidog ";
/// The runner's lines follow this line and [`PRETTIER_IGNORE`].
const HEADER: &str = "<!-- markdownlint-disable --><!-- visidog rewrites the marked lines below. Remove a mark to make its line yours. -->";
/// Without this, Prettier would ask for other escapes in the runner's lines.
const PRETTIER_IGNORE: &str = "<!-- prettier-ignore -->";
/// The two lines above, with an empty line before them and one after the runner's lines.
const HEADER_LINES: usize = 4;
const MAX_BYTES: u64 = 8 * 1024 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    Note,
    Status,
}

/// One of the runner's lines: `- TEXT <!-- visidog KIND GOAL TIME -->`.
#[derive(Clone, PartialEq)]
pub struct Entry {
    pub markdown: String,
    pub kind: EntryKind,
    /// The goal's id, percent-encoded.
    pub goal_key: String,
    /// A timestamp of fixed width, so that it sorts as text.
    pub at: String,
}

impl Entry {
    fn parse(line: &str) -> Option<Entry> {
        let (markdown, mark) = line.trim_end().strip_suffix(" -->")?.strip_prefix(['-', '*'])?.rsplit_once(MARK)?;
        let (kind, rest) = mark.split_once(' ')?;
        let (goal_key, at) = rest.split_once(' ')?;
        let kind = match kind {
            "note" => EntryKind::Note,
            "status" => EntryKind::Status,
            _ => return None,
        };
        Some(Entry { markdown: markdown.trim().into(), kind, goal_key: goal_key.into(), at: at.into() })
    }

    fn to_line(&self) -> String {
        let kind = match self.kind {
            EntryKind::Note => "note",
            EntryKind::Status => "status",
        };
        format!("- {}{MARK}{kind} {} {} -->", self.markdown, self.goal_key, self.at)
    }
}

#[derive(Default)]
pub struct MemoryFile {
    path: PathBuf,
    pub entries: Vec<Entry>,
    /// Every line that is no entry, with its line ending.
    other_lines: Vec<String>,
}

impl MemoryFile {
    /// A file that does not exist is read as empty.
    pub fn read(path: &Path) -> Result<MemoryFile> {
        let mut file = MemoryFile { path: path.into(), ..MemoryFile::default() };
        let Ok(metadata) = path.symlink_metadata() else { return Ok(file) };
        ensure!(
            metadata.is_file() && metadata.len() <= MAX_BYTES,
            "{} is not a regular file of up to 8 MB",
            path.display()
        );
        let content = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        for line in content.split_inclusive('\n') {
            match Entry::parse(line) {
                Some(entry) => file.entries.push(entry),
                None => file.other_lines.push(line.into()),
            }
        }
        Ok(file)
    }

    /// The list items that the user wrote.
    pub fn user_bullets(&self) -> impl Iterator<Item = &str> {
        self.other_lines.iter().filter_map(|line| line.strip_prefix("- ").or(line.strip_prefix("* "))).map(str::trim)
    }

    /// Replaces the runner's lines with as many of `entries` as keep the file within `max_lines`.
    pub fn write(mut self, title: &str, entries: &[Entry], max_lines: usize) -> Result<()> {
        let has_header = self.other_lines.iter().any(|line| line.trim_end() == HEADER);
        let is_filled_by_user = self.entries.is_empty() && self.other_lines.len() + HEADER_LINES >= max_lines;
        if is_filled_by_user && !has_header {
            return Ok(());
        }
        let newline = if self.other_lines.first().is_some_and(|line| line.ends_with("\r\n")) { "\r\n" } else { "\n" };
        if self.other_lines.is_empty() {
            self.other_lines.push(format!("# {title}\n"));
        }
        let at = match self.end_of_header() {
            Some(at) => {
                self.terminate_line_before(at, newline);
                at
            }
            None => self.insert_header(newline),
        };
        let room = max_lines.saturating_sub(self.other_lines.len());
        self.other_lines.splice(at..at, entries.iter().take(room).map(|entry| entry.to_line() + newline));
        write_atomically(&self.path, self.other_lines.concat().as_bytes())
    }

    fn end_of_header(&self) -> Option<usize> {
        let header = self.find_line(0, |line| line == HEADER)?;
        Some(self.find_line(header, |line| line == PRETTIER_IGNORE).unwrap_or(header) + 1)
    }

    /// Puts the header below the title, or else at the end of the file, and gives the index of the line after it.
    fn insert_header(&mut self, newline: &str) -> usize {
        let at = self.title_line().map_or(self.other_lines.len(), |title| title + 1);
        self.terminate_line_before(at, newline);
        let mut lines = vec!["", HEADER, PRETTIER_IGNORE];
        let end_of_header = at + lines.len();
        if self.other_lines.get(at).is_some_and(|next| !next.trim().is_empty()) {
            lines.push("");
        }
        self.other_lines.splice(at..at, lines.iter().map(|line| format!("{line}{newline}")));
        end_of_header
    }

    /// The first line of text after any front matter, if it is a heading.
    fn title_line(&self) -> Option<usize> {
        let mut body = 0;
        if self.find_line(0, |line| line == "---") == Some(0)
            && let Some(front_matter_end) = self.find_line(1, |line| line == "---")
        {
            body = front_matter_end + 1;
        }
        self.find_line(body, |line| !line.is_empty()).filter(|first| self.other_lines[*first].contains("# "))
    }

    fn find_line(&self, from: usize, matches: impl Fn(&str) -> bool) -> Option<usize> {
        let content = |index: usize| self.other_lines[index].trim_start_matches('\u{feff}').trim_end();
        (from..self.other_lines.len()).find(|index| matches(content(*index)))
    }

    /// The file's last line may lack its line ending.
    fn terminate_line_before(&mut self, index: usize, newline: &str) {
        if let Some(line) = self.other_lines[..index].last_mut()
            && !line.ends_with('\n')
        {
            line.push_str(newline);
        }
    }
}
