//! Writes many files to the store: the first few one by one, and the rest as a single pack.

use std::io::{BufWriter, Read, Write};
use std::process::{Child, ChildStdin, Stdio};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result, ensure};
use git2::{ObjectType, OdbLookupFlags, Oid};

use super::id::ObjectId;
use super::objects::{MAX_IN_MEMORY, Objects};

/// Starting `git fast-import` costs about as much as writing this many loose objects.
const MAX_LOOSE_OBJECTS: usize = 100;

pub struct BulkWriter<'a> {
    objects: &'a Objects,
    written: AtomicUsize,
    bytes: AtomicU64,
    /// This is started on first use, and holds `None` if git is not installed.
    pack: OnceLock<Option<Pack>>,
}

struct Pack {
    importer: Child,
    input: Mutex<BufWriter<ChildStdin>>,
}

impl<'a> BulkWriter<'a> {
    pub(super) fn new(objects: &'a Objects) -> Self {
        BulkWriter { objects, written: AtomicUsize::new(0), bytes: AtomicU64::new(0), pack: OnceLock::new() }
    }

    /// Stores exactly `size` bytes, so that a file that is growing meanwhile does no harm.
    pub fn add(&self, file: impl Read, size: u64) -> Result<ObjectId> {
        let mut file = file.take(size);
        if size > MAX_IN_MEMORY {
            self.bytes.fetch_add(size, Ordering::Relaxed);
            let mut object = self.objects.database.writer(size as usize, ObjectType::Blob)?;
            std::io::copy(&mut file.chain(std::io::repeat(0)).take(size), &mut object)?;
            return ObjectId::from_oid(object.finalize().with_context(|| self.objects.cannot_write())?);
        }
        let mut content = Vec::with_capacity(size as usize);
        file.read_to_end(&mut content)?;
        let oid = Oid::hash_object(ObjectType::Blob, &content)?;
        if self.objects.database.exists_ext(oid, OdbLookupFlags::NO_REFRESH) {
            return ObjectId::from_oid(oid);
        }
        self.bytes.fetch_add(size, Ordering::Relaxed);
        let is_among_first = self.written.fetch_add(1, Ordering::Relaxed) < MAX_LOOSE_OBJECTS;
        let pack = if is_among_first { None } else { self.pack.get_or_init(|| self.start_pack()).as_ref() };
        let Some(pack) = pack else {
            return self.objects.write(ObjectType::Blob, &content);
        };
        let mut input = pack.input.lock().unwrap_or_else(PoisonError::into_inner);
        let sent = writeln!(input, "blob\ndata {}", content.len()).and_then(|()| input.write_all(&content));
        sent.with_context(|| self.objects.cannot_write())?;
        ObjectId::from_oid(oid)
    }

    fn start_pack(&self) -> Option<Pack> {
        let mut importer = self.objects.git(&["fast-import", "--quiet", "--depth=0"]);
        // glibc would otherwise hand zlib's buffers back to the kernel after every file.
        let mut importer = importer.env("MALLOC_TRIM_THRESHOLD_", "8388608").stdin(Stdio::piped()).spawn().ok()?;
        let input = Mutex::new(BufWriter::with_capacity(64 * 1024, importer.stdin.take()?));
        Some(Pack { importer, input })
    }

    /// Completes the pack. Files that went into it can't be read before this.
    pub fn finish(self) -> Result<()> {
        self.objects.add_growth(self.bytes.into_inner());
        if let Some(Pack { mut importer, input }) = self.pack.into_inner().flatten() {
            let flushed = input.into_inner().unwrap_or_else(PoisonError::into_inner).flush();
            ensure!(importer.wait()?.success() && flushed.is_ok(), self.objects.cannot_write());
            self.objects.database.refresh()?;
        }
        Ok(())
    }
}
