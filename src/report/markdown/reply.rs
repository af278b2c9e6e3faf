//! The one reply that a comment on the pull request gets.

use super::escape::inline;
use crate::journal::{Cause, Status};
use crate::report::{View, briefing};
use crate::text;

/// `digests` are present if the comment is an approval, and `quote` if the reply won't stand below it.
/// There is no reply while the comment's outcome is still to come.
pub fn reply_to(view: &View, id: &str, digests: Option<&[String]>, quote: Option<&str>) -> Option<String> {
    let outcome = match digests {
        Some(digests) => to_approval(view, digests)?,
        None => to_request(view, id)?,
    };
    let quote = quote.map(|quote| format!("> {}\n\n", inline(quote, 200))).unwrap_or_default();
    Some(format!("{quote}{outcome}\n\n{}\n", standing(view)))
}

fn to_request(view: &View, id: &str) -> Option<String> {
    let tracked = view.state.requests.get(id)?;
    let cause = view.state.ending.as_ref()?.cause;
    if !cause.is_finished() && !matches!(cause, Cause::NeedsHuman | Cause::Budget) {
        return None;
    }
    let Some(reply) = &tracked.reply else { return Some("This is not done yet. The request stays open.".into()) };
    if !tracked.is_done() {
        return Some(format!("This is not done yet, or not verified. The worker said: {}", inline(reply, 2000)));
    }
    let commits: Vec<String> = tracked.commits.iter().map(|commit| format!("{commit:.10}")).collect();
    let commits = if commits.is_empty() {
        "No commit was made for it.".into()
    } else {
        format!("See {}.", text::list(&commits, 10))
    };
    Some(format!("{}\n\n{commits}", inline(reply, 2000)))
}

fn to_approval(view: &View, digests: &[String]) -> Option<String> {
    if let Some(digest) = digests.iter().find(|digest| view.state.requests.approved_digests.contains(*digest)) {
        return Some(format!(
            "The amendments with the digest `{digest}` are approved. Nothing else in the comment is taken as a request."
        ));
    }
    match view.digest() {
        // This session has only just found them, and the next takes the approval.
        Some(digest) if digests.contains(&digest) => None,
        Some(_) => Some("Nothing is approved, as that is not the digest of the present amendments.".into()),
        None => Some("Nothing is approved, as no amendment is waiting for that.".into()),
    }
}

fn standing(view: &View) -> String {
    match view.digest() {
        _ if view.status() == Status::Complete => "The goal is **COMPLETE**.".into(),
        Some(digest) if view.state.ended_by(Cause::Review) => {
            format!("The work is ready for review. To approve its amendments, comment `/visidog approve {digest}`.")
        }
        _ => format!("The goal is **{}**: {}", view.status(), inline(&briefing::what_happened(view), 1000)),
    }
}
