//! Gets a goal's branch and its state to the remote, or else into a bundle.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::Branch;
use super::survey::Fate;
use crate::delivery::commit::commit_tree;
use crate::delivery::github::variable;
use crate::delivery::message::Message;
use crate::delivery::remote::{Remote, Update, branch_ref};
use crate::delivery::signing::{Signer, UNSIGNED};
use crate::delivery::{Proposal, RemoteCalls, Reply, worktree};
use crate::ids::CommitId;

/// What the remote has, as far as this run knows.
#[derive(Default)]
pub struct Pushed {
    pub tip: Option<CommitId>,
    pub state: Option<CommitId>,
    /// Of the work that `tip` holds.
    pub fate: Fate,
    /// Someone added to a rejected branch, and the pull request doesn't keep those commits.
    pub has_unkept_commits: bool,
    /// The tip and the state of a push that was cut off, and may have arrived all the same.
    pub attempt: Option<(CommitId, CommitId)>,
}

/// What has become of a goal's pull request.
pub enum Proposed {
    Nothing,
    Open {
        number: u64,
        url: String,
    },
    /// A person closed it during the run.
    Rejected,
}

impl Branch {
    fn remote(&self) -> Result<&Remote> {
        self.repository.remote.as_ref().context("there is no remote")
    }

    /// Whether the remote has a branch of this name with commits that are neither merged nor rejected.
    pub fn has_commits_on_remote(&self) -> bool {
        let pushed = self.pushed();
        pushed.fate == Fate::Live && pushed.tip != self.origin.start && self.has_commits()
    }

    /// Whether the remote has all that is committed.
    pub fn is_pushed(&self) -> bool {
        let pushed = self.pushed();
        pushed.fate == Fate::Live && pushed.tip == self.tip()
    }

    /// Pushes the branch and its saved state together.
    pub fn push(&self, calls: &RemoteCalls) -> Result<()> {
        let remote = self.remote()?;
        let mut pushed = self.pushed();
        if let Some((tip, state)) = pushed.attempt.take()
            && remote.ask(calls, &self.state_ref())?.as_ref() == Some(&state)
        {
            *pushed = Pushed { tip: Some(tip), state: Some(state), fate: Fate::Live, ..Pushed::default() };
        }
        if let Some(merged) = pushed.tip.as_ref().filter(|_| pushed.fate == Fate::Merged) {
            self.join(merged, calls)?;
        }
        let tip = self.tip().context("there is no commit")?;
        let state = self.state_on_top_of(pushed.state.as_deref())?;

        let rejected = pushed.tip.clone().filter(|_| pushed.fate == Fate::Rejected);
        let mut updates = Vec::new();
        if let Some(unkept) = rejected.as_ref().filter(|_| pushed.has_unkept_commits) {
            let reference = format!("refs/visidog/earlier/{unkept:.12}");
            remote.push(calls, &[Update { reference, commit: Some(unkept.clone()), replaces: None }])?;
        }
        if pushed.state.as_ref() != Some(&state) {
            updates.push(Update { reference: self.state_ref(), commit: Some(state.clone()), replaces: None });
        }
        if pushed.tip.as_ref() != Some(&tip) {
            updates.push(Update { reference: branch_ref(&self.name), commit: Some(tip.clone()), replaces: rejected });
        }
        if !updates.is_empty() {
            pushed.attempt = Some((tip.clone(), state.clone()));
            push_or_recreate(remote, calls, updates)?;
        }
        *pushed = Pushed { tip: Some(tip.clone()), state: Some(state), fate: Fate::Live, ..Pushed::default() };
        self.repository.remember(&self.name, Some(&tip))
    }

    /// After a squash the old commits are in no other branch. As a second parent they need no force.
    fn join(&self, merged: &str, calls: &RemoteCalls) -> Result<()> {
        let git = self.git();
        let tip = self.tip().context("there is no commit")?;
        if git.is_ancestor(merged, &tip) {
            return Ok(());
        }
        let body = "Its earlier commits were squashed or rebased into the base. This changes no file.";
        let message =
            Message::in_style(git, &format!("Begin {} again after its merge", self.name), body).text(&self.id);
        let signer = Signer { git, host: &calls.host, anchor: &self.anchor };
        let join = signer.commit_tree(&format!("{tip}^{{tree}}"), &[&tip, merged], &message)?;
        git.output(&["update-ref", &branch_ref(&self.name), &join])?;
        self.anchor.advance(Some(join));
        self.save_state()
    }

    /// The saved state as a commit that follows the remote's, so that two machines can't overwrite each other.
    fn state_on_top_of(&self, parent: Option<&str>) -> Result<CommitId> {
        let git = self.git();
        let saved = self.saved().as_ref().map(|saved| saved.commit.clone()).context("no state was saved")?;
        let tree_of = |commit: &str| git.text(&["rev-parse", &format!("{commit}^{{tree}}")]);
        let tree = tree_of(&saved)?;
        match parent {
            Some(parent) if tree_of(parent)? == tree => Ok(CommitId::new(parent)),
            _ => commit_tree(git, &tree, parent.as_slice(), &self.state_message()),
        }
    }

