//! The finish line: [`check`] judges a tree against a baseline. `run`, `--infinite` and `verify --base` all call it.
//!
//! The proofs run on the tree as it would ship, and again with the held files as the baseline had them. `held/` says
//! which files those are, `judge/` decides what the runs mean, and `execute.rs` is the only part that starts a process.

mod amendments;
mod compare;
mod definitions;
mod execute;
mod files;
mod finding;
mod flags;
mod held;
mod judge;
mod originals;
mod syntax;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

pub use finding::{Amendment, Failure, Finding, Flag, Measurement, NewTests, OnOldCode, Open, Report, id_of};
pub use judge::{Demand, Need, NumberFacts};

use crate::config::Globs;
use crate::proof::{Proof, Prover, Supplies};
use crate::text;
use crate::workspace::{Entry, Id, Project, Workspace};
use files::{Changed, Files};
use held::Held;
use originals::{Edit, Originals};

/// How much of an amendment's diff is kept.
const DIFF: usize = 6000;

pub struct Input<'a> {
    pub workspace: &'a Workspace,
    pub prover: Prover<'a>,
    pub baseline: Id,
    pub tree: Id,
    pub demands: Vec<Demand<'a>>,
    pub holdout: &'a [Proof],
    pub supplies: Supplies<'a>,
    /// Some proof must have a new test that fails on the old code.
    pub needs_new_tests: bool,
    /// If not, more work follows, and the question is only whether the tree is fit to keep.
    pub is_final: bool,
    pub may_edit: &'a Globs,
    /// Files, from the project, that may not differ from the baseline at all.
    pub is_off_limits: &'a dyn Fn(&str) -> bool,
    /// A merge has put conflict markers into the tree at some time.
    pub had_conflict: bool,
}

/// An error is no verdict: the caller must not pass the tree.
pub fn check(input: &Input) -> Result<Report> {
    let started = Instant::now();
    let Workspace { project, store, .. } = input.workspace;
    let relative = |path: &str| project.relative(Path::new(path));
    let tree = store.without_empty_folders(input.tree, input.baseline)?;
    let mut lab = execute::InCheckout::new(input, tree)?;
    let completed = judge::with_baseline_facts(&mut lab, input.baseline, &input.demands)?;
    let demands: Vec<Demand> =
        input.demands.iter().zip(&completed).map(|(demand, proof)| Demand { proof, ..demand.clone() }).collect();
    let case = judge::Case {
        store,
        project: &project.prefix.to_string_lossy(),
        baseline: input.baseline,
        tree,
        demands: &demands,
        setup: input.supplies.setup,
        needs_new_tests: input.needs_new_tests,
        is_final: input.is_final,
        may_edit: &|path| input.may_edit.matches(&relative(path)),
    };
    let mut report = judge::judge(&case, &mut lab)?;
    report.tree = input.tree;
    report.lent = lab.lent();
    drop(lab);
    if !report.lent.is_empty() {
        let lent: Vec<String> = report.lent.iter().map(|path| project.relative(path)).collect();
        let lent = text::list(&lent, 10);
        report.notes.push(format!("The proofs need what git ignores, so the clean checkout was lent: {lent}."));
    }
    report.findings.extend(stray_files(input)?.into_iter().map(Finding::Failure));
    if !input.holdout.is_empty() && report.failures().next().is_none() {
        report.notes.push(format!("{} passed.", text::count(input.holdout.len(), "holdout check")));
    }

    // Findings quote the project's files, so secrets go before anything is cut.
    let secrets = &input.prover.host.secrets;
    let mut labels = (1..).map(|number| format!("F{number}"));
    for finding in &mut report.findings {
        match finding {
            Finding::Failure(failure) => failure.message = secrets.redact(&failure.message),
            Finding::Amendment(amendment) => {
                if Path::new(&amendment.subject).starts_with(&project.prefix) || !amendment.diff.is_empty() {
                    amendment.subject = relative(&amendment.subject);
                }
                amendment.reason = text::clip(&secrets.redact(&amendment.reason), 2000);
                amendment.diff = text::clip(&secrets.redact(&amendment.diff), DIFF);
            }
            Finding::Flag(flag) => {
                flag.label = labels.next().unwrap_or_default();
                flag.path = relative(&flag.path);
                flag.text = text::one_line(&secrets.redact(&flag.text), 200);
            }
        }
    }
    report.results = report.results.iter().map(|result| Arc::new(result.without_details())).collect();
    report.ms = started.elapsed().as_millis() as u64;
    Ok(report)
}

