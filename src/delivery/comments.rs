//! What people with write access have said on a pull request, and the replies to it.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::RemoteCalls;
use super::api::{Api, Refusal};
use crate::journal::Request;
use crate::text;

/// Each reply begins with this and the id of what it answers, so the page itself tells what has been answered.
const REPLY_MARK: &str = "<!-- visidog answers ";
/// Follows the id in a reply which says that the work is still to come.
const INTERIM: &str = "for now";
const HUNK_LINES: usize = 8;

#[derive(Clone, Debug)]
pub struct Comment {
    /// Such as `comment-17`. Each kind of comment is numbered apart.
    pub id: String,
    pub author: String,
    pub text: String,
    pub meaning: Meaning,
    /// The id of a reply which says that the work is still to come.
    pub interim_reply: Option<u64>,
    about: Option<String>,
    /// The first comment of its thread, if it is on the diff.
    thread: Option<u64>,
}

pub struct Reply<'a> {
    pub comment: &'a Comment,
    pub markdown: String,
    pub is_final: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Meaning {
    Request,
    /// `/visidog approve`, with each digest that it names.
    Approval(Vec<String>),
}

/// An issue comment, a review comment or a review, as the API gives it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Posted {
    id: u64,
    body: Option<String>,
    /// Absent for an account that was deleted.
    user: Option<User>,
    created_at: Option<String>,
    submitted_at: Option<String>,
    /// Of a review.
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
    pub fn request(&self) -> Request {
        let text = self.text.clone();
        Request { id: self.id.clone(), text, author: Some(self.author.clone()), about: self.about.clone() }
    }

    /// Present if it is an approval.
    pub fn digests(&self) -> Option<&[String]> {
        if let Meaning::Approval(digests) = &self.meaning { Some(digests) } else { None }
    }

    pub fn approves(&self, digest: &str) -> bool {
        self.digests().is_some_and(|digests| digests.iter().any(|given| given == digest))
    }

    /// What a reply must quote. In a thread it stands below what it answers.
    pub fn quote(&self) -> Option<&str> {
        (self.thread.is_none() && self.meaning == Meaning::Request).then_some(&self.text)
    }
}

/// The comments of one pull request, oldest first.
#[derive(Default)]
pub struct Comments {
    pub all: Vec<Comment>,
    answered: HashSet<String>,
    interim_replies: HashMap<String, u64>,
}

impl Comments {
    /// Those with no final reply.
    pub fn into_unanswered(mut self) -> Vec<Comment> {
        self.all.retain(|comment| !self.answered.contains(&comment.id));
        for comment in &mut self.all {
            comment.interim_reply = self.interim_replies.get(&comment.id).copied();
        }
        self.all
    }
}

impl Api {
    /// Only those of people with write access.
    pub fn comments(&self, calls: &RemoteCalls, pull: u64) -> Result<Comments> {
        let number = pull.to_string();
        let list = |parts: &[&str]| self.list::<Posted>(calls, self.url(parts)?);
        let mut reviews = list(&["pulls", &number, "reviews"])?;
        let mut on_diff = list(&["pulls", &number, "comments"])?;
        let conversation = list(&["issues", &number, "comments"])?;

        let is_void = |review: &Posted| matches!(review.state.as_deref(), Some("PENDING" | "DISMISSED"));
        let void: HashSet<u64> = reviews.iter().filter(|review| is_void(review)).map(|review| review.id).collect();
        reviews.retain(|review| !void.contains(&review.id));
        on_diff.retain(|comment| comment.pull_request_review_id.is_none_or(|review| !void.contains(&review)));
        let mut posted = Vec::new();
        for (kind, list) in [(Kind::Conversation, conversation), (Kind::Review, reviews), (Kind::OnDiff, on_diff)] {
            posted.extend(list.into_iter().map(|posted| (kind, posted)));
        }
        posted.sort_by_key(|(_, posted)| posted.created_at.clone().or(posted.submitted_at.clone()));

        let mut comments = Comments::default();
        let mut writers = HashMap::new();
        for (kind, posted) in &posted {
            let body = posted.body.as_deref().unwrap_or_default().trim();
            let Some(user) = posted.user.as_ref().filter(|_| !body.is_empty()) else { continue };
            let is_bot = user.kind == "Bot" || user.login.ends_with("[bot]");
            if !is_bot && !writers.contains_key(&user.login) {
                writers.insert(&user.login, self.can_write(calls, &user.login)?);
            }
            let is_writer = writers.get(&user.login) == Some(&true);
            match mark_in(body) {
                // With a person's token, the runner's replies come under that person's name.
                Some(mark) if is_bot || is_writer => match mark.strip_suffix(INTERIM) {
                    Some(id) => drop(comments.interim_replies.insert(id.trim().into(), posted.id)),
                    None => drop(comments.answered.insert(mark.into())),
                },
                None if is_writer => comments.all.extend(comment(*kind, posted, &user.login, body)),
                _ => {}
            }
        }
        Ok(comments)
    }

