//! What a prompt says of the contract.

use serde_json::{Value, json};

use super::Detail;
use crate::goal::Goal;
use crate::text::clip;

pub fn describe(goal: &Goal, detail: Detail, context: &mut Value) {
    let text = goal.contract.human_text();
    context["contract"] = json!(if detail == Detail::Full { text } else { clip(&text, 8000) });
    context["docs"] = json!(goal.config.intake_docs);
}
