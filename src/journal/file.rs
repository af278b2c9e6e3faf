//! Reads and writes the journal's file: a header line, then one JSON record a line, each with a running checksum.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Event, Record, State, export};
use crate::error::{OrUserError, UserError};
use crate::file_io::write_atomically;
use crate::process::Secrets;
use crate::workspace::LocalPaths;

const VERSION: u64 = 1;
/// The length of `,"sum":"…"}`, with which each record's line ends.
const CHECKSUM_LENGTH: usize = 26;
/// The stored names of the fields that are never redacted, because a run acts on them or compares them with the
/// user's files.
const UNREDACTED_FIELDS: &str =
    "branch cause change commit contract folders kind log mode phases rewritten role scope sealed status terms";

#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    handover: Option<Handover>,
}

/// What an exported journal has besides its records, so that a fresh clone can rebuild the same baseline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handover {
    pub last_activity: Timestamp,
    /// The files that the run has changed. Their originals are in the base commit.
    pub changed: Vec<String>,
}

pub struct Journal {
    path: PathBuf,
    pub records: Vec<Record>,
    pub state: State,
    /// Present if the records came from an exported copy.
    pub handover: Option<Handover>,
    /// These are redacted from every event that is appended.
    pub secrets: Secrets,
    /// These are hidden in an export.
    pub local_paths: LocalPaths,
    /// The checksum of the last record.
    checksum: u64,
    file: Option<OpenFile>,
    /// Present while this process runs a session.
    session_clock: Option<SessionClock>,
}

struct OpenFile {
    file: File,
    after_last_write: FileStamp,
}

/// Changes whenever a file is written or replaced.
#[derive(PartialEq)]
struct FileStamp {
    inode: u64,
    length: u64,
    ctime: i64,
    ctime_nsec: i64,
}

impl From<fs::Metadata> for FileStamp {
    fn from(file: fs::Metadata) -> Self {
        FileStamp { inode: file.ino(), length: file.len(), ctime: file.ctime(), ctime_nsec: file.ctime_nsec() }
    }
}

struct SessionClock {
    /// The time that the run had spent when the session started.
    earlier_ms: u64,
    started: Instant,
}

impl Journal {
    /// Reads the journal at `path`, or the copy at `exported` if another machine has got further.
    pub fn load(path: &Path, exported: &Path) -> Result<Journal> {
        let local = Journal::read(path, path)?;
        let needs_recovery = local.state.session.is_some() || local.state.restoring.is_some();
        match local.state.last_activity {
            Some(last_activity) if needs_recovery || !is_ahead(exported, last_activity) => Ok(local),
            _ => Journal::read(exported, path),
        }
    }

    pub fn empty(path: &Path) -> Journal {
        Journal {
            path: path.into(),
            records: Vec::new(),
            state: State::default(),
            handover: None,
            secrets: Secrets::default(),
            local_paths: LocalPaths::default(),
            checksum: 0,
            file: None,
            session_clock: None,
        }
    }

