//! A Markdown file as sections of blocks that know their bytes, so that it can be edited in place.

mod edits;
mod front_matter;
pub mod inline;
mod outline;
pub mod table;
mod tree;

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow, ensure};

pub use edits::{Edits, LINT_OFF};
pub use outline::{Section, Topic, introduced, is_one_of, last_sentence};
pub use tree::{Item, Kind, Node};

use super::Author;
use crate::config::source::{self, MAX_BYTES, Mark};

/// The limit with the runner's own lines, which `MAX_BYTES` does not count.
const MAX_FILE_BYTES: usize = 32 * MAX_BYTES;

/// The comments that end the lines the runner wrote, and may therefore remove. Each says whose words they are.
const SIGNATURES: [(Author, &str); 3] =
    [(Author::Runner, "<!-- visidog -->"), (Author::Planner, "<!-- planner -->"), (Author::Human, "<!-- copied -->")];

pub fn signature(author: Author) -> &'static str {
    SIGNATURES.iter().find(|(by, _)| *by == author).map_or("", |(_, comment)| comment)
}

pub fn signer(line: &str) -> Option<Author> {
    SIGNATURES.iter().find(|(_, comment)| line.trim_end().ends_with(comment)).map(|(by, _)| *by)
}

#[derive(Clone, Debug)]
pub struct Document {
    /// Relative to the project.
    pub path: PathBuf,
    pub text: String,
    /// The front matter's lines, without its fences.
    pub front: Option<Range<usize>>,
    pub body: usize,
    pub sections: Vec<Section>,
    pub line_end: &'static str,
    mark: Mark,
    line_starts: Vec<usize>,
}

impl Document {
    /// `None` if there is no such file.
    pub fn read(project: &Path, path: &Path) -> Result<Option<Document>> {
        source::read(&project.join(path), MAX_FILE_BYTES)?.map(|bytes| Document::parse(&bytes, path)).transpose()
    }

    pub fn parse(bytes: &[u8], path: &Path) -> Result<Document> {
        let too_large =
            || format!("{} is larger than 1 MB. Move long material to a file that it names", path.display());
        ensure!(bytes.len() <= MAX_FILE_BYTES, too_large());
        let (text, mark) = source::decode(bytes, path)?;
        let add = |size: usize, line: &str| Some(size + line.len() + 1).filter(|size| *size <= MAX_BYTES);
        let fits = || text.lines().filter(|line| signer(line).is_none()).try_fold(0, add).is_some();
        ensure!(text.len() <= MAX_BYTES || fits(), too_large());
        Document::new(text, mark, path)
    }

    /// The same file with another text.
    pub fn with_text(&self, text: String) -> Result<Document> {
        Document::new(text, self.mark, &self.path)
    }

    fn new(text: String, mark: Mark, path: &Path) -> Result<Document> {
        let mut document = Document {
            path: path.to_owned(),
            line_starts: lines(&text, 0..text.len()).map(|(start, _)| start).collect(),
            line_end: if text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r')) { "\r\n" } else { "\n" },
            text,
            front: None,
            body: 0,
            sections: Vec::new(),
            mark,
        };
        if !document.text.contains('\n') && document.text.trim_end().contains('\r') {
            return Err(document.error(0, "its lines end with a bare CR. Save it with LF or CRLF line ends"));
        }
        (document.front, document.body) = front_matter::locate(&document.text)
            .map_err(|at| document.error(at, "the front matter is never closed. End it with a `---` line"))?;
        let blocks = tree::parse(&document.text, document.body)
            .map_err(|at| document.error(at, "this is nested too deeply. Flatten it"))?;
        if let Some(open) = blocks.last().filter(|last| document.is_unclosed(last)) {
            return Err(
                document.error(open.range.start, "this block is never closed, and hides all below it. Close it")
            );
        }
        document.sections = outline::sections(blocks, document.body..document.text.len());
        Ok(document)
    }

    fn is_unclosed(&self, block: &Node) -> bool {
        let raw = self.slice(block.range.clone()).trim();
        let after_content = block.children.last().map(|content| self.slice(content.range.end..block.range.end));
        match block.kind {
            Kind::Fence(_) => after_content.map_or(!raw.contains('\n'), |rest| rest.trim().is_empty()),
            Kind::HtmlBlock => raw.starts_with("<!--") && !raw.contains("-->"),
            _ => false,
        }
    }

    /// `text` in the encoding that this file came in.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        self.mark.encode(text)
    }

    pub fn slice(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }

    /// From 1.
    pub fn line(&self, at: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= at).max(1)
    }

    /// The lines that hold something of `range` other than white space, with their line ends.
    pub fn whole_lines(&self, range: Range<usize>) -> Range<usize> {
        let raw = self.slice(range.clone());
        let first = range.start + raw.len() - raw.trim_start().len();
        let last = (range.start + raw.trim_end().len()).saturating_sub(1);
        let start = self.line_starts.get(self.line(first.min(last)) - 1).copied().unwrap_or_default();
        start..self.line_starts.get(self.line(last)).copied().unwrap_or(self.text.len())
    }

    /// The first section whose own heading names this topic.
    pub fn section(&self, topic: Topic) -> Option<&Section> {
        self.sections.iter().find(|section| section.topic == topic && !section.inherited)
    }

    /// The blocks of all sections on this topic, and of their subsections.
    pub fn blocks(&self, topic: Topic) -> impl Iterator<Item = &Node> {
        self.sections.iter().filter(move |section| section.topic == topic).flat_map(|section| &section.blocks)
    }

    /// Whether the runner wrote the line that ends with these nodes.
    pub fn is_signed(&self, line: &[Node]) -> bool {
        line.last().is_some_and(|last| signer(self.slice(last.range.clone())).is_some())
    }

    pub fn error(&self, at: usize, message: impl Display) -> Error {
        anyhow!("{}:{}: {message}", self.path.display(), self.line(at))
    }
}

/// Each line within `range`, with its offset and its line end.
pub fn lines(text: &str, range: Range<usize>) -> impl Iterator<Item = (usize, &str)> {
    let mut next = range.start;
    text.get(range).unwrap_or_default().split_inclusive('\n').map(move |line| {
        next += line.len();
        (next - line.len(), line)
    })
}
