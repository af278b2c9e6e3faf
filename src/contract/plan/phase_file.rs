//! Finds, reads and writes the file that holds one phase's steps and dependencies.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::checklist;
use super::master::Row;
use super::phase::Phase;
use crate::config::yaml;
use crate::contract::author::{self, StepAuthor};
use crate::contract::markdown::inline::{normalise, plain_text};
use crate::contract::markdown::{Document, Edits, Kind, LINT_OFF, Node, Topic, is_one_of};
use crate::contract::{GoalLocation, id_syntax};
use crate::error::UserError;
use crate::file_io::write_atomically;

/// The key in the front matter that says that the runner wrote the phase's row in the Master Plan.
const ROW_BY: &str = "row_by";
const RUNNER: &str = "visidog";

/// Who wrote a row of the Master Plan. The runner rewrites and removes only its own rows.
#[derive(Clone, Copy, PartialEq)]
pub enum RowAuthor {
    User,
    Runner,
}

/// What a phase file's Dependencies section says.
pub struct Dependencies {
    /// The offset of its first line that says anything.
    pub at: usize,
    pub phases: Vec<u32>,
}

pub struct PhaseFile {
    /// Where progress is written, relative to the project.
    pub path: PathBuf,
    /// `None` while there is no file. A plan outside the goal's folder is read from there until `path` exists.
    pub document: Option<Document>,
}

fn default_path(location: &GoalLocation, number: u32) -> PathBuf {
    location.relative_folder().join(format!("phases/phase-{number}.md"))
}

impl PhaseFile {
    pub fn at_default_path(location: &GoalLocation, number: u32) -> Result<PhaseFile> {
        let path = default_path(location, number);
        ensure!(
            stays_in_project(location, &path),
            UserError::new(format!("{} leads out of the project", path.display()), "replace the link with a file")
        );
        Ok(PhaseFile { document: Document::read(&location.project_dir, &path)?, path })
    }

    /// The file that a row names, or `None` if the row's steps are in the contract itself.
    pub fn of_row(location: &GoalLocation, contract: &Document, row: &Row) -> Result<Option<PhaseFile>> {
        let written = row.file.replace('\\', "/");
        let folder = location.relative_folder();
        if written.is_empty() || Path::new(&written) == default_path(location, row.number) {
            return PhaseFile::at_default_path(location, row.number).map(Some);
        }
        let bases = [location.contract_path.parent().unwrap_or(Path::new("")), &folder, Path::new("")];
        let candidates: Vec<PathBuf> = bases.iter().filter_map(|base| resolve_dots(&base.join(&written))).collect();
        let existing = candidates.iter().find(|path| location.project_dir.join(path).is_file());
        if candidates.is_empty() || existing.is_some_and(|path| !stays_in_project(location, path)) {
            let cause = format!("the plan file `{written}` is outside the project");
            let hint = format!("use {}", default_path(location, row.number).display());
            return Err(contract.error(row.node.range.start, cause, hint));
        }
        match existing {
            Some(path) if *path == location.contract_path => Ok(None),
            Some(path) if path.starts_with(&folder) && path.extension().is_some_and(|extension| extension == "md") => {
                Ok(Some(PhaseFile { path: path.clone(), document: Document::read(&location.project_dir, path)? }))
            }
            _ => {
                let mut file = PhaseFile::at_default_path(location, row.number)?;
                if let Some(path) = existing
                    && file.document.is_none()
                {
                    file.document = Document::read(&location.project_dir, path)?;
                }
                Ok(Some(file))
            }
        }
    }

    fn field(&self, key: &str) -> Option<&str> {
        self.document.as_ref()?.field(key)
    }

    /// The document, unless it was read from a file outside the goal's folder, which is never written.
    fn writable_document(&self) -> Option<&Document> {
        self.document.as_ref().filter(|document| document.path == self.path)
    }

    /// The front matter's `criterion_id`. If the runner wrote the row, a null there means that the phase has none.
    pub fn criterion_ids(&self) -> Option<&str> {
        match self.field("criterion_id") {
            None if self.row_author() == RowAuthor::Runner => Some(""),
            ids => ids,
        }
    }

    pub fn row_author(&self) -> RowAuthor {
        if self.field(ROW_BY) == Some(RUNNER) { RowAuthor::Runner } else { RowAuthor::User }
    }

    /// `earlier` are the numbers of the phases above this one.
    pub fn dependencies(&self, earlier: &[u32]) -> Option<Dependencies> {
        read_dependencies(self.document.as_ref()?, earlier)
    }

    /// Creates or updates the file. `earlier` are the numbers of the phases above this one.
    pub fn write(&self, location: &GoalLocation, phase: &Phase, earlier: &[u32], row_author: RowAuthor) -> Result<()> {
        let document = match self.writable_document() {
            Some(document) => document,
            None => {
                let text = include_str!("../../../templates/phase.md")
                    .replace("{{number}}", &phase.number.to_string())
                    .replace("{{id}}", &yaml::format_scalar(&location.id));
                &Document::parse(text.as_bytes(), &self.path)?
            }
        };
        let mut edits = Edits::default();
        let is_generated = is_created_by_runner(document);
        let mut fields = vec![("status", Value::from(phase.status.name()))];
        if is_generated || row_author == RowAuthor::Runner {
            let ids = phase.criteria.join(", ");
            fields.push(("name", phase.name.as_str().into()));
            fields.push(("criterion_id", if ids.is_empty() { Value::Null } else { ids.into() }));
        }
        if row_author == RowAuthor::Runner {
            fields.push((ROW_BY, RUNNER.into()));
        }
        edits.set_fields(document, &fields);
        let states_dependencies = match read_dependencies(document, earlier) {
            Some(written) => written.phases == phase.depends_on,
            None => !is_generated && implied_dependencies(earlier) == phase.depends_on,
        };
        if !states_dependencies {
            let names: Vec<String> = phase.depends_on.iter().map(|number| format!("Phase {number}")).collect();
            let names = if names.is_empty() { "None".to_owned() } else { names.join(", ") };
            let line = format!("- {names} {}\n", StepAuthor::Runner.signature());
            edits.replace_generated_lines(document, Topic::Dependencies, "Dependencies", author::is_signed, &line);
        }
        checklist::write(document, &checklist::under_plan(document), &phase.steps, &mut edits);
        self.save(location, document, edits)
    }

