//! Writes the criteria and checks as JUnit XML, for a CI system's test tab.

use super::markup::escape;
use super::standing::Standing;
use super::status::criterion_kind;
use super::view::KNOWN_FAILURE_NOTE;
use super::{View, summary};
use crate::ids::ProofId;
use crate::journal::Status;
use crate::proof::{ResolvedCheck, ResolvedCriterion};
use crate::text::one_line;

struct JunitCase<'a> {
    /// CI systems group the cases by this.
    class: &'static str,
    name: String,
    standing: Standing,
    message: String,
    proofs: &'a [ProofId],
}

pub fn junit(view: &View) -> String {
    let resolved = &view.state.goal;
    let mut cases: Vec<JunitCase> = resolved.criteria.iter().map(|criterion| criterion_case(view, criterion)).collect();
    cases.extend(resolved.checks.iter().map(|check| check_case(view, check)));
    // Every proof may be green in a run that the finish line refused, or that never got there.
    if view.status() != Status::Complete {
        cases.push(JunitCase {
            class: "run",
            name: "The goal is COMPLETE".into(),
            standing: Standing::Failing,
            message: summary(view),
            proofs: &[],
        });
    }

    let number_with = |standing| cases.iter().filter(|case| case.standing == standing).count();
    let name = escape(&view.location.id);
    let tests = cases.len();
    let failures = number_with(Standing::Failing);
    let skipped = number_with(Standing::Open);
    let time = seconds(view.clock_ms);
    let totals = format!(r#"tests="{tests}" failures="{failures}" errors="0" time="{time}""#);
    let elements: String = cases.iter().map(|case| element(view, case)).collect();
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="visidog" {totals}>
  <testsuite name="{name}" {totals} skipped="{skipped}">
{elements}  </testsuite>
</testsuites>
"#
    )
}

fn criterion_case<'a>(view: &View, criterion: &'a ResolvedCriterion) -> JunitCase<'a> {
    let suffix = if criterion.is_judged { " (judged)" } else { "" };
    let evidence = view.evidence(criterion).join("; ");
    JunitCase {
        class: criterion_kind(criterion),
        name: format!("{}: {}{suffix}", criterion.id, one_line(&criterion.text, 240)),
        standing: view.standing(criterion),
        message: if evidence.is_empty() { "not judged yet".into() } else { evidence },
        proofs: &criterion.proofs,
    }
}

fn check_case<'a>(view: &View, check: &'a ResolvedCheck) -> JunitCase<'a> {
    let mut case = JunitCase {
        class: "checks",
        name: check.name.clone(),
        standing: view.check_standing(check),
        message: view.describe_proof(&check.proof),
        proofs: std::slice::from_ref(&check.proof),
    };
    if view.is_known_failure(check) {
        case.standing = Standing::Open;
        case.message += KNOWN_FAILURE_NOTE;
    }
    case
}

fn element(view: &View, case: &JunitCase) -> String {
    let results = || case.proofs.iter().filter_map(|proof| view.result(proof));
    let message = escape(&one_line(&case.message, 500));
    let outcome = match case.standing {
        Standing::Proved | Standing::Kept | Standing::Judged => {
            format!("<system-out>{}: {message}</system-out>", case.standing.label())
        }
        Standing::Open => format!(r#"<skipped message="{message}"/>"#),
        Standing::Failing => {
            let mut body = vec![case.message.as_str()];
            body.extend(results().filter(|result| !result.passed).map(|result| result.excerpt.as_str()));
            format!(r#"<failure message="{message}">{}</failure>"#, escape(&body.join("\n")))
        }
    };
    format!(
        "    <testcase classname=\"{}.{}\" name=\"{}\" time=\"{}\">\n      {outcome}\n    </testcase>\n",
        escape(&view.location.id),
        case.class,
        escape(&one_line(&case.name, 300)),
        seconds(results().map(|result| result.ms).fold(0, u64::saturating_add))
    )
}

fn seconds(ms: u64) -> String {
    format!("{}.{:03}", ms / 1000, ms % 1000)
}
