//! The `verify` command: runs the proofs without an agent, and with `--base` the whole finish line.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::config::{self, Config, Globs};
use crate::contract::{Contract, GoalLocation};
use crate::delivery::{self, RemoteCalls};
use crate::error::{Explanation, OrUserError, UserError};
use crate::finish::{self, Failure, Finding, FinishReport, MetricHistory, OpenFindings, ProofRequirement, Strictness};
use crate::goal::{self, Goal};
use crate::ids::{CommitId, FindingId, GoalId, ProofId};
use crate::process::{Host, StopSignal};
use crate::proof::{
    CheckoutInputs, DEFAULT_TIME_LIMIT, FilteredCopy, Proof, ProofLocation, ProofResult, Prover, ResolvedCheck,
    ResolvedGoal,
};
use crate::workspace::{
    BaselineRules, DependencyFingerprint, Git, ObjectId, Project, Workspace, ignored, nul_separated,
};
use crate::{run, text};

/// The options of `verify`.
pub struct VerifyRequest<'a> {
    /// A goal's id or path.
    pub goal: Option<&'a str>,
    /// The git revision to compare the work tree with.
    pub base: Option<&'a str>,
    pub may_edit: &'a [String],
    pub holdout: Option<&'a Path>,
    /// The digest of the amendments that the user has approved.
    pub accept: Option<&'a str>,
    pub needs_new_tests: bool,
}

/// What `verify` found.
pub struct Verification {
    pub resolved: ResolvedGoal,
    pub report: FinishReport,
    /// The findings that were approved, by `--accept` or on the pull request.
    pub approved: BTreeSet<FindingId>,
}

impl Verification {
    pub fn result(&self, proof: &ProofId) -> Option<&ProofResult> {
        self.report.results.iter().find(|result| result.id == *proof).map(AsRef::as_ref)
    }

    pub fn passed(&self, proof: &ProofId) -> bool {
        self.result(proof).is_some_and(|result| result.passed)
    }

    pub fn open_findings(&self) -> OpenFindings<'_> {
        self.report.open_findings(&self.approved, &[])
    }

    pub fn is_ok(&self) -> bool {
        self.open_findings().is_clear() && self.resolved.required_proofs().all(|proof| self.passed(proof))
    }
}

/// `announce` is called with the name of each command before it runs.
pub fn verify(
    project: &Project,
    request: &VerifyRequest,
    stop: &StopSignal,
    announce: &(dyn Fn(&str) + Sync),
) -> Result<Verification> {
    let base = request.base.map(|revision| Base::find(project, revision)).transpose()?;
    let mut notes = Vec::new();
    let mut goal = match &base {
        Some(base) => base.load_goal(request.goal, &mut notes)?,
        None => Goal::load(project, goal::find(project, request.goal)?)?,
    };
    notes.extend(goal.validate_without_intake()?);
    // If no criterion says which checks matter, they all do. Otherwise a failing check would read as success.
    if goal.resolved.criteria.is_empty() && base.is_none() {
        for check in &mut goal.resolved.checks {
            check.required = true;
        }
    }
    if let Some(file) = request.holdout {
        add_holdout_checks(&mut goal, run::holdout_proofs(project, file)?);
    }

    let team = run::assemble_team(&goal.config, &Default::default())?;
    let host = run::host_for(&goal.config, &team.key_variables(), stop);
    let prover = Prover { host: &host, logs: None, deadline: None, announce };
    let workspace = goal.open_workspace()?;
    let mut report = match &base {
        Some(base) => judge_against_base(base, &goal, &workspace, prover, request)?,
        None => prove_in_work_tree(&goal, &workspace, prover)?,
    };
    workspace.tree.save_cache();

    let approved = approved_findings(project, &host, &report, request.accept, &mut notes);
    report.notes.extend(notes);
    Ok(Verification { resolved: goal.resolved, report, approved })
}

/// There is no agent to hide a holdout from, so its proofs are ordinary required checks.
fn add_holdout_checks(goal: &mut Goal, holdout: Vec<Proof>) {
    for proof in holdout {
        goal.resolved.checks.push(ResolvedCheck {
            name: format!("holdout {}", proof.info.name),
            proof: proof.info.id.clone(),
            required: true,
        });
        goal.resolved.proofs.push(proof.info.clone());
        goal.proofs.push(proof);
    }
}

