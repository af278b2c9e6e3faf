//! Reads the verifier's reply. It can complete a goal, so anything doubtful in it is refused.

use serde::Deserialize;

use super::{for_review, json};
use crate::ids::CriterionId;
use crate::journal::{Judgement, Verdict};
use crate::run::turn::task::VerifierTask;
use crate::text::{self, one_line};

const MAX_JUDGEMENTS: usize = 200;
const MAX_REMAINING: usize = 10;

#[derive(Deserialize, Default)]
struct VerifierReply {
    verdict: String,
    criteria: Option<Vec<JudgedCriterion>>,
    accept: Option<Vec<String>>,
    remaining: Option<Vec<String>>,
    #[serde(default)]
    risks: serde_json::Value,
}

#[derive(Deserialize)]
struct JudgedCriterion {
    id: String,
    satisfied: Option<bool>,
    evidence: Option<String>,
}

pub fn verdict(prompt: &str, reply: &str, verifier_task: &VerifierTask) -> Result<Verdict, String> {
    let text = json::without_prompt(prompt, reply);
    let reply: VerifierReply = match text.as_str() {
        "GOAL_VERIFIED" | "GOAL_REMAINING" => VerifierReply { verdict: text.clone(), ..VerifierReply::default() },
        _ => json::parse(prompt, json::find_strictly(&text))?,
    };
    let says_verified = match reply.verdict.trim() {
        "GOAL_VERIFIED" => true,
        "GOAL_REMAINING" => false,
        _ => return Err("`verdict` must be exactly one of the two words given.".into()),
    };
    let text_after_json = text.rsplit_once("```").map_or("", |(_, after)| after);
    if says_verified && text_after_json.contains("GOAL_REMAINING") {
        return Err("the text after the JSON gives the opposite verdict. Decide which holds.".into());
    }
    let mut remaining = json::tidy_lines(reply.remaining.unwrap_or_default(), MAX_REMAINING, 500);
    if says_verified && !remaining.is_empty() {
        return Err("the verdict says verified, yet `remaining` lists work. Decide which holds.".into());
    }

    let judgements = read_judgements(reply.criteria.unwrap_or_default(), &verifier_task.judged);
    let verified = says_verified && judgements.iter().all(|judgement| judgement.satisfied);
    if verified {
        check_evidence(&judgements, &verifier_task.judged)?;
    } else if remaining.is_empty() {
        for judgement in judgements.iter().filter(|judgement| !judgement.satisfied).take(MAX_REMAINING) {
            remaining.push(format!("{} is not satisfied. {}", judgement.id, judgement.evidence));
        }
        if remaining.is_empty() {
            remaining.push("The goal is not met; the verifier gave no detail.".into());
        }
    }
    Ok(Verdict {
        scope: verifier_task.scope,
        tree: verifier_task.tree,
        fingerprint: verifier_task.fingerprint.clone(),
        verified,
        criteria: judgements,
        accepted_flags: json::tidy_lines(reply.accept.unwrap_or_default(), 1000, 40),
        remaining,
        risks: for_review::risks(&reply.risks),
    })
}

fn read_judgements(entries: Vec<JudgedCriterion>, judged: &[CriterionId]) -> Vec<Judgement> {
    let mut judgements = Vec::new();
    for entry in entries.into_iter().take(MAX_JUDGEMENTS) {
        let Some(satisfied) = entry.satisfied else { continue };
        let id = match judged.iter().find(|id| id.eq_ignore_ascii_case(entry.id.trim())) {
            Some(id) => id.clone(),
            None => CriterionId::new(one_line(&entry.id, 40)),
        };
        judgements.push(Judgement { id, satisfied, evidence: one_line(&entry.evidence.unwrap_or_default(), 500) });
    }
    judgements
}

fn check_evidence(judgements: &[Judgement], judged: &[CriterionId]) -> Result<(), String> {
    let has_evidence =
        |id: &CriterionId| judgements.iter().any(|judgement| judgement.id == *id && is_evidence(&judgement.evidence));
    let unsupported: Vec<&CriterionId> = judged.iter().filter(|id| !has_evidence(id)).collect();
    if unsupported.is_empty() {
        return Ok(());
    }
    Err(format!(
        "a judged criterion needs an entry in `criteria` with `satisfied` and concrete evidence; there is none for {}.",
        text::list(&unsupported, 20)
    ))
}

fn is_evidence(text: &str) -> bool {
    let placeholders = ["n/a", "none", "null", "ok", "yes", "true"];
    text.contains(char::is_alphanumeric) && !placeholders.contains(&text.to_lowercase().as_str())
}
