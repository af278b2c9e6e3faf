//! A loopback stand-in for GitHub's API for pull requests and issues, and for a webhook.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

pub const TOKEN: &str = "ghs_notARealToken0123456789";

const REPOSITORY: &str = "/repos/acme/widgets/";
/// Far smaller than GitHub's, so that every test goes through several.
const PAGE: usize = 2;

pub struct Forge {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub requests: Vec<Request>,
    pub pulls: Vec<Value>,
    /// Answers to give, last first, before behaving normally.
    pub faults: Vec<(u16, Value)>,
    pub has_no_drafts: bool,
    /// The answer to each POST whose path ends so.
    pub refuses: Option<(&'static str, u16, Value)>,
    pub issues: Vec<Value>,
    /// Each with the path of the list that it is in, below the repository's.
    pub comments: Vec<(String, Value)>,
}

pub struct Request {
    pub method: String,
    pub target: String,
    pub authorization: Vec<String>,
    pub body: Value,
}

impl Forge {
    pub fn start() -> Forge {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let forge = Forge { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = forge.state.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (request, mut state) = (read(&stream), state.lock().unwrap());
                let (status, body) = state.faults.pop().unwrap_or_else(|| state.answer(&request));
                let (body, link) = paginated(&request.target, body);
                state.requests.push(request);
                let body = body.to_string();
                let head =
                    format!("HTTP/1.1 {status} X\r\n{link}Content-Length: {}\r\nConnection: close\r\n\r\n", body.len());
                let _ = stream.write_all((head + &body).as_bytes());
            }
        });
        forge
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Adds to a list such as `issues/1/comments`. The login says what its owner may do: `maintainer` and `admin`
    /// may write, and `reader` may not.
    pub fn post(&self, list: &str, login: &str, fields: Value) {
        self.state().add(list, login, fields);
    }

    /// A comment in the conversation of the first pull request.
    pub fn comment(&self, login: &str, text: &str) {
        self.post("issues/1/comments", login, json!({"body": text}));
    }

    /// The bodies of what the token's owner has posted.
    pub fn replies(&self) -> Vec<String> {
        let state = self.state();
        let own = state.comments.iter().filter(|(_, comment)| comment["user"]["login"] == "admin");
        own.map(|(_, comment)| comment["body"].as_str().unwrap().to_owned()).collect()
    }

    pub fn description(&self, index: usize) -> String {
        self.state().pulls[index]["body"].as_str().unwrap().to_owned()
    }
}

/// One page of a list, and the header that names the next.
fn paginated(target: &str, body: Value) -> (Value, String) {
    let Some(items) = body.as_array() else { return (body, String::new()) };
    let (start, page) = target.split_once("&page=").map_or((target, 1), |(start, page)| (start, page.parse().unwrap()));
    let has_more = items.len() > page * PAGE;
    let link = format!("Link: <https://forge.invalid{start}&page={}>; rel=\"next\"\r\n", page + 1);
    (items.iter().skip((page - 1) * PAGE).take(PAGE).cloned().collect(), if has_more { link } else { String::new() })
}

fn read(stream: &TcpStream) -> Request {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let values = |name: &str| -> Vec<String> {
        let headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.filter(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.into()).collect()
    };
    let mut body = vec![0; values("content-length").first().map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).unwrap();
    let words: Vec<&str> = head[0].split(' ').collect();
    let body = serde_json::from_slice(&body).unwrap_or_default();
    Request { method: words[0].into(), target: words[1].into(), authorization: values("authorization"), body }
}

