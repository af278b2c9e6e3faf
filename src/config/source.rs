//! Reads a config or a contract as text, and encodes the text again as the file had it.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use crate::error::UserError;

/// The size of the largest config or contract.
pub const MAX_BYTES: usize = 1 << 20;

/// The byte order mark that a file began with, if any.
#[derive(Clone, Copy, Debug, Default)]
pub struct ByteOrderMark(Option<&'static Encoding>);

/// Reads up to `limit + 1` bytes, which is enough to tell that a file is too large. `None` if there is no file.
pub fn read(path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::with_capacity(8192);
    match std::fs::File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        read => read.map(|_| Some(bytes)).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Decodes UTF-8, or UTF-16 with a byte order mark. `path` is used in messages.
pub fn decode(bytes: &[u8], path: &Path) -> Result<(String, ByteOrderMark)> {
    let (text, _, malformed) = UTF_8.decode(bytes);
    let unreadable = if malformed { text.find(['\u{fffd}', '\0']) } else { text.find('\0') };
    if let Some(at) = unreadable {
        let line = text.bytes().take(at).filter(|&byte| byte == b'\n').count() + 1;
        let cause = format!("{}:{line}: this is not UTF-8 text", path.display());
        bail!(UserError::new(cause, "save the file with the UTF-8 encoding"));
    }
    Ok((text.into_owned(), ByteOrderMark(Encoding::for_bom(bytes).map(|(encoding, _)| encoding))))
}

impl ByteOrderMark {
    /// Encodes `text` with this mark, and in the encoding that the mark stands for.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let units = || std::iter::once(0xfeff).chain(text.encode_utf16());
        match self.0 {
            None => text.as_bytes().to_vec(),
            Some(encoding) if encoding == UTF_16LE => units().flat_map(u16::to_le_bytes).collect(),
            Some(encoding) if encoding == UTF_16BE => units().flat_map(u16::to_be_bytes).collect(),
            Some(_) => ["\u{feff}", text].concat().into_bytes(),
        }
    }
}
