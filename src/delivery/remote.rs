//! The remote, as it was set up before any agent ran, and the only git calls that get the token.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::RemoteCalls;
use super::github::{GitHub, variable};
use crate::error::{OrUserError, UserError};
use crate::ids::CommitId;
use crate::process::Job;
use crate::workspace::{Git, records};

/// Pushes go to a remote that exists only in their environment, which an agent cannot repoint.
const PINNED: &str = "visidog-pinned";
/// The settings that decide where a push goes, and which programs see it.
const ROUTING: [&str; 10] = [
    "url.",
    "http.",
    "credential.",
    "core.sshcommand",
    "core.gitproxy",
    "remote.visidog-pinned.",
    "lfs.url",
    "lfs.pushurl",
    "lfs.customtransfer.",
    "lfs.standalonetransferagent",
];

/// How git words it when a ref is no longer where we saw it.
const OVERTAKEN: [&str; 3] = ["(fetch first)", "(non-fast-forward)", "(stale info)"];

#[derive(Clone, Copy, PartialEq)]
enum History {
    /// A shallow clone stays shallow.
    TipOnly,
    AsAsked,
}

pub struct Remote {
    git: Git,
    pub name: String,
    /// Where pushes go, after git's own rewriting.
    pub url: String,
    pub default_branch: Option<String>,
    /// Each ref's commit when we looked, by its full name.
    refs: HashMap<String, CommitId>,
    routing: Vec<(String, String)>,
    settings: Vec<(String, String)>,
    env: Vec<(String, String)>,
}

/// What a push does to one ref.
pub struct Update {
    pub reference: String,
    /// Absent to delete the ref.
    pub commit: Option<CommitId>,
    /// The ref's present commit, if that is to be given up. Nothing else is ever overwritten.
    pub replaces: Option<CommitId>,
}

impl Remote {
    fn name(git: &Git) -> Option<String> {
        match git.text(&["remote"]).ok()?.lines().collect::<Vec<_>>().as_slice() {
            [only] => Some(only.to_string()),
            names => names.contains(&"origin").then(|| "origin".into()),
        }
    }

    pub fn address(git: &Git) -> Option<String> {
        git.text(&["remote", "get-url", "--push", &Remote::name(git)?]).ok()
    }

