//! Listing and searching the files that git doesn't ignore.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use regex::Regex;

use super::paths::{is_git, load};
use super::{Arguments, Page, Tool, Toolbox};
use crate::text::clip;

const FOLDER: (&str, &str, &str) = ("path", "string", "Only in this folder or file");
const GLOB: (&str, &str, &str) = ("glob", "string", "Only files that match, such as *.rs");
/// How many files are searched side by side before the page is looked at.
const BATCH: usize = 256;
const NARROW: &str = "[there is more; narrow it down with `path` or `glob`]";

pub const LIST: Tool = Tool {
    name: "list_files",
    purpose: "Lists the files that git doesn't ignore, in subfolders too.",
    parameters: &[FOLDER, GLOB],
    required: 0,
    perform: list,
};

pub const SEARCH: Tool = Tool {
    name: "search",
    purpose: "Finds lines in the files that git doesn't ignore, as path:line:text.",
    parameters: &[("pattern", "string", "A regular expression; (?i) ignores case"), FOLDER, GLOB],
    required: 1,
    perform: search,
};

fn list(toolbox: &Toolbox, arguments: &Arguments) -> Result<String> {
    let mut found: Vec<PathBuf> = walk(toolbox, arguments)?.collect();
    // Where not all fit, those nearest the top say most about the project.
    found.sort_by_cached_key(|path| path.components().count());
    let mut page = Page::default();
    let all_fit = found.iter().all(|path| page.add(&toolbox.relative(path).to_string_lossy()));
    Ok(match found.len() {
        0 => "No files.".into(),
        _ if all_fit => page.0,
        _ => page.0 + NARROW,
    })
}

fn search(toolbox: &Toolbox, arguments: &Arguments) -> Result<String> {
    let pattern = Regex::new(arguments.text("pattern")?).context("`pattern` is not a regular expression")?;
    let root = &toolbox.root;
    let secrets = &toolbox.turn.host.secrets;
    // Each thread gets its own pattern, whose cache is then not fought over.
    let matches = |pattern: &mut Regex, path: &PathBuf| {
        let bytes = if path.is_symlink() { Vec::new() } else { load(path).unwrap_or_default() };
        let text = secrets.redact(&String::from_utf8_lossy(&bytes));
        let name = path.strip_prefix(root).unwrap_or(path);
        let mut found = (1..).zip(text.lines()).filter(|(_, line)| pattern.is_match(line));
        let mut page = Page::default();
        let all_fit = found.all(|(number, line)| page.add(&format!("{}:{number}:{}", name.display(), clip(line, 300))));
        (page, all_fit)
    };
    let mut files = walk(toolbox, arguments)?.peekable();
    let mut page = Page::default();
    while files.peek().is_some() {
        let batch: Vec<PathBuf> = files.by_ref().take(BATCH).collect();
        let found: Vec<(Page, bool)> = batch.par_iter().map_with(pattern.clone(), matches).collect();
        if !found.iter().all(|(lines, all_fit)| lines.0.lines().all(|line| page.add(line)) && *all_fit) {
            return Ok(page.0 + NARROW);
        }
    }
    Ok(if page.0.is_empty() { "No matches.".into() } else { page.0 })
}

/// Links are listed, never followed.
fn walk(toolbox: &Toolbox, arguments: &Arguments) -> Result<impl Iterator<Item = PathBuf>> {
    let folder = arguments.optional("path").unwrap_or(".");
    let start = toolbox.resolve(folder)?;
    ensure!(start.exists(), "{folder} does not exist");
    let glob = arguments.optional("glob").filter(|glob| !glob.is_empty());
    let glob = glob.map(|glob| globset::Glob::new(&format!("**/{}", glob.trim_start_matches("./")))).transpose()?;
    let glob = glob.map(|glob| glob.compile_matcher());
    let entries = ignore::WalkBuilder::new(start)
        .hidden(false)
        .require_git(toolbox.root.ancestors().any(|folder| folder.join(".git").exists()))
        .filter_entry(|entry| !is_git(entry.file_name()))
        .sort_by_file_name(Ord::cmp)
        .build();
    Ok(entries
        .take_while(|_| toolbox.turn.host.stop.reason().is_none() && Instant::now() < toolbox.ends)
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
        .map(ignore::DirEntry::into_path)
        .filter(move |path| glob.as_ref().is_none_or(|glob| glob.is_match(toolbox.relative(path)))))
}
