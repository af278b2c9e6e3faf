//! Fetches from and pushes to the remote, as it was set up before any agent ran. No other git call gets the token.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::github::GitHub;
use super::remote_calls::{GitError, GitErrorKind, RemoteCalls};
use crate::error::{OrUserError, UserError};
use crate::ids::CommitId;
use crate::process::Job;
use crate::process::variable;
use crate::workspace::{Git, nul_separated};

/// Pushes go to a remote that is defined only in their environment, so an agent cannot point it elsewhere.
const PINNED_REMOTE: &str = "visidog-pinned";
/// The prefixes of the settings that decide where a push goes, and which programs see it.
const ROUTING_PREFIXES: [&str; 10] = [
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
/// The prefixes of those among them that could send the token to another server.
const REDIRECTING_PREFIXES: [&str; 6] =
    ["http.ssl", "http.proxy", "http.curlopt", "lfs.path", "lfs.standalone", "remote."];

pub struct Remote {
    git: Git,
    pub name: String,
    /// Where pushes go, after git's own rewriting.
    pub url: String,
    pub default_branch: Option<String>,
    /// The commits that `list_refs` found, by each ref's full name.
    refs: HashMap<String, CommitId>,
    /// The routing settings as they were before any agent ran.
    routing: Vec<RoutingSetting>,
    /// The git settings and the environment of every call.
    settings: Vec<(String, String)>,
    env: Vec<(String, String)>,
    sends_token: bool,
}

/// What a push does to one ref.
pub struct RefUpdate {
    pub reference: String,
    /// `None` deletes the ref.
    pub commit: Option<CommitId>,
    /// The commit that the push may overwrite. Without one, the update must be a fast-forward.
    pub replaces: Option<CommitId>,
}

impl RefUpdate {
    pub fn fast_forward(reference: String, commit: CommitId) -> RefUpdate {
        RefUpdate { reference, commit: Some(commit), replaces: None }
    }

    /// Deletes the ref, if it is still at `current`.
    pub fn delete(reference: String, current: CommitId) -> RefUpdate {
        RefUpdate { reference, commit: None, replaces: Some(current) }
    }
}

impl Remote {
    /// The only remote's name, or `origin` among several.
    fn name(git: &Git) -> Option<String> {
        let listing = git.text(&["remote"]).ok()?;
        match listing.lines().collect::<Vec<_>>().as_slice() {
            [only] => Some(only.to_string()),
            names if names.contains(&"origin") => Some("origin".into()),
            _ => None,
        }
    }

    pub fn push_url(git: &Git) -> Option<String> {
        git.text(&["remote", "get-url", "--push", &Remote::name(git)?]).ok()
    }

    /// Reads the remote's settings, without contacting it.
    pub fn find(git: &Git, github: &GitHub) -> Result<Remote> {
        let name = Remote::name(git).or_user_error(|| {
            UserError::new(
                "there is nowhere to push to: this repository has no remote named origin",
                "git remote add origin URL, or use --branch",
            )
        })?;
        let url = git.text(&["remote", "get-url", "--push", &name])?;
        let fetch_url = git.text(&["remote", "get-url", &name])?;
        let configured = |key: &str| git.text(&["config", "--get", &format!("remote.{name}.{key}")]);
        let configured_url = configured("pushurl").or_else(|_| configured("url"))?;
        let settings = owned(&[
            ("core.hooksPath", "/dev/null"),
            ("core.fsmonitor", "false"),
            ("core.alternateRefsCommand", "true"),
            ("gc.auto", "0"),
            ("maintenance.auto", "false"),
            (&format!("remote.{PINNED_REMOTE}.url"), &configured_url),
        ]);
        let mut env = owned(&[("GIT_TERMINAL_PROMPT", "0"), ("LC_ALL", "C")]);
        if variable("SSH_ASKPASS").is_none() {
            env.extend(owned(&[("SSH_ASKPASS", "false"), ("SSH_ASKPASS_REQUIRE", "force")]));
        }

        let mut remote = Remote {
            git: git.clone(),
            name,
            url,
            default_branch: None,
            refs: HashMap::new(),
            routing: routing_settings(git)?,
            settings,
            env,
            sends_token: false,
        };
        if let Some(token) = &github.token
            && github.may_send_token_to(&remote.url)
            && github.may_send_token_to(&fetch_url)
        {
            remote.use_token(github, token)?;
        }
        Ok(remote)
    }

    fn use_token(&mut self, github: &GitHub, token: &str) -> Result<()> {
        refuse_redirects(&self.routing)?;
        let section = format!("http.{}/", github.server.origin().ascii_serialization());
        let header_key = format!("{section}.extraHeader");
        let header = format!("Authorization: Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{token}")));
        self.settings.extend(owned(&[
            // An empty value drops earlier ones, such as the header that actions/checkout leaves.
            (&header_key, ""),
            (&header_key, &header),
            ("credential.helper", ""),
            (&format!("{section}.followRedirects"), "false"),
        ]));
        // The token is in the environment, so git may start no program that a setting names.
        self.env.extend(owned(&[("GIT_ALLOW_PROTOCOL", github.server.scheme()), ("GIT_ASKPASS", "false")]));
        self.sends_token = true;
        Ok(())
    }

    /// Asks the remote for its default branch and for these refs, and remembers the answer. A name may end in `*`.
    pub fn list_refs(&mut self, calls: &RemoteCalls, references: &[String]) -> Result<()> {
        let mut arguments = vec!["ls-remote", "--symref", &self.name, "HEAD"];
        arguments.extend(references.iter().map(String::as_str));
        let listing = self.call(calls, &arguments).or_user_error(|| {
            UserError::new(
                format!("cannot reach the remote {}", self.name),
                format!("check `git ls-remote {}`; for GitHub over HTTPS, set GITHUB_TOKEN", self.name),
            )
        })?;
        for (value, name) in listing.lines().filter_map(|line| line.split_once('\t')) {
            if let Some(branch) = value.strip_prefix("ref: refs/heads/") {
                if name == "HEAD" {
                    self.default_branch = Some(branch.into());
                }
            } else if name != "HEAD" {
                self.refs.insert(name.into(), CommitId::new(value));
            } else if let Some(branch) = &self.default_branch {
                self.refs.insert(branch_ref(branch), CommitId::new(value));
            }
        }
        Ok(())
    }

    /// Asks the remote where a ref is now.
    pub fn current_commit(&self, calls: &RemoteCalls, reference: &str) -> Result<Option<CommitId>> {
        let listing = self.call(calls, &["ls-remote", &self.name, reference])?;
        let mut listed = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(listed.find(|(_, name)| *name == reference).map(|(commit, _)| CommitId::new(commit)))
    }

    /// Where `list_refs` found a branch.
    pub fn listed_tip(&self, branch: &str) -> Option<&CommitId> {
        self.refs.get(&branch_ref(branch))
    }

    /// The commit of a ref that `list_refs` found. It is fetched if this clone lacks it.
    pub fn fetch_listed(&self, calls: &RemoteCalls, reference: &str) -> Result<Option<CommitId>> {
        self.refs.get(reference).map(|commit| self.fetch_ref(calls, reference, commit)).transpose()
    }

    /// Fetches a ref, unless this clone has `last_seen` already, and returns its commit.
    pub fn fetch_ref(&self, calls: &RemoteCalls, reference: &str, last_seen: &CommitId) -> Result<CommitId> {
        if self.git.resolve_commit(last_seen)?.is_some() {
            return Ok(last_seen.clone());
        }
        self.fetch_tip(calls, reference).with_context(|| format!("cannot fetch {reference}"))?;
        // The ref may have moved since it was seen.
        self.git.resolve_commit("FETCH_HEAD")?.with_context(|| format!("the remote's {reference} is no commit"))
    }

    /// Deepens a shallow clone until two commits have a merge base.
    /// `sources` are the refs or commits on the remote that lead to them.
    pub fn fetch_merge_base(
        &self,
        calls: &RemoteCalls,
        one: &CommitId,
        other: &CommitId,
        sources: &[&str],
    ) -> Result<()> {
        for depth in ["--deepen=50", "--deepen=1000", "--unshallow"] {
            if !is_shallow(&self.git) || self.git.merge_base(one, other).is_ok_and(|found| found.is_some()) {
                break;
            }
            self.fetch(calls, &[&[depth], sources].concat()).context("cannot fetch the branches' history")?;
        }
        Ok(())
    }

    /// Deepens a clone that shows too little of the log for a worker to follow its style.
    pub fn fetch_recent_history(&self, calls: &RemoteCalls, branch: &str) {
        if is_shallow(&self.git) && self.git.resolve_commit("HEAD~5").ok().flatten().is_none() {
            let _ = self.fetch(calls, &["--deepen=10", &branch_ref(branch)]);
        }
    }

    /// Returns whether this clone has the commit afterwards. A server may refuse a commit that is no branch's tip.
    pub fn try_fetch_commit(&self, calls: &RemoteCalls, commit: &CommitId) -> bool {
        let is_hash = commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hash
            && (self.git.resolve_commit(commit).is_ok_and(|found| found.is_some())
                || self.fetch_tip(calls, commit).is_ok())
    }

    /// Fetches a commit. If the server refuses it, this fetches all the history of `branch` instead.
    pub fn fetch_commit(&self, calls: &RemoteCalls, commit: &CommitId, branch: &str) -> Result<()> {
        if !self.try_fetch_commit(calls, commit) && is_shallow(&self.git) {
            let source = if self.listed_tip(branch).is_some() { branch_ref(branch) } else { "HEAD".into() };
            self.fetch(calls, &["--unshallow", &source]).with_context(|| format!("cannot fetch commit {commit}"))?;
        }
        Ok(())
    }

    /// Fetches a ref or a commit, so that a shallow clone stays shallow.
    fn fetch_tip(&self, calls: &RemoteCalls, source: &str) -> Result<()> {
        if is_shallow(&self.git) { self.fetch(calls, &["--depth=1", source]) } else { self.fetch(calls, &[source]) }
    }

    fn fetch(&self, calls: &RemoteCalls, arguments: &[&str]) -> Result<()> {
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", &self.name];
        self.call(calls, &[&fetch, arguments].concat())?;
        Ok(())
    }

    /// Pushes the updates, atomically if the server supports that.
    pub fn push(&self, calls: &RemoteCalls, updates: &[RefUpdate]) -> Result<()> {
        self.check_routing_unchanged()?;
        self.push_lfs_objects(calls, updates)?;
        let mut refspecs = Vec::new();
        for RefUpdate { reference, commit, replaces } in updates {
            if let Some(replaced) = replaces {
                refspecs.push(format!("--force-with-lease={reference}:{replaced}"));
            }
            refspecs.push(format!("{}:{reference}", commit.as_deref().unwrap_or_default()));
        }
        let push = |atomic_flag: &str| {
            let mut arguments = vec!["push", "--quiet", atomic_flag, "--no-verify", "--no-follow-tags", "--no-signed"];
            arguments.extend(["--recurse-submodules=no", PINNED_REMOTE]);
            arguments.extend(refspecs.iter().map(String::as_str));
            self.call(calls, &arguments)
        };
        let mut result = push("--atomic");
        if GitError::kind_of(&result) == Some(GitErrorKind::AtomicUnsupported) {
            result = push("--no-atomic");
        }
        if GitError::kind_of(&result) == Some(GitErrorKind::RefMoved) {
            bail!("another machine has pushed this goal since this run began, and visidog overwrites no one's work");
        }
        result?;
        Ok(())
    }

    fn check_routing_unchanged(&self) -> Result<()> {
        let now = routing_settings(&self.git)?;
        let added = now.iter().find(|setting| !self.routing.contains(setting));
        let removed = self.routing.iter().find(|setting| !now.contains(setting));
        if let Some(changed) = added.or(removed) {
            bail!(UserError::new(
                format!("the git setting {} changed during the run", changed.short_key()),
                "check it with `git config --list --show-origin`"
            ));
        }
        Ok(())
    }

    /// Git LFS would upload from its pre-push hook, but no hook runs here.
    fn push_lfs_objects(&self, calls: &RemoteCalls, updates: &[RefUpdate]) -> Result<()> {
        let objects = std::fs::read_dir(self.git.common_dir.join("lfs/objects"));
        let uses_lfs = objects.is_ok_and(|mut objects| objects.next().is_some());
        if !uses_lfs {
            return Ok(());
        }
        for update in updates {
            if update.reference.starts_with("refs/heads/")
                && let Some(commit) = &update.commit
            {
                self.call(calls, &["lfs", "push", PINNED_REMOTE, commit])?;
            }
        }
        Ok(())
    }

    fn call(&self, calls: &RemoteCalls, arguments: &[&str]) -> Result<String> {
        // Settings go through the environment, because anyone can read a command line.
        let mut env = self.env.clone();
        env.extend(crate::process::git_variables(&self.settings));
        let argv = ["git"].iter().chain(arguments).map(ToString::to_string).collect();
        let result = calls.run_git(Job { argv, env, dir: self.git.root.clone(), ..Job::default() });
        // Git asks for a login only once the token was refused.
        if self.sends_token && GitError::kind_of(&result) == Some(GitErrorKind::NeedsLogin) {
            bail!("the GitHub token was refused: it is wrong, or has expired");
        }
        result
    }
}

