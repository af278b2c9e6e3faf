//! Finds the tests inside a source file, such as `#[cfg(test)] mod tests` or a doctest, and swaps them for others.

use std::ops::Range;

use tree_sitter::Node;

use super::lines::without_spaces;
use super::syntax::{node_text, parse};
use crate::ecosystem;

/// Tests that are nested in more modules and classes than this are not found.
const MAX_DEPTH: usize = 32;

/// A quick test that spares most files from being parsed.
pub fn may_have_tests(path: &str, source: &str) -> bool {
    ecosystem::can_have_inline_tests(path)
        && (source.contains("test") || source.contains("Test") || has_examples(path, source))
}

/// Whether a source file has tests, or documentation that is run as tests.
pub fn has_tests(path: &str, source: &str) -> bool {
    if !may_have_tests(path, source) {
        return false;
    }
    let outline = TestOutline::new(path, source);
    !outline.tests.is_empty() || outline.docs.iter().any(|docs| has_examples(path, docs.text(source)))
}

fn has_examples(path: &str, text: &str) -> bool {
    ecosystem::has_match(path, text, |patterns| &patterns.examples)
}

/// Where the tests and the documentation are in a source file.
#[derive(Default)]
pub struct TestOutline {
    pub tests: Vec<ItemSpan>,
    /// The documentation of each item. For an item with none, this is the empty range where it would go.
    docs: Vec<ItemSpan>,
    scope_ends: Vec<ScopeEnd>,
}

/// A test, or the documentation of an item.
pub struct ItemSpan {
    /// The enclosing modules and classes, each after a `/`.
    scope: String,
    name: String,
    pub range: Range<usize>,
}

/// Where a test can be appended to a module or a class.
struct ScopeEnd {
    scope: String,
    offset: usize,
}

impl ItemSpan {
    pub fn text<'a>(&self, source: &'a str) -> &'a str {
        source.get(self.range.clone()).unwrap_or_default()
    }

    fn is_same_item(&self, other: &ItemSpan) -> bool {
        self.scope == other.scope && self.name == other.name
    }
}

impl TestOutline {
    pub fn new(path: &str, source: &str) -> TestOutline {
        let mut outline = TestOutline::default();
        if let Some(tree) = parse(path, source) {
            outline.read_scope(path, source, tree.root_node(), "");
            outline.scope_ends.push(ScopeEnd { scope: String::new(), offset: source.len() });
        }
        outline
    }

    fn read_scope(&mut self, path: &str, source: &str, body: Node, scope: &str) {
        // The attributes and comments above the next item.
        let mut attributes: Vec<Node> = Vec::new();
        let mut scope_docs: Option<Range<usize>> = None;
        for (index, node) in body.named_children(&mut body.walk()).filter(|node| node.kind() != "comment").enumerate() {
            let is_docstring = index == 0
                && node.kind() == "expression_statement"
                && node.child(0).is_some_and(|child| child.kind() == "string");
            let is_inner_doc_comment = node.child_by_field_name("inner").is_some();
            if is_docstring || is_inner_doc_comment {
                let start = scope_docs.map_or(node.start_byte(), |docs| docs.start);
                scope_docs = Some(start..node.end_byte());
            } else if node.kind() == "attribute_item" || node.kind().ends_with("_comment") {
                attributes.push(node);
            } else {
                self.read_item(path, source, node, &attributes, scope);
                attributes.clear();
            }
        }
        let top = body.start_byte() + usize::from(node_text(body, source).starts_with('{'));
        self.docs.push(ItemSpan { scope: scope.into(), name: String::new(), range: scope_docs.unwrap_or(top..top) });
    }

    fn read_item(&mut self, path: &str, source: &str, node: Node, attributes: &[Node], scope: &str) {
        // In Python, decorators wrap the definition in a node of their own.
        let definition = node.child_by_field_name("definition").unwrap_or(node);
        let name = item_name(definition, source).unwrap_or_else(|| without_spaces(node_text(node, source)));
        let start = attributes.first().unwrap_or(&node).start_byte();
        if is_test(path, source, node, attributes) {
            self.tests.push(ItemSpan { scope: scope.into(), name, range: start..node.end_byte() });
            return;
        }

        let inner_scope = format!("{scope}/{name}");
        let range = outer_docs(attributes).unwrap_or(start..start);
        self.docs.push(ItemSpan { scope: scope.into(), name, range });
        if let Some(body) = definition.child_by_field_name("body")
            && definition.kind() != "function_item"
            && scope.matches('/').count() < MAX_DEPTH
        {
            self.read_scope(path, source, body, &inner_scope);
            let offset = body.end_byte() - usize::from(node_text(body, source).ends_with('}'));
            self.scope_ends.push(ScopeEnd { scope: inner_scope, offset });
        }
    }
}

