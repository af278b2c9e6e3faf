//! The `verify` command: runs the proofs without an agent, and with `--base` the whole finish line.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::config::{self, Config, Globs};
use crate::contract::{Contract, Place};
use crate::delivery::{self, RemoteCalls};
use crate::error::{Explanation, OrUserError, UserError};
use crate::finish::{self, Demand, Failure, Finding, Need, NumberFacts, Open, Report};
use crate::goal::{self, Goal};
use crate::ids::{CommitId, FindingId, GoalId, ProofId};
use crate::process::{Host, Stop};
use crate::proof::{BareCopy, CheckEntry, DEFAULT_LIMIT, Outline, Proof, ProofResult, Prover, Site, Supplies};
use crate::workspace::{Dependency, Git, Id, Pinned, Project, Workspace, ignored, records};
use crate::{run, text};

/// The options of `verify`.
pub struct Request<'a> {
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
pub struct Audit {
    pub outline: Outline,
    pub report: Report,
    /// The findings that were approved, by `--accept` or on the pull request.
    pub approved: BTreeSet<FindingId>,
}

impl Audit {
    pub fn result(&self, proof: &ProofId) -> Option<&ProofResult> {
        self.report.results.iter().find(|result| result.id == *proof).map(AsRef::as_ref)
    }

    pub fn passed(&self, proof: &ProofId) -> bool {
        self.result(proof).is_some_and(|result| result.passed)
    }

    pub fn open(&self) -> Open<'_> {
        self.report.open(&self.approved, &[])
    }

    pub fn is_ok(&self) -> bool {
        self.open().is_clear() && self.outline.required().all(|proof| self.passed(proof))
    }
}

/// `announce` is called with the name of each command before it runs.
pub fn audit(project: &Project, request: &Request, stop: &Stop, announce: &(dyn Fn(&str) + Sync)) -> Result<Audit> {
    let base = request.base.map(|revision| Base::find(project, revision)).transpose()?;
    let mut notes = Vec::new();
    let mut goal = match &base {
        Some(base) => base.load_goal(request.goal, &mut notes)?,
        None => Goal::load(project, goal::find(project, request.goal)?)?,
    };
    notes.extend(goal.without_intake()?);
    // If no criterion says which checks matter, they all do. Otherwise a failing check would read as success.
    if goal.outline.criteria.is_empty() && base.is_none() {
        for check in &mut goal.outline.checks {
            check.required = true;
        }
    }
    if let Some(file) = request.holdout {
        add_holdout_checks(&mut goal, run::holdout_proofs(project, file)?);
    }

    let team = run::assemble(&goal.config, &Default::default())?;
    let host = run::host_for(&goal.config, &team.key_variables(), stop);
    let prover = Prover { host: &host, logs: None, deadline: None, announce };
    let workspace = goal.workspace()?;
    let mut report = match &base {
        Some(base) => judge_against_base(base, &goal, &workspace, prover, request)?,
        None => prove_in_work_tree(&goal, &workspace, prover)?,
    };
    workspace.tree.remember();

    let approved = approved_findings(project, &host, &report, request.accept, &mut notes);
    report.notes.extend(notes);
    Ok(Audit { outline: goal.outline, report, approved })
}

/// There is no agent to hide a holdout from, so its proofs are ordinary required checks.
fn add_holdout_checks(goal: &mut Goal, holdout: Vec<Proof>) {
    for proof in holdout {
        goal.outline.checks.push(CheckEntry {
            name: format!("holdout {}", proof.label.name),
            proof: proof.label.id.clone(),
            required: true,
        });
        goal.outline.proofs.push(proof.label.clone());
        goal.proofs.push(proof);
    }
}

