//! Reading, writing and editing one file.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::paths::load;
use super::{Arguments, Page, Tool, Toolbox};
use crate::text::{clip, count, list, write_atomically};

const PATH: (&str, &str, &str) = ("path", "string", "Relative to the repository's root");
const LONGEST_LINE: usize = 2000;

pub const READ: Tool = Tool {
    name: "read_file",
    purpose: "Reads a text file, a page at a time. Each line starts with its number and a tab.",
    parameters: &[PATH, ("offset", "integer", "The first line, from 1"), ("limit", "integer", "How many lines")],
    required: 1,
    perform: read,
};

pub const WRITE: Tool = Tool {
    name: "write_file",
    purpose: "Creates a file and its folders, or replaces all of a file.",
    parameters: &[PATH, ("content", "string", "The whole file")],
    required: 2,
    perform: write,
};

pub const EDIT: Tool = Tool {
    name: "edit_file",
    purpose: "Replaces one piece of a file.",
    parameters: &[
        PATH,
        ("old", "string", "The exact text to replace, without line numbers. It must occur once"),
        ("new", "string", "What to put in its place"),
    ],
    required: 3,
    perform: edit,
};

fn read(toolbox: &Toolbox, arguments: &Arguments) -> Result<String> {
    let path = arguments.text("path")?;
    let bytes = load(&toolbox.resolve(path)?).with_context(|| format!("cannot read {path}"))?;
    let text = toolbox.redact(&String::from_utf8_lossy(&bytes));
    let first = arguments.number("offset").unwrap_or(1);
    let total = text.lines().count();
    if first > total {
        return Ok(format!("[{path} has {}]", count(total, "line")));
    }
    let mut page = Page::default();
    let wanted = (1..).zip(text.lines()).skip(first - 1).take(arguments.number("limit").unwrap_or(usize::MAX));
    let shown = wanted.take_while(|(number, line)| page.add(&format!("{number}\t{}", clip(line, LONGEST_LINE))));
    let next = first + shown.count();
    if next <= total {
        page.0 += &format!("[{total} lines in all; go on with offset {next}]");
    }
    Ok(page.0)
}

fn write(toolbox: &Toolbox, arguments: &Arguments) -> Result<String> {
    let path = arguments.text("path")?;
    let content = arguments.text("content")?;
    let real = toolbox.resolve(path)?;
    ensure!(real.is_file() || !real.exists(), "{path} is not a file");
    if content.contains("[redacted ") {
        let present = String::from_utf8_lossy(&load(&real).unwrap_or_default()).into_owned();
        ensure!(toolbox.redact(&present) == present, "that would overwrite a redacted secret; use edit_file around it");
    }
    save(toolbox, &real, content)?;
    Ok(format!("Wrote {} to {path}.", count(content.lines().count(), "line")))
}

fn edit(toolbox: &Toolbox, arguments: &Arguments) -> Result<String> {
    let path = arguments.text("path")?;
    let old = arguments.text("old")?;
    let new = arguments.text("new")?;
    ensure!(!old.is_empty(), "`old` is empty; write_file creates a file");
    let real = toolbox.resolve(path)?;
    let bytes = load(&real).with_context(|| format!("cannot edit {path}"))?;
    let text = String::from_utf8(bytes).with_context(|| format!("{path} is not UTF-8; edit it with a command"))?;

    // read_file doesn't show carriage returns, so the model can't know of them.
    let with_returns = |piece: &str| piece.replace("\r\n", "\n").replace('\n', "\r\n");
    let (old, new) = match text.contains("\r\n") && text.contains(&with_returns(old)) {
        true => (with_returns(old), with_returns(new)),
        false => (old.to_owned(), new.to_owned()),
    };
    let line_of = |at: usize| text.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1;
    let places: Vec<usize> = text.match_indices(&old).map(|(at, _)| at).collect();
    match places[..] {
        [] => bail!("`old` does not occur in {path}. {}", nearest(&toolbox.redact(&text), &old)),
        [at] => {
            save(toolbox, &real, &text.replacen(&old, &new, 1))?;
            Ok(format!("Edited {path} at line {}.", line_of(at)))
        }
        _ => {
            let lines: Vec<String> = places.iter().take(10).map(|at| line_of(*at).to_string()).collect();
            bail!("`old` occurs {} times in {path} (lines {}). Include more around it", places.len(), list(&lines, 10))
        }
    }
}

/// The passage that `old` was most likely meant to be, found by its longest line.
fn nearest(text: &str, old: &str) -> String {
    let anchor = old.lines().map(str::trim).enumerate().max_by_key(|(_, line)| line.len());
    let (above, anchor) = anchor.map_or((0, String::new()), |(above, line)| (above, clip(line, 200)));
    let likeness = |line: &str| strsim::sorensen_dice(&clip(line.trim(), 200), &anchor);
    let scored = text.lines().take(20_000).map(likeness).enumerate().filter(|(_, score)| *score > 0.5);
    let Some((index, _)) = scored.min_by(|(_, one), (_, other)| other.total_cmp(one)) else {
        return "Nothing there is like it: read the file again".into();
    };
    let passage = (1..).zip(text.lines()).skip(index.saturating_sub(above)).take(old.lines().count().min(40) + 1);
    let shown: Vec<String> = passage.map(|(number, line)| format!("{number}\t{}", clip(line, LONGEST_LINE))).collect();
    format!("Spaces must match too. The nearest passage is:\n{}", shown.join("\n"))
}

fn save(toolbox: &Toolbox, real: &Path, content: &str) -> Result<()> {
    let path = toolbox.relative(real);
    ensure!(
        toolbox.turn.watch.can_undo(path),
        "{} is in no snapshot (git ignores it), so a change could not be undone. Leave it as it is",
        path.display()
    );
    write_atomically(real, content.as_bytes())
}