pub fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

pub fn is_shallow(git: &Git) -> bool {
    git.common_dir.join("shallow").exists()
}

/// A git setting that starts with one of `ROUTING_PREFIXES`.
#[derive(PartialEq)]
struct RoutingSetting {
    /// Such as `global` or `local`.
    scope: String,
    /// The key, a line end and the value.
    entry: String,
}

impl RoutingSetting {
    /// The key without its middle part, which may be a URL with a password: `url.insteadof`.
    fn short_key(&self) -> String {
        let key = self.entry.lines().next().unwrap_or_default();
        format!("{}.{}", key.split('.').next().unwrap_or_default(), key.rsplit('.').next().unwrap_or_default())
    }
}

fn routing_settings(git: &Git) -> Result<Vec<RoutingSetting>> {
    let listing = git.output(&["config", "--list", "--show-scope", "-z"])?;
    let fields: Vec<_> = nul_separated(&listing).map(String::from_utf8_lossy).collect();
    let mut settings = Vec::new();
    for [scope, entry] in fields.as_chunks().0 {
        if ROUTING_PREFIXES.iter().any(|prefix| entry.starts_with(prefix)) {
            settings.push(RoutingSetting { scope: scope.to_string(), entry: entry.to_string() });
        }
    }
    Ok(settings)
}

/// Refuses redirecting settings in the repository's own config, where an earlier run's agent could have left them.
fn refuse_redirects(routing: &[RoutingSetting]) -> Result<()> {
    for setting in routing.iter().filter(|setting| setting.scope == "local" || setting.scope == "worktree") {
        let key = setting.short_key();
        ensure!(
            !REDIRECTING_PREFIXES.iter().any(|prefix| key.starts_with(prefix)),
            UserError::new(
                format!("this repository's git config sets {key}, which could send the GitHub token elsewhere"),
                "remove it, or move it to your global config if it is yours"
            )
        );
    }
    Ok(())
}

fn owned(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}
