//! Signs commits. This is a step of its own, because hooks run in the sandbox, which hides the keys.

use std::time::Duration;

use anyhow::Result;

use super::commit_target::CommitTarget;
use super::commit_tree::{commit_tree, commit_tree_arguments, fallback_identity};
use crate::error::UserError;
use crate::ids::CommitId;
use crate::process::{Host, Job, JobEnding, deadline};
use crate::proof::Interrupted;
use crate::text;
use crate::workspace::Git;

/// Long enough to touch a key or type a passphrase.
const TIME_LIMIT: Duration = Duration::from_secs(20);
/// Points to the last commit that could not be signed, so that a bundle can carry it.
pub const UNSIGNED_REF: &str = "refs/visidog/unsigned";

pub struct Signer<'a> {
    pub git: &'a Git,
    pub host: &'a Host,
    pub target: &'a CommitTarget,
}

impl Signer<'_> {
    /// Makes a commit that is on no branch yet, and signs it if the repository's settings ask for that.
    pub fn commit_tree(&self, tree: &str, parents: &[&CommitId], message: &str) -> Result<CommitId> {
        if !self.git.signs_commits() {
            return commit_tree(self.git, tree, parents, message);
        }
        let output = self.run(&commit_tree_arguments("-S", tree, parents, message), &fallback_identity(self.git))?;
        Ok(CommitId::new(output.trim()))
    }

    /// Replaces HEAD with a signed copy. If signing fails, HEAD goes back to `parent`.
    pub fn sign_head(&self, parent: Option<&CommitId>, env: &[(String, String)]) -> Result<()> {
        let amend = ["commit", "--quiet", "--amend", "--only", "--allow-empty", "--no-edit", "--cleanup=verbatim"];
        let Err(error) = self.run(&amend, env) else { return Ok(()) };
        self.git.output(&["update-ref", UNSIGNED_REF, "HEAD"])?;
        match parent {
            Some(parent) => self.git.output(&["update-ref", "-m", "visidog: not signed", "HEAD", parent])?,
            None => self.git.output(&["update-ref", "-d", "HEAD"])?,
        };
        Err(error)
    }

    fn run(&self, arguments: &[&str], env: &[(String, String)]) -> Result<String> {
        if let Some(reason) = self.target.signing_error.get() {
            return Err(cannot_sign(reason));
        }
        let git = ["git", "-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "core.hooksPath=/dev/null"];
        let argv = git.iter().chain(arguments).map(ToString::to_string).collect();
        let limit = deadline::time_to_save().map_or(TIME_LIMIT, |left| left.min(TIME_LIMIT));
        let job = Job { argv, dir: self.git.root.clone(), env: env.into(), time_limit: Some(limit), ..Job::default() };
        let output = self.host.unconfined().run(&job)?;
        let reason = match output.ending {
            JobEnding::Exited(0) => return Ok(output.stdout),
            JobEnding::Stopped => return Err(Interrupted.into()),
            JobEnding::Exited(_) => {
                format!("failed: {}", text::one_line(&self.host.secrets.redact(&output.text()), 600))
            }
            _ => format!("gave no answer in {} seconds, and may be waiting for a passphrase", limit.as_secs()),
        };
        Err(cannot_sign(self.target.signing_error.get_or_init(|| reason)))
    }
}

fn cannot_sign(reason: &str) -> anyhow::Error {
    UserError::new(
        format!("Commits cannot be signed, as git's signing program {}", reason.trim_end_matches('.')),
        "unlock the key, or turn off commit.gpgsign for this repository, then run again",
    )
    .into()
}
