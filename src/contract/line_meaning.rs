//! What `visidog check` says about one line of the contract.

use super::markdown::Document;

/// How a line was understood, such as "criterion C1 (proved): Tests pass".
#[derive(Clone, Debug, PartialEq)]
pub struct LineMeaning {
    pub line: usize,
    pub meaning: String,
}

impl LineMeaning {
    /// The meaning of the line that holds the byte offset `at`.
    pub(super) fn at(document: &Document, at: usize, meaning: impl Into<String>) -> LineMeaning {
        LineMeaning { line: document.line(at), meaning: meaning.into() }
    }
}
