//! `approve` and `stop`.

use anyhow::{Result, bail, ensure};

use super::{Which, show_status, views};
use crate::contract::Place;
use crate::delivery::worktree;
use crate::error::{OrUserError, UserError};
use crate::goal;
use crate::journal::{Cause, Ending, Event, Lock};
use crate::process::Stop;
use crate::report::View;
use crate::workspace::Project;

pub fn approve(project: &Project, which: &Which, json: bool) -> Result<u8> {
    let place = goal::find(project, which.goal.as_deref())?;
    if let Some(home) = worktree::latest_home(project, &place) {
        return approve_in_batch(&home, &place, json);
    }
    which.at_desk(project, |_, goal_store| {
        let id = &goal_store.goal.place.id;
        let waiting = goal_store
            .state(|state| state.open_findings().filter(|open| open.digest().is_some()).map(|open| open.ids()));
        if let Some(ids) = waiting.filter(|_| goal_store.state(|state| !state.ended_by(Cause::Verified))) {
            goal_store.approve_findings(ids.into_iter().collect())?;
            let journal = goal_store.journal();
            show_status(&goal_store.view(&journal), json);
            return Ok(journal.state.ending.as_ref().map_or(0, Ending::exit_code));
        }
        ensure!(
            !goal_store.state(|state| state.ended_by(Cause::Review)),
            UserError::new(
                format!("goal {id} has changed since its amendments were approved"),
                format!("visidog run {id} --until-complete")
            )
        );
        if goal_store.state(|state| state.ended_by(Cause::Verified)) {
            goal_store.progress.say("There is nothing to approve.");
            return Ok(show_status(&goal_store.view(&goal_store.journal()), json));
        }
        let has_plan = goal_store.state(|state| state.ended_by(Cause::Approval) || !state.phase_states.is_empty());
        ensure!(
            has_plan,
            UserError::new(format!("goal {id} has no plan to approve yet"), format!("visidog plan {id}"))
        );
        goal_store.approve()?;
        Ok(show_status(&goal_store.view(&goal_store.journal()), json))
    })
}

/// The goal's work is on its branch, so the next batch is the one to complete it.
fn approve_in_batch(home: &Project, place: &Place, json: bool) -> Result<u8> {
    let lock = Lock::take(&home.state)?;
    let mut journal = goal::read_journal(home, place)?;
    journal.secrets = views::secrets(home);
    let waiting = journal.state.open_findings().filter(|open| open.digest().is_some()).map(|open| open.ids());
    let ids = waiting.or_user_error(|| {
        UserError::new(
            format!("goal {} has no amendments to approve", place.id),
            "visidog resume --all --until-complete",
        )
    })?;
    journal.append(Event::AmendmentsApproved { ids: ids.into_iter().collect() })?;
    lock.release();
    show_status(&View::new(home, place, &journal), json);
    Ok(0)
}

pub fn stop(project: &Project, which: &Which, json: bool) -> Result<u8> {
    if let Some(code) = super::batch::stop(project, which, json)? {
        return Ok(code);
    }
    let Some(holder) = Lock::note(&project.state).filter(|_| Lock::is_held(&project.state)) else {
        return which.at_desk(project, |_, goal_store| {
            // These endings keep a scheduled run from working already, and say more than "stopped" would.
            if ![Cause::Verified, Cause::Budget, Cause::NeedsHuman, Cause::Review, Cause::Approval]
                .into_iter()
                .any(|cause| goal_store.state(|state| state.ended_by(cause)))
            {
                goal_store.pause()?;
            }
            Ok(show_status(&goal_store.view(&goal_store.journal()), json))
        });
    };
    // Projects of one repository share the lock, and may have goals of the same name.
    if let Some(named) = which.goal.as_ref().filter(|_| holder.project != project.dir) {
        let theirs = holder.project.to_string_lossy();
        let quoted = shlex::try_quote(&theirs).unwrap_or(theirs.clone());
        bail!(UserError::new(
            format!("goal {named} of {} is not running, but a goal of {theirs} is", project.dir.display()),
            format!("visidog -C {quoted} stop")
        ));
    }
    if which.goal.is_some() && !holder.goal.is_empty() {
        let named = goal::find(project, which.goal.as_deref())?.id;
        ensure!(
            named == holder.goal,
            UserError::new(
                format!("goal {named} is not running, but {} is", holder.goal),
                format!("visidog stop {}", holder.goal)
            )
        );
    }
    stop_holder(&project.state)?;
    if holder.goal.is_empty() {
        return views::status(project, which, json);
    }
    let project = Project::find(&holder.project)?;
    views::with_view(&project, &crate::goal::place_of(&project, &holder.goal), |view| Ok(show_status(view, json)))
}

/// Ends whoever holds the lock in `state`, and says whether anyone did.
pub fn stop_holder(state: &std::path::Path) -> Result<bool> {
    let Some(holder) = Lock::note(state).filter(|_| Lock::is_held(state)) else { return Ok(false) };
    Stop::ask(holder.pid).or_user_error(|| {
        UserError::new(format!("cannot signal the runner, pid {}", holder.pid), "run `visidog stop` as the same user")
    })?;
    Lock::wait_until_free(state);
    Ok(true)
}
