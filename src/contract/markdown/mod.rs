//! Parses Markdown with byte offsets, so that a file can be edited in place.

mod document;
mod edits;
mod front_matter;
pub mod inline;
mod lines;
mod outline;
pub mod table;
mod tree;

pub use document::Document;
pub use edits::{Edits, LINT_OFF};
pub use inline::is_one_of;
pub use lines::lines_with_offsets;
pub use outline::{Section, Topic, last_sentence, topic_introduced_by};
pub use tree::{Item, Kind, Node};
