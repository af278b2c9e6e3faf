//! The first screen: what happened, what to do next, what is proved and what it cost.

use super::escape::{block, inline, table};
use crate::report::View;
use crate::report::briefing::{self, Figure};
use crate::report::view::Standing;

const FINDINGS_SHOWN: usize = 30;
const REMARKS_SHOWN: usize = 20;
/// In characters. A pull request's description holds 65,000.
const AMENDMENTS_ROOM: usize = 30_000;

/// Has no heading of the first level, so that it can be part of another page.
pub fn overview(view: &View) -> String {
    let mut parts = vec![format!("**{}**: {}\n", view.status(), inline(&briefing::what_happened(view), 2000))];
    parts.extend(view.blocker().map(|ending| {
        ending.lettered().map(|(letter, option)| format!("- **{letter}.** {}\n", inline(option, 500))).collect()
    }));
    for advice in briefing::advice(view) {
        parts.extend([format!("{}:\n", advice.why), block("sh", &advice.command)]);
    }
    parts.push(format!("{}\n", inline(&briefing::tally(view), 1000)));
    parts.extend(findings(view));
    parts.extend(amendments(view));

    let figures = briefing::figures(view);
    let values = figures.each_ref().map(
        |Figure { value, aside, .. }| {
            if aside.is_empty() { value.clone() } else { format!("{value} ({aside})") }
        },
    );
    parts.push(table(figures.map(|figure| figure.name), [values]));

    let remarks = view.caveats();
    let shown = remarks.iter().take(REMARKS_SHOWN).map(|remark| format!("- {}\n", inline(remark, 600)));
    let cut = remarks
        .get(REMARKS_SHOWN)
        .map(|_| format!("- And {} more: see `visidog status`.\n", remarks.len() - REMARKS_SHOWN));
    parts.extend((!remarks.is_empty()).then(|| format!("Remarks:\n\n{}", shown.chain(cut).collect::<String>())));
    parts.join("\n")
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