    fn read(source: &Path, path: &Path) -> Result<Journal> {
        let bytes = match fs::read(source) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", source.display()))?,
        };
        Journal::parse(&bytes, source, path)
    }

    /// Parses `bytes`, which came from `source`, into a journal that will be written to `path`.
    ///
    /// Lines at the end that have no valid checksum are dropped: a crash tore them, or someone else added them.
    pub fn parse(bytes: &[u8], source: &Path, path: &Path) -> Result<Journal> {
        let mut journal = Journal::empty(path);
        let lines = bytes.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
        let mut lines = lines.zip(1..).filter(|(line, _)| !line.is_empty());
        let Some((first, _)) = lines.next() else { return Ok(journal) };
        journal.handover = parse_header(first, source)?.handover;
        // If a name was redacted, the list is incomplete. Without it, every file is compared with the base commit.
        journal.handover.take_if(|handover| handover.changed.iter().any(|path| path.contains("[redacted ")));

        while let Some((line, number)) = lines.next() {
            let Some(checksum) = verified_checksum(line, journal.checksum) else {
                if lines.any(|(later, _)| stated_checksum(later).is_some()) {
                    bail!(damaged(source, number));
                }
                break;
            };
            let record: Record = serde_json::from_slice(line).or_user_error(|| damaged(source, number))?;
            journal.state.apply(&record);
            journal.records.push(record);
            journal.checksum = checksum;
        }
        Ok(journal)
    }

    /// The time that the run has spent.
    pub fn clock_ms(&self) -> u64 {
        match &self.session_clock {
            Some(clock) => clock.earlier_ms.saturating_add(clock.started.elapsed().as_millis() as u64),
            None => self.state.spent.clock_ms,
        }
    }

    /// Adds the time between the last record and the last heartbeat of a runner that crashed.
    pub fn advance_clock(&mut self, at: Timestamp, clock_ms: u64) {
        self.state.last_activity = Some(at);
        self.state.spent.clock_ms = clock_ms;
    }

    /// An event, or a part of one, without the secrets in it.
    pub fn redacted<T: Serialize + DeserializeOwned>(&self, item: T) -> T {
        if self.secrets.is_empty() {
            return item;
        }
        let mut value = serde_json::to_value(&item).unwrap_or_default();
        let had_secrets = self.secrets.redact_within(&mut value, UNREDACTED_FIELDS);
        if had_secrets { serde_json::from_value(value).unwrap_or(item) } else { item }
    }

    pub fn append(&mut self, event: Event) -> Result<()> {
        // The records that close a crashed session get the time of the crash, so that the downtime isn't counted.
        let has_crashed = self.state.session.is_some() && self.session_clock.is_none();
        let at = match self.state.last_activity {
            Some(crashed_at) if has_crashed => crashed_at,
            _ => Timestamp::now(),
        };
        let clock_ms = self.clock_ms();
        let record = Record { at, clock_ms, event: self.redacted(event) };
        self.write(&record).with_context(|| format!("cannot write {}", self.path.display()))?;
        match record.event {
            Event::SessionStarted { .. } => {
                self.session_clock = Some(SessionClock { earlier_ms: clock_ms, started: Instant::now() });
            }
            Event::SessionEnded { .. } => self.session_clock = None,
            _ => {}
        }
        self.state.apply(&record);
        self.records.push(record);
        Ok(())
    }

    fn write(&mut self, record: &Record) -> Result<()> {
        let mut file = self.take_file()?;
        let mut line = Vec::new();
        let checksum = encode(record, self.checksum, &mut line)?;
        file.write_all(&line)?;
        self.checksum = checksum;
        if matches!(record.event, Event::SessionEnded { .. } | Event::Restoring(_)) {
            file.sync_data()?;
        }
        let after_last_write = FileStamp::from(file.metadata()?);
        self.file = Some(OpenFile { file, after_last_write });
        Ok(())
    }

    /// The file to append to. It is first rewritten from memory if this is the first write, or if anything else,
    /// such as an agent, has changed it.
    fn take_file(&mut self) -> Result<File> {
        if let Some(open) = self.file.take()
            && fs::metadata(&self.path).is_ok_and(|now| FileStamp::from(now) == open.after_last_write)
        {
            return Ok(open.file);
        }
        let encoded = encode_all(None, self.records.iter().cloned())?;
        self.checksum = encoded.checksum;
        write_atomically(&self.path, &encoded.bytes)?;
        Ok(File::options().append(true).open(&self.path)?)
    }

    /// The copy for the goal's folder and for other machines. `changed` lists the files that the run has changed.
    pub fn export(&self, changed: Vec<String>) -> Result<Vec<u8>> {
        let changed = self.redacted(changed);
        let handover = self.state.last_activity.map(|last_activity| Handover { last_activity, changed });
        let records = export::exported_records(&self.records, &self.local_paths);
        let end = export::end_of_running_session(&self.state, self.clock_ms(), &self.local_paths);
        Ok(encode_all(handover, records.chain(end))?.bytes)
    }

    /// Saves this run's records in `archive/`, and begins an empty run.
    pub fn archive(&mut self) -> Result<()> {
        let name = format!("{}.jsonl", self.state.started.unwrap_or_default().strftime("%Y%m%dT%H%M%S%.3fZ"));
        let archived = self.path.with_file_name("archive").join(name);
        write_atomically(&archived, &encode_all(None, self.records.iter().cloned())?.bytes)?;
        *self = Journal {
            secrets: self.secrets.clone(),
            local_paths: self.local_paths.clone(),
            ..Journal::empty(&self.path)
        };
        Ok(())
    }
}

