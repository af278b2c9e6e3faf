//! Keeps a bounded part of a stream that may be endless.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};

/// Kept from each end of a stream.
const KEPT: usize = 1024 * 1024;
/// A longer line is dropped whole: half of a JSON event is of no use.
const LONGEST_LINE: usize = 8 * 1024 * 1024;

#[derive(Default)]
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Capture {
    pub fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(KEPT - self.head.len()));
        self.head.extend_from_slice(head);
        let excess = (self.tail.len() + rest.len()).saturating_sub(KEPT).min(self.tail.len());
        self.tail.drain(..excess);
        self.dropped += excess as u64;
        self.tail.extend(rest);
    }

    /// The text, and where in it a note stands for the middle that was dropped.
    pub fn into_text(mut self) -> (String, Option<Range<usize>>) {
        let mut gap = None;
        if self.dropped > 0 {
            // Cut between words, so that no half of a secret escapes redaction.
            let end = self.head.iter().rev().take(4096).position(u8::is_ascii_whitespace).unwrap_or(4096);
            let start = self.tail.iter().take(4096).position(u8::is_ascii_whitespace).unwrap_or(4096);
            self.head.truncate(self.head.len().saturating_sub(end));
            self.tail.drain(..start.min(self.tail.len()));
            let cut = self.dropped + (start + end) as u64;
            let at = decode(&self.head).len();
            let note = format!("\n[… {cut} bytes cut …]\n");
            gap = Some(at..at + note.len());
            self.head.extend(note.bytes());
        }
        self.head.extend(self.tail);
        (decode(&self.head), gap)
    }
}

/// The usual replacement character would triple the size of binary output, and of each copy of it.
fn decode(bytes: &[u8]) -> String {
    bytes.utf8_chunks().flat_map(|chunk| [chunk.valid(), if chunk.invalid().is_empty() { "" } else { "?" }]).collect()
}

pub type OnLine<'a> = &'a mut dyn FnMut(Pipe, &str) -> ControlFlow<()>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipe {
    Stdout,
    Stderr,
}

/// Splits a stream into lines for a reader.
pub struct Lines {
    pipe: Pipe,
    line: Vec<u8>,
    too_long: bool,
}

impl Lines {
    pub fn new(pipe: Pipe) -> Self {
        Lines { pipe, line: Vec::new(), too_long: false }
    }

    pub fn push(&mut self, bytes: &[u8], reader: OnLine) -> ControlFlow<()> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.too_long |= self.line.len() + piece.len() > LONGEST_LINE;
            if !self.too_long {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.deliver(reader)?;
            }
        }
        ControlFlow::Continue(())
    }

    pub fn finish(mut self, reader: OnLine) {
        let _ = self.deliver(reader);
    }

    fn deliver(&mut self, reader: OnLine) -> ControlFlow<()> {
        let wanted = !std::mem::take(&mut self.too_long) && !self.line.is_empty();
        let flow = match wanted {
            true => reader(self.pipe, String::from_utf8_lossy(&self.line).trim_end_matches(['\r', '\n'])),
            false => ControlFlow::Continue(()),
        };
        self.line.clear();
        flow
    }
}
