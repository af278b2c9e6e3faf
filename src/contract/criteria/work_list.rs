//! Reads the `## For each` section: a command that lists items, and a proof for each of them.

use anyhow::Result;

use super::collector::Collector;
use super::command::{Command, Resolution};
use crate::contract::ProofSpec;
use crate::contract::markdown::Topic;

const HINT: &str = "write it as:\n    - Items: `git grep -l old_api`\n    - Proof: `./check-one.sh \"$ITEM\"`";

/// Adds the work list as one criterion. Intake cannot resolve its proof, so an unresolved one is an error.
pub fn read(collector: &mut Collector, proofs: &[Command]) -> Result<()> {
    let document = collector.document;
    let Some(section) = document.section(Topic::ForEach) else { return Ok(()) };
    let at = section.range.start;
    let item_commands = std::mem::take(&mut collector.item_commands);
    let ([items], [command]) = (&item_commands[..], proofs) else {
        return Err(document.error(at, "a goal has one list, with one `Items:` command and one `Proof:`", HINT));
    };
    if !items.conditions.is_empty() {
        return Err(document.error(items.at, "`Items:` takes a command and no other words", HINT));
    }
    match command.resolve(document)? {
        Resolution::Unresolved(unresolved) => {
            let cause = format!("this command is unresolved: {}.\n{}", unresolved.reason, unresolved.form_to_write());
            Err(document.error(command.at, cause, "edit the contract"))
        }
        Resolution::Proof { proof, remarks } => {
            collector.found.passed_over.extend(remarks);
            collector.note(items.at, &format!("the list's items: `{}`", items.text));
            let text = format!("Each item of `{}` passes its proof", items.text);
            let index = collector.add_criterion("", &text, at, None)?;
            collector.found.criteria[index].proofs.push(ProofSpec { items: Some(items.text.clone()), ..proof });
            collector.generate_missing_ids();
            Ok(())
        }
    }
}
