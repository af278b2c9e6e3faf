//! The point in a session at which files are compared with their backups.

use std::path::Path;

use jiff::Timestamp;

use crate::workspace::disk::path_changed_since;

/// When a comparison is made. That tells who can have made a change: the user, or the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// Only the user's own code has run in this session.
    BeforeAnyWork,
    AfterWork,
    /// The sandbox kept the turn from writing, so any change is the user's.
    AfterReadOnlyTurn,
    SessionEnd,
    /// The runner died at this time. Any later change is the user's.
    Crashed(Timestamp),
}

impl Moment {
    /// Whether this is the session's last comparison.
    pub fn is_last(self) -> bool {
        matches!(self, Moment::SessionEnd | Moment::Crashed(_))
    }

    pub fn changed_after_crash(self, path: &Path) -> bool {
        matches!(self, Moment::Crashed(time) if path_changed_since(path, time))
    }

    pub fn is_change_by_user(self, path: &Path) -> bool {
        self == Moment::AfterReadOnlyTurn || self.changed_after_crash(path)
    }
}
