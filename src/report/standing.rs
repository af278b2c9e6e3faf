//! How far a criterion has been shown to be met.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// Its commands pass, and one of them, or a new test in it, failed before the work.
    Proved,
    /// Its commands pass, as they did before the work.
    Kept,
    /// A model found it satisfied.
    Judged,
    Failing,
    /// It has not been proved or judged yet.
    Open,
}

impl Standing {
    /// The name in JSON and in CSS classes.
    pub fn name(self) -> &'static str {
        match self {
            Standing::Proved => "proved",
            Standing::Kept => "kept",
            Standing::Judged => "judged",
            Standing::Failing => "failing",
            Standing::Open => "open",
        }
    }

    /// The name in text that people read.
    pub fn label(self) -> &'static str {
        if self == Standing::Proved { "proved (HIGH)" } else { self.name() }
    }

    pub fn is_met(self) -> bool {
        matches!(self, Standing::Proved | Standing::Kept | Standing::Judged)
    }
}
