//! Keeps what agents learned, for later turns and later goals.
//!
//! Each goal has a page of notes that only it writes. The hot cache lists the newest notes of all pages, and those
//! that are on no page yet. As the cache can be rebuilt from the pages, merging two goals' branches loses no note.

mod checkpoint;
mod file;
mod notes;

pub use checkpoint::{CheckpointTrigger, checkpoint};
pub use notes::{has_notes, page_path_in_project, recall};
