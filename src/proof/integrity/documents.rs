//! Examples in documents that are run as tests: by Python's doctest, or by rustdoc through `include_str!`.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use super::change::{Change, among, extension, folder, join, mentions, name};
use super::inline::prompted;
use super::layout::{Layout, is_installed};
use super::reach::Reach;
use super::{Findings, Overlay};

/// How settings and tests hand documents to doctest.
const RUNS_DOCUMENTS: &[&str] = &["doctest-glob", "testfile(", "DocFileSuite(", "Sybil("];
const PYTEST_SETTINGS: &str = "pytest.ini .pytest.ini pytest.toml pyproject.toml setup.cfg tox.ini";

/// A document whose examples changed is put back for the original tests. One whose prose changed is not.
pub fn hold(changes: &[Change], layout: &Layout, reach: &Reach, findings: &mut Findings) {
    let documents = changes.iter().filter(|change| {
        let path = change.path;
        !change.is_new && among(extension(path), "md markdown rst txt") && !is_installed(path) && !layout.is_test(path)
    });
    for change in documents {
        let (before, after) = (change.before(), change.after());
        // Examples share their state, so only those that are added at the end leave the others as they were.
        let python = !examples(after).starts_with(&examples(before)) && doctest_runs(change.path, layout, reach);
        let rust = || !code_blocks(after).starts_with(&code_blocks(before)) && is_included(change.path, layout);
        if !python && !rust() {
            continue;
        }
        if change.exempt {
            findings.allowance.exempt = true;
        } else {
            findings.original_test_changed = true;
            findings.tests.push(Overlay::original(change.path));
        }
    }
}

/// Each is a prompt with what it should print.
fn examples(document: &str) -> Vec<String> {
    format!("\n{}", prompted(document).join("\n")).split("\n>>>").skip(1).map(str::to_owned).collect()
}

fn doctest_runs(path: &str, layout: &Layout, reach: &Reach) -> bool {
    let by_command = |word: &String| word == "doctest" || mentions(word, RUNS_DOCUMENTS);
    let homes = std::iter::successors(Some(folder(path)), |at| (!at.is_empty()).then(|| folder(at)));
    let settings = homes.flat_map(|home| PYTEST_SETTINGS.split(' ').filter_map(move |file| join(home, file)));
    reach.runners.iter().any(|(_, words)| words.iter().any(by_command))
        || settings.filter_map(|file| layout.original(&file)).any(|text| mentions(&text, RUNS_DOCUMENTS))
        || layout.check_sources().any(|(_, text)| mentions(text, RUNS_DOCUMENTS))
}

/// By a crate's root, or by a module beside the document.
fn is_included(path: &str, layout: &Layout) -> bool {
    let is_near = |other: &&str| name(other) == "lib.rs" || other.ends_with(".rs") && folder(other) == folder(path);
    let includes = |line: &str| line.contains("doc") && line.contains("include_str!") && line.contains(name(path));
    let mut sources = layout.originals_in("").filter(is_near).filter_map(|other| layout.original(other));
    sources.any(|source| source.lines().any(includes))
}

/// Each with its kind, since `ignore` after the fence switches a test off.
fn code_blocks(document: &str) -> Vec<String> {
    let (mut blocks, mut open) = (Vec::new(), None::<String>);
    for event in Parser::new(document) {
        match event {
            Event::Start(Tag::CodeBlock(kind)) => open = Some(format!("{kind:?}")),
            Event::Text(text) => open.iter_mut().for_each(|block| block.push_str(&text)),
            Event::End(TagEnd::CodeBlock) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}
