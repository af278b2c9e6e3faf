//! The repository that goals' branches are in: its remote, GitHub's API, and the names of a goal's refs.

use anyhow::{Context, Result, ensure};

use super::paths::GoalPaths;
use crate::config::Config;
use crate::contract::GoalLocation;
use crate::delivery::api::Api;
use crate::delivery::github::GitHub;
use crate::delivery::remote::{Remote, branch_ref};
use crate::delivery::{DeliveryLevel, RemoteCalls};
use crate::error::UserError;
use crate::ids::{CommitId, GoalId};
use crate::workspace::{Git, Project};

pub const MEMORY_REF: &str = "refs/visidog/memory";
const STATE_REF_PREFIX: &str = "refs/visidog/state/";

pub struct Repository {
    pub project: Project,
    pub config: Config,
    pub git: Git,
    pub level: DeliveryLevel,
    /// Set under `--push` and `--pr`.
    pub remote: Option<Remote>,
    /// Set under `--pr`.
    pub api: Option<Api>,
}

impl Repository {
    /// A repository with no remote yet.
    pub fn open(project: &Project, config: &Config, level: DeliveryLevel) -> Result<Repository> {
        let git = project.git.clone().context("there is no git repository")?;
        Ok(Repository { project: project.clone(), config: config.clone(), git, level, remote: None, api: None })
    }

    /// Finds the remote, and lists the goals' refs and `current_branch` on it.
    pub fn connect(&mut self, current_branch: Option<&str>, calls: &RemoteCalls) -> Result<()> {
        let github = GitHub::from_environment()?;
        let mut remote = Remote::find(&self.git, &github)?;
        if self.level == DeliveryLevel::PullRequest {
            ensure!(
                github.token.is_some(),
                UserError::new(
                    "--pr needs a GitHub token",
                    "set GITHUB_TOKEN or GH_TOKEN, or use --push and open the pull request yourself"
                )
            );
            self.api = Some(Api::new(&github, &remote.url).context("--pr")?);
        }
        let goal_branches = branch_ref(&format!("{}*", self.config.branch_prefix));
        let mut references = vec![goal_branches, format!("{STATE_REF_PREFIX}*"), MEMORY_REF.into()];
        references.extend(current_branch.map(branch_ref));
        remote.list_refs(calls, &references)?;
        self.remote = Some(remote);
        Ok(())
    }

    pub fn branch_name(&self, id: &GoalId) -> String {
        format!("{}{id}", self.config.branch_prefix)
    }

    /// The goal that a branch of this name would belong to.
    pub fn goal_of_branch(&self, branch: &str) -> Option<GoalId> {
        branch.strip_prefix(&self.config.branch_prefix).map(GoalId::new)
    }

    pub fn state_ref(&self, id: &GoalId) -> String {
        // Two projects in one repository can share a goal's id only if one has a branch prefix of its own.
        if self.config.branch_prefix == Config::default().branch_prefix {
            format!("{STATE_REF_PREFIX}{id}")
        } else {
            format!("{STATE_REF_PREFIX}{}", self.project.goal_key(id))
        }
    }

    pub fn paths(&self, location: &GoalLocation) -> GoalPaths {
        GoalPaths::new(&self.project, &self.config, location)
    }

    /// Records where the remote has a branch. That tells one that was deleted there from one that was never pushed.
    pub fn record_remote_tip(&self, branch: &str, tip: Option<&CommitId>) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        for reference in [recorded_tip_ref(branch), format!("refs/remotes/{}/{branch}", remote.name)] {
            match tip {
                Some(tip) => self.git.output(&["update-ref", &reference, tip])?,
                None => self.git.output(&["update-ref", "-d", &reference])?,
            };
        }
        Ok(())
    }

    pub fn recorded_remote_tip(&self, branch: &str) -> Option<CommitId> {
        self.git.resolve_commit(&recorded_tip_ref(branch)).ok().flatten()
    }
}

fn recorded_tip_ref(branch: &str) -> String {
    format!("refs/visidog/pushed/{branch}")
}
