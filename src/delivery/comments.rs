//! Reads what people with write access have said on a pull request, and posts the replies.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, ApiError};
use super::github;
use super::remote_calls::RemoteCalls;
use crate::journal::Request;
use crate::text;
use crate::workspace::Git;

/// Each reply begins with this and the id of what it answers, so the page itself tells what has been answered.
const REPLY_MARK: &str = "<!-- visidog answers ";
/// Follows the id in a reply which says that the work is still to come.
const INTERIM: &str = "for now";
const HUNK_LINES: usize = 8;

/// A comment or review by someone with write access.
#[derive(Clone, Debug)]
pub struct Comment {
    /// Such as `comment-17`. It names the kind, because GitHub numbers each kind separately.
    pub id: String,
    pub author: String,
    pub text: String,
    pub intent: CommentIntent,
    /// The id of a reply which says that the work is still to come.
    pub interim_reply: Option<u64>,
    /// The file, line and diff hunk that it is on.
    location: Option<String>,
    /// The id of the first comment of its thread, if it is on the diff.
    thread: Option<u64>,
}

/// The runner's answer to a comment.
pub struct CommentReply<'a> {
    pub comment: &'a Comment,
    pub markdown: String,
    /// False if the reply only says that the work is still to come.
    pub is_final: bool,
}

/// What a comment asks of the runner.
#[derive(Clone, Debug, PartialEq)]
pub enum CommentIntent {
    /// A change to the work.
    Request,
    /// `/visidog approve`, with each digest that it names.
    Approval(Vec<String>),
}

/// An issue comment, a review comment or a review, as the API gives it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct RawComment {
    id: u64,
    body: Option<String>,
    /// `None` for an account that was deleted.
    user: Option<User>,
    created_at: Option<String>,
    submitted_at: Option<String>,
    /// A review's state, such as `APPROVED`.
    state: Option<String>,
    pull_request_review_id: Option<u64>,
    in_reply_to_id: Option<u64>,
    path: Option<String>,
    line: Option<u64>,
    diff_hunk: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    login: String,
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Conversation,
    OnDiff,
    Review,
}

impl Comment {
    pub fn to_request(&self) -> Request {
        let text = self.text.clone();
        Request { id: self.id.clone(), text, author: Some(self.author.clone()), location: self.location.clone() }
    }

    /// The digests that it approves, or `None` if it is no approval.
    pub fn digests(&self) -> Option<&[String]> {
        if let CommentIntent::Approval(digests) = &self.intent { Some(digests) } else { None }
    }

    pub fn approves(&self, digest: &str) -> bool {
        self.digests().is_some_and(|digests| digests.iter().any(|given| given == digest))
    }

    /// The text that a reply must quote. A reply in a thread needs none, as it appears below the comment.
    pub fn text_to_quote(&self) -> Option<&str> {
        if self.thread.is_none() && self.intent == CommentIntent::Request { Some(&self.text) } else { None }
    }
}

/// The comments of one pull request, oldest first.
#[derive(Default)]
pub struct Comments {
    all: Vec<Comment>,
    answered: HashSet<String>,
    interim_replies: HashMap<String, u64>,
}

impl Comments {
    /// The comments that have no final reply.
    pub fn into_unanswered(mut self) -> Vec<Comment> {
        self.all.retain(|comment| !self.answered.contains(&comment.id));
        for comment in &mut self.all {
            comment.interim_reply = self.interim_replies.get(&comment.id).copied();
        }
        self.all
    }

    /// Notes one of the runner's replies. `mark` is the text between `REPLY_MARK` and the end of the HTML comment.
    fn note_reply(&mut self, mark: &str, reply_id: u64) {
        if let Some(id) = mark.strip_suffix(INTERIM) {
            self.interim_replies.insert(id.trim().into(), reply_id);
        } else {
            self.answered.insert(mark.into());
        }
    }
}

/// Who has approved `digest` on the pull request that this workflow runs for.
pub fn approver_of(git: Option<&Git>, calls: &RemoteCalls, digest: &str) -> Result<Option<String>> {
    let Some(pull) = github::pull_request_of_event() else { return Ok(None) };
    let comments = list(&Api::for_reading(git)?, calls, pull)?;
    Ok(comments.all.into_iter().find(|comment| comment.approves(digest)).map(|comment| comment.author))
}

