//! What the next agent's prompt says about earlier turns.

use std::collections::VecDeque;
use std::sync::Arc;

use super::bounded::push_bounded;
use crate::journal::{Edit, Ending, Reverted, Work};
use crate::text;

const ANSWERS_KEPT: usize = 5;
const ITERATIONS_KEPT: usize = 10;
const NOTES_KEPT: usize = 40;
const REVERTED_KEPT: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct PromptContext {
    /// The user's latest answers, each with its question.
    pub answers: VecDeque<String>,
    /// The latest of them, without its question.
    pub last_answer: Option<String>,
    pub recent_work: VecDeque<Arc<Work>>,
    /// The off-limits changes that were undone, and that no worker has been told about yet.
    pub reverted: Vec<Reverted>,
    /// The notes that workers left for later agents.
    pub notes: VecDeque<String>,
    /// Increases whenever what agents remember would mislead them. A conversation continues only while this stays
    /// the same.
    pub conversation_epoch: u32,
}

impl PromptContext {
    pub(in crate::journal) fn record_work(&mut self, work: &Arc<Work>) {
        self.reverted.clear();
        for note in &work.notes {
            self.notes.retain(|earlier| !earlier.eq_ignore_ascii_case(note));
            push_bounded(&mut self.notes, note.clone(), NOTES_KEPT);
        }
        push_bounded(&mut self.recent_work, work.clone(), ITERATIONS_KEPT);
    }

    pub(in crate::journal) fn record_reverted(&mut self, edit: &Edit) {
        let room = REVERTED_KEPT.saturating_sub(self.reverted.len());
        self.reverted.extend(edit.reverted.iter().take(room).cloned());
    }

    /// `ending` is how the last session ended. If it offered options, it was a question.
    pub(in crate::journal) fn record_answer(&mut self, ending: Option<&Ending>, answer: &str) {
        let mut entry = String::new();
        if let Some(question) = ending.filter(|ending| !ending.options.is_empty()) {
            entry += &format!("Question: {}\n", text::clip(&question.reason, 600));
            for (letter, option) in question.lettered_options() {
                entry += &format!("{letter}. {option}\n");
            }
        }
        entry += &format!("Answer: {answer}");
        self.last_answer = Some(answer.to_owned());
        push_bounded(&mut self.answers, entry, ANSWERS_KEPT);
    }
}
