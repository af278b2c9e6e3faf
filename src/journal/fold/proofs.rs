//! What the proofs have shown, and on which tree.

use crate::journal::{Activity, Proved, State};

impl State {
    /// The world outside the tree may have changed, so the tree is proved again.
    pub(super) fn forget_proofs(&mut self) {
        self.results.remove(&self.tree);
        (self.surveyed, self.gate, self.commit_refusal) = (false, None, None);
    }

    pub(super) fn proved(&mut self, proved: &Proved) {
        self.spend(Activity::VerifyCommands, proved.ms);
        let fresh = || proved.results.iter().map(|result| (result.id.clone(), result.clone()));
        self.results.entry(proved.tree).or_default().extend(fresh());
        if proved.tree == self.baseline.tree && self.completed.is_none() {
            for result in &proved.results {
                if result.passed {
                    self.began_red.remove(&result.id);
                } else {
                    self.began_red.insert(result.id.clone());
                }
            }
        }
        if let Some(settled) = proved.settled {
            // What proofs leave behind is no reason to run them again.
            self.results.insert(settled, self.results_on(proved.tree));
            if proved.survey && self.baseline.tree == proved.tree {
                self.baseline.tree = settled;
            }
            if proved.survey && self.committed == Some(proved.tree) {
                self.committed = Some(settled);
            }
            self.set_tree(proved.lane, settled);
        }
        if proved.survey {
            (self.surveyed, self.rehearsed) = (true, false);
            self.volatile.extend(proved.rewritten.iter().cloned());
            self.keep_green();
        }
        if proved.lane.is_none() {
            self.latest.extend(self.results_on(self.tree));
            let passing =
                self.outline.required().filter(|id| self.latest.get(*id).is_some_and(|result| result.passed)).count();
            let tests = self
                .latest
                .values()
                .filter_map(|result| Some(result.census.as_ref()?.passed))
                .fold(0, u32::saturating_add);
            if self.best.is_none_or(|(_, best)| (passing, tests) > best) {
                self.best = Some((self.iteration, (passing, tests)));
            }
        }
        self.note_red();
    }

    pub(super) fn keep_green(&mut self) {
        let passing = self.results_on(self.tree).into_iter().filter(|(_, result)| result.passed);
        self.green.extend(passing.map(|(id, _)| id));
    }

    pub(super) fn note_red(&mut self) {
        for index in 0..self.tracks.len() {
            let track = &self.tracks[index];
            let tree = track.lane.map_or(self.tree, |lane| lane.tree);
            let red = !track.was_red
                && self
                    .outline
                    .proofs_of(&track.phase.criteria)
                    .any(|id| self.result(tree, id).is_some_and(|result| !result.passed));
            self.tracks[index].was_red |= red;
        }
    }
}
