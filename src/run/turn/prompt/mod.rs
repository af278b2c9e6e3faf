//! Fills the prompts in `templates/prompts`. What never changes comes first in them, so that providers' caches hit.
//!
//! `render` gathers the templates' variables from the other files, each of which describes one subject.

mod contract;
mod detail;
mod for_review;
mod metrics;
mod plan;
mod proofs;
mod render;
mod templates;
mod verifier;
mod work_list;

pub use detail::Detail;
pub use render::PromptRenderer;
