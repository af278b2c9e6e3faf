//! The page's entry for each iteration: its diff, what was reverted, and what the proofs said.

use serde_json::{Value, json};

use super::diffs::{Diffs, coloured};
use super::replay::Chapter;
use crate::journal::Edit;
use crate::report::View;
use crate::report::history::outcome;
use crate::report::view::{dollars, duration};
use crate::text::grouped;
use crate::text::{clip, count, list, one_line};

const LISTED: usize = 500;
/// The bytes of one diff, and of all the diffs and output together. The newest iterations are served first.
const ONE_DIFF: usize = 24_000;
const ROOM: usize = 2_000_000;
/// Of one iteration's edits, proofs, reverted files and objections.
const MOST_ITEMS: usize = 20;

/// Newest first. The start and the best iteration are always among them, and in full.
pub fn listed(view: &View, chapters: &[Chapter], diffs: &Diffs) -> Value {
    let mut room = ROOM;
    let mut entries = Vec::new();
    for (age, chapter) in chapters.iter().rev().enumerate() {
        let is_best = view.best_iteration() == Some(chapter.number());
        if is_best || chapter.work.is_none() {
            entries.push(entry(view, chapter, diffs, is_best, &mut ROOM.clone()));
        } else if age < LISTED {
            entries.push(entry(view, chapter, diffs, false, &mut room));
        }
    }
    json!({"cut": chapters.len() - entries.len(), "entries": entries})
}

fn entry(view: &View, chapter: &Chapter, diffs: &Diffs, is_best: bool, room: &mut usize) -> Value {
    let edits = chapter.edits.iter().take(MOST_ITEMS).map(|(who, edit)| changes(who, edit, diffs, room));
    let edits: Value = edits.collect();
    let mut results = chapter.results.clone();
    results.sort_by_key(|result| result.passed);
    let proofs = results.iter().take(MOST_ITEMS).map(|result| {
        let fate = if result.passed { "passes".into() } else { format!("fails: {}", result.why) };
        let census = result.census.as_ref().map(|census| format!("{census}, ")).unwrap_or_default();
        let line = format!("{} {fate} ({census}{})", view.state.outline.name(&result.id), duration(result.ms));
        json!({"passed": result.passed, "line": line, "output": within(room, result.excerpt.clone())})
    });
    let proofs: Value = proofs.collect();
    let objections = chapter.objections.iter().take(MOST_ITEMS).map(|said| within(room, clip(said, 2500)));
    let objections: Value = objections.collect();

    let holding = chapter.standings.iter().filter(|standing| standing.holds());
    let reverted: usize = chapter.edits.iter().map(|(_, edit)| edit.reverted.len()).sum();
    let facts = chapter.work.into_iter().flat_map(|(turn, work)| {
        let tokens = Some(turn.usage.tokens()).filter(|tokens| *tokens > 0);
        [
            Some(format!("phase {}", work.phase)),
            Some(outcome(work).into()),
            Some(count(work.edit.files, "file")),
            Some(duration(turn.ms)),
            tokens.map(|tokens| format!("{} tokens", grouped(tokens))),
            turn.usage.cost_usd.map(dollars),
        ]
    });
    json!({
        "number": chapter.number(),
        "title": chapter.work.map_or("Before the first iteration".into(), |(_, work)| one_line(&work.title, 200)),
        "summary": chapter.work.map(|(_, work)| within(room, work.summary.clone())),
        "facts": facts.flatten().collect::<Vec<_>>().join(" · "),
        "score": (!chapter.standings.is_empty()).then(|| format!("{}/{}", holding.count(), chapter.standings.len())),
        "best": is_best,
        "reverted": reverted,
        "edits": edits,
        "proofs": proofs,
        "objections": objections,
    })
}

fn changes(who: &str, edit: &Edit, diffs: &Diffs, room: &mut usize) -> Value {
    let paths = || clip(&list(&edit.paths, 5), 300);
    let (remark, patch) = match edit.files {
        0 => ("Nothing changed.".into(), String::new()),
        _ if *room == 0 => {
            (format!("Changed {}. The diff is left out to keep the page small.", paths()), String::new())
        }
        _ => match diffs.between(edit.before, edit.after, ONE_DIFF) {
            Some(patch) => (String::new(), within(room, patch)),
            None => (format!("Changed {}. The snapshots are pruned, or on another machine.", paths()), String::new()),
        },
    };
    let reverted = edit.reverted.iter().take(MOST_ITEMS);
    json!({"who": who, "remark": remark, "diff": coloured(&patch), "reverted": reverted.collect::<Vec<_>>()})
}

fn within(room: &mut usize, text: String) -> String {
    if *room == 0 && text.len() > 100 {
        return "(left out to keep the page small)".into();
    }
    *room = room.saturating_sub(text.len());
    text
}
