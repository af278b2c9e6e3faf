//! Finds a contract's criteria and commands, and lists whatever else looks like one as passed over.
//!
//! `blocks` walks the document. It hands lists to `items`, tables to `tables`, and single lines to `lines`. They all
//! record what they find in one `Collector`.

mod blocks;
mod collector;
mod command;
mod items;
mod known_checks;
mod lines;
mod scope;
mod shell_block;
mod tables;
mod work_list;

use anyhow::Result;

use collector::Collector;
pub use collector::ParsedCriteria;
pub use command::{Command, names_a_folder};
pub use items::PLACEHOLDERS;

use super::markdown::{Document, Topic};

/// `check_commands` are the commands of the config's checks, which need no `Proof:` label.
pub fn read(document: &Document, check_commands: &[String]) -> Result<ParsedCriteria> {
    let mut collector = Collector::new(document, check_commands);
    for section in document.sections.iter().filter(|section| section.topic != Topic::Intake) {
        blocks::read_section(&mut collector, section)?;
    }
    let work_list_proofs = collector.take_work_list_proofs();
    collector.resolve_commands()?;
    work_list::read(&mut collector, &work_list_proofs)?;
    collector.pass_over_unused_code();
    // Intake's section is read last, so that its criteria change no id that was generated from a position.
    for section in document.sections.iter().filter(|section| section.topic == Topic::Intake) {
        blocks::read_section(&mut collector, section)?;
    }
    collector.resolve_commands()?;
    Ok(collector.found)
}
