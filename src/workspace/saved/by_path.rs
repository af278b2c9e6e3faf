//! Stores a map by path with its keys in hex. JSON has only text for keys, and a file's name need not be text.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn serialize<T: Serialize, S: Serializer>(map: &BTreeMap<PathBuf, T>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(map.iter().map(|(path, value)| (hex::encode(path.as_os_str().as_bytes()), value)))
}

pub fn deserialize<'a, T: Deserialize<'a>, D: Deserializer<'a>>(from: D) -> Result<BTreeMap<PathBuf, T>, D::Error> {
    let decode = |(path, value): (String, T)| {
        let bytes = hex::decode(path).map_err(serde::de::Error::custom)?;
        Ok((OsString::from_vec(bytes).into(), value))
    };
    BTreeMap::deserialize(from)?.into_iter().map(decode).collect()
}
