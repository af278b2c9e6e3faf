//! What is passed on to the next agent.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::journal::{Edit, Ending, Reverted, Work};
use crate::text;

const ANSWERS_KEPT: usize = 5;
const RECENT_ITERATIONS: usize = 10;
const NOTES_KEPT: usize = 40;
const REVERTED_KEPT: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct Relay {
    /// The latest few questions and answers.
    pub answers: VecDeque<String>,
    pub recent: VecDeque<Arc<Work>>,
    /// Undone since the last worker was told.
    pub reverted: Vec<Reverted>,
    pub notes: VecDeque<String>,
    /// Goes up whenever what agents remember would mislead them. A conversation lasts only while it stays the same.
    pub fresh_starts: u32,
}

impl Relay {
    pub(in crate::journal) fn worked(&mut self, work: &Arc<Work>) {
        self.reverted.clear();
        for note in &work.notes {
            self.notes.retain(|known| !known.eq_ignore_ascii_case(note));
            push_bounded(&mut self.notes, note.clone(), NOTES_KEPT);
        }
        push_bounded(&mut self.recent, work.clone(), RECENT_ITERATIONS);
    }

    pub(in crate::journal) fn edited(&mut self, edit: &Edit) {
        self.reverted.extend(edit.reverted.iter().take(REVERTED_KEPT.saturating_sub(self.reverted.len())).cloned());
    }

    pub(in crate::journal) fn answered(&mut self, question: Option<&Ending>, answer: &str) {
        let asked = question.filter(|ending| !ending.options.is_empty()).map(|ending| {
            let options = ending.lettered().map(|(letter, option)| format!("{letter}. {option}\n"));
            format!("Question: {}\n{}", text::clip(&ending.reason, 600), options.collect::<String>())
        });
        push_bounded(&mut self.answers, format!("{}Answer: {answer}", asked.unwrap_or_default()), ANSWERS_KEPT);
    }
}

pub(in crate::journal) fn push_bounded<T>(queue: &mut VecDeque<T>, item: T, most: usize) {
    queue.push_back(item);
    if queue.len() > most {
        queue.pop_front();
    }
}