/// The report's amendments and flags are approved all at once, if `--accept` or a comment on the pull request names
/// their digest.
fn approved_findings(
    project: &Project,
    host: &Host,
    report: &FinishReport,
    accepted_digest: Option<&str>,
    notes: &mut Vec<String>,
) -> BTreeSet<FindingId> {
    let open = report.open_findings(&BTreeSet::new(), &[]);
    let Some(digest) = open.digest() else { return BTreeSet::new() };
    if let Some(accepted) = accepted_digest {
        if accepted.trim() == digest {
            return open.ids();
        }
        notes.push("The digest given to --accept is not that of these amendments.".into());
    }
    match delivery::approver_of(project.git.as_ref(), &RemoteCalls::new(host.clone()), &digest) {
        Ok(Some(login)) => {
            notes.push(format!("{login} has approved the amendments on the pull request."));
            return open.ids();
        }
        Ok(None) => {}
        Err(error) => notes.push(format!(
            "Approvals on the pull request could not be read, which takes a GITHUB_TOKEN with \
             `pull-requests: read`: {}",
            Explanation::of(&error)
        )),
    }
    BTreeSet::new()
}

fn prove_in_work_tree(goal: &Goal, workspace: &Workspace, prover: Prover) -> Result<FinishReport> {
    if let Some(setup) = &goal.config.setup
        && crate::process::is_ci()
    {
        (prover.announce)("setup");
        // The exit code is ignored: if `setup` fails, the proofs will say what is missing.
        prover.run(setup, DEFAULT_TIME_LIMIT, ProofLocation::in_work_tree(&goal.project.dir, &[]))?;
    }
    // Only a run's journal has a work list's first items, and the value that a relative bound refers to.
    let needs_journal =
        goal.proofs.iter().any(|proof| proof.info.list_command.is_some() || proof.info.metric.is_some());
    let state =
        if needs_journal { goal::read_journal(&goal.project, &goal.location)?.state } else { Default::default() };
    let proofs: Vec<Proof> = goal.proofs.iter().map(|proof| state.ready_to_run(proof)).collect();
    let take_snapshot = || Ok(workspace.tree.snapshot_baseline()?.tree);
    let results =
        FilteredCopy::default().prove(prover, workspace, &take_snapshot, &proofs.iter().collect::<Vec<_>>())?;
    Ok(FinishReport { results, ..FinishReport::default() })
}

fn judge_against_base(
    base: &Base,
    goal: &Goal,
    workspace: &Workspace,
    prover: Prover,
    request: &VerifyRequest,
) -> Result<FinishReport> {
    let project = &goal.project;
    let config = &goal.config;
    let baseline = base.pin_as_baseline(workspace)?;
    let tree = workspace.tree.snapshot_baseline()?.tree;
    let copied_dependencies = if config.setup.is_some() { Vec::new() } else { workspace.tree.dependency_folders() };
    let allowed = Globs::new(&config.allowed_paths)?;
    let protected = Globs::new(&config.protect)?;
    let mut report = finish::check(&finish::Input {
        workspace,
        prover,
        baseline,
        tree,
        requirements: goal.proofs.iter().map(|proof| requirement(goal, request, baseline, proof)).collect(),
        holdout: &[],
        checkout_inputs: CheckoutInputs {
            setup: config.setup.as_deref(),
            dependencies: copied_dependencies
                .iter()
                .map(|dir| DependencyFingerprint::take(&project.root, dir))
                .collect(),
            // No ignored file is copied, because nobody can tell whether it came with the change.
            ignored: ObjectId::EMPTY,
            copied: Vec::new(),
        },
        needs_new_tests: request.needs_new_tests,
        is_final: true,
        may_edit: &Globs::new(&[request.may_edit, &goal.contract.may_edit].concat())?,
        is_off_limits: &|path| protected.matches(path) || !(allowed.is_empty() || allowed.matches(path)),
        had_conflict: false,
    })?;

    let shows_something =
        |result: &ProofResult| result.passed || result.test_results.as_ref().is_some_and(|tests| tests.passed > 0);
    if report.failures().next().is_none() && !report.results.iter().any(|result| shows_something(result)) {
        let message = "No check passes, nor any test in one, so nothing is shown about the change.";
        report.findings.push(Finding::Failure(Failure::new(message.into())));
    }
    report.findings.extend(changed_check_files(base, workspace)?.map(Finding::Failure));

    if !copied_dependencies.is_empty() {
        let dirs: Vec<String> = copied_dependencies.iter().map(|dir| project.display_path(dir)).collect();
        report.notes.push(format!(
            "The packages in {} were used as they are. With `setup`, they are installed again.",
            text::list(&dirs, 5)
        ));
    }
    let ignored: Vec<String> = ignored::copyable(workspace).iter().map(|path| project.display_path(path)).collect();
    if !ignored.is_empty() && report.results.iter().any(|result| !result.passed) {
        report.notes.push(format!(
            "The clean checkout lacks what git ignores, such as {}. \
             If a proof needs such a file, make it with `setup`, or list it under `sandbox.readable`.",
            text::list(&ignored, 3)
        ));
    }
    Ok(report)
}

