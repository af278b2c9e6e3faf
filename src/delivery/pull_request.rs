//! Finds, opens and updates the pull request of a goal's branch, for `--pr`.

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, ApiError, ApiErrorKind, error_message};
use super::remote_calls::RemoteCalls;
use crate::error::UserError;
use crate::ids::CommitId;
use crate::text;

/// GitHub allows 256 and 65,536 characters, and a character may count as two.
const MAX_TITLE_CHARS: usize = 120;
const MAX_BODY_CHARS: usize = 32_000;
/// Ends each description, so that a workflow can tell a goal's pull request from the others.
const MARK: &str = "<!-- visidog goal -->";

/// What a pull request is opened or updated with.
pub struct PullRequestContent {
    pub title: String,
    pub body: String,
    pub draft: bool,
    /// If this is false, an open pull request is updated, but no new one is opened.
    pub may_open: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PullRequest {
    pub number: u64,
    pub html_url: String,
    pub head: BranchTip,
    base: BranchTip,
    node_id: String,
    state: String,
    draft: bool,
    merged_at: Option<String>,
}

/// A pull request's head or base.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct BranchTip {
    #[serde(rename = "ref")]
    pub branch: String,
    pub sha: Option<CommitId>,
    /// Null for a fork that was deleted.
    repo: serde_json::Value,
}

impl PullRequest {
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

pub fn get(api: &Api, calls: &RemoteCalls, number: u64) -> Result<PullRequest> {
    api.get(calls, &api.url(&["pulls", &number.to_string()])?)
}

/// The branch's open pull request, or else its latest.
pub fn find(api: &Api, calls: &RemoteCalls, branch: &str) -> Result<Option<PullRequest>> {
    let mut url = api.url(&["pulls"])?;
    url.query_pairs_mut().append_pair("head", &format!("{}:{branch}", api.owner)).append_pair("state", "all");
    let listed: Vec<PullRequest> = api.list(calls, url).map_err(with_permission_hint)?;
    // GitHub ignores a filter that it cannot read.
    let of_branch = listed.into_iter().filter(|pull| pull.head.branch == branch);
    Ok(of_branch.max_by_key(|pull| (pull.is_open(), pull.number)))
}

pub fn open(
    api: &Api,
    calls: &RemoteCalls,
    head: &str,
    base: &str,
    proposal: &PullRequestContent,
) -> Result<PullRequest> {
    let title = text::one_line(&calls.host.secrets.redact(&proposal.title), MAX_TITLE_CHARS);
    let mut request =
        json!({"title": title, "head": head, "base": base, "body": body(calls, proposal), "draft": proposal.draft});
    let post = |request: &serde_json::Value| {
        let reply = api.call(calls, Method::POST, &api.url(&["pulls"])?, Some(request))?;
        serde_json::from_value::<PullRequest>(reply).context("GitHub's reply names no pull request")
    };
    let mut opened = post(&request);
    if opened.as_ref().is_err_and(|error| ApiError::kind_of(error) == Some(ApiErrorKind::DraftsUnsupported)) {
        request["draft"] = false.into();
        opened = post(&request);
    }
    // An attempt whose reply was lost may have opened it.
    opened.or_else(|error| match find(api, calls, head) {
        Ok(Some(pull)) if pull.is_open() => Ok(pull),
        _ => Err(with_permission_hint(error)),
    })
}

/// Leaves the title alone, as reviewers edit it. A pull request that is ready never becomes a draft again.
pub fn update(api: &Api, calls: &RemoteCalls, pull: &PullRequest, proposal: &PullRequestContent) -> Result<()> {
    let url = api.url(&["pulls", &pull.number.to_string()])?;
    let request = json!({"body": body(calls, proposal)});
    api.call(calls, Method::PATCH, &url, Some(&request)).map_err(with_permission_hint)?;
    if pull.draft && !proposal.draft {
        mark_ready(api, calls, pull)?;
    }
    Ok(())
}

/// Uses GraphQL, because the REST API has no call for this.
fn mark_ready(api: &Api, calls: &RemoteCalls, pull: &PullRequest) -> Result<()> {
    let query =
        "mutation($id: ID!) { markPullRequestReadyForReview(input: {pullRequestId: $id}) { pullRequest { isDraft } } }";
    let request = json!({"query": query, "variables": {"id": pull.node_id}});
    let reply = api.call(calls, Method::POST, &api.graphql, Some(&request))?;
    ensure!(reply["errors"][0].is_null(), "GitHub refused to mark it ready for review: {}", error_message(&reply));
    Ok(())
}

fn body(calls: &RemoteCalls, proposal: &PullRequestContent) -> String {
    format!("{}\n{MARK}\n", text::clip(&calls.host.secrets.redact(&proposal.body), MAX_BODY_CHARS))
}

fn with_permission_hint(error: anyhow::Error) -> anyhow::Error {
    if ApiError::kind_of(&error) != Some(ApiErrorKind::Denied) {
        return error;
    }
    UserError::new(
        "access was denied",
        "give the token `pull-requests: write`, and let Actions create pull requests in the repository's settings",
    )
    .because(error)
}
