//! What `verify` does: the proofs with no agent, and against a commit the whole finish line.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::config::{self, Config, Globs};
use crate::contract::{Contract, Place};
use crate::goal::{self, Goal};
use crate::journal::Results;
use crate::process::Stop;
use crate::proof::{Aside, DEFAULT_LIMIT, Outline, Proof, Prover, Site, Standing, Trial};
use crate::workspace::{Checkout, Dependency, Git, Id, Pinned, Project, Workspace, records};
use crate::{run, text};

pub struct Request<'a> {
    pub goal: Option<&'a str>,
    pub base: Option<&'a str>,
    pub may_edit: &'a [String],
    pub holdout: Option<&'a Path>,
}

pub struct Audit {
    pub outline: Outline,
    pub results: Results,
    pub broken: Vec<String>,
    pub notes: Vec<String>,
}

impl Audit {
    pub fn passed(&self, proof: &str) -> bool {
        self.results.get(proof).is_some_and(|result| result.passed)
    }

    pub fn is_ok(&self) -> bool {
        self.broken.is_empty() && self.outline.required().all(|proof| self.passed(proof))
    }
}

pub fn audit(project: &Project, request: &Request, stop: &Stop, announce: &(dyn Fn(&str) + Sync)) -> Result<Audit> {
    let base = request.base.map(|revision| Base::find(project, revision)).transpose()?;
    let mut notes = Vec::new();
    let mut goal = match &base {
        Some(base) => base.goal(request.goal, &mut notes)?,
        None => Goal::load(project, goal::find(project, request.goal)?)?,
    };
    // With no criteria to pick among the checks, a failing one must not read as success.
    if goal.outline.criteria.is_empty() && base.is_none() {
        goal.outline.checks.iter_mut().for_each(|check| check.required = true);
    }
    for proof in request.holdout.map(|file| run::holdout_proofs(project, file)).transpose()?.unwrap_or_default() {
        goal.outline.checks.push(Standing {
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
    let rewritten = base.iter().flat_map(|base| workspace.proof_files.iter().filter(|path| base.had_another(path)));
    let rewritten: Vec<String> = rewritten.map(|path| project.relative(path)).collect();
    if let Some(setup) = goal.config.setup.as_ref().filter(|_| crate::process::is_ci()) {
        announce("setup");
        // If it fails, the proofs will say what is missing.
        prover.run(setup, DEFAULT_LIMIT, Site { dir: &project.dir, env: &[] })?;
    }
    let trees = base.as_ref().map(|base| base.trees(&workspace)).transpose()?;
    let tree = || trees.map_or_else(|| Ok(workspace.tree.snapshot_as_found()?.tree), |(_, tree)| Ok(tree));
    let results = Aside::default().prove(prover, &workspace, &tree, &goal.proofs.iter().collect::<Vec<_>>())?;
    let results = results.into_iter().map(|result| (result.id.clone(), result)).collect();

    let mut audit = Audit { outline: goal.outline.clone(), results, broken: Vec::new(), notes };
    audit.broken.extend((!rewritten.is_empty()).then(|| {
        format!("The goal's own check files differ from the base's. Restore {}.", text::list(&rewritten, 10))
    }));
    if let Some((baseline, tree)) = trees.filter(|_| audit.is_ok()) {
        let may_edit = Globs::new(&[request.may_edit, &goal.contract.may_edit].concat())?;
        hold_to_base(
            &mut audit,
            &goal,
            Trial {
                workspace: &workspace,
                prover,
                baseline,
                tree,
                proofs: Vec::new(),
                holdout: &[],
                setup: goal.config.setup.as_deref(),
                dependencies: workspace
                    .tree
                    .dependency_folders()
                    .iter()
                    .filter(|_| goal.config.setup.is_none())
                    .map(|folder| Dependency::note(&project.root, folder))
                    .collect(),
                may_edit: &may_edit,
                before: Results::new(),
                now: Results::new(),
                flaky: Default::default(),
                volatile: Default::default(),
            },
        )?;
    }
    workspace.tree.remember();
    Ok(audit)
}

fn hold_to_base<'a>(audit: &mut Audit, goal: &'a Goal, trial: Trial<'a>) -> Result<()> {
    let (green, red): (Vec<&Proof>, Vec<&Proof>) = goal.proofs.iter().partition(|proof| audit.passed(&proof.label.id));
    let (workspace, trial) = (trial.workspace, Trial { proofs: green, now: audit.results.clone(), ..trial });
    let gate = trial.run(&trial.examine()?)?;
    audit.broken = gate.broken;
    audit.notes.extend(gate.notes);
    audit.broken.extend(gate.suppressions.iter().map(|found| {
        format!(
            "A suppression was added, and there is no verifier to accept it: {}:{} {}",
            found.path,
            found.line,
            text::one_line(&found.text, 120)
        )
    }));

    let (allowed, protected) = (Globs::new(&goal.config.allowed_paths)?, Globs::new(&goal.config.protect)?);
    let changed = workspace
        .store
        .changed_files(trial.baseline, trial.tree)?
        .into_iter()
        .map(|change| goal.project.relative(&change.path));
    let forbidden: Vec<String> =
        changed.filter(|path| protected.matches(path) || !(allowed.is_empty() || allowed.matches(path))).collect();
    audit.broken.extend(
        (!forbidden.is_empty()).then(|| {
            format!("These files are protected or outside drift.allowed_paths: {}", text::list(&forbidden, 10))
        }),
    );

    if !red.is_empty() {
        let checkout = Checkout::new(workspace, trial.baseline, &workspace.tree.dependency_folders())?;
        let before = trial.prover.prove(&red, Site { dir: &checkout.dir, env: &checkout.env })?;
        let regressed = before.iter().filter(|result| result.passed).map(|result| goal.outline.name(&result.id));
        audit.broken.extend(regressed.map(|name| format!("{name} passed at the base, and now fails.")));
    }
    Ok(())
}

/// The commit that a change is held to.
struct Base<'a> {
    project: &'a Project,
    git: &'a Git,
    /// Its contract and config count.
    tip: String,
    /// Its tests and settings count: what was added to the base since then is not missing from the change.
    fork_point: String,
}

impl<'a> Base<'a> {
    fn find(project: &'a Project, revision: &str) -> Result<Self> {
        let git = project
            .git
            .as_ref()
            .context("--base needs a git repository, and this folder is in none\nnext: leave out --base")?;
        git.check_usable()?;
        let tip = git.commit(revision).with_context(|| {
            format!(
                "--base: `{revision}` is not a commit in this clone\nnext: fetch it, as with `git fetch origin main`"
            )
        })?;
        let fork_point = git.text(&["merge-base", &tip, "HEAD"]).unwrap_or_else(|_| tip.clone());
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
        let Some(place) = self.place(wanted.or(config.active_goal.as_deref()))? else {
            ensure!(
                !config.checks.is_empty(),
                "there is no single goal and no configured check to verify\nnext: name a goal, or add checks with `visidog init`"
            );
            notes.push("No goal was named, so only the config's checks were used.".into());
            let place = goal::place_of(project, "none");
            let contract = Contract::parse(b"# Checks\n", &place.contract)?;
            return Goal::new(project, place, config, contract);
        };
        let contract = match self.read(&place.contract) {
            Some(bytes) => Contract::parse(&bytes, &place.contract)?,
            None => {
                // The change brings its own contract, and so cannot be the one to grant itself exemptions.
                let mut contract = Contract::read(&project.dir, &place.contract)?;
                contract.may_edit.clear();
                contract
            }
        };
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
        workspace.tree.pin(Some(Pinned { tree: baseline, ..found }));
        // What the change has committed counts, even under an ignore rule.
        Ok((baseline, workspace.tree.snapshot_as_found()?.tree))
    }
}
