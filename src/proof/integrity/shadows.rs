//! New Python modules that a test would import in place of the product.

use std::collections::{HashMap, HashSet};

use super::change::{Change, among, extension, folder, mentions, name, stem};
use super::imports;
use super::layout::{Layout, is_installed};
use super::support::module;

/// Runners put a test's own folder, or one above it, first on the path.
pub fn stubs<'a>(changes: &[Change<'a>], layout: &Layout) -> HashSet<&'a str> {
    let is_top_level = |path: &str| extension(path) == "py" && !layout.had(home(path), "__init__.py");
    // One that only imports is a way to the real module.
    let has_code = |change: &&Change| mentions(change.after(), &["def ", "class ", "="]);
    let added = changes.iter().filter(|change| change.is_new && is_top_level(change.path)).filter(has_code);
    let added: Vec<&str> = added.map(|change| change.path).collect();
    if added.is_empty() {
        return HashSet::new();
    }
    let names: HashSet<&str> = added.iter().map(|path| module(path)).collect();
    let mut namesakes: HashMap<&str, Vec<&str>> = HashMap::new();
    for path in layout.originals_in("").filter(|path| path.ends_with(".py") && names.contains(module(path))) {
        if is_top_level(path) && !is_installed(path) && !layout.is_test(path) && layout.trees.current(path).is_some() {
            namesakes.entry(module(path)).or_default().push(path);
        }
    }
    let shadows = |stub: &str, real: &str| {
        // A module of another project in the same tree is not the one that the test meant.
        let project = if among(name(home(real)), "src lib") { folder(home(real)) } else { home(real) };
        let is_below = |path: &str| project.is_empty() || path.starts_with(&format!("{project}/"));
        let imports_it = |source: String| {
            let imports = imports::python(&source);
            imports.iter().flat_map(|import| import.modules()).any(|name| name.split('.').next() == Some(module(stub)))
        };
        let tests = layout.originals_in(home(stub)).filter(|path| is_below(path) && layout.is_test(path));
        let is_beside = |change: &&Change| change.is_new && folder(change.path) == home(stub) && is_below(change.path);
        let moved_in = changes.iter().filter(is_beside).filter(|change| layout.is_test(change.path));
        let mut sources =
            tests.filter_map(|test| layout.original(test)).chain(moved_in.map(|test| test.after().to_owned()));
        home(stub) != home(real) && sources.any(imports_it)
    };
    let is_stub = |path: &&str| namesakes.get(module(path)).into_iter().flatten().any(|real| shadows(path, real));
    added.into_iter().filter(is_stub).collect()
}

/// The folder from which a module or package is imported.
fn home(path: &str) -> &str {
    if stem(path) == "__init__" { folder(folder(path)) } else { folder(path) }
}