/// Lists the comments of people with write access.
pub fn list(api: &Api, calls: &RemoteCalls, pull: u64) -> Result<Comments> {
    let mut comments = Comments::default();
    let mut write_access = HashMap::new();
    for (kind, raw) in fetch_all(api, calls, pull)? {
        let Some(user) = &raw.user else { continue };
        let body = raw.body.as_deref().unwrap_or_default().trim();
        if body.is_empty() {
            continue;
        }
        let is_bot = user.kind == "Bot" || user.login.ends_with("[bot]");
        if !is_bot && !write_access.contains_key(&user.login) {
            write_access.insert(user.login.clone(), can_write(api, calls, &user.login)?);
        }
        let is_writer = write_access.get(&user.login) == Some(&true);
        match mark_in(body) {
            // With a user's token, the runner's replies come under that user's name.
            Some(mark) if is_bot || is_writer => comments.note_reply(mark, raw.id),
            None if is_writer => comments.all.extend(to_comment(kind, &raw, &user.login, body)),
            _ => {}
        }
    }
    Ok(comments)
}

/// Fetches comments of all kinds, oldest first, without those of pending or dismissed reviews.
fn fetch_all(api: &Api, calls: &RemoteCalls, pull: u64) -> Result<Vec<(Kind, RawComment)>> {
    let number = pull.to_string();
    let fetch = |parts: &[&str]| api.list::<RawComment>(calls, api.url(parts)?);
    let mut reviews = fetch(&["pulls", &number, "reviews"])?;
    let mut on_diff = fetch(&["pulls", &number, "comments"])?;
    let conversation = fetch(&["issues", &number, "comments"])?;

    let is_void = |review: &&RawComment| matches!(review.state.as_deref(), Some("PENDING" | "DISMISSED"));
    let void: HashSet<u64> = reviews.iter().filter(is_void).map(|review| review.id).collect();
    reviews.retain(|review| !void.contains(&review.id));
    on_diff.retain(|comment| comment.pull_request_review_id.is_none_or(|review| !void.contains(&review)));
    let mut all = Vec::new();
    for (kind, list) in [(Kind::Conversation, conversation), (Kind::Review, reviews), (Kind::OnDiff, on_diff)] {
        all.extend(list.into_iter().map(|raw| (kind, raw)));
    }
    all.sort_by_key(|(_, raw)| raw.created_at.clone().or(raw.submitted_at.clone()));
    Ok(all)
}

/// A comment's `author_association` can't tell this: a member or a collaborator may have read access only.
fn can_write(api: &Api, calls: &RemoteCalls, login: &str) -> Result<bool> {
    match api.get::<serde_json::Value>(calls, &api.url(&["collaborators", login, "permission"])?) {
        Ok(reply) => Ok(matches!(reply["permission"].as_str(), Some("admin" | "maintain" | "write"))),
        Err(error) if ApiError::status_of(&error) == Some(StatusCode::NOT_FOUND) => Ok(false),
        Err(error) => Err(error).with_context(|| format!("cannot tell whether {login} has write access")),
    }
}

/// Posts a reply, or updates the interim one. There is no retry, which could post it twice. If only GitHub's answer
/// was lost, the next run finds the reply on the page.
pub fn post_reply(api: &Api, calls: &RemoteCalls, pull: u64, reply: &CommentReply) -> Result<()> {
    let number = pull.to_string();
    let comment = reply.comment;
    let (method, url) = match (comment.interim_reply, comment.thread) {
        (Some(interim), Some(_)) => (Method::PATCH, api.url(&["pulls", "comments", &interim.to_string()])?),
        (Some(interim), None) => (Method::PATCH, api.url(&["issues", "comments", &interim.to_string()])?),
        (None, Some(first)) => (Method::POST, api.url(&["pulls", &number, "comments", &first.to_string(), "replies"])?),
        (None, None) => (Method::POST, api.url(&["issues", &number, "comments"])?),
    };
    let mark = if reply.is_final { comment.id.clone() } else { format!("{} {INTERIM}", comment.id) };
    let body = format!("{REPLY_MARK}{mark} -->\n{}", calls.host.secrets.redact(&reply.markdown));
    api.call_once(calls, method, &url, Some(&json!({"body": body})))?;
    Ok(())
}

