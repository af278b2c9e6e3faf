//! A loopback stand-in for GitHub's pull request API, and for a webhook.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

pub const TOKEN: &str = "ghs_notARealToken0123456789";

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
                state.requests.push(request);
                let body = body.to_string();
                let head =
                    format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
                let _ = stream.write_all((head + &body).as_bytes());
            }
        });
        forge
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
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
            ("GET", path) if path == pulls => {
                let query = query.replace("%3A", ":").replace("%2F", "/");
                let is_asked = |pull: &&Value| {
                    query
                        == format!(
                            "head=acme:{}&state={}",
                            pull["head"]["ref"].as_str().unwrap(),
                            pull["state"].as_str().unwrap()
                        )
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
            _ => (404, json!({"message": "Not Found"})),
        }
    }
}
