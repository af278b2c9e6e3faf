//! A queue that keeps only its latest entries.

use std::collections::VecDeque;

pub fn push_bounded<T>(queue: &mut VecDeque<T>, entry: T, max_length: usize) {
    queue.push_back(entry);
    if queue.len() > max_length {
        queue.pop_front();
    }
}
