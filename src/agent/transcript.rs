//! Records a turn for the log, keeping only its start and its end if it is very long.

use std::collections::VecDeque;

use crate::process::Secrets;
use crate::text::clip;

const MAX_ENTRY_CHARS: usize = 16_000;
/// Bytes kept from each end of the turn.
const KEPT_BYTES: usize = 512 * 1024;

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
        let entry = clip(&self.secrets.redact(entry.trim_end()), MAX_ENTRY_CHARS) + "\n";
        if self.head.len() < KEPT_BYTES {
            self.head.push_str(&entry);
            return;
        }
        self.tail_bytes += entry.len();
        self.tail.push_back(entry);
        while self.tail_bytes > KEPT_BYTES
            && let Some(oldest) = self.tail.pop_front()
        {
            self.tail_bytes -= oldest.len();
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
