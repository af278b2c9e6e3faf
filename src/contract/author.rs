//! Who wrote a step or a line, and the comments that record this in a file.

/// Who wrote a step. A step that the user wrote may never be dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    Human,
    Planner,
    /// The runner adds steps to fix a finding or a bad merge.
    Runner,
}

impl Author {
    /// The comment that ends each line which the runner writes for this author. The runner may remove a signed line.
    pub(super) fn signature(self) -> &'static str {
        match self {
            Author::Human => "<!-- copied -->",
            Author::Planner => "<!-- planner -->",
            Author::Runner => "<!-- visidog -->",
        }
    }

    /// The author whose signature ends `line`.
    pub(super) fn of_signed_line(line: &str) -> Option<Author> {
        let line = line.trim_end();
        [Author::Runner, Author::Planner, Author::Human].into_iter().find(|author| line.ends_with(author.signature()))
    }
}

/// Whether the runner wrote this line, for any author.
pub fn is_signed(line: &str) -> bool {
    Author::of_signed_line(line).is_some()
}
