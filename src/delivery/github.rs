//! Where GitHub is, and the token for it, as the environment gives them.

use anyhow::{Context, Result};
use reqwest::Url;

pub struct GitHub {
    pub server: Url,
    pub api: Url,
    pub graphql: Url,
    pub token: Option<String>,
}

impl GitHub {
    pub fn from_environment() -> Result<GitHub> {
        let url = |name: &str, usual: String| {
            Url::parse(&variable(name).unwrap_or(usual))
                .ok()
                .filter(Url::has_host)
                .with_context(|| format!("{name} is not a URL"))
        };
        let plain = |url: &Url| url.as_str().trim_end_matches('/').to_owned();
        let server = url("GITHUB_SERVER_URL", "https://github.com".into())?;
        let is_public = server.host_str() == Some("github.com");
        let api = url(
            "GITHUB_API_URL",
            if is_public { "https://api.github.com".into() } else { plain(&server) + "/api/v3" },
        )?;
        let graphql = url("GITHUB_GRAPHQL_URL", format!("{}/graphql", plain(&api).trim_end_matches("/v3")))?;
        Ok(GitHub { server, api, graphql, token: variable("GH_TOKEN").or_else(|| variable("GITHUB_TOKEN")) })
    }

    /// Whether git reaches `remote` over HTTP on this very server, with no credentials in the address.
    pub fn takes_token_for(&self, remote: &str) -> bool {
        Url::parse(remote).is_ok_and(|url| url.origin() == self.server.origin() && url.password().is_none())
    }

    /// The owner and name of the repository: from the remote's address, else from GITHUB_REPOSITORY.
    pub fn repository(&self, remote: &str) -> Option<(String, String)> {
        let spelt_out =
            if remote.contains("://") { remote.into() } else { format!("ssh://{}", remote.replacen(':', "/", 1)) };
        let on_server = Url::parse(&spelt_out).ok().filter(|url| url.host_str() == self.server.host_str());
        let split = |path: String| {
            let (owner, name) = path.trim_matches('/').trim_end_matches(".git").split_once('/')?;
            let is_name =
                |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            (is_name(owner) && is_name(name)).then(|| (owner.to_owned(), name.to_owned()))
        };
        on_server.and_then(|url| split(url.path().into())).or_else(|| split(variable("GITHUB_REPOSITORY")?))
    }
}

/// The pull request that a workflow's run is about.
pub fn pull_of_event() -> Option<u64> {
    let event = variable("GITHUB_EVENT_PATH").and_then(|path| std::fs::read(path).ok());
    let event: serde_json::Value = event.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    let commented = event["issue"]["number"].as_u64().filter(|_| !event["issue"]["pull_request"].is_null());
    let checked_out = || variable("GITHUB_REF")?.strip_prefix("refs/pull/")?.split('/').next()?.parse().ok();
    event["pull_request"]["number"].as_u64().or(commented).or_else(checked_out)
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::{GitHub, Url};

    #[test]
    fn only_the_server_itself_gets_the_token_and_names_a_repository() {
        let url = Url::parse("https://git.example").unwrap();
        let github = GitHub { server: url.clone(), api: url.clone(), graphql: url, token: None };
        for remote in ["https://git.example/a/b.git", "git@git.example:a/b.git", "ssh://git@git.example:22/a/b/"] {
            assert_eq!(github.repository(remote), Some(("a".into(), "b".into())), "{remote}");
        }
        assert!(github.takes_token_for("https://git.example/a/b"));
        for remote in
            ["http://git.example/a/b", "https://git.example.test/a/b", "https://git.example@other.test/a", "/a/b"]
        {
            assert!(!github.takes_token_for(remote), "{remote}");
        }
    }
}
