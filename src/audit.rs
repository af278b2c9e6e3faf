//! What `verify` does: the proofs with no agent, and against a commit the whole finish line.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::config::{self, Config, Globs};
use crate::contract::{Contract, Place};
use crate::delivery::{self, RemoteCalls};
use crate::error::{OrUserError, UserError};
use crate::finish::{self, Demand, Failure, Finding, Need, NumberFacts, Open, Report};
use crate::goal::{self, Goal};
use crate::ids::{CommitId, FindingId, GoalId, ProofId};
use crate::process::Stop;
use crate::proof::{BareCopy, CheckEntry, DEFAULT_LIMIT, Outline, ProofResult, Prover, Site, Supplies};
use crate::workspace::{Dependency, Git, Id, Pinned, Project, Workspace, ignored, records};
use crate::{run, text};

pub struct Request<'a> {
    pub goal: Option<&'a str>,
    pub base: Option<&'a str>,
    pub may_edit: &'a [String],
    pub holdout: Option<&'a Path>,
    /// The digest of the amendments that a person has approved.
    pub accept: Option<&'a str>,
    pub needs_new_tests: bool,
}

pub struct Audit {
    pub outline: Outline,
    pub report: Report,
    /// The ids that the accepted digest stands for.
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

pub fn audit(project: &Project, request: &Request, stop: &Stop, announce: &(dyn Fn(&str) + Sync)) -> Result<Audit> {
    let base = request.base.map(|revision| Base::find(project, revision)).transpose()?;
    let mut notes = Vec::new();
    let mut goal = match &base {
        Some(base) => base.goal(request.goal, &mut notes)?,
        None => Goal::load(project, goal::find(project, request.goal)?)?,
    };
    notes.extend(goal.without_intake()?);
    // With no criteria to pick among the checks, a failing one must not read as success.
    if goal.outline.criteria.is_empty() && base.is_none() {
        goal.outline.checks.iter_mut().for_each(|check| check.required = true);
    }
    for proof in request.holdout.map(|file| run::holdout_proofs(project, file)).transpose()?.unwrap_or_default() {
        goal.outline.checks.push(CheckEntry {
            name: format!("holdout {}", proof.label.name),
            proof: proof.label.id.clone(),
            required: true,
        });
        goal.outline.proofs.push(proof.label.clone());
        goal.proofs.push(proof);
    }

    let team = run::assemble(&goal.config, &Default::default())?;
    let host = run::host_for(&goal.config, &team.key_variables(), stop);
    let prover = Prover { host: &host, logs: None, deadline: None, announce };
    let workspace = goal.workspace()?;
    let mut report = match &base {
        Some(base) => against_base(base, &goal, &workspace, prover, request)?,
        None => in_work_tree(&goal, &workspace, prover)?,
    };
    workspace.tree.remember();

    let mut approved = BTreeSet::new();
    let open = report.open(&approved, &[]);
    match (request.accept.map(str::trim), open.digest()) {
        (Some(accepted), Some(digest)) if accepted == digest => approved = open.ids(),
        (accepted, Some(digest)) => {
            notes.extend(accepted.map(|_| "The digest given to --accept is not that of these amendments.".into()));
            match delivery::approver_of(project.git.as_ref(), &RemoteCalls::new(host.clone()), &digest) {
                Ok(Some(login)) => {
                    notes.push(format!("{login} has approved the amendments on the pull request."));
                    approved = open.ids();
                }
                Ok(None) => {}
                Err(error) => notes.push(format!(
                    "Approvals on the pull request could not be read, which takes a GITHUB_TOKEN with `pull-requests: read`: {error:#}"
                )),
            }
        }
        (_, None) => {}
    }
    report.notes.extend(notes);
    Ok(Audit { outline: goal.outline, report, approved })
}

fn in_work_tree(goal: &Goal, workspace: &Workspace, prover: Prover) -> Result<Report> {
    if let Some(setup) = goal.config.setup.as_ref().filter(|_| crate::process::is_ci()) {
        (prover.announce)("setup");
        // If it fails, the proofs will say what is missing.
        prover.run(setup, DEFAULT_LIMIT, Site::in_work_tree(&goal.project.dir, &[]))?;
    }
    let tree = || Ok(workspace.tree.snapshot_as_found()?.tree);
    // Only a run can have seen a list's first items, or the number that a bound is relative to.
    let needs_run = goal.proofs.iter().any(|proof| proof.label.items.is_some() || proof.label.metric.is_some());
    let state = if needs_run { goal::read_journal(&goal.project, &goal.place)?.state } else { Default::default() };
    let proofs: Vec<_> = goal.proofs.iter().map(|proof| state.completed_proof(proof)).collect();
    let results = BareCopy::default().prove(prover, workspace, &tree, &proofs.iter().collect::<Vec<_>>())?;
    Ok(Report { results, ..Report::default() })
}

fn against_base(base: &Base, goal: &Goal, workspace: &Workspace, prover: Prover, request: &Request) -> Result<Report> {
    let project = &goal.project;
    let config = &goal.config;
    let (baseline, tree) = base.trees(workspace)?;
    let demands = goal.proofs.iter().map(|proof| {
        let need = if goal.outline.required().any(|id| *id == proof.label.id) { Need::MustPass } else { Need::MustRun };
        let needs_new_tests = request.goal.is_some() && goal.outline.with_new_tests.contains(&proof.label.id);
        let number = NumberFacts { baseline_tree: Some(baseline), ..NumberFacts::default() };
        Demand { proof, need, before: None, passes_in_work_tree: false, has_been_flaky: false, needs_new_tests, number }
    });
    let lent = if config.setup.is_some() { Vec::new() } else { workspace.tree.dependency_folders() };
    let allowed = Globs::new(&config.allowed_paths)?;
    let protected = Globs::new(&config.protect)?;
    let mut report = finish::check(&finish::Input {
        workspace,
        prover,
        baseline,
        tree,
        demands: demands.collect(),
        holdout: &[],
        supplies: Supplies {
            setup: config.setup.as_deref(),
            dependencies: lent.iter().map(|folder| Dependency::note(&project.root, folder)).collect(),
            // Nobody can tell whether an ignored file came with the change.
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
    if !lent.is_empty() {
        let folders = text::list(&lent.iter().map(|folder| project.relative(folder)).collect::<Vec<_>>(), 5);
        report
            .notes
            .push(format!("The packages in {folders} were used as they are. With `setup`, they are installed afresh."));
    }
    let ignored: Vec<String> = ignored::lendable(workspace).iter().map(|path| project.relative(path)).collect();
    if !ignored.is_empty() && report.results.iter().any(|result| !result.passed) {
        report.notes.push(format!(
            "The clean checkout lacks what git ignores, such as {}. If a proof needs such a file, make it with `setup`, or list it under `sandbox.readable`.",
            text::list(&ignored, 3)
        ));
    }

    // In a run these are sealed. Like the contract, they are in no snapshot that the finish line could compare.
    let rewritten = workspace.proof_files.iter().filter(|path| base.had_another(path));
    let rewritten: Vec<String> = rewritten.map(|path| project.relative(path)).collect();
    if !rewritten.is_empty() {
        let message =
            format!("The goal's own check files differ from the base's. Restore {}.", text::list(&rewritten, 10));
        report.findings.push(Finding::Failure(Failure::new(message)));
    }
    Ok(report)
}

/// The commit that a change is held to.
struct Base<'a> {
    project: &'a Project,
    git: &'a Git,
    /// Its contract and config count.
    tip: CommitId,
    /// Its tests and settings count: what was added to the base since then is not missing from the change.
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

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.git.file_at(&self.tip, &self.project.prefix.join(path))
    }

    /// Whether a file, named from the root, is changed or is new in a folder that the base had.
    fn had_another(&self, path: &Path) -> bool {
        let is_old =
            |folder: &Path| self.git.output(&["cat-file", "-e", &format!("{}:{}", self.tip, folder.display())]).is_ok();
        self.git.file_at(&self.tip, path) != std::fs::read(self.git.root.join(path)).ok()
            && path.parent().is_some_and(is_old)
    }

    fn goal(&self, wanted: Option<&str>, notes: &mut Vec<String>) -> Result<Goal> {
        let project = self.project;
        let committed =
            config::FILES.iter().take(2).map(Path::new).find_map(|path| Some(Config::parse(&self.read(path)?, path)));
        let config = committed.unwrap_or_else(|| Config::load(&project.dir))?;
        // One goal's exemptions and unfinished criteria are nothing to the other changes that pass this gate.
        let uses_goal = wanted.is_some() || config.checks.is_empty();
        let place = if uses_goal { self.place(wanted.or(config.active_goal.as_deref()))? } else { None };
        let Some(place) = place else {
            ensure!(
                !config.checks.is_empty(),
                UserError::new(
                    "there is no single goal and no configured check to verify",
                    "name a goal, or add checks with `visidog init`"
                )
            );
            notes.push("No goal was named, so only the config's checks were used.".into());
            let place = goal::place_of(project, &GoalId::new("none"));
            let contract = Contract::parse(b"# Checks\n", &place.contract)?;
            return Goal::new(project, place, config, contract);
        };
        let committed = self.read(&place.contract);
        let mut contract = match &committed {
            Some(bytes) => Contract::parse(bytes, &place.contract)?,
            None => Contract::read(&project.dir, &place.contract)?,
        };
        // A change that brings its own contract cannot be the one to grant itself exemptions.
        if committed.is_none() || wanted.is_none() {
            contract.may_edit.clear();
        }
        Goal::new(project, place, config, contract)
    }

    /// The base's own goal comes first, so that a change cannot swap it for an easier one.
    fn place(&self, wanted: Option<&str>) -> Result<Option<Place>> {
        let project = self.project;
        let listing = self.git.output(&[
            "ls-tree",
            "-r",
            "-z",
            "--name-only",
            &self.tip,
            "--",
            &project.prefix.join("goals").to_string_lossy(),
            &project.prefix.join("GOAL.md").to_string_lossy(),
        ])?;
        let paths = records(&listing).filter_map(|path| {
            Some(PathBuf::from(std::str::from_utf8(path).ok()?).strip_prefix(&project.prefix).ok()?.to_owned())
        });
        let mut places: Vec<Place> =
            paths.filter(|path| path.ends_with("GOAL.md")).map(|path| goal::at_path(project, path)).collect();
        if let Some(wanted) = wanted {
            let is_it = |place: &Place| place.id == wanted || place.contract.starts_with(wanted);
            return places.into_iter().find(is_it).map_or_else(|| goal::find(project, Some(wanted)), Ok).map(Some);
        }
        if places.is_empty() {
            places = goal::all(project);
        }
        Ok(places.pop().filter(|_| places.is_empty()))
    }

    /// The base and the work tree as snapshots, each without what the base's rules or today's ignore.
    fn trees(&self, workspace: &Workspace) -> Result<(Id, Id)> {
        let found = workspace.tree.snapshot_as_found()?;
        let baseline = workspace.as_in_commit(found.tree, &self.fork_point, &|_| true)?;
        let baseline = workspace.store.without_empty_folders(baseline, Id::EMPTY)?;
        workspace.tree.pin(Some(Pinned { tree: baseline, ..found }));
        // What the change has committed counts, even under an ignore rule.
        Ok((baseline, workspace.tree.snapshot_as_found()?.tree))
    }
}
