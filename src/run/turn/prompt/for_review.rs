//! What a prompt says of reviewers' requests, and of commit messages.

use serde_json::{Value, json};

use crate::config::Role;
use crate::delivery::message::recent_subjects;
use crate::journal::{Mode, Request, State};
use crate::run::store::GoalStore;
use crate::run::turn::task::TurnInput;
use crate::text::clip;

const OTHER_REQUESTS_SHOWN: usize = 20;

pub fn add_variables(goal_store: &GoalStore, input: TurnInput, variables: &mut Value) {
    let role = input.task.role();
    variables["requests"] = goal_store.state(|state| input.requests(state).into_iter().map(describe).collect());
    variables["other_requests"] = json!(goal_store.state(|state| other_requests(state, role)));

    let wants_commit_message =
        goal_store.state(|state| state.settings.makes_commits && state.session != Some(Mode::Infinite));
    variables["commits"] = json!(wants_commit_message);
    // The log is shown with the worker's rules, as an example of the project's style.
    let shows_log = role == Role::Worker && wants_commit_message && variables["knows_rules"] == false;
    variables["subjects"] = match &goal_store.goal.project.git {
        Some(git) if shows_log => json!(recent_subjects(git)),
        _ => json!([]),
    };
}

/// Planners and the verifier see all requests. A worker sees those that are done, which it must not undo.
fn other_requests(state: &State, role: Role) -> Vec<String> {
    let visible = state.requests.all.iter().filter(|tracked| role != Role::Worker || tracked.reply.is_some());
    let mut texts = Vec::new();
    for tracked in visible.rev().take(OTHER_REQUESTS_SHOWN) {
        let mut text = describe(&tracked.request);
        if let Some(reply) = &tracked.reply {
            text += &format!("\nThe worker's reply: {}", clip(reply, 600));
        }
        texts.push(text);
    }
    texts.reverse();
    texts
}

fn describe(request: &Request) -> String {
    match &request.location {
        Some(about) => format!("On {about}\n\n{}", request.text),
        None => request.text.clone(),
    }
}
