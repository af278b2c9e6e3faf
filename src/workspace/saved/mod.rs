//! What is a person's and in no snapshot: the repository and small ignored files.
//!
//! They are saved when a session begins, and what the run deletes or overwrites of them is put back. A record on
//! disk lets the next runner do that after a crash.

mod files;
mod ignored;
mod mirror;
mod refs;
mod repository;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::ignored::LARGEST_IGNORED_FILE;
use super::{Project, Shelf, Store, changed_since};
use crate::process::Secrets;
use crate::text;
use files::SavedFile;
use ignored::Ignored;
use repository::Repository;

/// The record of a session that is open, and that of the last one that ended.
const OPEN: &str = "saved/open.json";
const CLOSED: &str = "saved/closed.json";
const MIRROR: &str = "saved/git";

/// When a comparison is made, which tells whose doing a change is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    /// Only the person's own code has run in this session.
    BeforeAnyWork,
    AfterWork,
    /// The sandbox shows that no job made the change.
    AfterReadOnlyTurn,
    SessionEnd,
    /// What changed after this time is the person's.
    Crashed(Timestamp),
}

impl Moment {
    fn is_last(self) -> bool {
        matches!(self, Moment::SessionEnd | Moment::Crashed(_))
    }

    fn is_read_only(self) -> bool {
        self == Moment::AfterReadOnlyTurn
    }

    fn is_after_crash(self, path: &Path) -> bool {
        let Moment::Crashed(at) = self else { return false };
        fs::symlink_metadata(path).is_ok_and(|file| changed_since(&file, at))
    }

    fn is_persons_change(self, path: &Path) -> bool {
        self.is_read_only() || self.is_after_crash(path)
    }
}

/// What had to be done, by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub put_back: Vec<String>,
    /// Beyond the limits, and gone or cut short.
    lost: Vec<String>,
    failed: Vec<String>,
    /// Overwritten, but left so because a program of the person's has them open.
    in_use: Vec<String>,
    /// Branches from which commits were taken off, because they held a secret.
    leaked: Vec<String>,
    /// Where the versions went that had to give way.
    shelf: Option<PathBuf>,
}

impl Report {
    /// For the summary.
    pub fn sentences(&self) -> Vec<String> {
        let shelf = self.shelf.as_deref().unwrap_or(Path::new("")).display();
        let mut sentences = Vec::new();
        let mut say = |names: &[String], sentence: &dyn Fn(String) -> String| {
            let mut names = names.to_vec();
            names.sort();
            names.dedup();
            if !names.is_empty() {
                sentences.push(sentence(text::list(&names, 8)));
            }
        };
        let aside = if self.shelf.is_some() { format!(" What took their place is in {shelf}") } else { String::new() };
        say(&self.put_back, &|names| format!("Deleted or overwritten during the run, and put back: {names}.{aside}"));
        say(&self.in_use, &|names| {
            format!(
                "Changed during the run, and left so because a program has them open: {names}. The earlier versions are in {shelf}"
            )
        });
        say(&self.leaked, &|names| {
            format!("A turn committed a secret, so its commits were taken off {names}. The files are as it left them.")
        });
        let limit = LARGEST_IGNORED_FILE >> 20;
        say(&self.lost, &|names| {
            format!(
                "Lost during the run, by being deleted or overwritten: {names}. Ignored files over {limit} MB, or beyond the limit for all of them, have no copy."
            )
        });
        say(&self.failed, &|names| format!("Lost during the run, and could not be put back: {names}."));
        sentences
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    ignored: Ignored,
    repository: Option<Repository>,
    report: Report,
    has_crashed: bool,
}

/// Empty outside a session.
#[derive(Default)]
pub struct Saved(Mutex<Option<Session>>);

struct Session {
    store: Store,
    record: Record,
    has_worked: bool,
    secrets: Secrets,
}

impl Saved {
    fn session(&self) -> MutexGuard<'_, Option<Session>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `ignored` are the ignored files and folders. Refs that start with `others` are other runners'. Gives warnings.
    pub fn begin(
        &self,
        project: &Project,
        ignored: &[PathBuf],
        others: Option<&str>,
        secrets: &Secrets,
    ) -> Result<Vec<String>> {
        let store = open_store(project)?;
        let earlier = read(&project.state.join(CLOSED)).unwrap_or_default();
        // What was put back after a crash belongs in the summary that the person will read.
        let mut report = if earlier.has_crashed { earlier.report } else { Report::default() };
        let mut context = Context {
            project,
            store: &store,
            moment: Moment::BeforeAnyWork,
            secrets,
            report: &mut report,
            warnings: Vec::new(),
        };
        let ignored = Ignored::save(&context, ignored, &earlier.ignored);
        let repository = project.git.as_ref().map(|git| Repository::save(&mut context, git, others)).transpose()?;
        let warnings = context.warnings;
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

    /// From now on a change may be an agent's.
    pub fn note_work(&self) {
        if let Some(session) = self.session().as_mut() {
            session.has_worked = true;
        }
    }

    /// After a job that could write. Gives the names of what was put back.
    pub fn put_back(&self, project: &Project) -> Result<Vec<String>> {
        let mut session = self.session();
        let Some(session) = session.as_mut() else { return Ok(Vec::new()) };
        let known = session.record.report.put_back.len();
        session.review(project, if session.has_worked { Moment::AfterWork } else { Moment::BeforeAnyWork })?;
        let new = session.record.report.put_back.split_off(known);
        for name in &new {
            if !session.record.report.put_back.contains(name) {
                session.record.report.put_back.push(name.clone());
            }
        }
        Ok(new)
    }

    /// After a turn that could not write.
    pub fn accept_changes(&self, project: &Project) -> Result<()> {
        self.session().as_mut().map_or(Ok(()), |session| session.review(project, Moment::AfterReadOnlyTurn))
    }

    pub fn end(&self, project: &Project) -> Result<Report> {
        self.session().take().map_or(Ok(Report::default()), |session| session.close(project, Moment::SessionEnd))
    }

    /// Does for a runner that died, last seen alive at `crashed`, what it would have done at its end.
    pub fn recover(project: &Project, crashed: Timestamp) -> Result<Report> {
        let Some(record) = read(&project.state.join(OPEN)) else { return Ok(Report::default()) };
        let record = Record { has_crashed: true, ..record };
        Session { store: open_store(project)?, record, has_worked: true, secrets: Secrets::default() }
            .close(project, Moment::Crashed(crashed))
    }

    /// Whether a session is open, or was when its runner died, that has a copy of the git directory.
    pub fn holds_repository(state: &Path) -> bool {
        state.join(OPEN).exists() && state.join(MIRROR).exists()
    }
}

impl Session {
    fn review(&mut self, project: &Project, moment: Moment) -> Result<()> {
        let Record { ignored, repository, report, .. } = &mut self.record;
        let mut context =
            Context { project, store: &self.store, moment, secrets: &self.secrets, report, warnings: Vec::new() };
        let mut has_news = ignored.review(&mut context);
        match (repository, &project.git) {
            (Some(repository), Some(git)) if repository.is_linked() == (git.dir != git.root.join(".git")) => {
                has_news |= repository.review(&mut context, git);
            }
            // After a crash, without its `.git` file, the worktree is found in no repository or in an agent's new one.
            (Some(repository), _) => repository.review_link(&mut context),
            (None, _) => {}
        }
        if has_news || moment.is_last() { self.write(project) } else { Ok(()) }
    }

