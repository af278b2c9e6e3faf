//! The tools that list and search the files that git doesn't ignore.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use regex::Regex;

use super::output::Page;
use super::tool::{Arguments, Parameter, Tool};
use super::toolbox::{Toolbox, is_git, read_text_file};
use crate::text::clip;

const FOLDER: Parameter = Parameter::string("path", "Only in this folder or file");
const GLOB: Parameter = Parameter::string("glob", "Only files that match, such as *.rs");
/// How many files are searched in parallel before checking whether the page is full.
const BATCH: usize = 256;
const MORE_NOTE: &str = "[there is more; narrow it down with `path` or `glob`]";

pub const LIST: Tool = Tool {
    name: "list_files",
    description: "Lists the files that git doesn't ignore, in subfolders too.",
    parameters: &[FOLDER, GLOB],
    required: 0,
    run: list,
};

pub const SEARCH: Tool = Tool {
    name: "search",
    description: "Finds lines in the files that git doesn't ignore, as path:line:text.",
    parameters: &[Parameter::string("pattern", "A regular expression; (?i) ignores case"), FOLDER, GLOB],
    required: 1,
    run: search,
};

fn list(toolbox: &Toolbox, arguments: &Arguments) -> Result<String> {
    let mut found: Vec<PathBuf> = walk(toolbox, arguments)?.collect();
    // Where not all fit, those nearest the top say most about the project.
    found.sort_by_cached_key(|path| path.components().count());
    let mut page = Page::default();
    let all_fit = found.iter().all(|path| page.add(&toolbox.relative(path).to_string_lossy()));
    Ok(match found.len() {
        0 => "No files.".into(),
        _ if all_fit => page.text,
        _ => page.text + MORE_NOTE,
    })
}

fn search(toolbox: &Toolbox, arguments: &Arguments) -> Result<String> {
    let pattern = Regex::new(arguments.text("pattern")?).context("`pattern` is not a regular expression")?;
    let root = &toolbox.root;
    let secrets = &toolbox.turn.host.secrets;
    // Each thread gets its own pattern, whose cache is then not fought over.
    let search_file = |pattern: &mut Regex, path: &PathBuf| {
        let bytes = if path.is_symlink() { Vec::new() } else { read_text_file(path).unwrap_or_default() };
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
        let found: Vec<(Page, bool)> = batch.par_iter().map_with(pattern.clone(), search_file).collect();
        for (file_page, is_whole_file) in found {
            let all_fit = file_page.text.lines().all(|line| page.add(line));
            if !all_fit || !is_whole_file {
                return Ok(page.text + MORE_NOTE);
            }
        }
    }
    Ok(if page.text.is_empty() { "No matches.".into() } else { page.text })
}

/// The files that `path` and `glob` select. Links are listed, never followed.
fn walk(toolbox: &Toolbox, arguments: &Arguments) -> Result<impl Iterator<Item = PathBuf>> {
    let folder = arguments.optional("path").unwrap_or(".");
    let start = toolbox.resolve(folder)?;
    ensure!(start.exists(), "{folder} does not exist");
    let glob = match arguments.optional("glob") {
        None | Some("") => None,
        Some(glob) => Some(globset::Glob::new(&format!("**/{}", glob.trim_start_matches("./")))?.compile_matcher()),
    };
    let entries = ignore::WalkBuilder::new(start)
        .hidden(false)
        .require_git(toolbox.root.ancestors().any(|folder| folder.join(".git").exists()))
        .filter_entry(|entry| !is_git(entry.file_name()))
        .sort_by_file_name(Ord::cmp)
        .build();
    Ok(entries
        .take_while(|_| toolbox.turn.host.stop.reason().is_none() && Instant::now() < toolbox.deadline)
        .flatten()
        .filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()))
        .map(ignore::DirEntry::into_path)
        .filter(move |path| glob.as_ref().is_none_or(|glob| glob.is_match(toolbox.relative(path)))))
}
