//! Backs up the user's branches, tags and stashes. A branch may gain commits, but no ref may lose any.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::restorer::Restorer;
use crate::ids::CommitId;
use crate::process::Secrets;
use crate::workspace::{Git, nul_separated};

/// Git or the runner moves these in the course of ordinary work.
const UNWATCHED_REFS: [&str; 6] =
    ["refs/bisect/", "refs/prefetch/", "refs/rewritten/", "refs/stash", "refs/visidog/", "refs/worktree/"];

#[derive(Default, Serialize, Deserialize)]
pub struct SavedRefs {
    /// Maps each ref's name to the hash of its commit or tag.
    objects: BTreeMap<String, String>,
    /// Maps each branch to the last commit up to which no new commit held a secret.
    #[serde(skip)]
    checked_for_secrets: BTreeMap<String, String>,
    /// Newest first.
    stashes: Vec<Stash>,
}

#[derive(Serialize, Deserialize)]
struct Stash {
    commit: CommitId,
    message: String,
}

impl SavedRefs {
    /// SavedRefs whose names start with `foreign_refs` belong to runners that work beside this one, and are left out.
    pub fn read(git: &Git, foreign_refs: Option<&str>) -> Result<SavedRefs> {
        let mut objects = objects(git)?;
        if let Some(prefix) = foreign_refs {
            objects.retain(|name, _| !name.starts_with(prefix));
        }
        Ok(SavedRefs { checked_for_secrets: objects.clone(), objects, stashes: stashes(git) })
    }

    /// Restores the refs that have lost commits, and removes new commits that hold a secret. This fails only if git
    /// can't list the refs. Any other failure goes into the report.
    pub fn check(&mut self, restorer: &mut Restorer, git: &Git) -> Result<()> {
        let current_objects = objects(git)?;
        let mut moved_by_user = Vec::new();
        let mut advanced = Vec::new();
        for (name, saved) in &self.objects {
            let current = current_objects.get(name).map(String::as_str);
            if current == Some(saved) {
                continue;
            }
            let file = if current.is_some() { file_of(git, name) } else { PathBuf::new() };
            if restorer.moment.is_change_by_user(&file) || is_checked_out_elsewhere(git, name) {
                moved_by_user.push(name.clone());
            } else if name.starts_with("refs/remotes/") {
                // A fetch moves and prunes these. They count as lost only if their remote has none left.
                let remote = name.split('/').take(3).collect::<Vec<_>>().join("/") + "/";
                if !current_objects.keys().any(|other| other.starts_with(&remote)) {
                    let _ = git.output(&["update-ref", name, saved]);
                }
            } else if let Some(current) = current
                && !name.starts_with("refs/tags/")
                && git.is_ancestor(saved, current)
            {
                advanced.push((name.clone(), current));
            } else {
                restore_ref(restorer, git, name, saved, current);
            }
        }
        for (name, current) in advanced {
            if let Err(error) = self.remove_leaked_commits(restorer, git, &name, current) {
                let branch = name.trim_start_matches("refs/heads/");
                let description = format!("the branch {branch} without the new commits that may hold a secret");
                restorer.report.failed.push(format!("{description} ({error:#})"));
            }
        }
        for name in moved_by_user {
            if let Some(object) = current_objects.get(&name) {
                self.checked_for_secrets.insert(name.clone(), object.clone());
                self.objects.insert(name, object.clone());
            } else {
                self.objects.remove(&name);
            }
        }
        self.check_stashes(restorer, git);
        Ok(())
    }

    /// Moves a branch back to where it was last checked, if a commit since then adds a secret.
    fn remove_leaked_commits(&mut self, restorer: &mut Restorer, git: &Git, name: &str, current: &str) -> Result<()> {
        let Some(checked) = self.checked_for_secrets.get_mut(name) else { return Ok(()) };
        if checked == current || restorer.secrets.is_empty() {
            return Ok(());
        }
        let log = git.text(&[
            "log",
            "-p",
            // What a merge brings in from the user's other branches is not the run's doing.
            "--first-parent",
            "--no-merges",
            // Whole files are needed to tell whether a secret was in one before.
            "-U999999",
            "--text",
            "--no-ext-diff",
            "--no-textconv",
            "--format=",
            &format!("{checked}..{current}"),
        ])?;
        if adds_secret(&log, restorer.secrets) {
            move_ref(git, name, checked, Some(current))?;
            restorer.report.leaked.push(name.trim_start_matches("refs/heads/").to_owned());
        } else {
            *checked = current.to_owned();
        }
        Ok(())
    }

    /// Restores dropped stashes. This waits for the session's end, or an agent's `git stash` and `git stash pop` might
    /// pair up wrongly.
    fn check_stashes(&mut self, restorer: &mut Restorer, git: &Git) {
        if self.stashes.is_empty() || !restorer.moment.is_last() {
            return;
        }
        let now = stashes(git);
        let gone = self.stashes.iter().rev().filter(|stash| now.iter().all(|kept| kept.commit != stash.commit));
        for Stash { commit, message } in gone {
            restorer.ensure_object(git, commit);
            match git.output(&["stash", "store", "-m", message.as_str(), commit.as_str()]) {
                Ok(_) => restorer.report.restored.push("a stash".into()),
                Err(error) => restorer.report.failed.push(format!("the stash {commit:.12} ({error:#})")),
            }
        }
    }
}

