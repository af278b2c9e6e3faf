//! Writes the one reply that each comment on the pull request gets.

use super::escape::inline;
use crate::journal::{EndCause, Status};
use crate::report::{View, overview};
use crate::text;

/// The reply to a comment, or `None` while its outcome is still to come.
///
/// A comment that is an approval has the `digests` that it names. `quote` is the comment's text, which is given if the
/// reply won't appear directly below it.
pub fn reply_to_comment(
    view: &View,
    comment_id: &str,
    digests: Option<&[String]>,
    quote: Option<&str>,
) -> Option<String> {
    let outcome = match digests {
        Some(digests) => approval_outcome(view, digests)?,
        None => request_outcome(view, comment_id)?,
    };
    let quote = quote.map(|quote| format!("> {}\n\n", inline(quote, 200))).unwrap_or_default();
    Some(format!("{quote}{outcome}\n\n{}\n", goal_status(view)))
}

fn request_outcome(view: &View, comment_id: &str) -> Option<String> {
    let request = view.state.requests.get(comment_id)?;
    let cause = view.state.ending.as_ref()?.cause;
    let goes_on_by_itself = !cause.is_finished() && !matches!(cause, EndCause::NeedsHuman | EndCause::Budget);
    if goes_on_by_itself {
        return None;
    }
    let Some(reply) = &request.reply else { return Some("This is not done yet. The request stays open.".into()) };
    let reply = inline(reply, 2000);
    if !request.is_done() {
        return Some(format!("This is not done yet, or not verified. The worker said: {reply}"));
    }
    if request.commits.is_empty() {
        return Some(format!("{reply}\n\nNo commit was made for it."));
    }
    let commits: Vec<String> = request.commits.iter().map(|commit| format!("{commit:.10}")).collect();
    Some(format!("{reply}\n\nSee {}.", text::list(&commits, 10)))
}

fn approval_outcome(view: &View, digests: &[String]) -> Option<String> {
    if let Some(digest) = digests.iter().find(|digest| view.state.requests.approved_digests.contains(*digest)) {
        return Some(format!(
            "The amendments with the digest `{digest}` are approved. Nothing else in the comment is taken as a request."
        ));
    }
    match view.digest() {
        // This session has only just found these amendments. The next one will record the approval.
        Some(digest) if digests.contains(&digest) => None,
        Some(_) => Some("Nothing is approved, as that is not the digest of the present amendments.".into()),
        None => Some("Nothing is approved, as no amendment is waiting for that.".into()),
    }
}

fn goal_status(view: &View) -> String {
    if view.status() == Status::Complete {
        return "The goal is **COMPLETE**.".into();
    }
    match view.digest() {
        Some(digest) if view.state.ended_by(EndCause::Review) => {
            format!("The work is ready for review. To approve its amendments, comment `/visidog approve {digest}`.")
        }
        _ => format!("The goal is **{}**: {}", view.status(), inline(&overview::what_happened(view), 1000)),
    }
}
