//! How far a run delivers its work.

/// Each level includes those before it: `--pr` also commits, makes a branch and pushes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    WorkTree,
    Commit,
    Branch,
    Push,
    PullRequest,
}

impl Level {
    /// The command-line flag that asks for this level.
    pub fn flag(self) -> &'static str {
        match self {
            Level::WorkTree => "",
            Level::Commit => "--commit",
            Level::Branch => "--branch",
            Level::Push => "--push",
            Level::PullRequest => "--pr",
        }
    }
}
