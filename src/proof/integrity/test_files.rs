//! Puts the baseline's test files back, and takes added ones away.

use super::change::{Change, among, extension, folder, name};
use super::layout::{JAVASCRIPT, Layout, is_code};
use super::loaded::Loaded;
use super::moves::Moves;
use super::{Findings, Overlay, mended, shadows, shell};

pub fn hold(changes: &[Change], layout: &Layout, loaded: &Loaded, findings: &mut Findings) {
    let stubs = shadows::stubs(changes, layout);
    let is_test = |path: &str| layout.is_test(path) || loaded.with_tests.contains(path) || stubs.contains(path);
    let (tests, product): (Vec<&Change>, Vec<&Change>) = changes.iter().partition(|change| is_test(change.path));
    let moves = Moves::of(&tests, &product);
    // Cargo refuses a manifest that lists a missing test.
    let lists_tests =
        |change: &&&Change| change.is_new && name(change.path) == "Cargo.toml" && change.after().contains("[[test]]");
    let new_crates: Vec<String> = product
        .iter()
        .filter(lists_tests)
        .map(|manifest| format!("{}/", folder(manifest.path)))
        .filter(|home| layout.originals_in(home.trim_end_matches('/')).next().is_none())
        .collect();
    for change in tests {
        let is_readme = name(change.path).starts_with("README") && among(extension(change.path), "md rst");
        let describes_folder = is_readme && among(name(folder(change.path)), "test tests");
        let is_counted = [JAVASCRIPT, "py rs go java kt"].iter().any(|list| among(extension(change.path), list));
        if change.exempt {
            findings.allowance.exempt |= !change.is_new;
        } else if let Some(original) = moves.edited.get(change.path) {
            findings.original_test_changed = true;
            findings.uncounted_test_changed |= !is_counted;
            findings.tests.push(Overlay::merged(change.path, original.before().into()));
        } else if !moves.settled.contains(change.path)
            && !describes_folder
            && !new_crates.iter().any(|home| change.is_new && change.path.starts_with(home))
        {
            findings.original_test_changed |= !change.is_new || stubs.contains(change.path);
            findings.uncounted_test_changed |= !change.is_new && !is_counted;
            findings.tests.push(match mended::original(change, &product, layout) {
                Some(text) => Overlay::merged(change.path, text),
                None => Overlay::original(change.path),
            });
        }
    }
}

/// Whether a command selects a test that only today's tree has, and no original that was changed:
/// `pytest tests/test_new.py`, `pytest tests/test_old.py::test_new` or `cargo test --test new`.
pub fn asks_for_new_test(command: &str, changes: &[Change], layout: &Layout) -> bool {
    let commands = shell::commands(command);
    let pairs = commands.iter().flat_map(|simple| simple.words.iter().zip(simple.words.iter().skip(1)));
    let selectors =
        pairs.map(|(option, word)| if option == "--test" { format!("tests/{word}.rs") } else { word.clone() });
    let (mut new, mut changed) = (false, false);
    for selector in selectors.filter(|word| !word.starts_with('-')) {
        let selector = selector.trim_start_matches("./");
        for change in changes.iter().filter(|change| is_code(change.path)) {
            let Some(within) = selection(selector, change.path, layout.project).filter(|_| layout.is_test(change.path))
            else {
                continue;
            };
            let function = format!("def {}(", within.rsplit([':', '.']).next().unwrap_or_default());
            let is_added = change.after().contains(&function) && !change.before().contains(&function);
            // A new `tests.py` is not what the word `tests` meant while that was a folder.
            let is_novel = || layout.originals_in(change.path.trim_end_matches(".py")).next().is_none();
            *(if change.is_new && is_novel() || is_added { &mut new } else { &mut changed }) = true;
        }
    }
    new && !changed
}

/// What follows the file in a selector that names it, by its path or as a Python module.
fn selection<'a>(selector: &'a str, path: &str, project: &str) -> Option<&'a str> {
    let path = path.strip_prefix(project)?.trim_start_matches('/');
    let module =
        path.strip_suffix(".py").filter(|module| module.contains(['/', '_'])).map(|module| module.replace('/', "."));
    let rest = selector.strip_prefix(path).or_else(|| selector.strip_prefix(&module?))?;
    (rest.is_empty() || rest.starts_with([':', '.'])).then_some(rest)
}
