//! `verify`: runs the proofs with no agent, and with `--base` the finish line too.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::context::{CommandContext, GoalArg};
use super::error::SUCCESS;
use crate::delivery::is_on_pull_request;
use crate::ids::ProofId;
use crate::process::{self, StopReason, StopSignal};
use crate::proof::{Interrupted, ResolvedCheck, ResolvedCriterion};
use crate::report::Progress;
use crate::report::amendments::{self, ListedAmendment};
use crate::text::one_line;
use crate::verify::{self, Verification};

const NOT_OK: u8 = 1;

#[derive(Args)]
pub struct VerifyArgs {
    #[command(flatten)]
    goal_arg: GoalArg,
    /// Also run the proofs with the tests, check settings, contract and config of this commit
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
    /// Also run the checks in this file, and show their output
    #[arg(long, value_name = "FILE")]
    holdout: Option<PathBuf>,
}

impl VerifyArgs {
    pub fn execute(&self, context: &CommandContext) -> Result<u8> {
        let stop = StopSignal::on_signals()?;
        let progress = Progress::default();
        if is_on_pull_request() {
            // The proofs run the pull request's code, which must not see the token that approvals are read with.
            process::hide_environment();
        }
        let request = verify::VerifyRequest {
            goal: self.goal_arg.goal.as_deref(),
            base: self.base.as_deref(),
            may_edit: &self.may_edit,
            holdout: self.holdout.as_deref(),
            accept: self.accept.as_deref(),
            needs_new_tests: self.require_new_tests,
        };
        let announce = |name: &str| progress.say(&format!("Running {name}"));
        let verification = match verify::verify(&context.project, &request, &stop, &announce) {
            Err(error) if error.is::<Interrupted>() => return Ok(interrupted_exit_code(&stop)),
            verification => verification?,
        };
        context.format.show(|| to_json(&verification), || to_text(&verification));
        Ok(if verification.is_ok() { SUCCESS } else { NOT_OK })
    }
}

fn interrupted_exit_code(stop: &StopSignal) -> u8 {
    if stop.reason() == Some(StopReason::Signal(signal_hook::consts::SIGINT)) { 130 } else { 143 }
}

fn criterion_status(verification: &Verification, criterion: &ResolvedCriterion) -> &'static str {
    if !criterion.proofs.iter().all(|proof| verification.passed(proof)) {
        "fail"
    } else if criterion.is_judged {
        "judged"
    } else {
        "pass"
    }
}

fn check_status(verification: &Verification, check: &ResolvedCheck) -> &'static str {
    if verification.passed(&check.proof) { "pass" } else { "fail" }
}

fn to_json(verification: &Verification) -> Value {
    let criteria = verification.resolved.criteria.iter().map(|criterion| {
        json!({
            "id": criterion.id,
            "text": criterion.text,
            "status": criterion_status(verification, criterion),
            "proofs": criterion.proofs.iter().filter_map(|proof| proof_json(verification, proof)).collect::<Value>(),
        })
    });
    let open = verification.open_findings();
    let amendments = amendments::of_report(&verification.report, &verification.approved);
    let mut violations: Vec<String> = open.failures.iter().map(|failure| failure.describe()).collect();
    violations.extend(amendments.iter().filter(|listed| !listed.is_approved).map(ListedAmendment::describe));
    json!({
        "ok": verification.is_ok(),
        "criteria": criteria.collect::<Value>(),
        "checks": verification.resolved.checks.iter().map(|check| check_json(verification, check)).collect::<Value>(),
        "violations": violations,
        "amendments": amendments.iter().map(ListedAmendment::to_json).collect::<Vec<_>>(),
        "digest": open.digest(),
        "new_tests": verification.report.new_tests.json(),
        "notes": verification.report.notes,
    })
}

fn proof_json(verification: &Verification, proof: &ProofId) -> Option<Value> {
    let info = verification.resolved.proof(proof)?;
    let result = verification.result(proof)?;
    Some(json!({
        "command": info.command,
        "expected": info.expected,
        "passed": result.passed,
        "exit_code": result.exit,
        "why": result.why,
        "output": result.excerpt,
        "census": result.test_results,
        "duration_ms": result.ms,
    }))
}

/// A check has one proof, whose keys follow its own.
fn check_json(verification: &Verification, check: &ResolvedCheck) -> Value {
    let mut json = json!({"name": check.name, "status": check_status(verification, check), "required": check.required});
    if let Some(Value::Object(proof)) = proof_json(verification, &check.proof) {
        for (key, value) in proof {
            json[key] = value;
        }
    }
    json
}

fn to_text(verification: &Verification) -> String {
    let mut lines = Vec::new();
    for criterion in &verification.resolved.criteria {
        let status = criterion_status(verification, criterion);
        lines.push(format!("{status:6}  {}: {}", one_line(&criterion.id, 40), one_line(&criterion.text, 160)));
    }
    for check in &verification.resolved.checks {
        let note = if check.required { "" } else { " (not required)" };
        lines.push(format!("{:6}  check {}{note}", check_status(verification, check), one_line(&check.name, 100)));
    }
    for info in &verification.resolved.proofs {
        if let Some(result) = verification.result(&info.id)
            && !result.passed
        {
            lines.push(format!("\n$ {} → {}", one_line(&info.command, 200), result.why));
            lines.extend(quoted(&result.excerpt));
        }
    }
    for failure in &verification.open_findings().failures {
        lines.push(format!("\nFailure: {}", one_line(&failure.message, 1000)));
        let is_output_shown_above = failure.proofs.iter().any(|proof| !verification.passed(proof));
        if !is_output_shown_above {
            lines.extend(quoted(&failure.output));
        }
    }
    for listed in amendments::of_report(&verification.report, &verification.approved) {
        lines.push(format!("\nAmendment: {}", one_line(&listed.describe(), 2000)));
        lines.extend(quoted(&listed.amendment.diff));
    }
    if let Some(new_tests) = verification.report.new_tests.describe() {
        lines.push(one_line(&new_tests, 600));
    }
    for note in &verification.report.notes {
        lines.push(format!("Note: {}", one_line(note, 400)));
    }
    lines.push(format!("\n{}", conclusion(verification)));
    lines.join("\n") + "\n"
}

fn quoted(output: &str) -> impl Iterator<Item = String> {
    output.lines().map(|line| format!("  | {}", line.replace(char::is_control, " ")))
}

fn conclusion(verification: &Verification) -> String {
    if verification.is_ok() {
        return if verification.resolved.criteria.iter().any(|criterion| criterion.is_judged) {
            "OK: the proofs pass. The judged criteria were not checked, as that takes a verifier.".into()
        } else {
            "OK: the proofs pass.".into()
        };
    }
    match verification.open_findings().digest() {
        Some(digest) if is_on_pull_request() => format!(
            "NOT OK until a person with write access approves the amendments. To do so, comment \
             `/visidog approve {digest}` on the pull request, or run this again with: --accept {digest}"
        ),
        Some(digest) => {
            format!("NOT OK until a person approves the amendments. To do so, run this again with: --accept {digest}")
        }
        None => "NOT OK".into(),
    }
}