    /// Whether the file exists and holds nothing of the user's, so that it can be deleted with its phase.
    pub fn is_wholly_generated(&self) -> bool {
        let Some(document) = self.writable_document() else { return false };
        let is_generated = |line: &str| {
            let is_title = line.strip_prefix("# Phase ").is_some_and(|number| number.parse::<u32>().is_ok());
            is_title || author::is_signed(line) || ["", LINT_OFF, "## Dependencies", "## Plan"].contains(&line)
        };
        let body = document.slice(document.body_start..document.text.len());
        is_created_by_runner(document) && body.lines().all(is_generated)
    }

    /// Takes the runner's steps out of the file of a phase that is gone.
    pub fn remove_generated_text(&self, location: &GoalLocation) -> Result<()> {
        let Some(document) = self.writable_document() else { return Ok(()) };
        let mut edits = Edits::default();
        checklist::remove_generated_text(document, &checklist::under_plan(document), &mut edits);
        if self.row_author() == RowAuthor::Runner {
            edits.set_fields(document, &[(ROW_BY, Value::Null)]);
        }
        self.save(location, document, edits)
    }

    fn save(&self, location: &GoalLocation, document: &Document, edits: Edits) -> Result<()> {
        let text = edits.apply(document);
        if text == document.text && self.document.is_some() {
            return Ok(());
        }
        write_atomically(&location.project_dir.join(&self.path), &document.encode(&text))
    }
}

fn is_created_by_runner(document: &Document) -> bool {
    document.field("created_by") == Some(RUNNER)
}

/// A phase that states no dependencies waits for the phase above it.
pub fn implied_dependencies(earlier: &[u32]) -> Vec<u32> {
    Vec::from_iter(earlier.last().copied())
}

fn read_dependencies(document: &Document, earlier: &[u32]) -> Option<Dependencies> {
    let mut lines: Vec<&[Node]> = Vec::new();
    for block in document.blocks(Topic::Dependencies) {
        match block.kind {
            Kind::List => lines.extend(block.items().map(|item| item.head)),
            Kind::Paragraph => lines.push(&block.children),
            _ => {}
        }
    }
    // The runner's line states the plan as it is being run, and so overrides the rest of the section.
    if lines.iter().any(|line| document.is_signed(line)) {
        lines.retain(|line| document.is_signed(line));
    }
    let mut found: Option<Dependencies> = None;
    for line in lines {
        let text = plain_text(line);
        let says_none = is_one_of(&normalise(&text), "|none*|nothing|no dependencies*|n a|aucune*|independent*");
        let numbers = if says_none { Vec::new() } else { phase_numbers(&text, earlier) };
        if !says_none && numbers.is_empty() {
            continue;
        }
        let at = line.first().map_or(0, |node| node.range.start);
        let dependencies = found.get_or_insert(Dependencies { at, phases: Vec::new() });
        for number in numbers {
            if !dependencies.phases.contains(&number) {
                dependencies.phases.push(number);
            }
        }
    }
    found
}

/// The phases that a line says this one waits for.
fn phase_numbers(line: &str, earlier: &[u32]) -> Vec<u32> {
    let words = id_syntax::words(&line.to_lowercase().replace("phase-", "phase ").replace(".md", ""));
    let is_phase_word = |word: &str| word == "phase" || word == "phases";
    if words.iter().all(|word| is_phase_word(word) || word.parse::<u32>().is_ok()) {
        return words.iter().filter_map(|word| word.parse().ok()).collect();
    }
    // In prose, a number must follow "phase". It must also be an earlier phase, as prose may mention the phases that
    // wait for this one.
    let mut numbers = Vec::new();
    let mut follows_phase_word = false;
    for word in &words {
        match word.parse::<u32>() {
            Ok(number) if follows_phase_word && earlier.contains(&number) => numbers.push(number),
            Ok(_) => {}
            Err(_) => follows_phase_word = is_phase_word(word),
        }
    }
    numbers
}

/// Resolves `.` and `..` in a relative path. Returns `None` if the path leaves the project.
fn resolve_dots(path: &Path) -> Option<PathBuf> {
    let mut resolved = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => resolved.push(name),
            Component::CurDir => {}
            Component::ParentDir if resolved.pop() => {}
            _ => return None,
        }
    }
    Some(resolved)
}

/// Whether no symbolic link in `path` leads out of the project. The goal's folder itself may be a link to anywhere.
fn stays_in_project(location: &GoalLocation, path: &Path) -> bool {
    let folder = location.relative_folder();
    let prefixes = path.ancestors().take_while(|prefix| *prefix != folder && !prefix.as_os_str().is_empty());
    let mut links = prefixes.map(|prefix| location.project_dir.join(prefix)).filter(|prefix| prefix.is_symlink());
    links.all(|link| match (link.canonicalize(), location.project_dir.canonicalize()) {
        (Ok(target), Ok(project)) => target.starts_with(project),
        _ => false,
    })
}
