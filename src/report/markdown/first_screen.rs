//! The part of the Markdown report that is read first, and that is also a pull request's description.
//!
//! It gives what happened, what to do next, the change, the evidence, the risks, and lastly the cost.

use super::escape::{block, inline, table};
use crate::journal::EndCause;
use crate::report::standing::Standing;
use crate::report::{View, amendments, change, overview, remarks};
use crate::text::one_line;

const EVIDENCE_ROWS_SHOWN: usize = 30;
const REMARKS_SHOWN: usize = 20;
const FILES_SHOWN: usize = 30;
const REQUESTS_SHOWN: usize = 10;
/// The length of all amendments together. A pull request's description can have 65,000 characters.
const MAX_AMENDMENT_BYTES: usize = 30_000;

/// It has no top-level heading, so that it can be part of another page.
pub fn first_screen(view: &View) -> String {
    let mut advice = Vec::new();
    for overview::Advice { why, command } in overview::advice(view) {
        advice.push(format!("{why}:\n"));
        advice.push(block("sh", &command));
    }
    render(view, advice)
}

/// A pull request's description. Its advice is for a reader who answers with a comment.
pub fn pull_request_description(view: &View) -> String {
    let advice = match (view.cause(), view.digest()) {
        (Some(EndCause::Review), Some(digest)) => {
            vec![
                "To approve the amendments below, comment:\n".into(),
                block("text", &format!("/visidog approve {digest}")),
            ]
        }
        (Some(EndCause::Verified), _) => Vec::new(),
        (Some(EndCause::NeedsHuman), _) => vec!["Answer in a comment, with a letter or in your own words.\n".into()],
        _ => vec!["To go on:\n".into(), block("sh", &view.next_command())],
    };
    render(view, advice) + "\nA comment by anyone with write access is a request for the next run.\n"
}

fn render(view: &View, advice: Vec<String>) -> String {
    let mut parts = vec![format!("**{}**: {}\n", view.status(), inline(&overview::what_happened(view), 2000))];
    if view.blocker().is_some() {
        parts.push(
            view.options().map(|(letter, option)| format!("- **{letter}.** {}\n", inline(option, 500))).collect(),
        );
    }
    parts.extend(advice);

    let files = change::files(view);
    parts.extend(list_section("Cause", &change::causes(view), usize::MAX));
    parts.extend(list_section("Change", &change::summaries(view, &files), usize::MAX));
    let files: Vec<String> = files.iter().map(ToString::to_string).collect();
    parts.extend(list_section("Files", &files, FILES_SHOWN));

    parts.extend(evidence_section(view));
    parts.extend(list_section("Risks that the agents raised", &change::risks(view), usize::MAX));
    parts.extend(list_section("The workers' notes", &change::notes(view), usize::MAX));
    let remarks: Vec<String> = remarks::caveats(view).iter().map(|remark| one_line(remark, 600)).collect();
    parts.extend(list_section("Remarks", &remarks, REMARKS_SHOWN));
    let latest_requests: Vec<String> = change::requests(view).into_iter().rev().collect();
    parts.extend(list_section("Requests", &latest_requests, REQUESTS_SHOWN));
    parts.extend(amendments_section(view));
    parts.push(spending_section(view));
    parts.join("\n")
}

/// A heading and a list, or `None` if there are no items.
fn list_section(title: &str, items: &[String], max_items: usize) -> Option<String> {
    if items.is_empty() {
        return None;
    }
    let mut section = format!("## {title}\n\n");
    for item in items.iter().take(max_items) {
        section += &format!("- {}\n", inline(item, 11_000));
    }
    if items.len() > max_items {
        section += &format!("- And {} more.\n", items.len() - max_items);
    }
    Some(section)
}

fn evidence_section(view: &View) -> Vec<String> {
    let mut parts = vec![format!("## Evidence\n\n{}\n", inline(&overview::tally(view), 1000))];
    let evidence = overview::evidence(view, EVIDENCE_ROWS_SHOWN);
    if !evidence.rows.is_empty() {
        let rows = evidence.rows.iter().map(|row| {
            let label = row.standing.label();
            [
                if row.standing == Standing::Failing { format!("**{label}**") } else { label.into() },
                inline(&format!("{}: {}", row.name, row.text), 300),
                inline(&row.evidence.join("; "), 400),
            ]
        });
        parts.push(table(["Result", "Criterion", "Evidence"], rows));
    }
    if evidence.omitted > 0 {
        parts.push(format!("And {} more: see `visidog status`.\n", evidence.omitted));
    }
    parts
}

fn amendments_section(view: &View) -> Vec<String> {
    let all = amendments::of_run(view.state);
    let digest = view.digest();
    let mut parts = Vec::new();
    if let Some(digest) = &digest {
        parts.push(format!("These amendments have the digest `{digest}`.\n"));
    }
    for (index, listed) in all.iter().enumerate() {
        if parts.iter().map(String::len).sum::<usize>() > MAX_AMENDMENT_BYTES {
            parts.push(format!("And {} more: see `visidog status --json`.\n", all.len() - index));
            break;
        }
        let title = inline(&listed.title(), 300);
        parts.push(format!("**Amendment** to {title}: {}\n", inline(&listed.explanation(), 1500)));
        if !listed.amendment.diff.is_empty() {
            parts.push(block("diff", &listed.amendment.diff));
        }
    }
    if !parts.is_empty() {
        let heading = if digest.is_some() { "## What needs approval\n" } else { "## Amendments\n" };
        parts.insert(0, heading.into());
    }
    parts
}

fn spending_section(view: &View) -> String {
    let figures = overview::spending(view);
    let headings = figures.each_ref().map(|figure| figure.name);
    let cells =
        figures.map(
            |figure| {
                if figure.note.is_empty() { figure.value } else { format!("{} ({})", figure.value, figure.note) }
            },
        );
    format!("## Spent\n\n{}", table(headings, [cells]))
}
