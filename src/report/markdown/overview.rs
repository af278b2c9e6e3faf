//! The first screen: what happened, what to do next, the change, the evidence and the risks. What it cost comes last.

use super::escape::{block, inline, table};
use crate::journal::Cause;
use crate::report::briefing::{self, Figure};
use crate::report::view::Standing;
use crate::report::{View, change};

const FINDINGS_SHOWN: usize = 30;
const REMARKS_SHOWN: usize = 20;
const FILES_SHOWN: usize = 30;
const REQUESTS_SHOWN: usize = 10;
/// In characters. A pull request's description holds 65,000.
const AMENDMENTS_ROOM: usize = 30_000;

/// Has no heading of the first level, so that it can be part of another page.
pub fn overview(view: &View) -> String {
    let advice = briefing::advice(view)
        .into_iter()
        .flat_map(|advice| [format!("{}:\n", advice.why), block("sh", &advice.command)]);
    with_advice(view, advice.collect())
}

/// The same for a pull request, whose reader answers on its page.
pub fn description(view: &View) -> String {
    let advice = match (view.ending.as_ref().map(|ending| ending.cause), view.digest()) {
        (Some(Cause::Review), Some(digest)) => {
            vec![
                "To approve the amendments below, comment:\n".into(),
                block("text", &format!("/visidog approve {digest}")),
            ]
        }
        (Some(Cause::Verified), _) => Vec::new(),
        (Some(Cause::NeedsHuman), _) => vec!["Answer in a comment, with a letter or in your own words.\n".into()],
        _ => vec!["To go on:\n".into(), block("sh", &view.next_command())],
    };
    with_advice(view, advice) + "\nA comment by anyone with write access is a request for the next run.\n"
}

fn with_advice(view: &View, advice: Vec<String>) -> String {
    let mut parts = vec![format!("**{}**: {}\n", view.status(), inline(&briefing::what_happened(view), 2000))];
    parts.extend(view.blocker().map(|ending| {
        ending.lettered().map(|(letter, option)| format!("- **{letter}.** {}\n", inline(option, 500))).collect()
    }));
    parts.extend(advice);

    let files = change::files(view);
    parts.extend(section("Cause", &change::causes(view), usize::MAX));
    parts.extend(section("Change", &change::accounts(view, &files), usize::MAX));
    let files: Vec<String> = files.iter().map(|file| format!("{} ({})", file.path, file.verb)).collect();
    parts.extend(section("Files", &files, FILES_SHOWN));

    parts.push(format!("## Evidence\n\n{}\n", inline(&briefing::tally(view), 1000)));
    parts.extend(findings(view));
    parts.extend(section("Risks that the agents raised", &change::risks(view), usize::MAX));
    parts.extend(section("The workers' notes", &change::notes(view), usize::MAX));
    let remarks: Vec<String> = view.caveats().iter().map(|remark| crate::text::one_line(remark, 600)).collect();
    parts.extend(section("Remarks", &remarks, REMARKS_SHOWN));
    let latest_requests: Vec<String> = change::requests(view).into_iter().rev().collect();
    parts.extend(section("Requests", &latest_requests, REQUESTS_SHOWN));
    let amendments = amendments(view);
    if !amendments.is_empty() {
        parts.push(format!("## {}\n", if view.digest().is_some() { "What needs approval" } else { "Amendments" }));
        parts.extend(amendments);
    }

    let figures = briefing::figures(view);
    let values = figures.each_ref().map(
        |Figure { value, aside, .. }| {
            if aside.is_empty() { value.clone() } else { format!("{value} ({aside})") }
        },
    );
    parts.push(format!("## Spent\n\n{}", table(figures.map(|figure| figure.name), [values])));
    parts.join("\n")
}

/// A heading and a list, or nothing if there are no items.
fn section(title: &str, items: &[String], most: usize) -> Option<String> {
    let mut list: String = items.iter().take(most).map(|item| format!("- {}\n", inline(item, 11_000))).collect();
    if items.len() > most {
        list += &format!("- And {} more.\n", items.len() - most);
    }
    (!items.is_empty()).then(|| format!("## {title}\n\n{list}"))
}

fn findings(view: &View) -> Vec<String> {
    let (findings, cut) = briefing::findings(view, FINDINGS_SHOWN);
    let rows = findings.iter().map(|finding| {
        let word = finding.standing.word();
        [
            if finding.standing == Standing::Failing { format!("**{word}**") } else { word.into() },
            inline(&format!("{}: {}", finding.name, finding.text), 300),
            inline(&finding.evidence.join("; "), 400),
        ]
    });
    let table = (!findings.is_empty()).then(|| table(["Result", "Criterion", "Evidence"], rows));
    table.into_iter().chain((cut > 0).then(|| format!("And {cut} more: see `visidog status`.\n"))).collect()
}

fn amendments(view: &View) -> Vec<String> {
    let all = crate::report::amendments::of_run(view.state);
    let mut parts =
        Vec::from_iter(view.digest().map(|digest| format!("These amendments have the digest `{digest}`.\n")));
    for (index, listed) in all.iter().enumerate() {
        if parts.iter().map(String::len).sum::<usize>() > AMENDMENTS_ROOM {
            parts.push(format!("And {} more: see `visidog status --json`.\n", all.len() - index));
            break;
        }
        parts.push(format!(
            "**Amendment** to {}: {}\n",
            inline(&listed.title(), 300),
            inline(&listed.sentences(), 1500)
        ));
        parts.extend((!listed.amendment.diff.is_empty()).then(|| block("diff", &listed.amendment.diff)));
    }
    parts
}
