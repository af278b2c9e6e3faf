//! Live progress on stderr: timestamped lines, with a spinner under them on a terminal.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::github;
use super::history::{describe, printable};
use crate::journal::{Event, State};
use crate::process::console::STDERR;
use crate::text;

#[derive(Clone, Default)]
pub struct Progress {
    spinner: Option<ProgressBar>,
    in_group: Arc<AtomicBool>,
}

impl Progress {
    pub fn live() -> Progress {
        let spinner = std::io::stderr().is_terminal().then(|| {
            let style = ProgressStyle::with_template("{spinner} {prefix} {wide_msg} {elapsed}")
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            ProgressBar::new_spinner().with_style(style).with_finish(indicatif::ProgressFinish::AndClear)
        });
        Progress { spinner, ..Progress::default() }
    }

    /// A closed stderr is no reason to stop a run.
    pub fn say(&self, line: &str) {
        self.write(&format!("{}  {}\n", jiff::ZonedDateTime::now().strftime("%H:%M:%S"), printable(line)));
    }

    /// A line of progress from one goal of a batch.
    pub fn relay(&self, goal: &str, line: &str) {
        self.write(&format!("[{}] {line}\n", text::one_line(goal, 100)));
    }

    fn write(&self, line: &str) {
        let line = github::defused(line).into_owned();
        let spinner = self.spinner.clone();
        STDERR.post(move || {
            let write = || drop(std::io::stderr().write_all(line.as_bytes()));
            spinner.map_or_else(write, |spinner| spinner.suspend(write));
        });
    }

    /// Any change to the spinner may draw it, and so block on a terminal that has stalled.
    fn spin(&self, change: impl FnOnce(&ProgressBar) + Send + 'static) {
        if let Some(spinner) = self.spinner.clone() {
            STDERR.post(move || change(&spinner));
        }
    }

    pub fn doing(&self, what: &str) {
        let what = text::one_line(what, 200);
        self.spin(|spinner| spinner.set_message(what));
    }

    pub fn opening(&self, goal: &str, agents: &[String], state: &State) {
        self.say(&format!("Goal {goal}: {}", state.outline.title));
        agents.iter().for_each(|agent| self.say(&format!("Agent: {agent}")));
        let budget = state.terms.budget();
        let infinite = state.session == Some(crate::journal::Mode::Infinite);
        self.say(&format!(
            "Budget: {}",
            super::budgets(crate::config::Budget {
                max_iterations: budget.max_iterations.filter(|_| !infinite),
                ..budget
            })
        ));
        self.spin(|spinner| spinner.enable_steady_tick(Duration::from_millis(120)));
    }

    pub fn event(&self, event: &Event, state: &State) {
        let lines = describe(event, state);
        match (event, lines.first()) {
            (Event::TurnStarted { role, .. }, Some(title)) if !role.is_read_only() => self.group(Some(title)),
            (Event::SessionStarted { .. }, _) => self.group(Some("Baseline and plan")),
            (Event::Ended { .. }, _) => self.group(None),
            _ => {}
        }
        lines.iter().for_each(|line| self.say(line));
        if self.spinner.is_none() {
            return;
        }
        let headline = headline(state);
        self.spin(|spinner| spinner.set_prefix(headline));
        match event {
            // A turn may outlast the proofs that ran beside it.
            Event::TurnStarted { .. } | Event::TurnEnded(_) | Event::Gated(_) => {
                self.doing(state.spent.open_turns.values().next().map_or("", |turn| turn.role.name()))
            }
            Event::Ended { .. } => self.spin(ProgressBar::disable_steady_tick),
            _ => {}
        }
    }

    /// Ends the open group of a GitHub Actions log, and begins another if there is a title.
    fn group(&self, title: Option<&str>) {
        if self.in_group.swap(title.is_some(), Ordering::Relaxed) {
            STDERR.post(|| github::command("endgroup", ""));
        }
        if let Some(title) = title.map(String::from) {
            STDERR.post(move || github::command("group", &title));
        }
    }

    pub fn clear(&self) {
        self.group(None);
        self.spin(ProgressBar::finish_and_clear);
        STDERR.flush();
    }
}

/// The iteration under way, and how many criteria hold. Each is left out until there is one.
fn headline(state: &State) -> String {
    let working = state.spent.open_turns.values().filter(|turn| !turn.role.is_read_only()).map(|turn| turn.iteration);
    let iteration = working.max().unwrap_or(state.iteration);
    let criteria = &state.outline.criteria;
    let holding = criteria.iter().filter(|claim| state.holds(claim)).count();
    let parts = [
        (iteration > 0).then(|| format!("iteration {iteration} ·")),
        state.outline.work_list().map(|_| format!("{} ·", state.list.progress())),
        (!criteria.is_empty()).then(|| format!("{holding}/{} criteria ·", criteria.len())),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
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
