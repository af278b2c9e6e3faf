//! What people have asked for since the goal was written, and what became of it.

use std::collections::BTreeSet;

use crate::ids::CommitId;
use crate::journal::{Event, Outcome, Request, WorkStatus};

#[derive(Clone, Debug, Default)]
pub struct Requests {
    pub all: Vec<Tracked>,
    /// The ids of the comments that have had their reply on the pull request.
    pub answered: BTreeSet<String>,
    pub approved_digests: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tracked {
    pub request: Request,
    /// What the worker says that it did. Until then the request is open.
    pub reply: Option<String>,
    /// The commits that were made for it.
    pub commits: Vec<CommitId>,
    /// The run has not come to its finish since the request was made.
    is_current: bool,
}

impl Tracked {
    /// The verifier has agreed with the worker's reply.
    pub fn is_done(&self) -> bool {
        self.reply.is_some() && !self.is_current
    }
}

impl Requests {
    pub(in crate::journal) fn apply(&mut self, event: &Event) {
        match event {
            Event::Requested(request) => {
                self.all.push(Tracked { request: request.clone(), reply: None, commits: Vec::new(), is_current: true });
            }
            Event::Answered { id } => drop(self.answered.insert(id.clone())),
            Event::AmendmentsApproved { ids } => drop(self.approved_digests.insert(crate::finish::id_of(ids))),
            Event::TurnEnded(turn) if let Outcome::Work(work) = &turn.outcome => {
                for reply in work.for_review.replies.iter().filter(|_| work.status == WorkStatus::Done) {
                    if let Some(tracked) = self.all.iter_mut().find(|tracked| tracked.request.id == reply.request) {
                        tracked.reply = Some(reply.text.clone());
                    }
                }
            }
            Event::Committed { commit: Some(commit), .. } => {
                for tracked in self.all.iter_mut().filter(|tracked| tracked.is_current && tracked.reply.is_some()) {
                    tracked.commits.push(commit.clone());
                }
            }
            Event::Ended { ending, .. } if ending.cause.is_finished() => {
                self.all.iter_mut().for_each(|tracked| tracked.is_current = false);
            }
            _ => {}
        }
    }

    pub fn get(&self, id: &str) -> Option<&Tracked> {
        self.all.iter().find(|tracked| tracked.request.id == id)
    }

    /// Those that no worker has dealt with, oldest first.
    pub fn open(&self) -> impl Iterator<Item = &Request> {
        self.all.iter().filter(|tracked| tracked.reply.is_none()).map(|tracked| &tracked.request)
    }

    pub fn has_open(&self) -> bool {
        self.open().next().is_some()
    }
}
