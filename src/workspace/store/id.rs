//! The id of an object in the snapshot store.

use std::fmt;

use anyhow::Result;
use git2::Oid;
use serde::{Deserialize, Serialize};

/// The git hash of a snapshot, of a folder in one, or of a file's content.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Default, Serialize, Deserialize)]
pub struct ObjectId(#[serde(with = "hex")] pub(in crate::workspace) [u8; 20]);

impl ObjectId {
    /// The snapshot of an empty folder.
    pub const EMPTY: ObjectId =
        ObjectId(*b"\x4b\x82\x5d\xc6\x42\xcb\x6e\xb9\xa0\x60\xe5\x4b\xf8\xd6\x92\x88\xfb\xee\x49\x04");

    pub(super) fn oid(self) -> Result<Oid> {
        Ok(Oid::from_bytes(&self.0)?)
    }

    pub(super) fn from_oid(oid: Oid) -> Result<ObjectId> {
        Ok(ObjectId(oid.as_bytes().try_into()?))
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:.10}")
    }
}
