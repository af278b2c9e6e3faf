//! Makes calls to GitHub's API for one repository.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::github::{GitHub, RepositoryName};
use super::remote::Remote;
use super::remote_calls::{RemoteCalls, Response};
use crate::error::{OrUserError, UserError};
use crate::text;
use crate::workspace::Git;

const ATTEMPTS: u32 = 3;
const MAX_PAGES: usize = 200;

pub struct Api {
    token: Option<String>,
    pub owner: String,
    /// The repository's address in the REST API.
    repository_url: String,
    pub graphql: Url,
}

/// GitHub answered with a status other than success.
#[derive(Debug)]
pub struct ApiError {
    status: StatusCode,
    kind: ApiErrorKind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ApiErrorKind {
    RateLimited,
    BadToken,
    RepositoryMoved,
    /// Some of GitHub's plans have no draft pull requests.
    DraftsUnsupported,
    /// The token lacks a permission. GitHub may answer "not found" to that.
    Denied,
    Other,
}

impl ApiError {
    fn new(status: StatusCode, message: String) -> ApiError {
        let kind = match status.as_u16() {
            _ if message.contains("Draft pull requests are not supported") => ApiErrorKind::DraftsUnsupported,
            403 | 429 if message.contains("rate limit") => ApiErrorKind::RateLimited,
            401 => ApiErrorKind::BadToken,
            301 | 307 => ApiErrorKind::RepositoryMoved,
            403 | 404 => ApiErrorKind::Denied,
            _ => ApiErrorKind::Other,
        };
        ApiError { status, kind, message }
    }

    pub fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
        error.downcast_ref::<ApiError>().map(|error| error.status)
    }

    pub fn kind_of(error: &anyhow::Error) -> Option<ApiErrorKind> {
        error.downcast_ref::<ApiError>().map(|error| error.kind)
    }

    /// Adds a hint where the fix is the same for every call.
    fn with_hint(self) -> anyhow::Error {
        let context = match self.kind {
            ApiErrorKind::RateLimited => UserError::new("GitHub's rate limit is reached", "run again later"),
            ApiErrorKind::BadToken => {
                UserError::new("the token is wrong, or has expired", "set GH_TOKEN or GITHUB_TOKEN to a valid token")
            }
            ApiErrorKind::RepositoryMoved => UserError::new("the repository has moved", "update the remote's address"),
            ApiErrorKind::DraftsUnsupported | ApiErrorKind::Denied | ApiErrorKind::Other => return self.into(),
        };
        context.because(self)
    }
}

impl std::fmt::Display for ApiError {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "GitHub answered {}: {}", self.status, self.message)
    }
}

impl std::error::Error for ApiError {}

impl Api {
    pub fn new(github: &GitHub, remote_url: &str) -> Result<Api> {
        let RepositoryName { owner, name } = github.repository(remote_url).or_user_error(|| {
            UserError::new(
                format!("cannot tell the repository's name, as the remote is not on {}", github.server),
                "set GITHUB_REPOSITORY to OWNER/NAME",
            )
        })?;
        let repository_url = format!("{}/repos/{owner}/{name}", github.api.as_str().trim_end_matches('/'));
        Ok(Api { token: github.token.clone(), owner, repository_url, graphql: github.graphql.clone() })
    }

    /// A client for reading only, which needs neither a remote nor, in a public repository, a token.
    pub fn for_reading(git: Option<&Git>) -> Result<Api> {
        let github = GitHub::from_environment()?;
        Api::new(&github, &git.and_then(Remote::push_url).unwrap_or_default())
    }

    /// The address of a resource in the repository, such as `["pulls", "17"]`. Each part is escaped.
    pub fn url(&self, parts: &[&str]) -> Result<Url> {
        let mut url = Url::parse(&self.repository_url)?;
        url.path_segments_mut().ok().context("GITHUB_API_URL can have no path")?.extend(parts);
        Ok(url)
    }