    /// `origin`, or the only remote. It asks the remote nothing yet.
    pub fn find(git: &Git, github: &GitHub) -> Result<Remote> {
        let name = Remote::name(git).or_user_error(|| {
            UserError::new(
                "there is nowhere to push to: this repository has no remote named origin",
                "git remote add origin URL, or use --branch",
            )
        })?;
        let written = |key: &str| git.text(&["config", "--get", &format!("remote.{name}.{key}")]);
        let (url, fetch_url) =
            (git.text(&["remote", "get-url", "--push", &name])?, git.text(&["remote", "get-url", &name])?);
        let pairs = |pairs: &[(&str, &str)]| {
            pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect::<Vec<_>>()
        };
        let mut settings = pairs(&[
            ("core.hooksPath", "/dev/null"),
            ("core.fsmonitor", "false"),
            ("core.alternateRefsCommand", "true"),
            ("gc.auto", "0"),
            ("maintenance.auto", "false"),
            (&format!("remote.{PINNED}.url"), &written("pushurl").or_else(|_| written("url"))?),
        ]);
        let mut env = pairs(&[("GIT_TERMINAL_PROMPT", "0"), ("LC_ALL", "C")]);
        if variable("SSH_ASKPASS").is_none() {
            env.extend(pairs(&[("SSH_ASKPASS", "false"), ("SSH_ASKPASS_REQUIRE", "force")]));
        }

        let routing = routing(git)?;
        if let Some(token) =
            github.token.as_ref().filter(|_| [&url, &fetch_url].iter().all(|url| github.takes_token_for(url)))
        {
            refuse_detours(&routing)?;
            let scope = format!("http.{}/", github.server.origin().ascii_serialization());
            let header = format!("Authorization: Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{token}")));
            // An empty value drops earlier ones, such as the header that actions/checkout leaves.
            let key = format!("{scope}.extraHeader");
            settings.extend(pairs(&[(&key, ""), (&key, &header), ("credential.helper", "")]));
            settings.push((format!("{scope}.followRedirects"), "false".into()));
            // The token is in the environment, so git may start no program that a setting names.
            env.extend(pairs(&[("GIT_ALLOW_PROTOCOL", github.server.scheme()), ("GIT_ASKPASS", "false")]));
        }
        Ok(Remote { git: git.clone(), name, url, default_branch: None, refs: HashMap::new(), routing, settings, env })
    }

    /// Learns the default branch, and those of the refs that exist. A name may end in `*`.
    pub fn look(&mut self, line: &RemoteCalls, references: &[String]) -> Result<()> {
        let arguments =
            ["ls-remote", "--symref", &self.name, "HEAD"].into_iter().chain(references.iter().map(String::as_str));
        let listing = self.call(line, &arguments.collect::<Vec<_>>()).or_user_error(|| {
            UserError::new(
                format!("cannot reach the remote {0}", self.name),
                format!("check `git ls-remote {0}`; for GitHub over HTTPS, set GITHUB_TOKEN", self.name),
            )
        })?;
        for (value, name) in listing.lines().filter_map(|line| line.split_once('\t')) {
            match (value.strip_prefix("ref: refs/heads/"), name) {
                (Some(branch), "HEAD") => self.default_branch = Some(branch.into()),
                (None, "HEAD") => self
                    .refs
                    .extend(self.default_branch.as_deref().map(|name| (branch_ref(name), CommitId::new(value)))),
                (None, name) => drop(self.refs.insert(name.into(), CommitId::new(value))),
                _ => {}
            }
        }
        Ok(())
    }

    /// Asks where a ref is now.
    pub fn ask(&self, line: &RemoteCalls, reference: &str) -> Result<Option<CommitId>> {
        let listing = self.call(line, &["ls-remote", &self.name, reference])?;
        let mut listed = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(listed.find(|(_, name)| *name == reference).map(|(commit, _)| CommitId::new(commit)))
    }

    pub fn head(&self, branch: &str) -> Option<&CommitId> {
        self.refs.get(&branch_ref(branch))
    }

    /// The commit of a ref that we have looked for, fetched if this clone lacks it.
    pub fn fetch_known(&self, calls: &RemoteCalls, reference: &str) -> Result<Option<CommitId>> {
        self.refs.get(reference).map(|commit| self.fetch_ref(calls, reference, commit)).transpose()
    }

    /// `commit` is where the ref was last seen.
    pub fn fetch_ref(&self, calls: &RemoteCalls, reference: &str, commit: &CommitId) -> Result<CommitId> {
        if self.git.commit(commit).is_some() {
            return Ok(commit.clone());
        }
        self.fetch(calls, History::TipOnly, &[reference]).with_context(|| format!("cannot fetch {reference}"))?;
        // It may have moved on since we looked.
        self.git.commit("FETCH_HEAD").with_context(|| format!("the remote's {reference} is no commit"))
    }

    /// Fetches as much of a shallow clone's missing history as it takes to relate two commits.
    /// `sources` are the refs or commits on the remote that lead to them.
    pub fn connect(&self, calls: &RemoteCalls, one: &str, other: &str, sources: &[&str]) -> Result<()> {
        for more in ["--deepen=50", "--deepen=1000", "--unshallow"] {
            if !self.is_shallow() || self.git.merge_base(one, other).is_some() {
                break;
            }
            self.fetch(calls, History::AsAsked, &[&[more], sources].concat())
                .context("cannot fetch the branches' history")?;
        }
        Ok(())
    }

    /// A clone of depth 1 shows too little of the log for a worker to follow its style.
    pub fn fetch_some_history(&self, calls: &RemoteCalls, branch: &str) {
        if self.is_shallow() && self.git.commit("HEAD~5").is_none() {
            let _ = self.fetch(calls, History::AsAsked, &["--deepen=10", &branch_ref(branch)]);
        }
    }

    /// A commit whose branch is gone. A server need not have it, or hand it out.
    pub fn try_to_fetch(&self, calls: &RemoteCalls, commit: &CommitId) -> bool {
        let is_id = commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_id && (self.git.commit(commit).is_some() || self.fetch(calls, History::TipOnly, &[commit]).is_ok())
    }

    /// A server may refuse a commit that is no branch's tip, and then all of `branch` is fetched.
    pub fn fetch_commit(&self, calls: &RemoteCalls, commit: &CommitId, branch: &str) -> Result<()> {
        if !self.try_to_fetch(calls, commit) && self.is_shallow() {
            let branch = self.head(branch).map_or("HEAD".into(), |_| branch_ref(branch));
            self.fetch(calls, History::AsAsked, &["--unshallow", &branch])
                .with_context(|| format!("cannot fetch commit {commit}"))?;
        }
        Ok(())
    }

    fn is_shallow(&self) -> bool {
        self.git.common.join("shallow").exists()
    }

    fn fetch(&self, calls: &RemoteCalls, history: History, what: &[&str]) -> Result<()> {
        let depth: &[&str] = if history == History::TipOnly && self.is_shallow() { &["--depth=1"] } else { &[] };
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", &self.name];
        self.call(calls, &[&fetch, depth, what].concat()).map(drop)
    }

    /// All of the updates or none, where the server can do that.
    pub fn push(&self, calls: &RemoteCalls, updates: &[Update]) -> Result<()> {
        let now = routing(&self.git)?;
        let changed = now.iter().chain(&self.routing).find(|entry| now.contains(entry) != self.routing.contains(entry));
        if let Some((_, setting)) = changed {
            bail!(
                "the git setting {} changed during the run, so check it with `git config --list --show-origin`",
                key_of(setting)
            );
        }
        // Git LFS would upload from its pre-push hook, and no hook runs here.
        if std::fs::read_dir(self.git.common.join("lfs/objects")).is_ok_and(|mut objects| objects.next().is_some()) {
            let branches = updates.iter().filter(|update| update.reference.starts_with("refs/heads/"));
            for commit in branches.filter_map(|update| update.commit.as_ref()) {
                self.call(calls, &["lfs", "push", PINNED, commit])?;
            }
        }
        let mut targets = Vec::new();
        for Update { reference, commit, replaces } in updates {
            targets.extend(replaces.iter().map(|present| format!("--force-with-lease={reference}:{present}")));
            targets.push(format!("{}:{reference}", commit.as_deref().unwrap_or_default()));
        }
        let push = |atomic: &str| {
            let alone = ["--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"];
            let arguments = ["push", "--quiet", atomic].into_iter().chain(alone).chain([PINNED]);
            self.call(calls, &arguments.chain(targets.iter().map(String::as_str)).collect::<Vec<_>>())
        };
        let pushed = match push("--atomic") {
            Err(error) if error.to_string().contains("does not support --atomic") => push("--no-atomic"),
            pushed => pushed,
        };
        match pushed {
            Err(error) if OVERTAKEN.iter().any(|why| error.to_string().contains(why)) => {
                bail!("another machine has pushed this goal since this run began, and visidog overwrites no one's work")
            }
            pushed => pushed.map(drop),
        }
    }

    fn call(&self, calls: &RemoteCalls, arguments: &[&str]) -> Result<String> {
        // Settings go through the environment, because anyone can read a command line.
        let mut env = self.env.clone();
        env.extend(crate::process::git_variables(&self.settings));
        let argv = ["git"].iter().chain(arguments).map(ToString::to_string).collect();
        calls.run(Job { argv, env, dir: self.git.root.clone(), ..Job::default() }).map_err(|error| {
            // Git asks for a login only once the token was refused.
            let has_token = self.settings.iter().any(|(key, _)| key.ends_with(".extraHeader"));
            let wants_login = ["could not read Username", "Authentication failed"]
                .iter()
                .any(|said| error.to_string().contains(said));
            if has_token && wants_login {
                anyhow::anyhow!("the GitHub token was refused: it is wrong, or has expired")
            } else {
                error
            }
        })
    }
}

