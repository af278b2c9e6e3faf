//! Reads an issue's title and text as the objective, for `--issue N`.

use anyhow::{Context, Result, ensure};
use pulldown_cmark::{Event, Parser, Tag};
use serde_json::Value;

use super::api::Api;
use super::github;
use super::remote_calls::RemoteCalls;
use crate::error::{OrUserError, UserError};
use crate::workspace::Git;

pub struct Issue {
    pub objective: String,
    pub is_open: bool,
}

impl Issue {
    pub fn read(git: Option<&Git>, calls: &RemoteCalls, number: u64) -> Result<Issue> {
        let api = Api::for_reading(git).context("--issue")?;
        let issue: Value = api.get(calls, &api.url(&["issues", &number.to_string()])?).or_user_error(|| {
            UserError::new(
                format!("cannot read issue {number}"),
                "check the number, and set GITHUB_TOKEN to a token with `issues: read`",
            )
        })?;
        ensure!(
            issue["pull_request"].is_null(),
            UserError::new(format!("{number} is a pull request"), "give --issue an issue's number")
        );
        // The event has the text that was current when this workflow was started. Its author may have edited it since.
        let event = github::event();
        let is_in_event = event["issue"]["number"] == number && event["issue"]["title"].is_string();
        let source = if is_in_event { &event["issue"] } else { &issue };
        let title = source["title"].as_str().with_context(|| format!("GitHub gave issue {number} no title"))?;
        let body = without_comments(&source["body"].as_str().unwrap_or_default().replace("\r\n", "\n"));
        let objective = format!("{}\n\n{}", title.trim(), body.trim()).trim().to_owned();
        Ok(Issue { objective, is_open: issue["state"] != "closed" })
    }
}

/// Removes HTML comments. GitHub doesn't show them, so whoever chose the issue has not read them.
fn without_comments(markdown: &str) -> String {
    let mut shown = String::new();
    let mut copied_to = 0;
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        if !matches!(event, Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_)) || range.start < copied_to {
            continue;
        }
        shown += &markdown[copied_to..range.start];
        let mut html = &markdown[range.clone()];
        while let Some((before, comment)) = html.split_once("<!--") {
            shown += before;
            html = comment.split_once("-->").map_or("", |(_, after)| after);
        }
        shown += html;
        copied_to = range.end;
    }
    shown + &markdown[copied_to..]
}

#[cfg(test)]
mod tests {
    use super::without_comments;

    #[test]
    fn hidden_text_goes_and_code_stays() {
        let body =
            "<!-- Describe\n\nthe bug -->\nIt <!-- secretly --> fails on `<!-- a -->`:\n\n```\n<!-- b -->\n```\n";
        assert_eq!(without_comments(body), "\nIt  fails on `<!-- a -->`:\n\n```\n<!-- b -->\n```\n");
    }
}