    fn write(&self, project: &Project) -> Result<()> {
        text::write_atomically(&project.state.join(OPEN), &serde_json::to_vec(&self.record)?)?;
        if self.store.has_grown() || self.store.is_cluttered() {
            let settings = self.record.repository.iter().flat_map(Repository::contents);
            self.store.keep("saved", std::iter::empty(), self.record.ignored.contents().chain(settings))?;
            self.store.prune();
        }
        Ok(())
    }

    fn close(mut self, project: &Project, moment: Moment) -> Result<Report> {
        self.review(project, moment)?;
        let open = project.state.join(OPEN);
        fs::rename(&open, project.state.join(CLOSED)).with_context(|| format!("cannot move {}", open.display()))?;
        Ok(self.record.report)
    }
}

fn open_store(project: &Project) -> Result<Store> {
    Store::open(&project.state.join("saved/store"))
}

fn read(file: &Path) -> Option<Record> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

/// What one comparison works with.
struct Context<'a> {
    project: &'a Project,
    store: &'a Store,
    moment: Moment,
    secrets: &'a Secrets,
    report: &'a mut Report,
    warnings: Vec<String>,
}

impl Context<'_> {
    fn root(&self) -> &Path {
        &self.project.root
    }

    fn mirror(&self) -> PathBuf {
        self.project.state.join(MIRROR)
    }

    fn name(&self, path: &Path) -> String {
        self.project.inside(path).map_or_else(|| path.display().to_string(), |inside| self.project.relative(&inside))
    }

    /// One failure must not keep the rest from being put back, so it is only reported.
    fn put_back(&mut self, saved: &SavedFile, path: &Path) {
        // A file may stand where one of its folders was.
        let nearest = path.ancestors().find(|above| above.symlink_metadata().is_ok());
        let in_the_way = nearest.filter(|nearest| *nearest == path || !nearest.is_dir());
        let cleared = in_the_way.map_or(Ok(()), |in_the_way| self.set_aside(in_the_way));
        let done = cleared.and_then(|()| saved.restore(self.store, path));
        self.note(path, done);
    }

    fn take_away(&mut self, path: &Path) {
        let done = self.set_aside(path);
        self.note(path, done);
    }

    fn note(&mut self, path: &Path, done: Result<()>) {
        let name = self.name(path);
        match done {
            Ok(()) => self.report.put_back.push(name),
            Err(error) => self.report.failed.push(format!("{name} ({error:#})")),
        }
    }

    fn leave_in_use(&mut self, saved: &SavedFile, path: &Path) {
        match saved.restore(self.store, &self.place_on_shelf(path)) {
            Ok(()) => self.report.in_use.push(self.name(path)),
            failed => self.note(path, failed),
        }
    }

    /// The change may have been the person's after all, so it is kept.
    fn set_aside(&mut self, path: &Path) -> Result<()> {
        let place = self.place_on_shelf(path);
        fs::create_dir_all(place.parent().unwrap_or(&place))?;
        super::remove_all(&place)?;
        // `mv` can cross from one disk to another.
        duct::cmd!("mv", path, &place).stderr_capture().stdin_null().run()?;
        Ok(())
    }

    fn place_on_shelf(&mut self, path: &Path) -> PathBuf {
        let shelf = self.report.shelf.get_or_insert_with(|| Shelf::of(self.project).new_folder());
        let inside = path.strip_prefix(&self.project.root).or_else(|_| path.strip_prefix("/"));
        shelf.join(inside.unwrap_or(path))
    }

    /// `git gc` may have deleted what a saved ref leads to.
    fn need_object(&self, git: &super::Git, object: &str) {
        if git.output(&["cat-file", "-e", object]).is_err() {
            let _ = mirror::return_objects(&self.mirror(), &git.common);
        }
    }
}
