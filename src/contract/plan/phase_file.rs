//! A phase's own file: where it is, what it depends on, and whether the runner may remove it.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::master::Row;
use super::{Author, Phase, checklist};
use crate::config::yaml;
use crate::contract::Place;
use crate::contract::criteria::ids;
use crate::contract::markdown::inline::{self, fold};
use crate::contract::markdown::{Document, Edits, Kind, LINT_OFF, Node, Topic, is_one_of, signature, signer};
use crate::text::write_atomically;

/// The front matter's key that says the runner wrote the phase's row in the master plan.
const ROW_BY: &str = "row_by";

pub struct PhaseFile {
    /// Where progress is written, relative to the project.
    pub path: PathBuf,
    /// `None` while there is no file. A plan outside the goal's folder is read from there until `path` exists.
    pub document: Option<Document>,
}

pub fn usual_path(place: &Place, number: u32) -> PathBuf {
    place.relative_folder().join(format!("phases/phase-{number}.md"))
}

impl PhaseFile {
    pub fn usual(place: &Place, number: u32) -> Result<PhaseFile> {
        let path = usual_path(place, number);
        anyhow::ensure!(
            is_inside(place, &path),
            "{} leads out of the project. Replace the link by a file",
            path.display()
        );
        Ok(PhaseFile { document: Document::read(&place.project, &path)?, path })
    }

    /// `None` for a row whose steps are the contract's own checklist.
    pub fn of(place: &Place, contract: &Document, row: &Row) -> Result<Option<PhaseFile>> {
        let written = row.file.replace('\\', "/");
        let folder = place.relative_folder();
        if written.is_empty() || Path::new(&written) == usual_path(place, row.number) {
            return PhaseFile::usual(place, row.number).map(Some);
        }
        let bases = [place.contract.parent().unwrap_or(Path::new("")), &folder, Path::new("")];
        let candidates: Vec<PathBuf> = bases.iter().filter_map(|base| normalise(&base.join(&written))).collect();
        let existing = candidates.iter().find(|path| place.project.join(path).is_file());
        if candidates.is_empty() || existing.is_some_and(|path| !is_inside(place, path)) {
            let message = format!(
                "the plan file `{written}` is outside the project. Use {}",
                usual_path(place, row.number).display()
            );
            return Err(contract.error(row.node.range.start, message));
        }
        match existing {
            Some(path) if *path == place.contract => Ok(None),
            Some(path) if path.starts_with(&folder) && path.extension().is_some_and(|extension| extension == "md") => {
                Ok(Some(PhaseFile { path: path.clone(), document: Document::read(&place.project, path)? }))
            }
            _ => {
                let mut file = PhaseFile::usual(place, row.number)?;
                if let Some(path) = existing.filter(|_| file.document.is_none()) {
                    file.document = Document::read(&place.project, path)?;
                }
                Ok(Some(file))
            }
        }
    }

    fn field(&self, key: &str) -> Option<&str> {
        self.document.as_ref()?.field(key)
    }

    /// The front matter's `criterion_id`. Where the runner wrote it, null means none.
    pub fn criteria(&self) -> Option<&str> {
        self.field("criterion_id").or(self.has_runners_row().then_some(""))
    }

    pub fn has_runners_row(&self) -> bool {
        self.field(ROW_BY) == Some("visidog")
    }

    /// What the Dependencies section says, if anything, with its offset. `earlier` are the phases above this one.
    pub fn after(&self, earlier: &[u32]) -> Option<(usize, Vec<u32>)> {
        dependencies(self.document.as_ref()?, earlier)
    }

    /// `earlier` are the phases above this one.
    pub fn write(&self, place: &Place, phase: &Phase, earlier: &[u32], runners_row: bool) -> Result<()> {
        let fresh;
        let document = match self.document.as_ref().filter(|document| document.path == self.path) {
            Some(document) => document,
            None => {
                let text = include_str!("../../../templates/phase.md").replace("{{number}}", &phase.number.to_string());
                fresh = Document::parse(text.replace("{{id}}", &yaml::scalar(&place.id)).as_bytes(), &self.path)?;
                &fresh
            }
        };
        let mut edits = Edits::default();
        let is_runners = document.field("created_by") == Some("visidog");
        let mut fields = vec![("status", Value::from(phase.status.name()))];
        if is_runners || runners_row {
            let criteria = Some(phase.criteria.join(", ")).filter(|criteria| !criteria.is_empty());
            fields.extend([("name", phase.name.as_str().into()), ("criterion_id", criteria.into())]);
        }
        fields.extend(runners_row.then(|| (ROW_BY, "visidog".into())));
        document.set_fields(&fields, &mut edits);
        let read = dependencies(document, earlier).map(|(_, after)| after);
        let implied = || earlier.last().copied().into_iter().collect();
        if read.or_else(|| (!is_runners).then(implied)).as_ref() != Some(&phase.after) {
            let names: Vec<String> = phase.after.iter().map(|number| format!("Phase {number}")).collect();
            let names = if names.is_empty() { "None".to_owned() } else { names.join(", ") };
            let line = format!("- {names} {}\n", signature(Author::Runner));
            edits.set_own_lines(document, (Topic::Dependencies, "Dependencies"), |line| signer(line).is_some(), &line);
        }
        checklist::write(document, &checklist::under_plan(document), &phase.steps, &mut edits);
        self.save(place, document, edits)
    }

