//! What a prompt says of people's requests, and of commit messages.

use serde_json::{Value, json};

use crate::delivery::message::recent_subjects;
use crate::journal::{Mode, Request};
use crate::run::task::Task;
use crate::run::{GoalStore, turn};
use crate::text::clip;

const EARLIER_SHOWN: usize = 20;

pub fn describe(goal_store: &GoalStore, turn: turn::Request, context: &mut Value) {
    let is_worker = matches!(turn.task, Task::Work { .. });
    goal_store.state(|state| {
        let own = turn.peoples_requests(state);
        // Planners and the verifier see all of them, and a worker those that it must not undo.
        let others = state.requests.all.iter().filter(|tracked| !is_worker || tracked.reply.is_some());
        let mut others: Vec<String> = others
            .rev()
            .take(EARLIER_SHOWN)
            .map(|tracked| match &tracked.reply {
                Some(reply) => format!("{}\nThe worker's reply: {}", in_words(&tracked.request), clip(reply, 600)),
                None => in_words(&tracked.request),
            })
            .collect();
        others.reverse();
        context["requests"] = own.into_iter().map(in_words).collect();
        context["other_requests"] = json!(others);
        context["commits"] = json!(state.terms.commits && state.session != Some(Mode::Infinite));
    });
    let shows_log = is_worker && context["commits"] == true && context["knows_rules"] == false;
    let git = goal_store.goal.project.git.as_ref().filter(|_| shows_log);
    context["subjects"] = json!(git.map(recent_subjects).unwrap_or_default());
}

fn in_words(request: &Request) -> String {
    match &request.about {
        Some(about) => format!("On {about}\n\n{}", request.text),
        None => request.text.clone(),
    }
}
