//! Reads YAML with errors that name the file, the line and the likely key, and writes its scalars.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use anyhow::{Error, Result, anyhow, bail};
use serde::de::{self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};

use super::values::checked_text;
use crate::error::UserError;
use crate::text::one_line;

/// A file with nothing but comments gives the default.
pub fn parse<T: DeserializeOwned + Default>(text: &str, path: &Path) -> Result<T> {
    refuse_leading_bang(text, path)?;
    let explain = |error| explain(&error, text, path);
    yaml_serde::from_str::<NoDuplicates>(text).map_err(explain)?;
    Ok(yaml_serde::from_str::<Option<T>>(text).map_err(explain)?.unwrap_or_default())
}

/// The known word that `word` is most likely a misspelling of, if any is close enough.
pub fn closest_match<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = known.into_iter().map(|known| (strsim::jaro_winkler(&word, &known.to_lowercase()), known));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, known)| known)
}

/// Writes `text` as a YAML scalar on one line. It is quoted only if it must be, and then as Prettier would.
pub fn format_scalar(text: &str) -> String {
    if needs_no_quotes(text) {
        return text.to_owned();
    }
    if text.contains(['"', '\\']) && !text.contains(is_unprintable) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        c if is_unprintable(c) => format!("\\u{:04x}", u32::from(c)),
        c => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn needs_no_quotes(text: &str) -> bool {
    let starts_plainly = text.starts_with(|c: char| c.is_ascii_alphabetic()) || text.starts_with("./");
    let has_plain_characters = text.chars().all(|c| c.is_ascii_alphanumeric() || " _-./=,".contains(c));
    let is_keyword = ["null", "true", "false", "yes", "no", "on", "off"].contains(&text.to_ascii_lowercase().as_str());
    starts_plainly && has_plain_characters && !text.ends_with(' ') && !is_keyword
}

fn is_unprintable(c: char) -> bool {
    c.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c)
}

/// YAML reads `command: ! grep x` as `grep x`, which proves the opposite.
fn refuse_leading_bang(text: &str, path: &Path) -> Result<()> {
    if let Some(index) = text.lines().position(has_value_with_leading_bang) {
        let cause = format!("{}:{}: YAML drops a `!` at the start of a value", path.display(), index + 1);
        bail!(UserError::new(cause, "put the value in quotes"));
    }
    Ok(())
}

fn has_value_with_leading_bang(line: &str) -> bool {
    if line.trim_start().starts_with('#') {
        return false;
    }
    let before_comment = line.split(" #").next().unwrap_or(line);
    let mut is_in_quotes = false;
    for (at, c) in before_comment.char_indices() {
        let before = &line[..at];
        if c == '"' || c == '\'' {
            is_in_quotes = !is_in_quotes;
        } else if c == '!' && !is_in_quotes && before.ends_with(' ') && before.trim_end().ends_with(':') {
            return true;
        }
    }
    false
}

/// Rewords the parser's error as `FILE:LINE: message`, with a hint if the mistake is a common one.
fn explain(error: &yaml_serde::Error, text: &str, path: &Path) -> Error {
    let line_number = error.location().map_or(1, |location| location.line());
    let mut message = error.to_string();
    if let Some(location) = error.location() {
        message = message.replacen(&format!(" at line {line_number} column {}", location.column()), "", 1);
    }
    // The parser's errors have no kinds, so a syntax error can be told only by its words.
    let is_syntax_error = ["while parsing", "while scanning", "not allowed"].iter().any(|sign| message.contains(sign));
    let message = with_suggestion(&message).unwrap_or(message);
    let cause = format!("{}:{line_number}: {}", path.display(), one_line(&message, 600));

    let line = text.lines().nth(line_number.saturating_sub(1)).unwrap_or_default();
    let has_odd_indent = line.chars().take_while(|c| c.is_whitespace()).any(|c| c != ' ');
    if text.contains(":\u{a0}") {
        UserError::new(format!("{cause}. A no-break space follows a colon"), "type a plain space instead").into()
    } else if line.starts_with("```") {
        UserError::new(cause, "remove the ``` lines around the YAML").into()
    } else if has_odd_indent {
        UserError::new(cause, "indent with plain spaces, not tabs or no-break spaces").into()
    } else if is_syntax_error {
        let hint = "check the indentation, and put a value with `: `, `*` or brackets in quotes";
        UserError::new(format!("{cause}. This is not valid YAML"), hint).into()
    } else {
        anyhow!(cause)
    }
}

/// Rewords serde's "unknown field `x`, expected one of `a`, `b`".
fn with_suggestion(message: &str) -> Option<String> {
    let noun = if message.contains("unknown field `") { "key" } else { "value" };
    let (key_path, rest) = message.split_once("unknown field `").or_else(|| message.split_once("unknown variant `"))?;
    let (word, known) = rest.split_once("`, expected")?;
    let known: Vec<&str> = known.split('`').skip(1).step_by(2).collect();
    Some(match closest_match(word, known.iter().copied()) {
        Some(meant) => format!("{key_path}unknown {noun} `{word}`. Did you mean `{meant}`?"),
        None => format!("{key_path}unknown {noun} `{word}`. Use one of: {}", known.join(", ")),
    })
}

/// Any document in which no map repeats a key. serde's own check has no position, and skips plain maps.
struct NoDuplicates;

impl<'de> Deserialize<'de> for NoDuplicates {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NoDuplicates)
    }
}

/// Implements `Visitor` methods that accept any value.
macro_rules! accept {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for NoDuplicates {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value without a `!` tag")
    }

    accept!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128));
    accept!(visit_f64(f64), visit_str(&str), visit_unit(), visit_none());

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while map.next_key_seed(NewKey(&mut seen))?.is_some() {
            map.next_value::<Self>()?;
        }
        Ok(self)
    }
}

/// Reads a map's key, and refuses one that is in the set of its earlier keys.
struct NewKey<'a>(&'a mut HashSet<String>);

impl<'de> DeserializeSeed<'de> for NewKey<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        checked_text(deserializer, "a key", |key| {
            let is_new = self.0.insert(key.to_owned());
            if is_new { Ok(()) } else { Err(format!("duplicate key `{key}`. Keep one, or merge the two")) }
        })
    }
}
