//! A person's branches, tags and stashes. A branch may gain commits, but no ref may lose any.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Context;
use crate::process::Secrets;
use crate::workspace::{Git, records};

/// Git or the runner moves these in the course of honest work.
const PASSING: [&str; 6] =
    ["refs/bisect/", "refs/prefetch/", "refs/rewritten/", "refs/stash", "refs/visidog/", "refs/worktree/"];

#[derive(Default, Serialize, Deserialize)]
pub struct Refs {
    objects: BTreeMap<String, String>,
    /// Where each branch was last seen with no secret in its new commits.
    #[serde(skip)]
    clean: BTreeMap<String, String>,
    /// Newest first.
    stashes: Vec<Stash>,
}

#[derive(Serialize, Deserialize)]
struct Stash {
    commit: String,
    message: String,
}

impl Refs {
    /// Those whose names start with `others` belong to runners that work beside this one.
    pub fn read(git: &Git, others: Option<&str>) -> Result<Refs> {
        let mut objects = objects(git)?;
        objects.retain(|name, _| !others.is_some_and(|start| name.starts_with(start)));
        Ok(Refs { clean: objects.clone(), objects, stashes: stashes(git) })
    }

    pub fn review(&mut self, context: &mut Context, git: &Git) -> Result<()> {
        let now = objects(git)?;
        let mut persons = Vec::new();
        let mut grown = Vec::new();
        for (name, saved) in self.objects.iter().filter(|(name, saved)| now.get(*name) != Some(saved)) {
            let present = now.get(name);
            let branch = name.strip_prefix("refs/heads/");
            let is_worked_on_elsewhere = || branch.is_some_and(|branch| git.holder_of(branch).is_some());
            if context.moment.is_persons_change(&file_of(git, name, present)) || is_worked_on_elsewhere() {
                persons.push(name.clone());
                continue;
            }
            if name.starts_with("refs/remotes/") {
                // A fetch moves and prunes these. They are lost only with their remote, whose settings are back by now.
                let remote = name.split('/').take(3).collect::<Vec<_>>().join("/") + "/";
                if !now.keys().any(|other| other.starts_with(&remote)) {
                    let _ = git.output(&["update-ref", name, saved]);
                }
                continue;
            }
            if !name.starts_with("refs/tags/") && present.is_some_and(|present| git.is_ancestor(saved, present)) {
                grown.push(name.clone());
                continue;
            }
            context.need_object(git, saved);
            let shown = branch.map_or_else(|| name.clone(), |branch| format!("the branch {branch}"));
            match present
                .map_or(Ok(()), |present| git.keep_aside(present))
                .and_then(|()| put_back(git, name, saved, present))
            {
                Ok(()) => context.report.put_back.push(shown),
                Err(error) => context.report.failed.push(format!("{shown}, which was at {saved:.12} ({error:#})")),
            }
        }
        for (name, present) in now.iter().filter(|(name, _)| grown.contains(name)) {
            self.take_off_secrets(context, git, name, present)?;
        }
        for name in persons {
            self.clean.extend(now.get(&name).map(|object| (name.clone(), object.clone())));
            match now.get(&name) {
                Some(object) => self.objects.insert(name, object.clone()),
                None => self.objects.remove(&name),
            };
        }
        self.review_stashes(context, git);
        Ok(())
    }

    fn take_off_secrets(&mut self, context: &mut Context, git: &Git, name: &str, present: &String) -> Result<()> {
        let Some(clean) = self.clean.get_mut(name).filter(|clean| *clean != present && !context.secrets.is_empty())
        else {
            return Ok(());
        };
        // What a merge brings in from the person's other branches is not the run's doing.
        let range = format!("{clean}..{present}");
        let whole_files = [
            "log",
            "-p",
            "--first-parent",
            "--no-merges",
            "-U999999",
            "--text",
            "--no-ext-diff",
            "--no-textconv",
            "--format=",
        ];
        if adds_secret(&git.text(&[&whole_files[..], &[&range]].concat())?, context.secrets) {
            put_back(git, name, clean, Some(present))?;
            context.report.leaked.push(name.trim_start_matches("refs/heads/").to_owned());
        } else {
            clean.clone_from(present);
        }
        Ok(())
    }

    /// Not before the end, or an agent's `git stash` and `git stash pop` might pair up wrongly.
    fn review_stashes(&mut self, context: &mut Context, git: &Git) {
        if self.stashes.is_empty() || !context.moment.is_last() {
            return;
        }
        let now = stashes(git);
        let gone = self.stashes.iter().rev().filter(|stash| now.iter().all(|kept| kept.commit != stash.commit));
        for Stash { commit, message } in gone {
            context.need_object(git, commit);
            match git.output(&["stash", "store", "-m", message, commit]) {
                Ok(_) => context.report.put_back.push("a stash".into()),
                Err(error) => context.report.failed.push(format!("the stash {commit:.12} ({error:#})")),
            }
        }
    }
}

/// A value that a file had already is not added.
fn adds_secret(log: &str, secrets: &Secrets) -> bool {
    log.split("\ndiff --git ").any(|file| {
        let (added, old): (Vec<&str>, Vec<&str>) = file.lines().partition(|line| line.starts_with('+'));
        let added = added.join("\n");
        let old = old.join("\n");
        secrets.found_in(&added).any(|name| secrets.found_in(&old).all(|known| known != name))
    })
}

/// The files stay as they are, since they are what is proved.
fn put_back(git: &Git, name: &str, saved: &str, present: Option<&String>) -> Result<()> {
    git.output(&["update-ref", "-m", "visidog: put back", name, saved])?;
    if git.branch().is_some_and(|branch| name.strip_prefix("refs/heads/") == Some(&branch)) {
        git.move_index(present.map_or(saved, String::as_str), saved)?;
    }
    Ok(())
}

/// The file whose time tells when a ref got its present value.
fn file_of(git: &Git, name: &str, present: Option<&String>) -> PathBuf {
    let places = [name, "reftable/tables.list", "packed-refs"].map(|file| git.common.join(file));
    match present {
        Some(_) => places.into_iter().find(|file| file.is_file()).unwrap_or_default(),
        None => PathBuf::new(),
    }
}

fn objects(git: &Git) -> Result<BTreeMap<String, String>> {
    let listing = git.text(&["for-each-ref", "--format=%(refname) %(objectname) %(symref)"])?;
    let direct = listing.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>().as_slice() {
        [name, object] => Some((name.to_string(), object.to_string())),
        _ => None,
    });
    Ok(direct.filter(|(name, _)| !PASSING.iter().any(|start| name.starts_with(start))).collect())
}

fn stashes(git: &Git) -> Vec<Stash> {
    if !["logs/refs/stash", "reftable"].iter().any(|name| git.common.join(name).exists()) {
        return Vec::new();
    }
    let listing = git.output(&["stash", "list", "-z", "--format=%H %gs"]).unwrap_or_default();
    let stash = |record: &[u8]| {
        let line = String::from_utf8_lossy(record);
        line.split_once(' ').map(|(commit, message)| Stash { commit: commit.into(), message: message.into() })
    };
    records(&listing).filter_map(stash).collect()
}
