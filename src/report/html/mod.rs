//! The HTML report: one self-contained page that has no script and loads nothing.

mod charts;
mod diffs;
mod iterations;
mod metrics;
mod page;
mod replay;

pub use page::html;
