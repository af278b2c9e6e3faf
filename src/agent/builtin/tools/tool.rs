//! Describes a tool to the model, and reads the arguments of a call to it.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::toolbox::Toolbox;

pub struct Tool {
    pub name: &'static str,
    pub description: &'static str,
    pub(super) parameters: &'static [Parameter],
    /// How many of the parameters, from the first, must be given.
    pub(super) required: usize,
    pub(super) run: fn(&Toolbox, &Arguments) -> Result<String>,
}

impl Tool {
    /// The JSON schema of the tool's arguments.
    pub fn schema(&self) -> Value {
        let mut properties = Map::new();
        for Parameter { name, json_type, description } in self.parameters {
            properties.insert(name.to_string(), json!({"type": json_type, "description": description}));
        }
        let required: Vec<&str> = self.parameters.iter().take(self.required).map(|parameter| parameter.name).collect();
        json!({"type": "object", "properties": properties, "required": required})
    }
}

pub struct Parameter {
    pub name: &'static str,
    json_type: &'static str,
    description: &'static str,
}

impl Parameter {
    pub const fn string(name: &'static str, description: &'static str) -> Parameter {
        Parameter { name, json_type: "string", description }
    }

    pub const fn integer(name: &'static str, description: &'static str) -> Parameter {
        Parameter { name, json_type: "integer", description }
    }
}

pub struct Arguments(pub Map<String, Value>);

impl Arguments {
    pub fn text(&self, name: &str) -> Result<&str> {
        self.optional(name).with_context(|| format!("the argument `{name}` is missing or not a string"))
    }

    pub fn optional(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    /// Reads a positive number. It may be a string, because small models quote their numbers.
    pub fn number(&self, name: &str) -> Option<usize> {
        let value = self.0.get(name)?;
        value.as_u64().or_else(|| value.as_str()?.parse().ok())?.try_into().ok().filter(|number| *number > 0)
    }
}
