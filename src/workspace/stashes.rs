//! A person's stashes are in no snapshot, and an agent can drop them with one command.

use super::{Git, records};

/// Each stash's commit and message, newest first.
pub struct Stashes<'a>(&'a Git, Vec<(String, String)>);

impl<'a> Stashes<'a> {
    pub fn of(git: &'a Git) -> Self {
        let may_have_any = ["logs/refs/stash", "reftable"].iter().any(|name| git.common.join(name).exists());
        let listing = may_have_any.then(|| git.output(&["stash", "list", "-z", "--format=%H %gs"]).ok()).flatten();
        let stash = |record: &[u8]| {
            String::from_utf8_lossy(record).split_once(' ').map(|(commit, message)| (commit.into(), message.into()))
        };
        Stashes(git, records(&listing.unwrap_or_default()).filter_map(stash).collect())
    }

    /// Stores again those that are gone, and counts them.
    pub fn put_back(&self) -> usize {
        let Stashes(git, before) = self;
        let now = if before.is_empty() { Vec::new() } else { Stashes::of(git).1 };
        let gone = before.iter().rev().filter(|(commit, _)| now.iter().all(|(kept, _)| kept != commit));
        gone.filter(|(commit, message)| git.output(&["stash", "store", "-m", message, commit]).is_ok()).count()
    }
}