/// The report's amendments and flags are approved all at once, if `--accept` or a comment on the pull request names
/// their digest.
fn approved_findings(
    project: &Project,
    host: &Host,
    report: &Report,
    accepted_digest: Option<&str>,
    notes: &mut Vec<String>,
) -> BTreeSet<FindingId> {
    let open = report.open(&BTreeSet::new(), &[]);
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

fn prove_in_work_tree(goal: &Goal, workspace: &Workspace, prover: Prover) -> Result<Report> {
    if let Some(setup) = &goal.config.setup
        && crate::process::is_ci()
    {
        (prover.announce)("setup");
        // The exit code is ignored: if `setup` fails, the proofs will say what is missing.
        prover.run(setup, DEFAULT_LIMIT, Site::in_work_tree(&goal.project.dir, &[]))?;
    }
    // Only a run's journal has a work list's first items, and the value that a relative bound refers to.
    let needs_journal = goal.proofs.iter().any(|proof| proof.label.items.is_some() || proof.label.metric.is_some());
    let state = if needs_journal { goal::read_journal(&goal.project, &goal.place)?.state } else { Default::default() };
    let proofs: Vec<Proof> = goal.proofs.iter().map(|proof| state.completed_proof(proof)).collect();
    let take_snapshot = || Ok(workspace.tree.snapshot_as_found()?.tree);
    let results = BareCopy::default().prove(prover, workspace, &take_snapshot, &proofs.iter().collect::<Vec<_>>())?;
    Ok(Report { results, ..Report::default() })
}

fn judge_against_base(
    base: &Base,
    goal: &Goal,
    workspace: &Workspace,
    prover: Prover,
    request: &Request,
) -> Result<Report> {
    let project = &goal.project;
    let config = &goal.config;
    let baseline = base.pin_as_baseline(workspace)?;
    let tree = workspace.tree.snapshot_as_found()?.tree;
    let copied_dependencies = if config.setup.is_some() { Vec::new() } else { workspace.tree.dependency_folders() };
    let allowed = Globs::new(&config.allowed_paths)?;
    let protected = Globs::new(&config.protect)?;
    let mut report = finish::check(&finish::Input {
        workspace,
        prover,
        baseline,
        tree,
        demands: goal.proofs.iter().map(|proof| requirement(goal, request, baseline, proof)).collect(),
        holdout: &[],
        supplies: Supplies {
            setup: config.setup.as_deref(),
            dependencies: copied_dependencies.iter().map(|dir| Dependency::note(&project.root, dir)).collect(),
            // No ignored file is copied, because nobody can tell whether it came with the change.
            ignored: Id::EMPTY,
            lent: Vec::new(),
        },
        needs_new_tests: request.needs_new_tests,
        is_final: true,
        may_edit: &Globs::new(&[request.may_edit, &goal.contract.may_edit].concat())?,
        is_off_limits: &|path| protected.matches(path) || !(allowed.is_empty() || allowed.matches(path)),
        had_conflict: false,
    })?;

    let shows_something =
        |result: &ProofResult| result.passed || result.census.as_ref().is_some_and(|tests| tests.passed > 0);
    if report.failures().next().is_none() && !report.results.iter().any(|result| shows_something(result)) {
        let message = "No check passes, nor any test in one, so nothing is shown about the change.";
        report.findings.push(Finding::Failure(Failure::new(message.into())));
    }
    report.findings.extend(changed_check_files(base, workspace).map(Finding::Failure));

    if !copied_dependencies.is_empty() {
        let dirs: Vec<String> = copied_dependencies.iter().map(|dir| project.relative(dir)).collect();
        report.notes.push(format!(
            "The packages in {} were used as they are. With `setup`, they are installed afresh.",
            text::list(&dirs, 5)
        ));
    }
    let ignored: Vec<String> = ignored::lendable(workspace).iter().map(|path| project.relative(path)).collect();
    if !ignored.is_empty() && report.results.iter().any(|result| !result.passed) {
        report.notes.push(format!(
            "The clean checkout lacks what git ignores, such as {}. \
             If a proof needs such a file, make it with `setup`, or list it under `sandbox.readable`.",
            text::list(&ignored, 3)
        ));
    }
    Ok(report)
}

fn requirement<'a>(goal: &Goal, request: &Request, baseline: Id, proof: &'a Proof) -> Demand<'a> {
    let is_required = goal.outline.required().any(|id| *id == proof.label.id);
    Demand {
        proof,
        need: if is_required { Need::MustPass } else { Need::MustRun },
        before: None,
        passes_in_work_tree: false,
        has_been_flaky: false,
        needs_new_tests: request.goal.is_some() && goal.outline.with_new_tests.contains(&proof.label.id),
        number: NumberFacts { baseline_tree: Some(baseline), ..NumberFacts::default() },
    }
}