/// What no proof need read, and yet may not ship.
fn stray_files(input: &Input) -> Result<Vec<Failure>> {
    let Workspace { project, store, .. } = input.workspace;
    let mut failures = Vec::new();
    let changed =
        store.changed_files(input.baseline, input.tree)?.into_iter().map(|change| project.relative(&change.path));
    let forbidden: Vec<String> = changed.filter(|path| (input.is_off_limits)(path)).collect();
    if !forbidden.is_empty() {
        let files = text::list(&forbidden, 10);
        failures.push(Failure::new(format!("These files are protected or outside drift.allowed_paths: {files}")));
    }
    let added = store.diff(input.baseline, input.tree)?.into_iter().filter(|change| change.before.is_none());
    let new_folders: Vec<PathBuf> =
        added.filter(|it| it.after.is_some_and(Entry::is_folder)).map(|it| it.path).collect();
    let submodules = project.git.iter().flat_map(|git| new_folders.first().map(|_| git.submodules())).flatten();
    let submodules: Vec<PathBuf> = submodules.collect();
    let is_repository = |folder: &&PathBuf| project.git.is_some() && project.root.join(folder).join(".git").exists();
    for folder in
        new_folders.iter().filter(is_repository).filter(|it| !submodules.iter().any(|own| it.starts_with(own)))
    {
        let folder = project.relative(folder);
        failures.push(Failure::new(format!(
            "{folder} is a git repository of its own, so its files would not be committed. Remove {folder}/.git, or add it as a submodule."
        )));
    }
    if input.had_conflict {
        let paths: Vec<String> =
            store.unresolved(input.baseline, input.tree)?.iter().map(|path| project.relative(path)).collect();
        if !paths.is_empty() {
            failures.push(Failure::new(format!("A merge conflict is left in {}. Resolve it.", text::list(&paths, 10))));
        }
    }
    Ok(failures)
}

/// The files that would be held if a run began now, each with the reason. `sealed` are the runner's own files.
pub fn held_files(
    project: &Project,
    sealed: &[PathBuf],
    proofs: &[Proof],
    setup: Option<&str>,
) -> Vec<(String, String)> {
    let files = Files::on_disk(&project.root, sealed.iter().map(|path| project.dir.join(path)).collect());
    let prefix = project.prefix.to_string_lossy();
    let held = Held::of(&files, &prefix, &commands(proofs), setup);
    held.list().into_iter().map(|(path, reason)| (project.relative(Path::new(path)), reason.to_string())).collect()
}

/// The held files that differ between two trees, from the root. A test that was added is not among them.
pub fn changed_held_files(workspace: &Workspace, before: Id, after: Id, proofs: &[Proof]) -> Result<Vec<PathBuf>> {
    let store = &workspace.store;
    let files = Files::of_snapshot(store, before)?;
    let changes = Changed::between(store, &files, before, after)?;
    let prefix = workspace.project.prefix.to_string_lossy();
    let held = Held::of(&files, &prefix, &commands(proofs), None);
    let originals = Originals::new(store, &held, &changes);
    let mut paths = std::collections::BTreeSet::new();
    for trace in &held.traces {
        for Edit { change, .. } in originals.for_proof(trace)? {
            if change.old.is_some() || !crate::ecosystem::finds(&change.path, change.after(), |text| &text.assertions) {
                paths.insert(change.exact_path.clone());
            }
        }
    }
    files.ensure_read()?;
    Ok(paths.into_iter().collect())
}

/// The scripts that a command line starts itself. `read` gives a file by its path from where the command runs.
pub fn executed_scripts(command: &str, read: &dyn Fn(&str) -> Option<Vec<u8>>) -> Vec<String> {
    let statements = crate::shell::parse(command).unwrap_or_default();
    let stages = crate::shell::stages(&statements);
    let argv: Vec<String> = stages.iter().flat_map(|stage| stage.argv()).collect();
    let words: Vec<&str> = argv.iter().flat_map(|word| word.split_whitespace()).take(200).collect();
    let folders = words.windows(2).filter(|pair| pair[0] == "cd").map(|pair| pair[1]).chain([""]);
    // Only the files that it names are looked up, as this is asked after every turn.
    let spellings = || words.iter().flat_map(|word| [word.to_string(), format!("{}.py", word.replace('.', "/"))]);
    let named = folders.flat_map(|folder| spellings().filter_map(move |word| files::join(folder, &word)));
    let texts = named.filter_map(|path| Some((String::from_utf8_lossy(&read(&path)?).into_owned(), path)));
    let files = Files::of_texts(texts.map(|(text, path)| (path, text)).collect());
    held::Trace::of(&held::Layout::new(&files, ""), command).executed.into_iter().collect()
}

fn commands(proofs: &[Proof]) -> Vec<String> {
    proofs.iter().map(|proof| proof.label.script()).collect()
}

#[cfg(test)]
mod tests;
