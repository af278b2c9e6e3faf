//! The kinds of value in the config. Each is checked while it is read, so that an error can name its line.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{self, Deserialize, Deserializer, Visitor};

/// Reads a scalar as it was written and passes it through `check`.
pub fn checked_text<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expecting: &'static str,
    check: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    struct Checked<F>(&'static str, F);
    impl<T, F: FnOnce(&str) -> Result<T, String>> Visitor<'_> for Checked<F> {
        type Value = T;
        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str(self.0)
        }
        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            (self.1)(text).map_err(E::custom)
        }
    }
    deserializer.deserialize_str(Checked(expecting, check))
}

/// Declares a type for a scalar, with its schema. `$read` gives its value, or `None` to refuse the text.
macro_rules! scalar {
    ($name:ident($inner:ty), $expecting:literal, $schema:tt, $read:expr) => {
        pub struct $name(pub $inner);

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let read: fn(&str) -> Option<$inner> = $read;
                super::values::checked_text(deserializer, $expecting, |text| match read(text) {
                    Some(value) => Ok($name(value)),
                    None if text.trim().is_empty() => Err(format!("is empty. Give {}", $expecting)),
                    None if text.contains('\u{a0}') => Err("holds a no-break space. Type a plain space".to_owned()),
                    None => Err(format!("`{}` is not {}", crate::text::clip(text, 60), $expecting)),
                })
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }
            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(super) use scalar;

scalar!(Command(String), "a shell command", { "type": "string", "minLength": 1 }, |text| {
    let has_code = text.lines().map(str::trim).any(|line| !line.is_empty() && !line.starts_with('#'));
    let is_null = text == "null" || text == "~";
    (has_code && !is_null && !has_no_break_space(text)).then(|| text.trim().to_owned())
});
scalar!(Count(u32), "a whole number of 0 or more", { "type": "integer", "minimum": 0 }, |text| parse_whole_number(text));
scalar!(Tokens(u64), "a whole number of 0 or more", { "type": "integer", "minimum": 0 }, |text| parse_whole_number(text));
scalar!(Positive(u32), "a whole number of 1 or more", { "type": "integer", "minimum": 1 }, |text| {
    parse_whole_number(text).filter(|number| *number > 0)
});
scalar!(Amount(f64), "a number from 0 to 1000000, such as 2.5", { "type": "number", "minimum": 0 }, parse_amount);
scalar!(Glob(String), "a glob within the project, such as tests/**", { "type": "string" }, |text| {
    super::Globs::validate(text).ok().map(|()| text.to_owned())
});
scalar!(CheckName(String), "a check's name (no backtick, pipe or backslash)", { "type": "string" }, |text| {
    super::Check::is_valid_name(text).then(|| text.to_owned())
});

/// The name of an environment variable.
#[derive(JsonSchema)]
pub struct Variable(pub String);

impl<'de> Deserialize<'de> for Variable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The value is not echoed: it may be the secret itself, pasted by mistake.
        checked_text(deserializer, "the name of an environment variable", |text| {
            if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                Ok(Variable(text.to_owned()))
            } else {
                Err("give the name of an environment variable, without `$`, not its value".to_owned())
            }
        })
    }
}

/// Whether there is a no-break space outside quotes. It looks like a space, but the shell reads the two words as one.
pub fn has_no_break_space(command: &str) -> bool {
    command.split(['"', '\'']).step_by(2).any(|unquoted| unquoted.contains('\u{a0}'))
}

/// Reads a whole number, which may also be written as `2_000_000`, `2e6` or `50.0`.
pub fn parse_whole_number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let number: f64 = text.trim().replace('_', "").parse().ok()?;
    if !(0.0..=1e15).contains(&number) || number.fract() != 0.0 {
        return None;
    }
    T::try_from(number as u64).ok()
}

/// Reads a number from 0 to a million, such as a number of hours or dollars.
pub fn parse_amount(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number| (0.0..=1e6).contains(number))
}

/// A map that keeps the order in which it was written.
pub struct Entries<K, V>(pub Vec<(K, V)>);

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Deserialize<'de> for Entries<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::new()))
    }
}

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Visitor<'de> for Entries<K, V> {
    type Value = Self;
    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map of `name: value` lines")
    }
    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

impl<K, V: JsonSchema> JsonSchema for Entries<K, V> {
    fn schema_name() -> Cow<'static, str> {
        BTreeMap::<String, V>::schema_name()
    }
    fn inline_schema() -> bool {
        true
    }
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        BTreeMap::<String, V>::json_schema(generator)
    }
}

/// A value that is written as text or as a map. With an untagged enum, errors would lose the line and the key.
pub enum Either<S, M> {
    Short(S),
    Map(M),
}

/// A list, which may also be written as just its only item.
pub struct List<T>(pub Vec<T>);

struct VisitorFor<T>(PhantomData<T>);

impl<'de, S: Deserialize<'de>, M: Deserialize<'de>> Visitor<'de> for VisitorFor<Either<S, M>> {
    type Value = Either<S, M>;
    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text or a map of keys")
    }
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        S::deserialize(StrDeserializer::new(text)).map(Either::Short)
    }
    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        self.visit_str("")
    }
    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        M::deserialize(MapAccessDeserializer::new(map)).map(Either::Map)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for VisitorFor<List<T>> {
    type Value = List<T>;
    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list, or one item")
    }
    fn visit_str<E: de::Error>(self, text: &str) -> Result<List<T>, E> {
        T::deserialize(StrDeserializer::new(text)).map(|item| List(vec![item]))
    }
    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<List<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(|item| List(vec![item]))
    }
    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<List<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(List)
    }
}

impl<'de, S: Deserialize<'de>, M: Deserialize<'de>> Deserialize<'de> for Either<S, M> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(VisitorFor::<Self>(PhantomData))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(VisitorFor::<Self>(PhantomData))
    }
}

impl<S: JsonSchema, M: JsonSchema> JsonSchema for Either<S, M> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}Or{}", S::schema_name(), M::schema_name()).into()
    }
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<S>(), generator.subschema_for::<M>()] })
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("{}List", T::schema_name()).into()
    }
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<T>(), generator.subschema_for::<Vec<T>>()] })
    }
}

/// The items of a list that may have been left out.
pub fn items<T>(list: Option<List<T>>) -> impl Iterator<Item = T> {
    list.into_iter().flat_map(|list| list.0)
}