    /// For a goal with nothing to merge: removes the remote's state, and its branch if that has no commit of its own.
    pub fn withdraw(&self, calls: &RemoteCalls) -> Result<()> {
        let mut pushed = self.pushed();
        let deletion = |reference, present| [Update { reference, commit: None, replaces: Some(present) }];
        if let Some(state) = pushed.state.take() {
            self.remote()?.push(calls, &deletion(self.state_ref(), state))?;
        }
        if pushed.fate == Fate::Live
            && let Some(tip) = pushed.tip.take()
        {
            pushed.fate = Fate::Gone;
            self.repository.remember(&self.name, None)?;
            self.remote()?.push(calls, &deletion(branch_ref(&self.name), tip))?;
        }
        Ok(())
    }

    /// Opens or updates the pull request.
    pub fn propose(&self, calls: &RemoteCalls, mut proposal: Proposal) -> Result<Proposed> {
        let Some(api) = &self.repository.api else { return Ok(Proposed::Nothing) };
        if let Some(issue) = self.origin.issue {
            proposal.body.insert_str(0, &format!("Closes #{issue}\n\n"));
        }
        let pull = match api.pull_of(calls, &self.name)? {
            Some(pull) if pull.is_open() => api.update_pull(calls, &pull, &proposal).map(|()| pull)?,
            Some(pull) if pull.is_rejected() && pull.number > self.origin.earlier_pull => {
                return Ok(Proposed::Rejected);
            }
            Some(pull) if pull.is_merged() && pull.head.sha == self.tip() => return Ok(Proposed::Nothing),
            _ if !proposal.worth_opening => return Ok(Proposed::Nothing),
            _ => {
                let base = self.base_on_remote().context("the remote has no default branch to merge into")?;
                api.open_pull(calls, &self.name, base, &proposal)?
            }
        };
        Ok(Proposed::Open { number: pull.number, url: pull.html_url })
    }

    pub fn reply(&self, calls: &RemoteCalls, pull: u64, reply: &Reply) -> Result<()> {
        self.repository.api.as_ref().context("there is no pull request")?.reply(calls, pull, reply)
    }

    fn base_on_remote(&self) -> Option<&String> {
        let remote = self.repository.remote.as_ref()?;
        self.origin.base.as_ref().filter(|base| remote.head(base).is_some()).or(remote.default_branch.as_ref())
    }

    pub fn fetch_some_history(&self, calls: &RemoteCalls) {
        if let Some((remote, base)) = self.repository.remote.as_ref().zip(self.base_on_remote()) {
            remote.fetch_some_history(calls, base);
        }
    }

    /// A file from which any clone of the base can fetch the branch and its state. Gives its path.
    pub fn bundle(&self) -> Result<PathBuf> {
        let git = self.git();
        let project = &self.repository.project;
        let folder = variable("RUNNER_TEMP").map_or_else(|| worktree::main_state(project, &self.id), PathBuf::from);
        let folder = folder.join("visidog-bundles");
        std::fs::create_dir_all(&folder)?;
        let path = folder.join(format!("{}.bundle", project.goal_key(&self.id)));

        let mut revisions = vec![branch_ref(&self.name)];
        if let Some(saved) = &*self.saved() {
            // Without the state's history, which a shallow clone lacks.
            let alone = commit_tree(git, &format!("{}^{{tree}}", saved.commit), &[], &self.state_message())?;
            git.output(&["update-ref", &self.state_ref(), &alone])?;
            revisions.push(self.state_ref());
        }
        if git.commit(&format!("{UNSIGNED}^")).is_some_and(|parent| Some(parent) == self.tip()) {
            revisions.push(UNSIGNED.into());
        }
        let on_remote = self.base_on_remote().and_then(|base| self.repository.remote.as_ref()?.head(base));
        let shared = on_remote.and_then(|base| git.merge_base(base, &branch_ref(&self.name)));
        revisions.extend(shared.or(self.origin.start.clone()).map(|start| format!("^{start}")));
        let create = ["bundle", "create", "--quiet", &path.to_string_lossy()].map(String::from);
        git.output(&[&create[..], &revisions].concat())?;
        Ok(path)
    }
}

/// A remote that allows no forced push may still let a rejected branch be deleted.
fn push_or_recreate(remote: &Remote, calls: &RemoteCalls, mut updates: Vec<Update>) -> Result<()> {
    let Err(error) = remote.push(calls, &updates) else { return Ok(()) };
    let Some(forced) = updates.iter_mut().find(|update| update.replaces.is_some()) else { return Err(error) };
    let deletion = Update { reference: forced.reference.clone(), commit: None, replaces: forced.replaces.take() };
    remote.push(calls, &[deletion]).map_err(|_| error)?;
    remote.push(calls, &updates)
}
