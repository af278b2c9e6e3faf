//! Reads YAML with errors that name the file, the line and the likely key, and writes its scalars.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;

use anyhow::{Error, Result, anyhow, bail};
use serde::de::{self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};

/// A file with nothing but comments gives the default.
pub fn parse<T: DeserializeOwned + Default>(text: &str, path: &Path) -> Result<T> {
    refuse_swallowed_marks(text, path)?;
    let explain = |error| explain(&error, text, path);
    yaml_serde::from_str::<NoDuplicates>(text).map_err(explain)?;
    Ok(yaml_serde::from_str::<Option<T>>(text).map_err(explain)?.unwrap_or_default())
}

/// The known word that `word` most likely stands for.
pub fn likely<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = known.into_iter().map(|known| (strsim::jaro_winkler(&word, &known.to_lowercase()), known));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, known)| known)
}

/// `text` as a scalar on one line, quoted only where it must be, and then as prettier would.
pub fn scalar(text: &str) -> String {
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || text.starts_with("./") && c == '.')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " _-./=,".contains(c))
        && !text.ends_with(' ')
        && !["null", "true", "false", "yes", "no", "on", "off"].contains(&text.to_ascii_lowercase().as_str());
    let unprintable = |c: char| c.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(c);
    if plain {
        text.to_owned()
    } else if text.contains(['"', '\\']) && !text.contains(unprintable) {
        format!("'{}'", text.replace('\'', "''"))
    } else {
        let escape = |c: char| match c {
            '"' | '\\' => format!("\\{c}"),
            '\n' => "\\n".to_owned(),
            c if unprintable(c) => format!("\\u{:04x}", u32::from(c)),
            c => c.to_string(),
        };
        format!("\"{}\"", text.chars().map(escape).collect::<String>())
    }
}

/// YAML reads `command: ! grep x` as `grep x`, which proves the opposite.
fn refuse_swallowed_marks(text: &str, path: &Path) -> Result<()> {
    for (index, line) in text.lines().enumerate() {
        let mut in_quotes = false;
        let bare = line.split(" #").next().unwrap_or(line).char_indices().find(|&(at, c)| {
            in_quotes ^= c == '"' || c == '\'';
            let before = line.get(..at).unwrap_or_default();
            c == '!' && !in_quotes && before.ends_with(' ') && before.trim_end().ends_with(':')
        });
        if bare.is_some() && !line.trim_start().starts_with('#') {
            bail!(
                "{}:{}: YAML drops a `!` at the start of a value. Put the value in quotes",
                path.display(),
                index + 1
            );
        }
    }
    Ok(())
}

fn explain(error: &yaml_serde::Error, text: &str, path: &Path) -> Error {
    let line = error.location().map_or(1, |location| location.line());
    let mut message = error.to_string();
    if let Some(location) = error.location() {
        message = message.replacen(&format!(" at line {line} column {}", location.column()), "", 1);
    }
    let source = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    let remedy = if text.contains(":\u{a0}") {
        ". A no-break space follows a colon: type a plain space"
    } else if source.starts_with("```") {
        ". Remove the ``` lines around the YAML"
    } else if source.chars().take_while(|c| c.is_whitespace()).any(|c| c != ' ') {
        ". Indent with plain spaces, not tabs or no-break spaces"
    } else if ["while parsing", "while scanning", "not allowed"].iter().any(|sign| message.contains(sign)) {
        ". This is not valid YAML: check the indentation, and put a value with `: `, `*` or brackets in quotes"
    } else {
        ""
    };
    let message = with_suggestion(&message).unwrap_or(message);
    anyhow!("{}:{line}: {}{remedy}", path.display(), crate::text::one_line(&message, 600))
}

/// Rewords serde's "unknown field `x`, expected one of `a`, `b`".
fn with_suggestion(message: &str) -> Option<String> {
    let (place, rest, noun) = match message.split_once("unknown field `") {
        Some((place, rest)) => (place, rest, "key"),
        None => message.split_once("unknown variant `").map(|(place, rest)| (place, rest, "value"))?,
    };
    let (word, known) = rest.split_once("`, expected")?;
    let known: Vec<&str> = known.split('`').skip(1).step_by(2).collect();
    Some(match likely(word, known.iter().copied()) {
        Some(meant) => format!("{place}unknown {noun} `{word}`. Did you mean `{meant}`?"),
        None => format!("{place}unknown {noun} `{word}`. Use one of: {}", known.join(", ")),
    })
}

/// Any document in which no map repeats a key. serde's own check has no position, and skips plain maps.
struct NoDuplicates;

impl<'de> Deserialize<'de> for NoDuplicates {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NoDuplicates)
    }
}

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

struct NewKey<'a>(&'a mut HashSet<String>);

impl<'de> DeserializeSeed<'de> for NewKey<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        super::values::checked_text(deserializer, "a key", |key| match self.0.insert(key.to_owned()) {
            true => Ok(()),
            false => Err(format!("duplicate key `{key}`. Keep one, or merge the two")),
        })
    }
}
