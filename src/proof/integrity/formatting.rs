//! Tells a change of layout from a change of meaning, in JavaScript and JSON.

use super::change::{Change, among, extension, name, without_spaces};
use super::layout::JAVASCRIPT;

/// A line break after one of these ends the statement.
const RESTRICTED: &str = "return throw break continue yield async";
/// Stands for the `)` that closes the head of an `if` or a loop, after which a `;` is the whole body.
const HEAD_END: &str = ")head";

/// Brackets that call nothing. A formatter adds them for clarity, as in `(a && b) || c`.
const GROUP_START: &str = "(group";
const GROUP_END: &str = ")group";

/// A formatter that checks the whole tree checks settings and scripts too, and would refuse the original ones.
pub fn is_reformatted(change: &Change) -> bool {
    let path = change.path;
    let is_free_form = among(extension(path), JAVASCRIPT) || extension(path) == "json" || name(path) == ".prettierrc";
    is_free_form && !change.is_new && !change.is_gone() && meaning(change.before()) == meaning(change.after())
}

/// The tokens, less those that a formatter adds or drops.
fn meaning(source: &str) -> Vec<String> {
    let tokens = tokens(source);
    let at = |index: Option<usize>| index.and_then(|index| tokens.get(index)).map_or("", String::as_str);
    let kept = tokens.iter().enumerate().filter_map(|(index, token)| {
        let (before, after) = (|n| at(index.checked_sub(n)), |n| at(Some(index + n)));
        let is_optional = match token.as_str() {
            ";" => {
                let is_body = before(1) == HEAD_END || before(1) == "else";
                !is_body && !after(1).starts_with(['(', '[', '`', '+', '-', '*', '/', '.', ')', ';'])
            }
            GROUP_START | GROUP_END => true,
            "," => after(1) == GROUP_END || among(after(1), ") ] }") && !among(before(1), ", ["),
            // Around an arrow function's only parameter.
            "(" => after(2) == ")" && after(3) == "=>",
            ")" => before(2) == "(" && after(1) == "=>",
            _ => false,
        };
        let is_key = among(before(1), "{ ,") && after(1) == ":";
        (!is_optional).then(|| token.strip_prefix('"').filter(|_| is_key).unwrap_or(token).to_owned())
    });
    kept.collect()
}

/// A string is its content after a `"`, whichever quotes it had. The comments come last, as one.
fn tokens(source: &str) -> Vec<String> {
    let (mut tokens, mut ends, mut rest) = (Vec::<String>::new(), Vec::new(), source);
    let mut comments = Vec::new();
    let is_word = |c: char| c.is_alphanumeric() || "_$".contains(c);
    while let Some(first) = rest.chars().next() {
        let last = tokens.last().map_or("", String::as_str);
        let follows_value = last.starts_with(['"', '`'])
            || among(last, ") ]")
            || last == GROUP_END
            || last.starts_with(is_word) && !among(last, "return typeof case else");
        let length = match first {
            _ if rest.starts_with("//") => rest.find('\n'),
            _ if rest.starts_with("/*") => rest.find("*/").map(|end| end + 2),
            '"' | '\'' | '`' => closed(rest, first),
            '/' if !follows_value => closed(rest, first),
            _ if is_word(first) => rest.find(|c| !is_word(c)),
            _ if ["=>", "++", "--"].iter().any(|pair| rest.starts_with(pair)) => Some(2),
            _ => Some(first.len_utf8()),
        };
        let (text, after) = length.and_then(|length| rest.split_at_checked(length)).unwrap_or((rest, ""));
        rest = after;
        let token = match first {
            '\n' | ';' if among(last, RESTRICTED) => ";end".into(),
            _ if first.is_whitespace() => continue,
            '"' | '\'' => {
                let content = text.get(1..).unwrap_or_default();
                format!(
                    "\"{}",
                    content.strip_suffix(first).unwrap_or(content).replace("\\'", "'").replace("\\\"", "\"")
                )
            }
            '(' => {
                let (start, end) = match among(last, "if for while") {
                    true => ("(", HEAD_END),
                    false if follows_value => ("(", ")"),
                    false => (GROUP_START, GROUP_END),
                };
                ends.push(end);
                start.into()
            }
            ')' => ends.pop().unwrap_or(")").into(),
            _ if text.starts_with("//") || text.starts_with("/*") => {
                comments.push(without_spaces(text));
                continue;
            }
            _ => text.into(),
        };
        tokens.push(token);
    }
    tokens.push(format!("#{}", comments.concat()));
    tokens
}

/// The length of the literal that `text` starts with.
fn closed(text: &str, delimiter: char) -> Option<usize> {
    let mut escaped = false;
    let ends = |(_, c): &(usize, char)| {
        let is_end = *c == delimiter && !escaped;
        escaped = *c == '\\' && !escaped;
        is_end
    };
    text.char_indices().skip(1).find(ends).map(|(at, _)| at + 1)
}

#[cfg(test)]
mod tests {
    use super::meaning;

    #[test]
    fn only_layout_is_ignored() {
        let table = [
            ("if(a){b('x')}", "if (a) {\n  b(\"x\");\n}\n", true),
            ("f(x=>({'k':[1,2]})) //why", "f((x) => ({\n  k: [1, 2,],\n})); // why\n", true),
            ("x = a && b || c", "x = (a && b) || c;", true),
            ("fail()", "fail", false),
            ("if (bad)\n  fail()", "if (bad);\n  fail()", false),
            ("return ok()", "return\nok()", false),
            ("s.includes('a b')", "s.includes('ab')", false),
            ("/a + b/.test(s)", "/a+b/.test(s)", false),
            ("a();\n(b)()", "a()\n(b)()", false),
            ("// off\nfail()", "// off fail()", false),
            ("check('ok')", "check(ok)", false),
        ];
        for (before, after, is_same) in table {
            assert_eq!(meaning(before) == meaning(after), is_same, "{after}");
        }
    }
}
