//! Keeps the head and the tail of a stream that may be endless, and splits a stream into lines.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};

/// This much is kept from each end of a stream.
const KEPT_BYTES: usize = 1024 * 1024;
/// A longer line is dropped whole: half of a JSON event is of no use.
const MAX_LINE_BYTES: usize = 8 * 1024 * 1024;
/// How far a cut may move in order to fall on white space.
const MAX_WORD_BYTES: usize = 4096;

pub struct Captures {
    pub stdout: Capture,
    pub stderr: Capture,
}

pub struct CapturedText {
    pub text: String,
    /// The bytes of `text` that hold the "bytes cut" note, if the middle was dropped.
    pub gap: Option<Range<usize>>,
}

/// The head and the tail of one stream.
#[derive(Default)]
pub struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl Capture {
    pub fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend_from_slice(head);
        let excess = (self.tail.len() + rest.len()).saturating_sub(KEPT_BYTES).min(self.tail.len());
        self.tail.drain(..excess);
        self.dropped += excess as u64;
        self.tail.extend(rest);
    }

    pub fn into_text(mut self) -> CapturedText {
        let mut gap = None;
        if self.dropped > 0 {
            // Cut between words, so that no half of a secret escapes redaction.
            let head_word = word_length(self.head.iter().rev());
            let tail_word = word_length(self.tail.iter());
            self.head.truncate(self.head.len().saturating_sub(head_word));
            self.tail.drain(..tail_word.min(self.tail.len()));
            let cut = self.dropped + (head_word + tail_word) as u64;
            let note = format!("\n[… {cut} bytes cut …]\n");
            let note_start = decode(&self.head).len();
            gap = Some(note_start..note_start + note.len());
            self.head.extend(note.bytes());
        }
        self.head.extend(self.tail);
        CapturedText { text: decode(&self.head), gap }
    }
}

fn word_length<'a>(bytes: impl Iterator<Item = &'a u8>) -> usize {
    bytes.take(MAX_WORD_BYTES).position(u8::is_ascii_whitespace).unwrap_or(MAX_WORD_BYTES)
}

/// Replaces invalid UTF-8 with `?`. The usual replacement character would triple the size of binary output.
fn decode(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        if !chunk.invalid().is_empty() {
            text.push('?');
        }
    }
    text
}

/// Receives each line of a job's output, and returns `Break` to end the job.
pub type OnLine<'a> = &'a mut dyn FnMut(Pipe, &str) -> ControlFlow<()>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pipe {
    Stdout,
    Stderr,
}

pub struct LineSplitter {
    pipe: Pipe,
    line: Vec<u8>,
    too_long: bool,
}

impl LineSplitter {
    pub fn new(pipe: Pipe) -> Self {
        LineSplitter { pipe, line: Vec::new(), too_long: false }
    }

    pub fn push(&mut self, bytes: &[u8], on_line: OnLine) -> ControlFlow<()> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.too_long |= self.line.len() + piece.len() > MAX_LINE_BYTES;
            if !self.too_long {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.deliver(on_line)?;
            }
        }
        ControlFlow::Continue(())
    }

    /// Delivers a last line that has no line break.
    pub fn finish(&mut self, on_line: OnLine) {
        let _ = self.deliver(on_line);
    }

    fn deliver(&mut self, on_line: OnLine) -> ControlFlow<()> {
        let flow = if self.too_long || self.line.is_empty() {
            ControlFlow::Continue(())
        } else {
            on_line(self.pipe, String::from_utf8_lossy(&self.line).trim_end_matches(['\r', '\n']))
        };
        self.line.clear();
        self.too_long = false;
        flow
    }
}
