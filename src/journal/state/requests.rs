//! The requests for more work that the user and reviewers have made, and how far each has got.

use std::collections::BTreeSet;

use crate::finish::content_hash;
use crate::ids::CommitId;
use crate::journal::{Event, Request, RequestReply, TurnOutcome, WorkStatus};

#[derive(Clone, Debug, Default)]
pub struct Requests {
    pub all: Vec<RequestState>,
    /// The ids of the comments on the pull request that have been replied to.
    pub answered: BTreeSet<String>,
    /// The digest of each set of amendments that has been approved.
    pub approved_digests: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RequestState {
    pub request: Request,
    /// What the worker says that it did. The request is open until there is a reply.
    pub reply: Option<String>,
    /// The commits that were made for the request.
    pub commits: Vec<CommitId>,
    /// The work has not been finished and verified since the request was made.
    is_unverified: bool,
}

impl RequestState {
    /// Whether the verifier has agreed with the worker's reply.
    pub fn is_done(&self) -> bool {
        self.reply.is_some() && !self.is_unverified
    }
}

impl Requests {
    pub(in crate::journal) fn apply(&mut self, event: &Event) {
        match event {
            Event::Requested(request) => {
                self.all.push(RequestState {
                    request: request.clone(),
                    reply: None,
                    commits: Vec::new(),
                    is_unverified: true,
                });
            }
            Event::CommentAnswered { id } => {
                self.answered.insert(id.clone());
            }
            Event::AmendmentsApproved { ids } => {
                self.approved_digests.insert(content_hash(ids));
            }
            Event::TurnEnded(turn)
                if let TurnOutcome::Work(work) = &turn.outcome
                    && work.status == WorkStatus::Done =>
            {
                for reply in &work.for_review.replies {
                    if let Some(entry) = self.all.iter_mut().find(|entry| entry.request.id == reply.request_id) {
                        entry.reply = Some(reply.text.clone());
                    }
                }
            }
            Event::Restoring(restore) if let Some(replies) = &restore.replies => {
                for entry in &mut self.all {
                    let reply = replies.iter().find(|reply| reply.request_id == entry.request.id);
                    entry.reply = reply.map(|reply| reply.text.clone());
                    entry.is_unverified = entry.reply.is_none()
                        || !restore.ending.as_ref().is_some_and(|ending| ending.cause.is_finished());
                }
            }
            Event::Committed { commit: Some(commit), .. } => {
                for entry in self.all.iter_mut().filter(|entry| entry.is_unverified && entry.reply.is_some()) {
                    entry.commits.push(commit.clone());
                }
            }
            Event::SessionEnded { ending, .. } if ending.cause.is_finished() => {
                for entry in &mut self.all {
                    entry.is_unverified = false;
                }
            }
            _ => {}
        }
    }

    pub fn get(&self, id: &str) -> Option<&RequestState> {
        self.all.iter().find(|entry| entry.request.id == id)
    }

    pub fn replies(&self) -> Vec<RequestReply> {
        let reply_to = |entry: &RequestState| {
            Some(RequestReply { request_id: entry.request.id.clone(), text: entry.reply.clone()? })
        };
        self.all.iter().filter_map(reply_to).collect()
    }

    /// The requests that no worker has dealt with, oldest first.
    pub fn open(&self) -> impl Iterator<Item = &Request> {
        self.all.iter().filter(|entry| entry.reply.is_none()).map(|entry| &entry.request)
    }

    pub fn has_open(&self) -> bool {
        self.open().next().is_some()
    }
}
