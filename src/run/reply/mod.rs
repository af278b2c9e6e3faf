//! Reads each role's reply. An `Err` says what is wrong, in words for the agent's next attempt.

mod for_review;
mod intake;

use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use intake::*;

use crate::contract::{Author, Phase, PhaseStatus, Step, StepState};
use crate::ids::CriterionId;
use crate::journal::{Cause, Declaration, Ending, ForReview, Judgement, Outcome, Scope, Verdict, WorkStatus};
use crate::text::{self, clip, one_line};
use crate::workspace::Id;

const SUMMARY: usize = 2000;
const STEP: usize = 1000;
const MOST_AMENDS: usize = 200;

/// The reply without the prompt, which some agents print first.
fn own_words(prompt: &str, reply: &str) -> String {
    reply.trim_start_matches('\u{feff}').replace(prompt.trim(), "").trim().to_owned()
}

/// The whole reply if it is an object, else its last fenced block.
fn json_in(words: &str) -> Option<String> {
    use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};
    if words.starts_with('{') && words.ends_with('}') {
        return Some(words.into());
    }
    let mut last = None;
    let mut open = None;
    for event in Parser::new(words) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => open = Some(String::new()),
            Event::Text(text) => open.iter_mut().for_each(|block| block.push_str(&text)),
            Event::End(TagEnd::CodeBlock) => last = open.take().or(last),
            _ => {}
        }
    }
    last.map(|block| block.trim().to_owned())
}

/// Models often put a sentence before a bare object. Only a verdict is not read so kindly.
fn any_json_in(words: &str) -> Option<String> {
    let trailing = words.rfind("\n{").and_then(|start| words.get(start + 1..)).filter(|rest| rest.ends_with('}'));
    trailing.map(String::from).or_else(|| json_in(words))
}

fn parse<T: DeserializeOwned>(json: Option<String>) -> Result<T, String> {
    let json = json.ok_or("the reply holds no JSON object. End it with one, in a fenced block.")?;
    serde_json::from_str(&json).map_err(|error| format!("the reply's JSON does not have the form asked for: {error}"))
}

/// A part of the prompt that is sent back, such as its example, is no answer.
fn answer<T: DeserializeOwned>(prompt: &str, reply: &str) -> Result<T, String> {
    parse(any_json_in(&own_words(prompt, reply)).filter(|json| !prompt.contains(json.as_str())))
}

fn lines(texts: Option<Vec<String>>, most: usize, each: usize) -> Vec<String> {
    texts.into_iter().flatten().map(|text| one_line(&text, each)).filter(|text| !text.is_empty()).take(most).collect()
}

pub fn master_plan(prompt: &str, reply: &str, ids: &[CriterionId]) -> Result<Vec<Phase>, String> {
    #[derive(Deserialize)]
    struct Said {
        phases: Vec<Planned>,
    }
    #[derive(Deserialize)]
    struct Planned {
        name: String,
        criteria: Option<Vec<String>>,
        after: Option<Vec<serde_json::Value>>,
        steps: Option<serde_json::Value>,
    }
    let said: Said = answer(prompt, reply)?;
    let mut phases: Vec<Phase> = Vec::new();
    for (planned, number) in said.phases.into_iter().zip(0u32..) {
        let known = |id: &String| ids.iter().find(|known| known.eq_ignore_ascii_case(id.trim())).cloned();
        let unknown =
            |id| format!("phase {number} names the criterion `{id}`, but there are only: {}.", ids.join(", "));
        let criteria = planned
            .criteria
            .iter()
            .flatten()
            .map(|id| known(id).ok_or_else(|| unknown(one_line(id, 40))))
            .collect::<Result<_, _>>()?;
        let earlier = |wanted: &serde_json::Value| {
            let wanted = wanted.as_str().map_or_else(|| wanted.to_string(), String::from);
            let found = phases.iter().find(|phase| phase.number.to_string() == wanted || phase.name == wanted);
            found.map(|phase| phase.number).ok_or(format!(
                "`after` of phase {number} may hold only the numbers of earlier phases, counted from 0."
            ))
        };
        let mut after: Vec<u32> = match &planned.after {
            Some(after) => after.iter().map(earlier).collect::<Result<_, _>>()?,
            None => number.checked_sub(1).into_iter().collect(),
        };
        after.sort_unstable();
        after.dedup();
        let name =
            Some(one_line(&planned.name, 120)).filter(|name| !name.is_empty()).ok_or("every phase needs a name.")?;
        // Steps in any other form are left to the phase planner.
        let texts = lines(planned.steps.and_then(|steps| serde_json::from_value(steps).ok()), usize::MAX, STEP);
        let status = if texts.is_empty() { PhaseStatus::Pending } else { PhaseStatus::Planned };
        let steps =
            texts.into_iter().map(|text| Step { text, state: StepState::Pending, by: Author::Planner }).collect();
        phases.push(Phase { number, name, criteria, after, status, steps });
    }
    if phases.is_empty() { Err("give at least one phase.".into()) } else { Ok(phases) }
}

