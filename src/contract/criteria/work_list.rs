//! The `## For each` section: a command that lists items, and a proof for each of them.

use anyhow::Result;

use super::Reader;
use crate::contract::markdown::inline::{self, Form};
use crate::contract::markdown::{Kind, Topic};

const FORM: &str = "Write it as:\n    - Items: `git grep -l old_api`\n    - Proof: `./check-one.sh \"$ITEM\"`";

impl Reader<'_> {
    /// The list is one criterion, after the others.
    pub(super) fn work_list(&mut self) -> Result<()> {
        let document = self.document;
        let Some(section) = document.sections.iter().find(|section| section.topic == Topic::ForEach) else {
            return Ok(());
        };
        let mut lists = Vec::new();
        let mut proofs = Vec::new();
        for node in
            document.blocks(Topic::ForEach).filter(|block| block.kind == Kind::List).flat_map(|list| &list.children)
        {
            let pieces = inline::pieces(node.as_item().head);
            let (label, rest) = pieces.split_at(pieces.iter().take_while(|piece| piece.form != Form::Code).count());
            match rest.first() {
                Some(command) if inline::fold(&inline::join(label)) == "items" => {
                    lists.push(command.text.trim().to_owned())
                }
                _ => proofs.extend(self.labelled(None, &pieces)?.1),
            }
        }
        let at = section.range.start;
        let ([items], [proof]) = (lists.as_slice(), proofs.as_mut_slice()) else {
            return Err(
                document.error(at, format!("a goal has one list, with one `Items:` command and one `Proof:`. {FORM}"))
            );
        };
        proof.items = Some(items.clone());
        let index = self.add_criterion("", &format!("Each item of `{items}` passes its proof"), at, None)?;
        self.attach(Some(index), proofs);
        Ok(())
    }
}
