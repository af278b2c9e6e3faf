//! Views of the journal. Nothing here decides anything.

mod agents;
pub mod amendments;
pub mod batch;
mod briefing;
mod change;
mod contract;
pub mod github;
mod held;
mod history;
mod html;
mod json;
mod junit;
mod markdown;
mod markup;
pub mod metrics;
pub mod needs;
mod next_command;
mod progress;
mod receipt;
mod status;
mod summary;
mod time_log;
mod view;
mod work_list;

use anyhow::Result;

pub use contract::write_contract;
pub use held::HeldFiles;
pub use history::{history, history_text};
pub use json::json;
pub use markdown::escape::{inline as escape, unescape};
pub use markdown::{description, markdown, reply_to};
pub use progress::Progress;
pub use status::status;
pub use summary::{budgets, summary};
pub use view::View;

use crate::process::Secrets;
use crate::text;

/// The secrets are for what a report reads from outside the journal, which is redacted already.
pub type Render = fn(&View, &Secrets) -> Result<String>;

/// What `report --format` takes.
pub const FORMATS: &[(&str, Render)] =
    &[("md", |view, _| Ok(markdown(view))), ("html", html::html), ("junit", |view, _| Ok(junit::junit(view)))];

/// Writes every file in the goal's folder but the journal's copy.
pub fn write_all(view: &View) -> Result<()> {
    let folder = view.place.folder();
    let write = |name: &str, content: String| text::write_atomically(&folder.join(name), content.as_bytes());
    write_contract(view)?;
    write("status.json", json(&status(view)))?;
    write("time-log.json", json(&time_log::time_log(view)))?;
    write("SESSION_TIME_REPORT.md", markdown(view))?;
    match receipt::receipt(view) {
        Some(receipt) => write("receipt.json", json(&receipt)),
        // A receipt must not outlive the COMPLETE that it is for.
        None => std::fs::remove_file(folder.join("receipt.json")).or(Ok(())),
    }
}