impl State {
    fn answer(&mut self, request: &Request) -> (u16, Value) {
        let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
        let invalid = |message: &str| {
            (
                422,
                json!({"message": "Validation Failed", "errors": [{"resource": "PullRequest", "code": "custom", "message": message}]}),
            )
        };
        let (body, pulls) = (&request.body, "/repos/acme/widgets/pulls");
        let length = |key: &str| body[key].as_str().map_or(0, |text| text.chars().count());
        match (request.method.as_str(), path) {
            ("POST", "/hook") => (200, json!("ok")),
            _ if request.authorization != [format!("Bearer {TOKEN}")] => (401, json!({"message": "Bad credentials"})),
            _ if length("body") > 65_536 || length("title") > 256 => invalid("is too long"),
            ("POST", path) if let Some((_, status, said)) = self.refuses.as_ref().filter(|it| path.ends_with(it.0)) => {
                (*status, said.clone())
            }
            ("GET", path) if path == pulls => {
                let query = query.replace("%3A", ":").replace("%2F", "/");
                let has = |pair: String| query.split('&').any(|given| given == pair);
                let is_asked = |pull: &&Value| {
                    has(format!("head=acme:{}", pull["head"]["ref"].as_str().unwrap()))
                        && (has("state=all".into()) || has(format!("state={}", pull["state"].as_str().unwrap())))
                };
                (200, self.pulls.iter().filter(is_asked).cloned().collect())
            }
            ("POST", path) if path == pulls => {
                if self.pulls.iter().any(|pull| pull["head"]["ref"] == body["head"] && pull["state"] == "open") {
                    return invalid("A pull request already exists");
                }
                if self.has_no_drafts && body["draft"] == true {
                    return invalid("Draft pull requests are not supported in this repository.");
                }
                let number = self.pulls.len() + 1;
                self.pulls.push(json!({
                    "number": number, "node_id": format!("PR_{number}"), "state": "open",
                    "html_url": format!("https://forge.invalid/acme/widgets/pull/{number}"),
                    "title": body["title"], "body": body["body"], "draft": body["draft"],
                    "head": {"ref": body["head"]}, "base": {"ref": body["base"]},
                }));
                (201, self.pulls[number - 1].clone())
            }
            ("PATCH", path) if path.starts_with(pulls) => {
                let pull = &mut self.pulls[path.rsplit('/').next().unwrap().parse::<usize>().unwrap() - 1];
                pull["body"] = body["body"].clone();
                (200, pull.clone())
            }
            ("POST", "/graphql") => {
                let query = body["query"].as_str().unwrap();
                let draft = query.contains("convertPullRequestToDraft(input: {pullRequestId: $id})");
                let is_known = draft || query.contains("markPullRequestReadyForReview(input: {pullRequestId: $id})");
                match self.pulls.iter_mut().find(|pull| is_known && pull["node_id"] == body["variables"]["id"]) {
                    Some(pull) => pull["draft"] = draft.into(),
                    None => return (200, json!({"errors": [{"message": "Could not resolve to a node"}]})),
                }
                (200, json!({"data": {}}))
            }
            (method, path) => {
                let found = path.strip_prefix(REPOSITORY).and_then(|path| self.in_repository(method, path, body));
                found.unwrap_or((404, json!({"message": "Not Found"})))
            }
        }
    }

    fn in_repository(&mut self, method: &str, path: &str, body: &Value) -> Option<(u16, Value)> {
        let numbered = |items: &[Value], number: &str| {
            items.iter().find(|item| item["number"].as_u64() == number.parse().ok()).cloned()
        };
        Some(match (method, path.split('/').collect::<Vec<_>>().as_slice()) {
            ("GET", ["issues", number]) => (200, numbered(&self.issues, number)?),
            ("GET", ["pulls", number]) => (200, numbered(&self.pulls, number)?),
            ("GET", ["collaborators", login, "permission"]) => {
                let levels = [("admin", "admin"), ("maintainer", "write"), ("reader", "read"), ("stranger", "none")];
                (200, json!({"permission": levels.iter().find(|(name, _)| name == login)?.1}))
            }
            ("GET", [_, _, "comments" | "reviews"]) => {
                (200, self.comments.iter().filter(|(list, _)| list == path).map(|(_, it)| it.clone()).collect())
            }
            ("PATCH", ["issues", "comments", id]) => {
                let is_it = |(list, it): &&mut (String, Value)| {
                    list.starts_with("issues") && it["id"].as_u64() == id.parse().ok()
                };
                let (_, comment) = self.comments.iter_mut().find(is_it)?;
                comment["body"] = body["body"].clone();
                (200, comment.clone())
            }
            ("POST", ["issues", _, "comments"]) => (201, self.add(path, "admin", body.clone())),
            ("POST", ["pulls", number, "comments", first, "replies"]) => {
                let list = format!("pulls/{number}/comments");
                let first: u64 = first.parse().ok()?;
                // GitHub takes no reply to a reply.
                self.comments
                    .iter()
                    .find(|(of, it)| *of == list && it["id"] == first && it["in_reply_to_id"].is_null())?;
                (201, self.add(&list, "admin", json!({"body": body["body"], "in_reply_to_id": first})))
            }
            _ => return None,
        })
    }

    fn add(&mut self, list: &str, login: &str, mut comment: Value) -> Value {
        comment["id"] = (self.comments.iter().filter(|(of, _)| of == list).count() + 1).into();
        comment["user"] = json!({"login": login, "type": if login.ends_with("[bot]") { "Bot" } else { "User" }});
        comment["author_association"] = "MEMBER".into();
        self.comments.push((list.into(), comment.clone()));
        comment
    }
}
