//! Who wrote a step or a line, and the comments that record this in a file.

/// Who wrote a step. A step that the user wrote may never be dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepAuthor {
    User,
    Planner,
    /// The runner adds steps to fix a finding or a bad merge.
    Runner,
}

impl StepAuthor {
    /// The comment that ends each line which the runner writes for this author. The runner may remove a signed line.
    pub(super) fn signature(self) -> &'static str {
        match self {
            StepAuthor::User => "<!-- copied -->",
            StepAuthor::Planner => "<!-- planner -->",
            StepAuthor::Runner => "<!-- visidog -->",
        }
    }

    /// The author whose signature ends `line`.
    pub(super) fn of_signed_line(line: &str) -> Option<StepAuthor> {
        let line = line.trim_end();
        [StepAuthor::Runner, StepAuthor::Planner, StepAuthor::User]
            .into_iter()
            .find(|author| line.ends_with(author.signature()))
    }
}

/// Whether the runner wrote this line, for any author.
pub fn is_signed(line: &str) -> bool {
    StepAuthor::of_signed_line(line).is_some()
}
