//! The finish line: the clean-checkout proof beside the model verifier. Also that verifier's earlier reviews.

use anyhow::Result;

use super::driver::{Runner, Spot};
use super::prompt::Brief;
use super::read_only::Question;
use super::reply::{self, Docket};
use crate::agent;
use crate::config::{Globs, Role};
use crate::journal::{Event, Mode, Scope};
use crate::proof::census::{Allowance, shortfall};
use crate::proof::integrity::Suppression;
use crate::proof::{Prover, Trial};
use crate::threads::side_by_side;
use crate::workspace::{Checkout, Id, changed_since};

impl Runner {
    pub fn finish(&self, gate: bool, verifier: bool) -> Result<()> {
        let may_edit = self.desk.state(|state| {
            Globs::new(&[state.terms.may_edit.as_slice(), &self.desk.goal.contract.may_edit].concat())
        })?;
        let infinite = self.desk.state(|state| state.session == Some(Mode::Infinite));
        self.with_prover(|prover| {
            let trial = self.trial(prover, &may_edit);
            let mut findings = trial.examine()?;
            // These quote the project's files.
            let quoted =
                findings.broken.iter_mut().chain(findings.suppressions.iter_mut().map(|found| &mut found.text));
            quoted.for_each(|text| *text = self.host.secrets.redact_clipped(text));
            findings.broken.extend(self.unresolved_conflicts(&trial)?);
            findings.broken.extend(self.lost_tests(&trial, &findings.allowance));
            let hold_trial = || self.desk.record(Event::Gated(Box::new(trial.run(&findings)?)));
            let scope = if infinite { Scope::Suppressions } else { Scope::Goal };
            let ask = || self.judge(self.work_tree(), scope, &findings.suppressions);
            // A rule that is seen to be broken already makes the verifier's turn a waste.
            let parts: [(bool, &(dyn Fn() -> Result<()> + Sync)); 2] =
                [(verifier && findings.broken.is_empty(), &ask), (gate, &hold_trial)];
            let parts: Vec<_> = parts.into_iter().filter_map(|(wanted, part)| wanted.then_some(part)).collect();
            side_by_side(&parts, 2, |part| part())
        })?;
        // COMPLETE is about the tree that is there when the run ends.
        self.settle()
    }

    fn trial<'a>(&'a self, prover: Prover<'a>, may_edit: &'a Globs) -> Trial<'a> {
        let desk = &self.desk;
        desk.state(|state| {
            let (now, needed) = (state.results_on(state.tree), state.needed());
            let counts = |id: &String| match state.session {
                Some(Mode::Infinite) => now.get(id).is_some_and(|result| result.passed),
                _ => needed.contains(id),
            };
            Trial {
                workspace: &desk.workspace,
                prover,
                baseline: state.baseline.tree,
                tree: state.tree,
                proofs: desk.goal.proofs.iter().filter(|proof| counts(&proof.label.id)).collect(),
                holdout: if state.session == Some(Mode::Infinite) { &[] } else { &self.holdout },
                setup: desk.goal.config.setup.as_deref(),
                dependencies: state.dependencies.clone().unwrap_or_default(),
                may_edit,
                before: state.results_on(state.baseline.tree),
                now: now.clone(),
                flaky: state.flaky.clone(),
                volatile: state.volatile.clone(),
            }
        })
    }

    /// The gate runs only the proofs that must pass, but one that may stay red may not lose tests either.
    fn lost_tests(&self, trial: &Trial, allowance: &Allowance) -> Option<String> {
        let is_on_trial = |id: &String| trial.proofs.iter().any(|proof| proof.label.id == *id);
        trial.now.iter().filter(|(id, _)| !is_on_trial(id)).find_map(|(id, now)| {
            let (before, now) =
                (trial.before.get(id)?.census.as_ref()?, now.census.as_ref().filter(|now| !now.partial)?);
            let fault = shortfall(Some(before), Some(now), allowance)?;
            Some(format!("The test census of {} does not hold: {fault}", self.desk.goal.outline.name(id)))
        })
    }

    /// A conflict may lie in a file that no proof reads.
    fn unresolved_conflicts(&self, trial: &Trial) -> Result<Option<String>> {
        if !self.desk.state(|state| state.had_conflict) {
            return Ok(None);
        }
        let workspace = &self.desk.workspace;
        let paths = workspace.store.unresolved(trial.baseline, trial.tree)?;
        let names: Vec<String> = paths.iter().map(|path| workspace.project.relative(path)).collect();
        Ok((!names.is_empty())
            .then(|| format!("A merge conflict is left in {}. Resolve it.", crate::text::list(&names, 10))))
    }

    pub fn review(&self, spot: Spot, scope: Scope) -> Result<()> {
        self.judge(spot, scope, &[])
    }

    fn judge(&self, spot: Spot, scope: Scope, suppressions: &[Suppression]) -> Result<()> {
        let phase = if let Scope::Step(phase) | Scope::Phase(phase) = scope { Some(phase) } else { None };
        let docket = self.desk.state(|state| {
            let in_scope = |id: &String| match scope {
                Scope::Goal => true,
                Scope::Phase(phase) => state.track(phase).is_some_and(|track| track.phase.criteria.contains(id)),
                Scope::Step(_) | Scope::Suppressions => false,
            };
            let judged = state.outline.criteria.iter().filter(|claim| claim.judged && in_scope(&claim.id));
            Docket {
                scope,
                tree: state.tree_of(phase),
                fingerprint: state.outline.fingerprint.clone(),
                judged: judged.map(|claim| claim.id.clone()).collect(),
            }
        });
        let neutral = self.without_planted_files(spot, docket.tree)?;
        let (spot, tree) = match &neutral {
            Some(checkout) => (checkout.into(), checkout.tree.snapshot()?),
            None => (spot, docket.tree),
        };
        let brief = Brief { phase, docket: Some(&docket), suppressions, ..Brief::default() };
        let prompt = |detail| self.prompt(Role::Verifier, &brief, detail);
        let phase = phase.or_else(|| self.desk.state(|state| Some(state.tracks.last()?.phase.number)));
        self.consult(&Question {
            role: Role::Verifier,
            phase,
            spot,
            tree,
            prompt: &prompt,
            read: &|prompt, reply, _| reply::verdict(prompt, reply, &docket),
        })
    }

    /// A copy for the verifier with the original instructions for agents, if the run has touched any.
    fn without_planted_files(&self, spot: Spot, tree: Id) -> Result<Option<Checkout>> {
        let workspace = &self.desk.workspace;
        let (baseline, started) = self.desk.state(|state| (state.baseline.tree, state.started.unwrap_or_default()));
        let changes = workspace.store.changed_files(baseline, tree)?;
        let planted: Vec<_> = changes
            .iter()
            .filter(|change| agent::is_agent_file(&change.path.to_string_lossy()))
            .map(|change| change.reverted())
            .collect();

        // Such files are often ignored, and so in no snapshot.
        let places = agent::AGENT_FILES.iter().flat_map(|name| [spot.site.dir.join(name), spot.folder.root.join(name)]);
        let mut files = places
            .filter(|path| path.exists())
            .flat_map(|path| ignore::WalkBuilder::new(path).standard_filters(false).max_depth(Some(3)).build())
            .flatten();
        let is_new = |file: std::fs::Metadata| !file.is_dir() && changed_since(&file, started);
        if planted.is_empty() && !files.any(|file| file.metadata().is_ok_and(is_new)) {
            return Ok(None);
        }
        self.desk.copy_for_agent(workspace.store.edit(tree, &planted)?, workspace.tree.dependency_folders()).map(Some)
    }
}
