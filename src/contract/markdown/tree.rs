//! Builds a tree of nodes with byte ranges from pulldown-cmark's events.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

/// Far above real nesting, and low enough to walk by recursion.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    pub range: Range<usize>,
    pub children: Vec<Node>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Heading(usize),
    Paragraph,
    /// A fenced code block, with its language in lower case.
    Fence(String),
    Indented,
    HtmlBlock,
    List,
    Item,
    Table,
    Row,
    Cell,
    /// A quotation or a rule.
    OtherBlock,
    Emphasis,
    Strong,
    Struck,
    Link(String),
    Text(String),
    Code(String),
    Html(String),
    Break,
    /// True if it is ticked.
    Checkbox(bool),
}

/// The blocks of `text` from `start` on, or the offset at which they nest too deeply.
pub fn parse(text: &str, start: usize) -> Result<Vec<Node>, usize> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH;
    let mut blocks = Vec::new();
    let mut open: Vec<Node> = Vec::new();
    let body: String = text.get(start..).unwrap_or_default().split_inclusive('\n').map(standardise_markers).collect();
    for (event, range) in Parser::new_ext(&body, options).into_offset_iter() {
        let node = |kind| Node { kind, range: range.start + start..range.end + start, children: Vec::new() };
        let finished = match event {
            Event::Start(_) if open.len() == MAX_DEPTH => return Err(range.start + start),
            Event::Start(tag) => {
                open.push(node(kind_of(tag)));
                continue;
            }
            Event::End(_) => open.pop().map(|node| restore_literal_markup(node, text)),
            Event::Text(text) => Some(node(Kind::Text(text.into_string()))),
            Event::Code(code) => Some(node(Kind::Code(code.into_string()))),
            Event::Html(html) | Event::InlineHtml(html) => Some(node(Kind::Html(html.into_string()))),
            Event::SoftBreak | Event::HardBreak => Some(node(Kind::Break)),
            Event::TaskListMarker(ticked) => Some(node(Kind::Checkbox(ticked))),
            _ => Some(node(Kind::OtherBlock)),
        };
        match open.last_mut() {
            Some(parent) => parent.children.extend(finished),
            None => blocks.extend(finished),
        }
    }
    Ok(blocks)
}

/// Rewrites markers that Markdown does not know: a no-break space after `#`, `-` or `|`, and the checkboxes `[ ]*` and
/// `[-]`. Each replacement has the same length in bytes, so offsets stay valid.
fn standardise_markers(line: &str) -> String {
    let is_marker = |c: char| " \t\u{a0}#-*+.|".contains(c) || c.is_ascii_digit();
    let (markers, rest) = line.split_at(line.find(|c| !is_marker(c)).unwrap_or(0));
    let mut rest = if rest.starts_with('[') { rest.replacen("]\u{a0}", "]  ", 1) } else { rest.to_owned() };
    let is_list_item = markers.trim_end().ends_with(['-', '*', '+', '.']);
    if is_list_item {
        let is_started = ["[~] ", "[-] ", "[/] ", "[>] ", "[~]*", "[-]*"].iter().any(|form| rest.starts_with(form));
        if is_started {
            rest.replace_range(1..2, " ");
        }
        let is_optional = ["[ ]*", "[x]*", "[X]*"].iter().any(|form| rest.starts_with(form));
        if is_optional && !rest[4..].starts_with('*') {
            rest.replace_range(3..4, " ");
        }
    }
    markers.replace('\u{a0}', "  ") + &rest
}

