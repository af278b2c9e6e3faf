//! Splits text into lines that know their offsets.

use std::ops::Range;

/// Each line within `range`, line end included, with the offset at which it starts.
pub fn lines_with_offsets(text: &str, range: Range<usize>) -> impl Iterator<Item = (usize, &str)> {
    let mut next = range.start;
    text.get(range).unwrap_or_default().split_inclusive('\n').map(move |line| {
        let start = next;
        next += line.len();
        (start, line)
    })
}
