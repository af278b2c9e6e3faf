//! Reports in GitHub's Markdown: the time report, a pull request's description, and replies to its comments.

pub mod escape;
mod first_screen;
mod reply;
mod time_report;
mod timeline;

pub use first_screen::pull_request_description;
pub use reply::reply_to_comment;
pub use time_report::markdown;
