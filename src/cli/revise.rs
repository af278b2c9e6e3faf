//! `revise`: adds a request for more work to a goal.

use anyhow::{Result, ensure};
use clap::Args;

use super::context::{CommandContext, GoalArg};
use crate::error::UserError;
use crate::journal::WorkTreeBusy;
use crate::report::{self, View};
use crate::run::{self, Inbox};

/// The limit of a comment on GitHub, which is the other way to make a request.
const MAX_REQUEST_CHARS: usize = 65_536;

#[derive(Args)]
pub struct ReviseArgs {
    /// What else you want done, in your own words
    #[arg(allow_hyphen_values = true)]
    text: String,
    #[command(flatten)]
    goal_arg: GoalArg,
}

impl ReviseArgs {
    pub fn execute(&self, context: &CommandContext) -> Result<()> {
        let request = self.text.trim();
        ensure!(!request.is_empty(), UserError::new("the request is empty", "visidog revise \"what you want done\""));
        ensure!(
            request.chars().count() <= MAX_REQUEST_CHARS,
            UserError::new(
                format!("the request has more than {MAX_REQUEST_CHARS} characters"),
                "put the details in a file, and name that file in the request"
            )
        );
        let location = context.find_goal(&self.goal_arg)?;
        let is_local = context.with_view(&location, |view| Ok(has_run_only_here(view)))?;
        Inbox::of(&context.project, &location.id).add(request)?;
        if is_local {
            self.record_in_journal(context)?;
        }
        context.with_view(&location, |view| {
            context.format.show(|| report::status(view).to_json(), || confirmation(view));
            Ok(())
        })
    }

    fn record_in_journal(&self, context: &CommandContext) -> Result<()> {
        let recorded = context.with_locked_goal(&self.goal_arg, |_, goal_store| {
            goal_store.take_inbox()?;
            run::views::write_views(goal_store)
        });
        match recorded {
            // The runner that holds the lock takes the request from the inbox itself.
            Err(error) if error.is::<WorkTreeBusy>() => Ok(()),
            recorded => recorded,
        }
    }
}

/// A goal on a branch may have got further on another machine, which only its next run finds out.
fn has_run_only_here(view: &View) -> bool {
    view.state.initial_tree.is_some() && view.handover.is_none() && view.state.delivery.branch.is_none()
}

fn confirmation(view: &View) -> String {
    let when = if view.is_running() {
        "The running goal gets it at its next turn"
    } else {
        "The goal gets it when it next runs"
    };
    format!("The request is added to {}. {when}.\nNext: {}\n", view.location.id, view.next_command())
}
