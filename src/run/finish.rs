//! Takes a run's tree to the finish line, and asks the model verifier about it and about earlier work.

use anyhow::Result;

use super::driver::{Runner, Spot};
use super::prompt::Brief;
use super::read_only::Question;
use super::reply::{self, Docket};
use crate::agent;
use crate::config::{Globs, Role};
use crate::finish::{self, Demand, Need};
use crate::journal::{Event, Mode, OBJECTIVE, Scope, State};
use crate::workspace::{Checkout, Id, Loan, changed_since};

impl Runner {
    pub fn finish(&self) -> Result<()> {
        let desk = &self.desk;
        let may_edit =
            desk.state(|state| Globs::new(&[state.terms.may_edit.as_slice(), &desk.goal.contract.may_edit].concat()))?;
        let baseline = super::inherit::baseline(desk)?;
        let supplies = desk.supplies();
        let report = self.with_prover(|prover| {
            let input = desk.state(|state| finish::Input {
                workspace: &desk.workspace,
                prover,
                baseline,
                tree: state.tree,
                demands: self.demands(state, baseline),
                holdout: if state.session == Some(Mode::Infinite) { &[] } else { &self.holdout },
                supplies: supplies.clone(),
                needs_new_tests: state.terms.require_new_tests && state.needs_any_new_tests(),
                may_edit: &may_edit,
                // Each turn's changes to such files have been reverted.
                is_off_limits: &|_| false,
                had_conflict: state.had_conflict,
            });
            finish::check(&input)
        })?;
        desk.record(Event::Gated(Box::new(report)))?;
        // COMPLETE is about the tree that is there when the run ends.
        self.settle()
    }

    fn demands(&self, state: &State, baseline: Id) -> Vec<Demand<'_>> {
        let needed = state.needed();
        let mut demands = Vec::new();
        for proof in &self.desk.goal.proofs {
            let id = &proof.label.id;
            let now = state.result(state.tree, id);
            let before = state.result(baseline, id).cloned();
            let passes_in_work_tree = now.is_some_and(|result| result.passed);
            let must_pass = passes_in_work_tree || state.session != Some(Mode::Infinite) && needed.contains(id);
            // A check that may stay red has nothing more to show unless it has tests.
            let had_tests = before.as_ref().is_none_or(|result| result.census.is_some());
            if must_pass || had_tests {
                let need = if must_pass { Need::MustPass } else { Need::NoWorse };
                demands.push(Demand {
                    proof,
                    need,
                    before,
                    passes_in_work_tree,
                    has_been_flaky: state.flaky.contains(id),
                    needs_new_tests: state.needs_new_tests(id),
                });
            }
        }
        demands
    }

    pub fn verify(&self) -> Result<()> {
        let is_infinite = self.desk.state(|state| state.session == Some(Mode::Infinite));
        self.review(self.work_tree(), if is_infinite { Scope::Suppressions } else { Scope::Goal })?;
        self.settle()
    }

    pub fn review(&self, spot: Spot, scope: Scope) -> Result<()> {
        let phase = if let Scope::Step(phase) | Scope::Phase(phase) = scope { Some(phase) } else { None };
        let docket = self.desk.state(|state| {
            let in_scope = |id: &String| match scope {
                Scope::Goal => true,
                Scope::Phase(phase) => state.track(phase).is_some_and(|track| track.phase.criteria.contains(id)),
                Scope::Step(_) | Scope::Suppressions => false,
            };
            let judged = state.outline.criteria.iter().filter(|claim| claim.judged && in_scope(&claim.id));
            // With nothing proved and nothing judged, nobody would have looked at the objective.
            let objective = scope == Scope::Goal && state.is_objective_unshown() && !state.outline.has_judged();
            Docket {
                scope,
                tree: state.tree_of(phase),
                fingerprint: state.outline.fingerprint.clone(),
                judged: judged.map(|claim| claim.id.clone()).chain(objective.then(|| OBJECTIVE.into())).collect(),
            }
        });
        let neutral = self.without_planted_files(spot, docket.tree)?;
        let (spot, tree) = match &neutral {
            Some(checkout) => (checkout.into(), checkout.tree.snapshot()?),
            None => (spot, docket.tree),
        };
        let brief = Brief { phase, docket: Some(&docket), ..Brief::default() };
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
        self.desk
            .copy_for_agent(
                workspace.store.edit(tree, &planted)?,
                Loan { ignored_files: Vec::new(), ..Loan::of_everything(workspace, false) },
            )
            .map(Some)
    }
}
