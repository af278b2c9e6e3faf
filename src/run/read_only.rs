//! A turn that may only read: sandboxed, compared afterwards, and asked again if its reply is of no use.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use super::allowance::Halt;
use super::driver::{Runner, Spot};
use super::guard::set_aside;
use super::prompt::Detail;
use super::turn::Request;
use crate::config::{self, Role};
use crate::journal::{Cause, Ending, Outcome};
use crate::process::Sandbox;
use crate::text;
use crate::workspace::{Change, Id};

const ATTEMPTS: u32 = 3;
/// Turns run side by side, and each compares the same tree afterwards.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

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
        let mut complaint = String::new();
        for attempt in 1..=ATTEMPTS {
            let prompt = |detail| Ok((question.prompt)(detail)? + &super::prompt::again(&complaint));
            let iteration = self.desk.state(|state| state.iteration.max(1));
            let calm = self.disturbances.load(Ordering::SeqCst);
            let request = Request { role, phase, iteration, spot, sandbox: sandbox.clone(), prompt: &prompt };
            let outcome = self.take_turn(&request, &|prompt, reply| {
                let is_work_tree = spot.folder.root == self.desk.goal.project.root;
                let changed = match sandbox.is_some() && is_work_tree {
                    true => self.keep_persons_changes(role).map(|()| String::new())?,
                    false => self.restore_if_changed(spot, tree)?,
                };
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
            "This turn may write only to temporary folders and caches. Name the agent's file or folder in `sandbox.writable` in goal.config.yml, then `visidog resume`".to_owned()
        });
        let options = [
            "Try again, or with another agent or model: `visidog resume --agent NAME`".into(),
            format!("Read its transcripts in {}, mend the cause, then `visidog resume`", self.logs.path("").display()),
            "Write the criteria or the plan in GOAL.md yourself, then `visidog run`".into(),
        ];
        Err(Halt(Ending::blocked(Cause::NeedsHuman, reason, sandbox.into_iter().chain(options).collect())).into())
    }

    /// The sandbox shows that the agent changed nothing, so what has changed is a person's doing, or their server's.
    fn keep_persons_changes(&self, role: Role) -> Result<()> {
        let (desk, workspace) = (&self.desk, &self.desk.workspace);
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        workspace.saved.accept_changes(&workspace.project)?;
        // Each change means a new verdict. It stays, but counts as drift, which is bounded.
        if role == Role::Verifier {
            return Ok(());
        }
        let (known, found) = (desk.state(|state| state.tree), workspace.tree.snapshot()?);
        // No sandbox on Linux can forbid `chmod`.
        let mut modes = workspace.store.changed_files(known, found)?;
        modes.retain(|change| change.before.zip(change.after).is_some_and(|(before, after)| before.id == after.id));
        let now = workspace.store.edit(found, &modes.iter().map(Change::reverted).collect::<Vec<_>>())?;
        workspace.tree.restore(found, now)?;
        if now != known {
            desk.adopt_snapshot(now, false)?;
        }

        let is_rule =
            |path: &String| Path::new(path) == desk.goal.place.contract || config::FILES.contains(&path.as_str());
        let sealed = desk.seal.accept()?;
        match sealed.iter().map(|change| workspace.project.relative(&change.path)).find(is_rule) {
            Some(path) => {
                let reason =
                    format!("You changed {path} while the {} was at work. The next run starts from it.", role.name());
                Err(Halt(Ending::new(Cause::StepLimit, reason)).into())
            }
            None => Ok(()),
        }
    }

    /// The paths that had to be put back.
    fn restore_if_changed(&self, spot: Spot, tree: Id) -> Result<String> {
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

    fn sandbox(&self, spot: Spot) -> Option<Sandbox> {
        let project = &self.desk.goal.project;
        let mut sandbox = self.host.sandbox.clone()?;
        sandbox.protect(project.own_folders().into_iter().chain([project.state.clone(), spot.folder.root.clone()]));
        Some(sandbox)
    }
}
