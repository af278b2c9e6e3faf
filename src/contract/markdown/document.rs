//! A parsed Markdown file: its text, its front matter and its sections.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, ensure};

use super::front_matter::{self, Field};
use super::lines::lines_with_offsets;
use super::outline::{self, Section, Topic};
use super::tree::{self, Kind, Node};
use crate::config::source::{self, ByteOrderMark, MAX_BYTES};
use crate::contract::author;
use crate::error::UserError;

/// The limit on the whole file. `MAX_BYTES` limits only the user's lines, so that a long run cannot exceed it.
const MAX_FILE_BYTES: usize = 32 * MAX_BYTES;

#[derive(Clone, Debug)]
pub struct Document {
    /// Relative to the project.
    pub path: PathBuf,
    pub text: String,
    /// The front matter's lines, without its `---` fences.
    pub front_matter: Option<Range<usize>>,
    /// The offset of the first byte after the front matter.
    pub body_start: usize,
    pub sections: Vec<Section>,
    pub line_end: &'static str,
    encoding: ByteOrderMark,
    line_starts: Vec<usize>,
}

impl Document {
    /// `None` if there is no such file.
    pub fn read(project: &Path, path: &Path) -> Result<Option<Document>> {
        source::read(&project.join(path), MAX_FILE_BYTES)?.map(|bytes| Document::parse(&bytes, path)).transpose()
    }

    pub fn parse(bytes: &[u8], path: &Path) -> Result<Document> {
        let too_large = || {
            let cause = format!("{} is larger than 1 MB", path.display());
            UserError::new(cause, "move long material to another file, and name that file instead")
        };
        ensure!(bytes.len() <= MAX_FILE_BYTES, too_large());
        let (text, encoding) = source::decode(bytes, path)?;
        if text.len() > MAX_BYTES {
            let unsigned_lines = text.lines().filter(|line| !author::is_signed(line));
            let user_bytes: usize = unsigned_lines.map(|line| line.len() + 1).sum();
            ensure!(user_bytes <= MAX_BYTES, too_large());
        }
        Document::new(text, encoding, path)
    }

    /// The same file with another text.
    pub fn with_text(&self, text: String) -> Result<Document> {
        Document::new(text, self.encoding, &self.path)
    }

    fn new(text: String, encoding: ByteOrderMark, path: &Path) -> Result<Document> {
        let uses_crlf = text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
        let mut document = Document {
            path: path.to_owned(),
            line_starts: lines_with_offsets(&text, 0..text.len()).map(|(start, _)| start).collect(),
            line_end: if uses_crlf { "\r\n" } else { "\n" },
            text,
            front_matter: None,
            body_start: 0,
            sections: Vec::new(),
            encoding,
        };
        if !document.text.contains('\n') && document.text.trim_end().contains('\r') {
            return Err(document.error(0, "its lines end with a bare CR", "save it with LF or CRLF line ends"));
        }
        let fenced = front_matter::locate(&document.text)
            .map_err(|at| document.error(at, "the front matter is never closed", "end it with a `---` line"))?;
        if let Some(fenced) = fenced {
            document.front_matter = Some(fenced.content);
            document.body_start = fenced.end;
        }
        let blocks = tree::parse(&document.text, document.body_start)
            .map_err(|at| document.error(at, "this is nested too deeply", "flatten it"))?;
        if let Some(last) = blocks.last()
            && document.is_unclosed(last)
        {
            let cause = "this block is never closed, and hides everything below it";
            return Err(document.error(last.range.start, cause, "close the block"));
        }
        document.sections = outline::sections(blocks, document.body_start..document.text.len());
        Ok(document)
    }

    fn is_unclosed(&self, block: &Node) -> bool {
        let source = self.source(block).trim();
        match (&block.kind, block.children.last()) {
            (Kind::Fence(_), Some(content)) => self.slice(content.range.end..block.range.end).trim().is_empty(),
            (Kind::Fence(_), None) => !source.contains('\n'),
            (Kind::HtmlBlock, _) => source.starts_with("<!--") && !source.contains("-->"),
            _ => false,
        }
    }

    /// `text` in the encoding that this file came in.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        self.encoding.encode(text)
    }

    pub fn slice(&self, range: Range<usize>) -> &str {
        self.text.get(range).unwrap_or_default()
    }

    /// A node's Markdown, as it is written.
    pub fn source(&self, node: &Node) -> &str {
        self.slice(node.range.clone())
    }

    /// The number of the line that holds the offset `at`, counted from 1.
    pub fn line(&self, at: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= at).max(1)
    }

    /// Trims white space from both ends of `range`, and then widens it to whole lines, line ends included.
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

    /// The top-level keys of the front matter.
    pub fn fields(&self) -> Vec<Field<'_>> {
        front_matter::fields(&self.text, self.front_matter.clone().unwrap_or_default())
    }

    /// A one-line value of the front matter without its quotes, or `None` if it is missing, empty or null.
    pub fn field(&self, key: &str) -> Option<&str> {
        let field = self.fields().into_iter().find(|field| field.key.eq_ignore_ascii_case(key))?;
        let value = self.slice(field.value).trim();
        let unquoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
        match unquoted.unwrap_or(value) {
            "" | "null" | "~" => None,
            value => Some(value),
        }
    }

    /// Whether the runner wrote the line that consists of these nodes.
    pub fn is_signed(&self, line: &[Node]) -> bool {
        line.last().is_some_and(|last| author::is_signed(self.source(last)))
    }

    /// An error that names this file and the line of the offset `at`. `hint` says how to fix it.
    pub fn error(&self, at: usize, cause: impl Display, hint: impl Into<String>) -> Error {
        UserError::new(format!("{}:{}: {cause}", self.path.display(), self.line(at)), hint).into()
    }
}
