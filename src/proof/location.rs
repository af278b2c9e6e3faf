//! Where a proof runs: in the work tree, or in a copy of the project.

use std::path::Path;

use crate::process::{Host, Sandbox};
use crate::workspace::{Checkout, Environment};

#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub dir: &'a Path,
    /// The variables to add to the command's environment.
    pub env: &'a [(String, String)],
    /// Present if `dir` is in a copy of the project.
    pub copy: Option<&'a Environment>,
}

impl<'a> Site<'a> {
    pub fn in_work_tree(dir: &'a Path, env: &'a [(String, String)]) -> Self {
        Site { dir, env, copy: None }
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

impl<'a> From<&'a Checkout> for Site<'a> {
    fn from(checkout: &'a Checkout) -> Self {
        Site { dir: &checkout.dir, env: &checkout.environment.variables, copy: Some(&checkout.environment) }
    }
}
