//! `--pr`: one open pull request for a goal's branch, through GitHub's REST and GraphQL APIs.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Method, StatusCode, Url};
use serde_json::{Value, json};

use super::Line;
use super::github::GitHub;
use crate::text;

/// GitHub allows 256 and 65,536 characters. A character may take four bytes or two UTF-16 units.
const LONGEST_TITLE: usize = 120;
const LONGEST_BODY: usize = 30_000;
const ATTEMPTS: u32 = 3;

pub struct Proposal {
    pub title: String,
    pub body: String,
    pub draft: bool,
    /// Without it, only a pull request that is open already is brought up to date.
    pub worth_opening: bool,
}

pub struct Pulls {
    token: String,
    owner: String,
    url: Url,
    graphql: Url,
}

impl Pulls {
    pub fn new(github: &GitHub, remote: &str) -> Result<Pulls> {
        let token = github.token.clone().context(
            "--pr needs a GitHub token\nnext: set GITHUB_TOKEN or GH_TOKEN, or use --push and open the pull request yourself",
        )?;
        let (owner, name) = github.repository(remote).with_context(|| {
            format!("--pr cannot tell the repository's name, as the remote is not on {}\nnext: set GITHUB_REPOSITORY to OWNER/NAME, or use --push", github.server)
        })?;
        let url = format!("{}/repos/{owner}/{name}/pulls", github.api.as_str().trim_end_matches('/')).parse()?;
        Ok(Pulls { token, owner, url, graphql: github.graphql.clone() })
    }

    /// Opens or updates the pull request, and gives its address.
    pub fn propose(&self, line: &Line, head: &str, base: &str, proposal: &Proposal) -> Result<Option<String>> {
        let redact = |text: &str| line.host.secrets.redact(text);
        let (title, body) = (
            text::one_line(&redact(&proposal.title), LONGEST_TITLE),
            text::clip(&redact(&proposal.body), LONGEST_BODY),
        );
        let pull = match self.find(line, head)? {
            Some(open) => {
                // The title is left alone, as reviewers edit it.
                let url = format!("{}/{}", self.url, open["number"].as_u64().context("GitHub gave no number")?);
                self.call(line, Method::PATCH, &url.parse()?, Some(&json!({"body": body})))?;
                if open["draft"].as_bool().is_some_and(|draft| draft != proposal.draft) {
                    unless_no_drafts(self.set_draft(line, &open, proposal.draft), || Ok(()))?;
                }
                open
            }
            None if !proposal.worth_opening => return Ok(None),
            None => {
                let open = |draft: bool| {
                    let pull = json!({"title": title, "head": head, "base": base, "body": body, "draft": draft});
                    self.call(line, Method::POST, &self.url, Some(&pull))
                };
                // An attempt whose reply was lost may have opened it.
                unless_no_drafts(open(proposal.draft), || open(false))
                    .or_else(|error| self.find(line, head).ok().flatten().ok_or(error))?
            }
        };
        Ok(Some(pull["html_url"].as_str().context("GitHub's reply names no pull request")?.to_owned()))
    }

    fn find(&self, line: &Line, head: &str) -> Result<Option<Value>> {
        let mut url = self.url.clone();
        url.query_pairs_mut().append_pair("head", &format!("{}:{head}", self.owner)).append_pair("state", "open");
        let listed = self.call(line, Method::GET, &url, None)?;
        // GitHub ignores a filter that it cannot read.
        let is_ours = |pull: &&Value| pull["head"]["ref"].as_str().is_none_or(|branch| branch == head);
        Ok(listed.as_array().context("GitHub's reply is no list of pull requests")?.iter().find(is_ours).cloned())
    }

    /// REST cannot change this.
    fn set_draft(&self, line: &Line, pull: &Value, draft: bool) -> Result<()> {
        let mutation = if draft { "convertPullRequestToDraft" } else { "markPullRequestReadyForReview" };
        let query = format!(
            "mutation($id: ID!) {{ {mutation}(input: {{pullRequestId: $id}}) {{ pullRequest {{ isDraft }} }} }}"
        );
        let request = json!({"query": query, "variables": {"id": pull["node_id"]}});
        let reply = self.call(line, Method::POST, &self.graphql, Some(&request))?;
        ensure!(reply["errors"][0].is_null(), "GitHub refused {mutation}: {}", complaint(&reply));
        Ok(())
    }

    fn call(&self, line: &Line, method: Method, url: &Url, body: Option<&Value>) -> Result<Value> {
        let mut attempt = 1;
        loop {
            let (status, reply) = line.request(url, |client| {
                let request = client.request(method.clone(), url.clone()).bearer_auth(&self.token);
                let request = request
                    .header("Accept", "application/vnd.github+json")
                    .header("X-GitHub-Api-Version", "2022-11-28");
                body.into_iter().fold(request, |request, body| request.json(body))
            })?;
            if status.is_success() {
                return Ok(reply);
            }
            if !status.is_server_error() || attempt == ATTEMPTS {
                let said = complaint(&reply);
                return Err(anyhow!("GitHub answered {status}: {said}{}", hint(status, &said)));
            }
            line.host.stop.sleep(Duration::from_millis(500) * attempt);
            attempt += 1;
        }
    }
}

/// Some of GitHub's plans have no drafts.
fn unless_no_drafts<T>(tried: Result<T>, otherwise: impl FnOnce() -> Result<T>) -> Result<T> {
    match tried {
        Err(error) if error.to_string().contains("Draft pull requests are not supported") => otherwise(),
        tried => tried,
    }
}

fn complaint(reply: &Value) -> String {
    let details = reply["errors"].as_array().into_iter().flatten();
    let parts = [reply].into_iter().chain(details).filter_map(|part| {
        let of_field = || Some(format!("{} is {}", part["field"].as_str()?, part["code"].as_str()?));
        part["message"].as_str().or(part.as_str()).map(String::from).or_else(of_field)
    });
    text::one_line(&parts.collect::<Vec<_>>().join(": "), 400)
}

fn hint(status: StatusCode, said: &str) -> &'static str {
    match status.as_u16() {
        403 | 429 if said.contains("rate limit") => " (run again later)",
        403 | 404 => {
            " (the token needs `pull-requests: write`, and the repository's settings must let Actions create pull requests)"
        }
        301 | 307 => " (the repository has moved: update the remote's address)",
        _ => "",
    }
}
