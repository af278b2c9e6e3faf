//! Writes the reports into the goal's folder.

use anyhow::Result;

use super::receipt::receipt;
use super::time_log::time_log;
use super::{View, markdown, pretty_json, status, write_contract};
use crate::file_io::write_atomically;

/// The name of the Markdown report in a goal's folder.
pub const TIME_REPORT: &str = "SESSION_TIME_REPORT.md";

/// Writes every file in the goal's folder except the copy of the journal.
pub fn write_all(view: &View) -> Result<()> {
    let folder = view.location.folder();
    let write = |name: &str, content: String| write_atomically(&folder.join(name), content.as_bytes());
    write_contract(view)?;
    write("status.json", pretty_json(&status(view).to_json()))?;
    write("time-log.json", pretty_json(&time_log(view)))?;
    write(TIME_REPORT, markdown(view))?;
    match receipt(view) {
        Some(receipt) => write("receipt.json", pretty_json(&receipt))?,
        None => {
            // The receipt of an earlier COMPLETE is no longer true.
            let _ = std::fs::remove_file(folder.join("receipt.json"));
        }
    }
    Ok(())
}