pub fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

/// The scope and the entry of each setting in `ROUTING`.
fn routing(git: &Git) -> Result<Vec<(String, String)>> {
    let listing = git.output(&["config", "--list", "--show-scope", "-z"])?;
    let fields: Vec<String> = records(&listing).map(|field| String::from_utf8_lossy(field).into_owned()).collect();
    let entries = fields.as_chunks().0.iter().cloned().map(|[scope, entry]| (scope, entry));
    Ok(entries.filter(|(_, entry)| ROUTING.iter().any(|start| entry.starts_with(start))).collect())
}

/// An earlier run's agent could have left these in the repository's own config.
fn refuse_detours(routing: &[(String, String)]) -> Result<()> {
    for (_, entry) in routing.iter().filter(|(scope, _)| scope == "local" || scope == "worktree") {
        let key = key_of(entry);
        let is_detour = ["http.ssl", "http.proxy", "http.curlopt", "lfs.path", "lfs.standalone", "remote."]
            .iter()
            .any(|start| key.starts_with(start));
        ensure!(
            !is_detour,
            UserError::new(
                format!("this repository's git config sets {key}, which could send the GitHub token elsewhere"),
                "remove it, or move it to your global config if it is yours"
            )
        );
    }
    Ok(())
}

/// The section and name, without the part between them, which may be a URL with a password.
fn key_of(entry: &str) -> String {
    let key = entry.lines().next().unwrap_or_default();
    format!("{}.{}", key.split('.').next().unwrap_or_default(), key.rsplit('.').next().unwrap_or_default())
}
