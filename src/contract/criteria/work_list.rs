//! The `## For each` section: a command that lists items, and a proof for each of them.

use anyhow::Result;

use super::Reader;
use super::commands::{Command, Settled};
use crate::contract::Proof;
use crate::contract::markdown::Topic;

const FORM: &str = "Write it as:\n    - Items: `git grep -l old_api`\n    - Proof: `./check-one.sh \"$ITEM\"`";

impl Reader<'_> {
    /// The list is one criterion, after the others. Intake cannot resolve its commands, so any doubt is an error.
    pub(super) fn work_list(&mut self, proofs: &[Command]) -> Result<()> {
        let document = self.document;
        let Some(section) = document.section(Topic::ForEach) else { return Ok(()) };
        let at = section.range.start;
        let ([items], [proof]) = (&self.item_lists[..], proofs) else {
            let message = format!("a goal has one list, with one `Items:` command and one `Proof:`. {FORM}");
            return Err(document.error(at, message));
        };
        if !items.conditions.is_empty() {
            return Err(document.error(items.at, format!("`Items:` takes a command and no other words. {FORM}")));
        }
        let (items, items_at) = (items.text.clone(), items.at);
        match proof.settle(document)? {
            Settled::Unresolved(it) => Err(document.error(proof.at, format!("{}. {}", it.reason, it.form_to_write()))),
            Settled::Proof(proof, remarks) => {
                self.found.passed_over.extend(remarks);
                self.note(items_at, &format!("the list's items: `{items}`"));
                self.add_criterion("", &format!("Each item of `{items}` passes its proof"), at, None)?;
                self.attach(Proof { items: Some(items), ..proof }, &[self.found.criteria.len() - 1], at)?;
                self.make_up_ids();
                Ok(())
            }
        }
    }
}
