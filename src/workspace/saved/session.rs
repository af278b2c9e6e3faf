//! Makes the backup when a session begins, compares with it after each job, and records it on disk.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ignored::SavedIgnoredFiles;
use super::moment::Moment;
use super::report::BackupReport;
use super::repository::SavedRepository;
use super::restorer::Restorer;
use crate::file_io::write_atomically;
use crate::process::Secrets;
use crate::workspace::state::location::OPEN_BACKUP;
use crate::workspace::{Project, Store};

/// When a session ends, its record is moved from [`OPEN_BACKUP`] to this file in the state.
const CLOSED_BACKUP: &str = "saved/closed.json";

/// The backup of the current session. Outside a session it is empty, and restores nothing.
#[derive(Default)]
pub struct Backup(Mutex<Option<Session>>);

impl Backup {
    fn session(&self) -> MutexGuard<'_, Option<Session>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Backs up the repository and the `ignored` files and folders, and returns any warnings. Refs whose names start
    /// with `foreign_refs` belong to other runners, and are left alone.
    pub fn begin(
        &self,
        project: &Project,
        ignored: &[PathBuf],
        foreign_refs: Option<&str>,
        secrets: &Secrets,
    ) -> Result<Vec<String>> {
        let store = open_store(project)?;
        let previous = Record::read(&project.state.join(CLOSED_BACKUP)).unwrap_or_default();
        // What was restored after a crash belongs in the next summary that the user will read.
        let mut report = if previous.has_crashed { previous.report } else { BackupReport::default() };
        let mut restorer = Restorer {
            project,
            store: &store,
            moment: Moment::BeforeAnyWork,
            secrets,
            report: &mut report,
            warnings: Vec::new(),
        };
        let ignored = SavedIgnoredFiles::save(&restorer, ignored, &previous.ignored);
        let repository = project.git.as_ref().map(|git| SavedRepository::save(&mut restorer, git, foreign_refs));
        let warnings = restorer.warnings;
        let session = Session {
            store,
            record: Record { ignored, repository, report, has_crashed: false },
            has_worked: false,
            secrets: secrets.clone(),
        };
        session.write(project)?;
        *self.session() = Some(session);
        Ok(warnings)
    }

    /// Records that an agent has worked, so that from now on a change may be an agent's.
    pub fn record_work(&self) {
        if let Some(session) = self.session().as_mut() {
            session.has_worked = true;
        }
    }

    /// Restores what a job has deleted or overwritten, and returns the names. Call this after each job that could
    /// write.
    pub fn restore_damaged(&self, project: &Project) -> Result<Vec<String>> {
        let mut session = self.session();
        let Some(session) = session.as_mut() else { return Ok(Vec::new()) };
        let count_before = session.record.report.restored.len();
        session.check(project, if session.has_worked { Moment::AfterWork } else { Moment::BeforeAnyWork })?;
        // The report lists each name once, however often it is restored.
        let all = &mut session.record.report.restored;
        let just_restored = all.split_off(count_before);
        for name in &just_restored {
            if !all.contains(name) {
                all.push(name.clone());
            }
        }
        Ok(just_restored)
    }

    /// Takes every change for the user's, and updates the backup. Call this after a turn that could not write.
    pub fn accept_changes(&self, project: &Project) -> Result<()> {
        match self.session().as_mut() {
            Some(session) => session.check(project, Moment::AfterReadOnlyTurn),
            None => Ok(()),
        }
    }

    /// Restores what is still damaged, and reports on the whole session.
    pub fn end(&self, project: &Project) -> Result<BackupReport> {
        match self.session().take() {
            Some(session) => session.close(project, Moment::SessionEnd),
            None => Ok(BackupReport::default()),
        }
    }

    /// Ends the session of a runner that died, and that was last seen alive at `crashed`.
    pub fn recover(project: &Project, crashed: Timestamp) -> Result<BackupReport> {
        let Some(record) = Record::read(&project.state.join(OPEN_BACKUP)) else { return Ok(BackupReport::default()) };
        let record = Record { has_crashed: true, ..record };
        let session = Session { store: open_store(project)?, record, has_worked: true, secrets: Secrets::default() };
        session.close(project, Moment::Crashed(crashed))
    }
}

/// The part of a session's backup that is written to disk. The files' contents are in a store of their own.
#[derive(Default, Serialize, Deserialize)]
struct Record {
    ignored: SavedIgnoredFiles,
    repository: Option<SavedRepository>,
    report: BackupReport,
    has_crashed: bool,
}

impl Record {
    fn read(file: &Path) -> Option<Record> {
        serde_json::from_slice(&fs::read(file).ok()?).ok()
    }
}

struct Session {
    store: Store,
    record: Record,
    has_worked: bool,
    secrets: Secrets,
}

impl Session {
    /// Compares everything with its backup, and restores what the run has damaged.
    fn check(&mut self, project: &Project, moment: Moment) -> Result<()> {
        let Record { ignored, repository, report, .. } = &mut self.record;
        let mut restorer =
            Restorer { project, store: &self.store, moment, secrets: &self.secrets, report, warnings: Vec::new() };
        let mut record_has_changed = ignored.check(&mut restorer);
        if let Some(repository) = repository {
            match &project.git {
                Some(git) if repository.is_linked() == (git.dir != git.root.join(".git")) => {
                    record_has_changed |= repository.check(&mut restorer, git);
                }
                // A worktree lost its `.git` file before a crash. It is now in no repository, or in an agent's new one.
                _ => repository.check_link(&mut restorer),
            }
        }
        if record_has_changed || moment.is_last() {
            self.write(project)?;
        }
        Ok(())
    }

    fn write(&self, project: &Project) -> Result<()> {
        write_atomically(&project.state.join(OPEN_BACKUP), &serde_json::to_vec(&self.record)?)?;
        if self.store.has_grown() || self.store.is_cluttered() {
            let settings = self.record.repository.iter().flat_map(SavedRepository::contents);
            self.store.keep("saved", std::iter::empty(), self.record.ignored.contents().chain(settings))?;
            self.store.prune();
        }
        Ok(())
    }

    fn close(mut self, project: &Project, moment: Moment) -> Result<BackupReport> {
        self.check(project, moment)?;
        let open = project.state.join(OPEN_BACKUP);
        fs::rename(&open, project.state.join(CLOSED_BACKUP))
            .with_context(|| format!("cannot move {}", open.display()))?;
        Ok(self.record.report)
    }
}

fn open_store(project: &Project) -> Result<Store> {
    Store::open_or_create(&project.state.join("saved/store"))
}
