//! Signs commits. Hooks run in the sandbox, which hides the keys, so signing is a step of its own, with no hook.

use std::time::Duration;

use anyhow::{Result, bail};

use super::Anchor;
use super::commit::{commit_tree, identity};
use crate::error::UserError;
use crate::ids::CommitId;
use crate::process::{Ending, Host, Job, deadline};
use crate::proof::Interrupted;
use crate::text;
use crate::workspace::Git;

/// Long enough to touch a key or type a passphrase.
const LIMIT: Duration = Duration::from_secs(20);
/// The last commit that could not be signed, so that a bundle can carry it.
pub(super) const UNSIGNED: &str = "refs/visidog/unsigned";

pub struct Signer<'a> {
    pub git: &'a Git,
    pub host: &'a Host,
    pub anchor: &'a Anchor,
}

impl Signer<'_> {
    /// Makes a commit that is on no branch yet, signed if the repository's commits are. Gives its id.
    pub fn commit_tree(&self, tree: &str, parents: &[&str], message: &str) -> Result<CommitId> {
        if !self.git.signs_commits() {
            return commit_tree(self.git, tree, parents, message);
        }
        let mut arguments = vec!["commit-tree", "-S", "-m", message, tree];
        arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        Ok(CommitId::new(self.run(&arguments, &identity(self.git))?.trim()))
    }

    /// If that fails, HEAD goes back to `parent`.
    pub fn sign_head(&self, parent: Option<&str>, env: &[(String, String)]) -> Result<()> {
        let amend = ["commit", "--quiet", "--amend", "--only", "--allow-empty", "--no-edit", "--cleanup=verbatim"];
        let signed = self.run(&amend, env);
        if signed.is_err() {
            self.git.output(&["update-ref", UNSIGNED, "HEAD"])?;
            match parent {
                Some(parent) => self.git.output(&["update-ref", "-m", "visidog: not signed", "HEAD", parent])?,
                None => self.git.output(&["update-ref", "-d", "HEAD"])?,
            };
        }
        signed.map(drop)
    }

    fn run(&self, arguments: &[&str], env: &[(String, String)]) -> Result<String> {
        // One that has failed is not waited for again.
        if self.anchor.signer_fault.get().is_none() {
            let quiet = ["git", "-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "core.hooksPath=/dev/null"];
            let argv = quiet.iter().chain(arguments).map(ToString::to_string).collect();
            let limit = deadline::time_to_save().map_or(LIMIT, |left| left.min(LIMIT));
            let job = Job { argv, dir: self.git.root.clone(), env: env.into(), limit: Some(limit), ..Job::default() };
            let output = self.host.unconfined().run(&job)?;
            let fault = match output.ending {
                Ending::Exited(0) => return Ok(output.stdout),
                Ending::Stopped => return Err(Interrupted.into()),
                Ending::Exited(_) => {
                    format!("failed: {}", text::one_line(&self.host.secrets.redact(&output.text()), 600))
                }
                _ => format!("gave no answer in {} seconds, and may be waiting for a passphrase", limit.as_secs()),
            };
            let _ = self.anchor.signer_fault.set(fault);
        }
        bail!(UserError::new(
            format!(
                "Commits cannot be signed, as git's signing program {}",
                self.anchor.signer_fault.get().map_or("", |fault| fault.trim_end_matches('.'))
            ),
            "unlock the key, or turn off commit.gpgsign for this repository, then run again"
        ))
    }
}
