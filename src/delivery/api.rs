//! Calls to GitHub's API for one repository.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::RemoteCalls;
use super::github::GitHub;
use super::remote::Remote;
use super::remote_calls::Response;
use crate::error::{OrUserError, UserError};
use crate::text;
use crate::workspace::Git;

const ATTEMPTS: u32 = 3;
const MOST_PAGES: usize = 200;

pub struct Api {
    token: Option<String>,
    pub owner: String,
    /// The repository's address in the REST API.
    repository: String,
    pub graphql: Url,
}

/// GitHub answered, but not with success.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    message: String,
}

impl std::error::Error for Refusal {}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "GitHub answered {}: {}{}", self.status, self.message, self.hint())
    }
}

impl Refusal {
    pub fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
        error.downcast_ref::<Refusal>().map(|refusal| refusal.status)
    }

    fn hint(&self) -> &'static str {
        match self.status.as_u16() {
            403 | 429 if self.message.contains("rate limit") => " (run again later)",
            401 => " (the token is wrong, or has expired)",
            301 | 307 => " (the repository has moved: update the remote's address)",
            _ => "",
        }
    }
}

impl Api {
    pub fn new(github: &GitHub, remote_url: &str) -> Result<Api> {
        let (owner, name) = github.repository(remote_url).or_user_error(|| {
            UserError::new(
                format!("cannot tell the repository's name, as the remote is not on {}", github.server),
                "set GITHUB_REPOSITORY to OWNER/NAME",
            )
        })?;
        let repository = format!("{}/repos/{owner}/{name}", github.api.as_str().trim_end_matches('/'));
        Ok(Api { token: github.token.clone(), owner, repository, graphql: github.graphql.clone() })
    }

    /// For reading, which needs neither a remote nor, in a public repository, a token.
    pub fn for_reading(git: Option<&Git>) -> Result<Api> {
        let github = GitHub::from_environment()?;
        Api::new(&github, &git.and_then(Remote::address).unwrap_or_default())
    }

    /// The address of something in the repository. Each part is escaped.
    pub fn url(&self, parts: &[&str]) -> Result<Url> {
        let mut url = Url::parse(&self.repository)?;
        url.path_segments_mut().ok().context("GITHUB_API_URL can have no path")?.extend(parts);
        Ok(url)
    }

    pub fn get<T: DeserializeOwned>(&self, calls: &RemoteCalls, url: &Url) -> Result<T> {
        read(url, self.call(calls, Method::GET, url, None)?)
    }

    /// Every page of a list.
    pub fn list<T: DeserializeOwned>(&self, calls: &RemoteCalls, mut url: Url) -> Result<Vec<T>> {
        url.query_pairs_mut().append_pair("per_page", "100");
        let mut items = Vec::new();
        for _ in 0..MOST_PAGES {
            let Response { body, link, .. } = self.with_retries(calls, Method::GET, &url, None)?;
            items.extend(read::<Vec<T>>(&url, body)?);
            // Only the query is taken, so that no link can lead the token elsewhere.
            match next_page_query(&link) {
                Some(query) => url.set_query(Some(query)),
                None => return Ok(items),
            }
        }
        bail!("{} has more than {MOST_PAGES} pages", url.path())
    }

    /// For a call that does no harm if it takes effect twice.
    pub fn call(&self, calls: &RemoteCalls, method: Method, url: &Url, body: Option<&Value>) -> Result<Value> {
        Ok(self.with_retries(calls, method, url, body)?.body)
    }

    pub fn call_once(&self, calls: &RemoteCalls, method: Method, url: &Url, body: Option<&Value>) -> Result<Response> {
        let response = calls.request(url, |client| {
            let mut request = client
                .request(method, url.clone())
                .header("Accept", "application/vnd.github+json")
                .header("X-GitHub-Api-Version", "2022-11-28");
            if let Some(token) = &self.token {
                request = request.bearer_auth(token);
            }
            match body {
                Some(body) => request.json(body),
                None => request,
            }
        })?;
        if !response.status.is_success() {
            let message = calls.host.secrets.redact(&complaint(&response.body));
            return Err(Refusal { status: response.status, message }.into());
        }
        Ok(response)
    }

    fn with_retries(&self, calls: &RemoteCalls, method: Method, url: &Url, body: Option<&Value>) -> Result<Response> {
        for attempt in 1..ATTEMPTS {
            match self.call_once(calls, method.clone(), url, body) {
                Err(error) if Refusal::status_of(&error).is_some_and(|status| status.is_server_error()) => {
                    calls.host.stop.sleep(Duration::from_millis(500) * attempt);
                }
                answered => return answered,
            }
        }
        self.call_once(calls, method, url, body)
    }
}

fn read<T: DeserializeOwned>(url: &Url, body: Value) -> Result<T> {
    serde_json::from_value(body).with_context(|| format!("GitHub's reply for {} has an unknown form", url.path()))
}

/// From a header such as `<https://…?page=2>; rel="next", <https://…?page=9>; rel="last"`.
fn next_page_query(link: &str) -> Option<&str> {
    let mut links = link.split('<').filter_map(|link| link.split_once('>'));
    let (address, _) = links.find(|(_, parameters)| parameters.contains("rel=\"next\""))?;
    Some(address.split_once('?')?.1)
}

pub fn complaint(reply: &Value) -> String {
    let details = reply["errors"].as_array().into_iter().flatten();
    let parts = [reply].into_iter().chain(details).filter_map(|part| {
        let of_field = || Some(format!("{} is {}", part["field"].as_str()?, part["code"].as_str()?));
        part["message"].as_str().or(part.as_str()).map(String::from).or_else(of_field)
    });
    text::one_line(&parts.collect::<Vec<_>>().join(": "), 400)
}

#[cfg(test)]
mod tests {
    use super::next_page_query;

    #[test]
    fn the_next_page_is_found_among_the_links() {
        let link = r#"<https://a.example/x?page=1>; rel="prev", <https://a.example/x?per_page=5&page=3>; rel="next""#;
        assert_eq!(next_page_query(link), Some("per_page=5&page=3"));
        assert_eq!(next_page_query(r#"<https://a.example/x?page=1>; rel="first""#), None);
    }
}
