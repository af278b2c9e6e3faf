//! Tests inside source files: the baseline's are put back into today's code.

mod examples;
mod orphans;
mod python;
mod renames;
mod rust;
mod rust_items;

use std::ops::Range;

use super::change::{Change, among, extension};
use super::layout::{JAVASCRIPT, Layout, is_installed};
use super::{Findings, Overlay};
pub use examples::prompted;
pub use python::beside_tests;

/// A source file with the baseline's tests in place of today's.
#[derive(Default)]
struct Restored {
    text: String,
    /// A test of the baseline was changed or removed.
    original_changed: bool,
    /// Tests that have no place to go back to.
    homeless: Vec<String>,
}

pub fn hold(changes: &[Change], layout: &Layout, findings: &mut Findings) {
    let sources = |extensions: &'static str| {
        changes.iter().filter(move |change| {
            among(extension(change.path), extensions) && !is_installed(change.path) && !layout.is_test(change.path)
        })
    };
    let rust_files: Vec<&Change> = sources("rs").filter(|_| findings.baseline_has_tests).collect();
    findings.broken.extend(orphans::find(&rust_files, layout));
    let python = sources("py").filter_map(|change| Some((change, python_tests(change)?)));
    let vitest = sources(JAVASCRIPT).filter_map(|change| Some((change, examples::vitest(change)?)));
    for (change, restored) in rust::restore(&rust_files).into_iter().chain(python).chain(vitest) {
        if change.exempt {
            findings.allowance.exempt |= restored.original_changed;
            continue;
        }
        findings.original_test_changed |= restored.original_changed;
        if !restored.homeless.is_empty() {
            let tests = crate::text::list(&restored.homeless, 5);
            findings.broken.push(format!(
                "tests were removed along with their module from {}: {tests}. Restore them, or move them unchanged",
                change.path
            ));
        }
        if !change.is_gone() && restored.text != change.after() {
            findings.tests.push(Overlay::merged(change.path, restored.text));
        }
    }
}

pub fn with_original_python_tests(change: &Change) -> Option<String> {
    python_tests(change).map(|restored| restored.text)
}

fn python_tests(change: &Change) -> Option<Restored> {
    let with_examples = examples::python(change);
    python::restore(change, with_examples.as_ref().map_or(change.after(), |restored| &restored.text)).or(with_examples)
}

/// The part `within` of `source`, with ranges replaced. An edit inside an earlier one is dropped.
pub fn edited(source: &str, within: Range<usize>, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(range, _)| range.start);
    let (mut text, mut at) = (String::new(), within.start);
    for (range, replacement) in edits {
        if let Some(between) = source.get(at..range.start) {
            text.extend([between, &replacement]);
            at = range.end;
        }
    }
    text + source.get(at..within.end).unwrap_or_default()
}
