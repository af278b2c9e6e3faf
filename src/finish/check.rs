//! The finish line's entry point: judges a tree in a clean checkout, and prepares the report for its readers.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;

use super::checkout_runner::CheckoutRunner;
use super::finding::{Failure, Finding};
use super::input::{Input, ProofRequirement};
use super::judge::{self, JudgeInput};
use super::report::FinishReport;
use crate::text;
use crate::workspace::{Entry, ObjectId, Workspace};

const MAX_DIFF_LENGTH: usize = 6000;
const MAX_REASON_LENGTH: usize = 2000;
const MAX_FLAGGED_TEXT_LENGTH: usize = 200;

/// Judges `input.tree` against `input.baseline`. After an error nothing is known, so the caller must not pass the tree.
pub fn check(input: &Input) -> Result<FinishReport> {
    let started = Instant::now();
    let project = &input.workspace.project;
    let mut report = judge_in_clean_checkout(input)?;
    if !report.copied_files.is_empty() {
        let copied: Vec<String> = report.copied_files.iter().map(|path| project.display_path(path)).collect();
        report.notes.push(format!(
            "The proofs need files that git ignores, so these were copied into the clean checkout: {}.",
            text::list(&copied, 10)
        ));
    }

    // No proof has to read these files, so running the proofs would not reveal them.
    report.findings.extend(off_limits_changes(input)?.map(Finding::Failure));
    report.findings.extend(nested_repositories(input)?.into_iter().map(Finding::Failure));
    report.findings.extend(unresolved_conflicts(input)?.map(Finding::Failure));

    if !input.holdout.is_empty() && report.failures().next().is_none() {
        report.notes.push(format!("{} passed.", text::count(input.holdout.len(), "holdout check")));
    }
    prepare_for_display(&mut report.findings, input);
    report.results = report.results.iter().map(|result| Arc::new(result.without_details())).collect();
    report.ms = started.elapsed().as_millis() as u64;
    Ok(report)
}

fn judge_in_clean_checkout(input: &Input) -> Result<FinishReport> {
    let Workspace { project, store, .. } = input.workspace;
    let tree = store.without_empty_folders(input.tree, input.baseline)?;
    let mut runner = CheckoutRunner::new(input, tree)?;
    let proofs = judge::complete_from_baseline(&mut runner, input.baseline, &input.requirements)?;
    let requirements: Vec<ProofRequirement> = input
        .requirements
        .iter()
        .zip(&proofs)
        .map(|(requirement, proof)| ProofRequirement { proof, ..requirement.clone() })
        .collect();
    let judge_input = JudgeInput {
        store,
        project_dir: &project.prefix.to_string_lossy(),
        baseline: input.baseline,
        tree,
        requirements: &requirements,
        setup: input.checkout_inputs.setup,
        needs_new_tests: input.needs_new_tests,
        is_final: input.is_final,
        may_edit: &|path| input.may_edit.matches(&project.display_path(Path::new(path))),
    };
    let report = judge::judge(&judge_input, &mut runner)?;
    Ok(FinishReport { tree: input.tree, copied_files: runner.copied_files(), ..report })
}

fn off_limits_changes(input: &Input) -> Result<Option<Failure>> {
    let Workspace { project, store, .. } = input.workspace;
    let changes = store.changed_files(input.baseline, input.tree)?;
    let paths = changes.iter().map(|change| project.display_path(&change.path));
    let forbidden: Vec<String> = paths.filter(|path| (input.is_off_limits)(path)).collect();
    if forbidden.is_empty() {
        return Ok(None);
    }
    let files = text::list(&forbidden, 10);
    Ok(Some(Failure::new(format!("These files are protected or outside drift.allowed_paths: {files}"))))
}

/// A failure for each new folder that is a git repository and not a submodule.
fn nested_repositories(input: &Input) -> Result<Vec<Failure>> {
    let project = &input.workspace.project;
    let new_folders = new_folders(input.workspace, input.baseline, input.tree)?;
    let mut failures = Vec::new();
    if let Some(git) = &project.git
        && !new_folders.is_empty()
    {
        let submodules = git.submodules();
        for folder in new_folders {
            let is_repository = project.root.join(&folder).join(".git").exists();
            if is_repository && !submodules.iter().any(|submodule| folder.starts_with(submodule)) {
                let folder = project.display_path(&folder);
                failures.push(Failure::new(format!(
                    "{folder} is a git repository of its own, so its files would not be committed. \
                     Remove {folder}/.git, or add it as a submodule."
                )));
            }
        }
    }
    Ok(failures)
}

fn new_folders(workspace: &Workspace, baseline: ObjectId, tree: ObjectId) -> Result<Vec<PathBuf>> {
    let mut changes = workspace.store.diff(baseline, tree)?;
    changes.retain(|change| change.before.is_none() && change.after.is_some_and(Entry::is_folder));
    Ok(changes.into_iter().map(|change| change.path).collect())
}

fn unresolved_conflicts(input: &Input) -> Result<Option<Failure>> {
    if !input.had_conflict {
        return Ok(None);
    }
    let Workspace { project, store, .. } = input.workspace;
    let paths: Vec<String> =
        store.unresolved_conflicts(input.baseline, input.tree)?.iter().map(|path| project.display_path(path)).collect();
    if paths.is_empty() {
        return Ok(None);
    }
    Ok(Some(Failure::new(format!("A merge conflict is left in {}. Resolve it.", text::list(&paths, 10)))))
}

/// Labels the flags, makes paths relative to the project, redacts secrets and shortens long text.
/// Redaction comes before shortening, because half of a secret would not be recognised.
fn prepare_for_display(findings: &mut [Finding], input: &Input) {
    let project = &input.workspace.project;
    let secrets = &input.prover.host.secrets;
    let mut flag_count = 0;
    for finding in findings {
        match finding {
            Finding::Failure(failure) => failure.message = secrets.redact(&failure.message),
            Finding::Amendment(amendment) => {
                let subject = Path::new(&amendment.subject);
                let is_path = subject.starts_with(&project.prefix) || !amendment.diff.is_empty();
                if is_path {
                    amendment.subject = project.display_path(subject);
                }
                amendment.reason = text::clip(&secrets.redact(&amendment.reason), MAX_REASON_LENGTH);
                amendment.diff = text::clip(&secrets.redact(&amendment.diff), MAX_DIFF_LENGTH);
            }
            Finding::Flag(flag) => {
                flag_count += 1;
                flag.label = format!("F{flag_count}");
                flag.path = project.display_path(Path::new(&flag.path));
                flag.text = text::one_line(&secrets.redact(&flag.text), MAX_FLAGGED_TEXT_LENGTH);
            }
        }
    }
}
