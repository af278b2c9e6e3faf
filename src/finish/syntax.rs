//! What the rules ask of source code, answered by tree-sitter.

use std::ops::Range;

use tree_sitter::{Language, Node, Parser, Tree};

use super::files::without_spaces;
use crate::ecosystem::{self, extension};

/// Tests deeper than this within modules and classes are not looked for.
const DEEPEST: usize = 32;

fn parse(path: &str, source: &str) -> Option<Tree> {
    let language: Language = match extension(path) {
        "py" | "pyi" => tree_sitter_python::LANGUAGE.into(),
        "rs" => tree_sitter_rust::LANGUAGE.into(),
        "ts" | "mts" | "cts" => tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(),
        "js" | "jsx" | "mjs" | "cjs" | "tsx" => tree_sitter_typescript::LANGUAGE_TSX.into(),
        _ => return None,
    };
    let mut parser = Parser::new();
    parser.set_language(&language).ok()?;
    parser.parse(source, None)
}

fn text<'a>(node: Node, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}

/// Whether two versions of a file differ only in layout and comments.
pub fn is_same_code(path: &str, before: &str, after: &str) -> bool {
    if extension(path) == "json" {
        let value = |text| serde_json::from_str::<serde_json::Value>(text).ok();
        return value(before).is_some_and(|before| Some(before) == value(after));
    }
    shape(path, before).is_some_and(|before| Some(before) == shape(path, after))
}

/// The nodes with their nesting, which keeps what brackets mean and drops the brackets.
fn shape<'a>(path: &str, source: &'a str) -> Option<Vec<(usize, u16, &'a str)>> {
    let tree = parse(path, source).filter(|tree| !tree.root_node().has_error())?;
    let mut shape = Vec::new();
    let mut pending = vec![(0, tree.root_node())];
    while let Some((depth, node)) = pending.pop() {
        let written = text(node, source);
        let is_remark = node.kind().ends_with("comment") && !written.contains(['@', '!', '`']);
        let is_punctuation = !node.is_named() && ["(", ")", ";", ",", "'", "\""].contains(&written);
        // In Rust, a semicolon and the brackets in a macro have meanings that the tree does not show.
        if is_remark || is_punctuation && extension(path) != "rs" {
            continue;
        }
        let is_transparent = node.kind() == "parenthesized_expression";
        if node.child_count() == 0 || node.kind().ends_with("comment") || node.kind() == "string_content" {
            shape.push((depth, node.kind_id(), written));
            continue;
        }
        if !is_transparent {
            shape.push((depth, node.kind_id(), ""));
        }
        let children: Vec<Node> = node.children(&mut node.walk()).collect();
        pending.extend(children.into_iter().rev().map(|child| (depth + usize::from(!is_transparent), child)));
    }
    Some(shape)
}

/// Answers questions about places in one file.
pub struct Places<'a> {
    tree: Option<Tree>,
    source: &'a str,
}

impl<'a> Places<'a> {
    pub fn new(path: &str, source: &'a str) -> Self {
        Places { tree: parse(path, source), source }
    }

    fn around(&self, offset: usize) -> impl Iterator<Item = Node<'_>> {
        let innermost =
            self.tree.as_ref().and_then(|tree| tree.root_node().descendant_for_byte_range(offset, offset + 1));
        std::iter::successors(innermost, Node::parent).filter(|node| node.parent().is_some())
    }

    pub fn is_in_string(&self, offset: usize) -> bool {
        self.around(offset).next().is_some_and(|node| node.kind().starts_with("string_") && !node.has_error())
    }

    pub fn is_in_comment(&self, offset: usize) -> bool {
        self.around(offset).any(|node| node.kind().ends_with("comment"))
    }

    /// Whether the code runs only when the file is the program: in `main`, or under a test for that.
    pub fn is_in_main(&self, offset: usize) -> bool {
        let mut openings = self.around(offset).filter_map(|node| text(node, self.source).lines().next());
        if self.tree.is_none() {
            return self.source.get(..offset).is_some_and(|above| above.contains("main(") || above.contains("Main("));
        }
        openings.any(|line| ["main(", "__main__", "require.main", "import.meta"].iter().any(|sign| line.contains(sign)))
    }
}

/// The tests inside a source file.
#[derive(Default)]
pub struct Outline {
    pub tests: Vec<Part>,
    /// The documentation of each item, or the empty place for it.
    docs: Vec<Part>,
    /// Where each module or class ends.
    ends: Vec<(String, usize)>,
}

pub struct Part {
    /// The module or class that holds it.
    owner: String,
    name: String,
    pub range: Range<usize>,
}

impl Outline {
    pub fn of(path: &str, source: &str) -> Outline {
        let mut outline = Outline::default();
        if let Some(tree) = parse(path, source) {
            outline.read(path, source, tree.root_node(), "");
            outline.ends.push((String::new(), source.len()));
        }
        outline
    }