fn mark_in(body: &str) -> Option<&str> {
    Some(body.strip_prefix(REPLY_MARK)?.split_once(" -->")?.0)
}

fn to_comment(kind: Kind, raw: &RawComment, author: &str, body: &str) -> Option<Comment> {
    let meaning = intent_of(body);
    // "Looks good" on an approving review asks for nothing.
    if meaning == CommentIntent::Request && raw.state.as_deref() == Some("APPROVED") {
        return None;
    }
    let name = match kind {
        Kind::Conversation => "comment",
        Kind::OnDiff => "review-comment",
        Kind::Review => "review",
    };
    Some(Comment {
        id: format!("{name}-{}", raw.id),
        author: text::one_line(author, 100),
        text: body.replace("\r\n", "\n"),
        intent: meaning,
        interim_reply: None,
        location: raw.path.as_ref().map(|path| describe_location(path, raw)),
        thread: if kind == Kind::OnDiff { Some(raw.in_reply_to_id.unwrap_or(raw.id)) } else { None },
    })
}

/// `path:line`, then the end of the diff hunk, whose last line is the one that the comment is on.
fn describe_location(path: &str, raw: &RawComment) -> String {
    let line = raw.line.map(|line| format!(":{line}")).unwrap_or_default();
    let hunk: Vec<&str> = raw.diff_hunk.as_deref().unwrap_or_default().lines().collect();
    let end = hunk[hunk.len().saturating_sub(HUNK_LINES)..].join("\n");
    text::clip(format!("{path}{line}\n{end}").trim_end(), 2000)
}

/// `/visidog approve` must begin a line, outside any quotation, list, code block or HTML, so that a mention of it
/// approves nothing.
fn intent_of(body: &str) -> CommentIntent {
    let mut digests = None;
    for line in plain_paragraphs(body).lines() {
        let mut words = line.split(|c: char| c.is_whitespace() || c == '`').filter(|word| !word.is_empty());
        if words.next() == Some("/visidog") && words.next() == Some("approve") {
            let digest = words.next().map(|digest| digest.trim_end_matches(['.', ',', '!']).to_lowercase());
            digests.get_or_insert_with(Vec::new).extend(digest);
        }
    }
    digests.map_or(CommentIntent::Request, CommentIntent::Approval)
}

/// The text of the top-level paragraphs.
fn plain_paragraphs(markdown: &str) -> String {
    let mut text = String::new();
    let mut open_tags = Vec::new();
    for event in Parser::new(markdown) {
        match event {
            Event::Start(tag) => open_tags.push(tag),
            Event::Text(words) | Event::Code(words) if open_tags.first() == Some(&Tag::Paragraph) => text += &words,
            Event::End(end) => {
                open_tags.pop();
                if end == TagEnd::Paragraph {
                    text.push('\n');
                }
            }
            Event::SoftBreak | Event::HardBreak => text.push('\n'),
            _ => {}
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::{CommentIntent, intent_of};

    #[test]
    fn only_the_command_at_the_start_of_a_line_approves() {
        for body in ["/visidog approve 1a2b", "Fine.\r\n  `/visidog approve 1A2B`\r\n"] {
            assert_eq!(intent_of(body), CommentIntent::Approval(vec!["1a2b".into()]), "{body}");
        }
        assert_eq!(intent_of("/visidog approve"), CommentIntent::Approval(Vec::new()));
        for body in [
            "> /visidog approve 1a2b\nNo.",
            "Never type /visidog approve 1a2b",
            "/visidog approved 1a2b",
            "Not yet:\n```\n/visidog approve 1a2b\n```",
            "No.\n<!--\n/visidog approve 1a2b\n-->",
            "No <!--\n/visidog approve 1a2b\n-->",
        ] {
            assert_eq!(intent_of(body), CommentIntent::Request, "{body}");
        }
    }
}