/// Only a cycle of `--infinite` may find nothing to do.
pub fn steps(prompt: &str, reply: &str, may_be_empty: bool) -> Result<Vec<String>, String> {
    #[derive(Deserialize)]
    struct Said {
        steps: Vec<String>,
    }
    let steps = lines(Some(answer::<Said>(prompt, reply)?.steps), usize::MAX, STEP);
    if steps.is_empty() && !may_be_empty { Err("give at least one step.".into()) } else { Ok(steps) }
}

pub struct Report {
    pub status: WorkStatus,
    pub summary: String,
    pub dropped: Vec<(usize, String)>,
    pub notes: Vec<String>,
    pub amends: Vec<Declaration>,
    pub for_review: ForReview,
}

impl Report {
    pub fn bare(status: WorkStatus, summary: &str) -> Report {
        Report {
            status,
            summary: clip(summary.trim(), SUMMARY),
            dropped: Vec::new(),
            notes: Vec::new(),
            amends: Vec::new(),
            for_review: ForReview::default(),
        }
    }
}

/// `requests` are the ids of those that the turn was given. Plain text has the status `if_plain`.
pub fn work(prompt: &str, reply: &str, steps: &[usize], requests: &[String], if_plain: WorkStatus) -> Report {
    let report = work_done(prompt, reply, steps, if_plain);
    let said = answer(prompt, reply).unwrap_or_default();
    Report { for_review: for_review::read(&own_words(prompt, reply), &said, &report.summary, requests), ..report }
}

/// The proofs decide what a worker did, so an odd field is passed over.
fn work_done(prompt: &str, reply: &str, steps: &[usize], if_plain: WorkStatus) -> Report {
    use serde_json::Value;
    let words = own_words(prompt, reply);
    let json = any_json_in(&words).filter(|json| {
        json.starts_with('{')
            && (json.contains("\"status\"") || json.contains("\"amends\""))
            && !prompt.contains(json.as_str())
    });
    let Some(json) = json else { return Report::bare(if_plain, &words) };
    let said: Value = serde_json::from_str(&json).unwrap_or_default();
    let texts = |list: &Value| {
        list.as_array().map(|items| items.iter().filter_map(|item| Some(item.as_str()?.to_owned())).collect())
    };
    let summary = said["summary"].as_str().unwrap_or_default();

    let status = match said["status"].as_str().unwrap_or_default().trim().to_lowercase().as_str() {
        "done" | "complete" | "completed" | "success" => WorkStatus::Done,
        "" if said["amends"].is_array() => WorkStatus::Done,
        "partial" => WorkStatus::Partial,
        "blocked" => {
            let reason = [said["blocker"]["reason"].as_str(), said["blocker"].as_str(), Some(summary)]
                .into_iter()
                .flatten()
                .find(|text| !text.trim().is_empty());
            let reason =
                one_line(reason.unwrap_or("The worker reported that it is blocked, and gave no reason."), 1500);
            WorkStatus::Blocked(Ending::blocked(
                Cause::NeedsHuman,
                reason,
                lines(texts(&said["blocker"]["options"]), 6, 400),
            ))
        }
        // Prose that quotes the project's own JSON, such as an endpoint's answer.
        _ if said.is_object() && said.get("summary").is_none() && !words.starts_with(['{', '`']) => {
            return Report::bare(if_plain, &words);
        }
        _ => {
            let complaint = "The reply was malformed: it must be valid JSON whose \"status\" is done, partial or blocked. Check the step, and reply again.";
            return Report::bare(WorkStatus::Partial, &format!("{complaint} {summary}"));
        }
    };
    let dropped = said["dropped"].as_array().into_iter().flatten().filter_map(|drop| {
        let index = *steps.get(usize::try_from(drop["step"].as_u64()?).ok()?.checked_sub(1)?)?;
        Some((index, one_line(drop["reason"].as_str()?, 200))).filter(|(_, reason)| !reason.is_empty())
    });
    let amends = said["amends"].as_array().into_iter().flatten().filter_map(|amend| {
        let named = amend["path"].as_str()?;
        let path = one_line(named.split("::").next().unwrap_or(named).trim().trim_start_matches("./"), 500);
        let why = one_line(amend["why"].as_str()?, 500);
        (!path.is_empty() && !why.is_empty()).then_some(Declaration { path, why })
    });
    Report {
        amends: amends.take(MOST_AMENDS).collect(),
        dropped: dropped.take(steps.len()).collect(),
        notes: lines(texts(&said["notes"]), 5, 300),
        ..Report::bare(status, summary)
    }
}