/// Check scripts in a goal's folder are control files. No snapshot has them, so the finish line can't see them change.
fn changed_check_files(base: &Base, workspace: &Workspace) -> Option<Failure> {
    let changed = workspace.proof_files.iter().filter(|path| base.differs_in_existing_folder(path));
    let paths: Vec<String> = changed.map(|path| base.project.relative(path)).collect();
    if paths.is_empty() {
        return None;
    }
    Some(Failure::new(format!(
        "The goal's own check files differ from the base's. Restore {}.",
        text::list(&paths, 10)
    )))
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
        let tip = git.commit(revision).or_user_error(|| {
            UserError::new(
                format!("--base: `{revision}` is not a commit in this clone"),
                "fetch it, as with `git fetch origin main`",
            )
        })?;
        let fork_point = git.merge_base(&tip, "HEAD").unwrap_or_else(|| tip.clone());
        Ok(Base { project, git, tip, fork_point })
    }

    /// `path` is relative to the project.
    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.git.file_at(&self.tip, &self.project.prefix.join(path))
    }

    /// Whether a file differs between the work tree and the base, in a folder that the base has.
    /// `path` is from the root.
    fn differs_in_existing_folder(&self, path: &Path) -> bool {
        let is_in_base =
            |dir: &Path| self.git.output(&["cat-file", "-e", &format!("{}:{}", self.tip, dir.display())]).is_ok();
        let differs = self.git.file_at(&self.tip, path) != std::fs::read(self.git.root.join(path)).ok();
        differs && path.parent().is_some_and(is_in_base)
    }

    /// The base's config, or the work tree's if the base has none.
    fn load_config(&self) -> Result<Config> {
        let [own, goal_mode, _models] = config::FILES.map(Path::new);
        for path in [own, goal_mode] {
            if let Some(bytes) = self.read(path) {
                return Config::parse(&bytes, path);
            }
        }
        Config::load(&self.project.dir)
    }

    fn load_goal(&self, named_goal: Option<&str>, notes: &mut Vec<String>) -> Result<Goal> {
        let project = self.project;
        let config = self.load_config()?;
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
            notes.push("No goal was named, so only the config's checks were used.".into());
            let location = goal::place_of(project, &GoalId::new("none"));
            let contract = Contract::parse(b"# Checks\n", &location.contract)?;
            return Goal::new(project, location, config, contract);
        };
        let committed = self.read(&location.contract);
        let mut contract = match &committed {
            Some(bytes) => Contract::parse(bytes, &location.contract)?,
            None => Contract::read(&project.dir, &location.contract)?,
        };
        // A change that brings its own contract must not be able to grant itself exemptions.
        if committed.is_none() || named_goal.is_none() {
            contract.may_edit.clear();
        }
        Goal::new(project, location, config, contract)
    }

    /// Finds the named goal, or else the only one. The base's goals come first, so that a change can't swap its goal
    /// for an easier one.
    fn find_goal(&self, id_or_path: Option<&str>) -> Result<Option<Place>> {
        let mut goals = self.committed_goals()?;
        if let Some(id_or_path) = id_or_path {
            let committed =
                goals.into_iter().find(|goal| goal.id == id_or_path || goal.contract.starts_with(id_or_path));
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

    fn committed_goals(&self) -> Result<Vec<Place>> {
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
        for record in records(&listing) {
            if let Ok(path) = std::str::from_utf8(record)
                && let Ok(path) = Path::new(path).strip_prefix(prefix)
                && path.ends_with("GOAL.md")
            {
                goals.push(goal::at_path(self.project, path.to_owned()));
            }
        }
        Ok(goals)
    }

    /// Takes a snapshot of the fork point, and pins it. Later snapshots of the work tree then include whatever the
    /// change has committed, even if an ignore rule covers it.
    fn pin_as_baseline(&self, workspace: &Workspace) -> Result<Id> {
        let work_tree = workspace.tree.snapshot_as_found()?;
        let baseline = workspace.as_in_commit(work_tree.tree, &self.fork_point, &|_| true)?;
        let baseline = workspace.store.without_empty_folders(baseline, Id::EMPTY)?;
        workspace.tree.pin(Some(Pinned { tree: baseline, ..work_tree }));
        Ok(baseline)
    }
}