/// A name that identifies an item in any version of the file, such as `impl_item Display Flag `.
fn item_name(definition: Node, source: &str) -> Option<String> {
    let fields = ["trait", "name", "type"].iter().filter_map(|field| definition.child_by_field_name(field));
    let name: String = fields.map(|field| without_spaces(node_text(field, source)) + " ").collect();
    if name.is_empty() { None } else { Some(format!("{} {name}", definition.kind())) }
}

fn is_test(path: &str, source: &str, node: Node, attributes: &[Node]) -> bool {
    let Some(language) = ecosystem::language_of(path) else { return false };
    language.inline_tests.iter().filter(|rule| rule.applies_to(node.kind())).any(|rule| {
        let marks_test = |attribute: &Node| rule.attribute.is_match(&without_spaces(node_text(*attribute, source)));
        rule.text.is_match(node_text(node, source)) || attributes.iter().any(marks_test)
    })
}

/// The range from the first to the last `///` comment above an item.
fn outer_docs(attributes: &[Node]) -> Option<Range<usize>> {
    let docs: Vec<&Node> = attributes.iter().filter(|node| node.child_by_field_name("outer").is_some()).collect();
    Some(docs.first()?.start_byte()..docs.last()?.end_byte())
}

/// One version of a file.
struct Version<'a> {
    source: &'a str,
    outline: TestOutline,
}

struct Replacement {
    range: Range<usize>,
    text: String,
}

/// Returns `code` with its tests replaced, word for word, by those of `donor`, another version of the same file.
/// A test whose text `is_exempt` accepts is neither removed nor copied.
pub fn with_tests_of(path: &str, code: &str, donor: &str, is_exempt: &dyn Fn(&str) -> bool) -> String {
    let target = Version { source: code, outline: TestOutline::new(path, code) };
    let donor = Version { source: donor, outline: TestOutline::new(path, donor) };
    let mut replacements = replace_tests(&target, &donor, is_exempt);
    replacements.extend(replace_examples(path, &target, &donor));
    replacements.sort_by_key(|replacement| (replacement.range.start, replacement.range.end));

    let mut merged = String::new();
    let mut copied_up_to = 0;
    for Replacement { range, text } in replacements {
        merged += code.get(copied_up_to..range.start).unwrap_or_default();
        merged += &text;
        copied_up_to = copied_up_to.max(range.end);
    }
    merged + code.get(copied_up_to..).unwrap_or_default()
}

/// A donor's test takes the place of its namesake, or else goes to the end of its module or class.
fn replace_tests(target: &Version, donor: &Version, is_exempt: &dyn Fn(&str) -> bool) -> Vec<Replacement> {
    let mut unplaced: Vec<&ItemSpan> =
        donor.outline.tests.iter().filter(|test| !is_exempt(test.text(donor.source))).collect();
    let mut replacements = Vec::new();
    for test in target.outline.tests.iter().filter(|test| !is_exempt(test.text(target.source))) {
        let text = take_same_item(&mut unplaced, test).map_or("", |namesake| namesake.text(donor.source));
        replacements.push(Replacement { range: test.range.clone(), text: text.into() });
    }
    for test in unplaced {
        if let Some(end) = target.outline.scope_ends.iter().find(|end| end.scope == test.scope) {
            let text = format!("\n{}{}\n", indent_at(donor.source, test.range.start), test.text(donor.source));
            replacements.push(Replacement { range: end.offset..end.offset, text });
        }
    }
    replacements
}

/// The donor's documentation replaces the target's wherever it has examples that are run as tests.
fn replace_examples(path: &str, target: &Version, donor: &Version) -> Vec<Replacement> {
    let mut unpaired: Vec<&ItemSpan> = target.outline.docs.iter().collect();
    let mut replacements = Vec::new();
    for donor_docs in &donor.outline.docs {
        let Some(target_docs) = take_same_item(&mut unpaired, donor_docs) else { continue };
        if has_examples(path, donor_docs.text(donor.source)) {
            let mut text = donor_docs.text(donor.source).to_owned();
            if target_docs.range.is_empty() {
                text += &format!("\n{}", indent_at(target.source, target_docs.range.start));
            }
            replacements.push(Replacement { range: target_docs.range.clone(), text });
        }
    }
    replacements
}

/// Items can share a name, as under different `cfg`s. Removing each one that is found pairs them in order.
fn take_same_item<'a>(items: &mut Vec<&'a ItemSpan>, wanted: &ItemSpan) -> Option<&'a ItemSpan> {
    let index = items.iter().position(|item| item.is_same_item(wanted))?;
    Some(items.remove(index))
}

fn indent_at(source: &str, offset: usize) -> &str {
    let line = source.get(..offset).and_then(|above| above.rsplit('\n').next()).unwrap_or_default();
    line.get(..line.len() - line.trim_start().len()).unwrap_or_default()
}
