//! The tools that the model may call, and the rules that hold for all of them.

mod files;
mod paths;
mod search;
mod shell;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::history::{Call, Outcome};
use crate::agent::Turn;
use crate::text::one_line;

/// Bytes of output from one call.
const LONGEST_OUTPUT: usize = 30_000;

pub struct Tool {
    pub name: &'static str,
    pub purpose: &'static str,
    /// Name, JSON type and meaning. The first `required` must be given.
    parameters: &'static [(&'static str, &'static str, &'static str)],
    required: usize,
    perform: fn(&Toolbox, &Arguments) -> Result<String>,
}

/// Every turn is offered them all, as the list opens the cached prefix.
pub static TOOLS: [Tool; 6] = [files::READ, search::LIST, search::SEARCH, files::WRITE, files::EDIT, shell::RUN];
/// So many of the tools, from the first, change nothing.
const READING: usize = 3;

fn allowed(read_only: bool) -> &'static [Tool] {
    if read_only { &TOOLS[..READING] } else { &TOOLS }
}

impl Tool {
    pub fn schema(&self) -> Value {
        let describe = |(name, kind, meaning): &(&str, &str, &str)| {
            (name.to_string(), json!({"type": kind, "description": meaning}))
        };
        let properties: Map<String, Value> = self.parameters.iter().map(describe).collect();
        let required: Vec<&str> = self.parameters.iter().take(self.required).map(|(name, ..)| *name).collect();
        json!({"type": "object", "properties": properties, "required": required})
    }
}

struct Arguments(Map<String, Value>);

impl Arguments {
    fn text(&self, name: &str) -> Result<&str> {
        self.optional(name).with_context(|| format!("the argument `{name}` is missing or not a string"))
    }

    fn optional(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    /// Small models quote their numbers.
    fn number(&self, name: &str) -> Option<usize> {
        let value = self.0.get(name)?;
        value.as_u64().or_else(|| value.as_str()?.parse().ok())?.try_into().ok().filter(|number| *number > 0)
    }
}

pub struct Toolbox<'a> {
    turn: &'a Turn<'a>,
    /// The turn's folder, free of links.
    root: PathBuf,
    ends: Instant,
}

impl<'a> Toolbox<'a> {
    pub fn new(turn: &'a Turn, ends: Instant) -> Result<Self> {
        let root = turn.dir.canonicalize().with_context(|| format!("cannot open {}", turn.dir.display()))?;
        Ok(Toolbox { turn, root, ends })
    }

    pub fn perform(&self, call: &Call) -> Outcome {
        let (text, is_error) = match self.try_to_perform(call) {
            Ok(text) => (text, false),
            Err(error) => (format!("Error: {error:#}"), true),
        };
        Outcome { text: bounded(self.redact(&text)), is_error }
    }

    fn try_to_perform(&self, call: &Call) -> Result<String> {
        let allowed = allowed(self.turn.role.is_read_only());
        let names = || allowed.iter().map(|tool| tool.name).collect::<Vec<_>>().join(", ");
        let Some(tool) = allowed.iter().find(|tool| tool.name == call.name) else {
            ensure!(
                TOOLS.iter().all(|tool| tool.name != call.name),
                "PLAN_MODE_READ_ONLY: this turn can't write files or run commands. Its tools are {}",
                names()
            );
            bail!("there is no tool `{}`. The tools are {}", call.name, names());
        };
        let arguments = Arguments(call.parse().context("the arguments are not a valid JSON object")?);
        let subject = tool.parameters.first().and_then(|(name, ..)| arguments.optional(name)).unwrap_or("");
        self.turn.watch.activity(&one_line(&self.redact(&format!("{} {subject}", tool.name)), 80));
        (tool.perform)(self, &arguments)
    }

    /// Whatever cuts text does this first, as half of a secret would not be recognised.
    fn redact(&self, text: &str) -> String {
        self.turn.host.secrets.redact(text)
    }
}

/// The start and the end, where a build's first error and a test run's summary are.
fn bounded(text: String) -> String {
    if text.len() <= LONGEST_OUTPUT {
        return text;
    }
    let (head, rest) = text.split_at(text.floor_char_boundary(LONGEST_OUTPUT / 2));
    let (cut, tail) = rest.split_at(rest.ceil_char_boundary(rest.len() - LONGEST_OUTPUT / 2));
    format!("{head}\n[… {} bytes cut …]\n{tail}", cut.len())
}

/// Lines of output, up to what one call may return.
#[derive(Default)]
struct Page(String);

impl Page {
    /// False when the line doesn't fit. Room is left for saying how to get the rest.
    fn add(&mut self, line: &str) -> bool {
        let fits = self.0.len() + line.len() < LONGEST_OUTPUT - 200;
        if fits {
            self.0.extend([line, "\n"]);
        }
        fits
    }
}
