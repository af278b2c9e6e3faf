//! The journal on disk: a header line, then one JSON record a line, each with a running checksum.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Event, Record, State};
use crate::error::{OrUserError, UserError};
use crate::process::Secrets;
use crate::text;
use crate::workspace::LocalPaths;

const VERSION: u64 = 1;
/// The length of `,"sum":"…"}`.
const SUM_LENGTH: usize = 26;
/// The fields that a run acts on, or compares with a person's own files. Redacted, they would lead it astray.
const VERBATIM: &str =
    "branch cause change commit contract folders kind log mode phases rewritten role scope sealed status terms";

#[derive(Serialize, Deserialize)]
struct Header {
    version: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    handover: Option<Handover>,
}

/// What a fresh clone needs, besides the records, to hold the run to the same baseline.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handover {
    pub last_activity: Timestamp,
    /// The files that the run has changed, whose originals are in the base commit.
    pub changed: Vec<String>,
}

pub struct Journal {
    path: PathBuf,
    pub records: Vec<Record>,
    pub state: State,
    /// Present when the records came from an exported copy.
    pub handover: Option<Handover>,
    /// Kept out of whatever is appended.
    pub secrets: Secrets,
    /// Kept out of an export.
    pub local_paths: LocalPaths,
    sum: u64,
    /// The open file, and what it looked like after our last write.
    file: Option<(File, [i64; 4])>,
    /// Set while a session runs: the clock's reading at its start.
    running: Option<(u64, Instant)>,
}

impl Journal {
    /// Reads the journal at `path`, or the copy at `exported` if another machine has got further.
    pub fn load(path: &Path, exported: &Path) -> Result<Journal> {
        let local = Journal::read(path, path)?;
        let header = read_header(exported);
        let ours_is_settled = local.state.session.is_none() && local.state.restoring.is_none();
        // A newer release's copy must be refused, not written over.
        let is_newer = header.as_ref().is_some_and(|header| header["version"].as_u64() > Some(VERSION));
        let theirs = header.and_then(|header| serde_json::from_value::<Header>(header).ok()?.handover);
        let is_behind = |ours| is_newer || theirs.is_some_and(|theirs| theirs.last_activity > ours);
        match local.state.last_activity {
            Some(ours) if !ours_is_settled || !is_behind(ours) => Ok(local),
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
            sum: 0,
            file: None,
            running: None,
        }
    }

