//! A turn that may only read: sandboxed, compared afterwards, and asked again if its reply is of no use.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use super::allowance::Halt;
use super::driver::{Runner, Spot};
use super::guard::set_aside;
use super::prompt::Detail;
use super::turn::Request;
use crate::config::Role;
use crate::journal::{Cause, Ending, Outcome};
use crate::process::Sandbox;
use crate::proof::Site;
use crate::text;
use crate::workspace::{self, Id};

const ATTEMPTS: u32 = 3;

pub struct Question<'a> {
    pub role: Role,
    pub phase: Option<u32>,
    pub spot: Spot<'a>,
    /// What the spot holds, and must still hold afterwards.
    pub tree: Id,
    pub prompt: &'a dyn Fn(Detail) -> Result<String>,
    /// Reads the prompt's reply at this attempt, counted from 1, or says what is wrong with it.
    pub read: &'a dyn Fn(&str, &str, u32) -> Result<Outcome, String>,
}

impl Runner {
    pub fn consult(&self, question: &Question) -> Result<()> {
        let Question { role, phase, spot, tree, .. } = *question;
        let sandbox = self.sandbox(spot);
        // The turn gets a temporary folder of its own if the usual one can take no new files.
        let own_temp =
            sandbox.divides(&std::env::temp_dir()).then(|| workspace::scratch(&self.desk.goal.project)).transpose()?;
        let moved = own_temp.iter().map(|folder| ("TMPDIR".to_owned(), folder.path().to_string_lossy().into_owned()));
        let env: Vec<_> = spot.site.env.iter().cloned().chain(moved).collect();
        let spot = Spot { site: Site { env: &env, ..spot.site }, ..spot };
        let mut complaint = String::new();
        for attempt in 1..=ATTEMPTS {
            let prompt = |detail| Ok((question.prompt)(detail)? + &super::prompt::again(&complaint));
            let iteration = self.desk.state(|state| state.iteration.max(1));
            let calm = self.disturbances.load(Ordering::SeqCst);
            let request = Request { role, phase, iteration, spot, sandbox: Some(sandbox.clone()), prompt: &prompt };
            let outcome = self.take_turn(&request, &|prompt, reply| {
                let changed = self.restore_if_changed(spot, tree)?;
                let read = match &reply.failure {
                    // Turns run side by side, and any of them may be the one that wrote.
                    _ if self.disturbances.load(Ordering::SeqCst) != calm => {
                        Err(format!("files were changed during a read-only turn, and put back. {changed}"))
                    }
                    Some(failure) => Err(failure.message.clone()),
                    None => (question.read)(prompt, &reply.text, attempt),
                };
                Ok(read.unwrap_or_else(|why| Outcome::Void(text::one_line(&why, 600))))
            })?;
            let Outcome::Void(why) = outcome else { return Ok(()) };
            self.allowance.check(&self.host.stop)?;
            complaint = why;
        }
        let reason = format!("The {} gave no usable reply in {ATTEMPTS} turns. The last: {complaint}", role.name());
        let is_denied = ["Permission denied", "EACCES", "not permitted"].iter().any(|sign| complaint.contains(sign));
        let sandbox = is_denied.then(|| {
            "This turn may not write in the project, nor make a file directly in a folder above it. Name the agent's file or folder in `sandbox.writable` in goal.config.yml, then `visidog resume`".to_owned()
        });
        let options = [
            "Try again, or with another agent or model: `visidog resume --agent NAME`".into(),
            format!("Read its transcripts in {}, mend the cause, then `visidog resume`", self.logs.path("").display()),
            "Write the criteria or the plan in GOAL.md yourself, then `visidog run`".into(),
        ];
        Err(Halt(Ending::blocked(Cause::NeedsHuman, reason, sandbox.into_iter().chain(options).collect())).into())
    }

    /// The paths that had to be put back.
    fn restore_if_changed(&self, spot: Spot, tree: Id) -> Result<String> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let workspace = &self.desk.workspace;
        let (mut changes, now) = (self.desk.seal.mend()?, spot.folder.snapshot()?);
        changes.extend(workspace.store.diff(tree, now)?);
        if changes.is_empty() {
            return Ok(String::new());
        }
        self.disturbances.fetch_add(1, Ordering::SeqCst);
        if let Some(copy) = set_aside(workspace, &changes)? {
            self.desk.progress.say(&format!("A copy of what was put back is in {}", copy.display()));
        }
        spot.folder.restore(now, tree)?;
        Ok(text::list(&changes.iter().map(|change| workspace.project.relative(&change.path)).collect::<Vec<_>>(), 10))
    }

    fn sandbox(&self, spot: Spot) -> Sandbox {
        let (project, home) = (&self.desk.goal.project, std::env::home_dir());
        // Under Landlock nothing new can be made directly in a home folder that holds the repository.
        for folder in self.team.home_folders() {
            let _ = std::fs::create_dir_all(folder);
        }
        let configured = self.desk.goal.config.writable.iter().map(|path| match (path.strip_prefix("~/"), &home) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => project.dir.join(path),
        });
        let configured = configured.inspect(|path| make_if_missing(path, &project.root));
        let usual = [std::env::temp_dir(), "/tmp".into(), "/dev".into()]
            .into_iter()
            .chain(home.clone())
            .chain(self.team.home_folders());
        let git = project.git.iter().flat_map(|git| [git.dir.clone(), git.common.clone()]);
        let protected = [project.root.clone(), project.state.clone(), spot.folder.root.clone()].into_iter().chain(git);
        Sandbox::new(usual.chain(configured).collect(), protected.collect::<Vec<PathBuf>>())
    }
}

/// Only what exists can be granted. A name with an extension is taken for a file's.
fn make_if_missing(path: &Path, work_tree: &Path) {
    let Some((parent, name)) = path.parent().and_then(|parent| parent.canonicalize().ok()).zip(path.file_name()) else {
        return;
    };
    if !parent.starts_with(work_tree) {
        let is_file = path.extension().is_some() && !path.to_string_lossy().ends_with('/');
        let path = parent.join(name);
        let _ = if is_file { std::fs::File::create_new(path).map(drop) } else { std::fs::create_dir(path) };
    }
}
