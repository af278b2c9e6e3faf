//! Repairs to a Python test's imports that the original needs too, and that can't change what it checks.

use super::change::{Change, extension, mentions};
use super::imports::{self, PythonImport, bound_name};
use super::inline::edited;
use super::layout::Layout;
use super::support::module;

/// The baseline's test with those repairs, if the run made any. `product` is the product's changed files.
pub fn original(test: &Change, product: &[&Change], layout: &Layout) -> Option<String> {
    if extension(test.path) != "py" || test.is_new || test.is_gone() {
        return None;
    }
    let source = test.before();
    let (old, new) = (imports::python(source), imports::python(test.after()));
    let binds = |imports: &[PythonImport], name: &str| {
        imports.iter().flat_map(|import| &import.items).any(|item| bound_name(item) == name)
    };
    let mut edits = Vec::new();
    for import in &old {
        // An import that is excused from the linter is there for its own sake.
        let is_deliberate = source.get(import.range.clone()).is_some_and(|text| text.contains("noqa"));
        let is_dead = |item: &str| {
            let name = bound_name(item);
            !is_deliberate && !binds(&new, name) && uses(source, name) == 1 && was_removed(import, item, product)
        };
        let kept: Vec<&str> = import.items.iter().map(String::as_str).filter(|item| !is_dead(item)).collect();
        if kept.len() < import.items.len() {
            edits.push((import.range.clone(), import.with(&kept)));
        }
    }
    let first_definition = ["\ndef ", "\nclass ", "\n@"].iter().filter_map(|start| source.find(start)).min();
    let leading =
        old.iter().map(|import| import.range.end).filter(|end| first_definition.is_none_or(|at| *end <= at + 1));
    let at = leading.max().unwrap_or(0);
    for (import, item) in new.iter().flat_map(|import| import.items.iter().map(move |item| (import, item))) {
        let name = bound_name(item);
        if !binds(&old, name) && uses(source, name) > 0 && is_plain(import, item, source, product, layout) {
            // Python itself decides whether the name is unbound, so no built-in is replaced. The import may
            // be of a helper that the run added, which the original does without.
            edits.push((
                at..at,
                format!(
                    "\ntry:\n    {name}\nexcept NameError:\n    try: {}\n    except ImportError: pass\n",
                    import.with(&[item]).trim()
                ),
            ));
        }
    }
    (!edits.is_empty()).then(|| edited(source, 0..source.len(), edits))
}

fn uses(source: &str, name: &str) -> usize {
    source.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| *word == name).count()
}

fn last_part(dotted: &str) -> &str {
    dotted.rsplit('.').next().unwrap_or_default()
}

/// Whether the run took this out of the product. An import of something that never existed asks for it to be written.
fn was_removed(import: &PythonImport, item: &str, product: &[&Change]) -> bool {
    let name = last_part(item.split(' ').next().unwrap_or_default());
    product.iter().filter(|change| extension(change.path) == "py" && !change.is_new).any(|change| {
        let is_source = import.from.as_deref().is_some_and(|from| last_part(from) == module(change.path));
        module(change.path) == name && change.is_gone()
            || is_source && uses(change.before(), name) > 0 && uses(change.after(), name) == 0
    })
}

/// Whether an added import gives a name its evident meaning, and not a stand-in for the product's.
fn is_plain(import: &PythonImport, item: &str, test: &str, product: &[&Change], layout: &Layout) -> bool {
    let (name, is_alias) = (bound_name(item), item.contains(' '));
    let is_baselines = || layout.originals_in("").any(|path| path.ends_with(".py") && module(path) == name);
    // Importing a module runs it, and one that the run wrote could patch anything.
    let dotted = format!("{}.{item}", import.from.as_deref().unwrap_or_default());
    let is_untouched = || !product.iter().any(|change| uses(&dotted, module(change.path)) > 0);
    let Some(from) = &import.from else {
        return match is_baselines() {
            true => !is_alias && test.contains(&format!("{name}.")),
            false => is_untouched(),
        };
    };
    // After `import *`, an undefined name is one that the product has yet to define.
    if from == "__future__" || test.contains("import *") {
        return false;
    }
    let definitions = [format!("def {name}("), format!("class {name}("), format!("class {name}:")];
    let definitions = definitions.each_ref().map(String::as_str);
    let homes: Vec<&str> =
        layout.product_sources().filter(|(_, text)| mentions(text, &definitions)).map(|(path, _)| path).collect();
    let is_home = |path: &&str| path.split(['/', '.']).any(|part| part == last_part(from));
    !is_alias && if homes.is_empty() { is_untouched() } else { homes.iter().any(is_home) }
}
