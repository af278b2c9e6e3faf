//! Reads GitHub's addresses, the token and the workflow's event from the environment.

use anyhow::{Context, Result};
use reqwest::Url;

use crate::process::variable;

pub struct GitHub {
    pub server: Url,
    pub api: Url,
    pub graphql: Url,
    pub token: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct RepositoryName {
    pub owner: String,
    pub name: String,
}

impl RepositoryName {
    /// Reads `OWNER/NAME`, with or without `.git` and surrounding slashes.
    fn parse(path: &str) -> Option<RepositoryName> {
        let (owner, name) = path.trim_matches('/').trim_end_matches(".git").split_once('/')?;
        let is_valid =
            |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if !is_valid(owner) || !is_valid(name) {
            return None;
        }
        Some(RepositoryName { owner: owner.into(), name: name.into() })
    }
}

impl GitHub {
    pub fn from_environment() -> Result<GitHub> {
        let server = url_from("GITHUB_SERVER_URL", "https://github.com".into())?;
        let default_api = if server.host_str() == Some("github.com") {
            "https://api.github.com".into()
        } else {
            format!("{}/api/v3", server.as_str().trim_end_matches('/'))
        };
        let api = url_from("GITHUB_API_URL", default_api)?;
        let api_root = api.as_str().trim_end_matches('/').trim_end_matches("/v3");
        let graphql = url_from("GITHUB_GRAPHQL_URL", format!("{api_root}/graphql"))?;
        Ok(GitHub { server, api, graphql, token: variable("GH_TOKEN").or_else(|| variable("GITHUB_TOKEN")) })
    }

    /// Whether git reaches `remote` over HTTP on this very server, with no password in the address.
    pub fn may_send_token_to(&self, remote: &str) -> bool {
        Url::parse(remote).is_ok_and(|url| url.origin() == self.server.origin() && url.password().is_none())
    }

    /// The repository that the address `remote` names on this server, or else the one in GITHUB_REPOSITORY.
    pub fn repository(&self, remote: &str) -> Option<RepositoryName> {
        // `git@host:owner/name` is short for an SSH URL.
        let address =
            if remote.contains("://") { remote.into() } else { format!("ssh://{}", remote.replacen(':', "/", 1)) };
        if let Ok(url) = Url::parse(&address)
            && url.host_str() == self.server.host_str()
            && let Some(name) = RepositoryName::parse(url.path())
        {
            return Some(name);
        }
        RepositoryName::parse(&variable("GITHUB_REPOSITORY")?)
    }
}

fn url_from(name: &str, default: String) -> Result<Url> {
    let url = Url::parse(&variable(name).unwrap_or(default)).ok();
    url.filter(Url::has_host).with_context(|| format!("{name} is not a URL"))
}

/// The event that started this GitHub Actions workflow. Outside a workflow it is null.
pub fn event() -> serde_json::Value {
    let json = variable("GITHUB_EVENT_PATH").and_then(|path| std::fs::read(path).ok());
    json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default()
}

/// The number of the pull request that this workflow runs for.
pub fn pull_request_of_event() -> Option<u64> {
    let event = event();
    if let Some(number) = event["pull_request"]["number"].as_u64() {
        return Some(number);
    }
    // The event for a comment calls the pull request an issue.
    if !event["issue"]["pull_request"].is_null()
        && let Some(number) = event["issue"]["number"].as_u64()
    {
        return Some(number);
    }
    variable("GITHUB_REF")?.strip_prefix("refs/pull/")?.split('/').next()?.parse().ok()
}

/// Whether visidog is running in a workflow for a pull request.
pub fn is_on_pull_request() -> bool {
    pull_request_of_event().is_some()
}

#[cfg(test)]
mod tests {
    use super::{GitHub, RepositoryName, Url};

    #[test]
    fn only_the_server_itself_gets_the_token_and_names_a_repository() {
        let url = Url::parse("https://git.example").unwrap();
        let github = GitHub { server: url.clone(), api: url.clone(), graphql: url, token: None };
        for remote in ["https://git.example/a/b.git", "git@git.example:a/b.git", "ssh://git@git.example:22/a/b/"] {
            assert_eq!(
                github.repository(remote),
                Some(RepositoryName { owner: "a".into(), name: "b".into() }),
                "{remote}"
            );
        }
        assert!(github.may_send_token_to("https://git.example/a/b"));
        for remote in
            ["http://git.example/a/b", "https://git.example.test/a/b", "https://git.example@other.test/a", "/a/b"]
        {
            assert!(!github.may_send_token_to(remote), "{remote}");
        }
    }
}
