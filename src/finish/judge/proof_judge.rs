//! The state that is shared while one proof is compared with its original settings and tests.

use std::sync::Arc;

use anyhow::Result;

use super::analysis::{Analysis, ProofPlan};
use super::draft::ReportDraft;
use super::run_cache::RunCache;
use crate::finish::flags::BaselineTests;
use crate::finish::originals::{Revert, reverts_without};
use crate::proof::ProofResult;
use crate::workspace::ObjectId;

/// `'a` is the lifetime of the change's data, `'j` that of this judge, and `'r` that of the proof runner.
pub struct ProofJudge<'a, 'j, 'r> {
    pub analysis: &'j Analysis<'a>,
    pub plan: &'j ProofPlan<'a>,
    pub draft: &'j mut ReportDraft<'a>,
    /// The proof's result on the tree as it would ship.
    pub shipped: Arc<ProofResult>,
    runs: &'j mut RunCache<'r>,
}

impl<'a, 'j, 'r> ProofJudge<'a, 'j, 'r> {
    pub fn new(
        analysis: &'j Analysis<'a>,
        plan: &'j ProofPlan<'a>,
        runs: &'j mut RunCache<'r>,
        draft: &'j mut ReportDraft<'a>,
    ) -> Result<Self> {
        let shipped = runs.result(analysis.input.tree, plan.requirement.proof)?;
        Ok(ProofJudge { analysis, plan, draft, shipped, runs })
    }

    pub fn proof_name(&self) -> &'a str {
        &self.plan.requirement.proof.info.name
    }

    pub fn may_edit(&self, path: &str) -> bool {
        self.analysis.input.may_edit(path)
    }

    pub fn result_on(&mut self, tree: ObjectId) -> Result<Arc<ProofResult>> {
        self.runs.result(tree, self.plan.requirement.proof)
    }

    /// The proof's result on the shipped tree with some files put back.
    pub fn result_with(&mut self, reverts: &[Revert]) -> Result<Arc<ProofResult>> {
        self.result_on(self.analysis.input.tree_with(reverts)?)
    }

    /// The proof's result at the baseline. This also records in the draft if that run did not report all its tests.
    pub fn baseline_result(&mut self) -> Result<Arc<ProofResult>> {
        let result = self.runs.baseline_result(self.plan.requirement)?;
        if self.shipped.test_results.is_some() && result.test_results.as_ref().is_none_or(|tests| tests.is_partial) {
            self.draft.baseline_tests = BaselineTests::Incomplete;
        }
        Ok(result)
    }
}

/// The sets of files to put back: first all of `reverts`, and then all but one, for each file that may be the product.
/// Putting the product back as well could hide a failure, because the old tests pass on the old product.
pub fn revert_combinations<'a>(reverts: &[Revert<'a>]) -> Vec<Vec<Revert<'a>>> {
    let mut combinations = vec![reverts.to_vec()];
    if reverts.len() > 1 {
        for revert in reverts.iter().filter(|revert| revert.reason.may_be_product()) {
            combinations.push(reverts_without(reverts, std::slice::from_ref(revert)));
        }
    }
    combinations
}
