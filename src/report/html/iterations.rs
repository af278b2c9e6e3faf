//! Builds the page's entry for each iteration: its diff, what was reverted, and what the proofs said.

use serde_json::{Value, json};

use super::diffs::{Diffs, coloured};
use super::replay::{LabelledEdit, ReplayedIteration};
use crate::report::View;
use crate::report::events::{describe_result, work_status_name};
use crate::report::units::{dollars, duration};
use crate::report::view::WorkerTurn;
use crate::text::{clip, count, list, one_line, with_separators};

const ITERATIONS_SHOWN: usize = 500;
const MAX_DIFF_BYTES: usize = 24_000;
/// The size of all diffs and output together.
const MAX_TOTAL_BYTES: usize = 2_000_000;
/// An iteration lists at most this many each of its edits, proofs, reverted files and objections.
const ITEMS_SHOWN: usize = 20;

/// How many bytes of diffs and output the page still has room for.
struct SpaceLeft(usize);

impl SpaceLeft {
    fn is_used_up(&self) -> bool {
        self.0 == 0
    }

    /// Gives the text back and counts it, or gives a placeholder if there is no room for it.
    fn fit(&mut self, text: String) -> String {
        if self.is_used_up() && text.len() > 100 {
            return "(left out to keep the page small)".into();
        }
        self.0 = self.0.saturating_sub(text.len());
        text
    }
}

/// The newest come first, and get the room first. The start and the best iteration are always shown in full.
pub fn entries(view: &View, iterations: &[ReplayedIteration], diffs: &Diffs) -> Value {
    let mut shared_space = SpaceLeft(MAX_TOTAL_BYTES);
    let mut entries = Vec::new();
    for (age, iteration) in iterations.iter().rev().enumerate() {
        if is_best(view, iteration) || iteration.worker_turn.is_none() {
            entries.push(entry(view, iteration, diffs, &mut SpaceLeft(MAX_TOTAL_BYTES)));
        } else if age < ITERATIONS_SHOWN {
            entries.push(entry(view, iteration, diffs, &mut shared_space));
        }
    }
    json!({"omitted": iterations.len() - entries.len(), "entries": entries})
}

fn is_best(view: &View, iteration: &ReplayedIteration) -> bool {
    view.best_iteration() == Some(iteration.number())
}

fn entry(view: &View, iteration: &ReplayedIteration, diffs: &Diffs, space: &mut SpaceLeft) -> Value {
    let edits: Value = iteration.edits.iter().take(ITEMS_SHOWN).map(|edit| edit_entry(edit, diffs, space)).collect();

    let mut failed_first = iteration.results.clone();
    failed_first.sort_by_key(|result| result.passed);
    let mut proofs = Vec::new();
    for result in failed_first.iter().take(ITEMS_SHOWN) {
        proofs.push(json!({
            "passed": result.passed,
            "line": describe_result(result, view.state),
            "output": space.fit(result.excerpt.clone()),
        }));
    }
    let objections: Value =
        iteration.objections.iter().take(ITEMS_SHOWN).map(|objection| space.fit(clip(objection, 2500))).collect();

    let work = iteration.worker_turn.map(|turn| turn.work);
    let reverted: usize = iteration.edits.iter().map(|labelled| labelled.edit.reverted.len()).sum();
    json!({
        "number": iteration.number(),
        "title": work.map_or("Before the first iteration".into(), |work| one_line(&work.title, 200)),
        "summary": work.map(|work| space.fit(work.summary.clone())),
        "facts": iteration.worker_turn.map(facts).unwrap_or_default(),
        "score": score(iteration),
        "best": is_best(view, iteration),
        "reverted": reverted,
        "edits": edits,
        "proofs": proofs,
        "objections": objections,
    })
}

/// "phase 1 · done · 2 files · 12.3s · 4,000 tokens · $0.12".
fn facts(WorkerTurn { turn, work, .. }: WorkerTurn) -> String {
    let mut facts = vec![
        format!("phase {}", work.phase),
        work_status_name(work).into(),
        count(work.edit.files, "file"),
        duration(turn.ms),
    ];
    if turn.usage.tokens() > 0 {
        facts.push(format!("{} tokens", with_separators(turn.usage.tokens())));
    }
    facts.extend(turn.usage.cost_usd.map(dollars));
    facts.join(" · ")
}

/// "2/3": how many rows of the grid were met after the iteration.
fn score(iteration: &ReplayedIteration) -> Option<String> {
    if iteration.standings.is_empty() {
        return None;
    }
    let met = iteration.standings.iter().filter(|standing| standing.is_met()).count();
    Some(format!("{met}/{}", iteration.standings.len()))
}

fn edit_entry(LabelledEdit { label, edit }: &LabelledEdit, diffs: &Diffs, space: &mut SpaceLeft) -> Value {
    let paths = || clip(&list(&edit.paths, 5), 300);
    let mut remark = String::new();
    let mut patch = String::new();
    if edit.files == 0 {
        remark = "Nothing changed.".into();
    } else if space.is_used_up() {
        remark = format!("Changed {}. The diff is left out to keep the page small.", paths());
    } else if let Some(diff) = diffs.between(edit.before, edit.after, MAX_DIFF_BYTES) {
        patch = space.fit(diff);
    } else {
        remark = format!("Changed {}. The snapshots are pruned, or on another machine.", paths());
    }
    let reverted: Vec<_> = edit.reverted.iter().take(ITEMS_SHOWN).collect();
    json!({"label": label, "remark": remark, "diff": coloured(&patch), "reverted": reverted})
}
