//! A person's branches, tags and stashes. A branch may gain commits, but no ref may lose any.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Context, Moment};
use crate::workspace::{Git, records};

/// Git or the runner moves these in the course of honest work.
const PASSING: [&str; 6] =
    ["refs/bisect/", "refs/prefetch/", "refs/rewritten/", "refs/stash", "refs/visidog/", "refs/worktree/"];

#[derive(Default, Serialize, Deserialize)]
pub struct Refs {
    objects: BTreeMap<String, String>,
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
        Ok(Refs { objects, stashes: stashes(git) })
    }

    pub fn review(&mut self, context: &mut Context, git: &Git) -> Result<()> {
        let now = objects(git)?;
        let mut persons = Vec::new();
        for (name, saved) in self.objects.iter().filter(|(name, saved)| now.get(*name) != Some(saved)) {
            let present = now.get(name);
            let branch = name.strip_prefix("refs/heads/");
            let is_worked_on_elsewhere = || branch.is_some_and(|branch| git.holder_of(branch).is_some());
            if context.moment.is_persons_change(&git.common.join(name)) || is_worked_on_elsewhere() {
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
                continue;
            }
            context.need_object(git, saved);
            let shown = branch.map_or_else(|| name.clone(), |branch| format!("the branch {branch}"));
            match put_back(git, name, saved, present) {
                Ok(()) => context.report.put_back.push(shown),
                Err(error) => context.report.failed.push(format!("{shown}, which was at {saved:.12} ({error:#})")),
            }
        }
        for name in persons {
            match now.get(&name) {
                Some(object) => self.objects.insert(name, object.clone()),
                None => self.objects.remove(&name),
            };
        }
        self.review_stashes(context, git);
        Ok(())
    }

    /// Not before the end, or an agent's `git stash` and `git stash pop` might pair up wrongly.
    fn review_stashes(&mut self, context: &mut Context, git: &Git) {
        if self.stashes.is_empty() || !context.moment.is_last() && context.moment != Moment::AfterReadOnlyTurn {
            return;
        }
        let now = stashes(git);
        let gone = self.stashes.iter().rev().filter(|stash| now.iter().all(|kept| kept.commit != stash.commit));
        for Stash { commit, message } in gone.filter(|_| context.moment.is_last()).collect::<Vec<_>>() {
            context.need_object(git, commit);
            match git.output(&["stash", "store", "-m", message, commit]) {
                Ok(_) => context.report.put_back.push("a stash".into()),
                Err(error) => context.report.failed.push(format!("the stash {commit:.12} ({error:#})")),
            }
        }
    }
}

/// The files stay as they are, since they are what is proved.
fn put_back(git: &Git, name: &str, saved: &str, present: Option<&String>) -> Result<()> {
    if let Some(present) = present {
        git.keep_aside(present)?;
    }
    git.output(&["update-ref", "-m", "visidog: put back", name, saved])?;
    if git.branch().is_some_and(|branch| name.strip_prefix("refs/heads/") == Some(&branch)) {
        git.move_index(present.map_or(saved, String::as_str), saved)?;
    }
    Ok(())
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
