//! `revise`.

use anyhow::{Result, ensure};
use clap::Args;

use super::{Which, show, views};
use crate::error::UserError;
use crate::goal;
use crate::journal::Busy;
use crate::report;
use crate::run::{self, Inbox};
use crate::workspace::Project;

/// In characters: as much as a comment on GitHub holds.
const LONGEST_REQUEST: usize = 65_536;

#[derive(Args)]
pub struct Revise {
    /// What else you want done, in your own words
    #[arg(allow_hyphen_values = true)]
    text: String,
    #[command(flatten)]
    which: Which,
}

impl Revise {
    pub fn execute(&self, project: &Project, json: bool) -> Result<u8> {
        let request = self.text.trim();
        ensure!(!request.is_empty(), UserError::new("the request is empty", "visidog revise \"what you want done\""));
        ensure!(
            request.chars().count() <= LONGEST_REQUEST,
            UserError::new(
                format!("the request has more than {LONGEST_REQUEST} characters"),
                "put the details in a file, and name that"
            )
        );
        let place = goal::find(project, self.which.goal.as_deref())?;
        // A goal on a branch may have got further elsewhere, which only its next run finds out.
        let is_here = views::with_view(project, &place, |view| {
            Ok(view.state.origin.is_some() && view.handover.is_none() && view.state.delivery.branch.is_none())
        })?;
        Inbox::of(project, &place.id).add(request)?;
        if is_here {
            let taken = self.which.at_desk(project, |_, goal_store| {
                goal_store.take_inbox()?;
                run::views::write_views(goal_store).map(|()| 0)
            });
            // A runner takes it from the inbox.
            if let Err(error) = taken
                && !error.is::<Busy>()
            {
                return Err(error);
            }
        }
        views::with_view(project, &place, |view| {
            let is_running = view.state.session.is_some() && view.ending.is_none();
            let when = if is_running {
                "The running goal gets it at its next turn"
            } else {
                "The goal gets it when it next runs"
            };
            let words = || format!("The request is added to {}. {when}.\nNext: {}\n", place.id, view.next_command());
            Ok(show(json, || report::status(view), words))
        })
    }
}
