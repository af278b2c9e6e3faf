//! Shows live progress on stderr: timestamped lines, with a spinner under them on a terminal.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::events::{describe, printable};
use super::{describe_budget, github};
use crate::ids::GoalId;
use crate::journal::{Event, Mode, State};
use crate::process::console::STDERR;
use crate::text;

/// Prints progress lines. The default has no spinner.
#[derive(Clone, Default)]
pub struct Progress {
    spinner: Option<ProgressBar>,
    /// Whether a group of the GitHub Actions log is open.
    is_in_group: Arc<AtomicBool>,
}

impl Progress {
    /// The spinner is shown only if stderr is a terminal.
    pub fn with_spinner() -> Progress {
        if !std::io::stderr().is_terminal() {
            return Progress::default();
        }
        let style = ProgressStyle::with_template("{spinner} {prefix} {wide_msg} {elapsed}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let spinner = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        Progress { spinner: Some(spinner), ..Progress::default() }
    }

    /// Prints a line with the time of day.
    pub fn say(&self, line: &str) {
        self.write(&format!("{}  {}\n", jiff::ZonedDateTime::now().strftime("%H:%M:%S"), printable(line)));
    }

    /// Passes on a line from the runner of one goal of a batch.
    pub fn forward(&self, goal: &GoalId, line: &str) {
        self.write(&format!("[{}] {line}\n", text::one_line(goal, 100)));
    }

    /// Sets the text beside the spinner.
    pub fn set_activity(&self, activity: &str) {
        let activity = text::one_line(activity, 200);
        self.update_spinner(|spinner| spinner.set_message(activity));
    }

    /// Prints the goal, its agents and its budget at the start of a session, and starts the spinner.
    pub fn show_session_start(&self, goal: &GoalId, agents: &[String], state: &State) {
        self.say(&format!("Goal {goal}: {}", state.goal.title));
        for agent in agents {
            self.say(&format!("Agent: {agent}"));
        }
        let mut budget = state.settings.budget();
        if state.session == Some(Mode::Infinite) {
            budget.max_iterations = None;
        }
        self.say(&format!("Budget: {}", describe_budget(budget)));
        self.update_spinner(|spinner| spinner.enable_steady_tick(Duration::from_millis(120)));
    }

    /// Shows an event that was just recorded. `state` is the state after it.
    pub fn show_event(&self, event: &Event, state: &State) {
        let lines = describe(event, state);
        match (event, lines.first()) {
            (Event::TurnStarted { role, .. }, Some(title)) if !role.is_read_only() => self.begin_group(title),
            (Event::SessionStarted { .. }, _) => self.begin_group("Baseline and plan"),
            (Event::SessionEnded { .. }, _) => self.end_group(),
            _ => {}
        }
        for line in &lines {
            self.say(line);
        }
        if self.spinner.is_none() {
            return;
        }
        let headline = headline(state);
        self.update_spinner(|spinner| spinner.set_prefix(headline));
        match event {
            Event::TurnStarted { .. } | Event::TurnEnded(_) | Event::FinishLineRan(_) => {
                // Another turn may still be running beside whatever has just ended.
                let running = state.spent.open_turns.values().next();
                self.set_activity(running.map_or("", |turn| turn.role.name()));
            }
            Event::SessionEnded { .. } => self.update_spinner(ProgressBar::disable_steady_tick),
            _ => {}
        }
    }

    /// Removes the spinner, and waits until every line is written.
    pub fn finish(&self) {
        self.end_group();
        self.update_spinner(ProgressBar::finish_and_clear);
        STDERR.flush();
    }

    fn write(&self, line: &str) {
        let line = github::escape_commands(line).into_owned();
        let spinner = self.spinner.clone();
        STDERR.queue(move || {
            let write = || {
                // A closed stderr is no reason to stop a run.
                let _ = std::io::stderr().write_all(line.as_bytes());
            };
            match spinner {
                Some(spinner) => spinner.suspend(write),
                None => write(),
            }
        });
    }

    /// The change is made on stderr's own thread, since drawing the spinner blocks if the terminal has stalled.
    fn update_spinner(&self, change: impl FnOnce(&ProgressBar) + Send + 'static) {
        if let Some(spinner) = self.spinner.clone() {
            STDERR.queue(move || change(&spinner));
        }
    }

    fn begin_group(&self, title: &str) {
        if self.is_in_group.swap(true, Ordering::Relaxed) {
            STDERR.queue(|| github::send_command("endgroup", ""));
        }
        let title = title.to_owned();
        STDERR.queue(move || github::send_command("group", &title));
    }

    fn end_group(&self) {
        if self.is_in_group.swap(false, Ordering::Relaxed) {
            STDERR.queue(|| github::send_command("endgroup", ""));
        }
    }
}

/// The text before the spinner's message, such as "iteration 3 · 1/4 criteria ·".
fn headline(state: &State) -> String {
    let worker_turns = state.spent.open_turns.values().filter(|turn| !turn.role.is_read_only());
    let iteration = worker_turns.map(|turn| turn.iteration).max().unwrap_or(state.iteration);
    let criteria = &state.goal.criteria;
    let mut parts = Vec::new();
    if iteration > 0 {
        parts.push(format!("iteration {iteration} ·"));
    }
    if state.goal.work_list().is_some() {
        parts.push(format!("{} ·", state.work_list.describe_progress()));
    }
    if !criteria.is_empty() {
        let met = criteria.iter().filter(|criterion| state.is_met(criterion)).count();
        parts.push(format!("{met}/{} criteria ·", criteria.len()));
    }
    parts.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Role;
    use crate::journal::OpenTurn;

    #[test]
    fn the_headline_names_the_iteration_under_way() {
        let mut state = State::default();
        assert_eq!(headline(&state), "");
        state.iteration = 2;
        state.spent.open_turns.insert(7, OpenTurn { role: Role::Worker, phase: Some(0), iteration: 3, started_ms: 0 });
        assert_eq!(headline(&state), "iteration 3 ·");
    }
}
