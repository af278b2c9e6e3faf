//! The remote, as it was set up before any agent ran, and the only git calls that get the token.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::Line;
use super::github::{GitHub, variable};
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

pub struct Remote {
    git: Git,
    pub name: String,
    /// Where pushes go, after git's own rewriting.
    pub url: String,
    pub default_branch: Option<String>,
    /// Each branch's commit when the run began.
    heads: HashMap<String, String>,
    routing: Vec<(String, String)>,
    settings: Vec<(String, String)>,
    env: Vec<(String, String)>,
}

impl Remote {
    /// `origin`, or the only remote. It asks the remote nothing yet.
    pub fn find(git: &Git, github: &GitHub) -> Result<Remote> {
        let listed = git.text(&["remote"])?;
        let name = match listed.lines().collect::<Vec<_>>().as_slice() {
            [only] => only.to_string(),
            names if names.contains(&"origin") => "origin".into(),
            _ => bail!(
                "there is nowhere to push to: this repository has no remote named origin\nnext: git remote add origin URL, or use --branch"
            ),
        };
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
        Ok(Remote { git: git.clone(), name, url, default_branch: None, heads: HashMap::new(), routing, settings, env })
    }

    /// Learns the default branch, and those of `branches` that exist. A name may end in `*`.
    pub fn look(&mut self, line: &Line, branches: &[String]) -> Result<()> {
        let patterns: Vec<String> = branches.iter().map(|branch| format!("refs/heads/{branch}")).collect();
        let arguments =
            ["ls-remote", "--symref", &self.name, "HEAD"].into_iter().chain(patterns.iter().map(String::as_str));
        let listing = self.call(line, &arguments.collect::<Vec<_>>()).with_context(|| {
            format!(
                "cannot reach the remote {0}\nnext: check `git ls-remote {0}`; for GitHub over HTTPS, set GITHUB_TOKEN",
                self.name
            )
        })?;
        for (value, name) in listing.lines().filter_map(|line| line.split_once('\t')) {
            match (value.strip_prefix("ref: refs/heads/"), name) {
                (Some(branch), "HEAD") => self.default_branch = Some(branch.into()),
                (None, "HEAD") => self.heads.extend(self.default_branch.clone().map(|branch| (branch, value.into()))),
                (None, name) => {
                    self.heads.extend(name.strip_prefix("refs/heads/").map(|branch| (branch.into(), value.into())))
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn head(&self, branch: &str) -> Option<&String> {
        self.heads.get(branch)
    }

    /// The branch's commit, fetched if this clone lacks it. `linked`: with the history that leads to ours.
    pub fn fetch_branch(&self, line: &Line, branch: &str, linked: bool) -> Result<Option<String>> {
        let Some(commit) = self.head(branch) else { return Ok(None) };
        if self.git.commit(commit).is_none() {
            self.fetch(line, !linked, &[&format!("refs/heads/{branch}")])
                .with_context(|| format!("cannot fetch {branch}"))?;
            // It may have moved on since we looked.
            return Ok(self.git.commit("FETCH_HEAD"));
        }
        Ok(Some(commit.clone()))
    }

    /// A server may refuse a commit that is no branch's tip, and then all of `branch` is fetched.
    pub fn fetch_commit(&self, line: &Line, commit: &str, branch: &str) -> Result<()> {
        let is_id = commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_id && self.git.commit(commit).is_none() && self.fetch(line, true, &[commit]).is_err() && self.is_shallow()
        {
            let branch = self.head(branch).map_or("HEAD".into(), |_| format!("refs/heads/{branch}"));
            self.fetch(line, false, &["--unshallow", &branch])
                .with_context(|| format!("cannot fetch commit {commit}"))?;
        }
        Ok(())
    }

    fn is_shallow(&self) -> bool {
        self.git.common.join("shallow").exists()
    }

    fn fetch(&self, line: &Line, tip_suffices: bool, what: &[&str]) -> Result<()> {
        let depth: &[&str] = if tip_suffices && self.is_shallow() { &["--depth=1"] } else { &[] };
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", &self.name];
        self.call(line, &[&fetch, depth, what].concat()).map(drop)
    }

    /// Never forces, and moves no other ref.
    pub fn push(&self, line: &Line, commit: &str, branch: &str) -> Result<()> {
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
            self.call(line, &["lfs", "push", PINNED, commit])?;
        }
        let alone = ["--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"];
        let target = format!("{commit}:refs/heads/{branch}");
        match self.call(line, &[&["push", "--quiet"][..], &alone, &[PINNED, &target]].concat()) {
            Err(error) if ["(fetch first)", "(non-fast-forward)"].iter().any(|why| error.to_string().contains(why)) => {
                bail!("another machine has pushed to {branch} since this run began, and visidog never forces")
            }
            pushed => pushed.map(drop),
        }
    }

    fn call(&self, line: &Line, arguments: &[&str]) -> Result<String> {
        // Settings go through the environment, because anyone can read a command line.
        let mut env = self.env.clone();
        env.extend(crate::process::git_variables(&self.settings));
        let argv = ["git"].iter().chain(arguments).map(ToString::to_string).collect();
        line.run(Job { argv, env, dir: self.git.root.clone(), ..Job::default() })
    }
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
            "this repository's git config sets {key}, which could send the GitHub token elsewhere\nnext: remove it, or move it to your global config if it is yours"
        );
    }
    Ok(())
}

/// The section and name, without the part between them, which may be a URL with a password.
fn key_of(entry: &str) -> String {
    let key = entry.lines().next().unwrap_or_default();
    format!("{}.{}", key.split('.').next().unwrap_or_default(), key.rsplit('.').next().unwrap_or_default())
}
