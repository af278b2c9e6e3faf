//! Where a proof runs: in the work tree, or in a copy of the project.

use std::path::Path;

use crate::process::{Host, Sandbox};
use crate::workspace::{Checkout, CheckoutEnvironment};

#[derive(Clone, Copy)]
pub struct ProofLocation<'a> {
    pub dir: &'a Path,
    /// The variables to add to the command's environment.
    pub env: &'a [(String, String)],
    /// Present if `dir` is in a copy of the project.
    pub copy: Option<&'a CheckoutEnvironment>,
}

impl<'a> ProofLocation<'a> {
    pub fn in_work_tree(dir: &'a Path, env: &'a [(String, String)]) -> Self {
        ProofLocation { dir, env, copy: None }
    }

    /// The host's sandbox. In a copy, it also keeps commands away from the work tree.
    pub fn sandbox(&self, host: &Host) -> Option<Sandbox> {
        let sandbox = host.sandbox.as_ref()?;
        match self.copy {
            Some(copy) => Some(copy.isolation.confine(sandbox)),
            None => Some(sandbox.clone()),
        }
    }
}

impl<'a> From<&'a Checkout> for ProofLocation<'a> {
    fn from(checkout: &'a Checkout) -> Self {
        ProofLocation { dir: &checkout.dir, env: &checkout.environment.variables, copy: Some(&checkout.environment) }
    }
}
