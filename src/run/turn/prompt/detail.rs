//! How much a prompt says.

/// A prompt that overflowed the model's context is sent again in brief.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Full,
    Brief,
}

impl Detail {
    /// Picks the limit that goes with this level of detail.
    pub fn limit(self, full: usize, brief: usize) -> usize {
        match self {
            Detail::Full => full,
            Detail::Brief => brief,
        }
    }
}
