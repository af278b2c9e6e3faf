//! Writes requests and reads replies in each model API's format.

mod anthropic;
mod chat;
mod dialect;
mod protocol;
mod responses;

pub use dialect::{Dialect, Key, WORKSPACE_HEADER, WORKSPACE_VARIABLE};
pub use protocol::{Request, describe_error, text_bytes_in};
