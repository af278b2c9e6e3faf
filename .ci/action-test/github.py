"""One private repository on a loopback GitHub: git over HTTP, and the endpoints as GitHub's REST docs describe them."""

import base64
import itertools
import json
import os
import re
import subprocess
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

Json = dict[str, Any]

REPOSITORY = "example/answer"
TOKEN = "not-a-real-token"
BOT = "github-actions[bot]"
# Each account's role, and the older `permission` that GitHub gives for it.
ROLES = {"maintainer": ("maintain", "write"), "triager": ("triage", "read")}
LONGEST_BODY = 65_536


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status = status
        self.message = message


def user(login: str) -> Json:
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class GitHub:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.bare = folder / REPOSITORY
        self.bare.mkdir(parents=True)
        self.git("init", "--bare", "--initial-branch=main")
        self.git("config", "http.receivepack", "true")
        self.repository = {"id": 1, "full_name": REPOSITORY, "default_branch": "main"}
        # What the token may do, as in a workflow's `permissions`.
        self.permissions: set[tuple[str, str]] = set()
        self.is_token_read_only = False
        self.has_token_expired: Callable[[], bool] = lambda: False
        # Issues and pull requests are numbered together, and each pull request is an issue too.
        self.issues: dict[int, Json] = {}
        self.pulls: dict[int, Json] = {}
        self.comments: dict[int, list[Json]] = {}
        self.reviews: dict[int, list[Json]] = {}
        self.review_comments: dict[int, list[Json]] = {}
        self.workflow_runs: list[Json] = []
        self.ids = itertools.count(1000)
        self.server = Server(self)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def git(self, *arguments: str) -> str:
        return git(self.bare, *arguments)

    def tip(self, branch: str) -> str:
        return self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")

    def open_issue(self, login: str, title: str, body: str) -> Json:
        number = len(self.issues) + 1
        self.issues[number] = {"number": number, "state": "open", "title": title, "body": body, "user": user(login)}
        self.comments[number] = []
        return self.issues[number]

    def open_pull(self, login: str, fields: Json) -> Json:
        head = fields.get("head", "").split(":")[-1]
        base = fields.get("base", "")
        if not (fields.get("title") and self.tip(head) and self.tip(base)):
            raise Refusal(422, "Validation Failed")
        if not self.git("rev-list", f"{base}..{head}"):
            raise Refusal(422, f"No commits between {base} and {head}")
        if any(pull["head"]["ref"] == head and self.issues[n]["state"] == "open" for n, pull in self.pulls.items()):
            raise Refusal(422, "A pull request already exists")
        issue = self.open_issue(login, fields["title"], checked(fields.get("body", "")))
        number = issue["number"]
        issue["pull_request"] = {"html_url": f"{self.url}/{REPOSITORY}/pull/{number}"}
        self.reviews[number] = []
        self.review_comments[number] = []
        self.pulls[number] = {
            "node_id": f"PR_{number}",
            "html_url": issue["pull_request"]["html_url"],
            "draft": fields.get("draft", False),
            "merged": False,
            "merged_at": None,
            "head": {"ref": head, "repo": self.repository},
            "base": {"ref": base, "repo": self.repository},
        }
        return self.pull(number)

    def pull(self, number: int) -> Json:
        pull = self.pulls[number]
        if self.issues[number]["state"] == "open":
            pull["head"]["sha"] = self.tip(pull["head"]["ref"])
        return pull | {key: value for key, value in self.issues[number].items() if key != "pull_request"}

    def make_merge_commit(self, number: int) -> str:
        pull = self.pull(number)
        base = self.tip(pull["base"]["ref"])
        tree = self.git("merge-tree", "--write-tree", base, pull["head"]["sha"])
        commit = self.git("commit-tree", tree, "-p", base, "-p", pull["head"]["sha"], "-m", "Merge")
        self.git("update-ref", f"refs/pull/{number}/merge", commit)
        return commit

    def merge(self, number: int) -> None:
        self.git("update-ref", f"refs/heads/{self.pulls[number]['base']['ref']}", self.make_merge_commit(number))
        self.issues[number]["state"] = "closed"
        self.pulls[number] |= {"merged": True, "merged_at": now()}

    def post(self, thread: list[Json], login: str, body: str, **fields: object) -> Json:
        thread.append({"id": next(self.ids), "user": user(login), "body": checked(body), "created_at": now(), **fields})
        return thread[-1]

    def require(self, level: str, *scopes: str) -> None:
        """Any one of the scopes will do."""
        is_granted = any({(scope, level), (scope, "write")} & self.permissions for scope in scopes)
        if not is_granted or (level == "write" and self.is_token_read_only):
            raise Refusal(403, "Resource not accessible by integration")

    def rest(self, method: str, path: list[str], query: dict[str, str], body: Json) -> Json | list[Json]:
        level = "read" if method == "GET" else "write"
        match method, *path:
            case "GET", "collaborators", login, "permission":
                role, permission = ROLES.get(login, ("", "none"))
                return {"permission": permission, "role_name": role, "user": user(login)}
            case "GET", "issues", number:
                self.require(level, "issues")
                return self.issues[int(number)]
            case "GET" | "POST", "issues", number, "comments":
                self.require(level, "issues", "pull-requests")
                thread = self.comments[int(number)]
                return thread if method == "GET" else self.post(thread, BOT, body["body"])
            case _, "pulls", *rest:
                self.require(level, "pull-requests")
                return self.rest_of_pulls(method, rest, query, body)
            case "GET", "actions", "workflows", name, "runs":
                self.require(level, "actions")
                wanted: Json = {key: query[key] for key in ("event", "head_sha") if key in query}
                wanted["path"] = f".github/workflows/{name}"
                runs = [run for run in reversed(self.workflow_runs) if wanted.items() <= run.items()]
                return {"total_count": len(runs), "workflow_runs": runs}
            case "POST", "actions", "runs", run_id, "rerun":
                self.require(level, "actions")
                run = {run["id"]: run for run in self.workflow_runs}[int(run_id)]
                run.update(status="queued", conclusion=None)
                return {}
        raise Refusal(404, "Not Found")

    def rest_of_pulls(self, method: str, path: list[str], query: dict[str, str], body: Json) -> Json | list[Json]:
        match method, *path:
            case ["GET"]:
                pulls = [self.pull(number) for number in reversed(self.pulls)]
                pulls = [pull for pull in pulls if query.get("state", "open") in ("all", pull["state"])]
                if "head" in query:
                    owner = REPOSITORY.split("/")[0]
                    pulls = [pull for pull in pulls if f"{owner}:{pull['head']['ref']}" == query["head"]]
                # A list gives only `merged_at`.
                return [{key: value for key, value in pull.items() if key != "merged"} for pull in pulls]
            case ["POST"]:
                return self.open_pull(BOT, body)
            case "GET", number:
                return self.pull(int(number))
            case "PATCH", number:
                # `draft` is not among the fields that can be changed.
                self.issues[int(number)] |= {key: checked(body[key]) for key in ("title", "body", "state") if key in body}
                return self.pull(int(number))
            case "GET", number, "reviews":
                return self.reviews[int(number)]
            case "GET", number, "comments":
                return self.review_comments[int(number)]
            case "POST", number, "comments", comment_id, "replies":
                thread = self.review_comments[int(number)]
                first = {comment["id"]: comment for comment in thread if "in_reply_to_id" not in comment}[int(comment_id)]
                return self.post(thread, BOT, body["body"], in_reply_to_id=first["id"], path=first["path"])
        raise Refusal(404, "Not Found")

    def graphql(self, body: Json) -> Json:
        self.require("write", "pull-requests")
        mutation = re.search(r"markPullRequestReadyForReview\(input: *\{pullRequestId: *\$(\w+)\}\)", body["query"])
        for pull in self.pulls.values():
            if mutation and pull["node_id"] == body["variables"].get(mutation[1]):
                pull["draft"] = False
                return {"data": {"markPullRequestReadyForReview": {"pullRequest": {"isDraft": False}}}}
        return {"errors": [{"message": "Could not resolve to a node"}]}


