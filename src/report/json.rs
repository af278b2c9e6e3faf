//! JSON laid out as Prettier lays it out, since people commit these files.

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

const WIDTH: usize = 80;

pub fn json(value: &Value) -> String {
    let mut text = String::new();
    write(&mut text, value, 0, 0);
    text + "\n"
}

/// `taken` is how much of the line the indent, the key and a comma take.
fn write(text: &mut String, value: &Value, depth: usize, taken: usize) {
    let (brackets, items): (_, Vec<(String, &Value)>) = match value {
        Value::Object(fields) if !fields.is_empty() => (
            ['{', '}'],
            fields.iter().map(|(key, value)| (format!("{}: ", Value::from(key.as_str())), value)).collect(),
        ),
        Value::Array(items) if !items.is_empty() => {
            if items.iter().all(|item| !item.is_object() && !item.is_array()) {
                let line = format!("[{}]", items.iter().map(Value::to_string).collect::<Vec<_>>().join(", "));
                if taken + line.width() <= WIDTH {
                    return text.push_str(&line);
                }
            }
            (['[', ']'], items.iter().map(|item| (String::new(), item)).collect())
        }
        _ => return text.push_str(&value.to_string()),
    };
    let indent = "  ".repeat(depth);
    text.push(brackets[0]);
    for (index, (key, item)) in items.iter().enumerate() {
        let comma = if index + 1 < items.len() { "," } else { "" };
        text.extend(["\n  ", &indent, key]);
        write(text, item, depth + 1, indent.len() + 2 + key.width() + comma.len());
        text.push_str(comma);
    }
    text.extend(["\n", &indent]);
    text.push(brackets[1]);
}
