//! Asks the model verifier about the whole goal, or about a part of it.

use anyhow::Result;

use super::driver::Spot;
use super::guard;
use super::reply::VerifierTask;
use super::task::Task;
use super::turn::Turns;
use crate::agent;
use crate::ids::CriterionId;
use crate::journal::{Mode, OBJECTIVE, Scope};
use crate::workspace::{Checkout, Id, Loan, changed_since};

impl Turns<'_> {
    pub fn verify(&self) -> Result<()> {
        let is_infinite = self.goal_store.state(|state| state.session == Some(Mode::Infinite));
        self.review(Spot::work_tree(self.goal_store), if is_infinite { Scope::Suppressions } else { Scope::Goal })?;
        guard::settle(self.goal_store)
    }

    pub fn review(&self, spot: Spot, scope: Scope) -> Result<()> {
        let phase = if let Scope::Step(phase) | Scope::Phase(phase) = scope { Some(phase) } else { None };
        let verifier_task = self.goal_store.state(|state| {
            let in_scope = |id: &CriterionId| match scope {
                Scope::Goal => true,
                Scope::Phase(phase) => {
                    state.phase_state(phase).is_some_and(|phase_state| phase_state.phase.criteria.contains(id))
                }
                Scope::Step(_) | Scope::Suppressions => false,
            };
            let judged = state.outline.criteria.iter().filter(|claim| claim.judged && in_scope(&claim.id));
            // With nothing proved and nothing judged, nobody would have looked at the objective.
            let objective = scope == Scope::Goal && state.is_objective_unshown() && !state.outline.has_judged();
            VerifierTask {
                scope,
                tree: state.tree_of(phase),
                fingerprint: state.outline.fingerprint.clone(),
                judged: judged
                    .map(|claim| claim.id.clone())
                    .chain(objective.then(|| CriterionId::new(OBJECTIVE)))
                    .collect(),
            }
        });
        let neutral = self.without_planted_files(spot, verifier_task.tree)?;
        let (spot, tree) = match &neutral {
            Some(checkout) => (checkout.into(), checkout.tree.snapshot()?),
            None => (spot, verifier_task.tree),
        };
        self.consult(Task::Review { phase, verifier_task: &verifier_task }, spot, tree)
    }

    /// A copy for the verifier with the original instructions for agents, if the run has touched any.
    fn without_planted_files(&self, spot: Spot, tree: Id) -> Result<Option<Checkout>> {
        let workspace = &self.goal_store.workspace;
        let (baseline, started) =
            self.goal_store.state(|state| (state.baseline.tree, state.started.unwrap_or_default()));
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
        self.goal_store
            .copy_for_agent(
                workspace.store.edit(tree, &planted)?,
                Loan { ignored_files: Vec::new(), ..Loan::of_everything(workspace, false) },
            )
            .map(Some)
    }
}