class Server(ThreadingHTTPServer):
    def __init__(self, github: GitHub) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.github = github


class Handler(BaseHTTPRequestHandler):
    server: Server

    def serve(self) -> None:
        github = self.server.github
        address = urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        prefix = f"/api/v3/repos/{REPOSITORY}/"
        try:
            self.check_token()
            if address.path == "/api/graphql":
                self.send_json(200, github.graphql(json.loads(content)))
            elif address.path.startswith(prefix):
                path = [unquote(part) for part in address.path.removeprefix(prefix).split("/")]
                reply = github.rest(self.command, path, query, json.loads(content or "{}"))
                if isinstance(reply, list):
                    self.send_page(reply, address.path, query)
                else:
                    self.send_json(201 if self.command == "POST" else 200, reply)
            else:
                github.require("write" if "git-receive-pack" in self.path else "read", "contents")
                self.serve_git(address.path, address.query, content)
        except KeyError:
            self.send_json(404, {"message": "Not Found"})
        except Refusal as refusal:
            challenge = {"WWW-Authenticate": 'Basic realm="GitHub"'} if refusal.status == 401 else {}
            self.send_json(refusal.status, {"message": refusal.message}, challenge)

    do_GET = do_POST = do_PATCH = serve

    def check_token(self) -> None:
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "basic":
            token = base64.b64decode(token).decode().partition(":")[2]
        if token != TOKEN or self.server.github.has_token_expired():
            raise Refusal(401, "Bad credentials")
        if "User-Agent" not in self.headers:
            raise Refusal(403, "Please make sure your request has a User-Agent header")

    def serve_git(self, path: str, query: str, content: bytes) -> None:
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.github.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        backend = subprocess.run(["git", "http-backend"], input=content, env=environment, capture_output=True, check=False)
        head, _, body = backend.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.send(int(headers.pop("Status", "200").split()[0]), body, headers)

    def send_page(self, items: list[Json], path: str, query: dict[str, str]) -> None:
        size = min(int(query.get("per_page", 30)), 100)
        page = int(query.get("page", 1))
        headers = {}
        if len(items) > page * size:
            following = urlencode(query | {"page": str(page + 1)})
            headers["Link"] = f'<{self.server.github.url}{path}?{following}>; rel="next"'
        self.send_json(200, items[(page - 1) * size : page * size], headers)

    def send_json(self, status: int, reply: object, headers: dict[str, str] | None = None) -> None:
        self.send(status, json.dumps(reply).encode(), {"Content-Type": "application/json"} | (headers or {}))

    def send(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def checked(text: str) -> str:
    if len(text) > LONGEST_BODY:
        raise Refusal(422, "Validation Failed")
    return text


def git(folder: Path, *arguments: str) -> str:
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    environment = {"PATH": os.environ["PATH"]}
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, env=environment, text=True).strip()