/// Markdown finds emphasis or a link in names such as `pkg/__init__.py`, `src/*/a*` and `cells[0](x)`. This puts the
/// characters that it took for markup back as text.
fn restore_literal_markup(mut node: Node, text: &str) -> Node {
    let (Some(first), Some(last)) = (node.children.first(), node.children.last()) else { return node };
    if !matches!(node.kind, Kind::Emphasis | Kind::Strong | Kind::Struck | Kind::Link(_)) {
        return node;
    }
    let slice = |range: Range<usize>| text.get(range).unwrap_or_default();
    let opening = node.range.start..first.range.start;
    let closing = last.range.end..node.range.end;
    let inside = slice(opening.end..closing.start);
    let after = slice(node.range.end..text.len());
    let before = slice(0..node.range.start);
    let is_name_char = |c: char| c.is_ascii_alphanumeric() || c == '/';
    let continues_a_word = before.ends_with(|c| is_name_char(c) || ".=".contains(c));
    let word_continues = after.strip_prefix('.').unwrap_or(after).starts_with(is_name_char) && !inside.ends_with(':');
    let is_within_a_word = continues_a_word || word_continues;
    let is_name = match slice(opening.clone()) {
        "~" => true,
        "*" | "**" => is_within_a_word || inside.starts_with(['.', '/']) || inside.ends_with('/'),
        "_" | "__" => {
            let is_label = inside.ends_with(':') || (after.starts_with(':') && inside.starts_with(char::is_uppercase));
            is_within_a_word || (!inside.contains(' ') && !is_label)
        }
        "[" => is_within_a_word,
        _ => false,
    };
    if is_name {
        let mark =
            |range: Range<usize>| Node { kind: Kind::Text(slice(range.clone()).into()), range, children: vec![] };
        node.children.insert(0, mark(opening));
        node.children.push(mark(closing));
    }
    node
}

fn kind_of(tag: Tag) -> Kind {
    match tag {
        Tag::Heading { level, .. } => Kind::Heading(level as usize),
        Tag::Paragraph => Kind::Paragraph,
        Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
            Kind::Fence(info.split_whitespace().next().unwrap_or_default().to_lowercase())
        }
        Tag::CodeBlock(CodeBlockKind::Indented) => Kind::Indented,
        Tag::HtmlBlock => Kind::HtmlBlock,
        Tag::List(_) => Kind::List,
        Tag::Item => Kind::Item,
        Tag::Table(_) => Kind::Table,
        Tag::TableHead | Tag::TableRow => Kind::Row,
        Tag::TableCell => Kind::Cell,
        Tag::Emphasis => Kind::Emphasis,
        Tag::Strong => Kind::Strong,
        Tag::Strikethrough => Kind::Struck,
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => Kind::Link(dest_url.into_string()),
        _ => Kind::OtherBlock,
    }
}

/// A list item: its checkbox, its first paragraph, and the blocks below that.
pub struct Item<'a> {
    pub checkbox: Option<&'a Node>,
    pub head: &'a [Node],
    pub below: &'a [Node],
}

impl Node {
    pub fn is_inline(&self) -> bool {
        use Kind::*;
        matches!(self.kind, Emphasis | Strong | Struck | Link(_) | Text(_) | Code(_) | Html(_) | Break | Checkbox(_))
    }

    pub fn as_item(&self) -> Item<'_> {
        let (checkbox, rest) = split_checkbox(&self.children);
        match rest.split_first() {
            Some((first, below)) if first.kind == Kind::Paragraph => {
                let (inner, head) = split_checkbox(&first.children);
                Item { checkbox: checkbox.or(inner), head, below }
            }
            _ => {
                let (head, below) = rest.split_at(rest.iter().take_while(|node| node.is_inline()).count());
                Item { checkbox, head, below }
            }
        }
    }

    /// The items of a list; nothing for any other block.
    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        self.children.iter().filter(|node| node.kind == Kind::Item).map(Node::as_item)
    }

    /// What a code block holds.
    pub fn content(&self) -> String {
        let lines = self.children.iter().filter_map(|node| match &node.kind {
            Kind::Text(text) => Some(text.as_str()),
            _ => None,
        });
        lines.collect()
    }

    /// Calls `visit` with this node and every node within it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Node)) {
        visit(self);
        for child in &self.children {
            child.walk(visit);
        }
    }
}

fn split_checkbox(nodes: &[Node]) -> (Option<&Node>, &[Node]) {
    match nodes.split_first() {
        Some((first, rest)) if matches!(first.kind, Kind::Checkbox(_)) => (Some(first), rest),
        _ => (None, nodes),
    }
}
