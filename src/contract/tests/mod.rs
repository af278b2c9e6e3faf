//! Contracts as users write them, and the helpers that their tests share.

mod accounting;
mod expectations;
mod quoting;
mod reading;
mod task_lists;
mod writing;

use std::path::Path;

use anyhow::Result;
use proptest::prelude::*;

use super::*;
use crate::config::{Budget, Config};
use crate::error::Explanation;
use crate::ids::CriterionId;

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// Text made of everything that means something to Markdown, YAML or the reader.
pub fn markup(multi_line: bool) -> impl Strategy<Value = String> {
    let mut parts = vec![
        " ",
        " ",
        "word",
        "é日本",
        "`",
        "``",
        "```",
        "`rm x`",
        "Proof: `rm x`",
        "Expected: ",
        "→ empty",
        "|",
        "\\",
        "*",
        "**",
        "_",
        "~~",
        "#",
        "## Completion Criteria",
        "- [ ] ",
        "[x]",
        "C2: ",
        "1. ",
        "<!--",
        "-->",
        "<!-- planner -->",
        "<pre>",
        "<br>",
        "&amp;",
        "[a](b)",
        "!",
        "**(dropped)**",
        "---",
        ":",
        "\"",
        "'",
        "(",
        ")",
        "_pending_",
        "{{id}}",
        "{{objective}}",
        ">",
        "=",
        "replaced",
        "Done when:",
        "$(x)",
        "•",
        "\t",
    ];
    if multi_line {
        parts.extend(["\n", "\n", "\n\n", "\r\n", "\r", "\n    ", "max_hours: 1"]);
    }
    prop::collection::vec(prop::sample::select(parts), 1..9).prop_map(|parts| parts.concat())
}

fn parse(text: &str) -> Contract {
    Contract::parse(text.as_bytes(), Path::new("GOAL.md")).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// The cause and the hint of the error with which a contract is refused.
fn refusal(text: &str) -> String {
    let result = Contract::parse(text.as_bytes(), Path::new("GOAL.md")).map(|contract| contract.line_meanings);
    Explanation::of(&result.unwrap_err()).to_string()
}

/// Criteria from intake, each a text and perhaps a check.
fn chosen(criteria: &[(impl ToString, Option<String>)]) -> Vec<IntakeCriterion> {
    let chosen = |(index, (text, check)): (usize, &(_, Option<String>))| IntakeCriterion {
        id: CriterionId::new(format!("C{}", index + 1)),
        text: ToString::to_string(text),
        check: check.clone(),
        ..IntakeCriterion::default()
    };
    criteria.iter().enumerate().map(chosen).collect()
}

/// Each criterion with its proofs, and then the loose proofs.
fn read(text: &str) -> Vec<String> {
    let contract = parse(text);
    let proofs =
        |proofs: &[ProofSpec]| proofs.iter().map(|p| format!(" [{} => {}]", p.source, p.expect)).collect::<String>();
    let mut lines: Vec<String> =
        contract.criteria.iter().map(|c| format!("{} {}{}", c.id, c.text, proofs(&c.proofs))).collect();
    if !contract.loose_proofs.is_empty() {
        lines.push(format!("loose{}", proofs(&contract.loose_proofs)));
    }
    lines
}