fn requirement<'a>(goal: &Goal, request: &VerifyRequest, baseline: ObjectId, proof: &'a Proof) -> ProofRequirement<'a> {
    let is_required = goal.resolved.required_proofs().any(|id| *id == proof.info.id);
    ProofRequirement {
        proof,
        strictness: if is_required { Strictness::MustPass } else { Strictness::MustRun },
        baseline_result: None,
        passes_in_work_tree: false,
        has_been_flaky: false,
        needs_new_tests: request.goal.is_some() && goal.resolved.with_new_tests.contains(&proof.info.id),
        metric_history: MetricHistory { baseline_tree: Some(baseline), ..MetricHistory::default() },
    }
}

/// Check scripts in a goal's folder are control files. No snapshot has them, so the finish line can't see them change.
fn changed_check_files(base: &Base, workspace: &Workspace) -> Result<Option<Failure>> {
    let mut paths = Vec::new();
    for path in &workspace.proof_files {
        if base.differs_in_existing_folder(path)? {
            paths.push(base.project.display_path(path));
        }
    }
    if paths.is_empty() {
        return Ok(None);
    }
    let message = format!("The goal's own check files differ from the base's. Restore {}.", text::list(&paths, 10));
    Ok(Some(Failure::new(message)))
}

/// The revision that `--base` names.
struct Base<'a> {
    project: &'a Project,
    git: &'a Git,
    /// The contract and the config are read from this commit.
    tip: CommitId,
    /// This commit is the baseline, so that tests which the base has gained since then don't count as removed.
    fork_point: CommitId,
}

impl<'a> Base<'a> {
    fn find(project: &'a Project, revision: &str) -> Result<Self> {
        let git = project.git.as_ref().or_user_error(|| {
            UserError::new("--base needs a git repository, and this folder is in none", "leave out --base")
        })?;
        git.check_usable()?;
        let tip = git.resolve_commit(revision)?.or_user_error(|| {
            UserError::new(
                format!("--base: `{revision}` is not a commit in this clone"),
                "fetch it, as with `git fetch origin main`",
            )
        })?;
        let fork_point = match git.resolve_commit("HEAD")? {
            Some(head) => git.merge_base(&tip, &head)?,
            None => None,
        };
        let fork_point = fork_point.unwrap_or_else(|| tip.clone());
        Ok(Base { project, git, tip, fork_point })
    }

