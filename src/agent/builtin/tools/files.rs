//! The tools that read, write and edit one file.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::output::Page;
use super::tool::{Arguments, Parameter, Tool};
use super::toolbox::{Toolbox, read_text_file};
use crate::file_io::write_atomically;
use crate::text::{clip, count, list};

const PATH: Parameter = Parameter::string("path", "Relative to the repository's root");
const MAX_LINE_CHARS: usize = 2000;

pub const READ: Tool = Tool {
    name: "read_file",
    description: "Reads a text file, a page at a time. Each line starts with its number and a tab.",
    parameters: &[
        PATH,
        Parameter::integer("offset", "The first line, from 1"),
        Parameter::integer("limit", "How many lines"),
    ],
    required: 1,
    run: read,
};

pub const WRITE: Tool = Tool {
    name: "write_file",
    description: "Creates a file and its folders, or replaces all of a file.",
    parameters: &[PATH, Parameter::string("content", "The whole file")],
    required: 2,
    run: write,
};

pub const EDIT: Tool = Tool {
    name: "edit_file",
    description: "Replaces one piece of a file.",
    parameters: &[
        PATH,
        Parameter::string("old", "The exact text to replace, without line numbers. It must occur once"),
        Parameter::string("new", "What to put in its place"),
    ],
    required: 3,
    run: edit,
};

fn read(toolbox: &Toolbox, arguments: &Arguments) -> Result<String> {
    let path = arguments.text("path")?;
    let bytes = read_text_file(&toolbox.resolve(path)?).with_context(|| format!("cannot read {path}"))?;
    let text = toolbox.redact(&String::from_utf8_lossy(&bytes));
    let first = arguments.number("offset").unwrap_or(1);
    let total = text.lines().count();
    if first > total {
        return Ok(format!("[{path} has {}]", count(total, "line")));
    }
    let mut page = Page::default();
    let limit = arguments.number("limit").unwrap_or(usize::MAX);
    let mut next = first;
    for line in text.lines().skip(first - 1).take(limit) {
        if !page.add(&numbered(next, line)) {
            break;
        }
        next += 1;
    }
    if next <= total {
        page.text += &format!("[{total} lines in all; go on with offset {next}]");
    }
    Ok(page.text)
}

fn write(toolbox: &Toolbox, arguments: &Arguments) -> Result<String> {
    let path = arguments.text("path")?;
    let content = arguments.text("content")?;
    let real = toolbox.resolve(path)?;
    ensure!(real.is_file() || !real.exists(), "{path} is not a file");
    if content.contains("[redacted ") {
        let present = String::from_utf8_lossy(&read_text_file(&real).unwrap_or_default()).into_owned();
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
    let bytes = read_text_file(&real).with_context(|| format!("cannot edit {path}"))?;
    let text = String::from_utf8(bytes).with_context(|| format!("{path} is not UTF-8; edit it with a command"))?;

    // read_file doesn't show carriage returns, so the model can't know of them.
    let with_crlf = |piece: &str| piece.replace("\r\n", "\n").replace('\n', "\r\n");
    let (old, new) = if text.contains("\r\n") && text.contains(&with_crlf(old)) {
        (with_crlf(old), with_crlf(new))
    } else {
        (old.to_owned(), new.to_owned())
    };
    let line_of = |at: usize| text.bytes().take(at).filter(|byte| *byte == b'\n').count() + 1;
    let offsets: Vec<usize> = text.match_indices(&old).map(|(at, _)| at).collect();
    match offsets[..] {
        [] => bail!("`old` does not occur in {path}. {}", describe_closest_match(&toolbox.redact(&text), &old)),
        [at] => {
            save(toolbox, &real, &text.replacen(&old, &new, 1))?;
            Ok(format!("Edited {path} at line {}.", line_of(at)))
        }
        _ => {
            let lines: Vec<String> = offsets.iter().take(10).map(|at| line_of(*at).to_string()).collect();
            bail!("`old` occurs {} times in {path} (lines {}). Include more around it", offsets.len(), list(&lines, 10))
        }
    }
}

/// Shows the passage that `old` was most likely meant to be, found by its longest line.
fn describe_closest_match(text: &str, old: &str) -> String {
    let longest = old.lines().map(str::trim).enumerate().max_by_key(|(_, line)| line.len());
    let (lines_above, longest) = longest.unwrap_or_default();
    let longest = clip(longest, 200);
    let similarity = |line: &str| strsim::sorensen_dice(&clip(line.trim(), 200), &longest);
    let similar = text.lines().take(20_000).map(similarity).enumerate().filter(|(_, score)| *score > 0.5);
    // Of equally good matches, `min_by` picks the first.
    let Some((best, _)) = similar.min_by(|(_, one), (_, other)| other.total_cmp(one)) else {
        return "Nothing there is like it: read the file again".into();
    };
    let passage = (1..).zip(text.lines()).skip(best.saturating_sub(lines_above)).take(old.lines().count().min(40) + 1);
    let shown: Vec<String> = passage.map(|(number, line)| numbered(number, line)).collect();
    format!("Spaces must match too. The nearest passage is:\n{}", shown.join("\n"))
}

fn numbered(number: usize, line: &str) -> String {
    format!("{number}\t{}", clip(line, MAX_LINE_CHARS))
}

fn save(toolbox: &Toolbox, real: &Path, content: &str) -> Result<()> {
    let path = toolbox.relative(real);
    ensure!(
        toolbox.turn.observer.can_undo(path),
        "{} is in no snapshot (git ignores it), so a change could not be undone. Leave it as it is",
        path.display()
    );
    write_atomically(real, content.as_bytes())
}