/// What a verifier is asked about.
pub struct VerifierTask {
    pub scope: Scope,
    pub tree: Id,
    pub fingerprint: String,
    /// The criteria that need its evidence.
    pub judged: Vec<CriterionId>,
}

pub fn verdict(prompt: &str, reply: &str, verifier_task: &VerifierTask) -> Result<Outcome, String> {
    #[derive(Deserialize, Default)]
    struct Said {
        verdict: String,
        criteria: Option<Vec<Judged>>,
        accept: Option<Vec<String>>,
        remaining: Option<Vec<String>>,
        #[serde(default)]
        risks: serde_json::Value,
    }
    #[derive(Deserialize)]
    struct Judged {
        id: String,
        satisfied: Option<bool>,
        evidence: Option<String>,
    }
    let words = own_words(prompt, reply);
    let said: Said = match words.as_str() {
        "GOAL_VERIFIED" | "GOAL_REMAINING" => Said { verdict: words.clone(), ..Said::default() },
        _ => parse(json_in(&words).filter(|json| !prompt.contains(json.as_str())))?,
    };
    let agrees = match said.verdict.trim() {
        "GOAL_VERIFIED" => true,
        "GOAL_REMAINING" => false,
        _ => return Err("`verdict` must be exactly one of the two words given.".into()),
    };

    let afterword = words.rsplit_once("```").map_or("", |(_, afterword)| afterword);
    if agrees && afterword.contains("GOAL_REMAINING") {
        return Err("the text after the JSON gives the opposite verdict. Decide which holds.".into());
    }
    let mut remaining = lines(said.remaining, 10, 500);
    if agrees && !remaining.is_empty() {
        return Err("the verdict says verified, yet `remaining` lists work. Decide which holds.".into());
    }
    let mut criteria = Vec::new();
    for Judged { id, satisfied, evidence } in said.criteria.into_iter().flatten().take(200) {
        let id = verifier_task
            .judged
            .iter()
            .find(|known| known.eq_ignore_ascii_case(id.trim()))
            .cloned()
            .unwrap_or_else(|| CriterionId::new(one_line(&id, 40)));
        criteria.extend(satisfied.map(|satisfied| Judgement {
            id,
            satisfied,
            evidence: one_line(&evidence.unwrap_or_default(), 500),
        }));
    }
    let refuted: Vec<&Judgement> = criteria.iter().filter(|said| !said.satisfied).collect();
    let verified = agrees && refuted.is_empty();
    let is_evidence = |text: &str| {
        text.contains(char::is_alphanumeric)
            && !["n/a", "none", "null", "ok", "yes", "true"].contains(&text.to_lowercase().as_str())
    };
    let unsupported: Vec<&CriterionId> = verifier_task
        .judged
        .iter()
        .filter(|id| !criteria.iter().any(|said| said.id == **id && is_evidence(&said.evidence)))
        .collect();
    if verified && !unsupported.is_empty() {
        return Err(format!(
            "a judged criterion needs an entry in `criteria` with `satisfied` and concrete evidence; there is none for {}.",
            text::list(&unsupported, 20)
        ));
    }
    if !verified && remaining.is_empty() {
        remaining
            .extend(refuted.iter().take(10).map(|said| format!("{} is not satisfied. {}", said.id, said.evidence)));
        remaining.extend(refuted.is_empty().then(|| "The goal is not met; the verifier gave no detail.".to_owned()));
    }
    let scope = verifier_task.scope;
    let tree = verifier_task.tree;
    let fingerprint = verifier_task.fingerprint.clone();
    Ok(Outcome::Verdict(Verdict {
        scope,
        tree,
        fingerprint,
        verified,
        criteria,
        accepted: lines(said.accept, 1000, 40),
        remaining,
        risks: for_review::risks(&said.risks),
    }))
}
