//! A record of a turn that stays bounded however long the turn runs.

use std::collections::VecDeque;

use crate::process::Secrets;
use crate::text::clip;

const LONGEST_ENTRY: usize = 16_000;
/// Bytes kept from each end of the turn.
const KEPT: usize = 512 * 1024;

pub struct Transcript<'a> {
    secrets: &'a Secrets,
    head: String,
    tail: VecDeque<String>,
    tail_bytes: usize,
    dropped: usize,
}

impl<'a> Transcript<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Transcript { secrets, head: String::new(), tail: VecDeque::new(), tail_bytes: 0, dropped: 0 }
    }

    pub fn push(&mut self, entry: &str) {
        if entry.trim().is_empty() {
            return;
        }
        // Redacted first, because half of a secret would not be recognised later.
        let entry = clip(&self.secrets.redact(entry.trim_end()), LONGEST_ENTRY) + "\n";
        if self.head.len() < KEPT {
            return self.head.push_str(&entry);
        }
        self.tail_bytes += entry.len();
        self.tail.push_back(entry);
        while self.tail_bytes > KEPT {
            self.tail_bytes -= self.tail.pop_front().map_or(self.tail_bytes, |oldest| oldest.len());
            self.dropped += 1;
        }
    }

    pub fn into_text(mut self) -> String {
        if self.dropped > 0 {
            self.head += &format!("[… {} entries cut …]\n", self.dropped);
        }
        self.head.extend(self.tail);
        self.head
    }
}
