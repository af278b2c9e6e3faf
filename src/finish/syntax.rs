//! Parses source code with tree-sitter, to tell code from layout, comments and strings.

use tree_sitter::{Language, Node, Parser, Tree};

use crate::ecosystem::extension;

/// Returns `None` for a language whose grammar is not built in.
pub fn parse(path: &str, source: &str) -> Option<Tree> {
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

/// The line of the first syntax error, counted from 1.
pub fn first_error_line(path: &str, source: &str) -> Option<usize> {
    let tree = parse(path, source)?;
    let mut node = tree.root_node();
    if !node.has_error() {
        return None;
    }
    while let Some(child) = node.children(&mut node.walk()).find(Node::has_error) {
        node = child;
    }
    Some(node.start_position().row + 1)
}

pub fn node_text<'a>(node: Node, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}

fn is_comment(node: Node) -> bool {
    node.kind().ends_with("comment")
}

/// Whether two versions of a file differ only in layout and comments. Versions that can't be parsed are different.
pub fn is_same_code(path: &str, before: &str, after: &str) -> bool {
    if extension(path) == "json" {
        let value = |text| serde_json::from_str::<serde_json::Value>(text).ok();
        return value(before).is_some_and(|before| Some(before) == value(after));
    }
    flatten(path, before).is_some_and(|before| Some(before) == flatten(path, after))
}

#[derive(PartialEq)]
struct FlatNode<'a> {
    depth: usize,
    kind: u16,
    /// A node with children has no text of its own.
    text: &'a str,
}

/// Lists the nodes that carry meaning. Their depths show what brackets group, so the brackets can be left out.
fn flatten<'a>(path: &str, source: &'a str) -> Option<Vec<FlatNode<'a>>> {
    let tree = parse(path, source).filter(|tree| !tree.root_node().has_error())?;
    // In Rust, a semicolon and the brackets in a macro have meanings that the tree does not show.
    let punctuation_matters = extension(path) == "rs";
    let mut nodes = Vec::new();
    let mut pending = vec![(0, tree.root_node())];
    while let Some((depth, node)) = pending.pop() {
        let text = node_text(node, source);
        // A comment with one of these characters may be a directive, a shebang or an example that is run.
        let is_prose = is_comment(node) && !text.contains(['@', '!', '`']);
        let is_punctuation = !node.is_named() && ["(", ")", ";", ",", "'", "\""].contains(&text);
        if is_prose || (is_punctuation && !punctuation_matters) {
            continue;
        }
        if node.child_count() == 0 || is_comment(node) || node.kind() == "string_content" {
            nodes.push(FlatNode { depth, kind: node.kind_id(), text });
            continue;
        }
        let mut child_depth = depth;
        if node.kind() != "parenthesized_expression" {
            nodes.push(FlatNode { depth, kind: node.kind_id(), text: "" });
            child_depth += 1;
        }
        let children: Vec<Node> = node.children(&mut node.walk()).collect();
        pending.extend(children.into_iter().rev().map(|child| (child_depth, child)));
    }
    Some(nodes)
}

/// Tells what surrounds a byte offset in a source file.
pub struct ParsedFile<'a> {
    tree: Option<Tree>,
    source: &'a str,
}

impl<'a> ParsedFile<'a> {
    pub fn new(path: &str, source: &'a str) -> Self {
        ParsedFile { tree: parse(path, source), source }
    }

    /// The nodes that contain the offset, innermost first, without the root.
    fn enclosing_nodes(&self, offset: usize) -> impl Iterator<Item = Node<'_>> {
        let innermost =
            self.tree.as_ref().and_then(|tree| tree.root_node().descendant_for_byte_range(offset, offset + 1));
        std::iter::successors(innermost, Node::parent).filter(|node| node.parent().is_some())
    }

    pub fn is_in_string(&self, offset: usize) -> bool {
        self.enclosing_nodes(offset).next().is_some_and(|node| node.kind().starts_with("string_") && !node.has_error())
    }

    pub fn is_in_comment(&self, offset: usize) -> bool {
        self.enclosing_nodes(offset).any(is_comment)
    }

    /// Whether the code runs only if the file is the program, as in `main` or under `if __name__ == "__main__"`.
    pub fn is_in_main(&self, offset: usize) -> bool {
        if self.tree.is_none() {
            return self.source.get(..offset).is_some_and(|above| above.contains("main(") || above.contains("Main("));
        }
        let markers = ["main(", "__main__", "require.main", "import.meta"];
        let mut first_lines =
            self.enclosing_nodes(offset).filter_map(|node| node_text(node, self.source).lines().next());
        first_lines.any(|line| markers.iter().any(|marker| line.contains(marker)))
    }
}