/// Whether a patch adds a secret to a file that didn't have it already.
fn adds_secret(log: &str, secrets: &Secrets) -> bool {
    log.split("\ndiff --git ").any(|file| {
        let (added, old): (Vec<&str>, Vec<&str>) = file.lines().partition(|line| line.starts_with('+'));
        let added = added.join("\n");
        let old = old.join("\n");
        secrets.found_in(&added).any(|name| secrets.found_in(&old).all(|known| known != name))
    })
}

fn is_checked_out_elsewhere(git: &Git, name: &str) -> bool {
    name.strip_prefix("refs/heads/")
        .is_some_and(|branch| git.other_worktree_on(branch).is_ok_and(|found| found.is_some()))
}

/// Points a ref at its saved object again. What it points at now is kept under another name.
fn restore_ref(restorer: &mut Restorer, git: &Git, name: &str, saved: &str, current: Option<&str>) {
    restorer.ensure_object(git, saved);
    let description = match name.strip_prefix("refs/heads/") {
        Some(branch) => format!("the branch {branch}"),
        None => name.to_owned(),
    };
    let kept = current.map_or(Ok(()), |current| git.keep_reachable(current));
    match kept.and_then(|()| move_ref(git, name, saved, current)) {
        Ok(()) => restorer.report.restored.push(description),
        Err(error) => restorer.report.failed.push(format!("{description}, which was at {saved:.12} ({error:#})")),
    }
}

/// If the ref is the current branch, the index follows. The files stay as they are, since they are what gets proved.
fn move_ref(git: &Git, name: &str, target: &str, current: Option<&str>) -> Result<()> {
    git.output(&["update-ref", "-m", "visidog: put back", name, target])?;
    if git.current_branch()?.is_some_and(|branch| name.strip_prefix("refs/heads/") == Some(&branch)) {
        git.move_index(current.unwrap_or(target), target)?;
    }
    Ok(())
}

/// The file whose change time tells when a ref got its current value.
fn file_of(git: &Git, name: &str) -> PathBuf {
    let candidates = [name, "reftable/tables.list", "packed-refs"].map(|file| git.common_dir.join(file));
    candidates.into_iter().find(|file| file.is_file()).unwrap_or_default()
}

/// The watched refs with their hashes. Symbolic refs, which have a third field, are left out.
fn objects(git: &Git) -> Result<BTreeMap<String, String>> {
    let listing = git.text(&["for-each-ref", "--format=%(refname) %(objectname) %(symref)"])?;
    let direct = listing.lines().filter_map(|line| match line.split_whitespace().collect::<Vec<_>>().as_slice() {
        [name, object] => Some((name.to_string(), object.to_string())),
        _ => None,
    });
    Ok(direct.filter(|(name, _)| !UNWATCHED_REFS.iter().any(|start| name.starts_with(start))).collect())
}

fn stashes(git: &Git) -> Vec<Stash> {
    if !["logs/refs/stash", "reftable"].iter().any(|name| git.common_dir.join(name).exists()) {
        return Vec::new();
    }
    let listing = git.output(&["stash", "list", "-z", "--format=%H %gs"]).unwrap_or_default();
    let stash = |record: &[u8]| {
        let line = String::from_utf8_lossy(record);
        line.split_once(' ').map(|(commit, message)| Stash { commit: CommitId::new(commit), message: message.into() })
    };
    nul_separated(&listing).filter_map(stash).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::workspace::saved::moment::Moment;
    use crate::workspace::saved::report::BackupReport;
    use crate::workspace::{Project, Store};

    #[test]
    fn a_secret_that_cannot_be_removed_is_reported_and_stashes_are_still_restored() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().join("project");
        fs::create_dir(&root).unwrap();
        let git = Git::at(&root);
        let run = |command: &str| git.text(&command.split(' ').collect::<Vec<_>>()).unwrap();
        let write = |text: &str| fs::write(root.join("file"), text).unwrap();
        run("init -q");
        run("symbolic-ref HEAD refs/heads/main");
        run("config user.name Test");
        run("config user.email test@example.invalid");
        run("config commit.gpgsign false");
        write("first\n");
        run("add file");
        run("commit -qm first");
        write("stashed\n");
        run("stash -q");
        let mut refs = SavedRefs::read(&git, None).unwrap();

        run("stash drop -q");
        write("plain-words-here\n");
        run("commit -qam leak");
        // A git that was killed leaves this behind, and the branch can't be moved while it is there.
        fs::write(git.dir.join("refs/heads/main.lock"), "").unwrap();

        let state = folder.path().join("state");
        let store = Store::open_or_create(&state.join("store")).unwrap();
        let project =
            Project { dir: root.clone(), root: root.clone(), prefix: PathBuf::new(), git: Some(git.clone()), state };
        let secrets = Secrets::default().with_variables(&[("API_TOKEN".into(), "plain-words-here".into())]);
        let mut report = BackupReport::default();
        let mut restorer = Restorer {
            project: &project,
            store: &store,
            moment: Moment::SessionEnd,
            secrets: &secrets,
            report: &mut report,
            warnings: Vec::new(),
        };
        refs.check(&mut restorer, &git).unwrap();

        assert_eq!(report.restored, ["a stash"]);
        assert!(matches!(report.failed.as_slice(), [failure] if failure.contains("may hold a secret")));
    }
}
