//! The stored form of the other modules' types that events contain. Change it only by adding fields with defaults.
//!
//! Each `Stored…` type mirrors a real one, and the compiler checks that their fields match. So a field that is
//! renamed in another module must be renamed here too, with a `#[serde(rename)]` that keeps its stored name.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::agent::{self, FailureKind, Usage};
use crate::contract::{Metric, Phase, PhaseStatus, Step, StepAuthor, StepState};
use crate::finish::{Amendment, Failure, Finding, FinishReport, Flag, Measurement, NewTests, OnOldCode, content_hash};
use crate::ids::{CriterionId, FindingId, ProofId};
use crate::proof::noise::Change;
use crate::proof::results::{TestOutcome, TestResults};
use crate::proof::{
    ItemFailure, ItemResults, MetricReading, ProofInfo, ProofResult, ResolvedCheck, ResolvedCriterion, ResolvedGoal,
};
use crate::workspace::{BaselineRules, DependencyFingerprint, ObjectId};

/// Implements `Serialize` and `Deserialize` for each real type through its mirror.
macro_rules! stored_as {
    ($($real:ty => $stored:ident,)*) => {$(
        impl Serialize for $real {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $stored::serialize(self, serializer)
            }
        }

        impl<'de> Deserialize<'de> for $real {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $stored::deserialize(deserializer)
            }
        }
    )*};
}

