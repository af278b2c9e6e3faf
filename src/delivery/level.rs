//! How far a run delivers its work.

/// Each level includes those before it: `--pr` also commits, makes a branch and pushes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeliveryLevel {
    WorkTree,
    Commit,
    Branch,
    Push,
    PullRequest,
}

impl DeliveryLevel {
    /// The command-line flag that asks for this level.
    pub fn flag(self) -> &'static str {
        match self {
            DeliveryLevel::WorkTree => "",
            DeliveryLevel::Commit => "--commit",
            DeliveryLevel::Branch => "--branch",
            DeliveryLevel::Push => "--push",
            DeliveryLevel::PullRequest => "--pr",
        }
    }
}