    fn read(&mut self, path: &str, source: &str, body: Node, owner: &str) {
        let kinds = ecosystem::of(path).map(|ecosystem| ecosystem.inline.as_slice()).unwrap_or_default();
        let mut attributes: Vec<Node> = Vec::new();
        let mut own_docs: Option<Range<usize>> = None;
        for (index, node) in body.named_children(&mut body.walk()).filter(|node| node.kind() != "comment").enumerate() {
            let written = text(node, source);
            let is_docstring = index == 0
                && node.kind() == "expression_statement"
                && node.child(0).is_some_and(|child| child.kind() == "string");
            if is_docstring || node.child_by_field_name("inner").is_some() {
                own_docs = Some(own_docs.map_or(node.start_byte(), |docs| docs.start)..node.end_byte());
                continue;
            }
            if node.kind() == "attribute_item" || node.kind().ends_with("_comment") {
                attributes.push(node);
                continue;
            }
            let item = node.child_by_field_name("definition").unwrap_or(node);
            let name = ["trait", "name", "type"].iter().filter_map(|field| item.child_by_field_name(field));
            let name: String = name.map(|name| without_spaces(text(name, source)) + " ").collect();
            let name = if name.is_empty() { without_spaces(written) } else { format!("{} {name}", item.kind()) };
            let start = attributes.first().unwrap_or(&node).start_byte();
            let is_test = kinds.iter().any(|tests| {
                let is_marked = |attribute: &Node| tests.attribute.is_match(&without_spaces(text(*attribute, source)));
                (tests.node == ".*" || tests.node.split('|').any(|kind| kind == node.kind()))
                    && (tests.text.is_match(written) || attributes.iter().any(is_marked))
            });
            if is_test {
                self.tests.push(Part { owner: owner.into(), name, range: start..node.end_byte() });
            } else {
                let mut docs = attributes.iter().filter(|node| node.child_by_field_name("outer").is_some());
                let first = docs.next().map_or(start..start, Node::byte_range);
                let range = first.start..docs.next_back().map_or(first.end, Node::end_byte);
                let inner = format!("{owner}/{name}");
                self.docs.push(Part { owner: owner.into(), name, range });
                let inside = item.child_by_field_name("body").filter(|_| item.kind() != "function_item");
                if let Some(inside) = inside.filter(|_| owner.matches('/').count() < DEEPEST) {
                    self.read(path, source, inside, &inner);
                    self.ends.push((inner, inside.end_byte() - usize::from(text(inside, source).ends_with('}'))));
                }
            }
            attributes.clear();
        }
        let top = body.start_byte() + usize::from(text(body, source).starts_with('{'));
        self.docs.push(Part { owner: owner.into(), name: String::new(), range: own_docs.unwrap_or(top..top) });
    }

    /// The documentation that is run as tests.
    pub fn examples<'a>(&'a self, path: &'a str, source: &'a str) -> impl Iterator<Item = &'a Part> {
        self.docs.iter().filter(move |docs| ecosystem::finds(path, docs.text(source), |text| &text.examples))
    }
}

impl Part {
    pub fn text<'a>(&self, source: &'a str) -> &'a str {
        source.get(self.range.clone()).unwrap_or_default()
    }

    fn is(&self, other: &Part) -> bool {
        self.owner == other.owner && self.name == other.name
    }
}

/// `code` with its own tests taken out, and those of `other`, another version of the file, put in word for word.
/// Tests for which `stays` is true are left where they are.
pub fn with_tests_of(path: &str, code: &str, other: &str, stays: &dyn Fn(&str) -> bool) -> String {
    let ours = Outline::of(path, code);
    let theirs = Outline::of(path, other);
    let mut wanted: Vec<&Part> = theirs.tests.iter().filter(|test| !stays(test.text(other))).collect();
    let mut edits: Vec<(Range<usize>, String)> = Vec::new();
    for test in ours.tests.iter().filter(|test| !stays(test.text(code))) {
        let same = wanted.iter().position(|wanted| wanted.is(test)).map(|index| wanted.remove(index).text(other));
        edits.push((test.range.clone(), same.unwrap_or_default().into()));
    }
    for test in wanted {
        if let Some((_, end)) = ours.ends.iter().find(|(owner, _)| *owner == test.owner) {
            edits.push((*end..*end, format!("\n{}{}\n", indent(other, test.range.start), test.text(other))));
        }
    }
    let mut places: Vec<&Part> = ours.docs.iter().collect();
    // Items can share a name, as under different `cfg`s, so each is paired with the next of that name.
    for docs in &theirs.docs {
        let Some(place) = places.iter().position(|place| place.is(docs)).map(|index| places.remove(index)) else {
            continue;
        };
        if ecosystem::finds(path, docs.text(other), |text| &text.examples) {
            let gap =
                if place.range.is_empty() { format!("\n{}", indent(code, place.range.start)) } else { String::new() };
            edits.push((place.range.clone(), format!("{}{gap}", docs.text(other))));
        }
    }

    edits.sort_by_key(|(range, _)| (range.start, range.end));
    let mut merged = String::new();
    let mut copied = 0;
    for (range, replacement) in edits {
        merged.extend([code.get(copied..range.start).unwrap_or_default(), &replacement]);
        copied = copied.max(range.end);
    }
    merged + code.get(copied..).unwrap_or_default()
}

fn indent(source: &str, offset: usize) -> &str {
    let line = source.get(..offset).and_then(|above| above.rsplit('\n').next()).unwrap_or_default();
    line.get(..line.len() - line.trim_start().len()).unwrap_or_default()
}
