//! The criteria and checks as JUnit XML, for a CI system's test tab.

use super::markup::escape;
use super::view::Standing;
use super::{View, briefing};
use crate::ids::ProofId;
use crate::journal::Status;
use crate::text::one_line;

struct Case<'a> {
    /// CI systems group by it.
    class: &'static str,
    name: String,
    standing: Standing,
    message: String,
    proofs: &'a [ProofId],
}

pub fn junit(view: &View) -> String {
    let criteria = view.state.outline.criteria.iter().map(|claim| Case {
        class: if claim.judged { "judged" } else { "proved" },
        name: format!("{}: {}{}", claim.id, one_line(&claim.text, 240), if claim.judged { " (judged)" } else { "" }),
        standing: view.standing(claim),
        message: Some(view.evidence(claim).join("; "))
            .filter(|said| !said.is_empty())
            .unwrap_or("not judged yet".into()),
        proofs: &claim.proofs,
    });
    let checks = view.state.outline.checks.iter().map(|check| {
        let (standing, excuse) = match view.is_excused(check) {
            true => (Standing::Open, briefing::EXCUSE),
            false => (view.check_standing(&check.proof), ""),
        };
        let name = check.name.clone();
        let message = format!("{}{excuse}", view.describe(&check.proof));
        Case { class: "checks", name, standing, message, proofs: std::slice::from_ref(&check.proof) }
    });
    // Every proof may be green in a run that was refused at the finish line, or never got there.
    let unfinished = (view.status() != Status::Complete).then(|| Case {
        class: "run",
        name: "The goal is COMPLETE".into(),
        standing: Standing::Failing,
        message: super::summary(view),
        proofs: &[],
    });
    let cases: Vec<Case> = criteria.chain(checks).chain(unfinished).collect();

    let number = |standing| cases.iter().filter(|case| case.standing == standing).count();
    let name = escape(&view.place.id);
    let tests = cases.len();
    let time = seconds(view.clock_ms);
    let totals = format!(r#"tests="{tests}" failures="{}" errors="0" time="{time}""#, number(Standing::Failing));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"visidog\" {totals}>\n  <testsuite name=\"{name}\" {totals} skipped=\"{}\">\n{}  </testsuite>\n</testsuites>\n",
        number(Standing::Open),
        cases.iter().map(|case| element(view, case)).collect::<String>()
    )
}

fn element(view: &View, case: &Case) -> String {
    let results = || case.proofs.iter().filter_map(|proof| view.result(proof));
    let message = escape(&one_line(&case.message, 500));
    let outcome = match case.standing {
        Standing::Proved | Standing::Kept | Standing::Judged => {
            format!("<system-out>{}: {message}</system-out>", case.standing.word())
        }
        Standing::Open => format!(r#"<skipped message="{message}"/>"#),
        Standing::Failing => {
            let output = results().filter(|result| !result.passed).map(|result| result.excerpt.as_str());
            let body: Vec<&str> = [case.message.as_str()].into_iter().chain(output).collect();
            format!(r#"<failure message="{message}">{}</failure>"#, escape(&body.join("\n")))
        }
    };
    format!(
        "    <testcase classname=\"{}.{}\" name=\"{}\" time=\"{}\">\n      {outcome}\n    </testcase>\n",
        escape(&view.place.id),
        case.class,
        escape(&one_line(&case.name, 300)),
        seconds(results().map(|result| result.ms).fold(0, u64::saturating_add))
    )
}

fn seconds(ms: u64) -> String {
    format!("{}.{:03}", ms / 1000, ms % 1000)
}
