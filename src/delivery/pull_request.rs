//! `--pr`: finding, opening and updating the pull request of a goal's branch.

use anyhow::{Context, Result, ensure};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::RemoteCalls;
use super::api::{Api, Refusal, complaint};
use crate::ids::CommitId;
use crate::text;

/// GitHub allows 256 and 65,536 characters, and a character may count as two.
const LONGEST_TITLE: usize = 120;
const LONGEST_BODY: usize = 32_000;
/// Ends each description, so that a workflow can tell a goal's pull request from the others.
const MARK: &str = "<!-- visidog goal -->";

pub struct Proposal {
    pub title: String,
    pub body: String,
    pub draft: bool,
    /// Without it, only a pull request that is open already is brought up to date.
    pub worth_opening: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pull {
    pub number: u64,
    pub html_url: String,
    pub head: End,
    base: End,
    node_id: String,
    state: String,
    draft: bool,
    merged_at: Option<String>,
}

/// A pull request's head or base.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct End {
    #[serde(rename = "ref")]
    pub branch: String,
    pub sha: Option<CommitId>,
    /// Null for a fork that was deleted.
    repo: serde_json::Value,
}

impl Pull {
    pub fn is_from_fork(&self) -> bool {
        self.head.repo["full_name"] != self.base.repo["full_name"] && self.base.repo["full_name"].is_string()
    }

    pub fn is_open(&self) -> bool {
        self.state != "closed"
    }

    pub fn is_merged(&self) -> bool {
        self.merged_at.is_some()
    }

    pub fn is_rejected(&self) -> bool {
        !self.is_open() && !self.is_merged()
    }
}

impl Api {
    pub fn pull(&self, calls: &RemoteCalls, number: u64) -> Result<Pull> {
        self.get(calls, &self.url(&["pulls", &number.to_string()])?)
    }

    /// The branch's open pull request, or else its latest.
    pub fn pull_of(&self, calls: &RemoteCalls, branch: &str) -> Result<Option<Pull>> {
        let mut url = self.url(&["pulls"])?;
        url.query_pairs_mut().append_pair("head", &format!("{}:{branch}", self.owner)).append_pair("state", "all");
        let listed: Vec<Pull> = self.list(calls, url).map_err(with_permissions)?;
        // GitHub ignores a filter that it cannot read.
        let ours = listed.into_iter().filter(|pull| pull.head.branch == branch);
        Ok(ours.max_by_key(|pull| (pull.is_open(), pull.number)))
    }

    pub fn open_pull(&self, calls: &RemoteCalls, head: &str, base: &str, proposal: &Proposal) -> Result<Pull> {
        let title = text::one_line(&calls.host.secrets.redact(&proposal.title), LONGEST_TITLE);
        let open = |draft: bool| {
            let pull =
                json!({"title": title, "head": head, "base": base, "body": body(calls, proposal), "draft": draft});
            let opened = self.call(calls, Method::POST, &self.url(&["pulls"])?, Some(&pull))?;
            serde_json::from_value::<Pull>(opened).context("GitHub's reply names no pull request")
        };
        let opened = match open(proposal.draft) {
            // Some of GitHub's plans have none.
            Err(error) if error.to_string().contains("Draft pull requests are not supported") => open(false),
            opened => opened,
        };
        // An attempt whose reply was lost may have opened it.
        opened
            .or_else(|error| self.pull_of(calls, head).ok().flatten().filter(Pull::is_open).ok_or(error))
            .map_err(with_permissions)
    }

    /// The title is left alone, as reviewers edit it. A pull request that is ready never becomes a draft again.
    pub fn update_pull(&self, calls: &RemoteCalls, pull: &Pull, proposal: &Proposal) -> Result<()> {
        let url = self.url(&["pulls", &pull.number.to_string()])?;
        self.call(calls, Method::PATCH, &url, Some(&json!({"body": body(calls, proposal)})))
            .map_err(with_permissions)?;
        if pull.draft && !proposal.draft {
            self.mark_ready(calls, pull)?;
        }
        Ok(())
    }

    /// REST cannot do this.
    fn mark_ready(&self, calls: &RemoteCalls, pull: &Pull) -> Result<()> {
        let query = "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } } }";
        let request = json!({"query": query, "variables": {"id": pull.node_id}});
        let reply = self.call(calls, Method::POST, &self.graphql, Some(&request))?;
        ensure!(reply["errors"][0].is_null(), "GitHub refused to mark it ready for review: {}", complaint(&reply));
        Ok(())
    }
}

fn body(calls: &RemoteCalls, proposal: &Proposal) -> String {
    format!("{}\n{MARK}\n", text::clip(&calls.host.secrets.redact(&proposal.body), LONGEST_BODY))
}

fn with_permissions(error: anyhow::Error) -> anyhow::Error {
    match Refusal::status_of(&error) {
        Some(StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => anyhow::anyhow!(
            "{error} (the token needs `pull-requests: write`, and the repository's settings must let Actions create pull requests)"
        ),
        _ => error,
    }
}