    fn read(source: &Path, path: &Path) -> Result<Journal> {
        let bytes = match fs::read(source) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", source.display()))?,
        };
        Journal::parse(&bytes, source, path)
    }

    /// Lines at the end that don't check out were torn by a crash, or added by someone else, and are dropped.
    pub fn parse(bytes: &[u8], source: &Path, path: &Path) -> Result<Journal> {
        let mut journal = Journal::empty(path);
        let mut lines =
            bytes.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).zip(1..).filter(|(line, _)| !line.is_empty());
        let Some((first, _)) = lines.next() else { return Ok(journal) };
        let damaged = |line: usize| {
            UserError::new(
                format!("{}:{line}: the journal is damaged", source.display()),
                "restore that file, or delete it to start the goal's run anew",
            )
        };
        let version =
            serde_json::from_slice::<serde_json::Value>(first).ok().and_then(|header| header["version"].as_u64());
        ensure!(
            version.is_none_or(|version| version <= VERSION),
            UserError::new(
                format!(
                    "{}:1: the journal has format version {}, and this visidog reads up to {VERSION}",
                    source.display(),
                    version.unwrap_or_default()
                ),
                "upgrade visidog to a newer release"
            )
        );
        let handover = serde_json::from_slice::<Header>(first).or_user_error(|| damaged(1))?.handover;
        // Without the whole list of changed files, every file is held to the base commit.
        journal.handover = handover.filter(|handover| !handover.changed.iter().any(|path| path.contains("[redacted ")));

        while let Some((line, number)) = lines.next() {
            let Some(sum) = checked(line, journal.sum) else {
                if lines.any(|(later, _)| stated_sum(later).is_some()) {
                    bail!(damaged(number));
                }
                break;
            };
            let record: Record = serde_json::from_slice(line).or_user_error(|| damaged(number))?;
            journal.state.apply(&record);
            journal.records.push(record);
            journal.sum = sum;
        }
        Ok(journal)
    }

    /// The time that the run has spent.
    pub fn clock_ms(&self) -> u64 {
        self.running
            .map_or(self.state.spent.clock_ms, |(base, since)| base.saturating_add(since.elapsed().as_millis() as u64))
    }

    /// Counts the time between the last record and the runner's last sign of life.
    pub fn catch_up(&mut self, at: Timestamp, clock_ms: u64) {
        self.state.last_activity = Some(at);
        self.state.spent.clock_ms = clock_ms;
    }

    /// An event, or a part of one, as the journal keeps it.
    pub fn redacted<T: Serialize + DeserializeOwned>(&self, item: T) -> T {
        if self.secrets.is_empty() {
            return item;
        }
        let mut value = serde_json::to_value(&item).unwrap_or_default();
        let changed = self.secrets.redact_within(&mut value, VERBATIM);
        changed.then(|| serde_json::from_value(value).ok()).flatten().unwrap_or(item)
    }

    pub fn append(&mut self, event: Event) -> Result<()> {
        // What closes a crashed session is dated at the crash, so that the downtime isn't counted.
        let crashed = self.state.last_activity.filter(|_| self.state.session.is_some() && self.running.is_none());
        let at = crashed.unwrap_or_else(Timestamp::now);
        let clock_ms = self.clock_ms();
        let record = Record { at, clock_ms, event: self.redacted(event) };
        self.write(&record).with_context(|| format!("cannot write {}", self.path.display()))?;
        match record.event {
            Event::SessionStarted { .. } => self.running = Some((clock_ms, Instant::now())),
            Event::Ended { .. } => self.running = None,
            _ => {}
        }
        self.state.apply(&record);
        self.records.push(record);
        Ok(())
    }

    fn write(&mut self, record: &Record) -> Result<()> {
        let look = |file: fs::Metadata| [file.ino() as i64, file.len() as i64, file.ctime(), file.ctime_nsec()];
        let untouched = |(_, known): &(File, [i64; 4])| fs::metadata(&self.path).is_ok_and(|now| look(now) == *known);
        let mut file = match self.file.take().filter(untouched) {
            Some((file, _)) => file,
            // The first write, or an agent has been at the file: what is in memory is the truth.
            None => {
                let (whole, sum) = encode_all(None, self.records.iter().cloned())?;
                self.sum = sum;
                text::write_atomically(&self.path, &whole)?;
                File::options().append(true).open(&self.path)?
            }
        };
        let (line, sum) = encode(record, self.sum)?;
        file.write_all(&line)?;
        self.sum = sum;
        if matches!(record.event, Event::Ended { .. } | Event::Restoring(_)) {
            file.sync_data()?;
        }
        let known = look(file.metadata()?);
        self.file = Some((file, known));
        Ok(())
    }

    /// The copy for the goal's folder and for other machines.
    pub fn export(&self, changed: Vec<String>) -> Result<Vec<u8>> {
        let changed = self.redacted(changed);
        let handover = self.state.last_activity.map(|last_activity| Handover { last_activity, changed });
        Ok(encode_all(handover, self.exported_records())?.0)
    }

    /// Moves this run aside and begins an empty one.
    pub fn archive(&mut self) -> Result<()> {
        let name = format!("{}.jsonl", self.state.started.unwrap_or_default().strftime("%Y%m%dT%H%M%S%.3fZ"));
        let archived = self.path.with_file_name("archive").join(name);
        text::write_atomically(&archived, &encode_all(None, self.records.iter().cloned())?.0)?;
        *self = Journal {
            secrets: self.secrets.clone(),
            local_paths: self.local_paths.clone(),
            ..Journal::empty(&self.path)
        };
        Ok(())
    }
}

fn read_header(path: &Path) -> Option<serde_json::Value> {
    let mut line = String::new();
    BufReader::new(File::open(path).ok()?).read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}

fn encode_all(handover: Option<Handover>, records: impl Iterator<Item = Record>) -> Result<(Vec<u8>, u64)> {
    let mut bytes = serde_json::to_vec(&Header { version: VERSION, handover })?;
    bytes.push(b'\n');
    let mut sum = 0;
    for record in records {
        let (line, next) = encode(&record, sum)?;
        bytes.extend(line);
        sum = next;
    }
    Ok((bytes, sum))
}

fn encode(record: &Record, previous: u64) -> Result<(Vec<u8>, u64)> {
    let mut line = serde_json::to_vec(record)?;
    line.pop();
    let sum = xxh3_64_with_seed(&line, previous);
    writeln!(line, r#","sum":"{sum:016x}"}}"#)?;
    Ok((line, sum))
}

fn stated_sum(line: &[u8]) -> Option<u64> {
    let digits = line.last_chunk::<SUM_LENGTH>()?.strip_prefix(br#","sum":""#)?.strip_suffix(br#""}"#)?;
    u64::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
}

/// The line's checksum, if it follows from `previous`.
fn checked(line: &[u8], previous: u64) -> Option<u64> {
    let (body, _) = line.split_last_chunk::<SUM_LENGTH>()?;
    stated_sum(line).filter(|sum| *sum == xxh3_64_with_seed(body, previous))
}