/// Whether the exported journal has activity after `local_activity`. One in a newer format counts too, so that it
/// is read and refused, and not overwritten.
fn is_ahead(exported: &Path, local_activity: Timestamp) -> bool {
    let Some(header) = read_first_line(exported) else { return false };
    if header["version"].as_u64().is_some_and(|version| version > VERSION) {
        return true;
    }
    let Ok(header) = serde_json::from_value::<Header>(header) else { return false };
    header.handover.is_some_and(|handover| handover.last_activity > local_activity)
}

fn read_first_line(path: &Path) -> Option<serde_json::Value> {
    let mut line = String::new();
    BufReader::new(File::open(path).ok()?).read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}

fn parse_header(line: &[u8], source: &Path) -> Result<Header> {
    // The version is read on its own, because the rest of a newer header may have another shape.
    if let Ok(header) = serde_json::from_slice::<serde_json::Value>(line)
        && let Some(version) = header["version"].as_u64()
        && version > VERSION
    {
        let source = source.display();
        bail!(UserError::new(
            format!("{source}:1: the journal has format version {version}, and this visidog reads up to {VERSION}"),
            "upgrade visidog to a newer release"
        ));
    }
    serde_json::from_slice(line).or_user_error(|| damaged(source, 1))
}

fn damaged(source: &Path, line: usize) -> UserError {
    UserError::new(
        format!("{}:{line}: the journal is damaged", source.display()),
        "restore that file, or delete it to start the goal's run again",
    )
}

struct EncodedJournal {
    bytes: Vec<u8>,
    /// The checksum of the last record.
    checksum: u64,
}

fn encode_all(handover: Option<Handover>, records: impl Iterator<Item = Record>) -> Result<EncodedJournal> {
    let mut bytes = serde_json::to_vec(&Header { version: VERSION, handover })?;
    bytes.push(b'\n');
    let mut checksum = 0;
    for record in records {
        checksum = encode(&record, checksum, &mut bytes)?;
    }
    Ok(EncodedJournal { bytes, checksum })
}

/// Appends the record's line to `bytes`, and returns its checksum.
fn encode(record: &Record, previous_checksum: u64, bytes: &mut Vec<u8>) -> Result<u64> {
    let start = bytes.len();
    serde_json::to_writer(&mut *bytes, record)?;
    // The checksum goes before the closing brace, as the object's last field.
    bytes.pop();
    let checksum = xxh3_64_with_seed(&bytes[start..], previous_checksum);
    writeln!(bytes, r#","sum":"{checksum:016x}"}}"#)?;
    Ok(checksum)
}

fn stated_checksum(line: &[u8]) -> Option<u64> {
    let digits = line.last_chunk::<CHECKSUM_LENGTH>()?.strip_prefix(br#","sum":""#)?.strip_suffix(br#""}"#)?;
    u64::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
}

/// The line's checksum, if it is the right one after `previous_checksum`.
fn verified_checksum(line: &[u8], previous_checksum: u64) -> Option<u64> {
    let (body, _) = line.split_last_chunk::<CHECKSUM_LENGTH>()?;
    stated_checksum(line).filter(|checksum| *checksum == xxh3_64_with_seed(body, previous_checksum))
}