    pub fn get<T: DeserializeOwned>(&self, calls: &RemoteCalls, url: &Url) -> Result<T> {
        parse_reply(url, self.call(calls, Method::GET, url, None)?)
    }

    /// Reads every page of a list.
    pub fn list<T: DeserializeOwned>(&self, calls: &RemoteCalls, mut url: Url) -> Result<Vec<T>> {
        url.query_pairs_mut().append_pair("per_page", "100");
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            let Response { body, link, .. } = self.call_with_retries(calls, Method::GET, &url, None)?;
            items.extend(parse_reply::<Vec<T>>(&url, body)?);
            // Only the query is taken, so that no link can lead the token elsewhere.
            match next_page_query(&link) {
                Some(query) => url.set_query(Some(query)),
                None => return Ok(items),
            }
        }
        bail!("{} has more than {MAX_PAGES} pages", url.path())
    }

    /// Retries after a server error, so the call must do no harm if it takes effect twice.
    pub fn call(&self, calls: &RemoteCalls, method: Method, url: &Url, body: Option<&Value>) -> Result<Value> {
        Ok(self.call_with_retries(calls, method, url, body)?.body)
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
            let message = calls.host.secrets.redact(&error_message(&response.body));
            return Err(ApiError::new(response.status, message).with_hint());
        }
        Ok(response)
    }

    fn call_with_retries(
        &self,
        calls: &RemoteCalls,
        method: Method,
        url: &Url,
        body: Option<&Value>,
    ) -> Result<Response> {
        for attempt in 1..ATTEMPTS {
            match self.call_once(calls, method.clone(), url, body) {
                Err(error) if ApiError::status_of(&error).is_some_and(|status| status.is_server_error()) => {
                    calls.host.stop.sleep(Duration::from_millis(500) * attempt);
                }
                result => return result,
            }
        }
        self.call_once(calls, method, url, body)
    }
}

fn parse_reply<T: DeserializeOwned>(url: &Url, body: Value) -> Result<T> {
    serde_json::from_value(body).with_context(|| format!("GitHub's reply for {} has an unknown form", url.path()))
}

/// Reads a `Link` header such as `<https://…?page=2>; rel="next", <https://…?page=9>; rel="last"`.
fn next_page_query(link: &str) -> Option<&str> {
    let mut links = link.split('<').filter_map(|link| link.split_once('>'));
    let (address, _) = links.find(|(_, parameters)| parameters.contains("rel=\"next\""))?;
    Some(address.split_once('?')?.1)
}

/// The message of an error reply and of each item in its `errors`, on one line.
pub fn error_message(reply: &Value) -> String {
    let details = reply["errors"].as_array().into_iter().flatten();
    let mut messages = Vec::new();
    for error in std::iter::once(reply).chain(details) {
        if let Some(message) = error["message"].as_str().or(error.as_str()) {
            messages.push(message.to_owned());
        } else if let (Some(field), Some(code)) = (error["field"].as_str(), error["code"].as_str()) {
            messages.push(format!("{field} is {code}"));
        }
    }
    text::one_line(&messages.join(": "), 400)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Explanation;

    #[test]
    fn an_error_with_a_hint_keeps_its_status() {
        let error = ApiError::new(StatusCode::FORBIDDEN, "API rate limit exceeded".into()).with_hint();
        assert_eq!(ApiError::status_of(&error), Some(StatusCode::FORBIDDEN));
        assert_eq!(ApiError::kind_of(&error), Some(ApiErrorKind::RateLimited));
        assert_eq!(Explanation::of(&error).hint.as_deref(), Some("run again later"));
    }

    #[test]
    fn the_next_page_is_found_among_the_links() {
        let link = r#"<https://a.example/x?page=1>; rel="prev", <https://a.example/x?per_page=5&page=3>; rel="next""#;
        assert_eq!(next_page_query(link), Some("per_page=5&page=3"));
        assert_eq!(next_page_query(r#"<https://a.example/x?page=1>; rel="first""#), None);
    }
}
