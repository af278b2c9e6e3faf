//! `verify`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::Which;
use crate::audit::{self, Audit};
use crate::ids::ProofId;
use crate::process::Stop;
use crate::proof::{CheckEntry, Claim, Interrupted};
use crate::report::Progress;
use crate::report::amendments::{self, Listed};
use crate::text::one_line;
use crate::workspace::Project;

#[derive(Args)]
pub struct Verify {
    #[command(flatten)]
    which: Which,
    /// Also hold the tree to the tests, check settings, contract and config of this commit
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Let these tests or check settings differ from --base; may be repeated
    #[arg(long, value_name = "GLOB", requires = "base")]
    may_edit: Vec<String>,
    /// Approve the amendments that this digest names
    #[arg(long, value_name = "DIGEST", requires = "base")]
    accept: Option<String>,
    /// Fail unless the change adds a test that fails on --base
    #[arg(long, requires = "base")]
    require_new_tests: bool,
    /// Also run these checks, and show their output
    #[arg(long, value_name = "FILE")]
    holdout: Option<PathBuf>,
}

impl Verify {
    pub fn execute(&self, project: &Project, json: bool) -> Result<u8> {
        let stop = Stop::on_signals()?;
        let progress = Progress::default();
        if crate::delivery::is_on_pull_request() {
            // The proofs are the change's own code, and the token for reading approvals is none of theirs.
            crate::process::hide_environment();
        }
        let request = audit::Request {
            goal: self.which.goal.as_deref(),
            base: self.base.as_deref(),
            may_edit: &self.may_edit,
            holdout: self.holdout.as_deref(),
            accept: self.accept.as_deref(),
            needs_new_tests: self.require_new_tests,
        };
        let audit = match audit::audit(project, &request, &stop, &|name| progress.say(&format!("Running {name}"))) {
            Err(error) if error.is::<Interrupted>() => {
                return Ok(if stop.reason() == Some(crate::process::StopReason::Signal(2)) { 130 } else { 143 });
            }
            audit => audit?,
        };
        super::show(json, || document(&audit), || in_words(&audit));
        Ok(u8::from(!audit.is_ok()))
    }
}

fn status(audit: &Audit, claim: &Claim) -> &'static str {
    match claim.proofs.iter().all(|proof| audit.passed(proof)) {
        false => "fail",
        true if claim.judged => "judged",
        true => "pass",
    }
}

fn check_status(audit: &Audit, check: &CheckEntry) -> &'static str {
    if audit.passed(&check.proof) { "pass" } else { "fail" }
}

fn document(audit: &Audit) -> Value {
    let proof = |id: &ProofId| {
        let label = audit.outline.label(id)?;
        let result = audit.result(id)?;
        Some(
            json!({"command": label.command, "expected": label.expected, "passed": result.passed, "exit_code": result.exit, "why": result.why, "output": result.excerpt, "census": result.census, "duration_ms": result.ms}),
        )
    };
    let criteria = audit.outline.criteria.iter().map(|claim| json!({"id": claim.id, "text": claim.text, "status": status(audit, claim), "proofs": claim.proofs.iter().filter_map(proof).collect::<Value>()}));
    let checks = audit.outline.checks.iter().map(|check| {
        let mut described =
            json!({"name": check.name, "status": check_status(audit, check), "required": check.required});
        described.as_object_mut().into_iter().for_each(|fields| {
            fields.extend(proof(&check.proof).and_then(|proof| proof.as_object().cloned()).unwrap_or_default())
        });
        described
    });
    let open = audit.open();
    let amendments = amendments::of_report(&audit.report, &audit.approved);
    let unapproved = amendments.iter().filter(|listed| !listed.is_approved).map(|listed| listed.headline());
    json!({
        "ok": audit.is_ok(),
        "criteria": criteria.collect::<Value>(),
        "checks": checks.collect::<Value>(),
        "violations": open.failures.iter().map(|failure| failure.in_words()).chain(unapproved).collect::<Value>(),
        "amendments": amendments.iter().map(Listed::json).collect::<Value>(),
        "digest": open.digest(),
        "new_tests": audit.report.new_tests.json(),
        "notes": audit.report.notes,
    })
}

fn in_words(audit: &Audit) -> String {
    let mut lines: Vec<String> = audit
        .outline
        .criteria
        .iter()
        .map(|claim| format!("{:6}  {}: {}", status(audit, claim), one_line(&claim.id, 40), one_line(&claim.text, 160)))
        .collect();
    let aside = |check: &CheckEntry| if check.required { "" } else { " (not required)" };
    lines.extend(audit.outline.checks.iter().map(|check| {
        format!("{:6}  check {}{}", check_status(audit, check), one_line(&check.name, 100), aside(check))
    }));

    let quoted = |text: &str| {
        text.lines().map(|line| format!("  | {}", line.replace(char::is_control, " "))).collect::<Vec<_>>()
    };
    for (label, result) in audit
        .outline
        .proofs
        .iter()
        .filter_map(|label| Some((label, audit.result(&label.id).filter(|result| !result.passed)?)))
    {
        lines.push(format!("\n$ {} → {}", one_line(&label.command, 200), result.why));
        lines.extend(quoted(&result.excerpt));
    }
    let open = audit.open();
    for failure in &open.failures {
        lines.push(format!("\nFailure: {}", one_line(&failure.message, 1000)));
        let is_shown = failure.proofs.iter().any(|proof| !audit.passed(proof));
        lines.extend(quoted(if is_shown { "" } else { &failure.output }));
    }
    for listed in amendments::of_report(&audit.report, &audit.approved) {
        lines.push(format!("\nAmendment: {}", one_line(&listed.headline(), 2000)));
        lines.extend(quoted(&listed.amendment.diff));
    }
    lines.extend(audit.report.new_tests.in_words().map(|words| one_line(&words, 600)));
    lines.extend(audit.report.notes.iter().map(|note| format!("Note: {}", one_line(note, 400))));
    let judged = audit.outline.criteria.iter().any(|claim| claim.judged);
    lines.push(match audit.is_ok() {
        true if judged => {
            "\nOK: the proofs pass. The judged criteria were not checked, as that takes a verifier.".into()
        }
        true => "\nOK: the proofs pass.".into(),
        false if let Some(digest) = open.digest().filter(|_| crate::delivery::is_on_pull_request()) => format!(
            "\nNOT OK until a person with write access approves the amendments. To do so, comment `/visidog approve {digest}` on the pull request, or run this again with: --accept {digest}"
        ),
        false if let Some(digest) = open.digest() => {
            format!("\nNOT OK until a person approves the amendments. To do so, run this again with: --accept {digest}")
        }
        false => "\nNOT OK".into(),
    });
    lines.join("\n") + "\n"
}