    /// `path` is relative to the project.
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.git.file_at(&self.tip, &self.project.prefix.join(path))
    }

    /// Whether a file differs between the work tree and the base, in a folder that the base has.
    /// `path` is from the root.
    fn differs_in_existing_folder(&self, path: &Path) -> Result<bool> {
        let is_in_base =
            |dir: &Path| self.git.output(&["cat-file", "-e", &format!("{}:{}", self.tip, dir.display())]).is_ok();
        let differs = self.git.file_at(&self.tip, path)? != std::fs::read(self.git.root.join(path)).ok();
        Ok(differs && path.parent().is_some_and(is_in_base))
    }

    /// The base's config, or the work tree's if the base has none.
    fn load_config(&self, notes: &mut Vec<String>) -> Result<Config> {
        let [own, goal_mode, _models] = config::FILES.map(Path::new);
        for path in [own, goal_mode] {
            if let Some(bytes) = self.read(path)? {
                return Config::parse(&bytes, path);
            }
        }
        let config = Config::load(&self.project.dir)?;
        if !config.checks.is_empty() {
            notes.push(format!("The base has no {}, so the change has chosen its own checks. Read them, and commit the file to the base.", config::CONFIG_FILE));
        }
        Ok(config)
    }

    fn load_goal(&self, named_goal: Option<&str>, notes: &mut Vec<String>) -> Result<Goal> {
        let project = self.project;
        let config = self.load_config(notes)?;
        // One goal's exemptions and unfinished criteria must not apply to every pull request. So a goal is used only if
        // it is named, or if there are no checks to use instead.
        let uses_goal = named_goal.is_some() || config.checks.is_empty();
        let location = if uses_goal { self.find_goal(named_goal.or(config.active_goal.as_deref()))? } else { None };
        let Some(location) = location else {
            ensure!(
                !config.checks.is_empty(),
                UserError::new(
                    "there is no single goal and no configured check to verify",
                    "name a goal, or add checks with `visidog init`"
                )
            );
            notes.push("Only the config's checks were used. To check a goal's criteria too, name the goal.".into());
            let location = goal::location_of(project, &GoalId::new("none"));
            let contract = Contract::parse(b"# Checks\n", &location.contract_path)?;
            return Goal::new(project, location, config, contract);
        };
        let committed = self.read(&location.contract_path)?;
        let mut contract = match &committed {
            Some(bytes) => Contract::parse(bytes, &location.contract_path)?,
            None => Contract::read(&project.dir, &location.contract_path)?,
        };
        // A change that brings its own contract must not be able to grant itself exemptions.
        if committed.is_none() || named_goal.is_none() {
            contract.may_edit.clear();
        }
        Goal::new(project, location, config, contract)
    }

    /// Finds the named goal, or else the only one. The base's goals come first, so that a change can't swap its goal
    /// for an easier one.
    fn find_goal(&self, id_or_path: Option<&str>) -> Result<Option<GoalLocation>> {
        let mut goals = self.committed_goals()?;
        if let Some(id_or_path) = id_or_path {
            let committed =
                goals.into_iter().find(|goal| goal.id == id_or_path || goal.contract_path.starts_with(id_or_path));
            return match committed {
                Some(goal) => Ok(Some(goal)),
                None => goal::find(self.project, Some(id_or_path)).map(Some),
            };
        }
        if goals.is_empty() {
            goals = goal::all(self.project);
        }
        Ok(if goals.len() == 1 { goals.pop() } else { None })
    }

    fn committed_goals(&self) -> Result<Vec<GoalLocation>> {
        let prefix = &self.project.prefix;
        let listing = self.git.output(&[
            "ls-tree",
            "-r",
            "-z",
            "--name-only",
            &self.tip,
            "--",
            &prefix.join("goals").to_string_lossy(),
            &prefix.join("GOAL.md").to_string_lossy(),
        ])?;
        let mut goals = Vec::new();
        for record in nul_separated(&listing) {
            if let Ok(path) = std::str::from_utf8(record)
                && let Ok(path) = Path::new(path).strip_prefix(prefix)
                && path.ends_with("GOAL.md")
            {
                goals.push(goal::location_of_contract(self.project, path.to_owned()));
            }
        }
        Ok(goals)
    }

    /// Takes a snapshot of the fork point, and pins it. Later snapshots of the work tree then include whatever the
    /// change has committed, even if an ignore rule covers it.
    fn pin_as_baseline(&self, workspace: &Workspace) -> Result<ObjectId> {
        let work_tree = workspace.tree.snapshot_baseline()?;
        let baseline = workspace.with_paths_from_commit(work_tree.tree, &self.fork_point, &|_| true)?;
        let baseline = workspace.store.without_empty_folders(baseline, ObjectId::EMPTY)?;
        workspace.tree.set_baseline(Some(BaselineRules { tree: baseline, ..work_tree }));
        Ok(baseline)
    }
}