    /// For a phase that is gone: takes the runner's steps out. Returns the path if nothing of a person's is in it.
    pub fn retire(&self, place: &Place) -> Result<Option<PathBuf>> {
        let Some(document) = self.document.as_ref().filter(|document| document.path == self.path) else {
            return Ok(None);
        };
        let is_template = |line: &str| {
            let is_title = line.strip_prefix("# Phase ").is_some_and(|number| number.parse::<u32>().is_ok());
            is_title || signer(line).is_some() || ["", LINT_OFF, "## Dependencies", "## Plan"].contains(&line)
        };
        if document.field("created_by") == Some("visidog")
            && document.slice(document.body..document.text.len()).lines().all(is_template)
        {
            return Ok(Some(self.path.clone()));
        }
        let mut edits = Edits::default();
        checklist::remove_runners_text(document, &checklist::under_plan(document), &mut edits);
        if self.has_runners_row() {
            document.set_fields(&[(ROW_BY, Value::Null)], &mut edits);
        }
        self.save(place, document, edits).map(|()| None)
    }

    fn save(&self, place: &Place, document: &Document, edits: Edits) -> Result<()> {
        let text = edits.apply(document);
        if text == document.text && self.document.is_some() {
            return Ok(());
        }
        write_atomically(&place.project.join(&self.path), &document.encode(&text))
    }
}

fn dependencies(document: &Document, earlier: &[u32]) -> Option<(usize, Vec<u32>)> {
    let mut lines: Vec<&[Node]> = Vec::new();
    for block in document.blocks(Topic::Dependencies) {
        match block.kind {
            Kind::List => lines.extend(block.children.iter().map(|item| item.as_item().head)),
            Kind::Paragraph => lines.push(&block.children),
            _ => {}
        }
    }
    // The runner's line is the plan as it is run, and stands for the whole section.
    let is_signed = |line: &&[Node]| document.is_signed(line);
    if lines.iter().any(is_signed) {
        lines.retain(is_signed);
    }
    let mut found: Option<(usize, Vec<u32>)> = None;
    for line in lines {
        let text = inline::plain(line);
        let words = ids::words(&text.to_lowercase().replace("phase-", "phase ").replace(".md", ""));
        let is_word_phase = |word: &String| ["phase", "phases"].contains(&word.as_str());
        let is_bare = words.iter().all(|word| is_word_phase(word) || word.parse::<u32>().is_ok());
        let mut counts = is_bare;
        let numbers = words.iter().filter_map(|word| {
            let number = word.parse::<u32>().ok().filter(|_| counts);
            counts = number.is_some() || is_word_phase(word);
            number
        });
        // Prose also mentions the phases that wait for this one.
        let numbers: Vec<u32> = numbers.filter(|number| is_bare || earlier.contains(number)).collect();
        let says_none = is_one_of(&fold(&text), "|none*|nothing|no dependencies*|n a|aucune*|independent*");
        if says_none || !numbers.is_empty() {
            let (_, after) = found.get_or_insert((line.first().map_or(0, |node| node.range.start), Vec::new()));
            for number in numbers.into_iter().filter(|_| !says_none) {
                after.extend((!after.contains(&number)).then_some(number));
            }
        }
    }
    found
}

/// Without `.` and `..`; `None` if it leaves the project.
fn normalise(path: &Path) -> Option<PathBuf> {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => normal.push(name),
            Component::CurDir => {}
            Component::ParentDir if normal.pop() => {}
            _ => return None,
        }
    }
    Some(normal)
}

/// Whether no link leads `path` out of the project. The goal's folder itself may be one.
fn is_inside(place: &Place, path: &Path) -> bool {
    let folder = place.relative_folder();
    let own_parts = path.ancestors().take_while(|part| *part != folder && !part.as_os_str().is_empty());
    let mut links = own_parts.map(|part| place.project.join(part)).filter(|part| part.is_symlink());
    links.all(|link| {
        link.canonicalize().is_ok_and(|real| place.project.canonicalize().is_ok_and(|root| real.starts_with(root)))
    })
}
