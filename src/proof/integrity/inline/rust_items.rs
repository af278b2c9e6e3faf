//! Splits Rust source into items, on the tokens of a real lexer, and finds what depends on `cfg(test)`.

use std::ops::Range;

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

use crate::proof::integrity::change::among;

/// Nesting beyond this is left unread, so that no file can overflow the stack.
const DEEPEST: usize = 64;

#[derive(Default)]
pub struct File {
    pub items: Vec<Item>,
    pub switches: Vec<Switch>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Test,
    Module,
    Use,
    Other,
}

pub struct Item {
    pub kind: Kind,
    pub name: String,
    /// With its attributes and doc comments.
    pub range: Range<usize>,
    /// Its tokens: equal for items that differ only in layout and comments.
    pub key: String,
    /// Exists only in a test build.
    pub for_tests: bool,
    /// The items of an inline module, and the place of its closing brace.
    pub body: Option<(Vec<Item>, usize)>,
}

/// The word `test` in a `cfg`, `cfg!` or `cfg_attr`.
pub struct Switch {
    pub range: Range<usize>,
    /// The condition and the tokens that follow it.
    pub key: String,
}

impl Item {
    pub fn children(&self) -> &[Item] {
        self.body.as_ref().map_or(&[], |(items, _)| items)
    }
}

/// Every item, also those inside inline modules.
pub fn flatten(items: &[Item]) -> Vec<&Item> {
    items.iter().flat_map(|item| std::iter::once(item).chain(flatten(item.children()))).collect()
}

pub fn parse(source: &str) -> Option<File> {
    let file = source.parse::<TokenStream>().ok().map(|stream| {
        let tokens: Vec<TokenTree> = stream.into_iter().collect();
        let mut switches = Vec::new();
        find_switches(&tokens, None, 0, &mut switches);
        File { items: items(&tokens, 0), switches }
    });
    // The lexer keeps every source that it has seen until it is told otherwise.
    proc_macro2::extra::invalidate_current_thread_spans();
    file
}

fn inside(group: &Group) -> Vec<TokenTree> {
    group.stream().into_iter().collect()
}

fn is_punct(token: Option<&TokenTree>, wanted: char) -> bool {
    matches!(token, Some(TokenTree::Punct(punct)) if punct.as_char() == wanted)
}

fn items(mut tokens: &[TokenTree], depth: usize) -> Vec<Item> {
    let mut found = Vec::new();
    while !tokens.is_empty() {
        if let [hash, bang, TokenTree::Group(_), rest @ ..] = tokens
            && is_punct(Some(hash), '#')
            && is_punct(Some(bang), '!')
        {
            tokens = rest;
            continue;
        }
        let (own, rest) = tokens.split_at(item_length(tokens));
        found.extend(item(own, depth));
        tokens = rest;
    }
    found
}

/// An item ends with `;`, or with braces that are neither part of a value nor followed by `;`.
fn item_length(tokens: &[TokenTree]) -> usize {
    let (mut is_value, mut is_block) = (false, false);
    let last = tokens.iter().enumerate().position(|(at, token)| match token {
        TokenTree::Ident(word) => {
            is_block |= !is_value && ["fn", "impl", "trait", "struct", "enum"].iter().any(|keyword| word == keyword);
            false
        }
        TokenTree::Punct(punct) => {
            is_value |= punct.as_char() == '=' && !is_block;
            punct.as_char() == ';'
        }
        TokenTree::Group(group) => {
            group.delimiter() == Delimiter::Brace && !is_value && !is_punct(tokens.get(at + 1), ';')
        }
        TokenTree::Literal(_) => false,
    });
    last.map_or(tokens.len(), |last| last + 1)
}

fn item(tokens: &[TokenTree], depth: usize) -> Option<Item> {
    let (mut attributes, mut rest) = (Vec::new(), tokens);
    while let [hash, TokenTree::Group(group), after @ ..] = rest
        && is_punct(Some(hash), '#')
    {
        attributes.push(key(&inside(group), depth).replace(' ', ""));
        rest = after;
    }
    let words: Vec<String> =
        rest.iter().filter(|token| matches!(token, TokenTree::Ident(_))).take(8).map(TokenTree::to_string).collect();
    let mut declaration = words.iter().skip_while(|word| among(word, "pub async unsafe extern"));
    let (keyword, name) =
        (declaration.next().map_or("", String::as_str), declaration.next().cloned().unwrap_or_default());
    let marks_test = |attribute: &String| {
        let path = attribute.split('(').next().unwrap_or_default();
        among(path.rsplit(':').next().unwrap_or_default(), "test rstest test_case quickcheck wasm_bindgen_test")
    };
    let kind = match keyword {
        "fn" if attributes.iter().any(marks_test) => Kind::Test,
        "mod" => Kind::Module,
        "use" => Kind::Use,
        _ => Kind::Other,
    };
    let body = match rest.last() {
        Some(TokenTree::Group(group)) if kind == Kind::Module && depth < DEEPEST => {
            Some((items(&inside(group), depth + 1), group.span_close().byte_range().start))
        }
        _ => None,
    };
    let needs_test = |attribute: &String| {
        attribute == "cfg(test)"
            || attribute.starts_with("cfg(all(test,")
            || attribute.starts_with("cfg(all(") && attribute.ends_with(",test))")
    };
    let for_tests = kind == Kind::Test || attributes.iter().any(needs_test);
    let range = tokens.first()?.span().byte_range().start..tokens.last()?.span().byte_range().end;
    Some(Item { kind, name, range, key: key(tokens, depth), for_tests, body })
}

fn key(tokens: &[TokenTree], depth: usize) -> String {
    // rustfmt adds and removes trailing commas.
    let tokens = tokens.split_last().filter(|(last, _)| is_punct(Some(last), ',')).map_or(tokens, |(_, rest)| rest);
    let parts = tokens.iter().map(|token| match token {
        TokenTree::Group(group) if depth < DEEPEST => format!("({})", key(&inside(group), depth + 1)),
        TokenTree::Group(group) => group.span().source_text().unwrap_or_default(),
        other => other.to_string(),
    });
    parts.collect::<Vec<_>>().join(" ")
}

/// `condition` is the key of the `cfg` that these tokens are inside of.
fn find_switches(tokens: &[TokenTree], condition: Option<&str>, depth: usize, found: &mut Vec<Switch>) {
    for (at, token) in tokens.iter().enumerate() {
        match (token, condition) {
            (TokenTree::Ident(word), Some(condition)) if word == "test" || word == "r#test" => {
                found.push(Switch { range: word.span().byte_range(), key: condition.to_owned() });
            }
            (TokenTree::Group(group), _) if depth < DEEPEST => {
                let inner = inside(group);
                let is_cfg = |token: Option<&TokenTree>| matches!(token, Some(TokenTree::Ident(word)) if word == "cfg" || word == "cfg_attr");
                let before = |steps: usize| tokens.get(at.wrapping_sub(steps));
                let opens = group.delimiter() == Delimiter::Bracket && is_cfg(inner.first())
                    || is_punct(before(1), '!') && is_cfg(before(2));
                let own = opens.then(|| {
                    let following =
                        tokens.iter().skip(at + 1).take(3).take_while(|token| !matches!(token, TokenTree::Group(_)));
                    key(&inner, depth) + &following.map(TokenTree::to_string).collect::<String>()
                });
                find_switches(&inner, own.as_deref().or(condition), depth + 1, found);
            }
            _ => {}
        }
    }
}
