//! Keeps the output of a tool call within a size limit.

const MAX_OUTPUT_BYTES: usize = 30_000;

/// Keeps the start and the end of a long text, where a build's first error and a test run's summary are.
pub fn truncate_middle(text: String) -> String {
    if text.len() <= MAX_OUTPUT_BYTES {
        return text;
    }
    let (head, rest) = text.split_at(text.floor_char_boundary(MAX_OUTPUT_BYTES / 2));
    let (cut, tail) = rest.split_at(rest.ceil_char_boundary(rest.len() - MAX_OUTPUT_BYTES / 2));
    format!("{head}\n[… {} bytes cut …]\n{tail}", cut.len())
}

/// Lines of output, up to what one call may return.
#[derive(Default)]
pub struct Page {
    pub text: String,
}

impl Page {
    /// Adds a line, or returns false if it doesn't fit. Room is left for saying how to get the rest.
    pub fn add(&mut self, line: &str) -> bool {
        let fits = self.text.len() + line.len() < MAX_OUTPUT_BYTES - 200;
        if fits {
            self.text.extend([line, "\n"]);
        }
        fits
    }
}