stored_as! {
    ResolvedGoal => StoredResolvedGoal,
    ProofInfo => StoredProofInfo,
    Metric => StoredMetric,
    MetricReading => StoredMetricReading,
    Measurement => StoredMeasurement,
    Change => StoredChange,
    ItemResults => StoredItemResults,
    ItemFailure => StoredItemFailure,
    ResolvedCriterion => StoredResolvedCriterion,
    ResolvedCheck => StoredResolvedCheck,
    ProofResult => StoredProofResult,
    TestResults => StoredTestResults,
    Finding => StoredFinding,
    Failure => StoredFailure,
    Amendment => StoredAmendment,
    OnOldCode => StoredOnOldCode,
    Flag => StoredFlag,
    NewTests => StoredNewTests,
    Phase => StoredPhase,
    PhaseStatus => StoredPhaseStatus,
    Step => StoredStep,
    StepState => StoredStepState,
    StepAuthor => StoredAuthor,
    Usage => StoredUsage,
    agent::Failure => StoredTurnFailure,
    FailureKind => StoredFailureKind,
    DependencyFingerprint => StoredDependency,
    BaselineRules => StoredBaselineRules,
    FinishReport => StoredReport,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ResolvedGoal", default = "ResolvedGoal::default")]
struct StoredResolvedGoal {
    title: String,
    contract: PathBuf,
    #[serde(rename = "sealed")]
    control_files: Vec<PathBuf>,
    fingerprint: String,
    criteria: Vec<ResolvedCriterion>,
    checks: Vec<ResolvedCheck>,
    proofs: Vec<ProofInfo>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    with_new_tests: Vec<ProofId>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    needs_intake: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ProofInfo")]
struct StoredProofInfo {
    id: ProofId,
    name: String,
    command: String,
    expected: String,
    is_check: bool,
    fix: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    metric: Option<Metric>,
    #[serde(rename = "items", default, skip_serializing_if = "Option::is_none")]
    list_command: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Metric", rename_all = "snake_case")]
enum StoredMetric {
    AtMost(f64),
    AtLeast(f64),
    Between(f64, f64),
    Relative(f64),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "MetricReading")]
struct StoredMetricReading {
    value: f64,
    #[serde(rename = "is_sound")]
    is_valid: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Measurement")]
struct StoredMeasurement {
    proof: ProofId,
    value: Option<f64>,
    is_met: bool,
    is_noisy: bool,
    change: Option<Change>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Change", rename_all = "snake_case")]
enum StoredChange {
    Better,
    Same,
    Worse,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ItemResults")]
struct StoredItemResults {
    new: Vec<String>,
    are_paths: bool,
    passed: Vec<String>,
    failed: Vec<ItemFailure>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ItemFailure")]
struct StoredItemFailure {
    item: String,
    exit: Option<i32>,
    why: String,
    output: String,
    #[serde(skip)]
    has_failed_tests: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ResolvedCriterion")]
struct StoredResolvedCriterion {
    id: CriterionId,
    text: String,
    #[serde(rename = "judged")]
    is_judged: bool,
    proofs: Vec<ProofId>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ResolvedCheck")]
struct StoredResolvedCheck {
    name: String,
    proof: ProofId,
    required: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ProofResult", default = "ProofResult::default")]
struct StoredProofResult {
    id: ProofId,
    passed: bool,
    exit: Option<i32>,
    ms: u64,
    #[serde(skip_serializing_if = "String::is_empty")]
    why: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    excerpt: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    signature: String,
    #[serde(rename = "census", skip_serializing_if = "Option::is_none")]
    test_results: Option<TestResults>,
    #[serde(rename = "missing", skip_serializing_if = "Option::is_none")]
    missing_program: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gap: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    number: Option<MetricReading>,
    #[serde(skip)]
    items: Option<Arc<ItemResults>>,
    #[serde(rename = "denial", skip_serializing_if = "Option::is_none")]
    sandbox_denial: Option<String>,
    #[serde(skip)]
    is_setup_failure: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    log: String,
    #[serde(skip)]
    output: Option<Arc<str>>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TestResults", default = "TestResults::default")]
struct StoredTestResults {
    runner: String,
    passed: u32,
    failed: u32,
    skipped: u32,
    #[serde(rename = "partial")]
    is_partial: bool,
    #[serde(rename = "unloaded", skip_serializing_if = "is_zero")]
    non_test_failures: u32,
    #[serde(skip_serializing_if = "is_zero")]
    abandoned: u32,
    #[serde(skip)]
    tests: BTreeMap<String, TestOutcome>,
    #[serde(skip)]
    unloaded_files: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Finding", tag = "class", rename_all = "snake_case")]
enum StoredFinding {
    Failure(Failure),
    Amendment(Amendment),
    Flag(Flag),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Failure", default = "Failure::default")]
struct StoredFailure {
    id: FindingId,
    proofs: Vec<ProofId>,
    message: String,
    output: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Amendment", default = "Amendment::default")]
struct StoredAmendment {
    id: FindingId,
    subject: String,
    reason: String,
    diff: String,
    old_code: Option<OnOldCode>,
    is_allowed: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "OnOldCode", rename_all = "snake_case")]
enum StoredOnOldCode {
    Fails,
    Passes,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Flag", default = "Flag::default")]
struct StoredFlag {
    id: FindingId,
    label: String,
    path: String,
    line: usize,
    text: String,
    reason: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "NewTests", default = "NewTests::default")]
struct StoredNewTests {
    added: usize,
    fail_before: usize,
    fail_to_load: usize,
    names: Vec<String>,
    proofs: Vec<ProofId>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Phase")]
struct StoredPhase {
    number: u32,
    name: String,
    criteria: Vec<CriterionId>,
    #[serde(rename = "after")]
    depends_on: Vec<u32>,
    status: PhaseStatus,
    steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "PhaseStatus", rename_all = "lowercase")]
enum StoredPhaseStatus {
    Pending,
    Planned,
    Complete,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Step")]
struct StoredStep {
    text: String,
    state: StepState,
    #[serde(rename = "by")]
    author: StepAuthor,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "StepState", rename_all = "lowercase")]
enum StoredStepState {
    Pending,
    Done,
    Dropped(String),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "StepAuthor", rename_all = "lowercase")]
enum StoredAuthor {
    #[serde(rename = "human")]
    User,
    Planner,
    Runner,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Usage", default = "Usage::default")]
struct StoredUsage {
    input: u64,
    cached: u64,
    cache_write: u64,
    output: u64,
    cost_usd: Option<f64>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "agent::Failure")]
struct StoredTurnFailure {
    kind: FailureKind,
    message: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "FailureKind", rename_all = "snake_case")]
enum StoredFailureKind {
    Unusable,
    Overloaded,
    Silent,
    RateLimited(Option<jiff::Timestamp>),
    ContextOverflow,
    ConversationLost,
    TimedOut,
    OverBudget,
    Stopped,
    Failed,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "DependencyFingerprint")]
struct StoredDependency {
    path: String,
    stamps: String,
    contents: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    noted: Option<jiff::Timestamp>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "BaselineRules")]
struct StoredBaselineRules {
    tree: ObjectId,
    excludes: ObjectId,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

#[derive(Serialize)]
#[serde(remote = "FinishReport")]
struct StoredReport {
    tree: ObjectId,
    baseline: ObjectId,
    ms: u64,
    results: Vec<Arc<ProofResult>>,
    findings: Vec<Finding>,
    flaky: Vec<ProofId>,
    notes: Vec<String>,
    new_tests: NewTests,
    #[serde(rename = "lent")]
    copied_files: Vec<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    numbers: Vec<Measurement>,
}

impl StoredReport {
    fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<FinishReport, D::Error> {
        ReportOfAnyVersion::deserialize(deserializer).map(FinishReport::from)
    }
}

/// A report in either stored form. The older form has the last three fields in place of `findings`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ReportOfAnyVersion {
    tree: ObjectId,
    baseline: ObjectId,
    ms: u64,
    results: Vec<Arc<ProofResult>>,
    findings: Vec<Finding>,
    flaky: Vec<ProofId>,
    notes: Vec<String>,
    new_tests: NewTests,
    #[serde(rename = "lent")]
    copied_files: Vec<PathBuf>,
    numbers: Vec<Measurement>,
    /// Each failure as a message, and then its output on the following lines.
    broken: Vec<String>,
    failed: Vec<ProofId>,
    suppressions: Vec<Flag>,
}

impl From<ReportOfAnyVersion> for FinishReport {
    fn from(stored: ReportOfAnyVersion) -> FinishReport {
        let mut findings = stored.findings;
        for failure in &stored.broken {
            let (message, output) = failure.split_once('\n').unwrap_or((failure, ""));
            findings.push(Finding::Failure(Failure {
                proofs: stored.failed.clone(),
                output: output.into(),
                ..Failure::new(message.into())
            }));
        }
        for suppression in stored.suppressions {
            findings.push(Finding::Flag(Flag {
                id: FindingId::new(content_hash([&suppression.path, &suppression.text])),
                label: suppression.id.to_string(),
                reason: "silences a tool".into(),
                ..suppression
            }));
        }
        FinishReport {
            tree: stored.tree,
            baseline: stored.baseline,
            ms: stored.ms,
            results: stored.results,
            findings,
            flaky: stored.flaky,
            notes: stored.notes,
            new_tests: stored.new_tests,
            copied_files: stored.copied_files,
            numbers: stored.numbers,
        }
    }
}
