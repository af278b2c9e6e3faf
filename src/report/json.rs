//! Formats JSON as Prettier does, so that a project's formatter leaves the committed reports alone.

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

const LINE_WIDTH: usize = 80;

pub fn pretty_json(value: &Value) -> String {
    let mut text = String::new();
    write_value(&mut text, value, 0, 0);
    text + "\n"
}

/// An object's field or an array's item.
struct Member<'a> {
    /// `"key": ` for a field, and empty for an item.
    prefix: String,
    value: &'a Value,
}

/// `columns_taken` is how much of the line the indent, the key and a comma take.
fn write_value(text: &mut String, value: &Value, depth: usize, columns_taken: usize) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            let members: Vec<Member> = fields
                .iter()
                .map(|(key, value)| Member { prefix: format!("{}: ", Value::from(key.as_str())), value })
                .collect();
            text.push('{');
            write_members(text, &members, depth);
            text.push('}');
        }
        Value::Array(items) if !items.is_empty() => match on_one_line(items) {
            Some(line) if columns_taken + line.width() <= LINE_WIDTH => text.push_str(&line),
            _ => {
                let members: Vec<Member> = items.iter().map(|value| Member { prefix: String::new(), value }).collect();
                text.push('[');
                write_members(text, &members, depth);
                text.push(']');
            }
        },
        _ => text.push_str(&value.to_string()),
    }
}

/// `[1, 2, 3]`. Only an array of scalars can go on one line.
fn on_one_line(items: &[Value]) -> Option<String> {
    if items.iter().any(|item| item.is_object() || item.is_array()) {
        return None;
    }
    Some(format!("[{}]", items.iter().map(Value::to_string).collect::<Vec<_>>().join(", ")))
}

/// Writes each member on a line of its own, and indents the line for the closing bracket.
fn write_members(text: &mut String, members: &[Member], depth: usize) {
    let indent = "  ".repeat(depth);
    for (index, member) in members.iter().enumerate() {
        let comma = if index + 1 < members.len() { "," } else { "" };
        text.extend(["\n  ", &indent, &member.prefix]);
        write_value(text, member.value, depth + 1, indent.len() + 2 + member.prefix.width() + comma.len());
        text.push_str(comma);
    }
    text.extend(["\n", &indent]);
}