    /// `author_association` would not do: a member or a collaborator may have read access only.
    fn can_write(&self, calls: &RemoteCalls, login: &str) -> Result<bool> {
        match self.get::<serde_json::Value>(calls, &self.url(&["collaborators", login, "permission"])?) {
            Ok(reply) => Ok(matches!(reply["permission"].as_str(), Some("admin" | "maintain" | "write"))),
            Err(error) if Refusal::status_of(&error) == Some(StatusCode::NOT_FOUND) => Ok(false),
            Err(error) => Err(error).with_context(|| format!("cannot tell whether {login} has write access")),
        }
    }

    /// It is not tried again here: if only GitHub's answer was lost, the next run finds the reply on the page.
    pub fn reply(&self, calls: &RemoteCalls, pull: u64, reply: &Reply) -> Result<()> {
        let number = pull.to_string();
        let comment = reply.comment;
        let (method, url) = match (comment.interim_reply, comment.thread) {
            (Some(own), Some(_)) => (Method::PATCH, self.url(&["pulls", "comments", &own.to_string()])?),
            (Some(own), None) => (Method::PATCH, self.url(&["issues", "comments", &own.to_string()])?),
            (None, Some(first)) => {
                (Method::POST, self.url(&["pulls", &number, "comments", &first.to_string(), "replies"])?)
            }
            (None, None) => (Method::POST, self.url(&["issues", &number, "comments"])?),
        };
        let mark = if reply.is_final { comment.id.clone() } else { format!("{} {INTERIM}", comment.id) };
        let body = format!("{REPLY_MARK}{mark} -->\n{}", calls.host.secrets.redact(&reply.markdown));
        self.call_once(calls, method, &url, Some(&json!({"body": body}))).map(drop)
    }
}

fn mark_in(body: &str) -> Option<&str> {
    Some(body.strip_prefix(REPLY_MARK)?.split_once(" -->")?.0)
}

fn comment(kind: Kind, posted: &Posted, author: &str, body: &str) -> Option<Comment> {
    let meaning = meaning(body);
    // "Looks good" on an approving review asks for nothing.
    if meaning == Meaning::Request && posted.state.as_deref() == Some("APPROVED") {
        return None;
    }
    let name = match kind {
        Kind::Conversation => "comment",
        Kind::OnDiff => "review-comment",
        Kind::Review => "review",
    };
    Some(Comment {
        id: format!("{name}-{}", posted.id),
        author: text::one_line(author, 100),
        text: body.replace("\r\n", "\n"),
        meaning,
        interim_reply: None,
        about: posted.path.as_ref().map(|path| about(path, posted)),
        thread: (kind == Kind::OnDiff).then(|| posted.in_reply_to_id.unwrap_or(posted.id)),
    })
}

/// The hunk ends with the line that the comment is on.
fn about(path: &str, posted: &Posted) -> String {
    let line = posted.line.map(|line| format!(":{line}")).unwrap_or_default();
    let hunk: Vec<&str> = posted.diff_hunk.as_deref().unwrap_or_default().lines().collect();
    let end = hunk[hunk.len().saturating_sub(HUNK_LINES)..].join("\n");
    text::clip(format!("{path}{line}\n{end}").trim_end(), 2000)
}

/// The command must begin a line, outside any quotation, list, code block or HTML, so that a mention of it approves nothing.
fn meaning(body: &str) -> Meaning {
    let mut digests = None;
    for line in plain_paragraphs(body).lines() {
        let mut words = line.split(|c: char| c.is_whitespace() || c == '`').filter(|word| !word.is_empty());
        if words.next() == Some("/visidog") && words.next() == Some("approve") {
            let digest = words.next().map(|digest| digest.trim_end_matches(['.', ',', '!']).to_lowercase());
            digests.get_or_insert_with(Vec::new).extend(digest);
        }
    }
    digests.map_or(Meaning::Request, Meaning::Approval)
}

fn plain_paragraphs(markdown: &str) -> String {
    let mut text = String::new();
    let mut open = Vec::new();
    for event in Parser::new(markdown) {
        match event {
            Event::Start(tag) => open.push(tag),
            Event::Text(words) | Event::Code(words) if open.first() == Some(&Tag::Paragraph) => text += &words,
            Event::End(end) => {
                open.pop();
                text.extend((end == TagEnd::Paragraph).then_some('\n'));
            }
            Event::SoftBreak | Event::HardBreak => text.push('\n'),
            _ => {}
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::{Meaning, meaning};

    #[test]
    fn only_the_command_at_the_start_of_a_line_approves() {
        for body in ["/visidog approve 1a2b", "Fine.\r\n  `/visidog approve 1A2B`\r\n"] {
            assert_eq!(meaning(body), Meaning::Approval(vec!["1a2b".into()]), "{body}");
        }
        assert_eq!(meaning("/visidog approve"), Meaning::Approval(Vec::new()));
        for body in [
            "> /visidog approve 1a2b\nNo.",
            "Never type /visidog approve 1a2b",
            "/visidog approved 1a2b",
            "Not yet:\n```\n/visidog approve 1a2b\n```",
            "No.\n<!--\n/visidog approve 1a2b\n-->",
            "No <!--\n/visidog approve 1a2b\n-->",
        ] {
            assert_eq!(meaning(body), Meaning::Request, "{body}");
        }
    }
}
